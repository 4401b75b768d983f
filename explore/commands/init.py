"""`gridstride init`: generate the TOML description that is needed to launch a user's kernel."""

import os
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import click

from gridstride.explore.commands.terminal.options import FILE, NEW_FILE, gpu_flag, resolve_gpu
from gridstride.explore.commands.terminal.output import print_status, print_text
from gridstride.explore.commands.terminal.user_kernels import (
    compile_source_file,
    source_flags,
    warn_of_uncompiled_files,
)
from gridstride.explore.limits.compiled_file import MAX_LISTED_KERNELS, CompiledFile
from gridstride.explore.workloads.inference.observed import ObservedLaunch, Origin
from gridstride.explore.workloads.inference.program_launch import observe_program
from gridstride.explore.workloads.kernel_file import description_to_toml
from gridstride.explore.workloads.source_file import is_whole_program
from gridstride.kernels.errors import InputError
from gridstride.kernels.files import check_new_file, write_new_file
from gridstride.kernels.names import function_name

_ORIGINS: dict[Origin, str] = {
    "program": "This launch was recorded by running the program.",
    "launch_line": (
        "The launch is from the file's <<<>>> line. gridstride guessed any values not given there."
    ),
    "default": "The file has no launch, so gridstride guessed the sizes and scalars. Check them.",
}


@click.command(short_help="Generate a TOML description of your kernel.")
@click.argument("file", type=FILE)
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENTS]")
@click.option("--kernel", help="The kernel to describe. The default is the file's first kernel.")
@click.option(
    "--output",
    "-o",
    type=NEW_FILE,
    help="The new file to write. The default is FILE with the extension .toml.",
)
@click.option(
    "--no-run",
    is_flag=True,
    help="Do not run the file's `main`. Read the launch from the file's <<<>>> line instead.",
)
@gpu_flag
@source_flags
def command(
    file: Path, kernel: str | None, output: Path | None, gpu: str | None, **flags: Any
) -> None:
    """Generate a TOML description of a kernel in a CUDA, PTX or cubin file. No GPU is needed.

    The description gives the kernel's arguments, grid and knobs to `run`, `tune` and `verify`. If
    the file has a `main`, it runs on this machine with your rights and with any ARGUMENTS, until it
    launches the kernel. The arrays' roles and the knobs are found by simulating the kernel.

    \b
    Examples:
      gridstride init saxpy.cu
      gridstride init homework.cu --kernel blur -- 1024
    """
    output = check_new_file(output or file.with_suffix(".toml"))
    compiled = compile_source_file(file, resolve_gpu(gpu), flags)
    name = compiled.choose_kernel(file.name, kernel)
    observed = None
    if is_whole_program(compiled.source) and not flags["no_run"]:
        name, observed = _run_program(file, compiled, name, not kernel, flags["arguments"])
    elif flags["arguments"]:
        raise InputError(
            f"The extra argument '{flags['arguments'][0]}' would be passed to the file's `main`, "
            "but no `main` is being run. Remove the extra arguments, or give a file that has a "
            "`main` and leave out --no-run."
        )
    others = [other for other in compiled.kernel_names if other not in (name, function_name(name))]
    if others and not kernel:
        listed = ", ".join(others[:MAX_LISTED_KERNELS])
        print_status(f"Describing the kernel `{name}`. Use --kernel to choose another: {listed}.")

    def relative_to_output(path: str | Path) -> str:
        return Path(os.path.relpath(Path(path).resolve(), output.resolve().parent)).as_posix()

    inferred = compiled.infer_description(name, observed, lambda array: _npy_name(output, array))
    description = inferred.validate()
    include_folders = tuple(map(relative_to_output, description.include))
    description = description.model_copy(update={"include": include_folders})
    text = description_to_toml(description, relative_to_output(file))
    with ExitStack() as undo:
        for file_name, content in inferred.files.items():
            undo.callback(write_new_file(output.parent / file_name, content).unlink)
        write_new_file(output, f"# {_ORIGINS[inferred.origin]}\n{text}")
        undo.pop_all()
    for problem in inferred.problems:
        print_status(problem)
    written = ", ".join([str(output), *inferred.files])
    print_text(f"Wrote {written}. Review the description, then run `gridstride tune {output}`.")


def _run_program(
    file: Path,
    compiled: CompiledFile,
    kernel: str,
    accepts_any_kernel: bool,
    arguments: tuple[str, ...],
) -> tuple[str, ObservedLaunch | None]:
    """Return the kernel's full name and its launch. If there is no launch, print the reason."""
    warn_of_uncompiled_files(file, arguments)
    print_status(
        f"Running {file.name} in a temporary folder, to see how the program launches `{kernel}`. "
        "Use --no-run to skip this step."
    )
    source = compiled.source.specialize("", compiled.constants)
    substitutes = compiled.kernel_names if accepts_any_kernel else []
    try:
        return observe_program(
            file, source, compiled.gpu, arguments, kernel, substitutes, print_status
        )
    except InputError as error:
        print_status(f"{error} gridstride will infer the launch from the source code instead.")
        return kernel, None


def _npy_name(output: Path, array: str) -> str:
    """Return a name for an array's file that no file beside the description has."""
    suffixes = ("" if number == 1 else f"-{number}" for number in count(1))
    names = (f"{output.stem}.{array}{suffix}.npy" for suffix in suffixes)
    return next(name for name in names if not os.path.lexists(output.parent / name))
