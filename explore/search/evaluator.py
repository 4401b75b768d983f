"""The evaluator plans, checks and times the configurations that a strategy asks for.

A trial is one way of launching one call of the workload, and is identified by its index in the
`TrialTable`. The trials of one call are sent to the executor together, in batches.
"""

import math
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import NamedTuple

from gridstride.explore.execution.executor import Executor
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.messages import (
    MAX_UPCOMING,
    Batch,
    BatchReply,
    OnStep,
    ignore_step,
)
from gridstride.explore.request.axes import MAX_POINTS
from gridstride.explore.runs.records.ranking import Ranking, workload_latencies
from gridstride.explore.search.recorder import RunRecorder
from gridstride.explore.search.space import Config
from gridstride.explore.search.trials import Configuration
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.registers import record_reported_registers
from gridstride.kernels.planning.specs import require_gpu
from gridstride.kernels.runtime.cpu.detection import cpu_spec
from gridstride.kernels.runtime.sampling import MAX_ROUNDS, MIN_ROUNDS, SamplingOptions

FIRST_BATCH = 16
LARGEST_BATCH = 256
_BATCH_SECONDS = 0.2  # Batches are short, because other jobs and cancelling must wait for one.

FINALISTS = 16
# The final timing's limits for each call, by the request's goal. A sweep's finalists need less,
# because they have had a full set of samples already.
FINAL_SECONDS = {"sweep": 0.1, "best": 0.25}
FINAL_ROUNDS = {"sweep": 16, "best": 48}  # This applies on a GPU, whose samples vary little.
FINAL_CALLS = 8  # A mix with more calls than this shares the time of this many.
# The finalists share this many samples, because the pick matters less when many are tied.
_FINAL_SAMPLES = 400


class ProgressStage(NamedTuple):
    """A step of a search as the progress bar shows it, from one share of the bar to another."""

    text: str
    start: float
    end: float
    shows_counts: bool = True


class ConfigEvaluator:
    """Measures configurations in batches, and passes every result to the run's recorder."""

    def __init__(
        self,
        recorder: RunRecorder,
        executor: Executor,
        progress: Progress,
        known: Sequence[Point] = (),
        first_batch: int = FIRST_BATCH,
    ) -> None:
        """`known` holds points from an earlier call that was cut short."""
        self._recorder = recorder
        self._executor = executor
        self._progress = progress
        self._request = recorder.request
        self._table = recorder.table
        self._results = recorder.results
        self._known = {tuple(point.values.items()): point for point in known}
        self._batch_size = first_batch
        self._uncompiled: dict[int, None] = {}  # These trials are in the order in which they run.
        # Where configurations share a few compiles, there is one for each vector width.
        shares_compiles = not self._request.target.compiles_each_configuration
        widths = self._request.axes.get("vector_bytes", ()) if shares_compiles else ()
        self._to_compile_first = [
            self._request.choice_at({"vector_bytes": width}) for width in widths
        ]
        self.distinct: list[Configuration] = []  # This leaves out illegal ones and duplicates.

    @property
    def tried(self) -> int:
        """The number of configurations added so far."""
        return len(self._table.configurations)

    @property
    def remaining_capacity(self) -> int:
        """How many more configurations a run can hold."""
        return MAX_POINTS // len(self._table.calls) - self.tried

    @property
    def budget_used(self) -> float:
        """The share of the time budget that is spent, which is 0 if there is no budget."""
        return self._recorder.seconds / (self._request.budget or math.inf)

    @property
    def parallel_compiles(self) -> int:
        """How many configurations it takes to keep every core compiling."""
        return cpu_spec().cores if self._request.target.compiles_each_configuration else 1

    def show(self, stage: ProgressStage) -> None:
        """Update the progress bar. Raises CancelledError if the search has been cancelled."""
        self._progress.step(stage.start, stage.text)

    def add(
        self, configs: Sequence[Config], stage: ProgressStage | None = None
    ) -> list[Configuration]:
        """Plan these configurations. Illegal ones and duplicates get their points at once."""

        def show_share(share: float) -> None:
            if stage:
                self._progress.step(stage.start + share * (stage.end - stage.start), stage.text)

        added = self._table.add(configs, show_share)
        self._results.track(added)
        for config in added:
            if not config.is_distinct:
                continue
            self.distinct.append(config)
            if point := self._known.get(tuple(config.values.items())):
                self._results.record(config.trials[0], replace(point, finalist=False), fresh=False)
                self._results.complete_trial(config.trials[0])
        return added

    def deduplicate(self) -> None:
        """Choose again which configuration represents each group of duplicates."""
        self._table.deduplicate_configs()
        self.distinct = [config.duplicate_of or config for config in self.distinct]
        self._results.clear_point_cache()

    def point(self, config: Configuration) -> Point | None:
        """Return a configuration's result, or None if it has not been measured yet."""
        return self._results.point(config)

    def measured(self) -> dict[Configuration, Point]:
        """Return the result of every distinct configuration that has one."""
        return {config: point for config in self.distinct if (point := self.point(config))}

    def sample(self, configs: Sequence[Configuration], samples: int, stage: ProgressStage) -> None:
        """Bring each configuration up to this many samples, checking it first if it is new.

        The order is random, so that drift cannot look like a knob's effect. One group of
        configurations goes through all the calls before the next, so that points appear early.
        The groups double in size, which bounds how often each call's tensors are made again.
        """
        configs = random.sample(configs, len(configs))
        configs.sort(key=lambda config: self._table.trials[config.trials[0]].call)
        if self._request.target.compiles_each_configuration:
            firsts = (config.trials[0] for config in configs)
            self._uncompiled = dict.fromkeys(
                trial for trial in firsts if not self._results.sample_count(trial)
            )
        has_many_calls = bool(configs) and len(configs[0].trials) > 1
        first_group = 1 if has_many_calls else FIRST_BATCH
        done = 0
        while group := configs[done : 2 * done + first_group]:
            trials = {trial for config in group for trial in config.trials}
            wanted = {trial for trial in trials if self._results.sample_count(trial) < samples}
            for share_of_group, batch in self._batches(wanted):
                reached = done + share_of_group * len(group)
                finished = done if has_many_calls else int(reached)
                self._show_count(stage, reached, finished, len(configs))
                rounds = samples - min(map(self._results.sample_count, batch))
                self.time(
                    batch, SamplingOptions(self._request.sampling.cold, rounds=rounds), fresh=False
                )
                self._recorder.report(batch)
            done += len(group)

    def near_fastest(self, configs: Sequence[Configuration], margin: float) -> list[Configuration]:
        """Return those of `configs` that may be within `margin` of their fastest, fastest first."""
        points = self.measured()
        request = self._request
        ranking = Ranking(
            list(points.values()), request.workload_axes, request.mix.weights, request.objective
        )
        measured = list(points)
        candidates = set(configs)
        ranked = [index for index in ranking.groups.get((), []) if measured[index] in candidates]
        if not ranked:
            return []
        limit = ranking.slowdowns[ranked[0]].high * (1 + margin)
        return [measured[index] for index in ranked if ranking.slowdowns[index].low <= limit]

    def time_finalists(self, contenders: Sequence[Configuration]) -> None:
        """Time the leading configurations again, interleaved with the references.

        The new samples replace the earlier ones, which are biased because they selected the
        leaders.
        """
        finalists = [*contenders[:FINALISTS], *self._table.references.values()]
        trials = {trial for config in finalists for trial in config.trials}
        batches = self._by_call(trials | self._best_of_each_workload())
        seconds = FINAL_SECONDS[self._request.goal] * min(1, FINAL_CALLS / max(len(batches), 1))
        sampling = SamplingOptions(
            self._request.sampling.cold, seconds, precision=0.005, floor_us=0.08
        )
        for done, batch in enumerate(batches):
            self._progress.step(0.9 + 0.1 * done / len(batches), "Timing the finalists again")
            self.time(batch, sampling, fresh=True)
            self._recorder.report(batch)

    def time(
        self,
        numbers: Sequence[int],
        sampling: SamplingOptions,
        fresh: bool,
        on_step: OnStep = ignore_step,
    ) -> BatchReply:
        """Check and time these trials of one call. `fresh` samples replace any earlier ones."""
        request = self._request
        trials = [self._table.trials[number] for number in numbers]
        max_rounds = MAX_ROUNDS
        if fresh and request.device == "gpu" and request.goal in FINAL_ROUNDS:
            max_rounds = min(FINAL_ROUNDS[request.goal], _FINAL_SAMPLES // len(trials))
        batch = Batch(
            target=self._table.calls[trials[0].call],
            candidates=[trial.candidate for trial in trials],
            upcoming=self._upcoming_after(numbers),
            sampling=sampling,
            max_rounds=max_rounds,
            # A round of a few samples only decides which go on, and its copy would often be noisy.
            with_copy=fresh or (sampling.rounds or 0) >= MIN_ROUNDS,
            time_limit=request.time_limit,
        )
        try:
            timed = self._executor.time(batch, on_step)
        except InputError as error:  # This size does not fit in memory, but the others may.
            if not request.workload_axes:
                raise
            timed = BatchReply(points=[Point({}, "unavailable", str(error))] * len(trials))
        self._recorder.record_batch_details(timed, with_disturbances=batch.with_copy)
        for number, trial, point in zip(numbers, trials, timed.points, strict=True):
            self._results.record(number, point, fresh, timed.is_final)
            if trial.entry and point.registers:
                record_reported_registers(
                    trial.entry, require_gpu(self._executor.device.spec), point.registers
                )
        return timed

    def _show_count(self, stage: ProgressStage, reached: float, finished: int, total: int) -> None:
        """Move the progress bar to `reached` of `total`, and show how many are finished."""
        counts = (
            f": {finished:,} of {total:,} distinct configurations" if stage.shows_counts else ""
        )
        share = stage.start + reached / total * (stage.end - stage.start)
        self._progress.step(share, stage.text + counts)

    def _upcoming_after(self, numbers: Sequence[int]) -> list[KernelChoice]:
        """Return the configurations to compile in the background while this batch is timed."""
        for number in numbers:
            self._uncompiled.pop(number, None)
        later = (
            self._table.trials[number].candidate
            for number in islice(self._uncompiled, MAX_UPCOMING)
        )
        upcoming = [
            *self._to_compile_first,
            *(choice for choice in later if not isinstance(choice, str)),
        ]
        self._to_compile_first = []
        return upcoming

    def _best_of_each_workload(self) -> set[int]:
        """Return the trials of each workload's fastest configuration, which slowdowns refer to."""
        latencies = {
            config: workload_latencies(point)
            for config, point in self.measured().items()
            if point.latency_us
        }
        trials = set[int]()
        for case in range(len(self._request.mix.cases) if latencies else 0):
            best = min(latencies, key=lambda config: latencies[config][case].value)
            pairs = zip(best.trials, best.calls, strict=True)
            trials.update(trial for trial, call in pairs if call.case_index == case)
        return trials

    def _by_call(self, trials: Iterable[int]) -> list[list[int]]:
        """Group the trials that can still be timed by their call, each group in a random order."""

        def call_of(trial: int) -> int:
            return self._table.trials[trial].call

        wanted = [trial for trial in trials if self._results.can_time(trial)]
        random.shuffle(wanted)
        return [list(group) for _, group in groupby(sorted(wanted, key=call_of), call_of)]

    def _batches(self, trials: set[int]) -> Iterator[tuple[float, list[int]]]:
        """Split trials into batches, and yield each with the fraction of trials before it.

        The batch size doubles while batches finish quickly, and halves when one takes too long.
        """
        done = 0
        for waiting in self._by_call(trials):
            while batch := waiting[: self._batch_size]:
                waiting = waiting[len(batch) :]
                started = time.perf_counter()
                yield done / len(trials), batch
                done += len(batch)
                # Saving takes longer as points add up, and must stay a small part of the whole.
                longest = max(_BATCH_SECONDS, 10 * self._recorder.update_seconds)
                if time.perf_counter() - started > longest:
                    self._batch_size = max(len(batch) // 2, 1)
                elif len(batch) == self._batch_size:
                    self._batch_size = min(2 * self._batch_size, LARGEST_BATCH)
