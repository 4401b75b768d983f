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

# These are the relative errors that exceed the tolerance.
KNOWN_MISSES = {
    # ptxas merges two neighbouring float2 accesses into one of 16 bytes.
    "fft_256": {"shared_load_wavefronts": 0.083, "shared_store_wavefronts": 0.037},
    # ptxas merges the loads of two neighbouring scalars, and those of three of four elements.
    "layer_norm": {"shared_load_wavefronts": 0.556},
    # ptxas merges the accesses to a struct's float and int.
    "row_argmax": {"shared_load_wavefronts": 0.442, "shared_store_wavefronts": 0.997},
}


@pytest.mark.parametrize("name", sorted({*DESCRIPTIONS, *recorded_counts()}))
def test_the_counts_are_within_the_tolerance(name):
    result = simulate_kernel(name, sample=True)
    assert (result.sampled, result.errors) == (True, [])
    errors = relative_errors(result.counts, recorded_counts()[name])
    misses = {count: error for count, error in errors.items() if abs(error) > TOLERANCE}
    assert misses == pytest.approx(KNOWN_MISSES.get(name, {}), abs=0.01)
