"""Telling a loop that will never end from one that is only long."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

import numpy as np

from gridstride.kernels.simulator.batch import LaunchStopped
from gridstride.kernels.simulator.instructions.operands import element_dtype, reader
from gridstride.kernels.simulator.ptx.control_flow import Loop
from gridstride.kernels.simulator.ptx.loops import LoopControl
from gridstride.kernels.simulator.ptx.syntax import Instruction
from gridstride.kernels.simulator.registers import INT64, UNSIGNED, ThreadGroup, reinterpret

# A loop that shows no sign of ending is stopped when it is past both of these limits.
_PATIENCE_SECONDS = 10
_PATIENCE_ITERATIONS = 1000
_FIRST_CHECK = 16
# A counter that needs more steps than this to reach its bound has probably wrapped around.
_MAX_REMAINING_ITERATIONS = 2**29

# running:  the last iteration changed something that controls the loop
# waiting:  it changed nothing, but memory has changed, so the next one may go differently
# stuck:    it changed nothing, and only other threads can end the loop
LoopStatus = Literal["running", "waiting", "stuck"]


@dataclass
class _LoopState:
    started: float = field(default_factory=time.monotonic)
    iterations: int = 0
    next_check: int = _FIRST_CHECK
    is_counting_down: bool = False
    # These were saved at the end of the previous iteration, if it was one that is examined.
    registers: dict[str, Any] | None = None
    gaps: list[np.ndarray] = field(default_factory=list)
    thread_count: int = 0
    memory_version: int = 0


class Watchdog:
    """Examines a loop after 16, 32, 64... iterations, and a polling loop after every iteration."""

    def __init__(self) -> None:
        self._states: dict[tuple[Loop, int], _LoopState] = {}

    def enter(self, loop: Loop, group: ThreadGroup) -> None:
        self._states.pop((loop, len(group.frames)), None)

    def repeat(self, loop: Loop, group: ThreadGroup) -> LoopStatus:
        """Check a loop at the end of an iteration. Stops the launch if it cannot end."""
        key = loop, len(group.frames)
        state = self._states.get(key) or self._states.setdefault(key, _LoopState())
        control = group.function.loops[loop]
        state.iterations += 1
        status: LoopStatus = "running"
        if state.registers is not None:
            status = _examine(loop, control, state, group)
            state.registers = None
        if control.polls or state.iterations >= state.next_check:
            state.next_check = 2 * state.iterations
            state.registers = {name: group.registers[name] for name in control.registers}
            state.gaps = [_gap(test, group) for test in control.exit_tests]
            state.thread_count = group.lanes.count
            state.memory_version = group.batch.memory_version

        launch = group.batch.launch
        if state.iterations > _PATIENCE_ITERATIONS and not state.is_counting_down:
            patience = min(_PATIENCE_SECONDS, 0.8 * launch.seconds)
            if time.monotonic() > state.started + patience:
                reason = f"is still in this loop after {state.iterations:,} iterations"
                report_hang(loop, group, f"{reason}, with no sign that the loop will end")
        launch.check_time()
        return status


def _examine(loop: Loop, control: LoopControl, state: _LoopState, group: ThreadGroup) -> LoopStatus:
    """Compare the end of this iteration with the end of the one before."""
    assert state.registers is not None
    lanes = group.lanes
    has_fewer_threads = lanes.count < state.thread_count
    if has_fewer_threads:
        state.started = time.monotonic()
    pairs = zip(control.exit_tests, state.gaps, strict=True)
    state.is_counting_down = any(_is_closing(test, gap, group) for test, gap in pairs)
    if state.is_counting_down or (has_fewer_threads and not control.polls):
        return "running"
    changes = (_differs(old, group.registers[name]) for name, old in state.registers.items())
    if any(lanes.any(change) for change in changes):
        return "running"
    has_memory_changed = state.memory_version != group.batch.memory_version
    if control.polls:
        return "waiting" if has_memory_changed or has_fewer_threads else "stuck"
    if not (control.reads_memory and has_memory_changed):
        report_hang(loop, group, "never leaves this loop, because nothing in its condition changes")
    return "running"


def _differs(old: Any, new: Any) -> np.ndarray:
    dtype = INT64 if new.dtype is None else UNSIGNED[new.itemsize]
    differs: np.ndarray = reinterpret(old, dtype) != reinterpret(new, dtype)
    return differs


def _gap(test: Instruction, group: ThreadGroup) -> np.ndarray:
    """Return the difference between the two numbers that a setp instruction compares."""
    dtype = element_dtype(test)
    first, second = (reader(item, dtype, test.location)(group) for item in test.sources[:2])
    if dtype.kind == "f":
        return first.astype(np.float64) - second.astype(np.float64)
    return first.astype(INT64) - second.astype(INT64)


def _is_closing(test: Instruction, earlier_gap: np.ndarray, group: ThreadGroup) -> bool:
    """Return whether every thread will reach the bound of a test if it goes on at this rate."""
    gap = _gap(test, group)
    step = earlier_gap - gap
    remaining = gap / step
    will_reach = (remaining >= 0) & (remaining < _MAX_REMAINING_ITERATIONS)
    if test.parts[1] in ("eq", "ne"):
        will_reach &= remaining == np.round(remaining)
    return not group.lanes.any(~will_reach)


def report_hang(loop: Loop, group: ThreadGroup, reason: str) -> NoReturn:
    launch = group.batch.launch
    thread = group.batch.thread_id(group.lanes.first())
    advice = "Check the loop's condition, and how each iteration updates the values in it."
    if group.function.loops[loop].polls:
        advice = (
            "Check that another thread writes that value, and that it can run while this one waits."
        )
    launch.report(
        "hang", loop.location, f"{launch.describe(thread)} {reason}. {advice}", thread=thread
    )
    launch.fault = "cudaErrorLaunchTimeout"
    raise LaunchStopped
