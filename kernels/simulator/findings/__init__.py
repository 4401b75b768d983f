"""Turning a launch's counts into findings: what makes the kernel slow, and what to change."""

from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.counters import Counters
from gridstride.kernels.simulator.findings import execution, grid, memory
from gridstride.kernels.simulator.findings.evidence import Evidence
from gridstride.kernels.simulator.module import DecodedFunction
from gridstride.kernels.simulator.results import Finding, LaunchResult

_RULES = (
    memory.uncoalesced,
    memory.bank_conflicts,
    memory.atomic_contention,
    memory.local_memory,
    memory.missing_restrict,
    execution.divergence,
    grid.idle_blocks,
    grid.imbalance,
    grid.underfilled,
)
# A kind of finding is left out if its findings together cost less than this share of the launch.
_MIN_SHARE = 0.12
_MAX_OF_ONE_KIND = 4


def find_slow_spots(
    result: LaunchResult,
    counters: Counters,
    kernel: DecodedFunction,
    gpu: GpuSpec,
    spilled_bytes: int,
) -> list[Finding]:
    """Return the findings that matter, with the most costly first."""
    evidence = Evidence(result, counters, kernel, gpu, spilled_bytes)
    findings = []
    for rule in _RULES:
        found = sorted(rule(evidence), key=lambda finding: -finding.cost)
        if sum(finding.cost for finding in found) >= _MIN_SHARE * evidence.total_cycles > 0:
            significant = [finding for finding in found if finding.cost >= found[0].cost / 10]
            findings += significant[:_MAX_OF_ONE_KIND]
    return sorted(findings, key=lambda finding: -finding.cost)
