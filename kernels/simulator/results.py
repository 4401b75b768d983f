"""What a simulated launch produces: errors, counts for each source line, and findings."""

import itertools
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.geometry import LaunchGeometry
from gridstride.kernels.planning.specs import WARP_SIZE, Dim3
from gridstride.kernels.simulator.ptx.syntax import Location

ErrorKind = Literal[
    "out_of_bounds",
    "misaligned",
    "race",
    "barrier_divergence",
    "uninitialized",
    "hang",
    "illegal_launch",
    "assert",
    "index_overflow",  # Only a probe looks for this.
    "wrong_output",  # This is looked for only if a command's flags change the configuration.
    # The remaining kinds are mistakes in a program's host code.
    "invalid_call",
    "invalid_copy",
    "invalid_free",
    "host_crash",
]
FindingKind = Literal[
    "uncoalesced",
    "bank_conflicts",
    "divergence",
    "idle_blocks",
    "imbalance",
    "underfilled",
    "atomic_contention",
    "local_memory",
    "missing_restrict",
]
AccessKind = Literal["load", "store", "atomic"]


class UnsupportedError(InputError):
    """The kernel uses a feature that the simulator does not have."""

    def __init__(self, feature: str, location: Location | None = None) -> None:
        place = f"At {location}, the" if location and location.line else "The"
        super().__init__(
            f"{place} kernel uses {feature}, which the simulator does not support. "
            "Run this kernel on a GPU instead."
        )
        self.feature = feature
        self.location = location


class TimeLimitError(InputError):
    """The launch was still making progress when its time ran out."""


def with_line(text: str, file: str, line: int | None) -> str:
    """Start a sentence with its place in the source, if it has one."""
    if not line:
        return text
    place = str(Location(file, line))
    return f"{place[0].upper()}{place[1:]}: {text[0].lower()}{text[1:]}"


def format_index(index: Dim3, sizes: Dim3) -> str:
    """Format a thread's or a block's index, leaving out the axes that the launch does not use."""
    axes = max((axis + 1 for axis, size in enumerate(sizes) if size > 1), default=1)
    return str(index[0]) if axes == 1 else str(index[:axes])


@dataclass(frozen=True)
class ThreadId:
    block: Dim3
    thread: Dim3


@dataclass(frozen=True)
class KernelError:
    """A bug, with the first thread that was seen to run into it."""

    kind: ErrorKind
    message: str
    line: int | None = None
    file: str = ""  # This is "" for the main file.
    thread: ThreadId | None = None
    array: str = ""
    index: int | None = None  # This counts elements, or bytes if the element size is unknown.
    # In a race or at a barrier, these give the second thread and its place.
    other_location: Location | None = None
    other_thread: ThreadId | None = None


@dataclass(frozen=True)
class Finding:
    """A reason why the kernel is slow. `demands_if_fixed` assume that its advice is followed."""

    kind: FindingKind
    problem: str
    advice: str
    demands_if_fixed: SimulatedDemands = field(repr=False)
    line: int | None = None
    file: str = ""

    @property
    def message(self) -> str:
        return with_line(f"{self.problem} {self.advice}", self.file, self.line)


@dataclass(frozen=True)
class WarpRequest:
    """One warp's access. Each lane has a byte offset in the array, or None if it is inactive."""

    block: Dim3
    warp: int
    array: str
    width: int
    offsets: tuple[int | None, ...]
    misalignment: int = 0  # The array starts this many bytes past an aligned address.

    @property
    def looks_random(self) -> bool:
        """Whether most of the distances between neighbouring lanes' addresses are different."""
        offsets = [offset for offset in self.offsets if offset is not None]
        steps = {second - first for first, second in itertools.pairwise(offsets)}
        return len(steps) > len(offsets) / 3


@dataclass(frozen=True)
class TracedAccess:
    """One execution of a memory instruction by one block.

    `offsets` has each thread's byte offset in the array, or -1 if the thread is inactive.
    """

    location: Location
    space: str
    kind: AccessKind
    block: Dim3
    array: str
    width: int
    offsets: np.ndarray
    misalignment: int = 0  # The array starts this many bytes past an aligned address.

    @property
    def warps(self) -> list[int]:
        """The warps that have an active thread."""
        is_active = (self.offsets.reshape(-1, WARP_SIZE) >= 0).any(axis=1)
        return [int(warp) for warp in np.flatnonzero(is_active)]

    def request(self, warp: int) -> WarpRequest:
        offsets = self.offsets[warp * WARP_SIZE : (warp + 1) * WARP_SIZE].tolist()
        lanes = tuple(offset if offset >= 0 else None for offset in offsets)
        return WarpRequest(self.block, warp, self.array, self.width, lanes, self.misalignment)


@dataclass
class AccessCounts:
    """The counts for one kind of access. A request is one warp executing one instruction.

    Transactions are sectors in global memory, and wavefronts in shared memory.
    """

    requests: float = 0
    lanes: float = 0
    transactions: float = 0
    fewest_transactions: float = 0
    worst: WarpRequest | None = None  # This is a request from the least efficient execution.
    worst_excess: float = -1  # This is that execution's excess transactions per request.

    @property
    def excess(self) -> float:
        return self.transactions - self.fewest_transactions

    def add(self, other: "AccessCounts", weight: float = 1) -> None:
        self.requests += weight * other.requests
        self.lanes += weight * other.lanes
        self.transactions += weight * other.transactions
        self.fewest_transactions += weight * other.fewest_transactions
        if other.worst_excess > self.worst_excess:
            self.worst = other.worst
            self.worst_excess = other.worst_excess


@dataclass
class LineCounts:
    """What one source line did. Instructions are PTX instructions, not machine instructions."""

    location: Location
    warp_instructions: float = 0
    thread_instructions: float = 0
    # The key is the state space and the kind of access.
    accesses: dict[tuple[str, AccessKind], AccessCounts] = field(default_factory=dict)

    @property
    def active_lanes(self) -> float:
        """The mean number of a warp's 32 threads that were active."""
        if not self.warp_instructions:
            return WARP_SIZE
        return self.thread_instructions / self.warp_instructions


@dataclass(frozen=True)
class BlockWork:
    """The work that one simulated block did. An idle block read no data and wrote nothing."""

    index: Dim3
    warp_instructions: int
    is_idle: bool
    weight: float  # This is the number of the grid's blocks that this one stands for.


@dataclass
class ArrayUse:
    """How the simulated threads used a global array. `end` is one past the last byte accessed."""

    name: str
    size: int
    is_read: bool = False
    is_written: bool = False
    start: int = 0
    end: int = 0

    @property
    def accessed_bytes(self) -> range:
        """The bytes from the first one that was accessed to the last."""
        return range(self.start, self.end)


@dataclass
class LaunchResult:
    """A simulated launch. If it was sampled, its counts are scaled up to the whole grid."""

    symbol: str
    kernel: str
    geometry: LaunchGeometry
    sampled: bool = False
    is_cut_short: bool = False  # A sampled run ran out of time in the middle of its blocks.
    has_spin_waits: bool = False  # Threads wait in a loop for other threads, for an unknown time.
    has_guessed_sizes: bool = False  # The user did not choose this launch's sizes.
    simulated_blocks: int = 0
    # If a full run reached its time limit and went on as a sample, this many blocks had finished.
    blocks_before_time_limit: int | None = None
    counts: dict[str, int] = field(default_factory=dict)
    lines: list[LineCounts] = field(default_factory=list)
    blocks: list[BlockWork] = field(default_factory=list)
    # These are the first executions of each memory instruction, by the first block to reach it.
    trace: list[TracedAccess] = field(default_factory=list)
    arrays: dict[int, ArrayUse] = field(default_factory=dict)  # The key is the array's address.
    errors: list[KernelError] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # These are the counts from which the cost model estimates the launch's latency.
    demands: SimulatedDemands | None = None
    notes: list[str] = field(default_factory=list)
    stdout: str = ""
    # This is the error that a GPU would report at the next synchronisation, if there is one.
    fault: str = ""

    @property
    def idle_blocks(self) -> float:
        """The number of blocks in the whole grid that have no work."""
        return sum(block.weight for block in self.blocks if block.is_idle)

    @property
    def active_lanes(self) -> float | None:
        """The mean number of a warp's 32 threads that were active, or None if nothing ran."""
        warp_instructions = self.counts.get("warp_instructions")
        return self.counts["thread_instructions"] / warp_instructions if warp_instructions else None
