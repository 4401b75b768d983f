"""Turning a launch's counts into findings: what makes the kernel slow, and what to change."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.counters import Counters
from gridstride.kernels.simulator.decoded import DecodedFunction
from gridstride.kernels.simulator.demands.access_log import AccessLog
from gridstride.kernels.simulator.findings import coalescing, execution, grid, memory, restrict
from gridstride.kernels.simulator.findings.evidence import Evidence, Waste
from gridstride.kernels.simulator.findings.savings import (
    busy_time_us,
    repeats_to_fill_gpu,
    running_time_us,
)
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.simulator.results import Finding, LaunchResult
from gridstride.kernels.simulator.slow_patterns import PATTERN_TITLES
from gridstride.kernels.units import join_words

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
# These patterns are worth reporting even if the launch is too small or sparse for them to slow it.
_PATTERNS = tuple(PATTERN_TITLES)
# A kind of finding is left out unless fixing all its causes would save this share of the time.
_MIN_SHARE = 0.12
# Bank conflicts between repeated barriers cost several times what the model says.
_MIN_SHARE_BETWEEN_BARRIERS = 0.03
_MIN_REPEATED_BARRIERS = 4
_MAX_OF_ONE_KIND = 4
_MAX_CAUSES_ESTIMATED = 8
_MAX_OTHER_LINES = 4


class LaunchFinding(Finding):
    """A finding that another grid or block fixes, with no change to the kernel's code."""


def find_slow_spots(
    result: LaunchResult,
    counters: Counters,
    log: AccessLog,
    functions: Sequence[DecodedFunction],
    gpu: GpuSpec,
    spilled_bytes: int,
) -> list[Finding]:
    """Return the findings that matter, in the order of how much time fixing each would save."""
    evidence = Evidence(result, counters, log, functions, gpu, spilled_bytes)
    findings = [item for rule in _RULES for item in _worth_fixing(rule(evidence), evidence)]
    return sorted(findings, key=lambda finding: running_time_us(finding.demands_if_fixed, gpu))


def at_guessed_sizes(result: LaunchResult) -> LaunchResult:
    """Mark a launch's sizes as guessed, and drop the findings about its grid or block."""
    findings = [finding for finding in result.findings if not isinstance(finding, LaunchFinding)]
    return replace(result, findings=findings, has_guessed_sizes=True)


def _worth_fixing(wastes: Iterable[Waste], evidence: Evidence) -> list[Finding]:
    """Return the findings for one rule's wastes, leaving out those that would save little."""
    causes = _group_by_cause(wastes)
    causes.sort(key=lambda cause: -sum(waste.amount for waste in cause))
    candidates = []
    kept_wastes = []
    for cause in causes[:_MAX_CAUSES_ESTIMATED]:
        finding = _as_finding(cause, evidence)
        share = _saved_share(finding.kind, finding.demands_if_fixed, evidence)
        if share >= max(waste.min_share for waste in cause):
            candidates.append((share, finding))
            kept_wastes += cause
    if not candidates:
        return []
    candidates.sort(key=lambda candidate: -candidate[0])
    largest_share, first = candidates[0]
    min_share = _MIN_SHARE
    if first.kind == "bank_conflicts" and evidence.demands.barrier_waits >= _MIN_REPEATED_BARRIERS:
        min_share = _MIN_SHARE_BETWEEN_BARRIERS
    share_of_all = largest_share
    if largest_share < min_share and len(candidates) > 1:
        kept_wastes += [waste for cause in causes[_MAX_CAUSES_ESTIMATED:] for waste in cause]
        all_fixed = evidence.demands_after(waste.fix for waste in kept_wastes)
        share_of_all = _saved_share(first.kind, all_fixed, evidence)
    if share_of_all < min_share:
        return []
    significant = [finding for share, finding in candidates if share >= largest_share / 10]
    return significant[:_MAX_OF_ONE_KIND]


def _saved_share(kind: str, fixed: SimulatedDemands, evidence: Evidence) -> float:
    """Return the share of the running time that a fix saves.

    For a wasteful pattern, this is the share in a launch that keeps the GPU busy, if that is more.
    """
    gpu = evidence.gpu
    remaining = running_time_us(fixed, gpu) / evidence.running_time_us
    if kind in _PATTERNS:
        repeats = repeats_to_fill_gpu(evidence.demands)
        before = busy_time_us(evidence.demands, gpu, repeats)
        remaining = min(remaining, busy_time_us(fixed, gpu, repeats) / before)
    return max(1 - remaining, 0)


def _group_by_cause(wastes: Iterable[Waste]) -> list[list[Waste]]:
    groups: dict[Hashable, list[Waste]] = defaultdict(list)
    for waste in wastes:
        groups[waste.cause].append(waste)
    return list(groups.values())


def _as_finding(wastes: list[Waste], evidence: Evidence) -> Finding:
    """Describe the wastes that one change removes, at the line of the most costly."""
    in_source_order = sorted(wastes, key=lambda waste: waste.location or Location("", 0))
    main = max(in_source_order, key=lambda waste: waste.amount)
    fixed = evidence.demands_after(waste.fix for waste in wastes)
    is_about_launch = main.is_block_shape or main.kind in ("idle_blocks", "underfilled")
    finding_class = LaunchFinding if is_about_launch else Finding
    if not main.location:
        return finding_class(main.kind, main.problem, main.advice, fixed)
    file, line = main.location
    places = (waste.location for waste in in_source_order if waste.location)
    lines = dict.fromkeys(place.line for place in places if place.file == file)
    others = [str(other) for other in lines if other not in (0, line)][:_MAX_OTHER_LINES]
    problem = main.problem
    if others:
        noun = "lines" if len(others) > 1 else "line"
        problem += f" The same happens on {noun} {join_words(others)}."
    return finding_class(main.kind, problem, main.advice, fixed, line, file)
