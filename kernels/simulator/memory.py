"""Simulated memory.

Every array has a range of addresses of its own, far from all the others. An access that misses its
array therefore never lands in another one, and its address still says which array was meant.
"""

import itertools
from collections import deque
from collections.abc import Callable

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.simulator.addresses import AddressPattern
from gridstride.kernels.simulator.undefined import Undefined
from gridstride.kernels.units import ceil_div, round_up

# Each global array starts in the middle of a slot of 2**44 bytes. An array that the host must be
# able to map gets a smaller slot, because a process has only 2**47 addresses.
_DEVICE_SLOT_BITS = 44
_DEVICE_SLOTS = range(2**12, 2**19)
HOST_SLOT_BITS = 36
_HOST_SLOTS = range(0x100, 0x500)
FIRST_DEVICE_ADDRESS = _DEVICE_SLOTS.start << _DEVICE_SLOT_BITS
_REMEMBERED_FREES = 256
_STORAGE_ALIGNMENT = 32
_MIN_PAGE_BITS = 8
_MAX_PAGE_TABLE_BITS = 20

ElementFunction = Callable[[np.ndarray], np.ndarray]


class Allocation:
    """An array in global or constant memory, or a kernel's parameter.

    `initialized` has a flag for each byte of `data`, and is None if every byte has been written.
    A misaligned array starts `padding` bytes into `data`, so that an access whose address is
    aligned is also aligned in `data`. Offsets always count from the array's own first byte.
    """

    copies = 1

    def __init__(
        self, address: int, size: int, name: str, space: str, data: np.ndarray, padding: int = 0
    ) -> None:
        self.address = address
        self.padding = padding
        self.size = size
        self.name = name
        self.space = space
        self.data = data
        self.element_bytes = 0
        self.initialized: np.ndarray | None = None
        # This is the last undefined value that was stored here, which is blamed if one is used.
        self.undefined_source: Undefined | None = None

    def view(self, dtype: np.dtype) -> np.ndarray:
        return self.data[: len(self.data) // dtype.itemsize * dtype.itemsize].view(dtype)

    def locate(self, pattern: AddressPattern, start: int, unit: int) -> tuple[np.ndarray, int]:
        """Return where each thread's access is in `data`, in units of `unit` bytes.

        The result is an array and a constant, which must be added. `start` is the offset of the
        pattern's lowest access.
        """
        return pattern.indices(unit), (self.padding + start) // unit

    def gather(self, pattern: AddressPattern, start: int, dtype: np.dtype) -> np.ndarray:
        """Read one element for each thread."""
        indices, first = self.locate(pattern, start, dtype.itemsize)
        return self.view(dtype)[first:].take(indices)

    def stored_elements(self, element_bytes: int) -> np.ndarray:
        """Return the indices of the elements that have storage, which include all written ones."""
        return np.arange(self.size // element_bytes)

    def storage_offsets(self, offsets: np.ndarray) -> np.ndarray:
        """Return where some of the array's bytes are in `data`, which this may replace."""
        stored: np.ndarray = offsets + self.padding
        return stored

    def is_range_initialized(self, start: int, end: int) -> bool:
        """Return whether every byte in a range is known to have been written."""
        stored = self._stored(start, end - start)
        return self.initialized is None or bool(self.initialized[stored].all())

    def read(self, offset: int, size: int) -> np.ndarray:
        return self.data[self._stored(offset, size)]

    def write(self, offset: int, content: np.ndarray) -> None:
        self.data[self._stored(offset, len(content))] = content
        if len(content) >= self.size:
            self.initialized = None
        elif self.initialized is not None:
            self.initialized[self._stored(offset, len(content))] = True

    def copy_from(self, offset: int, source: "Allocation", source_offset: int, size: int) -> None:
        """Copy bytes from another allocation, along with whether they have been written."""
        flags = None
        if not source.is_range_initialized(source_offset, source_offset + size):
            assert source.initialized is not None
            flags = source.initialized[source._stored(source_offset, size)].copy()
        self.write(offset, source.read(source_offset, size))
        if flags is not None and self.address >= FIRST_DEVICE_ADDRESS:
            if self.initialized is None:
                self.initialized = np.ones(len(self.data), bool)
            self.initialized[self._stored(offset, size)] = flags

    def _stored(self, offset: int, size: int) -> slice:
        """Return the part of `data` that holds a range of the array's bytes."""
        return slice(self.padding + offset, self.padding + offset + size)


class PagedAllocation(Allocation):
    """A large global array that stores only the pages that threads touch.

    It is filled with repeats of `content`, or left uninitialized if there is none.
    """

    def __init__(
        self, address: int, size: int, name: str, content: np.ndarray | None, padding: int
    ) -> None:
        super().__init__(address, size, name, "global", np.zeros(0, np.uint8), padding)
        self._page_bits = max(_MIN_PAGE_BITS, size.bit_length() - _MAX_PAGE_TABLE_BITS)
        page_bytes = 1 << self._page_bits
        # Each entry is one more than the page's position in `data`, or 0 if it is not there.
        self._table = np.zeros(ceil_div(padding + size, page_bytes), np.int32)
        self._used_pages = 0
        if content is None:
            self.initialized = np.zeros(0, bool)
            content = np.zeros(page_bytes, np.uint8)
        if len(content) % page_bytes:
            content = np.resize(content, ceil_div(len(content), page_bytes) * page_bytes)
        self._content = content.reshape(-1, page_bytes)
        self._latest_access: tuple[AddressPattern, int, int] | None = None
        self._latest_indices = np.zeros(0, np.int64)

    def locate(self, pattern: AddressPattern, start: int, unit: int) -> tuple[np.ndarray, int]:
        # An update in place stores to the addresses that it has just loaded from.
        if self._latest_access != (pattern, start, unit):
            offsets = self._add_page_positions(pattern.offsets + (self.padding + start))
            self._latest_access = pattern, start, unit
            self._latest_indices = offsets >> (unit.bit_length() - 1)
        return self._latest_indices, 0

    def gather(self, pattern: AddressPattern, start: int, dtype: np.dtype) -> np.ndarray:
        if self._used_pages or start % dtype.itemsize:
            return super().gather(pattern, start, dtype)
        # Nothing has been written, so the values come straight from the repeated content.
        elements = self._content.ravel().view(dtype)
        indices = pattern.indices(dtype.itemsize) + start // dtype.itemsize
        indices -= indices // len(elements) * len(elements)  # NumPy's `%` is slower than this.
        values: np.ndarray = elements.take(indices)
        return values

    def stored_elements(self, element_bytes: int) -> np.ndarray:
        page_starts = np.flatnonzero(self._table)[:, None] << self._page_bits
        offsets = page_starts + np.arange(0, 1 << self._page_bits, element_bytes) - self.padding
        indices: np.ndarray = offsets[(offsets >= 0) & (offsets < self.size)] // element_bytes
        return indices

    def storage_offsets(self, offsets: np.ndarray) -> np.ndarray:
        return self._add_page_positions(offsets + self.padding)

    def _add_page_positions(self, offsets: np.ndarray) -> np.ndarray:
        """Turn padded offsets into offsets in `data`, in place, and store any missing pages."""
        pages = offsets >> self._page_bits
        entries = self._table.take(pages)
        if not entries.all():
            missing = _without_repeats(pages[entries == 0])
            # Neighbouring threads mostly share a page, so this is much quicker than `np.unique`.
            self._add_pages(_without_repeats(np.sort(missing)))
            entries = self._table.take(pages)
        offsets += (entries - pages - 1) << self._page_bits
        return offsets

    def is_range_initialized(self, start: int, end: int) -> bool:
        return self.initialized is None

    def _add_pages(self, pages: np.ndarray) -> None:
        first = self._used_pages
        self._used_pages += len(pages)
        self._table[pages] = np.arange(first, self._used_pages) + 1
        end = self._used_pages << self._page_bits
        if end > len(self.data):
            self.data = grown(self.data, 2 * end)
            if self.initialized is not None:
                self.initialized = grown(self.initialized, 2 * end)
        # The padding shifts the content, so a stored page has parts of two of the content's pages.
        content_pages, page_bytes = self._content.shape
        shifted_pages, shift = divmod(self.padding, page_bytes)
        sources = (pages - shifted_pages) % content_pages
        stored = self.data[first << self._page_bits : end].reshape(-1, page_bytes)
        stored[:, shift:] = self._content.take(sources, axis=0)[:, : page_bytes - shift]
        if shift:
            stored[:, :shift] = self._content[sources - 1, -shift:]


class ComputedAllocation(Allocation):
    """A global array with no storage, which may have any size. Whatever is stored in it is lost.

    `elements` gives the values at some indices, and each value has `element_bytes` bytes.
    """

    def __init__(
        self, address: int, size: int, name: str, element_bytes: int, elements: ElementFunction
    ) -> None:
        super().__init__(address, size, name, "global", np.zeros(_STORAGE_ALIGNMENT, np.uint8))
        self.element_bytes = element_bytes
        self._elements = elements

    def locate(self, pattern: AddressPattern, start: int, unit: int) -> tuple[np.ndarray, int]:
        return np.zeros((1, 1), np.int64), 0

    def gather(self, pattern: AddressPattern, start: int, dtype: np.dtype) -> np.ndarray:
        indices, skipped = np.divmod(pattern.offsets + start, self.element_bytes)
        count = max(dtype.itemsize // self.element_bytes, 1)
        content = self._elements(indices[..., None] + np.arange(count)).view(dtype)
        return np.take_along_axis(content, skipped[..., None] // dtype.itemsize, axis=2)[..., 0]


class PrivateAllocation(Allocation):
    """A variable with a copy for each block, in shared memory, or for each thread.

    `shape` is (blocks, 1) or (blocks, threads).
    """

    def __init__(
        self, address: int, size: int, name: str, space: str, shape: tuple[int, int]
    ) -> None:
        self.copies = shape[0] * shape[1]
        self.stride = round_up(max(size, 1), _STORAGE_ALIGNMENT)
        super().__init__(address, size, name, space, np.zeros(self.copies * self.stride, np.uint8))
        self._copy_numbers = np.arange(self.copies).reshape(shape)
        if space != "call":
            self.initialized = np.zeros(len(self.data), bool)

    def locate(self, pattern: AddressPattern, start: int, unit: int) -> tuple[np.ndarray, int]:
        return self._copy_numbers * (self.stride // unit) + pattern.indices(unit), start // unit

    def gather(self, pattern: AddressPattern, start: int, dtype: np.dtype) -> np.ndarray:
        copies = self.data.view(dtype).reshape(self.copies, -1)
        first = start // dtype.itemsize
        if pattern.span == 0:
            return copies[:, first].reshape(self._copy_numbers.shape).copy()
        if self.space == "shared" and len(pattern.offsets) == 1:
            columns: np.ndarray = pattern.indices(dtype.itemsize)[0] + first
            return copies.take(columns, axis=1)
        return super().gather(pattern, start, dtype)

    def is_range_initialized(self, start: int, end: int) -> bool:
        if self.initialized is None:
            return True
        return bool(self.initialized.reshape(self.copies, -1)[:, start:end].all())


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """Return a longer copy of an array, padded with zeros."""
    longer = np.zeros(length, array.dtype)
    longer[: len(array)] = array
    return longer


def _without_repeats(values: np.ndarray) -> np.ndarray:
    """Drop each value that equals the one before it."""
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    return values[is_new]


def _slot_of(address: int) -> int:
    return address >> (_DEVICE_SLOT_BITS if address >= FIRST_DEVICE_ADDRESS else HOST_SLOT_BITS)


class DeviceMemory:
    """The global and constant memory of a simulated GPU."""

    def __init__(self) -> None:
        self._allocations: dict[int, Allocation] = {}
        self._freed: deque[Allocation] = deque(maxlen=_REMEMBERED_FREES)
        self._device_slots = itertools.cycle(_DEVICE_SLOTS)
        self._host_slots = itertools.cycle(_HOST_SLOTS)

    def allocate(
        self,
        size: int,
        name: str = "",
        *,
        initialized: bool = False,
        space: str = "global",
        misalignment: int = 0,
    ) -> Allocation:
        """Allocate memory that holds zeros. Unless `initialized`, reading it first is an error.

        The array starts `misalignment` bytes past an aligned address.
        """
        data = np.zeros(round_up(misalignment + size, _STORAGE_ALIGNMENT), np.uint8)
        address = self._new_address() + misalignment
        allocation = self._add(Allocation(address, size, name, space, data, misalignment))
        if not initialized:
            allocation.initialized = np.zeros(len(data), bool)
        return allocation

    def adopt(self, data: np.ndarray, name: str = "", *, host_visible: bool = False) -> Allocation:
        """Use an array of bytes as global memory.

        If `host_visible`, the address is one at which a process can map the same memory.
        """
        return self._add(
            Allocation(self._new_address(host_visible), len(data), name, "global", data)
        )

    def upload(self, content: np.ndarray, name: str = "", misalignment: int = 0) -> Allocation:
        """Copy bytes to a new array that starts `misalignment` bytes past an aligned address."""
        allocation = self.allocate(len(content), name, initialized=True, misalignment=misalignment)
        allocation.write(0, content)
        return allocation

    def allocate_paged(
        self, size: int, name: str, content: np.ndarray | None, misalignment: int = 0
    ) -> Allocation:
        """Allocate a `PagedAllocation`, which suits a launch of which only a sample is run."""
        address = self._new_address() + misalignment
        return self._add(PagedAllocation(address, size, name, content, misalignment))

    def allocate_computed(
        self, size: int, name: str, element_bytes: int, elements: ElementFunction
    ) -> Allocation:
        """Allocate a `ComputedAllocation`, which suits a probe."""
        return self._add(
            ComputedAllocation(self._new_address(), size, name, element_bytes, elements)
        )

    def free(self, allocation: Allocation, remember: bool = True) -> None:
        """Free an allocation. If `remember`, a later access is reported as a use after free."""
        del self._allocations[_slot_of(allocation.address)]
        allocation.data = np.zeros(0, np.uint8)
        allocation.initialized = None
        if remember:
            self._freed.appendleft(allocation)

    def find(self, address: int) -> Allocation | None:
        """Return the live allocation that an address is in or near, if there is one."""
        if _HOST_SLOTS.stop << HOST_SLOT_BITS <= address < FIRST_DEVICE_ADDRESS:
            return None
        return self._allocations.get(_slot_of(address))

    def find_freed(self, address: int) -> Allocation | None:
        """Return the recently freed allocation that an address was in, if there is one."""
        return next((old for old in self._freed if 0 <= address - old.address < old.size), None)

    def _add(self, allocation: Allocation) -> Allocation:
        self._allocations[_slot_of(allocation.address)] = allocation
        return allocation

    def _new_address(self, host_visible: bool = False) -> int:
        if host_visible:
            slots, count, bits = self._host_slots, len(_HOST_SLOTS), HOST_SLOT_BITS
        else:
            slots, count, bits = self._device_slots, len(_DEVICE_SLOTS), _DEVICE_SLOT_BITS
        for slot in itertools.islice(slots, count):
            if slot not in self._allocations:
                return (slot << bits) + (1 << (bits - 1))
        kind = "managed or pinned" if host_visible else "device"
        raise InputError(
            f"The simulator allows at most {count:,} {kind} allocations at a time. Combine small "
            "allocations into larger ones."
        )
