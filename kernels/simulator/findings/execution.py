"""Findings about how a warp's threads execute."""

from collections import defaultdict
from collections.abc import Iterator

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.findings.evidence import Cycles, Evidence, Waste, issue_cycles
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Instruction, Location

_MAX_ACTIVE_LANES = 20
# Reordering data takes time too, so it pays only if divergence costs this share of the launch.
_MIN_SHARE_TO_REORDER = 0.35


def divergence(evidence: Evidence) -> Iterator[Waste]:
    """Find the branches after which warps run with few of their threads active."""
    wasted_by_branch: dict[Location, dict[BasicBlock, Cycles]] = defaultdict(dict)
    for (location, block), warps in evidence.counters.wasted_warps.items():
        accesses = sum(item.accesses_data for item in block.body)
        wasted_by_branch[location][block] = Cycles(warps * issue_cycles(block), warps * accesses)
    for location, wasted in wasted_by_branch.items():
        branches = [
            item
            for item in evidence.block_of
            if item.location == location and item.name in ("bra", "brx") and item.reads
        ]
        if all(branch.is_library_code for branch in branches):
            continue
        costliest = max(wasted, key=lambda block: wasted[block].combined)
        executions = evidence.counters.executions[costliest]
        active_lanes = executions.threads / executions.warps
        # It is normal for one lane to finish a warp's work, as in `if (lane == 0) out[row] = sum`.
        is_leader = active_lanes == 1 and executions.warps <= _executions(branches, evidence)
        if active_lanes > _MAX_ACTIVE_LANES or is_leader:
            continue
        cycles = sum(wasted.values(), Cycles())
        depends_on_data = _depends_on_data(branches, evidence)
        is_minor = evidence.gain(cycles) < _MIN_SHARE_TO_REORDER * evidence.total_cycles
        if depends_on_data and is_minor:
            continue
        is_loop = bool(costliest.loop and set(costliest.loop.exit_branches) & set(branches))
        problem, advice = _describe(is_loop, depends_on_data, evidence)
        problem += (
            f", so on average only {active_lanes:.0f} of the warp's {WARP_SIZE} lanes "
            f"{'is' if round(active_lanes) == 1 else 'are'} active."
        )
        yield Waste("divergence", problem, advice, cycles, location, advice)


def _executions(branches: list[Instruction], evidence: Evidence) -> float:
    """Return how many warps reached the most frequent of these branches."""
    blocks = (evidence.block_of[branch] for branch in branches)
    return max(evidence.counters.executions[block].warps for block in blocks)


def _depends_on_data(branches: list[Instruction], evidence: Evidence) -> bool:
    conditions = [name for branch in branches for name in branch.reads]
    sources = evidence.definitions.backward_slice(conditions)
    return any(item.accesses_data or {"f32", "f64"} & set(item.parts) for item in sources)


def _describe(is_loop: bool, depends_on_data: bool, evidence: Evidence) -> tuple[str, str]:
    """Return the start of the problem's sentence, and the advice."""
    if is_loop:
        problem = "Threads of the same warp run this loop for different numbers of iterations"
        if any(item.name == "shfl" for item in evidence.block_of):
            return problem, (
                "If a whole warp works on each item, short items leave lanes idle. Use fewer "
                "lanes for each item."
            )
        return problem, (
            "Give neighbouring threads similar amounts of work, for example by sorting the "
            "items, or let a whole warp work on each item."
        )
    problem = "Threads of the same warp go different ways at this branch"
    if depends_on_data:
        return problem, (
            "The condition depends on the data. Sort the items by that condition first, so that "
            "neighbouring threads take the same side of the branch."
        )
    return problem, (
        "Assign the work so that neighbouring threads take the same side of the branch. For "
        "example, test `t < n / 2` instead of `t % 2 == 0`."
    )
