"""The entry point for measuring: it answers a request with a run."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gridstride.explore.execution.executor import Executor, WorkerExecutor
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.process import CancelledError
from gridstride.explore.request.axes import starting_values
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.explore.search.bayesian import BayesianSearch
from gridstride.explore.search.caps import without_failing_caps
from gridstride.explore.search.evaluator import FIRST_BATCH, ConfigEvaluator
from gridstride.explore.search.exhaustive import ExhaustiveSearch
from gridstride.explore.search.launch import measure_launch
from gridstride.explore.search.pattern import SMALL_SPACE, PatternSearch
from gridstride.explore.search.racing import RacingSearch
from gridstride.explore.search.recorder import Listeners, RunRecorder
from gridstride.explore.search.space import Config, SearchSpace
from gridstride.explore.search.strategy import Strategy
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.planning.specs import DeviceSpec


class SearchOptions(NamedTuple):
    """What a caller in the same process can add to a request, which holds only plain data."""

    allows: Callable[[Mapping[str, Value]], bool] = lambda config: True
    known: Sequence[Point] = ()  # These points come from an earlier call that was interrupted.
    first_batch: int = FIRST_BATCH
    only: Sequence[Config] | None = None  # If given, these are tried instead of the whole space.


def measure(
    request: Request,
    progress: Progress | None = None,
    listeners: Listeners | None = None,
    executor: Executor | None = None,
    options: SearchOptions | None = None,
) -> LaunchRun | SweepRun:
    """Measure a launch, a sweep or a search, by default in the device's worker process.

    A cancelled sweep or search returns what it had measured, as an unfinished run.
    """
    progress = progress or Progress()
    options = options or SearchOptions()
    executor = executor or WorkerExecutor(request.device, progress.cancelled)
    request.check(executor.device.spec, options.only)
    started = time.perf_counter()
    request, remarks = without_failing_caps(request, executor)
    recorder = RunRecorder(request, executor.device, progress, listeners or Listeners())
    recorder.count_from(started)
    recorder.remarks += remarks
    evaluator = ConfigEvaluator(recorder, executor, progress, options.known, options.first_batch)
    if request.goal == "launch":
        return measure_launch(recorder, evaluator, progress)

    strategy = strategy_for(request, is_subset=options.only is not None)
    recorder.tries_everything = strategy.tries_everything
    space = _space_of(request, options, executor.device.spec, strategy)
    try:
        contenders = strategy(space, evaluator).search()
        if not request.workload_axes:
            evaluator.time_finalists(contenders)
    except CancelledError:
        if not evaluator.measured():
            raise
        return recorder.update(finished=False)
    return recorder.update(finished=True)


def strategy_for(request: Request, is_subset: bool = False) -> type[Strategy]:
    """Choose how to search. `is_subset` says that the configurations to try are already listed."""
    if request.goal == "sweep":
        return ExhaustiveSearch
    if is_subset:
        return RacingSearch
    if request.budget:
        return BayesianSearch
    # Each workload of a mix has its own best, so there is no single slope to follow.
    is_smooth = request.device == "gpu" and request.target.has_smooth_latency
    is_large = math.prod(map(len, request.axes.values())) > SMALL_SPACE
    return PatternSearch if is_smooth and is_large and len(request.mix.cases) == 1 else RacingSearch


def _space_of(
    request: Request, options: SearchOptions, device: DeviceSpec, strategy: type[Strategy]
) -> SearchSpace:
    """Build the search space from the request's axes and restrictions and the caller's options."""

    def allows(config: Mapping[str, Value]) -> bool:
        return options.allows(config) and request.allows(config)

    known = [point.values for point in options.known]
    if not strategy.tries_everything:
        start = starting_values(request.mix, request.choice, device)
        return SearchSpace(request.axes, allows, first=[start, *known])
    # Known points stay in a subset. Otherwise the final timing would launch a start that faulted.
    subset = None if options.only is None else [*options.only, *known]
    return SearchSpace(request.axes, allows, subset=subset)
