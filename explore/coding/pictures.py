"""The pictures that explain a grade: the output's elements, a bug, a warp, or the blocks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gridstride.explore.coding.grade import (
    BlockEvidence,
    BugEvidence,
    CellState,
    Grade,
    OutputMap,
)
from gridstride.explore.limits.prediction import Prediction
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.limits import gauges_figure
from gridstride.explore.report.plots.simulation import request_picture
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    BUSY_FAINT_COLOUR,
    IDLE_COLOUR,
    LIMIT_COLOUR,
    add_legend_entry,
    discrete_colour_scale,
    new_figure,
)
from gridstride.explore.report.report import Picture
from gridstride.kernels.planning.geometry import LaunchGeometry, Probe
from gridstride.kernels.planning.specs import find_gpu
from gridstride.kernels.simulator.results import format_index

_CELL_STYLES = {
    CellState.CORRECT: ("correct", BUSY_FAINT_COLOUR),
    CellState.UNWRITTEN: ("not written", "#F0C04A"),
    CellState.WRONG: ("wrong", LIMIT_COLOUR),
}
_MAX_COLUMNS_WITH_GAPS = 80
_MAX_ROWS_WITH_GAPS = 40
_NEIGHBOURS_DRAWN = 3
_HEIGHT = 220
_BLOCKS_PER_ROW = 32


def grade_pictures(grade: Grade) -> list[Picture]:
    """Return the pictures of a grade, with the most informative first."""
    pictures = []
    if grade.bug and grade.launch:
        pictures += _bug_pictures(grade.bug, grade.launch)
    if grade.output:
        title = f"The elements of `{grade.output.array}`"
        pictures.append(Picture("output", title, partial(_output_figure, grade.output)))
    if warp := grade.warp:
        title = f"One warp's {warp.space} {warp.kind} on line {warp.line}"
        picture = request_picture(title, warp.space, warp.request)
        caption = (
            f"{picture.caption} A warp is a group of 32 threads, and each thread in a warp is "
            "called a lane."
        )
        pictures.append(replace(picture, caption=caption, draw=lambda: _compact(picture.draw())))
    if grade.blocks and grade.launch:
        pictures.append(_blocks_picture(grade.blocks, grade.launch))
    return pictures


def _compact(plot: Figure) -> Figure:
    """Shrink a chart so that it fits on the first screen, under the verdict."""
    return plot.update_layout(height=_HEIGHT, margin={"t": 28, "b": 50})


def _bug_pictures(bug: BugEvidence, launch: LaunchGeometry) -> list[Picture]:
    error = bug.error
    if error.kind == "illegal_launch":
        prediction = Prediction(
            find_gpu("h100"), Probe(launch.grid, launch.block, launch.resources)
        )
        title = "The launch and the GPU's limits"
        return [Picture("limits", title, partial(gauges_figure, prediction))]
    if error.index is None or not error.thread:
        return []
    accesses = [(error.thread, error.line)]
    if error.other_thread and error.other_location:
        accesses.append((error.other_thread, error.other_location.line))
    labels = [
        f"thread {format_index(thread.thread, launch.block)}<br>"
        f"block {format_index(thread.block, launch.grid)}<br>line {line}"
        for thread, line in accesses
    ]
    array = f"`{error.array}`" if error.array else "the array"
    title = f"The two accesses to {array}" if len(labels) > 1 else f"The access to {array}"
    return [Picture("bug", title, partial(_access_figure, bug, error.index, labels))]


def _access_figure(bug: BugEvidence, index: int, thread_labels: list[str]) -> Figure:
    """Draw a stretch of an array, with an arrow from each thread to the element at fault."""
    is_outside = bug.error.kind == "out_of_bounds"
    # If the length is unknown, only the elements from the faulty one on are known to be outside.
    length = bug.array_length or (index if is_outside and index >= 0 else 2**63)
    plot = new_figure("index", "", height=_HEIGHT)
    indices = list(range(index - _NEIGHBOURS_DRAWN, index + _NEIGHBOURS_DRAWN + 1))
    positions = range(len(indices))
    groups = [("in the array", BUSY_FAINT_COLOUR, "", True)]
    if is_outside:
        groups.append(("outside it", IDLE_COLOUR, "/", False))
    for name, colour, pattern, is_inside in groups:
        members = [place for place in positions if (0 <= indices[place] < length) == is_inside]
        if members:
            plot.add_bar(
                name=name,
                x=members,
                y=[1] * len(members),
                width=0.92,
                marker={"color": colour, "pattern": {"shape": pattern}},
                hoverinfo="skip",
            )
    middle = indices.index(index)
    outline = {"color": LIMIT_COLOUR, "width": 3}
    plot.add_shape(type="rect", x0=middle - 0.46, x1=middle + 0.46, y0=0, y1=1, line=outline)
    shifts = [-70, 70] if len(thread_labels) > 1 else [0]
    for label, shift in zip(thread_labels, shifts, strict=True):
        plot.add_annotation(
            text=label, x=middle, y=1, ax=shift, ay=-58, arrowhead=2, arrowcolor=LIMIT_COLOUR
        )
    plot.update_layout(barmode="overlay", showlegend=is_outside, margin={"l": 14, "t": 28})
    labels = [f"{item:,}" if is_outside or 0 <= item < length else "" for item in indices]
    plot.update_xaxes(tickvals=list(positions), ticktext=labels, showgrid=False)
    plot.update_xaxes(range=[-0.5, len(indices) - 0.5])
    plot.update_yaxes(range=[-0.1, 3.6], visible=False)
    return plot


def _output_figure(output: OutputMap) -> Figure:
    styles = [_CELL_STYLES[state] for state in CellState]
    if output.is_matrix:
        return _cells_figure(output.rows, styles, "column", "row")
    step = output.elements_per_cell
    return _cells_figure(
        output.rows, styles, "+ offset", "index", steps=(step, step * len(output.rows[0]))
    )


def _cells_figure(
    rows: Sequence[str],
    styles: Sequence[tuple[str, str]],
    x_title: str,
    y_title: str,
    steps: tuple[int, int] = (1, 1),
) -> Figure:
    """Draw a table of coloured cells. Each digit in `rows` picks a name and colour in `styles`."""
    width = len(rows[0])
    x_step, y_step = steps
    plot = _compact(new_figure(x_title, y_title, showlegend=True))
    plot.update_layout(height=min(110 + 18 * len(rows), _HEIGHT + 30))
    plot.add_heatmap(
        z=[[*map(int, row), *[None] * (width - len(row))] for row in rows],
        dx=x_step,
        dy=y_step,
        zmin=-0.5,
        zmax=len(styles) - 0.5,
        colorscale=discrete_colour_scale([colour for _, colour in styles]),
        showscale=False,
        xgap=int(width <= _MAX_COLUMNS_WITH_GAPS),
        ygap=int(len(rows) <= _MAX_ROWS_WITH_GAPS),
        hoverongaps=False,
        hovertemplate=f"{y_title} %{{y:,}}<br>{x_title} %{{x:,}}<extra></extra>",
    )
    for number, (name, colour) in enumerate(styles):
        if any(str(number) in row for row in rows):
            add_legend_entry(plot, name, colour)
    plot.update_xaxes(showgrid=False, range=[-x_step / 2, (width - 0.5) * x_step])
    plot.update_xaxes(dtick=x_step * max(width // 4, 1), tickformat=",")
    plot.update_yaxes(showgrid=False, range=[(len(rows) - 0.5) * y_step, -y_step / 2])
    plot.update_yaxes(dtick=y_step * max(len(rows) // 4, 1), tickformat=",")
    return plot


def _blocks_picture(blocks: BlockEvidence, launch: LaunchGeometry) -> Picture:
    """Map the grid if it has idle blocks, and otherwise compare the blocks' work."""
    if not any(blocks.is_idle) or len(blocks.numbers) < launch.blocks:
        return Picture("blocks", "Work by block", partial(_work_figure, blocks))
    cells = "".join(str(int(is_idle)) for is_idle in blocks.is_idle)
    is_flat = launch.blocks == launch.grid[0]
    width = _BLOCKS_PER_ROW if is_flat else launch.grid[0]
    rows = [cells[start : start + width] for start in range(0, len(cells), width)]
    styles = [("busy", BUSY_COLOUR), ("idle", IDLE_COLOUR)]
    if is_flat:
        draw = partial(_cells_figure, rows, styles, "+ offset", "blockIdx.x", (1, width))
    else:
        y_title = "blockIdx.y" if launch.grid[2] == 1 else "blockIdx.y, for each z"
        draw = partial(_cells_figure, rows, styles, "blockIdx.x", y_title)
    return Picture("grid", "The blocks of the grid", draw)


def _work_figure(blocks: BlockEvidence) -> Figure:
    plot = _compact(new_figure("block, in launch order", "warp instructions", showlegend=False))
    colours = [IDLE_COLOUR if is_idle else BUSY_COLOUR for is_idle in blocks.is_idle]
    plot.add_bar(x=blocks.numbers, y=blocks.instructions, marker={"color": colours})
    is_few = len(blocks.numbers) < 10
    plot.update_layout(bargap=0.2 if len(blocks.numbers) < 100 else 0)
    plot.update_xaxes(dtick=1 if is_few else None, range=[-0.5, 9.5] if is_few else None)
    return plot
