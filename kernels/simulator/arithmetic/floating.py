"""Floating-point arithmetic in f16, bf16, f32 and f64.

Approximate instructions use NumPy's accurate functions. A GPU's answer differs from those by the
error that the PTX manual allows it.
"""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from . import double
from .arrays import F32, F64, U32, U64, Array, as_unsigned, has_nan, on_both_halves
from .formats import DOUBLE, FORMATS, SINGLE, rectify, saturate
from .forms import Compute, Form, Operation, instruction
from .rounding import sum_for_narrowing

ROUNDINGS = "rn|rz|rm|rp"
_QUIET_BIT = 1 << 51


def rounding_of(form: Form) -> str:
    return form.choose("rn", "rz", "rm", "rp")


def _float_operation(form: Form, evaluate: Compute) -> Operation:
    """Wrap a function of NumPy floats with the form's storage format, rounding and modifiers.

    `evaluate` returns a new array, with enough precision that rounding it gives the right result.
    """
    float_format = FORMATS[form.type]
    rounding = rounding_of(form)
    flushes = form.has("ftz")
    decode = float_format.decoder(flushes)
    limit = saturate if form.has("sat") else rectify if form.has("relu") else None

    def compute_plain_single(*sources: Array) -> Array:
        result: Array = evaluate(*sources).astype(F32, copy=False)
        return SINGLE.encode(result) if has_nan(result) else result

    def compute(*sources: Array) -> Array:
        values = evaluate(*map(decode, sources))
        if limit:
            values = limit(values)
        if flushes:
            values = float_format.flush_result(values, rounding)
        return float_format.encode(values, rounding)

    if form.type == "f32" and rounding == "rn" and not flushes and not limit:
        return form.operation(compute_plain_single)
    return form.operation(on_both_halves(compute) if form.type.endswith("x2") else compute)


def _double_operation(form: Form, evaluate: Compute) -> Operation:
    """Wrap an f64 function so that it passes on a source's NaN as a GPU does."""
    # Of several NaN sources, the last in this order is passed on, unless ptxas swaps operands.
    order = {"div": (1, 0), "fma": (0, 2, 1), "mad": (0, 2, 1)}.get(form.name)
    indices = order or range(form.source_count)

    def compute(*sources: Array) -> Array:
        result: Array = evaluate(*sources)
        if has_nan(result):
            bits = as_unsigned(result)
            is_nan = np.isnan(result)
            np.putmask(bits, is_nan, U64.type(DOUBLE.canonical_nan))
            for source in (sources[index] for index in indices):
                np.copyto(bits, as_unsigned(source) | _QUIET_BIT, where=is_nan & np.isnan(source))
        return result

    return form.operation(compute)


@instruction(
    f"add|sub|mul.{{{ROUNDINGS}}}.{{ftz}}.{{sat}}.f32",
    "add|sub|mul.{rn}.{ftz}.{sat}.f16|f16x2",
    "add|sub|mul.{rn}.bf16|bf16x2",
    sources=2,
)
def _add_or_multiply(form: Form) -> Operation:
    rounding = rounding_of(form)
    ufunc = {"add": np.add, "sub": np.subtract, "mul": np.multiply}[form.name]
    if form.name == "mul" and (rounding != "rn" or form.has("ftz")):
        return _float_operation(form, partial(np.multiply, dtype=F64))
    if rounding == "rn":
        return _float_operation(form, ufunc)
    if form.name == "sub":
        return _float_operation(form, lambda a, b: sum_for_narrowing(a.astype(F64), -b, rounding))
    return _float_operation(form, lambda a, b: sum_for_narrowing(a.astype(F64), b, rounding))


@instruction(
    f"fma|mad.{ROUNDINGS}.{{ftz}}.{{sat}}.f32",
    "fma.rn.{ftz}.{sat|relu}.f16|f16x2",
    "fma.rn.{relu}.bf16|bf16x2",
    sources=3,
)
def _fused_multiply_add(form: Form) -> Operation:
    rounding = rounding_of(form)

    def multiply_add(a: Array, b: Array, c: Array) -> Any:
        return sum_for_narrowing(a.astype(F64) * b.astype(F64), c.astype(F64), rounding)

    return _float_operation(form, multiply_add)


@instruction(f"add|sub|mul.{{{ROUNDINGS}}}.{{ftz}}.f32x2", sources=2)
@instruction(f"fma.{ROUNDINGS}.{{ftz}}.f32x2", sources=3)
def _pair_of_singles(form: Form) -> Operation:
    build = _fused_multiply_add if form.name == "fma" else _add_or_multiply
    compute = build(replace(form, types=("f32",))).compute

    def compute_word(sources: tuple[Array, ...], shift: int) -> Any:
        words = [(source >> shift).astype(U32).view(F32) for source in sources]
        return as_unsigned(compute(*words)).astype(U64) << shift

    return form.operation(lambda *sources: compute_word(sources, 0) | compute_word(sources, 32))


@instruction(f"div.{ROUNDINGS}|full.{{ftz}}.f32", sources=2)
@instruction(f"rcp|sqrt.{ROUNDINGS}|approx.{{ftz}}.f32", sources=1)
def _divide_or_root(form: Form) -> Operation:
    """Build a division, a reciprocal or a square root.

    Computing an f32 result in float64 is safe: if the exact result is not an f32 value, then
    neither is the float64 result.
    """
    ufunc: Any = {"div": np.divide, "rcp": np.reciprocal, "sqrt": np.sqrt}[form.name]
    if rounding_of(form) == "rn" and not form.has("ftz"):
        return _float_operation(form, ufunc)
    return _float_operation(form, partial(ufunc, dtype=F64))


@instruction("div.approx.{ftz}.f32", sources=2)
def _divide_approximately(form: Form) -> Operation:
    """Build `div.approx`, the fast approximate division.

    A GPU multiplies by the reciprocal, and treats that reciprocal as zero if the divisor is above
    2**126.
    """
    return _float_operation(form, lambda a, b: a / np.where(np.abs(b) > 2.0**126, b * np.inf, b))


def _reduce_angle(radians: Array) -> Any:
    """Reduce angles to one turn as a GPU does: in f32, so that large ones lose accuracy."""
    turns = SINGLE.encode(radians.astype(F64) * np.float32(0.5 / np.pi), "rz")
    fraction = np.abs(turns)
    fraction -= np.rint(fraction)
    return fraction * np.copysign(np.float32(2 * np.pi), turns)


@instruction(
    "rsqrt|sin|cos|lg2|ex2.approx.{ftz}.f32",
    "tanh.approx.f32|f16|f16x2|bf16|bf16x2",
    "ex2.approx.f16|f16x2",
    "ex2.approx.ftz.bf16|bf16x2",
    sources=1,
)
def _special_function(form: Form) -> Operation:
    functions: dict[str, Compute] = {
        "rsqrt": lambda a: 1 / np.sqrt(a, dtype=F64),
        "sin": lambda a: np.sin(_reduce_angle(a)),
        "cos": lambda a: np.cos(_reduce_angle(a)),
        "lg2": np.log2,
        "ex2": np.exp2,
        "tanh": np.tanh,
    }
    return _float_operation(form, functions[form.name])


@instruction(f"add|sub|mul.{{{ROUNDINGS}}}.f64", f"div.{ROUNDINGS}.f64", sources=2)
@instruction(f"fma|mad.{ROUNDINGS}.f64", sources=3)
@instruction(f"rcp|sqrt.{ROUNDINGS}.f64", "rsqrt.approx.f64", sources=1)
def _double_arithmetic(form: Form) -> Operation:
    functions: dict[str, Compute] = {
        "add": double.add,
        "sub": lambda a, b, rounding: double.add(a, -b, rounding),
        "mul": double.multiply,
        "div": double.divide,
        "fma": double.fused_multiply_add,
        "mad": double.fused_multiply_add,
        "rcp": lambda a, rounding: double.divide(np.ones((1, 1)), a, rounding),
        "sqrt": double.square_root,
        "rsqrt": lambda a, rounding: 1 / np.sqrt(a),
    }
    return _double_operation(form, partial(functions[form.name], rounding=rounding_of(form)))


@instruction("rcp|rsqrt.approx.ftz.f64", sources=1)
def _double_estimate(form: Form) -> Operation:
    """Build the approximate f64 reciprocal or reciprocal square root.

    Both read and write only the upper 32 bits. They give a first guess for Newton's method.
    """
    upper_word = U64.type(0xFFFFFFFF00000000)
    takes_root = form.name == "rsqrt"

    def estimate(a: Array) -> Any:
        a = DOUBLE.flush((as_unsigned(a) & upper_word).view(F64))
        result = DOUBLE.flush(1 / (np.sqrt(a) if takes_root else a))
        bits = np.where(np.isnan(result), U64.type(0x7FFFFFFF00000000), as_unsigned(result))
        return (bits & upper_word).view(F64)

    return form.operation(estimate)


@instruction("abs|neg.{ftz}.f32|f16|f16x2", "abs|neg.bf16|bf16x2|f64", sources=1)
def _change_sign(form: Form) -> Operation:
    wrap = _double_operation if form.type == "f64" else _float_operation
    return wrap(form, np.abs if form.name == "abs" else np.negative)


@instruction("copysign.f32|f64", sources=2)
def _copy_sign(form: Form) -> Operation:
    return form.operation(lambda sign, magnitude: np.copysign(magnitude, sign))


def _extreme(a: Array, b: Array, *, is_minimum: bool, keeps_nan: bool) -> Array:
    """Return the minimum or maximum, where -0 is less than +0."""
    result: Array = np.minimum(a, b) if is_minimum else np.maximum(a, b)
    if np.count_nonzero(is_tie := a == b):
        merge = np.bitwise_or if is_minimum else np.bitwise_and
        np.copyto(as_unsigned(result), merge(as_unsigned(a), as_unsigned(b)), where=is_tie)
    if not keeps_nan and has_nan(result):
        np.copyto(result, a, where=np.isnan(b))
        np.copyto(result, b, where=np.isnan(a))
    return result


@instruction(
    "min|max.{ftz}.{NaN}.f32|f16|f16x2",
    "min|max.{ftz}.{NaN}.xorsign.abs.f32|f16|f16x2",
    "min|max.{NaN}.bf16|bf16x2",
    "min|max.{NaN}.xorsign.abs.bf16|bf16x2",
    "min|max.f64",
    sources=2,
)
@instruction("min|max.{ftz}.{NaN}.{abs}.f32", sources=3)
def _minimum_or_maximum(form: Form) -> Operation:
    extreme = partial(_extreme, is_minimum=form.name == "min", keeps_nan=form.has("NaN"))
    if form.type == "f64":
        return _double_operation(form, extreme)

    def with_combined_sign(a: Array, b: Array) -> Array:
        magnitude = extreme(np.abs(a), np.abs(b))
        return np.where(np.signbit(a) != np.signbit(b), -magnitude, magnitude)

    if form.has("xorsign"):
        return _float_operation(form, with_combined_sign)
    if form.has("abs"):
        return _float_operation(form, lambda *sources: reduce(extreme, map(np.abs, sources)))
    return _float_operation(form, lambda *sources: reduce(extreme, sources))
