"""`gridstride simulate`: run a CUDA kernel or a whole program with no GPU, and explain it."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

from gridstride.explore.commands.terminal.op_flags import knob_flag
from gridstride.explore.commands.terminal.options import (
    EXIT_BAD_INPUT,
    EXIT_FAILURE,
    FILE,
    gpu_flag,
    json_flag,
    resolve_gpu,
)
from gridstride.explore.commands.terminal.output import (
    print_json,
    print_status,
    print_text,
    progress_bar,
)
from gridstride.explore.commands.terminal.report import print_report
from gridstride.explore.commands.terminal.simulating import (
    choose_inferred_launch,
    read_described_launch,
    simulation_flags,
    warn_of_slow_launch,
    with_inference_caveats,
)
from gridstride.explore.commands.terminal.user_kernels import (
    compile_source_file,
    compiler_options,
    reject_flags,
    source_flags,
    warn_of_uncompiled_files,
)
from gridstride.explore.formatting import format_grid_and_block
from gridstride.explore.limits.compiled_file import MAX_LISTED_KERNELS, CompiledFile
from gridstride.explore.report.launch_estimate import LaunchEstimate, estimate_launch
from gridstride.explore.report.program_report import program_json, program_reports
from gridstride.explore.report.simulation_report import (
    launch_json,
    simulation_json,
    simulation_report,
)
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.store import Store
from gridstride.explore.workloads.source_file import (
    is_whole_program,
    read_source_file,
    run_program_file,
)
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.program import ProgramOptions
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.description import LAUNCH_KNOBS
from gridstride.kernels.targets.source.source_unit import SourceUnit, whole_source

MAX_SIMULATED_KERNELS = 8
_PROGRAM_ADVICE = (
    "In a whole program, every block of every launch is simulated. To finish sooner, press Ctrl+C "
    "and give the program a smaller problem size. Alternatively, pass `--time-limit 10` to get a "
    "report on a sample of this launch's blocks."
)


@click.command(
    params=[knob_flag(name) for name in LAUNCH_KNOBS],
    short_help="Run your kernel with no GPU, and find why it is slow or wrong.",
)
@click.argument("file", type=FILE)
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENTS]")
@click.option(
    "--kernel",
    help="Simulate only this kernel. By default, all the kernels in a file with no `main` are "
    "simulated.",
)
@simulation_flags
@gpu_flag
@source_flags
@json_flag
def command(file: Path, gpu: str | None, **flags: Any) -> None:
    """Run CUDA code on the CPU, find its bugs, and explain line by line why it is slow.

    FILE is a TOML description of a launch, a source file with a kernel, or a whole program with
    its own `main`. A program's host code runs on this machine with your rights, and gets any
    ARGUMENTS. A program is always simulated in full. The exit status is 1 if an error is found.

    --block, --grain and --grid-cap change a kernel's configuration. With a description, -D sets one
    of its constants or sizes.

    \b
    Examples:
      gridstride simulate transpose.toml --gpu "RTX 3060"
      gridstride simulate homework.cu -- 1024
    """
    spec = resolve_gpu(gpu)
    if file.suffix.lower() == ".toml":
        _reject_arguments(flags)
        _simulate_description_file(file, spec, flags)
        return
    source, constants = read_source_file(file, flags["include"], compiler_options(flags))
    if is_whole_program(source):
        reject_flags(
            ["kernel"], "a whole program, because all of a program's launches are simulated"
        )
        reject_flags(LAUNCH_KNOBS, "a whole program, which chooses its own launches")
        warn_of_uncompiled_files(file, flags["arguments"])
        _simulate_program(file, source.specialize("", constants), spec, flags)
        return
    _reject_arguments(flags)
    _simulate_kernels(file, compile_source_file(file, spec, flags), flags)


def _reject_arguments(flags: dict[str, Any]) -> None:
    if flags["arguments"]:
        raise InputError(
            f"The extra argument '{flags['arguments'][0]}' cannot be used, because only a program "
            "with a `main` takes arguments. Give just one file."
        )


def _estimate(result: LaunchResult, gpu: GpuSpec) -> LaunchEstimate | None:
    return estimate_launch(result, gpu, RecordingLibrary.for_store(Store.of_owner()))


def _print_launch(result: LaunchResult, gpu: GpuSpec, sources: Mapping[str, str]) -> None:
    if result.stdout:
        print_text(result.stdout.expandtabs())
    print_report(simulation_report(result, gpu, sources, _estimate(result, gpu)))


def _simulate_description_file(file: Path, gpu: GpuSpec, flags: dict[str, Any]) -> None:
    launch = read_described_launch(file, gpu, flags)
    result = launch.simulate(flags)
    if flags["as_json"]:
        print_json(simulation_json(result, gpu, _estimate(result, gpu)))
    else:
        _print_launch(result, gpu, whole_source(launch.target.source).texts)
    sys.exit(EXIT_FAILURE if result.errors else 0)


def _simulate_kernels(file: Path, compiled: CompiledFile, flags: dict[str, Any]) -> None:
    """Simulate the chosen kernel of a file that has no `main`, or else each of its kernels."""
    chosen = compiled.choose_kernel(file.name, flags["kernel"])
    names = [chosen] if flags["kernel"] else compiled.kernel_names
    results = []
    failed = []
    for name in names[:MAX_SIMULATED_KERNELS]:
        if len(names) > 1 and not flags["as_json"]:
            print_text(f"\n── {name} ──")
        try:
            result = _simulate_kernel(file, compiled, name, flags)
        except InputError as error:
            if len(names) == 1:
                raise
            print_status(f"The kernel `{name}` was not simulated. {error}")
            failed.append(name)
            continue
        results.append(result)
        if not flags["as_json"]:
            _print_launch(
                result, compiled.gpu, compiled.source.specialize("", compiled.constants).texts
            )
    if rest := names[MAX_SIMULATED_KERNELS:]:
        print_status(
            f"Only the first {MAX_SIMULATED_KERNELS} kernels were simulated. Use --kernel to "
            f"simulate one of the others: {', '.join(rest[:MAX_LISTED_KERNELS])}."
        )
    has_errors = any(result.errors for result in results)
    if flags["as_json"]:
        print_json(
            {
                "ok": not has_errors and not failed,
                "source": "simulated",
                "gpu": compiled.gpu.name,
                "stdout": "".join(result.stdout for result in results),
                "launches": [
                    launch_json(result, _estimate(result, compiled.gpu)) for result in results
                ],
                "not_simulated": [*failed, *rest],
            }
        )
    if has_errors:
        sys.exit(EXIT_FAILURE)
    sys.exit(EXIT_BAD_INPUT if failed else 0)


def _simulate_kernel(
    file: Path, compiled: CompiledFile, name: str, flags: dict[str, Any]
) -> LaunchResult:
    """Work out a launch and simulate it. The result's notes say what that launch may hide."""
    inferred = compiled.infer_description(name)
    if inferred.first_result and not inferred.has_output:
        reject_flags(LAUNCH_KNOBS, "a kernel that has no output")
        result = inferred.first_result  # A kernel that only prints can have no description.
        shape = format_grid_and_block(result.geometry.grid, result.geometry.block)
        print_status(f"{file.name} has no `main`, so gridstride launched `{name}` with {shape}.")
        return with_inference_caveats(result, inferred)
    launch = choose_inferred_launch(file, name, inferred, compiled.gpu, flags)
    return with_inference_caveats(launch.simulate(flags), inferred, launch.is_capped_by_flag)


def _simulate_program(file: Path, source: SourceUnit, gpu: GpuSpec, flags: dict[str, Any]) -> None:
    def forward_output(stream: str, text: str) -> None:
        print(text, end="", file=sys.stderr if stream == "stderr" else sys.stdout, flush=True)

    with progress_bar() as show:
        options = ProgramOptions(
            arguments=flags["arguments"],
            stdin=None,
            seconds=flags["time_limit"],
            progress=show,
            on_slow=partial(warn_of_slow_launch, _PROGRAM_ADVICE),
            on_output=None if flags["as_json"] else forward_output,
        )
        result = run_program_file(file, source, gpu, options)
    library = RecordingLibrary.for_store(Store.of_owner())
    summary = program_json(result, gpu, library)
    if flags["as_json"]:
        print_json(summary)
    else:
        for report in program_reports(result, gpu, source.texts, library):
            print_text(f"\n── {report.title} ──")
            print_report(report)
    if result.stopped and result.stop_kind != "hang":
        sys.exit(EXIT_BAD_INPUT)
    sys.exit(0 if summary["ok"] else EXIT_FAILURE)
