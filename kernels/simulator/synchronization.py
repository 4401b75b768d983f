"""Threads that wait for others: at a block's barrier, or at a warp-wide instruction."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.batch import Batch, LaunchStopped
from gridstride.kernels.simulator.instructions.decode import unsupported
from gridstride.kernels.simulator.instructions.operands import reader, writer
from gridstride.kernels.simulator.instructions.warp_collectives import (
    decode_collective,
    per_thread,
)
from gridstride.kernels.simulator.lanes import Lanes
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Instruction, Register
from gridstride.kernels.simulator.registers import BOOL, UINT32, ThreadGroup, add_group
from gridstride.kernels.simulator.undefined import Undefined, state_of

Groups = dict[tuple[int, ...], ThreadGroup]

_decode_collective = lru_cache(maxsize=4096)(decode_collective)
_BARRIER_ADVICE = (
    "Every thread of a block must reach the same __syncthreads(), so move it out of the condition "
    "or loop that differs between threads."
)
_MASK_ADVICE = (
    "Every lane in the mask must make the same call. Move the call out of the condition, or pass "
    "a mask of only the lanes that make it."
)


def _instruction(group: ThreadGroup) -> Instruction:
    assert group.block.terminator
    return group.block.terminator


def _union(groups: list[ThreadGroup]) -> Lanes:
    return reduce(Lanes.union, (group.lanes for group in groups))


def _combine(groups: list[ThreadGroup], values: list[np.ndarray]) -> np.ndarray:
    """Join values of separate groups into one array."""
    combined = values[0]
    for group, value in zip(groups[1:], values[1:], strict=True):
        combined = np.where(group.lanes.mask, value, combined)
    return combined


def _report_divergence(
    waiting: ThreadGroup, thread: int, other: ThreadGroup, other_thread: int, other_is_waiting: bool
) -> None:
    """Report that `thread` waits for `other_thread`, which waits elsewhere or has gone on."""
    batch = waiting.batch
    instruction = _instruction(waiting)
    is_warp = _is_warp_level(instruction)
    thread_id = batch.thread_id(thread)
    other_id = batch.thread_id(other_thread)
    if other_is_waiting:
        what_other_does = "waits at"
        other_place = _instruction(other).location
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


def _is_warp_level(instruction: Instruction) -> bool:
    return instruction.name not in ("bar", "barrier") or "warp" in instruction.parts


def _expected_threads(group: ThreadGroup) -> np.ndarray | None:
    """Return the number of threads that a named barrier waits for, or None for the whole block."""
    instruction = _instruction(group)
    sources = instruction.sources[: -1 if "red" in instruction.parts else None]
    if len(sources) < 2:
        return None
    count = reader(sources[1], UINT32, instruction.location)(group)
    return np.array(group.lanes.value_of(count, group.lanes.first()))


def _is_downstream(group: ThreadGroup, waiting: ThreadGroup) -> bool:
    """Return whether a group is in code that the waiting group will reach after its wait."""
    mine = [*(frame.block for frame in group.frames), group.block]
    theirs = [*(frame.block for frame in waiting.frames), waiting.block]
    for block, waiting_block in zip(mine, theirs, strict=False):
        if block is not waiting_block:
            return block.position > waiting_block.position and block in waiting_block.reachable
    return False


class Waits:
    """The threads of a batch that are waiting. Each method returns the groups that can go on."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._at_barriers: dict[int, Groups] = defaultdict(dict)  # The key is the barrier's number.
        self._early_arrivals: dict[int, np.ndarray] = {}  # These threads executed bar.arrive.
        self._in_warps: Groups = {}

    @property
    def groups(self) -> list[ThreadGroup]:
        at_barriers = (group for groups in self._at_barriers.values() for group in groups.values())
        return [*self._in_warps.values(), *at_barriers]

    def arrive(self, group: ThreadGroup) -> list[ThreadGroup]:
        """Handle a group whose basic block ends with a barrier or a warp-wide instruction."""
        instruction = _instruction(group)
        if "cluster" in instruction.parts:
            raise unsupported(instruction)
        if _is_warp_level(instruction):
            if not group.lanes.any(self._missing_lanes(group, group.lanes) != 0):
                self._execute_together([group])
                return [group]
            add_group(self._in_warps, group)
            return self._release_warps()

        numbers = reader(instruction.sources[0], UINT32, instruction.location)(group)
        released = []
        for number, part in group.split_by_value(numbers):
            if "arrive" in instruction.parts:
                arrived = self._early_arrivals.get(number, 0)
                self._early_arrivals[number] = arrived + part.lanes.warps_per_block * WARP_SIZE
                released.append(part)
            else:
                add_group(self._at_barriers[number], part)
            released += self._release_barrier(number, only_if_all=True)
        return released

    def release(self) -> list[ThreadGroup]:
        """Release whatever can go on, now that no thread is running."""
        released = self._release_warps()
        for number in () if released else list(self._at_barriers):
            released += self._release_barrier(number, only_if_all=False)
        return released

    def check_not_skipped(self, group: ThreadGroup) -> None:
        """Report threads that go on working past a barrier at which others wait for them.

        Threads that just exit are fine, because a barrier does not wait for those.
        """
        does_work = _does_work(group.block)
        for waiting in self.groups:
            # Threads that could still meet a later barrier have not left, even if they are idle.
            is_block_barrier = not _is_warp_level(_instruction(waiting))
            is_staying = is_block_barrier and any(map(_ends_in_barrier, group.block.reachable))
            if not (does_work or is_staying) or not _is_downstream(group, waiting):
                continue
            if _is_warp_level(_instruction(waiting)):
                members = _decode_collective(_instruction(waiting)).readers[-1](waiting)
                wants_them = members & per_thread(group.lanes.warp_masks) != 0
                span = WARP_SIZE
            else:
                wants_them = group.lanes.active_blocks[:, None] & (
                    _expected_threads(waiting) is None
                )
                span = group.lanes.shape[1]
            self._report_if_any(waiting, wants_them, group, span, other_is_waiting=False)

    def report_deadlock(self) -> None:
        """Report that the waiting threads can never be released, and stop the launch."""
        waiting, *others = self.groups
        for other in others:
            shares_block = other.lanes.active_blocks[:, None]
            self._report_if_any(
                waiting, shares_block, other, other.lanes.shape[1], other_is_waiting=True
            )
        launch = self._batch.launch
        if not any(error.kind == "barrier_divergence" for error in launch.errors.values()):
            thread = self._batch.thread_id(waiting.lanes.first())
            text = (
                f"{launch.describe(thread)} waits here for threads that never arrive. Check which "
                "threads this call expects."
            )
            launch.report("barrier_divergence", _instruction(waiting).location, text, thread=thread)
        launch.fault = "cudaErrorLaunchTimeout"
        raise LaunchStopped

    @staticmethod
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

    def _release_barrier(self, number: int, only_if_all: bool) -> list[ThreadGroup]:
        """Release the blocks whose threads have all arrived.

        If `only_if_all`, release none unless that is every waiting block, to keep blocks together.
        """
        groups = list(self._at_barriers[number].values())
        if not groups:
            return []
        arrived: np.ndarray = np.sum([group.lanes.per_block for group in groups], axis=0)
        is_waiting = arrived > 0
        is_complete = arrived == self._batch.living_per_block
        expected = _expected_threads(groups[0])
        if expected is not None:
            whole_warps = sum(group.lanes.warps_per_block for group in groups) * WARP_SIZE
            is_complete |= whole_warps + self._early_arrivals.get(number, 0) >= expected
        is_complete &= is_waiting
        if not is_complete.any() or (only_if_all and (is_complete != is_waiting).any()):
            return []
        if number in self._early_arrivals:
            self._early_arrivals[number] = np.where(is_complete, 0, self._early_arrivals[number])

        self._at_barriers[number] = {}
        released = []
        for group in groups:
            going, staying = group.split(is_complete[:, None])
            released += [going] if going else []
            if staying:
                add_group(self._at_barriers[number], staying)
        if expected is None:
            self._check_same_barrier(released)
        self._batch.launch.races.barrier(is_complete)
        if "red" in _instruction(released[0]).parts:
            _reduce_predicates(released)
        return released

    def _check_same_barrier(self, released: list[ThreadGroup]) -> None:
        """Report a block whose threads were waiting at different calls of __syncthreads()."""
        aligned = [
            group
            for group in released
            if _instruction(group).name == "bar" or "aligned" in _instruction(group).parts
        ]
        for position, group in enumerate(aligned):
            for other in aligned[position + 1 :]:
                if _instruction(group).location != _instruction(other).location:
                    shares_block = other.lanes.active_blocks[:, None]
                    span = other.lanes.shape[1]
                    self._report_if_any(group, shares_block, other, span, other_is_waiting=True)

    def _missing_lanes(self, group: ThreadGroup, present: Lanes) -> np.ndarray:
        """Return, for each thread, the living lanes in its mask that are not present."""
        absent: np.ndarray = self._batch.living_warp_masks & ~present.warp_masks
        if not absent.any():
            return absent[:1, :1]
        members = _decode_collective(_instruction(group)).readers[-1](group)
        missing: np.ndarray = members & per_thread(absent)
        return missing

    def _release_warps(self) -> list[ThreadGroup]:
        """Run the warp-wide instructions whose lanes have all arrived, on whatever line."""
        by_opcode = defaultdict(list)
        for group in self._in_warps.values():
            by_opcode[_instruction(group).opcode].append(group)
        self._in_warps = {}
        released = []
        for groups in by_opcode.values():
            present = _union(groups)
            parts = [group.split(self._missing_lanes(group, present) == 0) for group in groups]
            if ready := [going for going, _ in parts if going]:
                self._execute_together(ready)
                released += ready
            for _, staying in parts:
                if staying:
                    add_group(self._in_warps, staying)
        return released

    def _execute_together(self, groups: list[ThreadGroup]) -> None:
        batch = self._batch
        instruction = _instruction(groups[0])
        collectives = [_decode_collective(_instruction(group)) for group in groups]
        pairs = list(zip(groups, collectives, strict=True))
        sources = [
            _combine(groups, [collective.readers[position](group) for group, collective in pairs])
            for position in range(len(collectives[0].readers))
        ]
        lanes = _union(groups)
        self._check_in_own_mask(instruction, lanes, sources[-1])
        results = collectives[0].compute(instruction, batch, lanes, *sources)
        undefined = (
            _shuffled_undefined(groups, lanes, sources) if instruction.name == "shfl" else None
        )
        for group, collective in pairs:
            for name in _instruction(group).writes:
                group.registers.undefined.pop(name, None)
            destination = next(iter(_instruction(group).destinations), None)
            if undefined and isinstance(destination, Register):
                group.registers.undefined[destination.name] = undefined
            for write, result in zip(collective.writers, results, strict=False):
                write(group, result)
        batch.launch.races.warp_sync(lanes, orders_writes="warp" in instruction.parts)

    def _check_in_own_mask(
        self, instruction: Instruction, lanes: Lanes, members: np.ndarray
    ) -> None:
        if members.size == 1 and members.item() == 2**WARP_SIZE - 1:
            return
        is_left_out = members >> (self._batch.thread_numbers % WARP_SIZE) & 1 == 0
        if lanes.any(is_left_out):
            thread = lanes.first(is_left_out)
            thread_id = self._batch.thread_id(thread)
            launch = self._batch.launch
            text = (
                f"{launch.describe(thread_id)} makes this warp-wide call, but its own lane is not "
                f"in the mask {lanes.value_of(members, thread):#010x}. Pass a mask of exactly the "
                "lanes that make the call."
            )
            launch.report("barrier_divergence", instruction.location, text, thread=thread_id)


def _shuffled_undefined(
    groups: list[ThreadGroup], lanes: Lanes, sources: list[np.ndarray]
) -> Undefined | None:
    """Return the threads to which a shuffle gives an undefined value, or that of an absent lane."""
    batch = groups[0].batch
    instruction = _instruction(groups[0])
    state = state_of(instruction.sources[0], groups[0]) if len(groups) == 1 else None
    if lanes.is_full and not state:
        return None
    is_defined = ~state.threads if state else np.ones((1, 1), bool)
    shuffle = _decode_collective(instruction).compute
    arrived, _ = shuffle(instruction, batch, lanes, is_defined.astype(UINT32), *sources[1:])
    if not lanes.any(arrived == 0):
        return None
    if state:
        return replace(state, threads=arrived == 0)

    def report(thread: int) -> None:
        thread_id = batch.thread_id(thread)
        text = (
            "This shuffle reads from a lane that is not taking part, and "
            f"{batch.launch.describe(thread_id)} uses that undefined value. Let the whole warp "
            "make the call, and give lanes that have no data a neutral value, such as 0 for a sum."
        )
        batch.launch.report("uninitialized", instruction.location, text, thread=thread_id)

    return Undefined(arrived == 0, report, is_computed=True)


def _ends_in_barrier(block: BasicBlock) -> bool:
    ending = block.terminator
    return bool(ending and ending.name in ("bar", "barrier") and not _is_warp_level(ending))


def _does_work(block: BasicBlock) -> bool:
    """Return whether a block accesses memory, other than where the compiler merged two branches."""
    return any(item.accesses_data and item.has_own_line for item in block.body)


def _reduce_predicates(groups: list[ThreadGroup]) -> None:
    """Compute the result of __syncthreads_count, __syncthreads_and or __syncthreads_or."""
    votes = [
        reader(_instruction(group).sources[-1], BOOL, _instruction(group).location)(group)
        for group in groups
    ]
    lanes = _union(groups)
    count = (_combine(groups, votes) & lanes.mask).sum(axis=1, keepdims=True, dtype=UINT32)
    for group in groups:
        instruction = _instruction(group)
        result = count
        if "and" in instruction.parts:
            result = count == lanes.per_block[:, None]
        elif "or" in instruction.parts:
            result = count > 0
        writer(instruction.destinations[0])(group, result)
        for name in instruction.writes:
            group.registers.undefined.pop(name, None)
