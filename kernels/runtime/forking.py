"""Running functions in forked copies of this process, which need not be able to pickle them.

Whatever a function changes or prints stays in its copy, and a crash ends only that copy. A forked
process cannot use CUDA, so this suits only work such as compiling.
"""

import faulthandler
import gc
import os
import pickle
import select
import selectors
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from gridstride.kernels.runtime.cpu.detection import cpu_spec

Result = TypeVar("Result")

_READ_BYTES = 2**16


@dataclass(frozen=True)
class Crash:
    """The result of a function whose process died, or was ended at the time limit."""

    timed_out: bool
    output: str  # This is everything that the process printed.


def run_in_forks(
    functions: Sequence[Callable[[], Result]],
    time_limit: int,
    on_progress: Callable[[float], object] = lambda fraction: None,
) -> list[Result | Crash]:
    """Call each function in a process of its own, one for each core at a time.

    Results and exceptions must be picklable. The first exception is raised here. `time_limit` is
    in seconds, for each function.
    """
    results: dict[int, Result | Crash] = {}
    running: dict[int, _FunctionFork] = {}
    cores = cpu_spec().cores
    with selectors.DefaultSelector() as selector:
        try:
            while len(results) < len(functions):
                for index in range(len(results) + len(running), len(functions)):
                    if len(running) >= cores:
                        break
                    running[index] = _FunctionFork(functions[index], time_limit)
                    selector.register(running[index].pipe, selectors.EVENT_READ, index)
                for ready, _ in selector.select():
                    if running[ready.data].receive():
                        continue
                    selector.unregister(ready.fileobj)
                    with closing(running.pop(ready.data)) as finished:
                        results[ready.data] = finished.result()
                    on_progress(len(results) / len(functions))
        finally:
            for fork in running.values():
                fork.close()
    return [results[index] for index in range(len(functions))]


class Fork:
    """A forked child process that sends bytes to this process through a pipe.

    The child calls `main` with the pipe's descriptor. It then exits without running this process's
    exit handlers or finalizers. Its exit code is 1 if `main` raised an exception.
    """

    def __init__(self, main: Callable[[int], object]) -> None:
        self.received = bytearray()
        self.pipe, child_end = os.pipe()
        with warnings.catch_warnings():
            # Python and JAX warn that a child may deadlock. A time limit would end such a child.
            warnings.simplefilter("ignore")
            self._pid = os.fork()
        if not self._pid:
            try:
                main(child_end)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(child_end)

    def receive(self) -> bool:
        """Add what the child has sent so far to `received`. Return False if it has finished."""
        chunk = os.read(self.pipe, _READ_BYTES)
        self.received += chunk
        return bool(chunk)

    def receive_all(self, seconds: float, max_bytes: int) -> bytes:
        """Return all that the child sends, or nothing if it takes too long or sends too much."""
        deadline = time.monotonic() + seconds
        while len(self.received) <= max_bytes:
            if not select.select([self.pipe], [], [], max(deadline - time.monotonic(), 0))[0]:
                break
            if not self.receive():
                return bytes(self.received)
        return b""

    def wait(self) -> int:
        """Wait for the child to end. Return its exit code, or minus the signal that ended it."""
        _, status = os.waitpid(self._pid, 0)
        self._pid = 0
        return os.waitstatus_to_exitcode(status)

    def close(self) -> None:
        """Kill the child if it is still running, and close the pipe."""
        if self._pid:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._pid, signal.SIGKILL)
                self.wait()
        os.close(self.pipe)


class _FunctionFork(Fork):
    """A child process that calls a trusted function, and sends back its pickled outcome."""

    def __init__(self, function: Callable[[], object], time_limit: int) -> None:
        self._function = function
        self._time_limit = time_limit
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        # The child must keep these alive, because closing one would flush its buffer again.
        self._parent_streams = (sys.stdout, sys.stderr)
        super().__init__(self._run_child)

    def result(self) -> Any:
        """Return the ended child's result or a Crash, or raise its exception."""
        if exit_code := self.wait():
            self._output.seek(0)
            return Crash(exit_code == -signal.SIGALRM, self._output.read().decode(errors="replace"))
        value, error = pickle.loads(self.received)
        if error:
            raise error
        return value

    def close(self) -> None:
        super().close()
        self._output.close()

    def _run_child(self, pipe: int) -> None:
        gc.freeze()
        faulthandler.disable()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(self._time_limit)
        for descriptor in (1, 2):
            os.dup2(self._output.fileno(), descriptor)
        sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)

        outcome: tuple[object, Exception | None]
        try:
            outcome = (self._function(), None)
        except Exception as error:
            outcome = (None, error)
        with os.fdopen(pipe, "wb") as stream:
            pickle.dump(outcome, stream)
