"""Estimate how long a profiled step takes without the profiler, before and after a change.

The host issues launches while the GPU runs earlier ones. So between two synchronizations, the
slower of the two sets the pace, and speeding up the other one saves almost nothing.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridstride.explore.audit.host import Interval
from gridstride.explore.audit.profile import MAX_DURATION_US, MAX_TIMESTAMP_US, Profile
from gridstride.explore.audit.rules import LaunchSite

# On nine programs, the host took 0.45 to 0.65 of its profiled time when it was not profiled.
_UNPROFILED_HOST_SHARE = 0.55
# Host and GPU times are combined by this norm. It is close to their maximum, but it is 12% more
# when they are equal, because each of them then waits for the other in some parts of the step.
_OVERLAP_NORM = 6
PAUSE_US = 10e3  # A longer gap between launches is not the overhead of issuing the second one.
_MIN_IDLE_US = 3.0  # A GPU that has work queued starts the next kernel sooner than this.
_MAX_START_UP_SHARE = 0.2  # A profile with more start-up work says nothing about the host's speed.

Factor = float | np.ndarray  # This is one factor for all launches, or one for each launch.


@dataclass(frozen=True)
class StepSummary:
    """The time of one step, in µs. If the profile does not mark steps, it counts as one step.

    Attributes:
        steps: The number of steps that the profile marks, which may be 0.
        wall_us: The estimated wall time without the profiler.
        gpu_us: The recorded time during which the GPU was busy.
        copy_us: The part of `gpu_us` in which the GPU only copied or filled memory.
        host_us: The estimated time that the host needs without the profiler, or 0 if unknown.
        ignored_pause_us: The total of the profile's one-off pauses, which `host_us` leaves out.
        includes_start_up: Whether the host's time is unknown because the program was warming up.
    """

    steps: int
    wall_us: float
    gpu_us: float
    copy_us: float
    host_us: float
    ignored_pause_us: float
    includes_start_up: bool

    @property
    def is_host_bound(self) -> bool:
        return self.host_us > self.gpu_us


class StepModel:
    """The GPU time and host time of each launch in a profile that has at least one launch.

    Every array has one element for each launch, and every time is in µs.

    Attributes:
        gpu_us: The time that the launch adds to the GPU's busy time.
        issue_us: The estimated host time since the previous launch, without the profiler.
        pause_us: The host time before the launch that went on other work, such as loading data.
        bounds_us: The most time that a better launch configuration could save.
    """

    def __init__(
        self,
        profile: Profile,
        sites: list[LaunchSite],
        site_indices: np.ndarray,
        bounds_us: np.ndarray,
    ) -> None:
        self.host = profile.host
        self.sites = sites
        self.site_indices = site_indices
        self.bounds_us = bounds_us
        self.steps = max(self.host.steps, 1)
        self.durations_us = np.array(profile.durations_us)
        self.gpu_us = self.durations_us
        self.issue_us = np.zeros_like(self.durations_us)
        self.pause_us = np.zeros_like(self.durations_us)
        self._segments = np.zeros(len(site_indices), int)  # Synchronizations end the segments.
        self._copy_us = 0.0
        self._ignored_pause_us = 0.0
        self._includes_start_up = False
        if profile.has_timeline:
            self._read_timeline(np.array(profile.starts_us))

    def _read_timeline(self, starts: np.ndarray) -> None:
        self.gpu_us = _added_busy_time(starts, self.durations_us)
        copies = _as_array(self.host.copies)
        all_work = np.append(starts, copies[:, 0]), np.append(self.durations_us, copies[:, 1])
        self._copy_us = max(float(_added_busy_time(*all_work).sum() - self.gpu_us.sum()), 0)
        launch_times = np.array(self.host.launch_times)
        is_known = np.isfinite(launch_times)
        has_host_times = 2 * is_known.sum() > len(starts)
        times = np.where(is_known, launch_times, starts) if has_host_times else starts
        self._includes_start_up = bool(self.host.start_up_us > _MAX_START_UP_SHARE * np.ptp(times))
        if self._includes_start_up:
            self._copy_us = 0  # These copies load the model.
            return
        order = np.argsort(times, kind="stable")
        times = times[order]
        gaps = np.diff(times, prepend=times[0])
        if has_host_times:
            gaps -= _time_before_each(self.host.waits, times)
            self._segments[order] = np.searchsorted(np.sort(self.host.synchronizations), times)
        else:
            # A kernel that found the GPU idle started as soon as the host had issued it.
            idle_us = gaps - np.append(0, self.durations_us[order][:-1])
            gaps[idle_us < _MIN_IDLE_US] = 0
        loading_us = _time_before_each(self.host.data_loading, times)
        gaps = np.maximum(gaps - loading_us, 0)
        pauses = np.where(gaps > PAUSE_US, gaps, 0)
        self.issue_us[order] = (gaps - pauses) * _UNPROFILED_HOST_SHARE
        self.pause_us[order] = loading_us
        # A pause that does not recur may be the profiler's own, or a garbage collection.
        if np.count_nonzero(pauses) >= max(2, self.steps - 1):
            self.pause_us[order] += pauses
        else:
            self._ignored_pause_us = float(pauses.sum())

    def where(self, test: Callable[[LaunchSite], object]) -> np.ndarray:
        """Return a mask of the launches whose site passes a test."""
        passes = np.array([bool(test(site)) for site in self.sites])
        return np.asarray(passes[self.site_indices])

    def named(self, pattern: str) -> np.ndarray:
        """Return a mask of the launches whose kernel's name matches a regular expression."""
        matches = set(filter(re.compile(pattern).search, self._names))
        return self.where(lambda site: site.launch.name in matches)

    def launches_of(self, kernel: str) -> np.ndarray:
        """Return a mask of the launches of the kernel with this name."""
        return self.where(lambda site: site.launch.name == kernel)

    @cached_property
    def _names(self) -> set[str]:
        return {site.launch.name for site in self.sites}

    def inside(self, *region_kinds: str) -> np.ndarray:
        """Return a mask of the launches that the host made in any of these kinds of region."""
        mask = np.zeros(len(self.site_indices), bool)
        for kind in region_kinds:
            mask[list(self.host.regions.get(kind, ()))] = True
        return mask

    def per_step(self, values: np.ndarray) -> float:
        """Return the sum of the values, averaged over the steps."""
        return float(values.sum()) / self.steps

    @cached_property
    def summary(self) -> StepSummary:
        return StepSummary(
            self.host.steps,
            self._wall_us(self.gpu_us, self.issue_us + self.pause_us),
            self.per_step(self.gpu_us) + self._copy_us / self.steps,
            self._copy_us / self.steps,
            self.per_step(self.issue_us + self.pause_us),
            self._ignored_pause_us,
            self._includes_start_up,
        )

    def saving_us(
        self, gpu: Factor = 1, issue: Factor = 1, pause: Factor = 1, added_host_us: Factor = 0
    ) -> float:
        """Estimate the wall time that one step saves if its times are multiplied by the factors."""
        host_us = self.issue_us * issue + self.pause_us * pause + added_host_us
        return self.summary.wall_us - self._wall_us(self.gpu_us * gpu, host_us)

    def _wall_us(self, gpu_us: np.ndarray, host_us: np.ndarray) -> float:
        gpu_by_segment = np.bincount(self._segments, gpu_us + self._copy_us / len(gpu_us))
        host_by_segment = np.bincount(self._segments, host_us)
        times = np.array([gpu_by_segment, host_by_segment])
        return self.per_step(np.linalg.norm(times, _OVERLAP_NORM, axis=0))


def _as_array(intervals: Iterable[Interval]) -> np.ndarray:
    """Return the intervals as rows of a start and a duration, without any that are impossible."""
    rows = np.array(list(intervals), float).reshape(-1, 2)
    starts, durations = rows.T
    is_valid = (
        (np.abs(starts) < MAX_TIMESTAMP_US) & (durations >= 0) & (durations < MAX_DURATION_US)
    )
    return np.asarray(rows[is_valid])


def _added_busy_time(starts: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """Return the part of each interval that no interval with an earlier start covers."""
    order = np.argsort(starts, kind="stable")
    offsets = starts[order] - starts[order[:1]]  # Timestamps can be too large to add to precisely.
    ends = offsets + durations[order]
    covered_until = np.append(0, np.maximum.accumulate(ends)[:-1])
    added = np.zeros(len(starts))
    added[order] = np.maximum(ends - np.maximum(offsets, covered_until), 0)
    return added


def _time_before_each(intervals: list[Interval], times: np.ndarray) -> np.ndarray:
    """Sum the intervals that start between each of the sorted times and the time before it."""
    if not len(rows := _as_array(intervals)):
        return np.zeros(len(times))
    next_indices = np.searchsorted(times, rows[:, 0], side="right")
    durations = _added_busy_time(rows[:, 0], rows[:, 1])
    return np.bincount(next_indices, durations, len(times) + 1)[:-1]
