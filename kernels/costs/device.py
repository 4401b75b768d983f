"""What every estimate shares: a GPU's constants, the parts of a latency, and how they overlap.

All times are in microseconds. The functions accept numbers for one launch, or NumPy arrays for the
thousands of launches that are used to fit the constants.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gridstride.kernels.planning.specs import DEFAULT_GPU, GPUS, GpuSpec, published_spec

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

# These constants are ratios or exponents rather than times, so they are the same on every GPU.
_DIMENSIONLESS = ("overlap", "idle_overlap", "full_overlap", "tail", "drift", "wait_when_large")
# The L2 cache is assumed to be at least this many times as fast as device memory.
_MIN_L2_SPEEDUP = 1.1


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


class SpecRatios(NamedTuple):
    """The ratios of a GPU's published specifications to those of the reference GPU."""

    sms: float
    bandwidth: float
    clock: float
    l2_size: float
    is_assumed: bool  # The specifications are unknown, so the ratios come from the SM count alone.


def spec_ratios(gpu: GpuSpec) -> SpecRatios:
    """Compare a GPU with the reference GPU.

    If any specification is unknown, the GPU is assumed to have the reference GPU's clock, and the
    same bandwidth and L2 size for each SM.
    """
    listed = published_spec(gpu)
    reference = GPUS[DEFAULT_GPU]
    sms = gpu.sms / reference.sms
    bandwidth = listed.gigabytes_per_second / reference.gigabytes_per_second
    clock = listed.megahertz / reference.megahertz
    l2_size = listed.l2_bytes / reference.l2_bytes
    if bandwidth and clock and l2_size:
        return SpecRatios(sms, bandwidth, clock, l2_size, is_assumed=False)
    return SpecRatios(sms, bandwidth=sms, clock=1, l2_size=sms, is_assumed=True)


def scale_constants(
    constants: Mapping[str, float], ratios: SpecRatios, reference: DeviceCosts
) -> dict[str, float]:
    """Scale a device's or a built-in kernel's constants from the reference GPU to another GPU.

    Work on an SM is assumed to take the same number of clock cycles on both GPUs. The L2 cache is
    assumed to keep up with both the SMs and device memory.
    """
    l2_rate_ratio = max(
        ratios.clock * ratios.sms,
        _MIN_L2_SPEEDUP * ratios.bandwidth * reference.copy_rate / reference.cache_rate,
    )
    factors = {
        "copy_rate": ratios.bandwidth,
        "cache_rate": l2_rate_ratio,
        "writes_held": ratios.l2_size,
        "unmerged_at_l2": 1 / l2_rate_ratio,
        "unmerged_line": 1 / l2_rate_ratio,
        **dict.fromkeys(_DIMENSIONLESS, 1),
    }
    time_factor = 1 / ratios.clock  # Every other constant is a time.
    return {name: value * factors.get(name, time_factor) for name, value in constants.items()}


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
