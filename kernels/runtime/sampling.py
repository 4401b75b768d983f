"""Timing several calls against each other, for as long as it takes to pin their medians down."""

import math
import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median
from typing import Literal, Protocol

from gridstride.kernels.runtime.device import Reading, Runnable
from gridstride.kernels.runtime.statistics import Interval, median_interval

_EXACT_US = 0.002  # a whole number of ticks comes back from the driver within this
_MOST_AVERAGED = 64


def tick_of(elapsed_us: Sequence[float]) -> float:
    """The longest step of which most of these readings, of many lengths, are whole multiples."""
    steps = _gaps(_gaps(elapsed_us)) | _gaps(elapsed_us)  # no two may lie just one tick apart

    def fits(step: float) -> bool:
        whole = sum(abs(math.remainder(each, step)) < _EXACT_US for each in elapsed_us)
        return whole >= 0.75 * len(elapsed_us)

    return max(filter(fits, steps - {0}), default=_EXACT_US)


def _gaps(values: Iterable[float]) -> set[float]:
    return {round(later - earlier, 3) for earlier, later in pairwise([0.0, *sorted(values)])}


def readings_needed(tick_us: float, allowed_us: float) -> int:
    """For their mean to scatter by no more than is allowed. One scatters by up to half a tick."""
    return min(math.ceil((tick_us / 2 / max(allowed_us, 1e-9)) ** 2), _MOST_AVERAGED)


def averaged(readings_us: Sequence[float], tick_us: float) -> float:
    """Started anywhere within a tick, readings are right in the mean. A hiccup is left out."""
    middle = median(readings_us)
    reach = 2.5 * tick_us + 5 * median(abs(each - middle) for each in readings_us)
    return fmean(each for each in readings_us if abs(each - middle) <= reach)


LONGEST_BUDGET = 7 * 24 * 3600  # seconds, of a search
FIRST_ROUNDS = 9
FEWEST_ROUNDS = 6  # taken even past the time limit: fewer give no 95% interval
MOST_ROUNDS = 1_000

_SHORTEST_US = 0.032  # less the timer's overhead, a reading can come out at nothing or less
_PATIENCE = 6  # times as long, while other programs leave too few samples uninterrupted
_SHUFFLER = random.Random()


class Clock(Protocol):
    @property
    def tick_us(self) -> float: ...

    def time(self, calls: Sequence[Runnable], cold: bool) -> list[Reading]: ...


@dataclass(frozen=True)
class Sampling:
    cold: bool = True  # flush the GPU's L2 before each sample
    seconds: float = 0.5
    precision: float = 0.01  # the interval's half width that is tight, as a share of the median
    floor_us: float = 0.1  # or this, whichever is larger
    rounds: int | None = None  # take just this many, whatever the intervals

    def allowed_us(self, latency_us: float) -> float:
        return max(self.precision * latency_us, self.floor_us)


@dataclass(frozen=True)
class Timing:
    latency_us: Interval
    samples_us: tuple[float, ...]
    stopped: Literal["tight interval", "time limit", "sample limit"]
    host_us: float
    waits_for_host: bool  # the host could not queue the call ahead, so its delays are in the time
    tick_us: float = 0.0  # how exact a sample is: the clock's tick, or less for a mean of readings
    disturbed: bool = False  # other programs left too few samples uninterrupted to use only those


def sample(
    clock: Clock, calls: Sequence[Runnable], rules: Sampling, most_rounds: int = MOST_ROUNDS
) -> list[Timing]:
    """Each round takes one sample of every call. Under a coarse tick, that is several readings."""
    started, rounds = time.perf_counter(), 0
    sizes = _readings_per_sample(clock, calls, rules)
    samples: list[list[Reading]] = [[] for _ in calls]
    round_seconds = sum(call.seconds * size for call, size in zip(calls, sizes, strict=True))
    wanted, seconds = FIRST_ROUNDS, rules.seconds
    while True:
        affordable = int((started + seconds - time.perf_counter()) / max(round_seconds, 1e-6))
        more = max(min(wanted, affordable, most_rounds - rounds), FEWEST_ROUNDS - rounds, 1)
        more = rules.rounds or more
        for each, new in zip(samples, _rounds(clock, calls, sizes, more, rules.cold), strict=True):
            each += new
        rounds += more
        at_limit = rounds >= (rules.rounds or most_rounds)
        elapsed = time.perf_counter() - started
        timings = [
            _summarize(each, clock.tick_us, size, rules, at_limit)
            for each, size in zip(samples, sizes, strict=True)
        ]
        settled = all(timing.stopped == "tight interval" for timing in timings)
        round_seconds, wanted = elapsed / rounds, rounds // 2
        seconds = rules.seconds * (_PATIENCE if any(each.disturbed for each in timings) else 1)
        if settled or at_limit or elapsed + round_seconds > seconds:
            return timings


def _readings_per_sample(clock: Clock, calls: Sequence[Runnable], rules: Sampling) -> list[int]:
    if readings_needed(clock.tick_us, rules.allowed_us(0)) == 1:
        return [1] * len(calls)
    pilots = clock.time(calls, rules.cold)
    return [readings_needed(clock.tick_us, rules.allowed_us(each.latency_us)) for each in pilots]


def _rounds(
    clock: Clock, calls: Sequence[Runnable], sizes: Sequence[int], rounds: int, cold: bool
) -> list[list[Reading]]:
    """Each call's samples. A round has a fresh order, so that drift favours none of them."""
    one_round = [number for number, size in enumerate(sizes) for _ in range(size)]
    order = [each for _ in range(rounds) for each in _SHUFFLER.sample(one_round, len(one_round))]
    readings: list[list[Reading]] = [[] for _ in calls]
    for number, reading in zip(order, clock.time([calls[i] for i in order], cold), strict=True):
        readings[number].append(reading)
    return [
        [_as_one(each[at : at + size], clock.tick_us) for at in range(0, len(each), size)]
        for each, size in zip(readings, sizes, strict=True)
    ]


def _prompt(readings: Sequence[Reading], fewest: int) -> tuple[Sequence[Reading], bool]:
    """Those in which the device did not wait for the host, or all and True if that is its habit."""
    prompt = [each for each in readings if not each.waited_for_host]
    habitual = 2 * len(prompt) <= len(readings) or len(prompt) < fewest
    return readings if habitual else prompt, habitual


def _as_one(readings: Sequence[Reading], tick_us: float) -> Reading:
    if len(readings) == 1:
        return readings[0]
    kept, habitual = _prompt(readings, 1)
    latency = averaged([each.latency_us for each in kept], tick_us)
    return Reading(latency, median(each.host_us for each in readings), habitual)


def _summarize(
    readings: Sequence[Reading], tick_us: float, size: int, rules: Sampling, at_limit: bool
) -> Timing:
    """Each of these is the mean of `size`."""
    fewest = FEWEST_ROUNDS if len(readings) >= FEWEST_ROUNDS else 1
    kept, habitual = _prompt(readings, fewest)
    quiet = [each for each in kept if not each.interrupted]
    disturbed = len(quiet) < min(fewest, len(kept))
    samples = tuple(
        round(max(each.latency_us, _SHORTEST_US), 4) for each in (kept if disturbed else quiet)
    )
    latency = median_interval(samples, tick_us / size)
    tight = len(samples) >= FIRST_ROUNDS and latency.half_width <= rules.allowed_us(latency.value)
    # The timer's overhead was found from such means too, and no more samples make that exact.
    exact_us = max(tick_us / size, tick_us / 2 / math.sqrt(size))
    return Timing(
        median_interval(samples, exact_us),
        samples,
        "tight interval"
        if tight and not disturbed
        else "sample limit"
        if at_limit
        else "time limit",
        median(reading.host_us for reading in readings),
        habitual,
        exact_us,
        disturbed,
    )
