"""A call's buffers on a device: inputs, the output between its guards, and the reference."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gridstride.kernels.errors import InputError, UnavailableError
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.call import MAX_ALIGNMENT, Call
from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.work import Counts
from gridstride.kernels.runtime.checking import Bound, Verified, verify
from gridstride.kernels.runtime.device import Array, Buffer, Device
from gridstride.kernels.runtime.libraries import LibraryName, library_call
from gridstride.kernels.runtime.memory import aligned_bytes, free_host_bytes
from gridstride.kernels.runtime.threads import on_all_cores
from gridstride.kernels.runtime.timeline import Timeline, check_traceable
from gridstride.kernels.units import ceil_div, format_bytes

_CHUNK_BYTES = 2**21
RANDOM_VALUES = 1_048_573  # then they repeat. A prime, so that no tile lines up with them


def arena_slots(call: Call[Any]) -> Counts:
    """Where each input's slot starts, and then where the arena ends."""
    slots = -(-(call.input_offset + call.input_sizes * call.dtype.size) // MAX_ALIGNMENT)
    return np.concatenate([[0], np.cumsum(slots * MAX_ALIGNMENT)])


def random_arena(call: Call[Any]) -> np.ndarray:
    arena, dtype = aligned_bytes(int(arena_slots(call)[-1])), call.dtype

    def draw(start: int) -> None:
        chunk, random = arena[start : start + _CHUNK_BYTES], np.random.default_rng(start)
        if call.tolerance:
            chunk.view(dtype.numpy)[:] = random.uniform(-1, 1, len(chunk) // dtype.size)
            return
        chunk.view(np.uint64)[:] = random.bit_generator.random_raw(len(chunk) // 8)
        if dtype.c_float:
            # No NaNs: a library that copies through a wider type may change their bits.
            chunk.view(dtype.word)[:] &= ~dtype.word.type(1 << (8 * dtype.size - 2))

    on_all_cores(draw, range(0, len(arena), _CHUNK_BYTES))
    return arena


def inputs_in(arena: Any, call: Call[Any], dtype: np.dtype) -> list[Any]:
    """The input tensors, as views of a NumPy or CuPy arena."""
    elements = arena.view(dtype)
    starts = ((arena_slots(call)[:-1] + call.input_offset) // call.dtype.size).tolist()
    return [
        elements[start : start + size].reshape(shape)
        for start, size, shape in zip(
            starts, call.input_sizes.tolist(), call.input_shapes, strict=True
        )
    ]


GUARD_BYTES = _PAGE_BYTES = 4096
# Past this a copy's rate no longer changes, so a larger workload is compared with a copy this long.
_LONGEST_COPY = {False: 2**30, True: 2**28}  # by whether the device is the host


def exact_allocations() -> bool:
    """For compute-sanitizer: a tensor ends where its allocation does, and there are no guards."""
    return os.environ.get("GRIDSTRIDE_EXACT_ALLOCATIONS") == "1"


def copy_bytes(call: Call[Any], device: Device) -> int:
    """The length of a copy that moves as many bytes as the call."""
    length = min(ceil_div(call.bytes_moved, 2), _LONGEST_COPY[device.is_cpu])
    # A long copy that ends in mid-page takes some 3 µs more, which would flatter every kernel.
    return length - length % _PAGE_BYTES if length > 2**20 else length


def bytes_needed(call: Call[Any], device: Device) -> tuple[int, int]:
    """On the device and on the host. Two of the outputs are the libraries' own."""
    inputs, output = call.input_bytes + 2 * MAX_ALIGNMENT * len(call.shapes), call.output_bytes
    return inputs + 2 * copy_bytes(call, device) + 4 * output, inputs + 2 * output


def preparing_seconds(call: Call[Any]) -> float:
    """The longest that the inputs and the NumPy reference may take, on a busy machine."""
    return (call.input_bytes + 2 * call.output_bytes) / 10e6


def check_fits(call: Call[Any], device: Device) -> None:
    on_device, on_host = bytes_needed(call, device)
    if device.uses_host_memory and not device.is_cpu:  # which adopts the host's arrays as they are
        on_device += on_host
    for needed, free, where in (
        (on_device, device.free_bytes(), f"the {device.spec.name}"),
        (on_host, free_host_bytes(), "the host"),
    ):
        if needed > free:
            raise InputError(
                f"This workload needs {format_bytes(needed)} of memory on {where} (inputs, output, "
                f"reference and scratch) but {format_bytes(free)} is free. "
                "Use smaller tensors or a narrower dtype."
            )


def between_guards(device: Device, size: int, offset: int = 0) -> tuple[Buffer, list[Buffer]]:
    guard = 0 if exact_allocations() else GUARD_BYTES
    start = guard + offset
    whole = device.allocate(start + size + guard)
    guards = [part for part in (whole[:start], whole[start + size :]) if len(part)]
    return whole[start : start + size], guards


def repeated(device: Device, data: Buffer, size: int) -> Buffer:
    """A new buffer that holds these bytes over and over."""
    buffer, filled = device.allocate(size), 0
    while len(part := buffer[filled : filled + len(data)]):
        device.bind_copy(data[: len(part)], part)()
        filled += len(part)
        data = buffer[:filled]
    return buffer


def random_bytes(
    device: Device,
    random: np.random.Generator,
    dtype: DType,
    count: int,
    within: tuple[float, float],
) -> Buffer:
    drawn = random.uniform(*within, min(count, RANDOM_VALUES)).astype(dtype.numpy)
    return repeated(device, device.arrays.asarray(drawn.view(np.uint8)), count * dtype.size)


class Tensors:
    """The arguments that every candidate for a call is given."""

    arrays: list[Array]

    def __init__(self, call: Call[Any], device: Device) -> None:
        self.call, self.device = call, device

    def take_references(self) -> None:
        """Where they come from a launch, which has a time limit of its own."""

    def bind(self, plan: Plan) -> Bound:
        """Raises InputError for what only its compiler could tell must not be launched."""
        raise UnavailableError("It has no kernel of ours.")

    def bind_library(self, name: LibraryName) -> Bound:
        raise UnavailableError("It has no function for this.")

    def trace(self, plan: Plan, cold: bool) -> Timeline:
        raise InputError("Only the ops' kernels can be traced.")

    def compile_ahead(self, plans: Sequence[Plan], upcoming: Sequence[Plan]) -> None:
        self.device.compile_ahead([each for each in plans if each.launches], upcoming)

    def outputs(self) -> dict[str, list[float]]:
        """Some values of each reference that came from a user's own code."""
        return {}

    def survey(self) -> object:
        raise InputError("Only a captured call has kernels to list.")

    def check(self, candidate: Plan | LibraryName) -> Verified:
        """It is ready to time, unless it comes with a fault."""
        if isinstance(candidate, str):
            return verify(self.device, self.bind_library(candidate))
        return verify(self.device, self.bind(candidate))

    @cached_property
    def copy_buffers(self) -> tuple[Buffer, Buffer]:
        """With data in: zeros and untouched pages copy faster than anything a user has."""
        data = max((each.reference for each in self.arrays), key=len)
        size = copy_bytes(self.call, self.device)
        return repeated(self.device, data, size), self.device.allocate(size)


class OpTensors(Tensors):
    """An op's random inputs, and its output with NumPy's as the reference."""

    def __init__(self, call: Call[Any], device: Device) -> None:
        check_fits(call, device)
        super().__init__(call, device)
        with device.compiling_checks([call.dtype]):
            arena = random_arena(call)
            due = call.reference(inputs_in(arena, call, call.dtype.numpy))
            reference = device.adopt(np.ascontiguousarray(due).reshape(-1).view(np.uint8))
        values, guards = between_guards(device, len(reference), call.output_offset)
        self.output = Array(
            "the output", "out", call.dtype, values, reference, guards, atol=call.tolerance
        )
        self.arrays, slots = [self.output], arena_slots(call)[:-1]
        if exact_allocations():
            ends = slots + call.input_offset + call.input_sizes * call.dtype.size
            self._buffers = [device.adopt(arena[a:b]) for a, b in zip(slots, ends, strict=True)]
            bases = np.array([device.address(buffer) for buffer in self._buffers], np.int64)
        else:
            self._buffers = [device.adopt(arena)]
            bases = slots + device.address(self._buffers[0])
        inputs = (bases + call.input_offset).astype(np.uint64)
        self.addresses = Addresses(inputs, np.uint64(device.address(values)))

    def bind(self, plan: Plan) -> Bound:
        return Bound(self.device.bind(plan, self.addresses), self.arrays)

    def bind_library(self, name: LibraryName) -> Bound:
        call = self.call
        out = self.output.values.view(call.dtype.word).reshape(call.output_shape)
        enqueue, keep = library_call(name, call, self._input_words(), out, self.device)
        enqueue()  # the first call compiles and allocates
        output = replace(self.output, atol=call.library_tolerance)
        return Bound(enqueue, [output], keep, may_pin=True)

    def trace(self, plan: Plan, cold: bool) -> Timeline:
        check_traceable(plan)
        return self.device.trace(plan, self.arrays, self.addresses, cold)

    def _input_words(self) -> list[Any]:
        call = self.call
        if not exact_allocations():
            return inputs_in(self._buffers[0], call, call.dtype.word)
        return [
            buffer[call.input_offset :].view(call.dtype.word).reshape(shape)
            for buffer, shape in zip(self._buffers, call.input_shapes, strict=True)
        ]
