"""Skipping the middle of a long loop, so that a probe reaches its last iterations at once."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from gridstride.kernels.simulator.probing.overflow import exact_value
from gridstride.kernels.simulator.ptx.control_flow import Loop
from gridstride.kernels.simulator.ptx.dataflow import Definitions, index_instructions
from gridstride.kernels.simulator.ptx.syntax import Register
from gridstride.kernels.simulator.registers import ThreadGroup

_ITERATIONS_COMPARED = 3
_LAST_ITERATIONS_RUN = 2
_MIN_SKIPPED = 4
_NEVER = 2**62
_STEPPING = {"add", "sub", "mov"}


@dataclass(frozen=True)
class _Iteration:
    """The state at the end of one iteration."""

    counters: dict[str, np.ndarray]
    gaps: list[np.ndarray]  # For each exit test, this is the difference between its operands.


class LoopSkipper:
    """Advances a loop's counters, if each one grows by a fixed step, to just before its end."""

    def __init__(self) -> None:
        self._history: dict[tuple[Loop, int], deque[_Iteration]] = {}
        self._counters: dict[Loop, list[Register] | None] = {}

    def enter(self, loop: Loop, group: ThreadGroup) -> None:
        self._history.pop((loop, len(group.frames)), None)

    def repeat(self, loop: Loop, group: ThreadGroup) -> None:
        if loop not in self._counters:
            self._counters[loop] = _find_counters(loop, group)
        counters = self._counters[loop]
        if not counters:
            return
        gaps = []
        for test in group.function.loops[loop].exit_tests:
            if test.parts[-1][0] in "sub":  # This is a comparison of integers.
                first, second = (
                    exact_value(item, group, test.location) for item in test.sources[:2]
                )
                gaps.append(first - second)
        values = {item.name: exact_value(item, group, loop.location) for item in counters}
        history = self._history.setdefault(
            (loop, len(group.frames)), deque(maxlen=_ITERATIONS_COMPARED)
        )
        history.append(_Iteration(values, gaps))
        if len(history) == _ITERATIONS_COMPARED and _skip(group, *history):
            history.clear()


def _find_counters(loop: Loop, group: ThreadGroup) -> list[Register] | None:
    """Return the index registers that one iteration passes to the next.

    Returns None if one of them is not a plain counter, because its later values are then unknown.
    """
    function = group.function
    indexing = index_instructions(function.instructions)
    carried = function.live_at(loop.blocks[0])
    definitions = Definitions(loop.instructions)
    counters = {
        destination
        for instruction in indexing.intersection(loop.instructions)
        for destination in instruction.destinations
        if isinstance(destination, Register) and destination.name in carried
    }
    for counter in counters:
        updates = definitions.backward_slice([counter.name])
        feeds_itself = any(counter.name in update.reads for update in updates)
        is_reset = any(
            update.name == "mov" and not update.reads for update in definitions.of(counter.name)
        )
        is_stepped = all(update.name in _STEPPING for update in definitions.of(counter.name))
        if feeds_itself and (is_reset or not is_stepped):
            return None
    return sorted(counters, key=lambda counter: counter.name)


def _skip(group: ThreadGroup, first: _Iteration, second: _Iteration, last: _Iteration) -> bool:
    """Skip ahead if the last iterations took equal steps. Returns whether it did."""
    lanes = group.lanes
    steps = {name: value - second.counters[name] for name, value in last.counters.items()}
    if any(
        lanes.any(second.counters[name] - first.counters[name] != steps[name]) for name in steps
    ):
        return False
    remaining = np.full((1, 1), _NEVER)
    for earliest, earlier, gap in zip(first.gaps, second.gaps, last.gaps, strict=True):
        step = earlier - gap
        if not lanes.any((step != earliest - earlier) | (step == 0) | (gap // step < 0)):
            remaining = np.minimum(remaining, gap // step)
    skipped = np.maximum(remaining - _LAST_ITERATIONS_RUN, 0)
    if lanes.any(remaining == _NEVER) or not lanes.any(skipped >= _MIN_SKIPPED):
        return False
    for name, step in steps.items():
        if lanes.any(step != 0):
            group.registers[name] = last.counters[name] + skipped * step
    return True
