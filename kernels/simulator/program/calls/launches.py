"""The calls that launch kernels, and those that query or set a kernel's attributes."""

import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from gridstride.kernels.names import short_kernel_name
from gridstride.kernels.planning.geometry import LaunchGeometry, violation_causes
from gridstride.kernels.planning.occupancy import (
    Resources,
    max_block_threads,
    occupancy,
    shared_limit,
)
from gridstride.kernels.runtime.source_text import Parameter, kernel_parameters
from gridstride.kernels.simulator.launch import SimulationOptions, simulate_launch
from gridstride.kernels.simulator.memory import Allocation
from gridstride.kernels.simulator.program.calls.devices import cuda_version
from gridstride.kernels.simulator.program.calls.early_access import expect_wait
from gridstride.kernels.simulator.program.calls.registry import (
    Address,
    Dimensions,
    Int,
    Size,
    runtime_call,
)
from gridstride.kernels.simulator.program.calls.streams import find_stream
from gridstride.kernels.simulator.program.options import PendingLaunch
from gridstride.kernels.simulator.program.process import time_limit_stop
from gridstride.kernels.simulator.program.results import ProgramStoppedError
from gridstride.kernels.simulator.program.state import Kernel, Runtime
from gridstride.kernels.simulator.program.status import CallFailedError, Status, invalid_value
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.units import count_noun

_MAX_DYNAMIC_SHARED_ATTRIBUTE = 8
# A `cudaLaunchAttribute` has an id, padding and a value that starts with up to three integers.
_LAUNCH_ATTRIBUTE_BYTES = 72
_COOPERATIVE_ATTRIBUTE = 2
_CLUSTER_ATTRIBUTE = 4
_MAX_LAUNCH_ATTRIBUTES = 64
# A launch that breaks one of these limits fails with this status. Any other is a bad dimension.
_LIMIT_STATUSES = {
    "launch_bounds": Status.cudaErrorInvalidValue,
    "shared": Status.cudaErrorInvalidValue,
    "registers": Status.cudaErrorLaunchOutOfResources,
    "cooperative": Status.cudaErrorCooperativeLaunchTooLarge,
}


@runtime_call("__cudaRegisterFunction")
def register_kernel(
    runtime: Runtime, module: Address, function: Address, unused: Address, name: Address
) -> None:
    symbol = runtime.connection.read_string(name)
    if symbol in runtime.executable.kernels:
        runtime.kernels[function] = Kernel(symbol)


@runtime_call("__cudaGetKernel", "cudaGetKernel", "cudaGetFuncBySymbol", needs_context=False)
def get_kernel_handle(runtime: Runtime, result: Address, function: Address) -> None:
    runtime.write_result(result, function)  # A kernel's handle is its host function's address.


def _find_kernel(runtime: Runtime, function: int) -> Kernel:
    if function not in runtime.kernels:
        reason = "its argument is not a `__global__` function of this program"
        raise CallFailedError(Status.cudaErrorInvalidDeviceFunction, reason)
    return runtime.kernels[function]


def _resources(runtime: Runtime, function: int, dynamic_shared: int = 0) -> Resources:
    kernel = _find_kernel(runtime, function)
    compiled = runtime.executable.kernels[kernel.symbol]
    return Resources(
        registers=compiled.registers,
        static_shared=compiled.static_shared,
        dynamic_shared=dynamic_shared,
        launch_bounds=compiled.launch_bounds,
        max_dynamic_shared=kernel.max_dynamic_shared,
    )


@runtime_call("cudaFuncSetAttribute")
def set_kernel_attribute(runtime: Runtime, function: Address, attribute: Int, value: Int) -> None:
    """Set the limit on dynamic shared memory. The other attributes are only hints."""
    available = runtime.gpu.shared_opt_in - _resources(runtime, function).static_shared
    if attribute != _MAX_DYNAMIC_SHARED_ATTRIBUTE:
        return
    if not 0 <= value <= available:
        raise invalid_value(
            f"it asks for {value:,} bytes of dynamic shared memory, but this kernel can have at "
            f"most {available:,} bytes on the {runtime.gpu.name}"
        )
    _find_kernel(runtime, function).max_dynamic_shared = value


@runtime_call("cudaFuncGetAttributes")
def get_kernel_attributes(runtime: Runtime, result: Address, function: Address) -> None:
    gpu = runtime.gpu
    resources = _resources(runtime, function)
    compiled = runtime.executable.kernels[runtime.kernels[function].symbol]
    values = {
        "sharedSizeBytes": resources.static_shared,
        "localSizeBytes": compiled.stack_bytes,
        "maxThreadsPerBlock": max_block_threads(gpu, resources),
        "numRegs": resources.registers,
        "ptxVersion": gpu.architecture,
        "binaryVersion": gpu.architecture,
        "maxDynamicSharedSizeBytes": shared_limit(gpu, resources) - resources.static_shared,
        "preferredShmemCarveout": -1,
    }
    runtime.write_result(result, runtime.layouts.pack("cudaFuncAttributes", values))


@runtime_call("cudaFuncGetName")
def get_kernel_name(runtime: Runtime, result: Address, function: Address) -> None:
    runtime.write_result(result, runtime.string_address(_find_kernel(runtime, function).symbol))


@runtime_call(
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor",
    "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
)
def get_blocks_per_sm(
    runtime: Runtime, result: Address, function: Address, threads: Int, dynamic_shared: Size
) -> None:
    resources = _resources(runtime, function, dynamic_shared)
    if threads < 1:
        raise invalid_value(f"its block size is {threads}")
    runtime.write_result(result, occupancy(runtime.gpu, threads, resources).blocks_per_sm, 4)


@runtime_call("cudaOccupancyAvailableDynamicSMemPerBlock")
def get_available_shared(
    runtime: Runtime, result: Address, function: Address, blocks: Int, threads: Int
) -> None:
    gpu = runtime.gpu
    resources = _resources(runtime, function)
    if not 0 < blocks <= occupancy(gpu, threads, resources).blocks_per_sm:
        raise invalid_value(f"{blocks} blocks of {threads} threads do not fit on an SM")
    share = gpu.shared_per_sm // blocks // gpu.shared_unit * gpu.shared_unit - gpu.shared_reserved
    available = min(share, shared_limit(gpu, resources)) - resources.static_shared
    runtime.write_result(result, available)


@runtime_call("cudaLaunchKernel", "__cudaLaunchKernel")
def launch_kernel(
    runtime: Runtime,
    function: Address,
    grid: Dimensions,
    block: Dimensions,
    arguments: Address,
    dynamic_shared: Size,
    stream: Address,
) -> None:
    geometry = LaunchGeometry(grid, block, _resources(runtime, function, dynamic_shared))
    _launch(runtime, function, geometry, arguments, stream)


@runtime_call("cudaLaunchCooperativeKernel")
def launch_cooperative_kernel(
    runtime: Runtime,
    function: Address,
    grid: Dimensions,
    block: Dimensions,
    arguments: Address,
    dynamic_shared: Size,
    stream: Address,
) -> None:
    resources = _resources(runtime, function, dynamic_shared)
    geometry = LaunchGeometry(grid, block, resources, cooperative=True)
    _launch(runtime, function, geometry, arguments, stream)


@runtime_call("cudaLaunchKernelExC")
def launch_kernel_with_attributes(
    runtime: Runtime, config: Address, function: Address, arguments: Address
) -> None:
    read = runtime.connection.read_values
    grid_x, grid_y, grid_z, block_x, block_y, block_z = read(config, "6I")
    dynamic_shared, stream, attributes, count = read(config + 24, "3QI")
    resources = _resources(runtime, function, dynamic_shared)
    geometry = LaunchGeometry((grid_x, grid_y, grid_z), (block_x, block_y, block_z), resources)
    for index in range(min(count, _MAX_LAUNCH_ATTRIBUTES)):
        attribute, *value = read(attributes + index * _LAUNCH_ATTRIBUTE_BYTES, "I4x3I")
        if attribute == _COOPERATIVE_ATTRIBUTE:
            geometry = replace(geometry, cooperative=bool(value[0]))
        elif attribute == _CLUSTER_ATTRIBUTE and max(value) > 1:
            raise ProgramStoppedError(
                "unsupported",
                f"The launch{runtime.describe_place(runtime.caller())} uses thread block clusters, "
                "which the simulator does not support. Run this program on a GPU.",
            )
    _launch(runtime, function, geometry, arguments, stream)


def _bad_dimension_status(runtime: Runtime) -> Status:
    """Return the error for an illegal grid or block, which changed in CUDA 13."""
    if cuda_version(runtime) >= 13_000:
        return Status.cudaErrorInvalidValue
    return Status.cudaErrorInvalidConfiguration


def _launch(
    runtime: Runtime, function: int, geometry: LaunchGeometry, argument_array: int, stream: int
) -> None:
    """Simulate a launch, and record what a GPU would report now and at the next wait."""
    kernel = runtime.kernels[function]
    name = short_kernel_name(kernel.symbol)
    find_stream(runtime, stream)
    if runtime.pending_fault:
        return  # A GPU accepts launches after a fault, and never runs them.
    arguments = _read_arguments(runtime, kernel, argument_array)
    result = _simulate(runtime, kernel, geometry, arguments)
    runtime.launch_log.add(result)
    if (done := result.blocks_before_time_limit) is not None:
        blocks = count_noun(geometry.blocks, "block")
        place = f", when `{name}` had finished {done:,} of its {blocks}"
        raise time_limit_stop(runtime.options.seconds, place)
    runtime.pending_output.append(result.stdout)
    if limit := next(iter(violation_causes(runtime.gpu, geometry)), None):
        raise CallFailedError(_LIMIT_STATUSES.get(limit, _bad_dimension_status(runtime)))
    if result.fault == Status.cudaErrorLaunchTimeout.name:
        runtime.synchronize()
        raise ProgramStoppedError(
            "hang", f"The program was stopped because the kernel `{name}` never finishes."
        )
    if result.fault:
        runtime.pending_fault = Status[result.fault]
    for address, use in result.arrays.items():
        if use.is_written:
            size = len(use.accessed_bytes)
            expect_wait(runtime, address + use.start, size, f"the kernel `{name}`")


def _read_arguments(runtime: Runtime, kernel: Kernel, array: int) -> tuple[bytes, ...]:
    """Read a launch's arguments, and point any that refer to mirrored memory at the mirror."""
    sizes = runtime.module.code.parameter_sizes(kernel.symbol)
    if sizes and not array:
        raise invalid_value("its array of arguments is null")
    arguments = []
    addresses = runtime.connection.read_values(array, f"{len(sizes)}Q")
    for address, size in zip(addresses, sizes, strict=True):
        content = runtime.connection.read(address, size).tobytes()
        if runtime.memory.mirrors and size % 8 == 0:
            words = map(runtime.memory.device_address, struct.unpack(f"<{size // 8}Q", content))
            content = struct.pack(f"<{size // 8}Q", *words)
        arguments.append(content)
    return tuple(arguments)


def _simulate(
    runtime: Runtime, kernel: Kernel, geometry: LaunchGeometry, arguments: tuple[bytes, ...]
) -> LaunchResult:
    name = short_kernel_name(kernel.symbol)
    options = runtime.options
    if kernel.parameters is None:
        texts = list(runtime.source_files.values())
        kernel.parameters = kernel_parameters(kernel.symbol, len(arguments), texts)
    uploads = runtime.memory.upload_mirrors()
    with _named_allocations(runtime, kernel.parameters, arguments):
        device = runtime.memory.device
        pending = PendingLaunch(kernel.symbol, geometry, arguments, runtime.module, device)
        if options.before_launch and not options.before_launch(pending):
            raise ProgramStoppedError(
                "requested", f"The program was stopped just before it launched the kernel `{name}`."
            )
        simulation = SimulationOptions(
            seconds=runtime.deadline - time.monotonic(),
            spilled_bytes=runtime.executable.kernels[kernel.symbol].spilled_bytes,
            progress=partial(options.progress, name) if options.progress else None,
            samples_if_late=True,
            on_slow=partial(options.on_slow, name) if options.on_slow else None,
        )
        result = simulate_launch(
            runtime.module, kernel.symbol, geometry, arguments, runtime.gpu, simulation
        )
    if result.blocks_before_time_limit is None:  # Otherwise the program has been ended.
        runtime.memory.download_mirrors(uploads)
    return result


@contextmanager
def _named_allocations(
    runtime: Runtime, parameters: Sequence[Parameter], arguments: Sequence[bytes]
) -> Iterator[None]:
    """Name allocations after the parameters that point into them, for the length of one launch.

    Messages count elements from an allocation's start. If a parameter points further in, the name
    says so, as in `(x - 16)`, so that `(x - 16)[20]` is the element that the kernel calls `x[4]`.
    """
    named: dict[int, tuple[int, Parameter, Allocation]] = {}
    for parameter, content in zip(parameters, arguments, strict=True):
        address = int.from_bytes(content, "little") if len(content) == 8 else 0
        allocation = runtime.memory.allocation_at(address)
        if not allocation or not parameter.name:
            continue
        offset = address - allocation.address
        if allocation.address not in named or offset < named[allocation.address][0]:
            named[allocation.address] = offset, parameter, allocation
    earlier = [(item, item.name, item.element_bytes) for _, _, item in named.values()]
    for offset, parameter, allocation in named.values():
        size = parameter.element_bytes
        runtime.last_parameters[allocation] = parameter
        if size and offset % size == 0:
            allocation.element_bytes = size
            allocation.name = f"({parameter.name} - {offset // size})" if offset else parameter.name
        else:
            allocation.element_bytes = 0
            allocation.name = f"((char*){parameter.name} - {offset})" if offset else parameter.name
    try:
        yield
    finally:
        for allocation, name, element_bytes in earlier:
            allocation.name = name
            allocation.element_bytes = element_bytes
