"""`gridstride tune`: search for the best configuration of a built-in op or a user's kernel.

The command has two independent modes. With --gpu, it estimates latencies instead of measuring them.
With --sizes, it builds a dispatch rule, which gives a configuration for each range of sizes. A mix
is a set of workloads that are tuned together.

The code generators are slow to import, so they are imported only for --export.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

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
from gridstride.explore.commands.terminal.options import EXIT_FAILURE, gpu_flag, json_flag
from gridstride.explore.commands.terminal.output import (
    print_status,
    show_progress,
)
from gridstride.explore.commands.terminal.printing import print_run
from gridstride.explore.commands.terminal.user_kernels import (
    SOURCE_FLAG_NAMES,
    is_description,
    is_source_file,
    load_for_launch,
    read_description_and_warn,
    reject_flags,
    source_flags,
    was_given,
)
from gridstride.explore.execution.worker.messages import DeviceKind
from gridstride.explore.execution.worker.queue import QUEUES
from gridstride.explore.model.forecast import describe_forecast
from gridstride.explore.model.replay import make_estimating_search, replay_search
from gridstride.explore.model.simulated_search import simulated_search
from gridstride.explore.report.sweep_tables import mix_notes
from gridstride.explore.request.axes import parse_axis_name
from gridstride.explore.request.default_values import build_search_axes, default_sweep_values
from gridstride.explore.request.request import Request
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.request.value_lists import read_values
from gridstride.explore.runs.autosave import dispatch_and_save, measure_and_save
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.sweep_run import SweepRun, as_sweep
from gridstride.explore.runs.store import Store
from gridstride.explore.search.sizes import make_dispatch_rule, read_sizes
from gridstride.explore.workloads.mix import MAX_CASES, Mix
from gridstride.explore.workloads.mix_file import read_mix
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.files import write_new_files
from gridstride.kernels.ops import all_ops
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.planning.specs import DeviceSpec, GpuSpec
from gridstride.kernels.runtime.sampling import MAX_BUDGET_SECONDS, SamplingOptions
from gridstride.kernels.targets.source.description import KernelDescription

_AXIS = "AXIS[=VALUES]"


@click.command(
    params=[click.Argument(["op"], metavar="OP|FILE"), *workload_flags(), *knob_flags()],
    short_help="Find the fastest configuration of a kernel.",
)
@click.option(
    "--sweep",
    multiple=True,
    metavar=_AXIS,
    help="Measure every combination of values on one or two axes. Give this flag once for each "
    "axis. AXIS is one of: grid-cap, block, grain, vector-bytes, alignment, size, skew.",
)
@click.option(
    "--search",
    multiple=True,
    metavar=_AXIS,
    help="Search only this knob, optionally over the given values. Repeat this flag to search "
    "more knobs.",
)
@click.option(
    "--draws",
    type=click.IntRange(1, MAX_CASES),
    default=1,
    metavar="N",
    help="Tune for N workloads drawn from --distribution, using consecutive seeds.",
)
@click.option(
    "--objective",
    type=click.Choice(["mean", "worst"]),
    default="mean",
    show_default=True,
    help="Whether to minimize the mean slowdown or the worst slowdown when tuning several "
    "workloads. A workload's slowdown is its latency divided by its latency with the "
    "configuration that is fastest for it.",
)
@click.option(
    "--skip-flagged",
    is_flag=True,
    help="When tuning a mix of workloads, skip the calls that are unaffected by PyTorch's grid "
    "cap (its limit on the number of blocks).",
)
@click.option(
    "--budget",
    type=click.FloatRange(0, MAX_BUDGET_SECONDS, min_open=True),
    metavar="SECONDS",
    help="Search for this many seconds. Use this flag when there are too many configurations to "
    "try.",
)
@click.option(
    "--sizes",
    metavar="[NAME=]SIZES",
    help="Build a dispatch rule, which chooses a configuration by input size. SIZES is a list of "
    "sizes, or a range such as 2^12..2^24. In a range, each size is twice the previous one.",
)
@partial(
    gpu_flag, extra_help="With this flag, latencies are estimated for the named GPU, not measured."
)
@source_flags
@device_flag
@timing_flags
@click.option(
    "--export",
    type=click.Path(file_okay=False, path_type=Path),
    help="Export to this folder, which must be new or empty. The export holds the launch code, "
    "the JSON results and a table to paste into a pull request.",
)
@name_flag
@json_flag
def command(**flags: Any) -> None:
    """Find the fastest configuration whose output is correct, and save the run.

    OP is cat, pad, tile, fill or upsample. FILE is a TOML description of your own kernel, a
    profiler trace, or a mix: a set of workloads to tune together (see `gridstride recorder`).

    --preset and the knob flags set the configuration that the search starts from. Ctrl-C stops the
    search and prints what has been measured.

    With --gpu, FILE can also be a source file with no `main`, from which --kernel chooses. The
    kernel's launch and knobs are then inferred, as they are by `gridstride init`.

    \b
    Examples:
      gridstride tune fill --shape 2^24
      gridstride tune fill --shape 2^24 --sweep block --sweep grid-cap=1..16/sm,none
      gridstride tune examples/saxpy.toml
      gridstride tune examples/saxpy.toml --gpu a100
    """
    if math.isnan(flags["budget"] or 0):
        raise InputError("--budget is not a number. Give seconds, such as 30.")
    if flags["gpu"] and flags["device"]:
        raise InputError(
            "--gpu estimates latencies, while --device measures them on this machine. Use only one "
            "of the two."
        )
    library = RecordingLibrary.for_store(Store.of_owner()) if flags["gpu"] else None
    estimated_gpu = library.find_gpu(flags["gpu"]) if library else None
    request = _build_request(flags, estimated_gpu)
    if flags["export"]:
        _prepare_export_folder(request, flags["export"])
    for note in mix_notes(request.mix):
        print_status(note)

    if library and estimated_gpu:
        if flags["name"]:
            print_status("Estimates are not saved as runs, so --name has no effect.")
        if flags["sizes"]:
            _estimate_rule(request, library, estimated_gpu, flags)
        else:
            _estimate_search(request, library, estimated_gpu, flags)
    else:
        device = QUEUES[request.device].info().spec
        if flags["sizes"]:
            _measure_rule(request, device, flags)
        else:
            _measure_search(request, device, flags)


def _measure_search(request: Request, device: DeviceSpec, flags: Flags) -> NoReturn:
    """Run a search or sweep on this machine, then save, export and print it, and exit."""
    print_status(f"Measuring {describe_forecast(request, device)}")
    export_message = ""
    with show_progress() as progress:
        saved = measure_and_save(request, Store.of_owner(), flags["name"], progress)
        # The files are written before any output, because a reader such as `head` may close stdout.
        if flags["export"]:
            export_message = _export_search(as_sweep(saved.run), flags["export"])
    if export_message:
        print_status(export_message)
    print_run_and_exit(saved, {}, flags["as_json"])


def _estimate_search(
    request: Request, library: RecordingLibrary, gpu: GpuSpec, flags: Flags
) -> NoReturn:
    """Run a search or sweep on recorded and estimated latencies, print it and exit.

    Nothing is launched, so no run is saved.
    """
    with show_progress() as progress:
        if request.target.can_be_simulated:
            run = simulated_search(request, library.simulation_model(gpu), progress)
        else:
            calibration = library.require_calibration(gpu, request.mix.op)
            run = replay_search(request, calibration, library.recorded_latency, progress)
    if flags["export"]:
        print_status(_export_search(run, flags["export"]))
    print_run(run, {}, flags["as_json"], {"run": None})
    sys.exit(0 if run.ranking.groups else EXIT_FAILURE)


def _measure_rule(request: Request, device: DeviceSpec, flags: Flags) -> NoReturn:
    """Build a dispatch rule by measuring each size, then save, export and print it, and exit."""
    sizes = read_sizes(flags["sizes"], request)
    print_status(f"Measuring {describe_forecast(request, device, sizes)}")
    with show_progress() as progress:
        store = Store.of_owner()
        rule, saved = dispatch_and_save(request, sizes, device, store, flags["name"], progress)
        if flags["export"]:
            print_status(_export_rule(rule, flags["export"]))
    print_run_and_exit(saved, {}, flags["as_json"])


def _estimate_rule(
    request: Request, library: RecordingLibrary, gpu: GpuSpec, flags: Flags
) -> NoReturn:
    """Build a dispatch rule from estimated latencies, print it and exit. No run is saved."""
    estimator = make_estimating_search(library.require_calibration(gpu, request.mix.op))
    sizes = read_sizes(flags["sizes"], request)
    print_status(f"Estimating {describe_forecast(request, gpu, sizes)}")
    with show_progress() as progress:
        rule = make_dispatch_rule(request, sizes, gpu, progress, estimator)
    if flags["export"]:
        print_status(_export_rule(rule, flags["export"]))
    print_run(rule, {}, flags["as_json"], {"run": None})
    sys.exit(0)


def _build_request(flags: Flags, estimated_gpu: GpuSpec | None) -> Request:
    """Build and validate the tuning request. `estimated_gpu` is the GPU named by --gpu, if any."""
    if estimated_gpu and is_source_file(flags["op"]):
        return _own_kernel_request(Path(flags["op"]), flags, estimated_gpu)
    has_description = is_description(flags["op"])
    reject_flags(SOURCE_FLAG_NAMES, "anything but a source file")
    if has_description:
        return _own_kernel_request(Path(flags["op"]), flags, estimated_gpu)
    if flags["sweep"] and flags["search"]:
        raise InputError(
            "--sweep measures every configuration, while --search drops slow ones early. Use only "
            "one of the two."
        )
    mix = _read_mix(flags)
    if flags["skip_flagged"]:
        mix = mix.without_cap_exempt()
    given_axes = _parse_axes(flags["sweep"] or flags["search"])
    choice = choice_from_flags(flags)
    device: DeviceKind = "gpu" if estimated_gpu else choose_device(flags["device"])
    spec = estimated_gpu or QUEUES[device].info().spec
    if flags["sweep"]:
        axes = {
            name: values or default_sweep_values(name, mix, choice, spec)
            for name, values in given_axes.items()
        }
    else:
        axes = build_search_axes(mix, choice, spec, given_axes, bool(flags["budget"]))
    request = Request(
        mix=mix,
        choice=choice,
        device=device,
        axes=axes,
        goal="sweep" if flags["sweep"] else "best",
        objective=flags["objective"],
        sampling=SamplingOptions(cold=not flags["warm"]),
        time_limit=flags["time_limit"],
        budget=flags["budget"],
    )
    request.check(spec)
    return request


def _read_mix(flags: Flags) -> Mix:
    """Return the workloads to tune for, from an op's flags or from a mix or trace file."""
    op_or_path = flags["op"]
    if op_or_path in all_ops():
        return Mix.of(workload_from_flags(flags), flags["draws"])
    if not Path(op_or_path).exists():
        raise InputError(
            f"{quoted(op_or_path)} is neither an op nor a file. The ops are "
            f"{', '.join(all_ops())}. A file can be a mix of workloads, a profiler trace or a "
            "kernel's TOML file."
        )
    replaced_flags = [flag.name for flag in workload_flags() if flag.name != "dtype"]
    reject_flags(["draws", *replaced_flags], "a mix or a trace, which defines its own workloads")
    return read_mix(Path(op_or_path), flags["dtype"], dtype_was_given=was_given("dtype"))


def _own_kernel_request(path: Path, flags: Flags, estimated_gpu: GpuSpec | None) -> Request:
    """Build the request to tune a user's kernel, on the installed GPU or for the named one."""
    op_flags = [flag.name for flag in (*workload_flags(), *knob_flags())]
    file_kind = "a TOML description, which defines its own workload and knobs"
    if is_source_file(path):
        op_flags.remove("kernel")
        file_kind = "a source file, whose workload and knobs are inferred"
    reject_flags(["sweep", "search", "draws", "objective", "skip_flagged", *op_flags], file_kind)
    if estimated_gpu and flags["sizes"]:
        raise InputError(
            "A dispatch rule for your own kernel needs measurements, because estimates are too "
            "rough to find the size at which one configuration overtakes another. Remove --gpu to "
            "measure it, or remove --sizes."
        )
    if estimated_gpu:
        gpu = estimated_gpu
        if is_source_file(path):
            description = _infer_description(path, gpu, flags)
        else:
            description = read_description_and_warn(path)
    else:
        description, gpu = load_for_launch(path, flags["device"])
    cold = not flags["warm"]
    return source_tuning_request(description, gpu, cold, flags["time_limit"], flags["budget"])


def _infer_description(path: Path, gpu: GpuSpec, flags: Flags) -> KernelDescription:
    """Describe the kernel in a source file, and print the description and its caveats."""
    # This import is slow, and only a source file needs it.
    from gridstride.explore.commands.terminal.inferring import infer_one_kernel, validate_and_print

    name, inferred = infer_one_kernel(path, gpu, flags)
    description = validate_and_print(path, name, inferred)
    for problem in inferred.problems:
        print_status(problem)
    if inferred.has_assumed_sizes:
        print_status(
            "The sizes were guessed. At your own sizes, another configuration may be best."
        )
    return description


def _parse_axes(texts: Sequence[str]) -> dict[str, list[Value]]:
    """Parse the --sweep or --search flags, such as "block=64,128" or "block,grain".

    An axis that is named without values gets an empty list, which stands for its default values.
    """
    axes: dict[str, list[Value]] = {}
    for text in texts:
        names_text, has_values, values_text = text.partition("=")
        names = [names_text] if has_values else names_text.split(",")
        for name in map(parse_axis_name, names):
            if name in axes:
                raise InputError(
                    f"{quoted(names_text)} is given twice. Give it once, with all of its values "
                    "in one list."
                )
            axes[name] = read_values(name, values_text) if has_values else []
    return axes


def _prepare_export_folder(request: Request, folder: Path) -> None:
    """Create the export folder, or raise InputError before any work if the export is impossible."""
    if request.workload_axes:
        raise InputError(
            f"A sweep of {request.workload_axes[0]} changes the workload, so there is no single "
            "best configuration to export. Use --json instead of --export."
        )
    if folder.exists() and any(folder.iterdir()):
        raise InputError(
            f"The folder {folder} is not empty. Export to a new folder, so that nothing is lost."
        )
    folder.mkdir(parents=True, exist_ok=True)


def _export_search(sweep: SweepRun, folder: Path) -> str:
    """Write the recommended configuration's files, and return a message for the user."""
    from gridstride.explore.report.codegen import code_formats_for

    best = recommend(sweep)
    if not best:
        return f"No configuration gave correct output, so nothing was written to {folder}."
    texts = {export.file_name: export.generate(best) for export in code_formats_for(best)}
    return _write_exports(folder, texts)


def _export_rule(rule: RuleRun, folder: Path) -> str:
    """Write a dispatch rule in every format, and return a message for the user."""
    from gridstride.explore.report.dispatch_code import rule_code_formats

    if not rule.finished:
        return f"The search did not finish, so nothing was written to {folder}."
    texts = {export.file_name: export.generate(rule) for export in rule_code_formats(rule)}
    return _write_exports(folder, texts)


def _write_exports(folder: Path, text_by_file_name: Mapping[str, str]) -> str:
    """Write new files to a folder, and return a message that lists them."""
    try:
        write_new_files(folder, text_by_file_name)
    except InputError as error:
        raise InputError(
            f"{error} If anything was measured, the results were saved as a run. To find it, use "
            "`gridstride runs`."
        ) from None
    return f"Wrote {', '.join(text_by_file_name)} to {folder}."
