"""Charts and details of a plan, which is the set of launches that a configuration would make.

Nothing here launches a kernel.
"""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.execution.point import Point
from gridstride.explore.report.plan_text import (
    MAX_LAUNCH_ROWS,
    format_kernel_and_knobs,
    launch_rows,
)
from gridstride.explore.report.plots.grid import grid_caption, grid_figure, grid_title
from gridstride.explore.report.plots.threads import threads_caption, threads_figure
from gridstride.explore.report.plots.warp import access_caption, access_figure
from gridstride.explore.report.plots.waves import (
    occupancy_caption,
    occupancy_figure,
    waves_caption,
    waves_figure,
)
from gridstride.explore.report.terms import TERMS
from gridstride.explore.runs.records.native import NativeRun
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.kernel import GpuKernel
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.sources import included_headers
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown, show_rows


def show_plan_charts(plan: Plan) -> DeltaGenerator:
    """Draw a plan's charts, and return an empty container just below their first row."""
    if not plan.launches:
        return st.container()
    if not isinstance(plan.kernel, GpuKernel):
        show_chart(threads_figure(plan), "threads", "Each thread's range", threads_caption(plan))
        return st.container()
    left, right = st.columns(2, gap="medium")
    with left:
        caption = f"{grid_caption(plan)} An idle block is started, but has no elements to write."
        show_chart(grid_figure(plan), "grid", grid_title(plan), caption)
    with right:
        if plan.occupancy.blocks_per_sm:
            launch_blocks = [launch.blocks for launch in plan.launches]
            caption = waves_caption(plan.blocks_per_wave, launch_blocks)
            show_chart(waves_figure(plan), "waves", "Waves over the SMs", caption)
        else:
            st.markdown("**Waves over the SMs**")
            st.caption(
                "There are no waves of blocks to draw, because an SM cannot hold even one block "
                "of this launch."
            )
    middle_place = st.container()
    warp = plan.kernel.first_warp(plan.call, plan.knobs)
    all_accesses = {"loads": warp.load, "stores": warp.store}
    accesses = {name: access for name, access in all_accesses.items() if access}
    *places, occupancy_place = st.columns([*[3] * len(accesses), 2.4], gap="medium")
    for place, (name, access) in zip(places, accesses.items(), strict=True):
        with place:
            show_chart(access_figure(access), name, f"One warp's {name}", access_caption(access))
    st.caption(f"{TERMS['warp']} Each thread in a warp is called a lane. {TERMS['sector']}")
    if plan.occupancy.blocks_per_sm:
        with occupancy_place:
            caption = occupancy_caption(plan.occupancy, plan.resources.registers)
            show_chart(occupancy_figure(plan.occupancy), "occupancy", "Occupancy", caption)
    return middle_place


def show_point_charts(run: NativeRun, point: Point) -> None:
    """Draw the plan of one point in a run, if its target's memory accesses are known."""
    if run.request.target.has_known_accesses:
        try:
            show_plan_charts(run.plan_of(point))
        except InputError as error:
            st.caption(escape_markdown(f"This launch cannot be drawn. {error}"))


def show_plan_details(plan: Plan) -> None:
    """Show a plan's list of launches and its kernel's source, each in an expander."""
    with st.expander(f"Launches ({len(plan.launches):,})"):
        st.caption(
            escape_markdown(f"Planned for {plan.device.name}: {format_kernel_and_knobs(plan)}.")
        )
        show_rows(launch_rows(plan))
        if len(plan.launches) > MAX_LAUNCH_ROWS:
            st.caption(f"Only the first {MAX_LAUNCH_ROWS} launches are listed.")
    # Highlighted code makes up half of the page's elements, so it is drawn only on request.
    expander = st.expander("Kernel source", key="sources", on_change="rerun")
    if expander.open:
        files = [plan.kernel.source, *included_headers(plan.kernel.source)]
        for tab, file in zip(expander.tabs([file.name for file in files]), files, strict=True):
            tab.code(file.read_text(encoding="utf-8"), language="cpp", line_numbers=True)
