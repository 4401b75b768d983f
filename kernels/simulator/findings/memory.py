"""Findings about shared memory, atomics and local memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from gridstride.kernels.planning.specs import SECTOR_BYTES, WARP_SIZE
from gridstride.kernels.simulator import slow_patterns
from gridstride.kernels.simulator.addresses import BANK_BYTES, BANKS
from gridstride.kernels.simulator.counters import Site
from gridstride.kernels.simulator.findings.evidence import (
    Evidence,
    Waste,
    describe_accesses,
    describe_excess,
    lane_stride,
    total_of,
)
from gridstride.kernels.simulator.findings.savings import Revision
from gridstride.kernels.simulator.ptx.syntax import Location, Variable
from gridstride.kernels.simulator.results import AccessCounts, WarpRequest

# Atomics are contended if at least this share of them repeat another thread's address.
_MIN_REPEATED_SHARE = {"global": 0.02, "shared": 0.5}
# If each warp has already combined its values, fewer atomics than this take too little time.
_NOTICEABLE_WARP_ATOMICS = 3_000
_WAVEFRONTS_TO_COMBINE = 5  # A warp combines its 32 values with this many shuffles.
# The sine and cosine of a huge argument use this table, and an array in local memory.
_ARGUMENT_REDUCTION_TABLE = "__cudart_i2opi"


def bank_conflicts(evidence: Evidence) -> Iterator[Waste]:
    lines: dict[tuple[Location, str], dict[Site, AccessCounts]] = defaultdict(dict)
    for site, counts in evidence.sites("shared").items():
        is_wasteful = (
            counts.transactions >= slow_patterns.MIN_WAVEFRONT_RATIO * counts.fewest_transactions
        )
        # Addresses that depend on the data, as in a histogram, conflict whatever the layout.
        if is_wasteful and counts.worst and _follows_lanes(counts.worst):
            lines[site.instruction.location, counts.worst.array][site] = counts
    for (location, name), sites in lines.items():
        total = total_of(sites.values())
        array = name or "a shared array"
        problem = (
            f"Threads of a warp {describe_accesses(sites)} different elements of {array} in the "
            f"same bank, so each request takes {describe_excess(total, 'wavefronts')}."
        )
        advice = _advise_on_conflicts(array, list(sites.values()))
        fix = partial(_remove_conflicts, sites)
        yield Waste("bank_conflicts", problem, advice, fix, location, advice, total.excess)


def _remove_conflicts(sites: Iterable[Site], revision: Revision) -> None:
    for site in sites:
        revision.remove_excess_transactions(site)


def _follows_lanes(request: WarpRequest) -> bool:
    """Return whether the lanes are evenly spaced, or each stays within a range of its own."""
    offsets = [offset for offset in request.offsets if offset is not None]
    is_ascending = len(offsets) >= WARP_SIZE // 2 and offsets == sorted(offsets)
    return is_ascending or bool(lane_stride(request))


def _advise_on_conflicts(array: str, accesses: list[AccessCounts]) -> str:
    total = total_of(accesses)
    strides = {lane_stride(counts.worst) for counts in accesses if counts.worst}
    varies_between_requests = total.worst_excess > 1.3 * total.excess / total.requests
    if None not in strides and (len(strides) > 1 or varies_between_requests):
        return (
            "The distance between the elements that neighbouring threads use changes at each "
            "step. In a reduction, let thread t add element t + stride to element t, and halve "
            f"the stride at each step. In a scan, pad {array} by storing element i at index `i + "
            "i / 32`."
        )
    stride = min(stride or 0 for stride in strides)
    is_column = stride >= BANKS * BANK_BYTES // 2
    if is_column and stride % (2 * BANK_BYTES):  # An odd row length spreads out a single column.
        return (
            f"A warp accesses several columns of {array} at once, so one element of padding is not "
            "enough. If a warp covers n columns, make each row n words longer than a multiple of "
            "32 words."
        )
    if is_column:
        return (
            f"The threads access one column of {array}, and its rows are {stride:,} bytes long. "
            f"{slow_patterns.PADDING_ADVICE}"
        )
    return (
        f"Lay out {array} so that neighbouring threads use neighbouring elements: put threadIdx.x "
        "in the last index, and give each member of a struct its own array."
    )


def atomic_contention(evidence: Evidence) -> Iterator[Waste]:
    for site, contention in evidence.counters.contention.items():
        counts = evidence.counters.accesses[site]
        if contention.repeats < _MIN_REPEATED_SHARE[site.space] * counts.lanes or not counts.worst:
            continue
        is_one_per_warp = counts.lanes < 2 * counts.requests
        if site.instruction.is_library_code or (
            is_one_per_warp and counts.requests < _NOTICEABLE_WARP_ATOMICS
        ):
            continue
        array = counts.worst.array or "an array"
        is_one_element = len(set(counts.worst.offsets) - {None}) == 1
        problem = (
            f"Many threads update the same element{'' if is_one_element else 's'} of {array} with "
            "atomics, and those updates run one after another."
        )
        if site.space == "shared":
            advice = (
                "Combine each warp's values with shuffles first, and let one lane do the atomic."
                if is_one_element
                else f"Give each lane of a warp its own copy of {array}, and combine the copies."
            )
        elif is_one_element:
            advice = slow_patterns.COMBINING_ADVICE
        else:
            advice = (
                f"Give each block its own copy of {array} in shared memory. Let the block handle "
                "many items with a grid-stride loop, and then merge its copy into the result."
            )
        if site.space == "shared":
            fix = partial(_separate_shared_atomics, site)
        else:
            fix = partial(_combine_global_atomics, site, is_one_element, evidence)
        location = site.instruction.location
        yield Waste("atomic_contention", problem, advice, fix, location, advice, contention.repeats)


def _separate_shared_atomics(site: Site, revision: Revision) -> None:
    """Let no two lanes of a warp update one address, so that each request succeeds at once."""
    revision.remove_excess_transactions(site)
    revision.counters.contention[site].serialized = revision.counters.accesses[site].requests


def _combine_global_atomics(
    site: Site, is_one_element: bool, evidence: Evidence, revision: Revision
) -> None:
    """Let each block combine its values in shared memory, and update each element only once."""
    counts = evidence.counters.accesses[site]
    demands = evidence.demands
    if is_one_element:
        # The compiler already makes one atomic of a warp's integer atomics to one address.
        is_integer = site.instruction.parts[-1][0] in "sub"
        kept_share = demands.busy_blocks / (counts.requests if is_integer else counts.lanes)
    else:
        blocks = min(demands.busy_blocks, demands.sms * demands.blocks_per_sm)
        sectors = evidence.used_bytes(site.array_address) / SECTOR_BYTES
        kept_share = blocks * sectors / counts.transactions
    revision.scale_accesses(site, min(kept_share, 1))
    wavefronts = counts.requests * _WAVEFRONTS_TO_COMBINE
    revision.adjustments.append(
        lambda fixed: fixed._replace(shared_wavefronts=fixed.shared_wavefronts + wavefronts)
    )


def local_memory(evidence: Evidence) -> Iterator[Waste]:
    sites = evidence.sites("local")
    # Local memory that is only written holds printf's arguments.
    if any(site.kind == "load" for site in sites):
        yield from _local_arrays(sites, evidence)
    if evidence.spilled_bytes:
        problem = (
            f"The kernel needs more than its {evidence.result.geometry.resources.registers} "
            f"registers, so each thread spills {evidence.spilled_bytes:,} bytes to local memory."
        )
        advice = slow_patterns.SPILL_ADVICE
        yield Waste("local_memory", problem, advice, _remove_spills, cause="spills")


def _remove_spills(revision: Revision) -> None:
    revision.spilled_bytes = 0


def _local_arrays(sites: dict[Site, AccessCounts], evidence: Evidence) -> Iterator[Waste]:
    lines: dict[Location, list[Site]] = defaultdict(list)
    for site in sites:
        lines[site.instruction.location].append(site)
    trigonometry = {
        item.location
        for item in evidence.block_of
        for source in item.sources
        if isinstance(source, Variable) and source.name.startswith(_ARGUMENT_REDUCTION_TABLE)
    }
    for location, line in lines.items():
        if location in trigonometry:
            problem = (
                "A sine, cosine or tangent is called with a very large angle. The function then "
                "takes a slow path, which uses local memory."
            )
            advice = "Keep the angle below 100,000 radians, or use sinpi or cospi."
        else:
            problem = (
                "An array is in local memory instead of registers, because it is indexed with a "
                "value that the compiler does not know."
            )
            advice = slow_patterns.LOCAL_ARRAY_ADVICE
        requests = sum(sites[site].requests for site in line)
        fix = partial(_remove_accesses, line)
        yield Waste("local_memory", problem, advice, fix, location, advice, requests)


def _remove_accesses(sites: Iterable[Site], revision: Revision) -> None:
    for site in sites:
        del revision.counters.accesses[site]
        revision.removed.add(site.instruction)
