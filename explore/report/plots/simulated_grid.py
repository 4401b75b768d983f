"""The charts of a simulated launch's blocks and threads: its grid, its waves and a bug's threads.

A large launch is sampled, so each cell of a chart stands for the simulated blocks that fall in it.
"""

import math

import numpy as np

from gridstride.explore.report.plots.binning import WaveBins, even_edges
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    BUSY_COLOUR_SCALE,
    IDLE_COLOUR,
    LIMIT_COLOUR,
    abbreviate_number,
    add_idle_cells,
    colour_bar,
    escape_label,
    new_figure,
)
from gridstride.explore.report.plots.waves import waves_plot
from gridstride.kernels.planning.geometry import LaunchGeometry, linear_index
from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.simulator.results import KernelError, LaunchResult, format_index
from gridstride.kernels.units import ceil_div

_MAX_COLUMNS = 32
_MAX_CELLS = 512
_SAMPLES_PER_CELL = 2
_MAX_WAVE_GROUPS = 200
_HEIGHT = 230


def simulated_grid_figure(result: LaunchResult) -> Figure:
    """Draw the grid as a heatmap of each block's work. A 1-D grid is wrapped like text."""
    grid = result.geometry.grid
    blocks = result.geometry.blocks
    cells = _MAX_CELLS
    if len(result.blocks) < blocks:
        cells = min(max(len(result.blocks) // _SAMPLES_PER_CELL, 1), cells)
    numbers = np.array([linear_index(block.index, grid) for block in result.blocks])
    if blocks == grid[0]:
        per_cell = ceil_div(blocks, cells)
        columns = min(ceil_div(blocks, per_cell), _MAX_COLUMNS, 2 * math.isqrt(cells))
        width = columns * per_cell
        x_edges = even_edges(width, columns)
        y_edges = np.arange(ceil_div(blocks, width) + 1)
        plot = new_figure("offset in the row", "first blockIdx.x", _HEIGHT)
        if width >= blocks:
            plot = new_figure("blockIdx.x", "", _HEIGHT, yaxis_visible=False)
        y_scale = width
    else:
        width = grid[0]
        rows = blocks // width
        x_edges = even_edges(width, min(max(math.isqrt(cells), cells // rows), _MAX_COLUMNS))
        y_edges = even_edges(rows, max(cells // (len(x_edges) - 1), 1))
        plot = new_figure(
            "blockIdx.x", "blockIdx.y, then .z" if grid[2] > 1 else "blockIdx.y", _HEIGHT
        )
        y_scale = 1
    shape = len(y_edges) - 1, len(x_edges) - 1
    row = np.searchsorted(y_edges, numbers // width, "right") - 1
    column = np.searchsorted(x_edges, numbers % width, "right") - 1

    def per_cell_sum(values: list[int]) -> np.ndarray:
        return np.bincount(row * shape[1] + column, values, math.prod(shape)).reshape(shape)

    seen = per_cell_sum([1] * len(numbers))
    busy = per_cell_sum([not block.is_idle for block in result.blocks])
    work = per_cell_sum([0 if item.is_idle else item.warp_instructions for item in result.blocks])
    if len(numbers) < blocks:
        # A cell that the sample missed is drawn like the nearest cell that it reached.
        cell_rows, cell_columns = np.indices(shape)
        reached_rows, reached_columns = np.nonzero(seen)
        nearest = np.hypot(
            cell_rows[..., None] - reached_rows, cell_columns[..., None] - reached_columns
        ).argmin(axis=-1)
        is_in_grid = y_edges[:-1, None] * width + x_edges[:-1] < blocks
        cell = reached_rows[nearest], reached_columns[nearest]
        seen, busy, work = (totals[cell] * is_in_grid for totals in (seen, busy, work))
    layout = {"x": x_edges, "y": y_edges * y_scale, "xgap": 1, "ygap": 1, "hoverongaps": False}
    is_idle = (seen > 0) & (busy == 0)
    if is_idle.any():
        add_idle_cells(plot, is_idle * seen, hovertemplate="idle<extra></extra>", **layout)
    if busy.any():
        mean = np.where(busy > 0, work / np.maximum(busy, 1), np.nan)
        top = float(np.nanmax(mean))
        plot.add_heatmap(
            z=mean.astype(np.float32),
            zmin=0,
            zmax=top,
            customdata=(busy / np.maximum(seen, 1)).astype(np.float32),
            hovertemplate="%{customdata:.0%} of the simulated blocks near here have work, "
            "%{z:,.0f} warp instructions each<extra></extra>",
            colorscale=BUSY_COLOUR_SCALE,
            colorbar=colour_bar("instructions per block", [0, top], ["0", abbreviate_number(top)]),
            **layout,
        )
    plot.update_xaxes(showgrid=False, tickformat="~s", nticks=5, dtick=1 if width < 5 else None)
    plot.update_yaxes(showgrid=False, tickformat=",d", autorange="reversed", nticks=4)
    if len(y_edges) < 5:
        plot.update_yaxes(tickvals=y_edges[:-1] * y_scale)
    return plot.update_layout(margin={"t": 30 if is_idle.any() else 8, "r": 80, "b": 50})


def simulated_waves_figure(result: LaunchResult, blocks_per_sm: int, sms: int) -> Figure:
    """Draw how full each wave is. Between simulated blocks, the share with work is interpolated."""
    blocks = result.geometry.blocks
    slots = blocks_per_sm * sms
    edges = even_edges(ceil_div(blocks, slots), _MAX_WAVE_GROUPS)
    started = np.minimum(edges.astype(float) * slots, blocks)
    samples = sorted(
        (linear_index(block.index, result.geometry.grid), not block.is_idle, block.weight)
        for block in result.blocks
    )
    _, has_work, weights = np.array(samples, float).T
    weights *= blocks / weights.sum()
    busy = np.interp(
        started, np.append(0, np.cumsum(weights)), np.append(0, np.cumsum(weights * has_work))
    )
    bins = WaveBins(slots, edges, np.diff(started), np.rint(np.diff(busy)))
    return waves_plot(bins, blocks_per_sm).update_layout(height=_HEIGHT, margin={"t": 30, "b": 50})


def error_threads_figure(error: KernelError, geometry: LaunchGeometry) -> Figure:
    """Draw a block's threads by warp and lane, and mark the one or two that an error names."""
    threads = geometry.block_threads
    warps = ceil_div(threads, WARP_SIZE)
    height = 130 + min(20 * warps, 170)
    plot = new_figure("lane", "warp", height, showlegend=True)
    exists = np.arange(warps * WARP_SIZE).reshape(warps, WARP_SIZE) < threads
    plot.add_heatmap(
        z=np.where(exists, 1, np.nan).astype(np.float32),
        colorscale=[[0, IDLE_COLOUR], [1, IDLE_COLOUR]],
        showscale=False,
        hoverinfo="skip",
        xgap=1,
        ygap=1,
    )
    place = Location(error.file, error.line) if error.line else None
    for thread, location, colour, symbol in (
        (error.thread, place, LIMIT_COLOUR, "x"),
        (error.other_thread, error.other_location, BUSY_COLOUR, "circle-open-dot"),
    ):
        if thread:
            warp, lane = divmod(linear_index(thread.thread, geometry.block), WARP_SIZE)
            name = (
                f"thread {format_index(thread.thread, geometry.block)} of block "
                f"{format_index(thread.block, geometry.grid)}"
            )
            plot.add_scatter(
                name=escape_label(f"{name}, {location}" if location else name),
                x=[lane],
                y=[warp],
                mode="markers",
                cliponaxis=False,
                marker={
                    "color": colour,
                    "symbol": symbol,
                    "size": 14,
                    "line_width": 0 if symbol == "x" else 3,
                },
                hovertemplate="warp %{y}, lane %{x}<extra></extra>",
            )
    plot.update_xaxes(range=[-0.5, WARP_SIZE - 0.5], tickvals=[0, 8, 16, 24, 31], showgrid=False)
    plot.update_yaxes(range=[warps - 0.5, -0.5], dtick=ceil_div(warps, 4), showgrid=False)
    return plot
