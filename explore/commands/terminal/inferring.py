"""Inferring the launch of a kernel that is given as a source file, with no description."""

from pathlib import Path

from gridstride.explore.commands.terminal.op_flags import Flags
from gridstride.explore.commands.terminal.output import print_status
from gridstride.explore.commands.terminal.user_kernels import compile_source_file, compiler_options
from gridstride.explore.limits.compiled_file import MAX_LISTED_KERNELS
from gridstride.explore.workloads.inference.writing import InferredDescription
from gridstride.explore.workloads.kernel_file import description_to_toml
from gridstride.explore.workloads.source_file import is_whole_program, read_source_file
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.targets.source.description import KernelDescription


def infer_one_kernel(file: Path, gpu: GpuSpec, flags: Flags) -> tuple[str, InferredDescription]:
    """Return the name of the source file's chosen kernel, and the launch inferred for it.

    Raises InputError if the file has a `main`, or if it has several kernels and none was chosen.
    """
    source, _ = read_source_file(file, flags["include"], compiler_options(flags))
    if is_whole_program(source):
        raise InputError(
            f"{file.name} is a whole program, and this command does not run host code. To run the "
            f"program and estimate each of its launches, use `gridstride simulate {file}`. To "
            f"describe one of its kernels, use `gridstride init {file}`."
        )
    compiled = compile_source_file(file, gpu, flags)
    name = compiled.choose_kernel(file.name, flags["kernel"])
    if len(compiled.kernel_names) > 1 and not flags["kernel"]:
        raise InputError(
            f"{file.name} has several kernels. Pass one of these names to --kernel: "
            f"{', '.join(compiled.kernel_names[:MAX_LISTED_KERNELS])}."
        )
    return name, compiled.infer_description(name)


def validate_and_print(file: Path, name: str, inferred: InferredDescription) -> KernelDescription:
    """Return the description that was inferred for the kernel `name`, and show it to the user."""
    description = inferred.validate()
    print_status(
        f"{file.name} has no `main`, so gridstride inferred the launch shown below. To change "
        f"the launch, run `gridstride init {file} --kernel {name}` and edit the "
        f"description.\n\n{description_to_toml(description, file.name)}"
    )
    return description
