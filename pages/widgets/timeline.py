"""Block timelines for two choices, side by side, on request."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

from explore.devices import installed_gpu, why_not
from explore.plots.timeline import timeline_figure
from explore.tracing import timeline_caption, trace_choices
from kernels.op import Choice
from kernels.timeline import Timeline
from kernels.workload import Workload
from pages.widgets.display import chart, plain
from pages.widgets.jobs import is_running, job_result, start_job


def timeline_section(
    key: str, workload: Workload, choices: Mapping[str, Choice], cold: bool
) -> None:
    """`workload` is one call. The first two choices are picked to begin with."""
    st.markdown("**Block timeline**")
    gpu = installed_gpu()
    if not gpu:
        what = "A traced launch shows each block's SM, start and end, and takes a GPU."
        st.caption(plain(f"{what} {why_not('gpu')}"))
        return
    pick, button = st.columns([3, 1], vertical_alignment="bottom")
    names = pick.multiselect(
        f"Trace on the {gpu.name}",
        list(choices),
        list(choices)[:2],
        max_selections=2,
        help="A separate launch records each block's SM, start and end. It is never the timed one.",
    )
    asked = (workload, {name: choices[name] for name in names}, cold)
    if button.button(
        "Trace", key=f"{key}.start", width="stretch", disabled=not names or is_running(key)
    ):
        start_job(key, partial(trace_choices, *asked), asked)
    if timelines := job_result(key, asked):
        show_timelines(timelines, gpu.name)


def show_timelines(timelines: Mapping[str, Timeline | str], device: str) -> None:
    durations = [each.duration_us for each in timelines.values() if isinstance(each, Timeline)]
    for place, (name, timeline) in zip(st.columns(len(timelines)), timelines.items(), strict=True):
        with place:
            if isinstance(timeline, str):
                st.info(plain(f"`{name}` has no timeline. {timeline}"))
                continue
            plot = timeline_figure(timeline, device, max(durations))
            chart(plot, f"timeline-{name}", name, timeline_caption(timeline))
