"""What a plan asks of a GPU, counted. The model puts a price on each count."""

import math
from typing import NamedTuple

import numpy as np

from kernels.kernel import GpuKernel
from kernels.plan import Plan
from kernels.specs import SECTOR_BYTES, WARP, GpuSpec
from kernels.warp import Access

_LINE_BYTES = 128


class Demands(NamedTuple):
    """A step is one pass of a thread's innermost loop, and a turn one of its grid-stride loop."""

    launches: float
    table_bytes: float  # that travel with them
    bytes_read: float
    bytes_written: float
    blocks: float
    warps_per_sm: float  # that an SM starts
    waves: float  # of blocks that have work
    longest_steps: float  # of the busiest thread of each launch, added up
    steps_per_slot: float  # made one after another in each place that an SM has for a block
    steps_per_sm: float  # made by all the warps of the busiest SM
    steps: float  # made by all warps
    elements_per_step: float
    turns_per_step: float
    lines_loaded: float  # by a warp in a step
    sectors_wasted: float  # by a warp's stores in a step


def function_of(plan: Plan) -> str:
    """Kernels that launch the same code have the same costs."""
    return plan.entry.partition("<")[0]


def demands_of(plan: Plan) -> Demands:
    kernel, call, knobs, gpu = plan.kernel, plan.call, plan.knobs, plan.device
    assert isinstance(kernel, GpuKernel)
    assert isinstance(gpu, GpuSpec)
    size, threads, launches = call.dtype.size, plan.block_threads, plan.launches
    overwork = kernel.overwork(call, knobs)
    piece, step_bytes = kernel.piece(call, knobs), kernel.step_bytes(call, knobs)

    blocks = np.concatenate([(x.work.blocks * x.repeats).ravel() for x in launches]).astype(float)
    elements = np.concatenate([x.work.elements.ravel() for x in launches]) * (blocks > 0)
    firsts = np.cumsum([0, *(x.work.blocks.size for x in launches[:-1])])
    pieces, steps_per_piece = np.ceil(elements / piece), piece * size / step_bytes * overwork
    thread_steps = np.ceil(pieces / threads) * steps_per_piece
    warp_steps = np.ceil(pieces / min(threads, WARP)) * steps_per_piece

    busy, slots = plan.blocks - plan.idle_blocks, plan.occupancy.blocks_per_sm * gpu.sms
    per_sm = busy / len(launches) / gpu.sms
    # Blocks are dealt whole, so some SMs get one more than the mean.
    evenly_dealt = float(blocks @ warp_steps) / gpu.sms * min(math.ceil(per_sm) / per_sm, 2)
    warp = kernel.first_warp(call, knobs)
    stored = warp.store.addresses.size * warp.store.width
    return Demands(
        launches=len(launches),
        table_bytes=kernel.table_bytes(call, gpu),
        bytes_read=call.elements_read * size,
        bytes_written=call.elements * size,
        blocks=plan.blocks,
        warps_per_sm=plan.blocks * math.ceil(threads / WARP) / gpu.sms,
        waves=busy / slots,
        longest_steps=float(np.maximum.reduceat(thread_steps, firsts).sum()),
        steps_per_slot=float(blocks @ thread_steps) / slots,
        steps_per_sm=max(evenly_dealt, float(np.maximum.reduceat(warp_steps, firsts).sum())),
        steps=float(blocks @ warp_steps),
        elements_per_step=max(step_bytes / size, 1),
        turns_per_step=step_bytes / (kernel.turn(call, knobs) * size * overwork),
        lines_loaded=_touched(warp.load, _LINE_BYTES) if warp.load else 0,
        sectors_wasted=max(_touched(warp.store, SECTOR_BYTES) - stored / SECTOR_BYTES, 0),
    )


def _touched(access: Access, unit: int) -> int:
    """Each instruction pays for what it touches, even if the one before touched it too."""
    ends = np.hstack([access.addresses, access.addresses + access.width - 1]) // unit
    return len(ends) + int(np.count_nonzero(np.diff(np.sort(ends))))
