"""Latency from a plan's demands and a GPU's constants. All times are in microseconds.

Five things go on at once, and each would take some time if it were alone. The call takes as long as
the slowest of them, or a little longer when others come close, plus the cost of its launches
and of its last wave's tail.
The same lines serve one plan and, while constants are being fitted, arrays of thousands.
"""

from typing import Any, NamedTuple

import numpy as np

from explore.estimates.demands import Demands

BYTES, BLOCKS = "moving bytes", "starting blocks"
IN_FLIGHT, SECTORS = "too little work in flight", "wasted sectors"
ARITHMETIC, LAUNCHES = "arithmetic", "launches"
PARTS = (BYTES, BLOCKS, IN_FLIGHT, SECTORS, ARITHMETIC, LAUNCHES)

# 1 would add the five up and infinity would take the largest. Two equal ones take 1.26 times one.
_OVERLAP = 3


class DeviceCosts(NamedTuple):
    """The defaults are only where fitting starts from. No estimate is ever made with them."""

    copy_rate: float = 3e6  # bytes per µs, to and from memory
    cache_rate: float = 4e6  # and through L2
    writes_held: float = 1.5e7  # bytes that are still in L2 when the call ends
    block: float = 6e-4  # to start one, with work or not
    warp: float = 5e-3  # for an SM to start one
    wave: float = 0.3  # for a finished block's place to be at work again
    line: float = 4e-4  # for an SM to look up 128 bytes in L1
    wasted_sector: float = 1e-5  # for L2 to take a store that fills a sector in part
    table_byte: float = 1e-4  # for a launch to carry one
    tail: float = 0.1  # the share of a block's life in which memory idles as the last wave ends


class KernelCosts(NamedTuple):
    launch: float = 1.0
    # A thread waits this long for each step of its loop,
    wait: float = 0.2
    wait_per_element: float = 0.03
    wait_per_read: float = 0.02
    wait_per_turn: float = 0.1
    # and the SM is busy this long with each step of a warp.
    issue: float = 3e-3
    issue_per_element: float = 1e-3
    issue_per_read: float = 1e-3
    issue_per_turn: float = 3e-3
    wasted_sector: float = 1e-3


def times_alone(d: Demands, gpu: DeviceCosts, kernel: KernelCosts) -> dict[str, Any]:
    elements, turns = d.elements_per_step, d.turns_per_step
    wait = kernel.wait + kernel.wait_per_element * elements + kernel.wait_per_turn * turns
    issue = kernel.issue + kernel.issue_per_element * elements + kernel.issue_per_turn * turns
    reads = elements * d.bytes_read / d.bytes_written  # elements that are new to the GPU
    wait, issue = wait + kernel.wait_per_read * reads, issue + kernel.issue_per_read * reads
    sectors = d.lines_loaded * gpu.line + d.sectors_wasted * kernel.wasted_sector
    to_memory = d.bytes_read + np.maximum(d.bytes_written - gpu.writes_held, 0)
    to_cache = d.bytes_read + d.bytes_written
    return {
        BYTES: np.maximum(to_memory / gpu.copy_rate, to_cache / gpu.cache_rate),
        BLOCKS: d.blocks * gpu.block,
        IN_FLIGHT: np.maximum(d.longest_steps * wait, d.steps_per_slot * wait + d.waves * gpu.wave),
        SECTORS: np.hypot(d.steps_per_sm * sectors, d.steps * d.sectors_wasted * gpu.wasted_sector),
        ARITHMETIC: d.steps_per_sm * issue + d.warps_per_sm * gpu.warp,
    }


def breakdown(d: Demands, gpu: DeviceCosts, kernel: KernelCosts) -> dict[str, Any]:
    """Parts that add up to the latency. The bytes get their own time, and the rest the excess."""
    alone = times_alone(d, gpu, kernel)
    moving = alone.pop(BYTES)
    weights = {name: time**_OVERLAP for name, time in alone.items()}
    others = sum(weights.values())
    excess = (moving**_OVERLAP + others) ** (1 / _OVERLAP) - moving
    shares = {name: excess * weight / others for name, weight in weights.items()}
    shares[IN_FLIGHT] += moving * gpu.tail / np.maximum(d.waves, 1)
    launching = d.launches * kernel.launch + d.table_bytes * gpu.table_byte
    return {BYTES: moving, **shares, LAUNCHES: launching}
