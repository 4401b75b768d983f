"""Findings about how a warp's threads execute."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator import slow_patterns
from gridstride.kernels.simulator.findings.evidence import Evidence, Waste
from gridstride.kernels.simulator.findings.savings import Revision
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Instruction, Location

# Reordering data takes time too, so it pays only if divergence costs this share of the launch.
_MIN_SHARE_TO_REORDER = 0.35


def divergence(evidence: Evidence) -> Iterator[Waste]:
    """Find the branches after which warps run with few of their threads active."""
    wasted_by_branch: dict[Location, dict[BasicBlock, float]] = defaultdict(dict)
    for (location, block), warps in evidence.counters.wasted_warps.items():
        wasted_by_branch[location][block] = warps
    for location, wasted in wasted_by_branch.items():
        branches = [
            item
            for item in evidence.block_of
            if item.location == location and item.name in ("bra", "brx") and item.reads
        ]
        if all(branch.is_library_code for branch in branches):
            continue
        instructions = {block: warps * len(block.instructions) for block, warps in wasted.items()}
        costliest = max(instructions, key=instructions.__getitem__)
        executions = evidence.counters.executions[costliest]
        active_lanes = executions.threads / executions.warps
        # It is normal for one lane to finish a warp's work, as in `if (lane == 0) out[row] = sum`.
        is_leader = active_lanes == 1 and executions.warps <= _executions(branches, evidence)
        if active_lanes > slow_patterns.MAX_ACTIVE_LANES or is_leader:
            continue
        depends_on_data = _depends_on_data(branches, evidence)
        remainders = [] if depends_on_data else _remainders_in_conditions(branches, evidence)
        is_loop = bool(costliest.loop and set(costliest.loop.exit_branches) & set(branches))
        problem, advice = _describe(is_loop, depends_on_data, evidence)
        problem += (
            f", so on average only {active_lanes:.0f} of the warp's {WARP_SIZE} lanes "
            f"{'is' if round(active_lanes) == 1 else 'are'} active."
        )
        yield Waste(
            "divergence",
            problem,
            advice,
            partial(_pack_active_threads, wasted, remainders),
            location,
            cause=advice,
            amount=sum(instructions.values()),
            min_share=_MIN_SHARE_TO_REORDER if depends_on_data else 0,
        )


def _pack_active_threads(
    wasted_warps: dict[BasicBlock, float], remainders: list[Instruction], revision: Revision
) -> None:
    """Run each basic block with fewer, fuller warps. They still move the same global data."""
    revision.removed.update(remainders)
    kept_shares: dict[Instruction, float] = {}
    for block, warps in wasted_warps.items():
        executions = revision.counters.executions[block]
        kept_shares |= dict.fromkeys(block.body, 1 - warps / executions.warps)
        executions.warps -= warps
    for site in revision.counters.accesses:
        if site.space != "global" and site.instruction in kept_shares:
            revision.scale_accesses(site, kept_shares[site.instruction])


def _remainders_in_conditions(branches: list[Instruction], evidence: Evidence) -> list[Instruction]:
    """Return the `%` operations that choose the threads. The advice replaces them with a `<`."""
    conditions = [name for branch in branches for name in branch.reads]
    lines = {branch.location for branch in branches}
    sources = evidence.definitions.backward_slice(conditions)
    return [item for item in sources if item.name == "rem" and item.location in lines]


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
    return problem, slow_patterns.BRANCH_ADVICE
