"""A captured call in the worker, and the evidence that another grid changes nothing of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gridstride.kernels.custom.function.arguments import (
    Arguments,
    View,
    named_leaves,
    result_leaves,
    shifted,
    views_in,
)
from gridstride.kernels.custom.function.outputs import Rules, find_outputs
from gridstride.kernels.custom.function.tensors import guarded
from gridstride.kernels.custom.graph.capture import capture
from gridstride.kernels.custom.graph.nodes import Executable
from gridstride.kernels.custom.graph.parcel import cloned
from gridstride.kernels.custom.graph.rerun import Rerun
from gridstride.kernels.custom.graph.survey import AS_CALLED, Survey, grid_knob
from gridstride.kernels.errors import DeviceError, InputError, RaisedError
from gridstride.kernels.planning.call import Call
from gridstride.kernels.planning.dtypes import DTYPES
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.checking import Verified, verify
from gridstride.kernels.runtime.device import Array, Buffer, Device, Enqueue
from gridstride.kernels.runtime.libraries import LibraryName
from gridstride.kernels.runtime.tensors import Tensors, random_bytes
from gridstride.kernels.runtime.tolerance import tolerant

POOL = "the memory that it allocates"

# Each input's name, the range of its floats, and the byte that the graph's memory starts as.
# Zeros come first, as they are safe to take for indices.
_INPUTS = (
    ("dense random values", (-1, 1), 0x00),
    ("dense positive values", (0.5, 1.5), 0x5A),
    ("the given values", None, 0x5A),
)


@dataclass(eq=False)
class _Input:
    name: str
    contents: dict[str, Buffer]  # of the arguments
    arrays: list[Array]


class GraphTensors(Tensors):
    """A grid is right only if it is so on every input, each after a launch on another.

    So what a skipping grid leaves behind is never the answer. All that the graph allocates is
    compared too, and bit for bit if the call repeats itself so: another order of sums is wrong.
    """

    def __init__(
        self, call: Call[Any], device: Device, function: Callable[..., Any], args: Sequence[Any]
    ) -> None:
        super().__init__(call, device)
        self._args, self._named = args, named_leaves(function, args)
        self._arguments, eager = Arguments(self._named, device), partial(function, *args)
        self._eager = partial(guarded, eager, device)
        outputs, _ = find_outputs([{}], lambda _: self._eager(), self._arguments, Rules())
        self._roles = {name: each.role for name, each in outputs.arrays.items()}
        libraries = (each.layout.library for each in self._arguments.views.values())
        self._capture = capture(eager, next(libraries))
        if not self._capture.graph.kernels:
            raise InputError("It launches no kernel on the current stream, so it has no grid.")
        made = views_in(result_leaves(self._capture.result), device)
        self._returned = self._arguments.outside([x for x in made if x.name in outputs.returned])
        self._given = list(self._arguments.views)
        for view in self._returned:
            self._arguments.add(view)
        original = self._launcher({})
        self._inputs = [self._input(name, floats, fill, original) for name, floats, fill in _INPUTS]
        self._is_exact = self._tighten(original)
        self.arrays = self._inputs[-1].arrays
        twins = cloned(args)
        self._twins = twins, Arguments(named_leaves(function, twins), device)
        self._moves = True
        try:
            self._moves = not self._as_called({}).fault
        except DeviceError:  # the driver would not change one of its nodes
            self._moves = False
        if not self._moves and (fault := self._as_called({}).fault):
            raise InputError(f"Its graph cannot be replayed on other arrays. {fault}")

    def survey(self) -> Survey:
        seconds = self._on(self._inputs[-1], self._launcher({})).runnable.seconds
        kernels = tuple(self._capture.graph.kernels)
        return Survey(kernels, self._written, self._moves, self._is_exact, seconds)

    def check(self, candidate: Plan | LibraryName) -> Verified:
        if isinstance(candidate, str):
            return super().check(candidate)
        knobs, numbers = candidate.knobs, range(len(self._capture.graph.kernels))
        grids = {n: int(knobs[grid_knob(n)]) for n in numbers if grid_knob(n) in knobs}
        if AS_CALLED in knobs:
            return self._as_called(grids)
        try:
            launch = self._launcher(grids)
        except DeviceError as error:
            raise InputError(str(error)) from None
        return _first_wrong(self._inputs, lambda each: self._on(each, launch))

    @property
    def _written(self) -> tuple[int, ...]:
        names = (name for name, _ in self._named)
        return tuple(n for n, name in enumerate(names) if self._roles.get(name, "in") != "in")

    def _launcher(self, grids: Mapping[int, int]) -> Enqueue:
        return partial(Executable(self._capture.graph, grids).launch, self.device.stream)

    def _on(self, given: _Input, launch: Enqueue) -> Verified:
        self._arguments.write(given.contents)
        verified = verify(self.device, self._arguments.bound(launch, given.arrays, lambda _: None))
        changed = {x.name: x.initial for x in given.arrays if x.role == "both" and x.name != POOL}
        reset = partial(self._arguments.write, changed) if changed else None
        return replace(verified, runnable=replace(verified.runnable, reset=reset))

    def _input(
        self, name: str, floats: tuple[float, float] | None, fill: int, original: Enqueue
    ) -> _Input:
        """Its references are those of the plain call, which the graph must then agree with."""
        arguments, device = self._arguments, self.device
        contents = {each: self._contents(arguments.views[each], floats) for each in self._given}
        arguments.write(contents)
        contents = {each: arguments.views[each].copy() for each in contents}  # some may overlap
        try:
            made = {x.name: x.copy() for x in views_in(result_leaves(self._eager()), device)}
        except RaisedError as error:
            raise InputError(f"It cannot be checked on {name}. {error}") from None
        arrays = []
        for each, view in arguments.views.items():
            role, initial = self._roles[each], contents.get(each)
            due = initial if role == "in" else made[each] if initial is None else view.copy()
            array = replace(view.against(due, role, initial), against="the original")
            arrays.append(array if role == "in" else tolerant(array))
        for span in self._capture.pool:
            values, filled = (
                device.view(span.start, len(span)),
                device.arrays.full(len(span), fill, np.uint8),
            )
            arrays.append(
                Array(POOL, "scratch", DTYPES["uint8"], values, filled, (), initial=filled)
            )
        if fault := self._on(given := _Input(name, contents, arrays), original).fault:
            raise InputError(
                f"Its graph does not repeat it on {name}. {fault} Whatever it works out on the "
                "host, or on another stream, is not captured."
            )
        given.arrays = [
            replace(x, reference=x.values.copy(), against="the original") if x.role != "in" else x
            for x in arrays
        ]
        return given

    def _contents(self, view: View, floats: tuple[float, float] | None) -> Buffer:
        """Whole numbers may be indices, so they are only shifted, and only if there is no float."""
        initial, views = self._arguments.initial[view.name], self._arguments.views
        if floats and view.is_float:
            random = np.random.default_rng([self._given.index(view.name), int(floats[1] * 2)])
            return random_bytes(self.device, random, view.dtype, view.words.size, floats)
        if floats and not any(views[name].is_float for name in self._given):
            return shifted(initial, view, 1 + (floats[0] > 0))
        return initial

    def _tighten(self, original: Enqueue) -> bool:
        """Whatever two more launches repeat bit for bit, every grid must. Returns if all did."""
        loose = [each.arrays for each in self._inputs]
        for each in self._inputs:
            exact = (replace(array, atol=0, rtol=0) for array in each.arrays)
            each.arrays = [replace(x, role="both") if x.name == POOL else x for x in exact]
        varying = {
            place
            for each in self._inputs * 2
            for place, (_, mismatch) in enumerate(self._on(each, original).mismatches)
            if mismatch.wrong
        }
        for each, arrays in zip(self._inputs, loose, strict=True):
            for place in varying:
                each.arrays[place] = arrays[place]
        return not varying

    def _as_called(self, grids: Mapping[int, int]) -> Verified:
        """On other arrays than were captured, while those hold another input."""
        (twins, theirs), names = self._twins, [name for name, _ in self._named]
        rerun = Rerun(self._capture, self._args, names, grids, self._written, self._moves)

        def check(given: _Input) -> Verified:
            other = self._inputs[self._inputs.index(given) - 1]
            self._arguments.write(other.contents)
            theirs.write({k: each for k, each in given.contents.items() if k in theirs.views})
            arrays = {
                x.name: replace(
                    x,
                    values=theirs.views[x.name].values
                    if x.name in theirs.views
                    else x.reference.copy(),
                )
                for x in given.arrays
                if x.name != POOL
            }

            def keep(result: Any) -> None:
                for view in views_in(result_leaves(result), self.device):
                    if view.name in arrays:
                        view.gather(arrays[view.name].values)

            return verify(
                self.device, theirs.bound(partial(rerun, *twins), [*arrays.values()], keep)
            )

        return _first_wrong(self._inputs, check)


def _first_wrong(inputs: Sequence[_Input], check: Callable[[_Input], Verified]) -> Verified:
    for each in inputs:
        if (verified := check(each)).fault:
            return replace(
                verified,
                cause=f"On {each.name}:",
                mismatches=[next(x for x in verified.mismatches if x[1].wrong)],
            )
    return verified
