"""Writes a recommendation as Markdown for a pull request, with the command that reproduces it."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from gridstride.explore.formatting import as_flag, describe_error_band, format_versions
from gridstride.explore.report.exports.markdown import escape_markdown, markdown_table
from gridstride.explore.report.sweep_findings import comparison_with_upstream, sweep_finding
from gridstride.explore.report.sweep_tables import (
    describe_worst_regression,
    mix_notes,
    workload_latency_table,
)
from gridstride.explore.request.axes import format_config, values_as_text
from gridstride.explore.request.request import DEFAULT_TIME_LIMIT, Request
from gridstride.explore.request.value_lists import format_value_list
from gridstride.explore.runs.points import describe_choice
from gridstride.explore.runs.records.recommendation import Recommendation
from gridstride.explore.workloads.distributions import workload_parameters
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.planning.call import MAX_ALIGNMENT
from gridstride.kernels.workload import Workload

MIX_FILE = "mix.json"
KERNEL_FILE = "kernel.toml"
_MAX_LISTED_SHAPES = 8


def pull_request_text(best: Recommendation) -> str:
    """Describe the old and new configurations and their latency on each workload."""
    sweep = best.sweep
    request = best.request
    upstream = comparison_with_upstream(best) if sweep.finished and not sweep.is_estimated else ""
    old = format_config(best.start.knobs) if best.start else ""
    new = format_config(best.knobs) or "the preset"
    versions = format_versions(sweep.versions)
    notes = [
        describe_worst_regression(best),
        best.per_call_note,
        *mix_notes(request.mix),
        *sweep.disturbances,
    ]
    if not sweep.finished:
        notes.append("The search was stopped early.")
    if sweep.is_estimated:
        notes = [describe_error_band(sweep.error_band), best.per_call_note]
        closing = (
            f"Figures with no interval are {sweep.provenance}. To measure these latencies, run:"
        )
    else:
        closing = (
            f"Latencies are medians with 95% intervals. They were {sweep.provenance} "
            f"({versions}). To reproduce this:"
        )
    paragraphs = [
        f"### {escape_markdown(best.subject)}",
        f"{sweep_finding(sweep)} {upstream}".strip(),
        f"- Old: {old or describe_choice(request.choice)}\n- New: {new}",
        markdown_table(workload_latency_table(best)),
        escape_markdown(" ".join(notes)),
        escape_markdown(closing),
        f"```sh\n{' '.join(tune_command(request).split())}\n```\n",
    ]
    return "\n\n".join(paragraphs)


def needs_mix_file(mix: Mix) -> bool:
    """Tell whether a mix has too many workloads or shapes to be given as command flags."""
    if not (workload := mix.cases[0].target.workload):
        return False
    too_long = not workload.drawn_from and len(workload.shapes) > _MAX_LISTED_SHAPES
    return too_long or len(mix.cases) > 1


def tune_command(request: Request) -> str:
    """Return the `gridstride tune` command line that repeats a request."""
    mix = request.mix
    choice = request.choice
    # An option whose value is None or False is left out of the command.
    timing_options = {
        "warm": not request.sampling.cold and request.device == "gpu",
        "time_limit": request.time_limit != DEFAULT_TIME_LIMIT and round(request.time_limit),
        "budget": request.budget and f"{request.budget:g}",
    }
    if request.target.description:
        command = shlex.join(["gridstride", "tune", KERNEL_FILE, *_flags(timing_options)])
        return f"{command}  # Tuning this file starts from the new configuration."
    arguments = [MIX_FILE] if needs_mix_file(mix) else list(_workload_arguments(request.workload))
    arguments += _flags({"preset": choice.preset, "kernel": choice.kernel, **choice.knobs})
    for name, values in request.axes.items():
        axis = f"{name.replace('_', '-')}={format_value_list(name, values)}"
        arguments += ["--sweep" if request.goal == "sweep" else "--search", axis]
    objective = request.objective if len(mix.cases) > 1 else None
    arguments += _flags({"objective": objective, "device": request.device, **timing_options})
    return shlex.join(["gridstride", "tune", *arguments])


def _workload_arguments(workload: Workload) -> Iterator[str]:
    """Yield the command-line arguments that describe a workload."""
    yield workload.op
    if not workload.drawn_from:
        for shape in workload.shapes:
            yield from ("--shape", "x".join(map(str, shape)))
    options = dict(workload_parameters(workload))
    if workload.alignment == MAX_ALIGNMENT:
        options.pop("alignment", None)  # This is the default.
    yield from _flags(options)


def _flags(values: Mapping[str, Any]) -> Iterator[str]:
    """Yield each option as a flag and its value, skipping None, False and empty lists."""
    for name, value in values.items():
        if value is None or value is False or value in ((), []):
            continue
        yield as_flag(name)
        if value is not True:
            yield values_as_text(value, ",") if isinstance(value, tuple | list) else str(value)
