"""The Explore page: choose an op and a configuration, see its plan, launch it and read the result.

A plan is the set of launches that a configuration would make, and it needs no GPU. For a GPU that
is not installed, the page shows estimates and recorded runs in place of measurements.
"""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.execution.devices import device_kind_of, unavailable_reason
from gridstride.explore.execution.worker.messages import DeviceKind
from gridstride.explore.model.estimate import Estimate
from gridstride.explore.report.findings import preset_refusals
from gridstride.explore.report.plan_text import (
    summarize_plan_totals,
    summarize_workload,
)
from gridstride.explore.report.verdicts.plan import plan_verdict
from gridstride.explore.report.verdicts.run import run_verdict
from gridstride.explore.request.request import CUSTOM_CONFIG_NAME, Request
from gridstride.explore.runs.autosave import SavedRun, measure_and_save
from gridstride.explore.runs.library import imported_calibration
from gridstride.explore.runs.records.launch_run import LaunchRun, as_launch
from gridstride.explore.search.tracing import choices_to_compare
from gridstride.explore.workloads.plans import (
    WorkloadPlans,
    matching_preset,
    plan_presets,
    plan_workload,
)
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import KernelChoice, Op, PresetName
from gridstride.kernels.planning.specs import DeviceSpec, GpuSpec
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.units import format_dimensions
from gridstride.kernels.workload import Workload
from gridstride.pages.widgets.device import (
    device_control,
    local_device_kind,
    no_gpu_note,
    timing_controls,
    use_local_device,
)
from gridstride.pages.widgets.display import escape_markdown, show_captions
from gridstride.pages.widgets.jobs import (
    is_running,
    job_result,
    latest_result,
    start_job,
    with_spare_worker,
)
from gridstride.pages.widgets.knobs import copy_config_to_cpu, knob_controls, preset_control
from gridstride.pages.widgets.links import linked_select
from gridstride.pages.widgets.open_in_workbench import workbench_button
from gridstride.pages.widgets.page import show_page
from gridstride.pages.widgets.page_switching import open_in_page
from gridstride.pages.widgets.plan_charts import show_plan_charts, show_plan_details
from gridstride.pages.widgets.results import (
    estimate_latencies,
    show_estimates,
    show_launch_charts,
    show_launch_tables,
    show_previous_result,
    show_saved_run,
)
from gridstride.pages.widgets.timeline import timeline_section
from gridstride.pages.widgets.verdict import VerdictCard
from gridstride.pages.widgets.visitor import current_user
from gridstride.pages.widgets.workload import workload_controls

# A workload, its plans for the chosen configuration, and each preset's plans or error.
PlanCacheEntry = tuple[Workload, WorkloadPlans, dict[PresetName, WorkloadPlans | InputError]]

# Keys in the session state.
JOB = "explore.job"
PLAN_CACHE = "explore.planned"
LAUNCH_PENDING = "explore.launch"


def explore_page(headline: DeltaGenerator) -> None:
    """Draw the controls, start a launch if one was requested, and show the plan and results."""
    card = VerdictCard(headline)
    device_place, preset_place, cap_place, grain_place = st.columns([2.25, 3.75, 1.9, 1.9])
    with st.container(key="more-controls").expander("Kernel, block size, vector width and timing"):
        knob_places = dict(zip(("kernel", "block", "vector_bytes"), st.columns(3), strict=True))
        cache_place, limit_place, _ = st.columns(3)
        knob_places |= {"grid_cap": cap_place, "grain": grain_place, "notes": st.container()}
    notes = st.container()

    device = device_control(device_place)
    device_kind = device_kind_of(device)
    timing = timing_controls(cache_place, limit_place, device_kind == "cpu")
    with st.sidebar:
        workload = workload_controls()
    op = built_in_op(workload.op)
    preset = preset_control(preset_place, op, device)
    config = knob_controls(workload, preset, device, knob_places)
    workload, plans, presets = cached_plans(workload, config, device)
    config_name = matching_preset(plans, presets, preset) or CUSTOM_CONFIG_NAME

    sampling = SamplingOptions(timing.cold)
    request = device_kind and Request.launch(
        workload, config, device_kind, sampling=sampling, time_limit=timing.time_limit
    )
    if card.actions.button("Tune this", help="Search for this workload's best configuration."):
        open_in_page("tune", workload, config, device)
    if launch_button(card.actions, device_kind, op, config) and request:
        work = partial(measure_and_save, request, current_user().store, "")
        title = f"Launching {op.name} in {workload.dtype}: {summarize_workload(workload)}"
        start_job(JOB, with_spare_worker(request.device, work), request, title)
    with notes:
        show_captions([" ".join(preset_refusals(presets, config_name))])
        if device_kind and (obstacle := unavailable_reason(device_kind)):
            st.warning(escape_markdown(obstacle))
        saved_run: SavedRun | None = job_result(JOB, request)

    run: LaunchRun | None = None
    if saved_run:
        run = as_launch(saved_run.run)
        show_launch_charts(run)
    elif timing.cold and not device_kind:
        run = current_user().library.find_preset_launch(workload, config_name, device)
    plan = plans.per_call[call_control(workload, plans)]
    estimates: dict[str, Estimate] = {}
    estimate_problem = ""
    if isinstance(device, GpuSpec):
        preset_plans = {str(name): preset_plan for name, preset_plan in presets.items()}
        estimates, estimate_problem = estimate_latencies(
            op.name, config_name, plans, preset_plans, run
        )
    if run:
        verdict = run_verdict(run)
    else:
        calibration = imported_calibration(current_user().store, device, op.name)
        verdict = plan_verdict(plan, calibration, config_name, estimates)
    card.show(verdict.with_details(no_gpu_note() if isinstance(device, GpuSpec) else ""))
    if plan.rejection_reason not in f"{verdict.headline} {verdict.advice}":
        notes.error(escape_markdown(plan.rejection_reason))
    with show_plan_charts(plan):
        if estimates:
            show_estimates(config_name, estimates)
        show_captions([estimate_problem])
    if run and not saved_run:
        show_launch_charts(run)
    show_run_tables(run, saved_run)
    if isinstance(device, GpuSpec):
        one_call = workload.with_only_call(plan.call)
        choices = choices_to_compare(op, config_name, config)
        with_timelines = current_user().library.find_launch(one_call, device)
        timelines = timeline_section(
            "explore.trace", one_call, choices, timing.cold, with_timelines
        )
        if saved_run and plan.call is workload.largest_call:
            saved_run.add_timelines(timelines)
    workbench_button(plan)
    show_plan_details(plan)


def cached_plans(workload: Workload, config: KernelChoice, device: DeviceSpec) -> PlanCacheEntry:
    """Plan the workload, reusing the previous rerun's plans if the inputs are the same.

    Plans for the installed GPU are never reused, because a launch can correct the register count
    that they are based on.
    """
    inputs = (workload, workload.drawn_from, config, device)
    cached_inputs, _ = st.session_state.get(PLAN_CACHE, (None, None))
    if device_kind_of(device) == "gpu" or cached_inputs != inputs:
        plans = plan_workload(workload, config, device)
        presets = plan_presets(workload, device)
        st.session_state[PLAN_CACHE] = inputs, (workload, plans, presets)
    result: PlanCacheEntry = st.session_state[PLAN_CACHE][1]
    return result


def launch_button(
    place: DeltaGenerator, device_kind: DeviceKind | None, op: Op, config: KernelChoice
) -> bool:
    """Draw the Launch button, and return whether to launch in this rerun.

    `device_kind` is None if the selected GPU is not installed. The button then switches to this
    machine's own device and launches there.
    """

    def switch_to_local_device() -> None:
        use_local_device()
        copy_config_to_cpu(op, config)
        st.session_state[LAUNCH_PENDING] = True

    if obstacle := unavailable_reason(device_kind or local_device_kind()):
        place.caption("This machine cannot launch kernels.", help=escape_markdown(obstacle))
        return False
    pressed = place.button(
        "Launch" if device_kind else f"Launch on the {local_device_kind().upper()}",
        key="explore.start",
        type="primary",
        disabled=is_running(JOB),
        on_click=None if device_kind else switch_to_local_device,
        help=(
            "Launch this configuration and check its output. Then compare its latency with the "
            "presets and with libraries such as PyTorch."
        ),
    )
    return bool(st.session_state.pop(LAUNCH_PENDING, False) or pressed)


def call_control(workload: Workload, plans: WorkloadPlans) -> int:
    """Let the user pick which of the workload's calls to draw, and return its index."""
    if len(plans.per_call) == 1:
        return 0
    row = st.container(horizontal=True, vertical_alignment="center", key="inline-labels")
    number = linked_select(
        row,
        "Call to draw",
        "call",
        f"call.{hash(workload.shapes)}.{plans.representative_index}",
        range(1, len(plans.per_call) + 1),
        plans.representative_index + 1,
        format_func=lambda number: f"{number}: {format_dimensions(workload.shapes[number - 1])}",
        help=(
            "The workload calls the op several times. Choose which call the charts show. The "
            "default is the largest call."
        ),
        width=330,
    )
    row.caption(summarize_plan_totals(plans), width="stretch")
    return number - 1


def show_run_tables(run: LaunchRun | None, saved_run: SavedRun | None) -> None:
    """Show the run's tables and its link, or the last launch if the controls have changed since."""
    if run:
        show_launch_tables(run)
    if saved_run:
        show_saved_run(saved_run)
    elif (latest := latest_result(JOB)) and not is_running(JOB):
        show_previous_result("Previous launch (the controls have changed since)", latest)


show_page("explore", explore_page)
