"""Plots estimated latencies, split into the parts of the cost model."""

from collections.abc import Mapping
from functools import reduce

from gridstride.explore.model.estimate import Estimate
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    GUIDE_COLOUR,
    bar_pattern,
    error_bars,
    new_figure,
    source_style,
    time_unit,
    title_with_source,
)
from gridstride.kernels.costs import device as parts

# None of these is a preset's colour. Those that share a chart differ for colour-blind readers.
PART_COLOURS = {
    parts.BYTES: "#7B68D9",
    parts.BLOCKS: "#D6455D",
    parts.IN_FLIGHT: "#C9A227",
    parts.SECTORS: "#8C613C",
    parts.ARITHMETIC: "#3AA6A0",
    parts.L2_TRAFFIC: "#9CCBF2",
    parts.L1_TRAFFIC: "#24578F",
    parts.ATOMICS: "#9A4A12",
    parts.LAUNCHES: GUIDE_COLOUR,
}
_MIN_LEGEND_SHARE = 0.01  # A part is in the legend only if it exceeds this share of some latency.


def breakdown_figure(estimates: Mapping[str, Estimate], chosen: str) -> Figure:
    """Draw a stacked bar for each estimate, all in full and on one scale."""
    names = list(estimates)
    latencies = [estimate.latency_us for estimate in estimates.values()]
    axis_end_us = max(latency.high for latency in latencies)
    unit, per_unit = time_unit(axis_end_us)
    sources = dict.fromkeys(estimate.provenance for estimate in estimates.values())
    title = reduce(title_with_source, sources, f"latency ({unit})")
    height = 113 + 17 * len(sources) + 34 * len(names)
    plot = new_figure(title, "", height=height, barmode="stack", showlegend=True)
    pattern = bar_pattern(estimates[chosen].provenance)
    pattern["shape"] = [
        source_style(estimate.provenance).pattern for estimate in estimates.values()
    ]
    for part, colour in PART_COLOURS.items():
        if part not in estimates[chosen].parts_us:
            continue  # A built-in op and a user's kernel have different parts.
        times = [estimate.parts_us[part] for estimate in estimates.values()]
        is_significant = any(
            time > _MIN_LEGEND_SHARE * latency.value
            for time, latency in zip(times, latencies, strict=True)
        )
        plot.add_bar(
            name=part,
            showlegend=is_significant,
            y=names,
            x=[time / per_unit for time in times],
            orientation="h",
            marker={"color": colour, "pattern": pattern},
            hovertemplate=f"{part}: about %{{x:,.3~r}} {unit}<extra></extra>",
        )
    scaled = [latency.scaled_by(1 / per_unit) for latency in latencies]
    plot.add_scatter(
        x=[latency.value for latency in scaled],
        y=names,
        error_x=error_bars(scaled) | {"thickness": 1.5, "width": 5},
        mode="markers",
        marker_size=0.1,
        showlegend=False,
        hoverinfo="skip",
    )
    for row, estimate in enumerate(estimates.values()):
        _label_bar(plot, row, estimate, per_unit)
    plot.update_xaxes(range=[0, 1.02 * axis_end_us / per_unit], showgrid=False)
    plot.update_layout(margin={"l": 72, "r": 100})
    plot.update_yaxes(range=[len(names) - 0.5, -0.5], showgrid=False)
    return plot


def _label_bar(plot: Figure, row: int, estimate: Estimate, us_per_unit: float) -> None:
    """Write an estimate's latency after its bar."""
    text = (
        f"{source_style(estimate.provenance).sign} {estimate.latency_text.removeprefix('about ')}"
    )
    end = estimate.latency_us.high / us_per_unit
    plot.add_annotation(text=text, x=end, y=row, xanchor="left", xshift=6, showarrow=False)
