"""Comparing a simulated launch with one that the user pinned earlier."""

from collections.abc import Callable
from dataclasses import dataclass

from gridstride.explore.formatting import describe_difference, format_ratio
from gridstride.explore.model.estimate import clearly_faster_alternative
from gridstride.explore.report.launch_estimate import LaunchEstimate
from gridstride.explore.report.simulation_report import space_total
from gridstride.explore.report.table import Column, Table
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.units import format_latency, format_percent


@dataclass(frozen=True)
class ComparedFigure:
    """One row of the comparison. `id` names the figure, and the other fields are its cells."""

    id: str
    label: str
    pinned: str
    current: str
    change: str


_COUNTS: dict[str, tuple[str, Callable[[LaunchResult], float]]] = {
    "errors": ("Errors (simulated)", lambda result: len(result.errors)),
    "sectors": (
        "Sectors (simulated)",
        lambda result: space_total(result.lines, "global").transactions,
    ),
    "wavefronts": (
        "Wavefronts (simulated)",
        lambda result: space_total(result.lines, "shared").transactions,
    ),
    "instructions": (
        "Warp instructions (simulated)",
        lambda result: result.counts.get("warp_instructions", 0),
    ),
    "registers": ("Registers", lambda result: result.geometry.resources.registers),
}


def pinned_comparison(
    pinned: LaunchResult,
    current: LaunchResult,
    pinned_latency: Interval | None,
    current_latency: Interval | None,
    pinned_estimate: LaunchEstimate | None,
    current_estimate: LaunchEstimate | None,
) -> Table[ComparedFigure]:
    """Compare two launches' counts, and their measured latencies or else their estimates."""
    rows = []
    if pinned_latency or current_latency:
        change = ""
        if pinned_latency and current_latency:
            change = describe_difference(current_latency, pinned_latency) or "no clear change"
        pinned_text, current_text = (
            format_latency(latency.value) if latency else "not launched"
            for latency in (pinned_latency, current_latency)
        )
        rows.append(
            ComparedFigure("latency", "Latency (measured)", pinned_text, current_text, change)
        )
    if not (pinned_latency and current_latency) and (pinned_estimate or current_estimate):
        rows.append(_compare_estimates(pinned_estimate, current_estimate))
    for figure_id, (label, count) in _COUNTS.items():
        before = round(count(pinned))
        after = round(count(current))
        if before or after:
            change = _describe_change(before, after)
            rows.append(ComparedFigure(figure_id, label, f"{before:,}", f"{after:,}", change))
    columns: list[Column[ComparedFigure]] = [
        Column("figure", "figure", lambda row: row.label),
        Column("pinned", "pinned", lambda row: row.pinned),
        Column("current", "now", lambda row: row.current),
        Column("change", "change", lambda row: row.change),
    ]
    return Table("pinned", "Compared with the pinned result", rows, columns)


def _compare_estimates(
    pinned: LaunchEstimate | None, current: LaunchEstimate | None
) -> ComparedFigure:
    is_guessed = any(item and item.has_guessed_sizes for item in (pinned, current))
    label = "Estimate at guessed sizes" if is_guessed else "Latency (estimated)"
    pinned_text, current_text = (
        item.estimate.latency_text if item else "no estimate" for item in (pinned, current)
    )
    change = _describe_estimated_change(pinned, current) if pinned and current else ""
    return ComparedFigure("estimate", label, pinned_text, current_text, change)


def _describe_estimated_change(pinned: LaunchEstimate, current: LaunchEstimate) -> str:
    """Name a change only if it is larger than the estimates' error."""
    if pinned.model.gpu != current.model.gpu:
        return "another GPU"
    if pinned.has_guessed_sizes != current.has_guessed_sizes:
        return "sizes may differ"
    if pinned.latency_us == current.latency_us:
        return "same"
    estimates = {"pinned": pinned.estimate, "current": current.estimate}
    if clearly_faster_alternative("pinned", estimates):
        return f"{format_ratio(pinned.latency_us / current.latency_us)} faster"
    if clearly_faster_alternative("current", estimates):
        return f"{format_ratio(current.latency_us / pinned.latency_us)} slower"
    return "no clear change"


def _describe_change(before: int, after: int) -> str:
    if before == after:
        return "same"
    if not before:
        return "▲ new"
    if after >= 2 * before:
        return f"▲ {after / before:,.1f}×"
    return f"{'▲' if after > before else '▼'} {format_percent(abs(after - before) / before)}"
