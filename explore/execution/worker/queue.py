"""The queue in which jobs take turns at a device's worker, one batch at a time."""

import importlib.util
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeVar

from gridstride.explore.execution.worker.lock import DeviceLock
from gridstride.explore.execution.worker.messages import (
    Batch,
    DeviceInfo,
    DeviceInfoRequest,
    DeviceKind,
    ErrorReply,
    OnStep,
    ProbeRequest,
    WorkerMessage,
    WorkerRequest,
    ignore_step,
)
from gridstride.explore.execution.worker.process import CancelledError, Worker, WorkerLostError
from gridstride.kernels.errors import DeviceError, InputError

R = TypeVar("R", bound=WorkerMessage)

_POLL_SECONDS = 0.02
# Up to this many jobs each get their full sampling time. More jobs share it, with wider intervals.
_FULL_TIME_JOBS = 2


class DeviceQueue:
    """Owns the worker of one device, and starts a new one whenever it has been lost."""

    def __init__(self, kind: DeviceKind) -> None:
        self.kind = kind
        self.worker: Worker | None = None
        self.lock = DeviceLock()
        self._spare: Worker | None = None
        self._info: DeviceInfo | None = None
        self._waiting: deque[threading.Event] = deque()  # A job is identified by its cancel flag.
        self._changed = threading.Condition()

    def info(self, cancelled: threading.Event | None = None) -> DeviceInfo:
        """Describe the device. Raises DeviceError with the reason if it cannot be used."""
        cancelled = cancelled or threading.Event()
        while not self._info:
            with self.turn(cancelled):
                self._ready_worker(cancelled)
        return self._info

    def ask(
        self,
        request: WorkerRequest,
        expected: type[R],
        cancelled: threading.Event,
        on_step: OnStep = ignore_step,
    ) -> R:
        """Wait for this job's turn, send the request, and return a reply of the expected type."""
        with self.turn(cancelled):
            worker = self._ready_worker(cancelled)
            time_share = _FULL_TIME_JOBS / len(self._waiting)
            if isinstance(request, Batch) and time_share < 1:
                sampling = replace(request.sampling, seconds=time_share * request.sampling.seconds)
                request = request.model_copy(update={"sampling": sampling})
            with self.lock.held(self.info().identity, cancelled), ExitStack() as afterwards:
                if isinstance(request, ProbeRequest):
                    # An illegal launch may break the CUDA context, so it gets its own worker.
                    worker = Worker(self.kind)
                    afterwards.callback(worker.stop)
                return _exchange(worker, request, expected, cancelled, on_step)

    @contextmanager
    def turn(self, cancelled: threading.Event) -> Iterator[None]:
        """Wait until this job is first in the queue, and stay first while the block runs."""
        try:
            with self._changed:
                self._waiting.append(cancelled)
                while self._waiting[0] is not cancelled and not cancelled.is_set():
                    self._changed.wait(5 * _POLL_SECONDS)
            if cancelled.is_set():
                raise CancelledError
            yield
        finally:
            with self._changed:
                self._waiting.remove(cancelled)
                self._changed.notify_all()

    def ahead_of(self, cancelled: threading.Event) -> int:
        """Count the jobs that are ahead of the one with this cancel flag."""
        with self._changed:
            jobs = list(self._waiting)
        return jobs.index(cancelled) if cancelled in jobs else 0

    def keep_spare(self) -> None:
        """Start a spare worker that imports PyTorch now, so that a replacement is ready at once."""
        with self._changed:
            if not self._spare and importlib.util.find_spec("torch"):
                modules = ["torch", "cupy"] if self.kind == "gpu" else ["torch"]
                self._spare = Worker(self.kind, modules)

    def replace_worker(self) -> None:
        """Stop the worker after the waiting jobs' turns. The next request starts a new one."""
        with self.turn(threading.Event()):
            self._drop_worker()

    def close(self) -> None:
        for worker in filter(None, (self.worker, self._spare)):
            worker.stop()
        self.worker = self._spare = None

    def _ready_worker(self, cancelled: threading.Event) -> Worker:
        """Return the running worker, after starting one if necessary."""
        if self.worker and self.worker.alive:
            return self.worker
        self._drop_worker()
        with self._changed:
            spare, self._spare = self._spare, None
        worker = self.worker = spare if spare and spare.alive else Worker(self.kind)
        try:
            self._info = _exchange(worker, DeviceInfoRequest(), DeviceInfo, cancelled, ignore_step)
        except DeviceError:
            self._drop_worker()
            raise
        return worker

    def _drop_worker(self) -> None:
        if self.worker:
            self.worker.stop()
        self.worker = None


def _exchange(
    worker: Worker,
    request: WorkerRequest,
    expected: type[R],
    cancelled: threading.Event,
    on_step: OnStep,
) -> R:
    """Ask a worker, and turn a refusal into an exception. A faulted worker is stopped."""
    try:
        reply = worker.ask(request, cancelled, on_step)
    except BaseException:  # The reply may still come, and would be taken for the next one.
        worker.stop()
        raise
    if isinstance(reply, ErrorReply):
        if reply.blame == "fault":
            worker.stop()
            raise WorkerLostError(f"{reply.reason} gridstride restarted its worker process.")
        if reply.blame == "input":
            raise InputError(reply.reason)
        raise DeviceError(reply.reason)
    return expected.model_validate(reply)


QUEUES: dict[DeviceKind, DeviceQueue] = {"gpu": DeviceQueue("gpu"), "cpu": DeviceQueue("cpu")}
