"""The memory that a program has allocated, and how its host code can reach that memory.

Managed and pinned memory lives in a file that both processes map, at the same address for the host
code and for kernels. Registered host memory and `__managed__` variables already have a host
address, so each has a mirror on the device, which is kept up to date around every launch.
"""

import mmap
import os
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridstride.kernels.simulator.memory import FIRST_DEVICE_ADDRESS, Allocation, DeviceMemory
from gridstride.kernels.simulator.program.connection import Connection
from gridstride.kernels.simulator.program.process import memory_limit_stop
from gridstride.kernels.simulator.program.results import ProgramStoppedError
from gridstride.kernels.simulator.program.status import CallFailedError, Status
from gridstride.kernels.units import format_bytes, round_up

MemoryKind = Literal["pageable", "pinned", "managed", "device"]

_MAX_FREED_REMEMBERED = 1000


class SharedFile:
    """A sparse file in memory, whose pages are lent to allocations."""

    def __init__(self, size: int) -> None:
        self.size = round_up(size, mmap.PAGESIZE)
        self.descriptor = os.memfd_create("gridstride-shared")
        os.ftruncate(self.descriptor, self.size)
        self._mapping: mmap.mmap | None = None
        self._lengths: dict[int, int] = {}  # This maps the offset of each lent range to its length.

    def close(self) -> None:
        """Close the descriptor. The mapping stays for as long as an array uses it."""
        os.close(self.descriptor)

    def take(self, size: int) -> tuple[int, np.ndarray] | None:
        """Return the offset and the bytes of a free range, or None if none is large enough."""
        offset = 0
        for start, length in sorted(self._lengths.items()):
            if start - offset >= size:
                break
            offset = start + length
        if offset + size > self.size:
            return None
        self._lengths[offset] = round_up(size, mmap.PAGESIZE)
        if self._mapping is None:
            self._mapping = mmap.mmap(self.descriptor, self.size)
        return offset, np.frombuffer(self._mapping, np.uint8, size, offset)

    def release(self, offset: int) -> None:
        """Give a range's pages back to the system. They read as zero from then on."""
        assert self._mapping is not None
        self._mapping.madvise(mmap.MADV_REMOVE, offset, self._lengths.pop(offset))


@dataclass
class OwnedAllocation:
    """An allocation that the program made and may free."""

    allocation: Allocation
    kind: MemoryKind
    file_offset: int | None = None  # This is its place in the shared file, if it is there.


@dataclass
class Mirror:
    """Host memory with a copy that kernels use."""

    host_address: int
    size: int
    kind: MemoryKind
    allocation: Allocation | None = None  # This is made when a kernel may first use the memory.


@dataclass(frozen=True)
class Pointer:
    """What an address points into.

    The bytes are in `allocation` if it is set, and otherwise at `address` in the program's process.
    `remaining` counts the bytes up to the end of the allocation, and is None if that is unknown.
    """

    address: int
    kind: MemoryKind
    allocation: Allocation | None = None
    remaining: int | None = None

    @property
    def offset(self) -> int:
        return self.address - self.allocation.address if self.allocation else 0


class ProgramMemory:
    """One program's allocations, within the GPU's capacity and the run's memory limit."""

    def __init__(self, connection: Connection, file: SharedFile, capacity: int, limit: int) -> None:
        self.device = DeviceMemory()
        self.owned: dict[int, OwnedAllocation] = {}  # The keys are addresses.
        self.mirrors: dict[int, Mirror] = {}  # The keys are host addresses.
        self.freed: dict[int, int] = {}  # This maps the latest freed addresses to their sizes.
        self.capacity = capacity
        self.device_bytes = 0  # This counts what is allocated with the kind "device".
        self._total_bytes = 0
        self._connection = connection
        self._file = file
        self._limit = limit

    def allocate(self, size: int, kind: MemoryKind) -> int:
        """Allocate memory and return its address, which is null for a size of zero."""
        if size == 0:
            return 0
        # Managed and pinned memory may be larger than the GPU's, but not than any address space.
        if size > (self.capacity - self.device_bytes if kind == "device" else 2**47):
            reason = (
                f"it asks for {format_bytes(size)} but the GPU has only "
                f"{format_bytes(self.capacity - self.device_bytes)} free"
            )
            raise CallFailedError(Status.cudaErrorMemoryAllocation, reason, kind=None)
        self._reserve(size)
        if kind == "device":
            owned = OwnedAllocation(self.device.allocate(size), kind)
            self.device_bytes += size
        else:
            owned = self._allocate_shared(size, kind)
        self.owned[owned.allocation.address] = owned
        self.freed.pop(owned.allocation.address, None)
        return owned.allocation.address

    def free(self, address: int) -> None:
        owned = self.owned.pop(address)
        size = owned.allocation.size
        self.device.free(owned.allocation)
        self._total_bytes -= size
        if owned.file_offset is None:
            self.device_bytes -= size
        else:
            self._connection.unmap(address, size)
            self._file.release(owned.file_offset)
        self.freed[address] = size
        if len(self.freed) > _MAX_FREED_REMEMBERED:
            del self.freed[next(iter(self.freed))]

    def was_freed(self, address: int) -> bool:
        return any(0 <= address - start < size for start, size in self.freed.items())

    def allocation_at(self, address: int) -> Allocation | None:
        """Return the live allocation that holds an address."""
        allocation = self.device.find(address)
        if allocation and 0 <= address - allocation.address < allocation.size:
            return allocation
        return None

    def resolve(self, address: int) -> Pointer | None:
        """Say what an address points into. Return None for a device address that is not live."""
        for mirror in self.mirrors.values():
            device_address = mirror.allocation.address if mirror.allocation else mirror.host_address
            for offset in (address - mirror.host_address, address - device_address):
                if 0 <= offset < mirror.size:
                    remaining = mirror.size - offset
                    return Pointer(mirror.host_address + offset, mirror.kind, None, remaining)
        if allocation := self.allocation_at(address):
            owned = self.owned.get(allocation.address)
            remaining = allocation.address + allocation.size - address
            return Pointer(address, owned.kind if owned else "device", allocation, remaining)
        if address >= FIRST_DEVICE_ADDRESS or self.was_freed(address):
            return None
        return Pointer(address, "pageable")

    def device_address(self, address: int) -> int:
        """Translate an address in mirrored host memory. Any other address is returned as it is."""
        for mirror in self.mirrors.values():
            if 0 <= address - mirror.host_address < mirror.size:
                if not mirror.allocation:
                    self._reserve(mirror.size)
                    mirror.allocation = self.device.allocate(mirror.size, initialized=True)
                return mirror.allocation.address + address - mirror.host_address
        return address

    def remove_mirror(self, host_address: int) -> None:
        mirror = self.mirrors.pop(host_address)
        if mirror.allocation:
            self.device.free(mirror.allocation)
            self._total_bytes -= mirror.size

    def upload_mirrors(self) -> list[tuple[int, Allocation, np.ndarray]]:
        """Copy each mirrored range to the device. Pass the result to `download_mirrors`."""
        uploads = []
        for mirror in self.mirrors.values():
            if mirror.allocation:
                content = self._connection.read(mirror.host_address, mirror.size)
                mirror.allocation.write(0, content)
                uploads.append((mirror.host_address, mirror.allocation, content))
        return uploads

    def download_mirrors(self, uploads: list[tuple[int, Allocation, np.ndarray]]) -> None:
        """Copy back the part of each mirrored range that a kernel has changed."""
        for host_address, allocation, before in uploads:
            after = allocation.read(0, allocation.size)
            changed = after != before
            if changed.any():
                start = int(changed.argmax())
                end = len(changed) - int(changed[::-1].argmax())
                self._connection.write(host_address + start, after[start:end])

    def _reserve(self, size: int) -> None:
        if self._total_bytes + size > self._limit:
            raise memory_limit_stop("device", self._limit)
        self._total_bytes += size

    def _allocate_shared(self, size: int, kind: MemoryKind) -> OwnedAllocation:
        taken = self._file.take(size)
        if not taken:
            raise memory_limit_stop("device", self._limit)
        offset, content = taken
        allocation = self.device.adopt(content, host_visible=True)
        if not self._connection.map_shared(allocation.address, size, offset):
            raise ProgramStoppedError(
                "unsupported",
                f"The simulator could not map the program's {kind} memory at address "
                f"{allocation.address:#x}. Use cudaMalloc and cudaMemcpy instead of {kind} memory.",
            )
        return OwnedAllocation(allocation, kind, offset)
