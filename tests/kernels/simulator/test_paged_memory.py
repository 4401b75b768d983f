"""Large arrays, of which the simulator stores only the pages that are touched."""

import numpy as np
import pytest

from gridstride.kernels.simulator.memory import DeviceMemory


@pytest.mark.parametrize("misalignment", [0, 4, 255])
def test_a_paged_array_repeats_its_content(misalignment):
    random = np.random.default_rng(0)
    content = random.integers(256, size=2**16, dtype=np.uint8)
    array = DeviceMemory().allocate_paged(2**24, "x", content, misalignment)
    for offsets in (np.arange(5000), np.array([2**20]), random.integers(2**24, size=5000)):
        stored = array.storage_offsets(offsets)
        assert np.array_equal(array.data[stored], content[offsets % len(content)])
