"""Fit the cost model's constants to measured latencies, and test them on other measurements.

The model has one set of constants for the device, and one for each kernel function. Its error band
is the range within which the ratio of a measurement to its estimate is expected to fall.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridstride.explore.formatting import Row
from gridstride.explore.model.calibration import Accuracy, Calibration, MeasuredWorkload
from gridstride.explore.model.costs import KernelCosts, gpu_breakdown
from gridstride.explore.model.demands import Demands, count_demands, kernel_function_name
from gridstride.kernels.costs.device import DeviceCosts
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import GpuSpec

# The accuracy over all kernels together is stored under this key.
ALL_KERNELS = "all"
USERS_KERNELS = "your own kernels"

# A weak pull towards the starting values fixes the constants that no measurement depends on.
_REGULARISATION = 0.02
# A residual beyond this size has no further influence on the fit.
OUTLIER_RESIDUAL = 0.1
_FINITE_DIFFERENCE_STEP = 1e-6
# A band that spans these quantiles of the fitted measurements holds nine in ten new measurements.
_BAND_QUANTILES = (0.015, 0.985)
# No kernel's band is narrower than these quantiles of all the kernels' measurements.
_MIN_BAND_QUANTILES = (0.05, 0.95)
# The model picks well if its fastest configuration is within this factor of the true fastest.
GOOD_PICK_RATIO = 1.1

_DEVICE_CONSTANTS = len(DeviceCosts._fields)
_KERNEL_CONSTANTS = len(KernelCosts._fields)


@dataclass(frozen=True)
class ValidationResult:
    """The estimated and measured latencies of one workload, with an entry per configuration."""

    functions: np.ndarray  # Each entry names the CUDA function that the configuration launches.
    estimated_us: np.ndarray
    measured_us: np.ndarray

    def for_function(self, function: str) -> "ValidationResult":
        """Return only the configurations that launch this CUDA function."""
        matches = self.functions == function
        return ValidationResult(
            self.functions[matches], self.estimated_us[matches], self.measured_us[matches]
        )


class _FittingProblem:
    """The least-squares problem whose solution is the cost model's constants.

    The parameters are the logarithms of the device's constants, followed by those of each kernel
    function's constants. Logarithms keep every constant positive, and make errors count as ratios.
    """

    def __init__(self, plans: Sequence[Plan], latencies_us: Sequence[float]) -> None:
        self._log_latencies = np.log(latencies_us)
        # Each field of these demands is an array with an entry for each plan.
        self._demands = Demands(*np.array([count_demands(plan) for plan in plans], float).T.copy())
        names, self._function_index = np.unique(
            list(map(kernel_function_name, plans)), return_inverse=True
        )
        self.functions: list[str] = names.tolist()
        self.start = self._starting_parameters()

    def _starting_parameters(self) -> np.ndarray:
        """Return the default constants, with the bandwidths scaled to the best that was measured.

        If a slow GPU started far from its own bandwidth, the fit would have no gradient to follow.
        """
        start = np.log([*DeviceCosts(), *KernelCosts() * len(self.functions)])
        bytes_moved = self._demands.bytes_read + self._demands.bytes_written
        best_rate = np.quantile(bytes_moved / np.exp(self._log_latencies), 0.99)
        # The first two parameters are `copy_rate` and `cache_rate`.
        start[:2] += np.log(best_rate) - start[0]
        return np.asarray(start)

    def constants(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert parameters to the device's constants and a row of constants per function."""
        device = np.exp(parameters[:_DEVICE_CONSTANTS])
        kernels = np.exp(parameters[_DEVICE_CONSTANTS:]).reshape(len(self.functions), -1)
        return device, kernels

    def residuals(self, parameters: np.ndarray) -> np.ndarray:
        """Return log(estimate / measurement) for each plan, then the regularisation terms."""
        device, kernels = self.constants(parameters)
        kernel_costs_by_plan = KernelCosts(*kernels.T[:, self._function_index])
        parts = gpu_breakdown(self._demands, DeviceCosts(*device), kernel_costs_by_plan)
        log_errors = np.log(sum(parts.values())) - self._log_latencies
        return np.concatenate([log_errors, _REGULARISATION * (parameters - self.start)])

    def jacobian(self, parameters: np.ndarray) -> np.ndarray:
        """Compute the derivatives of the residuals by finite differences.

        Each measurement depends on only one kernel, so the same constant of every kernel can be
        stepped in a single evaluation.
        """
        plan_rows = np.arange(len(self._log_latencies))
        measurement_part = np.zeros((len(plan_rows), len(parameters)))
        jacobian = np.vstack([measurement_part, _REGULARISATION * np.eye(len(parameters))])
        residuals = self.residuals(parameters)
        for constant in range(_DEVICE_CONSTANTS + _KERNEL_CONSTANTS):
            stepped = parameters.copy()
            columns: int | np.ndarray
            if constant < _DEVICE_CONSTANTS:
                stepped[constant] += _FINITE_DIFFERENCE_STEP
                columns = constant
            else:
                stepped[constant::_KERNEL_CONSTANTS] += _FINITE_DIFFERENCE_STEP
                columns = constant + _KERNEL_CONSTANTS * self._function_index
            change = self.residuals(stepped) - residuals
            jacobian[plan_rows, columns] = change[plan_rows] / _FINITE_DIFFERENCE_STEP
        return jacobian

    def error_bands(self, residuals: np.ndarray) -> dict[str, tuple[float, float]]:
        """Return each function's error band, given the residuals of the fitted parameters.

        A function with few measurements is overfitted, so its band is widened to compensate.
        """
        log_ratios = -residuals[: len(self._log_latencies)]
        min_band = np.quantile(log_ratios, _MIN_BAND_QUANTILES)
        bands = {}
        for index, function in enumerate(self.functions):
            function_ratios = log_ratios[self._function_index == index]
            count = len(function_ratios)
            degrees_of_freedom = max(count - _KERNEL_CONSTANTS, _KERNEL_CONSTANTS / 4)
            # Akaike's final prediction error gives the ratio of new error to fitted error.
            widening = np.sqrt((count + _KERNEL_CONSTANTS) / degrees_of_freedom)
            band = widening * np.quantile(function_ratios, _BAND_QUANTILES)
            ends = [*band, *min_band, 0]  # The 0 keeps the estimate itself inside the band.
            bands[function] = (np.exp(min(ends)), np.exp(max(ends)))
        return bands


def calibrate(
    gpu: GpuSpec, fit_to: Sequence[MeasuredWorkload], test_on: Sequence[MeasuredWorkload]
) -> Calibration:
    """Fit the cost model to the measurements in `fit_to`, and find its accuracy on `test_on`.

    A test workload is dropped if it is also in `fit_to`, or if it uses a kernel that was not
    fitted. A short recording can miss one of the rarer kernels.
    """
    from scipy.optimize import least_squares  # Importing SciPy takes half a second.

    plans = [plan for measured in fit_to for plan in measured.plans(gpu)]
    latencies_us = [latency for measured in fit_to for latency in measured.latencies_us]
    if not plans or len(plans) != len(latencies_us):
        raise InputError(
            "The calibration's measurements are missing. Run `gridstride record` on the GPU again."
        )
    problem = _FittingProblem(plans, latencies_us)
    # The solver retries with a shorter step after an overflow, so overflows are harmless.
    with np.errstate(over="ignore", invalid="ignore"):
        fit = least_squares(
            problem.residuals,
            problem.start,
            problem.jacobian,
            loss="soft_l1",
            f_scale=OUTLIER_RESIDUAL,
            ftol=1e-3,
        )

    def is_usable_test(measured: MeasuredWorkload) -> bool:
        is_covered = all(
            kernel_function_name(plan) in problem.functions for plan in measured.plans(gpu)
        )
        return is_covered and all(measured.workload != fitted.workload for fitted in fit_to)

    device, kernels = problem.constants(fit.x)
    calibration = Calibration(
        gpu=gpu,
        device_costs=DeviceCosts(*device)._asdict(),
        kernel_costs={
            function: KernelCosts(*constants)._asdict()
            for function, constants in zip(problem.functions, kernels, strict=True)
        },
        bands=problem.error_bands(fit.fun),
        fitted_to=list(fit_to),
        tested_on=list(filter(is_usable_test, test_on)),
    )
    return calibration.model_copy(update={"accuracy": accuracy_by_kernel(calibration)})


def validation_results(calibration: Calibration) -> list[ValidationResult]:
    """Estimate each of the calibration's test workloads, and pair that with its measurements."""
    results = []
    for measured in calibration.tested_on:
        if plans := measured.plans(calibration.gpu):
            functions = np.array([kernel_function_name(plan) for plan in plans])
            estimated_us = np.array([calibration.latency_us(plan) for plan in plans])
            results.append(
                ValidationResult(functions, estimated_us, np.array(measured.latencies_us))
            )
    return results


def accuracy_by_kernel(calibration: Calibration) -> dict[str, Accuracy]:
    """Compute the test accuracy for each kernel function, and overall under `ALL_KERNELS`."""
    all_results = validation_results(calibration)
    groups = {}
    for function in calibration.bands:
        groups[function] = [
            result.for_function(function) for result in all_results if function in result.functions
        ]
    groups[ALL_KERNELS] = all_results
    return {name: _accuracy(results, calibration) for name, results in groups.items() if results}


def _accuracy(results: Sequence[ValidationResult], calibration: Calibration) -> Accuracy:
    """Summarise some results, each of whose configurations has its own kernel's error band."""
    bands = [calibration.bands[function] for result in results for function in result.functions]
    low, high = np.array(bands).T
    estimates = [result.estimated_us for result in results]
    return summarise_accuracy(estimates, [result.measured_us for result in results], low, high)


def summarise_accuracy(
    estimates_us: Sequence[np.ndarray],
    measurements_us: Sequence[np.ndarray],
    band_low: float | np.ndarray,
    band_high: float | np.ndarray,
) -> Accuracy:
    """Summarise how close some estimates came. Each array holds one workload's configurations."""
    ratios = np.concatenate(measurements_us) / np.concatenate(estimates_us)
    errors = np.abs(1 / ratios - 1)
    return Accuracy(
        workloads=len(estimates_us),
        settings=len(ratios),
        median_error=float(np.median(errors)),
        error_at_90=float(np.quantile(errors, 0.9)),
        within_band=float(np.mean((band_low <= ratios) & (ratios <= band_high))),
        good_picks=sum(map(_picks_well, estimates_us, measurements_us)),
    )


def _picks_well(estimated_us: np.ndarray, measured_us: np.ndarray) -> bool:
    """Return whether the configuration estimated to be fastest measured within 10% of the best."""
    return bool(measured_us[estimated_us.argmin()] / measured_us.min() <= GOOD_PICK_RATIO)


def accuracy_rows(calibration: Calibration) -> list[Row]:
    """Format the calibration's accuracy as a table, with a row for each kernel and one for all.

    The last row is for users' kernels, if the calibration covers them.
    """
    accuracies = dict(calibration.accuracy)
    band_ends = dict(calibration.bands)
    if calibration.simulation:
        accuracies[USERS_KERNELS] = calibration.simulation.accuracy
        band_ends[USERS_KERNELS] = calibration.simulation.band
    bands = {name: f"{low:.2f} – {high:.2f}×" for name, (low, high) in band_ends.items()}
    return [
        {
            "kernel": name,
            "configurations": f"{accuracy.settings:,}",
            "median error": f"{accuracy.median_error:.1%}",
            "90th percentile": f"{accuracy.error_at_90:.1%}",
            "error band": bands.get(name, ""),
            "within band": f"{accuracy.within_band:.0%}",
            "pick within 10% of best": f"{accuracy.good_picks} of {accuracy.workloads}",
        }
        for name, accuracy in accuracies.items()
    ]
