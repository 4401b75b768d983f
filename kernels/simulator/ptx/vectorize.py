"""Merging neighbouring shared-memory accesses into vector accesses, as ptxas does.

PTX reads `tile[k]` to `tile[k + 3]` with four instructions, but the machine code uses one if ptxas
can prove that the address is aligned. Without that merge, counts would be up to 4 times too high.

The machine code may also read an element that the source does not. Doing that here would report
false errors, so such a merge changes only how the accesses are counted.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gridstride.kernels.simulator.ptx.alignment import MAX_ALIGNMENT, Alignments
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import (
    Address,
    Instruction,
    Operand,
    OperandList,
    Register,
    Variable,
    flatten,
    type_bytes,
)

_MAX_ELEMENTS = 4
_WORD_BYTES = 4
_PLAIN_ACCESS = re.compile(r"(ld|st)\.shared(\.v[24])?\.\w+")
# ptxas moves no access across these. The arithmetic among them becomes a call in the machine code.
_MERGE_BARRIER = re.compile(
    r"(bar|barrier|membar|fence|cp|call)\b.*|"
    r"(div|rem)\.[su]64|(div|rcp|sqrt)\.r[nzmp]\..*|rsqrt\.approx\.f64"
)


class _Window(NamedTuple):
    """An aligned range of shared memory that one machine instruction could load or store.

    A `base` of None stands for the start of the block's shared memory.
    """

    name: str
    base: Operand | Instruction | None
    start: int
    width: int
    element_bytes: int


class _Member(NamedTuple):
    """An access within a window, and the offsets of the elements that it needs."""

    instruction: Instruction
    offsets: list[int]


def vectorize_shared_accesses(blocks: list[BasicBlock], variables: Sequence[Variable]) -> None:
    """Rewrite the blocks' bodies in place. `variables` are in the order of their addresses."""
    instructions = [item for block in blocks for item in block.instructions]
    if not any(_PLAIN_ACCESS.fullmatch(item.opcode) for item in instructions):
        return
    groups = _group_accesses(blocks, instructions, Alignments(instructions, variables))
    places = {item: (block, index) for block in blocks for index, item in enumerate(block.body)}
    replacements: dict[Instruction, Instruction | None] = {}
    for window, members in groups:
        replacements |= _merge(window, members, places)
    for block in blocks:
        rewritten = (replacements.get(item, item) for item in block.body)
        block.body = [item for item in rewritten if item]


def _group_accesses(
    blocks: list[BasicBlock], instructions: list[Instruction], alignments: Alignments
) -> list[tuple[_Window, list[_Member]]]:
    """Group the accesses that fall in one window, with nothing between them that keeps them apart.

    A load may join a group from an earlier block, if every path to it passes through that block.
    """
    used_registers = set[str]().union(*(item.reads for item in instructions))
    bases = {
        address.base.name
        for item in instructions
        for address in item.addresses
        if isinstance(address.base, Register)
    }
    groups: list[tuple[_Window, list[_Member]]] = []
    # For each block, this maps the windows that are open at its start to their index in `groups`.
    open_at: dict[BasicBlock, dict[_Window, int]] = {}
    for block in blocks:
        is_loop_boundary = block.starts or block.ends
        open_groups = {} if is_loop_boundary else dict(open_at.get(block, {}))
        has_only_loads = False
        for instruction in block.instructions:
            located = _locate(instruction, alignments, used_registers)
            own_window = located[0] if located else None
            # An unrolled loop can hold thousands of groups open, so filtering them is costly.
            is_harmless = not _may_overlap(instruction) or (
                has_only_loads and instruction.name == "ld"
            )
            is_barrier = _MERGE_BARRIER.fullmatch(instruction.opcode)
            if is_barrier or not is_harmless or not bases.isdisjoint(instruction.writes):
                open_groups = _still_open(open_groups, instruction, own_window)
            if _may_overlap(instruction):
                has_only_loads = instruction.name == "ld"
            if located:
                window, member = located
                if window not in open_groups:
                    open_groups[window] = len(groups)
                    groups.append((window, []))
                groups[open_groups[window]][1].append(member)
                if instruction.writes & instruction.reads:  # The load overwrites its own base.
                    open_groups = {}
        if len(block.successors) > 1:
            open_groups = {key: index for key, index in open_groups.items() if key.name == "ld"}
        for successor in block.successors:
            earlier = open_at.get(successor, open_groups)
            open_at[successor] = dict(earlier.items() & open_groups.items())
    return groups


def _locate(
    instruction: Instruction, alignments: Alignments, used_registers: set[str]
) -> tuple[_Window, _Member] | None:
    """Return the window that an access falls in, or None if it cannot be merged."""
    if not _PLAIN_ACCESS.fullmatch(instruction.opcode) or not instruction.addresses:
        return None
    size = type_bytes(instruction.parts[-1])
    values = _values(instruction)
    own_width = size * len(values)
    # A vector of bytes or halves is moved as whole words. Single bytes are never merged.
    element_bytes = size if len(values) == 1 else max(size, _WORD_BYTES)
    if not 2 <= element_bytes <= own_width <= MAX_ALIGNMENT:
        return None
    loaded = instruction.destinations
    if len(loaded) == 1 and isinstance(loaded[0], Register) and loaded[0].size > size == 2:
        return None  # ptxas does not merge 16-bit loads that extend their values.

    address = instruction.addresses[0]
    base: Operand | Instruction | None = address.base
    offset = address.offset
    alignment = alignments.of(address.base)
    if isinstance(base, Variable) and base in alignments.offsets:
        offset += alignments.offsets[base]
        base = None
        alignment = MAX_ALIGNMENT
    if alignment < own_width or offset % own_width:  # Only the access itself shows its alignment.
        base = instruction
        offset = 0
        alignment = own_width

    offsets = list(range(offset, offset + own_width, element_bytes))
    if instruction.name == "ld" and len(offsets) == len(values) > 1:
        offsets = [
            element
            for element, value in zip(offsets, values, strict=True)
            if isinstance(value, Register) and value.name in used_registers
        ]
    width = max(min(alignment, _MAX_ELEMENTS * element_bytes), own_width)
    window = _Window(instruction.name, base, offset - offset % width, width, element_bytes)
    return window, _Member(instruction, offsets)


def _values(access: Instruction) -> list[Operand]:
    """Return the operands that a load writes or a store reads."""
    return access.destinations if access.name == "ld" else flatten(access.operands[1:2])


def _may_overlap(instruction: Instruction) -> bool:
    """Return whether an instruction may access shared memory."""
    return bool(instruction.addresses) and instruction.space in ("shared", "")


def _still_open(
    open_groups: dict[_Window, int], instruction: Instruction, own_window: _Window | None
) -> dict[_Window, int]:
    """Return the groups that accesses after `instruction` can still join."""
    if not open_groups or _MERGE_BARRIER.fullmatch(instruction.opcode):
        return {}
    may_overlap = _may_overlap(instruction)
    return {
        window: index
        for window, index in open_groups.items()
        if not (isinstance(window.base, Register) and window.base.name in instruction.writes)
        and (not may_overlap or window == own_window or window.name == instruction.name == "ld")
    }


def _machine_accesses(window: _Window, needed: set[int]) -> Iterator[range]:
    """Yield the element offsets of each machine instruction that covers the needed elements."""
    offsets = range(window.start, window.start + window.width, window.element_bytes)
    count = len(needed.intersection(offsets))
    is_nearly_full = window.name == "ld" and count == _MAX_ELEMENTS - 1
    if count == len(offsets) or is_nearly_full:
        yield offsets
    elif count:
        half = window.width // 2
        for start in (window.start, window.start + half):
            yield from _machine_accesses(window._replace(start=start, width=half), needed)


def _merge(
    window: _Window, members: list[_Member], places: dict[Instruction, tuple[BasicBlock, int]]
) -> dict[Instruction, Instruction | None]:
    """Map each access of a group to the instruction that replaces it, or to None."""
    needed = {offset for member in members for offset in member.offsets}
    widths: dict[Instruction, tuple[int, ...]] = {member.instruction: () for member in members}
    fused: dict[Instruction, Instruction | None] = {}
    for offsets in _machine_accesses(window, needed):
        inside = [member for member in members if set(member.offsets).intersection(offsets)]
        widths[inside[0].instruction] += (len(offsets) * window.element_bytes,)
        if sorted(member.offsets for member in inside) == [[offset] for offset in offsets]:
            fused |= _fuse(inside, places)
    counted = {item: replace(item, counted_widths=widths[item]) for item in widths}
    return {**counted, **fused}


def _fuse(
    members: list[_Member], places: dict[Instruction, tuple[BasicBlock, int]]
) -> dict[Instruction, Instruction | None]:
    """Replace adjacent scalar accesses by one vector access, which is quicker to simulate.

    Returns no replacements if that could change a result, or the line or array of an error.
    """
    accesses = [member.instruction for member in members]
    first = accesses[0]
    block, first_index = places[first]
    last_index = places[accesses[-1]][1]
    forms = {
        (item.opcode, item.location, item.addresses[0].base, places[item][0]) for item in accesses
    }
    if len(accesses) == 1 or len(forms) > 1 or len(_values(first)) > 1:
        return {}

    # A vector load takes the place of the first load, and a vector store that of the last store.
    is_load = first.name == "ld"
    for access in accesses:
        index = places[access][1]
        if is_load:
            crossed = block.body[first_index:index]
            is_blocked = any(access.writes & (item.reads | item.writes) for item in crossed)
        else:
            crossed = block.body[index : last_index + 1]
            is_blocked = any(access.reads & item.writes for item in crossed)
        if is_blocked:
            return {}

    ordered = [member.instruction for member in sorted(members, key=lambda item: item.offsets)]
    address: Address = ordered[0].addresses[0]
    values = OperandList(tuple(_values(access)[0] for access in ordered))
    kept = first if is_load else accesses[-1]
    vector = replace(
        kept,
        opcode=f"{first.name}.shared.v{len(accesses)}.{first.parts[-1]}",
        operands=(values, address) if is_load else (address, values),
    )
    return {**dict.fromkeys(accesses), kept: vector}
