"""Findings about global accesses that touch more sectors than their data needs."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Literal

from gridstride.kernels.planning.specs import CACHE_LINE_BYTES, WARP_SIZE
from gridstride.kernels.simulator import slow_patterns
from gridstride.kernels.simulator.counters import Site
from gridstride.kernels.simulator.findings.evidence import (
    Evidence,
    Waste,
    describe_accesses,
    describe_excess,
    lane_stride,
    total_of,
)
from gridstride.kernels.simulator.findings.grid import spread_out
from gridstride.kernels.simulator.findings.savings import Revision
from gridstride.kernels.simulator.ptx.dataflow import Definitions
from gridstride.kernels.simulator.ptx.syntax import Immediate, Location, register_names
from gridstride.kernels.simulator.results import AccessCounts, WarpRequest
from gridstride.kernels.units import count_noun, join_words

Pattern = Literal[
    "gathered", "scattered", "narrow", "swapped", "rows", "structs", "transposed", "strided"
]
Sites = dict[Site, AccessCounts]

_MIN_EXCESS_SECTORS = 1.5
_SMALL_TABLE_BYTES = 64 * 1024  # An array of this size stays in the L1 cache.
_ADVICE: dict[Pattern, str] = {
    "gathered": (
        "The addresses come from the data. If you can, sort the indices or reorder {array}, so "
        "that neighbouring threads use nearby elements."
    ),
    "scattered": slow_patterns.COALESCING_ADVICE,
    "narrow": (
        "blockDim.x is only {block_x}, so each warp accesses short pieces of several rows. Make "
        "the block 32 threads wide."
    ),
    "swapped": (
        "Swap the roles of x and y: take the column from threadIdx.x and blockIdx.x, and the row "
        "from threadIdx.y and blockIdx.y."
    ),
    "rows": (
        "Each thread walks along its own part of {array}. Let neighbouring threads take "
        "neighbouring elements instead: give each row to a whole warp or block, or use a "
        "grid-stride loop."
    ),
    "structs": (
        "If these are members of a struct, keep each member in an array of its own. If each thread "
        "handles a few adjacent elements, use a grid-stride loop or one vector access instead."
    ),
    "transposed": (
        "Stage a tile in shared memory, so that every access is coalesced. Swapping the x and y "
        "indices would only make another access uncoalesced."
    ),
    "strided": (
        "Make neighbouring threads use neighbouring elements: store {array} transposed, or load "
        "tiles of it into shared memory row by row."
    ),
}
# One change fixes these patterns on every line that has them.
_FIXED_TOGETHER = ("narrow", "swapped", "rows", "structs")


def uncoalesced(evidence: Evidence) -> Iterator[Waste]:
    causes: dict[tuple[Pattern, Location | None], dict[Location, Sites]]
    causes = defaultdict(lambda: defaultdict(dict))
    for site, counts in evidence.sites("global").items():
        if not counts.worst or not _is_wasteful(counts):
            continue
        pattern = _classify(site, counts.worst, evidence)
        is_small = evidence.used_bytes(site.array_address) <= _SMALL_TABLE_BYTES
        # A lookup in a small table, and an atomic on a histogram's bin, cannot be coalesced.
        if pattern == "gathered" and (is_small or site.kind == "atomic"):
            continue
        location = site.instruction.location
        cause = pattern, None if pattern in _FIXED_TOGETHER else location
        causes[cause][location][site] = counts

    for cause, lines in causes.items():
        pattern, _ = cause
        for location, line in lines.items():
            problem, advice = _describe(pattern, line, evidence)
            yield Waste(
                "uncoalesced",
                problem,
                advice,
                partial(_coalesce, line, pattern, evidence),
                location,
                cause,
                amount=total_of(line.values()).excess,
                is_block_shape=pattern == "narrow",
            )


def _coalesce(sites: Sites, pattern: Pattern, evidence: Evidence, revision: Revision) -> None:
    if pattern == "rows":  # Several threads share each row, so there are more threads.
        revision.adjustments.append(partial(spread_out, evidence))
    for site in sites:
        revision.coalesced.add(site)
        revision.remove_excess_transactions(site)


def _is_wasteful(counts: AccessCounts) -> bool:
    return (
        counts.transactions >= slow_patterns.MIN_SECTOR_RATIO * counts.fewest_transactions
        and counts.excess >= _MIN_EXCESS_SECTORS * counts.requests
    )


def _classify(site: Site, request: WarpRequest, evidence: Evidence) -> Pattern:
    """Work out why an access is uncoalesced, which decides the advice."""
    geometry = evidence.result.geometry
    block_x, block_y, _ = geometry.block
    is_narrow = block_y > 1 and block_x < WARP_SIZE // 2
    if is_narrow and (block_x == 1 or _is_contiguous(request, block_x)):
        return "narrow"
    walks = _walks_along_array(site, evidence)
    stride = lane_stride(request)
    if not stride or stride <= request.width:
        if walks:
            return "rows"
        return "gathered" if _depends_on_data(site, evidence) else "scattered"
    if stride < min(block_x * request.width, CACHE_LINE_BYTES):
        return "rows" if walks else "structs"

    coalesced_lanes = [_lanes_on_array(other, evidence) for other in _coalesced_sites(evidence)]
    lanes = _lanes_on_array(site, evidence)
    uses_whole_array = evidence.used_bytes(site.array_address) <= 2 * request.width * lanes
    if uses_whole_array and max(coalesced_lanes, default=0) >= lanes / 2:
        return "transposed"
    if block_y > 1:
        return "strided" if coalesced_lanes else "swapped"
    return "rows" if walks else "strided"


def _is_contiguous(request: WarpRequest, lanes: int) -> bool:
    """Return whether a request's first active lanes access adjacent elements."""
    offsets = [offset for offset in request.offsets if offset is not None][:lanes]
    steps = {second - first for first, second in itertools.pairwise(offsets)}
    return steps == {request.width}


def _lanes_on_array(site: Site, evidence: Evidence) -> float:
    accesses = evidence.counters.accesses.items()
    return sum(item.lanes for other, item in accesses if other.array_address == site.array_address)


def _coalesced_sites(evidence: Evidence) -> list[Site]:
    """Return the accesses in which threadIdx.x walks along a row."""
    return [
        site
        for site, counts in evidence.sites("global").items()
        if counts.worst and _is_contiguous(counts.worst, 2) and not _is_wasteful(counts)
    ]


def _address_registers(site: Site) -> list[str]:
    return list(register_names(site.instruction.addresses[-1:]))


def _depends_on_data(site: Site, evidence: Evidence) -> bool:
    sources = evidence.definitions.backward_slice(_address_registers(site))
    return any(item.accesses_data for item in sources)


def _walks_along_array(site: Site, evidence: Evidence) -> bool:
    """Return whether an access is in a loop that moves its address by a small constant."""
    loop = evidence.block_of[site.instruction].loop
    if not loop:
        return False
    definitions = Definitions(loop.instructions)
    sources = definitions.backward_slice(_address_registers(site))
    steps = [item for item in sources if item in definitions.backward_slice(item.reads)]
    increments = [item.sources[-1] for item in steps if item.name != "mov"]
    is_scaled = any(
        item.accesses_data
        or (item.name in ("mul", "mad") and not isinstance(item.sources[1], Immediate))
        for item in sources
    )
    return (
        bool(increments)
        and not is_scaled
        and all(
            isinstance(step, Immediate) and abs(int(step.value)) <= CACHE_LINE_BYTES
            for step in increments
        )
    )


def _describe(pattern: Pattern, sites: Sites, evidence: Evidence) -> tuple[str, str]:
    """Return the problem and the advice for the accesses of one line."""
    total = total_of(sites.values())
    assert total.worst
    names = dict.fromkeys(counts.worst.array for counts in sites.values() if counts.worst)
    known_names = [name for name in names if name]
    array = join_words(known_names) or "an array"
    # A lone name such as `out` would read as an English word.
    subject = f"the array {array}" if len(known_names) == 1 else array
    stride = lane_stride(total.worst)
    elements = f"scattered elements of {subject}"
    if pattern == "narrow":
        elements = f"elements from several rows of {subject}"
    elif stride and stride > total.worst.width and pattern != "gathered":
        elements = f"elements that are {_distance(stride)} apart in {subject}"
    problem = (
        f"Neighbouring threads {describe_accesses(sites)} {elements}, so each request touches "
        f"{describe_excess(total, 'sectors')}."
    )
    return problem, _ADVICE[pattern].format(array=array, block_x=evidence.result.geometry.block[0])


def _distance(size: int) -> str:
    return f"{size // 1024:,} KiB" if size % 1024 == 0 else count_noun(size, "byte")
