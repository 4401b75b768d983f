"""Comparing one configuration's results in two runs, called A (the baseline) and B.

A change counts only if it is larger than the difference between identical runs. Every run also
times a plain memory copy, and the change in that copy's time (the drift) shows how much of the
difference is due to the machine rather than the kernel.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from gridstride.explore.execution.point import STATUS_LABELS, Point
from gridstride.explore.formatting import Row, format_ratio_with_interval
from gridstride.kernels.runtime.sampling import MIN_ROUNDS
from gridstride.kernels.runtime.statistics import Interval, median_interval
from gridstride.kernels.units import format_latency

# These are ordered from worst to least informative. "broke" means that the output is correct only
# in A, and "mended" that it is correct only in B.
Verdict = Literal[
    "broke",
    "slower",
    "faster",
    "mended",
    "undecided",
    "no clear difference",
    "no interval",
    "no latency",
]

# A change smaller than this fraction is no difference, however narrow the intervals are.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class RunToRunNoise:
    """How much identical runs differ, which a single run's confidence interval cannot show."""

    # The noise is a fraction of the latency. The first applies once the drift has been taken out,
    # and the second when there is no plain copy to measure the drift with.
    share: float
    share_without_copy: float
    # The noise is at least this many microseconds, which matters for short calls.
    floor_us: float = 0.0
    floor_without_copy_us: float = 0.0
    copy_share: float = 0.0  # The copy's own time varies by this fraction on an unchanged GPU.
    on_cpu: bool = False
    same_device: bool = True  # Between different devices, a change in the copy is not drift.
    busy: bool = False  # Other programs were using the CPU, so the times are unreliable.

    def over_calls(self, calls: float) -> "RunToRunNoise":
        """Return the noise of a total over that many calls, to each of which the floors apply."""
        return replace(
            self,
            floor_us=calls * self.floor_us,
            floor_without_copy_us=calls * self.floor_without_copy_us,
        )


@dataclass(frozen=True)
class PointPair:
    """The results of one configuration in run A and in run B."""

    label: str
    a: Point
    b: Point
    noise: RunToRunNoise
    can_regress: bool = True  # This is false for a library's result, which is never a regression.
    timed_fully: bool = True  # This is false if a search dropped the configuration early.
    imported: bool = False

    @cached_property
    def latencies(self) -> tuple[Interval, Interval] | None:
        """The latencies in A and in B, or None unless both have one.

        Imported results are compared by the medians of their samples if both have enough, because
        the mean that another tool reports is sensitive to outliers.
        """
        if not (self.a.latency_us and self.b.latency_us):
            return None
        if self.imported and min(len(self.a.samples_us), len(self.b.samples_us)) >= MIN_ROUNDS:
            return median_interval(self.a.samples_us), median_interval(self.b.samples_us)
        return self.a.latency_us, self.b.latency_us

    @property
    def ratio(self) -> Interval | None:
        """B's latency divided by A's."""
        return self.latencies[1].ratio_to(self.latencies[0]) if self.latencies else None

    @property
    def change(self) -> float:
        """The larger latency divided by the smaller, or 0 if either is missing."""
        ratio = self.ratio
        return max(ratio.value, 1 / ratio.value) if ratio else 0

    @property
    def drift(self) -> float | None:
        """The plain copy's time in B divided by its time in A: how much the machine changed."""
        if self.a.copy_us and self.b.copy_us and self.noise.same_device:
            return self.b.copy_us / self.a.copy_us
        return None

    @property
    def verdict(self) -> Verdict:
        """How B compares with A, after allowing for noise."""
        if not self.ratio:
            if "unavailable" in (self.a.status, self.b.status):
                return "no latency"
            if self.a.latency_us:
                return "broke"
            return "mended" if self.b.latency_us else "no latency"
        if not (self.a.has_interval and self.b.has_interval):
            return "no interval"
        if self._is_slower_by(0):
            return "slower"
        if self._reversed._is_slower_by(0):
            return "faster"
        # The runs differ, but identical runs in separate processes can differ as much.
        intervals_differ = self.ratio.low > 1 or self.ratio.high < 1
        if intervals_differ and self.change > 1 + _NEGLIGIBLE:
            return "undecided"
        return "no clear difference"

    def regressed(self, allowed: float) -> bool:
        """Return whether B broke, or is clearly slower by more than the fraction `allowed`.

        An imported latency that has no interval is treated as exact.
        """
        slower = self.timed_fully and self._is_slower_by(allowed)
        return self.can_regress and (self.verdict == "broke" or slower)

    def is_undecided(self, allowed: float) -> bool:
        """Return whether B has neither clearly regressed nor clearly stayed within the limit."""
        if not self.can_regress or not self.a.latency_us or self.regressed(allowed):
            return False
        ratio = self.ratio
        if not ratio:
            return True  # B skipped this configuration.
        raw_and_corrected = (ratio.value, ratio.value / self._machine_factor)
        # Without some slack, a run on a CPU would seldom pass.
        slack = self._noise_share / 3 if self.noise.on_cpu else 0
        limit = 1 + allowed
        is_within_limit = (
            min(raw_and_corrected) <= limit and max(raw_and_corrected) <= limit + slack
        )
        # To pass, the result must also rule out a slowdown that is well past the limit.
        worst_ratio = ratio.high
        if self.a.samples_us and self.b.samples_us:
            # Quartiles give a tighter bound, because two of nine samples may be outliers.
            a_lower, a_median = np.quantile(self.a.samples_us, [0.25, 0.5])
            b_median, b_upper = np.quantile(self.b.samples_us, [0.5, 0.75])
            worst_ratio = min(
                worst_ratio, ratio.value * (b_upper / b_median) / (a_lower / a_median)
            )
        is_bounded = worst_ratio <= 1 + 2 * allowed + 2 * self._noise_share
        return self.timed_fully and not (is_within_limit and is_bounded)

    @property
    def points(self) -> tuple[Point, Point]:
        return self.a, self.b

    def row(self) -> Row:
        """Format the pair as a table row. A side with no latency shows its status instead."""
        a_text, b_text = (
            format_latency(latency.value) if latency else STATUS_LABELS[point.status]
            for point, latency in zip(self.points, self.displayed_latencies, strict=True)
        )
        ratio = self.ratio
        if not ratio:
            ratio_text = ""
        elif self.verdict == "no interval":
            ratio_text = f"{ratio.value:,.2f}×"
        else:
            ratio_text = format_ratio_with_interval(ratio)
        return {
            "configuration": self.label,
            "A": a_text,
            "B": b_text,
            "B / A": ratio_text,
            "B is": self.verdict,
        }

    @property
    def displayed_latencies(self) -> tuple[Interval | None, Interval | None]:
        """The latencies to display for A and B. Either may be missing."""
        return self.latencies or (self.a.latency_us, self.b.latency_us)

    @property
    def _machine_factor(self) -> float:
        """The factor of the ratio that is due to the machine rather than the kernel.

        On a CPU, the plain copy shows how memory speed changed, but not whether a core was shared.
        For the part of the kernel's time that exceeds the copy's, the fastest samples are a better
        guide: any change that they do not show is attributed to the machine.
        """
        if not self.noise.on_cpu:
            return self._gpu_factor
        drift = self.drift or 1
        a_samples = [call.samples_us for call in self.a.by_call]
        b_samples = [call.samples_us for call in self.b.by_call]
        has_samples = all(a_samples + b_samples) and len(a_samples) == len(b_samples)
        if not (has_samples and self.latencies and self.a.copy_us and self.drift):
            return drift
        a_latency, b_latency = self.latencies
        memory_share = min(self.a.copy_us / a_latency.value, 1)
        ratio_of_fastest = sum(map(min, b_samples)) / sum(map(min, a_samples))
        ratio = b_latency.value / a_latency.value
        return float(drift**memory_share * (ratio / ratio_of_fastest) ** (1 - memory_share))

    @property
    def _gpu_factor(self) -> float:
        """The factor of the ratio that the copy attributes to the GPU or the timer."""
        if not (self.drift and self.a.copy_us and self.latencies):
            return 1
        latency_us = self.latencies[0].value
        copy_change_us = (self.drift - 1) * self.a.copy_us
        largest_offset_us = self.noise.floor_without_copy_us
        is_short = largest_offset_us > self.noise.share * latency_us
        if is_short and abs(copy_change_us) <= min(largest_offset_us, latency_us / 2):
            # Each process adds its own small offset to every reading, the copy's included.
            return 1 + copy_change_us / latency_us
        if 1 - self.noise.copy_share < self.drift < 1:
            return 1  # A copy that was faster by chance is no evidence against the kernel.
        return self.drift

    @property
    def _noise_share(self) -> float:
        """The fraction of A's latency by which identical runs can differ."""
        noise = self.noise
        share = noise.share if self.drift else noise.share_without_copy
        floor_us = noise.floor_us if self.drift else noise.floor_without_copy_us
        return max(share, floor_us / self.latencies[0].value if self.latencies else 0)

    @property
    def _reversed(self) -> "PointPair":
        return replace(self, a=self.b, b=self.a)

    def _is_slower_by(self, allowed: float) -> bool:
        """Return whether B is clearly slower by more than `allowed`, with and without drift."""
        ratio = self.ratio
        if not ratio or self.noise.busy:
            return False
        corrected = ratio.scaled_by(1 / self._machine_factor)
        is_slower = ratio.low > 1 and ratio.value > 1 + max(allowed, self._noise_share / 2)
        return (
            is_slower
            and corrected.low > 1
            and corrected.value > 1 + max(allowed, self._noise_share)
        )
