"""Checking, in the worker, that a captured call gives the same results with other grids."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from gridstride.kernels.errors import DeviceError, InputError, UserFunctionError
from gridstride.kernels.planning.dtypes import DTYPES, DType
from gridstride.kernels.runtime.device import Buffer, Device, Enqueue
from gridstride.kernels.runtime.tensors import repeat_to_size
from gridstride.kernels.targets.function.arguments import Arguments, named_leaves
from gridstride.kernels.targets.function.calling import FunctionCaller, reporting_errors
from gridstride.kernels.targets.function.checks import choose_baseline
from gridstride.kernels.targets.function.outputs import CheckOptions
from gridstride.kernels.targets.graph.capture import capture
from gridstride.kernels.targets.graph.nodes import Executable
from gridstride.kernels.targets.graph.rerun import Rerun
from gridstride.kernels.targets.graph.serialization import clone_arguments
from gridstride.kernels.targets.graph.survey import AS_CALLED, EAGER, GraphSurvey, grid_knob
from gridstride.kernels.targets.prepared import PreparedTarget
from gridstride.kernels.targets.target import Variant
from gridstride.kernels.units import count_noun
from gridstride.kernels.verify.arrays import CheckedArray, shifted
from gridstride.kernels.verify.baseline import Arrays, NotRepeatableError, with_contents
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.input_sets import quietly
from gridstride.kernels.verify.inputs import Domain, Extreme, InputGenerator, extreme_values
from gridstride.kernels.verify.launch import BoundCall, CheckResult, InputSet, check_call

POOL = "the memory that the call allocates"

_GIVEN = "the given values"
_EXTREMES = {kind.value for kind in Extreme}
_EXTREME_VALUES = 16_381  # The pattern repeats after this many. No tile size divides a prime.
_REPEATS = 2


class PreparedGraph(PreparedTarget):
    """A captured call with its references, ready to check other grids.

    A grid must be correct on every input set. Each set follows a launch on a different one, so an
    element that the grid skips never holds the expected value already. All the memory that the
    graph allocates is compared too. If the call repeats itself bit for bit, every grid must
    match bit for bit.
    """

    def __init__(
        self, device: Device, bytes_moved: int, function: Callable[..., Any], args: Sequence[Any]
    ) -> None:
        super().__init__(device, bytes_moved)
        self._args = args
        self._named = named_leaves(function, args)
        self._arguments = Arguments(self._named, device)
        eager = partial(function, *args)
        self._eager = partial(reporting_errors, eager, device)
        views = [*self._arguments.views.values()]
        with checker_for(device).compiling(view.dtype for view in views):
            self._checks, _ = choose_baseline(
                [{}], lambda _: self._eager(), self._arguments, CheckOptions()
            )
        self._capture = capture(eager, views[0].layout.library)
        if not self._capture.graph.kernels:
            raise InputError(
                "The call launches no kernel on the current stream, so there is no grid size to "
                "tune."
            )
        self._input_sets, self._is_exact = self._record_input_sets()
        self.arrays = self._input_sets[-1].arrays

        self._cloned_args = clone_arguments(args)
        self._clones = Arguments(named_leaves(function, self._cloned_args), device)
        self._can_redirect = True
        try:
            self._can_redirect = not self._check_as_called({}).failure
        except DeviceError:  # The driver refused to change one of the graph's nodes.
            self._can_redirect = False
        if not self._can_redirect and (failure := self._check_as_called({}).failure):
            raise InputError(
                "The CUDA graph captured from this call cannot be replayed on new arrays. The "
                f"graph works only on the arrays that were used during the capture. {failure}"
            )

    def survey(self) -> GraphSurvey:
        """Describe the graph's kernels, and time one replay roughly."""
        seconds = self._check_graph(self._launcher({}), self.arrays).runnable.seconds
        kernels = tuple(self._capture.graph.kernels)
        inputs = tuple(input_set.description for input_set in self._input_sets)
        return GraphSurvey(
            kernels, self._written, self._can_redirect, self._is_exact, seconds, inputs
        )

    def check(self, variant: Variant) -> CheckResult:
        knobs = variant.knobs
        numbers = range(len(self._capture.graph.kernels))
        grids = {
            number: int(knobs[grid_knob(number)])
            for number in numbers
            if grid_knob(number) in knobs
        }
        if EAGER in knobs:
            return self._checks.caller.check_against_stale_memory(self._eager, self._checks.arrays)
        if AS_CALLED in knobs:
            return self._check_as_called(grids)
        try:
            launch = self._launcher(grids)
        except DeviceError as error:
            raise InputError(str(error)) from None
        return self._check_each_input_set(
            lambda number: self._check_graph(launch, self._arrays_of(number))
        )

    @property
    def _written(self) -> tuple[int, ...]:
        """The indices of the arguments that the call changes."""
        changed = {array.name for array in self._checks.arrays if array.role != "in"}
        return tuple(number for number, (name, _) in enumerate(self._named) if name in changed)

    def _launcher(self, grids: Mapping[int, int]) -> Enqueue:
        """Return a call that replays the graph with these values of grid.x, by kernel index."""
        executable = Executable(self._capture.graph, grids)
        stream = self.device.stream

        def launch() -> Any:
            executable.launch(stream)
            return self._capture.result

        return launch

    def _arrays_of(self, number: int) -> list[CheckedArray]:
        return self._input_sets[number].arrays

    def _check_graph(self, launch: Enqueue, arrays: Arrays) -> CheckResult:
        """Check one replay. For timing, only the updated arguments are reset, not the pool."""
        result = self._checks.caller.check_once(launch, arrays)
        updated = {
            array.name: array.initial
            for array in arrays
            if array.role == "both" and array.name != POOL
        }
        reset = partial(self._arguments.write, updated) if updated else None
        return replace(result, runnable=replace(result.runnable, reset=reset))

    def _check_as_called(self, grids: Mapping[int, int]) -> CheckResult:
        """Check a `Rerun` on other arrays than were captured, while those hold other values."""
        names = [name for name, _ in self._named]
        clones = self._clones
        rerun = Rerun(self._capture, self._args, names, grids, self._written, self._can_redirect)
        caller = FunctionCaller(clones, self._checks.outputs)

        def check(number: int) -> CheckResult:
            previous = (
                array for array in self._arrays_of(number - 1) if array.name in clones.views
            )
            self._arguments.write({array.name: array.initial for array in previous})
            arrays = [
                replace(array, values=clones.views[array.name].values)
                if array.name in clones.views
                else array
                for array in self._arrays_of(number)
                if array.name != POOL
            ]
            return caller.check_once(partial(rerun, *self._cloned_args), arrays)

        return self._check_each_input_set(check)

    def _check_each_input_set(self, check: Callable[[int], CheckResult]) -> CheckResult:
        """Check on each input set in turn, and stop at the first failure."""
        for number, input_set in enumerate(self._input_sets):
            with quietly():
                result = check(number)
            if result.failure:
                cause = f"On {input_set.description}:"
                return replace(result, cause=cause, comparisons=result.wrong[:1])
        return result

    def _record_input_sets(self) -> tuple[list[InputSet], bool]:
        """Take references from the unchanged graph. Also say whether it repeats bit for bit."""
        graph = replace(
            self._checks.baseline,
            bind=partial(self._checks.caller.bind_baseline, self._launcher({})),
        )
        recorded: dict[str, tuple[list[CheckedArray], list[CheckedArray]]] = {}
        varying: set[str] = set()
        with quietly():
            for number, (description, contents) in enumerate(self._contents()):
                # Zeros fill the graph's memory first, because they are safe to take for indices.
                pool = self._pool(0x5A if number else 0)
                try:
                    from_eager = self._record_eager(description, contents, pool, graph.bind)
                except (UserFunctionError, NotRepeatableError) as error:
                    if description in _EXTREMES:  # The call's own result varies on these values.
                        continue
                    raise InputError(_cannot_check(description, error)) from None
                from_graph = graph.record([*from_eager, *pool])
                recorded[description] = from_graph[: len(from_eager)], from_graph[len(from_eager) :]
            for arrays, pool in [*recorded.values()] * _REPEATS:
                varying |= {
                    found.array.name for found in graph.differences_on_repeat([*arrays, *pool])
                }

            input_sets = []
            for description, (arrays, pool) in recorded.items():
                if POOL in varying:
                    pool = [replace(array, role="scratch") for array in pool]
                if varying - {POOL}:
                    try:
                        tolerant = graph.calibrate([*arrays, *map(_as_scratch, pool)])
                    except NotRepeatableError as error:
                        if description in _EXTREMES:
                            continue
                        raise InputError(_cannot_check(description, error)) from None
                    pairs = zip(arrays, tolerant, strict=False)
                    arrays = [loose if exact.name in varying else exact for exact, loose in pairs]
                input_sets.append(InputSet([*arrays, *pool], description))
        return input_sets, not varying

    def _record_eager(
        self,
        description: str,
        contents: Mapping[str, Buffer],
        pool: Arrays,
        bind_graph: Callable[[Arrays], BoundCall],
    ) -> list[CheckedArray]:
        """Make the original call on these contents, and check that the graph agrees with it."""
        eager = self._checks.baseline
        scratch = [*map(_as_scratch, pool)]
        given = [
            replace(array, reference_name="the original", expected_updates=0)
            for array in self._checks.arrays
        ]
        arrays = eager.record(with_contents(given, self._arguments.reconciled(contents)))
        result = check_call(self.device, bind_graph([*arrays, *scratch]))
        if result.failure:
            result = check_call(self.device, bind_graph([*eager.calibrate(arrays), *scratch]))
        is_extreme = description in _EXTREMES
        if result.failure and is_extreme and (varying := eager.differences_on_repeat(arrays)):
            raise NotRepeatableError(varying[0])
        if result.failure:
            raise InputError(
                f"With {description} as input, the captured CUDA graph and the original call give "
                f"different results. {result.failure} A CUDA graph does not capture work that runs "
                "on the host or on another stream."
            )
        return arrays

    def _pool(self, byte: int) -> list[CheckedArray]:
        """Describe the graph's own memory for the checks, filled with `byte` before each launch."""
        arrays = []
        for span in self._capture.pool:
            values = self.device.view(span.start, len(span))
            filled = self._filled(len(span), byte)
            array = CheckedArray(POOL, "both", DTYPES["uint8"], values, filled, initial=filled)
            arrays.append(replace(array, reference_name="the original"))
        return arrays

    def _filled(self, size: int, byte: int) -> Buffer:
        buffer = self.device.arrays.empty(size, np.uint8)
        buffer.fill(byte)
        return buffer

    def _contents(self) -> Iterator[tuple[str, Mapping[str, Buffer]]]:
        """Yield each input set's description and contents. The given values come last."""
        kept = self._arguments.kept_results
        device = self.device
        inputs = [
            array
            for array in self._checks.arrays
            if array.role in ("in", "both") and array.name not in kept
        ]
        floats = [array for array in inputs if array.is_float]
        for places, domain in enumerate((Domain.SIGNED, Domain.POSITIVE), 1):
            if floats:
                contents = {
                    array.name: InputGenerator(device, array).random(domain, places)
                    for array in floats
                }
                yield f"random {domain.value}", contents
            else:  # Integers may be indices, so they are only shifted.
                contents = {
                    array.name: shifted(array.initial, array.dtype, places) for array in inputs
                }
                yield f"the given values shifted by {count_noun(places, 'position')}", contents

        @cache
        def table(kind: Extreme, dtype: DType) -> Buffer:
            values = extreme_values(kind, dtype.numpy, 2 * _EXTREME_VALUES, seed=0)
            return device.arrays.asarray(values.view(np.uint8))

        def extreme(kind: Extreme, number: int, array: CheckedArray) -> Buffer:
            start = number * 97 % _EXTREME_VALUES
            size = array.dtype.size
            values = table(kind, array.dtype)[start * size : (start + _EXTREME_VALUES) * size]
            return repeat_to_size(device, values, len(array.initial), pooled=True)

        for kind in Extreme if floats else ():
            yield (
                kind.value,
                {array.name: extreme(kind, number, array) for number, array in enumerate(floats)},
            )
        yield _GIVEN, {}


def _as_scratch(array: CheckedArray) -> CheckedArray:
    return replace(array, role="scratch")


def _cannot_check(description: str, error: Exception) -> str:
    return f"The call cannot be checked on {description}. {error}"
