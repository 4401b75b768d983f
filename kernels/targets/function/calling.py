"""Making checked calls of a function, whose results lie wherever it allocates them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gridstride.kernels.errors import UserFunctionError, first_line
from gridstride.kernels.runtime.device import Device, Enqueue
from gridstride.kernels.targets.function.arguments import Arguments, ArrayView, poison_free_memory
from gridstride.kernels.targets.function.outputs import Outputs
from gridstride.kernels.verify.arrays import CheckedArray
from gridstride.kernels.verify.baseline import Arrays, Baseline
from gridstride.kernels.verify.launch import BoundCall, CheckResult, check_call

_MAX_CALLS = 5  # in one check
_LARGE_BYTES = 2**25  # from here on malloc takes fresh pages, and held results would be a burden
_COMPILING_SECONDS = 0.01  # the timer plans by a check's times, so they must not be a first call's


def reporting_errors(call: Enqueue, device: Device, role: str = "function") -> Any:
    """Make the call. Whatever it raises becomes a UserFunctionError, unless the GPU has faulted.

    `role` is the noun by which the error's message refers to the call.
    """
    try:
        return call()
    except Exception as error:
        device.synchronize()  # which raises if it has faulted
        message = f"The {role} raised {type(error).__name__}: {error_summary(error)}."
        raise UserFunctionError(message) from error


def error_summary(error: BaseException) -> str:
    """Return an error's most useful line. For a Triton compile error, that is the last one."""
    lines = str(error).strip().splitlines()
    if len(lines) > 1 and lines[0].startswith("at "):
        return error_summary(error.__cause__) if error.__cause__ else lines[-1][:300].rstrip(".")
    return first_line(error)


def _element_type(view: ArrayView) -> object:
    """Return a key for the dtype that also tells a complex type from its real parts."""
    return view.dtype, view.words.ndim - len(view.layout.shape)


class ShapesChangedError(UserFunctionError):
    """The baseline's results have other shapes on other inputs, as those of `x[x > 0]` do."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        super().__init__("The shape of the function's result changed between calls.")
        self.shapes = shapes


@dataclass(frozen=True)
class FunctionBaseline(Baseline):
    """A baseline whose results may have a shape of their own on each input set."""

    def record(self, arrays: Arrays) -> list[CheckedArray]:
        try:
            return super().record(arrays)
        except ShapesChangedError as error:
            shapes = error.shapes
            return super().record([self._reshaped(array, shapes) for array in arrays])

    def _reshaped(self, array: CheckedArray, shapes: Mapping[str, tuple[int, ...]]) -> CheckedArray:
        if array.name not in shapes:
            return array
        size = int(np.prod(shapes[array.name])) * array.dtype.size
        values, reference = (self.device.arrays.empty(size, np.uint8) for _ in range(2))
        return replace(array, values=values, reference=reference, shape=shapes[array.name])


class FunctionCaller:
    """Binds calls of a function to its arrays, and checks them."""

    def __init__(self, arguments: Arguments, outputs: Outputs) -> None:
        self._arguments = arguments
        self._device = arguments.device
        self._returned = outputs.returned
        self._views_of = outputs.views_of

    def bind_baseline(self, call: Enqueue, arrays: Arrays) -> BoundCall:
        """Bind a call whose results are taken as right. It raises if their shapes have changed."""

        def collect(result: Any) -> None:
            _, mismatched = self._collect(result, arrays)
            found = {name: view for name, view in mismatched.items() if view}
            if len(found) < len(mismatched) or any(
                v.dtype != self._returned[n].dtype for n, v in found.items()
            ):
                raise UserFunctionError(
                    "The function's result was empty, or its dtype changed between calls."
                )
            if found:
                raise ShapesChangedError({name: view.words.shape for name, view in found.items()})

        return self._arguments.bound(call, arrays, collect)

    def check_once(self, call: Enqueue, arrays: Arrays) -> CheckResult:
        return self._check(call, arrays)[0]

    def check_against_stale_memory(self, call: Enqueue, arrays: Arrays) -> CheckResult:
        """Check a call although freed memory, or a buffer that it keeps, may hold the answer."""
        held: dict[
            int, ArrayView
        ] = {}  # results that missed the poison, so that the next lie elsewhere
        is_large = sum(view.words.nbytes for view in self._returned.values()) > _LARGE_BYTES
        for attempt in range(2 if is_large else _MAX_CALLS):
            poisoned = poison_free_memory([*self._returned.values()])
            result, allocated = self._check(call, arrays)
            unpoisoned = [view for view in allocated if not poisoned.holds(view)]
            reused = [view for view in unpoisoned if view.address in held]
            may_have_compiled = not attempt and result.runnable.host_seconds > _COMPILING_SECONDS
            if result.failure or (unpoisoned == reused and not may_have_compiled):
                break
            held |= {view.address: view for view in unpoisoned}
        for view in () if result.failure else reused:
            result = self._check_reused_buffer(view, call, arrays) or result
        return result

    def _check_reused_buffer(
        self, buffer: ArrayView, call: Enqueue, arrays: Arrays
    ) -> CheckResult | None:
        """Poison a buffer that the call keeps returning, and fail if it rewrites only part of it.

        Zeros are not poisoned, because they may be padding.
        """
        saved = buffer.copy()
        (array,) = (array for array in arrays if array.name == buffer.name)
        words = array.reference.view(buffer.words.dtype)
        poison = (~words * (words != 0)).view(np.uint8)
        try:
            buffer.write(poison)
            result, allocated = self._check(call, arrays)
            is_returned = buffer.address in {view.address for view in allocated}
            is_rewritten = is_returned and buffer.differs_from(poison)
        finally:
            buffer.write(saved)
        is_partly = any(c.array is array and c.differences.unwritten for c in result.wrong)
        return result if is_rewritten and is_partly else None

    def _check(self, call: Enqueue, arrays: Arrays) -> tuple[CheckResult, list[ArrayView]]:
        """Check one call. Also return those of its results that lie in memory of their own."""
        collected: list[ArrayView] = []
        mismatched: dict[str, ArrayView | None] = {}

        def collect(result: Any) -> None:
            matching, others = self._collect(result, arrays)
            collected.extend(matching)
            mismatched.update(others)

        result = check_call(self._device, self._arguments.bound(call, arrays, collect))
        allocated = self._arguments.outside([view for view in collected if view.is_writable])
        collected.clear()  # which `result` would otherwise keep alive
        if not mismatched:
            return result, allocated
        comparisons = [
            replace(found, problem="not comparable") if found.array.name in mismatched else found
            for found in result.comparisons
        ]
        causes = [
            self._describe_mismatched(a, mismatched[a.name]) for a in arrays if a.name in mismatched
        ]
        cause = " ".join(
            [
                *causes,
                "If the difference is intended, cast or reshape the output in the function.",
            ]
        )
        return replace(result, comparisons=comparisons, cause=cause), allocated

    def _collect(
        self, result: Any, arrays: Arrays
    ) -> tuple[list[ArrayView], dict[str, ArrayView | None]]:
        """Copy the results into their arrays. Also return those whose shape or dtype is off."""
        views = {view.name: view for view in self._views_of(result)}
        matching: list[ArrayView] = []
        mismatched: dict[str, ArrayView | None] = {}
        for array in arrays:
            if array.name not in self._returned or array.role != "out":
                continue
            view = views.get(array.name)
            has_dtype = view and _element_type(view) == _element_type(self._returned[array.name])
            if view and has_dtype and view.words.shape == array.shape:
                view.gather(array.values)
                matching.append(view)
            else:
                mismatched[array.name] = view
        return matching, mismatched

    def _describe_mismatched(self, array: CheckedArray, found: ArrayView | None) -> str:
        first = self._returned[array.name].layout
        expected = f"{first.dtype_name} {list(array.shape[: len(first.shape)])}"
        return (
            f"The function's {array.name} is {found.layout if found else 'missing'}, "
            f"but should be {expected}."
        )
