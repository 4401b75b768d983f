"""The alignment that ptxas can prove for addresses in shared memory."""

from collections.abc import Sequence

from gridstride.kernels.simulator.ptx.syntax import (
    Immediate,
    Instruction,
    Operand,
    Register,
    Variable,
    flatten,
)
from gridstride.kernels.units import round_up

_MAX_ZERO_BITS = 4
MAX_ALIGNMENT = 1 << _MAX_ZERO_BITS


class Alignments:
    """The alignment of a function's registers and shared variables, up to 16 bytes.

    `offsets` has the place of each static variable in the block's shared memory.
    """

    def __init__(self, instructions: list[Instruction], variables: Sequence[Variable]) -> None:
        self.offsets = _lay_out(instructions, variables)
        self._zero_bits: dict[str, int] = {}  # This many low bits of a register are always zero.
        has_changed = True
        while has_changed:
            has_changed = False
            for instruction in instructions:
                bits = self._result_zero_bits(instruction)
                for name in instruction.writes:
                    if bits < self._zero_bits.get(name, _MAX_ZERO_BITS):
                        self._zero_bits[name] = bits
                        has_changed = True

    def of(self, operand: Operand) -> int:
        """Return the largest power of two that certainly divides an operand's value."""
        return 1 << self._zero_bits_of(operand)

    def _zero_bits_of(self, operand: Operand) -> int:
        if isinstance(operand, Register):
            return self._zero_bits.get(operand.name, _MAX_ZERO_BITS)
        if isinstance(operand, Variable):
            return _trailing_zeros(self.offsets.get(operand, 0))
        if isinstance(operand, Immediate) and isinstance(operand.value, int):
            return _trailing_zeros(operand.value)
        return 0

    def _result_zero_bits(self, instruction: Instruction) -> int:
        name = instruction.name
        is_float = instruction.parts[-1][0] == "f"
        if len(instruction.writes) != 1 or is_float or "hi" in instruction.parts:
            return 0
        bits = [self._zero_bits_of(source) for source in instruction.sources]
        if name in ("mov", "add", "sub", "or", "xor", "cvt", "cvta"):
            return min(bits)
        if name == "selp":
            return min(bits[:2])
        if name == "and":
            return max(bits)
        if name == "mul":
            return bits[0] + bits[1]
        if name == "mad":
            return min(bits[0] + bits[1], bits[2])
        if name == "shl":
            shift = instruction.sources[1]
            return bits[0] + (int(shift.value) if isinstance(shift, Immediate) else 0)
        return 0


def _trailing_zeros(value: int) -> int:
    value |= MAX_ALIGNMENT
    return (value & -value).bit_length() - 1


def _lay_out(instructions: list[Instruction], variables: Sequence[Variable]) -> dict[Variable, int]:
    """Place the static shared variables that the instructions use, in the order given."""
    operands = flatten(operand for item in instructions for operand in item.operands)
    operands += [address.base for item in instructions for address in item.addresses]
    used = {operand for operand in operands if isinstance(operand, Variable)}
    offsets = {}
    end = 0
    for variable in variables:
        if variable.space == "shared" and variable.size and variable in used:
            offsets[variable] = round_up(end, variable.alignment)
            end = offsets[variable] + variable.size
    return offsets
