"""Finding how much of an output a call writes, and whether it reads that output first."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridstride.kernels.errors import UserFunctionError
from gridstride.kernels.runtime.device import Buffer, Device
from gridstride.kernels.verify.arrays import CheckedArray, is_constant, on_host, shifted
from gridstride.kernels.verify.checker import NORMAL, RandomFill
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.comparison import count_updates
from gridstride.kernels.verify.launch import CheckResult

Check = Callable[[Sequence[CheckedArray]], CheckResult]

# A stencil that leaves its border, or an update that rounds away here and there, writes this much.
_NEARLY_ALL = 0.99
# Each probe compares every array, so probing each of hundreds of outputs would take too long.
_MAX_PROBED = 8


@dataclass(frozen=True)
class Coverage:
    """How much of one output the baseline wrote."""

    elements: int
    written: int
    element_bytes: int
    is_read: bool = False
    unread_bytes: int = 0  # bytes that its description counts as read, and that are only written

    @property
    def is_complete(self) -> bool:
        return self.written == self.elements

    @property
    def is_nearly_complete(self) -> bool:
        return self.written >= _NEARLY_ALL * self.elements


def full_coverage(array: CheckedArray) -> Coverage:
    """Return a coverage which says that every element is written and that none is read."""
    return Coverage(array.elements, array.elements, array.dtype.size)


def bytes_really_moved(described: int, coverage: Mapping[str, Coverage]) -> int | None:
    """Correct a call's described memory traffic, or return None if it cannot be known.

    A call that skips part of its output presumably skips part of its inputs too.
    """
    outputs = coverage.values()
    unwritten = sum((output.elements - output.written) * output.element_bytes for output in outputs)
    if unwritten > (1 - _NEARLY_ALL) * described:
        return None
    return described - unwritten - sum(output.unread_bytes for output in outputs)


def measure_coverage(
    device: Device, check: Check, arrays: Sequence[CheckedArray], fixed: Collection[str] = ()
) -> dict[str, Coverage]:
    """Find the coverage of every output. `check` runs the baseline on some arrays.

    An output that is not probed counts as read and written in full. Those named in `fixed` are
    never given other contents.
    """
    outputs = [array for array in arrays if array.is_output]
    coverage = {
        array.name: replace(full_coverage(array), is_read=array.role == "both") for array in outputs
    }
    probed = [
        array
        for array in outputs
        if array.role == "both"
        and array.name not in fixed
        and not (len(outputs) > 1 and may_be_lock_or_counter(array))
    ]
    if len(probed) > _MAX_PROBED:
        floats = [array for array in probed if array.is_float]
        if _are_write_only(check, arrays, {array.name for array in floats}):
            coverage |= {array.name: full_coverage(array) for array in floats}
            probed = [array for array in probed if not array.is_float]
    for array in probed[:_MAX_PROBED]:
        coverage[array.name] = _probe(device, check, arrays, array)
    return coverage


def may_be_lock_or_counter(array: CheckedArray) -> bool:
    """Whether other contents could make a kernel spin for ever, or append beyond a buffer."""
    return not array.is_float and is_constant(array.initial, array.dtype)


def _are_write_only(check: Check, arrays: Sequence[CheckedArray], names: Collection[str]) -> bool:
    """Whether the baseline still gives its results when all the named outputs are poisoned."""
    poisoned = [
        replace(array, role="out", expected_updates=0) if array.name in names else array
        for array in arrays
    ]
    try:
        return not check(poisoned).wrong
    except UserFunctionError:
        return False


def _probe(
    device: Device, check: Check, arrays: Sequence[CheckedArray], output: CheckedArray
) -> Coverage:
    """Launch the baseline with other contents in `output`, whose role is "both".

    If nothing else changes, the output is not read, and whatever keeps those contents was not
    written.
    """

    def check_with(trial: CheckedArray) -> CheckResult:
        return check([trial if array is output else array for array in arrays])

    try:
        if not output.is_float:  # poison could be taken for indices, so try safe values first
            trial = replace(output, initial=shifted(output.reference, output.dtype))
            if not _only_keeps_contents(device, trial, check_with(trial)):
                return _coverage_of_read_output(device, output, check_with)
        wrong = check_with(replace(output, role="out", expected_updates=0)).wrong
        if all(found.array.name == output.name and found.is_only_unwritten for found in wrong):
            written = output.elements - sum(found.differences.unwritten for found in wrong)
            # An update such as max(x, 0) keeps some poison too, but then those elements do change.
            if count_updates(device, output, output.reference) <= written:
                return replace(full_coverage(output), written=written)
        return _coverage_of_read_output(device, output, check_with)
    except UserFunctionError:  # The function reads the output, and rejects other contents.
        return replace(full_coverage(output), is_read=True)


def _only_keeps_contents(device: Device, trial: CheckedArray, result: CheckResult) -> bool:
    """Whether every wrong element is one of this integer output that the call left as it was."""
    if any(found.array.name != trial.name for found in result.wrong):
        return False
    wrong = sum(found.differences.wrong for found in result.wrong)
    expected_changes = count_updates(device, trial, trial.reference)
    return wrong == expected_changes - count_updates(device, trial, trial.values)


def _coverage_of_read_output(
    device: Device, output: CheckedArray, check_with: Callable[[CheckedArray], CheckResult]
) -> Coverage:
    """Count the elements that change from the given contents, or from some others.

    An update such as y = max(x, y) changes an element only if its old value is low enough.
    """
    complete = replace(full_coverage(output), is_read=True)
    if count_updates(device, output, output.reference) >= _NEARLY_ALL * output.elements:
        return complete
    word = output.dtype.word
    is_changed = on_host(output.initial).view(word) != on_host(output.reference).view(word)
    for contents in _other_contents(device, output):
        check_with(replace(output, initial=contents))
        is_changed |= on_host(contents).view(word) != on_host(output.values).view(word)
    return replace(complete, written=int(np.count_nonzero(is_changed)))


def _other_contents(device: Device, output: CheckedArray) -> Iterator[Buffer]:
    """Yield starting contents for an output that are unlike the ones that the user gave."""
    if not output.is_float:
        yield shifted(output.reference, output.dtype)
        return
    for value in (-1000, 1000):
        contents = device.arrays.empty(len(output.values), np.uint8)
        checker_for(device).fill_random(contents, output.dtype, RandomFill(NORMAL, value, 1), 0)
        yield contents
