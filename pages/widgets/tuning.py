"""Starting a launch, a search or a dispatch rule on this machine, and showing its result."""

from functools import partial

from gridstride.explore.model.forecast import describe_forecast
from gridstride.explore.report.findings import run_finding
from gridstride.explore.report.verdicts.run import run_verdict
from gridstride.explore.request.request import Request
from gridstride.explore.runs.autosave import SavedRun, dispatch_and_save, measure_and_save
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.search.sizes import RuleSizes
from gridstride.kernels.planning.specs import DeviceSpec
from gridstride.pages.widgets.dispatch import show_dispatch_rule
from gridstride.pages.widgets.jobs import (
    JobFunction,
    job_result,
    latest_result,
    start_job,
    with_spare_worker,
)
from gridstride.pages.widgets.results import (
    show_launch_charts,
    show_launch_tables,
    show_previous_result,
    show_saved_run,
)
from gridstride.pages.widgets.sweep import show_partial_sweep, show_sweep
from gridstride.pages.widgets.verdict import VerdictCard
from gridstride.pages.widgets.visitor import current_user


def tuning_section(
    key: str,
    request: Request,
    sizes: RuleSizes | None,
    device: DeviceSpec,
    should_start: bool,
    card: VerdictCard | None = None,
) -> str:
    """Start the job if `should_start` is set, and show its progress or result.

    With `sizes`, the job builds a dispatch rule. The result's verdict is shown in `card`, or else
    in a new card above the charts. Return the result's finding, or "" if there is no result yet.
    """
    store = current_user().store
    inputs = (request, sizes)
    if should_start:
        work: JobFunction
        if sizes:
            work = partial(dispatch_and_save, request, sizes, device, store, "")
        else:
            work = partial(measure_and_save, request, store, "")
        title = _job_title(request, sizes, device)
        start_job(key, with_spare_worker(request.device, work), inputs, title)
    result = job_result(key, inputs, show_partial_sweep)
    if not result:
        return ""
    card = card or VerdictCard(key="measured")
    if sizes:
        rule, saved_run = result
        card.show(run_verdict(rule))
        show_dispatch_rule(rule, saved_run)
        return run_finding(rule)
    card.show(run_verdict(result.run))
    if isinstance(result.run, LaunchRun):
        show_launch_charts(result.run)
        show_launch_tables(result.run)
    else:
        show_sweep(result.run, result.id, actions=card.actions)
    show_saved_run(result)
    return run_finding(result.run)


def show_previous_tuning(key: str) -> None:
    """Show the job's previous result, which no longer matches the controls."""
    latest = latest_result(key)
    # The result of a dispatch job is a pair: the rule and its saved run.
    saved = latest[1] if isinstance(latest, tuple) else latest
    if isinstance(saved, SavedRun):
        show_previous_result("Previous result (the controls have changed since)", saved)


def _job_title(request: Request, sizes: RuleSizes | None, device: DeviceSpec) -> str:
    if request.goal == "launch":
        return "Launching your kernel."
    return f"Measuring {describe_forecast(request, device, sizes)}"
