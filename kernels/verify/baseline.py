"""Running the baseline to get references and tolerances, and testing that it repeats itself."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from gridstride.kernels.errors import UserFunctionError
from gridstride.kernels.runtime.device import Buffer, Device
from gridstride.kernels.verify.arrays import CheckedArray, Tolerance, copy_of, on_host
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.comparison import ArrayComparison, compare, count_updates
from gridstride.kernels.verify.launch import BoundCall, check_call, launch_once
from gridstride.kernels.verify.tolerance import (
    LARGEST_ROUNDING_ERROR,
    PRECISIONS,
    PerturbedOutput,
    UserTolerance,
    precision_of,
    tolerance_for,
    widened,
)

Arrays = Sequence[CheckedArray]

# Atomic sums may vary by this many times the tolerance before they count as a race. The tolerance
# then becomes a multiple of the variation that was seen.
_MAX_VARIATION = 10
_VARIATION_MARGIN = 4
# A small output has few neighbours to take its scale from, so its inputs are perturbed repeatedly.
_SMALL_OUTPUT = 4096
_SMALL_OUTPUT_DRAWS = 3


class NotRepeatableError(Exception):
    """Two launches of the baseline on the same inputs differ by more than rounding explains."""

    def __init__(self, comparison: ArrayComparison) -> None:
        super().__init__(" ".join(comparison.messages))
        self.comparison = comparison


@dataclass(frozen=True)
class Baseline:
    """The call whose outputs are right by definition: a reference, or the first configuration."""

    device: Device
    bind: Callable[[Arrays], BoundCall]
    user_tolerance: UserTolerance = field(default_factory=UserTolerance)
    may_use_atomics: bool = True  # if not, a variation beyond the tolerance is a race

    def record(self, arrays: Arrays) -> list[CheckedArray]:
        """Launch once, and return the arrays with the outputs as their references."""
        launch_once(self.device, self.bind(arrays))
        return [
            replace(array, reference=copy_of(array.values), tolerance=Tolerance())
            if array.is_output
            else array
            for array in arrays
        ]

    def differences_on_repeat(self, arrays: Arrays) -> list[ArrayComparison]:
        """Launch again, and return the arrays whose bits are not those of their references."""
        exact = [replace(array, tolerance=Tolerance(), expected_updates=0) for array in arrays]
        return check_call(self.device, self.bind(exact)).wrong

    def calibrate(
        self, arrays: Arrays, repeats: int = 1, perturb: bool = True
    ) -> list[CheckedArray]:
        """Give each recorded output its tolerance, and test that the baseline meets it again.

        Raises NotRepeatableError if it does not.
        """
        perturbed = self._perturbed_outputs(arrays) if perturb else {}
        calibrated = [self._with_tolerance(array, perturbed.get(array.name)) for array in arrays]
        for _ in range(repeats):
            varying = {found.array.name for found in self.differences_on_repeat(calibrated)}
            calibrated = [
                self._allow_variation(array) if array.is_output and array.name in varying else array
                for array in calibrated
            ]
        return [with_expected_updates(self.device, array) for array in calibrated]

    def _with_tolerance(
        self, array: CheckedArray, perturbed: PerturbedOutput | None = None
    ) -> CheckedArray:
        if not array.is_output:
            return array
        tolerance = tolerance_for(self.device, array, self.user_tolerance, perturbed)
        return replace(array, tolerance=tolerance, expected_updates=0)

    def _allow_variation(self, array: CheckedArray) -> CheckedArray:
        """Widen the tolerance of an output whose `values` hold a repeat that was not exact."""
        # A race also makes the output seem sensitive to its inputs, so that is left out here.
        strict = compare(self.device, self._with_tolerance(array))
        may_widen = self.may_use_atomics and self.user_tolerance == UserTolerance()
        is_rounding = (
            may_widen and strict.is_numerical and (strict.share_of_tolerance < _MAX_VARIATION)
        )
        if strict.is_wrong and not is_rounding:
            raise NotRepeatableError(strict)
        factor = _VARIATION_MARGIN * compare(self.device, array).share_of_tolerance
        if not may_widen or factor <= 1:
            return array
        if factor * array.tolerance.rtol > LARGEST_ROUNDING_ERROR:
            raise NotRepeatableError(strict)
        return replace(array, tolerance=widened(array.tolerance, factor))

    def _perturbed_outputs(self, arrays: Arrays) -> dict[str, PerturbedOutput]:
        """Launch on slightly different floats. A large output is left in its `values`."""
        inputs = [array for array in arrays if array.is_float and array.role in ("in", "both")]
        outputs = [array for array in arrays if array.is_float and array.is_output]
        if not inputs or not outputs or self.user_tolerance.atol is not None:
            return {}
        step = max(precision_of(array).input_step for array in (*inputs, *outputs))
        small = [array for array in outputs if array.elements <= _SMALL_OUTPUT]
        draws: dict[str, list[np.ndarray]] = {array.name: [] for array in small}
        with suppress(
            UserFunctionError
        ):  # the function accepts only exact values, such as sorted ones
            for draw in range(_SMALL_OUTPUT_DRAWS if small else 1):
                contents = {
                    array.name: self._perturbed(array, step, seed=draw * len(inputs) + number)
                    for number, array in enumerate(inputs)
                }
                launch_once(self.device, self.bind(with_contents(arrays, contents)))
                for array in small:
                    draws[array.name].append(on_host(array.values).copy())
            return {
                array.name: self._furthest(array, draws[array.name], step)
                if array.name in draws
                else PerturbedOutput(array.values, step)
                for array in outputs
            }
        return {}

    def _perturbed(self, array: CheckedArray, step: float, seed: int) -> Buffer:
        """A 16-bit float cannot move by less than its epsilon, so fewer of them move further."""
        own_step = max(step, PRECISIONS[array.dtype.name].epsilon)
        share = (step / own_step) ** 2
        target = self.device.arrays.empty(len(array.initial), np.uint8)
        checker_for(self.device).perturb(array.initial, target, array.dtype, own_step, share, seed)
        return target

    def _furthest(
        self, array: CheckedArray, draws: list[np.ndarray], step: float
    ) -> PerturbedOutput:
        outputs = np.stack(draws).view(array.dtype.numpy)
        reference = on_host(array.reference).view(array.dtype.numpy)
        with np.errstate(all="ignore"):
            distances = np.abs(outputs.astype(float) - reference.astype(float))
        furthest = np.nan_to_num(distances, posinf=0).argmax(0)
        values = outputs[furthest, np.arange(array.elements)].view(np.uint8)
        return PerturbedOutput(self.device.arrays.asarray(values), step, len(draws))


def with_contents(arrays: Arrays, contents: Mapping[str, Buffer]) -> list[CheckedArray]:
    """Return the arrays with other initial contents for those that `contents` names."""

    def with_new_contents(array: CheckedArray) -> CheckedArray:
        initial = contents[array.name]
        reference = initial if array.role == "in" else array.reference
        return replace(array, initial=initial, reference=reference)

    return [with_new_contents(array) if array.name in contents else array for array in arrays]


def with_expected_updates(device: Device, array: CheckedArray) -> CheckedArray:
    """Count an in-place update's changes, so that skipping ones within the tolerance is caught."""
    if array.role != "both" or not array.is_float:
        return array
    if array.elements == 1 and array.tolerance.scale and not _is_clear_update(array):
        return array
    return replace(array, expected_updates=count_updates(device, array, array.reference))


def _is_clear_update(array: CheckedArray) -> bool:
    """Whether a single value changes by more than another order of operations could round away."""
    before, after = (
        float(on_host(buffer).view(array.dtype.numpy)[0])
        for buffer in (array.initial, array.reference)
    )
    return abs(after - before) > 8 * precision_of(array).epsilon * abs(before)
