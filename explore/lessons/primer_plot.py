"""The primer's picture: which thread, warp, block and SM write each element, and when."""

import numpy as np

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


def primer_figure(launch: ToyLaunch, rows: int, step: int) -> Figure:
    """Draw a toy launch at one time step, with a column for each element.

    The picture has a row for each of the first `rows` entries of `launch.writers`. A cell's colour
    shows whether its element is already written, being written or still waiting.
    """
    owners = dict(list(launch.writers.items())[:rows])
    indices = np.array(list(owners.values()))
    write_steps = launch.write_steps
    plot = new_figure(
        "element", "", height=110 + 42 * rows, showlegend=True, meta={"min_width": 780}
    )
    for is_in_state, shades, font in (
        (write_steps < step, _WRITTEN_SHADES, {"color": "white"}),
        (write_steps == step, _WRITING_SHADES, {"color": "white"}),
        (write_steps > step, _WAITING_SHADES, {}),
    ):
        if is_in_state.any():
            plot.add_heatmap(
                y=list(owners),
                z=np.where(is_in_state, indices % 2, np.nan),
                zmin=0,
                zmax=1,
                colorscale=colour_scale(shades),
                text=np.where(is_in_state, indices.astype(str), ""),
                texttemplate="%{text}",
                textfont={"size": 13, **font},
                xgap=2,
                ygap=4,
                showscale=False,
                hoverinfo="skip",
            )
    add_legend_entry(plot, "written", BUSY_COLOUR)
    add_legend_entry(plot, "being written", _WRITING_SHADES[0])
    add_legend_entry(plot, "waiting", IDLE_COLOUR)
    plot.update_xaxes(range=[-0.5, ELEMENTS - 0.5], dtick=4, showgrid=False)
    plot.update_yaxes(autorange="reversed", showgrid=False)
    return plot
