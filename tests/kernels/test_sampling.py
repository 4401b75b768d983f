import time

import numpy as np

from kernels.device import Reading, Runnable
from kernels.sampling import Sampling, sample


class Scripted:
    """A device whose calls return their own latency, and whose clock may drift or be noisy."""

    tick_us = 0.032

    def __init__(self, noise=0.0, drift=0.0):
        self.random, self.noise, self.drift, self.taken = np.random.default_rng(0), noise, drift, 0

    def time(self, calls, cold):
        return [self._read(call) for call in calls]

    def _read(self, call):
        self.taken += 1
        slowdown = self.random.lognormal(0, self.noise) * (1 + self.drift * self.taken)
        return Reading(
            call.enqueue() * slowdown, 1.0, call.host_seconds > 0 and self.taken % 4 == 0
        )


def lasting(microseconds, **more):
    return Runnable(lambda: microseconds, **more)


def test_a_steady_call_stops_at_nine_samples():
    (timing,) = sample(Scripted(), [lasting(50)], Sampling())
    assert (timing.stopped, timing.samples_us) == ("tight interval", (50,) * 9)


def test_a_noisy_call_is_sampled_until_its_interval_is_tight():
    (timing,) = sample(Scripted(noise=0.05), [lasting(50)], Sampling(seconds=60))
    assert timing.stopped == "tight interval"
    assert len(timing.samples_us) > 50
    assert timing.latency_us.half_width <= 0.01 * timing.latency_us.value


def test_a_slow_call_stops_at_the_time_limit_and_says_so():
    slow = Runnable(lambda: time.sleep(0.01) or 50, seconds=0.01)
    (timing,) = sample(Scripted(), [slow], Sampling(seconds=0.001))
    assert (timing.stopped, len(timing.samples_us)) == ("time limit", 6)


def test_drift_favours_neither_of_two_equal_calls():
    first, second = sample(Scripted(drift=0.01), [lasting(50)] * 2, Sampling(seconds=60))
    assert not first.latency_us.differs_from(second.latency_us)


def test_false_differences_are_rare_and_true_ones_are_found():
    device = Scripted(noise=0.02)

    def called(slower, tries):
        pairs = (
            sample(device, [lasting(50), lasting(slower)], Sampling(seconds=60))
            for _ in range(tries)
        )
        return sum(a.latency_us.differs_from(b.latency_us) for a, b in pairs)

    assert called(50, 300) <= 15
    assert called(52.5, 100) >= 90


def test_an_occasional_wait_for_the_host_is_left_out():
    (timing,) = sample(device := Scripted(), [lasting(50, host_seconds=1)], Sampling(seconds=60))
    assert not timing.waits_for_host
    assert len(timing.samples_us) == device.taken - device.taken // 4
