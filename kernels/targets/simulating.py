"""The interface through which estimates and searches with no GPU simulate a target."""

from dataclasses import dataclass
from typing import Literal, Protocol

from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.planning.knobs import Knobs


@dataclass(frozen=True)
class SimulatedVerdict:
    """Whether a configuration's simulated output is correct.

    `message` says in full sentences what was compared, what differs, or why nothing was checked.
    """

    status: Literal["correct", "wrong", "unchecked"]
    message: str


@dataclass(frozen=True)
class NotCounted:
    """Why a configuration's demands are unknown.

    It is "illegal" if the GPU would refuse it, "failed" if it does not compile or it crashes, and
    "unavailable" if it needs something that the simulator cannot do.
    """

    status: Literal["illegal", "failed", "unavailable"]
    message: str


class TargetSimulator(Protocol):
    """Simulates the configurations of one target on one GPU, and keeps what they have in common."""

    def count(self, knobs: Knobs) -> SimulatedDemands | NotCounted:
        """Simulate enough of a launch to count what it demands of the GPU."""

    def check(self, knobs: Knobs) -> SimulatedVerdict:
        """Simulate a launch, and compare its output with the baseline's."""
