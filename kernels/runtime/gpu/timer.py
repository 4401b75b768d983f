"""Device time between two events, less what the events themselves add."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import cupy
import numpy as np

from gridstride.kernels.planning.cards import GpuSpec
from gridstride.kernels.planning.sources import program_of
from gridstride.kernels.runtime.device import Reading, Runnable
from gridstride.kernels.runtime.gpu.driver import driver_library
from gridstride.kernels.runtime.gpu.launcher import ByValue, load, pinned_zeros
from gridstride.kernels.runtime.sampling import Sampling, sample, tick_of

TIMER = program_of(Path(__file__).with_suffix(".cu"), "flush", "gate", "spin")

_QUEUED_SAMPLES = 64  # whose events are read together
_CALIBRATION_SAMPLES = 31
_CALIBRATION_CYCLES = 12_000
_TICK_STEP_CYCLES = 211  # about 0.1 µs, and in step with no tick
_DITHER_CYCLES_PER_US = 8_000  # several ticks' worth at any clock rate
_CHAIN = 5


class Timer:
    def __init__(self, gpu: GpuSpec, while_busy: Callable[[], None]) -> None:
        self._while_busy = while_busy
        flush, gate, self._spin = load(TIMER).kernels
        flushed = cupy.empty(2 * gpu.l2_bytes, np.uint8)
        flushed.data.memset(1, len(flushed))
        arguments = flushed, ByValue(np.int64(len(flushed) // 16)), flushed
        self._flush = partial(flush, (gpu.sms * gpu.threads_per_sm // 256,), (256,), arguments)
        self._to_gate = np.zeros(5, np.uint64)  # its arguments, which a launch copies
        self._gate = partial(gate, (1,), (1,), tuple(map(ByValue, self._to_gate[:, None])))
        self._opened = pinned_zeros(1, np.uint64)
        self._gave_up = pinned_zeros(_QUEUED_SAMPLES, np.uint8)
        self._addresses, self._ticket = (self._opened.ctypes.data, self._gave_up.ctypes.data), 0
        self._events = [(cupy.cuda.Event(), cupy.cuda.Event()) for _ in range(_QUEUED_SAMPLES)]
        self._random = random.Random(0)
        self.tick_us = self.overhead_us = 0.0
        self.tick_us = self._measure_tick()
        self.overhead_us = self._measure_overhead()

    def time(self, calls: Sequence[Runnable], cold: bool) -> list[Reading]:
        batches = (calls[i : i + _QUEUED_SAMPLES] for i in range(0, len(calls), _QUEUED_SAMPLES))
        return [reading for batch in batches for reading in self._time_queued(batch, cold)]

    def _time_queued(self, calls: Sequence[Runnable], cold: bool) -> list[Reading]:
        self._gave_up[:] = 0
        host_seconds = []
        for slot, call in enumerate(calls):
            if not slot or calls[slot - 1].may_pin:
                _unpin()
            host_seconds.append(self._queue(call, slot, cold))
        self._while_busy()
        self._events[len(calls) - 1][1].synchronize()
        return [
            Reading(
                self._elapsed_us(*events) - self.overhead_us,
                1e6 * seconds,
                bool(gave_up),
            )
            for seconds, events, gave_up in zip(
                host_seconds, self._events, self._gave_up, strict=False
            )
        ]

    def _queue(self, call: Runnable, slot: int, cold: bool) -> float:
        if not cold:
            self._reset(call)
            call.enqueue()  # or the cache would hold the previous contender's data
        self._reset(call)
        if cold:
            self._flush()
        # From deep in a queue, a call reads 0.7 µs longer and scatters twice as far.
        if slot:
            self._events[slot - 1][1].synchronize()
        self._ticket += 1
        (opened, gave_up), patience_ns = self._addresses, int(2e9 * call.host_seconds + 1e6)
        dither = int(self._random.random() * self.tick_us * _DITHER_CYCLES_PER_US)
        self._to_gate[:] = opened, self._ticket, patience_ns, gave_up + slot, dither
        self._gate()
        start, end = self._events[slot]
        try:
            start.record()
            started = perf_counter()
            call.enqueue()
            seconds = perf_counter() - started
            end.record()
        finally:
            self._opened[0] = self._ticket
        return seconds

    @staticmethod
    def _reset(call: Runnable) -> None:
        if call.reset:
            call.reset()

    def _spinning(self, cycles: int, times: int = 1) -> Runnable:
        return Runnable(lambda: [self._spin((1,), (1,), (np.int64(cycles),)) for _ in range(times)])

    def _measure_tick(self) -> float:
        lengths = [self._spinning(_TICK_STEP_CYCLES * step) for step in range(_QUEUED_SAMPLES)]
        return tick_of([reading.latency_us for reading in self.time(lengths, cold=False)])

    def _measure_overhead(self) -> float:
        """Halfway between two bounds on what an event pair adds, from a kernel that only spins."""
        cycles = _CALIBRATION_CYCLES
        kernels = self._spinning(cycles), self._spinning(2 * cycles), self._spinning(cycles, _CHAIN)
        rules = Sampling(rounds=_CALIBRATION_SAMPLES)
        one, doubled, chain = (each.latency_us.value for each in sample(self, kernels, rules))
        # Spinning twice as long adds no second start and end; a link of a chain adds a gap too.
        shortest, longest = doubled - one, (chain - one) / (_CHAIN - 1)
        return max(one - (shortest + longest) / 2, 0.0)

    def _elapsed_us(self, start: Any, end: Any) -> float:
        return float(1000 * cupy.cuda.get_elapsed_time(start, end))


def _unpin() -> None:
    """Lines that were loaded with `evict_last`, as torch.compile's are, outlive any flush."""
    cupy.cuda.runtime.deviceSynchronize()
    driver_library().cuCtxResetPersistingL2Cache()  # refused only by a card that cannot pin
