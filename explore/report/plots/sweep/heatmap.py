"""Latency over two axes."""

import math
from collections.abc import Sequence

from gridstride.explore.measure.run import Run
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import BUSY, CANDIDATE_COLOURS, colour_scale, figure
from gridstride.explore.report.plots.sweep.cells import (
    Cell,
    add_failures,
    add_markers,
    compete,
    copies_us,
)
from gridstride.kernels.units import format_latency

_MOST_LABELLED_COLUMNS, _MOST_LABELLED_ROWS = 16, 20
_WRITING = {"size": 11, "color": "#1B1C22"}
# Each darkens evenly from the best, and stays light enough to write on.
_SCALES = {
    "measured": ["#F4FBE9", "#9FD9A8", "#3AA0A0"],
    "recorded": ["#F1F7FD", "#A5CBEB", "#5E92D0"],
    "estimated": ["#FFF9E3", "#F6CE7C", "#DC8B3E"],
}


def heatmap(sweep: Run, cells: Sequence[Cell], columns: int, rows: int) -> Figure:
    least_width = min(180 + 22 * columns, 480)
    plot = figure("", "", height=min(170 + 44 * rows, 720), meta={"least_width": least_width})
    timed = [(cell, cell.point.latency_us.value) for cell in cells if cell.point.latency_us]
    ranked = compete(sweep, cells)
    signs = {"estimated": "≈", "recorded": "◆"} if sweep.is_estimated else {}
    shades: list[list[float | None]] = [[None] * columns for _ in range(rows)]
    labels = [[""] * columns for _ in range(rows)]
    for cell, latency in timed:
        slowdown = sweep.standings.slowdown(cell.point).value
        shades[cell.y][cell.x] = math.log2(max(slowdown, 1) if ranked else latency)
        labels[cell.y][cell.x] = signs.get(sweep.source_of(cell.point), "") + (
            f"{slowdown:,.2f}×" if cell.point.cases_us else _brief(latency)
        )
    drawn = [shade for row in shades for shade in row if shade is not None]
    # Past four times the best, one bad setting is as bad as another.
    low, high = (
        (0, min(max([*drawn, 0.15]), 2))
        if ranked
        else (min(drawn, default=0), max(drawn, default=1))
    )
    ticks = [low + (high - low) * k / 4 for k in range(5)]
    roomy = columns <= _MOST_LABELLED_COLUMNS and rows <= _MOST_LABELLED_ROWS
    plot.add_heatmap(
        z=shades,
        zmin=low,
        zmax=high,
        colorscale=colour_scale(_SCALES[sweep.source]),
        xgap=2 * roomy,
        ygap=2 * roomy,
        hoverinfo="skip",
        meta={"width_for_text": 200 + 44 * columns},
        **({"text": labels, "texttemplate": "%{text}", "textfont": _WRITING} if roomy else {}),
        colorbar={
            "title": {"text": "latency over the best's" if ranked else "latency", "side": "right"},
            "tickvals": ticks,
            "ticktext": [f"{2**t:.2f}×" if ranked else format_latency(2**t) for t in ticks],
            "thickness": 10,
            "outlinewidth": 0,
        },
    )
    # Clicks come back from markers, and not from a heatmap.
    unseen, right = {"color": "rgba(0,0,0,0)", "size": 30 if roomy else 8}, [c for c, _ in timed]
    add_markers(plot, right, [cell.y for cell in right], unseen)
    tied = [cell for cell in right if ranked and sweep.standings.is_tied(cell.point)]
    _add_badges(plot, "tied with the best", tied, roomy, CANDIDATE_COLOURS["best"], "circle")
    _add_badges(
        plot, "whole waves", [c for c in right if c.point.whole_waves], roomy, BUSY, "diamond"
    )
    add_failures(plot, cells)
    if not sweep.workload_axes and (copies := [*copies_us(sweep, right).values()]):
        name = f"a plain copy takes {format_latency(copies[0])}"
        plot.add_scatter(name=name, x=[None], y=[None], mode="markers", marker=unseen | {"size": 1})
    return plot


def _add_badges(
    plot: Figure, name: str, cells: Sequence[Cell], roomy: bool, colour: str, symbol: str
) -> None:
    """In a corner of the cell, where there is room."""
    side, rim = -1 if symbol == "circle" else 1, {"color": "white", "width": 1}
    if cells:
        plot.add_scatter(
            name=name,
            x=[cell.x + 0.38 * side * roomy for cell in cells],
            y=[cell.y + 0.3 * roomy for cell in cells],
            mode="markers",
            marker={"color": colour, "symbol": symbol, "size": 9 if roomy else 6, "line": rim},
            hoverinfo="skip",
        )


def _brief(microseconds: float) -> str:
    """Three digits."""
    text, unit = format_latency(microseconds).split()
    value = float(text.replace(",", ""))
    return f"{value:.3g} {unit}" if value < 999 else f"{text} {unit}"
