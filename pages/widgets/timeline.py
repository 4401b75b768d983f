"""Block timelines of up to two configurations, side by side.

A timeline shows which SM ran each block, and when. It is traced on request or read from a run.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from gridstride.explore.execution.devices import installed_gpu
from gridstride.explore.formatting import format_provenance
from gridstride.explore.report.plots.timeline import timeline_figure
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.search.tracing import timeline_caption, trace_choices
from gridstride.kernels.ops.op import KernelChoice, name_in_sentence
from gridstride.kernels.runtime.timeline import Timeline
from gridstride.kernels.workload import Workload
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown
from gridstride.pages.widgets.jobs import is_running, job_result, start_job


def timeline_section(
    key: str,
    workload: Workload,
    configs: Mapping[str, KernelChoice],
    cold: bool,
    recorded: LaunchRun | None,
) -> dict[str, Timeline | str]:
    """Let the user trace a single-call workload, or show recorded timelines if there is no GPU.

    Return the newly traced timelines by name. A string in place of one says why there is none.
    """
    st.markdown("**Block timeline**")
    if not (gpu := installed_gpu()):
        if recorded and recorded.timelines:
            show_saved_timelines(recorded, list(configs))
        else:
            st.caption(
                "No timeline has been recorded for these shapes. A timeline shows which SM runs "
                "each block and when, and recording one needs a GPU."
            )
        return {}
    select_place, button_place = st.columns([3, 1], vertical_alignment="bottom")
    names = _select_timelines(select_place, f"Trace on the {gpu.name}", list(configs))
    inputs = (workload, {name: configs[name] for name in names}, cold)
    if button_place.button(
        "Trace", key=f"{key}.start", width="stretch", disabled=not names or is_running(key)
    ):
        title = f"Tracing {' and '.join(names)}."
        start_job(key, partial(trace_choices, *inputs), inputs, title, saves_runs=False)
    timelines: dict[str, Timeline | str] = job_result(key, inputs) or {}
    _show_timelines(timelines, format_provenance("measured", gpu.name))
    return timelines


def show_saved_timelines(run: LaunchRun, preferred_names: list[str]) -> None:
    """Show up to two of a run's saved timelines, offering `preferred_names` first."""
    options = [
        name for name in dict.fromkeys([*preferred_names, *run.timelines]) if name in run.timelines
    ]
    names = _select_timelines(st, "Timelines to show", options) if len(options) > 2 else options
    _show_timelines({name: run.timelines[name] for name in names}, run.provenance)


def _select_timelines(place: Any, label: str, options: list[str]) -> list[str]:
    help_text = (
        "gridstride launches the kernel once more, to record which SM runs each block and when. "
        "This extra launch does not affect the reported latency."
    )
    names: list[str] = place.multiselect(
        label, options, options[:2], max_selections=2, help=help_text
    )
    return names


def _show_timelines(timelines: Mapping[str, Timeline | str], source: str) -> None:
    """Draw timelines side by side on the same time scale. `source` says where they came from."""
    durations = [
        timeline.duration_us for timeline in timelines.values() if isinstance(timeline, Timeline)
    ]
    places = st.columns(len(timelines)) if timelines else []
    for place, (name, timeline) in zip(places, timelines.items(), strict=True):
        with place:
            if isinstance(timeline, str):
                subject = name_in_sentence(name, is_first_word=True)
                st.info(escape_markdown(f"{subject} has no timeline. {timeline}"))
                continue
            plot = timeline_figure(timeline, source, max(durations))
            show_chart(plot, f"timeline-{name}", name, timeline_caption(timeline))
