"""Plain data that describes the kernels of a captured call, and the names of its knobs."""

from dataclasses import dataclass

from gridstride.kernels.planning.specs import Dim3

LEFT_OUT = 0  # This value of grid.x means that the kernel is not launched at all.
AS_CALLED = "as called"  # This knob times the graph as a user calls it, with any copies.
EAGER = "eager"  # This knob times the function itself, with no graph.


def grid_knob(number: int) -> str:
    """Return the name of the knob that sets grid.x for the kernel with this index."""
    return f"kernel {number + 1} grid.x"


@dataclass(frozen=True)
class CapturedKernel:
    """All the launches of one function with one geometry. Their grids are changed together."""

    symbol: str
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    registers: int = 0
    is_joint: bool = False  # The launch is cooperative, or it uses clusters.
    launches: int = 1


@dataclass(frozen=True)
class GraphSurvey:
    """What was learned by capturing a call and replaying it unchanged.

    Recordings store the fields of this class and of `CapturedKernel` by name, so keep the names.
    """

    kernels: tuple[CapturedKernel, ...]
    written: tuple[int, ...]  # The indices of the arguments that the call changes.
    # The graph can be pointed at other arrays, so they need not be copied.
    moves: bool
    is_exact: bool  # The call repeats its results bit for bit.
    seconds: float  # This is a rough time for one replay.
    inputs: tuple[str, ...] = ()  # A description of each input set that grids are checked on.
