"""The floating-point formats: how each is stored, and how a value is rounded to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .arrays import F16, F32, F64, U16, U32, Array, as_unsigned, has_nan, smallest
from .rounding import narrow_to_odd, redirect


@dataclass(frozen=True)
class FloatFormat:
    """A format's conversions between a register's contents and NumPy floats.

    `decode` is exact, and gives float32 for the 16-bit formats. `encode_nearest` rounds float32 or
    float64 to the nearest value, with ties to even. Either may return its argument.
    """

    decode: Callable[[Array], Array]
    encode_nearest: Callable[[Array], Array]
    canonical_nan: int
    fraction_bits: int
    smallest_normal: float

    def encode(self, values: Array, rounding: str = "rn") -> Array:
        """Round values to this format. NaN becomes the canonical NaN, except in f64."""
        encoded = self.encode_nearest(values)
        if rounding != "rn":
            encoded = redirect(encoded, values - self.decode(encoded), rounding)
        if encoded.itemsize < 8 and has_nan(values):
            # Inactive threads often hold NaNs at random, where a masked assignment would be slow.
            bits = as_unsigned(encoded)
            bits ^= (bits ^ self.canonical_nan) * np.isnan(values)
        return encoded

    def flush(self, values: Array) -> Any:
        """Replace the values that are subnormal in this format with zeros of the same sign."""
        magnitude = np.abs(values)
        if smallest(magnitude) >= self.smallest_normal:
            return values
        return values * (magnitude >= self.smallest_normal)

    def flush_result(self, values: Array, rounding: str) -> Any:
        """Flush unrounded results, except those that round up to the smallest normal number.

        A GPU decides that as if the exponent had no lower limit, which doubling them imitates.
        """
        flushed = self.flush(values)
        if flushed is values or not np.count_nonzero(flushed != values):
            return values
        doubled = self.decode(self.encode(values * 2, rounding))
        return values * (np.abs(doubled) >= 2 * self.smallest_normal)

    def decoder(self, flushes: bool) -> Callable[[Array], Array]:
        return (lambda stored: self.flush(self.decode(stored))) if flushes else self.decode


@cache
def _all_halves() -> Array:
    """Return every f16 value as float32. Looking one up is faster than NumPy's conversion."""
    return np.arange(1 << 16, dtype=U16).view(F16).astype(F32)


def _encode_bfloat16(values: Array) -> Array:
    bits = as_unsigned(narrow_to_odd(values) if values.dtype == F64 else values)
    rounded: Array = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return rounded.astype(U16)


HALF = FloatFormat(
    decode=lambda stored: _all_halves().take(stored),
    encode_nearest=lambda values: values.astype(F16).view(U16),
    canonical_nan=0x7FFF,
    fraction_bits=10,
    smallest_normal=2.0**-14,
)
BFLOAT16 = FloatFormat(
    decode=lambda stored: (stored.astype(U32) << 16).view(F32),
    encode_nearest=_encode_bfloat16,
    canonical_nan=0x7FFF,
    fraction_bits=7,
    smallest_normal=2.0**-126,
)
SINGLE = FloatFormat(
    decode=np.asarray,
    encode_nearest=lambda values: values.astype(F32, copy=False),
    canonical_nan=0x7FFFFFFF,
    fraction_bits=23,
    smallest_normal=2.0**-126,
)
DOUBLE = FloatFormat(
    decode=np.asarray,
    encode_nearest=lambda values: values.astype(F64, copy=False),
    canonical_nan=0xFFF8000000000000,
    fraction_bits=52,
    smallest_normal=2.0**-1022,
)
FORMATS = {
    "f16": HALF,
    "f16x2": HALF,
    "bf16": BFLOAT16,
    "bf16x2": BFLOAT16,
    "f32": SINGLE,
    "f64": DOUBLE,
}


def rectify(values: Array) -> Any:
    """Apply `.relu`: negative values and -0 become +0, and NaN stays NaN."""
    return np.maximum(values, 0) + 0


def saturate(values: Array) -> Array:
    """Apply `.sat`: clamp to [+0, 1], and turn NaN into +0."""
    clamped: Array = values.clip(0, 1)
    if has_nan(clamped):
        np.putmask(clamped, np.isnan(clamped), 0)
    return np.abs(clamped, out=clamped)
