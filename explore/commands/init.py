"""`gridstride init`: generate the TOML description that is needed to launch a user's kernel."""

import os
from pathlib import Path
from typing import Any

import click

from gridstride.explore.commands.terminal.options import FILE, NEW_FILE, gpu_flag, resolve_gpu
from gridstride.explore.commands.terminal.output import print_status, print_text
from gridstride.explore.commands.terminal.user_kernels import compile_source_file, source_flags
from gridstride.explore.workloads.kernel_file import description_to_toml
from gridstride.kernels.files import check_new_file, write_new_file

_HEADING = "# These values are guesses. Check the grid, and each argument's role and length.\n"
_MAX_LISTED_KERNELS = 20


@click.command(short_help="Generate a TOML description of your kernel.")
@click.argument("file", type=FILE)
@click.option("--kernel", help="The kernel to describe. The default is the file's first kernel.")
@click.option(
    "--output",
    "-o",
    type=NEW_FILE,
    help="The new file to write. The default is FILE with the extension .toml.",
)
@gpu_flag
@source_flags
def command(
    file: Path, kernel: str | None, output: Path | None, gpu: str | None, **flags: Any
) -> None:
    """Generate a TOML description of a kernel in a CUDA, PTX or cubin file. No GPU is needed.

    The description gives the kernel's arguments, grid and knobs to `run`, `tune` and `verify`. Its
    values are guessed from the source, so review them before you use it.
    """
    output = check_new_file(output or file.with_suffix(".toml"))
    compiled = compile_source_file(file, resolve_gpu(gpu), flags)
    first_kernel = compiled.first_kernel(file.name)
    names = compiled.kernel_names
    if len(names) > 1 and not kernel:
        others = ", ".join(names[1:_MAX_LISTED_KERNELS])
        print_status(f"Using the file's first kernel. Use --kernel to choose another: {others}.")

    def relative_to_output(path: str | Path) -> str:
        return Path(os.path.relpath(Path(path).resolve(), output.resolve().parent)).as_posix()

    description = compiled.describe_kernel(kernel or first_kernel)
    include_folders = tuple(map(relative_to_output, description.include))
    description = description.model_copy(update={"include": include_folders})
    write_new_file(output, _HEADING + description_to_toml(description, relative_to_output(file)))
    print_text(f"Wrote {output}. Review it, then run `gridstride tune {output}`.")
