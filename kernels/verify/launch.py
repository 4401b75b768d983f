"""Running one call into poisoned memory, and comparing all of its arrays."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gridstride.kernels.runtime.device import Device, Enqueue, Runnable
from gridstride.kernels.verify.arrays import CheckedArray
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.comparison import ArrayComparison, compare

_MAX_MESSAGES = 4


@dataclass(frozen=True)
class BoundCall:
    """A call that has been given its arguments, with the arrays that it may touch."""

    enqueue: Enqueue
    arrays: Sequence[CheckedArray]
    # Given the call's result, copies its outputs into the arrays' `values` if they lie elsewhere.
    collect: Callable[[Any], object] = lambda result: None
    # Copies these arrays' `values` to where the call reads them, if that is elsewhere.
    scatter: Callable[[Sequence[CheckedArray]], None] = lambda arrays: None
    may_pin: bool = False  # it is not our code, and may ask L2 to hold on to its data


@dataclass(frozen=True)
class CheckResult:
    """The outcome of a checked call. If `failure` is empty, `runnable` may be timed."""

    runnable: Runnable
    comparisons: list[ArrayComparison]
    cause: str = ""  # said before the comparisons' own messages
    advice: str = ""  # said after them

    @property
    def wrong(self) -> list[ArrayComparison]:
        return [comparison for comparison in self.comparisons if comparison.is_wrong]

    @property
    def wrote_out_of_bounds(self) -> bool:
        return any(comparison.differences.guard_bytes for comparison in self.comparisons)

    @property
    def largest_error(self) -> float:
        errors = (comparison.differences.largest_error for comparison in self.comparisons)
        return max(errors, default=0.0)

    @property
    def sufficient_rtol(self) -> float | None:
        """An rtol that would accept the call, if all that is wrong with it is a narrow miss."""
        rtols = [comparison.sufficient_rtol for comparison in self.wrong]
        if self.wrote_out_of_bounds or not all(rtols):
            return None
        return max(filter(None, rtols), default=None)

    @property
    def failure(self) -> str:
        """What is wrong, in full sentences."""
        messages = [text for comparison in self.comparisons for text in comparison.messages]
        return " ".join(filter(None, [self.cause, *messages[:_MAX_MESSAGES], self.advice]))


def launch_once(device: Device, call: BoundCall) -> Runnable:
    """Load the inputs, poison the outputs and make the call. The outputs are left in `values`."""

    def load(arrays: Sequence[CheckedArray]) -> None:
        for array in arrays:
            device.bind_copy(array.initial, array.values)()
        call.scatter(arrays)

    checker = checker_for(device)
    for array in call.arrays:
        checker.poison(array)
    call.scatter([array for array in call.arrays if array.role == "out"])
    load([array for array in call.arrays if array.role != "out"])
    device.synchronize()
    started = time.perf_counter()
    result = call.enqueue()
    host_seconds = time.perf_counter() - started
    device.synchronize()
    seconds = time.perf_counter() - started
    call.collect(result)
    updated = [array for array in call.arrays if array.role in ("both", "scratch")]
    reset = partial(load, updated) if updated else None
    return Runnable(call.enqueue, seconds, host_seconds, reset, call.may_pin)


def check_call(device: Device, call: BoundCall) -> CheckResult:
    """Make the call once and compare its arrays. Any input that it changed is put back."""
    runnable = launch_once(device, call)
    result = CheckResult(runnable, [compare(device, array) for array in call.arrays])
    changed = [comparison.array for comparison in result.wrong if comparison.array.role == "in"]
    for array in changed:
        device.bind_copy(array.initial, array.values)()
    call.scatter(changed)
    return result


@dataclass(frozen=True)
class InputSet:
    """One set of input values, with the references and tolerances that go with it."""

    arrays: list[CheckedArray]
    description: str = ""  # such as "random inputs". It is empty for the user's own values
    advice: str = ""  # for a configuration that is wrong on these values only


def check_on_all(
    input_sets: Sequence[InputSet], check: Callable[[InputSet], CheckResult]
) -> CheckResult:
    """Check a configuration on every input set. The first set holds the user's own values.

    That set is checked last, which leaves its values loaded for timing. A failure on it is the
    one to report, because the user can reproduce it.
    """
    given, *extra = input_sets
    for input_set in extra:
        result = check(input_set)
        if result.failure:
            on_given = check(given)
            if on_given.failure:
                return on_given
            cause = (
                f"The output is correct on the given inputs but wrong on {input_set.description}."
            )
            advice = "" if result.wrote_out_of_bounds else input_set.advice
            return replace(result, cause=f"{cause} {result.cause}".strip(), advice=advice)
    return check(given)
