"""Compiling and simulating in the background, in warm subprocesses that can be killed.

Starting Python and loading the compiler takes about a second, which is too long to spend on every
edit. Two processes are therefore kept ready. When a newer edit kills one, the other takes over.
"""

import hashlib
import logging
import tempfile
import threading
import time
import traceback
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.runtime.subprocesses import Subprocess

T = TypeVar("T")

_READY_PROCESSES = 2
_KEEP_READY_SECONDS = 1800  # The processes are closed after this long without a task.
_PING_SECONDS = 5  # A subprocess would exit if it had no call for a while.
_WARM_UP_SECONDS = 60
# A task that is no longer wanted may run for this long, because ending it costs a process.
_GRACE_SECONDS = 0.7
_MAX_CACHED_TASKS = 96


@dataclass(frozen=True)
class Call(Generic[T]):
    """A call of a module-level function. The `repr` of its arguments must give their content.

    If the process is stopped at a limit, `stop_message` replaces the message about a compiler.
    """

    function: Callable[..., T]
    arguments: tuple[Any, ...]
    seconds: float
    stop_message: str = ""
    stamp: str = ""  # This stands for inputs that the arguments leave out, such as included files.

    @property
    def key(self) -> str:
        content = repr((self.function.__qualname__, self.arguments, self.stamp))
        return hashlib.sha256(content.encode(errors="replace")).hexdigest()


class _Process(Subprocess):
    """A subprocess with a temporary folder of its own, which is removed even if it is killed."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="gridstride-", ignore_cleanup_errors=True)
        super().__init__(TMPDIR=self._folder.name)

    def close(self) -> None:
        super().close()
        self._folder.cleanup()


class Task(Generic[T]):
    """A call that starts at once, and ends with a result, an error or a cancellation."""

    def __init__(self, call: Call[T], runner: "TaskRunner") -> None:
        self.key = call.key
        self._call = call
        self._runner = runner
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._process: _Process | None = None
        self._outcome: tuple[Any, str] = None, "It was stopped."
        self._ended = threading.Event()
        self.is_cancelled = False
        threading.Thread(target=self._run, daemon=True).start()

    def wait(self, seconds: float | None) -> bool:
        """Wait for up to this long, and return whether the task has ended."""
        return self._ended.wait(seconds)

    @property
    def has_failed(self) -> bool:
        return self._ended.is_set() and bool(self._outcome[1])

    def result(self) -> T:
        """Wait for the result. Raises InputError if the call failed or was cancelled."""
        self._ended.wait()
        value: T = self._outcome[0]
        if problem := self._outcome[1]:
            raise InputError(problem)
        return value

    def cancel(self) -> None:
        """End the task, unless it finishes within a moment of having started."""
        if not self._ended.is_set():
            timer = threading.Timer(self._started + _GRACE_SECONDS - time.monotonic(), self._kill)
            timer.daemon = True
            timer.start()

    def _kill(self) -> None:
        with self._lock:
            if not self._ended.is_set():
                self.is_cancelled = True
                if self._process:
                    self._process.kill()

    def _run(self) -> None:
        call = self._call
        process = None
        try:
            process = self._runner.take_process()
            with self._lock:
                self._process = process
            if not self.is_cancelled:
                arguments = call.function, call.arguments
                value, problem, details = process.call(_catching_errors, arguments, call.seconds)
                self._outcome = value, problem
                if details:
                    logging.getLogger(__name__).error("An analysis failed\n%s", details)
        except (InputError, DeviceError, OSError) as error:
            if not self.is_cancelled:
                self._outcome = None, call.stop_message or str(error)
        finally:
            with self._lock:
                if process:
                    self._runner.return_process(process, is_sound=not self.is_cancelled)
                self._ended.set()


def _catching_errors(
    function: Callable[..., Any], arguments: tuple[Any, ...]
) -> tuple[Any, str, str]:
    """Return a call's result, its error message, and the traceback of an internal error."""
    try:
        return function(*arguments), "", ""
    except (InputError, DeviceError, OSError) as error:
        return None, str(error), ""
    except Exception as error:
        problem = (
            f"gridstride hit an internal error ({error!r}). The details are in the terminal where "
            "gridstride was started."
        )
        return None, problem, traceback.format_exc()


class TaskRunner:
    """Runs tasks in a pool of subprocesses, and remembers recent results by their inputs.

    `warm_up` is called in each spare process, and again from time to time to keep it alive.
    """

    def __init__(self, warm_up: Callable[[], None]) -> None:
        self._warm_up = warm_up
        self._lock = threading.RLock()
        self._ready: list[_Process] = []  # The last was used most recently, and has warm caches.
        self._busy_count = 0
        self._last_used = 0.0
        self._keeper: threading.Thread | None = None
        self._tasks = OrderedDict[str, Task[Any]]()

    def cached(self, call: Call[T], retry_failure: bool = False) -> Task[T]:
        """Return the task that is making this call or has made it, or else start one."""
        key = call.key
        with self._lock:
            task = self._tasks.pop(key, None)
            if not task or task.is_cancelled or (retry_failure and task.has_failed):
                task = Task(call, self)
            self._tasks[key] = task
            if len(self._tasks) > _MAX_CACHED_TASKS:
                self._tasks.popitem(last=False)
            return task

    def take_process(self) -> _Process:
        with self._lock:
            self._last_used = time.monotonic()
            while self._ready and not self._ready[-1].is_reusable:
                self._ready.pop().close()
            process = self._ready.pop() if self._ready else _Process()
            self._busy_count += 1
            return process

    def return_process(self, process: _Process, is_sound: bool) -> None:
        with self._lock:
            self._busy_count -= 1
            self._ready.append(process)
            if not is_sound or not process.is_reusable:
                self._ready.pop().close()
            if len(self._ready) > _READY_PROCESSES:
                self._ready.pop(0).close()
            if not self._keeper or not self._keeper.is_alive():
                self._keeper = threading.Thread(target=self._keep_ready, daemon=True)
                self._keeper.start()

    def _keep_ready(self) -> None:
        """Keep the idle processes alive, and replace killed ones, until nobody is using them."""
        while time.monotonic() - self._last_used < _KEEP_READY_SECONDS:
            time.sleep(_PING_SECONDS)
            with self._lock:
                for process in list(self._ready):
                    if not self._ping(process):
                        self._ready.remove(process)
                needs_spare = len(self._ready) + self._busy_count < _READY_PROCESSES
            if needs_spare and self._ping(spare := _Process()):
                with self._lock:
                    self._ready.insert(0, spare)
        with self._lock:
            while self._ready:
                self._ready.pop().close()

    def _ping(self, process: _Process) -> bool:
        """Call `warm_up` in a process. If that fails, close the process and return False."""
        with suppress(InputError, DeviceError, OSError):
            process.call(self._warm_up, (), _WARM_UP_SECONDS)
            return True
        process.close()
        return False
