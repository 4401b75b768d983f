"""`gridstride run`: launch one configuration, check its output, time it and save the run."""

from pathlib import Path
from typing import Any

import click

from gridstride.explore.commands.terminal.launching import (
    choose_device,
    device_flag,
    name_flag,
    print_run_and_exit,
    timing_flags,
)
from gridstride.explore.commands.terminal.op_flags import (
    Flags,
    choice_from_flags,
    knob_flags,
    workload_flags,
    workload_from_flags,
)
from gridstride.explore.commands.terminal.options import json_flag
from gridstride.explore.commands.terminal.output import show_progress
from gridstride.explore.commands.terminal.user_kernels import (
    is_description,
    load_for_launch,
    reject_flags,
)
from gridstride.explore.request.request import Request
from gridstride.explore.request.source_request import source_launch_request
from gridstride.explore.runs.autosave import measure_and_save
from gridstride.explore.runs.records.launch_run import as_launch
from gridstride.explore.runs.store import Store
from gridstride.explore.search.tracing import trace_largest
from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.sampling import SamplingOptions


@click.command(
    params=[click.Argument(["op"], metavar="OP|FILE"), *workload_flags(), *knob_flags()],
    short_help="Launch a kernel, check its output and time it.",
)
@device_flag
@timing_flags
@click.option(
    "--alone",
    is_flag=True,
    help="Time only your configuration. By default, the other presets and the equivalent library "
    "calls are also timed for comparison.",
)
@click.option(
    "--timeline",
    is_flag=True,
    help=(
        "Also record when each block starts and ends. If the workload calls the op several times, "
        "only the largest call is recorded. This flag needs a GPU."
    ),
)
@click.option("--gpu", hidden=True)  # This is accepted only to explain why it does not apply.
@name_flag
@json_flag
def command(alone: bool, timeline: bool, as_json: bool, **flags: Any) -> None:
    """Launch a kernel, check its output, time it and save the run.

    OP is cat, pad, tile, fill or upsample. The op's other presets and the installed libraries are
    timed for comparison. FILE is a TOML description of your own kernel (see `gridstride init`).

    \b
    Example:
      gridstride run fill --shape 2^24 --block 256
    """
    if flags["gpu"]:
        raise InputError(
            "`run` launches on this machine, so it does not take --gpu. To predict the latency on "
            "another GPU, use `gridstride estimate --gpu`."
        )
    timing: dict[str, Any] = {
        "sampling": SamplingOptions(cold=not flags["warm"]),
        "time_limit": flags["time_limit"],
    }
    if is_description(flags["op"]):
        op_flags = [flag.name for flag in (*workload_flags(), *knob_flags())]
        reject_flags(["timeline", *op_flags], "a TOML description, only with a built-in op")
        description, gpu = load_for_launch(Path(flags["op"]), flags["device"])
        request = source_launch_request(description, gpu, **timing)
    else:
        request = _op_request(flags, alone, timeline, timing)
    with show_progress() as progress:
        saved = measure_and_save(request, Store.of_owner(), flags["name"], progress)
        timelines = trace_largest(as_launch(saved.run), progress) if timeline else {}
    if timelines:
        saved.add_timelines(timelines)
    print_run_and_exit(saved, timelines, as_json)


def _op_request(flags: Flags, alone: bool, timeline: bool, timing: dict[str, Any]) -> Request:
    """Build the request to launch a built-in op. With `alone`, nothing is timed beside it."""
    workload = workload_from_flags(flags)
    device = choose_device(flags["device"])
    if timeline and device == "cpu":
        raise InputError("--timeline works only on a GPU. To run on the CPU, remove that flag.")
    return Request.launch(
        workload,
        choice_from_flags(flags),
        device,
        with_presets=not alone,
        libraries=[] if alone else None,
        **timing,
    )
