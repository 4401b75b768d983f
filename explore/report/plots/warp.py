"""Plots the addresses that one warp accesses, over the 32-byte sectors that memory transfers."""

import math
from collections.abc import Sequence

import numpy as np

from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    BUSY_FAINT_COLOUR,
    GUIDE_COLOUR,
    IDLE_COLOUR,
    new_figure,
)
from gridstride.kernels.planning.specs import SECTOR_BYTES, WARP_SIZE
from gridstride.kernels.planning.warp import WarpAccess
from gridstride.kernels.units import count_noun

_GAP = 0.5  # A stretch of untouched sectors is drawn as a gap of this many sectors.


def access_caption(access: WarpAccess) -> str:
    """Say how many sectors a warp touches, and what share of their bytes it uses."""
    instructions, lanes = access.addresses.shape
    steps = f"{instructions} × " if instructions > 1 else ""
    return (
        f"With {count_noun(lanes, 'lane')} of {steps}{count_noun(access.width, 'byte')}, the warp "
        f"touches {count_noun(len(access.sectors), 'sector')} and uses {access.efficiency:.0%} of "
        "their bytes."
    )


def access_figure(access: WarpAccess, min_sectors: float = 0, lanes: Sequence[int] = ()) -> Figure:
    """Draw each lane's bytes over the touched sectors, on an axis at least `min_sectors` wide.

    `lanes` numbers the access's threads, if they are not the warp's first lanes.
    """
    sectors = access.sectors
    follows_gap = np.diff(sectors, prepend=sectors[0] - 1) > 1
    sector_starts = (np.arange(len(sectors)) + _GAP * np.cumsum(follows_gap)) * SECTOR_BYTES
    title = "address (bytes; gaps shortened)" if follows_gap.any() else "address (bytes)"
    plot = new_figure(title, "lane", height=270, barmode="overlay", showlegend=True)
    plot.add_bar(
        name="sector",
        x=sector_starts + SECTOR_BYTES / 2,
        width=SECTOR_BYTES,
        base=-0.5,
        y=np.full(len(sectors), WARP_SIZE),
        marker={"color": IDLE_COLOUR, "opacity": 0.5, "line": {"color": GUIDE_COLOUR, "width": 1}},
        hoverinfo="skip",
    )
    lanes = lanes or range(access.addresses.shape[1])
    width_text = count_noun(access.width, "byte")
    rim_width = 1 if access.width < 4 else 0  # A rim keeps very narrow accesses visible.
    for name, colour, addresses in (
        ("first access", BUSY_COLOUR, access.addresses[:1]),
        ("later accesses", BUSY_FAINT_COLOUR, access.addresses[1:]),
    ):
        if addresses.size:
            sector, offset = np.divmod(addresses.ravel(), SECTOR_BYTES)
            plot.add_bar(
                name=name if len(access.addresses) > 1 else "bytes used",
                orientation="h",
                y=np.tile(lanes, len(addresses)),
                base=sector_starts[np.searchsorted(sectors, sector)] + offset,
                x=np.full(addresses.size, access.width),
                width=0.9,
                customdata=addresses.ravel().tolist(),
                marker={"color": colour, "line": {"color": colour, "width": rim_width}},
                hovertemplate=f"lane %{{y}}: {width_text} at %{{customdata:,}}<extra></extra>",
            )
    drawn_span = float(sector_starts[-1]) / SECTOR_BYTES + 1
    span = max(drawn_span, min_sectors)
    # This step gives about four ticks across the whole axis.
    ticks = slice(None, None, math.ceil(len(sectors) / drawn_span * span / 4))
    plot.update_xaxes(
        range=[0, span * SECTOR_BYTES],
        tickvals=sector_starts[ticks],
        ticktext=[f"{sector * SECTOR_BYTES:,}" for sector in sectors[ticks].tolist()],
        showgrid=False,
        ticks="outside",
    )
    plot.update_yaxes(range=[WARP_SIZE - 0.5, -0.5], tickvals=[0, 8, 16, 24, 31], showgrid=False)
    return plot
