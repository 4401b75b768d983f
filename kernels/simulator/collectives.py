"""Executing an instruction for which threads have waited: a warp-wide one, or bar.red."""

from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.batch import Batch
from gridstride.kernels.simulator.instructions.operands import reader, writer
from gridstride.kernels.simulator.instructions.warp_collectives import (
    decode_collective,
)
from gridstride.kernels.simulator.lanes import Lanes
from gridstride.kernels.simulator.ptx.syntax import Instruction, Register
from gridstride.kernels.simulator.registers import BOOL, UINT32, ThreadGroup
from gridstride.kernels.simulator.undefined import Undefined, state_of

decode_collective_cached = lru_cache(maxsize=4096)(decode_collective)


def waited_instruction(group: ThreadGroup) -> Instruction:
    assert group.block.terminator
    return group.block.terminator


def is_warp_level(instruction: Instruction) -> bool:
    return instruction.name not in ("bar", "barrier") or "warp" in instruction.parts


def expected_threads(group: ThreadGroup) -> np.ndarray | None:
    """Return the number of threads that a named barrier waits for, or None for the whole block."""
    instruction = waited_instruction(group)
    sources = instruction.sources[: -1 if "red" in instruction.parts else None]
    if len(sources) < 2:
        return None
    count = reader(sources[1], UINT32, instruction.location)(group)
    return np.array(group.lanes.value_of(count, group.lanes.first()))


def lanes_of(groups: list[ThreadGroup]) -> Lanes:
    return reduce(Lanes.union, (group.lanes for group in groups))


def _combine(groups: list[ThreadGroup], values: list[np.ndarray]) -> np.ndarray:
    """Join values of separate groups into one array."""
    combined = values[0]
    for group, value in zip(groups[1:], values[1:], strict=True):
        combined = np.where(group.lanes.mask, value, combined)
    return combined


def execute_together(groups: list[ThreadGroup]) -> None:
    batch = groups[0].batch
    instruction = waited_instruction(groups[0])
    collectives = [decode_collective_cached(waited_instruction(group)) for group in groups]
    pairs = list(zip(groups, collectives, strict=True))
    sources = [
        _combine(groups, [collective.readers[position](group) for group, collective in pairs])
        for position in range(len(collectives[0].readers))
    ]
    lanes = lanes_of(groups)
    _check_in_own_mask(batch, instruction, lanes, sources[-1])
    results = collectives[0].compute(instruction, batch, lanes, *sources)
    undefined = _shuffled_undefined(groups, lanes, sources) if instruction.name == "shfl" else None
    for group, collective in pairs:
        for name in waited_instruction(group).writes:
            group.registers.undefined.pop(name, None)
        destination = next(iter(waited_instruction(group).destinations), None)
        if undefined and isinstance(destination, Register):
            group.registers.undefined[destination.name] = undefined
        for write, result in zip(collective.writers, results, strict=False):
            write(group, result)
    batch.launch.races.warp_sync(lanes, orders_writes="warp" in instruction.parts)


def _check_in_own_mask(
    batch: Batch, instruction: Instruction, lanes: Lanes, members: np.ndarray
) -> None:
    if members.size == 1 and members.item() == 2**WARP_SIZE - 1:
        return
    is_left_out = members >> (batch.thread_numbers % WARP_SIZE) & 1 == 0
    if lanes.any(is_left_out):
        thread = lanes.first(is_left_out)
        thread_id = batch.thread_id(thread)
        launch = batch.launch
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
    instruction = waited_instruction(groups[0])
    state = state_of(instruction.sources[0], groups[0]) if len(groups) == 1 else None
    if lanes.is_full and not state:
        return None
    is_defined = ~state.threads if state else np.ones((1, 1), bool)
    shuffle = decode_collective_cached(instruction).compute
    arrived, _ = shuffle(instruction, batch, lanes, is_defined.astype(UINT32), *sources[1:])
    if not lanes.any(arrived == 0):
        return None
    if state:
        return replace(state, threads=arrived == 0)

    def report(thread: int) -> None:
        thread_id = batch.thread_id(thread)
        text = (
            "This shuffle reads from a lane that does not execute the shuffle, so the value read "
            f"is undefined. Later, {batch.launch.describe(thread_id)} uses that value. Make every "
            "lane of the warp execute the shuffle. Lanes with no data can pass a neutral value, "
            "such as 0 for a sum."
        )
        batch.launch.report("uninitialized", instruction.location, text, thread=thread_id)

    return Undefined(arrived == 0, report, is_computed=True)


def reduce_predicates(groups: list[ThreadGroup]) -> None:
    """Compute the result of __syncthreads_count, __syncthreads_and or __syncthreads_or."""
    votes = []
    for group in groups:
        instruction = waited_instruction(group)
        read_vote = reader(instruction.sources[-1], BOOL, instruction.location)
        votes.append(read_vote(group))
    lanes = lanes_of(groups)
    count = (_combine(groups, votes) & lanes.mask).sum(axis=1, keepdims=True, dtype=UINT32)
    for group in groups:
        instruction = waited_instruction(group)
        result = count
        if "and" in instruction.parts:
            result = count == lanes.per_block[:, None]
        elif "or" in instruction.parts:
            result = count > 0
        writer(instruction.destinations[0])(group, result)
        for name in instruction.writes:
            group.registers.undefined.pop(name, None)
