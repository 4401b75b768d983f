"""Logic, shifts, bit counts, bit fields and byte permutations.

These rely on NumPy's shifts, which like PTX's move every bit out when the amount is too large.
"""

from collections import defaultdict
from functools import cache, reduce
from typing import Any

import numpy as np

from .arrays import S32, U8, U32, U64, Array, as_signed, as_unsigned
from .forms import Compute, Form, Operation, instruction

_LOGIC: dict[str, Compute] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
}
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], U8)
_NOT_FOUND = np.uint32(0xFFFFFFFF)

# The selector of a generic `prmt` that each mode uses, by the two low bits of its third source.
_PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@instruction("and|or|xor.pred|b16|b32|b64", sources=2)
@instruction("not.pred|b16|b32|b64", sources=1)
def _logic(form: Form) -> Operation:
    return form.operation(_LOGIC[form.name])


@instruction("cnot.b16|b32|b64", sources=1)
def _logical_not(form: Form) -> Operation:
    return form.operation(lambda a: (a == 0).astype(a.dtype))


@instruction("lop3.b32", sources=4)
def _lookup_table_logic(form: Form) -> Operation:
    def look_up(a: Array, b: Array, c: Array, table: Array) -> Array:
        # Each source in turn chooses, bit by bit, between neighbouring entries of the table.
        entries = [-((table >> index) & 1) for index in range(8)]
        for source in (c, b, a):
            pairs = zip(entries[::2], entries[1::2], strict=True)
            entries = [if_clear ^ ((if_clear ^ if_set) & source) for if_clear, if_set in pairs]
        return entries[0]

    return form.operation(look_up)


@instruction("shl.b16|b32|b64", "shr.b16|b32|b64|u16|u32|u64|s16|s32|s64", sources=2)
def _shift(form: Form) -> Operation:
    shift = np.left_shift if form.name == "shl" else np.right_shift
    dtype = form.dtype
    if dtype.itemsize == 2:
        return Operation((dtype, U32), (dtype,), lambda a, amount: shift(a, amount).astype(dtype))
    # A signed amount keeps NumPy from widening s32. It takes a negative amount as a large one.
    return Operation((dtype, S32 if dtype == S32 else U32), (dtype,), shift)


@instruction("shf.l|r.clamp|wrap.b32", sources=3)
def _funnel_shift(form: Form) -> Operation:
    wraps = form.has("wrap")
    shifts_left = form.has("l")

    def funnel_shift(low: Array, high: Array, amount: Array) -> Any:
        amount = amount & 31 if wraps else np.minimum(amount, 32)
        if shifts_left:
            return (high << amount) | (low >> (32 - amount))
        return (high << (32 - amount)) | (low >> amount)

    return form.operation(funnel_shift)


def _bit_length(values: Array) -> Any:
    """Return the position of the highest set bit of unsigned integers, plus one."""
    if values.itemsize == 4:
        return as_unsigned(np.frexp(values)[1])
    high = _bit_length((values >> 32).astype(U32))
    return np.where(high, high + 32, _bit_length(values.astype(U32)))


@instruction("popc.b32|b64", sources=1)
def _population_count(form: Form) -> Operation:
    return Operation((form.dtype,), (U32,), lambda a: np.bitwise_count(a).astype(U32))


@instruction("clz.b32|b64", sources=1)
def _count_leading_zeros(form: Form) -> Operation:
    return Operation((form.dtype,), (U32,), lambda a: 8 * a.itemsize - _bit_length(a))


@instruction("bfind.{shiftamt}.u32|u64|s32|s64", sources=1)
def _find_highest_bit(form: Form) -> Operation:
    width = 8 * form.dtype.itemsize
    wants_shift = form.has("shiftamt")

    def find(a: Array) -> Any:
        if a.dtype.kind == "i":
            a = as_unsigned(a ^ (a >> (width - 1)))
        length = _bit_length(a)
        return np.where(length, width - length, _NOT_FOUND) if wants_shift else length - 1

    return Operation((form.dtype,), (U32,), find)


def _reverse_bits(values: Array) -> Array:
    swapped_bytes = values.byteswap().ravel().view(U8)
    return _REVERSED_BYTES.take(swapped_bytes).view(values.dtype).reshape(values.shape)


@instruction("brev.b32|b64", sources=1)
def _bit_reverse(form: Form) -> Operation:
    return form.operation(_reverse_bits)


@instruction("fns.b32", sources=3)
def _find_nth_set_bit(form: Form) -> Operation:
    def find(mask: Array, base: Array, offset: Array) -> Array:
        # A downward search is an upward search of the reversed mask.
        downward = offset < 0
        start = np.where(downward, 31 - base, base)
        candidates = np.where(downward, _reverse_bits(mask), mask) >> start
        candidates = np.where(offset == 0, candidates & 1, candidates)
        wanted = np.maximum(as_unsigned(np.abs(offset)), 1)
        distance = np.zeros_like(candidates)
        for step in (16, 8, 4, 2, 1):
            passed = np.bitwise_count(candidates & _low_mask(distance + step))
            distance += (passed < wanted) * np.uint32(step)
        position = np.where(downward, base - distance, base + distance)
        position = np.where(np.bitwise_count(candidates) >= wanted, position, _NOT_FOUND)
        return np.where(offset == -(2**31), 0, position)  # A GPU gives 0 for this one offset.

    return Operation((U32, U32, S32), (U32,), find)


def _low_mask(length: Array) -> Any:
    """Return unsigned integers whose lowest `length` bits are set."""
    return (1 << length) - 1


def _field_operand(operand: Array, width: int) -> Array:
    """Return a bit field's position or length in the unsigned dtype of the field's register.

    PTX allows only 0 to 255. A GPU ignores the higher bits in the 32-bit forms alone.
    """
    return operand & 0xFF if width == 32 else operand.astype(U64)


@instruction("bfe.u32|u64|s32|s64", sources=3)
def _extract_bit_field(form: Form) -> Operation:
    width = 8 * form.dtype.itemsize

    def extract(a: Array, position: Array, length: Array) -> Any:
        length = _field_operand(length, width)
        field = a >> _field_operand(position, width).view(a.dtype)
        if a.dtype.kind == "u":
            return field & _low_mask(length)
        return _sign_extend(field, np.minimum(length, width))

    return Operation((form.dtype, U32, U32), (form.dtype,), extract)


def _sign_extend(values: Array, length: Array) -> Any:
    unused = as_signed(8 * values.itemsize - length)
    return (values << unused) >> unused


@instruction("bfi.b32|b64", sources=4)
def _insert_bit_field(form: Form) -> Operation:
    width = 8 * form.dtype.itemsize

    def insert(field: Array, base: Array, position: Array, length: Array) -> Any:
        position = _field_operand(position, width)
        mask = _low_mask(_field_operand(length, width)) << position
        return (base & ~mask) | ((field << position) & mask)

    return Operation((form.dtype, form.dtype, U32, U32), (form.dtype,), insert)


@instruction("szext.clamp|wrap.u32|s32", sources=2)
def _extend(form: Form) -> Operation:
    wraps = form.has("wrap")

    def extend(a: Array, length: Array) -> Any:
        length = length & 31 if wraps else np.minimum(length, 32)
        return a & _low_mask(length) if a.dtype == U32 else _sign_extend(a, length)

    return Operation((form.dtype, U32), (form.dtype,), extend)


@instruction("bmsk.clamp|wrap.b32", sources=2)
def _bit_mask(form: Form) -> Operation:
    if form.has("wrap"):
        return form.operation(lambda position, length: _low_mask(length & 31) << (position & 31))
    return form.operation(lambda position, length: _low_mask(length) << position)


@cache
def _byte_moves(selector: int) -> list[tuple[int, int, int]]:
    """Return (source index, left shift, mask) for each group of bytes that move together."""
    masks: defaultdict[tuple[int, int], int] = defaultdict(int)
    for index in range(4):
        source, byte = divmod((selector >> (4 * index)) & 7, 4)
        masks[source, 8 * (index - byte)] |= 0xFF << (8 * index)
    return [(source, shift, mask) for (source, shift), mask in masks.items()]


def _permute_bytes(a: Array, b: Array, selector: Array) -> Any:
    if selector.size == 1 and not selector.item() & 0x8888:
        moved = []
        for index, shift, mask in _byte_moves(selector.item() & 0xFFFF):
            word = b if index else a
            moved.append((word << shift if shift >= 0 else word >> -shift) & mask)
        return reduce(np.bitwise_or, moved)
    source = (b.astype(U64) << 32) | a
    result: Any = 0
    for index in range(4):
        nibble = selector >> (4 * index)
        byte = (source >> ((nibble & 7) << 3)).astype(U32) & 0xFF
        if np.count_nonzero(replicates_sign := nibble & 8):
            byte = np.where(replicates_sign, (byte >> 7) * 0xFF, byte)
        result = result | (byte << (8 * index))
    return result


@instruction(f"prmt.b32.{{{'|'.join(_PERMUTE_MODES)}}}", sources=3)
def _permute(form: Form) -> Operation:
    if not form.modifiers:
        return form.operation(_permute_bytes)
    selectors = np.array(_PERMUTE_MODES[form.choose(*_PERMUTE_MODES)], U32)
    return form.operation(lambda a, b, c: _permute_bytes(a, b, selectors[c & 3]))
