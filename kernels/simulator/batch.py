"""The state of a launch in progress, and of the batch of its blocks that is running now."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gridstride.kernels.names import demangle_symbol
from gridstride.kernels.planning.geometry import LaunchGeometry, xyz_index
from gridstride.kernels.planning.specs import WARP_SIZE, GpuSpec
from gridstride.kernels.simulator.counters import Counters, Site
from gridstride.kernels.simulator.lanes import Lanes
from gridstride.kernels.simulator.memory import HOST_SLOT_BITS, Allocation, PrivateAllocation
from gridstride.kernels.simulator.ptx.syntax import Location, Variable
from gridstride.kernels.simulator.races import RaceDetector
from gridstride.kernels.simulator.results import (
    ArrayUse,
    ErrorKind,
    KernelError,
    ThreadId,
    TimeLimitError,
    TracedAccess,
    format_index,
    with_line,
)
from gridstride.kernels.units import round_up

if TYPE_CHECKING:
    from gridstride.kernels.simulator.demands.access_log import AccessLog
    from gridstride.kernels.simulator.instructions.async_copies import PendingCopies
    from gridstride.kernels.simulator.module import LoadedModule

# Shared and local variables have 32-bit addresses, which also serve as their generic addresses.
_PRIVATE_SLOT_BITS = 20
_FIRST_PRIVATE_SLOT = 16
_PRIVATE_ADDRESS_LIMIT = 2**31
_HEARTBEAT_SECONDS = 1.5


class LaunchStopped(Exception):
    """The launch cannot go on, because it hangs or has trapped."""


@dataclass
class LaunchState:
    """What all the batches of one launch share."""

    module: "LoadedModule"
    geometry: LaunchGeometry
    gpu: GpuSpec
    parameters: dict[Variable, Allocation]
    races: RaceDetector
    seconds: float  # This is the time limit.
    started: float = field(default_factory=time.monotonic)
    checks_global_initialization: bool = True
    only_counts: bool = False  # The launch is run for an estimate, so bugs are not looked for.
    errors: dict[tuple[Any, ...], KernelError] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    arrays: dict[Allocation, ArrayUse] = field(default_factory=dict)
    trace: list[TracedAccess] = field(default_factory=list)
    traced: dict[Site, list[TracedAccess]] = field(default_factory=dict)
    output: list[str] = field(default_factory=list)
    output_length: int = 0
    fault: str = ""
    heartbeat: Callable[[float], None] | None = None  # This gets the seconds so far, now and then.
    last_heartbeat: float = 0

    @property
    def row_length(self) -> int:
        """The threads in a block, rounded up to whole warps."""
        return round_up(self.geometry.block_threads, WARP_SIZE)

    def check_time(self) -> None:
        elapsed = time.monotonic() - self.started
        if elapsed > self.seconds:
            raise TimeLimitError
        if self.heartbeat and elapsed > self.last_heartbeat + _HEARTBEAT_SECONDS:
            self.last_heartbeat = elapsed
            self.heartbeat(elapsed)

    def thread_id(self, block: int, thread: int) -> ThreadId:
        return ThreadId(
            xyz_index(block, self.geometry.grid), xyz_index(thread, self.geometry.block)
        )

    def describe(self, thread: ThreadId) -> str:
        """Return words such as "thread 3 of block (1, 2)"."""
        thread_index = format_index(thread.thread, self.geometry.block)
        return f"thread {thread_index} of block {format_index(thread.block, self.geometry.grid)}"

    def report(self, kind: ErrorKind, location: Location, text: str, **details: Any) -> None:
        """Record an error, unless the same kind of error is known for the same line and array."""
        key = kind, frozenset([location, details.get("other_location")]), details.get("array")
        if key not in self.errors:
            message = with_line(text, *location)
            self.errors[key] = KernelError(kind, message, location.line, location.file, **details)

    def note(self, location: Location, text: str) -> None:
        self.notes[with_line(text, *location)] = None


class Batch:
    """Blocks that are simulated together. `block_numbers` are their linear indices in the grid."""

    def __init__(self, launch: LaunchState, block_numbers: np.ndarray, counters: Counters) -> None:
        self.launch = launch
        self.block_numbers = block_numbers
        self.counters = counters
        self.shape = len(block_numbers), launch.row_length
        is_real = np.arange(launch.row_length)[None] < math.prod(launch.geometry.block)
        self.all_lanes = Lanes(is_real, len(block_numbers))
        # These describe the threads that have not exited.
        self.living_per_block = self.all_lanes.per_block
        self.living_warp_masks = self.all_lanes.warp_masks
        self._work = np.zeros(len(block_numbers), np.int64)
        # These lanes have run this many instructions that are not yet in `_work`.
        self._running_lanes = self.all_lanes
        self._uncounted_instructions = 0
        self.has_work = np.zeros(len(block_numbers), bool)
        # If a loop's iterations are skipped, each one that does run counts this many times.
        self.weight: float = 1
        self.basic_blocks_run = 0
        self.access_log: AccessLog | None = None
        self.memory_version = 0  # This changes whenever global or shared memory may have changed.
        self.special_registers: dict[str, np.ndarray] = {}
        self.pending_copies: PendingCopies | None = None
        self._variables: dict[object, PrivateAllocation] = {}
        self._private_slots: list[PrivateAllocation] = []
        launch.races.start_batch(block_numbers, launch.row_length)

    @cached_property
    def thread_numbers(self) -> np.ndarray:
        """The number of each thread within its block."""
        return np.arange(self.shape[1], dtype=np.uint32)[None]

    def thread_id(self, thread: int) -> ThreadId:
        """Return the index in the launch of a thread that is numbered within this batch."""
        block, column = divmod(thread, self.shape[1])
        return self.launch.thread_id(int(self.block_numbers[block]), column)

    def add_work(self, lanes: Lanes, instructions: int) -> None:
        if lanes is not self._running_lanes:
            self._work = self.warp_instructions
            self._running_lanes = lanes
            self._uncounted_instructions = 0
        self._uncounted_instructions += instructions

    @property
    def warp_instructions(self) -> np.ndarray:
        """The number of warp instructions that each block has executed."""
        uncounted = self._uncounted_instructions * self._running_lanes.warps_per_block
        total: np.ndarray = self._work + uncounted
        return total

    def retire(self, lanes: Lanes) -> None:
        """Record that threads have exited."""
        self.living_per_block = self.living_per_block - lanes.per_block
        self.living_warp_masks = self.living_warp_masks & ~lanes.warp_masks

    def allocation_of(self, variable: Variable, call_depth: int) -> Allocation:
        """Return a variable's storage, as seen by a function that is `call_depth` calls deep."""
        launch = self.launch
        if variable.space in ("global", "const"):
            return launch.module.variables[variable.name]
        if variable in launch.parameters:
            return launch.parameters[variable]
        key: object = (variable.name, variable.size, call_depth)
        if variable.space == "shared":
            key = variable if variable.size else None  # All `extern __shared__` arrays are one.
        if key not in self._variables:
            self._variables[key] = self._allocate(variable)
        return self._variables[key]

    def find(self, address: int) -> Allocation | None:
        """Return the array that an address is in or near."""
        if not 0 <= address < _PRIVATE_ADDRESS_LIMIT:
            return self.launch.module.memory.find(address)
        slot = (address >> _PRIVATE_SLOT_BITS) - _FIRST_PRIVATE_SLOT
        return self._private_slots[slot] if 0 <= slot < len(self._private_slots) else None

    def find_all(self, addresses: np.ndarray) -> list[Allocation]:
        """Return every array that one of these addresses is in or near."""
        is_private = (addresses >= 0) & (addresses < _PRIVATE_ADDRESS_LIMIT)
        shifts = np.where(is_private, _PRIVATE_SLOT_BITS, HOST_SLOT_BITS)
        found = map(self.find, np.unique(addresses >> shifts << shifts).tolist())
        return [allocation for allocation in dict.fromkeys(found) if allocation]

    def _allocate(self, variable: Variable) -> PrivateAllocation:
        slot = _FIRST_PRIVATE_SLOT + len(self._private_slots)
        address = (slot << _PRIVATE_SLOT_BITS) + (1 << (_PRIVATE_SLOT_BITS - 2))
        if variable.space == "shared":
            size = variable.size or self.launch.geometry.resources.dynamic_shared
            name = variable_name(variable)
            allocation = PrivateAllocation(address, size, name, "shared", (self.shape[0], 1))
        else:
            space = "local" if variable.space == "local" else "call"
            allocation = PrivateAllocation(address, variable.size, "", space, self.shape)
        if self.launch.only_counts:
            allocation.initialized = None
        self._private_slots.append(allocation)
        return allocation


def variable_name(variable: Variable) -> str:
    """Return a variable's name in the source, without its function or namespaces."""
    name = demangle_symbol(re.sub(r"_\$_\d+$", "", variable.name))
    return name.rpartition("::")[2]
