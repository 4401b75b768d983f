"""The arrays that a function is given or returns, where the checks can reach them."""

import copy
import inspect
import math
import zlib
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, chain
from numbers import Number
from typing import Any

import numpy as np

from gridstride.kernels.custom.function.holdings import MASK, Holdings, is_masked
from gridstride.kernels.custom.function.libraries import Library, dtype_of, is_foreign, library_of
from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.checking import Bound
from gridstride.kernels.runtime.device import Array, Buffer, Device, Enqueue, Role
from gridstride.kernels.runtime.tolerance import on_host, sampled

RESULT = "result"
_MOST_APART = 16  # items of a list of like numbers. A longer one is compared as one array


class Numbers(np.ndarray):
    """A list of them, as one array."""


class View:
    """One array. The checks take flat bytes, so any other layout goes through a copy."""

    def __init__(self, name: str, value: Any, library: Library, device: Device) -> None:
        self.name, self.value, self._device = name, value, device
        self.layout, self.address = library.layout(value), library.address(value)
        self.dtype, self.words = dtype_of(self.layout), library.words(value)
        is_here = isinstance(self.words, device.arrays.ndarray)
        self.is_staged = not (is_here and self.words.flags.c_contiguous)
        self.is_writable = not isinstance(self.words, np.ndarray) or self.words.flags.writeable

    @cached_property
    def values(self) -> Buffer:
        return self.copy() if self.is_staged else self.words.reshape(-1).view(np.uint8)

    def copy(self) -> Buffer:
        self.gather(flat := self._device.arrays.empty(self.words.nbytes, np.uint8))
        return flat

    def detached(self) -> "View":
        """With its values as they are now, whatever becomes of the array."""
        twin = copy.copy(self)
        twin.words = copied(self.words)
        return twin

    def write(self, flat: Buffer) -> None:
        flat = on_host(flat) if isinstance(self.words, np.ndarray) else flat
        self.words[...] = flat.view(self.words.dtype).reshape(self.words.shape)

    def gather(self, into: Buffer) -> None:
        into.view(self.words.dtype).reshape(self.words.shape)[...] = self._device.arrays.asarray(
            self.words
        )

    def against(self, reference: Buffer, role: Role = "out", initial: Buffer = None) -> Array:
        return Array(self.name, role, self.dtype, self.values, reference, (), initial=initial)

    def differs_from(self, flat: Buffer) -> bool:
        if self.is_staged:
            self.gather(self.values)
        return bool(self._device.inspect(self.against(flat)).wrong)

    def is_like(self, other: "View") -> bool:
        ours, theirs = ((x.layout.shape, x.words.shape, x.dtype) for x in (self, other))
        return ours == theirs

    @property
    def identity(self) -> object:
        return self.address, self.layout

    @property
    def is_float(self) -> bool:
        return bool(self.dtype.c_float)


class Memory:
    """Ranges of addresses, which may overlap. A call can have thousands of arrays."""

    def __init__(self, spans: Iterable[range]) -> None:
        ordered = sorted(spans, key=lambda each: each.start)
        self._starts = [each.start for each in ordered]
        self._reaches = [0, *accumulate((each.stop for each in ordered), max)]

    def holds(self, view: View) -> bool:
        return view.address < self._reaches[bisect_right(self._starts, view.address)]


def views_in(named: Iterable[tuple[str, Any]], device: Device) -> list[View]:
    """Each array once, however often it is given. An empty one has nothing to check."""
    views: dict[object, View] = {}
    for name, value in named:
        if (library := library_of(value)) and math.prod(value.shape):
            view = View(name, value, library, device)
            views.setdefault(view.identity, view)
    return list(views.values())


def poison_free_memory(like: Sequence[View]) -> Memory:
    """Whatever their allocators would hand out next for such arrays. Returns where that is."""
    sizes = [each.layout.span[1] for each in like]
    times = max(min(2**26 // (sum(sizes) + 1), 64 // (len(like) + 1)), 2)
    made, spans = [], []
    for view, size in [*zip(like, sizes, strict=True)] * times:
        library, byte = view.layout.library, 0xFF if view.is_float else 0xA5
        made.append(block := library.filled(size, byte, view.layout.card))
        spans.append(library.layout(block).bytes_of(block))
    return Memory(spans)


def result_leaves(
    result: Any, is_output: Callable[[str], bool] = lambda _: True
) -> Iterator[tuple[str, Any]]:
    """A number that is returned counts as an array, and so does whatever NumPy can read as one."""
    named = dict(Holdings([(RESULT, _packed(result))]).named)
    # A mask may be left out when it hides nothing, or be shared with another result.
    named |= {k + MASK: np.ma.getmaskarray(x).copy() for k, x in named.items() if is_masked(x)}
    for name, value in named.items():
        if isinstance(value, int | float | complex | np.generic):
            yield name, np.asarray(value)
        elif not is_foreign(value):
            yield name, value
        elif is_output(name):
            yield name, _as_numpy(name, value)


def _packed(value: Any, depth: int = 4) -> Any:
    if type(value) in (list, tuple) and value[_MOST_APART:]:
        items = chain.from_iterable(value) if {*map(type, value)} <= {list, tuple} else value
        kinds = {*map(type, items)}
        with suppress(ValueError):  # it is ragged
            if len(kinds) == 1 and issubclass(kinds.pop(), Number):
                array = np.asarray(value)
                return array.view(Numbers) if array.dtype.kind in "biufc" else value
    if depth and type(value) in (list, tuple):
        return [_packed(each, depth - 1) for each in value]
    if depth and type(value) is dict:
        return {key: _packed(each, depth - 1) for key, each in value.items()}
    return value


def _as_numpy(name: str, value: Any) -> np.ndarray:
    with suppress(TypeError, ValueError, RuntimeError):
        if library_of(array := np.asarray(value)):
            return array
    raise InputError(
        f"Its {name} is a {type(value).__name__} whose values cannot be compared. Return dense "
        "arrays of numbers, dates or fixed-width text."
    )


def named_leaves(function: Callable[..., Any], args: Sequence[Any]) -> list[tuple[str, Any]]:
    return holdings_of(function, args).named


def holdings_of(function: Callable[..., Any], args: Sequence[Any]) -> Holdings:
    """Under the names of the function's parameters, as far as it has them."""
    names: list[str] = []
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names += [f"args[{number}]" for number in range(len(names), len(args))]
    return Holdings(zip(names, args, strict=False))


class Arguments:
    """Those that a function could change, with what they held at first."""

    def __init__(self, named: Iterable[tuple[str, Any]], device: Device) -> None:
        self.device = device
        self.views: dict[str, View] = {}
        self.initial: dict[str, Buffer] = {}
        for view in views_in(named, device):
            self.add(view)

    def add(self, view: View) -> None:
        if view.is_writable:
            self.views[view.name], self.initial[view.name] = view, view.copy()

    def outside(self, results: Collection[View], names: Iterable[str] | None = None) -> list[View]:
        """Those that lie in none of them."""
        if not results:
            return []
        views = map(self.views.__getitem__, self.views if names is None else names)
        memory = Memory(each.layout.bytes_of(each.value) for each in views)
        return [each for each in results if not memory.holds(each)]

    def changed(self, since: Mapping[str, Buffer]) -> list[str]:
        return [name for name, flat in since.items() if self.views[name].differs_from(flat)]

    def write(self, contents: Mapping[str, Buffer]) -> None:
        for name, flat in contents.items():
            self.views[name].write(flat)

    def restore(self) -> None:
        self.write({name: self.initial[name] for name in self.changed(self.initial)})

    def checksum(self, name: str) -> int:
        flat, whole = self.initial[name], len(self.initial[name]) // 8 * 8
        some = sampled(flat).tobytes() + on_host(flat[whole:]).tobytes()
        return self.device.add_up(flat[:whole], self.views[name].dtype) ^ zlib.crc32(some)

    def bound(
        self, enqueue: Enqueue, arrays: Sequence[Array], keep: Callable[[Any], object]
    ) -> Bound:
        """`keep` is for what the call returns."""
        pairs = ((self.views.get(each.name), each) for each in arrays)
        staged = [(view, each) for view, each in pairs if view and view.is_staged]

        def place(placed: Sequence[Array]) -> None:
            names = {each.name for each in placed}
            for view, each in staged:
                if each.name in names:
                    view.write(each.values)

        def gather(result: Any) -> None:
            for view, each in staged:
                view.gather(each.values)
            keep(result)

        return Bound(enqueue, arrays, gather, may_pin=True, place=place)


def copied(array: Buffer) -> Buffer:
    """CuPy compiles a kernel for its own `copy`, and none for this."""
    (twin := np.empty_like(array, order="C"))[...] = array
    return twin


def shifted(flat: Buffer, view: View, places: int = 1) -> Buffer:
    """Other values that are as safe to run on: indices stay in range, and offsets in order."""
    moved, step = copied(flat), places * view.dtype.size
    if step < len(flat):
        moved[:-step] = flat[step:]
    return moved
