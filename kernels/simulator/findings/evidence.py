"""What the rules for findings look at, and what they report."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.planning.specs import WARP_SIZE, GpuSpec
from gridstride.kernels.simulator.counters import Counters, Site
from gridstride.kernels.simulator.decoded import DecodedFunction
from gridstride.kernels.simulator.demands.access_log import AccessLog
from gridstride.kernels.simulator.demands.counting import count_demands
from gridstride.kernels.simulator.findings.savings import Fix, Revision, running_time_us
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.dataflow import Definitions
from gridstride.kernels.simulator.ptx.syntax import Instruction, Location
from gridstride.kernels.simulator.results import (
    AccessCounts,
    FindingKind,
    LaunchResult,
    WarpRequest,
)
from gridstride.kernels.units import ceil_div, join_words

_MIN_REGULAR_SHARE = 0.75  # In a 2-D block, the steps from one row to the next are different.


@dataclass(frozen=True)
class Waste:
    """Something that a change would remove. The wastes of one `cause` become one finding."""

    kind: FindingKind
    problem: str
    advice: str
    fix: Fix
    location: Location | None = None
    cause: Hashable = None
    # This counts what is wasted, such as sectors. A finding names the line that has the most.
    amount: float = 0
    is_block_shape: bool = False  # The line is slow only because of the block's shape.
    min_share: float = 0  # The advice is worth giving only if it saves this share of the time.


def total_of(counts: Iterable[AccessCounts]) -> AccessCounts:
    total = AccessCounts()
    for item in counts:
        total.add(item)
    return total


def lane_stride(request: WarpRequest) -> int | None:
    """Return the bytes between neighbouring lanes' addresses, or None if they are irregular.

    Lanes that share an address count as one.
    """
    offsets = [offset for offset in request.offsets if offset is not None]
    steps = [second - first for first, second in itertools.pairwise(offsets) if second != first]
    if not steps:
        return 0
    stride, count = Counter(steps).most_common(1)[0]
    return abs(stride) if count >= _MIN_REGULAR_SHARE * len(steps) else None


def describe_accesses(sites: Iterable[Site]) -> str:
    """Return the verbs for some accesses, such as "load and store"."""
    kinds = {site.kind for site in sites}
    verbs = {"load": "load", "store": "store", "atomic": "update"}
    return join_words([verb for kind, verb in verbs.items() if kind in kinds])


def describe_excess(total: AccessCounts, unit: str) -> str:
    """Return words such as "32 sectors instead of the minimum of 4"."""
    actual, fewest = (
        f"{count / total.requests:.1f}".removesuffix(".0")
        for count in (total.transactions, total.fewest_transactions)
    )
    return f"{actual} {unit} instead of the minimum of {fewest}"


@dataclass(frozen=True)
class Evidence:
    result: LaunchResult
    counters: Counters
    log: AccessLog
    functions: Sequence[DecodedFunction]  # The kernel is the first.
    gpu: GpuSpec
    spilled_bytes: int

    @property
    def kernel(self) -> DecodedFunction:
        return self.functions[0]

    @property
    def demands(self) -> SimulatedDemands:
        assert self.result.demands
        return self.result.demands

    @cached_property
    def running_time_us(self) -> float:
        return running_time_us(self.demands, self.gpu)

    @cached_property
    def definitions(self) -> Definitions:
        return Definitions(self.kernel.instructions)

    @cached_property
    def block_of(self) -> dict[Instruction, BasicBlock]:
        """The basic block of each instruction that ran."""
        return {item: block for block in self.counters.executions for item in block.instructions}

    @property
    def warps(self) -> int:
        geometry = self.result.geometry
        return geometry.blocks * ceil_div(geometry.block_threads, WARP_SIZE)

    def sites(self, space: str) -> dict[Site, AccessCounts]:
        """Return the accesses to a state space, except a library's, which users cannot change."""
        return {
            site: counts
            for site, counts in self.counters.accesses.items()
            if site.space == space and not site.instruction.is_library_code
        }

    def used_bytes(self, array_address: int) -> int:
        return len(self.result.arrays[array_address].accessed_bytes)

    def demands_after(self, fixes: Iterable[Fix]) -> SimulatedDemands:
        """Return what the launch would demand of the GPU if these fixes were made."""
        revision = Revision(Counters(), self.spilled_bytes)
        revision.counters.add(self.counters, 1)
        for fix in fixes:
            fix(revision)
        demands = count_demands(
            self.result,
            revision.counters,
            self.log,
            self.functions,
            self.gpu,
            revision.spilled_bytes,
            revision.coalesced,
            revision.read_only_loads,
            revision.removed,
        )
        for adjust in revision.adjustments:
            demands = adjust(demands)
        return demands
