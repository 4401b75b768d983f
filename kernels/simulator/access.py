"""One instruction's access to one array: checking it, counting it and carrying it out."""

from functools import partial

import numpy as np

from gridstride.kernels.simulator import memory_errors
from gridstride.kernels.simulator.addresses import AddressPattern, find_pattern
from gridstride.kernels.simulator.batch import Batch
from gridstride.kernels.simulator.counters import Site
from gridstride.kernels.simulator.lanes import Lanes
from gridstride.kernels.simulator.memory import Allocation
from gridstride.kernels.simulator.ptx.syntax import Instruction
from gridstride.kernels.simulator.races import TrackedAccess
from gridstride.kernels.simulator.registers import INT64, UNSIGNED, wrap_to_int64
from gridstride.kernels.simulator.results import AccessKind, ArrayUse, TracedAccess, WarpRequest
from gridstride.kernels.simulator.undefined import Undefined

# An instruction for the state space in each key may access these kinds of memory.
_REACHABLE = {
    "": ("global", "shared", "local", "const", "param", "call"),
    "global": ("global", "const", "param"),
    "shared": ("shared",),
    "local": ("local", "call"),
    "const": ("const",),
    "param": ("param", "call"),
}
_ALL_SET = {size: np.ones(size, bool).view(dtype)[0] for size, dtype in UNSIGNED.items()}
_RANGE_CHECK_BYTES_PER_THREAD = 64
_TRACED_EXECUTIONS = 16
_MAX_TRACED = 1000


class MemoryOperand:
    """What is known about an instruction's memory operand before it runs."""

    def __init__(
        self, instruction: Instruction, kind: AccessKind, width: int, space: str, is_strong: bool
    ) -> None:
        self.instruction = instruction
        self.kind = kind
        self.width = width
        counted = instruction.counted_widths
        self.counted_widths = (width,) if counted is None else counted
        self.is_strong = is_strong
        self.spaces = _REACHABLE[space]
        if kind != "load":
            self.spaces = tuple(item for item in self.spaces if item not in ("const", "param"))

    def resolve(self, batch: Batch, lanes: Lanes, base: np.ndarray, offset: int) -> list["Access"]:
        """Split the addresses `base + offset` by array. Bad addresses are reported and left out."""
        pattern = find_pattern(base, lanes)
        lowest = _wrap(pattern.lowest + offset, base)
        allocation = batch.find(lowest)
        if allocation and allocation.space in self.spaces:
            start = lowest - allocation.address
            is_aligned = not (pattern.combined_bits | lowest) & (self.width - 1)
            if is_aligned and 0 <= start <= allocation.size - pattern.span - self.width:
                return [Access(self, batch, lanes, allocation, pattern, start)]
        addresses = base.view(f"i{base.itemsize}").astype(INT64) + wrap_to_int64(offset)
        if base.itemsize < INT64.itemsize:
            addresses &= 2**32 - 1
        return self._resolve_each_array(batch, lanes, addresses)

    def _resolve_each_array(
        self, batch: Batch, lanes: Lanes, addresses: np.ndarray
    ) -> list["Access"]:
        accesses = []
        invalid: Lanes | None = lanes
        for allocation in batch.find_all(lanes.select(addresses)):
            if not invalid or allocation.space not in self.spaces:
                continue
            offsets = addresses - allocation.address
            inside, invalid = invalid.split(
                (offsets >= 0) & (offsets <= allocation.size - self.width)
            )
            if not inside:
                continue
            misaligned, aligned = inside.split(addresses & (self.width - 1) != 0)
            if misaligned:
                thread = misaligned.first()
                offset = misaligned.value_of(offsets, thread)
                memory_errors.report_misaligned(self, batch, thread, allocation, offset)
            if aligned:
                pattern = AddressPattern(offsets, aligned)
                accesses.append(Access(self, batch, aligned, allocation, pattern, pattern.lowest))
        if invalid:
            thread = invalid.first()
            address = invalid.value_of(addresses, thread)
            memory_errors.report_bad_address(self, batch, thread, address)
        return accesses


def _wrap(address: int, base: np.ndarray) -> int:
    """Wrap an address to the size of the register that holds its base."""
    return wrap_to_int64(address) if base.itemsize == INT64.itemsize else address % 2**32


class Access:
    """An access that is aligned and within its array. `start` is the lowest thread's offset."""

    __slots__ = ("allocation", "batch", "lanes", "operand", "pattern", "start")

    def __init__(
        self,
        operand: MemoryOperand,
        batch: Batch,
        lanes: Lanes,
        allocation: Allocation,
        pattern: AddressPattern,
        start: int,
    ) -> None:
        self.operand = operand
        self.batch = batch
        self.lanes = lanes
        self.allocation = allocation
        self.pattern = pattern
        self.start = start

    def offset_of(self, thread: int) -> int:
        offset: int = self.start + self.lanes.value_of(self.pattern.offsets, thread)
        return offset

    def load(self, dtype: np.dtype) -> list[np.ndarray]:
        """Return the elements that the threads read: several for a vector access."""
        races = self.batch.launch.races
        if self.operand.is_strong:
            races.acquire(self.lanes)
        if races.tracks_reads_of(self.allocation) and (conflict := races.read(self._tracked())):
            memory_errors.report_race(self, conflict)
        return self._gather(dtype)

    def store(self, values: list[np.ndarray]) -> None:
        """Write each thread's elements, which must be unsigned integers."""
        self.prepare_write(values)
        dtype = values[0].dtype
        for number, value in enumerate(values):
            data, indices = self.active_indices(dtype, number)
            data[indices] = self.lanes.select(value)
        self.batch.memory_version += 1
        self.mark_initialized()

    def mark_initialized(self) -> None:
        if self.allocation.initialized is not None:
            for flags, indices in self._initialization_flags(min(self.operand.width, 8)):
                flags[self.lanes.select(indices)] = _ALL_SET[flags.itemsize]

    def store_undefined(self, elements: list[Undefined | None]) -> None:
        """Deal with the elements of a store whose values are undefined in some threads."""
        if self.allocation.space == "global":
            # A struct is copied with its padding and unused members, so copies are tolerated.
            is_all_undefined = all(elements)
            for state in filter(None, elements):
                if state.is_computed or is_all_undefined:
                    state.report_if_used_by(self.lanes)
        elif self.allocation.initialized is not None:
            pieces = self._initialization_flags(self.operand.width // len(elements))
            for element, (flags, indices) in zip(elements, pieces, strict=True):
                if element and self.lanes.any(element.threads):
                    flags[self.lanes.select(indices)[self.lanes.select(element.threads)]] = 0
                    self.allocation.undefined_source = element

    def prepare_write(self, values: list[np.ndarray]) -> None:
        """Check a write for races. `values` is empty for an atomic."""

        def changes() -> np.ndarray:
            pairs = zip(self._gather(values[0].dtype), values, strict=True)
            differences = np.broadcast_arrays(*(old != new for old, new in pairs))
            any_differs: np.ndarray = np.logical_or.reduce(differences)
            return any_differs

        if conflict := self.batch.launch.races.write(self._tracked(), values, changes):
            memory_errors.report_race(self, conflict)

    def active_indices(self, dtype: np.dtype, element: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a view of the array's storage, and the index in it of each active thread."""
        start = self.start + element * dtype.itemsize
        indices, first = self.allocation.locate(self.pattern, start, dtype.itemsize)
        return self.allocation.view(dtype)[first:], self.lanes.select(indices)

    def find_undefined(self, element_bytes: int) -> list[Undefined | None]:
        """Return the state of each element that is read, or [] if all have been written.

        One written byte is enough, because an element may be a member followed by padding.
        """
        allocation = self.allocation
        pattern = self.pattern
        if allocation.initialized is None:
            return []
        if allocation.space == "global" and not self.batch.launch.checks_global_initialization:
            return []
        key = allocation.address + self.start, self.operand.width
        if key in pattern.known_initialized and not allocation.undefined_source:
            return []
        is_compact = pattern.span <= _RANGE_CHECK_BYTES_PER_THREAD * pattern.offsets.size
        end = self.start + pattern.span + self.operand.width
        elements: list[Undefined | None] = []
        if not (is_compact and allocation.is_range_initialized(self.start, end)):
            for number, (flags, indices) in enumerate(self._initialization_flags(element_bytes)):
                threads = flags.take(indices) == 0
                is_used = self.lanes.any(threads)
                elements.append(
                    self._undefined(threads, number * element_bytes) if is_used else None
                )
        if any(elements):
            return elements
        if allocation.space != "global":
            pattern.known_initialized.add(key)
        return []

    def report_if_undefined(self, element_bytes: int) -> None:
        for element in filter(None, self.find_undefined(element_bytes)):
            element.report_if_used_by(self.lanes)

    def _undefined(self, threads: np.ndarray, offset: int) -> Undefined:
        threads = threads & self.lanes.mask
        source = self.allocation.undefined_source
        if source and source.report:
            return Undefined(threads, source.report, source.is_computed)
        return Undefined(
            threads, partial(memory_errors.report_uninitialized, self, threads, offset)
        )

    def count(self) -> Site | None:
        """Add this access to the counters. Returns its site, or None for a parameter."""
        allocation = self.allocation
        space = allocation.space
        if space in ("param", "call"):
            return None
        operand = self.operand
        array_address = allocation.address if space == "global" else 0
        site = Site(operand.instruction, operand.kind, space, array_address)
        for width in operand.counted_widths:
            self._count_request(site, width)
        if self.batch.access_log and space != "shared":
            self.batch.access_log.add(site, self)
        if not self.batch.launch.only_counts:
            self._trace(site)
        return site

    def _count_request(self, site: Site, width: int) -> None:
        lanes = self.lanes
        address = self.allocation.address + self.start
        if site.space == "global":
            transactions, fewest = self.pattern.sectors(lanes, address, width)
            self._record_use()
        elif site.space == "shared":
            is_load = site.kind == "load"
            transactions, fewest = self.pattern.wavefronts(lanes, address, width, is_load)
        else:
            transactions = fewest = lanes.warps
        counts = self.batch.counters.accesses[site]
        weight = self.batch.weight
        counts.requests += weight * lanes.warps
        counts.lanes += weight * lanes.count
        counts.transactions += weight * transactions
        counts.fewest_transactions += weight * fewest
        excess = (transactions - fewest) / lanes.warps
        if excess > 1.1 * counts.worst_excess + 0.01:
            counts.worst = self._fullest_warp(width)
            counts.worst_excess = excess

    def _record_use(self) -> None:
        """Extend the part of the array that is known to be used, and mark the blocks as busy."""
        batch = self.batch
        is_load = self.operand.kind == "load"
        end = self.start + self.pattern.span + self.operand.width
        use = batch.launch.arrays.get(self.allocation)
        if not use:
            use = ArrayUse(self.allocation.name, self.allocation.size, start=self.start)
            batch.launch.arrays[self.allocation] = use
        use.is_read |= self.operand.kind != "store"
        use.is_written |= not is_load
        use.start = min(use.start, self.start)
        use.end = max(use.end, end)
        # A block that reads only one address may just be looking up whether it has any work.
        if not is_load or self.pattern.offsets.shape[1] > 1:
            batch.has_work |= self.lanes.active_blocks

    def _fullest_warp(self, width: int) -> WarpRequest:
        row, warp = divmod(int(self.lanes.per_warp.argmax()), self.lanes.per_warp.shape[1])
        return self._in_block(row, width).request(warp)

    def _trace(self, site: Site) -> None:
        """Keep this access if it is one of the first that one block makes at this site."""
        launch = self.batch.launch
        traced = launch.traced.setdefault(site, [])
        if len(traced) >= _TRACED_EXECUTIONS or len(launch.trace) >= _MAX_TRACED:
            return
        row = int(self.lanes.active_blocks.argmax())
        if not traced or traced[0].block == self.batch.thread_id(row * self.lanes.shape[1]).block:
            traced.append(self._in_block(row, self.operand.width))
            launch.trace.append(traced[-1])

    def _in_block(self, row: int, width: int) -> TracedAccess:
        """Return the addresses of one block of the batch."""
        mask = self.lanes.mask
        offsets = self.pattern.offsets
        padding = self.allocation.padding
        # A merged access starts at an aligned address.
        start = self.start - (padding + self.start) % width
        return TracedAccess(
            location=self.operand.instruction.location,
            space=self.allocation.space,
            kind=self.operand.kind,
            block=self.batch.thread_id(row * mask.shape[1]).block,
            array=self.allocation.name,
            width=width,
            offsets=np.where(mask[row % len(mask)], offsets[row % len(offsets)] + start, -1),
            misalignment=padding,
        )

    def _gather(self, dtype: np.dtype) -> list[np.ndarray]:
        starts = range(self.start, self.start + self.operand.width, dtype.itemsize)
        return [self.allocation.gather(self.pattern, start, dtype) for start in starts]

    def _initialization_flags(self, unit: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each `unit` bytes accessed, return a view of the flags and each thread's index."""
        starts = range(self.start, self.start + self.operand.width, unit)
        located = [self.allocation.locate(self.pattern, start, unit) for start in starts]
        flags = self.allocation.initialized  # Locating a page may have replaced this array.
        assert flags is not None
        words = flags[: len(flags) // unit * unit].view(UNSIGNED[unit])
        return [(words[first:], indices) for indices, first in located]

    def _tracked(self) -> TrackedAccess:
        operand = self.operand
        return TrackedAccess(
            self.allocation,
            self.lanes,
            self.pattern,
            self.start,
            operand.width,
            operand.instruction.location,
            operand.is_strong,
        )
