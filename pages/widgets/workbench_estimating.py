"""Tuning the workbench's kernel on estimates, for a machine that has no GPU."""

from functools import partial

from gridstride.explore.model.simulated_search import simulated_search
from gridstride.explore.report.verdicts.run import run_verdict
from gridstride.explore.request.axes import point_count
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.units import count_noun
from gridstride.pages.widgets.display import show_captions
from gridstride.pages.widgets.jobs import is_running, job_result, start_job
from gridstride.pages.widgets.sweep import show_sweep
from gridstride.pages.widgets.verdict import VerdictCard
from gridstride.pages.widgets.visitor import current_user

JOB = "custom.estimate"


def show_estimated_tuning(description: KernelDescription, gpu: GpuSpec, should_start: bool) -> None:
    """Start a search if `should_start` is set, and show its progress or result."""
    request = source_tuning_request(description, gpu)
    configurations = count_noun(point_count(request.axes, request.mix), "configuration")
    if should_start:
        model = current_user().library.simulation_model(gpu)
        work = partial(simulated_search, request, model, is_isolated=True)
        title = f"Estimating {configurations} for the {gpu.name}."
        start_job(JOB, work, (request, gpu), title, saves_runs=False)
    sweep: SweepRun | None = job_result(JOB, (request, gpu))
    if sweep:
        card = VerdictCard(key="measured")
        card.show(run_verdict(sweep))
        show_sweep(sweep, str(id(sweep)), actions=card.actions)
    elif not is_running(JOB):
        show_captions(
            [
                f"Press Tune to estimate {configurations} for the {gpu.name}. The simulator checks "
                "the output of the configuration that it recommends."
            ]
        )
