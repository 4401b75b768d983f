"""A function, its caller's arrays and its settings, ready for the bench."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gridstride.kernels.custom.function.arguments import Arguments
from gridstride.kernels.custom.function.outputs import USUALLY_LOOKED_AT, Rules, find_outputs
from gridstride.kernels.errors import InputError, RaisedError, first_line
from gridstride.kernels.planning.call import Call
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.checking import Verified
from gridstride.kernels.runtime.device import Array, Device, Enqueue
from gridstride.kernels.runtime.libraries import LibraryName
from gridstride.kernels.runtime.tensors import Tensors
from gridstride.kernels.runtime.tolerance import on_host, sampled

Watch = Callable[[Knobs], AbstractContextManager[object]]  # around whatever may end the process


class Watchers(NamedTuple):
    """They let a later process tell which setting ended this one."""

    watch: Watch
    compile_ahead: Callable[[Sequence[Enqueue]], bool]
    announcer: Callable[[Knobs], Callable[[], None] | None]


def guarded(call: Enqueue, device: Device) -> Any:
    try:
        return call()
    except Exception as error:
        device.synchronize()  # which raises if it has faulted
        raise RaisedError(f"It raised {type(error).__name__}: {_gist(error)}.") from error


def _gist(error: BaseException) -> str:
    """A compiler's error begins with the source that it quotes, and ends with the point."""
    lines = str(error).strip().splitlines()
    if len(lines) > 1 and lines[0].startswith("at "):
        return _gist(error.__cause__) if error.__cause__ else lines[-1][:300].rstrip(".")
    return first_line(error)


def _call_once(bind: Callable[[Knobs], Enqueue], watch: Watch, device: Device, knobs: Knobs) -> Any:
    with watch(knobs):
        try:
            return guarded(bind(knobs), device)
        finally:  # also when it is cut short, or a fault would be laid on the next setting
            device.synchronize()


def _is_all_nan(array: Array) -> bool:
    forms = (form(array.reference).view(array.dtype.numpy) for form in (sampled, on_host))
    return bool(array.dtype.c_float) and all(np.isnan(each).all() for each in forms)


def _call_each(*steps: Callable[[], None] | None) -> None:
    for step in filter(None, steps):
        step()


class FunctionTensors(Tensors):
    """It is in no cycle, so its copies are freed as soon as it is done with."""

    def __init__(
        self,
        call: Call[Any],
        arguments: Arguments,
        bind: Callable[[Knobs], Enqueue],
        settings: Sequence[Knobs],
        rules: Rules,
        watchers: Watchers,
        tries_all: bool,
    ) -> None:
        super().__init__(call, arguments.device)
        self._arguments, self._bind, self._rules = arguments, bind, rules
        self._watch, self._compile_ahead, self._announcer = watchers
        self._compiled = set[str]()
        self._call_once = partial(_call_once, bind, self._watch, self.device)
        with self.device.compiling_checks(each.dtype for each in arguments.views.values()):
            self._compile(settings if tries_all else settings[:USUALLY_LOOKED_AT])
        self._outputs, baseline = find_outputs(settings, self._call_once, arguments, rules)
        if all(map(_is_all_nan, self._outputs.compared)):
            raise InputError(
                "Its output is all NaN, so a check could prove nothing. Give it inputs on which it "
                "has an answer, and none that are left uninitialised."
            )
        self.arrays = [*self._outputs.arrays.values()]
        if reason := self.device.why_not_timed(self._outputs.check(bind(baseline)).runnable):
            raise InputError(reason)

    def compile_ahead(self, plans: Sequence[Plan], upcoming: Sequence[Plan]) -> None:
        if waiting := [each.knobs for each in plans if repr(each.knobs) not in self._compiled]:
            self._compile(waiting)

    def _compile(self, settings: Sequence[Knobs]) -> None:
        self._compiled |= set(map(repr, settings))
        if self._compile_ahead([partial(self._call_once, each) for each in settings]):
            self._arguments.restore()

    def check(self, candidate: Plan | LibraryName) -> Verified:
        if isinstance(candidate, str):
            return super().check(candidate)
        enqueue = self._bind(candidate.knobs)
        try:
            with self._watch(candidate.knobs):
                verified = self._outputs.check(partial(guarded, enqueue, self.device))
        except RaisedError:
            self._arguments.restore()
            raise
        reset = verified.runnable.reset
        if announce := self._announcer(candidate.knobs):
            reset = partial(_call_each, announce, reset)
        runnable = replace(verified.runnable, enqueue=enqueue, reset=reset)
        verified = replace(verified, runnable=runnable)
        wrong = [each.name for each, mismatch in verified.mismatches if mismatch.wrong]
        names = [each.name for each in self._outputs.compared]
        if self._rules.outputs is None and wrong and {*wrong} < {*names} and not verified.cause:
            cause = f"If {wrong[0]} is only scratch, name the real outputs with `outputs=`."
            return replace(verified, cause=cause)
        return verified
