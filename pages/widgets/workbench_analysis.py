"""Analysing the workbench's form: listing its kernels, compiling one, and simulating its launch.

Each step is a background task whose result is cached by its inputs. A rerun takes the steps in
order, and waits only briefly. If a step is still running, the page is drawn with the last result,
and is rerun when that step ends.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar

import streamlit as st

from gridstride.explore.execution.analysis_tasks import Call, Task
from gridstride.explore.limits import source_analysis as steps
from gridstride.explore.limits.compiled_file import ListedKernel
from gridstride.explore.limits.source_analysis import RUNNER, CompiledKernel
from gridstride.explore.request.source_request import starting_plan
from gridstride.explore.workloads.inference.writing import InferredDescription
from gridstride.explore.workloads.kernel_declarations import find_kernel_declarations
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.building import BuildResult
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.reach import outputs_with_unreached_end
from gridstride.kernels.targets.source.source_unit import SourceUnit
from gridstride.pages.widgets import workbench_launch as launch
from gridstride.pages.widgets.kernel_controls import (
    ARRAY_FILES,
    COMPILE_ENABLED,
    LAST_RESULT,
    SIMULATE_IN_FULL,
    whole_form,
)
from gridstride.pages.widgets.kernel_form import (
    constants_from_form,
    description_from_form,
    kernel_source_from_form,
    source_from_form,
)
from gridstride.pages.widgets.tab_state import preserve_keys, restore_controls

T = TypeVar("T")

RUNNING_TASK = "workbench.task"  # The step that the last rerun left running, if any.

_WAIT_SECONDS = 0.8
_FIRST_WAIT_SECONDS = 3  # A page that has no result to show waits longer for one.
_POLL_SECONDS = 0.25
_CAP_SKIPS_WORK = (
    "The grid cap removes some blocks, and their elements may never be processed. The kernel "
    "never reads gridDim.x, so it seems to have no grid-stride loop. Add a grid-stride loop, or "
    "set the grid cap to `none`."
)


@dataclass
class Analysis:
    """What is known about the form so far. A field is empty if its step was not reached."""

    gpu: GpuSpec
    source: SourceUnit | None = None  # This has its kernel and constants set, once they are known.
    kernels: list[ListedKernel] = field(default_factory=list)
    built: BuildResult | None = None  # The last report from the compiler, with any errors.
    compiled: CompiledKernel | None = None
    description: KernelDescription | None = None
    result: LaunchResult | None = None
    launch_problems: list[str] = field(default_factory=list)  # What the simulated launch may hide.
    problem: str = ""  # Why the analysis stopped, unless that was a compile error.
    activity: str = ""  # The step that is still running, such as "Compiling".


class _StillRunningError(Exception):
    """A step did not end within the time that a rerun may wait."""


def analyse_form(gpu: GpuSpec, is_requested: bool, needs_description: bool) -> Analysis:
    """Run the steps that can finish in this rerun. Source that awaits review is not compiled.

    `is_requested` retries steps that failed. With `needs_description`, every step before the
    simulation is waited for, however long it takes.
    """
    preserve_keys(LAST_RESULT)
    analyser = _Analyser(gpu, is_requested, needs_description)
    analysis = analyser.analysis
    try:
        analyser.run()
    except _StillRunningError:
        return analysis
    except InputError as error:
        analysis.problem = str(error)
    launch.drop_launch_request()
    replace_awaited_task(RUNNING_TASK, None)
    if analysis.result:
        st.session_state[LAST_RESULT] = analysis
    return analysis


def last_result() -> Analysis | None:
    """Return the last analysis of this source that reached a simulated result."""
    analysis: Analysis | None = st.session_state.get(LAST_RESULT)
    return analysis


class _Analyser:
    """Runs the steps of the analysis for one rerun of the page."""

    def __init__(self, gpu: GpuSpec, is_requested: bool, needs_description: bool) -> None:
        self.analysis = Analysis(gpu)
        self._is_requested = is_requested
        self._must_wait = needs_description
        self._deadline = time.monotonic() + (
            _WAIT_SECONDS if last_result() else _FIRST_WAIT_SECONDS
        )

    def run(self) -> None:
        if compiled := self._compile():
            self._update_launch(compiled)
            self._simulate_launch(compiled)

    def _compile(self) -> CompiledKernel | None:
        """Compile the selected kernel. Return None if it may not or does not compile."""
        analysis = self.analysis
        if launch.follow_source_constants():
            self._stop_waiting()
        form = whole_form()
        if not form["code"].strip():
            return None
        analysis.source = source_from_form(form)
        if not st.session_state.get(COMPILE_ENABLED):
            if form["arguments"]:
                analysis.description = _description()
            return None
        if not self._list_kernels(analysis.source, form):
            return None
        launch.follow_kernel_list([kernel.name for kernel in analysis.kernels])

        analysis.source = kernel_source_from_form(whole_form())
        compiled = self._run_step("Compiling", steps.compile_call(analysis.source, analysis.gpu))
        analysis.built = compiled.built
        if compiled.built.errors:
            return None
        analysis.compiled = compiled
        return compiled

    def _update_launch(self, compiled: CompiledKernel) -> None:
        """Infer a new launch and put it in the form, if the form's launch no longer fits."""
        if launch.needs_new_launch(compiled) or self._guess_no_longer_fits(compiled):
            launch.fill_in_launch(self._infer_launch(), compiled)
            self._stop_waiting()
            self.analysis.source = kernel_source_from_form(whole_form())

    def _simulate_launch(self, compiled: CompiledKernel) -> None:
        """Simulate the form's launch, and collect the warnings about it."""
        analysis = self.analysis
        analysis.launch_problems = launch.guess_problems()
        trial = self._infer_launch().first_result if launch.guess_has_no_output() else None
        if trial and trial.stdout:  # A kernel that only prints can have no description.
            analysis.result = launch.without_advice_on_guessed_sizes(trial)
            return
        analysis.description = _description()
        self._must_wait = False
        result = self._simulate(analysis.description)
        if not launch.is_guessed_for_other_code(compiled):
            launch.remember_accesses(result)
        analysis.result = launch.without_advice_on_guessed_sizes(result)
        if compiled.built.never_reads_grid_dim and _is_capped(analysis.description, analysis.gpu):
            analysis.launch_problems.append(_CAP_SKIPS_WORK)
        elif launch.has_typed_grid_or_block():
            analysis.launch_problems += _unreached_outputs(result, compiled.built)

    def _guess_no_longer_fits(self, compiled: CompiledKernel) -> bool:
        """Simulate an edited kernel with the earlier guess, and tell whether that no longer fits.

        If the guess fits, the page shows this same simulation, so an ordinary edit takes no longer.
        """
        if not launch.is_guessed_for_other_code(compiled):
            return False
        try:
            result = self._simulate(_description())
        except InputError:
            return True
        return not launch.still_fits_guess(result)

    def _simulate(self, description: KernelDescription) -> LaunchResult:
        in_full = bool(st.session_state.get(SIMULATE_IN_FULL))
        call = steps.simulate_call(description, self.analysis.gpu, in_full)
        return self._run_step("Simulating", call)

    def _infer_launch(self) -> InferredDescription:
        form = whole_form()
        call = steps.describe_call(
            source_from_form(form), form["kernel"], constants_from_form(form), self.analysis.gpu
        )
        return self._run_step("Working out a launch", call)

    def _list_kernels(self, source: SourceUnit, form: dict[str, Any]) -> bool:
        """Find the source's kernels, and return False if it does not compile."""
        analysis = self.analysis
        declared = find_kernel_declarations(source.code)
        is_plain = source.is_cpp and not source.headers and not source.folders
        has_one_kernel = len(declared) == source.code.count("__global__") == 1
        if is_plain and has_one_kernel and not declared[0].template_arguments:
            analysis.kernels = [ListedKernel(declared[0].kernel, None)]  # This saves a compile.
            return True
        call = steps.list_call(source, constants_from_form(form), form["kernel"], analysis.gpu)
        listing = self._run_step("Compiling", call)
        analysis.kernels = list(listing.kernels)
        if listing.built.errors:
            analysis.built = listing.built
            return False
        if not listing.kernels:
            raise InputError(
                "The source has no `__global__` function. Add the kernel that you want to analyse."
            )
        return True

    def _stop_waiting(self) -> None:
        """Draw the page without waiting for later steps, because a field was just changed.

        Until the browser shows the new value, the user's next edit would send the old one back.
        """
        self._deadline = 0

    def _run_step(self, activity: str, call: Call[T]) -> T:
        """Return a step's result. Raise `_StillRunningError` if it misses this rerun's deadline."""
        task = RUNNER.cached(call, self._is_requested)
        if not task.wait(0):
            replace_awaited_task(RUNNING_TASK, task)
        seconds = None if self._must_wait else max(self._deadline - time.monotonic(), 0)
        if not task.wait(seconds) or task.is_cancelled:
            self.analysis.activity = activity
            raise _StillRunningError
        return task.result()


def _description() -> KernelDescription:
    return description_from_form(whole_form(), st.session_state.get(ARRAY_FILES, {}))


def _is_capped(description: KernelDescription, gpu: GpuSpec) -> bool:
    """Return whether the launch's grid cap makes its grid smaller."""
    return starting_plan(description, gpu).launches[0].is_capped


def _unreached_outputs(result: LaunchResult, built: BuildResult) -> list[str]:
    """Return a warning for each output whose end no thread accesses."""
    return [
        (
            "With the grid and block sizes that you typed, no thread reaches the last "
            f"{use.size - use.end:,} bytes of the array `{use.name}` ({use.size:,} bytes in "
            "total). Launch more threads, or use a grid-stride loop."
        )
        for use in outputs_with_unreached_end(result, built)
    ]


def replace_awaited_task(key: str, task: Task[Any] | None) -> None:
    """Store the task that this tab is waiting for under `key`, and cancel the previous one."""
    earlier = st.session_state.get(key)
    st.session_state[key] = task
    if earlier and earlier is not task:
        earlier.cancel()


def rerun_when_ended(*tasks: Task[Any] | None) -> None:
    """Rerun the page when any of these tasks ends."""
    if awaited := [task for task in tasks if task]:
        st.fragment(_poll, run_every=_POLL_SECONDS)(awaited, count())


def _poll(tasks: list[Task[Any]], poll_counter: Iterator[int]) -> None:
    is_timer_rerun = next(poll_counter) > 0  # The first call is part of the page's own rerun.
    if is_timer_rerun:
        restore_controls()
        if any(task.wait(0) for task in tasks):
            st.rerun()
