"""The workbench's tabs about the launch as a whole: its time, grid, kernels and listings."""

import re

import streamlit as st

from gridstride.explore.formatting import format_grid_and_block, format_rounded_latency
from gridstride.explore.limits import source_analysis as steps
from gridstride.explore.limits.compiled_file import ListedKernel
from gridstride.explore.limits.kernel_check import compiled_resources_row
from gridstride.explore.report.launch_estimate import PART_MEANINGS, LaunchEstimate
from gridstride.explore.report.plots.simulated_grid import (
    simulated_grid_figure,
    simulated_waves_figure,
)
from gridstride.explore.report.plots.waves import occupancy_caption, occupancy_figure, waves_caption
from gridstride.explore.report.table import Column, Table
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.occupancy import occupancy
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.units import format_percent
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown, show_rows
from gridstride.pages.widgets.kernel_controls import SIMULATE_IN_FULL, fill_form, whole_form
from gridstride.pages.widgets.table import show_sortable_table
from gridstride.pages.widgets.workbench_analysis import Analysis
from gridstride.pages.widgets.workbench_launch import note_kernel_switch

_MAX_LISTING_CHARS = 100_000
_LISTING_HEIGHT = 340
_PTX_BANNER = re.compile(r"\A(?://.*\n|\n)+")  # These comments give the compiler's version.
_SASS_BOILERPLATE = re.compile(r"\s*$|\s+\.|//-|\.text\.")


def show_time(estimate: LaunchEstimate) -> None:
    """Draw where a launch's estimated time goes, and explain each part of it."""
    picture = estimate.picture
    show_chart(picture.draw(), "time", caption=picture.caption)
    explanations = [
        f"- **{part[0].upper()}{part[1:]}: {format_rounded_latency(time)} "
        f"({format_percent(time / estimate.latency_us)}).** {PART_MEANINGS[part]}"
        for part, time in estimate.main_parts
    ]
    st.container(key="time-parts").markdown("\n".join(explanations))


def show_grid_charts(result: LaunchResult, gpu: GpuSpec) -> None:
    """Draw a simulated launch's grid, its waves and its occupancy."""
    if not result.blocks:
        st.caption("No block ran, so there is no grid to draw.")
        return
    geometry = result.geometry
    sm_occupancy = occupancy(gpu, geometry.block_threads, geometry.resources)
    idle_share = min(result.idle_blocks / geometry.blocks, 1)
    idle = format_percent(idle_share) if idle_share else "none"
    caption = f"{format_grid_and_block(geometry.grid, geometry.block)} threads; {idle} idle."
    if result.sampled:
        caption += (
            f" The chart is based on a simulated sample of {result.simulated_blocks:,} blocks."
        )
    show_chart(simulated_grid_figure(result), "grid", "The grid (simulated)", caption)
    caption = waves_caption(sm_occupancy.blocks_per_sm * gpu.sms, [geometry.blocks])
    waves = simulated_waves_figure(result, sm_occupancy.blocks_per_sm, gpu.sms)
    show_chart(waves, "waves", "Waves over the SMs", caption)
    caption = occupancy_caption(sm_occupancy, geometry.resources.registers)
    show_chart(occupancy_figure(sm_occupancy), "occupancy", "Occupancy", caption)


def full_simulation_control() -> None:
    state = st.session_state
    is_on = bool(state.get(SIMULATE_IN_FULL))
    st.toggle(
        "Simulate every block",
        is_on,
        key=f"workbench.in_full.{is_on}",
        on_change=state.update,
        args=({SIMULATE_IN_FULL: not is_on},),
        help=(
            "For a large launch, gridstride normally simulates only a sample of the blocks, and "
            "can miss a bug in the other blocks. Simulating every block is slower, and has a time "
            f"limit of {steps.SIMULATION_SECONDS} s."
        ),
    )


def show_kernels(analysis: Analysis) -> None:
    """List the source's kernels with their registers, and the selected one's resources."""
    selected = whole_form()["kernel"]
    built = analysis.compiled.built if analysis.compiled else None

    def registers(kernel: ListedKernel) -> int | None:
        return built.registers if built and kernel.name == selected else kernel.registers

    def open_kernel(name: str) -> None:
        if name != selected:
            fill_form({"kernel": name})
            note_kernel_switch()

    columns: list[Column[ListedKernel]] = [
        Column("kernel", "kernel", lambda kernel: kernel.name),
        Column("registers", "registers", registers),
        Column("note", "note", lambda kernel: kernel.note),
    ]
    if analysis.kernels:
        show_sortable_table(
            Table("kernels", "", analysis.kernels, columns),
            "kernel-list",
            max_height=220,
            on_open=open_kernel,
            row_ids=[kernel.name for kernel in analysis.kernels],
            open_id=selected,
        )
    if built:
        title = f"Compiled for the {analysis.gpu.name}"
        show_rows([compiled_resources_row(built, analysis.gpu)], title)


def show_ptx(analysis: Analysis) -> None:
    if analysis.compiled:
        _show_listing(_PTX_BANNER.sub("", analysis.compiled.ptx) or "// A cubin holds no PTX.")


def show_sass(analysis: Analysis) -> None:
    """Disassemble the kernel, which is too slow to do before it is asked for."""
    if not analysis.compiled or not analysis.source:
        return
    task = steps.RUNNER.cached(steps.disassemble_call(analysis.source, analysis.gpu))
    try:
        with st.spinner("Disassembling"):
            sass = task.result()
    except InputError as error:
        st.warning(escape_markdown(str(error)))
        return
    _show_listing(_compact_sass(sass))


def _compact_sass(sass: str) -> str:
    """Remove the assembler directives and the wide padding, which would hide the instructions."""
    lines = [line for line in sass.splitlines() if not _SASS_BOILERPLATE.match(line)]
    return "\n".join(re.sub(r"\s{2,}", "  ", line) for line in lines)


def _show_listing(text: str) -> None:
    st.code(text[:_MAX_LISTING_CHARS], None, height=_LISTING_HEIGHT)
