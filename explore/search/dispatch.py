"""Fitting a dispatch rule, which picks a configuration from the size of the problem.

A search is run at each size. The sizes are then split into the fewest ranges in which one
configuration stays within `MARGIN` of each size's best. The rule is tested at sizes between the
fitted ones, and a size that fails the test is fitted too.
"""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from typing import Any

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.process import CancelledError
from gridstride.explore.formatting import format_setting
from gridstride.explore.request.axes import format_config
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.rule_run import (
    ConfigKey,
    RuleRun,
    SizeRange,
    best_latency,
    slowdown_among,
)
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.records.sweep_run import SweepRun, as_sweep
from gridstride.explore.search.recorder import Listeners
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.units import count_noun

# The configurations that a search is limited to, or None to search the whole space.
ConfigSubset = list[dict[str, Value]] | None
# A function that runs a search at one size, and tells the listeners what it measures.
MeasureAt = Callable[[int, ConfigSubset, Listeners], SweepRun]

MAX_RULE_SIZES = 64
# A latency is close to the best if it is slower by at most this fraction.
MARGIN = 0.03
# This wider margin applies when the two latencies' confidence intervals overlap.
_NOISY_MARGIN = 0.1
# The rule is fitted again at most this often, each time with the sizes that failed their test.
_MAX_REFITS = 3
# Searching fills this much of the progress bar, and comparing the winners fills the rest.
_SEARCH_PROGRESS = 0.7
# The wait between two reports of the whole run is this many times as long as a report takes.
_REPORT_WAIT_FACTOR = 20


def fit_dispatch_rule(
    sizes: Sequence[int],
    over: str,
    measure_at: MeasureAt,
    progress: Progress,
    listeners: Listeners | None = None,
    request: Request | None = None,
) -> RuleRun:
    """Search at each size, and fit a dispatch rule to the results.

    `over` is the name of the size. The listeners receive every point as it is measured, and the run
    so far however the search ends. Cancelling raises CancelledError. `request` is the request to
    store in the run, and defaults to that of the first search.
    """
    sizes = sorted(set(sizes))
    if not 2 <= len(sizes) <= MAX_RULE_SIZES or sizes[0] < 1:
        raise InputError(
            f"A dispatch rule needs from 2 to {MAX_RULE_SIZES} different sizes. Each size must be "
            "above 0."
        )
    recorder = _RuleRecorder(over, sizes, request, listeners or Listeners())
    try:
        rule = _fit_rule(sizes, _SizeMeasurements(over, measure_at, progress, recorder), recorder)
    except BaseException:
        recorder.report_unfinished()
        raise
    recorder.listeners.on_update(rule)
    return rule


def _fit_rule(
    sizes: list[int], measurements: "_SizeMeasurements", recorder: "_RuleRecorder"
) -> RuleRun:
    """Fit ranges to the sizes, test them between the sizes, and refit where a test fails."""
    fitted = sizes
    tested = _sizes_between(sizes)
    for refits_left in reversed(range(_MAX_REFITS + 1)):
        measurements.measure(fitted, tested)
        compared = measurements.compared
        ranges = _fewest_ranges(fitted, compared)
        points = [
            recorder.point_with_size(size, point)
            for size in sorted(compared)
            for point in compared[size].values()
        ]
        rule = recorder.build_run(
            points,
            ranges=ranges,
            tested=tested,
            added=len(fitted) - len(sizes),
            remarks=measurements.remarks(ranges),
        )
        failed = []
        for size in tested:
            picked = compared[size].get(rule.config_for(size))
            if not _is_close(picked, best_latency(compared[size])):
                failed.append(size)
        if not failed or not refits_left:
            break
        fitted = sorted([*fitted, *failed])
        if refits_left > 1:
            tested = _sizes_between(fitted)
        else:
            tested = [size for size in tested if size not in failed]
    return rule


class _RuleRecorder:
    """Gathers the points of all the searches into one run, and reports it as it grows."""

    _first_search: SweepRun  # The rule takes its device and source from the first search.

    def __init__(
        self, size_name: str, sizes: list[int], request: Request | None, listeners: Listeners
    ) -> None:
        self._size_name = size_name
        self._sizes = sizes
        self._request = request
        self.listeners = listeners
        self._started = datetime.now(UTC)
        # This holds the latest point of each pair of a size and a configuration.
        self._points: dict[ConfigKey, Point] = {}
        self._disturbances: dict[str, None] = {}
        self._next_report = -math.inf  # This is a `time.perf_counter()` reading.

    def listeners_at(self, size: int) -> Listeners:
        """Return the listeners that pass one size's search results to this recorder."""
        return Listeners(partial(self.add_run, size), partial(self._add_points, size))

    def add_run(self, size: int, run: Run) -> None:
        """Record the points and disturbances of one size's search, finished or not."""
        if not self._points:
            self._first_search = as_sweep(run)
        self._disturbances |= dict.fromkeys(run.disturbances)
        self._add_points(size, run.points)

    def _add_points(self, size: int, points: Iterable[Point]) -> None:
        """Record the points that were launched, and pass them on to the listeners."""
        latest = {}
        for point in points:
            if point.latency_us or point.status not in ("ok", "illegal"):
                sized_point = self.point_with_size(size, point)
                latest[tuple(sized_point.values.items())] = sized_point
        new_points = [point for key, point in latest.items() if key not in self._points]
        self._points |= latest
        if time.perf_counter() > self._next_report:
            self.report_unfinished()
        elif new_points:
            self.listeners.on_points(new_points)

    def report_unfinished(self) -> None:
        """Send the listeners an unfinished run that holds every point so far."""
        if not self._points:
            return
        started = time.perf_counter()
        self.listeners.on_update(self.build_run(list(self._points.values()), finished=False))
        # The whole run takes longer to save as it grows, so that is done ever less often.
        ended = time.perf_counter()
        self._next_report = ended + max(1, _REPORT_WAIT_FACTOR * (ended - started))

    def point_with_size(self, size: int, point: Point) -> Point:
        """Return a search's point as a rule stores it: with its size, without its launches."""
        return Point(
            {self._size_name: size, **point.values},
            point.status,
            point.reason,
            point.latency_us,
            point.samples_us,
            sample_count=0 if point.samples_us else point.samples,
            copy=point.copy,
            finalist=point.finalist,
        )

    def build_run(self, points: list[Point], **fields: Any) -> RuleRun:
        """Build a `RuleRun` from these points, the first search's details and `fields`."""
        first = self._first_search
        return RuleRun(
            request=self._request or first.request,
            device=first.device,
            kernel_hashes=first.kernel_hashes,
            source=first.source,
            error_band=first.error_band,
            carried_from=first.carried_from,
            started=first.started,
            seconds=max((datetime.now(UTC) - self._started).total_seconds(), 0),
            axes=[self._size_name, *first.axes],
            workload_axes=[self._size_name],
            configurations=len(points),
            disturbances=list(self._disturbances),
            sizes=self._sizes,
            points=points,
            **fields,
        )


class _SizeMeasurements:
    """The measurements that a rule is fitted to.

    Each size is searched separately. The configurations that did best at any size are then timed
    again at all sizes, and `compared` holds those results.
    """

    def __init__(
        self, size_name: str, measure_at: MeasureAt, progress: Progress, recorder: _RuleRecorder
    ) -> None:
        self._size_name = size_name
        self._measure_at = measure_at
        self._progress = progress
        self._recorder = recorder
        self._searched: dict[int, dict[ConfigKey, Point]] = {}
        self._requested: dict[int, set[ConfigKey]] = {}
        self._checked_at_odd_size: set[ConfigKey] = set()
        self._incorrect_at_size: dict[ConfigKey, int] = {}
        self.compared: dict[int, dict[ConfigKey, Point]] = {}

    def measure(self, fitted: Sequence[int], tested: Sequence[int]) -> None:
        """Search each new size, and then time the shortlisted configurations at every size."""
        sizes = sorted([*fitted, *tested])
        for index, size in enumerate(sizes):
            if size not in self._searched:
                share = _SEARCH_PROGRESS * index / len(sizes)
                self._progress.step(share, f"Searching at {self._format_size(size)}")
                self._searched[size] = self._correct_points_at(size, None)

        odd_size = fitted[0] | 1
        while True:
            shortlist = self._shortlist(fitted)
            self._check_at_odd_size(shortlist, odd_size)
            if not self._drop_incorrect():
                break

        for index, size in enumerate(sizes):
            requested = self._requested.setdefault(size, set())
            if missing := shortlist - requested:
                share = _SEARCH_PROGRESS + (1 - _SEARCH_PROGRESS) * index / len(sizes)
                self._progress.step(share, f"Comparing at {self._format_size(size)}")
                requested |= missing
                self.compared[size] = self._correct_points_at(size, list(map(dict, requested)))

    def remarks(self, ranges: Sequence[SizeRange]) -> list[str]:
        """Return a remark if any configuration gave incorrect output at an odd size."""
        for size_range in ranges:
            if size := self._incorrect_at_size.get(size_range.config_key):
                return [
                    (
                        "This rule is NOT safe for every size. At the extra test size "
                        f"{self._format_size(size)}, every configuration gave incorrect output. "
                        "Check how the kernel handles a partly filled last block. Until the "
                        "kernel is fixed, use the rule only at the sizes that were measured."
                    )
                ]
        if not self._incorrect_at_size:
            return []
        first_config, size = next(iter(self._incorrect_at_size.items()))
        rejected = count_noun(len(self._incorrect_at_size), "configuration")
        return [
            f"The rule leaves out {rejected} that gave incorrect output. For example, "
            f"{format_config(dict(first_config))} was incorrect at {self._format_size(size)}."
        ]

    def _format_size(self, size: int) -> str:
        return format_setting(self._size_name, size)

    def _shortlist(self, fitted: Sequence[int]) -> set[ConfigKey]:
        """Return each size's fastest configuration, and those that a rule would pick so far."""
        shortlist = {size_range.config_key for size_range in _fewest_ranges(fitted, self._searched)}
        for points in self._searched.values():
            best = best_latency(points)
            fastest = next(config for config, point in points.items() if point.latency_us is best)
            shortlist.add(fastest)
        return shortlist

    def _check_at_odd_size(self, configs: set[ConfigKey], odd_size: int) -> None:
        """Run each configuration once at an odd size, and note those whose output is incorrect.

        A rule is used at every size, and round sizes would hide a configuration that skips the
        elements of a partial last block.
        """
        unchecked = configs - self._checked_at_odd_size
        self._checked_at_odd_size |= configs
        if not unchecked:
            return
        with suppress(InputError):  # Some workloads are valid only at round sizes.
            run = self._measure_at(odd_size, list(map(dict, unchecked)), Listeners())
            if not run.finished:
                raise CancelledError
            for point in run.points:
                if point.status == "wrong":
                    self._incorrect_at_size[tuple(point.values.items())] = odd_size

    def _drop_incorrect(self) -> bool:
        """Drop the configurations that failed at an odd size, and return whether any were dropped.

        A size that would have no configuration left keeps all of them.
        """
        dropped_any = False
        for size, points in self._searched.items():
            correct = {
                config: point
                for config, point in points.items()
                if config not in self._incorrect_at_size
            }
            if 0 < len(correct) < len(points):
                self._searched[size] = correct
                dropped_any = True
        return dropped_any

    def _correct_points_at(self, size: int, only: ConfigSubset) -> dict[ConfigKey, Point]:
        """Run a search at one size, and return the points whose output was correct."""
        run = self._measure_at(size, only, self._recorder.listeners_at(size))
        self._recorder.add_run(size, run)
        if not run.finished:
            raise CancelledError
        correct = {tuple(point.values.items()): point for point in run.points if point.latency_us}
        if not correct:
            reason = run.points[0].reason if run.points else ""
            raise InputError(
                f"No configuration gave correct output at {self._format_size(size)}. {reason}"
            )
        return correct


def _sizes_between(sizes: Sequence[int]) -> list[int]:
    """Return a test size in each gap between neighbouring sizes, where there is room for one.

    It lies near the geometric mean of the two sizes, and is nearly as round as they are.
    """
    middles = []
    for low, high in pairwise(sizes):
        step = math.gcd(low, high)
        if high - low == step and step % 2 == 0:
            step //= 2
        middle = round(math.sqrt(low * high) / step) * step
        middle = min(max(middle, low + step), high - step)
        if low < middle < high:
            middles.append(middle)
    return middles


def _fewest_ranges(
    sizes: Sequence[int], points: Mapping[int, Mapping[ConfigKey, Point]]
) -> list[SizeRange]:
    """Split the sizes into as few ranges as possible, and pick each range's configuration.

    A range grows for as long as some configuration stays close to the best at all of its sizes.
    Among those configurations, the one with the smallest worst-case slowdown is picked.
    """
    groups: list[tuple[list[int], set[ConfigKey]]] = []
    for size in sizes:
        best = best_latency(points[size])
        close = {config for config, point in points[size].items() if _is_close(point, best)}
        group_sizes, group_configs = groups[-1] if groups else ([], set())
        if shared := group_configs & close:
            groups[-1] = ([*group_sizes, size], shared)
        else:
            groups.append(([size], close))

    def pick(range_sizes: list[int], configs: set[ConfigKey]) -> ConfigKey:
        def worst_slowdown(config: ConfigKey) -> float:
            return max(slowdown_among(points[size], config) for size in range_sizes)

        return min(configs, key=lambda config: (worst_slowdown(config), str(config)))

    return [
        SizeRange(last=range_sizes[-1], configuration=dict(pick(range_sizes, configs)))
        for range_sizes, configs in groups
    ]


def _is_close(point: Point | None, best: Interval) -> bool:
    """Return whether a point is correct and its latency is within the margin of the best."""
    if not point or not point.latency_us:
        return False
    margin = MARGIN if point.latency_us.differs_from(best) else _NOISY_MARGIN
    return point.latency_us.value <= best.value * (1 + margin)
