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
_FIRST_CYCLE_CHECK = 2048  # From this iteration on, each is compared with the last milestone.
# A counter that needs more steps than this to reach its bound has probably wrapped around.
_MAX_REMAINING_ITERATIONS = 2**29

# running:  the last iteration changed something that controls the loop
# waiting:  the loop polls, and other threads should run before its next iteration
# stuck:    it changed nothing, and only other threads can end the loop
LoopStatus = Literal["running", "waiting", "stuck"]


@dataclass(frozen=True)
class _Snapshot:
    """What controlled a loop at the end of one iteration."""

    registers: dict[str, Any]
    gaps: list[np.ndarray]  # For each exit test, this is the difference between its operands.
    thread_count: int
    memory_version: int

    @classmethod
    def of(cls, control: LoopControl, group: ThreadGroup) -> "_Snapshot":
        return cls(
            {name: group.registers[name] for name in control.registers},
            [_gap(test, group) for test in control.exit_tests],
            group.lanes.count,
            group.batch.memory_version,
        )

    def has_same_registers(self, group: ThreadGroup) -> bool:
        pairs = ((old, group.registers[name]) for name, old in self.registers.items())
        return not any(old is not new and group.lanes.any(_differs(old, new)) for old, new in pairs)


@dataclass
class _LoopState:
    started: float = field(default_factory=time.monotonic)
    iterations: int = 0
    next_check: int = _FIRST_CHECK
    nears_bound: bool = False  # A counter is moving towards the value that ends the loop.
    previous: _Snapshot | None = None  # This is set if the previous iteration is to be compared.
    milestone: _Snapshot | None = None  # This is from the last of iterations 16, 32, 64 and so on.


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
        if state.previous:
            status = _examine(loop, control, state, group)
            state.previous = None
        is_milestone = state.iterations >= state.next_check
        if control.polls or is_milestone:
            state.previous = _Snapshot.of(control, group)
        if is_milestone:
            state.next_check = 2 * state.iterations
            state.milestone = state.previous
        elif state.milestone and state.iterations > _FIRST_CYCLE_CHECK and not control.polls:
            _check_for_cycle(loop, control, state.milestone, group)
        if control.polls and status == "running" and state.iterations > _FIRST_CHECK:
            status = "waiting"  # The loop may be counting its attempts while it waits.

        launch = group.batch.launch
        # A loop that follows data, as in a linked list, may be as long as that data.
        follows_data = control.reads_memory and not control.polls and not launch.errors
        if state.iterations > _PATIENCE_ITERATIONS and not (state.nears_bound or follows_data):
            patience = min(_PATIENCE_SECONDS, 0.8 * launch.seconds)
            if time.monotonic() > state.started + patience:
                reason = f"is still in this loop after {state.iterations:,} iterations"
                report_hang(loop, group, f"{reason}, with no sign that the loop will end")
        launch.check_time()
        return status


def _examine(loop: Loop, control: LoopControl, state: _LoopState, group: ThreadGroup) -> LoopStatus:
    """Compare the end of this iteration with the end of the one before."""
    previous = state.previous
    assert previous
    has_fewer_threads = group.lanes.count < previous.thread_count
    if has_fewer_threads:
        state.started = time.monotonic()
    pairs = zip(control.exit_tests, previous.gaps, strict=True)
    state.nears_bound = any(_is_closing(test, gap, group) for test, gap in pairs)
    if state.nears_bound or (has_fewer_threads and not control.polls):
        return "running"
    if not previous.has_same_registers(group):
        return "running"
    has_memory_changed = previous.memory_version != group.batch.memory_version
    if control.polls:
        return "waiting" if has_memory_changed or has_fewer_threads else "stuck"
    if not (control.reads_memory and has_memory_changed):
        report_hang(
            loop,
            group,
            "never leaves this loop, because the values in the loop's condition never change",
        )
    return "running"


def _check_for_cycle(
    loop: Loop, control: LoopControl, earlier: _Snapshot, group: ThreadGroup
) -> None:
    """Report a loop that is back in an earlier state, as when its counter wraps around."""
    if control.reads_memory and earlier.memory_version != group.batch.memory_version:
        return
    if earlier.thread_count == group.lanes.count and earlier.has_same_registers(group):
        report_hang(
            loop,
            group,
            "never leaves this loop, because the values in the loop's condition keep repeating",
        )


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
    advice = (
        "Check the loop's condition, and how each iteration updates the variables in that "
        "condition."
    )
    if group.function.loops[loop].polls:
        advice = (
            "Check that another thread writes the value that this loop waits for, and that the "
            "writing thread can run while this thread waits."
        )
    launch.report(
        "hang", loop.location, f"{launch.describe(thread)} {reason}. {advice}", thread=thread
    )
    launch.fault = "cudaErrorLaunchTimeout"
    raise LaunchStopped
