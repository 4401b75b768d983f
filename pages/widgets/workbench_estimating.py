"""Tuning the workbench's kernel on estimates, for a machine that has no GPU."""

from dataclasses import replace
from functools import partial

import streamlit as st

from gridstride.explore.model.simulated_search import simulated_search
from gridstride.explore.report.verdict import Verdict
from gridstride.explore.report.verdicts.run import run_verdict
from gridstride.explore.request.axes import point_count
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.runs.records.recommendation import clear_estimated_ratio, recommend
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.units import count_noun
from gridstride.pages.widgets.display import show_captions
from gridstride.pages.widgets.jobs import is_running, job_result, job_title, start_job
from gridstride.pages.widgets.sweep import show_sweep
from gridstride.pages.widgets.verdict import VerdictCard, show_verdict
from gridstride.pages.widgets.visitor import current_user
from gridstride.pages.widgets.workbench_measuring import MeasuringOptions

JOB = "custom.estimate"
_HOW_TO_ADD_KNOBS = (
    "Only one configuration could be tried. To tune the grid cap, give the kernel a grid-stride "
    "loop. To tune a block or tile size, make it a constant, and list its values in the "
    '"Tuning and tolerance" section.'
)


def show_estimated_tuning(
    description: KernelDescription,
    options: MeasuringOptions,
    gpu: GpuSpec,
    should_start: bool,
    has_guessed_sizes: bool,
) -> None:
    """Start a search if `should_start` is set, and show its progress or result."""
    request = source_tuning_request(description, gpu)
    model = current_user().library.simulation_model(gpu)
    configurations = count_noun(point_count(request.axes, request.mix), "configuration")
    if not options.timing.cold or options.read_sizes(request):
        st.info(
            "Without a GPU, Tune estimates one size with a cold L2 cache. A warm cache and a "
            "dispatch rule need measurements, so those settings are ignored."
        )
    if should_start:
        work = partial(simulated_search, request, model, is_isolated=True)
        title = f"Estimating up to {configurations} for the {gpu.name}."
        start_job(JOB, work, (request, gpu), title, saves_runs=False)
    sweep: SweepRun | None = job_result(JOB, (request, gpu))
    best = recommend(sweep) if sweep else None
    if best and best.had_no_alternative:
        verdict = Verdict("neutral", "This launch has nothing to tune.", advice=_HOW_TO_ADD_KNOBS)
        show_verdict(verdict.with_details(*best.sweep.remarks), key="estimated")
    elif sweep:
        card = VerdictCard(key="estimated")
        card.show(_verdict(sweep, has_guessed_sizes))
        show_sweep(sweep, str(id(sweep)), actions=card.actions)
    elif is_running(JOB):
        show_captions([job_title(JOB)])
    else:
        show_captions(
            [
                f"Press Tune to estimate up to {configurations} for the {gpu.name}. The simulator "
                "checks the output of the configuration that it recommends."
            ]
        )


def _verdict(sweep: SweepRun, has_guessed_sizes: bool) -> Verdict:
    """Return the search's verdict, and say why it may differ from what the chart marks as best."""
    verdict = run_verdict(sweep)
    best = recommend(sweep)
    if not best:
        return verdict
    sentences = [verdict.advice]
    if not best.changes_anything and not sweep.ranking.is_tied(best.point):
        ratio = clear_estimated_ratio(sweep.error_band)
        sentences.insert(
            0,
            f"Estimates are rough, so another configuration must be over {ratio:.2f} times as fast "
            "to replace yours.",
        )
    if has_guessed_sizes:
        sentences.append("The sizes are guessed, and yours may favour another configuration.")
    return replace(verdict, advice=" ".join(sentences))
