"""The result of grading an attempt. It is plain data, because it leaves the sandbox as JSON."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from gridstride.kernels.planning.geometry import LaunchGeometry
from gridstride.kernels.simulator.results import KernelError, WarpRequest

Outcome = Literal[
    "solved",
    "over_budget",
    "wrong_output",
    "bug",  # The simulator found an error, such as a race.
    "bad_launch",  # The grid, block or shared memory could not be worked out.
    "compile_error",
    "refused",  # The source has something that exercises do not allow.
    "too_costly",  # Grading reached its limit on time or memory.
    "not_graded",  # The server is busy or at fault, so this says nothing about the attempt.
]


class CellState(IntEnum):
    """The state of one output element."""

    CORRECT = 0
    UNWRITTEN = 1
    WRONG = 2


@dataclass(frozen=True)
class OutputMap:
    """The state of each output element. A row is a string with one `CellState` digit for each cell.

    A large output has several elements in each cell, which then shows the worst of their states.
    """

    array: str
    rows: tuple[str, ...]
    is_matrix: bool  # The cells are the output's own rows and columns, and not a wrapped line.
    elements_per_cell: int = 1


@dataclass(frozen=True)
class WarpEvidence:
    """One warp's access on the most wasteful line."""

    line: int
    space: str
    kind: str
    request: WarpRequest


@dataclass(frozen=True)
class BlockEvidence:
    """The warp instructions of each simulated block, by its number in launch order."""

    numbers: tuple[int, ...]
    instructions: tuple[int, ...]
    is_idle: tuple[bool, ...]


@dataclass(frozen=True)
class BugEvidence:
    """The first error that the simulator found. `array_length` is 0 if it is unknown."""

    error: KernelError
    array_length: int


@dataclass(frozen=True)
class Grade:
    """The verdict on an attempt. The details describe the last size that was tried."""

    outcome: Outcome
    headline: str
    advice: str = ""
    marks: dict[int, str] = field(default_factory=dict)  # The key is a line of the source.
    sizes: dict[str, int] = field(default_factory=dict)
    launch: LaunchGeometry | None = None
    measured: dict[str, int] = field(default_factory=dict)  # The keys are those of `MEASURES`.
    missed_budgets: tuple[str, ...] = ()
    printed: str = ""
    bug: BugEvidence | None = None
    output: OutputMap | None = None
    warp: WarpEvidence | None = None
    blocks: BlockEvidence | None = None
