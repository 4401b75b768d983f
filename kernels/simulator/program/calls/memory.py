"""The calls that allocate, register, describe and free memory."""

from gridstride.kernels.simulator.program.allocations import MemoryKind, Mirror
from gridstride.kernels.simulator.program.calls.registry import Address, Extent, Size, runtime_call
from gridstride.kernels.simulator.program.process import memory_limit_stop
from gridstride.kernels.simulator.program.properties import PITCH_ALIGNMENT
from gridstride.kernels.simulator.program.state import Runtime
from gridstride.kernels.simulator.program.status import CallFailedError, Status, invalid_value
from gridstride.kernels.units import round_up

_MEMORY_TYPES: dict[MemoryKind, int] = {"pageable": 0, "pinned": 1, "device": 2, "managed": 3}


def _allocate(runtime: Runtime, result: int, size: int, kind: MemoryKind) -> int:
    runtime.write_result(result, 0)  # A failed allocation leaves a null pointer.
    address = runtime.memory.allocate(size, kind)
    runtime.write_result(result, address)
    return address


@runtime_call("cudaMalloc", "cudaMallocAsync", "cudaMallocFromPoolAsync")
def malloc(runtime: Runtime, result: Address, size: Size) -> None:
    _allocate(runtime, result, size, "device")


@runtime_call("cudaMallocManaged")
def malloc_managed(runtime: Runtime, result: Address, size: Size) -> None:
    _allocate(runtime, result, size, "managed")


@runtime_call("cudaMallocHost", "cudaHostAlloc")
def malloc_host(runtime: Runtime, result: Address, size: Size) -> None:
    _allocate(runtime, result, size, "pinned")


@runtime_call("cudaMallocPitch")
def malloc_pitch(
    runtime: Runtime, result: Address, pitch_result: Address, width: Size, height: Size
) -> None:
    pitch = round_up(width, PITCH_ALIGNMENT)
    _allocate(runtime, result, pitch * height, "device")
    runtime.write_result(pitch_result, pitch)


@runtime_call("cudaMalloc3D")
def malloc_3d(runtime: Runtime, result: Address, extent: Extent) -> None:
    width, height, depth = extent
    pitch = round_up(width, PITCH_ALIGNMENT)
    _allocate(runtime, result, pitch * height * depth, "device")
    for index, value in enumerate((pitch, width, height), start=1):
        runtime.write_result(result + 8 * index, value)


@runtime_call("cudaFree", synchronizes=True)
@runtime_call("cudaFreeAsync")
def free(runtime: Runtime, address: Address) -> None:
    _free(runtime, address, ("device", "managed"))


@runtime_call("cudaFreeHost", synchronizes=True)
def free_host(runtime: Runtime, address: Address) -> None:
    _free(runtime, address, ("pinned",))


def _free(runtime: Runtime, address: int, kinds: tuple[MemoryKind, ...]) -> None:
    memory = runtime.memory
    owned = memory.owned.get(address)
    if owned and owned.kind in kinds:
        memory.free(address)
        return
    if not address:
        return
    pointer = memory.resolve(address)
    if owned:
        right_call = "cudaFreeHost" if owned.kind == "pinned" else "cudaFree"
        reason = f"the pointer refers to {owned.kind} memory. Release that memory with {right_call}"
    elif memory.was_freed(address) and runtime.was_reset:
        raise invalid_value("cudaDeviceReset had already freed this memory", kind=None)
    elif memory.was_freed(address):
        reason = "this memory was already freed"
    elif pointer and pointer.offset:
        reason = (
            f"the pointer is {pointer.offset:,} bytes past the start of its allocation. Pass the "
            "original pointer, with no offset"
        )
    else:
        reason = (
            "the pointer did not come from a CUDA allocation. If it came from `malloc`, call "
            "`free`. If it came from `new`, use `delete`"
        )
    raise invalid_value(reason, "invalid_free")


@runtime_call("cudaHostRegister")
def register_host_memory(runtime: Runtime, address: Address, size: Size) -> None:
    memory = runtime.memory
    if not address or not size or memory.allocation_at(address):
        raise invalid_value(
            "it needs a nonzero size and a pointer to host memory that CUDA did not allocate"
        )
    if size > runtime.options.memory_bytes:
        raise memory_limit_stop("host", runtime.options.memory_bytes)
    for mirror in memory.mirrors.values():
        if address < mirror.host_address + mirror.size and mirror.host_address < address + size:
            reason = "part of this range is already registered"
            raise CallFailedError(Status.cudaErrorHostMemoryAlreadyRegistered, reason)
    memory.mirrors[address] = Mirror(address, size, "pinned")


@runtime_call("cudaHostUnregister", synchronizes=True)
def unregister_host_memory(runtime: Runtime, address: Address) -> None:
    mirror = runtime.memory.mirrors.get(address)
    if not mirror or mirror.kind != "pinned":
        reason = "no registered range starts at this pointer"
        raise CallFailedError(Status.cudaErrorHostMemoryNotRegistered, reason)
    runtime.memory.remove_mirror(address)


@runtime_call("cudaHostGetDevicePointer")
def get_device_pointer(runtime: Runtime, result: Address, address: Address) -> None:
    pointer = runtime.memory.resolve(address)
    if not pointer or pointer.kind not in ("pinned", "managed"):
        raise invalid_value("the pointer is not from cudaHostAlloc or cudaHostRegister")
    runtime.write_result(result, runtime.memory.device_address(address))


@runtime_call("cudaPointerGetAttributes")
def get_pointer_attributes(runtime: Runtime, result: Address, address: Address) -> None:
    pointer = runtime.memory.resolve(address)
    kind = pointer.kind if pointer else "pageable"
    values = {
        "type": _MEMORY_TYPES[kind],
        "device": -2 if kind == "pageable" else 0,
        "devicePointer": 0 if kind == "pageable" else runtime.memory.device_address(address),
        "hostPointer": pointer.address if pointer and kind != "device" else 0,
    }
    runtime.write_result(result, runtime.layouts.pack("cudaPointerAttributes", values))


@runtime_call("cudaMemGetInfo")
def get_memory_info(runtime: Runtime, free_result: Address, total_result: Address) -> None:
    memory = runtime.memory
    for result, value in (
        (free_result, memory.capacity - memory.device_bytes),
        (total_result, memory.capacity),
    ):
        if result:
            runtime.write_result(result, value)


@runtime_call("__cudaRegisterVar")
def register_variable(
    runtime: Runtime, module: Address, host_address: Address, unused: Address, name: Address
) -> None:
    runtime.variables[host_address] = runtime.connection.read_string(name)


@runtime_call("__cudaRegisterManagedVar")
def register_managed_variable(
    runtime: Runtime, module: Address, result: Address, unused: Address, name: Address
) -> None:
    """Give a `__managed__` variable its storage, which host code reaches through `result`."""
    symbol = runtime.connection.read_string(name)
    if allocation := runtime.module.variables.get(symbol):
        address = runtime.connection.allocate(allocation.size)
        runtime.managed_variables[address] = symbol
        initialize_managed_variable(runtime, address)
        runtime.write_result(result, address)


def initialize_managed_variable(runtime: Runtime, host_address: int) -> None:
    """Link a variable's host storage to the module's, and give it its initial value."""
    allocation = runtime.module.variables[runtime.managed_variables[host_address]]
    mirror = Mirror(host_address, allocation.size, "managed", allocation)
    runtime.memory.mirrors[host_address] = mirror
    runtime.connection.write(host_address, allocation.read(0, allocation.size))


def symbol_range(runtime: Runtime, symbol: int) -> tuple[int, int]:
    """Return the address and size of the device variable whose host-side address is `symbol`."""
    if symbol in runtime.managed_variables:
        return symbol, runtime.memory.mirrors[symbol].size
    if allocation := runtime.module.variables.get(runtime.variables.get(symbol, "")):
        return allocation.address, allocation.size
    raise CallFailedError(
        Status.cudaErrorInvalidSymbol,
        "its argument is not a `__device__` or `__constant__` variable. Pass the variable itself, "
        "with no `&` and no quotes",
    )


@runtime_call("cudaGetSymbolAddress")
def get_symbol_address(runtime: Runtime, result: Address, symbol: Address) -> None:
    address, _ = symbol_range(runtime, symbol)
    runtime.write_result(result, address)


@runtime_call("cudaGetSymbolSize")
def get_symbol_size(runtime: Runtime, result: Address, symbol: Address) -> None:
    _, size = symbol_range(runtime, symbol)
    runtime.write_result(result, size)
