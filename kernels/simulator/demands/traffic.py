"""Estimating how much of a launch's global traffic reaches L2, and how much reaches device memory.

Reuse within a block is read from the access log. It hits in a cache if the data that all resident
blocks touch in the meantime fits there. Reuse between blocks is worked out from how much of each
array one block touches.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gridstride.kernels.planning.specs import CACHE_LINE_BYTES, SECTOR_BYTES
from gridstride.kernels.simulator.counters import Counters, Site
from gridstride.kernels.simulator.demands.access_log import (
    ADDRESS_CYCLES,
    BLOCK_BITS,
    SECTORS_PER_LINE,
    AccessLog,
    LogEntry,
)
from gridstride.kernels.simulator.ptx.syntax import Instruction

_FETCH_BYTES = 64  # L2 fetches this many bytes from device memory at a time.
_STREAM_BITS = BLOCK_BITS + 4  # A key's top bits say which array is accessed, and how.
_MIN_FILLED_SHARE = 0.9

Stream = tuple[int, bool]  # A stream is an array's address, and whether the accesses are loads.


class Caches(NamedTuple):
    """The usable sizes of the caches in bytes, and the numbers of blocks that use them."""

    l1_bytes: float
    l2_bytes: float
    blocks: float
    resident_per_sm: float
    resident: float
    blocks_per_sm: float  # Each SM runs this many blocks in the whole launch.


class MissRates(NamedTuple):
    """The chances that a block has to wait for L2, and for device memory, at one load."""

    l1: float
    l2: float
    # A wait for more cache lines lasts longer. This is `l2` times the logarithm of their number.
    spread: float = 0


@dataclass
class Traffic:
    """A launch's global traffic. The numbers are fields of `SimulatedDemands`."""

    global_wavefronts: float = 0
    load_sectors: float = 0
    load_requests: float = 0
    store_sectors: float = 0
    store_requests: float = 0
    bytes_read: float = 0
    bytes_written: float = 0
    scattered_reads: float = 0
    scattered_writes: float = 0
    miss_rates: dict[Instruction, MissRates] = field(default_factory=dict)


@dataclass
class _SiteSample:
    """The weighted sums of one site's log entries."""

    requests: float = 0
    executions: float = 0
    lines: float = 0
    wavefronts: float = 0
    sectors: float = 0  # These are distinct within a block's execution, as are `distinct_lines`.
    distinct_lines: float = 0
    # The block touches these for the first time.
    new_sectors: float = 0
    new_fetches: float = 0
    new_lines: float = 0
    # The block touched these before, but they have left the cache.
    evicted_from_l1: float = 0
    evicted_from_l2: float = 0
    # In this many executions, a given warp touches a new sector, or an evicted one.
    with_new: float = 0
    with_evicted: float = 0


# A launch's demands are counted again for each finding, but its log is followed only once.
_SAMPLES: WeakKeyDictionary[AccessLog, dict[Site, _SiteSample]] = WeakKeyDictionary()


def estimate_traffic(
    counters: Counters,
    log: AccessLog,
    array_bytes: dict[int, float],
    irregular: set[Site],
    caches: Caches,
    coalesced: Collection[Site] = (),
) -> Traffic:
    """Estimate the traffic at each level. `irregular` has the sites whose addresses look random."""
    if log not in _SAMPLES:
        entries = [entry for entry in log.entries if entry.site.space == "global"]
        _SAMPLES[log] = _sample_sites(entries, caches) if entries else {}
    samples = _SAMPLES[log]
    streams: dict[Stream, dict[Site, _SiteSample]] = defaultdict(dict)
    for site, counts in counters.accesses.items():
        if site.space == "global":
            sample = samples.get(site) or _unlogged_sample(counts.requests, counts.transactions)
            scale = counts.requests / sample.requests
            scaled = _SiteSample(*(value * scale for value in vars(sample).values()))
            streams[_stream_of(site)][site] = scaled

    traffic = Traffic()
    for (address, is_load), sites in streams.items():
        if changed := {site: sites[site] for site in sites if site in coalesced}:
            sites.update(_as_coalesced(changed, counters))
        traffic.global_wavefronts += sum(sample.wavefronts for sample in sites.values())
        size = array_bytes[address]
        is_irregular = not irregular.isdisjoint(sites)
        if is_load:
            _add_loads(traffic, sites, size, is_irregular, caches)
        else:
            _add_stores(traffic, sites, size, is_irregular, caches, counters)
    return traffic


def _stream_of(site: Site) -> Stream:
    return site.array_address, site.kind == "load"


def _unlogged_sample(requests: float, sectors: float) -> _SiteSample:
    """Describe a site that the logged blocks never reached, by assuming that nothing is reused."""
    lines = max(sectors / SECTORS_PER_LINE, requests)
    fetches = max(sectors * SECTOR_BYTES / _FETCH_BYTES, lines)
    return _SiteSample(
        requests, requests, lines, lines, sectors, lines, sectors, fetches, lines, with_new=requests
    )


def _as_coalesced(sites: dict[Site, _SiteSample], counters: Counters) -> dict[Site, _SiteSample]:
    """Describe one stream's sites as if their requests touched the fewest possible sectors.

    A block still needs the sectors that it did, unless its requests no longer touch that many.
    """
    total = _total(sites)
    fewest = {site: counters.accesses[site].fewest_transactions for site in sites}
    new_share = min(total.new_sectors / sum(fewest.values()), 1)
    samples = {}
    for site, sample in sites.items():
        sectors = fewest[site]
        lines = max(sectors / SECTORS_PER_LINE, sample.requests)
        new_sectors = sectors * new_share
        samples[site] = _SiteSample(
            requests=sample.requests,
            executions=sample.executions,
            lines=lines,
            wavefronts=max(lines, sample.requests * ADDRESS_CYCLES),
            sectors=sectors,
            distinct_lines=lines,
            new_sectors=new_sectors,
            new_fetches=new_sectors * SECTOR_BYTES / _FETCH_BYTES,
            new_lines=new_sectors / SECTORS_PER_LINE,
            with_new=sample.executions * new_share,
        )
    return samples


def _miss_rate(needed_bytes: np.ndarray, cache_bytes: float) -> np.ndarray:
    """Return the chance that data is evicted while a cache takes in some number of bytes."""
    rate: np.ndarray = 1 - np.minimum(cache_bytes / np.maximum(needed_bytes, 1), 1) ** 2
    return rate


def _sample_sites(entries: list[LogEntry], caches: Caches) -> dict[Site, _SiteSample]:
    """Follow the logged blocks' reuse of sectors, and add up each site's entries."""
    streams = list(dict.fromkeys(_stream_of(entry.site) for entry in entries))
    stream_numbers = np.array([streams.index(_stream_of(entry.site)) for entry in entries])
    weights = np.array([entry.weight for entry in entries])
    runs = np.array([entry.basic_block_run for entry in entries])
    sizes = np.array([len(entry.summary.keys) for entry in entries])
    blocks = np.array([entry.summary.blocks for entry in entries])
    distinct_lines = np.array([entry.summary.distinct_lines for entry in entries])
    firsts = np.array([entry.first_sector for entry in entries]) + (stream_numbers << _STREAM_BITS)
    owners = np.repeat(np.arange(len(entries)), sizes)
    keys = np.concatenate([entry.summary.keys for entry in entries]) + firsts[owners]
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    owners = owners[order]

    def first_touches(unit_sectors: int) -> np.ndarray:
        """Count the units of memory that each entry is the first of its block to touch."""
        starts = np.flatnonzero(np.diff(keys // unit_sectors, prepend=-1))
        return np.bincount(np.minimum.reduceat(owners, starts), minlength=len(entries))

    new_sectors = first_touches(1)
    new_lines = first_touches(SECTORS_PER_LINE)
    # Skipped iterations leave gaps, so a second pass over the same data may look like new data.
    truly_new = _truly_new_shares(keys, stream_numbers, weights * new_sectors)[stream_numbers]
    footprint = (weights * new_lines * truly_new / blocks).sum() * CACHE_LINE_BYTES
    touched_bytes = np.cumsum(weights * distinct_lines / blocks) * CACHE_LINE_BYTES
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    earlier = owners[repeats]
    later = owners[repeats + 1]
    # The loads of one basic block are issued together, so they always share what they fetch.
    between = np.where(runs[earlier] == runs[later], 0, touched_bytes[later - 1])
    distances = np.clip(between - touched_bytes[earlier], 0, footprint)

    def evictions(sharing_blocks: float, cache_bytes: float) -> np.ndarray:
        rates = _miss_rate(distances * sharing_blocks, cache_bytes)
        second_pass = _miss_rate(footprint * sharing_blocks, cache_bytes) * (1 - truly_new)
        evicted: np.ndarray = np.bincount(later, rates, len(entries)) + second_pass * new_sectors
        return evicted

    evicted_from_l1 = evictions(caches.resident_per_sm, caches.l1_bytes)
    # A load that hits in L1 never reaches L2.
    evicted_from_l2 = evictions(caches.resident, caches.l2_bytes)
    evicted_from_l2 = np.minimum(evicted_from_l2, evicted_from_l1)
    requests = np.array([entry.summary.requests for entry in entries])
    lines = np.array([entry.summary.lines for entry in entries])
    per_request = np.maximum(sizes, lines) / requests
    columns = (
        requests,
        blocks,
        lines,
        [entry.summary.wavefronts for entry in entries],
        sizes,
        distinct_lines,
        new_sectors * truly_new,
        first_touches(_FETCH_BYTES // SECTOR_BYTES) * truly_new,
        new_lines * truly_new,
        evicted_from_l1,
        evicted_from_l2,
        blocks * (1 - (1 - new_sectors / sizes) ** per_request) * truly_new,
        blocks * evicted_from_l1 / sizes,
    )
    weighted = np.array(columns, float).T * weights[:, None]
    site_numbers: dict[Site, int] = {}
    rows = [site_numbers.setdefault(entry.site, len(site_numbers)) for entry in entries]
    sums = np.zeros((len(site_numbers), len(columns)))
    np.add.at(sums, rows, weighted)
    return {site: _SiteSample(*row) for site, row in zip(site_numbers, sums.tolist(), strict=True)}


def _truly_new_shares(
    keys: np.ndarray, stream_numbers: np.ndarray, new_sectors: np.ndarray
) -> np.ndarray:
    """Return the share of each stream's new sectors that fits in the ranges that blocks touched."""
    starts = np.flatnonzero(np.diff(keys >> BLOCK_BITS, prepend=-1))
    spans = np.maximum.reduceat(keys, starts) - keys[starts] + 1
    room = np.bincount(keys[starts] >> _STREAM_BITS, spans)
    shares: np.ndarray = np.minimum(room / np.bincount(stream_numbers, new_sectors), 1)
    return shares


def _distinct_share(share_of_array: float, blocks: float) -> float:
    """Return how much of their data is distinct, if some blocks each pick a share of an array."""
    share = min(max(share_of_array, 1e-9), 1 - 1e-9)
    return -math.expm1(blocks * math.log1p(-share)) / (share * blocks)


def _total(sites: dict[Site, _SiteSample]) -> _SiteSample:
    return _SiteSample(
        *map(sum, zip(*(vars(item).values() for item in sites.values()), strict=True))
    )


def _memory_bytes(wanted: float, size: float, is_irregular: bool, caches: Caches) -> float:
    """Return how many of the bytes that blocks want from L2 must move to or from device memory.

    Blocks that share data in a regular pattern are assumed to run at about the same time.
    """
    compulsory = min(wanted, size)
    refetched_share = max(1 - caches.l2_bytes / size, 0) if is_irregular else 0
    return compulsory + (wanted - compulsory) * refetched_share


def _add_loads(
    traffic: Traffic,
    sites: dict[Site, _SiteSample],
    size: float,
    is_irregular: bool,
    caches: Caches,
) -> None:
    """Add the loads of one array."""
    total = _total(sites)
    share_of_array = total.new_sectors * SECTOR_BYTES / caches.blocks / size
    # Another block on the SM may have fetched a sector, either just now or some time ago.
    not_left_in_l1 = max(1 - caches.l1_bytes / size, 0)
    if not is_irregular:  # Reading in order evicts the data that is needed next.
        not_left_in_l1 = float(_miss_rate(np.array(size), caches.l1_bytes))
    not_being_fetched = _distinct_share(share_of_array, caches.resident_per_sm)
    never_fetched = _distinct_share(share_of_array, caches.blocks_per_sm)
    missed = max(min(not_left_in_l1, not_being_fetched), never_fetched)

    sectors = 0.0
    for sample in sites.values():
        site_sectors = sample.new_sectors * missed + sample.evicted_from_l1
        sectors += site_sectors
        traffic.load_requests += site_sectors * sample.distinct_lines / sample.sectors
    traffic.load_sectors += sectors
    wanted = total.new_fetches * _FETCH_BYTES
    fetched = _memory_bytes(wanted, size, is_irregular, caches)
    bytes_read = fetched + total.evicted_from_l2 * SECTOR_BYTES
    traffic.bytes_read += bytes_read
    if is_irregular and wanted:
        lone_fetches = 2 * total.new_lines - total.new_fetches
        traffic.scattered_reads += lone_fetches * fetched / wanted

    # The blocks of the first wave read a regular pattern in step with each other, so each waits for
    # device memory even if another block asked first.
    first_wave_share = 0 if is_irregular else min(caches.resident / caches.blocks, 1)
    waiting_share = max(not_left_in_l1, never_fetched, first_wave_share)
    from_memory = min(fetched / max(wanted, 1) / missed, 1)
    new_from_memory = from_memory + (1 - from_memory) * first_wave_share
    evicted_from_memory = total.evicted_from_l2 / max(total.evicted_from_l1, 1e-9)
    for site, sample in sites.items():
        new = sample.with_new * waiting_share / sample.executions
        evicted = min(sample.with_evicted / sample.executions, 1 - new)
        l2_rate = new * new_from_memory + evicted * min(evicted_from_memory, 1)
        traffic.miss_rates[site.instruction] = MissRates(
            new + evicted, l2_rate, l2_rate * math.log2(max(sample.lines / sample.requests, 1))
        )


def _add_stores(
    traffic: Traffic,
    sites: dict[Site, _SiteSample],
    size: float,
    is_irregular: bool,
    caches: Caches,
    counters: Counters,
) -> None:
    """Add the stores and atomics of one array. L1 passes all of them on to L2."""
    total = _total(sites)
    wanted = total.new_sectors * SECTOR_BYTES
    written = _memory_bytes(wanted, size, is_irregular, caches)
    traffic.bytes_written += written
    filled_sectors = 0.0
    for site, sample in sites.items():
        counts = counters.accesses[site]
        if site.kind == "store":
            traffic.store_sectors += counts.transactions
            traffic.store_requests += sample.lines
            filled_sectors += counts.lanes * site.instruction.access_bytes / SECTOR_BYTES
        else:
            traffic.miss_rates[site.instruction] = MissRates(1, written / max(wanted, 1))
    if filled_sectors * SECTOR_BYTES < _MIN_FILLED_SHARE * written:
        # L2 must read the rest of a sector that is written only in part.
        is_loaded_too = any(
            other.array_address == next(iter(sites)).array_address and other.kind == "load"
            for other in counters.accesses
        )
        traffic.bytes_read += 0 if is_loaded_too else written
    if size > caches.l2_bytes and (is_irregular or wanted < size):
        lone_sectors = max(2 * total.new_lines - total.new_sectors, 0)
        traffic.scattered_writes += lone_sectors * written / max(wanted, 1)
