"""Comparing one array with its reference, and describing what is wrong with it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gridstride.kernels.runtime.device import Buffer, Device
from gridstride.kernels.units import count_noun
from gridstride.kernels.verify.arrays import CheckedArray, Tolerance
from gridstride.kernels.verify.checker import Differences
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.tolerance import MIN_AVERAGED

Problem = Literal["elements", "window", "column", "gain", "offset", "not updated", "not comparable"]

# Another order of operations may round away this share of the updates to an array.
_UPDATES_ROUNDED_AWAY = 0.01
# A miss is narrow if this rtol would accept it, or twice the present one. TF32 needs 3e-3.
_NARROW_RTOL = 1e-2


@dataclass(frozen=True)
class ArrayComparison:
    """The outcome of comparing one array with its reference."""

    array: CheckedArray
    differences: Differences
    problem: Problem | None = None

    @property
    def is_wrong(self) -> bool:
        return self.problem is not None

    @property
    def is_only_unwritten(self) -> bool:
        """Whether the only wrong elements are those that still hold the poison."""
        return self.problem == "elements" and self.differences.unwritten == self.differences.wrong

    @property
    def is_numerical(self) -> bool:
        """Whether the relative errors explain what is wrong, unlike a NaN or a missing write."""
        tolerance = self.array.tolerance
        differences = self.differences
        if not tolerance.scale or self.problem in (None, "not updated", "not comparable"):
            return False
        # An infinity is wrong without adding to the relative errors.
        is_explained = (
            not differences.wrong or differences.largest_relative_error > 2 * tolerance.rtol
        )
        return is_explained and not differences.unwritten and not differences.nans

    @property
    def share_of_tolerance(self) -> float:
        """The factor by which the relative limits could change and just accept the errors."""
        tolerance = self.array.tolerance
        differences = self.differences
        if not tolerance.scale:
            return 0.0
        return max(
            differences.largest_relative_error / (2 * tolerance.rtol),
            differences.worst_window_error / tolerance.group_rtol,
            _bias(self.array, differences) / tolerance.bias_rtol,
            2.0 if self.problem == "column" else 0.0,
        )

    @property
    def sufficient_rtol(self) -> float | None:
        """An rtol that would accept this output, if it missed the tolerance only narrowly."""
        differences = self.differences
        needed = max(differences.largest_relative_error / 2, differences.worst_window_error)
        if self.problem == "column":
            needed = differences.largest_relative_error
        is_narrow = needed <= max(_NARROW_RTOL, 2 * self.array.tolerance.rtol)
        return float(f"{2 * needed:.1g}") if self.is_numerical and is_narrow else None

    @property
    def messages(self) -> list[str]:
        """A sentence for each thing that is wrong."""
        messages = []
        if written := self.differences.guard_bytes:
            messages.append(
                f"The call wrote {count_noun(written, 'byte')} just outside {self.array.name}. "
                "Check each index against the array's bounds."
            )
        if self.problem and self.problem != "not comparable":
            messages.append(_describe(self.problem, self.array, self.differences))
        return messages


def compare(device: Device, array: CheckedArray) -> ArrayComparison:
    """Compare an array's values with its reference, and inspect its guards."""
    if array.role == "scratch":
        guards_only = replace(array, values=array.values[:0], reference=array.reference[:0])
        return ArrayComparison(array, checker_for(device).differences(guards_only))
    differences = checker_for(device).differences(array)
    problem = _problem_in(array, differences)
    if array.expected_updates and not problem:
        missed = array.expected_updates - count_updates(device, array, array.values)
        if missed > _UPDATES_ROUNDED_AWAY * array.expected_updates:
            return ArrayComparison(array, replace(differences, wrong=missed), "not updated")
    return ArrayComparison(array, differences, problem)


def wrote_outside(device: Device, array: CheckedArray) -> bool:
    """Whether a call changed the guards around this array. Its values are not compared."""
    return bool(compare(device, replace(array, role="scratch")).differences.guard_bytes)


def count_different(device: Device, array: CheckedArray, first: Buffer, second: Buffer) -> int:
    """Count the elements whose bits differ between two buffers of this array's dtype."""
    if len(first) != len(second):
        return max(len(first), len(second)) // array.dtype.size
    pair = replace(array, values=first, reference=second, guards=(), tolerance=Tolerance())
    return checker_for(device).differences(pair).wrong


def count_updates(device: Device, array: CheckedArray, values: Buffer) -> int:
    """Count the elements in which `values` differs from the array's initial contents."""
    return count_different(device, array, values, array.initial)


def share_of_elements(array: CheckedArray, count: int) -> str:
    return f"{count:,} of the {count_noun(array.elements, 'element')} of {array.name}"


def _problem_in(array: CheckedArray, differences: Differences) -> Problem | None:
    """Return the first limit that an array's differences exceed, or None if it is correct."""
    tolerance = array.tolerance
    if differences.wrong:
        return "elements"
    if not tolerance.scale:
        return None
    if _bias(array, differences) > tolerance.bias_rtol:
        return "gain" if abs(differences.gain_error) >= abs(differences.offset_error) else "offset"
    if differences.worst_window_error > tolerance.group_rtol:
        return "window"
    rows = array.elements // tolerance.scale.columns
    if rows >= MIN_AVERAGED and differences.worst_column_count > rows / 2:
        return "column"
    return None


def _bias(array: CheckedArray, differences: Differences) -> float:
    """The larger of the two mean errors, if the array is long enough for chance to cancel."""
    if array.elements < MIN_AVERAGED**2:
        return 0.0
    return max(abs(differences.gain_error), abs(differences.offset_error))


def _describe(problem: Problem, array: CheckedArray, differences: Differences) -> str:
    """Return the sentence that tells the user what is wrong with an array."""
    name = array.name
    reference = array.reference_name
    tolerance = array.tolerance
    if array.role == "in":
        return (
            f"The call changed {share_of_elements(array, differences.wrong)}, but {name} is an "
            f"input. If the change is intended, declare {name} as an output too."
        )
    if problem == "not updated":
        return f"{share_of_elements(array, differences.wrong)} were not updated."
    if problem == "elements" or not tolerance.scale:
        return _describe_elements(array, differences)
    if problem in ("gain", "offset"):
        error = differences.gain_error if problem == "gain" else differences.offset_error
        if problem == "gain":
            direction = "too small" if error < 0 else "too large"
        else:
            direction = "too low" if error < 0 else "too high"
        return (
            f"On average, the values of {name} are {_percent(abs(error))} {direction} compared "
            f"with {reference}. The tolerance for this average error is "
            f"{_percent(tolerance.bias_rtol)}."
        )
    limit = _percent(tolerance.group_rtol)
    if problem == "column":
        column = f"column {differences.worst_column:,} of {name}"
        if len(array.shape) < 2 or array.shape[-1] != tolerance.scale.columns:
            step = tolerance.scale.columns
            column = (
                f"column {differences.worst_column:,} of {name} (viewed as rows of {step:,} "
                "elements)"
            )
        return f"Most values in {column} differ from {reference} by more than {limit}."
    start = _position(array, differences.worst_window * tolerance.scale.window)
    place = f" near index {start}" if array.elements > tolerance.scale.window else ""
    return (
        f"The values of {name}{place} differ from {reference} by "
        f"{_percent(differences.worst_window_error)} on average. The tolerance for this average "
        f"error is {limit}."
    )


def _describe_elements(array: CheckedArray, differences: Differences) -> str:
    tolerance = array.tolerance
    wrong_elements = share_of_elements(array, differences.wrong)
    verb = "differs" if differences.wrong == 1 else "differ"
    sentences = [
        f"{wrong_elements} {verb} from {array.reference_name}.",
        f"The first difference is at index {_position(array, differences.first_wrong)}.",
    ]
    if differences.largest_error:
        sentences.append(f"The largest error is {differences.largest_error:.2g}.")
    if tolerance.scale:
        sentences.append(f"The tolerance is rtol={tolerance.rtol:.2g}.")
    elif not tolerance.is_exact:
        sentences.append(
            f"The tolerance is atol={tolerance.atol:.2g} and rtol={tolerance.rtol:.2g}."
        )
    # A wrong byte can equal its poison by chance.
    if differences.unwritten > 4 * differences.wrong / 256**array.dtype.size:
        verb = "was" if differences.unwritten == 1 else "were"
        sentences.append(f"Of the wrong elements, {differences.unwritten:,} {verb} never written.")
    if differences.nans:
        verb = "is" if differences.nans == 1 else "are"
        sentences.append(f"Of the wrong elements, {differences.nans:,} {verb} NaN.")
    return " ".join(sentences)


def _position(array: CheckedArray, flat_index: int) -> str:
    if len(array.shape) < 2:
        return f"{flat_index:,}"
    return str([int(index) for index in np.unravel_index(flat_index, array.shape)])


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:,.0%}"
