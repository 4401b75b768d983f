"""The parts of a PTX module: variables, functions, instructions and their operands."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

# These instructions write no register, although their first operand may be one.
_WITHOUT_DESTINATION = {"bra", "brx", "call", "nanosleep", "setmaxnreg"}
_TYPE_BYTES = {
    **{f"{kind}{bits}": bits // 8 for kind in "bsu" for bits in (8, 16, 32, 64)},
    **{"f16": 2, "bf16": 2, "f16x2": 4, "bf16x2": 4, "f32": 4, "f64": 8, "b128": 16},
}
_STATE_SPACES = ("global", "shared", "local", "const", "param")


def type_bytes(name: str) -> int:
    """Return the size of a PTX type such as "f32", or 0 if the name is not a type with a size."""
    return _TYPE_BYTES.get(name, 0)


class Location(NamedTuple):
    """A line of the user's source. `file` is "" for the main file, and otherwise names a header."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"line {self.line} of {self.file}" if self.file else f"line {self.line}"


@dataclass(frozen=True)
class Register:
    """A register. Its name is unique in its function, and its size is 0 if it is a predicate."""

    name: str
    size: int
    negated: bool = False


@dataclass(frozen=True)
class Immediate:
    value: int | np.floating


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable in a state space. The size of `extern __shared__` memory is 0."""

    name: str
    space: str
    size: int
    element_type: str
    initializer: str = ""
    alignment: int = 1


@dataclass(frozen=True)
class Name:
    """A label, a function or a special register such as %tid.x."""

    text: str


@dataclass(frozen=True)
class Address:
    """A base plus a constant byte offset, as in `[%rd1+16]`."""

    base: "Operand"
    offset: int


@dataclass(frozen=True)
class OperandList:
    """Several operands in one place: `{a, b}`, `a|p`, or the arguments of a call."""

    items: tuple["Operand", ...]


Operand = Register | Immediate | Variable | Name | Address | OperandList


def flatten(operands: Iterable[Operand]) -> list[Operand]:
    """Replace each operand list by its items."""
    flat: list[Operand] = []
    for operand in operands:
        flat += operand.items if isinstance(operand, OperandList) else [operand]
    return flat


def register_names(operands: Iterable[Operand]) -> Iterator[str]:
    """Yield the name of each register in the operands, including those inside addresses."""
    for operand in flatten(operands):
        base = operand.base if isinstance(operand, Address) else operand
        if isinstance(base, Register):
            yield base.name


@dataclass(frozen=True, eq=False)
class Instruction:
    """One instruction, and the line of the user's source that it came from."""

    opcode: str
    operands: tuple[Operand, ...]
    location: Location
    guard: Register | None = None
    # This is False if the compiler merged instructions from several lines into this one.
    has_own_line: bool = True
    is_library_code: bool = False  # The instruction was inlined from a library such as CUB.
    # If set, a shared access is counted as machine instructions of these widths in bytes. There
    # are none if ptxas merges it into another access.
    counted_widths: tuple[int, ...] | None = None
    forbids_unrolling: bool = False  # The instruction follows `.pragma "nounroll"`.

    @cached_property
    def parts(self) -> tuple[str, ...]:
        """The opcode's words, as in ("ld", "global", "f32")."""
        return tuple(self.opcode.split("."))

    @cached_property
    def name(self) -> str:
        return self.parts[0]

    @cached_property
    def space(self) -> str:
        """The first state space in the opcode, or "" if it uses generic addresses."""
        spaces = (part.partition("::")[0] for part in self.parts)
        return next((space for space in spaces if space in _STATE_SPACES), "")

    @cached_property
    def has_destination(self) -> bool:
        if self.name in ("bar", "barrier"):
            return "red" in self.parts
        if not self.operands or self.name in _WITHOUT_DESTINATION:
            return False
        return not isinstance(self.operands[0], Address)

    @cached_property
    def destinations(self) -> list[Operand]:
        return flatten(self.operands[:1]) if self.has_destination else []

    @cached_property
    def sources(self) -> list[Operand]:
        return flatten(self.operands[1:] if self.has_destination else self.operands)

    @cached_property
    def writes(self) -> frozenset[str]:
        """The names of the registers that this instruction writes."""
        return frozenset(register_names(self.destinations))

    @cached_property
    def reads(self) -> frozenset[str]:
        """The names of the registers that this instruction reads, including its guard."""
        guards = [self.guard] if self.guard else []
        return frozenset(register_names([*self.sources, *guards]))

    @property
    def addresses(self) -> list[Address]:
        """The memory operands. An asynchronous copy has its destination first."""
        return [operand for operand in self.operands if isinstance(operand, Address)]

    @cached_property
    def access_bytes(self) -> int:
        """The bytes that each thread moves, if this is a load, a store or an atomic."""
        elements = next((int(part[1]) for part in self.parts if part in ("v2", "v4", "v8")), 1)
        return elements * type_bytes(self.parts[-1])

    @property
    def accesses_data(self) -> bool:
        """Whether this instruction may access global or shared memory."""
        return bool(self.addresses) and self.space in ("global", "shared", "")

    @cached_property
    def is_block_scoped(self) -> bool:
        """Whether this fence or atomic orders accesses only within its own block."""
        return "cta" in self.parts

    @property
    def is_strong(self) -> bool:
        """Whether PTX's memory model lets this access overlap with others of its kind."""
        if self.name in ("atom", "red") or {"relaxed", "acquire", "release"} & set(self.parts):
            return True
        # A volatile load of shared memory is mostly old warp-synchronous code, which is a race.
        return "volatile" in self.parts and (self.name, self.space) != ("ld", "shared")


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(eq=False)
class Function:
    """A kernel or a device function. A function that is only declared has no statements."""

    name: str
    parameters: list[Variable]
    returns: list[Variable]
    attributes: str  # These are the directives after the parameters, such as ".maxntid 256".
    statements: list[Instruction | Label] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    branch_tables: dict[str, list[str]] = field(default_factory=dict)

    @property
    def instructions(self) -> list[Instruction]:
        return [statement for statement in self.statements if isinstance(statement, Instruction)]
