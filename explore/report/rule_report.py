"""Builds the report of a dispatch rule, which picks a configuration for each range of sizes."""

import math
from functools import partial

from gridstride.explore.formatting import format_rounded_latency
from gridstride.explore.report.dispatch import dispatch_figure, dispatch_summary
from gridstride.explore.report.findings import provenance_note, run_finding
from gridstride.explore.report.report import Metric, Picture, Report, count_metric, make_notes
from gridstride.explore.report.sweep_tables import all_points_table
from gridstride.explore.report.table import Column, Table, format_count
from gridstride.explore.request.axes import config_label
from gridstride.explore.runs.records.rule_run import RuleRun, SizeRange, best_latency
from gridstride.explore.runs.summary import summary_of
from gridstride.explore.search.dispatch import MARGIN
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.units import format_latency


def rule_report(rule: RuleRun) -> Report:
    finding = run_finding(rule)
    # A headline that gridstride 0.2.0 saved may already include these.
    warnings = [text for text in rule.disturbances if text not in finding]
    remarks = [text for text in rule.remarks if text not in finding]
    return Report(
        title=summary_of("", rule).title,
        finding=finding,
        metrics=_metrics(rule) if rule.finished else [],
        notes=[
            *make_notes("summary", [dispatch_summary(rule)]),
            *make_notes("warning", warnings),
            *make_notes("remark", [*remarks, provenance_note(rule)]),
        ],
        pictures=[_picture(rule)] if rule.by_size else [],
        tables=[
            _ranges_table(rule),
            _sizes_table(rule) if rule.finished else _unfinished_sizes_table(rule),
            all_points_table(rule, "appendix"),
        ],
    )


def _metrics(rule: RuleRun) -> list[Metric]:
    metrics = [
        count_metric("ranges", "Ranges", len(rule.ranges)),
        count_metric("sizes", "Sizes", len(rule.by_size)),
    ]
    worst = max(map(rule.slowdown, rule.by_size), default=math.inf)
    if math.isfinite(worst):
        metrics.append(
            Metric("slowdown", f"Worst slowdown ({rule.source})", worst, f"{worst - 1:.1%}")
        )
    return metrics


def _picture(rule: RuleRun) -> Picture:
    caption = ""
    if rule.finished:
        hollow = " Hollow dots are sizes that were used only for testing." if rule.tested else ""
        caption = (
            f"Dots mark the configuration that the rule picks.{hollow} "
            f"The dotted line is the allowed slowdown of {MARGIN:.0%}."
        )
    return Picture("dispatch", "Latency by size", partial(dispatch_figure, rule), caption)


def _ranges_table(rule: RuleRun) -> Table[SizeRange]:
    """Tabulate the rule itself: each range of sizes and its configuration."""

    def format_last_size(last: float) -> str:
        if last != math.inf:
            return f"up to {last:,}"
        return f"above {rule.ranges[-2].last:,}" if len(rule.ranges) > 1 else "any"

    columns: list[Column[SizeRange]] = [
        Column(
            "up_to",
            rule.size_name,
            lambda size_range: math.inf if size_range is rule.ranges[-1] else size_range.last,
            format_last_size,
        ),
        Column(
            "configuration",
            "configuration",
            lambda size_range: size_range.configuration,
            config_label,
        ),
    ]
    return Table("ranges", "The rule", rule.ranges, columns, keeps_every_row=True)


def _sizes_table(rule: RuleRun) -> Table[int]:
    """Tabulate the rule's latency at each size, and its slowdown from the best there."""

    def latency_us(size: int) -> float:
        """Return the latency of the rule's configuration, or infinity if it was incorrect."""
        point = rule.by_size[size].get(rule.config_for(size))
        return point.latency_us.value if point and point.latency_us else math.inf

    def format_rule_latency(value_us: float) -> str:
        if math.isinf(value_us):
            return "incorrect"
        return format_rounded_latency(value_us) if rule.is_estimated else format_latency(value_us)

    def slowdown(size: int) -> float | None:
        return rule.slowdown(size) if math.isfinite(latency_us(size)) else None

    columns: list[Column[int]] = [
        Column("size", rule.size_name, lambda size: size, format_count),
        Column(
            "tested",
            "used for",
            lambda size: None if rule.tested is None else size in rule.tested,
            lambda was_tested: "testing" if was_tested else "fitting",
        ),
        Column("latency_us", "latency", latency_us, format_rule_latency),
        Column("slowdown", "relative to best", slowdown, "{:.3f}".format),
    ]
    return Table("sizes", "Results by size", list(rule.by_size), columns, "folded")


def _unfinished_sizes_table(rule: RuleRun) -> Table[int]:
    """Tabulate the fastest configuration so far at each size, for an unfinished search."""

    def fastest(size: int) -> dict[str, Value]:
        points = rule.by_size[size]
        best = best_latency(points)
        return next(dict(knobs) for knobs, point in points.items() if point.latency_us == best)

    columns: list[Column[int]] = [
        Column("size", rule.size_name, lambda size: size, format_count),
        Column("timed", "configurations timed", lambda size: len(rule.by_size[size]), format_count),
        Column("configuration", "fastest so far", fastest, config_label),
        Column(
            "latency_us",
            "latency",
            lambda size: best_latency(rule.by_size[size]).value,
            format_latency,
        ),
    ]
    return Table("sizes", "Measured so far", list(rule.by_size), columns)
