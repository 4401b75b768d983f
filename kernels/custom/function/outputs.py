"""Finding out, by calling a function, what its outputs are and what they should hold."""

import re
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from gridstride.kernels.custom.function.arguments import (
    Arguments,
    Numbers,
    View,
    copied,
    poison_free_memory,
    result_leaves,
    shifted,
    views_in,
)
from gridstride.kernels.custom.function.holdings import MASK
from gridstride.kernels.errors import InputError, RaisedError, first_line, quoted
from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.runtime.checking import Verified, verify, with_due_changes
from gridstride.kernels.runtime.device import Array, Buffer, Enqueue, Mismatch
from gridstride.kernels.runtime.threads import on_all_cores
from gridstride.kernels.runtime.tolerance import RELATIVE_TOLERANCES, on_host, tolerant
from gridstride.kernels.units import counted

PARTLY_WRITTEN = "It leaves part of an output as it was."
# Settings that run, in search of a sound one, and of one that writes all of its outputs.
USUALLY_LOOKED_AT, MOST_LOOKED_AT = 8, 64
_WRITE_REFUSED = re.compile("(destination|output array) is read-only")
_MOST_CALLS = 5  # in one check
_LARGE_BYTES = 2**25  # from which malloc takes fresh pages, and held results would be a burden
_CAST_AT_ONCE = 2**19
_COMPILING_SECONDS = 0.01  # the timer plans by a check's times, so they must not be a first call's


@dataclass(frozen=True)
class Rules:
    reference: Enqueue | None = None
    outputs: Collection[str] | None = None
    rtol: float | None = None
    atol: float | None = None

    def is_output(self, name: str) -> bool:
        outputs = self.outputs
        return outputs is None or any(_is_part(name, each) for each in outputs)


def _is_part(name: str, whole: str) -> bool:
    return f"{name}[".startswith((f"{whole}[", f"{whole}."))


class Outputs:
    """As one setting shows them: every array with its role, and what it should come to hold."""

    def __init__(
        self, call: Enqueue, arguments: Arguments, rules: Rules, expected: Sequence[View]
    ) -> None:
        self._call, self._arguments, self._rules = call, arguments, rules
        self._device = arguments.device
        self.returned = self._find_returned()
        changed = self._find_changed(expected)
        # What lies in an output is checked there.
        self.returned = {x.name: x for x in arguments.outside(self.returned.values(), changed)}
        arguments.restore()
        made = {x.name: x.copy() for x in self._views_of(call()) if x.name in self.returned}
        made |= {name: arguments.views[name].copy() for name in changed}
        views = self.returned | arguments.views
        self.arrays = {name: self._array(view, made.get(name)) for name, view in views.items()}
        self.spoils_an_input = False  # which the reference leaves alone
        self.doubt = ""  # why this setting should not be the others' baseline
        arguments.restore()

    @property
    def compared(self) -> list[Array]:
        return [each for each in self.arrays.values() if each.is_compared]

    def check(self, call: Enqueue) -> Verified:
        """Freed memory may hold a right answer, and so may a buffer that the function keeps."""
        held = dict[int, View]()  # results that missed the poison, so that the next lie elsewhere
        is_large = sum(each.words.nbytes for each in self.returned.values()) > _LARGE_BYTES
        for earlier in range(2 if is_large else _MOST_CALLS):
            poisoned = poison_free_memory([*self.returned.values()])
            verified, own = self._check_once(call)
            own = [x for x in own if not poisoned.holds(x)]
            kept = [each for each in own if each.address in held]
            may_have_compiled = not earlier and verified.runnable.host_seconds > _COMPILING_SECONDS
            if verified.fault or (own == kept and not may_have_compiled):
                break
            held |= {each.address: each for each in own}
        for each in () if verified.fault else kept:
            verified = self._partly_rewritten(each, call) or verified
        return verified

    def _partly_rewritten(self, kept: View, call: Enqueue) -> Verified | None:
        """Zeros are left, as they may be padding. A table that is not written at all is right."""
        saved = kept.copy()
        words = self.arrays[kept.name].reference.view(kept.words.dtype)
        try:
            kept.write(poison := (~words * (words != 0)).view(np.uint8))
            verified, own = self._check_once(call)
            is_rewritten = kept.address in {x.address for x in own} and kept.differs_from(poison)
        finally:
            kept.write(saved)
        is_partly = any(x.name == kept.name and m.unwritten for x, m in verified.mismatches)
        return verified if is_rewritten and is_partly else None

    def _check_once(self, call: Enqueue) -> tuple[Verified, list[View]]:
        """With the results that lie in memory of their own."""
        causes, returned = dict[str, str](), list[View]()

        def keep(result: Any) -> None:
            got = {each.name: each for each in self._views_of(result)}
            for name, due in self.returned.items():
                if name in got and got[name].is_like(due):
                    got[name].gather(self.arrays[name].values)
                    returned.append(got[name])
                elif self.arrays[name].role == "out":
                    found = got[name].layout if name in got else "missing"
                    causes[name] = f"Its {name} is {found}, where {due.layout} is due."

        verified = verify(self._device, self._arguments.bound(call, [*self.arrays.values()], keep))
        found = [(x, replace(m, uncompared=x.name in causes)) for x, m in verified.mismatches]
        fix = ["If that is meant, cast or reshape it in the function."] if causes else []
        cause = " ".join([*causes.values(), *fix])
        own = self._arguments.outside([x for x in returned if x.is_writable])
        returned.clear()  # which `verified` could otherwise keep alive
        return replace(verified, mismatches=found, cause=cause), own

    def settle_roles(self) -> None:
        """An output that the call reads, or leaves part of, is put back and not poisoned."""
        if fault := self.check(self._call).fault:
            self.doubt = f"Two calls with one setting give different outputs. {fault}"
            return
        for name, array in self.arrays.items():
            if array.role != "both":
                continue
            view = self._arguments.views[name]
            # Poison in whole numbers could be taken for indices, so they get a gentler try first.
            gentle = replace(array, initial=shifted(array.reference, view))
            for trial in [*([] if view.is_float else [gentle]), replace(array, role="out")]:
                self.arrays[name] = trial
                wrong = self._wrong_in_a_trial()
                if wrong:
                    self.arrays[name] = array
                    if all(
                        x.name == name and (m.unwritten == m.wrong or trial is gentle)
                        for x, m in wrong
                    ):
                        self.doubt = PARTLY_WRITTEN
                    break

    def hold_to(self, expected: Sequence[View]) -> bool:
        """The reference's arrays take the place of this setting's. Returns whether they agree."""
        left, agrees = self.compared, True
        has_masks = any(each.name.endswith(MASK) for each in left)
        for due in (x for x in expected if has_masks or not x.name.endswith(MASK)):
            fitting = [each for each in left if each.elements == due.words.size]
            if not fitting:
                found = ", ".join(f"{x.name} with {counted(x.elements, 'element')}" for x in left)
                raise InputError(
                    f"The reference gives {due.layout}, which fits no output of the function "
                    f"({found or 'there is no other'}). Return one array for each, in order."
                )
            pairs = ((own, new) for own in fitting if (new := self._referred(own, due)))
            if not (first := next(pairs, None)):
                raise InputError(
                    f"The reference gives {due.layout} with values that {fitting[0].name} cannot "
                    "hold in its dtype. Widen that, or if they are meant to be rounded or to wrap, "
                    "cast the reference."
                )
            matches = (
                (own, new)
                for own, new in chain([first], pairs)
                if not self._device.inspect(replace(new, values=own.reference)).wrong
            )
            own, self.arrays[own.name] = (match := next(matches, None)) or first
            left, agrees = [each for each in left if each is not own], agrees and bool(match)
        self.spoils_an_input = bool(expected) and any(each.role == "both" for each in left)
        return agrees

    def _wrong_in_a_trial(self) -> list[tuple[Array, Mismatch]]:
        try:
            return [pair for pair in self.check(self._call).mismatches if pair[1].wrong]
        except RaisedError:
            self._arguments.restore()
            return [(each, Mismatch(1, 0, 0, 0)) for each in self.compared]

    def _views_of(self, result: Any) -> list[View]:
        return views_in(result_leaves(result, self._rules.is_output), self._device)

    def _find_returned(self) -> dict[str, View]:
        """A buffer that comes back from every call is watched as an argument is."""
        results = []
        for _ in range(2):
            self._arguments.restore()
            results.append(self._views_of(self._call()))
        again = {each.identity for each in self._arguments.outside(results[1])}
        for view in results[0]:
            if view.identity in again:
                self._arguments.add(view)
        return {each.name: each for each in results[0] if each.identity not in again}

    def _find_changed(self, expected: Sequence[View]) -> list[str]:
        """An output may hold the right answer already, so the call is also given other values."""
        arguments = self._arguments
        changed = arguments.changed(arguments.initial)
        for floats in (True, False):
            same = [
                view
                for name, view in arguments.views.items()
                if name not in changed and not isinstance(view.value, np.memmap)
            ]
            wanted = {view for view in same if view.is_float == floats}
            # Other whole numbers can hang or derail a call, so they wait for a sign of an output.
            if not floats and (found := [*changed, *arguments.outside(self.returned.values())]):
                due = [each for each in expected if not each.name.endswith(MASK)]
                sizes = {x.words.size for x in due if not x.is_float and len(due) > len(found)}
                fitting = {view for view in wanted if view.words.size in sizes}
                wanted = self._written_by_numpy(wanted) or fitting
            planted = {
                view.name: shifted(arguments.initial[view.name], view, 1 + number % 7)
                for number, view in enumerate(same)
                if view in wanted
            }
            if not planted:
                continue
            arguments.restore()
            arguments.write(planted)
            before = {view.name: view.copy() for view in same}
            with suppress(RaisedError):
                self._call()
                changed += arguments.changed(before)
        named = self._rules.outputs is not None
        return [x for x in arguments.views if x in changed or (named and self._rules.is_output(x))]

    def _written_by_numpy(self, views: Iterable[View]) -> set[View]:
        """It raises at a write to a read-only array."""
        views = [each for each in views if _can_be_locked(each.value)]
        if not views or not self._raised_while_locked(views):
            return set()
        return {each for each in views if _WRITE_REFUSED.search(self._raised_while_locked([each]))}

    def _raised_while_locked(self, views: Sequence[View]) -> str:
        arrays = sorted((each.value for each in views), key=lambda x: not x.flags.owndata)
        self._arguments.restore()
        try:
            for each in arrays:
                each.flags.writeable = False
            with warnings.catch_warnings(action="ignore"):
                self._call()
        except RaisedError as error:
            return str(error)
        finally:
            for each in arrays:  # owners first
                each.flags.writeable = True
        return ""

    def _array(self, view: View, made: Buffer | None) -> Array:
        initial = self._arguments.initial.get(view.name)
        if made is None:
            return view.against(initial, "in", initial)
        if not self._rules.is_output(view.name):
            return view.against(made, "scratch", made if initial is None else initial)
        array = view.against(made, "out" if initial is None else "both", initial)
        array = replace(array, against="the baseline")
        if initial is None:
            array = replace(array, values=copied(made))
        # A Python float says nothing of the precision that it was worked out in.
        is_number = initial is None and (not view.layout.shape or isinstance(view.value, Numbers))
        return self._tolerant(array, [*self._arguments.views.values()] if is_number else [])

    def _referred(self, own: Array, due: View) -> Array | None:
        """Nothing, if the cast would overflow or drop a fraction as the function may have."""
        flat = due.copy()
        if due.dtype != own.dtype:
            if (values := _cast(on_host(flat).view(due.dtype.numpy), own.dtype)) is None:
                return None
            flat = self._device.arrays.asarray(values.view(np.uint8))
        return self._tolerant(replace(own, reference=flat, against="the reference"), [due])

    def _tolerant(self, array: Array, sources: Sequence[View]) -> Array:
        names = (array.dtype.name, *(each.dtype.name for each in sources))
        loosest = max(array.rtol, *(RELATIVE_TOLERANCES.get(name, 0) for name in names))
        rules = self._rules
        return tolerant(array, loosest if rules.rtol is None else rules.rtol, rules.atol)


def _can_be_locked(value: Any) -> bool:
    """One over another library's memory could not be made writable again."""
    if not isinstance(value, np.ndarray):
        return False
    owner = value if value.base is None else value.base
    return isinstance(owner, np.ndarray) and owner.flags.owndata and owner.flags.writeable


def _cast(exact: np.ndarray, dtype: DType) -> np.ndarray | None:
    values = np.empty(len(exact), dtype.numpy)

    def spoils(start: int) -> bool:
        given, made = (each[start : start + _CAST_AT_ONCE] for each in (exact, values))
        with np.errstate(all="ignore"):
            made[:] = given
            lost = np.isfinite(given) & ~np.isfinite(made) if dtype.c_float else made != given
        return bool(lost.any())

    return None if any(on_all_cores(spoils, range(0, len(exact), _CAST_AT_ONCE))) else values


def find_outputs(
    settings: Iterable[Knobs], call: Callable[[Knobs], Any], arguments: Arguments, rules: Rules
) -> tuple[Outputs, Knobs]:
    """From the first setting that raises no doubt, and else from the least doubtful."""
    expected = _expected(arguments, rules)
    least: tuple[int, Outputs, Knobs] | None = None
    problems, raised = list[str](), list[str]()
    most = USUALLY_LOOKED_AT
    for tried, knobs in enumerate(settings, 1):
        try:
            doubt, outputs = _looked_at(partial(call, knobs), arguments, rules, expected)
            least = least if least and least[0] <= doubt else (doubt, outputs, knobs)
            most = MOST_LOOKED_AT if outputs.doubt == PARTLY_WRITTEN else most
        except RaisedError as error:
            raised.append(str(error))
        except InputError as error:
            problems.append(str(error))
        arguments.restore()
        if (least and not least[0]) or tried - len(raised) == most:
            break
    if not least:
        raise InputError(problems[0] if problems else f"No setting ran. {raised[0]}")
    _, outputs, baseline = least
    outputs.arrays = {k: with_due_changes(arguments.device, x) for k, x in outputs.arrays.items()}
    return outputs, baseline


def _looked_at(
    call: Enqueue, arguments: Arguments, rules: Rules, expected: Sequence[View]
) -> tuple[int, Outputs]:
    """With how doubtful a baseline it is, from 0."""
    outputs = Outputs(call, arguments, rules, expected)
    for name in rules.outputs or ():
        if not any(_is_part(each, name) for each in outputs.arrays):
            known = ", ".join(dict.fromkeys(x.partition("[")[0] for x in outputs.arrays))
            raise InputError(f"`outputs` names {quoted(name)}. The arrays are: {known}.")
    if not outputs.compared:
        raise InputError(
            "The function returns no array and changes none of its arguments, so nothing could "
            "be checked. Pass its output as an argument, or return it."
        )
    outputs.settle_roles()
    is_unsteady = outputs.doubt not in ("", PARTLY_WRITTEN)
    if is_unsteady and not expected:
        raise InputError(
            f"{outputs.doubt} Seed its random numbers, or raise rtol if a sum's order varies."
        )
    agrees = outputs.hold_to(expected)
    return 4 * (not agrees) + 2 * is_unsteady + bool(
        outputs.doubt or outputs.spoils_an_input
    ), outputs


def _expected(arguments: Arguments, rules: Rules) -> list[View]:
    """What the reference returns, or else the arguments as it leaves them."""
    if not rules.reference:
        return []
    try:
        result = rules.reference()
    except Exception as error:
        raise InputError(
            f"The reference raised {type(error).__name__}: {first_line(error)}. It is called "
            "with the function's arguments, and no knobs."
        ) from error
    views = views_in(result_leaves(result), arguments.device)
    views = views or [arguments.views[name] for name in arguments.changed(arguments.initial)]
    if not views:
        raise InputError("The reference returns no array and changes none. Return the output.")
    detached = [each.detached() for each in views]
    arguments.restore()
    return detached
