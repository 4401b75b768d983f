"""Shuffles, votes, matches and reductions, in which a warp's threads exchange values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.batch import Batch
from gridstride.kernels.simulator.instructions.atomics import COMBINING_UFUNCS
from gridstride.kernels.simulator.instructions.operands import (
    Reader,
    Writer,
    element_dtype,
    reader,
    writer,
)
from gridstride.kernels.simulator.instructions.unsupported import unsupported
from gridstride.kernels.simulator.lanes import Lanes, per_thread
from gridstride.kernels.simulator.ptx.syntax import Instruction
from gridstride.kernels.simulator.registers import BOOL, UINT32

_LANE_BITS = np.uint32(1) << np.arange(WARP_SIZE, dtype=np.uint32)


@dataclass(frozen=True)
class Collective:
    """A decoded instruction. Its last source is the mask of the lanes that must take part.

    `compute` takes the instruction, the batch, the lanes that are present and the sources' values.
    """

    readers: list[Reader]
    writers: list[Writer]
    compute: Callable[..., list[np.ndarray]]


def decode_collective(instruction: Instruction) -> Collective:
    """Decode a warp-wide instruction, such as a shuffle or a vote.

    Raises UnsupportedError for a form that the simulator does not know.
    """
    name = instruction.name
    compute: Callable[..., list[np.ndarray]]
    dtypes: list[np.dtype]
    if "sync" not in instruction.parts or instruction.parts[-1] == "f32":
        raise unsupported(instruction)
    if name == "shfl":
        dtypes, compute = [UINT32] * 4, _shuffle
    elif name == "vote":
        dtypes, compute = [BOOL, UINT32], _vote
    elif name == "match":
        dtypes, compute = [element_dtype(instruction), UINT32], _match
    elif name == "redux":
        dtypes, compute = [element_dtype(instruction), UINT32], _reduce
    else:  # This is __syncwarp.
        dtypes, compute = [UINT32], lambda *_: []
    pairs = zip(instruction.sources, dtypes, strict=True)
    readers = [reader(source, dtype, instruction.location) for source, dtype in pairs]
    return Collective(readers, [writer(item) for item in instruction.destinations], compute)


def _shuffle(
    instruction: Instruction,
    batch: Batch,
    lanes: Lanes,
    values: np.ndarray,
    selector: np.ndarray,
    clamp_and_segment: np.ndarray,
    _members: np.ndarray,
) -> list[np.ndarray]:
    threads = batch.thread_numbers.astype(np.int32)
    lane = threads % WARP_SIZE
    distance = (selector % WARP_SIZE).astype(np.int32)
    segment_mask = ((clamp_and_segment >> 8) % WARP_SIZE).astype(np.int32)
    clamp = (clamp_and_segment % WARP_SIZE).astype(np.int32)
    segment_start = lane & segment_mask
    limit = segment_start | clamp & ~segment_mask
    if "up" in instruction.parts:
        source = lane - distance
        is_valid = source >= limit
    else:
        if "down" in instruction.parts:
            source = lane + distance
        elif "bfly" in instruction.parts:
            source = lane ^ distance
        else:
            source = segment_start | distance & ~segment_mask
        is_valid = source <= limit
    columns = threads - lane + np.where(is_valid, source, lane)

    def exchange(array: np.ndarray) -> np.ndarray:
        if array.shape[1] == 1:
            return array
        if len(columns) == 1:
            return np.take(array, np.ravel(columns), axis=1)
        return np.take_along_axis(array, columns, axis=1)

    result = exchange(values)
    if not lanes.is_full:  # A lane that is not taking part gives 0.
        result = np.where(exchange(lanes.mask), result, np.uint32(0))
    return [result, is_valid]


def _vote(
    instruction: Instruction, _batch: Batch, lanes: Lanes, votes: np.ndarray, members: np.ndarray
) -> list[np.ndarray]:
    in_favour = np.packbits(lanes.mask & votes, axis=1, bitorder="little").view(UINT32)
    ballot = per_thread(in_favour) & members
    voters = per_thread(lanes.warp_masks) & members
    if "ballot" in instruction.parts:
        return [ballot]
    if "any" in instruction.parts:
        return [ballot != 0]
    if "all" in instruction.parts:
        return [ballot == voters]
    return [(ballot == voters) | (ballot == 0)]


def _as_warps(values: np.ndarray, lanes: Lanes) -> np.ndarray:
    return np.broadcast_to(values, lanes.shape).reshape(-1, WARP_SIZE)


def _match(
    instruction: Instruction, _batch: Batch, lanes: Lanes, values: np.ndarray, members: np.ndarray
) -> list[np.ndarray]:
    warps = _as_warps(values, lanes)
    is_equal = warps[:, :, None] == warps[:, None, :]
    voters = per_thread(lanes.warp_masks) & members
    matches = np.packbits(is_equal, axis=2, bitorder="little").view(UINT32).reshape(lanes.shape)
    matches &= voters
    if "any" in instruction.parts:
        return [matches]
    all_match = matches == voters
    return [np.where(all_match, voters, np.uint32(0)), all_match]


def _reduce(
    instruction: Instruction, _batch: Batch, lanes: Lanes, values: np.ndarray, members: np.ndarray
) -> list[np.ndarray]:
    name = next(part for part in instruction.parts if part in COMBINING_UFUNCS)
    limits = np.iinfo(values.dtype)
    all_bits = ~values.dtype.type(0)
    identity = {"min": limits.max, "max": limits.min, "and": all_bits}.get(name, 0)
    voters = _as_warps(per_thread(lanes.warp_masks) & members, lanes)
    if members.shape[1] == 1:  # Every lane of a warp gets the same result.
        voters = voters[:, :1]
    takes_part = voters[:, :, None] & _LANE_BITS != 0
    terms = np.where(takes_part, _as_warps(values, lanes)[:, None, :], values.dtype.type(identity))
    totals = COMBINING_UFUNCS[name].reduce(terms, axis=2, dtype=values.dtype)
    return [np.broadcast_to(totals, (len(totals), WARP_SIZE)).reshape(lanes.shape)]
