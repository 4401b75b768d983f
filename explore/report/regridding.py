"""The report of a regridding, and the text of an issue to file with the library concerned.

Regridding captures a library call as a CUDA graph and searches for a faster grid.x for each kernel.
A kernel's grid is "free" if changing it leaves the output correct, and "fixed" if not.
"""

import re
from functools import partial

from gridstride.explore.formatting import (
    format_grid_and_block,
    format_ratio_with_interval,
    format_setting,
    format_versions,
    recorded_prefix,
)
from gridstride.explore.report.exports.markdown import escape_markdown, markdown_table
from gridstride.explore.report.plots.sweep import sweep_figure
from gridstride.explore.report.report import Note, Picture, Report
from gridstride.explore.report.sweep_tables import all_points_table
from gridstride.explore.report.table import Column, Table, format_count
from gridstride.explore.report.views import default_views
from gridstride.explore.search.regridding import KernelGrid, Regridding
from gridstride.kernels.units import count_noun, format_latency

# The gain is the smallest of several ratios, so it may be less than the latencies suggest.
HOST_LIMIT_NOTE = "The speed-up is limited by the time that each call spends on the host."


def regrid_finding(regridding: Regridding) -> str:
    """Return the headline: the speed-up from better grids, or the reason why there is none."""
    before = regridding.before and regridding.before.latency_us
    after = regridding.after and regridding.after.latency_us
    name = regridding.target.name
    prefix = recorded_prefix(regridding.source, regridding.device.spec.name, ":")
    original_latency = format_latency(before.value) if before else ""
    original_latency += _describe_eager_latency(regridding)
    if not (regridding.gain and after):
        reason = explain_no_gain(regridding)
        return f"{prefix}No faster launch was found for {name} ({original_latency}). {reason}"
    change = describe_new_grids(regridding)
    host_note = f" {HOST_LIMIT_NOTE}" if regridding.is_limited_by_host else ""
    return (
        f"{prefix}{name} is {format_ratio_with_interval(regridding.gain)} as fast with {change}. "
        f"It takes {format_latency(after.value)}, down from {original_latency}.{host_note}"
    )


def describe_new_grids(regridding: Regridding) -> str:
    """Name the better grids that were found, as in `grid.x=1056 instead of grid.x=4224`."""
    changed = [regridding.kernels[index] for index in regridding.grids]
    if len(changed) > 1:
        return f"new grids for {len(changed)} kernels"
    new = format_setting("grid.x", changed[0].better)
    old = format_setting("grid.x", changed[0].kernel.grid[0])
    return f"{new} instead of {old}"


def explain_no_gain(regridding: Regridding) -> str:
    """Explain in one sentence why changing the grids does not speed up the call."""
    kernel_count = len(regridding.kernels)
    free_count = sum(1 for kernel in regridding.kernels if kernel.is_free)
    if not free_count and kernel_count == 1:
        return "The call launches one kernel, whose grid cannot be changed."
    if not free_count:
        return (
            f"The call launches {kernel_count:,} kernels, and none has a grid that can be changed."
        )
    after = regridding.after
    if regridding.gain_over_graph and after and after.latency_us:
        return (
            f"New grids cut the graph's latency to {format_latency(after.latency_us.value)}, but "
            "that is no faster than the eager call. Keep calling the function directly."
        )
    if after and not after.latency_us:
        return (
            "Each new grid gives correct output on its own, but all the new grids together do "
            f"not. {after.reason}"
        )
    return (
        f"gridstride tried other grid sizes for {count_noun(free_count, 'kernel')}, but no size "
        "was clearly faster than the original."
    )


def _describe_eager_latency(regridding: Regridding) -> str:
    """Return the phrase that adds the eager latency after the graph's, or "" if it is unknown."""
    eager = regridding.eager and regridding.eager.latency_us
    return f" as a graph and {format_latency(eager.value)} in eager mode" if eager else ""


def regrid_summary(regridding: Regridding) -> str:
    """Explain what was timed, and give the host-side cost of a replay and of an eager call."""
    copies = "" if regridding.survey.moves else ", including copying its arrays in and out"
    host_time = f"A replay also takes {format_latency(regridding.before.host_us or 0)} of host time"
    if regridding.eager and regridding.eager.host_us:
        host_time += f", and an eager call takes {format_latency(regridding.eager.host_us)}."
    else:
        host_time += (
            ". The eager call was not timed, and may be faster than both the original graph and "
            "the tuned one."
        )
    return (
        f"The latencies are for the call replayed as a CUDA graph{copies}. They were "
        f"{regridding.provenance}. {host_time} The search took {regridding.seconds:,.1f} s."
    )


def regrid_report(regridding: Regridding) -> Report:
    """Build the report. A kernel whose grid is free has a picture of latency against grid.x."""
    return Report(
        title=regridding.target.name,
        finding=regrid_finding(regridding),
        notes=[Note("summary", regrid_summary(regridding))],
        pictures=[
            Picture(
                curve_id(number),
                f"{number}. {grid.name}",
                partial(sweep_figure, grid.sweep, default_views(grid.sweep)[0]),
            )
            for number, grid in enumerate(regridding.kernels, 1)
            if grid.sweep
        ],
        tables=[_kernels_table(regridding)],
    )


def curve_id(kernel_number: int) -> str:
    """Return the id of a kernel's picture. Kernels are numbered from 1."""
    return f"regrid-{kernel_number}"


def _kernels_table(regridding: Regridding) -> Table[int]:
    """Tabulate the kernels, each given by its index."""
    kernels = regridding.kernels

    def label(index: int) -> str:
        return f"{index + 1}. {kernels[index].name}"

    def format_freedom(is_free: bool) -> str:
        return "free" if is_free else "fixed"

    def as_line(index: int) -> str:
        grid = kernels[index]
        verdict = "Its grid can be changed" if grid.is_free else "Its grid is fixed"
        if index in regridding.grids:
            verdict += f", and the best grid.x is {regridding.grids[index]:,}"
        return f"{label(index)}, {_describe_launch(grid)}. {verdict}. {grid.evidence}"

    columns: list[Column[int]] = [
        Column("kernel", "kernel", label),
        Column("launch", "launch", lambda index: _describe_launch(kernels[index])),
        Column("is_free", "grid is", lambda index: kernels[index].is_free, format_freedom),
        Column("better_grid_x", "better grid.x", regridding.grids.get, format_count),
        Column("evidence", "evidence", lambda index: kernels[index].evidence),
    ]
    return Table("kernels", "Kernels", range(len(kernels)), columns, as_line=as_line)


def _describe_launch(grid: KernelGrid) -> str:
    """Give a kernel's original grid and block sizes, and how often it is launched."""
    kernel = grid.kernel
    text = f"{format_grid_and_block(kernel.grid, kernel.block)} threads"
    if kernel.launches > 1:
        text += f", {kernel.launches:,} times"
    return text


def issue_text(regridding: Regridding) -> str:
    """Write the results as a Markdown issue, with a script that reproduces them."""
    paragraphs = [
        f"**{escape_markdown(regrid_finding(regridding))}**",
        f"{regrid_summary(regridding)} Versions: {format_versions(regridding.device.versions)}.",
        markdown_table(_kernels_table(regridding)),
    ]
    for kernel in regridding.kernels:
        if kernel.sweep:
            paragraphs.append(f"Latency of {escape_markdown(kernel.name)} by grid size:")
            paragraphs.append(markdown_table(all_points_table(kernel.sweep)))
    # A code fence must be longer than any run of backticks inside it.
    longest_run = max(map(len, re.findall("`+", regridding.script)), default=0)
    fence = "`" * max(3, longest_run + 1)
    paragraphs += ["To reproduce this:", f"{fence}python\n{regridding.script}{fence}"]
    return "\n\n".join(paragraphs) + "\n"
