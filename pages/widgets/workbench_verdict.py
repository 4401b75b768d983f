"""Choosing what the workbench shows, and its verdict, from how far the analysis has come."""

from dataclasses import dataclass, replace

import streamlit as st

from gridstride.explore.report.launch_estimate import LaunchEstimate, estimate_launch
from gridstride.explore.report.verdict import Verdict
from gridstride.explore.report.verdicts.simulation import launch_verdict, program_verdict
from gridstride.kernels.errors import InputError
from gridstride.kernels.simulator.program import ProgramResult
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.pages.widgets.kernel_controls import COMPILE_ENABLED, whole_form
from gridstride.pages.widgets.visitor import current_user
from gridstride.pages.widgets.workbench_analysis import Analysis, last_result
from gridstride.pages.widgets.workbench_launch import has_typed_grid_or_block, is_guessed
from gridstride.pages.widgets.workbench_program import ProgramRun, is_whole_program, shown_launch
from gridstride.pages.widgets.workbench_source import compiler_location

_STALE = (
    "The numbers and charts are out of date. They are from the last version of your code that "
    "could be simulated."
)


@dataclass(frozen=True)
class Shown:
    """The result on the right of the page. It is stale if it belongs to an earlier edit."""

    verdict: Verdict
    result: LaunchResult | None = None
    description: KernelDescription | None = None
    program: ProgramResult | None = None
    is_stale: bool = False
    estimate: LaunchEstimate | None = None


def choose_shown(analysis: Analysis, run: ProgramRun | None) -> Shown:
    """Show a program's run if there is one, or else the newest simulation of the kernel."""
    gpu = analysis.gpu
    has_compile_errors = bool(analysis.built and analysis.built.errors)
    if run and run.is_running:
        advice = (
            "The program's host code is running on this machine, and its kernel launches are "
            "being simulated."
        )
        return Shown(Verdict("neutral", "The program is running.", advice=advice))
    if run and not (run.task.has_failed and has_compile_errors):
        try:
            program = run.task.result()
        except InputError as error:
            return Shown(Verdict("bad", "The program could not be run.", advice=str(error)))
        result = shown_launch(run, program)
        estimate = estimate_launch(result, gpu, current_user().library) if result else None
        verdict = program_verdict(program, result, gpu, estimate)
        return Shown(verdict, result, program=program, estimate=estimate)
    if analysis.result:
        return _shown_result(analysis, analysis.result)

    verdict = _verdict_without_result(analysis)
    last = last_result()
    if not last or not last.result or not whole_form()["code"].strip():
        return Shown(verdict)
    last_shown = _shown_result(last, last.result)
    if analysis.activity:
        verdict = last_shown.verdict
    else:
        advice = f"{verdict.advice}\n{_STALE}".strip()
        verdict = replace(verdict, metrics=last_shown.verdict.metrics, advice=advice)
    return replace(last_shown, verdict=verdict, is_stale=True)


def _shown_result(analysis: Analysis, result: LaunchResult) -> Shown:
    estimate = estimate_launch(result, analysis.gpu, current_user().library)
    verdict = _verdict_on_result(analysis, result, estimate)
    return Shown(verdict, result, analysis.description, estimate=estimate)


def _verdict_on_result(
    analysis: Analysis, result: LaunchResult, estimate: LaunchEstimate | None
) -> Verdict:
    """Return a simulation's verdict, which is never "good" if the launch could hide a bug."""
    verdict = launch_verdict(result, analysis.gpu, estimate)
    warnings = list(analysis.launch_problems)
    if result.errors and has_typed_grid_or_block():
        warnings.append(
            "This launch uses the grid or block size that you typed on the Grid tab. Check that "
            "the size suits this kernel."
        )
    if warnings and verdict.tone == "good":
        headline = f"{result.kernel} ran without errors, but its output may be wrong."
        verdict = replace(verdict, tone="unknown", headline=headline)
    if warnings:
        verdict = replace(verdict, advice="\n".join([verdict.advice, *warnings]).strip())
    return _with_caveat(verdict)


def _with_caveat(verdict: Verdict) -> Verdict:
    """Add a warning if the launch was guessed, because guessed lengths can hide an overrun."""
    if not is_guessed():
        return verdict
    if is_whole_program():
        caveat = (
            'The array lengths are guessed. Press "Run program" to check the kernel with the '
            "program's real arrays."
        )
    else:
        caveat = (
            "The launch and the array lengths are guessed. Check the launch on the Grid tab, and "
            "the lengths in the Arguments section."
        )
    if verdict.tone != "good":
        return verdict.with_details(caveat)
    return replace(verdict, tone="unknown" if is_whole_program() else "good", advice=caveat)


def _verdict_without_result(analysis: Analysis) -> Verdict:
    if analysis.built and analysis.built.errors:
        error = analysis.built.errors[0]
        place = compiler_location(error)
        where = f" at {place}" if place else ""
        return Verdict("bad", f"The source does not compile{where}.", advice=error.text)
    if analysis.problem and analysis.compiled and is_whole_program():
        headline = 'Press "Run program" to simulate this kernel with the program\'s own data.'
        return Verdict("unknown", headline, advice=analysis.problem)
    if analysis.problem and analysis.compiled:
        headline = "The kernel compiles, but this launch could not be simulated."
        return Verdict("unknown", headline, advice=analysis.problem)
    if analysis.problem:
        return Verdict.from_finding("bad", analysis.problem)
    if analysis.activity:
        return Verdict("neutral", f"{analysis.activity}…")
    if whole_form()["code"].strip() and not st.session_state.get(COMPILE_ENABLED):
        advice = (
            "This source was opened from a saved copy. gridstride does not compile a saved copy "
            "until you press Compile."
        )
        return Verdict("neutral", "Review this source, then press Compile.", advice=advice)
    advice = "To upload your own files or choose an example, use the Open menu."
    return Verdict("neutral", "Type or paste a CUDA kernel in the editor.", advice=advice)
