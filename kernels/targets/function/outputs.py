"""Finding out which arrays a function writes, by calling one of its configurations."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gridstride.kernels.errors import UserFunctionError
from gridstride.kernels.runtime.device import Buffer, Enqueue
from gridstride.kernels.targets.function.arguments import (
    Arguments,
    ArrayView,
    NumberList,
    result_leaves,
    views_in,
)
from gridstride.kernels.targets.function.write_watch import WatchedMemory
from gridstride.kernels.verify.arrays import (
    CheckedArray,
    copy_of,
    is_constant,
    on_host,
    sample_values,
)
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.comparison import wrote_outside
from gridstride.kernels.verify.coverage import may_be_lock_or_counter
from gridstride.kernels.verify.input_sets import quietly
from gridstride.kernels.verify.inputs import Domain, InputGenerator, risk_of
from gridstride.kernels.verify.tolerance import UserTolerance, coarsest

_PROBED_ELEMENTS = 4096
_SMALLEST_ADDRESS = 2**40  # an integer this large may be a pointer


class CopiesBypassedError(Exception):
    """The function wrote to the caller's own arrays although it was given copies."""


@dataclass(frozen=True)
class CheckOptions:
    """What the caller said about checking a function, and what the checks may rely on."""

    reference: Enqueue | None = None
    outputs: Collection[str] | None = None
    tolerance: UserTolerance = field(default_factory=UserTolerance)
    # Wraps calls on values that the caller did not give. Its argument says which values.
    on_other_values: Callable[[str], AbstractContextManager[object]] = lambda label: nullcontext()
    watch_reference: Callable[[], AbstractContextManager[object]] = nullcontext
    watched_memory: WatchedMemory | None = None
    # The search runs inside a user's program, and nobody reads its report first. Test values must
    # not reach the program's own arrays, and the first configuration is trusted less.
    is_unattended: bool = False
    only_given_inputs: bool = False  # the caller passed `check_inputs=[]`

    def is_output(self, name: str) -> bool:
        return self.outputs is None or any(is_part_of(name, whole) for whole in self.outputs)


def is_part_of(name: str, whole: str) -> bool:
    """Whether `name` is `whole`, or names one of its items or attributes."""
    return f"{name}[".startswith((f"{whole}[", f"{whole}."))


class Outputs:
    """The arrays of a function as one configuration shows them, each with its role.

    An output among the arguments has the role "both" here. Its reference is what this
    configuration wrote, and it has no tolerance yet.
    """

    def __init__(
        self, call: Enqueue, arguments: Arguments, options: CheckOptions, expected_outputs: int = 0
    ) -> None:
        """`expected_outputs` is the number of arrays that a reference gives, if there is one."""
        self._call = call
        self._arguments = arguments
        self._options = options
        self._device = arguments.device
        returned = self._find_returned()
        self._refuse_bypass()
        changed = arguments.changed(arguments.initial)
        on_given = {name: arguments.views[name].copy() for name in changed}
        on_given |= {view.name: view.copy() for view in arguments.outside(returned, changed)}
        self.ignores_inputs = False
        self.are_informative = self._are_informative(on_given, returned)
        may_probe = not (options.only_given_inputs and on_given)
        if may_probe:
            changed += self._written_on_other_floats(changed, on_given)
            self.ignores_inputs &= self.are_informative
        output_count = len(changed) + len(arguments.outside(returned, changed))
        if options.outputs is not None:
            changed += filter(options.is_output, arguments.views)
        elif may_probe and (not expected_outputs or expected_outputs > output_count):
            is_missing_one = output_count < max(expected_outputs, 1)
            changed += self._written_integers(changed, is_missing_one)
        arguments.restore()

        # A result that lies in an output is checked there.
        self.returned = {view.name: view for view in arguments.outside(returned, changed)}
        self.arrays = [self._result(view, on_given[name]) for name, view in self.returned.items()]
        for name, initial in arguments.initial.items():
            role = "in" if name not in changed else "both" if options.is_output(name) else "scratch"
            self.arrays.append(arguments.checked(name, role, on_given.get(name, initial)))  # type: ignore[arg-type]
        self.arrays = [replace(array, reference_name="the baseline") for array in self.arrays]

    def views_of(self, result: Any) -> list[ArrayView]:
        return views_in(result_leaves(result, self._options.is_output), self._device)

    def _find_returned(self) -> list[ArrayView]:
        """Call twice. A buffer that comes back both times is then watched as an argument is."""
        arguments = self._arguments
        arguments.keep_results(())
        arguments.restore()
        first = self.views_of(self._call())
        arguments.restore()
        second = self.views_of(self._call())
        again = {view.identity for view in arguments.outside(first)}
        arguments.keep_results(view for view in second if view.identity in again)
        return [view for view in second if view.identity not in again]

    def _refuse_bypass(self) -> None:
        if self._arguments.originals_changed():
            raise CopiesBypassedError

    def _written_on_other_floats(
        self, known: list[str], on_given: Mapping[str, Buffer]
    ) -> list[str]:
        """Find outputs that held the answer already, or that the given values leave alone."""
        arguments = self._arguments
        unchanged = [view for name, view in arguments.views.items() if name not in known]
        generators = {
            view.name: InputGenerator(self._device, arguments.checked(view.name, "in", None))
            for view in unchanged
            if view.is_float and not view.is_file_backed
        }
        for limit in (Domain.SIGNED, Domain.IN_RANGE, Domain.SCALED) if generators else ():
            arguments.restore()
            planted = {name: generator.random(limit) for name, generator in generators.items()}
            before = {**arguments.initial, **arguments.reconciled(planted)}
            arguments.write(planted)
            with suppress(UserFunctionError):
                results = self._call_on_other_values(risk_of([limit]))
                if results is None:
                    continue
                self._refuse_bypass()
                written = arguments.changed({view.name: before[view.name] for view in unchanged})
                views = results | {name: arguments.views[name] for name in known}
                self.ignores_inputs = not written and all(
                    name in views
                    and views[name].words.nbytes == len(flat)
                    and not views[name].differs_from(flat)
                    for name, flat in on_given.items()
                )
                return written
        return []

    def _are_informative(self, on_given: Mapping[str, Buffer], returned: list[ArrayView]) -> bool:
        """Whether other inputs should change these outputs. A count or a flag often stays put."""
        views = {view.name: view for view in returned} | self._arguments.views
        for name, contents in on_given.items():
            dtype = views[name].dtype
            if not is_constant(contents, dtype):
                return True
            value = sample_values(contents, dtype)[0]
            if dtype.c_float and dtype.size >= 4 and np.isfinite(value) and value % 1:
                return True
        return False

    def _call_on_other_values(self, label: str) -> dict[str, ArrayView] | None:
        """Return the results by name, or None if the call wrote out of bounds only now."""
        arguments = self._arguments
        checker = checker_for(self._device)
        guarded = [arguments.checked(name, "scratch", None) for name in arguments.guards]
        guarded = [replace(array, reference=array.values) for array in guarded]
        overran_before = any(wrote_outside(self._device, array) for array in guarded)
        with self._options.on_other_values(label), quietly():
            results = {view.name: view for view in self.views_of(self._call())}
        overran = any(wrote_outside(self._device, array) for array in guarded)
        for array in guarded if overran else ():
            checker.poison(array)
        return None if overran and not overran_before else results

    def _written_integers(self, known: list[str], is_missing_one: bool) -> list[str]:
        """Find integer outputs that hold the answer already, and that no float affects."""
        arguments = self._arguments
        watched = self._options.watched_memory
        spans = {
            name: view.layout.bytes_of(view.value)
            for name, view in arguments.views.items()
            if name not in known and not view.is_float and not view.is_file_backed
        }
        written = []
        if watched and (inside := [name for name in spans if watched.holds(spans[name])]):
            arguments.restore()
            was_written = watched.writes_during(self._call)
            # Arrays that share memory with a known output seem written whether they are or not.
            alone = arguments.outside([arguments.views[name] for name in inside], known)
            written = [view.name for view in alone if was_written(spans[view.name])]
            spans = {name: span for name, span in spans.items() if name not in inside}
        probed = [
            name
            for name in spans
            if is_missing_one or not may_be_lock_or_counter(arguments.checked(name, "in", None))
        ]
        return written + [name for name in probed if self._rewrites_an_element(name)]

    def _rewrites_an_element(self, name: str) -> bool:
        """Change one integer, and see whether a call changes it back. A GPU offers no other way."""
        arguments = self._arguments
        dtype = arguments.views[name].dtype
        probe = copy_of(arguments.initial[name])
        start = on_host(probe[: _PROBED_ELEMENTS * dtype.size]).view(dtype.numpy).copy()
        if int(start.max()) >= _SMALLEST_ADDRESS:
            return False
        _lower_one(start)
        probe[: start.nbytes] = self._device.arrays.asarray(start.view(np.uint8))
        arguments.restore()
        arguments.write({name: probe})
        with suppress(UserFunctionError):
            self._call_on_other_values(f"one element of {name}")
            return bool(arguments.changed({name: probe}))
        return False

    def _result(self, view: ArrayView, reference: Buffer) -> CheckedArray:
        """Describe a returned array for the checks, with this configuration's values."""
        role = "out" if self._options.is_output(view.name) else "scratch"
        array = CheckedArray(view.name, "out", view.dtype, copy_of(reference), reference)
        array = replace(array, shape=view.words.shape)
        if role == "scratch":
            return replace(array, role="scratch", initial=reference)
        if view.layout.shape and not isinstance(view.value, NumberList):
            return array
        # A Python float does not show the precision in which it was computed.
        dtypes = [view.dtype, *(argument.dtype for argument in self._arguments.views.values())]
        return replace(array, precision=coarsest(dtypes))


def _lower_one(values: np.ndarray) -> None:
    """Replace one value with a smaller neighbour: indices stay in range, and offsets in order."""
    rising = np.flatnonzero(values[1:] > values[:-1])
    falling = np.flatnonzero(values[1:] < values[:-1])
    if len(rising):
        values[rising[0] + 1] = values[rising[0]]
    elif len(falling):
        values[falling[0]] = values[falling[0] + 1]
    else:
        values[0] = int(values[0]) - 1 if values[0] > 0 else 1
