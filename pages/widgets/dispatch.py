"""A search's time budget, and a dispatch rule over sizes: their controls and the rule's results."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from gridstride.explore.measure.dispatch import Dispatch
from gridstride.explore.measure.jobs import Progress
from gridstride.explore.measure.question import Question
from gridstride.explore.measure.sizes import Sizes, dispatch_of, read_sizes
from gridstride.explore.report.dispatch import (
    DISPATCH_FORMS,
    dispatch_figure,
    range_rows,
    saved,
    size_rows,
)
from gridstride.explore.runs.keeping import SavedRun
from gridstride.explore.runs.store import Store
from gridstride.kernels.planning.cards import DeviceSpec
from gridstride.kernels.runtime.sampling import LONGEST_BUDGET
from gridstride.pages.widgets.charts import chart
from gridstride.pages.widgets.display import code_to_take, table
from gridstride.pages.widgets.links import bind, typed, whole
from gridstride.pages.widgets.results import saved_line
from gridstride.pages.widgets.visitor import visitor

_VISITORS_BUDGET = 60


def sizes_control(key: str, example: str) -> Callable[[Question], Sizes | None]:
    about = "A list, or a range that doubles. The answer is then a setting for each range of size."
    bound = bind("sizes", key, "", str)
    text = st.text_input("Sizes, for a dispatch rule", placeholder=example, help=about, **bound)
    return lambda question: read_sizes(text, question) if text.strip() else None


def budget_control(place: Any, key: str) -> Callable[[], int | None]:
    read = whole(1, LONGEST_BUDGET if visitor().is_owner else _VISITORS_BUDGET)
    about = "Search for this long, however many settings there are. Left empty, all are tried."
    more = {"help": about, "placeholder": "none"}
    return typed(
        place,
        "Time budget (s)",
        "budget",
        key,
        "",
        lambda x: read(x) if x.strip() else None,
        **more,
    )


def dispatch_and_keep(
    question: Question, sizes: Sizes, device: DeviceSpec, store: Store, progress: Progress
) -> tuple[Dispatch, SavedRun]:
    rule = dispatch_of(question, sizes, device, progress)
    return rule, saved(rule, store, "")


def dispatch_results(rule: Dispatch, kept: SavedRun | None = None) -> None:
    about = "Dots are the rule's picks, hollow at sizes that had no say. The dotted line is 3%."
    chart(dispatch_figure(rule), "dispatch", caption=about)
    table(range_rows(rule), "The rule")
    code_to_take(DISPATCH_FORMS, rule)
    with st.expander("Size by size"):
        table(size_rows(rule))
    if kept:
        saved_line(kept)
