"""Plots a plan's grid as a map of its blocks, coloured by how many elements they write."""

import math

import numpy as np

from gridstride.explore.report.plots.binning import BlockBins, bin_blocks, even_edges
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    BUSY_COLOUR_SCALE,
    LIMIT_COLOUR,
    abbreviate_number,
    add_corner_note,
    add_idle_cells,
    add_legend_entry,
    colour_bar,
    new_figure,
)
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.units import ceil_div, count_noun, format_dimensions

# A 2-D grid is summed into at most this many bins along x, and bands of rows.
_MAX_BINS = 96
_MAX_BANDS = 100
# A 1-D grid is wrapped into at most this many columns and lines.
_WRAP_COLUMNS = 32
_WRAP_LINES = 16
_MAX_LAUNCH_DIVIDERS = 40
_MAX_SEPARATED_CELLS = 48  # With more cells than this along a side, gaps between them are omitted.


def grid_caption(plan: Plan) -> str:
    """Give the number of blocks, their size and layout, and how many are idle."""
    launches = plan.launches
    if len(launches) == 1:
        layout = "a grid of " + format_dimensions(launches[0].grid).replace(
            " ", "\N{NO-BREAK SPACE}"
        )
    else:
        layout = count_noun(len(launches), "launch")
    idle = f"{plan.idle_blocks:,}" if plan.idle_blocks else "none"
    return (
        f"{count_noun(plan.blocks, 'block')} of {count_noun(plan.block_threads, 'thread')} in "
        f"{layout}; {idle} idle."
    )


def grid_title(plan: Plan) -> str:
    """Return the chart's title, which says what a row stands for if each is an input tensor."""
    return "The grid: each row of blocks is one tensor" if _has_row_per_tensor(plan) else "The grid"


def _has_row_per_tensor(plan: Plan) -> bool:
    return plan.kernel.has_row_per_tensor and plan.launches[0].rows > 1


def grid_figure(plan: Plan, is_compact: bool = False) -> Figure:
    """Draw a plan's blocks as a heatmap of the elements that they write, with idle ones grey.

    A compact figure has no colour bar, so that three fit side by side.
    """
    one_row = len(plan.launches) == 1 and plan.launches[0].rows == 1
    plot = _plot_1d_grid(plan) if one_row else _plot_2d_grid(plan)
    plot.update_layout(height=280, margin={"l": 80, "r": 102, "t": 30})
    if is_compact:
        plot.data[-1]["showscale"] = False
        add_legend_entry(plot, "with work", BUSY_COLOUR)
        plot.update_layout(margin={"l": 58, "r": 8})
    plot.update_xaxes(showgrid=False, tickformat="~s", nticks=5, tickangle=0)
    plot.update_yaxes(showgrid=False, tickformat=",d", autorange="reversed")
    return plot


def _plot_1d_grid(plan: Plan) -> Figure:
    """Draw a 1-D grid wrapped onto several lines, like text."""
    blocks = plan.blocks
    per_cell = ceil_div(blocks, _WRAP_COLUMNS * _WRAP_LINES)
    count = ceil_div(blocks, per_cell)
    columns = min(count, _WRAP_COLUMNS, max(16, 2 ** math.ceil(math.log2(count * 3) / 2)))
    lines = ceil_div(count, columns)
    x_edges = np.minimum(np.arange(count + 1) * per_cell, blocks)
    cells = bin_blocks(plan, x_edges, 1)
    sums = (
        np.pad(totals[0], (0, lines * columns - count)).reshape(lines, columns)
        for totals in (cells.blocks, cells.busy, cells.elements)
    )
    column_edges = np.arange(columns + 1) * per_cell
    line_edges = np.arange(lines + 1) * columns * per_cell
    plot = new_figure(f"offset in the row ({per_cell:,} per cell)", "first blockIdx.x of the row")
    _draw_cells(plot, BlockBins(column_edges, line_edges, *sums), gap=1)
    plot.update_xaxes(dtick=1 if column_edges[-1] < 5 else None)
    plot.update_yaxes(tickvals=line_edges[: -1 : ceil_div(lines, 4)])
    uncapped = plan.launches[0].uncapped_x
    if uncapped > blocks:
        add_corner_note(plot, f"capped at {blocks:,} <br>of {uncapped:,}")
    return plot


def _plot_2d_grid(plan: Plan) -> Figure:
    """Draw the grid rows of all launches, marking launch boundaries, limits and the grid cap."""
    launches = plan.launches
    width = max(launch.grid[0] for launch in launches)
    cells = bin_blocks(plan, even_edges(width, _MAX_BINS), _MAX_BANDS)
    uses_z = any(launch.grid[2] > 1 for launch in launches)
    row_title = "row (blockIdx.y, then .z)" if uses_z else "row (blockIdx.y)"
    if _has_row_per_tensor(plan):
        row_title = "input tensor (blockIdx.y)"
    plot = new_figure("block in the row (blockIdx.x)", row_title)
    has_gaps = max(cells.blocks.shape) <= _MAX_SEPARATED_CELLS
    if has_gaps:
        _draw_cells(plot, cells, gap=1)
    else:
        _draw_cells(plot, _merge_equal_rows(cells), gap=0)
    plot.update_xaxes(dtick=1 if width < 5 else None)
    plot.update_yaxes(dtick=1 if cells.row_edges[-1] < 9 else None)
    notes = []
    if len(launches) > 1:
        notes.append(count_noun(len(launches), "launch"))
    if 1 < len(launches) <= _MAX_LAUNCH_DIVIDERS:
        for row in np.cumsum([launch.rows for launch in launches[:-1]]).tolist():
            plot.add_shape(
                type="line", x0=0, x1=width, y0=row, y1=row, line={"color": LIMIT_COLOUR}
            )
    max_rows = plan.gpu.max_grid[1]
    if not uses_z and len(launches) == 1 and launches[0].rows > max_rows:
        plot.add_hline(max_rows, line={"color": LIMIT_COLOUR, "dash": "dash"})
        notes.append(f"grid.y limit: {max_rows:,}")
    uncapped = max(launch.uncapped_x for launch in launches)
    if uncapped > width:
        plot.add_vline(width, line={"color": LIMIT_COLOUR, "dash": "dash"})
        plot.update_xaxes(range=[0, width * 1.02])
        notes.append(f"capped at {width:,} <br>of {uncapped:,}")
    if notes:
        add_corner_note(plot, "<br>".join(notes))
    return plot


def _merge_equal_rows(cells: BlockBins) -> BlockBins:
    """Merge adjacent bands that have the same totals. The chart looks the same but draws faster."""
    sums = cells.blocks, cells.busy, cells.elements
    differs = np.diff(np.hstack(sums), axis=0).any(axis=1)
    group_starts = np.flatnonzero(np.append(True, differs))
    edges = cells.row_edges[[*group_starts, -1]]
    return BlockBins(
        cells.x_edges, edges, *(np.add.reduceat(totals, group_starts) for totals in sums)
    )


def _draw_cells(plot: Figure, cells: BlockBins, gap: int) -> None:
    """Colour cells by elements per busy block, on a log scale. Wholly idle cells are grey."""
    blocks = np.rint(cells.blocks)
    busy = np.rint(cells.busy)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.where(busy > 0, cells.elements / busy, np.nan)
    shade = np.log10(np.maximum(mean, 1))
    top = float(np.nanmax(shade))
    bottom = min(float(np.nanmin(shade)), top - math.log10(2))
    ticks = [bottom, (bottom + top) / 2, top]
    layout = {
        "x": cells.x_edges,
        "y": cells.row_edges,
        "xgap": gap,
        "ygap": gap,
        "hoverongaps": False,
    }
    idle = (busy == 0) & (blocks > 0)
    if idle.any():
        add_idle_cells(plot, idle * blocks, hovertemplate="%{z:,.0f} idle<extra></extra>", **layout)
    plot.add_heatmap(
        z=shade.astype(np.float32),
        zmin=bottom,
        zmax=top,
        customdata=np.stack([busy, blocks, mean], axis=-1).astype(np.float32),
        hovertemplate="%{customdata[0]:,.0f} of %{customdata[1]:,.0f} blocks have work, "
        "%{customdata[2]:,.0f} elements each<extra></extra>",
        colorscale=BUSY_COLOUR_SCALE,
        colorbar=colour_bar(
            "elements per busy block", ticks, [abbreviate_number(round(10**tick)) for tick in ticks]
        ),
        **layout,
    )
