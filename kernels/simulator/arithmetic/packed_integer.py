"""Arithmetic on the bytes or 16-bit integers that are packed in a 32-bit register."""

from typing import Any

import numpy as np

from .arrays import DTYPES, S16, S32, U16, U32, Array, as_signed, clamp, on_both_halves
from .forms import Form, Operation, instruction


def _unpack(packed: Array, width: int) -> list[Array]:
    """Return the fields of a register as int32, lowest first, extended as its dtype says."""
    shifts = range(32 - width, -1, -width)
    return [as_signed((packed << shift) >> (32 - width)) for shift in shifts]


@instruction("add|min|max.u16x2|s16x2", "min|max.relu.s16x2", sources=2)
def _pairwise(form: Form) -> Operation:
    combine = {"add": np.add, "min": np.minimum, "max": np.maximum}[form.name]
    dtype = S16 if form.type == "s16x2" else U16
    relu = form.has("relu")

    def compute(a: Array, b: Array) -> Any:
        result = combine(a.view(dtype), b.view(dtype))
        return np.maximum(result, 0) if relu else result

    return form.operation(on_both_halves(compute))


@instruction("dp4a.u32|s32.u32|s32", "dp2a.lo|hi.u32|s32.u32|s32", sources=3)
def _dot_product(form: Form) -> Operation:
    result = S32 if "s32" in form.types else U32
    a_width = 8 if form.name == "dp4a" else 16
    first_byte = 2 if form.has("hi") else 0

    def dot_product(a: Array, b: Array, c: Array) -> Array:
        total = as_signed(c)
        for left, right in zip(_unpack(a, a_width), _unpack(b, 8)[first_byte:], strict=False):
            total = total + left * right
        return total.view(result)

    return Operation((DTYPES[form.types[0]], form.dtype, result), (result,), dot_product)


@instruction("vabsdiff2|vabsdiff4.u32.u32.u32.{add}", sources=3)
def _absolute_differences(form: Form) -> Operation:
    """Build `vabsdiff2` or `vabsdiff4`, the absolute differences of packed integers.

    These are the only SIMD video instructions that intrinsics such as `__vsadu4` compile to.
    """
    width = 16 if form.name == "vabsdiff2" else 8
    accumulates = form.has("add")

    def compute(a: Array, b: Array, c: Array) -> Any:
        pairs = zip(_unpack(a, width), _unpack(b, width), strict=True)
        differences = [np.abs(left - right).view(U32) for left, right in pairs]
        if accumulates:
            return sum(differences, c)
        return sum(difference << (width * index) for index, difference in enumerate(differences))

    return form.operation(compute)


@instruction("cvt.pack.sat.u16|s16.s32", sources=2)
@instruction("cvt.pack.sat.u8|s8.s32.b32", sources=3)
def _saturate_and_pack(form: Form) -> Operation:
    field = DTYPES[form.types[0]]
    width = 8 * field.itemsize

    def to_field(values: Array) -> Any:
        return clamp(values, field).astype(U32) & ((1 << width) - 1)

    def pack(a: Array, b: Array, upper: Array | None = None) -> Any:
        packed = (to_field(a) << width) | to_field(b)
        return packed if upper is None else packed | (upper << 16)

    return Operation((S32, S32, U32)[: form.source_count], (U32,), pack)
