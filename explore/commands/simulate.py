"""`gridstride simulate`: run a CUDA kernel or a whole program with no GPU, and explain it."""

import sys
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
)
from gridstride.explore.report.program_report import program_json, program_reports
from gridstride.explore.report.simulation_report import simulation_json, simulation_report
from gridstride.explore.workloads.kernel_file import description_to_toml, read_description_file
from gridstride.explore.workloads.source_file import read_source_file, run_program_file
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.launch import DEFAULT_SECONDS, SimulationOptions
from gridstride.kernels.simulator.program import ProgramOptions, has_main
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.simulation import simulate_description
from gridstride.kernels.targets.source.source_unit import SourceUnit, whole_source


@click.command(short_help="Run your kernel with no GPU, and find why it is slow or wrong.")
@click.argument("file", type=FILE)
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENTS]")
@click.option(
    "--full",
    is_flag=True,
    help="Simulate every block. By default, a large launch is sampled. A whole program is always "
    "simulated in full.",
)
@click.option("--kernel", help="The kernel to run, in a source file that has no `main`.")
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
        _simulate_launch(read_description_file(file), spec, flags)
        return
    source, constants = read_source_file(file, flags["include"], compiler_options(flags))
    if source.is_cpp and has_main(source.code):
        reject_flags(["kernel"], "a whole program, all of whose launches are simulated")
        _simulate_program(file, source.specialize("", constants), spec, flags)
        return
    _reject_arguments(flags)
    compiled = compile_source_file(file, spec, flags)
    description = compiled.describe_kernel(flags["kernel"] or compiled.first_kernel(file.name))
    print_status(
        f"{file.name} has no `main`, so its launch was worked out as below. To change it, run "
        f"`gridstride init {file}` and edit the description.\n\n"
        f"{description_to_toml(description, file.name)}"
    )
    _simulate_launch(description, spec, flags)


def _reject_arguments(flags: dict[str, Any]) -> None:
    if flags["arguments"]:
        raise InputError(
            f"Only a program with a `main` takes arguments, such as {flags['arguments'][0]}. "
            "Give one file."
        )


def _simulate_launch(description: KernelDescription, gpu: GpuSpec, flags: dict[str, Any]) -> None:
    with progress_bar() as show:
        options = SimulationOptions(
            sample=not flags["full"],
            seconds=flags["time_limit"],
            progress=lambda done, total: show(description.kernel, done, total),
        )
        result = simulate_description(description, gpu, options).result
    if flags["as_json"]:
        print_json(simulation_json(result, gpu))
    else:
        if result.stdout:
            print_text(result.stdout.expandtabs())
        print_report(simulation_report(result, gpu, whole_source(description).texts))
    sys.exit(EXIT_FAILURE if result.errors else 0)


def _simulate_program(file: Path, source: SourceUnit, gpu: GpuSpec, flags: dict[str, Any]) -> None:
    def pass_on(stream: str, text: str) -> None:
        print(text, end="", file=sys.stderr if stream == "stderr" else sys.stdout, flush=True)

    with progress_bar() as show:
        options = ProgramOptions(
            arguments=flags["arguments"],
            stdin=None,
            seconds=flags["time_limit"],
            progress=show,
            on_output=None if flags["as_json"] else pass_on,
        )
        result = run_program_file(file, source, gpu, options)
    summary = program_json(result, gpu)
    if flags["as_json"]:
        print_json(summary)
    else:
        for report in program_reports(result, gpu, source.texts):
            print_text(f"\n── {report.title} ──")
            print_report(report)
    if result.stopped and result.stop_kind != "hang":
        sys.exit(EXIT_BAD_INPUT)
    sys.exit(0 if summary["ok"] else EXIT_FAILURE)
