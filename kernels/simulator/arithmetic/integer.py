"""Integer arithmetic: sums, products, quotients, extremes and carry chains."""

from typing import Any

import numpy as np

from .arrays import (
    DTYPES,
    PRED,
    S32,
    S64,
    U64,
    Array,
    as_signed,
    as_unsigned,
    clamp,
    smallest,
)
from .forms import Compute, Form, Operation, instruction

INTEGERS = "u16|u32|u64|s16|s32|s64"
_CARRY_TYPES = "u32|s32|u64|s64"
_UFUNCS: dict[str, Compute] = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "neg": np.negative,
}


@instruction(f"add|sub|min|max.{INTEGERS}", sources=2)
@instruction("abs|neg.s16|s32|s64", sources=1)
def _elementary(form: Form) -> Operation:
    return form.operation(_UFUNCS[form.name])


@instruction("add|sub.sat.s32", sources=2)
def _saturating_sum(form: Form) -> Operation:
    combine = _UFUNCS[form.name]
    return form.operation(lambda a, b: clamp(combine(a, b, dtype=S64), S32))


@instruction("min|max.relu.s32", sources=2)
def _extreme_with_relu(form: Form) -> Operation:
    extreme = _UFUNCS[form.name]
    return form.operation(lambda a, b: np.maximum(extreme(a, b), 0))


@instruction(f"sad.{INTEGERS}", sources=3)
def _sum_of_absolute_difference(form: Form) -> Operation:
    return form.operation(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c)


def _twice_as_wide(form: Form) -> np.dtype[Any]:
    return DTYPES[f"{form.type[0]}{16 * form.dtype.itemsize}"]


def _high_product_64(a: Array, b: Array) -> Any:
    """Return the upper 64 bits of a 128-bit product, from the products of 32-bit halves."""
    a_low = as_unsigned(a) & 0xFFFFFFFF
    b_low = as_unsigned(b) & 0xFFFFFFFF
    a_high = as_unsigned(a) >> 32
    b_high = as_unsigned(b) >> 32
    first_cross = a_high * b_low + ((a_low * b_low) >> 32)
    second_cross = a_low * b_high + (first_cross & 0xFFFFFFFF)
    high = a_high * b_high + (first_cross >> 32) + (second_cross >> 32)
    if a.dtype == U64:
        return high
    return as_signed(high) - ((a >> 63) & b) - ((b >> 63) & a)


def _multiplier(form: Form) -> Compute:
    """Return the function for the part of the product that the form asks for."""
    dtype = form.dtype
    if form.name.endswith("24"):
        shift = 16 if form.has("hi") else 0
        return lambda a, b: ((_low_24_bits(a) * _low_24_bits(b)) >> shift).astype(dtype)
    if form.has("lo"):
        return np.multiply
    if dtype.itemsize == 8:
        return _high_product_64
    wide = _twice_as_wide(form)
    if form.has("wide"):
        return lambda a, b: a.astype(wide) * b.astype(wide)
    width = 8 * dtype.itemsize
    return lambda a, b: ((a.astype(wide) * b.astype(wide)) >> width).astype(dtype)


def _low_24_bits(values: Array) -> Array:
    return ((values << 8) >> 8).astype(S64)


@instruction(f"mul.lo|hi.{INTEGERS}", "mul.wide.u16|u32|s16|s32", "mul24.lo|hi.u32|s32", sources=2)
def _multiply(form: Form) -> Operation:
    result = _twice_as_wide(form) if form.has("wide") else form.dtype
    return Operation((form.dtype, form.dtype), (result,), _multiplier(form))


@instruction(f"mad.lo|hi.{INTEGERS}", "mad.wide.u16|u32|s16|s32", "mad24.lo|hi.u32|s32", sources=3)
def _multiply_add(form: Form) -> Operation:
    result = _twice_as_wide(form) if form.has("wide") else form.dtype
    multiply = _multiplier(form)
    sources = (form.dtype, form.dtype, result)
    return Operation(sources, (result,), lambda a, b, c: multiply(a, b) + c)


@instruction("mad|mad24.hi.sat.s32", sources=3)
def _saturating_multiply_add(form: Form) -> Operation:
    multiply = _multiplier(form)
    return form.operation(lambda a, b, c: clamp(multiply(a, b).astype(S64) + c, S32))


def _truncated_quotient(a: Array, b: Array) -> Any:
    """Divide, rounding toward zero as C does. The result for a zero divisor is arbitrary."""
    is_unsigned = a.dtype.kind == "u"
    # NumPy's integer division is fast only when all elements share one divisor.
    if b.size > 1 and a.itemsize <= 4:
        return (a / b).astype(S64).astype(a.dtype)
    if is_unsigned or (smallest(a) >= 0 and smallest(b) >= 0):
        return a // b
    magnitude = as_signed(as_unsigned(np.abs(a)) // as_unsigned(np.abs(b)))
    sign = (a ^ b) >> (8 * a.itemsize - 1)
    return (magnitude ^ sign) - sign


@instruction(f"div|rem.{INTEGERS}", sources=2)
def _divide(form: Form) -> Operation:
    """Build an integer division or remainder.

    PTX leaves division by zero unspecified. A GPU sets every bit of the result.
    """
    wants_remainder = form.name == "rem"
    all_ones = ~form.dtype.type(0)

    def divide(a: Array, b: Array) -> Any:
        result = _truncated_quotient(a, b)
        if wants_remainder:
            result *= b
            np.subtract(a, result, out=result)
        if np.count_nonzero(b) < b.size:
            np.copyto(result, all_ones, where=b == 0)
        return result

    return form.operation(divide)


@instruction(f"add|sub.cc.{_CARRY_TYPES}", f"addc|subc.{{cc}}.{_CARRY_TYPES}", sources=2)
@instruction(f"mad.lo|hi.cc.{_CARRY_TYPES}", f"madc.lo|hi.{{cc}}.{_CARRY_TYPES}", sources=3)
def _carry_chain(form: Form) -> Operation:
    """Build an integer operation that reads or writes the carry flag.

    As on a GPU, a subtraction adds the complement of its operand. A set flag therefore means that
    there was no borrow.
    """
    reads_carry = form.name.endswith("c")
    writes_carry = form.has("cc")
    subtracts = form.name.startswith("sub")
    multiply = _multiplier(form) if form.name.startswith("mad") else None

    def add_with_carry(*sources: Array) -> Any:
        first = as_unsigned(multiply(*sources[:2]) if multiply else sources[0])
        second = as_unsigned(sources[form.source_count - 1])
        partial = first + (~second if subtracts else second)
        total = partial + (sources[-1] if reads_carry else subtracts)
        if writes_carry:
            return total.view(form.dtype), (partial < first) | (total < partial)
        return total.view(form.dtype)

    sources = (form.dtype,) * form.source_count + ((PRED,) if reads_carry else ())
    results = (form.dtype, PRED) if writes_carry else (form.dtype,)
    return Operation(sources, results, add_with_carry, reads_carry, writes_carry)
