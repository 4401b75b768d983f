"""What the rules for findings look at, and the rough costs by which findings are ranked.

Costs are in cycles of one SM. They only decide which findings matter most, and are never shown.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.counters import Counters, Site
from gridstride.kernels.simulator.module import DecodedFunction
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.simulator.results import AccessCounts, AccessKind, LaunchResult

INSTRUCTION_CYCLES = 0.25  # An SM issues four warp instructions in each cycle.
WAVEFRONT_CYCLES = 1.0
SECTOR_CYCLES = {"load": 1.0, "store": 2.0, "atomic": 2.0}  # Only loads can hit in the L1 cache.
LOCAL_REQUEST_CYCLES = 4.0
MEMORY_LATENCY_CYCLES = 300.0
DEPENDENT_INSTRUCTION_CYCLES = 4.0
_FREE_INSTRUCTIONS = {"mov", "cvta"}  # The assembler removes most of these.


def issue_cycles(block: BasicBlock) -> float:
    """Return the cycles that it takes to issue a basic block for one warp."""
    issued = [
        item
        for item in block.instructions
        if item.name not in _FREE_INSTRUCTIONS and item.space != "param"
    ]
    return INSTRUCTION_CYCLES * len(issued)


def transaction_cycles(site: Site) -> float:
    if site.space == "global":
        return SECTOR_CYCLES[site.kind]
    return LOCAL_REQUEST_CYCLES if site.space == "local" else WAVEFRONT_CYCLES


@dataclass(frozen=True)
class Evidence:
    result: LaunchResult
    counters: Counters
    kernel: DecodedFunction
    gpu: GpuSpec
    spilled_bytes: int

    @cached_property
    def total_cycles(self) -> float:
        executions = self.counters.executions.items()
        accesses = self.counters.accesses.items()
        issuing = sum(issue_cycles(block) * count.warps for block, count in executions)
        return issuing + sum(
            transaction_cycles(site) * item.transactions for site, item in accesses
        )

    def sites_by_line(
        self, space: str
    ) -> dict[tuple[Location, AccessKind, int], dict[Site, AccessCounts]]:
        """Group the memory instructions of one state space by line, kind of access and array."""
        grouped: dict[tuple[Location, AccessKind, int], dict[Site, AccessCounts]]
        grouped = defaultdict(dict)
        for site, counts in self.counters.accesses.items():
            if site.space == space:
                grouped[site.instruction.location, site.kind, site.array_address][site] = counts
        return grouped
