"""One look for every figure. The colours are told apart by colour-blind eyes, on light and dark."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from gridstride.explore.report.plots.figure import Figure
from gridstride.kernels.runtime.statistics import Interval

CANDIDATE_COLOURS = {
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
BUSY = "#7B68D9"
BUSY_FAINT = "rgba(123, 104, 217, 0.4)"
BUSY_SCALE = [[0, "#E3B9F0"], [1, "#7A55F0"]]
IDLE = "rgba(138, 143, 152, 0.3)"
LIMIT = "#D6455D"
GUIDE = "#8A8F98"


def figure(x_title: str, y_title: str, height: int = 300, **layout: Any) -> Figure:
    axis = {"title_standoff": 8, "automargin": True, "zeroline": False}
    return Figure(
        height=height,
        # About what the labels will need: each margin that must grow costs another drawing.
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
    return [(number / (len(colours) - 1), each) for number, each in enumerate(colours)]


def note(plot: Figure, text: str) -> None:
    """A label in the plot's lower right corner, on a ground of its own to suit any theme."""
    corner = {"xref": "paper", "yref": "paper", "x": 0.96, "y": 0.08, "xanchor": "right"}
    ground = {"bgcolor": "rgba(255, 255, 255, 0.92)", "borderpad": 3, "font_color": "#B3263E"}
    plot.add_annotation(
        text=text, align="right", yanchor="bottom", showarrow=False, **corner, **ground
    )


def legend_key(plot: Figure, name: str, colour: str, **look: Any) -> None:
    marker = {"symbol": "square", "size": 12, "color": colour, **look}
    plot.add_scatter(x=[None], y=[None], mode="markers", marker=marker, name=name, showlegend=True)


def colour_bar(title: str, ticks: Sequence[float], labels: Sequence[str]) -> dict[str, Any]:
    return {
        "title": {"text": title, "side": "right"},
        "tickvals": ticks,
        "ticktext": labels,
        "thickness": 10,
        "outlinewidth": 0,
    }


def whiskers(intervals: Sequence[Interval]) -> dict[str, Any]:
    return {
        "array": [each.high - each.value for each in intervals],
        "arrayminus": [each.value - each.low for each in intervals],
        "color": GUIDE,
        "thickness": 1,
        "width": 2,
    }


def time_unit(longest_us: float) -> tuple[str, float]:
    """For an axis, with the microseconds in it."""
    return ("ms", 1e3) if longest_us >= 5e3 else ("µs", 1)


def short(number: float) -> str:
    """1.2k, 34M: for ticks."""
    power = min(int(math.log10(max(number, 1)) / 3 + 1e-9), 4)
    scaled = number / 1000**power
    return f"{scaled:.{3 if scaled < 999 else 4}g}{('', 'k', 'M', 'G', 'T')[power]}"


@dataclass(frozen=True)
class Look:
    """How a source of latencies shows, on every figure."""

    sign: str
    colour: str
    pattern: str
    dash: str
    scale: tuple[str, ...]  # darkens evenly from the best, and stays light enough to write on


_LOOKS = {
    "measured": Look("●", "#12966B", "", "solid", ("#F4FBE9", "#9FD9A8", "#3AA0A0")),
    "recorded": Look("◆", "#3D84C6", "/", "longdash", ("#F1F7FD", "#A5CBEB", "#5E92D0")),
    "estimated": Look("≈", "#B97A00", ".", "dot", ("#FFF9E3", "#F6CE7C", "#DC8B3E")),
}


def look_of(provenance: str) -> Look:
    return _LOOKS[provenance.partition(" ")[0]]


def bar_pattern(provenance: str) -> dict[str, Any]:
    light = "rgba(255, 255, 255, 0.45)"
    return {
        "shape": look_of(provenance).pattern,
        "fillmode": "overlay",
        "fgcolor": light,
        "fgopacity": 1,
        "size": 7,
        "solidity": 0.18,
    }


def as_text(text: str) -> str:
    """Plotly reads a little HTML in labels, and names come from users' files."""
    return escape(text, quote=False)


def hover_text(*lines: str) -> str:
    return "<br>".join(as_text(part) for line in lines for part in textwrap.wrap(line, 60))


def with_source(title: str, provenance: str) -> str:
    """An axis title that says where the numbers came from."""
    look = look_of(provenance)
    label = f"{look.sign} {as_text(provenance)}"
    style = f"font-size:12px;color:{look.colour}"
    return f"{title}<br><span style='{style}'><b>{label}</b></span>"
