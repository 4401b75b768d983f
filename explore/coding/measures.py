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


def _idle_blocks(result: LaunchResult) -> float:
    return sum(block.weight for block in result.blocks if block.is_idle)


def _busiest_block_percent(result: LaunchResult) -> float:
    """Return the busiest block's share of the instructions of all the blocks that have work."""
    busy = [block for block in result.blocks if not block.is_idle]
    total = sum(block.weight * block.warp_instructions for block in busy)
    return 100 * max((block.warp_instructions for block in busy), default=0) / max(total, 1)


def _atomics_per_warp(result: LaunchResult) -> float:
    warps = result.geometry.blocks * ceil_div(result.geometry.block_threads, WARP_SIZE)
    return ceil_div(MEASURES["atomics"].value(result), warps)


_SECTOR = (
    "Global memory moves in 32-byte pieces called sectors. Each load or store by a warp (32 "
    "threads) costs one sector for every piece that it touches."
)
MEASURES = {
    "threads": Measure(
        "Threads",
        "it starts too few threads",
        "This is the number of blocks times the number of threads in a block.",
        of_launch=lambda result: result.geometry.blocks * result.geometry.block_threads,
    ),
    "blocks": Measure(
        "Blocks",
        "it starts too many blocks",
        "This is the number of blocks in the grid.",
        of_launch=lambda result: result.geometry.blocks,
    ),
    "idle_blocks": Measure(
        "Idle blocks",
        "too many blocks are idle",
        "An idle block writes nothing, but the GPU must still start it.",
        of_launch=_idle_blocks,
    ),
    "busiest_block": Measure(
        "Busiest block",
        "one block does too much of the work",
        "This is the share of the work that the busiest block does. A block runs on one of the "
        "GPU's many SMs (processors), so a large share leaves the others waiting.",
        of_launch=_busiest_block_percent,
        unit="%",
    ),
    "sectors": Measure("Sectors", "it touches too many sectors", _SECTOR, space="global"),
    "load_sectors": Measure(
        "Sectors read", "it reads too many sectors", _SECTOR, space="global", kinds=("load",)
    ),
    "store_sectors": Measure(
        "Sectors written", "it writes too many sectors", _SECTOR, space="global", kinds=("store",)
    ),
    "bank_conflicts": Measure(
        "Bank conflicts",
        "it has bank conflicts",
        "Shared memory has 32 banks, and each serves one 4-byte word at a time. Every extra pass "
        "(wavefront) that a warp needs is a conflict.",
        of_access=lambda counts: counts.excess,
        space="shared",
    ),
    "atomics": Measure(
        "Global atomics",
        "it uses too many global atomics",
        "This counts each thread's atomic operations on global memory. Those on one address run "
        "one after another.",
        of_access=lambda counts: counts.lanes,
        space="global",
        kinds=("atomic",),
    ),
    "atomics_per_warp": Measure(
        "Atomics per warp",
        "its threads do not combine their results",
        "This is the number of global atomics for each warp (32 threads) that is launched. It "
        "falls when threads combine their results before one of them adds to global memory.",
        of_launch=_atomics_per_warp,
        of_access=lambda counts: counts.lanes,
        space="global",
        kinds=("atomic",),
    ),
}
