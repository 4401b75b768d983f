"""Running one batch of blocks to its end.

The group that is earliest in the program always runs next. Threads that took different sides of a
branch therefore reach the code after it together, where their groups merge again.
"""

from gridstride.kernels.simulator import calls
from gridstride.kernels.simulator.barrier_errors import check_not_skipped, report_deadlock
from gridstride.kernels.simulator.batch import Batch, LaunchStopped
from gridstride.kernels.simulator.decoded import DecodedFunction
from gridstride.kernels.simulator.instructions.operands import reader
from gridstride.kernels.simulator.loop_skipping import LoopSkipper, ProbingLoopSkipper
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Instruction
from gridstride.kernels.simulator.registers import (
    BOOL,
    UINT32,
    Registers,
    ThreadGroup,
    add_group,
    reinterpret,
)
from gridstride.kernels.simulator.synchronization import Groups, Waits
from gridstride.kernels.simulator.undefined import propagate, state_of
from gridstride.kernels.simulator.watchdog import Watchdog


class WaitingForeverError(Exception):
    """Every thread that is left in the batch polls for a value that none of them will write."""

    def __init__(self, group: ThreadGroup) -> None:
        self.group = group


class Scheduler:
    def __init__(self, batch: Batch, kernel: DecodedFunction, skipper: LoopSkipper | None) -> None:
        self._skipper = skipper
        self._is_probe = isinstance(skipper, ProbingLoopSkipper)
        self._batch = batch
        self._waits = Waits(batch)
        self._watchdog = Watchdog()
        self._ready: Groups = {}
        # These groups are in a polling loop, and let the others run first.
        self._polling: Groups = {}
        # This is the memory version at which each of them was found to be stuck, if it was.
        self._stuck_at: dict[tuple[int, ...], int | None] = {}
        self._has_waiting_threads = False
        self._schedule(
            ThreadGroup(
                batch, batch.all_lanes, Registers(kernel.unset_registers), kernel, kernel.blocks[0]
            )
        )

    def run(self) -> None:
        ready = self._ready
        while ready or self._wake_up():
            self._run_block(ready.pop(min(ready)))

    def _schedule(self, group: ThreadGroup) -> None:
        block = group.block
        ending = block.terminator
        if not block.body and ending and ending.name == "ret" and not group.frames:
            self._count(group)
            self._batch.retire(group.lanes)  # Others may be waiting for these threads to exit.
        else:
            add_group(self._ready, group)

    def _go_to(self, group: ThreadGroup, block: BasicBlock) -> None:
        group.block = block
        self._schedule(group)

    def _wake_up(self) -> bool:
        """Find threads to run when none is ready. Returns False if they have all exited."""
        while not self._ready:
            released = self._waits.release()
            if not released and self._polling:
                if set(self._stuck_at.values()) == {self._batch.memory_version}:
                    raise WaitingForeverError(next(iter(self._polling.values())))
                released = list(self._polling.values())
                self._polling = {}
                self._stuck_at = {}
            if not released and self._waits.groups:
                report_deadlock(self._waits.groups)
            if not released:
                return False
            self._continue(released)
        return True

    def _continue(self, groups: list[ThreadGroup]) -> None:
        self._has_waiting_threads = bool(self._waits.groups)
        for group in groups:
            self._go_to(group, group.block.successors[0])

    def _count(self, group: ThreadGroup) -> None:
        lanes = group.lanes
        block = group.block
        batch = self._batch
        counters = batch.counters
        weight = batch.weight = self._skipper.weight(group) if self._skipper else 1
        batch.basic_blocks_run += 1
        executions = counters.executions[block]
        executions.warps += weight * lanes.warps
        executions.threads += weight * lanes.count
        executions.blocks += weight * lanes.blocks
        if size := len(block.body) + bool(block.terminator):
            batch.add_work(lanes, round(weight * size))
            if lanes.cause and lanes.wasted_warps:
                counters.wasted_warps[lanes.cause, block] += weight * lanes.wasted_warps

    def _run_block(self, group: ThreadGroup) -> None:
        block = group.block
        self._count(group)
        if self._has_waiting_threads:
            check_not_skipped(group, self._waits.groups)
        registers = group.registers
        undefined = registers.undefined
        steps = group.function.probing_steps if self._is_probe else group.function.steps
        for instruction, step, dead in steps(block):
            if undefined:
                propagate(group, instruction)
            step(group)
            for name in dead:
                registers.pop(name, None)
                undefined.pop(name, None)

        if block.terminator:
            self._end_block(group, block.terminator)
            return
        if self._skipper and block.starts:
            self._skipper.enter(block.starts, group)
        elif self._skipper and block.ends:
            self._skipper.repeat(block.ends, group)
        if block.starts:
            self._watchdog.enter(block.starts, group)
        elif block.ends and (status := self._watchdog.repeat(block.ends, group)) != "running":
            version = self._batch.memory_version if status == "stuck" else None
            if self._stuck_at.setdefault(group.place, version) != version:
                self._stuck_at[group.place] = None
            add_group(self._polling, group)
            return
        self._go_to(group, block.successors[0])

    def _end_block(self, group: ThreadGroup, instruction: Instruction) -> None:
        successors = group.block.successors
        name = instruction.name
        if name == "bra" and instruction.guard:
            if condition := state_of(instruction.guard, group):
                condition.report_if_used_by(group.lanes)
            holds, fails = group.split(reinterpret(group.registers[instruction.guard.name], BOOL))
            parts = (fails, holds) if instruction.guard.negated else (holds, fails)
            for part, successor in zip(parts, successors, strict=True):
                if part:
                    self._go_to(part, successor)
        elif name == "bra":
            self._go_to(group, successors[0])
        elif name == "brx":
            indices = reader(instruction.operands[0], UINT32, instruction.location)(group)
            for index, part in group.split_by_value(indices):
                self._go_to(part, successors[min(index, len(successors) - 1)])
        elif name == "call":
            for part in calls.call(group, instruction):
                self._schedule(part)
        elif name == "ret" and group.frames:
            calls.return_to_caller(group)
            self._schedule(group)
        elif name in ("ret", "exit"):
            self._batch.retire(group.lanes)
        elif name == "trap":
            self._trap(group, instruction)
        else:
            self._continue(self._waits.arrive(group))

    def _trap(self, group: ThreadGroup, instruction: Instruction) -> None:
        launch = self._batch.launch
        thread = self._batch.thread_id(group.lanes.first())
        text = f"{launch.describe(thread)} executes a trap, which aborts the kernel."
        launch.report("assert", instruction.location, text, thread=thread)
        launch.fault = launch.fault or "cudaErrorLaunchFailure"
        raise LaunchStopped
