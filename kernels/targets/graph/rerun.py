"""Replaying a captured call on other arrays that have the same layouts."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from gridstride.kernels.errors import InputError
from gridstride.kernels.targets.function.libraries import Layout, leaves, library_of, map_leaves
from gridstride.kernels.targets.function.snapshots import ArgumentSnapshot
from gridstride.kernels.targets.graph.capture import Capture
from gridstride.kernels.targets.graph.gradients import refuse_gradients
from gridstride.kernels.targets.graph.nodes import Executable

# Libraries choose kernels by alignment, up to this many bytes. A new array can take the place of a
# captured one only if their addresses are equal modulo this.
_SIGNIFICANT_ALIGNMENT = 128


class _Array(NamedTuple):
    """An array's layout and addresses."""

    layout: Layout
    span: range


class _Copy(NamedTuple):
    """A device-to-device copy, in the order of `CudaDriver.copy`'s parameters."""

    target: int
    source: int
    size: int


def _array_of(value: Any) -> _Array | None:
    library = library_of(value)
    if not library:
        return None
    layout = library.layout(value)
    return _Array(layout, layout.bytes_of(value))


def _overlap(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)


def refuse_attributes(value: Any, name: str) -> None:
    """Raise InputError if an array lies in an object's attribute, where it cannot be replaced."""
    reachable = dict(leaves(value, name))
    hidden = [path for path, _ in ArgumentSnapshot([(name, value)]).named if path not in reachable]
    if hidden:
        raise InputError(
            f"The array {hidden[0]} is stored in an object's attribute, which is not supported. "
            "Pass and return arrays in lists, tuples or dicts. If the object is a model, do not "
            "pass it as an argument. Let the function use the model as a global or closure "
            "variable."
        )


class Rerun:
    """A callable that replays a captured graph on new arguments, and returns new results.

    Arguments are known by their index among the leaves of `args`. `written` has the indices of
    those that the call changes. With `can_redirect`, the graph is pointed at each call's own
    arrays. Without it, they are copied to and from the arrays that were captured.
    """

    def __init__(
        self,
        capture: Capture,
        args: Sequence[Any],
        names: Sequence[str],
        grids: Mapping[int, int],
        written: Collection[int],
        can_redirect: bool,
        result_needs_gradients: bool = False,
    ) -> None:
        refuse_attributes(capture.result, "the result")
        self._capture = capture
        self._names = names
        self._written = written
        self._can_redirect = can_redirect
        self._result_needs_gradients = result_needs_gradients

        captured = dict(leaves(args, ""))
        self._paths = list(captured)
        self._values = list(captured.values())
        self._arrays = list(map(_array_of, self._values))
        # Each distinct array among the arguments, with the index at which it first appears.
        self._distinct = {array: self._arrays.index(array) for array in self._arrays if array}
        self._aliases = [
            (index, self._distinct[array])
            for index, array in enumerate(self._arrays)
            if array and index != self._distinct[array]
        ]
        self._library = next(iter(self._distinct)).layout.library
        # The fast path of `_check_arguments` uses each argument's type, outline and lowest offset.
        self._outlines = [
            (type(value), self._library.outline(value), array.layout.span[0])
            if array
            else (None, None, 0)
            for value, array in zip(self._values, self._arrays, strict=True)
        ]

        results = [_array_of(value) for _, value in leaves(capture.result, "")]
        self._allocated = [
            array for array in dict.fromkeys(results) if array and array not in self._distinct
        ]
        for result in self._allocated:
            if any(_overlap(result.span, argument.span) for argument in self._distinct):
                raise InputError(
                    "The function returns a view of an argument. Create that view outside the "
                    "function instead."
                )
        # A result is found by its index in the arguments followed by the newly allocated arrays.
        indices = dict(self._distinct)
        for index, array in enumerate(self._allocated, len(captured)):
            indices[array] = index
        self._result_indices = [indices[array] if array else None for array in results]
        self._movable = [
            array for array in self._allocated if can_redirect and self._is_private(array)
        ]
        spans = [array.span for array in (*self._distinct, *self._movable)] if can_redirect else []
        self._executable = Executable(capture.graph, grids, spans)

    def __call__(self, *args: Any) -> Any:
        values, argument_starts = self._check_arguments(args)
        refuse_gradients(zip(self._names, values, strict=True), self._result_needs_gradients)
        self._executable.enter()
        driver = self._capture.graph.driver
        stream = self._library.stream()
        starts = []  # The address that the graph should use for each of its movable spans.
        copies_back = []
        for captured, index in self._distinct.items():
            start = argument_starts[index]
            if self._can_redirect and (start - captured.span.start) % _SIGNIFICANT_ALIGNMENT == 0:
                starts.append(start)
                continue
            driver.copy(captured.span.start, start, len(captured.span), stream)
            starts.append(captured.span.start)
            if index in self._written:
                copies_back.append(_Copy(start, captured.span.start, len(captured.span)))
        for captured in self._allocated:
            array = captured.layout.library.empty(captured.layout)
            values.append(array)
            start = captured.layout.bytes_of(array).start
            if captured in self._movable:
                starts.append(start)
            else:
                copies_back.append(_Copy(start, captured.span.start, len(captured.span)))
        if self._can_redirect:
            self._executable.move(starts)
        self._executable.launch(stream)
        for copy in copies_back:
            driver.copy(*copy, stream)
        return self._result_from(values)

    def _result_from(self, arrays: Sequence[Any]) -> Any:
        """Rebuild the captured result around this call's arrays."""
        indices = iter(self._result_indices)

        def replace_leaf(leaf: Any) -> Any:
            index = next(indices)
            return leaf if index is None else arrays[index]

        return map_leaves(self._capture.result, replace_leaf)

    def _is_private(self, result: _Array) -> bool:
        """Whether a result's memory holds nothing else, so that the graph may write elsewhere."""
        others = (array for array in self._allocated if array != result)
        is_shared = any(_overlap(result.span, array.span) for array in others)
        return result.span in self._capture.private and not is_shared

    def _check_arguments(self, args: Sequence[Any]) -> tuple[list[Any], list[int]]:
        """Return the arguments' leaves and their start addresses.

        Raises InputError unless they have the structure and the layouts that were captured.
        """
        named = dict(leaves(args, ""))
        if list(named) != self._paths:
            names = ", ".join(self._names[:8]) + (" and so on" if len(self._names) > 8 else "")
            raise InputError(
                "The arguments differ from the ones used to capture this graph. The captured "
                f"arguments were: {names}. Call `regrid` again with the new arguments."
            )
        values = list(named.values())
        starts = []
        for index, value in enumerate(values):
            expected_type, outline, lowest_offset = self._outlines[index]
            # Working out a whole layout takes longer than a small kernel does.
            if type(value) is expected_type and self._library.outline(value) == outline:
                starts.append(self._library.address(value) + lowest_offset)
            else:
                starts.append(self._start_after_full_check(index, value))
        for index, first in self._aliases:
            if starts[index] != starts[first]:
                raise InputError(
                    f"When the call was captured, {self._names[index]} was the same array as "
                    f"{self._names[first]}, but now they are separate arrays. Pass the same array "
                    "for both, or call `regrid` again."
                )
        for index in self._written:
            self._refuse_overlap(index, starts)
        return values, starts

    def _start_after_full_check(self, index: int, value: Any) -> int:
        """Return an argument's start address, or 0 if it is not an array.

        Raises InputError if the argument differs from the one that was captured.
        """
        captured = self._arrays[index]
        captured_value = self._values[index]
        array = _array_of(value)
        if captured and array and array.layout.is_like(captured.layout):
            return array.span.start
        is_same_type = type(value) is type(captured_value)
        if not captured and not array and is_same_type and value == captured_value:
            return 0
        raise InputError(
            f"{self._names[index]} is {_describe(value, array)}, but the graph was captured with "
            f"{_describe(captured_value, captured)}. Call `regrid` again with the new argument."
        )

    def _refuse_overlap(self, written: int, starts: Sequence[int]) -> None:
        """Raise InputError if the written argument shares memory with another argument."""
        output = self._arrays[written]
        span = range(starts[written], starts[written] + (len(output.span) if output else 0))
        for other, index in self._distinct.items():
            other_span = range(starts[index], starts[index] + len(other.span))
            if other != output and _overlap(span, other_span):
                raise InputError(
                    f"The call writes to {self._names[written]}, which shares memory with "
                    f"{self._names[index]}. Clone one of the two arrays."
                )


def _describe(value: Any, array: _Array | None) -> str:
    """Describe an argument for an error message."""
    if not array:
        return repr(value)[:60]
    layout = array.layout
    device = "the host" if layout.gpu_index is None else f"GPU {layout.gpu_index}"
    return f"a {layout.library.name} array of {layout} on {device}"
