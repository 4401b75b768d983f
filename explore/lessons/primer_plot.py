"""The primer's picture: which thread, warp, block and SM write each element, and when."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridstride.explore.lessons.primer import ELEMENTS, ToyLaunch
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    IDLE_COLOUR,
    add_legend_entry,
    colour_scale,
    new_figure,
)

# Each pair has two shades, for even and odd indices, so that neighbours can be told apart.
_WRITTEN_SHADES = ("#5F47C9", "#8E7BE3")
_WRITING_SHADES = ("#A86400", "#C98418")
_WAITING_SHADES = (IDLE_COLOUR, IDLE_COLOUR)


def primer_figure(launch: ToyLaunch, rows: int, step: int, lines: int = 1) -> Figure:
    """Draw a toy launch at one time step, with a column for each element.

    The picture has a row for each of the first `rows` entries of `launch.writers`. A cell's colour
    shows whether its element is already written, being written or still waiting.
    For a narrow screen, the elements can be wrapped onto several `lines`.
    """
    owners = dict(list(launch.writers.items())[:rows])
    columns = ELEMENTS // lines

    def wrap(values: ArrayLike) -> NDArray[np.float64]:
        """Cut rows of values into lines, and stack those with an empty row above each."""
        table = np.vstack([np.full(ELEMENTS, np.nan), np.broadcast_to(values, (rows, ELEMENTS))])
        return np.vstack(np.hsplit(table, lines))[1:]

    indices = wrap(list(owners.values()))
    texts = np.nan_to_num(indices).astype(int).astype(str)
    write_steps = wrap(launch.write_steps)
    labels = ([*owners, ""] * lines)[:-1]
    is_wrapped = lines > 1
    x_title = f"element (each line has {columns})" if is_wrapped else "element"
    height = 100 + (28 if is_wrapped else 38) * len(labels)
    plot = new_figure(x_title, "", height=height, showlegend=True)
    plot.update_layout(margin={"t": 30, "r": 2})
    for is_in_state, shades, font in (
        (write_steps < step, _WRITTEN_SHADES, {"color": "white"}),
        (write_steps == step, _WRITING_SHADES, {"color": "white"}),
        (write_steps > step, _WAITING_SHADES, {}),
    ):
        if is_in_state.any():
            plot.add_heatmap(
                z=np.where(is_in_state, indices % 2, np.nan),
                zmin=0,
                zmax=1,
                colorscale=colour_scale(shades),
                text=np.where(is_in_state, texts, ""),
                texttemplate="%{text}",
                textfont={"size": 10 if is_wrapped else 13, **font},
                xgap=1 if is_wrapped else 2,
                ygap=4,
                showscale=False,
                hoverinfo="skip",
            )
    add_legend_entry(plot, "written", BUSY_COLOUR)
    add_legend_entry(plot, "being written", _WRITING_SHADES[0])
    add_legend_entry(plot, "waiting", IDLE_COLOUR)
    plot.update_xaxes(range=[-0.5, columns - 0.5], dtick=4, showgrid=False)
    plot.update_yaxes(
        autorange="reversed",
        showgrid=False,
        tickvals=list(range(len(labels))),
        ticktext=labels,
        ticks="",
    )
    return plot
