"""Printing launch plans and runs."""

from collections.abc import Mapping

from gridstride.explore.commands.terminal.output import (
    print_json,
    print_text,
    print_truncated_table,
)
from gridstride.explore.commands.terminal.report import print_report
from gridstride.explore.model.calibration import Calibration
from gridstride.explore.report.findings import plan_finding
from gridstride.explore.report.json_output import launch_json, sweep_json
from gridstride.explore.report.plan_text import (
    format_kernel_and_knobs,
    launch_rows,
    summarize_plan_totals,
)
from gridstride.explore.report.run_report import run_report
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.run import Run
from gridstride.explore.search.tracing import timeline_caption
from gridstride.explore.workloads.plans import WorkloadPlans
from gridstride.kernels.runtime.timeline import Timeline
from gridstride.kernels.units import format_dimensions


def print_plans(plans: WorkloadPlans, calibration: Calibration | None) -> None:
    """Print the launches of a workload's most informative call, and totals if it has several."""
    plan = plans.per_call[plans.representative_index]
    if len(plans.per_call) > 1:
        call_number = plans.representative_index + 1
        shape = format_dimensions(plan.call.shapes[0])
        print_text(
            f"{summarize_plan_totals(plans)} The plan below is for call {call_number:,}, which "
            f"has shape {shape}."
        )
    print_text(plan_finding(plan, calibration))
    print_text(f"Planned for {plan.device.name}: {format_kernel_and_knobs(plan)}.")
    print_truncated_table(launch_rows(plan), len(plan.launches), "launches")


def print_run(
    run: Run,
    timelines: Mapping[str, Timeline | str],
    as_json: bool,
    extra_json: Mapping[str, object],
) -> None:
    """Print a run as a report or as JSON.

    A timeline that could not be traced is given as a string that says why. The keys of
    `extra_json` are added to the JSON object.
    """
    if as_json:
        print_json({**_run_json(run, timelines), **extra_json})
        return
    print_report(run_report(run))
    for name, timeline in timelines.items():
        caption = timeline if isinstance(timeline, str) else timeline_caption(timeline)
        print_text(f"Timeline of {name}: {caption}")


def _run_json(run: Run, timelines: Mapping[str, Timeline | str]) -> dict[str, object]:
    if isinstance(run, LaunchRun):
        return launch_json(run, timelines)
    if isinstance(run, RuleRun):
        # This import is slow, because it loads every code generator.
        from gridstride.explore.report.dispatch_code import rule_as_json

        return {**sweep_json(run, True), **rule_as_json(run)}
    return sweep_json(run, True)
