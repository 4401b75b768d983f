"""Plots the range of each size over which a kernel works, and where it breaks."""

import math
from collections.abc import Sequence

from gridstride.explore.limits.breaking_sizes import SizeCheck
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    BUSY_COLOUR,
    GUIDE_COLOUR,
    LIMIT_COLOUR,
    abbreviate_number,
    add_legend_entry,
    escape_label,
    hover_text,
    new_figure,
)


def size_ranges_figure(sizes: Sequence[SizeCheck]) -> Figure:
    """Draw a bar for each size on a logarithmic axis, with a mark at each failure."""
    plot = new_figure("size (simulated)", "", height=130 + 48 * len(sizes), showlegend=True)
    for size in sizes:
        row = escape_label(size.name)
        lasting = next((item.at for item in size.breaks if not item.is_intermittent), None)
        segments = [(size.first, lasting or size.last, BUSY_COLOUR, "solid")]
        if lasting:
            segments.append((lasting, size.last, LIMIT_COLOUR, "dot"))
        for start, end, colour, dash in segments if size.last >= size.first else ():
            line = {"color": colour, "width": 8 if dash == "solid" else 3, "dash": dash}
            plot.add_scatter(
                x=[start, end],
                y=[row, row],
                mode="lines",
                line=line,
                showlegend=False,
                hoverinfo="skip",
            )
        plot.add_scatter(
            x=[size.described, *(item.at for item in size.breaks)],
            y=[row] * (1 + len(size.breaks)),
            mode="markers+text",
            text=["", *(f"{item.at:,}" for item in size.breaks)],
            textposition="top center",
            marker={
                "symbol": ["diamond", *["x"] * len(size.breaks)],
                "color": [GUIDE_COLOUR, *[LIMIT_COLOUR] * len(size.breaks)],
                "size": 13,
            },
            hovertext=[
                f"described: {size.described:,}",
                *(hover_text(item.failure.message) for item in size.breaks),
            ],
            hoverinfo="text",
            showlegend=False,
            cliponaxis=False,
        )
    add_legend_entry(plot, "checked", BUSY_COLOUR)
    add_legend_entry(plot, "your size", GUIDE_COLOUR, symbol="diamond")
    add_legend_entry(plot, "fails", LIMIT_COLOUR, symbol="x")
    largest = max(max(size.last, size.described) for size in sizes)
    ticks = [1000**power for power in range(int(math.log10(largest) / 3) + 1)]
    plot.update_xaxes(type="log", tickvals=ticks, ticktext=list(map(abbreviate_number, ticks)))
    plot.update_yaxes(type="category", range=[len(sizes) - 0.5, -0.7])
    return plot
