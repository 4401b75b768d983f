"""The button that opens a built-in kernel in the workbench, with its current launch."""

from typing import Any

import streamlit as st

from gridstride.explore.workloads.builtin.describing import (
    describe_plan,
    obstacle_to_describing,
    partial_launch_note,
)
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.plan import Plan
from gridstride.pages.widgets.display import escape_markdown
from gridstride.pages.widgets.page_switching import open_description
from gridstride.pages.widgets.visitor import current_user

_NEEDS_TOKEN = (
    "To edit this kernel in the workbench, first enter the start-up token on the page named "
    '"Your kernel".'
)


def workbench_button(plan: Plan, place: Any = st) -> None:
    """Draw the button, or a sentence that says why this plan cannot be opened."""
    row = place.container(horizontal=True, vertical_alignment="center", key="open-in-workbench")
    obstacle = obstacle_to_describing(plan) if current_user().is_owner else _NEEDS_TOKEN
    if obstacle:
        row.caption(obstacle)
        return
    is_pressed = row.button(
        "Open this kernel in the workbench",
        key="explore.workbench",
        icon=":material/code:",
        help=(
            "Edit this kernel's source, and see the simulated cost of each source line for this "
            "launch."
        ),
    )
    if note := partial_launch_note(plan):
        row.caption(note)
    if is_pressed:
        try:
            with row, st.spinner("Compiling the kernel"):
                description = describe_plan(plan)
        except InputError as error:
            place.error(escape_markdown(str(error)))
        else:
            open_description(description, plan.gpu)
