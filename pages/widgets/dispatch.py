"""The controls for a search's time budget and a dispatch rule's sizes, and the rule's results.

A dispatch rule picks a configuration for each range of workload sizes.
"""

from collections.abc import Callable
from typing import Any

import streamlit as st

from gridstride.explore.report.dispatch_code import rule_code_formats
from gridstride.explore.report.rule_report import rule_report
from gridstride.explore.request.request import Request
from gridstride.explore.runs.autosave import SavedRun
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.search.sizes import RuleSizes, read_sizes
from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.sampling import MAX_BUDGET_SECONDS
from gridstride.pages.widgets.display import escape_markdown, show_captions, show_generated_code
from gridstride.pages.widgets.links import bind_to_url, integer_between, linked_text_input
from gridstride.pages.widgets.report import (
    show_collapsed_tables,
    show_main_tables,
    show_picture,
    show_warnings,
)
from gridstride.pages.widgets.results import show_saved_run
from gridstride.pages.widgets.visitor import current_user

_MAX_VISITOR_BUDGET_SECONDS = 60
_PENDING_SIZES = "pending.sizes"


def prefill_sizes(rule: RuleRun) -> None:
    """Have the next page that is opened ask for the same sizes as this rule."""
    st.session_state[_PENDING_SIZES] = f"{rule.size_name} = {', '.join(map(str, rule.sizes))}"


def sizes_control(key: str, example: str) -> Callable[[Request], RuleSizes | None]:
    """Draw the field for a dispatch rule's sizes, and return a function that parses it.

    The function takes the request that the sizes apply to, and returns None if the field is empty.
    """
    help_text = (
        "Enter a list of problem sizes, or a range such as `2^12..2^24`. A range doubles the size "
        "at each step. Tuning then builds a rule that picks a configuration for each problem size."
    )
    binding = bind_to_url("sizes", key, "", str)
    if pending_sizes := st.session_state.pop(_PENDING_SIZES, None):
        st.session_state[key] = pending_sizes
    text = st.text_input(
        "Sizes, for a dispatch rule", placeholder=example, help=help_text, **binding
    )
    return lambda request: read_sizes(text, request) if text.strip() else None


def budget_control(place: Any, key: str) -> Callable[[], int | None]:
    """Draw the time budget field. Return a function that reads its seconds, or None if empty."""
    max_seconds = MAX_BUDGET_SECONDS if current_user().is_owner else _MAX_VISITOR_BUDGET_SECONDS
    parse_seconds = integer_between(1, max_seconds)

    def parse(text: str) -> int | None:
        return parse_seconds(text) if text.strip() else None

    help_text = "Search for this many seconds. Leave this empty to try every configuration."
    return linked_text_input(
        place, "Time budget (s)", "budget", key, "", parse, help=help_text, placeholder="none"
    )


def show_dispatch_rule(rule: RuleRun, saved_run: SavedRun | None = None) -> None:
    """Show a dispatch rule's report and generated code, and its link if it was just saved."""
    report = rule_report(rule)
    show_warnings(report)
    for picture in report.pictures:
        show_picture(picture)
    show_captions(report.note_texts("summary"))
    show_main_tables(report)
    if rule.finished:
        try:
            show_generated_code(rule_code_formats(rule), rule)
        except InputError as error:
            st.warning(escape_markdown(str(error)))
    show_collapsed_tables(report, "rule")
    if saved_run:
        show_saved_run(saved_run)
