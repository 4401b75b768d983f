"""The steps of analysing CUDA source on the workbench. Each is a call to make in a subprocess.

Only `program_call` runs the source's host code. The other steps compile and simulate.
"""

import re
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from gridstride.explore.execution.analysis_tasks import Call, TaskRunner
from gridstride.explore.limits.compiled_file import (
    LIBRARY_NAMESPACES,
    ListedKernel,
    infer_from_source,
    list_kernels,
)
from gridstride.explore.limits.launch_lines import launched_instance, observe_launch_lines
from gridstride.explore.workloads.inference.writing import InferredDescription
from gridstride.explore.workloads.kernel_declarations import (
    find_kernel_declaration,
    find_kernel_declarations,
)
from gridstride.kernels.names import function_name
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import DEFAULT_GPU, GPUS, GpuSpec
from gridstride.kernels.runtime.compiling import compile_cached
from gridstride.kernels.runtime.listings import disassemble
from gridstride.kernels.runtime.user_programs import COMPILE_SECONDS, compile_user_program
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.program import ProgramOptions, ProgramResult, run_program
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.building import BuildResult, build_kernel
from gridstride.kernels.targets.source.description import LAUNCH_KNOBS, KernelDescription
from gridstride.kernels.targets.source.simulation import simulate_description, with_line_info
from gridstride.kernels.targets.source.source_unit import SourceUnit, whole_source

SIMULATION_SECONDS = 120
# A program's device memory lives in the subprocess, and must fit in that process's own limit.
_PROGRAM_MEMORY_BYTES = 10**9
_STOPPED = (
    "The simulation was stopped, because it reached its limit on time or memory. Use smaller "
    "sizes, or run `gridstride simulate` in a terminal, where the limits are higher."
)
_LAUNCH_REGISTERS = re.compile(r"%n?(?:tid|ctaid)\.[xyz]|\.extern \.shared")
_INDEX_VARIABLE = re.compile(r"\b(?:threadIdx|blockIdx|blockDim|gridDim)\b")
# These functions can return NaN, so the inferred launch may need other initial values.
_NEEDS_SUITABLE_INPUTS = re.compile(r"(sqrt|log|pow|acos|asin|atanh|gamma|nan)\w*\s*\(")
_CONDITION = re.compile(r"\b(?:if|for|while) \([^){]*")
_LINE_INFO = re.compile(r"(?m)^\s*\.(?:loc|file)\s.*\n|^\s*\.section\s+\.debug[^}]*\}")


@dataclass(frozen=True)
class KernelList:
    """A source's kernels, with the one to open first at the front, and the compiler's report."""

    kernels: tuple[ListedKernel, ...]
    built: BuildResult


@dataclass(frozen=True)
class CompiledKernel:
    """A compiled kernel. `signature` changes after any edit that may call for another launch."""

    built: BuildResult
    signature: str = ""
    parameter_names: tuple[str, ...] = ()

    @property
    def ptx(self) -> str:
        """The PTX, without the line information that only the simulator needs."""
        return _LINE_INFO.sub("", self.built.ptx)


def list_call(source: SourceUnit, constants: Knobs, chosen: str, gpu: GpuSpec) -> Call[KernelList]:
    """List the kernels. `chosen` is the instance to list for a template that has no other."""
    arguments = source, dict(constants), chosen, gpu
    return Call(_list, arguments, COMPILE_SECONDS, stamp=source.program.stamp)


def compile_call(source: SourceUnit, gpu: GpuSpec) -> Call[CompiledKernel]:
    """Compile a source whose kernel and constants have been set."""
    return Call(_compile, (source, gpu), COMPILE_SECONDS, stamp=source.program.stamp)


def disassemble_call(source: SourceUnit, gpu: GpuSpec) -> Call[str]:
    return Call(_disassemble, (source, gpu), COMPILE_SECONDS, stamp=source.program.stamp)


def describe_call(
    source: SourceUnit, kernel: str, constants: Knobs, gpu: GpuSpec
) -> Call[InferredDescription]:
    """Work out a launch for a kernel, from its `<<<>>>` line if it has one."""
    arguments = with_line_info(source), kernel, tuple(constants.items()), gpu
    seconds = COMPILE_SECONDS + SIMULATION_SECONDS
    return Call(infer_from_source, arguments, seconds, _STOPPED, source.program.stamp)


def simulate_call(
    description: KernelDescription, gpu: GpuSpec, in_full: bool
) -> Call[LaunchResult]:
    """Simulate a described launch. Unless `in_full` is set, a large one is sampled."""
    stamp = whole_source(description).program.stamp
    seconds = COMPILE_SECONDS + SIMULATION_SECONDS
    return Call(_simulate, (description, gpu, in_full), seconds, _STOPPED, stamp)


def program_call(
    source: SourceUnit, gpu: GpuSpec, arguments: tuple[str, ...]
) -> Call[ProgramResult]:
    """Run a whole program in an empty folder. Its host code has this user's rights."""
    seconds = COMPILE_SECONDS + SIMULATION_SECONDS
    return Call(_run_program, (source, gpu, arguments), seconds, _STOPPED, source.program.stamp)


def _list(source: SourceUnit, constants: Knobs, chosen: str, gpu: GpuSpec) -> KernelList:
    def select(kernel: str) -> SourceUnit:
        return with_line_info(source.specialize(kernel, constants, LAUNCH_KNOBS))

    built = build_kernel(select(""), gpu.architecture)
    if built.errors:
        return KernelList((), built)
    declared = [declaration.kernel for declaration in find_kernel_declarations(source.code)]
    if not source.is_cpp:
        registers = dict(built.kernels)
        return KernelList(
            tuple(ListedKernel(name, registers.get(name)) for name in declared), built
        )

    kernels = [
        replace(kernel, name=kernel.name.replace("(anonymous namespace)::", ""))
        for kernel in list_kernels(source, built, select, gpu, chosen)
    ]
    text = source.specialize("", constants).text
    names = [kernel.name for kernel in kernels]
    declared_functions = [function_name(name) for name in declared]

    def order(kernel: ListedKernel) -> tuple[bool, bool, int, bool]:
        """Put the user's own kernels first, those that compile first, and then in source order."""
        function = function_name(kernel.name)
        return (
            function.startswith(LIBRARY_NAMESPACES),
            kernel.registers is None,
            [*declared_functions, function].index(function),
            kernel.name != launched_instance(text, function, names),
        )

    return KernelList(tuple(sorted(kernels, key=order)), built)


def _compile(source: SourceUnit, gpu: GpuSpec) -> CompiledKernel:
    # With line information, the simulation can reuse this compile.
    built = build_kernel(with_line_info(source), gpu.architecture)
    if built.errors:
        return CompiledKernel(built)
    declaring_text = next(
        (text for text in source.texts.values() if function_name(source.kernel) in text), ""
    )
    declaration = find_kernel_declaration(declaring_text, source.kernel)
    names = declaration.parameter_names
    lines = observe_launch_lines(source.text, source.kernel, {}) if source.is_cpp else []
    signature = (
        function_name(source.kernel),
        names,
        [parameter.type_text for parameter in built.parameters],
        built.max_threads,
        sorted({word.replace("%n", "%") for word in _LAUNCH_REGISTERS.findall(built.ptx)}),
        [(line.grid, line.block, line.shared, line.arguments) for line in lines],
        _indexing_code(declaration.body),
        sorted(set(_NEEDS_SUITABLE_INPUTS.findall(declaration.body))),
    )
    return CompiledKernel(built, repr(signature), names)


def _indexing_code(body: str) -> list[str]:
    """Return the statements that compute a thread's indices, and the conditions that bound them."""
    statements = re.split(r"[;{}]", body)
    indices = [statement.strip() for statement in statements if _INDEX_VARIABLE.search(statement)]
    return [*indices, *_CONDITION.findall(body)]


def _disassemble(source: SourceUnit, gpu: GpuSpec) -> str:
    return disassemble(compile_cached(with_line_info(source).program, gpu.architecture).cubin)


def _simulate(description: KernelDescription, gpu: GpuSpec, in_full: bool) -> LaunchResult:
    options = SimulationOptions(sample=not in_full, seconds=SIMULATION_SECONDS)
    return simulate_description(description, gpu, options).result


def _run_program(source: SourceUnit, gpu: GpuSpec, arguments: tuple[str, ...]) -> ProgramResult:
    with tempfile.TemporaryDirectory(prefix="gridstride-", ignore_cleanup_errors=True) as folder:
        options = ProgramOptions(
            arguments, Path(folder), seconds=SIMULATION_SECONDS, memory_bytes=_PROGRAM_MEMORY_BYTES
        )
        return run_program(source.program, gpu, options)


@cache
def _warm_up() -> None:
    source = SourceUnit("__global__ void ready(float* x) { *x = 1; }", "ready")
    gpu = GPUS[DEFAULT_GPU]
    compile_user_program(source.program, gpu.architecture)  # This bypasses the disk cache.
    _compile(source, gpu)


RUNNER = TaskRunner(_warm_up)
