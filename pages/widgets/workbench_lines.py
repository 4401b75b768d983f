"""The workbench's Lines tab, which explains one line: a warp's access, or the threads of a bug."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from gridstride.explore.report.launch_estimate import LaunchEstimate, finding_message
from gridstride.explore.report.line_details import (
    LineAccess,
    line_accesses,
    lines_to_explain,
    problem_locations,
)
from gridstride.explore.report.plots.simulated_grid import error_threads_figure
from gridstride.explore.report.plots.simulation import request_picture
from gridstride.explore.report.terms import TERMS
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.simulator.results import Finding, KernelError, LaunchResult, format_index
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown, show_captions
from gridstride.pages.widgets.kernel_controls import SELECTED_LINE, SHOWN_FILE

_EXPLAINED_ERRORS = "workbench.explained_errors"
_CHART_HEIGHT = 235
_MAX_PROBLEMS = 12


def select_line(location: Location) -> None:
    st.session_state.update({SELECTED_LINE: location, SHOWN_FILE: location.file})


def selected_line(result: LaunchResult) -> Location | None:
    """Return the line that the user selected, or else the most important. A new bug comes first."""
    state = st.session_state
    errors = [(error.kind, error.file, error.line) for error in result.errors]
    if errors != state.get(_EXPLAINED_ERRORS, errors):
        state.pop(SELECTED_LINE, None)
    state[_EXPLAINED_ERRORS] = errors
    locations = lines_to_explain(result)
    selected: Location | None = state.get(SELECTED_LINE)
    return selected if selected in locations else next(iter(locations), None)


def show_line(result: LaunchResult, location: Location | None) -> None:
    """Draw a line's bug or one warp's access, with the controls that step through them."""
    if not location:
        st.caption("In this launch, no line of the kernel accessed global or shared memory.")
        return
    row = st.container(horizontal=True, key="line-controls", gap="xsmall")
    _line_control(row, lines_to_explain(result), location)
    errors = [error for error in result.errors if location in problem_locations(error)]
    views: list[KernelError | LineAccess] = [*errors, *line_accesses(result, location)]
    if not views:
        show_captions(
            item.message for item in result.findings if location in problem_locations(item)
        )
        return
    labels = [
        view.label if isinstance(view, LineAccess) else view.kind.replace("_", " ")
        for view in views
    ]
    index = row.selectbox(
        "Show",
        range(len(views)),
        format_func=labels.__getitem__,
        key=f"workbench.view.{location}.{labels}",
        filter_mode=None,
    )
    view = views[index]
    if isinstance(view, LineAccess):
        _show_access(view, result, f"{location}.{view.label}", row)
    else:
        _show_error(view, result)


def _line_control(place: Any, locations: list[Location], selected: Location) -> None:
    # A new key makes the box follow a click in the editor.
    key = f"workbench.line_control.{selected}.{sorted(locations)}"
    locations = sorted(locations)
    place.selectbox(
        "Line",
        range(len(locations)),
        locations.index(selected),
        format_func=lambda index: str(locations[index]).removeprefix("line "),
        key=key,
        on_change=lambda: select_line(locations[st.session_state[key]]),
        help="You can also click a line in the editor.",
        filter_mode=None,
    )


def _show_access(access: LineAccess, result: LaunchResult, key: str, row: Any) -> None:
    executions = access.executions
    costliest = access.costliest_execution
    last_warp = len(executions[0].offsets) // 32 - 1
    block = format_index(executions[0].block, result.geometry.grid)
    warp = row.number_input(
        "Warp",
        0,
        last_warp,
        executions[costliest].warps[0],
        key=f"workbench.warp.{key}.{last_warp}",
        help=(
            f"{TERMS['warp']} Each thread in a warp is called a lane. Choose which warp of block "
            f"{block} to show."
        ),
    )
    iteration = costliest + 1
    if len(executions) > 1:
        iteration = row.number_input(
            "Iteration",
            1,
            len(executions),
            iteration,
            key=f"workbench.iteration.{key}.{len(executions)}",
            help=(
                "This line made the memory access repeatedly. Choose which of the first "
                f"{len(executions)} iterations to show."
            ),
        )
    execution = executions[iteration - 1]
    if warp not in execution.warps:
        st.caption(
            f"No thread of warp {warp} makes this memory access in the selected iteration. Try "
            f"warp {execution.warps[0]}."
        )
        return
    picture = request_picture("", access.space, execution.request(warp))
    figure = picture.draw()
    top_margin = 26 if figure.layout.get("showlegend") else 8
    figure.update_layout(height=_CHART_HEIGHT, margin={"t": top_margin, "b": 52})
    show_chart(figure, "warp", caption=picture.caption)


def _show_error(error: KernelError, result: LaunchResult) -> None:
    is_in_verdict = error is result.errors[0]
    caption = "Each cell is one thread of a block." if is_in_verdict else error.message
    if error.thread:
        show_chart(error_threads_figure(error, result.geometry), "threads", caption=caption)
    else:
        show_captions([error.message])


def show_problems(
    problems: Sequence[KernelError | Finding], estimate: LaunchEstimate | None
) -> None:
    """List errors and findings. Clicking one that has a line opens that line."""
    if len(problems) < 2:  # The verdict has the only one.
        return
    with st.container(key="problems", gap="xsmall"):
        st.markdown("**Everything that was found**")
        for index, problem in enumerate(problems[:_MAX_PROBLEMS]):
            is_error = isinstance(problem, KernelError)
            message = (
                finding_message(problem, estimate)
                if isinstance(problem, Finding)
                else problem.message
            )
            problem_button(message, is_error, problem_locations(problem), f"found.{index}")


def problem_button(message: str, is_error: bool, locations: Sequence[Location], key: str) -> None:
    """Draw a message as a button that opens the first of its lines."""
    st.button(
        escape_markdown(message),
        key=f"workbench.{key}",
        type="tertiary",
        icon=":material/dangerous:" if is_error else ":material/warning:",
        on_click=select_line if locations else None,
        args=tuple(locations[:1]),
    )
