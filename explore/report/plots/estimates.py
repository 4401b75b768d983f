"""Estimates: where their time goes."""

from collections.abc import Mapping
from functools import reduce

from gridstride.explore.model.costs import PARTS
from gridstride.explore.model.estimate import Estimate
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    GUIDE,
    bar_pattern,
    figure,
    look_of,
    time_unit,
    whiskers,
    with_source,
)

# None of these is a preset's colour.
PART_COLOURS = dict(
    zip(PARTS, ("#7B68D9", "#D6455D", "#C9A227", "#8C613C", "#3AA6A0", GUIDE), strict=True)
)
_WORTH_A_KEY = 0.01


def breakdown_figure(estimates: Mapping[str, Estimate], chosen: str) -> Figure:
    """A bar far longer than the chosen one is cut."""
    names, latencies = list(estimates), [each.latency_us for each in estimates.values()]
    ours, highest = estimates[chosen].latency_us.high, max(each.high for each in latencies)
    longest = highest if highest <= 4 * ours else 2 * ours
    unit, per_unit = time_unit(longest)
    sources = dict.fromkeys(each.provenance for each in estimates.values())
    title = reduce(with_source, sources, f"latency ({unit})")
    height = 113 + 17 * len(sources) + 34 * len(names)
    plot = figure(title, "", height=height, barmode="stack", showlegend=True)
    pattern = bar_pattern(estimates[chosen].provenance)
    pattern["shape"] = [look_of(each.provenance).pattern for each in estimates.values()]
    for part, colour in PART_COLOURS.items():
        times = [each.parts_us[part] for each in estimates.values()]
        plot.add_bar(
            name=part,
            showlegend=any(
                t > _WORTH_A_KEY * x.value for t, x in zip(times, latencies, strict=True)
            ),
            y=names,
            x=[time / per_unit for time in times],
            orientation="h",
            marker={"color": colour, "pattern": pattern},
            hovertemplate=f"{part}: about %{{x:,.3~r}} {unit}<extra></extra>",
        )
    scaled = [each.times(1 / per_unit) for each in latencies]
    quiet = {"y": names, "showlegend": False, "hoverinfo": "skip"}
    bands = whiskers(scaled) | {"thickness": 1.5, "width": 5}
    plot.add_scatter(
        x=[e.value for e in scaled], error_x=bands, mode="markers", marker_size=0.1, **quiet
    )
    for row, each in enumerate(estimates.values()):
        cut = (end := each.latency_us.high) > longest
        place = {"x": 1, "xref": "paper"} if cut else {"x": end / per_unit}
        sign, value = look_of(each.provenance).sign, each.words.removeprefix("about ")
        text = f"{'⋯ ' if cut else ''}{sign} {value}"
        plot.add_annotation(text=text, y=row, xanchor="left", xshift=6, showarrow=False, **place)
    plot.update_xaxes(range=[0, 1.02 * longest / per_unit], showgrid=False)
    plot.update_layout(margin={"l": 72, "r": 100})
    plot.update_yaxes(range=[len(names) - 0.5, -0.5], showgrid=False)
    return plot
