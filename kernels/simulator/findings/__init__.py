"""Turning a launch's counts into findings: what makes the kernel slow, and what to change."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.counters import Counters
from gridstride.kernels.simulator.decoded import DecodedFunction
from gridstride.kernels.simulator.findings import coalescing, execution, grid, memory, restrict
from gridstride.kernels.simulator.findings.evidence import Cycles, Evidence, Waste, join_words
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.simulator.results import Finding, LaunchResult

_RULES = (
    coalescing.uncoalesced,
    memory.bank_conflicts,
    memory.atomic_contention,
    memory.local_memory,
    restrict.missing_restrict,
    execution.divergence,
    grid.idle_blocks,
    grid.imbalance,
    grid.underfilled,
)
# A kind of finding is left out if its findings together cost less than this share of the launch.
_MIN_SHARE = 0.12
_MAX_OF_ONE_KIND = 4
_MAX_OTHER_LINES = 4


class LaunchFinding(Finding):
    """A finding that another grid or block fixes, with no change to the kernel's code."""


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
        found = [_as_finding(wastes, evidence) for wastes in _group_by_cause(rule(evidence))]
        found.sort(key=lambda finding: -finding.cost)
        if sum(finding.cost for finding in found) >= _MIN_SHARE * evidence.total_cycles > 0:
            significant = [finding for finding in found if finding.cost >= found[0].cost / 10]
            findings += significant[:_MAX_OF_ONE_KIND]
    return sorted(findings, key=lambda finding: -finding.cost)


def _group_by_cause(wastes: Iterable[Waste]) -> list[list[Waste]]:
    groups: dict[Hashable, list[Waste]] = defaultdict(list)
    for waste in wastes:
        groups[waste.cause].append(waste)
    return list(groups.values())


def _as_finding(wastes: list[Waste], evidence: Evidence) -> Finding:
    """Describe the wastes that one change removes, at the line of the most costly."""
    in_source_order = sorted(wastes, key=lambda waste: waste.location or Location("", 0))
    main = max(in_source_order, key=lambda waste: waste.cycles.combined)
    cost = evidence.gain(sum((waste.cycles for waste in wastes), Cycles()))
    is_about_launch = main.is_block_shape or main.kind in ("idle_blocks", "underfilled")
    finding_class = LaunchFinding if is_about_launch else Finding
    if not main.location:
        return finding_class(main.kind, main.problem, main.advice, cost)
    file, line = main.location
    places = (waste.location for waste in in_source_order if waste.location)
    lines = dict.fromkeys(place.line for place in places if place.file == file)
    others = [str(other) for other in lines if other not in (0, line)][:_MAX_OTHER_LINES]
    problem = main.problem
    if others:
        noun = "lines" if len(others) > 1 else "line"
        problem += f" The same happens on {noun} {join_words(others)}."
    return finding_class(main.kind, problem, main.advice, cost, line, file)
