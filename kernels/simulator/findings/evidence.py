"""What the rules for findings look at, and the rough costs by which findings are ranked.

Costs are in cycles of one SM, and were fitted to an H100 with `benchmarks/advice.py`. They only
decide which findings matter, and are never shown.
"""

import itertools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gridstride.kernels.planning.specs import CACHE_LINE_BYTES, SECTOR_BYTES, WARP_SIZE, GpuSpec
from gridstride.kernels.simulator.counters import Counters, Site
from gridstride.kernels.simulator.decoded import DecodedFunction
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.dataflow import Definitions
from gridstride.kernels.simulator.ptx.syntax import Instruction, Location
from gridstride.kernels.simulator.results import (
    AccessCounts,
    FindingKind,
    LaunchResult,
    WarpRequest,
)
from gridstride.kernels.units import ceil_div

INSTRUCTION_CYCLES = 0.25  # An SM issues four warp instructions in each cycle.
LOCAL_REQUEST_CYCLES = 4.0
MEMORY_LATENCY_CYCLES = 650.0
L1_BYTES = 64 * 1024  # An array of this size stays in the L1 cache.
_REGISTER_BYTES = 4
_CACHE_LATENCY_CYCLES = 40.0
_DRAM_SECTOR_CYCLES = 2.5
_L2_STORED_LINE_CYCLES = 4.0
_L2_LOADED_LINE_CYCLES = 2.0
_GLOBAL_ATOMIC_TURN_CYCLES = 3.0
_SHARED_ATOMIC_RETRY_CYCLES = 10.0
_MIN_REGULAR_SHARE = 0.75  # In a 2-D block, the steps from one row to the next are different.
_FREE_INSTRUCTIONS = {"mov", "cvta"}  # The assembler removes most of these.


@dataclass(frozen=True)
class Cycles:
    """How long each part of the GPU is busy. The parts work at the same time."""

    issue: float = 0
    l1: float = 0  # The L1 cache serves one cache line or one shared-memory wavefront per cycle.
    l2: float = 0
    dram: float = 0
    atomics: float = 0
    waiting: float = 0  # The GPU has too little to do for this long.

    def __iter__(self) -> Iterator[float]:
        return iter(vars(self).values())

    def __add__(self, other: "Cycles") -> "Cycles":
        return Cycles(*map(operator.add, self, other))

    def __sub__(self, other: "Cycles") -> "Cycles":
        return Cycles(*(max(difference, 0) for difference in map(operator.sub, self, other)))

    @property
    def combined(self) -> float:
        """The time for all the parts, which is mostly that of the busiest."""
        return math.hypot(*self)


@dataclass(frozen=True)
class Waste:
    """Cycles that a change would save. The wastes of one `cause` are reported as one finding."""

    kind: FindingKind
    problem: str
    advice: str
    cycles: Cycles
    location: Location | None = None
    cause: Hashable = None
    is_block_shape: bool = False  # The line is slow only because of the block's shape.


def issue_cycles(block: BasicBlock) -> float:
    """Return the cycles that it takes to issue a basic block for one warp."""
    issued = [
        item
        for item in block.instructions
        if item.name not in _FREE_INSTRUCTIONS and item.space != "param"
    ]
    return INSTRUCTION_CYCLES * len(issued)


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


def join_words(words: Sequence[str]) -> str:
    """Join words as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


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
    kernel: DecodedFunction
    gpu: GpuSpec
    spilled_bytes: int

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
        use = self.result.arrays[array_address]
        return use.end - use.start

    @cached_property
    def busy(self) -> Cycles:
        """The cycles of the whole launch, if it were spread evenly over the GPU."""
        executions = self.counters.executions.items()
        issue = sum(issue_cycles(block) * count.warps for block, count in executions)
        l1 = 0.0
        for site, counts in self.counters.accesses.items():
            if site.space == "shared":
                l1 += counts.transactions
            elif site.space == "local":
                l1 += counts.requests * LOCAL_REQUEST_CYCLES
        atomics = map(self.atomic_cycles, self.counters.contention)
        return sum(atomics, Cycles(issue, l1) + self.global_cycles() + self.spill_cycles)

    @property
    def spill_cycles(self) -> Cycles:
        """The estimated cycles spent on register spills.

        PTX does not show where the spills are, so they are assumed to be in the hottest loop.
        """
        hottest = max((count.warps for count in self.counters.executions.values()), default=0)
        return Cycles(l1=hottest * self.spilled_bytes / _REGISTER_BYTES * LOCAL_REQUEST_CYCLES)

    @cached_property
    def load_latency(self) -> float:
        """The mean cycles that a global load takes. Only the first load of a sector is slow."""
        sectors: dict[int, float] = defaultdict(float)
        for site, counts in self.counters.accesses.items():
            if site.space == "global" and site.kind == "load":
                sectors[site.array_address] += counts.transactions
        missed = sum(
            min(count, self.used_bytes(array_address) / SECTOR_BYTES)
            for array_address, count in sectors.items()
        )
        return _CACHE_LATENCY_CYCLES + MEMORY_LATENCY_CYCLES * missed / max(
            sum(sectors.values()), 1
        )

    @property
    def total_cycles(self) -> float:
        return self.busy.combined

    def gain(self, saved: Cycles) -> float:
        """Return how much shorter the launch would be without these cycles."""
        before = self.busy + Cycles(waiting=saved.waiting)
        return before.combined - (before - saved).combined

    def atomic_cycles(self, site: Site) -> Cycles:
        """Return the cycles that an instruction's atomics spend taking turns."""
        contention = self.counters.contention[site]
        if site.space == "shared":
            return Cycles(l1=contention.repeats * _SHARED_ATOMIC_RETRY_CYCLES)
        # The whole GPU waits while the atomics to the busiest address take turns.
        return Cycles(atomics=contention.serialized * _GLOBAL_ATOMIC_TURN_CYCLES * self.gpu.sms)

    def global_cycles(self, coalesced: Mapping[Site, AccessCounts] | None = None) -> Cycles:
        """Return the cycles of all global accesses, if the `coalesced` ones were made ideal."""
        l1 = 0.0
        l2 = 0.0
        sectors: dict[tuple[int, bool], float] = defaultdict(float)
        for site, counts in self.counters.accesses.items():
            if site.space != "global" or not counts.worst:
                continue
            is_ideal = bool(coalesced and site in coalesced)
            is_load = site.kind == "load"
            touched = counts.fewest_transactions if is_ideal else counts.transactions
            sectors[site.array_address, is_load] += touched
            sectors_per_line = _sectors_per_line(None if is_ideal else counts.worst)
            lines = max(touched / sectors_per_line, counts.requests)
            l1 += lines
            if not is_load:
                l2 += lines * _L2_STORED_LINE_CYCLES
            elif not is_ideal and self._misses_l1(site, counts.worst):
                l2 += lines * _L2_LOADED_LINE_CYCLES
        # The caches are assumed to hold a sector for as long as it is needed.
        moved = sum(
            min(count, math.ceil(self.used_bytes(array_address) / SECTOR_BYTES))
            for (array_address, _), count in sectors.items()
        )
        return Cycles(l1=l1, l2=l2, dram=moved * _DRAM_SECTOR_CYCLES)

    def _misses_l1(self, site: Site, request: WarpRequest) -> bool:
        """Return whether a load is scattered over more data than the L1 cache holds."""
        return self.used_bytes(site.array_address) > L1_BYTES and lane_stride(request) is None


def _sectors_per_line(request: WarpRequest | None) -> float:
    """Return how many sectors of each cache line a request touches. None is an ideal request."""
    if not request:
        return CACHE_LINE_BYTES / SECTOR_BYTES
    offsets = [offset for offset in request.offsets if offset is not None]
    sectors = {offset // SECTOR_BYTES for offset in offsets}
    return len(sectors) / len({offset // CACHE_LINE_BYTES for offset in offsets})
