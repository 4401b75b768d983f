"""Compile a CUDA file that has no kernel description yet, and list or describe its kernels.

A file taken from a real project seldom compiles alone. This module looks for its headers in nearby
folders, and guesses the constants and template arguments that its build system would supply.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gridstride.explore.limits.inspection import Inspection, inspect_source
from gridstride.explore.limits.launch_lines import launched_instance, observe_launch_lines
from gridstride.explore.workloads.inference.describing import infer_description
from gridstride.explore.workloads.inference.observed import ObservedLaunch
from gridstride.explore.workloads.inference.writing import InferredDescription, KernelToDescribe
from gridstride.explore.workloads.kernel_declarations import (
    find_kernel_declaration,
    find_kernel_declarations,
    guess_constant,
)
from gridstride.explore.workloads.source_file import find_missing_header_folder, read_source_file
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.names import function_name, unqualified_function_name
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.targets.source.building import BuildResult, build_kernel
from gridstride.kernels.targets.source.description import LAUNCH_KNOBS
from gridstride.kernels.targets.source.instances import build_instances
from gridstride.kernels.targets.source.source_unit import SourceUnit

MAX_LISTED_KERNELS = 20
_MAX_COMPILE_ATTEMPTS = 6
LIBRARY_NAMESPACES = ("cub::", "thrust::")
_UNDEFINED_IDENTIFIER = re.compile(r'identifier "(\w+)" is undefined')
_CONSTANT_NAME = re.compile(r"[A-Z][A-Z\d_]+|(?i:\w*(block|tile|unroll|vector)\w*)")


@dataclass(frozen=True)
class ListedKernel:
    """One kernel of a file. `registers` is None if it does not compile, and `note` says why."""

    name: str
    registers: int | None
    note: str = ""


@dataclass(frozen=True)
class CompiledFile:
    """A compiled CUDA file.

    Attributes:
        source: The file, with the include folders that it turned out to need.
        constants: The constants that were given with -D or guessed.
        inspection: The compiler's output for the whole file.
        gpu: The GPU that it was compiled for.
        remarks: Messages that tell the user what was guessed.
    """

    source: SourceUnit
    constants: Knobs
    inspection: Inspection
    gpu: GpuSpec
    remarks: tuple[str, ...]

    @property
    def kernels(self) -> list[ListedKernel]:
        """The file's kernels. A template that it never instantiates gets guessed arguments."""
        select = partial(self.source.specialize, constants=self.constants)
        return list_kernels(self.source, self.inspection.built, select, self.gpu)

    def choose_kernel(self, file_name: str, requested: str | None) -> str:
        """Return the requested kernel's name, or the first kernel's if none was requested.

        Raises InputError if the file does not compile, or has no such kernel.
        """
        if problem := self.inspection.built.problem:
            raise InputError(problem)
        if not self.kernel_names:
            raise InputError(
                f"{file_name} has no `__global__` function. Give the file that defines the kernel."
            )
        if requested:
            self._check_kernel_name(requested)
        return requested or self.kernel_names[0]

    @property
    def kernel_names(self) -> list[str]:
        """The kernels' distinct names, as the source spells them or else as the compiler does."""
        names = [
            function_name(guess.kernel) if guess.template_arguments else guess.kernel
            for guess in find_kernel_declarations(self.source.code)
        ]
        if not names:
            compiled = [name for name, _ in self.inspection.built.kernels]
            names = [name for name in compiled if not name.startswith(LIBRARY_NAMESPACES)]
        return list(dict.fromkeys(names))

    def build_kernel(self, kernel: str) -> BuildResult:
        """Compile one kernel of the file."""
        source = self.source.specialize(kernel, self.constants)
        return inspect_source(source, self.gpu.architecture).built

    def _check_kernel_name(self, name: str) -> None:
        """Raise InputError, with the names of the file's kernels, if it has none of this name."""
        known = [*self.kernel_names, *(kernel for kernel, _ in self.inspection.built.kernels)]
        is_listed = unqualified_function_name(name) in map(unqualified_function_name, known)
        # A template in a header is not listed, so an unlisted name is accepted if it compiles.
        if not is_listed and self.build_kernel(name).errors:
            raise InputError(
                f"The file has no kernel named {quoted(name)}. Pass one of these names to "
                f"--kernel: {', '.join(self.kernel_names[:MAX_LISTED_KERNELS])}."
            )

    def infer_description(
        self,
        name: str,
        observed: ObservedLaunch | None = None,
        name_file: Callable[[str], str] = "{}.npy".format,
    ) -> InferredDescription:
        """Describe the named kernel from a launch that was observed, or else from its launch line.

        A template that is named without arguments gets those of an instance that the file makes,
        or else guessed ones. `name_file` gives the name of the .npy file for an array's name.
        """
        code = self.source.specialize("", self.constants).text
        instances = [instance for instance, _ in self.inspection.built.kernels]
        kernel = launched_instance(code, name, instances)
        guess = find_kernel_declaration(self.source.code, name)
        constants = dict(self.constants)
        is_guessed = "<" not in kernel and bool(guess.template_arguments)
        if is_guessed:
            kernel, template_constants = _instantiate_template(name, guess.template_arguments)
            constants |= template_constants
        source = self.source.specialize(kernel, constants, LAUNCH_KNOBS)
        built = build_kernel(source, self.gpu.architecture)
        if built.errors and is_guessed:
            raise InputError(
                f"The kernel's template arguments were guessed as {quoted(guess.kernel)}, which "
                f"does not compile. Give the correct arguments with --kernel. {built.problem}"
            )
        if built.errors:
            raise InputError(built.problem)
        launches = [observed] if observed else observe_launch_lines(code, source.kernel, constants)
        compiled = KernelToDescribe(self.source, kernel, constants, built, self.gpu)
        return infer_description(compiled, launches, name_file)


def list_kernels(
    source: SourceUnit,
    whole_file: BuildResult,
    select: Callable[[str], SourceUnit],
    gpu: GpuSpec,
    chosen: str = "",
) -> list[ListedKernel]:
    """List the kernels that compiling a whole file gave, and the templates that it did not use.

    `select` returns the source to compile for one kernel. An unused template is listed as the
    instance `chosen` if that is one of its instances, and otherwise with guessed arguments.
    """
    kernels = [ListedKernel(name, registers) for name, registers in whole_file.kernels]
    if not source.is_cpp:
        return kernels
    instantiated = {function_name(kernel.name) for kernel in kernels}
    names = []
    for guess in find_kernel_declarations(source.code):
        template = function_name(guess.kernel)
        if guess.template_arguments and template not in instantiated:
            names.append(chosen if chosen.startswith(f"{template}<") else guess.kernel)
    builds = build_instances(list(map(select, names)), gpu.architecture)
    for name, built in zip(names, builds, strict=True):
        if built.errors:
            kernels.append(ListedKernel(name, None, str(built.errors[0])))
        else:
            is_chosen = name == chosen
            note = "never launched in this file" if is_chosen else "with guessed template arguments"
            kernels.append(ListedKernel(name, built.registers, note))
    return kernels


def infer_from_source(
    source: SourceUnit, kernel: str, constants: tuple[tuple[str, int | str], ...], gpu: GpuSpec
) -> InferredDescription:
    """Describe a kernel under exactly this name, from its launch line if the source has one.

    This runs no native code. Raises InputError if the kernel cannot be compiled or described.
    """
    knobs = dict(constants)
    specialized = source.specialize(kernel, knobs, LAUNCH_KNOBS)
    built = build_kernel(specialized, gpu.architecture)
    if built.errors:
        raise InputError(built.problem)
    launches = observe_launch_lines(specialized.text, specialized.kernel, knobs)
    compiled = KernelToDescribe(source, kernel, knobs, built, gpu, may_rename=False)
    return infer_description(compiled, launches)


def _instantiate_template(
    name: str, guesses: Sequence[tuple[str, str]]
) -> tuple[str, dict[str, str]]:
    """Return a template's name with its arguments, and the constants that those refer to.

    `guesses` pairs each template parameter with a value. A numeric value becomes a named constant,
    so that it can be swept. One that equals the guessed block size becomes the `block` knob.
    """
    arguments = []
    constants = {}
    for parameter, value in guesses:
        if value == str(LAUNCH_KNOBS["block"]):
            arguments.append("block")
        elif value.isdigit():
            arguments.append(parameter)
            constants[parameter] = value
        else:
            arguments.append(value)
    return f"{name}<{', '.join(arguments)}>", constants


def compile_cuda_file(
    path: Path, folders: Sequence[Path], options: Sequence[str], gpu: GpuSpec
) -> CompiledFile:
    """Compile a CUDA file with the given include folders and compiler options.

    After a failure, try again with a missing header's folder or with guesses for undefined
    constants. The result's `remarks` report each of those steps.
    """
    source, constants = read_source_file(path, folders, options)
    remarks: list[str] = []
    for _ in range(_MAX_COMPILE_ATTEMPTS):
        inspection = inspect_source(source.specialize("", constants), gpu.architecture)
        if folder := find_missing_header_folder(inspection.built, path):
            source = replace(source, folders=(*source.folders, str(folder)))
            remarks.append(f"Headers were found in {folder}.")
        elif guesses := guess_constants(inspection.built, source.code):
            constants = {**constants, **guesses}
            listing = ", ".join(f"{name} = {value}" for name, value in guesses.items())
            remarks.append(
                "The file uses constants that it does not define, so gridstride guessed their "
                f"values: {listing}."
            )
        else:
            break
    return CompiledFile(source, constants, inspection, gpu, tuple(remarks))


def guess_constants(built: BuildResult, code: str) -> Knobs:
    """Guess values for the identifiers that the compiler reports as undefined.

    Return no guesses if any of them is called as a function or is not named like a constant,
    because the code then needs more than constants to compile.
    """
    matches = [_UNDEFINED_IDENTIFIER.search(error.text) for error in built.errors]
    names = [match[1] for match in matches if match]
    for name in names:
        if not _CONSTANT_NAME.fullmatch(name) or re.search(rf"\b{name}\s*\(", code):
            return {}
    return {name: int(guess_constant(name)) for name in names}
