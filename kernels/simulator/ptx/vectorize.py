"""Merging neighbouring shared-memory accesses into vector accesses, as ptxas does.

PTX reads `tile[k]` to `tile[k + 3]` with four instructions, but the machine code uses one if ptxas
can prove that the address is aligned. Without that merge, counts would be up to 4 times too high.
"""

from collections import defaultdict
from dataclasses import replace

from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import (
    Address,
    Immediate,
    Instruction,
    Operand,
    OperandList,
    Register,
    Variable,
    type_bytes,
)

_MAX_VECTOR_BYTES = 16
_MAX_ALIGNMENT_BITS = 4


def vectorize_shared_accesses(blocks: list[BasicBlock]) -> None:
    """Rewrite the blocks' bodies in place."""
    if not any(_is_scalar_shared(item) for block in blocks for item in block.body):
        return
    zero_bits = _known_zero_bits([item for block in blocks for item in block.instructions])
    for block in blocks:
        replacements: dict[Instruction, Instruction | None] = {}
        for run in _independent_runs(block.body):
            alignment = 1 << _zero_bits_of(run[0].addresses[0].base, zero_bits)
            replacements |= _merge(run, alignment)
        rewritten = (replacements.get(item, item) for item in block.body)
        block.body = [item for item in rewritten if item]


def _is_scalar_shared(instruction: Instruction) -> bool:
    parts = instruction.parts
    is_plain = len(parts) == 3 and parts[0] in ("ld", "st") and parts[1] == "shared"
    return is_plain and type_bytes(parts[2]) in (4, 8) and bool(instruction.addresses)


def _independent_runs(body: list[Instruction]) -> list[list[Instruction]]:
    """Group the accesses with the same opcode and base that can be moved next to each other."""
    runs: list[list[Instruction]] = []
    open_runs: dict[tuple[str, Operand], list[Instruction]] = {}
    # These sets hold the registers that were read or written since each open run began.
    used: dict[tuple[str, Operand], set[str]] = defaultdict(set)
    for instruction in body:
        key = None
        if _is_scalar_shared(instruction):
            key = instruction.opcode, instruction.addresses[0].base
        for other_key, run in list(open_runs.items()):
            reuses_register = other_key == key and instruction.writes & used[other_key]
            if reuses_register or _must_stay_apart(run, instruction, other_key == key):
                del open_runs[other_key]
                del used[other_key]
        if key and key not in open_runs:
            open_runs[key] = []
            runs.append(open_runs[key])
        if key:
            open_runs[key].append(instruction)
            if instruction.writes & instruction.reads:  # The load overwrites its own base.
                del open_runs[key]
        for open_key in open_runs:
            used[open_key] |= instruction.reads | instruction.writes
    return [run for run in runs if len(run) > 1]


def _must_stay_apart(run: list[Instruction], instruction: Instruction, is_alike: bool) -> bool:
    """Return whether an access after `instruction` cannot be merged with those in `run`."""
    if instruction.writes and any(instruction.writes & access.reads for access in run):
        return True
    if is_alike:
        return any(access.addresses == instruction.addresses for access in run)
    if instruction.name in ("membar", "fence", "cp"):
        return True
    may_overlap = bool(instruction.addresses) and instruction.space in ("shared", "")
    return may_overlap and not (instruction.name == run[0].name == "ld")


def _merge(run: list[Instruction], alignment: int) -> dict[Instruction, Instruction | None]:
    """Map each merged access to the vector access that replaces it, or to None."""
    name, space, element_type = run[0].parts
    size = type_bytes(element_type)
    by_offset = {access.addresses[0].offset: access for access in run}
    replacements: dict[Instruction, Instruction | None] = {}
    width = min(alignment, _MAX_VECTOR_BYTES)
    while width > size:
        for start in [offset for offset in by_offset if offset % width == 0]:
            offsets = range(start, start + width, size)
            if not all(offset in by_offset for offset in offsets):
                continue
            members = [by_offset.pop(offset) for offset in offsets]
            address = Address(run[0].addresses[0].base, start)
            # A merged load takes the place of the first load, and a merged store that of the last.
            if name == "ld":
                kept = min(members, key=run.index)
                values = OperandList(tuple(member.operands[0] for member in members))
                operands: tuple[Operand, ...] = values, address
            else:
                kept = max(members, key=run.index)
                operands = address, OperandList(tuple(member.operands[1] for member in members))
            opcode = f"{name}.{space}.v{len(members)}.{element_type}"
            replacements |= dict.fromkeys(members)
            replacements[kept] = replace(kept, opcode=opcode, operands=operands)
        width //= 2
    return replacements


def _known_zero_bits(instructions: list[Instruction]) -> dict[str, int]:
    """Return how many low bits of each register are certainly zero, up to 4."""
    zero_bits: dict[str, int] = {}
    has_changed = True
    while has_changed:
        has_changed = False
        for instruction in instructions:
            bits = _result_zero_bits(instruction, zero_bits)
            for name in instruction.writes:
                if bits < zero_bits.get(name, _MAX_ALIGNMENT_BITS):
                    zero_bits[name] = bits
                    has_changed = True
    return zero_bits


def _zero_bits_of(operand: Operand, zero_bits: dict[str, int]) -> int:
    if isinstance(operand, Register):
        return zero_bits.get(operand.name, _MAX_ALIGNMENT_BITS)
    if isinstance(operand, Immediate) and isinstance(operand.value, int):
        value = operand.value | 1 << _MAX_ALIGNMENT_BITS
        return (value & -value).bit_length() - 1
    return _MAX_ALIGNMENT_BITS if isinstance(operand, Variable) else 0


def _result_zero_bits(instruction: Instruction, zero_bits: dict[str, int]) -> int:
    name = instruction.name
    if len(instruction.writes) != 1 or instruction.parts[-1][0] == "f" or "hi" in instruction.parts:
        return 0
    bits = [_zero_bits_of(source, zero_bits) for source in instruction.sources]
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
