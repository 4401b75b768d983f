"""Poisoning and checking on the GPU."""

from pathlib import Path
from typing import Any

import cupy
import numpy as np

from gridstride.kernels.planning.cards import GpuSpec
from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.planning.sources import Program, program_of
from gridstride.kernels.runtime.device import Array, Buffer, Mismatch
from gridstride.kernels.runtime.gpu.launcher import load

SOURCE = Path(__file__).with_suffix(".cu")

_BLOCK, _SUMMING_BLOCKS = 256, 128


def check_program(dtype: DType) -> Program:
    word, real = dtype.c_word, dtype.c_float or "float"
    return program_of(
        SOURCE, f"poison<{word}>", f"compare<{word}, {real}>", "check_guard", "add_up"
    )


class Checker:
    def __init__(self, gpu: GpuSpec) -> None:
        self._grid = (gpu.sms * gpu.threads_per_sm // _BLOCK,)
        self._counts = cupy.empty(5, np.uint64)

    def poison(self, array: Array) -> None:
        if array.role == "out":
            poison, *_ = load(check_program(array.dtype)).kernels
            poison(self._grid, (_BLOCK,), _both(array))
        for guard in array.guards:
            guard.data.memset_async(array.guard_byte, len(guard))

    def inspect(self, array: Array) -> Mismatch:
        _, compare, check_guard, _ = load(check_program(array.dtype)).kernels
        self._counts.data.memset_async(0, self._counts.nbytes)
        allowed = np.float64(array.atol), np.float64(array.rtol)
        compare(self._grid, (_BLOCK,), (*_both(array), *allowed, self._counts))
        for guard in array.guards:
            arguments = (guard, np.int64(len(guard)), np.uint8(array.guard_byte), self._counts)
            check_guard((16,), (_BLOCK,), arguments)
        wrong, unwritten, first_inverted, guard_bytes, error = self._counts.get()
        counts = int(wrong), int(unwritten), int(~first_inverted), int(guard_bytes)
        return Mismatch(*counts, float(error.view(np.float64)))

    def add_up(self, words: Buffer, dtype: DType) -> int:
        *_, add_up = load(check_program(dtype)).kernels
        self._counts.data.memset_async(0, self._counts.nbytes)
        add_up((_SUMMING_BLOCKS,), (_BLOCK,), (words, np.int64(len(words) // 8), self._counts))
        return int(self._counts.get()[0])


def _both(array: Array) -> tuple[Any, ...]:
    return array.values, array.reference, np.int64(array.elements)
