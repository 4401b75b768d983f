"""Running a user's kernel in the simulator, which needs no GPU."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.geometry import LaunchGeometry
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import Dim3, GpuSpec
from gridstride.kernels.runtime.compiling import compile_cached
from gridstride.kernels.runtime.user_programs import SOURCE_FILE_NAME
from gridstride.kernels.simulator.launch import SimulationOptions, simulate_launch
from gridstride.kernels.simulator.memory import Allocation, DeviceMemory
from gridstride.kernels.simulator.module import LoadedModule
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.arrays import initial_bytes, initial_elements, is_repeatable
from gridstride.kernels.targets.source.building import build_kernel
from gridstride.kernels.targets.source.description import ArgumentDescription, KernelDescription
from gridstride.kernels.targets.source.legality import check_description, kernel_resources
from gridstride.kernels.targets.source.source_unit import (
    SourceUnit,
    description_for_plan,
    source_for_plan,
)
from gridstride.kernels.targets.source.target import SourceTarget
from gridstride.kernels.units import format_bytes

MAX_ARRAY_BYTES = 2**31  # This limits the arrays that one simulation holds in full.
# In a sampled run, an array above this size is stored only where it is touched.
_MAX_DENSE_BYTES = 2**20
# Such an array repeats this many elements. It is not a power of two, so that rows differ.
REPEATED_ELEMENTS = 257 * 256

# This returns the initial bytes of an array, given its length.
InitialContents = Callable[[ArgumentDescription, int, KernelDescription], np.ndarray]


class CompileFailedError(InputError):
    """The kernel's source does not compile."""


def with_line_info(source: SourceUnit) -> SourceUnit:
    """Return the source as the simulator compiles it, with each instruction's line in the PTX."""
    if source.is_cpp and not {"-lineinfo", "--lineinfo"} & set(source.options):
        return replace(source, options=(*source.options, "-lineinfo"))
    return source


class SimulatedKernel:
    """One kernel of a source, compiled for a GPU and loaded into a simulated device.

    Raises CompileFailedError if the source does not compile.
    """

    def __init__(self, source: SourceUnit, gpu: GpuSpec) -> None:
        source = with_line_info(source)
        self.gpu = gpu
        self.built = build_kernel(source, gpu.architecture)
        if self.built.errors:
            raise CompileFailedError(self.built.problem)
        compiled = compile_cached(source.program, gpu.architecture)
        if not compiled.ptx:
            raise InputError(
                "The simulator runs PTX, and a cubin holds only machine code. Give the kernel's "
                "CUDA source or its PTX instead."
            )
        (self.symbol,) = compiled.symbols
        self.memory = DeviceMemory()
        files = [SOURCE_FILE_NAME, *dict(source.headers)] if source.is_cpp else []
        self.module = LoadedModule(compiled.ptx, self.memory, files)

    def variable(self, name: str) -> Allocation:
        """Return the storage of a `__device__` or `__constant__` variable."""
        for allocation in self.module.variables.values():
            if allocation.name == name:
                return allocation
        raise InputError(f"The source has no `__constant__` or `__device__` variable named {name}.")

    def launch(
        self,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        arguments: Sequence[Allocation | bytes],
        options: SimulationOptions,
    ) -> LaunchResult:
        """Simulate a launch. Each argument is an array in `memory`, or the bytes of a value."""
        geometry = LaunchGeometry(grid, block, kernel_resources(self.built, shared_bytes))
        contents = [
            argument if isinstance(argument, bytes) else argument.address.to_bytes(8, "little")
            for argument in arguments
        ]
        options = replace(options, spilled_bytes=self.built.spilled_bytes)
        return simulate_launch(self.module, self.symbol, geometry, contents, self.gpu, options)

    def launch_plan(
        self, plan: Plan, arrays: Mapping[str, Allocation], options: SimulationOptions
    ) -> LaunchResult:
        """Simulate a described kernel's planned launch, given each array's storage by its name."""
        description = description_for_plan(plan)
        for array in description.arrays:
            arrays[array.name].element_bytes = array.type.size
        (launch,) = plan.launches
        pointers = [arrays[array.name].address for array in description.arguments if array.role]
        addresses = Addresses(np.array(pointers, np.uint64), np.uint64(0))
        parameters = plan.kernel.arguments(plan.call, plan, launch, addresses)
        arguments = [np.asarray(parameter).tobytes() for parameter in parameters]
        return self.launch(launch.grid, launch.block, launch.shared_bytes, arguments, options)


@dataclass(frozen=True)
class DescribedSimulation:
    """A simulated launch of a described kernel, with its arrays as the launch left them."""

    result: LaunchResult
    arrays: dict[str, Allocation]


def simulate_description(
    description: KernelDescription,
    gpu: GpuSpec,
    options: SimulationOptions,
    knobs: Knobs | None = None,
    contents: InitialContents = initial_bytes,
) -> DescribedSimulation:
    """Simulate a described launch. Knobs that are not given keep their starting values."""
    target = SourceTarget(description).for_device(gpu)
    description = target.source
    plan = target.plan(KernelChoice(knobs=knobs or {}), gpu)
    names = description.evaluate_names(plan.knobs)
    kernel = SimulatedKernel(source_for_plan(plan), gpu)
    check_description(description, names, kernel.built)

    lengths = {array.name: array.elements(names) for array in description.arrays}
    if not options.probe:
        _check_total_size(description, lengths, options.sample)
    arrays = {}
    for array in description.arguments:
        if array.role:
            length = lengths[array.name]
            arrays[array.name] = allocate_array(
                kernel.memory, array, length, description, options, contents
            )
    for variable in description.globals:
        arrays[variable.name] = kernel.variable(variable.name)
        arrays[variable.name].write(0, initial_bytes(variable, lengths[variable.name], description))
    return DescribedSimulation(kernel.launch_plan(plan, arrays, options), arrays)


def _is_paged(array: ArgumentDescription, length: int, sample: bool) -> bool:
    is_large = length * array.type.size > _MAX_DENSE_BYTES
    return sample and is_large and (array.role == "out" or is_repeatable(array))


def _check_total_size(
    description: KernelDescription, lengths: dict[str, int], sample: bool
) -> None:
    held = [item for item in description.arrays if not _is_paged(item, lengths[item.name], sample)]
    total = sum(lengths[array.name] * array.type.size for array in held)
    if total > MAX_ARRAY_BYTES:
        raise InputError(
            f"The arrays take {format_bytes(total)}, but the simulator can hold only "
            f"{format_bytes(MAX_ARRAY_BYTES)}. Use smaller sizes in the kernel's description."
        )


def allocate_array(
    memory: DeviceMemory,
    array: ArgumentDescription,
    length: int,
    description: KernelDescription,
    options: SimulationOptions,
    contents: InitialContents = initial_bytes,
) -> Allocation:
    """Allocate an array with its initial contents. An array whose role is `out` has none."""
    size = length * array.type.size
    if options.probe:
        elements = initial_elements(array, length, description)
        return memory.allocate_computed(size, array.name, array.type.size, elements)
    misalignment = description.misalignments[array.name]
    if not _is_paged(array, length, options.sample):
        if array.role == "out":
            return memory.allocate(size, array.name, misalignment=misalignment)
        content = contents(array, length, description)
        if options.only_counts and array.role == "in" and not misalignment:
            return memory.adopt(content, array.name)  # Copying would take longer than the launch.
        return memory.upload(content, array.name, misalignment)
    repeated = None if array.role == "out" else contents(array, REPEATED_ELEMENTS, description)
    return memory.allocate_paged(size, array.name, repeated, misalignment)
