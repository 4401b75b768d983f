"""A PyTorch profiler's trace. A second pass finds who made each launch, so no operator is held."""

import re
from functools import cache
from typing import Any

import msgspec

from gridstride.explore.audit.callers import Innermost, Moments
from gridstride.explore.audit.profile import Caller, Profile, count_of, launch_of
from gridstride.explore.reading.large import Source
from gridstride.explore.reading.trace import Event, TraceFile

# With the names that PyTorch gave them before 1.12.
_KERNELS, _OPERATORS = {"kernel", "Kernel"}, {"cpu_op", "Operator"}
_LAUNCHERS = {"cuda_runtime", "cuda_driver", "Runtime"}
_FRAME = re.compile(r"[^<].*\(\d+\): ")
_LIBRARY = re.compile(r"(^|[/\\])(torch|triton)[/\\]|^contextlib\.py")
_NONE = msgspec.Raw(b"[]")
_TELLING = "aten::repeat"  # says more than the copy inside it


class _Launcher(msgspec.Struct, gc=False):
    correlation: int = 0


class _Kernel(_Launcher):
    device: int = 0
    stream: int | str = 0
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    registers: int = msgspec.field(default=0, name="registers per thread")
    shared: int = msgspec.field(default=0, name="shared memory")


class _Operator(msgspec.Struct, gc=False, omit_defaults=True):
    shapes: msgspec.Raw = msgspec.field(default=_NONE, name="Input Dims")
    strides: msgspec.Raw = msgspec.field(default=_NONE, name="Input Strides")
    kinds: msgspec.Raw = msgspec.field(default=_NONE, name="Input type")
    values: msgspec.Raw = msgspec.field(default=_NONE, name="Concrete Inputs")
    stack: str = msgspec.field(default="", name="Call stack")


def read_trace(source: Source) -> Profile:
    advice = "Profile the GPU too: add `ProfilerActivity.CUDA` to `activities`."
    profile, trace = Profile("the PyTorch profiler", advice), TraceFile(source)
    correlations, launchers = list[int](), dict[int, tuple[Any, float]]()
    checked, ambiguous = cache(launch_of), {0}
    for event in trace:
        if event.cat in _KERNELS and event.ph == "X":
            given = event.arguments(_Kernel)
            launch = checked(
                event.name, given.device, given.grid, given.block, given.registers, given.shared
            )
            profile.add(launch, given.stream, event.ts, event.dur)
            correlations.append(given.correlation)
        elif event.cat in _LAUNCHERS and "Launch" in event.name:
            number = event.arguments(_Launcher).correlation
            if launchers.setdefault(number, (event.tid, event.ts))[0] != event.tid:
                ambiguous.add(number)  # the traces of several processes were merged
    for number, card in enumerate(trace.devices):
        if card.get("warpSize", 32) != 32 or re.search("AMD|Radeon", str(card.get("name"))):
            profile.foreign_card = str(card.get("name") or "AMD GPU")[:80]
        else:
            facts = map(card.get, ("name", "computeMajor", "computeMinor", "numSms"))
            profile.describe(count_of(card.get("id", number)), *facts)
    known = [
        (*launchers[x], place)
        for place, x in enumerate(correlations)
        if x in launchers and x not in ambiguous
    ]
    if known:
        _find_callers(profile, trace, Moments(known))
    return profile


def _find_callers(profile: Profile, trace: TraceFile, moments: Moments) -> None:
    operators, frames, is_users = Innermost(moments), Innermost(moments), cache(_is_users)
    for event in trace.of({*_OPERATORS, "python_function"}):
        if not (launches := moments.within(event.tid, event.ts, event.dur)):
            continue
        if event.cat in _OPERATORS:
            length = -1 if event.name == _TELLING else event.dur
            if operators.wants(launches, length):
                operators.take(launches, length, event.name, *_inputs_and_frame(event))
        elif is_users(event.name):
            frames.take(launches, event.dur, event.name)
    caller, operator_at, frame_at = cache(Caller), operators.by_place(), frames.by_place()
    for place in operator_at.keys() | frame_at.keys():
        name, inputs, frame = operator_at.get(place, ("", "", ""))
        profile.callers[place] = caller(name, inputs, *frame_at.get(place, (frame,)))


def _is_users(frame: str) -> bool:
    return bool(_FRAME.match(frame)) and not _LIBRARY.search(frame)


def _inputs_and_frame(operator: Event) -> tuple[str, str]:
    """Older traces hold the stack here, innermost frame first."""
    given = operator.arguments(_Operator)
    stack, given.stack = given.stack, ""
    frame = next(filter(_is_users, stack.split(";")), "") if stack else ""
    return msgspec.json.encode(given).decode(), frame
