"""How far a floating-point output may be from its reference.

Rounding errors follow the size of the values that were added up, not the size of the result: a
sum that cancels to nearly zero is as far off as its neighbours. One absolute tolerance for the
whole array is too loose where values are small and too tight where they are large. So every error
is judged against a local scale, which comes from three measurements of the reference:

- the mean magnitude in each window of about 64 neighbouring elements;
- the relative magnitude of each column, for arrays such as N × 3 whose columns differ;
- how much the output moves when the inputs are perturbed, which shows cancellation directly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.runtime.device import Buffer, Device
from gridstride.kernels.units import ceil_div
from gridstride.kernels.verify.arrays import (
    CheckedArray,
    LocalScale,
    Tolerance,
    random_sample,
    sample_values,
)
from gridstride.kernels.verify.checker import MagnitudeRequest, Magnitudes
from gridstride.kernels.verify.checker_choice import checker_for


@dataclass(frozen=True)
class Precision:
    """The default limits for values that were computed in one float type."""

    epsilon: float
    smallest_normal: float
    rtol: float
    group_rtol: float
    bias_rtol: float
    input_step: float  # the root mean square of the relative perturbation of the inputs
    sensitivity_weight: float
    # A scale below the array's usual one is raised towards it by up to this factor, because it
    # may be small by chance. The wide types have room for that between their errors and rtol.
    window_lift: float
    column_lift: float
    accumulator_epsilon: float  # of the type in which sums of these values are usually made


def _sixteen_bit_precision(epsilon: float, smallest_normal: float) -> Precision:
    """Return the limits for a 16-bit float type.

    A correct kernel's errors reach about a quarter of each limit against an exact reference, and
    about half of it against another 16-bit kernel.
    """
    return Precision(
        epsilon,
        smallest_normal,
        rtol=4 * epsilon,
        group_rtol=2 * epsilon,
        bias_rtol=epsilon,
        input_step=epsilon / 4,
        sensitivity_weight=1,
        window_lift=1,
        column_lift=4,
        accumulator_epsilon=2**-19,
    )


def _wide_precision(epsilon: float, smallest_normal: float, rtol: float) -> Precision:
    """Return the limits for float32 or float64. They allow for a million terms added in turn."""
    return Precision(
        epsilon,
        smallest_normal,
        rtol=rtol,
        group_rtol=rtol / 2,
        bias_rtol=rtol / 4,
        input_step=rtol / 10,
        sensitivity_weight=2,
        window_lift=100,
        column_lift=100,
        accumulator_epsilon=epsilon,
    )


PRECISIONS = {
    "float16": _sixteen_bit_precision(2**-10, 2**-14),
    "bfloat16": _sixteen_bit_precision(2**-7, 2**-126),
    "float32": _wide_precision(2**-23, 2**-126, rtol=1e-4),
    "float64": _wide_precision(2**-52, 2**-1022, rtol=1e-9),
}

# An error this large, relative to the values around it, is never put down to rounding.
LARGEST_ROUNDING_ERROR = 0.25
MIN_AVERAGED = 16  # fewer values give no reliable mean

_WINDOW = 64
_NEIGHBOURS = 4  # windows on each side
# The worst of very many rounding errors is larger, and the 16-bit limits have no room for that.
_LARGE_ARRAY = 2**18
_LARGE_ARRAY_FACTOR = 1.5
_MAX_WINDOWS = 2**18
_MAX_COLUMNS = 2**20
# Columns for an array of unknown shape. Rows of 3, 5 or up to 256 elements line up with these.
_DEFAULT_COLUMNS = 3840
_SAMPLED_ROWS = 64
_NOISE_EPSILONS = 24  # what cancellation may leave, in epsilons of the array's usual magnitude


class UserTolerance(NamedTuple):
    """The `rtol` and `atol` that the user gave, if any."""

    rtol: float | None = None
    atol: float | None = None


class PerturbedOutput(NamedTuple):
    """An output that was computed from inputs perturbed by `input_step`."""

    values: Buffer
    input_step: float
    draws: int = 1  # with more than one, each element is the one furthest from the reference


def precision_of(array: CheckedArray) -> Precision:
    return PRECISIONS[(array.precision or array.dtype).name]


def default_rtol(dtype: DType) -> float:
    return PRECISIONS[dtype.name].rtol if dtype.c_float else 0


def neighbourhood_scale(values: np.ndarray) -> np.ndarray:
    """Return the mean magnitude of the 128 values around each one.

    This simple local scale serves where only a sample of an output is at hand, and in exported
    scripts, which hold this function's source.
    """
    sizes = np.nan_to_num(np.abs(values), posinf=0)
    scales = [sizes[max(at - 32, 0) : at + 96].mean() for at in range(0, len(sizes), 64)]
    return np.repeat(scales, 64)[: len(sizes)]


def coarsest(dtypes: list[DType]) -> DType | None:
    """Return the float type among these that rounds the most, if there is any."""
    floats = [dtype for dtype in dtypes if dtype.c_float]
    return max(floats, key=lambda dtype: PRECISIONS[dtype.name].epsilon, default=None)


def tolerance_for(
    device: Device,
    array: CheckedArray,
    user: UserTolerance,
    perturbed: PerturbedOutput | None = None,
) -> Tolerance:
    """Work out an output's tolerance from its reference. Integers must match exactly.

    A user's `rtol` replaces all three limits. A user's `atol` replaces the local scale.
    """
    if not array.is_float or (user.rtol == 0 and not user.atol):
        return Tolerance()
    precision = precision_of(array)
    if user.atol is not None:
        return Tolerance(precision.rtol if user.rtol is None else user.rtol, user.atol)
    if user.rtol is not None:
        precision = replace(precision, rtol=user.rtol, group_rtol=user.rtol, bias_rtol=user.rtol)
    elif precision.epsilon >= PRECISIONS["float16"].epsilon and array.elements >= _LARGE_ARRAY:
        precision = replace(
            precision,
            rtol=_LARGE_ARRAY_FACTOR * precision.rtol,
            group_rtol=_LARGE_ARRAY_FACTOR * precision.group_rtol,
        )
    scale = _local_scale(device, array, precision, perturbed)
    # GPUs may flush subnormal float32 results to zero.
    atol = min(precision.smallest_normal, PRECISIONS["float32"].smallest_normal)
    return Tolerance(precision.rtol, atol, scale, precision.group_rtol, precision.bias_rtol)


def widened(tolerance: Tolerance, factor: float) -> Tolerance:
    """Multiply a tolerance's relative limits by `factor`."""
    return replace(
        tolerance,
        rtol=factor * tolerance.rtol,
        group_rtol=factor * tolerance.group_rtol,
        bias_rtol=factor * tolerance.bias_rtol,
    )


def _local_scale(
    device: Device, array: CheckedArray, precision: Precision, perturbed: PerturbedOutput | None
) -> LocalScale:
    window, columns = _windows_and_columns(array)
    request = MagnitudeRequest(
        window,
        columns,
        window_step=max(array.elements // columns // _SAMPLED_ROWS, 1),
        ignored=_mask_value(array),
        weight=precision.sensitivity_weight / perturbed.input_step if perturbed else 0,
        resolution=precision.epsilon,
    )
    other = perturbed.values if perturbed else array.reference
    measured = checker_for(device).magnitudes(array.reference, other, array.dtype, request)
    occupied = measured.window_references[measured.window_counts > 0]
    usual = float(np.median(random_sample(occupied))) if len(occupied) else 0.0
    if perturbed and not len(occupied):
        # The whole reference cancelled to zero, so only its sensitivity can give it a scale.
        movements = np.abs(sample_values(perturbed.values, array.dtype))
        usual = request.weight * float(np.nan_to_num(movements, posinf=0).mean())

    scales = _window_scales(measured, usual, precision, array.elements)
    # A whole window can cancel, as the first rows of attention's gradients do, or it can hold only
    # a few elements of a larger row. So each takes the largest scale among its neighbours.
    padded = np.pad(scales, _NEIGHBOURS, mode="edge")
    for shift in range(2 * _NEIGHBOURS + 1):
        np.maximum(scales, padded[shift : shift + len(scales)], out=scales)
    # A few columns may hold different quantities, whose scales repeated perturbations can measure.
    trusts_short_columns = bool(perturbed and perturbed.draws > 1) and columns < MIN_AVERAGED
    factors = _column_factors(measured, precision, trusts_short_columns)
    noise = _NOISE_EPSILONS * precision.accumulator_epsilon * usual / precision_of(array).rtol
    return LocalScale(
        window,
        columns,
        window_scales=device.arrays.asarray(scales.view(np.uint8)),
        column_factors=device.arrays.asarray(factors.view(np.uint8)),
        floor=max(noise, precision.smallest_normal),
        min_counted=min(MIN_AVERAGED, array.elements),
    )


def _windows_and_columns(array: CheckedArray) -> tuple[int, int]:
    """Choose the window length and the columns. Windows line up with rows where they can."""
    axes = [length for length in array.shape if length > 1]
    shortest = max(_WINDOW, ceil_div(array.elements, _MAX_WINDOWS))
    if len(axes) < 2 or axes[-1] > _MAX_COLUMNS:
        return shortest, min(_DEFAULT_COLUMNS, array.elements)
    row = axes[-1]
    if row <= shortest:
        return row * ceil_div(shortest, row), row
    divisors = (length for length in range(shortest, 4 * shortest) if row % length == 0)
    return next(divisors, shortest), row


def _mask_value(array: CheckedArray) -> float:
    """Find a huge value that fills much of the reference, such as an attention mask's -1e9."""
    sizes = np.abs(sample_values(array.reference, array.dtype))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not len(sizes):
        return 0.0
    distinct, counts = np.unique(sizes, return_counts=True)
    commonest = distinct[counts.argmax()]
    count = counts.max()
    smaller = sizes[sizes < commonest]
    is_frequent = count > 1 and count >= len(sizes) / 20
    is_huge = len(smaller) and commonest > 100 * np.median(smaller)
    return float(commonest) if is_frequent and is_huge else 0.0


def _window_scales(
    measured: Magnitudes, usual: float, precision: Precision, elements: int
) -> np.ndarray:
    scales = measured.window_magnitudes
    if elements >= MIN_AVERAGED:
        # A step function seems very sensitive, and would otherwise excuse any error.
        references = np.maximum(measured.window_references, measured.window_references.mean())
        scales = np.minimum(scales, max(LARGEST_ROUNDING_ERROR / precision.rtol, 1) * references)
    # A window that is nearly empty, or holds only rounding noise, tells nothing about its scale.
    is_unknown = measured.window_counts < MIN_AVERAGED
    is_unknown |= scales < precision.accumulator_epsilon * usual
    lifted = np.where(is_unknown, usual, np.minimum(precision.window_lift * scales, usual))
    result: np.ndarray = np.maximum(scales, lifted)
    return result


def _column_factors(
    measured: Magnitudes, precision: Precision, trusts_short_columns: bool
) -> np.ndarray:
    """Return the magnitude of each column, relative to the windows that its values lie in."""
    counts = measured.column_counts
    ratios = np.where(counts > 0, measured.column_ratios / np.maximum(counts, 1), 1.0)
    lifted = np.minimum(precision.column_lift * ratios, 1)
    if precision.window_lift == 1 and not trusts_short_columns:
        lifted[counts < MIN_AVERAGED] = 1
    return np.maximum(ratios, lifted)
