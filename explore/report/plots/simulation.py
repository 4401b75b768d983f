"""The charts of a simulated launch: each line's cost, one warp's access, and each block's work."""

from functools import partial

import numpy as np

from gridstride.explore.report.line_details import COST_UNITS, request_cost
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    IDLE_COLOUR,
    LIMIT_COLOUR,
    escape_label,
    new_figure,
)
from gridstride.explore.report.plots.warp import access_caption, access_figure
from gridstride.explore.report.report import Picture
from gridstride.kernels.planning.geometry import linear_index
from gridstride.kernels.planning.warp import WarpAccess
from gridstride.kernels.simulator.addresses import BANK_BYTES, BANKS
from gridstride.kernels.simulator.results import (
    AccessCounts,
    LaunchResult,
    WarpRequest,
    format_index,
)
from gridstride.kernels.units import count_noun

_MAX_BARS = 12


def simulation_pictures(result: LaunchResult) -> list[Picture]:
    accesses = [
        (f"{line.location}: {space} {kind}", space, counts)
        for line in result.lines
        for (space, kind), counts in line.accesses.items()
        if space in COST_UNITS
    ]
    pictures = []
    if accesses:
        label, space, worst = max(accesses, key=lambda item: (item[2].excess, item[2].transactions))
        if worst.worst:
            pictures.append(request_picture(f"One warp at {label}", space, worst.worst))
        costliest = sorted(accesses, key=lambda item: -item[2].transactions)[:_MAX_BARS]
        bars = {label: counts for label, _, counts in sorted(costliest, key=accesses.index)}
        pictures.append(Picture("lines", "Memory traffic by line", partial(_lines_figure, bars)))
    if len({block.warp_instructions for block in result.blocks}) > 1:
        pictures.append(Picture("blocks", "Work by block", partial(_blocks_figure, result)))
    return pictures


def request_picture(title: str, space: str, request: WarpRequest) -> Picture:
    """Draw one warp's lanes against the sectors or the banks that they touch."""
    lanes = [lane for lane, offset in enumerate(request.offsets) if offset is not None]
    offsets = np.array([request.offsets[lane] for lane in lanes]) + request.misalignment
    if space == "shared":
        caption = (
            "Each column is one bank of shared memory. Different words in the same bank are served "
            "one after another. The fullest bank has "
            f"{count_noun(request_cost(space, request), 'word')}."
        )
        return Picture(
            "warp", title, partial(_banks_figure, lanes, offsets, request.width), caption
        )
    access = WarpAccess(offsets[None], request.width)
    return Picture(
        "warp", title, partial(access_figure, access, lanes=lanes), access_caption(access)
    )


def _banks_figure(lanes: list[int], offsets: np.ndarray, width: int) -> Figure:
    """Stack the distinct words that a warp accesses in each bank."""
    lanes_by_word: dict[int, list[int]] = {}
    for lane, offset in zip(lanes, offsets.tolist(), strict=True):
        for word in range(offset // BANK_BYTES, (offset + width - 1) // BANK_BYTES + 1):
            lanes_by_word.setdefault(word, []).append(lane)
    depth_by_bank = [0] * BANKS
    depths = []
    for word in lanes_by_word:
        depths.append(depth_by_bank[word % BANKS])
        depth_by_bank[word % BANKS] += 1
    conflict_free_depth = max(width // BANK_BYTES, 1)
    plot = new_figure("bank", "words in the bank (simulated)", height=270, barmode="overlay")
    plot.add_bar(
        x=[word % BANKS for word in lanes_by_word],
        base=depths,
        y=[0.9] * len(depths),
        width=0.9,
        marker_color=[
            BUSY_COLOUR if depth < conflict_free_depth else LIMIT_COLOUR for depth in depths
        ],
        hovertext=[
            f"word {word:,}: lane {', '.join(map(str, users))}"
            for word, users in lanes_by_word.items()
        ],
        hoverinfo="text",
    )
    plot.update_xaxes(range=[-0.5, BANKS - 0.5], tickvals=[0, 8, 16, 24, 31], showgrid=False)
    plot.update_yaxes(range=[0, max(*depth_by_bank, 4)])
    return plot


def _lines_figure(bars: dict[str, AccessCounts]) -> Figure:
    title = "global sectors or shared wavefronts (simulated)"
    plot = new_figure(title, "", height=120 + 28 * len(bars), barmode="stack", showlegend=True)
    labels = [escape_label(label) for label in bars]
    needed = [round(counts.fewest_transactions) for counts in bars.values()]
    excess = [round(counts.excess) for counts in bars.values()]
    plot.add_bar(name="needed", orientation="h", y=labels, x=needed, marker_color=BUSY_COLOUR)
    plot.add_bar(
        name="wasted",
        orientation="h",
        y=labels,
        x=excess,
        marker_color=LIMIT_COLOUR,
        marker_pattern_shape="/",
    )
    plot.update_yaxes(autorange="reversed")
    return plot


def _blocks_figure(result: LaunchResult) -> Figure:
    grid = result.geometry.grid
    plot = new_figure("block, in launch order", "warp instructions (simulated)", showlegend=True)
    for name, is_idle, colour in (("busy", False, BUSY_COLOUR), ("idle", True, IDLE_COLOUR)):
        if blocks := [block for block in result.blocks if block.is_idle == is_idle]:
            plot.add_scatter(
                name=name,
                mode="markers",
                x=[linear_index(block.index, grid) for block in blocks],
                y=[block.warp_instructions for block in blocks],
                hovertext=[f"block {format_index(block.index, grid)}" for block in blocks],
                marker={"color": colour, "size": 5, "symbol": "x" if is_idle else "circle"},
            )
    plot.update_yaxes(rangemode="tozero")
    return plot
