"""Tune a user's kernel without a GPU, using the simulator and the cost model.

The search code is the same as on a real device. Checking an output takes far longer than estimating
a latency, so a configuration is checked only if it would take the lead. The winner is therefore
always one that was checked, and one that is fast because it skips work cannot steer the search.
"""

import math
from collections.abc import Iterator
from contextlib import closing

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.messages import (
    Batch,
    BatchReply,
    DeviceInfo,
    OnStep,
    ignore_step,
)
from gridstride.explore.model.calibration import SimulationModel
from gridstride.explore.model.estimate import check_fits_in_memory
from gridstride.explore.model.simulation_pool import SimulationPool
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.recommendation import Recommendation, recommend
from gridstride.explore.runs.records.sweep_run import SweepRun, as_sweep
from gridstride.explore.search.measuring import measure
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.targets.simulating import NotCounted, SimulatedVerdict

_CHECKED = "The output was correct in the simulator."
_NOT_CHECKED = "The output was not checked."
# If this many checks reach no verdict, the others are unlikely to, and are not tried.
_MAX_INCONCLUSIVE_CHECKS = 4


class SimulatingExecutor:
    """An executor that estimates latencies. A point is a finalist if its output was correct."""

    def __init__(self, request: Request, model: SimulationModel, pool: SimulationPool) -> None:
        self._request = request
        self._model = model
        self._pool = pool
        self._start = self._identity(request.choice.knobs)
        self._verdicts: dict[object, SimulatedVerdict] = {}
        self._leader_us = math.inf
        self.device = DeviceInfo(spec=model.gpu, identity="", versions={}, libraries=[])

    def time(self, batch: Batch, on_step: OnStep = ignore_step) -> BatchReply:
        """Return an estimated point for each configuration in the batch."""
        configs = [choice.knobs for choice in batch.candidates if isinstance(choice, KernelChoice)]
        counts = self._pool.count(configs, [choice.knobs for choice in batch.upcoming])
        points: dict[int, Point] = {}
        latencies = {}
        for index, demands in enumerate(counts):
            if isinstance(demands, NotCounted):
                points[index] = Point({}, demands.status, demands.message)
            else:
                latencies[index] = self._model.latency_us(demands)
        for index in sorted(latencies, key=latencies.__getitem__):
            points[index] = self._checked_point(configs[index], latencies[index])
        return BatchReply(points=[points[index] for index in sorted(points)], is_final=True)

    def remarks(self, best: Recommendation | None) -> Iterator[str]:
        """Yield what the user should know about the checks that were made."""
        if not best:
            return
        verdict = self._verdicts.get(self._identity(best.choice.knobs))
        if verdict and verdict.status == "correct":
            yield f"The recommended configuration was checked. {verdict.message}"
        yield (
            "The simulator checked the output of the starting configuration, and of each one that "
            "took the lead during the search. The others may be incorrect."
        )
        if inconclusive := self._inconclusive():
            yield (
                "A configuration is recommended in place of the starting one only if its output "
                f"is correct, and some could not be checked. {inconclusive[0].message}"
            )

    def _checked_point(self, knobs: Knobs, latency_us: float) -> Point:
        """Make a configuration's point, checking its output if it is the start or would lead."""
        # The interval has no width, because the whole run has one error band.
        latency = Interval(latency_us, latency_us, latency_us)
        identity = self._identity(knobs)
        may_check = len(self._inconclusive()) < _MAX_INCONCLUSIVE_CHECKS
        would_lead = may_check and latency_us < self._leader_us
        if identity not in self._verdicts and (would_lead or identity == self._start):
            self._verdicts[identity] = self._pool.check(knobs)
        verdict = self._verdicts.get(identity)
        if not verdict:
            return Point(reason=_NOT_CHECKED, latency_us=latency)
        if verdict.status == "wrong":
            return Point({}, "wrong", verdict.message)
        if verdict.status == "unchecked":
            return Point(reason=verdict.message, latency_us=latency)
        if self._is_in_search_space(knobs):
            self._leader_us = min(self._leader_us, latency_us)
        return Point(reason=_CHECKED, latency_us=latency, finalist=True)

    def _is_in_search_space(self, knobs: Knobs) -> bool:
        """Return False for a trial that cannot win, such as the one that tests for a grid cap."""
        axes = self._request.axes
        return all(value in axes.get(name, [value]) for name, value in knobs.items())

    def _inconclusive(self) -> list[SimulatedVerdict]:
        return [verdict for verdict in self._verdicts.values() if verdict.status == "unchecked"]

    def _identity(self, knobs: Knobs) -> object:
        return self._request.target.variant(KernelChoice(knobs=knobs), self._model.gpu).identity


def simulated_search(
    request: Request, model: SimulationModel, progress: Progress, is_isolated: bool = False
) -> SweepRun:
    """Run a sweep or search of a user's kernel on estimated latencies, with a cold L2 cache.

    A search that is cancelled returns what it had estimated, as an unfinished run. With
    `is_isolated`, all simulations run in subprocesses.
    """
    check_fits_in_memory(request.target.plan(request.choice, model.gpu), model.gpu)
    cold_request = request.model_copy(update={"sampling": SamplingOptions(cold=True)})
    with closing(SimulationPool(request.target, model.gpu, is_isolated)) as pool:
        executor = SimulatingExecutor(request, model, pool)
        run = as_sweep(measure(cold_request, progress, None, executor))
    run = run.with_changes(
        source="estimated",
        started=None,
        error_band=model.error_band,
        carried_from=model.carried_from,
    )
    return run.with_changes(remarks=[*run.remarks, *executor.remarks(recommend(run))])
