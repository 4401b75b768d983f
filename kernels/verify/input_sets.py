"""Building the extra input sets on which a configuration must also agree with the baseline."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gridstride.kernels.errors import UserFunctionError
from gridstride.kernels.runtime.device import Buffer
from gridstride.kernels.verify.arrays import CheckedArray, is_constant, sample_values
from gridstride.kernels.verify.baseline import Arrays, Baseline, NotRepeatableError, with_contents
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.comparison import compare
from gridstride.kernels.verify.inputs import Domain, InputGenerator, Range, looks_like_mask, risk_of
from gridstride.kernels.verify.launch import InputSet
from gridstride.kernels.verify.tolerance import UserTolerance, precision_of, widened

Contents = Mapping[str, Buffer]
Domains = dict[str, Domain]

# Special inputs look for mistakes whose effect is large. They also make a correct kernel's
# rounding errors larger, so the tolerance is wider on them.
_SPECIAL_INPUTS_WIDENING = 4
# Inputs of one sign look for a wrong maximum or minimum, which is far off. A long sum of them
# rounds much worse than one of both signs, so every limit is at least this wide on them.
_ONE_SIGN_RTOL = 0.05
_SHORTEST_REDUCTION = 8  # input elements for each output element
_SMALL_UPDATE = 10  # an update under this many times the tolerance could be wrong unnoticed
_MAX_WIDENED_INPUTS = 8  # inputs that are tried one at a time on a wider domain


class OutsideDomainError(Exception):
    """The baseline has no usable answer on some inputs. The message is a full sentence on why."""


@dataclass(frozen=True)
class ExtraInputs:
    """The extra input sets, and notes for the user on what they could not cover."""

    sets: list[InputSet] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _SpecialInputs(NamedTuple):
    """Inputs that expose one kind of mistake. They are skipped if the baseline cannot take them."""

    description: str
    contents: Contents
    smallest_rtol: float = 0


@dataclass(frozen=True)
class InputSetBuilder:
    """Generates inputs, and narrows their domain where the baseline cannot take them.

    A function that needs positive inputs shows it by raising, by giving NaNs or infinities, or by
    writing out of bounds. Such an input is then kept positive, or within its given range.
    """

    baseline: Baseline
    given: Arrays  # calibrated, on the user's own values
    advice: str  # tells the user how to supply inputs that suit the kernel
    ranges: Mapping[str, Range | None]  # the inputs to vary, each with any range declared for it
    baseline_overruns: bool = False  # it writes out of bounds even on the given values
    is_reference: bool = False  # the baseline is the user's reference, and not a configuration
    # Makes the contents of arrays that share memory agree with each other.
    reconcile: Callable[[Contents], Contents] = lambda contents: contents
    # Wraps the launches on each choice of domains, which its argument names.
    on_other_values: Callable[[str], AbstractContextManager[object]] = lambda label: nullcontext()

    def generate(self) -> ExtraInputs:
        """Return random inputs, and the special ones that suit this kind of kernel."""
        generators = self._generators()
        if not generators:
            return ExtraInputs()
        domains, arrays, reason = self._widest_domains(generators)
        notes = self._notes(generators, domains, reason)
        if not arrays:
            return ExtraInputs(notes=notes)
        sets = [InputSet(arrays, "random inputs", self.advice)]
        unrestricted = {
            name: generator
            for name, generator in generators.items()
            if generator.accepts_any_value(domains[name])
        }
        special = [
            self._large_ends(generators, domains),
            *_one_sign_inputs(arrays, unrestricted),
            *_small_update_inputs(arrays, unrestricted),
        ]
        for inputs in special:
            with suppress(OutsideDomainError):
                sets.append(self._special_set(inputs, risk_of(domains.values())))
        return ExtraInputs(sets, notes)

    def _special_set(self, inputs: _SpecialInputs, risk: str) -> InputSet:
        arrays = self._on_contents(f"{risk}: {inputs.description}", inputs.contents)
        if self.baseline.user_tolerance.rtol is None:
            arrays = [_with_wider_tolerance(array, inputs.smallest_rtol) for array in arrays]
        return InputSet(arrays, inputs.description, self.advice)

    def _on_contents(self, label: str, contents: Contents) -> list[CheckedArray]:
        """Run the baseline on these contents, and return calibrated arrays.

        Raises OutsideDomainError if it has no usable answer on them.
        """
        user = self.baseline.user_tolerance
        baseline = replace(self.baseline, user_tolerance=self._relative_tolerance())
        try:
            with quietly(), self.on_other_values(label):
                recorded = baseline.record(with_contents(self.given, self.reconcile(contents)))
                self._refuse_bad_launch(recorded)
                calibrated = baseline.calibrate(recorded)
        except UserFunctionError as error:
            raise OutsideDomainError(str(error)) from None
        except NotRepeatableError:
            raise OutsideDomainError("Two identical launches gave different outputs.") from None
        return [_with_atol(array, user.atol or 0) for array in calibrated]

    def on_users_contents(self, contents: Contents) -> list[CheckedArray]:
        """Run the baseline on extra inputs that the user supplied, and return calibrated arrays."""
        recorded = self.baseline.record(with_contents(self.given, self.reconcile(contents)))
        return self.baseline.calibrate(recorded)

    def _generators(self) -> dict[str, InputGenerator]:
        inputs = [array for array in self.given if array.name in self.ranges]
        accumulators = self._accumulators(inputs)
        varied = [array for array in inputs if array.name not in accumulators]
        masks = {array.name for array in varied if looks_like_mask(array)}
        if len(masks) == len(varied):  # then they are the data, and there is nothing to mask
            masks = set()
        return {
            array.name: InputGenerator(
                self.baseline.device, array, self.ranges[array.name], array.name in masks
            )
            for array in varied
        }

    def _accumulators(self, inputs: Arrays) -> set[str]:
        """Name the outputs whose constant starting value a configuration may rely on.

        A zeroed output that a kernel adds to is the usual case. Random contents would show a
        difference between adding and overwriting, which the user does not care about.
        """
        candidates = [
            array
            for array in inputs
            if array.role == "both" and is_constant(array.initial, array.dtype)
        ]
        names = {array.name for array in candidates}
        others = [array for array in self.given if array.role != "out" and array.name not in names]
        if not candidates or all(is_constant(array.initial, array.dtype) for array in others):
            return set()  # no input holds real data, so the constants are only placeholders
        device = self.baseline.device
        contents = {
            array.name: InputGenerator(device, array).random(Domain.SIGNED) for array in candidates
        }
        try:
            with quietly(), self.on_other_values(risk_of([Domain.SIGNED])):
                probed = self.baseline.record(with_contents(self.given, self.reconcile(contents)))
        except UserFunctionError:
            return names
        return {
            given.name
            for given, on_random in zip(self.given, probed, strict=True)
            if given.name in names and self._only_accumulates(given, on_random)
        }

    def _only_accumulates(self, given: CheckedArray, on_random: CheckedArray) -> bool:
        """Whether the baseline overwrites, skips, adds to or takes the maximum with each element.

        If a reference reads the old contents in any way, they are a real input.
        """
        start, result, other_start, other_result = (
            sample_values(buffer, given.dtype)
            for buffer in (given.initial, given.reference, on_random.initial, on_random.reference)
        )
        with quietly():
            outcomes = [result, other_start]
            if not self.is_reference:
                outcomes.append(result - start + other_start)
                outcomes.append(np.maximum(result, other_start))
                outcomes.append(np.minimum(result, other_start))
            allowed = given.tolerance.rtol * (np.abs(other_result) + np.abs(other_result).mean())
            is_explained = (np.abs(np.array(outcomes) - other_result) <= allowed).any(axis=0)
        return bool(is_explained.mean() > 0.9)

    def _widest_domains(
        self, generators: Mapping[str, InputGenerator]
    ) -> tuple[Domains, list[CheckedArray], str]:
        """Find domains that the baseline accepts. Also return its arrays, and its first refusal."""
        refusals: dict[str, str] = {}

        def attempt(domains: Domains) -> list[CheckedArray]:
            label = " ".join(domain.name for domain in domains.values())
            if label in refusals or set(domains.values()) == {Domain.GIVEN}:
                return []
            try:
                contents = {name: generators[name].random(domains[name]) for name in domains}
                return self._on_contents(risk_of(domains.values()), contents)
            except OutsideDomainError as error:
                refusals[label] = str(error)
                return []

        for limit in Domain:
            domains = {name: generators[name].widest_domain_within(limit) for name in generators}
            if arrays := attempt(domains):
                break
        # Often only one of the inputs is restricted, such as a variance beside its signed data.
        for name in list(generators)[:_MAX_WIDENED_INPUTS]:
            wider = domains | {name: generators[name].widest_domain_within(Domain.SIGNED)}
            if wider != domains and (on_wider := attempt(wider)):
                domains = wider
                arrays = on_wider
        return domains, arrays, next(iter(refusals.values()), "")

    def _large_ends(
        self, generators: Mapping[str, InputGenerator], domains: Domains
    ) -> _SpecialInputs:
        output_elements = sum(array.elements for array in self.given if array.is_output)
        contents = {
            name: generators[name].with_large_ends(domain, output_elements, number)
            for number, (name, domain) in enumerate(domains.items())
        }
        return _SpecialInputs("random inputs whose first and last elements are large", contents)

    def _refuse_bad_launch(self, recorded: Arrays) -> None:
        device = self.baseline.device
        checker = checker_for(device)
        for array, given in zip(recorded, self.given, strict=True):
            found = compare(device, replace(array, role="scratch") if array.is_output else array)
            if found.differences.guard_bytes and not self.baseline_overruns:
                raise OutsideDomainError(f"The call wrote outside the bounds of {array.name}.")
            if found.is_wrong:
                raise OutsideDomainError(f"The call changed its input {array.name}.")
            if not (array.is_output and array.is_float):
                continue
            nans, infinities = checker.count_non_finite(array.reference, array.dtype)
            if nans or infinities:
                given_nans, given_infinities = checker.count_non_finite(
                    given.reference, given.dtype
                )
                if nans > given_nans or infinities > given_infinities:
                    kind = "NaNs" if nans > given_nans else "infinities"
                    raise OutsideDomainError(f"The call produced {kind} in {array.name}.")

    def _relative_tolerance(self) -> UserTolerance:
        """Return the tolerance for generated inputs. The user's rtol applies only if wider."""
        rtol = self.baseline.user_tolerance.rtol or 0
        defaults = (precision_of(a).rtol for a in self.given if a.is_output and a.is_float)
        return UserTolerance(rtol if rtol > min(defaults, default=0) else None)

    def _notes(
        self, generators: Mapping[str, InputGenerator], domains: Domains, reason: str
    ) -> list[str]:
        narrowed = [
            f"{name} was checked only on {domain.value}"
            for name, domain in domains.items()
            if domain is not generators[name].widest_domain_within(Domain.SIGNED)
        ]
        if not narrowed:
            return []
        reduced_checks = ", and ".join(narrowed[:3]) + (", and so on" if narrowed[3:] else "")
        reference_name = next(array.reference_name for array in self.given if array.is_output)
        return [
            "gridstride tried random inputs with both positive and negative values, but "
            f"{reference_name} failed on those inputs. {reason} As a result, {reduced_checks}."
        ]


def _one_sign_inputs(
    on_random: Arrays, generators: Mapping[str, InputGenerator]
) -> Iterator[_SpecialInputs]:
    """Yield negative and then positive inputs, if the kernel may find a maximum or a minimum."""
    extremes = [array for array in on_random if array.is_output and _may_hold_extremes(array)]
    if not extremes:
        return
    shortest = _SHORTEST_REDUCTION * min(array.elements for array in extremes)
    reduced = [
        array.name
        for array in on_random
        if array.name in generators and array.role == "in" and array.elements >= shortest
    ]
    if not reduced:
        return
    for sign, description in ((-1, "negative random inputs"), (1, "positive random inputs")):
        contents = {name: generators[name].with_one_sign(sign) for name in reduced}
        yield _SpecialInputs(description, _input_contents(on_random) | contents, _ONE_SIGN_RTOL)


def _may_hold_extremes(output: CheckedArray) -> bool:
    """Whether an output holds indices, or has one sign although its inputs have both."""
    if not output.is_float:
        return True
    values = sample_values(output.reference, output.dtype)
    return bool(max(np.mean(values > 0), np.mean(values < 0)) > 0.9)


def _small_update_inputs(
    on_random: Arrays, generators: Mapping[str, InputGenerator]
) -> Iterator[_SpecialInputs]:
    """Yield inputs that isolate the terms of a small in-place update, such as an optimizer's step.

    Such an update lies within the tolerance of the old value, even if its sign is wrong.
    """
    updated = [
        array.name for array in on_random if array.name in generators and _is_small_update(array)
    ]
    others = [name for name in generators if name not in updated]
    if not updated or not others:
        return
    for names in (updated, others):
        zeros = {name: generators[name].zeros() for name in names}
        description = f"random inputs with zeros in {names[0]}"
        yield _SpecialInputs(description, _input_contents(on_random) | zeros)


def _is_small_update(array: CheckedArray) -> bool:
    if array.role != "both":
        return False
    before = sample_values(array.initial, array.dtype)
    after = sample_values(array.reference, array.dtype)
    limit = _SMALL_UPDATE * array.tolerance.rtol * np.abs(before).mean()
    return bool(np.abs(after - before).mean() < limit)


def _input_contents(arrays: Arrays) -> dict[str, Buffer]:
    return {array.name: array.initial for array in arrays if array.role in ("in", "both")}


def _with_wider_tolerance(array: CheckedArray, smallest_rtol: float) -> CheckedArray:
    factor: float = _SPECIAL_INPUTS_WIDENING
    if array.tolerance.bias_rtol:
        factor = max(factor, smallest_rtol / array.tolerance.bias_rtol)
    return replace(array, tolerance=widened(array.tolerance, factor))


def _with_atol(array: CheckedArray, atol: float) -> CheckedArray:
    if not (array.is_output and array.is_float) or atol <= array.tolerance.atol:
        return array
    return replace(array, tolerance=replace(array.tolerance, atol=atol))


@contextmanager
def quietly() -> Iterator[None]:
    """Hide NumPy's warnings about values that the user did not choose."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield
