"""What a report says about a simulated launch's estimated latency."""

from dataclasses import replace

import numpy as np
import pytest

import gridstride
from benchmarks.advice import read_pair
from gridstride.explore.report.launch_estimate import estimate_launch, why_no_estimate
from gridstride.explore.report.pinned_comparison import pinned_comparison
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.kernels.planning.specs import find_gpu
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.simulator.findings import at_guessed_sizes
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.targets.source.simulation import simulate_description
from tests.kernels.simulator.textbook import square

H100 = find_gpu("H100")
LIBRARY = RecordingLibrary({}, {})


def simulate(description):
    return simulate_description(description, H100, SimulationOptions(sample=True)).result


def estimate_of(result, band=None):
    estimate = estimate_launch(result, H100, LIBRARY)
    return replace(estimate, model=replace(estimate.model, error_band=band))


@pytest.fixture(scope="module")
def slow():
    return simulate(read_pair("bank_conflicts")[0])


@pytest.fixture(scope="module")
def fixed():
    return simulate(read_pair("bank_conflicts")[1])


def test_the_error_band_is_given_or_said_to_be_unknown(slow):
    tested = estimate_of(slow, (0.5, 2))
    assert tested.latency_us == pytest.approx(88.5, rel=0.15)
    assert tested.to_json()["error_band_us"] == [tested.latency_us / 2, tested.latency_us * 2]
    assert "Its error band is" in tested.summary
    assert estimate_of(slow).to_json()["error_band_us"] is None
    assert "No error band is known" in estimate_of(slow).summary


def test_the_picture_draws_the_launch_and_its_fix_in_full(slow):
    estimate = estimate_of(slow)
    bars = [trace for trace in estimate.picture.draw().data if trace["type"] == "bar"]
    assert bars[0]["y"] == ["as written", "line 10 fixed"]
    remaining_us = estimate.latency_us - estimate.saving_us(slow.findings[0])
    totals = np.sum([bar["x"] for bar in bars], axis=0)
    assert totals == pytest.approx([estimate.latency_us, remaining_us])


def test_a_pattern_in_a_tiny_launch_promises_no_saving():
    result = simulate(square("transpose", n=64).describe())
    assert "save little" in estimate_of(result).describe_saving(result.findings[0])


def test_guessed_sizes_are_named_wherever_a_time_is(slow):
    estimate = estimate_of(at_guessed_sizes(slow))
    texts = [estimate.summary, estimate.metric.label, estimate.describe_saving(slow.findings[0])]
    assert all("guessed sizes" in text for text in texts)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"is_cut_short": True}, "did not finish"),
        ({"blocks_before_time_limit": 0}, "did not finish"),
        ({"has_spin_waits": True}, "wait in a loop"),
    ],
)
def test_a_launch_that_cannot_be_estimated_says_why(slow, change, reason):
    result = replace(slow, **change)
    assert estimate_launch(result, H100, LIBRARY) is None
    assert reason in why_no_estimate(result, H100)


def test_a_kernel_that_spins_has_no_estimate():
    source = """__global__ void wait_for_flag(volatile int* flag, int* out) {
      while (!*flag) {}
      out[threadIdx.x] = 1;
    }"""
    arguments = np.ones(1, np.int32), np.zeros(32, np.int32)
    result = gridstride.simulate(source, 1, 32, arguments, gpu="h100")
    assert (result.ok, result.estimate) == (True, None)
    assert "wait in a loop" in str(result)


def test_a_pinned_comparison_uses_estimates_until_both_are_measured(slow, fixed):
    def changes(pinned, current, latency=None, band=(0.8, 1.25)):
        estimates = estimate_of(pinned, band), estimate_of(current, band)
        table = pinned_comparison(pinned, current, latency, latency, *estimates)
        return {row.id: row.change for row in table.records}

    ratio, word = changes(slow, fixed)["estimate"].split("× ")
    assert (float(ratio), word) == (pytest.approx(2, rel=0.15), "faster")
    assert changes(fixed, slow)["estimate"] == f"{ratio}× slower"
    assert changes(slow, slow)["estimate"] == "same"
    assert changes(slow, fixed, band=(0.3, 3))["estimate"] == "no clear change"
    assert changes(slow, at_guessed_sizes(fixed))["estimate"] == "sizes may differ"
    assert "estimate" not in changes(slow, fixed, Interval(50, 49, 51))
