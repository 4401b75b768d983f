"""Run a sweep or search without a GPU, using recorded latencies and the cost model.

The search code is the same as on a real device. Only its executor is replaced, by one that launches
nothing.
"""

from collections.abc import Sequence
from contextlib import suppress

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.messages import (
    Batch,
    BatchReply,
    Candidate,
    DeviceInfo,
    OnStep,
    ignore_step,
)
from gridstride.explore.execution.worker.process import CancelledError
from gridstride.explore.model.calibration import Calibration
from gridstride.explore.model.estimate import RecordedResult, RecordingLookup, check_fits_in_memory
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import NativeRun
from gridstride.explore.runs.records.sweep_run import SweepRun, as_sweep
from gridstride.explore.search.measuring import SearchOptions, measure
from gridstride.explore.search.sizes import EstimateSearch
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.identity import launch_identity
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.sampling import MIN_ROUNDS, SamplingOptions
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.targets.target import Target


class RecordedLatencies:
    """An index of the single-call latencies in some runs, for looking up by plan.

    Two plans match if they make the same launches, whichever knob values led to them. Only GPU
    measurements with a cold L2 cache and enough samples are included.
    """

    def __init__(self, runs: Sequence[NativeRun]) -> None:
        # Both dicts are keyed by a call's `work`. The second is filled only when a call is first
        # looked up, because that needs a plan for each of the call's points.
        self._points_by_call: dict[object, list[tuple[Point, NativeRun, Target]]] = {}
        self._results_by_call: dict[object, dict[bytes, RecordedResult]] = {}
        # A launch run is sampled more carefully than a sweep, so its points take priority.
        launch_runs = [run for run in runs if isinstance(run, LaunchRun)]
        other_runs = [run for run in runs if not isinstance(run, LaunchRun)]
        for run in [*launch_runs, *other_runs]:
            if run.request.sampling.cold and not run.on_cpu and not run.workload_axes:
                self._add_run(run)

    def _add_run(self, run: NativeRun) -> None:
        """Index each of the run's per-call results that has enough samples."""
        calls = run.request.mix.calls
        for point in run.points:
            for call, call_point in zip(calls, point.by_call, strict=False):
                if call_point.launched and len(call_point.samples_us) >= MIN_ROUNDS:
                    entry = (call_point, run, call.target)
                    self._points_by_call.setdefault(call.target.work, []).append(entry)

    def lookup(self, plan: Plan) -> RecordedResult | None:
        """Return the recorded point that made the same launches as `plan`, with its run."""
        work = (plan.call.comparison_key,)
        if work not in self._points_by_call:
            return None
        if work not in self._results_by_call:
            results: dict[bytes, RecordedResult] = {}
            # The order is reversed so that the points with priority overwrite the others.
            for point, run, target in reversed(self._points_by_call[work]):
                with suppress(InputError):  # The kernel may have changed since the recording.
                    results[launch_identity(run.plan_on(target, point))] = point, run
            self._results_by_call[work] = results
        return self._results_by_call[work].get(launch_identity(plan))


class ReplayExecutor:
    """An executor that returns recorded samples where they exist, and estimates otherwise."""

    def __init__(self, calibration: Calibration, recorded: RecordingLookup) -> None:
        self._calibration = calibration
        self._recorded = recorded
        self.device = DeviceInfo(spec=calibration.gpu, identity="", versions={}, libraries=[])
        self.estimated_plans: list[Plan] = []
        self.last_recorded_run: NativeRun | None = None

    def time(self, batch: Batch, on_step: OnStep = ignore_step) -> BatchReply:
        """Return a recorded or estimated point for each configuration in the batch."""
        points = [self._look_up_or_estimate(batch.target, config) for config in batch.candidates]
        return BatchReply(points=points, is_final=True)

    def _look_up_or_estimate(self, target: Target, config: Candidate) -> Point:
        """Return one configuration's point. A string names a library, which has no estimate."""
        if isinstance(config, str):
            return Point({}, "unavailable", "The latency of a library call cannot be estimated.")
        plan = target.plan(config, self._calibration.gpu)
        if result := self._recorded(plan):
            point, self.last_recorded_run = result
            return Point(latency_us=point.latency_us, samples_us=point.samples_us, finalist=True)
        check_fits_in_memory(plan, self._calibration.gpu)
        latency = self._calibration.latency_us(plan)
        self.estimated_plans.append(plan)
        # The interval has no width, because all configurations share most of an estimate's error.
        return Point(latency_us=Interval(latency, latency, latency), finalist=True)


def replay_search(
    request: Request,
    calibration: Calibration,
    recorded: RecordingLookup,
    progress: Progress,
    options: SearchOptions | None = None,
) -> SweepRun:
    """Run a sweep or search on recorded and estimated latencies, with a cold L2 cache.

    The run's source is "recorded" only if every point was recorded, and otherwise "estimated".
    Raises CancelledError if the search is stopped before it finishes.
    """
    executor = ReplayExecutor(calibration, recorded)
    cold_request = request.model_copy(update={"sampling": SamplingOptions(cold=True)})
    run = as_sweep(measure(cold_request, progress, None, executor, options)).with_changes(
        seconds=0.0
    )
    if not run.finished:
        raise CancelledError
    recorded_run = executor.last_recorded_run
    if recorded_run and not executor.estimated_plans:
        return run.with_changes(
            source="recorded", device=recorded_run.device, started=recorded_run.started
        )
    return run.with_changes(
        source="estimated",
        started=None,
        error_band=calibration.error_band(executor.estimated_plans),
        carried_from=calibration.carried_from,
    )


def make_estimating_search(calibration: Calibration) -> EstimateSearch:
    """Return a function that runs a search on estimates alone, and ignores all recordings.

    A dispatch rule needs this, because it must not rank a recorded latency against an estimate.
    """
    return lambda request, progress, options: replay_search(
        request, calibration, lambda _: None, progress, options
    )
