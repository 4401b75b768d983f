"""Findings about how a warp's threads execute."""

from collections import defaultdict
from collections.abc import Iterator

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.findings.evidence import WAVEFRONT_CYCLES, Evidence, issue_cycles
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.simulator.results import Finding

_MAX_ACTIVE_LANES = 20


def divergence(evidence: Evidence) -> Iterator[Finding]:
    """Find the branches after which warps run with few of their threads active."""
    wasted_by_branch: dict[Location, dict[BasicBlock, float]] = defaultdict(dict)
    for (branch, block), warps in evidence.counters.wasted_warps.items():
        wasted_by_branch[branch][block] = warps
    for branch, wasted in wasted_by_branch.items():
        costs = {block: warps * _cycles(block) for block, warps in wasted.items()}
        costliest = max(costs, key=lambda block: costs[block])
        executions = evidence.counters.executions[costliest]
        active_lanes = executions.threads / executions.warps
        if active_lanes > _MAX_ACTIVE_LANES:
            continue
        loop = costliest.loop
        if loop and branch in {item.location for item in loop.exit_branches}:
            problem = "Threads of the same warp run this loop for different numbers of iterations"
            advice = (
                "Give neighbouring threads similar amounts of work, for example by sorting the "
                "items, or let a whole warp share each item."
            )
        else:
            problem = "Threads of the same warp go different ways at this branch"
            advice = (
                "Assign the work so that neighbouring threads take the same side. For example, "
                "test `t < n / 2` instead of `t % 2 == 0`."
            )
        problem += f", so only {active_lanes:.0f} of its {WARP_SIZE} threads are active on average."
        yield Finding("divergence", problem, advice, sum(costs.values()), branch.line, branch.file)


def _cycles(block: BasicBlock) -> float:
    """Return the cycles that one more warp would spend in a basic block."""
    return issue_cycles(block) + WAVEFRONT_CYCLES * sum(item.accesses_data for item in block.body)
