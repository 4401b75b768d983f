"""What every estimate shares: a GPU's constants, the parts of a latency, and how they overlap.

All times are in microseconds. The functions accept numbers for one launch, or NumPy arrays for the
thousands of launches that are used to fit the constants.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

# These are the parts of a latency. Their names are also keys in the JSON output.
BYTES = "moving bytes"
BLOCKS = "starting blocks"
IN_FLIGHT = "too little work in flight"
SECTORS = "wasted sectors"
ARITHMETIC = "arithmetic"
LAUNCHES = "launches"
L2_TRAFFIC = "L2 cache traffic"
L1_TRAFFIC = "L1 and shared memory"
ATOMICS = "atomics"


class DeviceCosts(NamedTuple):
    """The constants that all kernels share on one GPU. Calibration files store these field names.

    The defaults are close to an H100's. They are the starting point for fitting, and they rank the
    simulator's findings. No latency that is shown comes from them.
    """

    # Device memory and the L2 cache transfer this many bytes per µs.
    copy_rate: float = 3e6
    cache_rate: float = 4e6
    # This many written bytes are still in L2 when the call ends, so they cost no memory time.
    writes_held: float = 1.5e7
    # The GPU takes this long to start a block, whether or not the block has work.
    block: float = 6e-4
    # An SM takes this long to start a warp.
    warp: float = 5e-3
    # The GPU takes this long to start a warp of a block that has no work.
    idle_warp: float = 4e-5
    # Each byte of a lookup table that is passed with a launch adds this much time.
    table_byte: float = 1e-4
    # Overlapping times are combined as a p-norm with this exponent. An exponent of 1 would add
    # them up, and infinity would take the longest.
    overlap: float = 3
    # These exponents combine idle blocks with the work. The second applies if the work, counted
    # over all rows of the grid, fills the GPU.
    idle_overlap: float = 3
    full_overlap: float = 2


def transfer_time(bytes_read: Any, bytes_written: Any, gpu: DeviceCosts) -> Any:
    """Compute the time to move the bytes through device memory or L2, whichever is slower."""
    memory_bytes = bytes_read + np.maximum(bytes_written - gpu.writes_held, 0)
    l2_bytes = bytes_read + bytes_written
    return np.maximum(memory_bytes / gpu.copy_rate, l2_bytes / gpu.cache_rate)


def overlapped(exponent: Any, *times: Any) -> Any:
    """Compute how long some activities take together, as the p-norm of their times.

    An exponent of 1 adds the times up, and a large exponent gives the longest of them.
    """
    longest = np.maximum(np.maximum.reduce(np.broadcast_arrays(*times)), 1e-30)
    return longest * sum((time / longest) ** exponent for time in times) ** (1 / exponent)


def share_out(time: Any, times_alone: Mapping[str, Any], exponent: Any) -> dict[str, Any]:
    """Divide a time among overlapping activities. The slower ones get the larger shares."""
    together = overlapped(exponent, *times_alone.values())
    return {name: time * (alone / together) ** exponent for name, alone in times_alone.items()}
