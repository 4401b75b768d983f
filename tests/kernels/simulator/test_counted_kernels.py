"""Sampled simulations give the sectors and wavefronts that Nsight Compute counted on an H100.

To count a new or changed kernel, run `python -m benchmarks.simulator_counts --record KERNEL`.
"""

import pytest

from benchmarks.simulator_counts import (
    DESCRIPTIONS,
    TOLERANCE,
    recorded_counts,
    relative_errors,
    simulate_kernel,
)


@pytest.mark.parametrize("name", sorted({*DESCRIPTIONS, *recorded_counts()}))
def test_the_counts_are_within_the_tolerance(name):
    result = simulate_kernel(name, sample=True)
    assert (result.sampled, result.errors) == (True, [])
    errors = relative_errors(result.counts, recorded_counts()[name])
    misses = {count: error for count, error in errors.items() if abs(error) > TOLERANCE}
    assert misses == {}
