"""Plots occupancy and waves. A wave is the set of blocks that all the SMs can hold at once."""

from collections.abc import Sequence

import numpy as np

from gridstride.explore.report.plots.binning import WaveBins, bin_waves
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    BUSY_FAINT_COLOUR,
    GUIDE_COLOUR,
    IDLE_COLOUR,
    new_figure,
)
from gridstride.kernels.planning.occupancy import Occupancy, last_wave_blocks
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.units import ceil_div, count_noun, format_percent

_MAX_STEPS = 200
_MAX_DIVIDERS = 16


def waves_caption(blocks_per_wave: int, launch_blocks: Sequence[int]) -> str:
    """Say how many waves launches of these sizes take, and how full the last wave is."""
    waves = sum(ceil_div(blocks, blocks_per_wave) for blocks in launch_blocks)
    last_share = last_wave_blocks(launch_blocks[-1], blocks_per_wave) / blocks_per_wave
    return (
        f"The GPU's processors (SMs) run {blocks_per_wave:,} blocks at once, which is one wave. "
        f"This launch takes {count_noun(waves, 'wave')}, and the last is "
        f"{format_percent(last_share)} full."
    )


def occupancy_caption(occupancy: Occupancy, registers: int) -> str:
    """Define and give the occupancy. `registers` is per thread, and is 0 if it is unknown."""
    caption = f"Occupancy, the share of an SM's thread slots in use, is {occupancy.summary}."
    return f"{caption} Each thread uses {registers} registers." if registers else caption


def waves_figure(plan: Plan) -> Figure:
    plot = waves_plot(bin_waves(plan, _MAX_STEPS), plan.occupancy.blocks_per_sm)
    return plot.update_layout(height=280, margin_t=30)


def waves_plot(waves: WaveBins, per_sm: int) -> Figure:
    """Plot how many SMs each wave fills with busy and idle blocks, at `per_sm` blocks per SM."""
    widths = np.diff(waves.edges)
    plot = new_figure(
        "wave",
        f"SMs filled ({count_noun(per_sm, 'block')} each)",
        hovermode="x unified",
        showlegend=True,
    )
    for name, colour, blocks, top in (
        ("with work", BUSY_COLOUR, waves.busy, waves.busy),
        ("idle", IDLE_COLOUR, waves.blocks - waves.busy, waves.blocks),
    ):
        if blocks.any():
            # A filled step line is used because hundreds of touching bars would show seams.
            plot.add_scatter(
                name=name,
                x=np.repeat(waves.edges, 2)[1:-1] + 0.5,
                y=np.repeat(top / widths / per_sm, 2),
                customdata=np.repeat(blocks / widths, 2).tolist(),
                mode="none",
                fill="tonexty" if plot.data else "tozeroy",
                fillcolor=colour,
                hovertemplate=f"%{{customdata:,.0f}} {name}<extra></extra>",
            )
    if len(widths) <= _MAX_DIVIDERS:
        for edge in waves.edges[1:-1].tolist():
            plot.add_vline(edge + 0.5, line={"color": GUIDE_COLOUR, "width": 1})
    first = int(waves.edges[0])
    last = int(waves.edges[-1])
    sms = waves.slots // per_sm
    plot.update_xaxes(
        range=[first + 0.5, max(last, 4) + 0.5],
        tickformat=",d",
        dtick=1 if last - first < 9 and last < 1000 else None,
    )
    plot.update_yaxes(range=[0, sms * 1.02], tickvals=[0, sms // 2, sms], showgrid=False)
    return plot.update_layout(margin_r=22)


def occupancy_figure(occupancy: Occupancy) -> Figure:
    """Draw how many blocks per SM each resource allows, highlighting the one that limits them."""
    names = list(occupancy.blocks_allowed_by)
    blocks = list(occupancy.blocks_allowed_by.values())
    plot = new_figure("blocks per SM allowed", "", height=220)
    plot.update_layout(margin_l=92)
    plot.add_bar(
        y=names,
        x=blocks,
        orientation="h",
        marker_color=[
            BUSY_COLOUR if name in occupancy.limited_by else BUSY_FAINT_COLOUR for name in names
        ],
        text=[
            f"<b>{count}</b>" if count == occupancy.blocks_per_sm else str(count)
            for count in blocks
        ],
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )
    plot.update_layout(yaxis_autorange="reversed")
    plot.update_xaxes(range=[0, 1.3 * max(*blocks, 1)])
    return plot
