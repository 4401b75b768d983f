"""The details of one kernel on the Audit page: its findings, charts and links to other pages.

A site is a group of the kernel's launches that share a launch configuration and a caller.
"""

from functools import partial

import streamlit as st

from gridstride.explore.audit.analysis import AuditedKernel
from gridstride.explore.audit.built_in_call import BuiltInCall, built_in_call_for, estimate_tuned_us
from gridstride.explore.audit.inputs import regrid_script_for_caller
from gridstride.explore.audit.rules import CAUSE_LABELS, LaunchSite
from gridstride.explore.report.audit_text import (
    caller_fields,
    describe_finding,
    format_launch_resources,
    format_profiled_launch,
)
from gridstride.explore.report.plots.limits import last_waves_figure
from gridstride.explore.report.plots.waves import occupancy_caption, occupancy_figure
from gridstride.explore.report.verdicts.profiled_call import describe_built_in_call, tuning_outlook
from gridstride.kernels.errors import replace_unprintable
from gridstride.kernels.planning.specs import (
    DEFAULT_GPU,
    GPUS,
    GpuSpec,
    canonical_gpu_name,
    find_gpu,
)
from gridstride.kernels.units import count_noun, format_latency
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown, show_captions
from gridstride.pages.widgets.page_switching import open_in_limits, open_in_page
from gridstride.pages.widgets.profiled_time import PROFILED_TIME_PARAMETER
from gridstride.pages.widgets.visitor import current_user

_ESTIMATE_KEY = "audit.tuned_estimate"
_MAX_SITES = 50
_MAX_NAME_CHARS = 5000


def show_kernel_details(kernel: AuditedKernel) -> None:
    """Show a kernel's findings, and the charts and code for the site that the user selects."""
    for finding in kernel.findings:
        first_sentence, _, rest = describe_finding(finding).partition(". ")
        st.markdown(f"**{escape_markdown(first_sentence)}.** {escape_markdown(rest)}")
    if not kernel.findings:
        st.markdown(
            "The audit found no problem with this kernel. In the summary, its time is listed "
            f"under “{CAUSE_LABELS[kernel.main_cause]}”."
        )
    site = _site_control(kernel)
    details = [format_launch_resources(site.launch), *caller_fields(site).values()]
    show_captions([" · ".join(filter(None, details))])
    _show_page_buttons(site)
    prediction = site.prediction
    if prediction and prediction.ok:
        left, right = st.columns(2, gap="medium")
        with left:
            show_chart(
                last_waves_figure(prediction), "waves", "The last waves", prediction.waves_summary
            )
        with right:
            caption = occupancy_caption(prediction.occupancy, prediction.probe.resources.registers)
            show_chart(occupancy_figure(prediction.occupancy), "occupancy", "Occupancy", caption)
    if site.suits_regrid:
        st.markdown("**Regrid this call.** To time it with other grid sizes, run this on a GPU.")
        st.code(regrid_script_for_caller(site.caller, kernel.name), "python", height="content")
    with st.expander("Full kernel name"):
        st.code(replace_unprintable(kernel.name[:_MAX_NAME_CHARS]), None, wrap_lines=True)


def _site_control(kernel: AuditedKernel) -> LaunchSite:
    """Let the user pick one of the kernel's sites. Sites that have findings are listed first."""
    flagged_sites = [finding.site for finding in kernel.findings]
    sites = list(dict.fromkeys([*flagged_sites, *kernel.sites[:_MAX_SITES]]))
    if len(sites) == 1:
        return sites[0]
    selected = st.selectbox(
        f"Launch ({len(kernel.sites):,} distinct launches)",
        range(len(sites)),
        format_func=lambda index: _site_label(sites[index], index),
        key=f"audit.site.{id(kernel)}",
    )
    return sites[selected]


def _site_label(site: LaunchSite, index: int) -> str:
    mean_latency = format_latency(site.total_us / site.launches)
    timing = f"{count_noun(site.launches, 'launch')} of {mean_latency}"
    parts = [format_profiled_launch(site.launch), timing, caller_fields(site)["shapes"]]
    return f"{index + 1}. {' · '.join(filter(None, parts))}"


def _show_page_buttons(site: LaunchSite) -> None:
    """Draw the buttons that open this site's launch on other pages, and say what they open."""
    gpu = _linkable_gpu(site.gpu)
    call = built_in_call_for(site)
    can_tune = False
    if call:
        can_tune, outlook = tuning_outlook(call, partial(_tuned_us, site, call))
        st.markdown(escape_markdown(f"{describe_built_in_call(call)} {outlook}"))
    with st.container(horizontal=True):
        if call and can_tune and st.button("Open in Tune", type="primary"):
            profiled_time = {PROFILED_TIME_PARAMETER: f"{call.profiled_us:g}"}
            open_in_page("tune", call.workload, call.choice, gpu, **profiled_time)
        if call and st.button("Open in Explore"):
            open_in_page("explore", call.workload, call.choice, gpu)
        if site.probe and site.gpu and st.button("Open in Launch limits"):
            open_in_limits(site.probe, gpu)


def _tuned_us(site: LaunchSite, call: BuiltInCall) -> float | None:
    """Estimate the tuned built-in op's latency on the profiled GPU. The last result is cached."""
    if not site.gpu:
        return None
    gpu = _linkable_gpu(site.gpu)
    inputs, cached_us = st.session_state.get(_ESTIMATE_KEY, (None, None))
    tuned_us: float | None = cached_us
    if inputs != (call, gpu):
        with st.spinner("Estimating what tuning could save"):
            tuned_us = estimate_tuned_us(call, gpu, current_user().library)
        st.session_state[_ESTIMATE_KEY] = (call, gpu), tuned_us
    return tuned_us


def _linkable_gpu(gpu: GpuSpec | None) -> GpuSpec:
    """Return a GPU that a link can name. An unlisted GPU is named by its compute capability."""
    gpu = gpu or GPUS[DEFAULT_GPU]
    return GPUS.get(canonical_gpu_name(gpu)) or find_gpu(f"sm_{gpu.architecture}", gpu.sms)
