"""Executors take a batch of configurations, check their outputs and time the correct ones."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.lock import DeviceLock
from gridstride.explore.execution.worker.messages import (
    Batch,
    BatchReply,
    CaptureReply,
    CaptureRequest,
    DeviceInfo,
    DeviceKind,
    OnStep,
    Step,
    TraceReply,
    TraceRequest,
    ignore_step,
)
from gridstride.explore.execution.worker.process import WorkerKilledError, WorkerLostError
from gridstride.explore.execution.worker.queue import QUEUES
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.runtime.timeline import Timeline
from gridstride.kernels.targets.graph.survey import GraphSurvey
from gridstride.kernels.targets.target import Target
from gridstride.kernels.workload import Workload

T = TypeVar("T")

_NO_STEP = Step(doing="Checking", seconds=0)


class Executor(Protocol):
    """Anything that can measure a batch: a worker, a local device, a recording or a model."""

    device: DeviceInfo

    def time(self, batch: Batch, on_step: OnStep = ignore_step) -> BatchReply: ...


class LocalExecutor:
    """Measures in the caller's own process, taking turns with other gridstride processes."""

    def __init__(self, bench: Executor) -> None:
        self._bench = bench
        self._lock = DeviceLock()
        self.device = bench.device

    def time(self, batch: Batch, on_step: OnStep = ignore_step) -> BatchReply:
        with self._lock.held(self.device.identity, threading.Event()):
            return self._bench.time(batch, on_step)


class WorkerExecutor:
    """Measures in the worker process, so that a crash or a hang fails only one configuration.

    If the worker is killed from outside, the step that it was running is tried once more.
    """

    def __init__(self, kind: DeviceKind, cancelled: threading.Event | None = None) -> None:
        self._queue = QUEUES[kind]
        self._cancelled = cancelled or threading.Event()
        self.device = _retry_if_killed(lambda: self._queue.info(self._cancelled))

    def survey(self, target: Target) -> GraphSurvey:
        """Capture a call as a CUDA graph, and return the kernels that it launches."""
        request = CaptureRequest(target=target)
        return _retry_if_killed(
            lambda: self._queue.ask(request, CaptureReply, self._cancelled)
        ).survey

    def trace(self, workload: Workload, choice: KernelChoice, cold: bool) -> Timeline:
        """Launch a built-in kernel, and return when and on which SM its blocks ran."""
        request = TraceRequest(workload=workload, choice=choice, cold=cold)
        return _retry_if_killed(
            lambda: self._queue.ask(request, TraceReply, self._cancelled)
        ).timeline

    def time(self, batch: Batch, on_step: OnStep = ignore_step) -> BatchReply:
        """Measure a batch. Whenever the worker is lost, a new one goes on with what is left."""
        state = _BatchState(batch, on_step)
        while state.remaining:
            try:
                timed = self._queue.ask(
                    state.next_batch(), BatchReply, self._cancelled, state.follow
                )
            except WorkerLostError as error:
                state.recover_from(error)
            else:
                return state.result(timed)
        return state.result(BatchReply(points=[]))


class _BatchState:
    """Tracks a batch across workers, and attributes each crash to the candidate that was running.

    Candidates are known by their index in the original batch.
    """

    def __init__(self, batch: Batch, on_step: OnStep) -> None:
        self._batch = batch
        self._on_step = on_step
        self.remaining = list(range(len(batch.candidates)))
        self._decided: dict[int, Point] = {}
        self._crashed: list[int] = []
        self._step = _NO_STEP
        self._retried: set[tuple[str, int | None]] = set()

    def next_batch(self) -> Batch:
        """Return a batch of the candidates that have no result yet."""
        candidates = [self._batch.candidates[index] for index in self.remaining]
        return self._batch.model_copy(update={"candidates": candidates})

    def follow(self, step: Step) -> None:
        """Record the step that the worker announced, and pass it on with its original index."""
        for position, point in step.decided.items():
            self._decided[self.remaining[position]] = point
        index = None if step.candidate is None else self.remaining[step.candidate]
        self._step = step.model_copy(update={"candidate": index})
        self._on_step(self._step)

    def recover_from(self, error: WorkerLostError) -> None:
        """Decide what to blame for a lost worker. Raises if the target itself is at fault."""
        failed = Point({}, "failed", str(error))
        activity = self._step.doing
        index = self._step.candidate
        if isinstance(error, WorkerKilledError) and (activity, index) not in self._retried:
            self._retried.add((activity, index))
        elif activity == "Preparing":
            subject = self._batch.target.preparation.subject
            raise WorkerLostError(f"{subject} failed. {error}" if subject else error) from None
        elif index is not None:
            self._decided[index] = failed
            self._crashed.append(index)
            # The candidates that have not been checked go first, because they may crash too.
            position = self.remaining.index(index)
            self.remaining = self.remaining[position:] + self.remaining[:position]
        elif self._batch.compiles_ahead:
            # Compile them one at a time, so that the next crash points to a candidate.
            self._batch = self._batch.model_copy(update={"compiles_ahead": False})
        else:
            for undecided in self.remaining:
                self._decided.setdefault(undecided, failed)
        self.remaining = [index for index in self.remaining if index not in self._decided]
        self._step = _NO_STEP

    def result(self, last_reply: BatchReply) -> BatchReply:
        """Combine the last worker's reply with the earlier results, in the original order."""
        points = self._decided | dict(zip(self.remaining, last_reply.points, strict=True))
        ordered = [points[index] for index in sorted(points)]
        return last_reply.model_copy(update={"points": ordered, "lost": self._crashed})


def _retry_if_killed(ask: Callable[[], T]) -> T:
    with suppress(WorkerKilledError):
        return ask()
    return ask()
