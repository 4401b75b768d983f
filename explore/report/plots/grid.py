"""The grid as a map of blocks, coloured by their work."""

import math

import numpy as np

from gridstride.explore.report.plots.binning import Cells, cells_of, even_edges
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_SCALE,
    IDLE,
    LIMIT,
    colour_bar,
    figure,
    legend_key,
    note,
    short,
)
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.units import ceil_div, counted, dimensions

_BINS, _BANDS = 96, 100
_WRAP_COLUMNS, _WRAP_LINES = 32, 16
_MOST_SPLITS_DRAWN = 40


def grid_caption(plan: Plan) -> str:
    launches = plan.launches
    grid = "a grid of " + dimensions(launches[0].grid).replace(" ", "\N{NO-BREAK SPACE}")
    return (
        f"{counted(plan.blocks, 'block')} of {counted(plan.block_threads, 'thread')} in "
        f"{grid if len(launches) == 1 else counted(len(launches), 'launch')}; "
        f"{f'{plan.idle_blocks:,}' if plan.idle_blocks else 'none'} idle."
    )


def grid_figure(plan: Plan) -> Figure:
    one_row = len(plan.launches) == 1 and plan.launches[0].rows == 1
    plot = _wrapped_row(plan) if one_row else _rows(plan)
    plot.update_layout(margin={"l": 80, "r": 102})
    plot.update_xaxes(showgrid=False, tickformat="~s", nticks=5, tickangle=0)
    plot.update_yaxes(showgrid=False, tickformat=",d", autorange="reversed")
    return plot


def _wrapped_row(plan: Plan) -> Figure:
    """A 1-D grid, laid out like lines of text."""
    blocks = plan.blocks
    per_cell = ceil_div(blocks, _WRAP_COLUMNS * _WRAP_LINES)
    count = ceil_div(blocks, per_cell)
    columns = min(count, _WRAP_COLUMNS, max(16, 2 ** math.ceil(math.log2(count * 3) / 2)))
    lines = ceil_div(count, columns)
    x_edges = np.minimum(np.arange(count + 1) * per_cell, blocks)
    cells = cells_of(plan, x_edges, 1)
    sums = (
        np.pad(each[0], (0, lines * columns - count)).reshape(lines, columns)
        for each in (cells.blocks, cells.busy, cells.elements)
    )
    edges = np.arange(columns + 1) * per_cell, np.arange(lines + 1) * columns * per_cell
    plot = figure(f"blocks along the line ({per_cell:,} a cell)", "blockIdx.x at the line's start")
    _paint(plot, Cells(*edges, *sums), gap=1)
    plot.update_xaxes(dtick=1 if edges[0][-1] < 5 else None)
    plot.update_yaxes(tickvals=edges[1][: -1 : ceil_div(lines, 4)])
    if (wanted := plan.launches[0].uncapped_x) > blocks:
        note(plot, f"capped at {blocks:,} <br>of {wanted:,}")
    return plot


def _rows(plan: Plan) -> Figure:
    launches = plan.launches
    width = max(launch.grid[0] for launch in launches)
    cells = cells_of(plan, even_edges(width, _BINS), _BANDS)
    deep = any(launch.grid[2] > 1 for launch in launches)
    row_title = "row (blockIdx.y, then .z)" if deep else "row (blockIdx.y)"
    plot = figure("blockIdx.x", row_title)
    few = max(cells.blocks.shape) <= 48
    _paint(plot, cells if few else _with_equal_rows_joined(cells), gap=int(few))
    plot.update_xaxes(dtick=1 if width < 5 else None)
    plot.update_yaxes(dtick=1 if cells.row_edges[-1] < 9 else None)
    notes = []
    if len(launches) > 1:
        notes.append(counted(len(launches), "launch"))
    if 1 < len(launches) <= _MOST_SPLITS_DRAWN:
        for row in np.cumsum([launch.rows for launch in launches[:-1]]).tolist():
            plot.add_shape(type="line", x0=0, x1=width, y0=row, y1=row, line={"color": LIMIT})
    if not deep and len(launches) == 1 and launches[0].rows > (most := plan.gpu.max_grid[1]):
        plot.add_hline(most, line={"color": LIMIT, "dash": "dash"})
        notes.append(f"grid.y stops at {most:,}")
    if (wanted := max(launch.uncapped_x for launch in launches)) > width:
        plot.add_vline(width, line={"color": LIMIT, "dash": "dash"})
        plot.update_xaxes(range=[0, width * 1.02])
        notes.append(f"capped at {width:,} <br>of {wanted:,}")
    if notes:
        note(plot, "<br>".join(notes))
    return plot


def _with_equal_rows_joined(cells: Cells) -> Cells:
    """They look the same, and a browser draws fewer cells sooner."""
    sums = cells.blocks, cells.busy, cells.elements
    differs = np.diff(np.hstack(sums), axis=0).any(axis=1)
    firsts = np.flatnonzero(np.append(True, differs))
    edges = cells.row_edges[[*firsts, -1]]
    return Cells(cells.x_edges, edges, *(np.add.reduceat(each, firsts) for each in sums))


def _paint(plot: Figure, cells: Cells, gap: int) -> None:
    blocks, busy = np.rint(cells.blocks), np.rint(cells.busy)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.where(busy > 0, cells.elements / busy, np.nan)
    shade = np.log10(np.maximum(mean, 1))
    top = float(np.nanmax(shade))
    bottom = min(float(np.nanmin(shade)), top - math.log10(2))
    ticks = [bottom, (bottom + top) / 2, top]
    place = {
        "x": cells.x_edges,
        "y": cells.row_edges,
        "xgap": gap,
        "ygap": gap,
        "hoverongaps": False,
    }
    if (idle := (busy == 0) & (blocks > 0)).any():
        legend_key(plot, "idle", IDLE)
        plot.add_heatmap(
            z=np.where(idle, blocks, np.nan).astype(np.float32),
            colorscale=[[0, IDLE], [1, IDLE]],
            showscale=False,
            hovertemplate="%{z:,.0f} idle<extra></extra>",
            **place,
        )
    plot.add_heatmap(
        z=shade.astype(np.float32),
        zmin=bottom,
        zmax=top,
        customdata=np.stack([busy, blocks, mean], axis=-1).astype(np.float32),
        hovertemplate="%{customdata[0]:,.0f} of %{customdata[1]:,.0f} blocks have work, "
        "%{customdata[2]:,.0f} elements each<extra></extra>",
        colorscale=BUSY_SCALE,
        colorbar=colour_bar("elements per busy block", ticks, [short(round(10**t)) for t in ticks]),
        **place,
    )
