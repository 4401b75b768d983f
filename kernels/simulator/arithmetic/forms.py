"""The table of supported opcode forms, and the lookup from an opcode to its operation."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from .arrays import DTYPES

Compute = Callable[..., Any]


@dataclass(frozen=True)
class Operation:
    """What one instruction computes.

    `compute` takes a 2-D array for each source. They broadcast against each other and may hold any
    bits. It returns a new array, or a tuple of them if there are several results. The carry flag,
    where it is used, is the last source or the last result. Call it under
    `np.errstate(all="ignore")`.
    """

    sources: tuple[np.dtype[Any], ...]
    results: tuple[np.dtype[Any], ...]
    compute: Compute
    reads_carry: bool = False
    writes_carry: bool = False


@dataclass(frozen=True)
class Form:
    """An opcode with its operand counts. The order of its types matters, but not of modifiers."""

    name: str
    modifiers: frozenset[str]
    types: tuple[str, ...]
    result_count: int
    source_count: int

    @classmethod
    def parse(cls, opcode: str, result_count: int, source_count: int) -> "Form":
        name, *parts = opcode.split(".")
        modifiers = frozenset(part for part in parts if part not in DTYPES)
        types = tuple(part for part in parts if part in DTYPES)
        return cls(name, modifiers, types, result_count, source_count)

    @property
    def type(self) -> str:
        """The last type in the opcode, which is that of the sources."""
        return self.types[-1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.type]

    def has(self, modifier: str) -> bool:
        return modifier in self.modifiers

    def choose(self, *options: str) -> str:
        """Return the option that is among the modifiers, or the first option if none is."""
        return next((option for option in options if option in self.modifiers), options[0])

    def operation(self, compute: Compute) -> Operation:
        """Return an operation whose sources and result all have this form's type."""
        return Operation((self.dtype,) * self.source_count, (self.dtype,), compute)


Builder = Callable[[Form], Operation]

# For each instruction name: the pattern of its suffixes, its operand counts, and its builder.
_PATTERNS: defaultdict[str, list[tuple[str, int, int, Builder]]] = defaultdict(list)


def instruction(*patterns: str, sources: int, results: int = 1) -> Callable[[Builder], Builder]:
    """Register a function that builds the operation for each form that the patterns describe.

    A pattern is an opcode in which `|` separates alternatives and braces mark an optional part,
    such as "add|sub.{rn|rz}.{ftz}.f32".
    """

    def register(builder: Builder) -> Builder:
        for pattern in patterns:
            names, suffixes = pattern.split(".", 1)
            for name in names.split("|"):
                _PATTERNS[name].append((suffixes, results, sources, builder))
        return builder

    return register


@cache
def find_operation(opcode: str, result_count: int, source_count: int) -> Operation | None:
    """Return the operation for an opcode such as "fma.rn.f32", or None if it is unsupported.

    The counts leave out the carry flag.
    """
    form = Form.parse(opcode, result_count, source_count)
    for suffixes, results, sources, builder in _PATTERNS.get(form.name, ()):
        if (results, sources) == (result_count, source_count) and _matches(suffixes, form):
            return builder(form)
    return None


def supported_forms() -> Iterator[tuple[str, int, int]]:
    """Yield every (opcode, result count, source count) that `find_operation` accepts."""
    for name, patterns in _PATTERNS.items():
        for suffixes, results, sources, _ in patterns:
            for parts in product(*_parse_pattern(suffixes)):
                yield ".".join([name, *filter(None, parts)]), results, sources


@cache
def _parse_pattern(suffixes: str) -> list[list[str]]:
    """Return the alternatives for each part of a pattern. An optional part may be empty."""
    return [re.split(r"[{|]", part.rstrip("}")) for part in suffixes.split(".")]


def _matches(suffixes: str, form: Form) -> bool:
    modifiers = set(form.modifiers)
    types = list(form.types)
    for alternatives in _parse_pattern(suffixes):
        if types and types[0] in alternatives:
            del types[0]
        elif present := modifiers.intersection(alternatives):
            modifiers.remove(present.pop())
        elif "" not in alternatives:
            return False
    return not modifiers and not types
