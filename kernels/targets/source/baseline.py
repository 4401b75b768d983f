"""Running a described kernel's baseline to compute the reference outputs.

A baseline is refused if its outputs could not tell a correct configuration from a wrong one.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.device import Buffer, Device
from gridstride.kernels.runtime.tensors import RANDOM_PERIOD, repeat_to_size
from gridstride.kernels.targets.source.arrays import initial_bytes, parse_initial_distribution
from gridstride.kernels.targets.source.description import ArgumentDescription, KernelDescription
from gridstride.kernels.verify.arrays import CheckedArray
from gridstride.kernels.verify.baseline import (
    Arrays,
    Baseline,
    NotRepeatableError,
    with_contents,
    with_expected_updates,
)
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.comparison import (
    ArrayComparison,
    compare,
    count_different,
    count_updates,
    share_of_elements,
    wrote_outside,
)
from gridstride.kernels.verify.coverage import Coverage, measure_coverage
from gridstride.kernels.verify.input_sets import InputSetBuilder
from gridstride.kernels.verify.inputs import Range
from gridstride.kernels.verify.launch import BoundCall, CheckResult, InputSet, check_call
from gridstride.kernels.verify.tolerance import UserTolerance, tolerance_for

BASELINE = "The baseline (the starting configuration, with no grid cap)"

_REPEATS = 2
# A shorter array of random integers may have the same values when it is generated again.
_MIN_REGENERATED_INTEGERS = 17
# The elements of these distributions depend on each other, so an array must be generated whole.
_STRUCTURED = ("permutation", "offsets")
_PROVES_NOTHING = (
    "so gridstride cannot tell a correct configuration from an incorrect one. No configurations "
    "are ranked."
)
_ADVICE = (
    "If an input needs particular values, such as sorted values, list that input under "
    "`fixed_inputs`. Then gridstride will not replace its values during checks."
)


@dataclass(frozen=True)
class References:
    """All that a described kernel's configurations are checked against."""

    input_sets: list[InputSet]  # The first set holds the described values.
    coverage: dict[str, Coverage]
    notes: list[str]


def take_references(
    device: Device,
    description: KernelDescription,
    arrays: Arrays,
    bind: Callable[[Arrays], BoundCall],
    has_atomics: bool,
    given_inputs_only: bool = False,
) -> References:
    """Run the baseline to compute the references. Raises InputError if it is unusable.

    `bind` returns the baseline's launch on the arrays that it is given.
    `given_inputs_only` leaves out the generated inputs and the coverage, which take many launches.
    """
    user = UserTolerance(description.rtol, description.atol)
    baseline = Baseline(device, bind, user, has_atomics)
    from_files = {array.name: array.expected for array in description.arrays if array.expected}
    recorded = baseline.record(arrays)
    overruns = any(wrote_outside(device, array) for array in recorded)
    _require_output(device, recorded, from_files)
    try:
        calibrated = baseline.calibrate(recorded, _REPEATS)
    except NotRepeatableError as error:
        if error.comparison.array.name not in from_files:
            raise InputError(_not_repeatable(error.comparison, has_atomics)) from None
        calibrated = []
    if not from_files:  # An `expected` file is trusted without this check.
        _require_meaningful_check(baseline, description, calibrated)

    given, matches_files = _with_expected_files(baseline, arrays, recorded, calibrated, from_files)
    if not matches_files:
        note = (
            "The baseline's output does not match the expected output that you provided. "
            "gridstride therefore skipped the checks on generated inputs, which rely on a correct "
            "baseline."
        )
        return References([InputSet(given)], {}, [note])
    if given_inputs_only:
        return References([InputSet(given)], {}, [])
    extra = InputSetBuilder(
        baseline, calibrated, _ADVICE, _ranges_of_varied_inputs(description), overruns
    ).generate()
    coverage = _coverage(baseline, calibrated, description.fixed_inputs)
    return References([InputSet(given), *extra.sets], coverage, extra.notes)


def varied_inputs(description: KernelDescription) -> list[str]:
    """Name the inputs that are also given values outside those that the description states."""
    arrays = {array.name: array for array in description.arrays}
    return [
        name
        for name in _ranges_of_varied_inputs(description)
        if not parse_initial_distribution(arrays[name], description)
    ]


def _ranges_of_varied_inputs(description: KernelDescription) -> dict[str, Range | None]:
    """Return the float inputs that get other values, each with the range that it must stay in."""
    inputs = [
        array
        for array in description.arrays
        if array.role in ("in", "both") and array.type.c_float and not array.fold
    ]
    varied: dict[str, Range | None] = {}
    for array in inputs:
        kind, numbers = parse_initial_distribution(array, description) or ("", [])
        if array.name not in description.fixed_inputs and kind not in _STRUCTURED:
            varied[array.name] = _declared_range(kind, numbers)
    return varied


def _declared_range(kind: str, numbers: list[float]) -> Range | None:
    """Return the range that a distribution such as uniform(0, 1) confines an input to, if any."""
    if not numbers:
        return None
    if kind != "normal":
        return numbers[0], numbers[1]
    mean, spread = numbers
    return (mean - 3 * abs(spread), mean + 3 * abs(spread)) if mean and spread else None


def _with_expected_files(
    baseline: Baseline,
    arrays: Arrays,
    recorded: Arrays,
    calibrated: Arrays,
    expected: Mapping[str, str],
) -> tuple[list[CheckedArray], bool]:
    """Put the `expected` files in place of the baseline's outputs, and say if the two agree."""
    device = baseline.device
    files = {array.name: array for array in arrays if array.name in expected}

    def with_file_as_reference(array: CheckedArray) -> CheckedArray:
        if array.name not in files:
            return array
        file = files[array.name]
        array = replace(array, reference=file.reference, reference_name=expected[array.name])
        return with_expected_updates(device, array)

    if calibrated:
        given = [with_file_as_reference(array) for array in calibrated]
        pairs = zip(given, recorded, strict=True)
        outputs = (
            replace(array, values=baseline_output.reference, guards=())
            for array, baseline_output in pairs
            if array.name in files
        )
        if not any(compare(device, output).is_wrong for output in outputs):
            return given, True
    # A wrong baseline says nothing about the right tolerance, so that comes from the files alone.
    given = [with_file_as_reference(array) for array in recorded]
    user = baseline.user_tolerance
    return [
        replace(array, tolerance=tolerance_for(device, array, user)) if array.is_output else array
        for array in given
    ], False


def _coverage(baseline: Baseline, arrays: Arrays, fixed: Collection[str]) -> dict[str, Coverage]:
    def check(trial: Arrays) -> CheckResult:
        return check_call(baseline.device, baseline.bind(trial))

    coverage = measure_coverage(baseline.device, check, arrays, fixed)
    for array in arrays:
        if array.role == "both" and not coverage[array.name].is_read:
            coverage[array.name] = replace(coverage[array.name], unread_bytes=len(array.values))
    return coverage


def _require_output(device: Device, arrays: Arrays, from_files: Collection[str]) -> None:
    """Raise InputError if the baseline wrote nothing, or left only NaNs and infinities."""
    outputs = [array for array in arrays if array.is_output]
    if not from_files and all(
        array.role == "both" and not count_updates(device, array, array.reference)
        for array in outputs
    ):
        raise InputError(
            "The baseline changed none of its arrays, so there is no reference output to check "
            "against. Check the scalar arguments and the grid size. Also check that each output "
            "array has the role `out` or `both`."
        )
    for array in outputs:
        if not array.is_float or array.name in from_files:
            continue
        if (
            sum(checker_for(device).count_non_finite(array.reference, array.dtype))
            == array.elements
        ):
            raise InputError(
                f"After the baseline launch, `{array.name}` holds only infinities or NaNs. "
                "gridstride cannot detect incorrect output by comparing with those values. Check "
                "that the kernel writes the whole array. If the values overflow, use a wider dtype "
                "or other initial values, such as uniform(0, 1)."
            )


def _not_repeatable(comparison: ArrayComparison, has_atomics: bool) -> str:
    """Explain why two launches of the baseline differ, and how to fix that."""
    array = comparison.array
    found = comparison.differences
    is_write_only = array.role == "out"
    if comparison.is_only_unwritten and is_write_only:
        return (
            f"The baseline never writes {share_of_elements(array, found.wrong)}. The first "
            f"unwritten element is at index {found.first_wrong:,}. Check the grid and the array's "
            "length. If the kernel is meant to write only part of the array, or to accumulate into "
            "it, set the array's role to `both` (input and output)."
        )
    where = share_of_elements(array, found.wrong) if found.wrong else array.name
    by = f", by up to {found.largest_error:.2g}" if found.largest_error else ""
    fixes = []
    if is_write_only:
        fixes.append(
            "If the kernel reads this array or accumulates into it, set the array's role to "
            "`both` (input and output)."
        )
    if has_atomics:
        fixes.append(
            "The kernel uses atomics, which can run in a different order in each launch. If the "
            "difference is only rounding, increase `rtol`. If the array holds partial results, "
            "give it a `fold`, which tells gridstride to combine them before comparing."
        )
    else:
        look = "Otherwise look" if is_write_only else "Look"
        fixes.append(f"{look} for a race, such as a missing barrier.")
    return (
        f"Two identical launches of the baseline gave different values in {where}{by}. "
        f"{' '.join(fixes)}"
    )


def _require_meaningful_check(
    baseline: Baseline, description: KernelDescription, arrays: Arrays
) -> None:
    """Refuse an output that does not change with an input's values, or that has one value.

    One value is accepted from a kernel that broadcasts a value that it computes from its inputs.
    """
    device = baseline.device
    inputs = [array for array in description.arrays if array.role == "in"]
    outputs = [array for array in arrays if array.is_output]
    is_constant = all(_is_constant(device, output, output.reference) for output in outputs)
    effects = {}
    is_broadcast = is_constant
    for described in inputs:
        effects[described.name] = _affects_output(baseline, description, described, arrays)
        if is_broadcast and effects[described.name]:
            is_broadcast = all(_is_constant(device, output, output.values) for output in outputs)
    if inputs and is_constant and not (is_broadcast and any(effects.values())):
        raise InputError(
            f"The baseline writes the same value to every element of `{outputs[0].name}`, "
            f"{_PROVES_NOTHING} Choose input and scalar values that make the output elements "
            "differ from each other."
        )
    for name, has_effect in effects.items():
        if has_effect is False:
            raise InputError(
                f"Changing the values in the input array `{name}` did not change the "
                f"output, {_PROVES_NOTHING} Give that array initial values that affect the output, "
                "such as `normal` or a wider range. If the array is not used, set its role to "
                "`scratch`."
            )


def _affects_output(
    baseline: Baseline,
    description: KernelDescription,
    described: ArgumentDescription,
    arrays: Arrays,
) -> bool | None:
    """Tell whether other values in an input change the output. Return None if it has no others."""
    device = baseline.device
    array = next(array for array in arrays if array.name == described.name)
    kind, _ = parse_initial_distribution(described, description) or ("", [])
    if kind in ("", "index") or (not array.is_float and array.elements < _MIN_REGENERATED_INTEGERS):
        return None

    def changes_output(values: np.ndarray) -> bool:
        content = repeat_to_size(device, device.to_device(values.view(np.uint8)), len(array.values))
        return bool(baseline.differences_on_repeat(with_contents(arrays, {array.name: content})))

    count = array.elements if kind in _STRUCTURED else min(array.elements, RANDOM_PERIOD)
    drawn = initial_bytes(described, count, description, draw=1).view(described.type.numpy)
    # The kernel may read only elements that are equal in both draws. That happens by chance to
    # integers, and always to the first and last elements of some distributions.
    return changes_output(drawn) or changes_output(_with_other_values(drawn, kind))


def _with_other_values(values: np.ndarray, kind: str) -> np.ndarray:
    """Replace each element with another of the array's values. Offsets change only at the ends."""
    distinct, ranks = np.unique(values, return_inverse=True)
    if kind == "offsets":  # These must stay sorted.
        return distinct[np.minimum(np.maximum(ranks, 1), len(distinct) - 2)]
    return np.roll(distinct, len(distinct) // 2)[ranks]


def _is_constant(device: Device, array: CheckedArray, values: Buffer) -> bool:
    size = array.dtype.size
    return array.elements > 1 and not count_different(device, array, values[size:], values[:-size])
