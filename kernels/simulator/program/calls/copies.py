"""The calls that copy and set memory. Every one is treated as a box of rows, to share one check."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridstride.kernels.simulator.program.allocations import Pointer
from gridstride.kernels.simulator.program.calls.early_access import expect_wait
from gridstride.kernels.simulator.program.calls.memory import symbol_range
from gridstride.kernels.simulator.program.calls.registry import (
    Address,
    Extent,
    Int,
    PitchedPointer,
    Size,
    runtime_call,
)
from gridstride.kernels.simulator.program.calls.unwritten import warn_of_unwritten_memory
from gridstride.kernels.simulator.program.state import Runtime
from gridstride.kernels.simulator.program.status import CallFailedError, Status, invalid_value

# These are the values of `cudaMemcpyKind`.
_HOST_TO_HOST, _HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE, _DEFAULT = range(5)
_KIND_NAMES = ("HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default")
_CHUNK_BYTES = 2**24


@dataclass(frozen=True)
class _Rows:
    """One side of a copy: its first byte, and the distances between its rows and its slices."""

    address: int
    row_pitch: int = 0
    slice_pitch: int = 0

    def span(self, extent: Extent) -> int:
        """Return the distance from the first byte to the end of the last row."""
        width, height, depth = extent
        return (depth - 1) * self.slice_pitch + (height - 1) * self.row_pitch + width


@runtime_call("cudaMemcpy", synchronizes=True)
def memcpy(runtime: Runtime, destination: Address, source: Address, size: Size, kind: Int) -> None:
    _copy(runtime, _Rows(destination), _Rows(source), (size, 1, 1), kind)


@runtime_call("cudaMemcpyAsync")
def memcpy_async(
    runtime: Runtime, destination: Address, source: Address, size: Size, kind: Int
) -> None:
    memcpy(runtime, destination, source, size, kind)
    pointer = runtime.memory.resolve(source)
    if pointer and pointer.kind == "device":
        expect_wait(runtime, destination, size, "cudaMemcpyAsync")


@runtime_call("cudaMemcpyPeer", "cudaMemcpyPeerAsync")
def memcpy_peer(
    runtime: Runtime, destination: Address, to_gpu: Int, source: Address, from_gpu: Int, size: Size
) -> None:
    if to_gpu or from_gpu:
        raise CallFailedError(Status.cudaErrorInvalidDevice, "the simulator has only device 0")
    memcpy(runtime, destination, source, size, _DEVICE_TO_DEVICE)


@runtime_call("cudaMemcpy2D", synchronizes=True)
@runtime_call("cudaMemcpy2DAsync")
def memcpy_2d(
    runtime: Runtime,
    destination: Address,
    destination_pitch: Size,
    source: Address,
    source_pitch: Size,
    width: Size,
    height: Size,
    kind: Int,
) -> None:
    _check_pitch(width, min(destination_pitch, source_pitch), Status.cudaErrorInvalidPitchValue)
    extent = width, height, 1
    _copy(runtime, _Rows(destination, destination_pitch), _Rows(source, source_pitch), extent, kind)


@runtime_call("cudaMemcpy3D", synchronizes=True)
@runtime_call("cudaMemcpy3DAsync")
def memcpy_3d(runtime: Runtime, parameters: Address) -> None:
    # A `cudaMemcpy3DParms` has an array, a position and a pitched pointer for each side.
    *words, width, height, depth, kind = runtime.connection.read_values(parameters, "19Qi")
    sides = []
    for _, x, y, z, address, pitch, _, rows in (words[8:], words[:8]):
        _check_pitch(x + width, pitch, Status.cudaErrorInvalidPitchValue)
        sides.append(_Rows(address + (z * rows + y) * pitch + x, pitch, pitch * rows))
    _copy(runtime, sides[0], sides[1], (width, height, depth), kind)


@runtime_call("cudaMemcpyToSymbol", synchronizes=True)
@runtime_call("cudaMemcpyToSymbolAsync")
def memcpy_to_symbol(
    runtime: Runtime, symbol: Address, source: Address, size: Size, offset: Size, kind: Int
) -> None:
    destination = _symbol_address(runtime, symbol, offset, size)
    _check_kind(kind, (_HOST_TO_DEVICE, _DEVICE_TO_DEVICE, _DEFAULT))
    memcpy(runtime, destination, source, size, kind)


@runtime_call("cudaMemcpyFromSymbol", synchronizes=True)
@runtime_call("cudaMemcpyFromSymbolAsync")
def memcpy_from_symbol(
    runtime: Runtime, destination: Address, symbol: Address, size: Size, offset: Size, kind: Int
) -> None:
    source = _symbol_address(runtime, symbol, offset, size)
    _check_kind(kind, (_DEVICE_TO_HOST, _DEVICE_TO_DEVICE, _DEFAULT))
    memcpy(runtime, destination, source, size, kind)


@runtime_call("cudaMemset", "cudaMemsetAsync")
def memset(runtime: Runtime, destination: Address, value: Int, size: Size) -> None:
    _fill(runtime, _Rows(destination), value, (size, 1, 1))


@runtime_call("cudaMemset2D", "cudaMemset2DAsync")
def memset_2d(
    runtime: Runtime, destination: Address, pitch: Size, value: Int, width: Size, height: Size
) -> None:
    memset_3d(runtime, (destination, pitch, width, height), value, (width, height, 1))


@runtime_call("cudaMemset3D", "cudaMemset3DAsync")
def memset_3d(runtime: Runtime, destination: PitchedPointer, value: Int, extent: Extent) -> None:
    address, pitch, _, rows = destination
    width, height, depth = extent
    if height * depth > 1:
        _check_pitch(width, pitch, Status.cudaErrorInvalidValue)
    _fill(runtime, _Rows(address, pitch, pitch * rows), value, extent)


def _symbol_address(runtime: Runtime, symbol: int, offset: int, size: int) -> int:
    address, variable_size = symbol_range(runtime, symbol)
    if offset + size > variable_size:
        reason = (
            f"the copy ends at byte {offset + size:,}, but the variable has only "
            f"{variable_size:,} bytes"
        )
        raise invalid_value(reason, "out_of_bounds")
    return address + offset


def _check_pitch(width: int, pitch: int, status: Status) -> None:
    if width > pitch:
        reason = f"a row of {width:,} bytes is wider than the pitch of {pitch:,} bytes"
        raise CallFailedError(status, reason)


def _check_kind(kind: int, allowed: tuple[int, ...]) -> None:
    if kind not in allowed:
        name = f"cudaMemcpy{_KIND_NAMES[kind]}" if 0 <= kind < len(_KIND_NAMES) else str(kind)
        reason = f"this call does not accept the copy direction {name}"
        raise CallFailedError(Status.cudaErrorInvalidMemcpyDirection, reason, "invalid_copy")


def _resolve(runtime: Runtime, rows: _Rows, extent: Extent, role: str) -> Pointer:
    """Return what one side of a copy points into, or fail if it is not all valid memory."""
    if not rows.address:
        raise invalid_value(f"its {role} is a null pointer", "invalid_copy")
    pointer = runtime.memory.resolve(rows.address)
    if not pointer:
        was_freed = runtime.memory.was_freed(rows.address)
        problem = "was already freed" if was_freed else "is outside every allocation"
        raise invalid_value(f"its {role} {problem}", "out_of_bounds")
    span = rows.span(extent)
    if pointer.remaining is not None and span > pointer.remaining:
        raise invalid_value(
            f"it accesses {span:,} bytes of the {role}, but the allocation has only "
            f"{pointer.remaining:,} bytes from that pointer onward. Check that the sizes passed "
            "to this call and to the allocation are both in bytes, not elements",
            "out_of_bounds",
        )
    return pointer


def _check_direction(runtime: Runtime, destination: Pointer, source: Pointer, kind: int) -> None:
    """Fail if the kind takes host memory for device memory, and add a note for the reverse."""
    if kind == _DEFAULT:
        return
    right_kind = 2 * (source.kind == "device") + (destination.kind == "device")
    advice = f"Check the order of the arguments, or use cudaMemcpy{_KIND_NAMES[right_kind]}"
    sides = (
        ("destination", destination, kind in (_HOST_TO_DEVICE, _DEVICE_TO_DEVICE)),
        ("source", source, kind in (_DEVICE_TO_HOST, _DEVICE_TO_DEVICE)),
    )
    for role, pointer, said_to_be_on_device in sides:
        if said_to_be_on_device and pointer.kind == "pageable":
            reason = f"its direction is cudaMemcpy{_KIND_NAMES[kind]} but its {role} is host memory"
            raise invalid_value(f"{reason}. {advice}", "invalid_copy")
    for role, pointer, said_to_be_on_device in sides:
        if not said_to_be_on_device and pointer.kind == "device":
            place = runtime.caller()
            runtime.add_note(
                ("direction", place),
                f"The copy{runtime.describe_place(place)} has the direction "
                f"cudaMemcpy{_KIND_NAMES[kind]}, but its {role} is device memory. In CUDA, a copy "
                "with the wrong direction is undefined behaviour. The simulator copied the data "
                f"anyway. {advice}.",
            )


def _pieces(runtime: Runtime, sides: list[_Rows], extent: Extent) -> Iterator[list[int]]:
    """Split a box into contiguous pieces. Yield each piece's size, then its offset in each side."""
    width, height, depth = extent
    if all(side.row_pitch == width for side in sides):
        width *= height
        height = 1
    for z in range(depth):
        for y in range(height):
            for x in range(0, width, _CHUNK_BYTES):
                runtime.check_time()
                offsets = [z * side.slice_pitch + y * side.row_pitch + x for side in sides]
                yield [min(width - x, _CHUNK_BYTES), *offsets]


def _copy(
    runtime: Runtime, destination_rows: _Rows, source_rows: _Rows, extent: Extent, kind: int
) -> None:
    _check_kind(kind, tuple(range(len(_KIND_NAMES))))
    if 0 in extent:
        return
    destination = _resolve(runtime, destination_rows, extent, "destination")
    source = _resolve(runtime, source_rows, extent, "source")
    _check_direction(runtime, destination, source, kind)
    if destination.kind == "pageable":
        runtime.connection.unprotect_all()  # Even an asynchronous copy to such memory waits.
    if source.kind == "device" and destination.kind != "device":
        pieces = _pieces(runtime, [source_rows], extent)
        warn_of_unwritten_memory(runtime, source, pieces)
    for size, destination_offset, source_offset in _pieces(
        runtime, [destination_rows, source_rows], extent
    ):
        if destination.allocation and source.allocation and destination.kind == "device":
            destination.allocation.copy_from(
                destination.offset + destination_offset,
                source.allocation,
                source.offset + source_offset,
                size,
            )
        else:
            _write(
                runtime,
                destination,
                destination_offset,
                _read(runtime, source, source_offset, size),
            )


def _fill(runtime: Runtime, rows: _Rows, value: int, extent: Extent) -> None:
    if 0 in extent:
        return
    destination = _resolve(runtime, rows, extent, "destination")
    if destination.kind == "pageable":
        raise invalid_value("its destination is host memory. Use `memset` to fill host memory")
    if destination.kind != "device":
        runtime.connection.unprotect_all()  # Setting memory that the host can see may wait.
    for size, offset in _pieces(runtime, [rows], extent):
        _write(runtime, destination, offset, np.full(size, value % 256, np.uint8))


def _read(runtime: Runtime, pointer: Pointer, offset: int, size: int) -> np.ndarray:
    if pointer.allocation:
        return pointer.allocation.read(pointer.offset + offset, size)
    return runtime.connection.read(pointer.address + offset, size)


def _write(runtime: Runtime, pointer: Pointer, offset: int, content: np.ndarray) -> None:
    if pointer.allocation:
        pointer.allocation.write(pointer.offset + offset, content)
    else:
        runtime.connection.write(pointer.address + offset, content)
