"""The raw counts that are gathered while a launch runs."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Instruction, Location
from gridstride.kernels.simulator.results import AccessCounts, AccessKind


class Site(NamedTuple):
    """A memory instruction, with the memory that it accessed."""

    instruction: Instruction
    kind: AccessKind
    space: str
    array_address: int  # This is 0 outside global memory.


@dataclass
class Executions:
    """How often a basic block ran, counted in warps, in threads and in thread blocks."""

    warps: float = 0
    threads: float = 0
    blocks: float = 0


@dataclass
class Contention:
    """How often the atomics of one instruction hit the same address."""

    repeats: float = 0  # These atomics hit an address that another thread of their block also hit.
    serialized: float = 0  # These shared-memory atomics had to run one after another.


@dataclass
class Counters:
    executions: dict[BasicBlock, Executions] = field(
        default_factory=lambda: defaultdict(Executions)
    )
    accesses: dict[Site, AccessCounts] = field(default_factory=lambda: defaultdict(AccessCounts))
    contention: dict[Site, Contention] = field(default_factory=lambda: defaultdict(Contention))
    # For a branch and a block after it, this counts the warps that ran only due to divergence.
    wasted_warps: dict[tuple[Location, BasicBlock], float] = field(
        default_factory=lambda: defaultdict(float)
    )

    def add(self, other: "Counters", weight: float) -> None:
        for block, executions in other.executions.items():
            self.executions[block].warps += weight * executions.warps
            self.executions[block].threads += weight * executions.threads
            self.executions[block].blocks += weight * executions.blocks
        for site, counts in other.accesses.items():
            self.accesses[site].add(counts, weight)
        for site, contention in other.contention.items():
            self.contention[site].repeats += weight * contention.repeats
            self.contention[site].serialized += weight * contention.serialized
        for key, warps in other.wasted_warps.items():
            self.wasted_warps[key] += weight * warps
