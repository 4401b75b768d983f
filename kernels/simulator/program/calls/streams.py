"""The calls for streams, events and host callbacks.

Work runs in the order in which it was queued. That is a legal order for any set of streams and
events, so a stream is never busy, and an event is complete as soon as it is recorded.
"""

import struct
import time

from gridstride.kernels.simulator.program.calls.registry import Address, Int, runtime_call
from gridstride.kernels.simulator.program.connection import HostCallback
from gridstride.kernels.simulator.program.state import Event, Runtime, Stream
from gridstride.kernels.simulator.program.status import CallFailedError, Status

_DEFAULT_STREAMS = (0, 1, 2)  # These are null, cudaStreamLegacy and cudaStreamPerThread.
_DISABLE_TIMING = 2
_HIGHEST_PRIORITY = -5


def _bad_handle(reason: str) -> CallFailedError:
    return CallFailedError(Status.cudaErrorInvalidResourceHandle, reason)


def find_stream(runtime: Runtime, handle: int) -> Stream:
    if handle in _DEFAULT_STREAMS:
        return Stream()
    if handle not in runtime.handles.streams:
        raise _bad_handle("its stream was never created, or has been destroyed")
    return runtime.handles.streams[handle]


def _find_event(runtime: Runtime, handle: int) -> Event:
    if handle not in runtime.handles.events:
        raise _bad_handle("its event was never created, or has been destroyed")
    return runtime.handles.events[handle]


@runtime_call("cudaStreamCreateWithPriority")
def create_stream_with_priority(
    runtime: Runtime, result: Address, flags: Int, priority: Int
) -> None:
    handle = next(runtime.new_handles)
    runtime.write_result(result, handle)
    runtime.handles.streams[handle] = Stream(flags, min(max(priority, _HIGHEST_PRIORITY), 0))


@runtime_call("cudaStreamCreateWithFlags")
def create_stream_with_flags(runtime: Runtime, result: Address, flags: Int) -> None:
    create_stream_with_priority(runtime, result, flags, 0)


@runtime_call("cudaStreamCreate")
def create_stream(runtime: Runtime, result: Address) -> None:
    create_stream_with_priority(runtime, result, 0, 0)


@runtime_call("cudaStreamDestroy")
def destroy_stream(runtime: Runtime, stream: Address) -> None:
    if not runtime.handles.streams.pop(stream, None):
        raise _bad_handle("its stream was never created, or has been destroyed")


@runtime_call("cudaStreamSynchronize", "cudaStreamQuery", synchronizes=True)
def wait_for_stream(runtime: Runtime, stream: Address) -> None:
    find_stream(runtime, stream)


@runtime_call("cudaStreamWaitEvent")
def make_stream_wait(runtime: Runtime, stream: Address, event: Address) -> None:
    find_stream(runtime, stream)
    _find_event(runtime, event)


@runtime_call("cudaStreamGetFlags")
def get_stream_flags(runtime: Runtime, stream: Address, result: Address) -> None:
    runtime.write_result(result, find_stream(runtime, stream).flags, 4)


@runtime_call("cudaStreamGetPriority")
def get_stream_priority(runtime: Runtime, stream: Address, result: Address) -> None:
    runtime.write_result(result, find_stream(runtime, stream).priority, 4)


@runtime_call("cudaStreamGetId")
def get_stream_id(runtime: Runtime, stream: Address, result: Address) -> None:
    find_stream(runtime, stream)
    runtime.write_result(result, stream)


@runtime_call("cudaStreamIsCapturing", "cudaStreamGetDevice")
def report_zero_for_stream(runtime: Runtime, stream: Address, result: Address) -> None:
    find_stream(runtime, stream)
    runtime.write_result(result, 0, 4)


@runtime_call("cudaDeviceGetStreamPriorityRange")
def get_priority_range(runtime: Runtime, least: Address, greatest: Address) -> None:
    for result, priority in ((least, 0), (greatest, _HIGHEST_PRIORITY)):
        if result:
            runtime.write_result(result, priority, 4)


@runtime_call("cudaLaunchHostFunc")
def launch_host_function(
    runtime: Runtime, stream: Address, function: Address, data: Address
) -> None:
    _call_back(runtime, stream, HostCallback(function, (data,)))


@runtime_call("cudaStreamAddCallback")
def add_callback(runtime: Runtime, stream: Address, function: Address, data: Address) -> None:
    _call_back(runtime, stream, HostCallback(function, (stream, Status.cudaSuccess, data)))


def _call_back(runtime: Runtime, stream: int, callback: HostCallback) -> None:
    find_stream(runtime, stream)
    if not runtime.pending_fault:
        runtime.synchronize()
        runtime.callback = callback


@runtime_call("cudaEventCreateWithFlags")
def create_event_with_flags(runtime: Runtime, result: Address, flags: Int) -> None:
    handle = next(runtime.new_handles)
    runtime.write_result(result, handle)
    runtime.handles.events[handle] = Event(has_timing=not flags & _DISABLE_TIMING)


@runtime_call("cudaEventCreate")
def create_event(runtime: Runtime, result: Address) -> None:
    create_event_with_flags(runtime, result, 0)


@runtime_call("cudaEventDestroy")
def destroy_event(runtime: Runtime, event: Address) -> None:
    _find_event(runtime, event)
    del runtime.handles.events[event]


@runtime_call("cudaEventRecord", "cudaEventRecordWithFlags")
def record_event(runtime: Runtime, event: Address, stream: Address) -> None:
    find_stream(runtime, stream)
    _find_event(runtime, event).recorded_at = time.perf_counter()


@runtime_call("cudaEventSynchronize", "cudaEventQuery", synchronizes=True)
def wait_for_event(runtime: Runtime, event: Address) -> None:
    _find_event(runtime, event)


@runtime_call("cudaEventElapsedTime", "cudaEventElapsedTime_v2")
def get_elapsed_time(runtime: Runtime, result: Address, start: Address, end: Address) -> None:
    times = []
    for handle in (start, end):
        event = _find_event(runtime, handle)
        if not event.has_timing:
            raise _bad_handle("one of its events was created with cudaEventDisableTiming")
        if event.recorded_at is None:
            raise _bad_handle("one of its events was never recorded")
        times.append(event.recorded_at)
    runtime.used_event_timer = True
    runtime.write_result(result, struct.pack("<f", (times[1] - times[0]) * 1000))
