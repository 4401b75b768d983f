"""The caller's reference function: running it, and pairing its arrays with the outputs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from gridstride.kernels.errors import InputError, UserFunctionError, first_line
from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.runtime.device import Buffer, Device, Enqueue
from gridstride.kernels.runtime.threads import parallel_map
from gridstride.kernels.targets.function.arguments import (
    Arguments,
    ArrayView,
    result_leaves,
    views_in,
)
from gridstride.kernels.targets.function.calling import ShapesChangedError, reporting_errors
from gridstride.kernels.targets.function.outputs import CopiesBypassedError
from gridstride.kernels.targets.function.snapshots import MASK
from gridstride.kernels.units import count_noun
from gridstride.kernels.verify.arrays import CheckedArray, on_host
from gridstride.kernels.verify.baseline import Arrays
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.comparison import compare
from gridstride.kernels.verify.launch import BoundCall
from gridstride.kernels.verify.tolerance import UserTolerance, coarsest, tolerance_for

_CAST_AT_ONCE = 2**19


class Pairing:
    """Which of the reference's arrays stands for which output of one configuration."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = {array.name: array for array in arrays}  # with the reference's values
        self.sources: dict[str, str] = {}  # the reference's name for each paired output
        self.agrees = True  # the configuration's own outputs match

    @property
    def unpaired(self) -> list[CheckedArray]:
        outputs = (array for array in self.arrays.values() if array.is_output)
        return [array for array in outputs if array.name not in self.sources]


class Reference:
    """A function that returns the right outputs, or writes them into the arguments."""

    def __init__(
        self,
        call: Enqueue,
        arguments: Arguments,
        watch: Callable[[], AbstractContextManager[object]],
    ) -> None:
        """Run it once on the given inputs. Raises InputError if it gives nothing."""
        self._call = call
        self._arguments = arguments
        self._device = arguments.device
        self._watch = watch
        try:
            result = call()
        except Exception as error:
            raise InputError(
                f"The reference function raised {type(error).__name__}: {first_line(error)}. "
                "gridstride calls it with the same arguments as the function under test, but "
                "without the knobs."
            ) from error
        if arguments.originals_changed():
            raise CopiesBypassedError
        views = views_in(result_leaves(result), self._device)
        self._works_in_place = not views
        views = views or [arguments.views[name] for name in arguments.changed(arguments.initial)]
        if not views:
            raise InputError(
                "The reference function returns no array and changes none of its arguments, so "
                "there is no expected output. Make the reference return its output, even if it "
                "computes that output in place."
            )
        self._on_given = {view.name: view.detached() for view in views}
        arguments.restore()

    @property
    def output_count(self) -> int:
        return sum(not name.endswith(MASK) for name in self._on_given)

    def pair_with(self, arrays: Arrays, user: UserTolerance) -> Pairing:
        """Pair each of its arrays with the first output of that size that it agrees with.

        If none agrees, the first of that size is taken. Raises InputError if none fits.
        """
        pairing = Pairing(arrays)
        has_masks = any(array.name.endswith(MASK) for array in pairing.unpaired)
        for expected in self._on_given.values():
            if expected.name.endswith(MASK) and not has_masks:
                continue
            first = match = None
            for output in self._fitting(expected, pairing.unpaired):
                if (held := self._with_expected_values(output, expected, user)) is None:
                    continue
                first = first or held
                if not compare(
                    self._device, replace(held, values=output.reference, guards=())
                ).is_wrong:
                    match = held
                    break
            if not (chosen := match or first):
                name = self._fitting(expected, pairing.unpaired)[0].name
                raise InputError(
                    f"The reference function's result ({expected.layout}) has values that do not "
                    f"fit the dtype of the output `{name}`. Use a wider dtype for `{name}`. If "
                    "rounding or wraparound is intended, make the reference cast its result to the "
                    f"dtype of `{name}`."
                )
            pairing.arrays[chosen.name] = chosen
            pairing.sources[chosen.name] = expected.name
            pairing.agrees &= match is not None
        return pairing

    def bind(self, pairing: Pairing, baseline: BoundCall) -> BoundCall:
        """Bind the reference in the baseline's place. That still supplies any unpaired outputs."""
        arguments = self._arguments
        needs_baseline = bool(pairing.unpaired)
        contents = {a.name: a.initial for a in baseline.arrays if a.name in arguments.views}

        def enqueue() -> tuple[dict[str, ArrayView], Any]:
            arguments.write(contents)  # it is not given poison, since it may read any argument
            results = self._results()
            arguments.write(contents)
            return results, baseline.enqueue() if needs_baseline else None

        def collect(returned: tuple[dict[str, ArrayView], Any]) -> None:
            results, baseline_result = returned
            if needs_baseline:
                baseline.collect(baseline_result)
            paired = [array for array in baseline.arrays if array.name in pairing.sources]
            self._collect(results, paired, pairing.sources)

        return replace(baseline, enqueue=enqueue, collect=collect)

    def _results(self) -> dict[str, ArrayView]:
        """Call the reference. Results that lie in an argument are copied, as it will be reset."""
        with self._watch():
            result = reporting_errors(self._call, self._device, "reference")
            self._device.synchronize()
        views = views_in(result_leaves(result), self._device)
        if self._works_in_place:
            views = [self._arguments.views[name] for name in self._on_given]
        own = {view.name for view in self._arguments.outside(views)}
        return {view.name: view if view.name in own else view.detached() for view in views}

    def _collect(
        self,
        results: Mapping[str, ArrayView],
        paired: Sequence[CheckedArray],
        sources: Mapping[str, str],
    ) -> None:
        """Copy the reference's results into the outputs that they are paired with."""
        if any(sources[array.name] not in results for array in paired):
            raise UserFunctionError("The result was empty.")
        pairs = [(array, results[sources[array.name]]) for array in paired]
        resized = {a.name: view.words.shape for a, view in pairs if view.words.size != a.elements}
        if resized:
            is_argument = any(name in self._arguments.views for name in resized)
            raise (
                UserFunctionError("The size of the result changed.")
                if is_argument
                else ShapesChangedError(resized)
            )
        for array, view in pairs:
            if (values := _cast(self._device, view, array.dtype)) is None:
                raise UserFunctionError(
                    f"The reference's values do not fit the dtype of {array.name}."
                )
            array.values[:] = values

    def _fitting(self, expected: ArrayView, outputs: Sequence[CheckedArray]) -> list[CheckedArray]:
        """Return the outputs with as many elements as `expected`. Raises InputError if none has."""
        if fitting := [output for output in outputs if output.elements == expected.words.size]:
            return fitting
        found = ", ".join(f"{a.name} with {count_noun(a.elements, 'element')}" for a in outputs)
        raise InputError(
            f"The reference function returned an array ({expected.layout}) whose number of "
            "elements matches no output of the function under test. Outputs that still need a "
            f"reference array: {found or 'none'}. Make the reference return one array for each "
            "output, in order."
        )

    def _with_expected_values(
        self, output: CheckedArray, expected: ArrayView, user: UserTolerance
    ) -> CheckedArray | None:
        """Return the output with the reference's values, or None if its dtype cannot hold them."""
        if (values := _cast(self._device, expected, output.dtype)) is None:
            return None
        precision = coarsest([output.precision or output.dtype, expected.dtype])
        held = replace(
            output,
            reference=values,
            reference_name="the reference",
            precision=precision,
            expected_updates=0,
        )
        return replace(held, tolerance=tolerance_for(self._device, held, user))


def _cast(device: Device, view: ArrayView, dtype: DType) -> Buffer | None:
    """Copy an array as flat bytes of a dtype, unless that overflows or drops a fraction."""
    if view.dtype == dtype:
        return view.copy()
    if not (view.is_float and dtype.c_float):
        values = _cast_on_host(on_host(view.copy()).view(view.dtype.numpy), dtype)
        return None if values is None else device.arrays.asarray(values.view(np.uint8))
    checker = checker_for(device)
    source = view.copy()
    target = device.arrays.empty(view.words.size * dtype.size, np.uint8)
    checker.convert(source, view.dtype, target, dtype)
    count = checker.count_non_finite
    _, infinities = count(target, dtype)
    return None if infinities and infinities > count(source, view.dtype)[1] else target


def _cast_on_host(exact: np.ndarray, dtype: DType) -> np.ndarray | None:
    """Convert values to a dtype, or return None if one would overflow or lose its fraction."""
    values = np.empty(len(exact), dtype.numpy)

    def loses_values(start: int) -> bool:
        given, made = (array[start : start + _CAST_AT_ONCE] for array in (exact, values))
        with np.errstate(all="ignore"):
            made[:] = given
            lost = np.isfinite(given) & ~np.isfinite(made) if dtype.c_float else made != given
        return bool(lost.any())

    is_lossy = any(parallel_map(loses_values, range(0, len(exact), _CAST_AT_ONCE)))
    return None if is_lossy else values
