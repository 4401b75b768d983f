"""The result of checking a configuration's output in the simulator."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SimulatedVerdict:
    """Whether a configuration's simulated output is correct.

    `message` says in full sentences what was compared, what differs, or why nothing was checked.
    """

    status: Literal["correct", "wrong", "unchecked"]
    message: str
