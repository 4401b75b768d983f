"""The checker for arrays in host memory. exact.cu and floats.cu compute the same on the GPU."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.runtime.device import Buffer
from gridstride.kernels.units import ceil_div
from gridstride.kernels.verify.arrays import CheckedArray, Guard, LocalScale
from gridstride.kernels.verify.checker import (
    HALF_NORMAL,
    UNIFORM,
    Checker,
    Differences,
    MagnitudeRequest,
    Magnitudes,
    RandomFill,
    gain_error,
)

_CHUNK = 2**16  # elements at a time, so that NumPy's temporaries stay in the cache


class HostChecker(Checker):
    def poison(self, array: CheckedArray) -> None:
        if array.role == "out":
            np.invert(array.reference, out=array.values)
        for guard in array.guards:
            if guard.mask is None:
                guard.memory.fill(guard.byte)
            else:
                np.copyto(guard.memory, guard.byte, where=guard.mask.view(bool))

    def differences(self, array: CheckedArray) -> Differences:
        found = Differences(guard_bytes=sum(map(_changed_bytes, array.guards)))
        values = array.values.view(array.dtype.word)
        reference = array.reference.view(array.dtype.word)
        if all(np.array_equal(values[part], reference[part]) for part in _chunks(len(values), 16)):
            return found
        scale = array.tolerance.scale
        errors = _RelativeErrors(array, scale) if scale else None
        with np.errstate(all="ignore"):
            for part in _chunks(len(values), window=scale.window if scale else 1):
                found = _add_chunk(found, array, part, errors)
        return errors.added_to(found) if errors else found

    def magnitudes(
        self, reference: Buffer, perturbed: Buffer, dtype: DType, request: MagnitudeRequest
    ) -> Magnitudes:
        window = request.window
        columns = request.columns
        counts = []
        references = []
        magnitudes = []
        column_counts = np.zeros(columns)
        column_ratios = np.zeros(columns)
        windows_per_run = ceil_div(columns, window)
        for part in _chunks(len(reference) // dtype.size, window=window):
            with np.errstate(all="ignore"):
                expected = _floats(reference, dtype, part)
                size = np.abs(expected)
                moved = np.abs(_floats(perturbed, dtype, part) - expected)
                sensitivity = request.weight * (moved - request.resolution * size)
            is_counted = np.isfinite(size) & (size != 0) & (size != request.ignored)
            size = np.where(is_counted, size, 0)
            magnitude = np.where(
                is_counted & np.isfinite(sensitivity), np.maximum(size, sensitivity), size
            )
            count = _window_sums(is_counted, window)
            mean_magnitude = _window_sums(magnitude, window) / np.maximum(count, 1)
            counts.append(count)
            references.append(_window_sums(size, window) / np.maximum(count, 1))
            magnitudes.append(mean_magnitude)

            runs = (part.start // window + np.arange(len(count))) // windows_per_run
            is_sampled = np.repeat(runs % request.window_step == 0, window)[: len(size)]
            sampled = np.flatnonzero(is_counted & is_sampled)
            sampled_columns = (part.start + sampled) % columns
            ratios = magnitude[sampled] / mean_magnitude[sampled // window]
            np.add.at(column_counts, sampled_columns, 1.0)
            np.add.at(column_ratios, sampled_columns, ratios)
        by_window = map(np.concatenate, (counts, references, magnitudes))
        return Magnitudes._make([*by_window, column_counts, column_ratios])

    def count_non_finite(self, buffer: Buffer, dtype: DType) -> tuple[int, int]:
        values = buffer.view(dtype.numpy)
        with np.errstate(invalid="ignore"):
            return int(np.count_nonzero(np.isnan(values))), int(np.count_nonzero(np.isinf(values)))

    def fill_random(
        self, buffer: Buffer, dtype: DType, distribution: RandomFill, seed: int
    ) -> None:
        values = buffer.view(dtype.numpy)
        random = np.random.default_rng(seed)
        draw = random.random if distribution.kind == UNIFORM else random.standard_normal
        for part in _chunks(len(values)):
            sample = draw(part.stop - part.start, _working_type(dtype))
            if distribution.kind == HALF_NORMAL:
                sample = np.abs(sample)
            with np.errstate(over="ignore"):
                values[part] = distribution.offset + distribution.scale * sample

    def perturb(
        self, source: Buffer, target: Buffer, dtype: DType, step: float, share: float, seed: int
    ) -> None:
        random = np.random.default_rng(seed)
        for part in _chunks(len(source) // dtype.size):
            with np.errstate(all="ignore"):
                values = _floats(source, dtype, part)
                draw = random.random(len(values), np.float32)
                moved = (values + np.copysign(step * values, draw - share / 2)).astype(dtype.numpy)
                is_moved = (draw < share) & (values != np.trunc(values))
                is_moved &= (np.abs(moved) < 1) == (np.abs(values) < 1)
                target.view(dtype.numpy)[part] = np.where(is_moved, moved, values)

    def convert(
        self, source: Buffer, source_dtype: DType, target: Buffer, dtype: DType, factor: float = 1
    ) -> None:
        with np.errstate(all="ignore"):
            for part in _chunks(len(target) // dtype.size):
                target.view(dtype.numpy)[part] = factor * _floats(source, source_dtype, part)

    def checksum(self, words: Buffer, dtype: DType) -> int:
        return int(words.view(np.uint64).sum())


class _RelativeErrors:
    """Collects the statistics of relative errors, one chunk at a time."""

    def __init__(self, array: CheckedArray, scale: LocalScale) -> None:
        self._tolerance = array.tolerance
        self._scale = scale
        working_type = _working_type(array.dtype)
        self._window_scales = scale.window_scales.view(float).astype(working_type)
        longest_chunk = min(max(_CHUNK, scale.window), array.elements)
        factors = scale.column_factors.view(float).astype(working_type)
        self._repeated_factors = np.resize(factors, scale.columns + longest_chunk)
        self._column_counts = np.zeros(scale.columns, int)
        self._largest = 0.0
        self._worst_window = (0.0, 0)
        self._gain = self._offset = self._weight = 0.0
        self._count = 0

    def local_scales(self, part: slice) -> np.ndarray:
        window = self._scale.window
        length = part.stop - part.start
        windows = self._window_scales[part.start // window : ceil_div(part.stop, window)]
        factors = self._repeated_factors[part.start % self._scale.columns :][:length]
        scales: np.ndarray = np.repeat(windows, window)[:length] * factors
        np.maximum(scales, self._scale.floor, out=scales)
        return scales

    def add(self, part: slice, error: np.ndarray, expected: np.ndarray, scales: np.ndarray) -> None:
        size = np.abs(expected)
        window = self._scale.window
        is_counted = np.isfinite(error) & ((error != 0) | (size != 0))
        middle = size / 2 + scales / 2
        relative = np.where(is_counted, np.maximum(np.abs(error) - self._tolerance.atol, 0), 0)
        relative = np.nan_to_num(relative / middle, copy=False, posinf=1e30)
        signed = np.copysign(relative, error)
        self._largest = max(self._largest, float(relative.max()))
        self._gain += float(np.copysign(relative, signed * expected).sum(where=size != 0))
        self._offset += float(signed.sum())
        self._weight += float((size / middle).sum(where=is_counted))
        self._count += int(np.count_nonzero(is_counted))

        counts = _window_sums(is_counted, window)
        means = _window_sums(relative, window) / np.maximum(counts, self._scale.min_counted)
        worst = (float(means.max()), part.start // window + int(means.argmax()))
        self._worst_window = max(self._worst_window, worst)
        large = np.flatnonzero(relative > self._tolerance.group_rtol)
        np.add.at(self._column_counts, (part.start + large) % self._scale.columns, 1)

    def added_to(self, found: Differences) -> Differences:
        return replace(
            found,
            largest_relative_error=self._largest,
            worst_window=self._worst_window[1],
            worst_window_error=self._worst_window[0],
            worst_column=int(self._column_counts.argmax()),
            worst_column_count=int(self._column_counts.max()),
            gain_error=gain_error(self._gain, self._weight, self._count),
            offset_error=self._offset / max(self._count, 1),
        )


def _add_chunk(
    found: Differences, array: CheckedArray, part: slice, errors: _RelativeErrors | None
) -> Differences:
    """Compare one chunk of the array, and add the outcome to `found`."""
    dtype = array.dtype
    tolerance = array.tolerance
    words = array.values.view(dtype.word)[part]
    expected_words = array.reference.view(dtype.word)[part]
    is_poison = words == ~expected_words
    is_wrong = words != expected_words
    nans = 0
    largest = found.largest_error
    if array.is_float:
        values = _floats(array.values, dtype, part)
        if not tolerance.is_exact:
            expected = _floats(array.reference, dtype, part)
            error = np.where(is_poison, np.nan, values - expected)
            scales = errors.local_scales(part) if errors else 0
            allowed = tolerance.atol + tolerance.rtol * np.abs(expected) + tolerance.rtol * scales
            is_close = np.isfinite(error) & (np.abs(error) <= allowed)
            is_wrong &= ~(is_close | (np.isnan(values) & np.isnan(expected) & ~is_poison))
            largest = float(np.abs(error).max(initial=largest, where=np.isfinite(error)))
            if errors:
                errors.add(part, error, expected, np.asarray(scales))
        nans = int(np.count_nonzero(is_wrong & ~is_poison & np.isnan(values)))
    wrong = int(np.count_nonzero(is_wrong))
    is_first = wrong and not found.wrong
    return replace(
        found,
        wrong=found.wrong + wrong,
        unwritten=found.unwritten + int(np.count_nonzero(is_poison)),
        nans=found.nans + nans,
        first_wrong=part.start + int(is_wrong.argmax()) if is_first else found.first_wrong,
        largest_error=largest,
    )


def _changed_bytes(guard: Guard) -> int:
    changed = guard.memory != guard.byte
    if guard.mask is not None:
        changed &= guard.mask.view(bool)
    return int(np.count_nonzero(changed))


def _chunks(length: int, times: int = 1, window: int = 1) -> Iterator[slice]:
    """Cut `length` elements into chunks that hold whole windows."""
    step = max(times * _CHUNK // window, 1) * window
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def _working_type(dtype: DType) -> type[np.float32] | type[np.float64]:
    return np.float64 if dtype.size == 8 else np.float32


def _floats(buffer: Buffer, dtype: DType, part: slice) -> np.ndarray:
    values: np.ndarray = buffer.view(dtype.numpy)[part]
    return values.astype(_working_type(dtype), copy=False)


def _window_sums(values: np.ndarray, window: int) -> np.ndarray:
    sums: np.ndarray = np.add.reduceat(values, np.arange(0, len(values), window), dtype=float)
    return sums
