"""Latency from a plan's demands and a GPU's constants. All times are in microseconds.

Five things go on at once, and each would take some time if it were alone. The work takes as long as
the slowest of them, or a little longer when others come close. Idle blocks start beside it where
there is room, and after it where there is none. The launches and the last wave's tail come on top.
The same lines serve one plan and, while constants are being fitted, arrays of thousands.
"""

from typing import Any, NamedTuple

import numpy as np

from gridstride.explore.model.demands import Demands

BYTES, BLOCKS = "moving bytes", "starting blocks"
IN_FLIGHT, SECTORS = "too little work in flight", "wasted sectors"
ARITHMETIC, LAUNCHES = "arithmetic", "launches"
PARTS = (BYTES, BLOCKS, IN_FLIGHT, SECTORS, ARITHMETIC, LAUNCHES)

_ALMOST_ALL = 6  # a power, which leaves little of a share that is not near 1
_CORE_RATE, _WAKING = 8e3, 4.0  # of a CPU: bytes per µs, and µs to wake a team of threads


class DeviceCosts(NamedTuple):
    """The defaults are only where fitting starts from. No estimate is ever made with them."""

    copy_rate: float = 3e6  # bytes per µs, to and from memory
    cache_rate: float = 4e6  # and through L2
    writes_held: float = 1.5e7  # bytes that are still in L2 when the call ends
    block: float = 6e-4  # to start one, with work or not
    warp: float = 5e-3  # for an SM to start one
    idle_warp: float = 4e-5  # for the GPU to start one in a block with no work
    table_byte: float = 1e-4  # for a launch to carry one
    overlap: float = 3  # 1 would add up what goes on at once, and infinity take the longest
    idle_overlap: float = 3  # the same, for idle blocks beside the work,
    full_overlap: float = 2  # and beside work that, over all rows, fills the GPU


class KernelCosts(NamedTuple):
    launch: float = 1.0
    wave: float = 0.3  # for a finished block's place to be at work again
    wave_per_warp: float = 0.01  # for a block holds its place until its last warp has ended
    tail: float = 0.1  # the share of a block's life in which memory idles as the last wave ends
    drift: float = 0.02  # the share lost where blocks take several turns, and fall out of step
    # A thread waits this long for each step of its loop,
    wait: float = 0.2
    wait_per_element: float = 0.03
    wait_per_read: float = 0.02
    wait_per_turn: float = 0.1
    wait_per_detour: float = 0.02
    wait_per_line: float = 1e-3
    wait_per_byte: float = 1e-3
    wait_when_large: float = 1.0  # a factor
    first_waits: float = 0.05  # more, for each step of the first turn, when no cache holds anything
    # and the SM is busy this long with each step of a warp.
    issue: float = 3e-3
    issue_per_element: float = 1e-3
    issue_per_read: float = 1e-3
    issue_per_turn: float = 3e-3
    issue_per_detour: float = 1e-3
    issue_per_byte: float = 1e-4
    line: float = 4e-4  # for an SM to look up 128 bytes in L1
    partial_store: float = 1e-4  # for L1 to take one
    unmerged_store: float = 1e-3  # for it to pass one on
    unmerged_at_l2: float = 1e-5  # and for L2, which all SMs share, to take that
    unmerged_line: float = 1e-5  # or each line of them


def times_alone(d: Demands, gpu: DeviceCosts, k: KernelCosts) -> dict[str, Any]:
    elements, turns, detours = d.elements_per_step, d.turns_per_step, d.detours_per_step
    reads = elements * d.bytes_read / d.bytes_written  # elements that are new to the GPU
    wait = k.wait + k.wait_per_element * elements + k.wait_per_turn * turns
    wait = wait + k.wait_per_read * reads + k.wait_per_detour * detours
    wait = wait + k.wait_per_line * d.lines_loaded + k.wait_per_byte * d.bytes_per_step
    wait = wait * k.wait_when_large**d.is_large
    issue = k.issue + k.issue_per_element * elements + k.issue_per_turn * turns
    issue = issue + k.issue_per_read * reads + k.issue_per_detour * detours
    issue = issue + k.issue_per_byte * d.bytes_per_step
    wave = k.wave + k.wave_per_warp * d.warps_per_block
    at_l1 = d.lines_loaded * k.line + d.partial_stores * k.partial_store
    at_l1 = d.steps_per_sm * (at_l1 + d.unmerged_stores * k.unmerged_store)
    at_l2 = d.unmerged_stores * k.unmerged_at_l2 + d.unmerged_lines * k.unmerged_line
    to_memory = d.bytes_read + np.maximum(d.bytes_written - gpu.writes_held, 0)
    to_cache = d.bytes_read + d.bytes_written
    return {
        BYTES: np.maximum(to_memory / gpu.copy_rate, to_cache / gpu.cache_rate),
        BLOCKS: d.busy_blocks * gpu.block,
        IN_FLIGHT: np.maximum(d.longest_steps * wait, d.steps_per_slot * wait + d.waves * wave)
        + d.launches * np.minimum(d.longest_steps, 1 / turns) * k.first_waits,
        SECTORS: np.hypot(at_l1, d.steps * at_l2),
        ARITHMETIC: d.steps_per_sm * issue + d.warps_per_sm * gpu.warp,
    }


def breakdown(d: Demands, gpu: DeviceCosts, kernel: KernelCosts) -> dict[str, Any]:
    """Parts that add up to the latency. The bytes get their own time, and the rest the excess."""
    alone = times_alone(d, gpu, kernel)
    power: Any = gpu.overlap
    moving = alone.pop(BYTES)
    weights = {name: time**power for name, time in alone.items()}
    others = sum(weights.values())
    work = (moving**power + others) ** (1 / power)
    shares = {name: (work - moving) * weight / others for name, weight in weights.items()}
    roomy = work * (1 - d.crowded)
    idle = d.idle_blocks * np.maximum(gpu.block, d.warps_per_block * gpu.idle_warp)
    power = np.where(d.waves < d.launches, gpu.idle_overlap, gpu.full_overlap)
    beside = (roomy**power + idle**power) ** (1 / power)
    # Where the work has all started first and leaves room, idle blocks cost it nothing.
    hidden = d.trailing**_ALMOST_ALL * (d.waves < d.launches)
    shares[BLOCKS] += hidden * np.maximum(roomy, idle) + (1 - hidden) * beside - roomy
    shares[IN_FLIGHT] += moving * (kernel.tail / np.maximum(d.waves, 1) + kernel.drift * d.looping)
    launching = d.launches * kernel.launch + d.table_bytes * gpu.table_byte
    return {BYTES: moving, **shares, LAUNCHES: launching}


def cpu_breakdown(moved: int, threads: int, cores: int) -> dict[str, float]:
    """Rough, and never shown as a latency: it only names causes, and times a sweep ahead."""
    shared, alone = moved / (_CORE_RATE * cores), moved / (_CORE_RATE * threads)
    if threads == 1 and alone < 4 * _WAKING:  # so that no more threads would help
        return {BYTES: shared, LAUNCHES: alone + _WAKING / 8}
    return {BYTES: shared, IN_FLIGHT: alone - shared, BLOCKS: _WAKING if threads > 1 else 0}
