"""The headline and the chart of a dispatch rule.

A dispatch rule splits problem sizes into ranges and picks one configuration for each range. It is
fitted on some sizes and then tested on sizes in between.
"""

import math
from collections.abc import Sequence

from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import (
    GUIDE_COLOUR,
    abbreviate_number,
    escape_label,
    new_figure,
    title_with_source,
)
from gridstride.explore.request.axes import config_label
from gridstride.explore.runs.records.rule_run import RuleRun, best_latency
from gridstride.explore.search.dispatch import MARGIN
from gridstride.kernels.units import count_noun

_COLOURS = ("#2F86C9", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#7B68D9", "#56B4E9")
_MAX_PLOTTED_SLOWDOWN_PERCENT = 50
_MAX_SIZE_TICKS = 9
_VISIBLE_SLOWDOWN = 1.0005  # A smaller slowdown would be printed as 0.0%.


def dispatch_finding(rule: RuleRun) -> str:
    """Describe a rule in one paragraph, for JSON and code comments, which have no notes."""
    if rule.imported or not rule.finished:
        return dispatch_headline(rule)
    parts = [dispatch_headline(rule), dispatch_summary(rule), *rule.remarks, *rule.disturbances]
    return " ".join(filter(None, parts))


def dispatch_headline(rule: RuleRun) -> str:
    """Say how many ranges the rule has, and how close it comes to the best configuration."""
    if rule.imported:
        # gridstride 0.2.0 saved the headline, but not all the data that it was computed from.
        return rule.imported.notes[0]
    if not rule.finished:
        timed = count_noun(sum(map(len, rule.by_size.values())), "point")
        return (
            "There is no rule, because the search has not finished. So far, the search has timed "
            f"{timed} at {count_noun(len(rule.by_size), 'size')}."
        )
    fitted_sizes = [size for size in rule.by_size if size not in (rule.tested or ())]
    span = f"{rule.size_name} from {min(fitted_sizes):,} to {max(fitted_sizes):,}"
    if len(rule.ranges) > 1:
        coverage = f"The rule covers every {span}, in {len(rule.ranges)} ranges."
    else:
        coverage = f"One configuration covers every {span}."
    subject = "The model estimates that the rule" if rule.is_estimated else "The rule"
    return f"{coverage} {subject} is {_describe_worst_slowdown(rule, fitted_sizes)}."


def dispatch_summary(rule: RuleRun) -> str:
    """Say how a finished rule did on its test sizes, and whether it had to be refitted."""
    if rule.imported or not rule.finished:
        return ""
    sentences = []
    if rule.tested:
        worst_slowdown = _describe_worst_slowdown(rule, rule.tested)
        sentences.append(
            f"The rule was also tested on {count_noun(len(rule.tested), 'size')} between the "
            f"tuned sizes. In that test, the rule's choice was {worst_slowdown}."
        )
    if rule.added:
        sentences.append(
            "The first version of the rule chose poor configurations at some sizes. gridstride "
            f"therefore rebuilt the rule with {count_noun(rule.added, 'more size')}."
        )
    return " ".join(sentences)


def _describe_worst_slowdown(rule: RuleRun, sizes: Sequence[int]) -> str:
    """Describe the rule's worst result on these sizes, as a phrase that can follow `it is`."""
    worst_size = max(sizes, key=rule.slowdown)
    slowdown = rule.slowdown(worst_size)
    if math.isinf(slowdown):
        return f"incorrect at size {worst_size:,}"
    if slowdown < _VISIBLE_SLOWDOWN:
        return "as fast as the best configuration for each size"
    return f"at most {slowdown - 1:.1%} slower than the best configuration for each size"


def dispatch_figure(rule: RuleRun) -> Figure:
    """Plot each of the rule's configurations at every size, with dots where the rule picks it."""
    if not rule.finished:
        return _fastest_figure(rule)
    tested = rule.tested or ()
    sizes = list(rule.by_size)
    x_title = title_with_source(escape_label(rule.size_name), rule.provenance)
    plot = new_figure(x_title, "slowdown relative to each size's best (%)", 420)
    configurations = list(dict.fromkeys(size_range.config_key for size_range in rule.ranges))
    # The legend leaves out the knob values that all the configurations share.
    shared = set(configurations[0]).intersection(*configurations)
    if len(configurations) == 1:
        shared = set()
    for number, configuration in enumerate(configurations):
        colour = _COLOURS[number % len(_COLOURS)]
        distinctive_knobs = dict(item for item in configuration if item not in shared)
        percentages = [100 * (rule.slowdown(size, configuration) - 1) for size in sizes]
        plot.add_scatter(
            name=escape_label(config_label(distinctive_knobs)),
            x=sizes,
            y=[percent if math.isfinite(percent) else None for percent in percentages],
            mode="lines+markers",
            line={"color": colour, "width": 1.5},
            marker={
                "size": [11 if rule.config_for(size) == configuration else 0 for size in sizes],
                "symbol": ["circle-open" if size in tested else "circle" for size in sizes],
                "opacity": 1,
                "line": {"width": 2, "color": colour},
            },
            hovertemplate="%{x:,}: %{y:.1f}% slower<extra></extra>",
        )
    plot.add_hline(100 * MARGIN, line={"color": GUIDE_COLOUR, "dash": "dot", "width": 1})
    for size_range in rule.ranges[:-1]:
        plot.add_vline(size_range.last * 1.02, line={"color": GUIDE_COLOUR, "width": 1})
    _label_sizes(plot, [size for size in sizes if size not in tested])
    plotted = [percent for trace in plot.data for percent in trace["y"] if percent]
    y_max = min(max([*plotted, 5]) * 1.08, _MAX_PLOTTED_SLOWDOWN_PERCENT)
    plot.update_yaxes(range=[-y_max / 25, y_max])
    return plot.update_layout(
        showlegend=True, legend={"yref": "container", "y": 1, "yanchor": "top"}
    )


def _fastest_figure(rule: RuleRun) -> Figure:
    """Plot the best latency so far at each size, for a search that has not finished."""
    title = title_with_source(escape_label(rule.size_name), rule.provenance)
    plot = new_figure(title, "fastest latency so far (µs)", 320)
    plot.add_scatter(
        x=list(rule.by_size),
        y=[best_latency(points).value for points in rule.by_size.values()],
        mode="lines+markers",
        line={"color": _COLOURS[0], "width": 1.5},
        marker={"size": 9},
        hovertemplate="%{x:,}: %{y:.3g} µs<extra></extra>",
    )
    _label_sizes(plot, list(rule.by_size))
    plot.update_yaxes(rangemode="tozero")
    return plot


def _label_sizes(plot: Figure, sizes: Sequence[int]) -> None:
    """Make the x axis logarithmic, with ticks at an evenly spaced subset of these sizes."""
    ticks = list(sizes[:: max(math.ceil(len(sizes) / _MAX_SIZE_TICKS), 1)])
    plot.update_xaxes(
        type="log", tickvals=ticks, ticktext=list(map(abbreviate_number, ticks)), showgrid=False
    )
