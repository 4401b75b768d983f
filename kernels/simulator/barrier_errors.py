"""Finding and reporting threads that do not meet at a barrier or a warp-wide instruction."""

from typing import NoReturn

import numpy as np

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.batch import LaunchStopped
from gridstride.kernels.simulator.collectives import (
    decode_collective_cached,
    expected_threads,
    is_warp_level,
    waited_instruction,
)
from gridstride.kernels.simulator.lanes import per_thread
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.registers import ThreadGroup

_BARRIER_ADVICE = (
    "Every thread of a block must reach the same __syncthreads(). Move the call out of any "
    "condition or loop that differs between threads."
)
_MASK_ADVICE = (
    "Every lane named in the mask must execute the same warp-level call. Move the call out of the "
    "conditional branch, or change the mask to name only the lanes that execute the call."
)


def check_not_skipped(group: ThreadGroup, waiting_groups: list[ThreadGroup]) -> None:
    """Report threads that go on working past a barrier at which others wait for them.

    Threads that just exit are fine, because a barrier does not wait for those.
    """
    does_work = _does_work(group.block)
    for waiting in waiting_groups:
        # Threads that could still meet a later barrier have not left, even if they are idle.
        is_block_barrier = not is_warp_level(waited_instruction(waiting))
        has_later_barrier = is_block_barrier and any(map(_ends_in_barrier, group.block.reachable))
        if not (does_work or has_later_barrier) or not _is_downstream(group, waiting):
            continue
        if is_warp_level(waited_instruction(waiting)):
            members = decode_collective_cached(waited_instruction(waiting)).readers[-1](waiting)
            waits_for_group = members & per_thread(group.lanes.warp_masks) != 0
            span = WARP_SIZE
        else:
            waits_for_group = group.lanes.active_blocks[:, None] & (
                expected_threads(waiting) is None
            )
            span = group.lanes.shape[1]
        _report_if_any(waiting, waits_for_group, group, span, other_is_waiting=False)


def check_same_barrier(released: list[ThreadGroup]) -> None:
    """Report a block whose threads were waiting at different calls of __syncthreads()."""
    aligned = [
        group
        for group in released
        if waited_instruction(group).name == "bar" or "aligned" in waited_instruction(group).parts
    ]
    for position, group in enumerate(aligned):
        for other in aligned[position + 1 :]:
            if waited_instruction(group).location != waited_instruction(other).location:
                shares_block = other.lanes.active_blocks[:, None]
                span = other.lanes.shape[1]
                _report_if_any(group, shares_block, other, span, other_is_waiting=True)


def report_deadlock(waiting_groups: list[ThreadGroup]) -> NoReturn:
    """Report that the waiting threads can never be released, and stop the launch."""
    waiting, *others = waiting_groups
    for other in others:
        shares_block = other.lanes.active_blocks[:, None]
        _report_if_any(waiting, shares_block, other, other.lanes.shape[1], other_is_waiting=True)
    launch = waiting.batch.launch
    if not any(error.kind == "barrier_divergence" for error in launch.errors.values()):
        thread = waiting.batch.thread_id(waiting.lanes.first())
        text = (
            f"{launch.describe(thread)} waits at this synchronisation call for threads that never "
            "reach it. Check that every thread that the call waits for also executes the call."
        )
        launch.report(
            "barrier_divergence", waited_instruction(waiting).location, text, thread=thread
        )
    launch.fault = "cudaErrorLaunchTimeout"
    raise LaunchStopped


def _is_downstream(group: ThreadGroup, waiting: ThreadGroup) -> bool:
    """Return whether a group is in code that the waiting group will reach after its wait."""
    mine = [*(frame.block for frame in group.frames), group.block]
    theirs = [*(frame.block for frame in waiting.frames), waiting.block]
    for block, waiting_block in zip(mine, theirs, strict=False):
        if block is not waiting_block:
            return block.position > waiting_block.position and block in waiting_block.reachable
    return False


def _does_work(block: BasicBlock) -> bool:
    """Return whether a block accesses memory, other than where the compiler merged two branches."""
    return any(item.accesses_data and item.has_own_line for item in block.body)


def _ends_in_barrier(block: BasicBlock) -> bool:
    ending = block.terminator
    return bool(ending and ending.name in ("bar", "barrier") and not is_warp_level(ending))


def _report_if_any(
    waiting: ThreadGroup,
    condition: np.ndarray,
    other: ThreadGroup,
    span: int,
    other_is_waiting: bool,
) -> None:
    """Report a waiting thread for which a condition holds, with one of `other` in its span."""
    if not waiting.lanes.any(condition):
        return
    thread = waiting.lanes.first(condition)
    is_near = other.lanes.threads // span == thread // span
    _report_divergence(
        waiting, thread, other, int(other.lanes.threads[is_near][0]), other_is_waiting
    )


def _report_divergence(
    waiting: ThreadGroup, thread: int, other: ThreadGroup, other_thread: int, other_is_waiting: bool
) -> None:
    """Report that `thread` waits for `other_thread`, which waits elsewhere or has gone on."""
    batch = waiting.batch
    instruction = waited_instruction(waiting)
    is_warp = is_warp_level(instruction)
    thread_id = batch.thread_id(thread)
    other_id = batch.thread_id(other_thread)
    if other_is_waiting:
        what_other_does = "waits at"
        other_place = waited_instruction(other).location
    else:
        what_other_does = "skips this call and goes on to"
        following = sorted([other.block, *other.block.reachable], key=lambda block: block.position)
        ahead = [
            item
            for block in following
            if block.position >= other.block.position
            for item in block.instructions
        ]
        other_place = next((item for item in ahead if item.accesses_data), ahead[0]).location
    text = (
        f"{batch.launch.describe(thread_id)} waits here for the rest of its "
        f"{'warp' if is_warp else 'block'}, but {batch.launch.describe(other_id)} "
        f"{what_other_does} {other_place}. {_MASK_ADVICE if is_warp else _BARRIER_ADVICE}"
    )
    batch.launch.report(
        "barrier_divergence",
        instruction.location,
        text,
        thread=thread_id,
        other_thread=other_id,
        other_location=other_place,
    )
