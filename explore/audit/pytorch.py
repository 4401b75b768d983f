"""Read a PyTorch profiler trace into a Profile.

The first pass collects the kernels and the CUDA API calls that launched them, which share a
correlation ID. The second pass finds the operator and the Python frame around each of those calls.
With two passes, the operators, which make up most of a trace, never have to be held in memory.
Both passes also note what the host was doing, from which the step's wall time is estimated.
"""

import math
import re
from functools import cache
from typing import Any

import msgspec

from gridstride.explore.audit.callers import InnermostSpans, LaunchTimes
from gridstride.explore.audit.host import COMPILED, CUDA_GRAPH, OPTIMIZER_PREFIX, STEP, HostActivity
from gridstride.explore.audit.profile import (
    MAX_GPU_NAME_LENGTH,
    LaunchCaller,
    Profile,
    build_launch,
    count_or_zero,
)
from gridstride.explore.reading.streams import FileSource
from gridstride.explore.reading.trace import TraceEvent, TraceFile

# The capitalised categories are the ones that PyTorch used before 1.12.
_KERNEL_CATEGORIES = {"kernel", "Kernel"}
_OPERATOR_CATEGORIES = {"cpu_op", "Operator"}
_CUDA_CALL_CATEGORIES = {"cuda_runtime", "cuda_driver", "Runtime"}
_COPY_CATEGORIES = {"gpu_memcpy", "gpu_memset", "Memcpy", "Memset"}
_ANNOTATION_CATEGORY = "user_annotation"
_COMPILED_REGIONS = ("Torch-Compiled Region", "## Call CompiledFxGraph", "CompiledFunction")
_DATA_LOADER_REGION = "enumerate(DataLoader)"
_START_UP_CALLS = re.compile("Malloc$|Free$|StreamCreate|PriorityRange|ModuleLoad|LibraryLoad")
_SYNCHRONIZING_CALLS = {"cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaMemcpy"}
# A CUDA call that takes longer than this is waiting, for example for room in the GPU's queue.
_MAX_CALL_US = 30.0
_PYTHON_FRAME = re.compile(r"[^<].*\(\d+\): ")  # An example is "net.py(7): forward".
_FRAMEWORK_FRAME = re.compile(r"(^|[/\\])(torch|triton)[/\\]|^contextlib\.py")
_EMPTY_LIST = msgspec.Raw(b"[]")
# This operator is reported in place of the copy inside it, which would tell the user less.
_PREFERRED_OPERATOR = "aten::repeat"


class _CudaCallArgs(msgspec.Struct, gc=False):
    correlation: int = 0


class _KernelArgs(_CudaCallArgs):
    device: int = 0
    stream: int | str = 0
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    registers: int = msgspec.field(default=0, name="registers per thread")
    shared: int = msgspec.field(default=0, name="shared memory")


class _OperatorArgs(msgspec.Struct, gc=False, omit_defaults=True):
    shapes: msgspec.Raw = msgspec.field(default=_EMPTY_LIST, name="Input Dims")
    strides: msgspec.Raw = msgspec.field(default=_EMPTY_LIST, name="Input Strides")
    types: msgspec.Raw = msgspec.field(default=_EMPTY_LIST, name="Input type")
    values: msgspec.Raw = msgspec.field(default=_EMPTY_LIST, name="Concrete Inputs")
    stack: str = msgspec.field(default="", name="Call stack")


def read_pytorch_trace(source: FileSource) -> Profile:
    profile = Profile(
        "the PyTorch profiler",
        no_kernels_advice="To record kernels, add `ProfilerActivity.CUDA` to `activities`.",
    )
    trace = TraceFile(source)
    host_calls = _read_launches(profile, trace)
    _add_gpus(profile, trace.devices)
    if host_calls:
        _add_callers(profile, trace, LaunchTimes(host_calls))
    return profile


def _read_launches(profile: Profile, trace: TraceFile) -> list[tuple[Any, float, int]]:
    """Add the trace's kernel launches to `profile`.

    Return the host thread, host time and index of each launch whose CUDA API call is known.
    """
    cached_build_launch = cache(build_launch)
    correlation_ids: list[int] = []
    call_by_id: dict[int, tuple[Any, float]] = {}
    unusable_ids = {0}  # An event with no correlation ID gets 0.
    graph_ids = set()
    host = profile.host
    for event in trace:
        if event.cat in _KERNEL_CATEGORIES and event.ph == "X":
            args = event.arguments(_KernelArgs)
            launch = cached_build_launch(
                event.name, args.device, args.grid, args.block, args.registers, args.shared
            )
            profile.add(launch, args.stream, event.ts, event.dur)
            correlation_ids.append(args.correlation)
        elif event.cat in _COPY_CATEGORIES:
            host.copies.append((event.ts, event.dur))
        elif event.cat in _CUDA_CALL_CATEGORIES:
            if event.dur > _MAX_CALL_US or event.name in _SYNCHRONIZING_CALLS:
                _note_slow_call(host, event)
            if "Launch" not in event.name:
                continue
            correlation_id = event.arguments(_CudaCallArgs).correlation
            first_thread, _ = call_by_id.setdefault(correlation_id, (event.tid, event.ts))
            if first_thread != event.tid:  # The traces of several processes were merged.
                unusable_ids.add(correlation_id)
            if "GraphLaunch" in event.name:
                graph_ids.add(correlation_id)
    host_calls = []
    for index, correlation_id in enumerate(correlation_ids):
        if correlation_id in call_by_id and correlation_id not in unusable_ids:
            thread, time = call_by_id[correlation_id]
            host_calls.append((thread, time, index))
            host.launch_times.append(time)
        else:
            host.launch_times.append(math.nan)
        if correlation_id in graph_ids:
            host.regions.setdefault(CUDA_GRAPH, set()).add(index)
    return host_calls


def _note_slow_call(host: HostActivity, call: TraceEvent) -> None:
    """Record a CUDA call that synchronizes or takes long, as start-up work or as a wait."""
    if _START_UP_CALLS.search(call.name):
        host.start_up_us += call.dur
    if call.name in _SYNCHRONIZING_CALLS:
        host.synchronizations.append(call.ts + call.dur)
    if "GraphLaunch" not in call.name:  # Launching a large graph is real work for the host.
        host.waits.append((call.ts, call.dur))


def _add_gpus(profile: Profile, devices: list[dict[str, Any]]) -> None:
    """Record the GPUs in the trace's "deviceProperties", noting any that is not NVIDIA's."""
    for index, device in enumerate(devices):
        name = device.get("name")
        if device.get("warpSize", 32) != 32 or re.search("AMD|Radeon", str(name)):
            profile.non_nvidia_gpu = str(name or "AMD GPU")[:MAX_GPU_NAME_LENGTH]
        else:
            profile.add_gpu(
                count_or_zero(device.get("id", index)),
                name,
                device.get("computeMajor"),
                device.get("computeMinor"),
                device.get("numSms"),
            )


def _add_callers(profile: Profile, trace: TraceFile, launch_times: LaunchTimes) -> None:
    """Fill in `profile.callers` with the innermost operator and user frame around each launch.

    Also record the regions and operators in `profile.host`.
    """
    host = profile.host
    region_kind = cache(_region_kind)
    operators = InnermostSpans(launch_times)
    frames = InnermostSpans(launch_times)
    is_user_frame = cache(_is_user_frame)
    for event in trace.events_in({*_OPERATOR_CATEGORIES, _ANNOTATION_CATEGORY, "python_function"}):
        launches = launch_times.within(event.tid, event.ts, event.dur)
        if not launches:
            if event.cat != "python_function" and event.name.startswith(_DATA_LOADER_REGION):
                host.data_loading.append((event.ts, event.dur))
            continue
        if kind := region_kind(event.name):
            host.region_counts[kind] += 1
            if kind != STEP:
                indices = launch_times.indices[launches.start : launches.stop]
                host.regions.setdefault(kind, set()).update(indices)
        if event.cat in _OPERATOR_CATEGORIES:
            host.operators.add(event.name)
            # The shortest span wins, so a negative duration beats every real one.
            duration = -1 if event.name == _PREFERRED_OPERATOR else event.dur
            if operators.is_shortest(launches, duration):
                operators.add(launches, duration, event.name, *_inputs_and_frame(event))
        elif event.cat != _ANNOTATION_CATEGORY and is_user_frame(event.name):
            frames.add(launches, event.dur, event.name)
    cached_caller = cache(LaunchCaller)
    operator_by_launch = operators.labels_by_launch()
    frame_by_launch = frames.labels_by_launch()
    for index in operator_by_launch.keys() | frame_by_launch.keys():
        operator, inputs, frame = operator_by_launch.get(index, ("", "", ""))
        if index in frame_by_launch:
            (frame,) = frame_by_launch[index]
        profile.callers[index] = cached_caller(operator, inputs, frame)


def _region_kind(name: str) -> str:
    """Return the kind of region that a span with this name marks, or "" if it marks none."""
    if name.startswith(OPTIMIZER_PREFIX):
        return name
    if name.startswith(_COMPILED_REGIONS):
        return COMPILED
    return STEP if name.startswith("ProfilerStep#") else ""


def _is_user_frame(frame: str) -> bool:
    """Return whether a stack frame is Python code outside PyTorch, Triton and contextlib."""
    return bool(_PYTHON_FRAME.match(frame)) and not _FRAMEWORK_FRAME.search(frame)


def _inputs_and_frame(operator: TraceEvent) -> tuple[str, str]:
    """Return an operator's recorded inputs as JSON, and its innermost user frame or "".

    Only older traces store the call stack on the operator. They list the innermost frame first.
    """
    args = operator.arguments(_OperatorArgs)
    frame = ""
    if args.stack:
        frame = next(filter(_is_user_frame, args.stack.split(";")), "")
        args.stack = ""  # This leaves the stack out of the JSON.
    return msgspec.json.encode(args).decode(), frame
