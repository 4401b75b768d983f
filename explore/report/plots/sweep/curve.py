"""Plots a sweep's latency along one axis, with its confidence interval or error band."""

import math
from collections.abc import Sequence
from itertools import product

from gridstride.explore.execution.point import Point
from gridstride.explore.formatting import format_latency_for_source
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    COLOURS_BY_NAME,
    GUIDE_COLOUR,
    add_legend_entry,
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
from gridstride.explore.runs.records.sweep_run import START, SweepRun
from gridstride.kernels.runtime.statistics import Interval

_BEST_COLOUR = COLOURS_BY_NAME["best"]
_BAND_COLOUR = "rgba(123, 104, 217, 0.22)"
_LOG_SCALE_RATIO = 8  # The y axis is logarithmic if the latencies span more than this factor.
_CROWDED_MARKER_COUNT = 80  # Markers are drawn smaller if there are at least this many.


def curve_figure(sweep: RankedRun, cells: Sequence[SweepCell]) -> Figure:
    """Plot latency against the cells' columns, with failures marked above the curve."""
    plot = new_figure("", _latency_title(sweep), height=315)
    timed = [
        (cell, _with_band(sweep, cell.point, cell.point.latency_us))
        for cell in cells
        if cell.point.latency_us
    ]
    xs = [cell.x for cell, _ in timed]
    lows = [latency.low for _, latency in timed]
    highs = [latency.high for _, latency in timed]
    plot.add_scatter(
        name="error band" if sweep.is_estimated else "95% interval",
        showlegend=lows != highs,
        x=xs + xs[::-1],
        y=highs + lows[::-1],
        mode="none",
        fill="toself",
        fillcolor=_BAND_COLOUR,
        hoverinfo="skip",
    )
    latencies = [latency.value for _, latency in timed]
    _add_line(plot, "", xs, latencies, BUSY_COLOUR, source_style(sweep.provenance).dash)
    _add_points(plot, sweep, timed)
    guide_heights = _add_guides(plot, sweep, cells)

    heights = [*lows, *highs, *guide_heights]
    top = max(heights, default=1.0)
    is_logarithmic = bool(heights) and top > _LOG_SCALE_RATIO * min(heights)
    _mark_fastest(plot, sweep, cells, is_logarithmic)
    if is_logarithmic:
        # Plotly's "D2" puts ticks at 1, 2 and 5 in each decade, and 1 puts one per decade.
        tick_step = "D2" if top < 1000 * min(heights) else 1
        plot.update_yaxes(type="log", dtick=tick_step, minorloglabels="complete", tickformat=",~r")
        top *= 1.3
    else:
        plot.update_yaxes(rangemode="tozero")
    add_failures(plot, cells, 1.08 * top)
    return plot


def _mark_fastest(
    plot: Figure, sweep: RankedRun, cells: Sequence[SweepCell], is_logarithmic: bool
) -> None:
    """Point to the fastest point with a dark tag, so that it is the first one seen."""
    cell = fastest_cell(sweep, cells)
    if not cell or not cell.point.latency_us or len(cells) < 2:
        return
    latency_us = cell.point.latency_us.value
    plot.add_annotation(
        x=cell.x,
        # Plotly places an annotation on a logarithmic axis by its exponent.
        y=math.log10(latency_us) if is_logarithmic else latency_us,
        text=f"<b>★ best: {format_latency_for_source(latency_us, sweep.source_of(cell.point))}</b>",
        ax=0,
        ay=-40,
        standoff=7,
        arrowcolor=_BEST_COLOUR,
        **FASTEST_LABEL_STYLE,
    )


def _latency_title(sweep: RankedRun) -> str:
    """Return the title of the y axis, which names the statistic that is plotted."""
    if sweep.statistic == "latency":
        return "latency (µs)"
    if sweep.is_mix:
        return f"{sweep.statistic} of latencies (µs)"
    return f"{sweep.statistic} latency (µs)"


def _add_points(
    plot: Figure, sweep: RankedRun, timed: Sequence[tuple[SweepCell, Interval]]
) -> None:
    """Add a marker for each timed cell, and the legend entries that explain the markers.

    A tie with the best has its own colour, a grid of whole waves is square, and an estimate is
    hollow.
    """
    is_ranked = share_a_workload(sweep, [cell for cell, _ in timed])

    def style_of(point: Point) -> tuple[bool, bool, bool]:
        is_tied = is_ranked and sweep.ranking.is_tied(point)
        return is_tied, point.whole_waves, sweep.source_of(point) == "estimated"

    scale = 1 if len(timed) < _CROWDED_MARKER_COUNT else 0.6
    for style in product((False, True), repeat=3):
        is_tied, has_whole_waves, is_estimated = style
        matching = [(cell, latency) for cell, latency in timed if style_of(cell.point) == style]
        symbol = "square" if has_whole_waves else "circle"
        marker = {
            "color": _BEST_COLOUR if is_tied else BUSY_COLOUR,
            "symbol": f"{symbol}-open" if is_estimated else symbol,
            "size": (12 if has_whole_waves else 9) * scale,
            "line_width": 2 if is_estimated else 0,
        }
        heights = [latency.value for _, latency in matching]
        add_markers(plot, [cell for cell, _ in matching], heights, marker)

    if sweep.is_estimated and any(cell.point.samples for cell, _ in timed):
        add_legend_entry(plot, "recorded", BUSY_COLOUR, symbol="circle", size=10)
    suffix = "-open" if sweep.is_estimated else ""
    key_style = {"size": 10, "line_width": 2 if sweep.is_estimated else 0}
    if is_ranked:
        add_legend_entry(
            plot, "tied with the best", _BEST_COLOUR, symbol=f"circle{suffix}", **key_style
        )
    if any(cell.point.whole_waves for cell, _ in timed):
        add_legend_entry(plot, "whole waves", BUSY_COLOUR, symbol=f"square{suffix}", **key_style)


def _add_guides(plot: Figure, sweep: RankedRun, cells: Sequence[SweepCell]) -> list[float]:
    """Draw lines for the reference configurations and a plain copy, and return their heights."""
    references = sweep.references if isinstance(sweep, SweepRun) else {}
    guides = {"after": ("<i>after</i>", COLOURS_BY_NAME["after"])}
    after = references.get("after")
    if not (after and after.is_start):
        guides[START] = ("starting configuration", COLOURS_BY_NAME["yours"])
    heights = []
    for name, (label, colour) in guides.items():
        point = references.get(name)
        if point and point.latency_us and cells:
            height = point.latency_us.value
            ends = [cells[0].x - 0.5, cells[-1].x + 0.5]
            _add_line(plot, label, ends, [height, height], colour, "dashdot")
            heights.append(height)
    if copies := copy_latency_by_column(sweep, cells):
        _add_line(plot, "a plain copy", list(copies), list(copies.values()), GUIDE_COLOUR, "dash")
    return [*heights, *copies.values()]


def _with_band(sweep: RankedRun, point: Point, latency: Interval) -> Interval:
    """Return the interval to draw around a latency. An estimate gets the model's error band."""
    band = sweep.error_band if isinstance(sweep, SweepRun) else None
    if not band or sweep.source_of(point) == "recorded":
        return latency
    return Interval(latency.value, latency.value * band[0], latency.value * band[1])


def _add_line(
    plot: Figure, name: str, x: Sequence[float], y: Sequence[float], colour: str, dash: str
) -> None:
    line = {"color": colour, "dash": dash, "width": 1.5}
    plot.add_scatter(
        name=name, showlegend=bool(name), x=x, y=y, mode="lines", line=line, hoverinfo="skip"
    )
