"""The details of one kernel on the Audit page: its findings, charts and links to other pages.

A site is a group of the kernel's launches that share a launch configuration and a caller.
"""

import streamlit as st

from gridstride.explore.audit.analysis import AuditedKernel
from gridstride.explore.audit.inputs import regrid_script_for_caller, workload_for_caller
from gridstride.explore.audit.rules import CAUSE_LABELS, LaunchSite
from gridstride.explore.report.audit_text import (
    caller_fields,
    describe_finding,
    format_launch_resources,
    format_profiled_launch,
)
from gridstride.explore.report.plots.limits import last_waves_figure
from gridstride.explore.report.plots.waves import occupancy_figure
from gridstride.kernels.errors import replace_unprintable
from gridstride.kernels.ops.op import KernelChoice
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
            show_chart(
                occupancy_figure(prediction.occupancy),
                "occupancy",
                "Occupancy",
                prediction.occupancy.summary,
            )
    st.markdown(
        "**Regrid this call.** To time the same call with other grid sizes, run this code on a GPU."
    )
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
    """Draw the buttons that open this site's launch on other pages."""
    gpu = _linkable_gpu(site.gpu)
    with st.container(horizontal=True):
        if site.probe and site.gpu and st.button("Open in Launch limits"):
            open_in_limits(site.probe, gpu)
        if workload := workload_for_caller(site.caller, site.launch.name):
            for page in ("explore", "tune"):
                if st.button(f"Open in {page.capitalize()}"):
                    open_in_page(page, workload, KernelChoice("after"), gpu)


def _linkable_gpu(gpu: GpuSpec | None) -> GpuSpec:
    """Return a GPU that a link can name. An unlisted GPU is named by its compute capability."""
    gpu = gpu or GPUS[DEFAULT_GPU]
    return GPUS.get(canonical_gpu_name(gpu)) or find_gpu(f"sm_{gpu.architecture}", gpu.sms)
