"""Running functions in forked copies of this process, which need not be able to pickle them.

Whatever a function changes or prints stays in its copy, and a crash ends only that copy. A forked
process cannot use CUDA, so this suits only work such as compiling.
"""

import faulthandler
import gc
import os
import pickle
import selectors
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import IO, Any, NoReturn, TypeVar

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
    running: dict[int, _Fork] = {}
    cores = cpu_spec().cores
    with selectors.DefaultSelector() as selector:
        try:
            while len(results) < len(functions):
                for index in range(len(results) + len(running), len(functions)):
                    if len(running) >= cores:
                        break
                    running[index] = _Fork(functions[index], time_limit)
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


class _Fork:
    """A child process that calls one function, and sends its outcome through a pipe."""

    def __init__(self, function: Callable[[], object], time_limit: int) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._received = bytearray()
        self.pipe, child_end = os.pipe()
        with warnings.catch_warnings():
            # Python and JAX warn that a child may deadlock. The time limit would end such a child.
            warnings.simplefilter("ignore")
            self._pid = os.fork()
        if not self._pid:
            _run_child(function, time_limit, child_end, self._output)
        os.close(child_end)

    def receive(self) -> bool:
        """Read what the child has sent so far. Return False if it has ended."""
        chunk = os.read(self.pipe, _READ_BYTES)
        self._received += chunk
        return bool(chunk)

    def result(self) -> Any:
        """Return the ended child's result or a Crash, or raise its exception."""
        _, status = os.waitpid(self._pid, 0)
        self._pid = 0
        if exit_code := os.waitstatus_to_exitcode(status):
            self._output.seek(0)
            return Crash(exit_code == -signal.SIGALRM, self._output.read().decode(errors="replace"))
        value, error = pickle.loads(self._received)
        if error:
            raise error
        return value

    def close(self) -> None:
        if self._pid:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
        os.close(self.pipe)
        self._output.close()


def _run_child(
    function: Callable[[], object], time_limit: int, pipe: int, output: IO[bytes]
) -> NoReturn:
    """Call the function and exit, without running the parent's exit handlers or finalizers."""
    exit_code = 1
    try:
        gc.freeze()
        faulthandler.disable()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(time_limit)
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
        # The parent's streams are kept alive, because closing one would flush its buffer again.
        _parent_streams = (sys.stdout, sys.stderr)
        sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)
        outcome: tuple[object, Exception | None]
        try:
            outcome = (function(), None)
        except Exception as error:
            outcome = (None, error)
        with os.fdopen(pipe, "wb") as stream:
            pickle.dump(outcome, stream)
        exit_code = 0
    finally:
        os._exit(exit_code)
