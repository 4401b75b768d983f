"""A launch of no kernel in particular, and what a real driver made of it."""

import math
from dataclasses import dataclass, field

from kernels.occupancy import Resources
from kernels.specs import Dim3


@dataclass(frozen=True)
class Probe:
    grid: Dim3
    block: Dim3
    resources: Resources = field(default_factory=Resources)
    elements: int = 0  # that the kernel indexes; 0 if not known
    load_bytes: int = 4
    alignment: int = 256  # of the address that it loads from

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def block_threads(self) -> int:
        return math.prod(self.block)

    @property
    def misaligned(self) -> bool:
        return self.alignment < self.load_bytes


@dataclass(frozen=True)
class DriverAnswer:
    launch: str  # cuLaunchKernel's status, or the compiler's refusal
    finish: str | None = None  # the status on finishing; None if it was refused or not waited for
    registers: int = 0  # that the test kernel really has
    blocks_per_sm: int | None = None
    wrapped_blocks: int | None = None  # that hold a thread whose 32-bit index is wrong
