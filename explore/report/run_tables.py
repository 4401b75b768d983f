"""Tables that describe saved runs: a list of them, and the facts about one."""

from collections.abc import Sequence
from dataclasses import replace

from gridstride.explore.execution.point import Status
from gridstride.explore.formatting import format_ratio_with_interval
from gridstride.explore.report.plan_text import format_latency_or_status
from gridstride.explore.report.table import Column, Table
from gridstride.explore.runs.comparison import RunComparison
from gridstride.explore.runs.pair import PointPair
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.summary import RunSummary, facts_of, format_saved
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.units import format_latency


def run_list_table(summaries: Sequence[RunSummary]) -> Table[RunSummary]:
    """Tabulate saved runs. An owner column appears if any run belongs to a visitor."""
    has_visitors = any(summary.visitor for summary in summaries)
    columns: list[Column[RunSummary]] = [
        Column("id", "id", lambda run: run.id),
        Column("saved", "saved", lambda run: run.saved, format_saved),
        Column("name", "name", lambda run: run.name),
        Column("visitor", "owner", lambda run: (run.visitor or "you") if has_visitors else None),
        Column("kind", "kind", lambda run: run.kind),
        Column("subject", "op", lambda run: run.subject),
        Column("latency_us", "recorded latency", lambda run: run.latency_us, format_latency),
        Column("device", "device", lambda run: run.device),
        Column("detail", "details", lambda run: run.state_and_detail),
    ]
    return Table("runs", "", summaries, columns, keeps_every_row=True)


def compact_run_list_table(summaries: Sequence[RunSummary]) -> Table[RunSummary]:
    """Tabulate saved runs in few enough columns to fit on a page."""

    def details(run: RunSummary) -> str:
        if run.subject in run.title:
            return run.state_and_detail
        return f"{run.subject}: {run.state_and_detail}"

    full_table = run_list_table(summaries)
    shared = {column.key: column for column in full_table.columns}
    columns: list[Column[RunSummary]] = [
        Column("title", "run", lambda run: run.title),
        shared["visitor"],
        Column("detail", "details", details),
        shared["latency_us"],
        shared["device"],
        Column("saved", "saved", lambda run: run.saved.astimezone(), "{:%b %d %H:%M}".format),
    ]
    return replace(full_table, columns=columns)


def comparison_table(comparison: RunComparison) -> Table[PointPair]:
    """Tabulate each configuration's latency in both runs, with the worst changes first."""

    def latency_column(side: int, heading: str) -> Column[PointPair]:
        def latency_or_status(pair: PointPair) -> float | Status:
            latency = pair.displayed_latencies[side]
            return latency.value if latency else pair.points[side].status

        return Column(f"{heading.lower()}_us", heading, latency_or_status, format_latency_or_status)

    def format_ratio(ratio: Interval) -> str:
        return format_ratio_with_interval(ratio) if ratio.half_width else f"{ratio.value:,.2f}×"

    columns: list[Column[PointPair]] = [
        Column("configuration", "configuration", lambda pair: pair.label),
        latency_column(0, "A"),
        latency_column(1, "B"),
        Column("ratio", "B / A", lambda pair: pair.ratio, format_ratio),
        Column("verdict", "B is", lambda pair: pair.verdict),
    ]
    return Table("comparison", "Each configuration", comparison.worst_first(), columns)


def about_table(run: Run) -> Table[tuple[str, str]]:
    """Tabulate a run's metadata, with one property on each row."""
    columns: list[Column[tuple[str, str]]] = [
        Column("fact", "property", lambda fact: fact[0]),
        Column("value", "value", lambda fact: fact[1]),
    ]
    return Table("about", "About this run", list(facts_of(run).items()), columns)
