"""Plots a sweep as a curve over one axis, or as a heatmap over two.

Each marker's custom data is the index of its point, so that a page can tell what was clicked.
"""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    COLOURS_BY_NAME,
    abbreviate_number,
    escape_label,
    title_with_source,
)
from gridstride.explore.report.plots.sweep.cells import place_points
from gridstride.explore.report.plots.sweep.curve import curve_figure
from gridstride.explore.report.plots.sweep.heatmap import heatmap_figure
from gridstride.explore.report.views import SweepView, matching_point_indices, values_on_axis
from gridstride.explore.request.axes import axis_label, format_axis_value
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.ranked import RankedRun
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.kernels.planning.knobs import Value

_MAX_TICKS = 18
_MAX_LABEL_LENGTH = 40
_MAX_CELLS = 40_000
_UNITS = {
    "grid_cap": "blocks; 4/sm is 4 blocks per SM",
    "block": "threads",
    "grain": "elements",
    "size": "elements",
}


def sweep_figure(sweep: RankedRun, view: SweepView) -> Figure:
    """Plot a view of a sweep. It is a heatmap if it has a y axis and not too many cells."""
    indices = matching_point_indices(sweep, view.fixed_values)
    x_axis = view.x
    columns = values_on_axis(sweep, x_axis, indices) or [""]
    rows = values_on_axis(sweep, view.y, indices) if view.y else []
    y_axis = view.y if 0 < len(rows) * len(columns) <= _MAX_CELLS else None
    if y_axis:
        cells = place_points(sweep, indices, (x_axis, columns), (y_axis, rows))
        plot = heatmap_figure(sweep, cells, len(columns), len(rows))
        _label_axis(plot.update_yaxes, y_axis, rows, _axis_title(y_axis, sweep))
    else:
        plot = curve_figure(sweep, place_points(sweep, indices, (x_axis, columns), ("", [""])))
    x_title = title_with_source(_axis_title(x_axis, sweep), sweep.provenance)
    _label_axis(plot.update_xaxes, x_axis, columns, x_title)
    upstream = sweep.upstream if isinstance(sweep, SweepRun) else {}
    if upstream.get(x_axis) in columns and (not y_axis or upstream.get(y_axis) in rows):
        row = rows.index(upstream[y_axis]) if y_axis else None
        _mark_upstream(plot, columns.index(upstream[x_axis]), row)
    plot.update_layout(
        clickmode="event+select", dragmode=False, hovermode="closest", showlegend=True
    )
    for trace in plot.data:
        if trace["type"] == "scatter":
            trace["unselected"] = {"marker": {"opacity": 1}}
    return plot


def _mark_upstream(plot: Figure, x: int, y: int | None) -> None:
    """Highlight the upstream configuration: a band on a curve, or an outline on a heatmap."""
    colour = COLOURS_BY_NAME["after"]
    shape = {"type": "rect", "name": "upstream configuration", "showlegend": True}
    if y is None:
        band = {"x0": x - 0.25, "x1": x + 0.25, "y0": 0, "y1": 1, "yref": "paper"}
        plot.add_shape(fillcolor=colour, opacity=0.2, line_width=0, layer="below", **band, **shape)
    else:
        bounds = {"x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5}
        outline = bounds | {"opacity": 1, "fillcolor": "rgba(0,0,0,0)"}
        # A wider white outline underneath keeps it visible on a cell of the same colour.
        plot.add_shape(type="rect", line={"color": "white", "width": 7}, **outline)
        plot.add_shape(line={"color": colour, "width": 3}, **outline, **shape)


def _label_axis(update_axis: Any, name: str, values: Sequence[Value], title: str) -> None:
    """Set the title and ticks of an axis on which `values` stand at positions 0, 1, 2 and so on."""
    ticks = list(range(0, len(values), math.ceil(len(values) / _MAX_TICKS)))
    tick_values = [values[tick] for tick in ticks]
    labels = [
        abbreviate_number(value)
        if isinstance(value, int) and value > 10**6
        else format_axis_value(name, value)
        for value in tick_values
    ]
    if len(set(labels)) < len(labels):
        # Rounding made some labels identical, so the values are written in full.
        labels = [format_axis_value(name, value) for value in tick_values]
    update_axis(
        title_text=title,
        tickvals=ticks,
        ticktext=[escape_label(_truncate(label)) for label in labels],
        range=[-0.55, len(values) - 0.45],
        showgrid=False,
    )


def _truncate(label: str) -> str:
    """Shorten a tick label, at a word boundary if it has one."""
    if " " in label:
        return textwrap.shorten(label, _MAX_LABEL_LENGTH)
    return label[:_MAX_LABEL_LENGTH]


def _axis_title(name: str, sweep: RankedRun) -> str:
    """Return an axis's label, with its unit unless the sweep came from another tool."""
    label = escape_label(axis_label(name))
    unit = "threads" if name == "grid_cap" and sweep.on_cpu else _UNITS.get(name)
    if unit and not isinstance(sweep, ImportedRun):
        return f"{label} ({unit})"
    return label
