"""Choosing a function's baseline, and checking its other configurations against it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gridstride.kernels.errors import InputError, NothingRanError, UserFunctionError, quoted
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.runtime.device import Buffer, Enqueue, Runnable
from gridstride.kernels.targets.function.allocations import GUARDED_LIBRARIES, check_allocations
from gridstride.kernels.targets.function.arguments import Arguments
from gridstride.kernels.targets.function.calling import (
    FunctionBaseline,
    FunctionCaller,
    ShapesChangedError,
)
from gridstride.kernels.targets.function.outputs import CheckOptions, Outputs, is_part_of
from gridstride.kernels.targets.function.reference import Pairing, Reference
from gridstride.kernels.verify.arrays import CheckedArray, copy_of, sample_values
from gridstride.kernels.verify.baseline import (
    Arrays,
    NotRepeatableError,
    with_contents,
    with_expected_updates,
)
from gridstride.kernels.verify.comparison import count_different, wrote_outside
from gridstride.kernels.verify.coverage import Coverage, measure_coverage
from gridstride.kernels.verify.input_sets import ExtraInputs, InputSetBuilder, quietly
from gridstride.kernels.verify.launch import BoundCall, CheckResult, InputSet, check_on_all

# How many configurations are tried as the baseline: usually, and if they leave output unwritten.
USUAL_BASELINE_TRIES = 8
MAX_BASELINE_TRIES = 64
_MAX_PROBED_INPUTS = 16

_ADVICE = (
    "If the function needs particular values, such as sorted or distinct values, pass suitable "
    "inputs as `check_inputs`."
)
_NOTHING_VARIED = (
    "The function was checked only on the inputs that you passed. gridstride generates extra test "
    "values only for floating-point arrays that are not memory-mapped from a file. To check more "
    "inputs, pass them as `check_inputs`."
)


class BaselineDoubts(NamedTuple):
    """Reasons not to take a configuration as the baseline, the most serious first."""

    disagrees_with_reference: bool
    does_not_repeat: bool
    writes_out_of_bounds: bool
    ignores_inputs: bool
    leaves_output_unwritten: bool
    changes_an_input: bool  # the reference leaves that input alone
    # The output does not depend on the last element of this many inputs, as in a truncated sum.
    ignored_input_ends: int


_DOUBT_DESCRIPTIONS = {
    "writes_out_of_bounds": "writes out of bounds",
    "ignores_inputs": "gives the same output when its inputs change",
    "leaves_output_unwritten": "leaves part of its output unwritten",
    "ignored_input_ends": "ignores the end of an input that another configuration uses",
}


class FunctionChecks:
    """The checks on a function, with one of its configurations as the baseline."""

    def __init__(
        self,
        call: Enqueue,
        arguments: Arguments,
        options: CheckOptions,
        reference: Reference | None,
    ) -> None:
        """Raises InputError if nothing could be checked against this configuration."""
        self._call = call
        self._arguments = arguments
        self._options = options
        self._device = arguments.device
        self._reference = reference
        outputs = Outputs(call, arguments, options, reference.output_count if reference else 0)
        _refuse_missing_outputs(outputs.arrays, options)
        self.outputs = outputs
        self._kept_results = [arguments.views[name] for name in arguments.kept_results]
        self.caller = FunctionCaller(arguments, outputs)
        self.baseline = FunctionBaseline(
            self._device, partial(self.caller.bind_baseline, call), options.tolerance
        )
        self.coverage: dict[str, Coverage] = {}
        self.notes: list[str] = []
        self._extra_sets: list[InputSet] = []

        try:
            self.arrays = self.baseline.calibrate(outputs.arrays, perturb=not reference)
            repeats = True
        except (NotRepeatableError, ShapesChangedError) as error:
            if not reference:
                raise InputError(
                    f"Two calls with the same configuration give different outputs. {error} If the "
                    "function uses random numbers, set a fixed seed. If the function adds floats "
                    "in an order that varies between calls, increase `rtol`."
                ) from None
            self.arrays = outputs.arrays
            repeats = False
        overruns = self._overruns()
        if repeats:
            self._find_write_only_outputs()
        self._pairing = reference.pair_with(self.arrays, options.tolerance) if reference else None
        pairing = self._pairing
        self.doubts = BaselineDoubts(
            disagrees_with_reference=bool(pairing and not pairing.agrees),
            does_not_repeat=not repeats,
            writes_out_of_bounds=overruns,
            ignores_inputs=outputs.ignores_inputs,
            leaves_output_unwritten=any(
                not (output.is_complete or output.is_read) for output in self.coverage.values()
            ),
            changes_an_input=bool(pairing and any(a.role == "both" for a in pairing.unpaired)),
            ignored_input_ends=0 if reference else self._count_ignored_input_ends(),
        )

    def would_gain_nothing_from(self, call: Enqueue) -> bool:
        """Return whether another configuration can be ruled out as the baseline with one call.

        This applies only if this baseline's sole fault is that it ignores the end of an input. The
        other configuration is then ruled out if it gives the same outputs, or changes an input.
        """
        if any(self.doubts._replace(ignored_input_ends=0)):
            return False
        self._arguments.restore()
        wrong = self.caller.check_once(call, self.arrays).wrong
        return not wrong or not all(comparison.array.is_output for comparison in wrong)

    def adopt(self) -> None:
        """Make this configuration the baseline, with expected outputs from any reference."""
        self._arguments.restore()
        if self._arguments.kept_results != [view.name for view in self._kept_results]:
            self._arguments.keep_results(self._kept_results)
        if not self._pairing:
            return
        arrays = [*self._pairing.arrays.values()]
        self.arrays = [with_expected_updates(self._device, array) for array in arrays]
        # If calibration fails, the tolerances that came with the pairing stay in place.
        with suppress(NotRepeatableError, UserFunctionError):
            self.arrays = self._reference_baseline(self._pairing).calibrate(arrays)
        self._arguments.restore()

    def add_extra_inputs(self, supplied: Sequence[Mapping[str, Buffer]] | None) -> None:
        """Prepare the caller's extra inputs, or generated ones if there are none."""
        extra = ExtraInputs()
        if self._pairing:
            extra = self._extra_inputs(
                self._reference_baseline(self._pairing), self.arrays, supplied
            )
        if not self._pairing or self._is_constant_reference(self._pairing, extra):
            arrays = [replace(array, reference_name="the baseline") for array in self.arrays]
            extra = self._extra_inputs(self.baseline, arrays, supplied)
        self._extra_sets = extra.sets
        self.notes = [*self.notes, *extra.notes]
        self._arguments.restore()

    def check(
        self, call: Enqueue, watch: Callable[[], AbstractContextManager[object]] = nullcontext
    ) -> CheckResult:
        """Check a configuration's call on every input set. `watch` wraps each of those checks."""
        given = InputSet(self.arrays)

        def check_on(input_set: InputSet) -> CheckResult:
            with watch():
                if input_set is given:
                    return self.caller.check_against_stale_memory(call, given.arrays)
                try:
                    with quietly():
                        return self.caller.check_once(call, input_set.arrays)
                except UserFunctionError as error:
                    return CheckResult(Runnable(call), [], str(error))

        with watch():
            overrun = self._check_allocations(call)
        return overrun or check_on_all([given, *self._extra_sets], check_on)

    def _check_allocations(self, call: Enqueue) -> CheckResult | None:
        results = [*self.outputs.returned.values()]
        libraries = {view.layout.library for view in results} & GUARDED_LIBRARIES
        if not libraries:
            return None
        # An earlier call may have advanced a counter that this call takes its offsets from.
        self._reset_updated_arguments()
        try:
            return check_allocations(self._device, call, libraries, results[0].dtype)
        except UserFunctionError:  # the next check reports that, if it happens there too
            return None
        finally:
            self._reset_updated_arguments()

    def _reset_updated_arguments(self) -> None:
        self._arguments.write(
            {
                array.name: array.initial
                for array in self.arrays
                if array.role in ("both", "scratch") and array.name in self._arguments.views
            }
        )

    def _overruns(self) -> bool:
        """Whether the last call wrote into a guard, or the next writes outside its own arrays."""
        if any(wrote_outside(self._device, array) for array in self.arrays if array.guards):
            return True
        self._arguments.restore()
        return self._check_allocations(self._call) is not None

    def _count_ignored_input_ends(self) -> int:
        """Count the float inputs whose last element can change without affecting the output."""
        may_probe = self._options.is_unattended and not self._options.only_given_inputs
        if not (may_probe and self.outputs.are_informative):
            return 0
        views = self._arguments.views
        inputs = [
            array
            for array in self.arrays
            if array.role == "in" and array.is_float and not views[array.name].is_file_backed
        ]
        if len(inputs) > _MAX_PROBED_INPUTS:
            return 0
        ignored = 0
        for array in inputs:
            with (
                suppress(UserFunctionError),
                self._options.on_other_values(f"the end of {array.name}"),
            ):
                ignored += not self._depends_on_last_element(array)
        self._arguments.restore()
        return ignored

    def _depends_on_last_element(self, array: CheckedArray) -> bool:
        """Set an input's last element to an out-of-range value, and see if the outputs change.

        A high and a low value are tried, because a maximum or a minimum responds to only one.
        """
        sample = sample_values(array.initial, array.dtype)
        beyond = 2 * float(np.abs(sample).max()) + 1
        probe = copy_of(array.initial)
        with quietly():
            for value in np.array([[beyond], [-beyond]], array.dtype.numpy):
                if not np.isfinite(value[0]):
                    return True
                probe[-array.dtype.size :] = self._device.arrays.asarray(value.view(np.uint8))
                changed = with_contents(self.arrays, {array.name: probe})
                if self.baseline.differences_on_repeat(changed):
                    return True
        return False

    def _find_write_only_outputs(self) -> None:
        """Give the role "out" to each argument that is written in full and never read."""
        check = partial(self.caller.check_once, self._call)
        with quietly():
            self.coverage = measure_coverage(self._device, check, self.arrays)
        for position, array in enumerate(self.arrays):
            coverage = self.coverage.get(array.name)
            if coverage and coverage.is_complete and not coverage.is_read:
                self.arrays[position] = replace(array, role="out", expected_updates=0)
        self._arguments.restore()

    def _reference_baseline(self, pairing: Pairing) -> FunctionBaseline:
        reference = self._reference
        bind_baseline = self.baseline.bind
        assert reference

        def bind(arrays: Arrays) -> BoundCall:
            return reference.bind(pairing, bind_baseline(arrays))

        return replace(self.baseline, bind=bind)

    def _is_constant_reference(self, pairing: Pairing, extra: ExtraInputs) -> bool:
        """Whether the reference returns a stored answer, which the baseline then stands in for."""
        if not extra.sets or not pairing.agrees:
            return False
        pairs = zip(extra.sets[0].arrays, self.arrays, strict=True)
        return not any(
            count_different(self._device, new, new.reference, old.reference)
            for new, old in pairs
            if new.name in pairing.sources
        )

    def _extra_inputs(
        self,
        baseline: FunctionBaseline,
        given: Arrays,
        supplied: Sequence[Mapping[str, Buffer]] | None,
    ) -> ExtraInputs:
        arguments = self._arguments
        inputs = [array.name for array in given if array.role in ("in", "both")]
        varied = {
            name: None
            for name in inputs
            if name not in arguments.kept_results
            and arguments.views[name].is_float
            and not arguments.views[name].is_file_backed
        }
        builder = InputSetBuilder(
            baseline,
            given,
            _ADVICE,
            varied,
            baseline_overruns=self.doubts.writes_out_of_bounds,
            is_reference=baseline is not self.baseline,
            reconcile=arguments.reconciled,
            on_other_values=self._options.on_other_values,
        )
        if supplied is not None:
            return ExtraInputs([_supplied_set(builder, *entry) for entry in enumerate(supplied)])
        if not varied and (inputs or arguments.has_read_only_arrays):
            return ExtraInputs(notes=[_NOTHING_VARIED])
        return builder.generate()


def _supplied_set(
    builder: InputSetBuilder, number: int, contents: Mapping[str, Buffer]
) -> InputSet:
    name = f"check_inputs[{number}]"
    try:
        return InputSet(builder.on_users_contents(contents), name)
    except (UserFunctionError, NotRepeatableError) as error:
        raise InputError(f"The expected output could not be computed for {name}. {error}") from None


def _refuse_missing_outputs(arrays: Sequence[CheckedArray], options: CheckOptions) -> None:
    for name in options.outputs or ():
        if not any(is_part_of(array.name, name) for array in arrays):
            known = ", ".join(dict.fromkeys(array.name.partition("[")[0] for array in arrays))
            raise InputError(
                f"`outputs` names {quoted(name)}, but no array has that name. The arrays are: "
                f"{known}."
            )
    if not any(array.is_output for array in arrays):
        raise InputError(
            "The function returns no array and changes none of its arguments, so nothing could "
            "be checked. Pass its output as an argument, or return it."
        )


def choose_baseline(
    configs: Iterable[Knobs],
    call: Callable[[Knobs], Any],
    arguments: Arguments,
    options: CheckOptions,
) -> tuple[FunctionChecks, Knobs]:
    """Choose the first configuration with no `BaselineDoubts`, or else the least serious ones."""
    reference = (
        Reference(options.reference, arguments, options.watch_reference)
        if options.reference
        else None
    )
    best: tuple[FunctionChecks, Knobs] | None = None
    first_doubts: BaselineDoubts | None = None
    refusals: list[str] = []
    errors: list[str] = []
    max_tries = USUAL_BASELINE_TRIES
    for tried, config in enumerate(configs, 1):
        if tried - len(errors) > max_tries:
            break
        try:
            if best and best[0].would_gain_nothing_from(partial(call, config)):
                continue
            checks = FunctionChecks(partial(call, config), arguments, options, reference)
            first_doubts = first_doubts or checks.doubts
            if not best or checks.doubts < best[0].doubts:
                best = checks, config
            if checks.doubts.leaves_output_unwritten:
                max_tries = MAX_BASELINE_TRIES
        except UserFunctionError as error:
            errors.append(str(error))
        except InputError as error:
            refusals.append(str(error))
        if best and not any(best[0].doubts):
            break
    if not best:
        if refusals:
            raise InputError(refusals[0])
        raise NothingRanError(f"No configuration ran. {errors[0]}")
    checks, config = best
    checks.adopt()
    if not reference and first_doubts and checks.doubts != first_doubts:
        checks.notes.append(_changed_baseline_note(config, first_doubts))
    return best


def _changed_baseline_note(baseline: Knobs, first_doubts: BaselineDoubts) -> str:
    knobs = ", ".join(f"{name}={value}" for name, value in baseline.items())
    reason = next(text for name, text in _DOUBT_DESCRIPTIONS.items() if getattr(first_doubts, name))
    return (
        f"gridstride used the output of the configuration {knobs} as the expected output. It "
        f"normally uses the first configuration, but the first configuration {reason}. To define "
        "the correct output yourself, pass a `reference` function."
    )
