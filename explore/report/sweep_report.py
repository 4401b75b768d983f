"""Builds the report of a sweep, a search, or results that were imported from another tool."""

from functools import partial
from typing import Any

from gridstride.explore.formatting import format_latency_for_source
from gridstride.explore.report.check_notes import coverage_notes
from gridstride.explore.report.diagnosis import diagnosis_remark, diagnosis_tables
from gridstride.explore.report.findings import provenance_note, run_finding
from gridstride.explore.report.plots.sweep import sweep_figure
from gridstride.explore.report.report import Metric, Note, Picture, Report, count_metric, make_notes
from gridstride.explore.report.sweep_findings import sweep_summary
from gridstride.explore.report.sweep_tables import (
    all_points_table,
    failures_table,
    tied_table,
    workload_latency_table,
)
from gridstride.explore.report.table import Table
from gridstride.explore.report.views import default_views
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.records.sweep_run import START, SweepRun
from gridstride.explore.runs.summary import summary_of

# Plain-text output lists every point only if the sweep has at most this many.
_MAX_LISTED_POINTS = 200


def sweep_report(sweep: SweepRun | ImportedRun) -> Report:
    tables = _tables(sweep)
    if isinstance(sweep, SweepRun):
        remarks = [*sweep.remarks, *coverage_notes(sweep), diagnosis_remark(sweep)]
        tables = [*diagnosis_tables(sweep), *tables]
    else:
        remarks = sweep.imported.notes
    return Report(
        title=summary_of("", sweep).title,
        finding=run_finding(sweep),
        metrics=_metrics(sweep),
        notes=[
            Note("summary", sweep_summary(sweep)),
            *make_notes("warning", sweep.disturbances),
            *make_notes("remark", [*remarks, provenance_note(sweep)]),
        ],
        pictures=[
            Picture(f"sweep-{number}", view.title, partial(sweep_figure, sweep, view))
            for number, view in enumerate(default_views(sweep))
        ],
        tables=tables,
    )


def _metrics(sweep: SweepRun | ImportedRun) -> list[Metric]:
    """Return the best latency, the speed-up and the number of configurations evaluated.

    A sweep that varies the workload has no single best latency, so it gets no figures.
    """
    if () not in sweep.ranking.winners:
        return []
    best = recommend(sweep)
    point = best.point if best else sweep.points[sweep.ranking.winners[()]]
    metrics = []
    if latency := point.latency_us:
        source = sweep.source_of(point)
        label = "Weighted sum of latencies" if sweep.is_mix else "Latency"
        text = format_latency_for_source(latency.value, source)
        metrics.append(Metric("latency_us", f"{label} ({source})", latency.value, text))
    if best and best.changes_anything and (speed_up := best.speed_up_over(START)):
        text = f"about {speed_up.value:,.1f}×" if sweep.is_estimated else f"{speed_up.value:,.2f}×"
        metrics.append(Metric("speed_up", "Speed-up from tuning", speed_up.value, text))
    metrics.append(count_metric("evaluated", "Configurations evaluated", sweep.evaluated))
    return metrics


def _tables(sweep: SweepRun | ImportedRun) -> list[Table[Any]]:
    """Return a sweep's tables in the order in which they are shown.

    The table of failures comes first if a configuration crashed or was incorrect, or if there is no
    recommendation. Otherwise it follows the best results.
    """
    best = recommend(sweep)
    tables: list[Table[Any]] = [tied_table(sweep)]
    if best and best.point.cases_us:
        tables.insert(0, workload_latency_table(best))
    failures_come_first = not best or any(
        point.status in ("wrong", "failed") for point in sweep.points
    )
    tables.insert(0 if failures_come_first else len(tables), failures_table(sweep))
    # A search drops slow configurations early, so their few samples are of little interest.
    is_search = isinstance(sweep, SweepRun) and sweep.request.goal == "best"
    is_appendix = is_search or len(sweep.points) > _MAX_LISTED_POINTS
    return [*tables, all_points_table(sweep, "appendix" if is_appendix else "folded")]
