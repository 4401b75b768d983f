"""Random inputs for a call, laid out in one arena at exactly the workload's alignment."""

from typing import Any

import numpy as np

from kernels.call import MAX_ALIGNMENT, Call
from kernels.memory import aligned_bytes
from kernels.work import Counts

_CHUNK = 2**22


def arena_slots(call: Call[Any]) -> Counts:
    """Where each input's slot starts, and then where the arena ends."""
    slots = -(-(call.input_offset + call.input_sizes * call.dtype.size) // MAX_ALIGNMENT)
    return np.concatenate([[0], np.cumsum(slots * MAX_ALIGNMENT)])


def random_arena(call: Call[Any]) -> np.ndarray:
    arena, random = aligned_bytes(int(arena_slots(call)[-1])), np.random.default_rng(0)
    if call.tolerance:
        values = arena.view(call.dtype.numpy)
        for chunk in np.split(values, range(_CHUNK, len(values), _CHUNK)):
            chunk[:] = random.uniform(-1, 1, len(chunk))
        return arena
    words = arena.view(np.uint64)
    for chunk in np.split(words, range(_CHUNK, len(words), _CHUNK)):
        chunk[:] = random.bit_generator.random_raw(len(chunk))
    if call.dtype.c_float:
        # No NaNs: a library that copies through a wider type may change their bits.
        elements = arena.view(call.dtype.word)
        elements &= ~call.dtype.word.type(1 << (8 * call.dtype.size - 2))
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
