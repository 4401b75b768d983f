"""Estimating how long one warp takes over each basic block, if nothing else uses the SM.

A warp stalls only when it needs a result. Within a basic block, ptxas starts each load as early as
it can, so loads overlap until the registers run out or a store might overwrite what they read.
"""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from gridstride.kernels.costs.simulated import InstructionCosts
from gridstride.kernels.simulator.counters import Counters
from gridstride.kernels.simulator.decoded import DecodedFunction
from gridstride.kernels.simulator.demands.machine_code import MachineCost
from gridstride.kernels.simulator.demands.traffic import MissRates
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Instruction

_TYPICAL = InstructionCosts()
_REGISTER_BYTES = 4
_OTHER_REGISTERS = 12  # A thread needs about this many for things other than loaded values.
_MIN_LOAD_REGISTERS = 4
_PTXAS_UNROLLING = 4
_MAX_UNROLLED_INSTRUCTIONS = 50
_MIN_UNROLLED_ITERATIONS = 3


class Moment(NamedTuple):
    """A point in a warp's life, as the delays that led up to it. The first field orders them."""

    typical_cycles: float = 0
    path_cycles: float = 0
    l2_waits: float = 0
    memory_waits: float = 0

    def after(self, cycles: float, misses: MissRates | None = None) -> "Moment":
        if not misses:
            return Moment(self[0] + cycles, self[1] + cycles, self[2], self[3])
        waiting = misses.l1 * _TYPICAL.l2_wait + misses.l2 * _TYPICAL.memory_wait
        return Moment(
            self[0] + cycles + waiting, self[1] + cycles, self[2] + misses.l1, self[3] + misses.l2
        )


def unrolling_by_ptxas(block: BasicBlock, function: DecodedFunction, counters: Counters) -> int:
    """Return how many times ptxas probably unrolls the loop that this basic block makes up."""
    loop = block.loop
    if not loop or loop.instructions != block.instructions:
        return 1
    is_forbidden = any(item.forbids_unrolling for item in block.instructions)
    is_small = len(block.instructions) <= _MAX_UNROLLED_INSTRUCTIONS
    if is_forbidden or not is_small or not function.loops[loop].has_fixed_count:
        return 1
    entries = counters.executions[function.blocks[block.position - 1]].warps
    is_long = counters.executions[block].warps >= _MIN_UNROLLED_ITERATIONS * entries
    return _PTXAS_UNROLLING if is_long else 1


class WarpSchedule:
    """Follows a warp through the basic blocks of a function that ran, in program order."""

    def __init__(
        self,
        costs: Mapping[Instruction, MachineCost],
        miss_rates: Mapping[Instruction, MissRates],
        registers: int,
    ) -> None:
        self._costs = costs
        self._miss_rates = miss_rates
        self._load_registers = max(registers - _OTHER_REGISTERS, _MIN_LOAD_REGISTERS)
        self._now = Moment()
        self._ready: dict[str, Moment] = {}
        self._copies_done = Moment()

    def durations(self, function: DecodedFunction, counters: Counters) -> dict[BasicBlock, Moment]:
        """Return how long each basic block delays the warp.

        An innermost loop is followed twice, so that it also waits for its previous iteration.
        """
        durations = {}
        for block in function.blocks:
            loop = block.ends
            is_innermost = loop and not any(item.starts for item in loop.blocks)
            for item in loop.blocks if loop and is_innermost else [block]:
                if item in counters.executions and block in counters.executions:
                    start = self._now
                    copies = unrolling_by_ptxas(item, function, counters)
                    self._run([*item.body * copies, *item.instructions[len(item.body) :]])
                    pairs = zip(self._now, start, strict=True)
                    durations[item] = Moment(*((end - begin) / copies for end, begin in pairs))
        return durations

    def _run(self, instructions: list[Instruction]) -> None:
        """Advance to when the last of a basic block's instructions has been issued."""
        ready = self._ready
        earliest = self._now  # No instruction can move above this moment.
        latest = self._now
        issuing = self._now
        last_store: dict[str, Moment] = {}
        in_flight: deque[Moment] = deque()
        for instruction in instructions:
            cost = self._costs[instruction]
            start = earliest
            for name in instruction.reads:
                if name in ready and ready[name] > start:
                    start = ready[name]
            misses = self._miss_rates.get(instruction)
            if instruction.addresses and instruction.writes:
                if "nc" not in instruction.parts:
                    start = max(start, last_store.get(instruction.space, start))
                while misses and len(in_flight) >= self._load_registers:
                    start = max(start, in_flight.popleft())
            elif instruction.name == "cp" and not instruction.addresses:
                start = max(start, self._copies_done) if "commit_group" not in instruction.parts else start
            if cost.is_serial or instruction.name == "bra":
                start = max(start, latest)
            done = start.after(cost.latency, misses)
            for name in instruction.writes:
                ready[name] = done
            if misses and instruction.name == "cp":
                self._copies_done = max(self._copies_done, done)
            elif misses:
                in_flight += [done] * max(instruction.access_bytes // _REGISTER_BYTES, 1)
            if instruction.addresses and instruction.name in ("st", "atom", "red"):
                last_store[instruction.space] = max(start, last_store.get(instruction.space, start))
            issuing = issuing.after(cost.issued)
            latest = max(latest, start)
            if cost.is_serial or instruction.name == "bra":
                earliest = latest = issuing = max(done, issuing)
        self._now = max(latest, issuing)
