"""The verifier: any call is run once into poisoned arrays, and told what it got wrong."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gridstride.kernels.runtime.device import (
    Array,
    Buffer,
    Device,
    Enqueue,
    Mismatch,
    Runnable,
)
from gridstride.kernels.units import counted

_MOST_FAULTS = 4
_ROUNDED_AWAY = 0.01  # the share of changes that another order of operations may lose


@dataclass(frozen=True)
class Bound:
    """A candidate, given its arguments."""

    enqueue: Enqueue
    arrays: Sequence[Array]
    keep: Callable[[Any], object] = lambda _: None  # moves what it returns into those arrays
    may_pin: bool = False
    # Moves what was put in these arrays to where the call will find it.
    place: Callable[[Sequence[Array]], None] = lambda _: None


@dataclass(frozen=True)
class Verified:
    runnable: Runnable
    mismatches: list[tuple[Array, Mismatch]]
    cause: str = ""  # of its being wrong, where that has been established

    @property
    def is_wrong(self) -> bool:
        return any(mismatch.wrong for _, mismatch in self.mismatches)

    @property
    def overran(self) -> bool:
        return any(mismatch.guard_bytes for _, mismatch in self.mismatches)

    @property
    def largest_error(self) -> float:
        return max((mismatch.largest_error for _, mismatch in self.mismatches), default=0.0)

    @property
    def fault(self) -> str:
        faults = [fault for each in self.mismatches for fault in _faults(*each)]
        return " ".join(filter(None, [self.cause, *faults[:_MOST_FAULTS]]))


def verify(device: Device, bound: Bound) -> Verified:
    """Inputs are taken to hold their initial contents, and are left so."""

    def restore(arrays: Sequence[Array]) -> None:
        for each in arrays:
            device.bind_copy(each.initial, each.values)()
        bound.place(arrays)

    for each in bound.arrays:
        device.poison(each)
    bound.place([each for each in bound.arrays if each.role == "out"])
    restore(in_place := [each for each in bound.arrays if each.role in ("both", "scratch")])
    device.synchronize()
    started = time.perf_counter()
    result = bound.enqueue()
    queued = time.perf_counter()
    device.synchronize()
    seconds = time.perf_counter() - started
    bound.keep(result)
    mismatches = [(each, _mismatch(device, each)) for each in bound.arrays]
    restore([each for each, mismatch in mismatches if each.role == "in" and mismatch.wrong])
    reset = partial(restore, in_place) if in_place else None
    runnable = Runnable(bound.enqueue, seconds, queued - started, reset, bound.may_pin)
    return Verified(runnable, mismatches)


def changes(device: Device, array: Array, values: Buffer, beyond: float = 0) -> int:
    """How many of these values differ from the array's initial contents."""
    pair = replace(array, values=values, reference=array.initial, atol=beyond, rtol=0)
    return device.inspect(pair).wrong


def with_due_changes(device: Device, array: Array) -> Array:
    """So that skipping a change that lies within the tolerance is caught."""
    if array.role == "both" and array.dtype.c_float:
        return replace(array, due_changes=changes(device, array, array.reference))
    return array


def share_words(array: Array, wrong: int) -> str:
    return f"{wrong:,} of the {counted(array.elements, 'element')} of {array.name}"


def _mismatch(device: Device, array: Array) -> Mismatch:
    mismatch = device.inspect(array)
    if array.role == "scratch":
        return replace(mismatch, wrong=0, largest_error=0)
    if array.due_changes and not mismatch.wrong:
        skipped = array.due_changes - changes(device, array, array.values)
        if skipped > _ROUNDED_AWAY * array.due_changes:
            return replace(mismatch, wrong=skipped, skipped=True)
    return mismatch


def _faults(array: Array, mismatch: Mismatch) -> Iterator[str]:
    if mismatch.guard_bytes:
        written = counted(mismatch.guard_bytes, "byte")
        yield f"It wrote {written} just outside {array.name}: test each index against the length."
    if not mismatch.wrong or mismatch.uncompared:
        return
    share = share_words(array, mismatch.wrong)
    if array.role == "in":
        yield f"It changed {share}, which is an input. Make it an output too, if that is meant."
    elif mismatch.skipped:
        yield f"It left {share} as they were, where a small change was due."
    else:
        allowed = f" beyond atol {array.atol:.2g} and rtol {array.rtol:g}"
        by = f", by up to {mismatch.largest_error:.2g}" if mismatch.largest_error else ""
        by_chance = 4 * mismatch.wrong / 256**array.dtype.size  # a wrong byte can match its poison
        never = (
            f"; {mismatch.unwritten:,} were never written" if mismatch.unwritten > by_chance else ""
        )
        yield (
            f"It differs from {array.against}{allowed if array.atol or array.rtol else ''} in "
            f"{share}{by}, first at index {mismatch.first_wrong:,}{never}."
        )
