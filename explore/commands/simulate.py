"""`gridstride simulate`: run a CUDA kernel or a whole program with no GPU, and explain it."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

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
from gridstride.explore.workloads.inference.describing import ERROR_PROBLEM
from gridstride.explore.workloads.kernel_file import description_to_toml, read_description_file
from gridstride.explore.workloads.source_file import read_source_file, run_program_file
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.findings import at_guessed_sizes
from gridstride.kernels.simulator.launch import DEFAULT_SECONDS, SimulationOptions
from gridstride.kernels.simulator.program import ProgramOptions, has_main
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.simulation import simulate_description
from gridstride.kernels.targets.source.source_unit import SourceUnit, whole_source

MAX_SIMULATED_KERNELS = 8
_PROGRAM_ADVICE = (
    "In a whole program, every block of every launch is simulated. To finish sooner, press Ctrl+C "
    "and give the program a smaller problem size. Alternatively, pass `--time-limit 10` to get a "
    "report on a sample of this launch's blocks."
)
_FULL_ADVICE = "To simulate only a sample of the blocks, press Ctrl+C and leave out --full."


@click.command(short_help="Run your kernel with no GPU, and find why it is slow or wrong.")
@click.argument("file", type=FILE)
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENTS]")
@click.option(
    "--full",
    is_flag=True,
    help=(
        "Simulate every block. By default, only a sample of a large launch's blocks is simulated. "
        "A whole program is always simulated in full."
    ),
)
@click.option(
    "--kernel",
    help="Simulate only this kernel. By default, all the kernels in a file with no `main` are "
    "simulated.",
)
@click.option(
    "--time-limit",
    type=click.IntRange(1),
    default=DEFAULT_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="Give up after this many seconds.",
)
@gpu_flag
@source_flags
@json_flag
def command(file: Path, gpu: str | None, **flags: Any) -> None:
    """Run CUDA code on the CPU, find its bugs, and explain line by line why it is slow.

    FILE is a TOML description of a launch, a source file with a kernel, or a whole program with
    its own `main`. A program's host code runs on this machine with your rights, and gets any
    ARGUMENTS. The exit status is 1 if an error is found.

    \b
    Examples:
      gridstride simulate transpose.toml --gpu "RTX 3060"
      gridstride simulate homework.cu -- 1024
    """
    spec = resolve_gpu(gpu)
    if file.suffix.lower() == ".toml":
        reject_flags(["kernel", "include", "define", "option"], "a TOML description")
        _reject_arguments(flags)
        _simulate_description_file(file, spec, flags)
        return
    source, constants = read_source_file(file, flags["include"], compiler_options(flags))
    if source.is_cpp and has_main(source.code):
        reject_flags(
            ["kernel"], "a whole program, because all of a program's launches are simulated"
        )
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


def _warn_of_slow_launch(advice: str, kernel: str, seconds: float) -> None:
    print_status(f"Simulating `{kernel}` will take at least {seconds // 60:,.0f} minutes. {advice}")


def _simulate_launch(
    description: KernelDescription, gpu: GpuSpec, flags: dict[str, Any]
) -> LaunchResult:
    with progress_bar() as show:
        options = SimulationOptions(
            sample=not flags["full"],
            seconds=flags["time_limit"],
            progress=partial(show, description.kernel),
            on_slow=partial(_warn_of_slow_launch, _FULL_ADVICE, description.kernel),
        )
        return simulate_description(description, gpu, options).result


def _estimate(result: LaunchResult, gpu: GpuSpec) -> LaunchEstimate | None:
    return estimate_launch(result, gpu, RecordingLibrary.for_store(Store.of_owner()))


def _print_launch(result: LaunchResult, gpu: GpuSpec, sources: Mapping[str, str]) -> None:
    if result.stdout:
        print_text(result.stdout.expandtabs())
    print_report(simulation_report(result, gpu, sources, _estimate(result, gpu)))


def _simulate_description_file(file: Path, gpu: GpuSpec, flags: dict[str, Any]) -> None:
    description = read_description_file(file)
    result = _simulate_launch(description, gpu, flags)
    if flags["as_json"]:
        print_json(simulation_json(result, gpu, _estimate(result, gpu)))
    else:
        _print_launch(result, gpu, whole_source(description).texts)
    sys.exit(EXIT_FAILURE if result.errors else 0)


def _simulate_kernels(file: Path, compiled: CompiledFile, flags: dict[str, Any]) -> None:
    """Simulate the chosen kernel of a file that has no `main`, or else each of its kernels."""
    first = compiled.first_kernel(file.name)
    compiled.check_kernel_name(flags["kernel"] or first)
    names = [flags["kernel"]] if flags["kernel"] else list(dict.fromkeys(compiled.kernel_names))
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
        result = inferred.first_result  # A kernel that only prints can have no description.
        shape = format_grid_and_block(result.geometry.grid, result.geometry.block)
        print_status(f"{file.name} has no `main`, so gridstride launched `{name}` with {shape}.")
    else:
        description = inferred.validate()
        print_status(
            f"{file.name} has no `main`, so gridstride inferred the launch shown below. To change "
            f"the launch, run `gridstride init {file} --kernel {name}` and edit the "
            f"description.\n\n{description_to_toml(description, file.name)}"
        )
        result = _simulate_launch(description, compiled.gpu, flags)
    if inferred.has_assumed_sizes:
        result = at_guessed_sizes(result)
    # The report lists the errors itself.
    problems = [problem for problem in inferred.problems if not problem.startswith(ERROR_PROBLEM)]
    return replace(result, notes=[*problems, *result.notes])


def _simulate_program(file: Path, source: SourceUnit, gpu: GpuSpec, flags: dict[str, Any]) -> None:
    def pass_on(stream: str, text: str) -> None:
        print(text, end="", file=sys.stderr if stream == "stderr" else sys.stdout, flush=True)

    with progress_bar() as show:
        options = ProgramOptions(
            arguments=flags["arguments"],
            stdin=None,
            seconds=flags["time_limit"],
            progress=show,
            on_slow=partial(_warn_of_slow_launch, _PROGRAM_ADVICE),
            on_output=None if flags["as_json"] else pass_on,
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
