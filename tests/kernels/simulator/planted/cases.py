"""Load the planted bugs, their corrected twins and the tricky correct kernels from cases.toml."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parent
RECORDING = FOLDER / "sanitizer_h100.json"


@dataclass(frozen=True)
class Case:
    """One launch of one kernel. `expected` is the kind of error, or "" if it is correct."""

    name: str
    file: str
    kernel: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    expected: str
    arguments: list[dict[str, Any]]

    @property
    def source(self) -> str:
        return (FOLDER / self.file).read_text()

    @property
    def uninitialized(self) -> tuple[int, ...]:
        """The positions of the array arguments that must be treated as never written."""
        return tuple(
            position
            for position, argument in enumerate(self.arguments)
            if argument.get("contents") == "uninitialized"
        )

    @property
    def bug_lines(self) -> set[int]:
        """The lines at which the error may be reported. An illegal launch has none."""
        if not self.expected:
            return set()
        lines = self.source.splitlines()
        signature = re.compile(rf"__global__ .*\b{self.kernel}\(")
        start = next(index for index, line in enumerate(lines) if signature.search(line))
        end = lines.index("}", start)
        marker = f"// BUG: {self.expected}"
        return {index + 1 for index in range(start, end) if lines[index].endswith(marker)}

    def make_arguments(self) -> tuple[np.ndarray | np.generic, ...]:
        """Return new NumPy arrays and scalars for the kernel, with the same values every time."""
        generator = np.random.default_rng(0)
        return tuple(_make_argument(argument, generator) for argument in self.arguments)


def load_cases() -> dict[str, Case]:
    """Return every case by its name."""
    cases = {}
    for name, fields in tomllib.loads((FOLDER / "cases.toml").read_text()).items():
        fields["grid"] = tuple(fields["grid"])
        fields["block"] = tuple(fields["block"])
        cases[name] = Case(name=name, **fields)
    return cases


def _make_argument(
    argument: dict[str, Any], generator: np.random.Generator
) -> np.ndarray | np.generic:
    dtype = np.dtype(argument["dtype"])
    if "value" in argument:
        return dtype.type(argument["value"])
    length = argument["length"]
    match argument["contents"]:
        case "random" if dtype.kind == "f":
            return generator.random(length).astype(dtype)
        case "random":
            return generator.integers(0, 100, length).astype(dtype)
        case "index":
            return np.arange(length, dtype=dtype)
        case "zeros" | "uninitialized":
            return np.zeros(length, dtype)
        case unknown:
            raise ValueError(f"{argument['name']} has unknown contents: {unknown!r}.")
