"""Builds the report of a launch run, which times one configuration beside its alternatives."""

from functools import partial

from gridstride.explore.execution.point import STATUS_LABELS, Point
from gridstride.explore.formatting import format_interval
from gridstride.explore.report.check_notes import coverage_notes
from gridstride.explore.report.diagnosis import diagnosis_remark, diagnosis_tables
from gridstride.explore.report.findings import launch_comparison, provenance_note, run_finding
from gridstride.explore.report.plan_text import format_latency_or_status, latency_or_status
from gridstride.explore.report.plots.latency import (
    bandwidth_figure,
    latency_by_size_figure,
    latency_figure,
)
from gridstride.explore.report.plots.timeline import timeline_figure
from gridstride.explore.report.report import Metric, Picture, Report, make_notes
from gridstride.explore.report.table import Column, Table, format_count
from gridstride.explore.request.axes import LAUNCH_AXIS
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.summary import summary_of
from gridstride.explore.search.tracing import timeline_caption
from gridstride.explore.workloads.mix import CountedCall
from gridstride.kernels.ops.op import name_in_sentence
from gridstride.kernels.units import format_dimensions, format_latency, format_percent

# A call, and the result of each configuration on it, by name.
CallResults = tuple[CountedCall, dict[str, Point]]

# A share of the copy's bandwidth above this is surprising enough to need an explanation.
_CLEARLY_FASTER_THAN_COPY = 1.05


def launch_report(run: LaunchRun) -> Report:
    remarks = [*_reason_notes(run), *run.remarks, *coverage_notes(run)]
    remarks += [diagnosis_remark(run), provenance_note(run)]
    return Report(
        title=summary_of("", run).title,
        finding=run_finding(run),
        metrics=_metrics(run),
        notes=[
            *make_notes("summary", [launch_comparison(run)]),
            *make_notes("warning", run.disturbances),
            *make_notes("picture", [_copy_caveat(run)]),
            *make_notes("remark", remarks),
        ],
        pictures=[*_latency_pictures(run), *_timeline_pictures(run)],
        tables=[*diagnosis_tables(run), _results_table(run), _shapes_table(run)],
    )


def _metrics(run: LaunchRun) -> list[Metric]:
    """Return the chosen configuration's latency and bandwidth, as labelled figures."""
    chosen = run.totals[run.chosen]
    if not chosen.latency_us:
        return []
    latency_us = chosen.latency_us.value
    metrics = [
        Metric("latency_us", f"Latency ({run.source})", latency_us, format_latency(latency_us))
    ]
    if bandwidth := run.gigabytes_per_second(chosen.latency_us):
        metrics.append(Metric("bandwidth", "Memory bandwidth", bandwidth, f"{bandwidth:,.1f} GB/s"))
    if share := chosen.share_of_copy:
        text = format_percent(share) if share < 0.01 else f"{share:.0%}"
        metrics.append(Metric("share_of_copy", "Share of copy bandwidth", share, text))
    return metrics


def _reason_notes(run: LaunchRun) -> list[str]:
    """Return the reason or remark that is attached to each configuration's result.

    If the chosen configuration failed, its reason is left out, because the headline gives it.
    """
    return [
        f"{name_in_sentence(name, is_first_word=True)}: {point.reason}"
        for name, point in run.totals.items()
        if point.reason and (name != run.chosen or point.status == "ok")
    ]


def _copy_caveat(run: LaunchRun) -> str:
    """Explain how a kernel can beat a plain copy if one did, or return ""."""
    if any((point.share_of_copy or 0) > _CLEARLY_FASTER_THAN_COPY for point in run.points):
        return "A kernel can be faster than a plain copy if it reads less data or hits in a cache."
    return ""


def _latency_pictures(run: LaunchRun) -> list[Picture]:
    if not any(point.latency_us for point in run.points):
        return []
    pictures = [Picture("latency", "Latency", partial(latency_figure, run))]
    if run.copy_us:
        pictures.append(
            Picture("rate", "Bandwidth compared with a plain copy", partial(bandwidth_figure, run))
        )
        if len(run.request.mix.calls) > 1:
            draw = partial(latency_by_size_figure, run)
            pictures.append(Picture("by-size", "Latency by size", draw))
    return pictures


def _timeline_pictures(run: LaunchRun) -> list[Picture]:
    """Return a block timeline for each traced configuration, all on the same time scale."""
    longest_us = max((timeline.duration_us for timeline in run.timelines.values()), default=0)
    return [
        Picture(
            id=f"timeline-{name}",
            title=f"Block timeline of {name}",
            draw=partial(timeline_figure, timeline, run.provenance, longest_us),
            caption=timeline_caption(timeline),
            is_detail=True,
        )
        for name, timeline in run.timelines.items()
    ]


def _results_table(run: LaunchRun) -> Table[Point]:
    """Tabulate each configuration's correctness, latency and bandwidth."""
    columns: list[Column[Point]] = [
        Column("name", "", lambda point: point.values[LAUNCH_AXIS]),
        Column("status", "output", lambda point: point.status, STATUS_LABELS.__getitem__),
        Column(
            "latency_us",
            "median",
            lambda point: point.latency_us.value if point.latency_us else None,
            format_latency,
        ),
        Column("interval_us", "95% interval", lambda point: point.latency_us, format_interval),
        Column(
            "bandwidth",
            "GB/s",
            lambda point: run.gigabytes_per_second(point.latency_us),
            "{:,.1f}".format,
        ),
        Column(
            "share_of_copy", "vs. copy", lambda point: point.share_of_copy or None, "{:.0%}".format
        ),
        Column(
            "samples",
            "samples",
            lambda point: point.samples_on_all_calls if point.latency_us else None,
            format_count,
        ),
        Column("stopped", "stop reason", lambda point: point.stopped),
    ]
    if not run.on_cpu:
        columns.append(
            Column("host_us", "host time", lambda point: point.host_us or None, format_latency)
        )
    return Table("results", "Results", run.points, columns)


def _shapes_table(run: LaunchRun) -> Table[CallResults]:
    """Tabulate each configuration's latency on each shape. A single shape gives no rows."""

    def configuration_column(name: str) -> Column[CallResults]:
        return Column(
            f"candidate:{name}",
            name,
            lambda row: latency_or_status(row[1][name]),
            format_latency_or_status,
        )

    columns: list[Column[CallResults]] = [
        Column("shape", "shape", lambda row: row[0].target.shape, format_dimensions),
        Column("calls", "calls", lambda row: row[0].repeats, format_count),
        *map(configuration_column, run.totals),
    ]
    rows = list(run.by_call()) if len(run.request.mix.calls) > 1 else []
    return Table("shapes", "Latency by shape", rows, columns, "folded", keeps_every_row=True)
