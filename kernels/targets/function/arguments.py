"""Access to the arrays that a function is given or returns, whatever library they belong to.

The checks work on flat buffers of bytes. An `ArrayView` connects one such buffer to one of those
arrays, and `Arguments` holds the views of all the arrays that a call could change.
"""

import copy
import inspect
import math
import zlib
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, chain, pairwise
from numbers import Number
from typing import Any

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.device import Buffer, Device, Enqueue
from gridstride.kernels.targets.function.libraries import (
    ArrayLibrary,
    dtype_of,
    is_foreign,
    library_of,
)
from gridstride.kernels.targets.function.snapshots import MASK, ArgumentSnapshot, is_masked
from gridstride.kernels.verify.arrays import (
    CheckedArray,
    Guard,
    Role,
    copy_of,
    on_host,
    sample_bytes,
)
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.comparison import count_different
from gridstride.kernels.verify.launch import BoundCall

RESULT = "result"
# A returned list with more numbers than this is compared as one array, not number by number.
_LONGEST_UNPACKED_LIST = 16


class NumberList(np.ndarray):
    """An array made from a returned list of Python numbers, whose precision is not known."""


class ArrayView:
    """One of the user's arrays, as the checks see it.

    `words` is its memory as unsigned integers. An array that is not contiguous, or not on the
    device, is staged: its `values` are a flat copy, which `gather` and `write` keep in step.
    """

    def __init__(self, name: str, value: Any, library: ArrayLibrary, device: Device) -> None:
        self.name = name
        self.value = value
        self._device = device
        self.layout = library.layout(value)
        self.address = library.address(value)
        self.dtype = dtype_of(self.layout)
        self.words = library.words(value)
        is_on_device = isinstance(self.words, device.arrays.ndarray)
        self.is_staged = not (is_on_device and self.words.flags.c_contiguous)
        self.is_writable = not isinstance(self.words, np.ndarray) or self.words.flags.writeable

    @cached_property
    def values(self) -> Buffer:
        """The flat buffer that the checks use: the array's own memory, or a staging copy."""
        return self.copy() if self.is_staged else self.words.reshape(-1).view(np.uint8)

    def copy(self) -> Buffer:
        """Return the array's present contents as a new flat buffer on the device."""
        flat = self._device.arrays.empty(self.words.nbytes, np.uint8)
        self.gather(flat)
        return flat

    def detached(self) -> "ArrayView":
        """Return a view of a copy, which later changes to the array do not affect."""
        snapshot = copy.copy(self)
        snapshot.words = copy_of(self.words)
        return snapshot

    def write(self, flat: Buffer) -> None:
        """Copy a flat buffer into the array."""
        flat = on_host(flat) if isinstance(self.words, np.ndarray) else flat
        self.words[...] = flat.view(self.words.dtype).reshape(self.words.shape)

    def gather(self, into: Buffer) -> None:
        """Copy the array's contents into a flat buffer."""
        shaped = into.view(self.words.dtype).reshape(self.words.shape)
        shaped[...] = self._device.arrays.asarray(self.words)

    def checked_against(
        self, reference: Buffer, role: Role = "out", initial: Buffer = None
    ) -> CheckedArray:
        """Pair this array with the reference that it is to be compared with."""
        return CheckedArray(
            self.name, role, self.dtype, self.values, reference, (), initial, self.words.shape
        )

    def differs_from(self, flat: Buffer) -> bool:
        if self.is_staged:
            self.gather(self.values)
        return bool(count_different(self._device, self.checked_against(flat), self.values, flat))

    @property
    def identity(self) -> object:
        return self.address, self.layout

    @property
    def is_file_backed(self) -> bool:
        """Whether test values written here could outlive a crash, in a file or another process."""
        return self.layout.library.is_file_backed(self.value)

    @property
    def is_float(self) -> bool:
        return bool(self.dtype.c_float)


class AddressRanges:
    """A set of address ranges, which may overlap. Lookups stay fast with thousands of them."""

    def __init__(self, spans: Iterable[range]) -> None:
        ordered = sorted(spans, key=lambda span: span.start)
        self._starts = [span.start for span in ordered]
        self._furthest_ends = [0, *accumulate((span.stop for span in ordered), max)]

    def holds(self, view: ArrayView) -> bool:
        """Whether the view's first element lies in one of the ranges."""
        return view.address < self._furthest_ends[bisect_right(self._starts, view.address)]


def views_in(named: Iterable[tuple[str, Any]], device: Device) -> list[ArrayView]:
    """Return a view of each distinct array among these named values, leaving out empty ones."""
    views: dict[object, ArrayView] = {}
    for name, value in named:
        if (library := library_of(value)) and math.prod(value.shape):
            view = ArrayView(name, value, library, device)
            views.setdefault(view.identity, view)
    return list(views.values())


def poison_free_memory(like: Sequence[ArrayView]) -> AddressRanges:
    """Fill the memory that the allocators would hand out next for arrays like these.

    This allocates such arrays, fills them and frees them, so that a result which is never written
    cannot find the right answer left there. Return the addresses that were filled.
    """
    libraries = {view.layout.library for view in like}
    for library in libraries:
        library.finish_freeing()
    spans = _fill_new_blocks(like)
    for library in libraries:
        library.finish_freeing()
    return AddressRanges(spans)


def _fill_new_blocks(like: Sequence[ArrayView]) -> list[range]:
    """Allocate and fill blocks of these arrays' sizes. They are deleted when this returns."""
    sizes = [view.layout.span[1] for view in like]
    # Make at least two of each, and otherwise stay within 64 MiB and 64 blocks.
    repeats = max(min(2**26 // (sum(sizes) + 1), 64 // (len(like) + 1)), 2)
    blocks = []  # All are held until the end, so that each gets other memory.
    spans = []
    for view, size in [*zip(like, sizes, strict=True)] * repeats:
        library = view.layout.library
        byte = 0xFF if view.is_float else 0xA5  # 0xFF bytes make a NaN.
        block = library.filled(size, byte, view.layout.gpu_index)
        blocks.append(block)
        spans.append(library.layout(block).bytes_of(block))
    return spans


def result_leaves(
    result: Any, is_output: Callable[[str], bool] = lambda _: True
) -> Iterator[tuple[str, Any]]:
    """Yield each part of a function's result with its name, such as `result[0]`.

    Numbers are converted to NumPy arrays, and so are objects such as pandas tables.
    """
    named = dict(ArgumentSnapshot([(RESULT, _pack_number_lists(result))]).named)
    # A mask may be left out when it hides nothing, or be shared with another result.
    for name, value in list(named.items()):
        if is_masked(value):
            named[name + MASK] = np.ma.getmaskarray(value).copy()
    for name, value in named.items():
        if isinstance(value, int | float | complex | np.generic):
            yield name, np.asarray(value)
        elif not is_foreign(value):
            yield name, value
        elif is_output(name):
            yield name, _as_numpy(name, value)


def _pack_number_lists(value: Any, depth: int = 4) -> Any:
    """Replace each long list of numbers in a result with one array, which is faster to compare."""
    is_list = type(value) in (list, tuple)
    if is_list and len(value) > _LONGEST_UNPACKED_LIST:
        is_nested = set(map(type, value)) <= {list, tuple}
        item_types = set(map(type, chain.from_iterable(value) if is_nested else value))
        if len(item_types) == 1 and issubclass(item_types.pop(), Number):
            with suppress(ValueError):  # The rows have different lengths.
                array = np.asarray(value)
                return array.view(NumberList) if array.dtype.kind in "biufc" else value
    if depth and is_list:
        return [_pack_number_lists(item, depth - 1) for item in value]
    if depth and type(value) is dict:
        return {key: _pack_number_lists(item, depth - 1) for key, item in value.items()}
    return value


def _as_numpy(name: str, value: Any) -> np.ndarray:
    with suppress(TypeError, ValueError, RuntimeError):
        if library_of(array := np.asarray(value)):
            return array
    raise InputError(
        f"The function's {name} has the type {type(value).__name__}, so its values cannot be "
        "compared. Return dense arrays of numbers, dates or fixed-width text."
    )


def named_leaves(function: Callable[..., Any], args: Sequence[Any]) -> list[tuple[str, Any]]:
    return snapshot_arguments(function, args).named


def snapshot_arguments(function: Callable[..., Any], args: Sequence[Any]) -> ArgumentSnapshot:
    """Take a snapshot of the arguments, named after the function's parameters where possible."""
    names: list[str] = []
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        names = [
            parameter.name
            for parameter in parameters
            if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        ]
    names += [f"args[{number}]" for number in range(len(names), len(args))]
    return ArgumentSnapshot(zip(names, args, strict=False))


class Arguments:
    """The arrays that a function could change, with what they held at first.

    They may be guarded copies of the caller's `originals`. If `mirrors` is true, new contents are
    written to both, because a function or a reference may read an original through a closure.
    """

    def __init__(
        self,
        named: Iterable[tuple[str, Any]],
        device: Device,
        originals: "Arguments | None" = None,
        guards: Mapping[str, Sequence[Guard]] | None = None,
        mirrors: bool = True,
    ) -> None:
        self.device = device
        self._mirrors = mirrors
        self.guards = guards or {}
        self.views: dict[str, ArrayView] = {}
        self.initial: dict[str, Buffer] = {}
        self.kept_results: list[str] = []
        self._originals: dict[str, ArrayView] = {}
        views = views_in(named, device)
        self.has_read_only_arrays = not all(view.is_writable for view in views)
        for view in views:
            original = originals.views.get(view.name) if originals else None
            if not (originals and original):
                self.add(view)
                continue
            self.views[view.name] = view
            self.initial[view.name] = originals.initial[view.name]
            if original.address != view.address and not original.is_file_backed:
                self._originals[view.name] = original
        self._in_originals = {name: self.initial[name] for name in self._originals}

    def add(self, view: ArrayView) -> None:
        """Start watching an array, unless it is read-only and so cannot change."""
        if view.is_writable:
            self.views[view.name] = view
            self.initial[view.name] = view.copy()

    def keep_results(self, views: Iterable[ArrayView]) -> None:
        """Watch buffers that every call returns as arguments are, in place of any earlier ones."""
        for name in self.kept_results:
            self.views.pop(name).write(self.initial.pop(name))
        views = [view for view in views if view.is_writable]
        self.kept_results = [view.name for view in views]
        for view in views:
            self.add(view)

    def outside(
        self, results: Collection[ArrayView], names: Iterable[str] | None = None
    ) -> list[ArrayView]:
        """Return the results that lie in none of the named arguments, by default all of them."""
        if not results:
            return []
        views = map(self.views.__getitem__, self.views if names is None else names)
        memory = AddressRanges(view.layout.bytes_of(view.value) for view in views)
        return [result for result in results if not memory.holds(result)]

    def changed(self, since: Mapping[str, Buffer]) -> list[str]:
        """Name the arguments whose contents are no longer those in `since`."""
        return [name for name, flat in since.items() if self.views[name].differs_from(flat)]

    def originals_changed(self) -> bool:
        """Whether a call has written to the caller's own arrays, although it was given copies."""
        contents = self._in_originals.items()
        return any(self._originals[name].differs_from(flat) for name, flat in contents)

    def write(self, contents: Mapping[str, Buffer]) -> None:
        for name, flat in contents.items():
            self.views[name].write(flat)
        self._write_originals(contents)

    def reconciled(self, contents: Mapping[str, Buffer]) -> Mapping[str, Buffer]:
        """Return every argument's contents after writing these, if any arguments share memory."""
        if not self._share_memory():
            return contents
        self.write(self.initial)
        self.write(contents)
        reconciled = {name: view.copy() for name, view in self.views.items()}
        self._write_originals(reconciled)
        return reconciled

    def restore(self) -> None:
        """Give every argument its initial contents again."""
        # A GPU copies an array sooner than the host could learn whether the array has changed.
        on_gpu = () if self.device.is_cpu else self.views.values()
        stale = {view.name for view in on_gpu if not view.is_staged}
        others = {name: flat for name, flat in self.initial.items() if name not in stale}
        stale.update(self.changed(others))
        self.write({name: flat for name, flat in self.initial.items() if name in stale})
        self._write_originals(self.initial)

    def checksum(self, name: str) -> int:
        """Hash an argument's initial contents: a sum of all its words, and a CRC of a sample."""
        flat = self.initial[name]
        whole_words = len(flat) // 8 * 8
        sample = sample_bytes(flat).tobytes() + on_host(flat[whole_words:]).tobytes()
        total = checker_for(self.device).checksum(flat[:whole_words], self.views[name].dtype)
        return total ^ zlib.crc32(sample)

    def checked(self, name: str, role: Role, reference: Buffer) -> CheckedArray:
        """Return an argument as the checks take it, with its guards and its initial contents."""
        array = self.views[name].checked_against(reference, role, self.initial[name])
        return replace(array, guards=self.guards.get(name, ()))

    def bound(
        self, enqueue: Enqueue, arrays: Sequence[CheckedArray], collect: Callable[[Any], object]
    ) -> BoundCall:
        """Bind a call to these arrays. `collect` is given what the call returns."""
        given = (array for array in arrays if array.name in self.views)
        staged = {array.name: array for array in given if self.views[array.name].is_staged}

        def scatter(loaded: Sequence[CheckedArray]) -> None:
            for array in loaded:
                if array.name in staged:
                    self.views[array.name].write(array.values)
            inputs = (array for array in loaded if array.role in ("in", "both"))
            self._write_originals({array.name: array.initial for array in inputs})

        def gather(result: Any) -> None:
            for name, array in staged.items():
                self.views[name].gather(array.values)
            collect(result)

        return BoundCall(enqueue, arrays, gather, scatter, may_pin=True)

    def _write_originals(self, contents: Mapping[str, Buffer]) -> None:
        """Mirror these contents into the caller's own arrays, unless they are there already."""
        for name, flat in contents.items():
            if self._mirrors and name in self._originals and self._in_originals[name] is not flat:
                self._originals[name].write(flat)
                self._in_originals[name] = flat

    def _share_memory(self) -> bool:
        """Whether any two arguments overlap, or one overlaps itself as a broadcast array does."""
        views = self.views.values()
        if any(view.layout.span[1] < view.words.nbytes for view in views):
            return True
        spans = sorted(
            (view.layout.bytes_of(view.value) for view in views), key=lambda span: span.start
        )
        return any(earlier.stop > later.start for earlier, later in pairwise(spans))
