"""Copies of a function's arrays between guard regions, so that stray writes are seen and harmless.

A copy has its original's dtype, shape, strides and alignment, because kernels are chosen by them.
Arrays that share memory share it in their copies too. The gaps in a strided array are guards.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridstride.kernels.planning.call import MAX_ALIGNMENT
from gridstride.kernels.runtime.device import Buffer, Device
from gridstride.kernels.runtime.memory import aligned_bytes
from gridstride.kernels.targets.function.arguments import (
    Arguments,
    ArrayView,
    snapshot_arguments,
    views_in,
)
from gridstride.kernels.targets.function.libraries import (
    Layout,
    Torch,
    dtype_of,
    is_records,
    library_of,
)
from gridstride.kernels.targets.function.snapshots import MASK, ArgumentSnapshot, substitute
from gridstride.kernels.targets.function.write_watch import WatchedMemory, watched_memory
from gridstride.kernels.units import ceil_div
from gridstride.kernels.verify.arrays import Guard, guard_byte

_SHORTEST_GUARD = 2**12
_USUAL_GUARD = 2**16
# Unused memory around all the copies, so that a long overrun does not reach the references.
_MARGIN = 2**20
_LARGEST_MARGIN = 2**30


@dataclass(frozen=True)
class CallInputs:
    """What a function is called with while it is tuned."""

    args: Sequence[Any]
    snapshot: ArgumentSnapshot
    arguments: Arguments
    watched: WatchedMemory | None = None  # where the integer arrays lie, if that is on the host


@dataclass
class _Region:
    """A stretch of the caller's memory, with all the arrays that lie in it."""

    span: range
    arrays: list[tuple[str, Any]]
    is_movable: bool

    @property
    def guard_bytes(self) -> int:
        """Reach at least to the next row, where a write one row too far would land."""
        strides = (stride for _, array in self.arrays for stride in _layout(array).strides)
        wanted = max([_USUAL_GUARD, *map(abs, strides)])
        return _rounded_up(max(min(wanted, len(self.span)), _SHORTEST_GUARD))

    @property
    def start_in_copy(self) -> int:
        return self.guard_bytes + self.span.start % MAX_ALIGNMENT

    @property
    def copy_bytes(self) -> int:
        return _rounded_up(self.start_in_copy + len(self.span) + self.guard_bytes)


@contextmanager
def guarded_copies(
    function: Callable[..., Any], originals: CallInputs, leaves_originals: bool
) -> Iterator[CallInputs]:
    """Replace the arrays in the arguments with guarded copies while the block runs.

    A function may also reach an array through a closure. So a PyTorch tensor normally stays the
    same object and is given other memory, and test values are written to the originals too. With
    `leaves_originals`, other threads can go on using the originals instead.
    """
    device = originals.arguments.device
    named = originals.snapshot.named
    regions = [region for region in _regions(named, device) if region.is_movable]
    integer_regions = [region for region in regions if device.is_cpu and _holds_integers(region)]
    watched = watched_memory(_arena_bytes(integer_regions)) if integer_regions else None
    in_watched = set(map(id, integer_regions if watched else ()))
    other_regions = [region for region in regions if id(region) not in in_watched]
    memories = _carve(_allocate(device, _arena_bytes(other_regions)), other_regions)
    if watched:
        memories |= _carve(watched.memory, integer_regions)

    copies: dict[int, Any] = {}
    writable: dict[int, Any] = {}  # for each read-only copy, the same memory as the checks see it
    guards: dict[str, list[Guard]] = {}
    with ExitStack() as undo:
        for number, region in enumerate(regions):
            memory = memories[id(region)]
            name, region_guards = _fill(region, memory, guard_byte(number), device)
            guards[name] = region_guards
            for _, array in region.arrays:
                if Torch().holds(array) and (array.requires_grad or not leaves_originals):
                    _move_tensor(array, region, memory, undo)
                    continue
                copy = copies[id(array)] = _array_in_copy(array, region, memory)
                if isinstance(array, np.ndarray) and not array.flags.writeable:
                    writable[id(copy)] = copy.view()
                    copy.flags.writeable = False
        copied_args = substitute(tuple(originals.args), copies, undo)
        snapshot = snapshot_arguments(function, copied_args)
        undo.callback(snapshot.restore)
        leaves = [(name, writable.get(id(value), value)) for name, value in snapshot.named]
        arguments = Arguments(leaves, device, originals.arguments, guards, not leaves_originals)
        undo.callback(arguments.keep_results, ())
        yield CallInputs(copied_args, snapshot, arguments, watched)


def _regions(named: Sequence[tuple[str, Any]], device: Device) -> list[_Region]:
    """Group the arrays whose memory overlaps. A group is copied only if all of it can be."""
    arrays: dict[int, tuple[str, Any]] = {}
    for name, value in named:
        if library_of(value):
            arrays.setdefault(id(value), (name, value))  # an array goes by the first of its names
    regions: list[_Region] = []
    spans = ((_layout(array).bytes_of(array), name, array) for name, array in arrays.values())
    for span, name, array in sorted(spans, key=lambda entry: entry[0].start):
        if not span:
            continue
        layout = _layout(array)
        is_here = (layout.gpu_index is None) == device.is_cpu
        is_movable = is_here and layout.library.can_relocate(array) and not _is_part(name, array)
        if regions and span.start < regions[-1].span.stop:
            last = regions[-1]
            last.span = range(last.span.start, max(last.span.stop, span.stop))
            last.arrays.append((name, array))
            last.is_movable &= is_movable
        else:
            regions.append(_Region(span, [(name, array)], is_movable))
    return regions


def _is_part(name: str, array: Any) -> bool:
    """Whether it is a mask or a field of records, which its owner would go on using."""
    return name.endswith(MASK) or is_records(getattr(array, "base", None))


def _holds_integers(region: _Region) -> bool:
    return any(not dtype_of(_layout(array)).c_float for _, array in region.arrays)


def _fill(region: _Region, memory: Buffer, byte: int, device: Device) -> tuple[str, list[Guard]]:
    """Copy a region's arrays into `memory`. Return its guards, and the array that they go with."""
    views = views_in(region.arrays, device)
    memory.fill(byte)
    for view in views:
        _view_in(memory, view, region, device).words[...] = view.words
    if len(views) == 1 and _is_dense(views[0].layout):
        start = region.start_in_copy
        end = region.start_in_copy + len(region.span)
        return views[0].name, [Guard(memory[:start], byte), Guard(memory[end:], byte)]
    mask = _allocate(device, len(memory))
    mask.fill(1)
    for view in views:
        _view_in(mask, view, region, device).words[...] = 0
    return views[0].name, [Guard(memory, byte, mask)]


def _is_dense(layout: Layout) -> bool:
    """Whether its elements fill its span, in any order of the axes."""
    expected = layout.dtype.itemsize
    for stride, length in sorted(zip(map(abs, layout.strides), layout.shape, strict=True)):
        if length > 1 and stride not in (0, expected):
            return False
        expected *= length if stride else 1
    return True


def _view_in(memory: Buffer, view: ArrayView, region: _Region, device: Device) -> ArrayView:
    return ArrayView(
        view.name, _array_in_copy(view.value, region, memory), view.layout.library, device
    )


def _array_in_copy(array: Any, region: _Region, memory: Buffer) -> Any:
    layout = _layout(array)
    offset = region.start_in_copy + layout.library.address(array) - region.span.start
    return layout.library.placed_in(memory, offset, layout)


def _move_tensor(tensor: Any, region: _Region, memory: Buffer, undo: ExitStack) -> None:
    original = tensor.detach()
    with Torch().module.inference_mode(tensor.is_inference()):
        tensor.data = _array_in_copy(tensor, region, memory)
    undo.callback(setattr, tensor, "data", original)


def _layout(array: Any) -> Layout:
    library = library_of(array)
    assert library
    return library.layout(array)


def _arena_bytes(regions: Sequence[_Region]) -> int:
    return 2 * _margin_bytes(regions) + sum(region.copy_bytes for region in regions)


def _margin_bytes(regions: Sequence[_Region]) -> int:
    """Leave room for a kernel that uses a view as a pointer into the rest of its tensor."""
    beyond_views = (
        array.untyped_storage().nbytes() - len(region.span)
        for region in regions
        for _, array in region.arrays
        if Torch().holds(array)
    )
    return _rounded_up(min(max([_MARGIN, *beyond_views]), _LARGEST_MARGIN))


def _carve(arena: Buffer, regions: Sequence[_Region]) -> dict[int, Buffer]:
    """Give each region its part of the arena, by the region's id."""
    memories = {}
    start = _margin_bytes(regions)
    if start > _MARGIN:
        arena.fill(0)  # Whatever is read from there is then a valid index.
    for region in regions:
        memories[id(region)] = arena[start : start + region.copy_bytes]
        start += region.copy_bytes
    return memories


def _allocate(device: Device, size: int) -> Buffer:
    return aligned_bytes(size) if device.is_cpu else device.arrays.empty(size, np.uint8)


def _rounded_up(size: int) -> int:
    return ceil_div(size, MAX_ALIGNMENT) * MAX_ALIGNMENT
