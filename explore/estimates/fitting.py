"""Finding the constants with which the model best matches a set of measurements."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares

from explore.estimates.accuracy import accuracy_by_op
from explore.estimates.calibration import Calibration, Measured
from explore.estimates.demands import Demands, demands_of, function_of
from explore.estimates.model import DeviceCosts, KernelCosts, breakdown
from kernels.specs import GpuSpec

_STAY_NEAR_START = 0.02  # which settles constants that no measurement bears on
_OUTLIER = 0.15  # a miss beyond this pulls on the fit no harder


def calibrate(gpu: GpuSpec, fit_to: Sequence[Measured], test_on: Sequence[Measured]) -> Calibration:
    plans = [plan for each in fit_to for plan in each.plans(gpu)]
    measured = np.array([latency for each in fit_to for latency in each.latencies_us])
    demands = Demands(*np.array([demands_of(plan) for plan in plans], float).T)
    functions, which = np.unique([function_of(plan) for plan in plans], return_inverse=True)
    # In logarithms, so that every constant stays positive and every miss counts as a ratio.
    start, shared = np.log([*DeviceCosts(), *KernelCosts() * len(functions)]), len(DeviceCosts())

    def costs(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(logs[:shared]), np.exp(logs[shared:]).reshape(len(functions), -1)

    def misses(logs: np.ndarray) -> np.ndarray:
        device, kernels = costs(logs)
        parts = breakdown(demands, DeviceCosts(*device), KernelCosts(*kernels[which].T))
        ratios = sum(parts.values()) / measured
        return np.concatenate([np.log(ratios), _STAY_NEAR_START * (logs - start)])

    def is_a_test(each: Measured) -> bool:
        """A short recording may never have met one of the rarer kernels."""
        is_covered = all(function_of(plan) in functions for plan in each.plans(gpu))
        return is_covered and all(each.workload != fitted.workload for fitted in fit_to)

    fit = least_squares(misses, start, loss="soft_l1", f_scale=_OUTLIER, max_nfev=60)
    device, kernels = costs(fit.x)
    untested = Calibration(
        gpu=gpu,
        device_costs=DeviceCosts(*device)._asdict(),
        kernel_costs={
            str(name): KernelCosts(*row)._asdict()
            for name, row in zip(functions, kernels, strict=True)
        },
        fitted_to=list(fit_to),
        tested_on=list(filter(is_a_test, test_on)),
    )
    return untested.model_copy(update={"accuracy": accuracy_by_op(untested)})
