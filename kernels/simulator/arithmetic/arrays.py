"""The NumPy dtype of each PTX type, and the array helpers that the instructions share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

PRED = np.dtype(np.bool_)
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
S8, S16, S32, S64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
UNSIGNED: dict[int, np.dtype[Any]] = {1: U8, 2: U16, 4: U32, 8: U64}
SIGNED: dict[int, np.dtype[Any]] = {1: S8, 2: S16, 4: S32, 8: S64}

DTYPES: dict[str, np.dtype[Any]] = {
    "pred": PRED,
    "f32": F32,
    "f64": F64,
    "f32x2": U64,
    **{f"{kind}{8 * size}": dtype for kind in "bu" for size, dtype in UNSIGNED.items()},
    **{f"s{8 * size}": dtype for size, dtype in SIGNED.items()},
    **dict.fromkeys(["f16", "bf16", "e4m3x2", "e5m2x2"], U16),
    **dict.fromkeys(["f16x2", "bf16x2", "u16x2", "s16x2", "tf32"], U32),
}

# Below this many elements, the number of NumPy calls matters more than the work in each.
_SMALL_ARRAY = 2048

# glibc gives freed memory back to the system until it has seen one large block freed. Before that,
# each temporary array costs page faults, and `fma` on 32,768 elements takes four times as long.
np.empty(31 << 20, U8)


def as_unsigned(values: Array) -> Array:
    return values.view(UNSIGNED[values.itemsize])


def as_signed(values: Array) -> Array:
    return values.view(SIGNED[values.itemsize])


def largest(values: Array) -> Any:
    """Return the largest element, or NaN if there is one. This has less overhead than `max`."""
    return values.item(values.argmax())


def smallest(values: Array) -> Any:
    """Return the smallest element, or NaN if there is one. This has less overhead than `min`."""
    return values.item(values.argmin())


def has_nan(values: Array) -> Any:
    value = values.item(values.argmax())
    return value != value


def select(if_true: Array, if_false: Array, condition: Array) -> Array:
    """Choose between two arrays of one dtype, without `np.where`'s branch on each element."""
    if condition.size < _SMALL_ARRAY:
        return np.where(condition, if_true, if_false)
    false_bits = as_unsigned(if_false)
    chosen: Array = (as_unsigned(if_true) ^ false_bits) * condition
    chosen ^= false_bits
    return chosen.view(if_true.dtype)


def clamp(values: Array, dtype: np.dtype[Any]) -> Array:
    """Convert integers to another integer dtype, saturating at its limits."""
    source = np.iinfo(values.dtype)
    target = np.iinfo(dtype)
    return values.clip(max(source.min, target.min), min(source.max, target.max)).astype(dtype)


def low_half(packed: Array) -> Array:
    return packed.astype(U16)


def high_half(packed: Array) -> Array:
    return (packed >> 16).astype(U16)


def pack_halves(low: Array, high: Array) -> Array:
    packed: Array = (as_unsigned(high).astype(U32) << 16) | as_unsigned(low)
    return packed


def on_both_halves(compute: Callable[..., Array]) -> Callable[..., Array]:
    """Turn a function of 16-bit values into one of pairs that are packed in 32 bits."""

    def compute_pair(*sources: Array) -> Array:
        return pack_halves(compute(*map(low_half, sources)), compute(*map(high_half, sources)))

    return compute_pair
