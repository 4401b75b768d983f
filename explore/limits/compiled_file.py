"""Compile a CUDA file that has no kernel description yet, and list or describe its kernels.

A file taken from a real project seldom compiles alone. This module looks for its headers in nearby
folders, and guesses the constants and template arguments that its build system would supply.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gridstride.explore.limits.inspection import Inspection, inspect_source
from gridstride.explore.workloads.kernel_file import (
    validate_description,
)
from gridstride.explore.workloads.launch_guessing import (
    find_kernel_declaration,
    find_kernel_declarations,
    guess_constant,
    guess_launch,
)
from gridstride.explore.workloads.source_file import find_missing_header_folder, read_source_file
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.targets.source.building import BuildResult
from gridstride.kernels.targets.source.description import (
    KernelDescription,
)
from gridstride.kernels.targets.source.signature import check_arguments
from gridstride.kernels.targets.source.source_unit import SourceUnit

_MAX_COMPILE_ATTEMPTS = 6
_GUESSED_BLOCK_SIZE = 256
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
        architecture: The compute capability that it was compiled for, such as 90.
        remarks: Messages that tell the user what was guessed.
    """

    source: SourceUnit
    constants: Knobs
    inspection: Inspection
    architecture: int
    remarks: tuple[str, ...]

    @property
    def kernels(self) -> list[ListedKernel]:
        """The file's kernels. A template that it never instantiates gets guessed arguments."""
        kernels = [
            ListedKernel(name, registers) for name, registers in self.inspection.built.kernels
        ]
        if not self.source.is_cpp:
            return kernels
        instantiated = {kernel.name.partition("<")[0] for kernel in kernels}
        for guess in find_kernel_declarations(self.source.code):
            if not guess.template_arguments or guess.kernel.partition("<")[0] in instantiated:
                continue
            built = self.build_kernel(guess.kernel)
            if built.errors:
                kernels.append(ListedKernel(guess.kernel, None, str(built.errors[0])))
            else:
                note = "with guessed template arguments"
                kernels.append(ListedKernel(guess.kernel, built.registers, note))
        return kernels

    def first_kernel(self, file_name: str) -> str:
        """Return the first kernel's name. Raises InputError if the file has none or is invalid."""
        if problem := self.inspection.built.problem:
            raise InputError(problem)
        if not self.kernel_names:
            raise InputError(
                f"{file_name} has no `__global__` function. Give the file that defines the kernel."
            )
        return self.kernel_names[0]

    @property
    def kernel_names(self) -> list[str]:
        """The kernels' names as the source spells them, or else as the compiler does."""
        names = [
            guess.kernel.partition("<")[0] if guess.template_arguments else guess.kernel
            for guess in find_kernel_declarations(self.source.code)
        ]
        return names or [name for name, _ in self.inspection.built.kernels]

    def build_kernel(self, kernel: str, constants: Knobs | None = None) -> BuildResult:
        """Compile one kernel of the file, with `constants` added to the file's own."""
        source = self.source.specialize(kernel, {**self.constants, **(constants or {})})
        return inspect_source(source, self.architecture).built

    def describe_kernel(self, name: str) -> KernelDescription:
        """Build a description of the named kernel, with a guessed launch and arguments.

        A template that is named without arguments gets guessed ones. Raise InputError if the
        kernel does not compile, or takes an argument that cannot be described, such as a struct.
        """
        guess = find_kernel_declaration(self.source.code, name)
        kernel = name
        constants = dict(self.constants)
        if "<" not in name and guess.template_arguments:
            kernel, template_constants = _instantiate_template(name, guess.template_arguments)
            constants |= template_constants
        uses_block_knob = "block" in re.findall(r"\w+", kernel)
        block_knob = {"block": _GUESSED_BLOCK_SIZE} if uses_block_knob else {}
        built = self.build_kernel(kernel, constants | block_knob)
        if built.errors:
            if kernel == name:
                raise InputError(built.problem)
            # The guess failed, so fall back on an instantiation that the file itself makes.
            for instantiation, _ in self.inspection.built.kernels:
                if instantiation.startswith(f"{name}<"):
                    return self.describe_kernel(instantiation)
            raise InputError(
                f"The kernel's template arguments were guessed as {quoted(guess.kernel)}, which "
                f"does not compile. Give the correct arguments with --kernel. {built.problem}"
            )
        launch = guess_launch(self.source.code, kernel, built)
        check_arguments(launch["arguments"], built.parameters)
        return validate_description(
            {
                "kernel": kernel,
                "code": self.source.code,
                "headers": dict(self.source.headers),
                **launch,
                "include": self.source.folders,
                "options": self.source.options,
                "constants": constants,
            }
        )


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
        if value == str(_GUESSED_BLOCK_SIZE):
            arguments.append("block")
        elif value.isdigit():
            arguments.append(parameter)
            constants[parameter] = value
        else:
            arguments.append(value)
    return f"{name}<{', '.join(arguments)}>", constants


def compile_cuda_file(
    path: Path, folders: Sequence[Path], options: Sequence[str], architecture: int
) -> CompiledFile:
    """Compile a CUDA file with the given include folders and compiler options.

    After a failure, try again with a missing header's folder or with guesses for undefined
    constants. The result's `remarks` report each of those steps.
    """
    source, constants = read_source_file(path, folders, options)
    remarks: list[str] = []
    for _ in range(_MAX_COMPILE_ATTEMPTS):
        inspection = inspect_source(source.specialize("", constants), architecture)
        if folder := find_missing_header_folder(inspection.built, path):
            source = replace(source, folders=(*source.folders, str(folder)))
            remarks.append(f"Headers were found in {folder}.")
        elif guesses := guess_constants(inspection.built, source.code):
            constants = {**constants, **guesses}
            listing = ", ".join(f"{name} = {value}" for name, value in guesses.items())
            remarks.append(
                "The file uses constants that it does not define, so their values were guessed: "
                f"{listing}."
            )
        else:
            break
    return CompiledFile(source, constants, inspection, architecture, tuple(remarks))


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
