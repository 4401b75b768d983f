"""A dispatch rule in words, as a table and a picture, and as code to paste."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

from gridstride.explore.measure.axes import setting_words
from gridstride.explore.measure.dispatch import MARGIN, Dispatch, Setting
from gridstride.explore.report.pasteable import Pasteable, literal
from gridstride.explore.report.pasteable.snippet import blocks_per_sm
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.style import GUIDE, as_text, figure, short, with_source
from gridstride.explore.runs.file import tidy_name
from gridstride.explore.runs.keeping import SavedRun
from gridstride.explore.runs.store import Store
from gridstride.explore.wording import Row, roughly, sentence
from gridstride.kernels.planning.cards import GpuSpec
from gridstride.kernels.planning.knobs import cap_count
from gridstride.kernels.units import counted, format_latency

_COLOURS = ("#2F86C9", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#7B68D9", "#56B4E9")
_HIGHEST = 50  # per cent slower, on the picture


def dispatch_finding(rule: Dispatch) -> str:
    fitted = [each for each in rule.points if each not in rule.tested]
    by = "By the estimate, " if rule.example.is_estimated else ""
    count = len(rule.ranges)
    serve = f"{count} ranges of {rule.over} serve" if count > 1 else "one setting serves"
    said = sentence(f"{by}{serve} from {min(fitted):,} to {max(fitted):,}, {_worst(rule, fitted)}")
    if tested := rule.tested:
        said += f" On {counted(len(tested), 'size')} in between, it is {_worst(rule, tested)}."
    if rule.added:
        said += f" It was fitted to {counted(rule.added, 'more size')}, where a first rule missed."
    return " ".join([said, *rule.remarks, *rule.disturbances])


def _worst(rule: Dispatch, sizes: Sequence[int]) -> str:
    size = max(sizes, key=rule.slowdown)
    if math.isinf(worst := rule.slowdown(size)):
        return f"not right at {size:,}"
    behind = f"at most {worst - 1:.1%} slower than" if worst >= 1.0005 else "as fast as"
    return f"{behind} each size's best"


def range_rows(rule: Dispatch) -> list[Row]:
    ends = [f"up to {each.last:,}" for each in rule.ranges[:-1]]
    ends.append(f"above {rule.ranges[-2].last:,}" if ends else "any")
    pairs = zip(ends, rule.ranges, strict=True)
    return [{rule.over: end, "setting": setting_words(dict(each.setting))} for end, each in pairs]


def size_rows(rule: Dispatch) -> list[Row]:
    words = roughly if rule.example.is_estimated else format_latency
    return [
        {
            rule.over: f"{size:,}",
            "was": "tested" if size in rule.tested else "fitted",
            "the rule's latency": words(point.latency_us.value)
            if point and point.latency_us
            else "not right",
            "× the best": f"{rule.slowdown(size):.3f}" if point else "",
        }
        for size, known in rule.points.items()
        for point in [known.get(rule.setting_for(size))]
    ]


def dispatch_figure(rule: Dispatch) -> Figure:
    """Each setting is drawn over all sizes, and boldly where the rule picks it."""
    title = with_source(as_text(rule.over), rule.example.provenance)
    plot, sizes = figure(title, "slower than that size's best (%)", 420), list(rule.points)
    settings = list(dict.fromkeys(each.setting for each in rule.ranges))
    shared = set(settings[0]).intersection(*settings) if settings[1:] else set()
    for number, setting in enumerate(settings):
        colour = _COLOURS[number % len(_COLOURS)]
        picked = [rule.setting_for(x) == setting for x in sizes]
        behind = [100 * (rule.slowdown(each, setting) - 1) for each in sizes]
        plot.add_scatter(
            name=as_text(setting_words(dict(x for x in setting if x not in shared))),
            x=sizes,
            y=[each if math.isfinite(each) else None for each in behind],
            mode="lines+markers",
            line={"color": colour, "width": 1.5},
            marker={
                "size": [11 if each else 0 for each in picked],
                "symbol": ["circle-open" if each in rule.tested else "circle" for each in sizes],
                "opacity": 1,
                "line": {"width": 2, "color": colour},
            },
            hovertemplate="%{x:,}: %{y:.1f}% slower<extra></extra>",
        )
    plot.add_hline(100 * MARGIN, line={"color": GUIDE, "dash": "dot", "width": 1})
    for each in rule.ranges[:-1]:
        plot.add_vline(each.last * 1.02, line={"color": GUIDE, "width": 1})
    ticks = [each for each in sizes if each not in rule.tested]
    ticks = ticks[:: math.ceil(len(ticks) / 9)]
    plot.update_xaxes(type="log", tickvals=ticks, ticktext=list(map(short, ticks)), showgrid=False)
    top = min(max([y for each in plot.data for y in each["y"] if y] + [5]) * 1.08, _HIGHEST)
    plot.update_yaxes(range=[-top / 25, top])
    return plot.update_layout(
        showlegend=True, legend={"yref": "container", "y": 1, "yanchor": "top"}
    )


def _values(rule: Dispatch, setting: Setting) -> dict[str, Any]:
    """A cap is a number, 0 for none, and on a GPU per SM."""
    values, spec = {name: literal(each) for name, each in setting}, rule.example.ran_on
    if "grid_cap" in values and not rule.example.asked.workload.is_function:
        cap = {"grid_cap": str(values.pop("grid_cap"))}
        if isinstance(spec, GpuSpec):
            values["blocks_per_sm"] = float(blocks_per_sm(cap, spec) or 0)
        else:
            values["most_threads"] = cap_count(cap, spec) or 0
    return values


def _comment(rule: Dispatch) -> list[str]:
    workload, kernels = rule.example.asked.workload, rule.example.kernel_hashes
    kernel = "" if workload.is_users else f", kernel {' or '.join(kernels)}"
    lines = [f"{workload.subject}{kernel}, {rule.example.provenance}.", dispatch_finding(rule)]
    lines += ["A cap of 0 is none."] if "grid_cap" in rule.example.axes else []
    return [" ".join(each.split()) for each in lines]


def as_json(rule: Dispatch) -> dict[str, Any]:
    return {
        "over": rule.over,
        "finding": dispatch_finding(rule),
        "source": rule.example.source,
        "provenance": rule.example.provenance,
        "disturbances": list(rule.disturbances),
        "ranges": [
            {"up_to": end, "setting": _values(rule, each.setting)} for end, each in rule.open_ended
        ],
        "sizes": [
            {
                "size": x,
                "tested": x in rule.tested,
                "slowdown": slow if math.isfinite(slow) else None,
            }
            for x in rule.points
            for slow in [rule.slowdown(x)]
        ],
    }


def as_python(rule: Dispatch) -> str:
    *bounded, last = rule.ranges
    lines = [*(f"# {each}" for each in _comment(rule)), "def setting_for(size):"]
    for each in bounded:
        lines += [f"    if size <= {each.last}:", f"        return {_values(rule, each.setting)!r}"]
    return "\n".join([*lines, f"    return {_values(rule, last.setting)!r}", ""])


def as_cpp(rule: Dispatch) -> str:
    rows = [_values(rule, each.setting) for each in rule.ranges]
    kinds = {name: _c_type({type(row[name]) for row in rows}) for name in rows[0]}

    def braced(row: dict[str, Any]) -> str:
        texts = (str(x) if kinds[k] == "const char*" else x for k, x in row.items())
        return "{" + ", ".join(map(json.dumps, texts)) + "}"

    members = (f"  {kind} {_NOT_IN_A_NAME.sub('_', name)};" for name, kind in kinds.items())
    cases = zip(rule.ranges[:-1], rows, strict=False)
    lines = [*(f"// {each}" for each in _comment(rule)), "struct Setting {", *members, "};", ""]
    lines += ["constexpr Setting setting_for([[maybe_unused]] long long size) {"]
    lines += [f"  if (size <= {each.last}) return {braced(row)};" for each, row in cases]
    return "\n".join([*lines, f"  return {braced(rows[-1])};", "}", ""])


def _c_type(types: set[type]) -> str:
    kinds = (({bool}, "bool"), ({int}, "long long"), ({int, float}, "double"))
    return next((name for allowed, name in kinds if types <= allowed), "const char*")


_NOT_IN_A_NAME = re.compile(r"\W", re.ASCII)
DISPATCH_FORMS: list[Pasteable[Dispatch]] = [
    Pasteable("C++", "dispatch.h", "cpp", as_cpp),
    Pasteable("Python", "dispatch.py", "python", as_python),
    Pasteable(
        "JSON", "dispatch.json", "json", lambda x: json.dumps(as_json(x), indent=2, default=str)
    ),
]


def saved(rule: Dispatch, store: Store, name: str) -> SavedRun:
    notes = [dispatch_finding(rule), *(": ".join(row.values()) + "." for row in range_rows(rule))]
    (kept := SavedRun(rule.as_run(notes).but(name=tidy_name(name)), store)).save()
    return kept
