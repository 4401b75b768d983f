"""The cost model's formulas for a built-in op: a latency from a plan's demands and constants.

Five activities overlap during a launch: moving bytes, starting blocks, waiting for memory, handling
wasted sectors, and arithmetic. Each would take some time on its own. Together they take as long as
the slowest, or a little longer when others come close to it. Idle blocks start alongside the work
if the GPU has room for them, and after it otherwise. Launch overhead and the tail of the last wave
are added on top.

All times are in microseconds. A step is one iteration of a thread's innermost loop, and a turn is
one iteration of its grid-stride loop. The formulas accept numbers for one plan, or NumPy arrays for
the thousands of plans that are used to fit the constants.
"""

from typing import Any, NamedTuple

import numpy as np

from gridstride.explore.model.demands import Demands
from gridstride.kernels.costs.device import (
    ARITHMETIC,
    BLOCKS,
    BYTES,
    IN_FLIGHT,
    LAUNCHES,
    SECTORS,
    DeviceCosts,
    overlapped,
    share_out,
    transfer_time,
)

PARTS = (BYTES, BLOCKS, IN_FLIGHT, SECTORS, ARITHMETIC, LAUNCHES)

# Raising a fraction to this power makes it negligible unless it is close to 1.
_NEARLY_ALL_EXPONENT = 6

_CPU_CORE_BYTES_PER_US = 8e3
_CPU_WAKE_THREADS_US = 4.0
_CPU_CALL_US = 0.5
# Work that takes one thread less time than this would not gain from more threads.
_CPU_MIN_PARALLEL_US = 4 * _CPU_WAKE_THREADS_US


class KernelCosts(NamedTuple):
    """The constants of one kernel on one GPU. Calibration files store these field names.

    The defaults are only the starting point for fitting.
    """

    # Each launch has this much overhead.
    launch: float = 1.0
    # An SM takes this long to replace a finished block. It takes longer for each warp, because a
    # block holds its slot until its last warp has finished.
    wave: float = 0.3
    wave_per_warp: float = 0.01
    # Memory is idle for this fraction of a block's lifetime while the last wave finishes.
    tail: float = 0.1
    # This fraction of bandwidth is lost when blocks make several turns and drift out of step.
    drift: float = 0.02

    # The `wait` constants add up to the time that a thread waits in each step.
    wait: float = 0.2
    wait_per_element: float = 0.03
    wait_per_read: float = 0.02
    wait_per_turn: float = 0.1
    wait_per_detour: float = 0.02
    wait_per_line: float = 1e-3
    wait_per_byte: float = 1e-3
    # The wait is multiplied by this if the call is large enough for the kernel to prefetch.
    wait_when_large: float = 1.0
    # Each step of the first turn waits this much longer, because the caches are empty.
    first_waits: float = 0.05

    # The `issue` constants add up to the time that an SM is busy with each step of a warp.
    issue: float = 3e-3
    issue_per_element: float = 1e-3
    issue_per_read: float = 1e-3
    issue_per_turn: float = 3e-3
    issue_per_detour: float = 1e-3
    issue_per_byte: float = 1e-4

    # An SM takes this long to look up a 128-byte line in L1.
    line: float = 4e-4
    # L1 takes this long to accept a store to part of a sector, and to pass an unmerged one to L2.
    partial_store: float = 1e-4
    unmerged_store: float = 1e-3
    # L2, which all SMs share, takes this long for each unmerged store and each line they touch.
    unmerged_at_l2: float = 1e-5
    unmerged_line: float = 1e-5


def _wait_per_step(demands: Demands, kernel: KernelCosts) -> Any:
    """Compute how long a thread waits, mostly for memory, in each step of its loop."""
    wait = (
        kernel.wait
        + kernel.wait_per_element * demands.elements_per_step
        + kernel.wait_per_turn * demands.turns_per_step
        + kernel.wait_per_read * _reads_per_step(demands)
        + kernel.wait_per_detour * demands.detours_per_step
        + kernel.wait_per_line * demands.lines_loaded
        + kernel.wait_per_byte * demands.bytes_per_step
    )
    # `is_large` is 0 or 1. Using it as an exponent works for arrays as well as for numbers.
    return wait * kernel.wait_when_large**demands.is_large


def _issue_per_step(demands: Demands, kernel: KernelCosts) -> Any:
    """Compute how long an SM spends issuing the instructions for one step of one warp."""
    return (
        kernel.issue
        + kernel.issue_per_element * demands.elements_per_step
        + kernel.issue_per_turn * demands.turns_per_step
        + kernel.issue_per_read * _reads_per_step(demands)
        + kernel.issue_per_detour * demands.detours_per_step
        + kernel.issue_per_byte * demands.bytes_per_step
    )


def _reads_per_step(demands: Demands) -> Any:
    """Compute the mean number of elements in a step that the GPU is reading for the first time."""
    return demands.elements_per_step * demands.bytes_read / demands.bytes_written


def _waiting_time(demands: Demands, kernel: KernelCosts) -> Any:
    """Compute the time that the call would take if it were limited only by memory latency."""
    wait = _wait_per_step(demands, kernel)
    wave_changeover = kernel.wave + kernel.wave_per_warp * demands.warps_per_block
    busiest_thread = demands.longest_steps * wait
    average_slot = demands.steps_per_slot * wait + demands.waves * wave_changeover
    first_turn_steps = np.minimum(demands.longest_steps, 1 / demands.turns_per_step)
    cold_start = demands.launches * first_turn_steps * kernel.first_waits
    return np.maximum(busiest_thread, average_slot) + cold_start


def _sector_time(demands: Demands, kernel: KernelCosts) -> Any:
    """Compute the time that L1 and L2 spend on cache line lookups and on partial-sector stores."""
    l1_per_step = (
        demands.lines_loaded * kernel.line
        + demands.partial_stores * kernel.partial_store
        + demands.unmerged_stores * kernel.unmerged_store
    )
    l2_per_step = (
        demands.unmerged_stores * kernel.unmerged_at_l2
        + demands.unmerged_lines * kernel.unmerged_line
    )
    return np.hypot(demands.steps_per_sm * l1_per_step, demands.steps * l2_per_step)


def _arithmetic_time(demands: Demands, gpu: DeviceCosts, kernel: KernelCosts) -> Any:
    """Compute the time that the busiest SM spends issuing instructions and starting warps."""
    return demands.steps_per_sm * _issue_per_step(demands, kernel) + demands.warps_per_sm * gpu.warp


def _idle_block_time(demands: Demands, gpu: DeviceCosts, work_time: Any) -> Any:
    """Compute the time that starting idle blocks adds to work that takes `work_time`."""
    # Idle blocks can start only while the work leaves room on the GPU.
    time_with_room = work_time * (1 - demands.gpu_filling_share)
    idle_time = demands.idle_blocks * np.maximum(gpu.block, demands.warps_per_block * gpu.idle_warp)
    is_under_one_wave = demands.waves < demands.launches
    exponent = np.where(is_under_one_wave, gpu.idle_overlap, gpu.full_overlap)
    partly_overlapped = overlapped(exponent, time_with_room, idle_time)
    # If all the work starts first and leaves room, the idle blocks do not slow it down.
    fully_overlapped = np.maximum(time_with_room, idle_time)
    weight = np.where(is_under_one_wave, demands.trailing_idle_share**_NEARLY_ALL_EXPONENT, 0)
    return weight * fully_overlapped + (1 - weight) * partly_overlapped - time_with_room


def gpu_breakdown(demands: Demands, gpu: DeviceCosts, kernel: KernelCosts) -> dict[str, Any]:
    """Estimate a latency on a GPU, and return it as named parts that add up to the total.

    Moving bytes is charged the full time that it would take alone. The activities that overlap
    with it share the remaining time, and the slower ones get the larger shares.
    """
    transfer = transfer_time(demands.bytes_read, demands.bytes_written, gpu)
    times_alone = {
        BLOCKS: demands.busy_blocks * gpu.block,
        IN_FLIGHT: _waiting_time(demands, kernel),
        SECTORS: _sector_time(demands, kernel),
        ARITHMETIC: _arithmetic_time(demands, gpu, kernel),
    }
    work_time = overlapped(gpu.overlap, transfer, *times_alone.values())
    overheads = share_out(work_time - transfer, times_alone, gpu.overlap)

    overheads[BLOCKS] += _idle_block_time(demands, gpu, work_time)
    tail_share = kernel.tail / np.maximum(demands.waves, 1)
    drift_share = kernel.drift * demands.later_turn_share
    overheads[IN_FLIGHT] += transfer * (tail_share + drift_share)
    launch_time = demands.launches * kernel.launch + demands.table_bytes * gpu.table_byte
    return {BYTES: transfer, **overheads, LAUNCHES: launch_time}


def cpu_breakdown(bytes_moved: int, threads: int, cores: int) -> dict[str, float]:
    """Roughly estimate a latency on a CPU, and return it as named parts.

    The result is never shown as a latency. It is used only to explain a slow call and to forecast
    how long a sweep will take.
    """
    on_all_cores = bytes_moved / (_CPU_CORE_BYTES_PER_US * cores)
    on_threads_used = bytes_moved / (_CPU_CORE_BYTES_PER_US * threads)
    if threads == 1 and on_threads_used < _CPU_MIN_PARALLEL_US:
        return {BYTES: on_all_cores, LAUNCHES: on_threads_used + _CPU_CALL_US}
    return {
        BYTES: on_all_cores,
        IN_FLIGHT: on_threads_used - on_all_cores,
        BLOCKS: _CPU_WAKE_THREADS_US if threads > 1 else 0,
    }
