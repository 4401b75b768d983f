"""Plots the range of the output that each CPU thread writes. In a CPU plan, a block is a thread."""

import numpy as np

from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import BUSY_COLOUR, IDLE_COLOUR, new_figure
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import sm_or_core_count
from gridstride.kernels.units import ceil_div, count_noun


def threads_caption(plan: Plan) -> str:
    """Say how many threads the grain calls for, and what limits them if the plan has fewer."""
    elements = plan.call.elements
    grain = int(plan.knobs["grain"])
    wanted = ceil_div(elements, grain)
    caption = (
        f"The grain is {grain:,} elements per thread. At that grain, it takes "
        f"{count_noun(wanted, 'thread')} to write {count_noun(elements, 'element')}."
    )
    if wanted <= plan.blocks:
        return caption
    limit = "grid cap" if plan.blocks < plan.launches[0].uncapped_x else "number of cores"
    return f"{caption} However, the {limit} allows only {count_noun(plan.blocks, 'thread')}."


def threads_figure(plan: Plan) -> Figure:
    """Draw a bar for each thread's range of the output, and a grey one for each unused core."""
    work = plan.launches[0].work
    cores = sm_or_core_count(plan.device)
    total = plan.call.elements
    lengths = np.repeat(work.elements[0], work.blocks[0])
    height = min(420, 130 + 26 * cores)
    plot = new_figure("output (elements)", "thread", height, barmode="overlay", showlegend=True)
    plot.add_bar(
        name="a thread's range",
        orientation="h",
        y=np.arange(len(lengths)),
        base=np.cumsum(lengths) - lengths,
        x=lengths,
        customdata=lengths.tolist(),
        marker_color=BUSY_COLOUR,
        hovertemplate="thread %{y}: %{customdata:,} elements from %{base:,}<extra></extra>",
    )
    if unused := list(range(len(lengths), cores)):
        plot.add_bar(
            name="unused core",
            orientation="h",
            y=unused,
            x=[total] * len(unused),
            marker_color=IDLE_COLOUR,
            hoverinfo="skip",
        )
    plot.update_xaxes(range=[0, total])
    plot.update_yaxes(range=[cores - 0.5, -0.5], dtick=max(1, cores // 8))
    return plot
