"""The calls that query, configure and reset the device, and those that report errors."""

import re
from contextlib import suppress

from gridstride.kernels.simulator.program.calls.memory import initialize_managed_variable
from gridstride.kernels.simulator.program.calls.registry import Address, Int, Size, runtime_call
from gridstride.kernels.simulator.program.properties import device_attributes, device_properties
from gridstride.kernels.simulator.program.state import Handles, Runtime
from gridstride.kernels.simulator.program.status import (
    DESCRIPTIONS,
    CallFailedError,
    Status,
    invalid_value,
)

# The keys are values of `cudaLimit`: the stack, the printf buffer, the heap and so on.
_DEFAULT_LIMITS = {0: 1024, 1: 2**20, 2: 2**23, 3: 2, 4: 2048, 5: 64, 6: 0}
_LAST_ATTRIBUTE = 200
_FOUR_BYTE_BANKS = 1
_UNKNOWN_ERROR = "unrecognized error code"


def _check_device(device: int) -> None:
    if device != 0:
        reason = f"it asks for device {device}, but the simulator has only device 0"
        raise CallFailedError(Status.cudaErrorInvalidDevice, reason, kind=None)


@runtime_call(
    "cudaCtxResetPersistingL2Cache",
    "cudaDeviceSetCacheConfig",
    "cudaDeviceSetMemPool",
    "cudaDeviceSetSharedMemConfig",
    "cudaFuncSetCacheConfig",
    "cudaFuncSetSharedMemConfig",
    "cudaMemAdvise",
    "cudaMemAdvise_v2",
    "cudaMemPoolDestroy",
    "cudaMemPoolSetAttribute",
    "cudaMemPoolTrimTo",
    "cudaMemPrefetchAsync",
    "cudaMemPrefetchAsync_v2",
    "cudaProfilerStart",
    "cudaProfilerStop",
    "cudaStreamAttachMemAsync",
    "cudaStreamSetAttribute",
)
@runtime_call("cudaDeviceSynchronize", "cudaThreadSynchronize", synchronizes=True)
@runtime_call(
    *("nvtxMarkA", "nvtxMarkEx", "nvtxNameOsThreadA", "nvtxNameCudaStreamA", "nvtxRangeEnd"),
    *("nvtxRangePop", "nvtxRangePushA", "nvtxRangePushEx", "nvtxRangeStartA", "nvtxRangeStartEx"),
    needs_context=False,
)
def succeed(runtime: Runtime) -> None:
    """Answer a call that only waits, gives a hint about speed or talks to a profiler."""


@runtime_call("cudaGetLastError", needs_context=False)
def get_last_error(runtime: Runtime) -> int:
    last_error = runtime.last_errors.pop(runtime.thread, Status.cudaSuccess)
    return last_error or runtime.sticky_fault


@runtime_call("cudaPeekAtLastError", needs_context=False)
def peek_at_last_error(runtime: Runtime) -> int:
    return runtime.last_errors.get(runtime.thread, runtime.sticky_fault)


@runtime_call("cudaGetErrorName", needs_context=False)
def get_error_name(runtime: Runtime, code: Int) -> int:
    return runtime.string_address(Status(code).name if code in DESCRIPTIONS else _UNKNOWN_ERROR)


@runtime_call("cudaGetErrorString", needs_context=False)
def get_error_string(runtime: Runtime, code: Int) -> int:
    text = DESCRIPTIONS[Status(code)] if code in DESCRIPTIONS else _UNKNOWN_ERROR
    return runtime.string_address(text)


@runtime_call("cudaGetDeviceCount", needs_context=False)
def get_device_count(runtime: Runtime, result: Address) -> None:
    runtime.write_result(result, 1, 4)


@runtime_call("cudaGetDevice", "cudaChooseDevice", needs_context=False)
@runtime_call("cudaDeviceGetCacheConfig", "cudaDeviceCanAccessPeer")
def report_zero(runtime: Runtime, result: Address) -> None:
    runtime.write_result(result, 0, 4)


@runtime_call("cudaDeviceGetSharedMemConfig")
def get_bank_size(runtime: Runtime, result: Address) -> None:
    runtime.write_result(result, _FOUR_BYTE_BANKS, 4)


@runtime_call("cudaSetDevice", "cudaInitDevice", needs_context=False)
def set_device(runtime: Runtime, device: Int) -> None:
    _check_device(device)


@runtime_call("cudaGetDeviceProperties", "cudaGetDeviceProperties_v2", needs_context=False)
def get_device_properties(runtime: Runtime, result: Address, device: Int) -> None:
    _check_device(device)
    values = {member: value for member, _, value in device_properties(runtime.gpu)}
    runtime.write_result(result, runtime.layouts.pack("cudaDeviceProp", values))


@runtime_call("cudaDeviceGetAttribute", needs_context=False)
def get_device_attribute(runtime: Runtime, result: Address, attribute: Int, device: Int) -> None:
    _check_device(device)
    if not 0 < attribute <= _LAST_ATTRIBUTE:
        raise invalid_value(f"{attribute} is not a device attribute")
    runtime.write_result(result, device_attributes(runtime.gpu).get(attribute, 0), 4)


@runtime_call("cudaDeviceGetPCIBusId")
def get_bus_id(runtime: Runtime, result: Address, length: Int, device: Int) -> None:
    _check_device(device)
    if length < 1:
        raise invalid_value("its buffer is empty")
    runtime.write_result(result, b"0000:00:00.0"[: length - 1] + b"\0")


@runtime_call("cudaRuntimeGetVersion", "cudaDriverGetVersion", needs_context=False)
def get_version(runtime: Runtime, result: Address) -> None:
    runtime.write_result(result, cuda_version(runtime), 4)


def cuda_version(runtime: Runtime) -> int:
    """Return the release of the nvcc that built the program, such as 12040 for 12.4."""
    release = re.search(r"release (\d+)\.(\d+)", runtime.executable.ptx[:1000])
    return 1000 * int(release[1]) + 10 * int(release[2]) if release else 0


@runtime_call("cudaSetDeviceFlags")
def set_device_flags(runtime: Runtime, flags: Int) -> None:
    runtime.device_flags = flags


@runtime_call("cudaGetDeviceFlags")
def get_device_flags(runtime: Runtime, result: Address) -> None:
    runtime.write_result(result, runtime.device_flags, 4)


@runtime_call("cudaDeviceSetLimit")
def set_limit(runtime: Runtime, limit: Int, value: Size) -> None:
    _check_limit(limit)
    runtime.limits[limit] = value


@runtime_call("cudaDeviceGetLimit")
def get_limit(runtime: Runtime, result: Address, limit: Int) -> None:
    _check_limit(limit)
    runtime.write_result(result, runtime.limits.get(limit, _DEFAULT_LIMITS[limit]))


def _check_limit(limit: int) -> None:
    if limit not in _DEFAULT_LIMITS:
        raise CallFailedError(Status.cudaErrorUnsupportedLimit, f"{limit} is not a cudaLimit")


@runtime_call("cudaDeviceGetDefaultMemPool", "cudaDeviceGetMemPool", "cudaMemPoolCreate")
def get_memory_pool(runtime: Runtime, result: Address) -> None:
    runtime.write_result(result, 1)  # All pools are alike, so any handle that is not null will do.


@runtime_call("cudaDeviceReset", "cudaThreadExit", needs_context=False)
def reset_device(runtime: Runtime) -> None:
    """Free everything, forget any fault, and give device variables their initial values."""
    with suppress(CallFailedError):
        runtime.synchronize()
    runtime.pending_fault = Status.cudaSuccess
    runtime.sticky_fault = Status.cudaSuccess
    runtime.handles = Handles()
    runtime.limits.clear()
    runtime.was_reset = True
    for kernel in runtime.kernels.values():
        kernel.max_dynamic_shared = None
    for address in list(runtime.memory.owned):
        runtime.memory.free(address)
    for address in set(runtime.memory.mirrors) - set(runtime.managed_variables):
        runtime.memory.remove_mirror(address)
    runtime.unload_module()
    for address in runtime.managed_variables:
        initialize_managed_variable(runtime, address)
