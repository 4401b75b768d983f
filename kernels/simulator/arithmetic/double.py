"""Correctly rounded f64 arithmetic, for which NumPy has no wider type to compute in."""

from typing import Any

import numpy as np

from .arrays import Array, largest, smallest
from .rounding import redirect, round_to_odd, sign_zero_sum, two_product, two_sum

# The error of a product above this size is a normal number, so `two_product` finds it exactly.
_SMALLEST_SAFE_PRODUCT = 2.0**-900
# A term that is this many binades below another only matters for its sign.
_NEGLIGIBLE_EXPONENT = -300


def add(a: Array, b: Array, rounding: str) -> Any:
    total = a + b
    if rounding == "rn":
        return total
    a_is_larger = np.abs(a) >= np.abs(b)
    error = np.where(a_is_larger, b - (total - a), a - (total - b))
    total = redirect(total, error, rounding)
    return sign_zero_sum(total, a, b) if rounding == "rm" else total


def multiply(a: Array, b: Array, rounding: str) -> Any:
    product = a * b
    if rounding == "rn":
        return product
    a_fraction, a_exponent = np.frexp(a)
    b_fraction, b_exponent = np.frexp(b)
    high, low = two_product(a_fraction, b_fraction)
    error = (high - np.ldexp(product, -a_exponent - b_exponent)) + low
    return redirect(product, error, rounding)


def divide(a: Array, b: Array, rounding: str) -> Any:
    quotient = a / b
    if rounding == "rn":
        return quotient
    a_fraction, a_exponent = np.frexp(a)
    b_fraction, b_exponent = np.frexp(b)
    high, low = two_product(np.ldexp(quotient, b_exponent - a_exponent), b_fraction)
    error = ((a_fraction - high) - low) * b_fraction
    overflowed = np.isinf(quotient) & np.isfinite(a) & (b != 0)
    return redirect(quotient, np.where(overflowed, -quotient, error), rounding)


def square_root(a: Array, rounding: str) -> Any:
    root = np.sqrt(a)
    if rounding == "rn":
        return root
    fraction, exponent = np.frexp(root)
    high, low = two_product(fraction, fraction)
    return redirect(root, (np.ldexp(a, -2 * exponent) - high) - low, rounding)


def _fused_terms(a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    """Return a * b, and two terms whose sum rounds as a * b + c does.

    This is Boldo and Melquiond's algorithm. It needs exponents that are far from the limits.
    """
    product, product_error = two_product(a, b)
    head, sum_error = two_sum(product, c)
    return product, head, round_to_odd(*two_sum(sum_error, product_error))


def fused_multiply_add(a: Array, b: Array, c: Array, rounding: str) -> Any:
    product, head, tail = _fused_terms(a, b, c)
    if rounding == "rn":
        result = head + tail
    else:
        result = redirect(*two_sum(head, tail), rounding)
        if rounding == "rm":
            result = np.where(result == 0, -0.0, result)
    magnitude = np.abs(product)
    if smallest(magnitude) > _SMALLEST_SAFE_PRODUCT and largest(np.abs(result)) < 2.0**1023:
        return result

    has_finite_factors = np.isfinite(a) & np.isfinite(b)
    has_exact_product = ~has_finite_factors | (a == 0) | (b == 0)
    is_special = has_exact_product | ~np.isfinite(c)
    is_safe = (magnitude > _SMALLEST_SAFE_PRODUCT) & (np.abs(result) < 2.0**1023)
    np.copyto(result, c, where=is_special)
    np.copyto(result, add(product, c, "rm" if rounding == "rm" else "rn"), where=has_exact_product)
    if np.count_nonzero(is_extreme := ~(is_safe | is_special)):
        a, b, c = (np.broadcast_to(source, result.shape)[is_extreme] for source in (a, b, c))
        result[is_extreme] = _scaled_multiply_add(a, b, c, rounding)
    return result


def _scaled_multiply_add(a: Array, b: Array, c: Array, rounding: str) -> Array:
    """Compute a * b + c for finite values of any size, by scaling the larger term to about 1."""
    a, a_exponent = np.frexp(a)
    b, b_exponent = np.frexp(b)
    c, c_exponent = np.frexp(c)
    product_exponent = a_exponent + b_exponent
    exponent = np.where(c == 0, product_exponent, np.maximum(product_exponent, c_exponent))
    a = np.ldexp(a, np.maximum(product_exponent - exponent, _NEGLIGIBLE_EXPONENT))
    c = np.ldexp(c, np.maximum(c_exponent - exponent, _NEGLIGIBLE_EXPONENT))
    _, head, tail = _fused_terms(a, b, c)
    scaled, error = two_sum(head, tail)

    # Scaling back rounds a second time if the result is subnormal.
    result = np.ldexp(scaled, exponent)
    second_error = scaled - np.ldexp(result, -exponent)
    if rounding == "rn":
        was_tie = np.abs(second_error) == np.ldexp(0.5, -1074 - exponent)
        is_short = was_tie & (second_error * np.sign(error) > 0)
        return np.where(is_short, np.nextafter(result, error * np.inf), result)
    result = redirect(result, second_error + error, rounding)
    return np.where(scaled == 0, -0.0, result) if rounding == "rm" else result
