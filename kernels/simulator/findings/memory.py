"""Findings about how a kernel accesses memory."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from gridstride.kernels.planning.specs import CACHE_LINE_BYTES, WARP_SIZE
from gridstride.kernels.simulator.addresses import BANK_BYTES, BANKS
from gridstride.kernels.simulator.findings.evidence import (
    LOCAL_REQUEST_CYCLES,
    SECTOR_CYCLES,
    WAVEFRONT_CYCLES,
    Evidence,
)
from gridstride.kernels.simulator.ptx.control_flow import Loop
from gridstride.kernels.simulator.ptx.dataflow import Definitions
from gridstride.kernels.simulator.ptx.syntax import Location, Name
from gridstride.kernels.simulator.results import AccessCounts, Finding, WarpRequest
from gridstride.kernels.units import count_noun

# A misaligned array costs one sector more for each request, which is not worth a finding.
_MIN_SECTOR_RATIO = 1.7
_MIN_EXCESS_SECTORS = 1.5
_MIN_WAVEFRONT_RATIO = 1.7
_MIN_REPEATED_SHARE = 0.02
_ATOMIC_TURN_CYCLES = 1.0
_MIN_SERIAL_ITERATIONS = 8
_VERBS = {"load": "load", "store": "store", "atomic": "update"}


def _total(counts: Iterable[AccessCounts]) -> AccessCounts:
    total = AccessCounts()
    for item in counts:
        total.add(item)
    return total


def _lane_stride(request: WarpRequest) -> int | None:
    """Return the bytes between neighbouring lanes' addresses, if most of them agree."""
    pairs = itertools.pairwise(request.offsets)
    steps = [
        abs(second - first) for first, second in pairs if first is not None and second is not None
    ]
    if not steps:
        return None
    stride, count = Counter(steps).most_common(1)[0]
    return stride if 2 * count > len(steps) else None


def _distance(size: int) -> str:
    return f"{size // 1024:,} KiB" if size % 1024 == 0 else count_noun(size, "byte")


def _per_request(count: float, total: AccessCounts) -> str:
    return f"{count / total.requests:.1f}".removesuffix(".0")


def uncoalesced(evidence: Evidence) -> Iterator[Finding]:
    for (location, kind, _), sites in evidence.sites_by_line("global").items():
        total = _total(
            counts
            for counts in sites.values()
            if counts.transactions >= _MIN_SECTOR_RATIO * counts.fewest_transactions
            and counts.excess >= _MIN_EXCESS_SECTORS * counts.requests
        )
        if not total.worst:
            continue
        stride = _lane_stride(total.worst)
        array = total.worst.array or "an array"
        pattern = (
            f"to scattered addresses in {array}"
            if kind == "store"
            else f"scattered elements of {array}"
        )
        advice = (
            "Order the indices or the data so that neighbouring threads use neighbouring elements."
        )
        if stride and stride > total.worst.width:
            preposition = "to " if kind == "store" else ""
            pattern = f"{preposition}elements of {array} that are {_distance(stride)} apart"
            advice = (
                f"Make threadIdx.x walk along the rows of {array}, so that neighbouring threads "
                "use neighbouring elements. If another access then becomes strided, stage a tile "
                "in shared memory."
            )
            if stride < CACHE_LINE_BYTES:
                advice = (
                    "If the elements are structs, keep each member in an array of its own. If each "
                    "thread handles a run of elements, use a grid-stride loop or one vector access."
                )
        problem = (
            f"Neighbouring threads {_VERBS[kind]} {pattern}, so each request touches "
            f"{_per_request(total.transactions, total)} sectors where "
            f"{_per_request(total.fewest_transactions, total)} would do."
        )
        cost = total.excess * SECTOR_CYCLES[kind]
        yield Finding("uncoalesced", problem, advice, cost, location.line, location.file)


def bank_conflicts(evidence: Evidence) -> Iterator[Finding]:
    for (location, kind, _), sites in evidence.sites_by_line("shared").items():
        total = _total(
            counts
            for counts in sites.values()
            if counts.transactions >= _MIN_WAVEFRONT_RATIO * counts.fewest_transactions
        )
        stride = _lane_stride(total.worst) if total.worst else None
        # Addresses that depend on the data, as in a histogram, conflict whatever the layout.
        if not total.worst or (not stride and _is_irregular(total.worst)):
            continue
        array = total.worst.array or "a shared array"
        if stride and stride % (BANKS * BANK_BYTES // 2) == 0:
            advice = (
                f"If {array} is a 2-D tile, add one element of padding to each row, as in "
                "[32][33]. Otherwise make neighbouring threads use neighbouring elements."
            )
        else:
            advice = (
                "Make neighbouring threads use neighbouring elements. In a reduction, add "
                "element t + stride to element t, and halve the stride at each step."
            )
        problem = (
            f"Threads of a warp {_VERBS[kind]} {'to ' if kind == 'store' else ''}different "
            f"elements of {array} in the same bank, so each request takes "
            f"{_per_request(total.transactions, total)} wavefronts where "
            f"{_per_request(total.fewest_transactions, total)} would do."
        )
        cost = total.excess * WAVEFRONT_CYCLES
        yield Finding("bank_conflicts", problem, advice, cost, location.line, location.file)


def _is_irregular(request: WarpRequest) -> bool:
    offsets = [offset for offset in request.offsets if offset is not None]
    return len({second - first for first, second in itertools.pairwise(offsets)}) > WARP_SIZE // 4


def atomic_contention(evidence: Evidence) -> Iterator[Finding]:
    for site, contention in evidence.counters.contention.items():
        counts = evidence.counters.accesses[site]
        if contention.repeats < _MIN_REPEATED_SHARE * counts.lanes or not counts.worst:
            continue
        array = counts.worst.array or "an array"
        problem = (
            f"Many threads of a block update the same elements of {array} with atomics, and those "
            "updates run one after another."
        )
        if site.space == "shared":
            cost = contention.repeats * _ATOMIC_TURN_CYCLES
            advice = (
                "Combine each warp's values with shuffles first, and let one lane do the atomic."
            )
        else:
            # The whole GPU waits while the atomics to the busiest address take turns.
            cost = contention.serialized * _ATOMIC_TURN_CYCLES * evidence.gpu.sms
            advice = (
                "Combine each block's updates in shared memory or with shuffles first, and then "
                "make one global atomic for each element and block."
            )
        location = site.instruction.location
        yield Finding("atomic_contention", problem, advice, cost, location.line, location.file)


def local_memory(evidence: Evidence) -> Iterator[Finding]:
    requests: dict[Location, float] = defaultdict(float)
    for site, counts in evidence.counters.accesses.items():
        if site.space == "local":
            requests[site.instruction.location] += counts.requests
    if requests and _indexes_local_array(evidence):
        location = max(requests, key=lambda line: requests[line])
        problem = (
            "This line uses an array that is in local memory instead of registers, because the "
            "array is indexed with a value that the compiler does not know."
        )
        advice = (
            "Give the loops over the array constant bounds and unroll them, so that every index is "
            "a constant, or move the array to shared memory."
        )
        cost = sum(requests.values()) * LOCAL_REQUEST_CYCLES
        yield Finding("local_memory", problem, advice, cost, location.line, location.file)
    if evidence.spilled_bytes:
        location = evidence.kernel.instructions[0].location
        problem = (
            f"The kernel needs more than its {evidence.result.geometry.resources.registers} "
            f"registers, so each thread spills {evidence.spilled_bytes:,} bytes to local memory."
        )
        advice = "Keep fewer values live at once, or loosen __launch_bounds__ or --maxrregcount."
        # PTX does not show where the spills are, so they are assumed to be in the hottest loop.
        hottest = max(count.warps for count in evidence.counters.executions.values())
        cost = hottest * evidence.spilled_bytes / BANK_BYTES * LOCAL_REQUEST_CYCLES
        yield Finding("local_memory", problem, advice, cost, location.line, location.file)


def _indexes_local_array(evidence: Evidence) -> bool:
    """Return whether local memory is read. If it is only written, it holds printf's arguments."""
    return any(site.space == "local" and site.kind == "load" for site in evidence.counters.accesses)


def missing_restrict(evidence: Evidence) -> Iterator[Finding]:
    """Find a loop whose loads wait for its stores, although they access different arrays."""
    result = evidence.result
    warps = result.geometry.blocks * -(-result.geometry.block_threads // WARP_SIZE)
    for loop in evidence.kernel.loops:
        own = {item for block in loop.blocks if block.loop is loop for item in block.body}
        sites = {
            site: counts
            for site, counts in evidence.counters.accesses.items()
            if site.space == "global" and site.instruction in own
        }
        stores = _total(counts for site, counts in sites.items() if site.kind == "store")
        loads = {
            site: counts
            for site, counts in sites.items()
            if site.kind == "load"
            and not {"nc", "volatile", "async"} & set(site.instruction.parts)
            and not result.arrays[site.array_address].is_written
        }
        if not loads or stores.requests < _MIN_SERIAL_ITERATIONS * warps:
            continue
        if not stores.worst or not _is_serial(loop, evidence):
            continue
        names = sorted({counts.worst.array for counts in loads.values() if counts.worst})
        location = next(iter(loads)).instruction.location
        problem = (
            f"The compiler must assume that {stores.worst.array or 'the output'} may overlap "
            f"{' and '.join(filter(None, names)) or 'the input'}, so each iteration's loads wait "
            "for the store before them."
        )
        advice = "If the arrays never overlap, declare the pointer parameters __restrict__."
        cost = _total(loads.values()).fewest_transactions * SECTOR_CYCLES["load"] / 2
        yield Finding("missing_restrict", problem, advice, cost, location.line, location.file)


def _is_serial(loop: Loop, evidence: Evidence) -> bool:
    """Return whether each thread walks the whole loop, unlike in a grid-stride loop.

    A loop with a barrier does not count, because loads cannot move across the barrier anyway.
    """
    if any(item.name in ("bar", "barrier", "call", "atom", "red") for item in loop.instructions):
        return False
    conditions = [name for branch in loop.exit_branches for name in branch.reads]
    bounds = Definitions(evidence.kernel.instructions).backward_slice(conditions)
    return not any(isinstance(source, Name) for item in bounds for source in item.sources)
