"""What the commands that take a user's own kernel share.

Such a kernel comes as a source file (CUDA, PTX or cubin), or as a description: a TOML file that
names the source and gives the kernel's arguments, grid and knobs.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from gridstride.explore.commands.terminal.op_flags import Flags
from gridstride.explore.commands.terminal.output import print_status
from gridstride.explore.execution.devices import installed_gpu, unavailable_reason
from gridstride.explore.formatting import as_flag
from gridstride.explore.workloads.kernel_declarations import launch_warnings
from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.targets.source.description import KernelDescription

if TYPE_CHECKING:
    from gridstride.explore.limits.compiled_file import CompiledFile

SOURCE_FLAG_NAMES = ("include", "define", "option")


def source_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the compiler flags --include, --define and --option to a command."""
    include = click.option(
        "-I",
        "--include",
        multiple=True,
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Add a folder to the header search path. Repeatable.",
    )
    define = click.option(
        "-D", "--define", multiple=True, metavar="NAME=VALUE", help="Define a macro. Repeatable."
    )
    option = click.option(
        "--option",
        multiple=True,
        metavar="FLAG",
        help="Pass a flag to the compiler, as in --option=--use_fast_math. Repeatable.",
    )
    return option(define(include(command)))


def compiler_options(flags: Flags) -> list[str]:
    """Return the compiler's options from --option and --define."""
    return [*flags["option"], *(f"-D{definition}" for definition in flags["define"])]


def compile_source_file(file: Path, gpu: GpuSpec, flags: Flags) -> "CompiledFile":
    """Compile a source file with the command's compiler flags, and print any notes about it."""
    # This import is slow, and a command that is given a description does not need it.
    from gridstride.explore.limits.compiled_file import compile_cuda_file

    compiled = compile_cuda_file(file, flags["include"], compiler_options(flags), gpu)
    for note in compiled.remarks:
        print_status(note)
    return compiled


def warn_of_uncompiled_files(program: Path, arguments: tuple[str, ...]) -> None:
    """Warn of each of a program's arguments that looks like another of its source files."""
    for argument in arguments:
        if argument.lower().endswith((".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".o")):
            print_status(
                f"Only {program.name} is compiled. {argument} is passed to the program as a "
                f'command-line argument. To compile {argument} too, add `#include "{argument}"` to '
                f"{program.name}."
            )


def is_source_file(name: str | Path) -> bool:
    """Return whether an argument names an existing CUDA, PTX or cubin file."""
    return str(name).lower().endswith((".cu", ".cuh", ".ptx", ".cubin")) and Path(name).is_file()


def is_description(name: str | Path) -> bool:
    """Return whether an argument names a TOML description. Raise InputError for a source file."""
    if is_source_file(name):
        raise InputError(
            "A source file cannot be launched without a TOML file that describes the kernel's "
            f"arguments. Run `gridstride init {name}` to generate one."
        )
    return str(name).lower().endswith(".toml")


def read_description_and_warn(path: Path) -> KernelDescription:
    """Read a description, and print a warning for each part of it that looks mistaken."""
    description = read_description_file(path)
    for warning in launch_warnings(description):
        print_status(warning)
    return description


def load_for_launch(path: Path, device: str | None) -> tuple[KernelDescription, GpuSpec]:
    """Return a description and the installed GPU to launch it on. Raise if there is no GPU."""
    description = read_description_and_warn(path)
    if device == "cpu":
        raise InputError(
            "Your own kernel runs only on a GPU, never on the CPU. Remove --device cpu."
        )
    gpu = installed_gpu()
    if not gpu:
        raise DeviceError(
            f"{unavailable_reason('gpu')} Without a GPU, you can run `gridstride simulate`, "
            "`gridstride estimate`, or `gridstride tune` with --gpu and the name of a GPU."
        )
    return description, gpu


def was_given(name: str) -> bool:
    """Return whether a parameter of the running command was given on the command line."""
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def reject_flags(names: Iterable[str | None], file_kind: str) -> None:
    """Raise InputError if one of these flags was given, as none applies to this kind of file."""
    for name in names:
        if name and was_given(name):
            raise InputError(f"{as_flag(name)} cannot be used with {file_kind}. Remove the flag.")
