"""The coding exercises, which are read from the TOML files in the folder `exercises`.

A file's number sets its place in the course. The rest of its name appears in links and in saved
progress, so it must not change. `problems.py` has the inputs and the expected output of its kernel.
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from gridstride.explore.coding.measures import MEASURES, Measure
from gridstride.explore.coding.problems import PROBLEMS, Problem
from gridstride.kernels.targets.source.expressions import evaluate_integer

Sizes = dict[str, int]


@dataclass(frozen=True)
class Attempt:
    """What a student writes: the kernel's source, and its launch as expressions of the sizes."""

    code: str
    grid: str
    block: str
    shared_bytes: str = "0"


@dataclass(frozen=True)
class Budget:
    """A limit on one of `MEASURES`, as an expression of the sizes.

    It applies to the exercise's last size, which is the largest, unless `every_size` is set.
    """

    measure_name: str
    limit: str
    advice: str  # This is shown to a student who misses the budget.
    is_minimum: bool = False
    every_size: bool = False

    @property
    def measure(self) -> Measure:
        return MEASURES[self.measure_name]

    def limit_for(self, sizes: Sizes) -> int:
        return evaluate_integer(self.limit, sizes)

    def allows(self, value: int, sizes: Sizes) -> bool:
        limit = self.limit_for(sizes)
        return value >= limit if self.is_minimum else value <= limit

    def describe_limit(self, sizes: Sizes) -> str:
        """Return words such as "at most 1,024"."""
        if not self.limit_for(sizes):
            return "none"
        bound = "at least" if self.is_minimum else "at most"
        return f"{bound} {self.limit_for(sizes):,}{self.measure.unit}"


@dataclass(frozen=True)
class CodingExercise:
    """A kernel to write. `example` has the sizes of a small case that is shown and not graded."""

    name: str
    title: str
    task: str
    kernel: str
    example: Sizes
    sizes: tuple[Sizes, ...]
    budgets: tuple[Budget, ...]
    hints: tuple[str, ...]
    start: Attempt
    solution: Attempt
    explanation: str

    def problem(self, sizes: Sizes) -> Problem:
        return PROBLEMS[self.kernel](**sizes)

    @property
    def signature(self) -> str:
        """The kernel's declaration, which a student must keep."""
        start = self.start.code.index("__global__")
        end = self.start.code.index(")", start) + 1
        return " ".join(self.start.code[start:end].split())


@cache
def coding_exercises() -> dict[str, CodingExercise]:
    """Return the exercises by name, in the order of the course."""
    exercises = {}
    for file in sorted(Path(__file__).with_name("exercises").glob("*.toml")):
        _, _, name = file.stem.partition("-")
        fields = tomllib.loads(file.read_text(encoding="utf-8"))
        exercises[name] = msgspec.convert({"name": name, **fields}, CodingExercise)
    return exercises


@cache
def largest_sizes(name: str) -> Sizes:
    """Return every size that a launch may use, with its value in an exercise's largest case."""
    exercise = coding_exercises()[name]
    sizes = exercise.sizes[-1]
    return {**sizes, **exercise.problem(sizes).derived_sizes}


def describe_sizes(sizes: Sizes) -> str:
    return ", ".join(f"{name} = {value:,}" for name, value in sizes.items())
