"""Fitting the constants for users' kernels, and keeping the test kernels out of that fit."""

import numpy as np
import pytest

from gridstride.explore.model.held_out_kernels import held_out_kernels
from gridstride.explore.model.microbenchmarks import microbenchmarks
from gridstride.explore.model.simulation_fitting import (
    MeasuredKernel,
    calibrate_simulation,
    estimate_latencies,
)
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.kernels.costs.device import DeviceCosts
from gridstride.kernels.costs.simulated import InstructionCosts, SimulatedDemands

DEVICE = DeviceCosts()
TRUE_COSTS = InstructionCosts(shared_wavefront=2, memory_wait=900)


def kernel(name, slowdown=1, **counts):
    """Invent a kernel whose latencies follow TRUE_COSTS, at three grid sizes."""
    launches = [
        SimulatedDemands(
            100, 1000, blocks, blocks, 8, 8, issue_cycles=1e3, bytes_read=1e3, **counts
        )
        for blocks in (100, 800, 8000)
    ]
    return MeasuredKernel(
        name, launches, slowdown * estimate_latencies(launches, DEVICE, TRUE_COSTS)
    )


FITTING_SET = [kernel("shared", shared_wavefronts=1e8), kernel("waits", memory_waits=100)]


def test_the_fit_finds_the_constants_behind_the_measurements():
    test_set = [kernel("both", shared_wavefronts=1e7, memory_waits=50)]
    calibration = calibrate_simulation(DEVICE, FITTING_SET, test_set)
    assert calibration.costs["shared_wavefront"] == pytest.approx(2, rel=0.05)
    assert calibration.costs["memory_wait"] == pytest.approx(900, rel=0.05)
    assert calibration.accuracy.median_error < 0.05


def test_the_test_kernels_set_the_error_band_but_no_constant():
    usual, slow = (
        calibrate_simulation(DEVICE, FITTING_SET, [kernel("test", slowdown, memory_waits=50)])
        for slowdown in (1, 2)
    )
    assert usual.costs == slow.costs
    assert slow.band == pytest.approx((1, 2), rel=0.05)


def test_the_shipped_h100_was_measured_on_the_current_benchmark_kernels(store):
    simulation = RecordingLibrary.for_store(store).recordings["h100"].calibration.simulation
    for latencies, kernels in (
        (simulation.fitted_to, microbenchmarks()),
        (simulation.tested_on, held_out_kernels()),
    ):
        counts = {name: np.size(values) for name, values in latencies.items()}
        assert counts == {item.name: len(item.configs) for item in kernels}


def test_a_recording_without_microbenchmarks_gives_estimates_but_no_error_band(store):
    calibration = RecordingLibrary.for_store(store).recordings["h100"].calibration
    model = calibration.model_copy(update={"simulation": None}).for_simulations()
    demands = FITTING_SET[0].demands[0]
    assert model.error_band is None
    assert model.latency_us(demands) == calibration.for_simulations().latency_us(demands)
