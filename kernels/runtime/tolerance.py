"""How far a user's floating-point output may lie from its reference."""

import math
from dataclasses import replace

import numpy as np

from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.runtime.device import Array, Buffer

# Sums made in another order differ by about this share of their size.
RELATIVE_TOLERANCES = {"float16": 1e-2, "bfloat16": 4e-2, "float32": 1e-4, "float64": 1e-9}

_SAMPLED_RUNS, _RUN_BYTES = 7, 2**15


def on_host(array: Buffer) -> np.ndarray:
    host: np.ndarray = array if isinstance(array, np.ndarray) else array.get()
    return host


def sampled(buffer: Buffer) -> np.ndarray:
    """Runs of it from end to end, on the host."""
    if len(buffer) <= _SAMPLED_RUNS * _RUN_BYTES:
        return on_host(buffer)
    starts = np.linspace(0, len(buffer) - _RUN_BYTES, _SAMPLED_RUNS, dtype=np.int64) // 8 * 8
    return np.concatenate([on_host(buffer[at : at + _RUN_BYTES]) for at in starts.tolist()])


def usual_rtol(dtype: DType, terms: float = 1) -> float:
    """One of many terms is a small share of their sum, so the tolerance of such a sum is less."""
    rtol = RELATIVE_TOLERANCES.get(dtype.name, 0)
    return max(min(rtol, 1 / (8 * math.sqrt(terms))), rtol / 4)


def usual_atol(due: np.ndarray, rtol: float) -> float:
    """A sum that cancels to nearly 0 is as far off as its neighbours, so this follows their size.

    That is their median, which neither zeros, a few huge values nor a mask can move.
    """
    with np.errstate(invalid="ignore"):
        sizes = np.abs(due.astype(float))
    sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    later = sizes[len(sizes) // 10 :]
    for mask in set(later[(later == sizes[: len(later)]) & (later > 100 * sizes[:1])].tolist()):
        sizes = sizes[sizes != mask]
    middle = sizes[(len(sizes) - 1) // 2 : len(sizes) // 2 + 1]
    return rtol * float(middle.mean()) if len(sizes) else 0.0


def tolerant(array: Array, rtol: float | None = None, atol: float | None = None) -> Array:
    """Whole numbers must match exactly."""
    if not array.dtype.c_float:
        return array
    rtol = usual_rtol(array.dtype) if rtol is None else rtol
    if atol is None:
        atol = usual_atol(sampled(array.reference).view(array.dtype.numpy), rtol)
    return replace(array, rtol=rtol, atol=atol)
