"""`gridstride estimate`: predict the latency of a built-in op or a user's kernel, with no GPU."""

import sys
from pathlib import Path
from typing import Any

import click

from gridstride.explore.commands.terminal.estimating import estimate_file
from gridstride.explore.commands.terminal.op_flags import (
    Flags,
    choice_from_flags,
    knob_flags,
    workload_flags,
    workload_from_flags,
)
from gridstride.explore.commands.terminal.options import (
    EXIT_BAD_INPUT,
    EXIT_FAILURE,
    gpu_flag,
    json_flag,
)
from gridstride.explore.commands.terminal.output import print_json, print_table, print_text
from gridstride.explore.commands.terminal.report import print_report
from gridstride.explore.commands.terminal.simulating import simulation_flags
from gridstride.explore.commands.terminal.user_kernels import (
    SOURCE_FLAG_NAMES,
    reject_flags,
    source_flags,
)
from gridstride.explore.formatting import format_interval
from gridstride.explore.model.estimate import describe_estimate, estimate
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.store import Store
from gridstride.explore.workloads.plans import plan_workload
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.ops import all_ops
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.units import format_latency, format_percent


@click.command(
    params=[click.Argument(["op"], metavar="OP|FILE"), *workload_flags(), *knob_flags()],
    short_help="Estimate a kernel's latency without a GPU.",
)
@simulation_flags
@source_flags
@gpu_flag
@json_flag
def command(gpu: str | None, as_json: bool, **flags: Any) -> None:
    """Estimate a latency, and show where the time goes. No GPU is needed.

    OP is cat, pad, tile, fill or upsample. If the same launches were recorded on that GPU, the
    recorded latency is shown instead.

    FILE is a TOML description of your own kernel, or a source file with no `main`, from which
    --kernel chooses. The kernel is simulated, and each finding says what fixing it would save.
    --block, --grain and --grid-cap change its configuration. With a description, -D sets one of its
    constants or sizes. The exit status is 1 if the launch is illegal or the kernel has a bug.

    \b
    Examples:
      gridstride estimate fill --shape 2^24 --gpu h100
      gridstride estimate examples/saxpy.toml --gpu a100 --block 128 -D n=2^20
    """
    library = RecordingLibrary.for_store(Store.of_owner())
    op_or_path = flags["op"]
    if op_or_path in all_ops():
        _estimate_op(library, library.find_gpu(gpu), flags, as_json)
    elif Path(op_or_path).is_file():
        _estimate_kernel(library, library.find_gpu(gpu), flags, as_json)
    else:
        raise InputError(
            f"{quoted(op_or_path)} is neither an op nor a file. The ops are "
            f"{', '.join(all_ops())}. A file can be a kernel's TOML description or its CUDA source."
        )


def _estimate_kernel(library: RecordingLibrary, gpu: GpuSpec, flags: Flags, as_json: bool) -> None:
    op_flags = [flag.name for flag in workload_flags()]
    reject_flags(["preset", "vector_bytes", *op_flags], "your own kernel, only with a built-in op")
    estimated = estimate_file(Path(flags["op"]), gpu, library, flags)
    if as_json:
        print_json(estimated.to_json())
    else:
        print_report(estimated.report)
    if estimated.result.errors:
        sys.exit(EXIT_FAILURE)
    sys.exit(0 if estimated.estimate else EXIT_BAD_INPUT)


def _estimate_op(library: RecordingLibrary, gpu: GpuSpec, flags: Flags, as_json: bool) -> None:
    file_flags = ["full", "time_limit", *SOURCE_FLAG_NAMES]
    reject_flags(file_flags, "a built-in op, only with your own kernel")
    workload = workload_from_flags(flags)
    calibration = library.require_calibration(gpu, workload.op)
    plans = plan_workload(workload, choice_from_flags(flags), calibration.gpu)
    if plans.violations:
        reason = f"This configuration cannot launch. {plans.violations_message}"
        if as_json:
            print_json({"ok": False, "latency_us": None, "source": "estimated", "reason": reason})
        else:
            print_text(reason)
        sys.exit(EXIT_FAILURE)

    result = estimate(plans, calibration, library.recorded_latency)
    latency = result.latency_us
    if as_json:
        print_json(
            {
                "ok": True,
                "latency_us": latency.value,
                "error_band_us": None if calibration.carried_from else [latency.low, latency.high],
                "carried_from": calibration.carried_from or None,
                "source": result.source,
                "gpu": calibration.gpu.name,
                "parts_us": result.parts_us,
            }
        )
        return
    print_text(describe_estimate("", {"": result}))
    if latency.value:
        rows = [
            {"": part, "time": format_latency(time), "share": format_percent(time / latency.value)}
            for part, time in result.parts_us.items()
        ]
        print_table(rows)
        if result.source == "estimated":
            band = f"The error band is {format_interval(latency)}. " if latency.half_width else ""
            print_text(band + result.error_band_text)
    print_text(f"This latency was {result.provenance}. Nothing was launched.")
