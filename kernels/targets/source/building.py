"""Compiling a user's kernel, and collecting its errors, parameters and resource use.

A compile may never finish, so call these functions only in a process that can be killed.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from gridstride.kernels.errors import InputError
from gridstride.kernels.names import qualified_kernel_name
from gridstride.kernels.planning.knobs import Knobs, parse_knob_value
from gridstride.kernels.planning.sources import UserProgram
from gridstride.kernels.runtime.compiling import compile_cached
from gridstride.kernels.runtime.cubins import preload_elf_reader, read_cubin
from gridstride.kernels.targets.source.compiler_messages import (
    CompilerMessage,
    compile_errors,
    parse_log,
)
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.signature import (
    KernelParameter,
    guess_parameters,
    parameters_from_ptx,
)
from gridstride.kernels.targets.source.source_unit import (
    SourceUnit,
    source_for_config,
    whole_source,
)

_PTX_DECLARATION_START = re.compile(
    r"^(?=\.(?:visible|weak|entry|func|global|const|extern)\b)", re.M
)
# This matches a whole opcode, so it skips `bar.red` and a file that is called red.cu.
_ATOMIC_OPCODE = re.compile(r"(?<![^\s{;])(?:atom|red)\.[\w.:]+")
_MAX_VALUES_TRIED = 4


@dataclass(frozen=True)
class DeviceVariable:
    """A `__constant__` or `__device__` variable in a compiled source."""

    symbol: str
    size: int
    is_unset: bool  # The kernel reads this `__constant__`, but the source does not initialise it.

    @property
    def name(self) -> str:
        """The demangled name, without its namespaces."""
        return qualified_kernel_name(self.symbol).rpartition("::")[2]


@dataclass(frozen=True)
class BuildResult:
    """What the compiler reported about a kernel. After a failed compile only `messages` is set."""

    messages: tuple[CompilerMessage, ...]
    parameters: tuple[KernelParameter, ...] = ()
    registers: int = 0
    spilled_bytes: int = 0
    static_shared: int = 0
    max_threads: int | None = None  # The block size limit from __launch_bounds__, if there is one.
    ptx: str = ""  # If a kernel was selected, the file's other kernels are left out.
    variables: tuple[DeviceVariable, ...] = ()
    kernels: tuple[tuple[str, int], ...] = ()  # The name and register count of each kernel.
    parameter_bytes: tuple[int, ...] = ()

    @property
    def errors(self) -> list[CompilerMessage]:
        return [message for message in self.messages if message.is_error]

    @property
    def problem(self) -> str:
        """A message with the first compile error, or "" if the source compiled."""
        # Saved runs hold this text, and the T4 export recognises compile failures by its start.
        return f"It does not compile. {self.errors[0]}" if self.errors else ""

    @property
    def never_reads_grid_dim(self) -> bool:
        """Whether the kernel never reads gridDim.x.

        Such a kernel has no grid-stride loop, unless it takes the stride as an argument.
        """
        return bool(self.ptx) and "%nctaid.x" not in self.ptx

    @property
    def has_atomics(self) -> bool:
        return bool(_ATOMIC_OPCODE.search(self.ptx))

    @property
    def has_global_atomics(self) -> bool:
        """Whether the kernel has an atomic that may update global memory."""
        return any(".shared" not in opcode for opcode in _ATOMIC_OPCODE.findall(self.ptx))


def build_kernel(source: SourceUnit, architecture: int) -> BuildResult:
    """Compile a source and report on its kernel. Compile errors are returned, not raised."""
    # The program is part of the cache key because it changes when an included file does.
    return _build_cached(source, source.program, architecture)


@lru_cache(maxsize=512)
def _build_cached(source: SourceUnit, program: UserProgram, architecture: int) -> BuildResult:
    preload_elf_reader()  # This slow import overlaps with any compile running in the background.
    result = compile_cached(program, architecture)
    if not result.cubin:
        return BuildResult(compile_errors(result.log, source.code, source.kernel))
    for name in source.defines:
        if re.search(rf'"{name}" redefined|redefinition of macro "{name}"', result.log):
            text = (
                f"A header in an include folder redefines `{name}`, which overrides the value that "
                "you set. Copy that header into the source file's folder, so that gridstride can "
                "apply your value to the header."
            )
            return BuildResult((CompilerMessage(None, True, text),))

    cubin = read_cubin(result.cubin)
    warnings = tuple(
        message
        for _, message in parse_log(result.log)
        if message.line and "#pragma once" not in message.text
    )
    kernels = tuple(
        (qualified_kernel_name(symbol), cubin.kernels[symbol].registers)
        for symbol in result.symbols
    )
    if not source.kernel:
        return BuildResult(warnings, ptx=result.ptx, kernels=kernels)

    (symbol,) = result.symbols
    kernel = cubin.kernels[symbol]
    ptx = _ptx_of_one_kernel(result.ptx, symbol)
    if source.is_cpp:
        parameters = parameters_from_ptx(result.ptx)
    else:
        parameters = guess_parameters(kernel.parameter_bytes, ptx)
    variables = tuple(
        DeviceVariable(name, size, _is_unset_constant(name, ptx))
        for name, size in cubin.variables.items()
    )
    return BuildResult(
        messages=warnings,
        parameters=parameters,
        registers=kernel.registers,
        spilled_bytes=result.spilled_bytes(symbol),
        static_shared=kernel.static_shared,
        max_threads=kernel.max_threads,
        ptx=ptx,
        variables=variables,
        kernels=kernels,
        parameter_bytes=tuple(kernel.parameter_bytes),
    )


def _ptx_of_one_kernel(ptx: str, symbol: str) -> str:
    """Remove the other kernels, and our array of parameter types, from a PTX module."""
    declarations = []
    for declaration in _PTX_DECLARATION_START.split(ptx):
        is_kernel = ".entry " in declaration[:30]
        if not is_kernel or re.search(rf"entry {re.escape(symbol)}\b", declaration):
            declarations.append(declaration)
    return re.sub(r"(?m)^.*(gridstride_parameters|// \.globl).*\n", "", "".join(declarations))


def _is_unset_constant(symbol: str, ptx: str) -> bool:
    """Return whether the PTX declares a `__constant__` with no initialiser, and also uses it."""
    declaration = re.search(rf"\.const .*{re.escape(symbol)}(\[\d+\])?;", ptx)
    return bool(declaration) and len(re.findall(rf"{re.escape(symbol)}\b", ptx)) > 1


def check_constants_have_effect(
    description: KernelDescription, build_source: Callable[[SourceUnit], BuildResult]
) -> None:
    """Raise InputError for a swept constant that changes neither the kernel nor its launch."""
    start = description.starting_knobs
    names_in_sizes = description.names_in_sizes
    swept = {
        name: _listed_values(name, texts)
        for name, texts in description.sweep.items()
        if name in description.constants
    }
    # A constant may matter only when another is switched on, so two configurations are tried.
    last_values = {name: values[-1] for name, values in swept.items() if values}
    base_configs = start, {**start, **last_values}

    def comparable_ptx(knobs: Knobs) -> str | None:
        """Return the PTX without comments and generated names, or None if it does not compile."""
        built = build_source(source_for_config(description, knobs))
        return None if built.errors else re.sub(r"//.*|_INTERNAL_\w+", "", built.ptx)

    def changes_code(config: Knobs, name: str, value: int | str) -> bool:
        ptx = comparable_ptx({**config, name: value})
        return ptx is None or ptx != comparable_ptx(config)

    for name, values in swept.items():
        trials = list(dict.fromkeys([*reversed(values), start[name]]))[:_MAX_VALUES_TRIED]
        if name in names_in_sizes or len(trials) < 2:
            continue
        if any(changes_code(config, name, value) for config in base_configs for value in trials):
            continue
        if whole_source(description).usage_of(name) == "parameter":
            fix = (
                f"If `{name}` is a template parameter, add it to the kernel's name, as in "
                f"`my_kernel<{name}>`."
            )
        else:
            fix = f"Check the spelling of {name}, or remove it from the sweep."
        raise InputError(
            f"Sweeping `{name}` has no effect. Every value compiles to the same code, and none of "
            f"the launch's size expressions uses `{name}`. {fix}"
        )


def _listed_values(name: str, texts: Sequence[str]) -> list[int | str]:
    """Return the values that a knob's sweep spells out. A range gives only its two ends."""
    values = []
    for text in texts:
        without_step, _, _ = text.partition(":")
        items = re.split(r"\.\.|[,\s]+", without_step)
        values += [parse_knob_value(name, item) for item in items if item]
    return values
