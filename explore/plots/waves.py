"""Blocks going through the SMs in waves, and how many an SM holds at once."""

import numpy as np

from explore.binning import waves_of
from explore.plots.style import BUSY, BUSY_FAINT, IDLE, Figure, figure
from kernels.occupancy import Occupancy
from kernels.plan import Plan

_MOST_BARS = 120


def waves_figure(plan: Plan) -> Figure:
    waves, per_sm = waves_of(plan, _MOST_BARS), plan.occupancy.blocks_per_sm
    widths = np.diff(waves.edges)
    plot = figure("wave", f"SMs filled ({per_sm} blocks each)", barmode="stack", showlegend=True)
    for name, colour, blocks in (
        ("with work", BUSY, waves.busy),
        ("idle", IDLE, waves.blocks - waves.busy),
    ):
        if blocks.any():
            plot.add_bar(
                name=name,
                x=waves.edges[:-1] + (widths + 1) / 2,
                width=widths * (0.9 if len(widths) < 60 else 1),
                y=blocks / widths / per_sm,
                customdata=blocks / widths,
                marker={"color": colour, "line_width": 0},
                hovertemplate=f"wave %{{x:,.0f}}: %{{customdata:,.0f}} blocks {name}<extra></extra>",
            )
    count, sms = int(waves.edges[-1]), waves.slots // per_sm
    plot.update_xaxes(range=[0.5, max(count, 4) + 0.5], tickformat=",d", dtick=1 if count < 9 else None)
    plot.update_yaxes(range=[0, sms * 1.02], tickvals=[0, sms // 2, sms])
    return plot


def occupancy_figure(occupancy: Occupancy) -> Figure:
    names, blocks = list(occupancy.allowed_by), list(occupancy.allowed_by.values())
    plot = figure("blocks per SM that each has room for", "", height=170)
    plot.add_bar(
        y=names,
        x=blocks,
        orientation="h",
        marker_color=[BUSY if name in occupancy.limited_by else BUSY_FAINT for name in names],
        text=[f"{n} (the limit)" if n == occupancy.blocks_per_sm else str(n) for n in blocks],
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )
    plot.update_layout(margin_t=4, yaxis_autorange="reversed")
    plot.update_xaxes(range=[0, 1.3 * max(*blocks, 1)])
    return plot
