"""The `cvt` instruction, between integer and floating-point types."""

from functools import cache
from typing import Any

import numpy as np

from . import double
from .arrays import (
    DTYPES,
    F32,
    F64,
    U8,
    U16,
    U32,
    Array,
    as_unsigned,
    clamp,
    has_nan,
    high_half,
    largest,
    low_half,
    pack_halves,
    smallest,
)
from .floating import ROUNDINGS, rounding_of
from .formats import BFLOAT16, FORMATS, HALF, SINGLE, rectify, saturate
from .forms import Compute, Form, Operation, instruction
from .rounding import round_to_odd, two_sum

_INTEGERS = "u8|u16|u32|u64|s8|s16|s32|s64"
_TO_INTEGRAL: dict[str, Compute] = {
    "rni": np.rint,
    "rzi": np.trunc,
    "rmi": np.floor,
    "rpi": np.ceil,
}
_INTEGER_ROUNDINGS = "|".join(_TO_INTEGRAL)
# For each integer type, the types that have values outside its range.
_MAY_OVERFLOW = {
    "u8": "u16|u32|u64|s8|s16|s32|s64",
    "u16": "u32|u64|s8|s16|s32|s64",
    "u32": "u64|s8|s16|s32|s64",
    "u64": "s8|s16|s32|s64",
    "s8": "u8|u16|u32|u64|s16|s32|s64",
    "s16": "u16|u32|u64|s32|s64",
    "s32": "u32|u64|s64",
    "s64": "u64",
}
_LARGEST_FINITE = {"f16": 65504.0, "bf16": 2.0**128 - 2.0**120, "e4m3": 448.0, "e5m2": 57344.0}


def _conversion(form: Form, convert: Compute) -> Operation:
    return Operation((form.dtype,) * form.source_count, (DTYPES[form.types[0]],), convert)


def _source_decoder(form: Form) -> Compute:
    """Return the function that decodes a conversion's source operand.

    `.ftz` (flush subnormals to zero) applies only to f32 sources. A GPU ignores it if the result is
    f16.
    """
    flushes = form.has("ftz") and form.type == "f32" and form.types[0] != "f16"
    return FORMATS[form.type].decoder(flushes)


def _keep_nan_payloads(doubles: Array, narrowed: Array, fraction_bits: int) -> Array:
    """Give each canonical NaN in `narrowed` its double's sign and leading payload bits."""
    if has_nan(doubles):
        bits = as_unsigned(narrowed)
        sign = np.signbit(doubles).astype(bits.dtype) << (8 * bits.itemsize - 1)
        payload = (as_unsigned(doubles) >> (52 - fraction_bits)).astype(bits.dtype)
        payload_mask = (1 << (fraction_bits - 1)) - 1
        np.copyto(bits, sign | (bits ^ (~payload & payload_mask)), where=np.isnan(doubles))
    return narrowed


@instruction(
    f"cvt.{_INTEGERS}.{_INTEGERS}",
    *(f"cvt.sat.{target}.{sources}" for target, sources in _MAY_OVERFLOW.items()),
    sources=1,
)
def _integer_to_integer(form: Form) -> Operation:
    target = DTYPES[form.types[0]]
    if form.has("sat"):
        return _conversion(form, lambda a: clamp(a, target))
    return _conversion(form, lambda a: a.astype(target))


@instruction(
    f"cvt.{_INTEGER_ROUNDINGS}.{{ftz}}.{{sat}}.{_INTEGERS}.f32",
    f"cvt.{_INTEGER_ROUNDINGS}.{{sat}}.{_INTEGERS}.f16|f64",
    f"cvt.{_INTEGER_ROUNDINGS}.{_INTEGERS}.bf16",
    sources=1,
)
def _float_to_integer(form: Form) -> Operation:
    """Build a conversion from a float to an integer, which clamps to the integer's range.

    NaN gives zero. If either type has 64 bits, NaN instead gives a result with only its highest bit
    set.
    """
    target = DTYPES[form.types[0]]
    decode = _source_decoder(form)
    to_integral = _TO_INTEGRAL[form.choose(*_TO_INTEGRAL)]
    lowest = np.iinfo(target).min
    highest = np.iinfo(target).max
    has_64_bits = 8 in (target.itemsize, form.dtype.itemsize)
    nan_bits = 1 << (8 * target.itemsize - 1) if has_64_bits else 0

    def convert(a: Array) -> Any:
        values = to_integral(decode(a))
        result = values.astype(target)
        if not (lowest <= smallest(values) and largest(values) <= highest):
            result[values < float(lowest)] = lowest
            result[values >= float(highest + 1)] = highest
            as_unsigned(result)[np.isnan(values)] = nan_bits
        return result

    return _conversion(form, convert)


@instruction(
    f"cvt.{ROUNDINGS}.{{ftz}}.{{sat}}.f32.{_INTEGERS}",
    f"cvt.{ROUNDINGS}.{{sat}}.f16|f64.{_INTEGERS}",
    f"cvt.{ROUNDINGS}.bf16.{_INTEGERS}",
    sources=1,
)
def _integer_to_float(form: Form) -> Operation:
    destination = DTYPES[form.types[0]]
    float_format = FORMATS[form.types[0]]
    rounding = rounding_of(form)

    def convert(a: Array) -> Any:
        if a.itemsize < 8:
            return float_format.encode(a.astype(F64), rounding)
        high = (a >> 32) * 2.0**32
        low = a.astype(U32).astype(F64)
        if destination == F64:
            return double.add(high, low, rounding)
        return float_format.encode(round_to_odd(*two_sum(high, low)), rounding)

    if form.has("sat"):
        return _conversion(form, lambda a: float_format.encode((a > 0).astype(F32)))
    if rounding == "rn" and destination.kind == "f":
        return _conversion(form, lambda a: a.astype(destination))
    return _conversion(form, convert)


@instruction(
    f"cvt.{{{_INTEGER_ROUNDINGS}}}.{{ftz}}.{{sat}}.f32.f32",
    f"cvt.{{{_INTEGER_ROUNDINGS}}}.{{sat}}.f64.f64",
    f"cvt.{{{_INTEGER_ROUNDINGS}}}.{{sat}}.f16.f16",
    f"cvt.{{{_INTEGER_ROUNDINGS}}}.bf16.bf16",
    "cvt.{ftz}.{sat}.f32.f16",
    "cvt.{ftz}.{sat}.f64.f32",
    "cvt.{sat}.f64.f16",
    "cvt.{ftz}.f32.bf16",
    "cvt.f64.bf16",
    f"cvt.{ROUNDINGS}.{{ftz}}.{{sat}}.f32.f64",
    f"cvt.{ROUNDINGS}.{{ftz}}.{{sat}}.f16.f32",
    f"cvt.{ROUNDINGS}.{{sat}}.f16.f64",
    f"cvt.{ROUNDINGS}.{{ftz}}.bf16.f32",
    f"cvt.{ROUNDINGS}.bf16.f64",
    f"cvt.{{{ROUNDINGS}}}.bf16.f16",
    f"cvt.{{{ROUNDINGS}}}.f16.bf16",
    "cvt.rn|rz.relu.{satfinite}.f16|bf16.f32",
    "cvt.rn|rz.satfinite.f16|bf16.f32",
    sources=1,
)
@instruction("cvt.rn|rz.{relu}.{satfinite}.f16x2|bf16x2.f32", sources=2)
def _float_to_float(form: Form) -> Operation:
    target = form.types[0].removesuffix("x2")
    target_format = FORMATS[target]
    rounding = rounding_of(form)
    if not form.modifiers and form.types in (("f32", "f32"), ("f32", "bf16")):
        # These only move bits, so they leave NaN as it is.
        return _conversion(form, np.copy if form.type == "f32" else BFLOAT16.decode)
    steps = [_source_decoder(form)]
    steps.extend(step for name, step in _TO_INTEGRAL.items() if form.has(name))
    if form.has("sat"):
        steps.append(saturate)
    if form.has("relu"):
        steps.append(rectify)
    if form.has("satfinite"):
        steps.append(lambda values: values.clip(-_LARGEST_FINITE[target], _LARGEST_FINITE[target]))
    if form.has("ftz") and form.type != "f32":
        steps.append(lambda values: SINGLE.flush_result(values, rounding))
    if form.has("ftz") and target == "f64":
        steps.append(lambda values: SINGLE.encode(values.copy()))
    keeps_payloads = form.type == "f64" and target != "f64"

    def convert(a: Array) -> Array:
        values = a
        for step in steps:
            values = step(values)
        result = target_format.encode(a.copy() if values is a else values, rounding)
        if keeps_payloads:
            return _keep_nan_payloads(values, result, target_format.fraction_bits)
        return result

    if form.source_count == 2:
        return _conversion(form, lambda high, low: pack_halves(convert(low), convert(high)))
    return _conversion(form, convert)


@instruction("cvt.rna.{satfinite}.tf32.f32", "cvt.rn|rz.{relu}.tf32.f32", sources=1)
def _float_to_tf32(form: Form) -> Operation:
    """Build a conversion to tf32, which is an f32 whose 13 lowest bits are zero."""

    def round_ties_away(a: Array) -> Any:
        bits = (as_unsigned(a) + np.isfinite(a) * U32.type(0x1000)) & 0xFFFFE000
        if form.has("satfinite"):
            return np.where(np.isfinite(bits.view(F32)), bits, bits - 0x2000)
        return bits

    def convert(a: Array) -> Any:
        bits = as_unsigned(rectify(a) if form.has("relu") else a)
        if form.has("rn"):
            bits = bits + 0xFFF + ((bits >> 13) & 1)
        return np.where(np.isnan(a), SINGLE.canonical_nan, bits) & 0xFFFFE000

    return _conversion(form, round_ties_away if form.has("rna") else convert)


@cache
def _float8_dtype(ptx_type: str) -> Any:
    import ml_dtypes  # This is slow to import, and few kernels need it.

    return ml_dtypes.float8_e4m3fn if ptx_type == "e4m3x2" else ml_dtypes.float8_e5m2


@instruction("cvt.rn.satfinite.{relu}.e4m3x2|e5m2x2.f32", sources=2)
@instruction("cvt.rn.satfinite.{relu}.e4m3x2|e5m2x2.f16x2", sources=1)
def _float_to_float8(form: Form) -> Operation:
    dtype = _float8_dtype(form.types[0])
    limit = _LARGEST_FINITE[form.types[0].removesuffix("x2")]

    def to_byte(values: Array) -> Array:
        values = rectify(values) if form.has("relu") else values
        encoded = values.clip(-limit, limit).astype(dtype).view(U8)
        return np.where(np.isnan(values), 0x7F, encoded).astype(U16)

    def convert(high: Array, low: Array) -> Any:
        return (to_byte(high) << 8) | to_byte(low)

    def convert_pair(pair: Array) -> Any:
        return convert(HALF.decode(high_half(pair)), HALF.decode(low_half(pair)))

    return _conversion(form, convert if form.type == "f32" else convert_pair)


@instruction("cvt.rn.{relu}.f16x2.e4m3x2|e5m2x2", sources=1)
def _float8_to_half(form: Form) -> Operation:
    with np.errstate(all="ignore"):
        values = np.arange(256, dtype=U8).view(_float8_dtype(form.type)).astype(F32)
        halves = HALF.encode(rectify(values) if form.has("relu") else values)
    return _conversion(form, lambda pair: pack_halves(halves[pair & 0xFF], halves[pair >> 8]))
