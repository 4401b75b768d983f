"""The checker for arrays on the GPU. It launches the kernels in exact.cu and floats.cu."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.planning.sources import Program, load_program
from gridstride.kernels.planning.specs import require_gpu
from gridstride.kernels.runtime.compiling import compile_cached
from gridstride.kernels.runtime.device import Buffer, Device
from gridstride.kernels.runtime.gpu.launcher import PackedArgument, load_kernels
from gridstride.kernels.runtime.gpu.timer import TIMER_PROGRAM
from gridstride.kernels.units import ceil_div
from gridstride.kernels.verify.arrays import CheckedArray, LocalScale
from gridstride.kernels.verify.checker import (
    Checker,
    Differences,
    MagnitudeRequest,
    Magnitudes,
    RandomFill,
    gain_error,
)

_BLOCK = 256

# The layouts of the structs in check.cuh and floats.cu.
_DIFFERENCES = np.dtype(
    [
        *((name, "u8") for name in ("wrong", "unwritten", "nans", "first_inverted", "guard_bytes")),
        ("largest_error", "f8"),
        ("largest_relative_error", "f8"),
        ("worst_window", "u4"),
        ("worst_window_error", "f4"),
        ("worst_column", "u4"),
        ("worst_column_count", "u4"),
        ("counted", "u8"),
        *((name, "f8") for name in ("gain", "offset", "weight")),
    ]
)
_FLOAT_TYPES = ("float16", "bfloat16", "float32", "float64")
_TOLERANCE = np.dtype("f8, f8, f8, f8, u8, u8, u8, u8, u8")
_MAGNITUDE_REQUEST = np.dtype("u8, u8, u8, f8, f8, f8")


@cache
def exact_program(dtype: DType) -> Program:
    word = dtype.c_word
    compared_as = f"{dtype.c_float}, true" if dtype.c_float else "float, false"
    entries = f"poison<{word}>", f"compare<{word}, {compared_as}>"
    source = Path(__file__).with_name("exact.cu")
    return load_program(source, *entries, "check_guard", "fill_guard", "checksum")


@cache
def floats_program(dtype: DType) -> Program:
    names = "magnitudes", "count_non_finite", "fill_random", "perturb", "convert"
    entries = [f"{name}<{dtype.c_float}>" for name in names]
    source = Path(__file__).with_name("floats.cu")
    return load_program(source, f"compare_locally<{dtype.c_word}, {dtype.c_float}>", *entries)


@cache
def gpu_checker(device: Device) -> "GpuChecker":
    return GpuChecker(device)


class GpuChecker(Checker):
    def __init__(self, device: Device) -> None:
        gpu = require_gpu(device.spec)
        self._architecture = gpu.architecture
        self._most_blocks = gpu.sms * gpu.threads_per_sm // _BLOCK
        self._kernels: dict[tuple[DType, str], Any] = {}

    @contextmanager
    def compiling(self, dtypes: Iterable[DType], with_tolerances: bool = True) -> Iterator[None]:
        dtypes = set(dtypes)
        programs = {TIMER_PROGRAM, *map(exact_program, dtypes)}
        if with_tolerances:
            programs |= {floats_program(dtype) for dtype in dtypes if dtype.c_float}
        # Not in the shared pool, where users' kernels may be queued for minutes.
        with ThreadPoolExecutor() as pool:
            for program in programs:
                pool.submit(compile_cached, program, self._architecture)
            yield

    def poison(self, array: CheckedArray) -> None:
        if array.role == "out":
            self._launch("poison", array.dtype, array.elements, array.values, array.reference, ...)
        for guard in array.guards:
            if guard.mask is None:
                guard.memory.data.memset_async(guard.byte, len(guard.memory))
            else:
                arguments = guard.memory, guard.mask, ..., np.uint8(guard.byte)
                self._launch("fill_guard", array.dtype, len(guard.memory), *arguments)

    def differences(self, array: CheckedArray) -> Differences:
        total = self._zeroed_total()
        tolerance = array.tolerance
        if tolerance.scale:
            self._compare_locally(array, tolerance.scale, total)
        else:
            allowed = np.float64(tolerance.atol), np.float64(tolerance.rtol)
            arguments = array.values, array.reference, ..., *allowed, total
            self._launch("compare", array.dtype, array.elements, *arguments)
        for guard in array.guards:
            mask = np.uint64(0) if guard.mask is None else guard.mask
            for_guard = guard.memory, mask, ..., np.uint8(guard.byte), total
            self._launch("check_guard", array.dtype, len(guard.memory), *for_guard)
        found = dict(
            zip(_DIFFERENCES.names or (), total.get().view(_DIFFERENCES).item(), strict=True)
        )
        counted = found.pop("counted")
        first_inverted = found.pop("first_inverted")
        found["first_wrong"] = 2**64 - 1 - first_inverted if found["wrong"] else 0
        found["gain_error"] = gain_error(found.pop("gain"), found.pop("weight"), counted)
        found["offset_error"] = found.pop("offset") / max(counted, 1)
        return Differences(**found)

    def magnitudes(
        self, reference: Buffer, perturbed: Buffer, dtype: DType, request: MagnitudeRequest
    ) -> Magnitudes:
        elements = len(reference) // dtype.size
        lengths = [ceil_div(elements, request.window)] * 3 + [request.columns] * 2
        sums = _zeros(8 * sum(lengths))
        packed = PackedArgument(np.array(tuple(request), _MAGNITUDE_REQUEST))
        self._launch("magnitudes", dtype, elements, reference, perturbed, ..., packed, sums)
        return Magnitudes._make(np.split(sums.get().view(float), np.cumsum(lengths[:-1])))

    def count_non_finite(self, buffer: Buffer, dtype: DType) -> tuple[int, int]:
        counts = self._zeroed_total()
        self._launch("count_non_finite", dtype, len(buffer) // dtype.size, buffer, ..., counts)
        nans, infinities, *_ = counts.get().view(np.uint64).tolist()
        return nans, infinities

    def fill_random(
        self, buffer: Buffer, dtype: DType, distribution: RandomFill, seed: int
    ) -> None:
        kind, offset, scale = distribution
        parameters = np.int32(kind), np.float64(offset), np.float64(scale), np.uint64(seed)
        self._launch("fill_random", dtype, len(buffer) // dtype.size, buffer, ..., *parameters)

    def perturb(
        self, source: Buffer, target: Buffer, dtype: DType, step: float, share: float, seed: int
    ) -> None:
        parameters = np.float64(step), np.float64(share), np.uint64(seed)
        self._launch("perturb", dtype, len(source) // dtype.size, source, target, ..., *parameters)

    def convert(
        self, source: Buffer, source_dtype: DType, target: Buffer, dtype: DType, factor: float = 1
    ) -> None:
        source_type = np.int32(_FLOAT_TYPES.index(source_dtype.name))
        arguments = source, source_type, target, ..., np.float64(factor)
        self._launch("convert", dtype, len(target) // dtype.size, *arguments)

    def checksum(self, words: Buffer, dtype: DType) -> int:
        total = self._zeroed_total()
        self._launch("checksum", dtype, len(words) // 8, words, ..., total)
        return int(total.get().view(np.uint64)[0])

    def _compare_locally(self, array: CheckedArray, scale: LocalScale, total: Buffer) -> None:
        tolerance = array.tolerance
        fields = (
            *(tolerance.atol, tolerance.rtol, tolerance.group_rtol, scale.floor),
            *(scale.window_scales.data.ptr, scale.column_factors.data.ptr),
            *(scale.window, scale.columns, scale.min_counted),
        )
        packed = PackedArgument(np.array(fields, _TOLERANCE))
        column_counts = _zeros(4 * scale.columns)
        arguments = array.values, array.reference, ..., packed, column_counts, total
        self._launch("compare_locally", array.dtype, array.elements, *arguments)

    @cached_property
    def _total(self) -> Buffer:
        return cupy.empty(_DIFFERENCES.itemsize, np.uint8)

    def _zeroed_total(self) -> Buffer:
        self._total.data.memset_async(0, len(self._total))
        return self._total

    def _launch(self, name: str, dtype: DType, count: int, *arguments: Any) -> None:
        """Launch a kernel over `count` items. The count is passed in place of `...`."""
        blocks = max(min(ceil_div(count, _BLOCK), self._most_blocks), 1)
        passed = tuple(np.int64(count) if argument is ... else argument for argument in arguments)
        self._kernel(name, dtype)((blocks,), (_BLOCK,), passed)

    def _kernel(self, name: str, dtype: DType) -> Any:
        if (dtype, name) not in self._kernels:
            program = exact_program(dtype)
            if name not in _names_in(program):
                program = floats_program(dtype)
            for entry, kernel in zip(
                _names_in(program), load_kernels(program).kernels, strict=True
            ):
                self._kernels[dtype, entry] = kernel
        return self._kernels[dtype, name]


def _names_in(program: Program) -> list[str]:
    return [entry.partition("<")[0] for entry in program.entries]


def _zeros(size: int) -> Buffer:
    buffer = cupy.empty(size, np.uint8)
    buffer.data.memset_async(0, size)
    return buffer
