"""Summarising a traced launch: which kinds of block ran on each SM in each time step.

In a traced build of a kernel, every block records its SM and its start and end times.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.plan import Plan

# This matches the kernels' BlockRecord struct. Times are in nanoseconds.
BLOCK_RECORD = np.dtype([("start", "i8"), ("end", "i8"), ("sm", "i8")])
MAX_TRACED_BLOCKS = 10_000_000

_TIME_STEPS = 240
_MAX_PLAUSIBLE_US = 1e15
_IDLE_SM_SHARE = 0.9
# A row is a straggler if all other rows finish within this share of its time.
_STRAGGLER_TIME_SHARE = 0.8


class BlockKind(IntEnum):
    """The kind of block that fills a cell of the timeline."""

    NOTHING = 0
    IDLE = 1  # A block with no work.
    ODD_WAVE = 2
    EVEN_WAVE = 3
    LAST_TENSOR = 4  # A block in the grid row that kept running after all other rows had finished.


@dataclass(frozen=True)
class Timeline:
    """A traced launch, as tables indexed by [SM][time step]."""

    duration_us: float
    blocks: int
    kinds: list[list[int]]  # The kind of block that spent the most time in each cell.
    resident: list[list[float]]  # The mean number of blocks in each cell.
    idle_us: float  # The time in which over 90% of the SMs in use held mostly idle blocks.
    tail_us: float  # The time at the end with under half as many blocks running as at the peak.
    last_tensor: int | None  # The index of the tensor that finished long after the rest, if any.

    @property
    def is_valid(self) -> bool:
        """Whether the tables are rectangular and the times plausible. A file's may not be."""
        widths = {*map(len, self.kinds), *map(len, self.resident)}
        return (
            len(widths) == 1
            and 0 not in widths
            and len(self.kinds) == len(self.resident)
            and 0 <= self.idle_us + self.tail_us < _MAX_PLAUSIBLE_US
            and 0 < self.duration_us < _MAX_PLAUSIBLE_US
        )


def check_traceable(plan: Plan) -> None:
    """Raise InputError if the plan has no blocks, or too many to trace."""
    if not 0 < plan.blocks <= MAX_TRACED_BLOCKS:
        raise InputError(
            f"A timeline can show from 1 to {MAX_TRACED_BLOCKS:,} blocks, but this configuration "
            f"launches {plan.blocks:,}. Change the tensor sizes or the grid cap."
        )


def build_timeline(plan: Plan, records: np.ndarray) -> Timeline:
    """Build a timeline from one record per block, given in launch order with grid.x fastest."""
    origin = records["start"].min()
    start = records["start"] - origin
    end = np.maximum(records["end"] - origin, start + 1)  # A block can be shorter than a tick.
    duration_us = int(end.max()) / 1e3

    kinds = _block_kinds(plan)
    last_tensor = _mark_last_tensor(plan, kinds, end)

    # SM ids can have gaps where a chip's spare SMs would be, so they are renumbered.
    sm_is_used = np.bincount(records["sm"]) > 0
    sm = (np.cumsum(sm_is_used) - 1)[records["sm"]]
    sm_count = max(plan.gpu.sms, int(sm_is_used.sum()))
    resident = _resident_blocks(kinds, sm, sm_count, start, end)

    dominant_kind = resident.argmax(axis=0)
    idle_sms = (dominant_kind == BlockKind.IDLE).sum(axis=0)
    mostly_idle = idle_sms > _IDLE_SM_SHARE * np.count_nonzero(dominant_kind, axis=0)
    running = resident.sum(axis=(0, 1))
    first_tail_step = int(np.flatnonzero(running >= running.max() / 2)[-1]) + 1
    return Timeline(
        duration_us=duration_us,
        blocks=len(records),
        kinds=dominant_kind.tolist(),
        resident=resident.sum(axis=0).round(2).tolist(),
        idle_us=duration_us * float(mostly_idle.mean()),
        tail_us=duration_us * (1 - first_tail_step / _TIME_STEPS),
        last_tensor=last_tensor,
    )


def _resident_blocks(
    kinds: np.ndarray, sm: np.ndarray, sm_count: int, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Return the mean number of resident blocks, indexed by [kind, SM, time step]."""
    shape = (len(BlockKind), sm_count, _TIME_STEPS + 1)
    cell_count = int(np.prod(shape))
    row_offsets = (kinds * sm_count + sm) * shape[2]
    steps_per_ns = _TIME_STEPS / int(end.max())
    resident = np.zeros(shape)
    for times, sign in ((start, 1), (end, -1)):
        position = times * steps_per_ns
        step = position.astype(np.int64)
        cells = row_offsets + step
        # A block counts in full from its step on, less the part of that step before it began.
        resident += sign * np.bincount(cells, minlength=cell_count).reshape(shape).cumsum(axis=2)
        resident -= sign * np.bincount(cells, position - step, cell_count).reshape(shape)
    return np.where(resident > 1e-7, resident, 0)[..., :_TIME_STEPS]


def _block_kinds(plan: Plan) -> np.ndarray:
    """Classify every block as idle, or as working in an odd or an even wave."""
    blocks_per_wave = plan.blocks_per_wave
    per_launch = []
    for launch in plan.launches:
        has_work = np.repeat(launch.work.elements.ravel() > 0, launch.work.blocks.ravel())
        wave_kind = BlockKind.ODD_WAVE + np.arange(launch.blocks) // blocks_per_wave % 2
        per_launch.append(
            np.where(np.tile(has_work, launch.rows_per_work_row), wave_kind, BlockKind.IDLE)
        )
    return np.concatenate(per_launch)


def _mark_last_tensor(plan: Plan, kinds: np.ndarray, end: np.ndarray) -> int | None:
    """Find a grid row that finished well after all others, and relabel its blocks in `kinds`.

    Returns the index of that row's tensor, or None if there is no such row.
    """
    last_block = int(np.where(kinds != BlockKind.IDLE, end, 0).argmax())
    launch_start = 0
    for launch in plan.launches:
        if last_block < launch_start + launch.blocks:
            break
        launch_start += launch.blocks
    if launch.work.rows == 1:  # All rows have the same work, so none can be a straggler.
        return None

    row_length = launch.grid[0]
    row = (last_block - launch_start) // row_length
    row_start = launch_start + row * row_length
    row_blocks = slice(row_start, row_start + row_length)
    other_working_blocks = kinds != BlockKind.IDLE
    other_working_blocks[row_blocks] = False
    if end[other_working_blocks].max(initial=0) > _STRAGGLER_TIME_SHARE * end[last_block]:
        return None
    kinds[row_blocks] = np.where(
        kinds[row_blocks] == BlockKind.IDLE, BlockKind.IDLE, BlockKind.LAST_TENSOR
    )
    return launch.origin[0] + row
