"""Turning the results so far into a run, and passing it to whoever shows or saves it."""

import math
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.messages import BatchReply, DeviceInfo
from gridstride.explore.request.axes import LAUNCH_AXIS
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import used_kernel_hashes
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.explore.search.results import TrialResults
from gridstride.explore.search.trials import TrialTable
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.targets.target import TargetCall
from gridstride.kernels.verify.coverage import Coverage

_UPDATE_SECONDS = 0.1  # No page refreshes more often than this.


class Listeners(NamedTuple):
    """Callbacks for a run in progress. Every finished point reaches one of them at once.

    `on_update` gets the whole run so far, and `on_points` gets only the points that are new.
    """

    on_update: Callable[[Run], None] = lambda run: None
    on_points: Callable[[Sequence[Point]], None] = lambda points: None


class RunRecorder:
    """Holds the trials and results of one request, and reports them as they grow."""

    def __init__(
        self, request: Request, device: DeviceInfo, progress: Progress, listeners: Listeners
    ) -> None:
        self._device = device
        self._progress = progress
        self._listeners = listeners
        self._started = datetime.now(UTC)
        self._clock = time.perf_counter()
        self.request = request
        self.table = TrialTable(request, device)
        self.results = TrialResults(self.table, request.mix.weights)
        self.remarks: list[str] = []
        self.tries_everything = True
        self.calls_done: list[int] = []  # A single launch lists its finished calls here.
        self.update_seconds = 0.0  # This is how long the last update took.
        self._updated_at = 0.0
        self._has_reported_points = False
        self._outputs: dict[str, list[float]] = {}
        self._coverage: dict[str, Coverage] = {}
        self._disturbances: dict[str, None] = {}

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._clock

    def count_from(self, started: float) -> None:
        """Count the run's time from this earlier `time.perf_counter()` reading."""
        self._clock = started

    def record_batch_details(self, timed: BatchReply, with_disturbances: bool) -> None:
        """Record a batch's output values, coverage, notes and, if asked, its disturbances."""
        self._outputs |= timed.outputs
        self._coverage |= timed.coverage
        self.remarks += [note for note in timed.notes if note not in self.remarks]
        if with_disturbances:
            self._disturbances |= dict.fromkeys(timed.disturbances)

    def is_update_due(self, min_seconds: float = 0) -> bool:
        """Return whether enough time has passed to report the whole run again.

        A run takes longer to report as it grows, so it is reported less and less often.
        """
        return time.perf_counter() - self._updated_at > max(10 * self.update_seconds, min_seconds)

    def report(self, trials: Sequence[int]) -> None:
        """Pass on the points that these trials have finished, or the whole run if that is due."""
        finished = [config for trial in trials for config in self.results.complete_trial(trial)]
        if self.is_update_due(_UPDATE_SECONDS) or (finished and not self._has_reported_points):
            self.update(finished=False)
        elif finished:
            self._listeners.on_points([*filter(None, map(self.results.point, finished))])
        self._has_reported_points |= bool(finished)

    def update(self, finished: bool) -> LaunchRun | SweepRun:
        """Build the run as it stands, pass it to the listeners, and return it."""
        started = time.perf_counter()
        run = self._snapshot(finished)
        self._listeners.on_update(run)
        self._progress.partial_result = run if run.evaluated else None
        self._updated_at = time.perf_counter()
        self.update_seconds = self._updated_at - started
        return run

    def _snapshot(self, finished: bool) -> LaunchRun | SweepRun:
        """Build a run from the results so far."""
        request = self.request
        table = self.table
        only = None
        if request.goal == "launch" and not finished:
            # An unfinished launch becomes a run of only its finished calls.
            only = sorted(self.calls_done)
            done = (request.mix.calls[number] for number in only)
            calls = [TargetCall(call.index, call.target, call.repeats) for call in done]
            request = request.model_copy(
                update={"mix": Mix.of_target(request.target.with_calls(calls))}
            )
        points = self.results.points(only)
        references = self.results.references()
        whole_space = math.prod(map(len, request.axes.values()))
        all_points = [*points, *references.values()]
        fields: dict[str, Any] = {
            "request": request,
            "device": self._device,
            "kernel_hashes": used_kernel_hashes(request, self._device.spec, all_points),
            "started": self._started,
            "seconds": self.seconds,
            "finished": finished,
            "workload_axes": request.workload_axes,
            "configurations": len(table.configurations) if self.tries_everything else whole_space,
            "remarks": self.remarks,
            "outputs": self._outputs,
            "coverage": self._coverage,
            "disturbances": list(self._disturbances),
            "points": points,
        }
        if request.goal == "launch":
            return LaunchRun(**fields, axes=[LAUNCH_AXIS], chosen=table.chosen)
        axes = list(request.axes)
        return SweepRun(**fields, axes=axes, references=references, upstream=table.upstream)
