"""Device time between two events, less what the events themselves add."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import median
from time import perf_counter

import cupy
import cupyx
import numpy as np

from kernels.device import Reading, Runnable
from kernels.gpu.modules import load
from kernels.specs import GpuSpec

SOURCE = Path(__file__).with_suffix(".cu")
ENTRIES = ("flush", "gate", "spin")
TICK_US = 0.032

_QUEUED_SAMPLES = 64  # between synchronizations, well within the driver's queue
_CALIBRATION_SAMPLES = 31
_CALIBRATION_NS = 8_000
_CHAIN = 5


class Timer:
    def __init__(self, gpu: GpuSpec, while_busy: Callable[[], None]) -> None:
        self._while_busy = while_busy
        self._flush, self._gate, self._spin = load(SOURCE, *ENTRIES).kernels
        self._flush_grid = (gpu.sms * gpu.threads_per_sm // 256,)
        self._flushed = cupy.empty(2 * cupy.cuda.Device().attributes["L2CacheSize"], np.uint8)
        self._flushed.data.memset(1, len(self._flushed))
        self._opened = cupyx.zeros_pinned(1, np.uint64)
        self._gave_up = cupyx.zeros_pinned(_QUEUED_SAMPLES, np.uint8)
        self._events = [(cupy.cuda.Event(), cupy.cuda.Event()) for _ in range(_QUEUED_SAMPLES)]
        self.overhead_us = 0.0
        self.overhead_us = self._calibrate()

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
                max(1000 * cupy.cuda.get_elapsed_time(*events) - self.overhead_us, TICK_US),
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
            vectors = np.int64(len(self._flushed) // 16)
            self._flush(self._flush_grid, (256,), (self._flushed, vectors, self._flushed))
        ticket = self._opened[0] + np.uint64(1)
        patience_ns = np.uint64(2e9 * call.host_seconds + 1e6)
        opened, gave_up = self._opened.ctypes.data, self._gave_up.ctypes.data + slot
        self._gate((1,), (1,), (np.uint64(opened), ticket, patience_ns, np.uint64(gave_up)))
        start, end = self._events[slot]
        try:
            start.record()
            started = perf_counter()
            call.enqueue()
            seconds = perf_counter() - started
            end.record()
        finally:
            self._opened[0] = ticket
        return seconds

    @staticmethod
    def _reset(call: Runnable) -> None:
        if call.reset:
            call.reset()

    def _calibrate(self) -> float:
        """Halfway between two bounds on what an event pair adds, from a kernel of known length."""
        took_ns = cupy.empty(1, np.uint64)
        spin = partial(self._spin, (1,), (1,), (np.uint64(_CALIBRATION_NS), took_ns))
        chains = [Runnable(spin), Runnable(lambda: [spin() for _ in range(_CHAIN)])]
        readings = self.time(chains * _CALIBRATION_SAMPLES, cold=True)
        one, chain = (median(r.latency_us for r in readings[first::2]) for first in (0, 1))
        # By its own clock the kernel misses its start and end; in a chain it includes a gap.
        shortest, longest = int(took_ns.get()[0]) / 1000, (chain - one) / (_CHAIN - 1)
        return max(one - (shortest + longest) / 2, 0.0)


def _unpin() -> None:
    """Lines that were loaded with `evict_last`, as torch.compile's are, outlive any flush."""
    cupy.cuda.runtime.deviceSynchronize()
    _driver().cuCtxResetPersistingL2Cache()  # refused only by a card that cannot pin


@cache
def _driver() -> ctypes.CDLL:
    """Not cuda.bindings, whose probing for newer functions compute-sanitizer counts as errors."""
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
