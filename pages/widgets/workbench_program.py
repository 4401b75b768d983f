"""Running a whole program on the workbench, and showing its output and its launches.

The program's host code runs natively, so it is started only by `start_program`, after a click.
"""

import shlex
from dataclasses import dataclass

import streamlit as st

from gridstride.explore.execution.analysis_tasks import Task
from gridstride.explore.formatting import format_grid_and_block
from gridstride.explore.limits.source_analysis import RUNNER, program_call
from gridstride.explore.report.problems import describe_problem
from gridstride.explore.report.table import Column, Table
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.program import ProgramLaunch, ProgramResult, has_main
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.pages.widgets.display import show_captions
from gridstride.pages.widgets.kernel_controls import whole_form
from gridstride.pages.widgets.kernel_form import constants_from_form, source_from_form
from gridstride.pages.widgets.tab_state import preserve_keys, preserved_control
from gridstride.pages.widgets.table import show_sortable_table

PROGRAM_RUN = "workbench.program"
_ARGUMENTS = "workbench.program_arguments"
_MAX_OUTPUT_CHARS = 50_000
_MAX_UNSCROLLED_LINES = 6


@dataclass
class ProgramRun:
    """One run of a program. `inputs` is what it was built from."""

    task: Task[ProgramResult]
    inputs: object
    launch_index: int | None = None  # This is the launch that the user opened.

    @property
    def is_running(self) -> bool:
        return not self.task.wait(0)


def is_whole_program() -> bool:
    return has_main(whole_form()["code"])


def _inputs(gpu: GpuSpec) -> object:
    form = whole_form()
    return gpu, [form[name] for name in ("code", "headers", "constants", "options", "include")]


def start_program(gpu: GpuSpec) -> None:
    """Run the form's program, unless it is already running."""
    running = current_run(gpu)
    if running and running.is_running:
        return
    try:
        arguments = tuple(shlex.split(st.session_state.get(_ARGUMENTS, "")))
    except ValueError:
        raise InputError("The program's arguments have an unclosed quote. Close it.") from None
    form = whole_form()
    source = source_from_form(form).specialize("", constants_from_form(form))
    task = Task(program_call(source, gpu, arguments), RUNNER)
    st.session_state[PROGRAM_RUN] = ProgramRun(task, _inputs(gpu))


def current_run(gpu: GpuSpec) -> ProgramRun | None:
    """Return the run of the source as it is now. An edit ends and discards an earlier run."""
    preserve_keys(PROGRAM_RUN)
    run: ProgramRun | None = st.session_state.get(PROGRAM_RUN)
    if run and run.inputs != _inputs(gpu):
        discard_run()
        return None
    return run


def discard_run() -> None:
    if run := st.session_state.pop(PROGRAM_RUN, None):
        run.task.cancel()


def _launch_index(run: ProgramRun, program: ProgramResult) -> int:
    """Return the launch that the user opened, or else the first of those with the worst problem."""
    if run.launch_index is not None:
        return run.launch_index
    severities = [
        (bool(item.result.errors), bool(item.result.findings)) for item in program.launches
    ]
    return severities.index(max(severities))


def shown_launch(run: ProgramRun, program: ProgramResult) -> LaunchResult | None:
    return program.launches[_launch_index(run, program)].result if program.launches else None


def arguments_control() -> None:
    st.text_input(
        "Program arguments",
        help="The program runs in an empty temporary folder, with nothing on its standard input.",
        **preserved_control(_ARGUMENTS),
    )


def show_program(run: ProgramRun, program: ProgramResult) -> None:
    """Show what a program printed, and list its launches. Clicking one opens it."""
    show_printed_text(program.stdout + program.stderr, "The program printed nothing.")
    show_captions(program.notes)
    if not program.launches:
        return

    def open_launch(index: int) -> None:
        run.launch_index = index

    columns: list[Column[ProgramLaunch]] = [
        Column("kernel", "kernel", lambda launch: launch.result.kernel),
        Column("shape", "launch", _shape),
        Column("count", "times", lambda launch: launch.count, "{:,}".format),
        Column("problem", "found", _first_problem),
    ]
    show_sortable_table(
        Table("launches", "", program.launches, columns),
        "launch-list",
        max_height=260,
        on_open=open_launch,
        row_ids=range(len(program.launches)),
        open_id=_launch_index(run, program),
    )


def _shape(launch: ProgramLaunch) -> str:
    return format_grid_and_block(launch.result.geometry.grid, launch.result.geometry.block)


def _first_problem(launch: ProgramLaunch) -> str:
    problems = launch.result.errors or launch.result.findings
    return describe_problem(problems[0]) if problems else "nothing"


def show_printed_text(text: str, if_empty: str) -> None:
    if not text:
        st.caption(if_empty)
        return
    is_long = text.count("\n") > _MAX_UNSCROLLED_LINES
    with st.container(key="printed"):
        st.code(text[-_MAX_OUTPUT_CHARS:], None, height=170 if is_long else "content")
    if len(text) > _MAX_OUTPUT_CHARS:
        st.caption("Only the end of the output is shown.")
