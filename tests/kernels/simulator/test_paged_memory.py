"""Large arrays, of which the simulator stores only the pages that are touched."""

from types import SimpleNamespace

import numpy as np
import pytest

from gridstride.kernels.simulator.addresses import AddressPattern
from gridstride.kernels.simulator.memory import DeviceMemory


@pytest.mark.parametrize("misalignment", [0, 4, 255])
def test_a_paged_array_repeats_its_content(misalignment):
    random = np.random.default_rng(0)
    content = random.integers(256, size=2**16, dtype=np.uint8)
    array = DeviceMemory().allocate_paged(2**24, "x", content, misalignment)
    for offsets in (np.arange(5000), np.array([2**20]), random.integers(2**24, size=5000)):
        stored = array.storage_offsets(offsets)
        assert np.array_equal(array.data[stored], content[offsets % len(content)])


@pytest.mark.parametrize("misalignment", [0, 4, 8])
def test_a_load_gives_the_same_values_before_and_after_pages_are_stored(misalignment):
    content = np.random.default_rng(0).integers(256, size=3 * 2**10, dtype=np.uint8)
    array = DeviceMemory().allocate_paged(2**24, "x", content, misalignment)
    offsets = np.arange(0, 2**23, 8 * 1001)[None, :]
    pattern = AddressPattern(offsets, SimpleNamespace(is_full=True))
    start = 16 - misalignment
    expected = content.take(offsets[..., None] + start + np.arange(8), mode="wrap")
    for _ in range(2):
        loaded = array.gather(pattern, start, np.dtype(np.uint64))
        assert np.array_equal(loaded, expected.view(np.uint64)[..., 0])
        array.locate(pattern, start, 8)
