"""The CUDA runtime's functions, as the simulator answers them. Each module registers a family."""

import struct

from gridstride.kernels.simulator.program.calls import (  # noqa: F401
    copies,
    devices,
    launches,
    memory,
    streams,
)
from gridstride.kernels.simulator.program.calls.registry import RUNTIME_CALLS, RuntimeCall
from gridstride.kernels.simulator.program.calls.unsupported import unsupported_call
from gridstride.kernels.simulator.program.connection import Call
from gridstride.kernels.simulator.program.state import Runtime
from gridstride.kernels.simulator.program.status import CallFailedError

__all__ = ["RUNTIME_CALLS", "answer_call"]


def answer_call(runtime: Runtime, call: Call) -> None:
    """Carry out one call and let it return. Raises ProgramStoppedError if it is unsupported."""
    definition = RUNTIME_CALLS.get(call.name)
    if not definition:
        raise unsupported_call(call.name, runtime.describe_place(runtime.caller()))
    runtime.thread = call.thread
    runtime.callback = None
    try:
        if definition.needs_context and runtime.sticky_fault:
            raise CallFailedError(runtime.sticky_fault)
        if definition.synchronizes:
            runtime.synchronize()
        value = definition.handler(runtime, *_unpack_arguments(definition, call.arguments)) or 0
    except CallFailedError as failure:
        runtime.last_errors[call.thread] = failure.status
        _report_failure(runtime, call.name, failure)
        value = failure.status
    runtime.connection.finish_call(value, runtime.callback)


def _unpack_arguments(definition: RuntimeCall, content: bytes) -> list[object]:
    arguments: list[object] = []
    offset = 0
    for parameter in definition.parameters:
        values = struct.unpack_from(parameter.layout, content, offset)
        arguments.append(values if len(values) > 1 else values[0])
        offset += struct.calcsize(parameter.layout)
    return arguments


def _report_failure(runtime: Runtime, name: str, failure: CallFailedError) -> None:
    """Tell the user of a failed call, since the program may never check its result."""
    if not failure.reason:
        return
    place = runtime.caller()
    name = name.removesuffix("_v2").lstrip("_")
    outcome = f"failed with {failure.status.name}, because {failure.reason}."
    if failure.kind:
        runtime.add_error(failure.kind, place, f"{name} {outcome}")
    else:
        runtime.add_note((name, place), f"{name}{runtime.describe_place(place)} {outcome}")
