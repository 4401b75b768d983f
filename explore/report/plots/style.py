"""The shared style of all charts. The colours are colour-blind safe in light and dark themes."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from gridstride.explore.report.plots.figure import Figure
from gridstride.kernels.runtime.statistics import Interval

COLOURS_BY_NAME = {
    "before": "#D55E00",
    "after": "#2F86C9",
    "best": "#009E73",
    "yours": "#E69F00",
    "CuPy": "#CC79A7",
    "NumPy": "#CC79A7",
    "PyTorch": "#8A8F98",
    "torch.compile": "#56B4E9",
    "one thread": "#E69F00",
    "all cores": "#CC79A7",
}
BUSY_COLOUR = "#7B68D9"
BUSY_FAINT_COLOUR = "rgba(123, 104, 217, 0.4)"
BUSY_COLOUR_SCALE = [[0, "#E3B9F0"], [1, "#7A55F0"]]
IDLE_COLOUR = "rgba(138, 143, 152, 0.3)"
LIMIT_COLOUR = "#D6455D"
GUIDE_COLOUR = "#8A8F98"


def new_figure(x_title: str, y_title: str, height: int = 300, **layout: Any) -> Figure:
    """Create an empty chart with the standard margins, axes and legend."""
    axis = {"title_standoff": 8, "automargin": True, "zeroline": False}
    return Figure(
        height=height,
        # These margins fit typical labels. Plotly redraws the chart for each one that must grow.
        margin={"l": 64, "r": 14, "t": 42, "b": 63 + 17 * x_title.count("<br>")},
        xaxis=axis | {"title_text": x_title},
        yaxis=axis | {"title_text": y_title},
        legend={
            "orientation": "h",
            "x": 0,
            "y": 1,
            "yanchor": "bottom",
            "traceorder": "normal",
            "itemwidth": 30,
            "itemclick": False,
            "itemdoubleclick": False,
        },
        **layout,
    )


def colour_scale(colours: Sequence[str]) -> list[tuple[float, str]]:
    """Spread colours evenly from 0 to 1, as a Plotly colour scale."""
    return [(index / (len(colours) - 1), colour) for index, colour in enumerate(colours)]


def discrete_colour_scale(colours: Sequence[str]) -> list[tuple[float, str]]:
    """Give each colour an equal band of a Plotly colour scale, with no blending between bands."""
    return [
        ((index + edge) / len(colours), colour)
        for index, colour in enumerate(colours)
        for edge in (0, 1)
    ]


def add_corner_note(plot: Figure, text: str) -> None:
    """Add a label in the lower right corner, with its own background to suit any theme."""
    corner = {"xref": "paper", "yref": "paper", "x": 0.96, "y": 0.08, "xanchor": "right"}
    background = {"bgcolor": "rgba(255, 255, 255, 0.92)", "borderpad": 3, "font_color": "#B3263E"}
    plot.add_annotation(
        text=text, align="right", yanchor="bottom", showarrow=False, **corner, **background
    )


def add_legend_entry(plot: Figure, name: str, colour: str, **marker_style: Any) -> None:
    """Add a legend entry that has no data. `marker_style` overrides the default square."""
    marker = {"symbol": "square", "size": 12, "color": colour, **marker_style}
    plot.add_scatter(x=[None], y=[None], mode="markers", marker=marker, name=name, showlegend=True)


def add_idle_cells(plot: Figure, counts: np.ndarray, **trace: Any) -> None:
    """Draw a heatmap's idle cells in grey. `counts` is 0 in every cell that is not idle."""
    add_legend_entry(plot, "idle", IDLE_COLOUR)
    plot.add_heatmap(
        z=np.where(counts > 0, counts, np.nan).astype(np.float32),
        colorscale=colour_scale([IDLE_COLOUR, IDLE_COLOUR]),
        showscale=False,
        **trace,
    )


def colour_bar(title: str, ticks: Sequence[float], labels: Sequence[str]) -> dict[str, Any]:
    return {
        "title": {"text": title, "side": "right"},
        "tickvals": ticks,
        "ticktext": labels,
        "thickness": 10,
        "outlinewidth": 0,
    }


def error_bars(intervals: Sequence[Interval]) -> dict[str, Any]:
    """Return Plotly error bars for these intervals."""
    return {
        "array": [interval.high - interval.value for interval in intervals],
        "arrayminus": [interval.value - interval.low for interval in intervals],
        "color": GUIDE_COLOUR,
        "thickness": 1,
        "width": 2,
    }


def time_unit(longest_us: float) -> tuple[str, float]:
    """Choose the unit for a time axis. Return its name and its length in microseconds."""
    return ("ms", 1e3) if longest_us >= 5e3 else ("µs", 1)


def abbreviate_number(number: float) -> str:
    """Abbreviate a number for an axis tick, as in `1.2k` or `34M`."""
    power = min(int(math.log10(max(number, 1)) / 3 + 1e-9), 4)
    scaled = number / 1000**power
    digits = 3 if scaled < 999 else 4  # With three digits, 999.5 would be printed as 1e+03.
    suffix = ("", "k", "M", "G", "T")[power]
    return f"{scaled:.{digits}g}{suffix}"


@dataclass(frozen=True)
class SourceStyle:
    """The style that marks latencies as measured, recorded or estimated on every chart."""

    sign: str
    colour: str
    pattern: str
    dash: str
    # These heatmap colours darken evenly from the best value, and stay light enough for dark text.
    scale: tuple[str, ...]


_STYLES_BY_SOURCE = {
    "measured": SourceStyle("●", "#12966B", "", "solid", ("#F4FBE9", "#9FD9A8", "#3AA0A0")),
    "recorded": SourceStyle("◆", "#3D84C6", "/", "longdash", ("#F1F7FD", "#A5CBEB", "#5E92D0")),
    "estimated": SourceStyle("≈", "#B97A00", ".", "dot", ("#FFF9E3", "#F6CE7C", "#DC8B3E")),
}


def source_style(provenance: str) -> SourceStyle:
    """Return the style for a provenance text, whose first word is the source of the latencies."""
    return _STYLES_BY_SOURCE[provenance.partition(" ")[0]]


def bar_pattern(provenance: str) -> dict[str, Any]:
    """Return the Plotly fill pattern that shows where a bar's latency came from."""
    light = "rgba(255, 255, 255, 0.45)"
    return {
        "shape": source_style(provenance).pattern,
        "fillmode": "overlay",
        "fgcolor": light,
        "fgopacity": 1,
        "size": 7,
        "solidity": 0.18,
    }


def escape_label(text: str) -> str:
    """Escape a label, because Plotly interprets some HTML and names come from users' files."""
    return escape(text, quote=False)


def hover_text(*lines: str) -> str:
    """Wrap, escape and join lines for a tooltip."""
    return "<br>".join(escape_label(part) for line in lines for part in textwrap.wrap(line, 60))


def title_with_source(title: str, provenance: str) -> str:
    """Add a second line to an axis title that says where the numbers came from."""
    look = source_style(provenance)
    label = f"{look.sign} {escape_label(provenance)}"
    style = f"font-size:12px;color:{look.colour}"
    return f"{title}<br><span style='{style}'><b>{label}</b></span>"
