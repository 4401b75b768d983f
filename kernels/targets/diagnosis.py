"""The part of a simulation that is saved with a measured run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SimulatedProblem:
    """An error or a finding. `file` is "" for the main file."""

    kind: str
    message: str
    line: int | None = None
    file: str = ""
    is_about_launch: bool = False  # Another grid or block size fixes it, with the same code.


@dataclass(frozen=True)
class Diagnosis:
    """The first errors and the most costly findings of one configuration."""

    sampled: bool
    errors: tuple[SimulatedProblem, ...] = ()
    findings: tuple[SimulatedProblem, ...] = ()
