"""A function, its arrays and its configurations, ready for the bench."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gridstride.kernels.errors import InputError, UserFunctionError
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.runtime.device import Buffer, Device, Enqueue
from gridstride.kernels.targets.function.arguments import Arguments
from gridstride.kernels.targets.function.calling import reporting_errors
from gridstride.kernels.targets.function.checks import USUAL_BASELINE_TRIES, choose_baseline
from gridstride.kernels.targets.function.outputs import CheckOptions
from gridstride.kernels.targets.prepared import PreparedTarget
from gridstride.kernels.targets.target import Variant
from gridstride.kernels.verify.arrays import CheckedArray
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.launch import CheckResult

# Wraps a call that may crash the process.
Watch = Callable[[Knobs], AbstractContextManager[object]]


class Watchers(NamedTuple):
    """Hooks that let a later process tell which configuration ended this one."""

    watch: Watch
    compile_ahead: Callable[[Sequence[Enqueue]], bool]
    announcer: Callable[[Knobs], Callable[[], None] | None]


def _call_once(bind: Callable[[Knobs], Enqueue], watch: Watch, device: Device, knobs: Knobs) -> Any:
    """Call one configuration under `watch`, and wait until the device has finished it."""
    with watch(knobs):
        try:
            return reporting_errors(bind(knobs), device)
        finally:  # Without this, a fault would be attributed to the next configuration.
            device.synchronize()


def _is_all_nan(device: Device, array: CheckedArray) -> bool:
    if not array.is_float:
        return False
    nans, _ = checker_for(device).count_non_finite(array.reference, array.dtype)
    return nans == array.elements


def _call_each(*steps: Callable[[], None] | None) -> None:
    for step in filter(None, steps):
        step()


class PreparedFunction(PreparedTarget):
    """A Python function with its arguments and its baseline, ready to check configurations.

    It must stay out of reference cycles, so that its GPU copies are freed as soon as it is dropped.
    """

    can_be_rebuilt = False

    def __init__(
        self,
        bytes_moved: int,
        arguments: Arguments,
        bind: Callable[[Knobs], Enqueue],
        configs: Sequence[Knobs],
        options: CheckOptions,
        watchers: Watchers,
        tries_all: bool,
    ) -> None:
        super().__init__(arguments.device, bytes_moved)
        self._arguments = arguments
        self._bind = bind
        self._options = options
        self._watch, self._compile_ahead, self._announcer = watchers
        self._compiled = set[str]()
        self._call_once = partial(_call_once, bind, self._watch, self.device)
        with checker_for(self.device).compiling(view.dtype for view in arguments.views.values()):
            self._compile(configs if tries_all else configs[:USUAL_BASELINE_TRIES])
        self._checks, baseline = choose_baseline(configs, self._call_once, arguments, options)
        self.arrays = self._checks.arrays
        self.coverage = self._checks.coverage
        if all(_is_all_nan(self.device, array) for array in self.arrays if array.is_output):
            raise InputError(
                "The function's output is all NaN, so gridstride cannot check whether it is "
                "correct. Make sure that the function's inputs are valid and initialised."
            )
        if reason := self.device.why_not_timed(self._checks.check(bind(baseline)).runnable):
            raise InputError(reason)

    def add_extra_inputs(self, supplied: Sequence[Mapping[str, Buffer]] | None) -> None:
        """Check on the caller's extra inputs too, or on generated ones if there are none."""
        self._checks.add_extra_inputs(supplied)
        self.notes = self._checks.notes

    def compile_ahead(self, variants: Sequence[Variant], upcoming: Sequence[Variant]) -> None:
        configs = (variant.knobs for variant in variants)
        if waiting := [config for config in configs if repr(config) not in self._compiled]:
            self._compile(waiting)

    def _compile(self, configs: Sequence[Knobs]) -> None:
        self._compiled |= set(map(repr, configs))
        if self._compile_ahead([partial(self._call_once, config) for config in configs]):
            self._arguments.restore()

    def check(self, variant: Variant) -> CheckResult:
        enqueue = self._bind(variant.knobs)
        call = partial(reporting_errors, enqueue, self.device)
        try:
            result = self._checks.check(call, partial(self._watch, variant.knobs))
        except UserFunctionError:
            self._arguments.restore()
            raise
        reset = result.runnable.reset
        if announce := self._announcer(variant.knobs):
            reset = partial(_call_each, announce, reset)
        result = replace(result, runnable=replace(result.runnable, enqueue=enqueue, reset=reset))
        wrong = [comparison.array.name for comparison in result.wrong]
        outputs = {array.name for array in self.arrays if array.is_output}
        is_explained = result.cause or result.sufficient_rtol
        if self._options.outputs is None and wrong and {*wrong} < outputs and not is_explained:
            advice = (
                f"If `{wrong[0]}` is only scratch space, exclude it from the check by listing the "
                "real outputs in `outputs=`."
            )
            return replace(result, advice=advice)
        return result
