"""Threads that wait for others: at a block's barrier, or at a warp-wide instruction."""

from collections import defaultdict

import numpy as np

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.barrier_errors import check_same_barrier
from gridstride.kernels.simulator.batch import Batch
from gridstride.kernels.simulator.collectives import (
    decode_collective_cached,
    execute_together,
    expected_threads,
    is_warp_level,
    lanes_of,
    reduce_predicates,
    waited_instruction,
)
from gridstride.kernels.simulator.instructions.operands import reader
from gridstride.kernels.simulator.instructions.unsupported import unsupported
from gridstride.kernels.simulator.lanes import Lanes, per_thread
from gridstride.kernels.simulator.registers import UINT32, ThreadGroup, add_group

Groups = dict[tuple[int, ...], ThreadGroup]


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
        instruction = waited_instruction(group)
        if "cluster" in instruction.parts:
            raise unsupported(instruction)
        if is_warp_level(instruction):
            if not group.lanes.any(self._missing_lanes(group, group.lanes) != 0):
                execute_together([group])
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
        expected = expected_threads(groups[0])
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
            check_same_barrier(released)
        self._batch.launch.races.barrier(is_complete)
        if "red" in waited_instruction(released[0]).parts:
            reduce_predicates(released)
        return released

    def _missing_lanes(self, group: ThreadGroup, present: Lanes) -> np.ndarray:
        """Return, for each thread, the living lanes in its mask that are not present."""
        absent: np.ndarray = self._batch.living_warp_masks & ~present.warp_masks
        if not absent.any():
            return absent[:1, :1]
        members = decode_collective_cached(waited_instruction(group)).readers[-1](group)
        missing: np.ndarray = members & per_thread(absent)
        return missing

    def _release_warps(self) -> list[ThreadGroup]:
        """Run the warp-wide instructions whose lanes have all arrived, on whatever line."""
        by_opcode = defaultdict(list)
        for group in self._in_warps.values():
            by_opcode[waited_instruction(group).opcode].append(group)
        self._in_warps = {}
        released = []
        for groups in by_opcode.values():
            present = lanes_of(groups)
            parts = [group.split(self._missing_lanes(group, present) == 0) for group in groups]
            if ready := [going for going, _ in parts if going]:
                execute_together(ready)
                released += ready
            for _, staying in parts:
                if staying:
                    add_group(self._in_warps, staying)
        return released
