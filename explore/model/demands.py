"""Count the work that a plan gives a GPU. The cost model multiplies each count by a constant.

A step is one iteration of a thread's innermost loop, and a turn is one iteration of its grid-stride
loop. A busy block writes some output, and an idle block writes none. A slot is room for one block
on an SM. A row is the blocks that share a (y, z) position in the grid.
"""

import math
from typing import NamedTuple

import numpy as np

from gridstride.kernels.ops.sliced import PREFETCH_MIN_BYTES
from gridstride.kernels.planning.kernel import require_op_kernel
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import CACHE_LINE_BYTES, SECTOR_BYTES, WARP_SIZE
from gridstride.kernels.planning.warp import WarpAccess

# L1 merges up to this many back-to-back stores to a sector into one store to L2. If there are more,
# or a division comes between them, each goes to L2 separately. docs/performance.md has the profile.
_MAX_MERGED_STORES = 4


class Demands(NamedTuple):
    """The counts that describe one plan to the cost model."""

    launches: float
    # Lookup tables of this total size are passed with the launches.
    table_bytes: float
    bytes_read: float
    bytes_written: float
    busy_blocks: float
    idle_blocks: float
    # This fraction of the work is in rows whose busy blocks fill the whole GPU.
    gpu_filling_share: float
    # This fraction of the idle blocks starts after the work of the same launch has started.
    trailing_idle_share: float
    warps_per_block: float
    # Only busy blocks count towards these two.
    warps_per_sm: float
    waves: float
    # This fraction of all turns comes after a block's first turn.
    later_turn_share: float
    # This is the steps of each launch's busiest thread, summed over the launches.
    longest_steps: float
    # These are the steps made one after another in a slot, by all the warps of the busiest SM,
    # and by all the warps on the GPU.
    steps_per_slot: float
    steps_per_sm: float
    steps: float
    # These four are per thread. A detour is an extra pass over an element, such as index math.
    elements_per_step: float
    bytes_per_step: float
    turns_per_step: float
    detours_per_step: float
    # The next four are for one step of one warp. Its loads touch this many cache lines.
    lines_loaded: float
    # Its stores touch this many more sectors than their bytes would fill.
    partial_stores: float
    # This many of those partial stores reach L2 without being merged, and touch this many lines.
    unmerged_stores: float
    unmerged_lines: float
    # This is 1 if the call is large enough for the built-in kernels to prefetch inputs, else 0.
    is_large: float


class _StepCounts(NamedTuple):
    """The fields of `Demands` that count loop steps."""

    longest: float
    per_slot: float
    per_sm: float
    total: float


def kernel_function_name(plan: Plan) -> str:
    """Return the name of the CUDA function that a plan launches, without template arguments.

    Kernels that launch the same function share their constants in the cost model.
    """
    return plan.entry.partition("<")[0]


def count_demands(plan: Plan) -> Demands:
    """Count the work in the GPU plan of a built-in op."""
    kernel = require_op_kernel(plan.kernel)
    call = plan.call
    knobs = plan.knobs
    element_bytes = call.dtype.size
    busy_blocks = plan.blocks - plan.idle_blocks
    slots = plan.blocks_per_wave
    warps_per_block = math.ceil(plan.block_threads / WARP_SIZE)

    step_bytes = kernel.step_bytes(call, knobs)
    elements_per_turn = kernel.elements_per_iteration(call, knobs)
    overwork = kernel.work_ratio(call, knobs)
    detours = kernel.extra_passes(call, knobs)
    piece_elements = kernel.elements_per_task(call, knobs)
    steps_per_piece = piece_elements * element_bytes / step_bytes * overwork
    steps = _count_steps(plan, piece_elements, steps_per_piece)
    first_turn_elements = busy_blocks * plan.block_threads * elements_per_turn
    gpu_filling_elements = sum(_gpu_filling_elements(launch, slots) for launch in plan.launches)

    warp = kernel.first_warp(call, knobs)
    sectors_filled = warp.store.addresses.size * warp.store.width / SECTOR_BYTES
    partial_stores = max(_count_touched(warp.store, SECTOR_BYTES) - sectors_filled, 0)
    unmerged_share = _unmerged_share(len(warp.store.addresses), detours)
    partial_lines = _count_touched(warp.store, CACHE_LINE_BYTES) if partial_stores else 0

    return Demands(
        launches=len(plan.launches),
        table_bytes=kernel.table_bytes(call, plan.gpu),
        bytes_read=call.elements_read * element_bytes,
        bytes_written=call.elements * element_bytes,
        busy_blocks=busy_blocks,
        idle_blocks=plan.idle_blocks,
        gpu_filling_share=gpu_filling_elements / call.elements,
        trailing_idle_share=_trailing_idle_share(plan) if plan.idle_blocks else 0,
        warps_per_block=warps_per_block,
        warps_per_sm=busy_blocks * warps_per_block / plan.gpu.sms,
        waves=busy_blocks / slots,
        later_turn_share=1 - min(first_turn_elements / call.elements, 1),
        longest_steps=steps.longest,
        steps_per_slot=steps.per_slot,
        steps_per_sm=steps.per_sm,
        steps=steps.total,
        elements_per_step=max(step_bytes / element_bytes, 1),
        bytes_per_step=step_bytes,
        turns_per_step=step_bytes / (elements_per_turn * element_bytes * overwork),
        detours_per_step=detours * step_bytes / element_bytes,
        lines_loaded=_count_touched(warp.load, CACHE_LINE_BYTES) if warp.load else 0,
        partial_stores=partial_stores,
        unmerged_stores=partial_stores * unmerged_share,
        unmerged_lines=partial_lines * unmerged_share,
        is_large=call.bytes_moved >= PREFETCH_MIN_BYTES,
    )


def _count_steps(plan: Plan, piece_elements: int, steps_per_piece: float) -> _StepCounts:
    """Count the loop steps in a plan. A piece is the elements that one thread takes at a time."""
    launches = plan.launches
    threads = plan.block_threads
    sms = plan.gpu.sms
    # Each entry of these arrays stands for a group of blocks that write equally many elements.
    block_counts = np.concatenate(
        [(launch.work.blocks * launch.rows_per_work_row).ravel() for launch in launches]
    ).astype(float)
    elements_per_block = np.concatenate([launch.work.elements.ravel() for launch in launches])
    pieces_per_block = np.ceil(np.where(block_counts > 0, elements_per_block, 0) / piece_elements)
    thread_steps = np.ceil(pieces_per_block / threads) * steps_per_piece
    warp_steps = np.ceil(pieces_per_block / min(threads, WARP_SIZE)) * steps_per_piece
    launch_starts = np.cumsum([0, *(launch.work.blocks.size for launch in launches[:-1])])

    total_warp_steps = float(block_counts @ warp_steps)
    blocks_per_sm = (plan.blocks - plan.idle_blocks) / len(launches) / sms
    # Blocks cannot be split between SMs, so some SMs get one block more than the mean.
    imbalance = min(math.ceil(blocks_per_sm) / blocks_per_sm, 2)
    busiest_block_steps = float(np.maximum.reduceat(warp_steps, launch_starts).sum())
    return _StepCounts(
        longest=float(np.maximum.reduceat(thread_steps, launch_starts).sum()),
        per_slot=float(block_counts @ thread_steps) / plan.blocks_per_wave,
        per_sm=max(total_warp_steps / sms * imbalance, busiest_block_steps),
        total=total_warp_steps,
    )


def _unmerged_share(stores_per_step: int, detours: float) -> float:
    """Return the fraction of partial-sector stores that L1 passes to L2 without merging them."""
    if stores_per_step == 1 or stores_per_step > _MAX_MERGED_STORES:
        return 1
    return min(detours, 1) / 2


def _gpu_filling_elements(launch: Launch, slots: int) -> int:
    """Count the elements written by rows that have enough busy blocks to fill the GPU.

    No idle block can start while those elements are being written.
    """
    if launch.grid[0] < slots:  # This is the fast path for a call with thousands of launches.
        return 0
    work = launch.work
    busy_blocks_per_row = np.where(work.elements > 0, work.blocks, 0).sum(axis=1)
    fills_gpu = busy_blocks_per_row >= slots
    return int((work.blocks * work.elements)[fills_gpu].sum()) * launch.rows_per_work_row


def _trailing_idle_share(plan: Plan) -> float:
    """Return the fraction of the idle blocks that start after an average element is written.

    Rows start in order, so an element is followed by the idle blocks of its own and later rows.
    """
    element_block_pairs = 0.0
    for launch in plan.launches:
        work = launch.work
        idle_per_row = np.where(work.elements == 0, work.blocks, 0).sum(axis=1, dtype=float)
        elements_so_far = np.cumsum((work.blocks * work.elements).sum(axis=1, dtype=float))
        element_block_pairs += float(elements_so_far @ idle_per_row) * launch.rows_per_work_row
    return min(element_block_pairs / plan.call.elements / plan.idle_blocks, 1)


def _count_touched(access: WarpAccess, unit_bytes: int) -> int:
    """Count the sectors or cache lines of `unit_bytes` that a warp's instructions touch.

    `access.addresses` has a row for each instruction. Each instruction is counted separately, even
    if the previous one touched the same unit.
    """
    last_bytes = access.addresses + access.width - 1
    units = np.hstack([access.addresses, last_bytes]) // unit_bytes
    # A sorted row has one distinct unit, plus one more for each change of value.
    return len(units) + int(np.count_nonzero(np.diff(np.sort(units))))
