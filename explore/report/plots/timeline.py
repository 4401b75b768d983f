"""Plots what each SM was running over time, from a traced launch."""

import numpy as np

from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    IDLE_COLOUR,
    LIMIT_COLOUR,
    add_legend_entry,
    discrete_colour_scale,
    new_figure,
    title_with_source,
)
from gridstride.kernels.runtime.timeline import BlockKind, Timeline

_LABELS_AND_COLOURS = {
    BlockKind.IDLE: ("idle", IDLE_COLOUR),
    BlockKind.ODD_WAVE: ("odd wave", BUSY_COLOUR),
    BlockKind.EVEN_WAVE: ("even wave", "#BBA9F2"),
    BlockKind.LAST_TENSOR: ("last tensor", LIMIT_COLOUR),
}


def timeline_figure(timeline: Timeline, provenance: str, until_us: float) -> Figure:
    """Draw a heatmap of SMs against time up to `until_us`, coloured by the kind of block."""
    kinds = np.array(timeline.kinds, np.float32)
    step = timeline.duration_us / kinds.shape[1]
    plot = new_figure(
        title_with_source("time in a traced launch (µs)", provenance),
        "SM",
        height=360,
        showlegend=True,
    )
    plot.add_heatmap(
        z=np.where(kinds == BlockKind.NOTHING, np.nan, kinds),
        x0=step / 2,
        dx=step,
        zmin=0.5,
        zmax=len(_LABELS_AND_COLOURS) + 0.5,
        colorscale=discrete_colour_scale([colour for _, colour in _LABELS_AND_COLOURS.values()]),
        showscale=False,
        customdata=np.array(timeline.resident, np.float32),
        hoverongaps=False,
        hovertemplate="SM %{y} at %{x:,.1f} µs: %{customdata:.2f} blocks<extra></extra>",
    )
    for kind, (name, colour) in _LABELS_AND_COLOURS.items():
        if (kinds == kind).any():
            add_legend_entry(plot, name, colour)
    plot.update_xaxes(range=[0, until_us], showgrid=False)
    plot.update_yaxes(range=[len(kinds) - 0.5, -0.5], showgrid=False)
    return plot
