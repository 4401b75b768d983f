"""The Tune page: search or sweep an op's configurations, and get code for the best one.

Results are measured if the selected device is in this machine, and estimated otherwise.
"""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.execution.devices import device_kind_of, unavailable_reason
from gridstride.explore.model.calibration import Calibration
from gridstride.explore.model.estimate import no_estimates_message
from gridstride.explore.model.forecast import describe_forecast
from gridstride.explore.model.replay import make_estimating_search, replay_search
from gridstride.explore.report.sweep_tables import mix_notes, mix_table
from gridstride.explore.report.verdict import Verdict
from gridstride.explore.report.verdicts.profiled_call import with_profiled_time
from gridstride.explore.report.verdicts.run import run_verdict
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.explore.search.sizes import RuleSizes, make_dispatch_rule
from gridstride.explore.workloads.mix import Case
from gridstride.kernels.errors import DeviceError
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.planning.specs import DeviceSpec, GpuSpec, require_gpu
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.pages.widgets.axes import search_space_controls, sweep_axis_controls
from gridstride.pages.widgets.device import (
    device_control,
    local_device_kind,
    no_gpu_note,
    timing_controls,
    use_local_device,
)
from gridstride.pages.widgets.dispatch import budget_control, show_dispatch_rule, sizes_control
from gridstride.pages.widgets.display import show_captions
from gridstride.pages.widgets.jobs import (
    auto_job_result,
    is_running,
    job_title,
)
from gridstride.pages.widgets.knobs import knob_controls, preset_control
from gridstride.pages.widgets.library_calls import show_library_calls
from gridstride.pages.widgets.links import bind_to_url, one_of
from gridstride.pages.widgets.mix import mix_controls
from gridstride.pages.widgets.page import show_page
from gridstride.pages.widgets.profiled_time import linked_profiled_us
from gridstride.pages.widgets.report import show_table
from gridstride.pages.widgets.results import run_link
from gridstride.pages.widgets.sweep import show_sweep
from gridstride.pages.widgets.tuning import show_previous_tuning, tuning_section
from gridstride.pages.widgets.verdict import VerdictCard
from gridstride.pages.widgets.visitor import current_user

JOB = "tune.job"
GOALS = {"best": "Find the best", "sweep": "Sweep", "library": "Library calls"}


def tune_page(headline: DeltaGenerator) -> None:
    """Build a request from the controls, and show its measured or estimated result."""
    card = VerdictCard(headline)
    device_place, preset_place, goal_place = st.columns([2.35, 3.9, 3.75])
    device = device_control(device_place)
    goal = goal_place.segmented_control(
        "Goal",
        list(GOALS),
        default="best",
        format_func=GOALS.__getitem__,
        required=True,
        width="stretch",
        help=(
            "**Find the best** searches all of the kernel's knobs. **Sweep** measures every "
            "listed value of one or two parameters. **Library calls** tries other grid sizes for "
            "PyTorch and CuPy kernels."
        ),
        **bind_to_url("goal", "tune.goal", "best", one_of(GOALS)),
    )
    if goal == "library":
        return show_library_calls(device, card, preset_place)
    axes_place = st.container()
    with st.container(key="more-controls").expander("Starting knobs, search space and timing"):
        places = dict(
            zip(("grid_cap", "block", "grain", "vector_bytes"), st.columns(4), strict=True)
        )
        space_place = st.container()
        places["kernel"], cache_place, limit_place, budget_place = st.columns(4)
        read_budget = budget_control(budget_place, "tune.budget") if goal != "sweep" else None
    device_kind = device_kind_of(device)
    timing = timing_controls(cache_place, limit_place, device_kind == "cpu")
    with st.sidebar:
        mix, objective = mix_controls()
        read_sizes = sizes_control("tune.sizes", "2^12..2^24")
    op = built_in_op(mix.op)
    preset = preset_control(preset_place, op, device)
    displayed_case = Case(mix.heaviest) if len(mix.cases) > 1 else mix.cases[0]
    config = knob_controls(displayed_case.workload, preset, device, places)
    budget = read_budget() if read_budget else None
    if goal == "sweep":
        with axes_place:
            axes = sweep_axis_controls(mix, config, device)
    else:
        with space_place:
            axes = search_space_controls(mix, config, device, bool(budget))
    request = Request(
        mix=mix,
        choice=config,
        device=device_kind or "gpu",
        axes=axes,
        goal="sweep" if goal == "sweep" else "best",
        objective=objective,
        sampling=SamplingOptions(timing.cold),
        time_limit=timing.time_limit,
        budget=budget,
    )
    profiled_us = linked_profiled_us(mix, device)
    if profiled_us and not request.workload_axes:
        card.adjust = partial(with_profiled_time, profiled_us=profiled_us)
    request.check(device)
    show_captions([" ".join(mix_notes(mix))])
    if device_kind:
        show_measured(request, read_sizes(request), device, card)
    else:
        show_estimated(request, read_sizes(request), require_gpu(device), card)
    if len(mix.cases) > 1:
        with st.expander(f"The mix: {len(mix.cases):,} workloads"):
            show_table(mix_table(mix), with_title=False)
    return None


def show_measured(
    request: Request, sizes: RuleSizes | None, device: DeviceSpec, card: VerdictCard
) -> None:
    """Draw the start button, and show the job's forecast, progress or result."""
    if obstacle := unavailable_reason(request.device):
        raise DeviceError(obstacle)
    label = "Tune" if request.goal == "best" else "Measure"
    start = card.actions.button(label, "tune.start", type="primary", disabled=is_running(JOB))
    if tuning_section(JOB, request, sizes, device, start, card):
        return
    if is_running(JOB):
        card.show(Verdict.from_finding("neutral", job_title(JOB)))
        return
    ready = f"Ready to measure {describe_forecast(request, device, sizes)}"
    method = (
        "Every configuration's output is checked before the configuration is timed. Each result "
        "appears as soon as it is measured."
    )
    card.show(Verdict.from_finding("neutral", ready).with_details(method))
    show_previous_tuning(JOB)


def show_estimated(
    request: Request, sizes: RuleSizes | None, gpu: GpuSpec, card: VerdictCard
) -> None:
    """Estimate the request's result in the background, for a GPU that is not installed."""
    if not unavailable_reason(local_device_kind()):
        help_text = (
            "Select this machine's GPU or CPU as the device. This button does not start a "
            "measurement."
        )
        label = f"Use the {local_device_kind().upper()}"
        card.actions.button(label, on_click=use_local_device, help=help_text)
    library = current_user().library
    if not (calibration := library.calibration(gpu, request.mix.op)):
        return card.show(Verdict.from_finding("unknown", no_estimates_message(gpu)))
    if sizes:
        return show_estimated_rule(request, sizes, gpu, calibration, card)
    work = partial(replay_search, request, calibration, library.recorded_latency)
    title = f"Estimating for the {gpu.name}."
    sweep: SweepRun | None = auto_job_result(
        "tune.estimate", work, (request, gpu), title, is_estimate=True
    )
    if sweep:
        card.show(run_verdict(sweep).with_details(no_gpu_note()))
        show_sweep(sweep, str(id(sweep)), actions=card.actions)
    else:
        status = "Estimating" if is_running("tune.estimate") else "Nothing was estimated"
        card.show(Verdict("neutral", f"{status} for the {gpu.name}."))
    first_case, *other_cases = request.mix.cases
    if not other_cases and (recorded_id := library.sweep_id(first_case.workload, gpu)):
        run_link("Open this workload's recorded sweep", recorded_id)
    return None


def show_estimated_rule(
    request: Request,
    sizes: RuleSizes,
    gpu: GpuSpec,
    calibration: Calibration,
    card: VerdictCard,
) -> None:
    """Estimate and show a dispatch rule, which picks a configuration for each range of sizes."""
    work = partial(
        make_dispatch_rule, request, sizes, gpu, answer=make_estimating_search(calibration)
    )
    title = f"Estimating a dispatch rule for the {gpu.name}."
    rule = auto_job_result(
        "tune.estimated_rule", work, (request, sizes, gpu), title, is_estimate=True
    )
    if rule:
        card.show(run_verdict(rule).with_details(no_gpu_note()))
        show_dispatch_rule(rule)
    else:
        is_estimating = is_running("tune.estimated_rule")
        status = "Estimating a rule" if is_estimating else "No rule was estimated"
        card.show(Verdict("neutral", f"{status} for the {gpu.name}."))


show_page("tune", tune_page)
