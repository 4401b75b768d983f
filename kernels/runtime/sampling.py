"""Timing several calls in interleaved rounds until their median latencies are precise enough.

A reading is one timed call. A sample is one reading, or the mean of several if the clock's tick
(its resolution) is too coarse. A round takes one sample of every call.
"""

import math
import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median
from typing import Literal, Protocol

from gridstride.kernels.runtime.device import Runnable, TimerReading
from gridstride.kernels.runtime.statistics import Interval, median_interval

MAX_BUDGET_SECONDS = 7 * 24 * 3600  # The longest time budget of a search, in seconds.
INITIAL_ROUNDS = 9
MIN_ROUNDS = 6  # These are taken even past the time limit, since fewer give no 95% interval.
MAX_ROUNDS = 1_000

_TICK_TOLERANCE_US = 0.002  # The driver reports a whole number of ticks to within this.
_MIN_SHARE_ON_TICKS = 0.75
_MAX_READINGS_PER_SAMPLE = 64
_MIN_LATENCY_US = 0.032  # Subtracting the timer's overhead can leave zero or less.
_DISTURBED_TIME_FACTOR = 6  # The time limit grows by this while other programs interrupt samples.
_SHUFFLER = random.Random()

StopReason = Literal["tight interval", "time limit", "sample limit"]


class Clock(Protocol):
    """Anything that can time calls, such as a device or a GPU timer."""

    @property
    def tick_us(self) -> float: ...

    def time(self, calls: Sequence[Runnable], cold: bool) -> list[TimerReading]: ...


@dataclass(frozen=True)
class SamplingOptions:
    """Options that say how to take samples and when to stop."""

    cold: bool = True  # Flush the GPU's L2 cache before each sample.
    seconds: float = 0.5  # The time limit.
    precision: float = 0.01  # The target half width of the interval, as a share of the median.
    floor_us: float = 0.1  # The target half width is never smaller than this.
    rounds: int | None = None  # If set, take exactly this many rounds, whatever the intervals.

    def max_half_width_us(self, latency_us: float) -> float:
        """Return the widest half width that counts as precise enough at this latency."""
        return max(self.precision * latency_us, self.floor_us)


@dataclass(frozen=True)
class SampledLatency:
    """The measured latency of one call, with the samples behind it."""

    latency_us: Interval
    samples_us: tuple[float, ...]
    stopped: StopReason
    host_us: float
    waits_for_host: bool  # The call could not be queued ahead, so the latency includes host delays.
    tick_us: float = 0.0  # A sample's resolution: the clock's tick, or less for a mean of readings.
    disturbed: bool = False  # Too few samples were uninterrupted, so interrupted ones are included.


def estimate_tick(elapsed_us: Sequence[float]) -> float:
    """Estimate a clock's tick from readings of many different lengths.

    The tick is the longest step of which most readings are whole multiples.
    """
    gaps = _gaps(elapsed_us)
    # Gaps between gaps are tried too, because no two readings may be exactly one tick apart.
    steps = (gaps | _gaps(gaps)) - {0}

    def divides_most_readings(step: float) -> bool:
        multiples = [us for us in elapsed_us if abs(math.remainder(us, step)) < _TICK_TOLERANCE_US]
        return len(multiples) >= _MIN_SHARE_ON_TICKS * len(elapsed_us)

    return max(filter(divides_most_readings, steps), default=_TICK_TOLERANCE_US)


def _gaps(values: Iterable[float]) -> set[float]:
    """Return the differences between neighbouring values, sorted and starting from zero."""
    return {round(later - earlier, 3) for earlier, later in pairwise([0.0, *sorted(values)])}


def readings_needed(tick_us: float, allowed_us: float) -> int:
    """Return how many readings to average so that rounding to ticks stays within `allowed_us`."""
    single_error_us = tick_us / 2
    count = math.ceil((single_error_us / max(allowed_us, 1e-9)) ** 2)
    return min(count, _MAX_READINGS_PER_SAMPLE)


def mean_without_outliers(readings_us: Sequence[float], tick_us: float) -> float:
    """Return the mean of the readings, leaving out outliers.

    Calls start at random points within a tick, so the clock's rounding cancels out in the mean.
    """
    middle = median(readings_us)
    median_deviation = median(abs(reading - middle) for reading in readings_us)
    max_deviation = 2.5 * tick_us + 5 * median_deviation
    return fmean(reading for reading in readings_us if abs(reading - middle) <= max_deviation)


def sample_latencies(
    clock: Clock, calls: Sequence[Runnable], rules: SamplingOptions, max_rounds: int = MAX_ROUNDS
) -> list[SampledLatency]:
    """Time the calls in rounds, and return a `SampledLatency` for each.

    Sampling stops when every interval is tight, at the time limit, or after `max_rounds`.
    """
    started = time.perf_counter()
    reading_counts = _readings_per_sample(clock, calls, rules)
    samples_by_call: list[list[TimerReading]] = [[] for _ in calls]
    round_seconds = sum(
        call.seconds * count for call, count in zip(calls, reading_counts, strict=True)
    )
    time_limit = rules.seconds
    rounds_done = 0
    rounds_wanted = INITIAL_ROUNDS
    while True:
        seconds_left = started + time_limit - time.perf_counter()
        rounds_affordable = int(seconds_left / max(round_seconds, 1e-6))
        new_rounds = min(rounds_wanted, rounds_affordable, max_rounds - rounds_done)
        new_rounds = rules.rounds or max(new_rounds, MIN_ROUNDS - rounds_done, 1)

        new_samples = _run_rounds(clock, calls, reading_counts, new_rounds, rules.cold)
        for samples, additions in zip(samples_by_call, new_samples, strict=True):
            samples.extend(additions)
        rounds_done += new_rounds
        at_round_limit = rounds_done >= (rules.rounds or max_rounds)
        elapsed = time.perf_counter() - started
        timings = [
            _summarize(samples, clock.tick_us, count, rules, at_round_limit)
            for samples, count in zip(samples_by_call, reading_counts, strict=True)
        ]

        round_seconds = elapsed / rounds_done
        rounds_wanted = rounds_done // 2
        time_limit = rules.seconds
        if any(timing.disturbed for timing in timings):
            time_limit *= _DISTURBED_TIME_FACTOR
        all_tight = all(timing.stopped == "tight interval" for timing in timings)
        if all_tight or at_round_limit or elapsed + round_seconds > time_limit:
            return timings


def _readings_per_sample(
    clock: Clock, calls: Sequence[Runnable], rules: SamplingOptions
) -> list[int]:
    """Return how many readings make one sample of each call. A coarse clock needs a pilot run."""
    if readings_needed(clock.tick_us, rules.max_half_width_us(0)) == 1:
        return [1] * len(calls)
    pilots = clock.time(calls, rules.cold)
    return [
        readings_needed(clock.tick_us, rules.max_half_width_us(pilot.latency_us))
        for pilot in pilots
    ]


def _run_rounds(
    clock: Clock, calls: Sequence[Runnable], reading_counts: Sequence[int], rounds: int, cold: bool
) -> list[list[TimerReading]]:
    """Return `rounds` samples of each call. Rounds are shuffled, so that drift favours no call."""
    one_round = [index for index, count in enumerate(reading_counts) for _ in range(count)]
    order: list[int] = []
    for _ in range(rounds):
        order += _SHUFFLER.sample(one_round, len(one_round))

    all_readings = clock.time([calls[index] for index in order], cold)
    readings_by_call: list[list[TimerReading]] = [[] for _ in calls]
    for index, reading in zip(order, all_readings, strict=True):
        readings_by_call[index].append(reading)

    samples_by_call = []
    for readings, count in zip(readings_by_call, reading_counts, strict=True):
        groups = (readings[start : start + count] for start in range(0, len(readings), count))
        samples_by_call.append([_merge_readings(group, clock.tick_us) for group in groups])
    return samples_by_call


def _drop_host_waits(
    readings: Sequence[TimerReading], min_count: int
) -> tuple[Sequence[TimerReading], bool]:
    """Drop the readings in which the device waited for the host, unless waiting is usual.

    Returns the readings to use, and whether waiting is usual for this call. It is if at least half
    of the readings waited, or if fewer than `min_count` did not.
    """
    without_waits = [reading for reading in readings if not reading.waited_for_host]
    if 2 * len(without_waits) <= len(readings) or len(without_waits) < min_count:
        return readings, True
    return without_waits, False


def _merge_readings(readings: Sequence[TimerReading], tick_us: float) -> TimerReading:
    """Average several readings into one sample."""
    if len(readings) == 1:
        return readings[0]
    usable, waits_for_host = _drop_host_waits(readings, 1)
    latency_us = mean_without_outliers([reading.latency_us for reading in usable], tick_us)
    host_us = median(reading.host_us for reading in readings)
    return TimerReading(latency_us, host_us, waits_for_host)


def _summarize(
    samples: Sequence[TimerReading],
    tick_us: float,
    readings_per_sample: int,
    rules: SamplingOptions,
    at_round_limit: bool,
) -> SampledLatency:
    """Compute a call's latency from its samples, as if sampling stopped now."""
    min_count = MIN_ROUNDS if len(samples) >= MIN_ROUNDS else 1
    usable, waits_for_host = _drop_host_waits(samples, min_count)
    uninterrupted = [reading for reading in usable if not reading.interrupted]
    disturbed = len(uninterrupted) < min(min_count, len(usable))
    if not disturbed:
        usable = uninterrupted
    samples_us = tuple(round(max(reading.latency_us, _MIN_LATENCY_US), 4) for reading in usable)

    sample_tick_us = tick_us / readings_per_sample
    latency = median_interval(samples_us, sample_tick_us)
    is_tight = latency.half_width <= rules.max_half_width_us(latency.value)
    stopped: StopReason
    if is_tight and len(samples_us) >= INITIAL_ROUNDS and not disturbed:
        stopped = "tight interval"
    elif at_round_limit:
        stopped = "sample limit"
    else:
        stopped = "time limit"

    # The timer's overhead was also measured from such means, and more samples cannot refine it.
    resolution_us = max(sample_tick_us, tick_us / 2 / math.sqrt(readings_per_sample))
    return SampledLatency(
        latency_us=median_interval(samples_us, resolution_us),
        samples_us=samples_us,
        stopped=stopped,
        host_us=median(reading.host_us for reading in samples),
        waits_for_host=waits_for_host,
        tick_us=resolution_us,
        disturbed=disturbed,
    )
