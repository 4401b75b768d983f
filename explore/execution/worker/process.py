"""The app's handle on one worker process: sending it requests, and noticing a crash or hang."""

import os
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, cast

from gridstride.explore.execution.worker.messages import (
    REPLIES,
    DeviceKind,
    OnStep,
    Reply,
    Step,
    WorkerRequest,
)
from gridstride.explore.execution.worker.starting import start_worker
from gridstride.kernels.errors import DeviceError

_POLL_SECONDS = 0.05
# The time limit until the worker announces a step. Imports from a network disk can be this slow.
_FIRST_STEP_SECONDS = 180.0
_CANCEL_GRACE_SECONDS = 0.6  # Letting a short batch finish is faster than starting a new worker.
_OUTSIDE_SIGNALS = (signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGHUP)


class CancelledError(Exception):
    """The user cancelled the job."""


class WorkerLostError(DeviceError):
    """The worker faulted, hung or was killed. The next request gets a fresh one."""


class WorkerKilledError(WorkerLostError):
    """A person, a batch system or the out-of-memory killer ended the worker, not its kernel."""


class Worker:
    """A running worker process, which answers one request at a time."""

    def __init__(self, kind: DeviceKind, import_ahead: Sequence[str] = ()) -> None:
        self._process, self._log = start_worker(kind, import_ahead)
        self._requests: SimpleQueue[bytes] = SimpleQueue()
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=self._relay_messages, daemon=True).start()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: WorkerRequest, cancelled: threading.Event, on_step: OnStep) -> Reply:
        """Send a request and wait for its reply, calling `on_step` for each step on the way.

        Raises WorkerLostError if the worker dies or a step times out, and CancelledError soon after
        `cancelled` is set.
        """
        self._requests.put(request.model_dump_json().encode() + b"\n")
        step_started = last_uncancelled = time.monotonic()
        limit = _FIRST_STEP_SECONDS
        while True:
            with suppress(Empty):
                line = self._replies.get(timeout=_POLL_SECONDS)
                if not line.endswith(b"\n"):
                    raise self._cause_of_death()
                reply = REPLIES.validate_json(line)
                if not isinstance(reply, Step):
                    return reply
                step_started = time.monotonic()
                limit = reply.seconds
                on_step(reply)
            now = time.monotonic()
            if not cancelled.is_set():
                last_uncancelled = now
            elif now - last_uncancelled > _CANCEL_GRACE_SECONDS:
                raise CancelledError
            if now - step_started > limit:
                raise WorkerLostError(
                    f"The launch was stopped because it was still running after {limit:.0f} s, "
                    "which is the time limit. Look for a loop that never ends. If the kernel is "
                    "just slow, raise the time limit, or give the kernel more threads or less work."
                )

    def stop(self) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)  # This also ends its compilers.
        self._process.kill()
        self._process.wait()
        self._requests.put(b"")
        self._log.close()

    def _relay_messages(self) -> None:
        """Write each request to the worker, and queue its replies. An empty line means the end.

        This runs on its own thread, because a hung worker blocks both writes and reads.
        """
        stdin = cast(IO[bytes], self._process.stdin)
        stdout = cast(IO[bytes], self._process.stdout)
        with suppress(OSError), stdin, stdout:
            while request := self._requests.get():
                stdin.write(request)
                stdin.flush()
                while (line := stdout.readline()).startswith(b'{"kind":"step"'):
                    self._replies.put(line)
                self._replies.put(line)
        self._replies.put(b"")

    def _cause_of_death(self) -> WorkerLostError:
        """Wait for the worker to exit, and return the error that explains why it did."""
        status = self._process.wait()
        if status < 0:
            name = signal.Signals(-status).name
            hint = ". Either someone killed it or memory ran out" if name == "SIGKILL" else ""
            error = WorkerKilledError if -status in _OUTSIDE_SIGNALS else WorkerLostError
            return error(f"The worker process was ended by {name}{hint}. Launch again.")
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return WorkerLostError(
            f"The worker process exited with status {status} ({last_line[:300]}). Launch again."
        )
