"""Estimating how a launch's global atomics are spread over addresses and over the slices of L2."""

import math
from typing import NamedTuple

import numpy as np

from gridstride.kernels.planning.specs import SECTOR_BYTES
from gridstride.kernels.simulator.counters import Counters, Site
from gridstride.kernels.simulator.demands.access_log import AccessLog, AtomicEntry

# L2 deals out pieces of this many bytes to its slices, in a way that looks random.
_SLICE_BYTES = 256
_SLICES = 80
_WARP_BITS = 44


class AtomicDemands(NamedTuple):
    """These are fields of `SimulatedDemands`."""

    atomic_passes: float = 0
    busiest_slice_passes: float = 0
    busiest_float_atomics: float = 0


class _Updates(NamedTuple):
    """Some weighted updates of an array, each with its byte offset and its logged block."""

    offsets: np.ndarray
    blocks: np.ndarray
    weights: np.ndarray


def count_atomics(
    counters: Counters, log: AccessLog, array_bytes: dict[int, float]
) -> AtomicDemands:
    """Count the global atomics of a launch."""
    logged_requests: dict[Site, float] = {}
    for entry in log.atomics:
        requests = np.count_nonzero(entry.offsets.max(axis=1) >= 0) * entry.weight
        logged_requests[entry.site] = logged_requests.get(entry.site, 0) + requests
    total_passes = sum(
        counts.transactions
        for site, counts in counters.accesses.items()
        if (site.space, site.kind) == ("global", "atomic") and site not in logged_requests
    )
    busiest_slice = 0.0
    busiest_float = 0.0
    for address in {site.array_address for site in logged_requests}:
        entries = [entry for entry in log.atomics if entry.site.array_address == address]
        scales = [
            counters.accesses[item.site].requests / logged_requests[item.site] for item in entries
        ]
        lanes, passes = zip(*map(_split_into_passes, entries, scales), strict=True)
        size = array_bytes[address]
        array_passes = sum(float(item.weights.sum()) for item in passes)
        total_passes += array_passes
        busiest_slice = max(
            busiest_slice,
            _busiest(passes, _SLICE_BYTES, size),
            array_passes * _share_of_fullest_slice(size),
        )
        instruction = entries[0].site.instruction
        if instruction.parts[-1][0] not in "su" and "add" in instruction.parts:
            busiest_float = max(busiest_float, _busiest(lanes, instruction.access_bytes, size))
    return AtomicDemands(total_passes, busiest_slice, busiest_float)


def _share_of_fullest_slice(array_bytes: float) -> float:
    """Return the largest share of an array that is likely to fall to one slice of L2."""
    pieces = max(array_bytes / _SLICE_BYTES, 1)
    mean = pieces / _SLICES
    return (mean + math.sqrt(2 * mean * math.log(_SLICES))) / pieces


def _split_into_passes(entry: AtomicEntry, scale: float) -> tuple[_Updates, _Updates]:
    """Return an entry's updates by address, and its passes by sector.

    One pass updates each address of a sector at most once.
    """
    warps = np.arange(len(entry.offsets))[:, None] << _WARP_BITS
    keys, counts = np.unique((warps + entry.offsets)[entry.offsets >= 0], return_counts=True)
    weights = counts * entry.weight * scale
    offsets = keys & (2**_WARP_BITS - 1)
    blocks = (keys >> _WARP_BITS) // entry.warps_per_block
    starts = np.flatnonzero(np.diff(keys // SECTOR_BYTES, prepend=-1))
    passes = _Updates(offsets[starts], blocks[starts], np.maximum.reduceat(weights, starts))
    return _Updates(offsets, blocks, weights), passes


def _busiest(updates: tuple[_Updates, ...], unit_bytes: int, array_bytes: float) -> float:
    """Return the updates that the busiest unit of an array gets in the whole launch.

    The log's counts stand for the whole grid only at the units that every logged block updates.
    """
    offsets, blocks, weights = map(np.concatenate, zip(*updates, strict=True))
    units, numbers = np.unique(offsets // unit_bytes, return_inverse=True)
    logged_blocks = np.unique(blocks)
    by_block = [
        np.bincount(numbers, weights * (blocks == item), len(units)) for item in logged_blocks
    ]
    # Random addresses coincide now and then, so those few must not count as common.
    common = np.min(by_block, axis=0) * len(logged_blocks)
    is_common = len(logged_blocks) > 1 and common.sum() > weights.sum() / 4
    if_even = weights.sum() / max(array_bytes / unit_bytes, 1)
    return float(max(if_even, common.max() if is_common else 0))
