"""Registers, each of which holds one NumPy array for all the threads of a group.

The arrays are never changed in place, so groups can share them. Inactive threads hold garbage.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridstride.kernels.simulator.lanes import Lanes
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Instruction
from gridstride.kernels.simulator.undefined import UNSET_VARIABLE, Undefined, choose

if TYPE_CHECKING:
    from gridstride.kernels.simulator.batch import Batch
    from gridstride.kernels.simulator.decoded import DecodedFunction

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)
UINT32 = np.dtype(np.uint32)
UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
ZERO = np.zeros((1, 1), INT64)
NEVER_WRITTEN = np.zeros((1, 1), INT64)  # A register holds this until its first write.


def wrap_to_int64(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


class ArrayPlusConstant:
    """A 64-bit value, kept as an array plus a constant.

    Advancing a pointer then takes no array operation, and its address pattern stays cached.
    """

    __slots__ = ("_sum", "base", "offset")
    dtype = None

    def __init__(self, base: np.ndarray, offset: int) -> None:
        self.base = base
        self.offset = wrap_to_int64(offset)
        self._sum: np.ndarray | None = None

    def to_array(self) -> np.ndarray:
        if self._sum is None:
            self._sum = self.base.view(INT64) + self.offset
        return self._sum


def split_constant(value: Any) -> tuple[np.ndarray, int]:
    """Return a register's integer value as an array plus a constant. The array may be ZERO."""
    if value.dtype is None:
        return value.base, value.offset
    if value.size == 1:
        return ZERO, value.view(UNSIGNED[value.itemsize]).item()
    return value, 0


def reinterpret(value: Any, dtype: np.dtype) -> np.ndarray:
    """Return a register's low bits as another type."""
    array: np.ndarray = value.to_array() if value.dtype is None else value
    if array.itemsize != dtype.itemsize:
        array = array.view(UNSIGNED[array.itemsize]).astype(UNSIGNED[dtype.itemsize])
    return array.view(dtype)


class Registers(dict[str, Any]):
    """The value of each live register: an array, or an `ArrayPlusConstant`.

    `undefined` has the registers whose value is undefined in some threads.
    """

    def __init__(self, unset: Iterable[str] = ()) -> None:
        self.undefined: dict[str, Undefined] = dict.fromkeys(unset, UNSET_VARIABLE)

    def copy(self) -> "Registers":
        copied = Registers()
        copied.update(self)
        copied.undefined = dict(self.undefined)
        return copied

    def __missing__(self, name: str) -> np.ndarray:
        return NEVER_WRITTEN

    def merged(self, other: "Registers", mask: np.ndarray, live: set[str]) -> "Registers":
        """Return these values where `mask` is set, and the other's values elsewhere."""
        merged = Registers()
        for name in live:
            mine = self[name]
            theirs = other[name]
            if mine is theirs or theirs is NEVER_WRITTEN:
                merged[name] = mine
            elif mine is NEVER_WRITTEN:
                merged[name] = theirs
            else:
                merged[name] = _choose(mask, mine, theirs)
        for name in (self.undefined.keys() | other.undefined.keys()) & live:
            first = self.undefined.get(name)
            second = other.undefined.get(name)
            merged.undefined[name] = (
                first if first and first is second else choose(mask, first, second)
            )
        return merged


def _choose(mask: np.ndarray, first: Any, second: Any) -> np.ndarray:
    if first.dtype is not None and second.dtype is not None and first.itemsize != second.itemsize:
        # A probe keeps some 32-bit registers in 64 bits.
        first, second = (item.view(f"i{item.itemsize}").astype(INT64) for item in (first, second))
    chosen = reinterpret(first, INT64) if first.dtype is None else first
    other = reinterpret(second, chosen.dtype)
    if chosen.size == other.size == 1 and chosen.tobytes() == other.tobytes():
        return chosen
    return np.where(mask, chosen, other)


@dataclass(frozen=True)
class Frame:
    """A function that is waiting for a call to return."""

    function: "DecodedFunction"
    block: BasicBlock  # This block ends with the call.
    call: Instruction
    registers: Registers


@dataclass(slots=True)
class ThreadGroup:
    """Threads that are at the same place in the program, and so run together."""

    batch: "Batch"
    lanes: Lanes
    registers: Registers
    function: "DecodedFunction"
    block: BasicBlock
    frames: tuple[Frame, ...] = ()
    call_path: tuple[int, ...] = ()  # For each frame, this has the call's position and its target.

    @property
    def place(self) -> tuple[int, ...]:
        """A key that is equal for groups that can merge, and lower for the one to run first."""
        return *self.call_path, self.block.position

    def part(self, lanes: Lanes) -> "ThreadGroup":
        """Return a group of some of these threads, which can go on separately."""
        registers = self.registers.copy()
        return ThreadGroup(
            self.batch, lanes, registers, self.function, self.block, self.frames, self.call_path
        )

    def split(self, condition: np.ndarray) -> tuple["ThreadGroup | None", "ThreadGroup | None"]:
        """Return the threads for which a condition holds, and the others."""
        cause = self.block.terminator.location if self.block.terminator else None
        chosen, others = self.lanes.split(condition, cause)
        if not chosen:
            return None, self
        if not others:
            return self, None
        return self.part(chosen), self.part(others)

    def split_by_value(self, values: np.ndarray) -> list[tuple[int, "ThreadGroup"]]:
        """Return each distinct value, with the threads that have it."""
        parts = []
        remaining: ThreadGroup | None = self
        while remaining:
            value = remaining.lanes.value_of(values, remaining.lanes.first())
            part, remaining = remaining.split(values == value)
            assert part
            parts.append((value, part))
        return parts

    def absorb(self, other: "ThreadGroup") -> None:
        """Add the threads of another group that is at the same place."""
        mask = self.lanes.mask
        if len(other.lanes.mask) < len(mask):
            mask = ~other.lanes.mask
        live = self.function.live_at(self.block)
        self.registers = self.registers.merged(other.registers, mask, live)
        self.frames = tuple(
            mine if mine is theirs else _merged_frame(mine, theirs, mask)
            for mine, theirs in zip(self.frames, other.frames, strict=True)
        )
        self.lanes = self.lanes.union(other.lanes)


def _merged_frame(first: Frame, second: Frame, mask: np.ndarray) -> Frame:
    live = first.function.live_at(first.block)
    registers = first.registers.merged(second.registers, mask, live)
    return Frame(first.function, first.block, first.call, registers)


Step = Callable[[ThreadGroup], None]  # A step executes one instruction.


def add_group(groups: dict[tuple[int, ...], ThreadGroup], group: ThreadGroup) -> None:
    """Add a group to a dict that is keyed by place, merging it with any that is already there."""
    existing = groups.setdefault(group.place, group)
    if existing is not group:
        existing.absorb(group)
