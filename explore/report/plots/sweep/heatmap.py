"""Plots a sweep's latency over two axes as a heatmap."""

import math
from collections.abc import Sequence
from typing import Any

from gridstride.explore.formatting import format_rounded_latency
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    COLOURS_BY_NAME,
    add_legend_entry,
    colour_bar,
    colour_scale,
    new_figure,
    source_style,
)
from gridstride.explore.report.plots.sweep.cells import (
    FASTEST_LABEL_STYLE,
    SweepCell,
    add_failures,
    add_markers,
    copy_latency_by_column,
    fastest_cell,
    share_a_workload,
)
from gridstride.explore.runs.records.ranked import RankedRun
from gridstride.kernels.units import format_latency

_MAX_LABELLED_COLUMNS = 16
_MAX_LABELLED_ROWS = 20
# The colour scale of slowdowns ends between these two values of log2(slowdown). Beyond four times
# the best latency, the differences between slow configurations do not matter.
_MIN_SCALE_END = 0.15
_MAX_SCALE_END = 2
_TRANSPARENT = "rgba(0,0,0,0)"
_LABEL_FONT = {"size": 11, "color": "#1B1C22"}


def heatmap_figure(sweep: RankedRun, cells: Sequence[SweepCell], columns: int, rows: int) -> Figure:
    """Plot cells as a heatmap, with badges for ties and whole waves, and marks for failures."""
    min_width = min(180 + 22 * columns, 480)
    plot = new_figure("", "", height=min(150 + 40 * rows, 720), meta={"min_width": min_width})
    is_ranked = share_a_workload(sweep, cells)
    has_labels = columns <= _MAX_LABELLED_COLUMNS and rows <= _MAX_LABELLED_ROWS
    shades, labels = _shades_and_labels(sweep, cells, columns, rows, is_ranked)
    gap = 2 if has_labels else 0
    text = {"text": labels, "texttemplate": "%{text}", "textfont": _LABEL_FONT}
    plot.add_heatmap(
        z=shades,
        colorscale=colour_scale(source_style(sweep.source).scale),
        xgap=gap,
        ygap=gap,
        hoverinfo="skip",
        meta={"width_for_text": 200 + 44 * columns},
        **(text if has_labels else {}),
        **_colour_range(shades, is_ranked),
    )
    # Plotly reports clicks on markers but not on a heatmap, so each cell gets an invisible one.
    timed = [cell for cell in cells if cell.point.latency_us]
    invisible_marker = {"color": _TRANSPARENT, "size": 30 if has_labels else 8}
    add_markers(plot, timed, [cell.y for cell in timed], invisible_marker)

    tied = [cell for cell in timed if is_ranked and sweep.ranking.is_tied(cell.point)]
    _add_badges(plot, "tied with the best", tied, has_labels, COLOURS_BY_NAME["best"], "circle")
    whole_waves = [cell for cell in timed if cell.point.whole_waves]
    _add_badges(plot, "whole waves", whole_waves, has_labels, BUSY_COLOUR, "square")
    if fastest := fastest_cell(sweep, timed):
        _mark_fastest(plot, fastest, labels[fastest.y][fastest.x] if has_labels else "")
    add_failures(plot, cells)
    copies = list(copy_latency_by_column(sweep, timed).values())
    if copies and not sweep.workload_axes:
        add_legend_entry(
            plot, f"a plain copy takes {format_latency(copies[0])}", _TRANSPARENT, size=1
        )
    return plot


def _mark_fastest(plot: Figure, cell: SweepCell, label: str) -> None:
    """Cover the fastest cell with a dark tag, so that it is the first one seen."""
    text = f"<b>★ best<br>{label}</b>" if label else "<b>★</b>"
    plot.add_annotation(x=cell.x, y=cell.y, text=text, showarrow=False, **FASTEST_LABEL_STYLE)


def _shades_and_labels(
    sweep: RankedRun, cells: Sequence[SweepCell], columns: int, rows: int, is_ranked: bool
) -> tuple[list[list[float | None]], list[list[str]]]:
    """Return each cell's colour value and its text, both indexed by `[row][column]`.

    The colour value is log2 of the slowdown if the cells are ranked, and else of the latency.
    """
    shades: list[list[float | None]] = [[None] * columns for _ in range(rows)]
    labels = [[""] * columns for _ in range(rows)]
    for cell in cells:
        point = cell.point
        if not point.latency_us:
            continue
        latency_us = point.latency_us.value
        slowdown = sweep.ranking.slowdown(point).value
        shades[cell.y][cell.x] = math.log2(max(slowdown, 1) if is_ranked else latency_us)
        sign = source_style(sweep.source_of(point)).sign if sweep.is_estimated else ""
        text = (
            f"{slowdown:,.2f}×" if point.cases_us else format_rounded_latency(latency_us, digits=3)
        )
        labels[cell.y][cell.x] = sign + text
    return shades, labels


def _colour_range(shades: Sequence[Sequence[float | None]], is_ranked: bool) -> dict[str, Any]:
    """Return the Plotly settings for the ends of the colour scale and for its colour bar."""
    values = [shade for row in shades for shade in row if shade is not None]
    if is_ranked:
        low: float = 0
        high = min(max([*values, _MIN_SCALE_END]), _MAX_SCALE_END)
    else:
        low = min(values, default=0)
        high = max(values, default=1)
    ticks = [low + (high - low) * quarter / 4 for quarter in range(5)]
    labels = [f"{2**tick:.2f}×" if is_ranked else format_latency(2**tick) for tick in ticks]
    title = "latency relative to best" if is_ranked else "latency"
    return {"zmin": low, "zmax": high, "colorbar": colour_bar(title, ticks, labels)}


def _add_badges(
    plot: Figure, name: str, cells: Sequence[SweepCell], has_labels: bool, colour: str, symbol: str
) -> None:
    """Add a small marker to each cell: in a corner if the cell has a label, and else centred."""
    if not cells:
        return
    x_offset = y_offset = 0.0
    if has_labels:
        x_offset = -0.25 if symbol == "circle" else 0.25
        y_offset = 0.3
    rim = {"color": "white", "width": 1}
    plot.add_scatter(
        name=name,
        x=[cell.x + x_offset for cell in cells],
        y=[cell.y + y_offset for cell in cells],
        mode="markers",
        marker={"color": colour, "symbol": symbol, "size": 9 if has_labels else 6, "line": rim},
        hoverinfo="skip",
    )
