"""What a plan asks of a GPU, counted. The model puts a price on each count."""

import math
from typing import NamedTuple

import numpy as np

from gridstride.kernels.ops.sliced import LOOKS_AHEAD_FROM
from gridstride.kernels.planning.cards import LINE_BYTES, SECTOR_BYTES, WARP
from gridstride.kernels.planning.kernel import as_op_kernel
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.warp import Access

# L1 merges this many stores to a sector if they follow at once, and L2 sees one. A division between
# them, or a longer run, sends each on its own. docs/performance.md has the profile.
_MERGED = 4


class Demands(NamedTuple):
    """A step is one pass of a thread's innermost loop, and a turn one of its grid-stride loop."""

    launches: float
    table_bytes: float  # that travel with them
    bytes_read: float
    bytes_written: float
    busy_blocks: float
    idle_blocks: float
    crowded: float  # the share of the work that is in rows whose busy blocks fill the whole GPU
    trailing: float  # the share of idle blocks that start after the work, in the same launch
    warps_per_block: float
    warps_per_sm: float  # that an SM starts for its busy blocks
    waves: float  # of blocks that have work
    looping: float  # the share of turns that are no block's first
    longest_steps: float  # of the busiest thread of each launch, added up
    steps_per_slot: float  # made one after another in each place that an SM has for a block
    steps_per_sm: float  # made by all the warps of the busiest SM
    steps: float  # made by all warps
    elements_per_step: float
    bytes_per_step: float
    turns_per_step: float
    detours_per_step: float
    # By a warp in a step:
    lines_loaded: float
    partial_stores: float  # of a sector, beyond those that whole sectors would take
    unmerged_stores: float  # those of them that reach L2
    unmerged_lines: float  # that those lie in
    is_large: float  # 1 if it keeps memory busy for long, and our kernels ask for inputs ahead


def function_of(plan: Plan) -> str:
    """Kernels that launch the same code have the same costs."""
    return plan.entry.partition("<")[0]


def demands_of(plan: Plan) -> Demands:
    kernel, call, knobs, gpu = as_op_kernel(plan.kernel), plan.call, plan.knobs, plan.gpu
    size, threads, launches = call.dtype.size, plan.block_threads, plan.launches
    overwork = kernel.overwork(call, knobs)
    piece, step_bytes = kernel.piece(call, knobs), kernel.step_bytes(call, knobs)

    blocks = np.concatenate([(x.work.blocks * x.repeats).ravel() for x in launches]).astype(float)
    elements = np.concatenate([x.work.elements.ravel() for x in launches]) * (blocks > 0)
    firsts = np.cumsum([0, *(x.work.blocks.size for x in launches[:-1])])
    pieces, steps_per_piece = np.ceil(elements / piece), piece * size / step_bytes * overwork
    thread_steps = np.ceil(pieces / threads) * steps_per_piece
    warp_steps = np.ceil(pieces / min(threads, WARP)) * steps_per_piece

    busy, slots = plan.blocks - plan.idle_blocks, plan.slots
    per_sm = busy / len(launches) / gpu.sms
    # Blocks are dealt whole, so some SMs get one more than the mean.
    evenly_dealt = float(blocks @ warp_steps) / gpu.sms * min(math.ceil(per_sm) / per_sm, 2)
    warp = kernel.first_warp(call, knobs)
    stored = warp.store.addresses.size * warp.store.width
    partial = max(_touched(warp.store, SECTOR_BYTES) - stored / SECTOR_BYTES, 0)
    stores, detours = len(warp.store.addresses), kernel.detours(call, knobs)
    unmerged = 1 if stores > _MERGED or stores == 1 else min(detours, 1) / 2
    return Demands(
        launches=len(launches),
        table_bytes=kernel.table_bytes(call, gpu),
        bytes_read=call.elements_read * size,
        bytes_written=call.elements * size,
        busy_blocks=busy,
        idle_blocks=plan.idle_blocks,
        crowded=sum(_crowded_elements(x, slots) for x in launches) / call.elements,
        trailing=_trailing(plan) if plan.idle_blocks else 0,
        warps_per_block=math.ceil(threads / WARP),
        warps_per_sm=busy * math.ceil(threads / WARP) / gpu.sms,
        waves=busy / slots,
        looping=1 - min(busy * threads * kernel.turn(call, knobs) / call.elements, 1),
        longest_steps=float(np.maximum.reduceat(thread_steps, firsts).sum()),
        steps_per_slot=float(blocks @ thread_steps) / slots,
        steps_per_sm=max(evenly_dealt, float(np.maximum.reduceat(warp_steps, firsts).sum())),
        steps=float(blocks @ warp_steps),
        elements_per_step=max(step_bytes / size, 1),
        bytes_per_step=step_bytes,
        turns_per_step=step_bytes / (kernel.turn(call, knobs) * size * overwork),
        lines_loaded=_touched(warp.load, LINE_BYTES) if warp.load else 0,
        detours_per_step=detours * step_bytes / size,
        partial_stores=partial,
        unmerged_stores=partial * unmerged,
        unmerged_lines=_touched(warp.store, LINE_BYTES) * unmerged if partial else 0,
        is_large=call.bytes_moved >= LOOKS_AHEAD_FROM,
    )


def _crowded_elements(launch: Launch, slots: int) -> int:
    """No idle block can start while these are being written."""
    if launch.grid[0] < slots:  # the usual case where a call has thousands of launches
        return 0
    work = launch.work
    fills = (work.blocks * (work.elements > 0)).sum(axis=1) >= slots
    return int((work.blocks * work.elements)[fills].sum()) * launch.repeats


def _trailing(plan: Plan) -> float:
    """Rows start in order. Each counts by its elements, with the idle blocks from it on."""
    pairs = 0.0
    for launch in plan.launches:
        blocks, elements = launch.work.blocks, launch.work.elements
        idle = (blocks * (elements == 0)).sum(axis=1, dtype=float)
        written = np.cumsum((blocks * elements).sum(axis=1, dtype=float))
        pairs += float(written @ idle) * launch.repeats
    return min(pairs / plan.call.elements / plan.idle_blocks, 1)


def _touched(access: Access, unit: int) -> int:
    """Each instruction pays for what it touches, even if the one before touched it too."""
    ends = np.hstack([access.addresses, access.addresses + access.width - 1]) // unit
    return len(ends) + int(np.count_nonzero(np.diff(np.sort(ends))))
