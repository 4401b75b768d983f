"""Detecting data races in shared and global memory.

For each piece of memory, the detector keeps stamps for the last write and for two earlier reads. A
stamp says which thread made the access, from which line, and at what time. Time advances at every
synchronisation. An earlier access is ordered before the current one if
- the same thread made it;
- its thread is in the same block, and the block has passed a barrier since;
- its thread is in the same warp, and both threads have called __syncwarp since;
- its thread is in the same block, that thread's warp has executed a fence since, and this warp has
  made an atomic or volatile read after a fence; or
- its thread is in another block, some thread has executed a device-wide fence since, and this block
  has made an atomic or volatile read after that fence.

The last three rules are looser than CUDA's, so that they never reject a correct protocol.
"""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.addresses import AddressPattern
from gridstride.kernels.simulator.lanes import Lanes
from gridstride.kernels.simulator.memory import Allocation, PrivateAllocation, grown
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.units import ceil_div

# From its lowest bits up, a stamp holds the thread, two flags, the line's number and the time.
MAX_BATCH_THREADS = 2**19
_THREAD_MASK = MAX_BATCH_THREADS - 1
_STRONG = 1 << 19  # The access was atomic or volatile.
_REDUNDANT = 1 << 20  # Several threads wrote the same value, so each of them may read it back.
_LINE_SHIFT = 21
_MAX_LINES = 2**13
_TIME_SHIFT = 34
_MAX_UNIT = 16
# Each kind of stamp takes 8 bytes for each element, so this limit is 2 GB for each kind.
_MAX_TRACKED_ELEMENTS = 2**28
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Conflict:
    """An earlier access that races with the current access of `thread`, a thread of the batch."""

    thread: int
    other_block: int  # This is a linear index in the grid.
    other_thread: int  # This is a linear index in that block.
    other_location: Location
    other_is_write: bool


class TrackedAccess(NamedTuple):
    """An access as the detector sees it. `start` is the offset of the pattern's lowest address."""

    allocation: Allocation
    lanes: Lanes
    pattern: AddressPattern
    start: int
    width: int
    location: Location
    is_strong: bool


class _Shadow:
    """The stamps for one array, one for each `unit` bytes.

    While every block of a batch uses a shared array in the same way, only the first block's copy
    is tracked.
    """

    def __init__(self, allocation: Allocation, unit: int) -> None:
        self.unit = unit
        self.is_first_block_only = allocation.space == "shared"
        self.length = ceil_div(len(allocation.data), allocation.copies * unit)
        self.stamps: dict[str, np.ndarray] = {}

    def get(self, kind: str) -> np.ndarray:
        """Return the "write", "read" or "other read" stamps, allocating them on first use."""
        if kind not in self.stamps:
            self.stamps[kind] = np.zeros(self.length, np.int64)
        return self.stamps[kind]

    def refine(self, unit: int) -> None:
        factor = self.unit // unit
        self.unit = unit
        self._change(self.length * factor, lambda stamps: np.repeat(stamps, factor))

    def grow(self, length: int) -> None:
        self._change(length, lambda stamps: grown(stamps, length))

    def track_every_block(self, blocks: int, row_length: int) -> None:
        self.is_first_block_only = False
        first_threads = np.arange(blocks)[:, None] * row_length
        self._change(
            self.length * blocks, lambda stamps: np.where(stamps, stamps + first_threads, 0).ravel()
        )

    def _change(self, length: int, change: Callable[[np.ndarray], np.ndarray]) -> None:
        self.length = length
        self.stamps = {kind: change(stamps) for kind, stamps in self.stamps.items()}


def _active_warps(lanes: Lanes) -> np.ndarray:
    """Return a flag for each warp of the batch, which is set if the warp has an active thread."""
    return np.tile(lanes.warp_masks != 0, (lanes.repeats, 1)).ravel()


class RaceDetector:
    """Finds the races of one launch.

    Reads of a global array are tracked only if it is in `writable`, or if that is None.
    """

    def __init__(self, writable: set[Allocation] | None, is_enabled: bool) -> None:
        self._writable = writable
        self._is_enabled = is_enabled
        self._shadows: dict[Allocation, _Shadow] = {}
        self._untracked: dict[Allocation, None] = {}
        self._line_numbers: dict[Location, int] = {}
        self._time = 0
        self._last_fence = 0
        self._last_device_fence = 0
        self._batch_starts: list[int] = []
        self._batch_blocks: list[np.ndarray] = []

    @property
    def notes(self) -> list[str]:
        return [
            f"{array.name or 'An array'} is too large to be checked for races. To check it, use "
            "smaller sizes."
            for array in self._untracked
        ]

    def start_batch(self, block_numbers: np.ndarray, row_length: int) -> None:
        self._time += 1
        self._batch_starts.append(self._time)
        is_consecutive = (np.diff(block_numbers) == 1).all()
        self._batch_blocks.append(block_numbers[:1].copy() if is_consecutive else block_numbers)
        self._row_length = row_length
        self._shadows = {
            array: shadow for array, shadow in self._shadows.items() if array.space != "shared"
        }
        blocks = len(block_numbers)
        self._last_barrier = np.zeros(blocks, np.int64)
        self._last_common_barrier = 0
        self._acquired = np.zeros(blocks, np.int64)
        self._last_warp_sync = np.zeros(blocks * row_length, np.int32)
        self._last_convergence = np.zeros(blocks * row_length, np.int32)
        self._warp_fence = np.zeros(blocks * row_length // WARP_SIZE, np.int64)
        self._warp_acquired = np.zeros_like(self._warp_fence)
        self._has_read = False

    def barrier(self, blocks: np.ndarray) -> None:
        """Record that the blocks in this mask have passed a barrier."""
        self._time += 1
        self._last_barrier[blocks] = self._time
        self._last_common_barrier = int(self._last_barrier.min())

    def warp_sync(self, lanes: Lanes, orders_writes: bool) -> None:
        """Record a warp-wide operation. Shuffles and votes order only the reads before them."""
        if not (orders_writes or self._has_read):
            return
        self._time += 1
        threads = slice(None) if lanes.is_full else lanes.threads
        self._last_convergence[threads] = self._time
        if orders_writes:
            self._last_warp_sync[threads] = self._time

    def fence(self, lanes: Lanes, is_block_scoped: bool) -> None:
        self._time += 1
        self._warp_fence[_active_warps(lanes)] = self._time
        self._last_fence = self._time
        if not is_block_scoped:
            self._last_device_fence = self._time

    def acquire(self, lanes: Lanes) -> None:
        """Record an atomic or volatile read, which may observe what an earlier fence published."""
        if self._last_fence:
            self._warp_acquired[_active_warps(lanes)] = self._last_fence
            self._acquired[lanes.active_blocks] = self._last_device_fence

    def tracks_reads_of(self, allocation: Allocation) -> bool:
        if not self._is_enabled or allocation.space not in ("global", "shared"):
            return False
        if isinstance(allocation, PrivateAllocation) or self._writable is None:
            return True
        return allocation in self._writable or allocation in self._shadows

    def read(self, access: TrackedAccess) -> Conflict | None:
        """Record a read, and return a write that races with it."""
        if not self._prepare_shadow(access):
            return None
        self._has_read = True
        shadow, threads, pieces = self._locate(access)
        stamps = threads + self._stamp(access)
        conflict = None
        for indices in pieces:
            if "write" in shadow.stamps:
                writes = shadow.stamps["write"].take(indices)
                racing = self._unordered(writes, threads, access, self._last_warp_sync)
                racing = racing[writes[racing] & _REDUNDANT == 0]
                conflict = conflict or self._conflict(racing, writes, threads, is_write=True)
            reads = shadow.get("read")
            earlier = reads.take(indices)
            reads[indices] = stamps
            # A write may come from the last reader, so a reader in another thread is kept as well.
            overwritten = np.flatnonzero(reads.take(indices) != stamps)[::-1]
            if len(overwritten):
                shadow.get("other read")[indices[overwritten]] = stamps[overwritten]
            kept = self._unordered(earlier, threads, access, self._last_convergence)
            if len(kept):
                shadow.get("other read")[indices[kept]] = earlier[kept]
        return conflict

    def write(
        self, access: TrackedAccess, values: list[np.ndarray], changes: Callable[[], np.ndarray]
    ) -> Conflict | None:
        """Record a write that is about to happen, and return an access that races with it.

        `values` is empty for an atomic. `changes` returns the threads that would change memory.
        Threads that all write the same value do not race with each other.
        """
        if not self._is_enabled or access.allocation.space not in ("global", "shared"):
            return None
        if not self._prepare_shadow(access):
            return None
        shadow, threads, pieces = self._locate(access)
        stamps = threads + self._stamp(access)
        conflict = None
        for indices in pieces:
            writes = shadow.get("write")
            earlier = writes.take(indices)
            racing = self._unordered(earlier, threads, access, self._last_warp_sync)
            is_redundant = np.zeros(len(threads), bool)
            if len(racing) and values:
                is_redundant[racing] = ~self._pick(changes(), threads[racing], shadow).any(axis=0)
                racing = racing[~is_redundant[racing]]
            conflict = conflict or self._conflict(racing, earlier, threads, is_write=True)
            for kind in ("other read", "read"):
                if kind in shadow.stamps:
                    reads = shadow.stamps[kind].take(indices)
                    racing = self._unordered(reads, threads, access, self._last_convergence)
                    racing = racing[~is_redundant[racing]]
                    conflict = conflict or self._conflict(racing, reads, threads, is_write=False)

            writes[indices] = stamps
            if values and not (indices[1:] > indices[:-1]).all():
                winners = writes.take(indices)
                losers = np.flatnonzero(winners != stamps)
                differs = np.zeros(len(losers), bool)
                for value in values if len(losers) else ():
                    mine = self._pick(value, threads[losers], shadow)
                    theirs = self._pick(value, winners[losers] & _THREAD_MASK, shadow)
                    differs |= (mine != theirs).any(axis=0)
                is_redundant[losers] = True
                conflict = conflict or self._conflict(losers[differs], winners, threads, True)
            if is_redundant.any():
                writes[indices[is_redundant]] |= _REDUNDANT
        return conflict

    def _pick(self, values: np.ndarray, threads: np.ndarray, shadow: _Shadow) -> np.ndarray:
        """Return some threads' values, with a row for each block that they stand for."""
        blocks, columns = np.divmod(threads, self._row_length)
        if shadow.is_first_block_only:
            return values[:, columns % values.shape[1]]
        picked: np.ndarray = values[blocks % values.shape[0], columns % values.shape[1]]
        return picked[None]

    def _stamp(self, access: TrackedAccess) -> int:
        line = self._line_numbers.setdefault(access.location, len(self._line_numbers))
        flags = _STRONG if access.is_strong else 0
        return self._time << _TIME_SHIFT | line % _MAX_LINES << _LINE_SHIFT | flags

    def _prepare_shadow(self, access: TrackedAccess) -> bool:
        """Make the array's shadow fine enough for an access. Returns False if it is too large."""
        allocation = access.allocation
        unit = min(access.width, _MAX_UNIT)
        shadow = self._shadows.get(allocation)
        if shadow and shadow.unit <= unit:
            return True
        others = sum(other.length for other in self._shadows.values() if other is not shadow)
        is_too_large = others + len(allocation.data) // unit > _MAX_TRACKED_ELEMENTS
        if allocation.space == "global" and (is_too_large or allocation in self._untracked):
            self._shadows.pop(allocation, None)
            self._untracked[allocation] = None
            return False
        if shadow:
            shadow.refine(unit)
        else:
            self._shadows[allocation] = _Shadow(allocation, unit)
        return True

    def _locate(self, access: TrackedAccess) -> tuple[_Shadow, np.ndarray, list[np.ndarray]]:
        """Return the array's shadow, the accessing threads, and their indices for each unit."""
        allocation = access.allocation
        lanes = access.lanes
        shadow = self._shadows[allocation]
        unit = shadow.unit

        if shadow.is_first_block_only and len(lanes.mask) == len(access.pattern.offsets) == 1:
            threads = lanes.positions
            row = access.pattern.indices(unit)[0]
            indices = row.take(threads, mode="clip") + access.start // unit
        else:
            if shadow.is_first_block_only:
                shadow.track_every_block(*lanes.shape)
            threads = lanes.threads
            located, first = allocation.locate(access.pattern, access.start, unit)
            indices = lanes.select(located) + first
            if len(allocation.data) // unit > shadow.length:
                shadow.grow(len(allocation.data) // unit)
        further = range(1, access.width // unit)
        return shadow, threads, [indices, *(indices + piece for piece in further)]

    def _unordered(
        self, stamps: np.ndarray, threads: np.ndarray, access: TrackedAccess, warp_sync: np.ndarray
    ) -> np.ndarray:
        """Return the positions of the stamps that are not ordered before the current access."""
        # Only this block can have touched its shared memory, so a barrier orders all before it.
        oldest = self._last_common_barrier if access.allocation.space == "shared" else 0
        is_suspect = stamps >= max(oldest, 1) << _TIME_SHIFT
        if not is_suspect.any():
            return _NONE
        batch_start = self._batch_starts[-1]
        if access.is_strong:
            is_suspect &= stamps & _STRONG == 0
        is_suspect &= (stamps & _THREAD_MASK != threads) | (stamps < batch_start << _TIME_SHIFT)
        positions = np.flatnonzero(is_suspect)
        if not len(positions):
            return positions

        stamps = stamps[positions]
        threads = threads[positions]
        times = stamps >> _TIME_SHIFT
        others = stamps & _THREAD_MASK
        blocks = threads // self._row_length
        is_same_block = (times >= batch_start) & (others // self._row_length == blocks)
        is_ordered = is_same_block & (times < self._last_barrier[blocks])
        is_ordered |= ~is_same_block & (times < self._acquired[blocks])
        if not is_ordered.all():
            fenced = self._warp_fence.take(others // WARP_SIZE, mode="clip")
            published = np.minimum(fenced, self._warp_acquired[threads // WARP_SIZE])
            is_ordered |= is_same_block & (times < published)
            synced = np.minimum(warp_sync[threads], warp_sync.take(others, mode="clip"))
            is_ordered |= is_same_block & (others ^ threads < WARP_SIZE) & (times < synced)
        unordered: np.ndarray = positions[~is_ordered]
        return unordered

    def _conflict(
        self, positions: np.ndarray, stamps: np.ndarray, threads: np.ndarray, is_write: bool
    ) -> Conflict | None:
        """Describe the first of the stamps at these positions, if there is one."""
        if not len(positions):
            return None
        stamp = int(stamps[positions[0]])
        batch = bisect.bisect_right(self._batch_starts, stamp >> _TIME_SHIFT) - 1
        row, other_thread = divmod(stamp & _THREAD_MASK, self._row_length)
        numbers = self._batch_blocks[batch]
        other_block = numbers[0] + row if len(numbers) == 1 else numbers[row]
        location = list(self._line_numbers)[(stamp >> _LINE_SHIFT) % _MAX_LINES]
        thread = int(threads[positions[0]])
        return Conflict(thread, int(other_block), other_thread, location, is_write)
