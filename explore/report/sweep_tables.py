"""The tables of a sweep's report, and the description of a mix (a weighted set of workloads)."""

import re
from functools import partial

from gridstride.explore.execution.point import STATUS_LABELS, Point, Status
from gridstride.explore.formatting import (
    describe_difference,
    format_interval,
    format_latency_for_source,
    format_latency_with_interval,
)
from gridstride.explore.report.plan_text import format_latency_or_status, latency_or_status
from gridstride.explore.report.table import Column, Prominence, Table, format_count
from gridstride.explore.request.axes import axis_label, config_label, format_axis_value
from gridstride.explore.runs.records.ranked import RankedRun
from gridstride.explore.runs.records.ranking import workload_latencies
from gridstride.explore.runs.records.recommendation import Recommendation
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.explore.workloads.mix import Case, Mix
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.units import format_bytes


def tied_table(sweep: RankedRun) -> Table[Point]:
    """Tabulate the configurations that are statistically tied with the best on their workload."""
    title = "Tied with the best" if () in sweep.ranking.groups else "Best for each workload"
    return Table("tied", title, sweep.ranking.all_winners_and_ties, _point_columns(sweep))


def all_points_table(sweep: RankedRun, prominence: Prominence = "main") -> Table[Point]:
    return Table("all", "Every configuration", sweep.points, _point_columns(sweep), prominence)


def _point_columns(sweep: RankedRun) -> list[Column[Point]]:
    """Return the columns for a table of points: each axis, then the latency and its details."""

    def axis_column(axis: str) -> Column[Point]:
        return Column(
            f"axis:{axis}",
            axis_label(axis),
            lambda point: point.values.get(axis),
            partial(format_axis_value, axis),
        )

    def source(point: Point) -> str | None:
        return sweep.source_of(point) if point.latency_us and sweep.is_estimated else None

    def interval(point: Point) -> Interval | None:
        return point.latency_us if point.has_interval else None

    def slowdown(point: Point) -> float | None:
        ranking = sweep.ranking
        is_ranked = point.latency_us and ranking.group_of(point) in ranking.groups
        return ranking.slowdown(point).value if is_ranked else None

    def blocks(point: Point) -> int | None:
        return point.launched.blocks if point.launched and point.launched.geometry else None

    def note(point: Point) -> str:
        return point.reason or ("starting configuration" if point.is_start else "")

    slowdown_heading = "relative to best"
    if isinstance(sweep, SweepRun) and sweep.is_mix:
        slowdown_heading = f"{sweep.request.objective} slowdown"
    return [
        *map(axis_column, sweep.axes),
        Column("latency_us", sweep.statistic, latency_or_status, format_latency_or_status),
        Column("source", "source", source),
        Column("interval_us", "95% interval", interval, format_interval),
        Column("slowdown", slowdown_heading, slowdown, "{:,.3f}".format),
        Column("blocks", "threads" if sweep.on_cpu else "blocks", blocks, format_count),
        Column("samples", "samples", lambda point: point.samples or None, format_count),
        Column("error", "largest error", lambda point: point.error or None, "{:.2g}".format),
        Column("note", "note", note),
    ]


def failures_table(sweep: RankedRun) -> Table[list[Point]]:
    """Tabulate the configurations that have no latency, with a row for each kind of reason."""
    by_reason: dict[tuple[Status, str], list[Point]] = {}
    for point in sweep.points:
        if not point.latency_us:
            reason_without_numbers = re.sub(r"\d[\d,]*", "", point.reason)
            by_reason.setdefault((point.status, reason_without_numbers), []).append(point)
    groups = sorted(by_reason.values(), key=lambda points: points[0].status == "illegal")
    columns: list[Column[list[Point]]] = [
        Column("status", "outcome", lambda points: points[0].status, STATUS_LABELS.__getitem__),
        Column("count", "configurations", len, format_count),
        Column("first", "first example", lambda points: points[0].values, config_label),
        Column("reason", "reason", lambda points: points[0].reason),
    ]
    verb = "estimated" if sweep.is_estimated else "timed"
    return Table("failures", f"Configurations that were not {verb}", groups, columns)


def workload_latency_table(best: Recommendation) -> Table[int]:
    """Tabulate each workload's latency before and after tuning. A record is a workload's index."""
    cases = best.request.mix.cases
    is_mix = len(cases) > 1
    sweep = best.sweep
    start = best.start if best.start and best.start.latency_us else None
    after = sweep.references.get("after")
    upstream = after if after and after.latency_us and not after.is_start else None
    new_latencies = workload_latencies(best.point)
    old_latencies = workload_latencies(start) if start else None
    slowdowns = best.sweep.ranking.case_slowdowns(best.point)

    def latency_column(key: str, heading: str, point: Point | None) -> Column[int]:
        if not point:
            return Column(key, heading, lambda _: None)
        source = sweep.source_of(point)
        full_heading = f"{heading}, {source}" if sweep.is_estimated else heading
        latencies = workload_latencies(point)
        return Column(key, full_heading, latencies.__getitem__, partial(_format_latency, source))

    def describe_change(index: int) -> str | None:
        if not start or not old_latencies:
            return None
        difference = describe_difference(new_latencies[index], old_latencies[index])
        if not difference:
            return "no clear difference"
        is_estimated = "estimated" in (sweep.source_of(start), sweep.source_of(best.point))
        return f"about {difference}" if is_estimated else difference

    columns: list[Column[int]] = [
        Column("workload", "workload", lambda index: cases[index].label),
        Column(
            "weight",
            "weight",
            lambda index: cases[index].weight if is_mix else None,
            "{:,g}".format,
        ),
        latency_column("upstream_us", "upstream (after)", upstream),
        latency_column("old_us", "old", start),
        latency_column("new_us", "new", best.point),
        Column("change", "change", describe_change),
        Column(
            "slowdown",
            "relative to best",
            lambda index: slowdowns[index].value if is_mix else None,
            "{:,.2f}".format,
        ),
    ]
    # Any row could be a regression, so none is left out.
    title = "Latency on each workload"
    return Table("costs", title, range(len(cases)), columns, keeps_every_row=True)


def _format_latency(source: str, latency: Interval) -> str:
    """Format a latency with its interval. An estimate is rounded and marked instead."""
    if source == "estimated":
        return format_latency_for_source(latency.value, source)
    return format_latency_with_interval(latency)


def describe_worst_regression(best: Recommendation) -> str:
    """Name the workload that the recommendation slows down the most, if it slows down any."""
    if not best.start or not best.start.latency_us:
        return (
            "The starting configuration was not timed, so gridstride cannot tell whether tuning "
            "made any workload slower."
        )
    results = zip(
        best.request.mix.cases,
        workload_latencies(best.point),
        workload_latencies(best.start),
        strict=True,
    )
    regressions = [(case, new, old) for case, new, old in results if new.low > old.high]
    if not regressions:
        return "No workload is clearly slower."
    case, new, old = max(regressions, key=lambda result: result[1].value / result[2].value)
    return f"The worst regression is on {case.label}: {describe_difference(new, old)}."


def mix_table(mix: Mix) -> Table[Case]:
    """Tabulate the workloads of a mix, each with its weight and its memory traffic."""

    def bytes_moved(case: Case) -> int:
        return sum(call.repeats * call.target.bytes_moved for call in case.target.calls)

    columns: list[Column[Case]] = [
        Column("workload", "workload", lambda case: case.label),
        Column("weight", "weight", lambda case: case.weight, "{:,g}".format),
        Column("bytes_moved", "bytes moved", bytes_moved, format_bytes),
        Column("exemption", "why PyTorch's cap cannot affect it", lambda case: case.cap_exemption),
    ]
    return Table("mix", "The mix", mix.cases, columns)


def mix_notes(mix: Mix) -> list[str]:
    """Return a mix's notes, plus a count of the workloads that PyTorch's grid cap cannot affect."""
    notes = list(mix.notes)
    flagged_count = sum(1 for case in mix.cases if case.cap_exemption)
    if flagged_count and len(mix.cases) > 1:
        notes.append(
            f"PyTorch's grid cap cannot affect {flagged_count:,} of the {len(mix.cases):,} "
            "workloads. Current PyTorch handles these workloads with different code, which does "
            "not use the cap."
        )
    return notes
