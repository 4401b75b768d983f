"""The results of a run's trials so far, and the points that they add up to.

A trial is one way of launching one call, and is identified by its index in the `TrialTable`. A
configuration has one trial for each call of the workload, and its point is their weighted sum.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from gridstride.explore.execution.point import Point, sum_points
from gridstride.explore.request.axes import format_config
from gridstride.explore.runs.records.sweep_run import START
from gridstride.explore.search.trials import Configuration, TrialTable
from gridstride.kernels.runtime.statistics import Interval, median_interval


class TrialResults:
    """The latest result of each trial, from which each configuration's point is computed."""

    def __init__(self, table: TrialTable, weights: Sequence[float]) -> None:
        self._table = table
        self._weights = weights
        self._results = {
            number: Point({}, "illegal", trial.refusal)
            for number, trial in enumerate(table.trials)
            if trial.refusal
        }
        self._closed_trials = set(self._results)
        self._latest_copy_by_call: dict[int, Interval] = {}
        self._pending_trials: dict[Configuration, set[int]] = {}
        self._configs_by_trial: dict[int, list[Configuration]] = {}
        self._point_cache: dict[Configuration, Point | None] = {}
        self.track(table.references.values())
        # References are not among the run's points, so `complete_trial` must never return them.
        self._pending_trials.clear()
        self.track(table.configurations)

    def track(self, configurations: Iterable[Configuration]) -> None:
        """Start tracking these configurations, so that their trials' results reach them."""
        for config in configurations:
            pending = {trial for trial in config.trials if trial not in self._results}
            self._pending_trials[config] = pending
            for trial in config.trials:
                self._configs_by_trial.setdefault(trial, []).append(config)

    def clear_point_cache(self) -> None:
        """Clear the cached points, so that they are computed again from the trials' results."""
        self._point_cache.clear()

    def can_time(self, trial: int) -> bool:
        """Return whether a trial is worth timing: it has not failed and has no final result."""
        return trial not in self._closed_trials

    def sample_count(self, trial: int) -> int:
        """Return how many timing samples a trial has."""
        return len(self._results[trial].samples_us) if trial in self._results else 0

    def record(self, trial: int, point: Point, fresh: bool, is_final: bool = False) -> None:
        """Record a trial's result, adding its samples to any earlier ones.

        If `fresh` is true, the samples replace the earlier ones. Those were used to select the
        trial as a finalist, so keeping them would bias its latency.
        """
        if is_final or not point.latency_us:
            self._closed_trials.add(trial)
        elif not fresh and trial in self._results:
            samples = (*self._results[trial].samples_us, *point.samples_us)
            latency = median_interval(samples, point.tick_us)
            point = replace(point, latency_us=latency, samples_us=samples)
        for config in self._configs_by_trial.get(trial, ()):
            self._point_cache.pop(config, None)
        if point.copy:
            self._latest_copy_by_call[self._table.trials[trial].call] = point.copy
            self.clear_point_cache()
        self._results[trial] = replace(point, finalist=True) if fresh else point

    def complete_trial(self, trial: int) -> list[Configuration]:
        """Mark a recorded trial as done, and return the configurations that it completes.

        A configuration is complete when all its trials are done, or as soon as one has failed.
        Each configuration is returned only once.
        """
        finished = []
        for config in self._configs_by_trial.get(trial, ()):
            pending = self._pending_trials.get(config, set())
            if trial not in pending:
                continue
            if self._results[trial].latency_us:
                pending.remove(trial)
            else:
                pending.clear()
            if not pending:
                finished.append(config)
        return finished

    def point(self, config: Configuration, only: Collection[int] | None = None) -> Point | None:
        """Return a configuration's point, or None until all its trials are done or one has failed.

        If `only` is given, the point covers just the calls with those indices.
        """
        if only is not None:
            return self._compute_point(config, only)
        if config not in self._point_cache:
            self._point_cache[config] = self._compute_point(config, None)
        return self._point_cache[config]

    def points(self, only: Collection[int] | None = None) -> list[Point]:
        """Return the point of every configuration that has one. `only` is as for `point`."""
        points = (self.point(config, only) for config in self._table.configurations)
        return [point for point in points if point]

    def references(self) -> dict[str, Point]:
        """Return the point of every reference configuration that has one, by name."""
        points = {name: self.point(config) for name, config in self._table.references.items()}
        return {name: point for name, point in points.items() if point}

    def _compute_point(self, config: Configuration, only: Collection[int] | None) -> Point | None:
        """Sum the results of a configuration's calls, or return None if some are still missing."""
        if config.illegal_reason:
            return Point(config.values, "illegal", config.illegal_reason)
        call_indices = range(len(config.trials)) if only is None else sorted(only)
        call_points = [
            self._call_point(config, index)
            for index in call_indices
            if config.trials[index] in self._results
        ]
        if len(call_points) == len(call_indices):
            calls = [config.calls[index] for index in call_indices]
            point = sum_points(call_points, calls, self._weights)
        else:
            failure = next((call for call in call_points if not call.latency_us), None)
            if not failure:
                return None
            point = Point({}, failure.status, failure.reason)

        start = self._table.references.get(START)
        fields: dict[str, Any] = {"is_start": bool(start and start.trials == config.trials)}
        if config.duplicate_of:
            # A duplicate does not store a second copy of the samples.
            fields |= {"alike": True, "samples_us": (), "calls": (), "sample_count": point.samples}
            if point.latency_us:
                original = format_config(config.duplicate_of.values)
                fields["reason"] = f"This configuration makes the same launch as {original}."
        return replace(point, values=config.values, **fields)

    def _call_point(self, config: Configuration, call_index: int) -> Point:
        """Return a configuration's result on one call, with its launch and a plain copy's time."""
        trial = config.trials[call_index]
        result = self._results[trial]
        copy = result.copy or self._latest_copy_by_call.get(self._table.trials[trial].call)
        return replace(result, launched=config.launched[call_index], copy=copy)
