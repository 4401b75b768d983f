"""Assigns a sweep's points to cells of a chart, and draws the markers of curves and heatmaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gridstride.explore.execution.point import STATUS_LABELS, Point, Status
from gridstride.explore.formatting import format_latency_with_interval
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import GUIDE_COLOUR, LIMIT_COLOUR, hover_text
from gridstride.explore.request.axes import config_label
from gridstride.explore.runs.records.ranked import RankedRun
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.units import count_noun, format_latency

# These are the marker symbol and colour for each status that has no latency.
_FAILURE_MARKERS: dict[Status, tuple[str, str]] = {
    "illegal": ("line-nw", GUIDE_COLOUR),
    "unavailable": ("line-ew", GUIDE_COLOUR),
    "wrong": ("x-thin", LIMIT_COLOUR),
    "failed": ("asterisk", LIMIT_COLOUR),
}
# This is the style of the annotation that marks the fastest point. It suits both themes.
FASTEST_LABEL_STYLE: dict[str, Any] = {
    "bgcolor": "#00664A",
    "bordercolor": "white",
    "borderwidth": 2,
    "borderpad": 3,
    "font": {"color": "white", "size": 13},
}


@dataclass(frozen=True)
class SweepCell:
    """A column and row of a chart, and the point shown there with its index in `sweep.points`."""

    x: int
    y: int
    index: int
    point: Point


def place_points(
    sweep: RankedRun, indices: Sequence[int], *axes: tuple[str, list[Value]]
) -> list[SweepCell]:
    """Place points on a chart, keeping the best point where several fall in one cell.

    `axes` gives the name and the ordered values of the x axis, and then of the y axis.
    """

    def rank(index: int) -> tuple[float, ...]:
        """Return a sort key that puts finalists first, then other timed points, then failures."""
        point = sweep.points[index]
        if not point.latency_us or sweep.ranking.group_of(point) not in sweep.ranking.groups:
            return (2, point.status == "illegal")
        return (not point.finalist, sweep.ranking.slowdown(point).value, point.alike)

    positions_by_axis = [
        (name, {value: position for position, value in enumerate(values)}) for name, values in axes
    ]
    best_by_cell: dict[tuple[int, ...], int] = {}
    for index in sorted(indices, key=rank):
        values = sweep.points[index].values
        cell = tuple(
            positions.get(values.get(name, ""), -1) for name, positions in positions_by_axis
        )
        if -1 not in cell:
            best_by_cell.setdefault(cell, index)
    return [
        SweepCell(x, y, index, sweep.points[index])
        for (x, y), index in sorted(best_by_cell.items())
    ]


def copy_latency_by_column(sweep: RankedRun, cells: Sequence[SweepCell]) -> dict[int, float]:
    """Return the plain copy's latency by column, if the target's memory traffic is known."""
    if isinstance(sweep, SweepRun) and not sweep.request.target.has_known_traffic:
        return {}
    return {cell.x: cell.point.copy_us for cell in cells if cell.point.copy_us}


def share_a_workload(sweep: RankedRun, cells: Sequence[SweepCell]) -> bool:
    """Tell whether any two of these cells timed the same workload, and so can be ranked."""
    groups = [sweep.ranking.group_of(cell.point) for cell in cells if cell.point.latency_us]
    return len(set(groups)) < len(groups)


def fastest_cell(sweep: RankedRun, cells: Sequence[SweepCell]) -> SweepCell | None:
    """Return the cell of the sweep's winner, if it has a single winner and that is on the chart."""
    winner_index = sweep.ranking.winners.get(())
    return next((cell for cell in cells if cell.index == winner_index), None)


def add_markers(
    plot: Figure,
    cells: Sequence[SweepCell],
    ys: Sequence[float],
    marker: dict[str, Any],
    name: str = "",
) -> None:
    """Add a clickable marker to each cell, at the heights `ys`. A name adds a legend entry."""
    if cells:
        plot.add_scatter(
            name=name,
            showlegend=bool(name),
            x=[cell.x for cell in cells],
            y=list(ys),
            customdata=[[cell.index] for cell in cells],
            text=[_hover_text(cell.point) for cell in cells],
            hovertemplate="%{text}<extra></extra>",
            mode="markers",
            marker=marker,
            selected_marker={
                "color": LIMIT_COLOUR,
                "opacity": 0.6,
                "size": max(marker["size"], 18),
            },
        )


def add_failures(plot: Figure, cells: Sequence[SweepCell], height: float | None = None) -> None:
    """Mark the cells that have no latency: at `height` on a curve, or in their heatmap rows."""
    for status, (symbol, colour) in _FAILURE_MARKERS.items():
        matching = [cell for cell in cells if cell.point.status == status]
        marker = {
            "symbol": symbol,
            "size": 11,
            "color": colour,
            "line": {"color": colour, "width": 2},
        }
        ys = [cell.y if height is None else height for cell in matching]
        add_markers(plot, matching, ys, marker, STATUS_LABELS[status].lower())


def _hover_text(point: Point) -> str:
    lines = [config_label(point.values)]
    if latency := point.latency_us:
        timing = (
            format_latency_with_interval(latency)
            if point.has_interval
            else format_latency(latency.value)
        )
        lines.append(timing + (f", {count_noun(point.samples, 'sample')}" if point.samples else ""))
    lines.append(point.reason if latency else f"{STATUS_LABELS[point.status]}: {point.reason}")
    return hover_text(*lines)
