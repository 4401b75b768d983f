"""The Your kernel page: a workbench with CUDA source on the left and its explanation on the right.

Device code that the owner types or uploads is compiled and simulated at once, in a subprocess.
Saved source, a program's host code and any launch on a GPU all wait for a click. Only the owner,
who has the start-up token, may use this page.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.execution.devices import installed_gpu, unavailable_reason
from gridstride.explore.limits.compiled_file import guess_constants
from gridstride.explore.limits.kernel_check import KernelCheck
from gridstride.explore.report.codegen.pull_request import KERNEL_FILE
from gridstride.explore.report.launch_estimate import why_no_estimate
from gridstride.explore.report.line_details import lines_to_explain
from gridstride.explore.report.report import Metric
from gridstride.explore.report.verdict import Verdict
from gridstride.explore.request.source_request import starting_plan
from gridstride.explore.workloads.kernel_declarations import launch_warnings
from gridstride.explore.workloads.kernel_file import description_to_toml
from gridstride.kernels.errors import InputError
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.units import format_latency
from gridstride.pages.widgets import kernel_controls as form
from gridstride.pages.widgets import workbench_estimating as estimating
from gridstride.pages.widgets import workbench_lines as lines
from gridstride.pages.widgets import workbench_measuring as measuring
from gridstride.pages.widgets import workbench_program as programs
from gridstride.pages.widgets import workbench_source as source
from gridstride.pages.widgets import workbench_tabs as tabs
from gridstride.pages.widgets.device import gpu_control
from gridstride.pages.widgets.display import (
    download_button,
    escape_markdown,
    show_captions,
    show_finding,
)
from gridstride.pages.widgets.jobs import is_running
from gridstride.pages.widgets.kernel_drafts import save_draft
from gridstride.pages.widgets.kernel_files import load_requested_source, open_menu, restore_button
from gridstride.pages.widgets.kernel_form import format_definitions, parse_definitions
from gridstride.pages.widgets.page import show_page
from gridstride.pages.widgets.probe import occupancy_section
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.verdict import VerdictCard
from gridstride.pages.widgets.visitor import current_user, token_control
from gridstride.pages.widgets.workbench_analysis import (
    RUNNING_TASK,
    Analysis,
    analyse_form,
    last_result,
    rerun_when_ended,
)
from gridstride.pages.widgets.workbench_launch import (
    has_typed_grid_or_block,
    note_kernel_switch,
    request_new_launch,
)
from gridstride.pages.widgets.workbench_limits import show_where_it_breaks
from gridstride.pages.widgets.workbench_pin import (
    Pinnable,
    is_pinned,
    pin_button,
    show_pinned_comparison,
)
from gridstride.pages.widgets.workbench_verdict import Shown, choose_shown

Action = Literal["compile", "run", "launch", "tune"]

_ACTION = "workbench.action"
_TAB = "workbench.tab"
_MAX_COMPILER_MESSAGES = 8
_EDITOR_HEIGHT = 500
_PINNED_EDITOR_HEIGHT = 340  # This leaves room for the comparison on the first screen.


def kernel_page(headline: DeltaGenerator) -> None:
    """Analyse the source, and draw it beside its verdict, figures and pictures."""
    if not current_user().is_owner:
        ask_for_token(headline)
        return
    st.html(Path(__file__).with_suffix(".css"))
    preserve_keys(_TAB)
    form.init_form()
    events = source.take_edits()
    load_requested_source()
    save_draft()  # Save early too, because the browser may be closed during the analysis.

    left, right = st.container(key="workbench").columns(2, gap="medium")
    toolbar = left.container(horizontal=True, key="toolbar", gap="xsmall")
    open_menu(toolbar)
    kernel_place = toolbar.container(horizontal=True, key="kernel-choice", gap="xsmall")
    gpu = gpu_control(toolbar.container(key="gpu-choice", width=150))

    action = take_action(events.asked_to_run)
    if action == "run":
        try:
            programs.start_program(gpu)
        except InputError as error:
            headline.error(escape_markdown(str(error)))
    run = programs.current_run(gpu)
    analysis = analyse_form(gpu, bool(action), needs_description=action in ("launch", "tune"))
    is_program_running = bool(run and run.is_running)
    shown = choose_shown(analysis, run)
    selected = follow_click(shown, events.clicked_line)

    form.kernel_control(kernel_place, [item.name for item in analysis.kernels], note_kernel_switch)
    with left:
        show_source(analysis, shown, selected, kernel_place)
        show_status(analysis)
    options = collapsed_settings(analysis)
    with right:
        card = VerdictCard(st.container(key="stale" if analysis.activity else "current"))
        if analysis.description:
            for warning in launch_warnings(analysis.description):
                st.warning(escape_markdown(warning))
        show_tabs(analysis, shown, selected, run, options, action)
    card.show(with_latency(shown, options))
    pinnable = Pinnable(shown.result, shown.description, shown.estimate) if shown.result else None
    action_buttons(
        card.actions.container(key="after-edits", horizontal=True, gap="xsmall", width="content"),
        analysis,
        pinnable,
        is_program_running,
    )
    with left:
        show_pinned_comparison(pinnable, options)
    save_draft()
    rerun_when_ended(
        st.session_state.get(RUNNING_TASK), run.task if run and is_program_running else None
    )


def ask_for_token(headline: DeltaGenerator) -> None:
    """Explain why the page is locked, and draw the field for the start-up token."""
    show_finding(
        "Enter the start-up token to use this page, which compiles and runs your code.",
        place=headline,
    )
    st.caption(
        "The token is required because other users of this machine can reach the app too. The "
        "browser window that `gridstride` opens at start-up receives the token automatically."
    )
    token_control()


def take_action(pressed_ctrl_enter: bool) -> Action | None:
    """Return what the user asked for with a button or with Ctrl+Enter, and open its tab."""
    state = st.session_state
    action: Action | None = state.pop(_ACTION, None)
    if pressed_ctrl_enter and not action:
        action = "run" if ctrl_enter_runs_program() else "compile"
    if action:
        state[form.COMPILE_ENABLED] = True
    if action == "run":
        state[_TAB] = "Output"
    if action in ("launch", "tune"):
        state[_TAB] = tuning_tab_name()
        state[measuring.IS_SINGLE_LAUNCH] = action == "launch"
    return action


def tuning_tab_name() -> str:
    """Name the tab that has the results of Launch and Tune. With no GPU, there is only Tune."""
    return "GPU" if installed_gpu() else "Tune"


def ctrl_enter_runs_program() -> bool:
    """Return whether the page, as it was last drawn, said that Ctrl+Enter runs the host code."""
    return bool(st.session_state.get(form.OFFERS_TO_RUN)) and programs.is_whole_program()


def follow_click(shown: Shown, clicked_line: int | None) -> Location | None:
    """Select a line that was clicked, if it has something to show. Return the selected line."""
    if not shown.result:
        return None
    clicked = Location(source.shown_file(), clicked_line or 0)
    selected = lines.selected_line(shown.result)
    if shown.is_stale or clicked not in lines_to_explain(shown.result):
        return selected
    lines.select_line(clicked)
    st.session_state[_TAB] = "Lines"
    return clicked


def show_source(
    analysis: Analysis, shown: Shown, selected: Location | None, file_place: DeltaGenerator
) -> None:
    """Draw the editor, with the compiler's messages and the simulator's counts at their lines."""
    marks = source.compiler_marks(analysis.built.messages if analysis.built else ())
    result = None if shown.is_stale else shown.result
    if shown.program:
        results = [launch.result for launch in shown.program.launches]
        marks += source.simulation_marks(results, shown.program.errors)
    elif result:
        marks += source.simulation_marks([result], [])
    files_with_errors = [file for file, mark in marks if mark.kind == "error"]
    first_file = next(iter(files_with_errors), selected.file if result and selected else None)
    source.file_control(file_place, first_file)
    height = _PINNED_EDITOR_HEIGHT if is_pinned() else _EDITOR_HEIGHT
    source.show_editor(marks, result, selected if result else None, height)


def show_status(analysis: Analysis) -> None:
    """Say what is running or what an edit will do, and offer to save the kernel."""
    row = st.container(horizontal=True, vertical_alignment="center", key="status", gap="small")
    is_enabled = st.session_state.get(form.COMPILE_ENABLED, False)
    offers_to_run = is_enabled and programs.is_whole_program()
    st.session_state[form.OFFERS_TO_RUN] = offers_to_run
    if offers_to_run:
        hint = "Ctrl+Enter runs the program's host code."
    elif is_enabled:
        hint = "Edit the code, or click a line for details."
    else:
        hint = "Ctrl+Enter compiles this source."
    if analysis.activity:
        hint = f"{analysis.activity}… {hint if offers_to_run else ''}"
    row.container(key="busy" if analysis.activity else "idle").caption(hint)
    restore_button(row)
    if analysis.description:
        download_button(
            "Save the description",
            description_to_toml(analysis.description),
            KERNEL_FILE,
            place=row,
            key="custom.save",
            type="tertiary",
        )


def collapsed_settings(analysis: Analysis) -> measuring.MeasuringOptions | None:
    """Draw the expanders of settings, and return the measuring options if they are valid."""
    problem_place = st.container()
    with st.expander("Arguments, sizes and constants"):
        form.argument_controls(request_new_launch)
    tuning_place = st.expander("Tuning and tolerance")
    with tuning_place:
        form.tuning_controls()
    form.compiler_controls()
    options = None
    try:
        options = measuring.measuring_controls(tuning_place)
        if analysis.description and not analysis.problem:
            options.check(analysis.description, analysis.gpu)
    except InputError as error:
        problem_place.error(escape_markdown(str(error)))
    curves = st.expander("How occupancy would change", key="workbench.curves", on_change="rerun")
    if curves.open:
        with curves:
            show_occupancy_curves(analysis)
    return options


def launch_check(analysis: Analysis) -> KernelCheck | None:
    """Return the check of the described launch against the GPU's limits, once it has compiled."""
    if not analysis.description or not analysis.compiled:
        return None
    return KernelCheck(starting_plan(analysis.description, analysis.gpu), analysis.compiled.built)


def show_occupancy_curves(analysis: Analysis) -> None:
    try:
        if check := launch_check(analysis):
            occupancy_section(check.prediction)
        else:
            st.caption(
                "To see these plots, make sure that the kernel compiles and that its launch "
                "settings are valid."
            )
    except InputError as error:
        show_captions([str(error)])


def show_tabs(
    analysis: Analysis,
    shown: Shown,
    selected: Location | None,
    run: programs.ProgramRun | None,
    options: measuring.MeasuringOptions | None,
    action: Action | None,
) -> None:
    """Draw the tabs under the verdict. Only the open tab and the tuning tab are computed."""
    tuning_tab = tuning_tab_name()
    names = ["Lines", "Time", "Grid", "Limits", "Output", "Kernels", "PTX", "SASS", tuning_tab]
    places = dict(zip(names, st.tabs(names, key=_TAB, on_change="rerun"), strict=True))
    with places[tuning_tab]:  # A running job must be polled whichever tab is open.
        show_gpu_tab(analysis, options, should_start=action in ("launch", "tune"))
    name = next(name for name, place in places.items() if place.open)
    compiled = analysis if analysis.compiled else last_result() or analysis
    with places[name]:
        if name == "Lines":
            show_lines_tab(analysis, shown, selected)
        elif name == "Time":
            show_time_tab(analysis, shown)
        elif name == "Grid":
            show_grid_tab(analysis, shown)
        elif name == "Limits":
            show_where_it_breaks(analysis)
        elif name == "Output":
            show_output_tab(shown, run)
        elif name == "Kernels":
            tabs.show_kernels(compiled)
        elif name == "PTX":
            tabs.show_ptx(compiled)
        elif name == "SASS":
            tabs.show_sass(compiled)


def show_lines_tab(analysis: Analysis, shown: Shown, selected: Location | None) -> None:
    if shown.result:
        lines.show_line(shown.result, selected)
    messages = analysis.built.messages if analysis.built else ()
    with st.container(key="messages", gap="xsmall"):
        for index, message in enumerate(messages[:_MAX_COMPILER_MESSAGES]):
            place = source.compiler_location(message)
            locations = [place] if place else []
            lines.problem_button(str(message), message.is_error, locations, f"message.{index}")
    host_errors = shown.program.errors if shown.program else []
    if not shown.is_stale:
        errors = shown.result.errors if shown.result else []
        findings = shown.result.findings if shown.result else []
        lines.show_problems([*host_errors, *errors, *findings], shown.estimate)


def show_time_tab(analysis: Analysis, shown: Shown) -> None:
    if shown.estimate:
        tabs.show_time(shown.estimate)
    elif shown.result:
        show_captions([why_no_estimate(shown.result, analysis.gpu)])
    else:
        st.caption("The latency is estimated once the kernel has been simulated.")


def show_grid_tab(analysis: Analysis, shown: Shown) -> None:
    if shown.program:
        st.button(
            "Change this launch",
            help=(
                "Discard the results of running the whole program, and instead simulate a single "
                "kernel with sizes that you choose."
            ),
            on_click=programs.discard_run,
        )
    else:
        form.launch_controls()
    if shown.result:
        tabs.show_grid_charts(shown.result, analysis.gpu)
    if not shown.program:
        tabs.full_simulation_control()


def show_output_tab(shown: Shown, run: programs.ProgramRun | None) -> None:
    if run and shown.program:
        programs.show_program(run, shown.program)
    elif programs.is_whole_program():
        st.caption(
            'Press "Run program" to see the program\'s output and a list of its kernel launches.'
        )
    elif shown.result:
        programs.show_printed_text(shown.result.stdout, "The kernel printed nothing.")
    if programs.is_whole_program():
        programs.arguments_control()


def show_gpu_tab(
    analysis: Analysis, options: measuring.MeasuringOptions | None, should_start: bool
) -> None:
    gpu = installed_gpu()
    if not gpu:
        show_tab_without_gpu(analysis, options, should_start)
        return
    if not analysis.description or not options:
        st.caption("A kernel can be measured once it compiles and its settings are valid.")
        return
    try:
        check = launch_check(replace(analysis, gpu=gpu)) if should_start else None
        if check and check.problem:
            raise InputError(check.problem)
        measuring.show_measurement(analysis.description, options, gpu, bool(check))
    except InputError as error:
        st.error(escape_markdown(str(error)))


def show_tab_without_gpu(
    analysis: Analysis, options: measuring.MeasuringOptions | None, should_start: bool
) -> None:
    """Tune on estimates for the chosen GPU, and say how to get measurements instead."""
    if not analysis.description or not options:
        st.caption("A kernel can be tuned once it compiles and its settings are valid.")
        return
    has_guessed_sizes = bool(analysis.result and analysis.result.has_guessed_sizes)
    try:
        estimating.show_estimated_tuning(
            analysis.description, options, analysis.gpu, should_start, has_guessed_sizes
        )
    except InputError as error:
        st.error(escape_markdown(str(error)))
    advice = (
        'To measure this kernel, click "Save the description" and open the downloaded file on a '
        "machine that has a GPU."
    )
    show_captions([f"{unavailable_reason('gpu')} {advice}"])


def with_latency(shown: Shown, options: measuring.MeasuringOptions | None) -> Verdict:
    """Return the verdict, with a measured latency in place of the estimate if there is one."""
    latency = measuring.measured_latency(shown.description, options)
    gpu = installed_gpu()
    if not latency or not gpu:
        return shown.verdict
    text = format_latency(latency.value)
    help_text = f"This latency was measured on the {gpu.name}. The GPU tab has the details."
    metric = Metric("latency", "Latency (measured)", latency.value, text, help_text)
    simulated = [item for item in shown.verdict.metrics if item.id != "estimate"]
    return replace(shown.verdict, metrics=[metric, *simulated])


def action_buttons(
    place: Any, analysis: Analysis, pinnable: Pinnable | None, is_program_running: bool
) -> None:
    """Draw the next actions. edits.js holds a click on them until the server has every edit."""

    def button(label: str, action: Action, help_text: str, **options: Any) -> None:
        clicked = {_ACTION: action}
        place.button(
            label, help=help_text, on_click=st.session_state.update, args=(clicked,), **options
        )

    if not form.whole_form()["code"].strip():
        return
    if not st.session_state.get(form.COMPILE_ENABLED):
        button("Compile", "compile", "Compile the source and simulate its kernel.", type="primary")
    elif is_program_running:
        place.button("Stop", on_click=programs.discard_run)
    elif programs.is_whole_program():
        help_text = (
            "Run the program's `main` function on this machine, with your user account's "
            "permissions. The program's kernel launches are simulated."
        )
        button("Run program", "run", help_text, type="primary")
    repair_button(place, analysis)
    if pinnable:
        pin_button(place, pinnable)
    if installed_gpu():
        is_busy = is_running(measuring.JOB)
        help_text = (
            "Time this launch on the GPU. If you have uploaded an earlier version of the kernel, "
            "both versions are timed, taking turns."
        )
        button("Launch", "launch", help_text, disabled=is_busy)
        button("Tune", "tune", "Find the fastest configuration on the GPU.", disabled=is_busy)
    elif analysis.description:
        help_text = f"Find the configuration with the lowest estimate for the {analysis.gpu.name}."
        button("Tune", "tune", help_text, disabled=is_running(estimating.JOB))


def repair_button(place: Any, analysis: Analysis) -> None:
    """Offer to guess what is missing, if that may be why the analysis failed."""
    fields = form.whole_form()
    typed_sizes_fail = analysis.result and analysis.result.errors and has_typed_grid_or_block()
    if analysis.built and (guessed := guess_constants(analysis.built, fields["code"])):
        constants = parse_definitions(fields["constants"], "Constants")
        constants |= {name: str(value) for name, value in guessed.items()}
        place.button(
            "Guess the missing constants",
            on_click=form.fill_form,
            args=({"constants": format_definitions(constants)},),
        )
    elif typed_sizes_fail or (analysis.compiled and analysis.problem and fields["arguments"]):
        place.button("Work out the launch", on_click=request_new_launch)


show_page("kernel", kernel_page)
