"""Launching and tuning the workbench's kernel on this machine's GPU."""

from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st

from gridstride.explore.model.forecast import describe_forecast
from gridstride.explore.reading.documents import MAX_BYTES
from gridstride.explore.report.version_comparison import (
    DEFAULT_ALLOWED_SLOWDOWN,
    judge_versions,
    parse_earlier_version,
    with_earlier_version,
)
from gridstride.explore.request.request import Request
from gridstride.explore.request.source_request import source_launch_request, source_tuning_request
from gridstride.explore.search.sizes import RuleSizes
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.pages.widgets.device import TimingOptions, timing_controls
from gridstride.pages.widgets.dispatch import sizes_control
from gridstride.pages.widgets.display import show_captions, show_finding
from gridstride.pages.widgets.jobs import is_running, latest_result
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.tuning import show_previous_tuning, tuning_section
from gridstride.pages.widgets.uploads import ParsedUpload, upload_control

JOB = "custom.job"
IS_SINGLE_LAUNCH = "custom.launching"  # True after Launch is pressed, False after Tune.
_LATENCIES = "workbench.latencies"
_MAX_LATENCIES = 20


@dataclass(frozen=True)
class MeasuringOptions:
    """The settings that only a measurement uses."""

    timing: TimingOptions
    read_sizes: Callable[[Request], RuleSizes | None]
    earlier: ParsedUpload[bytes] | None

    def check(self, description: KernelDescription, gpu: GpuSpec) -> None:
        """Raise InputError if the kernel could not be tuned with these settings."""
        self.read_sizes(source_tuning_request(description, gpu))
        self.with_earlier_version(description)

    def with_earlier_version(self, description: KernelDescription) -> KernelDescription:
        if not self.earlier:
            return description
        earlier = parse_earlier_version(self.earlier.read(), self.earlier.name, description)
        return with_earlier_version(description, earlier)


def measuring_controls(tuning_place: st.delta_generator.DeltaGenerator) -> MeasuringOptions:
    """Draw the timing controls in `tuning_place`, and the uploader for an earlier version here."""
    with st.expander("Compare with an earlier version"):
        help_text = (
            "Upload an earlier version of this kernel as a source file, a description file or a "
            "saved run. When you press Launch, gridstride times both versions, taking turns "
            "between them."
        )
        earlier = upload_control("Earlier version", "custom.earlier", bytes, MAX_BYTES, help_text)
    sizes_place, cache_place, limit_place = tuning_place.columns([2, 1, 1])
    with sizes_place:
        read_sizes = sizes_control("custom.sizes", "n = 2^12..2^24")
    timing = timing_controls(cache_place, limit_place, on_cpu=False)
    return MeasuringOptions(timing, read_sizes, earlier)


def show_measurement(
    description: KernelDescription, options: MeasuringOptions, gpu: GpuSpec, should_start: bool
) -> None:
    """Start a launch or a search if `should_start` is set, and show its progress or result."""
    preserve_keys(IS_SINGLE_LAUNCH, _LATENCIES)
    timing = options.timing
    is_launch = st.session_state.get(IS_SINGLE_LAUNCH, False)
    sizes = None
    if is_launch:
        request = source_launch_request(
            options.with_earlier_version(description),
            gpu,
            sampling=SamplingOptions(timing.cold),
            time_limit=timing.time_limit,
        )
    else:
        request = source_tuning_request(description, gpu, timing.cold, timing.time_limit)
        sizes = options.read_sizes(request)
    comparison_place = st.container()
    if not tuning_section(JOB, request, sizes, gpu, should_start):
        if not is_running(JOB):
            forecast = "" if is_launch else describe_forecast(request, gpu, sizes)
            show_captions([f"Press Launch to time this kernel on the {gpu.name}.", forecast])
            show_previous_tuning(JOB)
        return
    if is_launch:
        run = latest_result(JOB).run
        point = run.totals[run.chosen]
        _remember_latency(description, timing, point.latency_us if point.status == "ok" else None)
        if request.also:
            finding = judge_versions(run, DEFAULT_ALLOWED_SLOWDOWN).finding
            show_finding(finding, "versions", comparison_place)


def _remember_latency(
    description: KernelDescription, timing: TimingOptions, latency: Interval | None
) -> None:
    launch = description, timing.cold
    others = [item for item in st.session_state.get(_LATENCIES, []) if item[0] != launch]
    st.session_state[_LATENCIES] = [*others[-_MAX_LATENCIES:], (launch, latency)]


def measured_latency(
    description: KernelDescription | None, options: MeasuringOptions | None
) -> Interval | None:
    """Return the latency that this tab last measured for exactly this launch, if it was correct."""
    for launch, latency in st.session_state.get(_LATENCIES, []) if options else ():
        if options and launch == (description, options.timing.cold):
            measured: Interval | None = latency
            return measured
    return None
