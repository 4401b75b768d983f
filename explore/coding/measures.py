"""The counts of a simulated launch on which an exercise can set a budget."""

from collections.abc import Callable
from dataclasses import dataclass

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.results import AccessCounts, AccessKind, LaunchResult
from gridstride.kernels.units import ceil_div

_ALL_KINDS: tuple[AccessKind, ...] = ("load", "store", "atomic")


@dataclass(frozen=True)
class LineAccesses:
    """One kind of memory access on one source line, and what it adds to a measure."""

    line: int
    space: str
    kind: AccessKind
    counts: AccessCounts
    cost: float


@dataclass(frozen=True)
class Measure:
    """A count that is either a sum over memory accesses, or a property of the whole launch.

    If `space` is set, the accesses to that memory are marked and drawn when a budget is missed.
    """

    label: str
    complaint: str  # This completes the sentence "Correct, but ...".
    explanation: str
    of_launch: Callable[[LaunchResult], float] | None = None
    of_access: Callable[[AccessCounts], float] = lambda counts: counts.transactions
    space: str = ""
    kinds: tuple[AccessKind, ...] = _ALL_KINDS
    unit: str = ""

    def accesses(self, result: LaunchResult) -> list[LineAccesses]:
        """Return the accesses that this measure counts, the most wasteful first."""
        accesses = [
            LineAccesses(line.location.line, space, kind, counts, self.of_access(counts))
            for line in result.lines
            for (space, kind), counts in line.accesses.items()
            if space == self.space and kind in self.kinds
        ]
        return sorted(accesses, key=lambda access: (-access.counts.excess, -access.cost))

    def value(self, result: LaunchResult) -> int:
        if self.of_launch:
            return round(self.of_launch(result))
        return round(sum(access.cost for access in self.accesses(result)))


def _busiest_block_percent(result: LaunchResult) -> float:
    """Return the busiest block's share of the instructions of all the blocks that have work."""
    busy = [block for block in result.blocks if not block.is_idle]
    total = sum(block.weight * block.warp_instructions for block in busy)
    return 100 * max((block.warp_instructions for block in busy), default=0) / max(total, 1)


def _atomics_per_warp(result: LaunchResult) -> float:
    warps = result.geometry.blocks * ceil_div(result.geometry.block_threads, WARP_SIZE)
    return ceil_div(MEASURES["atomics"].value(result), warps)


_SECTOR = (
    "Global memory is transferred in 32-byte pieces called sectors. This figure counts the "
    "sectors that each warp (32 threads) touches, added up over the warp's loads or stores."
)
MEASURES = {
    "threads": Measure(
        "Threads",
        "the launch has too few threads",
        "This is the number of blocks times the number of threads in a block.",
        of_launch=lambda result: result.geometry.blocks * result.geometry.block_threads,
    ),
    "blocks": Measure(
        "Blocks",
        "the launch has too many blocks",
        "This is the number of blocks in the grid.",
        of_launch=lambda result: result.geometry.blocks,
    ),
    "idle_blocks": Measure(
        "Idle blocks",
        "too many blocks are idle",
        "An idle block writes nothing, but the GPU must still start it.",
        of_launch=lambda result: result.idle_blocks,
    ),
    "busiest_block": Measure(
        "Busiest block",
        "one block does too much of the work",
        "This is the share of the work that the busiest block does. Each block runs on just one "
        "of the GPU's many SMs (processors). If one block has most of the work, the other SMs sit "
        "idle.",
        of_launch=_busiest_block_percent,
        unit="%",
    ),
    "sectors": Measure("Sectors", "the kernel touches too many sectors", _SECTOR, space="global"),
    "load_sectors": Measure(
        "Sectors read",
        "the kernel reads too many sectors",
        _SECTOR,
        space="global",
        kinds=("load",),
    ),
    "store_sectors": Measure(
        "Sectors written",
        "the kernel writes too many sectors",
        _SECTOR,
        space="global",
        kinds=("store",),
    ),
    "bank_conflicts": Measure(
        "Bank conflicts",
        "the kernel has bank conflicts",
        "Shared memory has 32 banks, and each bank serves one 4-byte word at a time. If a warp's "
        "threads need different words from the same bank, the access takes extra passes "
        "(wavefronts). Each extra pass counts as one conflict.",
        of_access=lambda counts: counts.excess,
        space="shared",
    ),
    "atomics": Measure(
        "Global atomics",
        "the kernel uses too many global atomics",
        "This is the total number of atomic operations on global memory, over all threads. Atomic "
        "operations on the same address cannot run in parallel.",
        of_access=lambda counts: counts.lanes,
        space="global",
        kinds=("atomic",),
    ),
    "atomics_per_warp": Measure(
        "Atomics per warp",
        "each warp uses too many global atomics",
        "This is the number of atomic operations on global memory, divided by the number of warps "
        "(groups of 32 threads). To lower it, sum several threads' results first, and let just "
        "one thread add that sum to global memory.",
        of_launch=_atomics_per_warp,
        of_access=lambda counts: counts.lanes,
        space="global",
        kinds=("atomic",),
    ),
}
