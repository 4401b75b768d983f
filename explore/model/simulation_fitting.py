"""Fit the constants for users' kernels to the microbenchmarks, and test them on other kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridstride.explore.model.calibration import SimulationCalibration
from gridstride.explore.model.fitting import OUTLIER_RESIDUAL, summarise_accuracy
from gridstride.kernels.costs.device import DeviceCosts
from gridstride.kernels.costs.simulated import (
    InstructionCosts,
    SimulatedDemands,
    simulated_breakdown,
)

# Several constants can explain the same microbenchmark, so each is pulled towards its default.
_REGULARISATION = 0.1
_BAND_QUANTILES = (0.05, 0.95)


class MeasuredKernel(NamedTuple):
    """A benchmark kernel, with the demands and the measured latency of each configuration."""

    name: str
    demands: Sequence[SimulatedDemands]
    latencies_us: Sequence[float]


def calibrate_simulation(
    device_costs: DeviceCosts, fit_to: Sequence[MeasuredKernel], test_on: Sequence[MeasuredKernel]
) -> SimulationCalibration:
    """Fit the constants to `fit_to`. The error band and the accuracy come from `test_on` alone."""
    costs = fit_instruction_costs(device_costs, fit_to)
    estimates = [estimate_latencies(kernel.demands, device_costs, costs) for kernel in test_on]
    measurements = [np.array(kernel.latencies_us) for kernel in test_on]
    ratios = np.concatenate(measurements) / np.concatenate(estimates)
    low, high = np.quantile(ratios, _BAND_QUANTILES)
    band = min(low, 1), max(high, 1)  # The estimate itself stays inside the band.
    return SimulationCalibration(
        costs=costs._asdict(),
        band=band,
        accuracy=summarise_accuracy(estimates, measurements, *band),
        fitted_to={kernel.name: list(kernel.latencies_us) for kernel in fit_to},
        tested_on={kernel.name: list(kernel.latencies_us) for kernel in test_on},
    )


def fit_instruction_costs(
    device_costs: DeviceCosts, kernels: Sequence[MeasuredKernel]
) -> InstructionCosts:
    """Find the constants with the least relative error. Logarithms keep them positive."""
    from scipy.optimize import least_squares  # Importing SciPy takes half a second.

    demands = _as_columns([launch for kernel in kernels for launch in kernel.demands])
    log_latencies = np.log(np.concatenate([kernel.latencies_us for kernel in kernels]))
    start = np.log(InstructionCosts())

    def residuals(parameters: np.ndarray) -> np.ndarray:
        parts = simulated_breakdown(demands, device_costs, InstructionCosts(*np.exp(parameters)))
        log_errors = np.log(sum(parts.values())) - log_latencies
        return np.concatenate([log_errors, _REGULARISATION * (parameters - start)])

    # The solver retries with a shorter step after an overflow, so overflows are harmless.
    with np.errstate(over="ignore", invalid="ignore"):
        fit = least_squares(residuals, start, loss="soft_l1", f_scale=OUTLIER_RESIDUAL, ftol=1e-4)
    return InstructionCosts(*np.exp(fit.x).tolist())


def estimate_latencies(
    launches: Sequence[SimulatedDemands], device_costs: DeviceCosts, costs: InstructionCosts
) -> np.ndarray:
    """Estimate the latencies of many launches at once, in µs."""
    parts = simulated_breakdown(_as_columns(launches), device_costs, costs)
    return np.asarray(sum(parts.values()))


def _as_columns(launches: Sequence[SimulatedDemands]) -> SimulatedDemands:
    """Return demands in which each field is an array, with an entry for each launch."""
    return SimulatedDemands(*np.array(launches, float).T.copy())
