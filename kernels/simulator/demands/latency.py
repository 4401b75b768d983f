"""Estimating how long one warp takes over each region of code, if nothing else uses the SM.

A warp stalls only when it needs a result. Within a region, ptxas starts each load as early as
it can, so loads overlap until the registers run out or a store might overwrite what they read.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from gridstride.kernels.costs.simulated import InstructionCosts
from gridstride.kernels.simulator.counters import Counters
from gridstride.kernels.simulator.demands.machine_code import MachineCode, Region
from gridstride.kernels.simulator.demands.traffic import MissRates
from gridstride.kernels.simulator.ptx.syntax import Instruction

_TYPICAL = InstructionCosts()
_REGISTER_BYTES = 4
_OTHER_REGISTERS = 8  # A thread needs about this many for addresses and partial results.
_MIN_LOAD_REGISTERS = 4
# To save registers, ptxas moves arithmetic up by no more than about this many instructions.
_REORDERING_WINDOW = 28
_PTXAS_UNROLLING = 4
_MIN_UNROLLED_ITERATIONS = 3


class Moment(NamedTuple):
    """A point in a warp's life, as the delays that led up to it. The first field orders them."""

    typical_cycles: float = 0
    path_cycles: float = 0
    l2_waits: float = 0
    memory_waits: float = 0
    wait_spread: float = 0

    def after(self, cycles: float, misses: MissRates | None = None) -> "Moment":
        typical, path, l2_waits, memory_waits, spread = self
        if misses:
            typical += misses.l1 * _TYPICAL.l2_wait + misses.l2 * _TYPICAL.memory_wait
            l2_waits += misses.l1
            memory_waits += misses.l2
            spread += misses.spread
        return Moment(typical + cycles, path + cycles, l2_waits, memory_waits, spread)


class WarpSchedule:
    """Follows a warp through the regions of a function that ran, in program order."""

    def __init__(
        self,
        code: MachineCode,
        miss_rates: Mapping[Instruction, MissRates],
        registers: int,
        read_only_loads: Collection[Instruction] = (),
    ) -> None:
        self._code = code
        self._miss_rates = miss_rates
        self._read_only_loads = read_only_loads
        self._free_registers = registers - _OTHER_REGISTERS
        self._now = Moment()
        self._ready: dict[str, Moment] = {}
        self._copies_done = Moment()

    def durations(self, counters: Counters) -> dict[Region, Moment]:
        """Return how long one execution of each region delays the warp."""
        durations = {}
        for region in self._visits(counters):
            start = self._now
            copies = _unrolling(region, counters)
            body = [item for item in region.instructions if item is not region.ending]
            self._run([*body * copies, *filter(None, [region.ending])])
            pairs = zip(self._now, start, strict=True)
            durations[region] = Moment(*((end - begin) / copies for end, begin in pairs))
        return durations

    def _visits(self, counters: Counters) -> Iterator[Region]:
        """Yield the regions that ran. An innermost loop repeats, and so waits for its last pass."""
        regions = [item for item in self._code.regions if item.blocks[0] in counters.executions]
        for region in regions:
            yield region
            loop = region.blocks[0].ends
            if loop and not any(block.starts for block in loop.blocks):
                yield from (item for item in regions if loop.contains(item.blocks[0]))

    def _run(self, instructions: list[Instruction]) -> None:
        """Advance to when the last of a region's instructions has been issued."""
        ready = self._ready
        earliest = self._now  # No instruction can move above this moment.
        latest = self._now  # This is the latest start of any instruction so far.
        issued = self._now  # This is when the instructions would have been issued, with no stalls.
        last_store: dict[str, Moment] = {}
        loads_in_flight: deque[Moment] = deque()
        # Loads that follow the same waits are in flight together, and any of them may miss.
        overlapping: dict[tuple[float, float], MissRates] = {}
        load_registers = max(self._free_registers - _live_words(instructions), _MIN_LOAD_REGISTERS)
        recent: deque[Moment] = deque(maxlen=_REORDERING_WINDOW)
        for instruction in instructions:
            cost = self._code.costs[instruction]
            misses = self._miss_rates.get(instruction)
            start = max([earliest, *(ready[name] for name in instruction.reads if name in ready)])
            is_read_only = "nc" in instruction.parts or instruction in self._read_only_loads
            if instruction.addresses and not is_read_only:
                start = max(start, last_store.get(instruction.space, start))
            if misses:
                while len(loads_in_flight) >= load_registers:
                    start = max(start, loads_in_flight.popleft())
            elif len(recent) == _REORDERING_WINDOW and instruction not in self._code.indexing:
                start = max(start, recent[0])
            if instruction.name == "cp" and instruction.parts[2].startswith("wait"):
                start = max(start, self._copies_done)
            if cost.is_serial:
                start = max(start, latest)

            if misses:
                waits = start.l2_waits, start.memory_waits
                misses = overlapping[waits] = _either(misses, overlapping.get(waits))
            done = start.after(cost.latency, misses)
            ready.update(dict.fromkeys(instruction.writes, done))
            if misses and instruction.name == "cp":
                self._copies_done = max(self._copies_done, done)
            elif misses and instruction.writes:
                loads_in_flight += [done] * max(instruction.access_bytes // _REGISTER_BYTES, 1)
            if instruction.name in ("st", "atom", "red"):
                last_store[instruction.space] = start
            issued = issued.after(cost.issued)
            latest = max(latest, start)
            if cost.issued:
                recent.append(latest)
            if cost.is_serial:
                earliest = latest = issued = max(done, issued)
        self._now = max(latest, issued)


def _either(misses: MissRates, earlier: MissRates | None) -> MissRates:
    """Return the chances that a load, or one of the earlier loads that it overlaps, misses."""
    if not earlier:
        return misses
    return MissRates(
        l1=min(misses.l1 + earlier.l1, 1),
        l2=min(misses.l2 + earlier.l2, 1),
        spread=max(misses.spread, earlier.spread),
    )


def _live_words(instructions: list[Instruction]) -> int:
    """Count the registers that hold the values which a region receives from earlier code."""
    written: set[str] = set()
    received: set[str] = set()
    for instruction in instructions:
        received |= instruction.reads - written
        written |= instruction.writes
    values = [name for name in received if not name.startswith("%p")]
    wide_values = [name for name in values if name.startswith(("%rd", "%fd"))]
    return len(values) + len(wide_values)


def _unrolling(region: Region, counters: Counters) -> int:
    """Return how many iterations of a loop ptxas puts into one, if this region is a whole loop."""
    if not region.unrolled_loop_start:
        return 1
    entries = counters.executions[region.unrolled_loop_start].warps
    is_long = counters.executions[region.blocks[0]].warps >= _MIN_UNROLLED_ITERATIONS * entries
    return _PTXAS_UNROLLING if is_long else 1
