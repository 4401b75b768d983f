"""Skipping the middle of a long loop, by advancing its counters to just before its end.

A probe skips so that it reaches a loop's last iterations at once. An estimate skips to save time,
and counts each of a few iterations many times to make up for those that it skipped.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass

import numpy as np

from gridstride.kernels.simulator.probing.overflow import exact_value
from gridstride.kernels.simulator.ptx.control_flow import Loop
from gridstride.kernels.simulator.ptx.dataflow import Definitions, index_instructions
from gridstride.kernels.simulator.ptx.syntax import Instruction, Register
from gridstride.kernels.simulator.registers import UNSIGNED, ThreadGroup

_ITERATIONS_COMPARED = 3
_LAST_ITERATIONS_RUN = 2
_MIN_SKIPPED_BY_PROBE = 4
_MIN_SKIPPED_BY_ESTIMATE = 6
_NEVER = 2**62
_STEPPING = {"add", "sub", "mov"}
# A thread that walks along an array enters a new sector in every eighth iteration of a loop that is
# not unrolled. An unrolled loop, which is longer, repeats itself sooner.
_WEIGHTED_ITERATIONS_IF_SHORT = 8
_WEIGHTED_ITERATIONS_IF_LONG = 2
_SHORT_LOOP_INSTRUCTIONS = 16

LoopKey = tuple[Loop, int]  # The number is the call depth.


@dataclass(frozen=True)
class _Iteration:
    """The state at the end of one iteration."""

    counters: dict[Register, np.ndarray]
    gaps: list[np.ndarray]  # For each exit test, this is the difference between its operands.


@dataclass(frozen=True)
class _Progress:
    """How a loop advances: each counter's step, and each thread's remaining iterations."""

    steps: dict[Register, np.ndarray]
    remaining: np.ndarray


@dataclass(frozen=True)
class _CarriedIndices:
    """The index registers that one iteration of a loop passes to the next."""

    counters: list[Register]
    # Some register changes by more than a plain step, so its later values are unknown.
    has_others: bool


class LoopSkipper(ABC):
    """Watches the ends of loops' iterations for counters that each grow by a fixed step."""

    def __init__(self) -> None:
        self._history: dict[LoopKey, deque[_Iteration]] = {}
        self._carried: dict[Loop, _CarriedIndices] = {}

    def enter(self, loop: Loop, group: ThreadGroup) -> None:
        self._history.pop((loop, len(group.frames)), None)

    @abstractmethod
    def repeat(self, loop: Loop, group: ThreadGroup) -> None:
        """Skip ahead if that is possible. The group has just finished an iteration."""

    def weight(self, group: ThreadGroup) -> float:
        """Return how many executions the group's next basic block stands for."""
        return 1

    def _carried_indices(self, loop: Loop, group: ThreadGroup) -> _CarriedIndices:
        if loop not in self._carried:
            self._carried[loop] = _find_carried_indices(loop, group)
        return self._carried[loop]

    def _observe(self, loop: Loop, group: ThreadGroup) -> _Progress | None:
        """Record an iteration, and return the loop's progress if its last steps were equal."""
        gaps = []
        for test in filter(_compares_integers, group.function.loops[loop].exit_tests):
            first, second = (exact_value(item, group, test.location) for item in test.sources[:2])
            gaps.append(first - second)
        counters = self._carried_indices(loop, group).counters
        values = {item: exact_value(item, group, loop.location) for item in counters}
        history = self._history.setdefault(
            (loop, len(group.frames)), deque(maxlen=_ITERATIONS_COMPARED)
        )
        history.append(_Iteration(values, gaps))
        return _find_progress(group, *history) if len(history) == _ITERATIONS_COMPARED else None


class ProbingLoopSkipper(LoopSkipper):
    """Skips only if every index stays exactly what it would have been."""

    def repeat(self, loop: Loop, group: ThreadGroup) -> None:
        carried = self._carried_indices(loop, group)
        if carried.has_others or not carried.counters:
            return
        if not (progress := self._observe(loop, group)):
            return
        skipped = np.maximum(progress.remaining - _LAST_ITERATIONS_RUN, 0)
        if group.lanes.any(skipped >= _MIN_SKIPPED_BY_PROBE):
            for counter, value in _advanced(progress, skipped, loop, group).items():
                group.registers[counter.name] = value
            self.enter(loop, group)


@dataclass
class _PlannedSkip:
    """A skip that will be made after some iterations, each of which counts `weight` times."""

    progress: _Progress
    skipped: int
    weight: float
    iterations_left: int


class CountingLoopSkipper(LoopSkipper):
    """Skips whenever the number of iterations is known, and keeps the launch's counts right."""

    def __init__(self) -> None:
        super().__init__()
        self._planned: dict[LoopKey, _PlannedSkip] = {}

    def enter(self, loop: Loop, group: ThreadGroup) -> None:
        super().enter(loop, group)
        self._planned.pop((loop, len(group.frames)), None)

    def weight(self, group: ThreadGroup) -> float:
        if not self._planned:
            return 1
        blocks = [*(frame.block for frame in group.frames), group.block]
        return math.prod(
            planned.weight
            for (loop, depth), planned in self._planned.items()
            if depth < len(blocks) and loop.contains(blocks[depth])
        )

    def repeat(self, loop: Loop, group: ThreadGroup) -> None:
        key = loop, len(group.frames)
        if planned := self._planned.get(key):
            planned.iterations_left -= 1
            if not planned.iterations_left:
                values = _advanced(planned.progress, planned.skipped, loop, group)
                for counter, value in values.items():
                    group.registers[counter.name] = value.astype(UNSIGNED[counter.size])
                self.enter(loop, group)
            return
        control = group.function.loops[loop]
        if not control.has_fixed_count or not (progress := self._observe(loop, group)):
            return
        is_short = len(loop.instructions) <= _SHORT_LOOP_INSTRUCTIONS
        run = _WEIGHTED_ITERATIONS_IF_SHORT if is_short else _WEIGHTED_ITERATIONS_IF_LONG
        # All threads skip equally far, so that one weight is right for all of them.
        skipped = int(group.lanes.select(progress.remaining).min()) - _LAST_ITERATIONS_RUN - run
        if skipped >= _MIN_SKIPPED_BY_ESTIMATE:
            self._planned[key] = _PlannedSkip(progress, skipped, (run + skipped) / run, run)


def _compares_integers(test: Instruction) -> bool:
    return test.parts[-1][0] in "sub"


def _find_carried_indices(loop: Loop, group: ThreadGroup) -> _CarriedIndices:
    function = group.function
    indexing = index_instructions(function.instructions)
    live = function.live_at(loop.blocks[0])
    definitions = Definitions(loop.instructions)
    carried = {
        destination
        for instruction in indexing.intersection(loop.instructions)
        for destination in instruction.destinations
        if isinstance(destination, Register) and destination.name in live
    }

    def is_counter(register: Register) -> bool:
        updates = definitions.of(register.name)
        sources = definitions.backward_slice([register.name])
        feeds_itself = any(register.name in source.reads for source in sources)
        is_reset = any(update.name == "mov" and not update.reads for update in updates)
        is_stepped = all(update.name in _STEPPING for update in updates)
        return not feeds_itself or (is_stepped and not is_reset)

    counters = sorted(filter(is_counter, carried), key=lambda counter: counter.name)
    return _CarriedIndices(counters, has_others=len(counters) < len(carried))


def _find_progress(
    group: ThreadGroup, first: _Iteration, second: _Iteration, last: _Iteration
) -> _Progress | None:
    """Return how a loop advances, or None if its steps differ or it has no end in sight."""
    lanes = group.lanes
    steps = {item: value - second.counters[item] for item, value in last.counters.items()}
    if any(
        lanes.any(second.counters[item] - first.counters[item] != steps[item]) for item in steps
    ):
        return None
    remaining = np.full((1, 1), _NEVER)
    for earliest, earlier, gap in zip(first.gaps, second.gaps, last.gaps, strict=True):
        step = earlier - gap
        if not lanes.any((step != earliest - earlier) | (step == 0) | (gap // step < 0)):
            remaining = np.minimum(remaining, gap // step)
    return None if lanes.any(remaining == _NEVER) else _Progress(steps, remaining)


def _advanced(
    progress: _Progress, iterations: np.ndarray | int, loop: Loop, group: ThreadGroup
) -> dict[Register, np.ndarray]:
    """Return the 64-bit value that each changing counter will have after some more iterations."""
    return {
        counter: exact_value(counter, group, loop.location) + iterations * step
        for counter, step in progress.steps.items()
        if group.lanes.any(step != 0)
    }
