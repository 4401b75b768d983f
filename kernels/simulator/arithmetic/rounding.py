"""Exact rounding errors, and the rounding modes that are built from them.

NumPy only rounds to nearest. The other modes follow from the sign of that rounding's error.
Rounding to odd keeps the fact that a result was inexact in its last bit, so that it can be rounded
again to a format with at least two bits fewer, and give what a single rounding would.
"""

from typing import Any

import numpy as np

from .arrays import F32, F64, U32, Array, as_signed, smallest

_SPLITTER = 2.0**27 + 1


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded sum and its exact error (Knuth's algorithm)."""
    total = a + b
    b_part = total - a
    error = total - b_part
    np.subtract(a, error, out=error)
    error += np.subtract(b, b_part, out=b_part)
    return total, error


def _split(values: Array) -> tuple[Array, Array]:
    high = values * _SPLITTER
    low = high - values
    high -= low
    return high, np.subtract(values, high, out=low)


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded product of doubles and its error (Dekker's algorithm).

    The error is exact unless a partial product overflows or underflows.
    """
    product = a * b
    a_high, a_low = _split(a)
    b_high, b_low = _split(b)
    error = a_high * b_high
    error -= product
    error += a_high * b_low
    error += a_low * b_high
    error += a_low * b_low
    return product, error


def redirect(nearest: Array, error: Array, rounding: str) -> Array:
    """Turn a result that was rounded to nearest into one rounded by "rz", "rm" or "rp".

    `error` has the sign of the exact result minus `nearest`. NaN there counts as no error.
    """
    bits = as_signed(nearest)
    sign = (bits >> (8 * bits.itemsize - 1)) | 1
    if rounding == "rp":
        stepped = bits + sign * (error > 0)
    elif rounding == "rm":
        stepped = bits - sign * (error < 0)
    else:
        stepped = bits - (error * sign < 0)
    result: Array = stepped.view(nearest.dtype)
    return result


def round_to_odd(nearest: Array, error: Array) -> Array:
    is_negative = np.signbit(nearest)
    is_inexact = np.abs(error) > 0
    bits = as_signed(nearest) - (is_inexact & (np.signbit(error) != is_negative))
    bits |= is_inexact
    result: Array = bits.view(nearest.dtype)
    return result


def narrow_to_odd(values: Array) -> Array:
    """Convert float64 to float32, rounding to odd."""
    nearest = values.astype(F32)
    return round_to_odd(nearest, values - nearest)


def sign_zero_sum(total: Array, a: Array, b: Array) -> Array:
    """Give an exact zero sum the sign that rounding down gives it: -0 unless both terms are +0."""
    if np.count_nonzero(is_zero := total == 0):
        return np.where(is_zero, -(-a - b), total)
    return total


def sum_for_narrowing(a: Array, b: Array, rounding: str) -> Any:
    """Add in float64, so that rounding the sum to float32 or less is the same as rounding once.

    The plain sum will do unless it is inexact and lies on a rounding boundary of the narrower
    format. Every boundary has zeros in its 28 lowest bits, which is cheap to rule out.
    """
    total = a + b
    low_bits = as_signed(total).astype(U32)
    low_bits <<= 4
    if smallest(low_bits):
        return total
    is_unsafe = total - a != b
    is_unsafe |= total - b != a
    is_unsafe &= low_bits == 0
    is_unsafe &= np.isfinite(total)
    if np.count_nonzero(is_unsafe):
        unsafe = np.nonzero(is_unsafe)
        terms = [np.broadcast_to(term, total.shape)[unsafe].astype(F64) for term in (a, b)]
        total[unsafe] = round_to_odd(*two_sum(*terms))
    return sign_zero_sum(total, a, b) if rounding == "rm" else total
