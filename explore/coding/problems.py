"""The arguments and the expected output of each exercise's kernel, computed with NumPy.

The inputs are small whole numbers. Their sums are exact in any order, so outputs compare exactly.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

_WINDOW = 8
_BINS = 32


@dataclass(frozen=True)
class Problem:
    """One call of a kernel. An argument is an array, an `int`, or None for an unwritten output."""

    arguments: Mapping[str, np.ndarray | int | None]
    output: str
    expected: np.ndarray
    derived_sizes: Mapping[str, int] = field(default_factory=dict)  # The launch may use these too.


def _floats(*shape: int, seed: int = 0) -> np.ndarray:
    limit = 20 if math.prod(shape) <= 10 else 100  # An example should be easy to follow.
    return np.random.default_rng([seed, *shape]).integers(1, limit, shape).astype(np.float32)


def _square(n: int) -> Problem:
    values = _floats(n)
    return Problem({"in": values, "out": None, "n": n}, "out", values * values)


def _add(n: int) -> Problem:
    first = _floats(n)
    second = _floats(n, seed=1)
    return Problem({"a": first, "b": second, "out": None, "n": n}, "out", first + second)


def _neighbours(n: int) -> Problem:
    values = _floats(n)
    padded = np.pad(values, 1)
    expected = padded[:-2] + values + padded[2:]
    return Problem({"in": values, "out": None, "n": n}, "out", expected)


def _add_bias(rows: int, cols: int) -> Problem:
    matrix = _floats(rows, cols)
    bias = _floats(cols)
    return Problem(
        {"in": matrix, "bias": bias, "out": None, "rows": rows, "cols": cols}, "out", matrix + bias
    )


def _accumulate(n: int) -> Problem:
    steps = _floats(n)
    totals = _floats(n, seed=1)
    return Problem({"x": steps, "y": totals, "n": n}, "y", totals + 2 * steps)


def _scale_rows(batch: int, length: int) -> Problem:
    rows = _floats(batch, length)
    scale = _floats(batch)
    return Problem(
        {"in": rows, "scale": scale, "out": None, "batch": batch, "length": length},
        "out",
        rows * scale[:, None],
    )


def _tile(rows: int, cols: int, copies: int) -> Problem:
    matrix = _floats(rows, cols)
    return Problem(
        {"in": matrix, "out": None, "rows": rows, "cols": cols, "copies": copies},
        "out",
        np.tile(matrix, (1, copies)),
    )


def _transpose(rows: int, cols: int) -> Problem:
    matrix = _floats(rows, cols)
    return Problem({"in": matrix, "out": None, "rows": rows, "cols": cols}, "out", matrix.T.copy())


def _window_sum(n: int) -> Problem:
    values = _floats(n)
    padded = np.pad(values, (0, _WINDOW - 1))
    expected = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW).sum(axis=1)
    return Problem({"in": values, "out": None, "n": n}, "out", expected)


def _matmul(n: int) -> Problem:
    left = _floats(n, n)
    right = _floats(n, n, seed=1)
    expected = (left.astype(np.int64) @ right.astype(np.int64)).astype(np.float32)
    return Problem({"a": left, "b": right, "out": None, "n": n}, "out", expected)


def _sum(n: int) -> Problem:
    values = _floats(n)
    total = np.zeros(1, np.float32)
    return Problem({"in": values, "total": total, "n": n}, "total", values.sum(keepdims=True))


def _histogram(n: int) -> Problem:
    values = np.random.default_rng(n).integers(0, _BINS, n, np.int32)
    counts = np.zeros(_BINS, np.int32)
    expected = np.bincount(values, minlength=_BINS).astype(np.int32)
    return Problem({"in": values, "counts": counts, "n": n}, "counts", expected)


def _cat(count: int, largest: int) -> Problem:
    """One tensor has `largest` elements. The others are small, and the last but one is empty."""
    lengths = np.random.default_rng(count).integers(1, min(largest, 60) + 1, count)
    if count > 3:
        lengths[-2] = 0
    lengths[count // 3] = largest
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    total = int(offsets[-1])
    starts = total - offsets[1:]  # The pool holds the tensors in reverse order.
    pool = _floats(total)
    tensors = [pool[start : start + length] for start, length in zip(starts, lengths, strict=True)]
    return Problem(
        {"pool": pool, "starts": starts, "offsets": offsets, "out": None, "count": count},
        "out",
        np.concatenate(tensors),
        {"total": total},
    )


# The key is the kernel's name. Each function takes an exercise's sizes as keyword arguments.
PROBLEMS: dict[str, Callable[..., Problem]] = {
    "square": _square,
    "add": _add,
    "sum_neighbours": _neighbours,
    "add_bias": _add_bias,
    "accumulate": _accumulate,
    "scale_rows": _scale_rows,
    "tile_rows": _tile,
    "transpose": _transpose,
    "window_sum": _window_sum,
    "matmul": _matmul,
    "sum_all": _sum,
    "histogram": _histogram,
    "cat": _cat,
}
