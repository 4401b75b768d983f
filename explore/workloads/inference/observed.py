"""What is known about a kernel's launch before anything is simulated."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gridstride.kernels.planning.specs import Dim3

Origin = Literal["program", "launch_line", "default"]


@dataclass(frozen=True)
class ObservedLaunch:
    """A launch that a program made or that a `<<<>>>` line gives. Whatever is unknown is None.

    Attributes:
        arguments: Each parameter's bytes if a program ran, or else its value if that is a number.
        arrays: The bytes from each address in the arguments to the end of its allocation.
        prefixes: The bytes of that allocation before each address.
        variables: The bytes of each `__constant__` and `__device__` variable, by its name.
        has_assumed_sizes: Whether the sizes were chosen only to evaluate the launch line.
        rounds_down: Whether the launch line's grid leaves out a block that is only partly used.
    """

    origin: Origin = "default"
    grid: Dim3 | None = None
    block: Dim3 | None = None
    shared: int | None = None
    arguments: tuple[bytes | float | None, ...] = ()
    arrays: Mapping[int, np.ndarray] = field(default_factory=dict)
    variables: Mapping[str, np.ndarray] = field(default_factory=dict)
    prefixes: Mapping[int, np.ndarray] = field(default_factory=dict)
    has_assumed_sizes: bool = False
    rounds_down: bool = False
