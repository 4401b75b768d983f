"""Short descriptions of a run: its row in a list of runs, and its "About this run" facts."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel

from gridstride.explore.execution.point import Point
from gridstride.explore.formatting import format_versions
from gridstride.explore.request.axes import axis_label, config_label
from gridstride.explore.runs.points import describe_choice
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import NativeRun
from gridstride.explore.runs.records.ranked import RankedRun
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.run import Run
from gridstride.kernels.units import count_noun, format_latency


class RunSummary(BaseModel, frozen=True):
    """What a list of runs shows about one run."""

    id: str
    name: str
    saved: datetime
    kind: str  # This is "launch", "sweep", "search", "rule" or "import".
    subject: str  # This is the name of the op or the kernel.
    detail: str
    device: str
    # This is for a launch's own configuration, or a sweep's recommended one.
    latency_us: float | None
    finished: bool = True
    running: bool = False
    visitor: str = ""  # This is set when the owner lists a visitor's run.

    @property
    def title(self) -> str:
        return self.name or f"{self.subject} {self.kind}".strip()

    @property
    def state_and_detail(self) -> str:
        """The detail, prefixed with "running" or "unfinished" if either applies."""
        if self.running:
            return f"running: {self.detail}"
        return self.detail if self.finished else f"unfinished: {self.detail}"

    @property
    def searchable_text(self) -> str:
        """All the text in this run's row, for filtering a list of runs."""
        latency = format_latency(self.latency_us) if self.latency_us else ""
        texts = [self.id, format_saved(self.saved), self.name, self.kind, self.subject, latency]
        return " ".join([*texts, self.device, self.state_and_detail, self.visitor])


def format_saved(saved: datetime) -> str:
    return f"{saved.astimezone():%Y-%m-%d %H:%M}"


def summary_of(run_id: str, run: Run) -> RunSummary:
    """Build a run's row in a list of runs."""
    if isinstance(run, RuleRun):
        kind = "rule"
        subject = run.subject
        sizes = run.sizes or list(run.by_size)
        detail = f"a dispatch rule for {run.size_name} from {min(sizes):,} to {max(sizes):,}"
    elif isinstance(run, ImportedRun):
        kind = "import"
        subject = run.imported.kernel
        detail = f"{count_noun(run.configurations, 'configuration')} from {run.imported.tool}"
    else:
        request = run.request
        kind = "search" if request.goal == "best" else request.goal
        subject = request.target.name
        cases = request.mix.cases
        workload = (
            f"the weighted sum of {len(cases):,} workloads" if len(cases) > 1 else cases[0].label
        )
        if isinstance(run, LaunchRun):
            measured = describe_choice(request.choice)
        else:
            measured = " × ".join(map(axis_label, run.axes))
        detail = measured if workload == subject else f"{workload}; {measured}"
    return RunSummary(
        id=run_id,
        name=run.name,
        saved=run.saved.astimezone(),
        kind=kind,
        subject=subject,
        detail=detail,
        device=run.device_name,
        latency_us=_listed_latency_us(run),
        finished=run.finished,
    )


def _listed_latency_us(run: Run) -> float | None:
    """Return the latency of a run's main result, or else its lowest latency."""
    if point := main_point_of(run):
        return point.latency_us.value if point.latency_us else None
    return run.best_us if isinstance(run, RankedRun) else None


def main_point_of(run: Run) -> Point | None:
    """Return a run's main result: a launch's own configuration, or a sweep's recommendation."""
    if isinstance(run, LaunchRun):
        return run.totals[run.chosen]
    recommendation = recommend(run)
    return recommendation.point if recommendation else None


def filter_summaries(summaries: Iterable[RunSummary], query: str) -> list[RunSummary]:
    """Return the summaries whose text contains every word of the query, ignoring case."""
    terms = query.casefold().split()
    matches = []
    for summary in summaries:
        text = summary.searchable_text.casefold()
        if all(term in text for term in terms):
            matches.append(summary)
    return matches


def facts_of(run: Run) -> dict[str, str]:
    """Return what a run was made on and with, as labelled text."""
    summary = summary_of("", run)
    main_point = main_point_of(run)
    facts = {
        "what": f"{summary.subject}: {summary.detail}",
        "source": run.provenance,
        "started": f"{run.started:%Y-%m-%d %H:%M %Z}" if run.started else "",
        "problem size": run.imported.problem if isinstance(run, ImportedRun) else "",
        "arguments": _describe_arguments(run),
        "what ran": _describe_launch(main_point) if main_point else "",
        "versions": format_versions(run.versions),
        "kernel source hash": "" if isinstance(run, ImportedRun) else _describe_hashes(run),
    }
    return {label: text for label, text in facts.items() if text}


def _describe_hashes(run: NativeRun | RuleRun) -> str:
    """List each kernel's source hash, and mark the kernels that have changed since the run."""
    changed = run.changed_kernels
    return ", ".join(
        f"{name} {code_hash}{' (changed since)' if name in changed else ''}"
        for name, code_hash in run.kernel_hashes.items()
    )


def _describe_arguments(run: Run) -> str:
    if not isinstance(run, NativeRun):  # An import has none, and a rule's change with the size.
        return ""
    return "; ".join(run.request.target.argument_descriptions)


def _describe_launch(point: Point) -> str:
    """Describe the kernel, knobs and register count of a point's launch, if they are known."""
    if not point.launched:
        return ""
    parts = [point.launched.kernel, config_label(point.launched.knobs)]
    if registers := max(call.registers for call in point.by_call):
        parts.append(f"{registers} registers")
    return ", ".join(filter(None, parts))
