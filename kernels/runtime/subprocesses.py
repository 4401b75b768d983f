"""Running one of our functions in a subprocess, because a compiler may crash or never finish.

The subprocess runs this module as a script, and exchanges pickled calls and results over its stdin
and stdout. It exits, killing the compilers that it started, if they use too much memory.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any, NoReturn, TypeVar, cast

from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.runtime import compile_memory

T = TypeVar("T")

_CRASHED = "The compiler crashed or ran out of memory on this source. Simplify the source."
_IDLE_SECONDS = 30  # A subprocess exits after this long without a call.
_MEMORY_POLL_SECONDS = 0.2
_REUSED_CALL_SECONDS = 200  # This is a little longer than the worker's own limit on a compile.
# These exit statuses tell the parent which memory limit was reached.
_PAST_MEMORY_LIMIT = {101: "NVRTC", 102: "nvcc"}
_MACHINE_OUT_OF_MEMORY = 103
_RECURSION_HINT = "Check the source for a template or a macro that expands without end"


class _KilledError(DeviceError):
    """The process was ended by a signal from outside, or because the machine was full."""


def is_compile_process() -> bool:
    """Return whether this process is one of those that this module starts."""
    main_module = getattr(sys.modules["__main__"], "__spec__", None)
    return getattr(main_module, "name", None) == __name__


class Subprocess:
    """A subprocess that runs one call at a time."""

    def __init__(self, **environment: str) -> None:
        self._limits_gb = compile_memory.memory_limits_gb()
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | environment,
        )
        self._idle_since = time.monotonic()

    @property
    def is_reusable(self) -> bool:
        """Whether the process is alive and well short of its idle timeout."""
        idle_seconds = time.monotonic() - self._idle_since
        return self._popen.poll() is None and idle_seconds < _IDLE_SECONDS / 2

    def call(self, function: Callable[..., T], arguments: tuple[Any, ...], seconds: float) -> T:
        """Run a function in the process, and return its result or raise its exception.

        Raises InputError, and kills the process, if the call takes longer than `seconds`.
        """
        started = time.monotonic()
        kill_timer = threading.Timer(seconds, self.kill)
        kill_timer.daemon = True
        kill_timer.start()
        try:
            return self._exchange(function, arguments)
        except DeviceError:
            if time.monotonic() - started < seconds:
                raise
            raise InputError(
                f"The compiler was stopped after {seconds} s. Unroll fewer loops, or simplify the "
                "source."
            ) from None
        finally:
            kill_timer.cancel()

    def _exchange(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        stdin = cast(IO[bytes], self._popen.stdin)
        stdout = cast(IO[bytes], self._popen.stdout)
        try:
            pickle.dump((function, arguments), stdin)
            stdin.flush()
            result: T | Exception = pickle.load(stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise self._exit_error() from None
        self._idle_since = time.monotonic()
        if isinstance(result, Exception):
            raise result
        return result

    def kill(self) -> None:
        """Kill the process and any compiler that it started."""
        if self._popen.poll() is None:
            # Stop it first, so that it cannot start another compiler or report a killed one.
            self._popen.send_signal(signal.SIGSTOP)
            _kill_descendants(self._popen.pid)
            self._popen.kill()

    def close(self) -> None:
        """Kill the process, close its pipes and wait for it."""
        with suppress(OSError), self._popen:
            self.kill()

    def _exit_error(self) -> Exception:
        """Clean up a process that died, and return an error that explains its exit status."""
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(timeout=5)
        status = self._popen.returncode
        self.close()
        if compiler := _PAST_MEMORY_LIMIT.get(status):
            return InputError(
                f"{compiler} was stopped at its memory limit of {self._limits_gb[compiler]:g} GB. "
                f"{_RECURSION_HINT}. To allow more memory, raise {compile_memory.LIMIT_VARIABLE}."
            )
        if status == _MACHINE_OUT_OF_MEMORY:
            return _KilledError(
                "The compiler was stopped because this machine had almost no memory left. "
                f"{_RECURSION_HINT}. If the source is fine, close other programs to free memory."
            )
        if status in (-signal.SIGTERM, -signal.SIGKILL):
            return _KilledError(_CRASHED)
        return DeviceError(_CRASHED)


def _kill_descendants(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):  # The process may have just exited.
                process.kill()


def run_in_subprocess(function: Callable[..., T], *arguments: Any, seconds: float) -> T:
    """Call a function in a new subprocess. Raises InputError if it runs longer than `seconds`.

    The subprocess's temporary files are removed even if it is killed.
    """
    temporary_folder = tempfile.TemporaryDirectory(prefix="gridstride-", ignore_cleanup_errors=True)
    process = Subprocess(TMPDIR=temporary_folder.name)
    try:
        return process.call(function, arguments, seconds)
    finally:
        process.close()
        temporary_folder.cleanup()


_THREAD_STATE = threading.local()
_RETRY_LOCK = threading.Lock()


def run_in_reused_subprocess(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in the subprocess that belongs to the current thread.

    The subprocess is reused, since starting one takes longer than most compiles. If it is killed
    from outside or for lack of memory, the call is retried once. Retries run one at a time, because
    parallel compiles may be what filled the machine's memory.
    """
    with suppress(_KilledError):
        return _this_threads_process().call(function, arguments, _REUSED_CALL_SECONDS)
    with _RETRY_LOCK:
        return _this_threads_process().call(function, arguments, _REUSED_CALL_SECONDS)


def _this_threads_process() -> Subprocess:
    """Return the current thread's subprocess, starting a new one if needed."""
    process: Subprocess | None = getattr(_THREAD_STATE, "process", None)
    if process and process.is_reusable:
        return process
    if process:
        process.close()
    process = Subprocess()
    _THREAD_STATE.process = process
    return process


# The rest of this file runs in the subprocess.

_REPLY_LOCK = threading.Lock()


def _exit_with_compilers(status: int) -> NoReturn:
    """Kill every compiler that this process started, and exit with `status`."""
    # Killing a compiler wakes the main thread, which must not report that as the source's error.
    _REPLY_LOCK.acquire(timeout=1)
    try:
        _kill_descendants(os.getpid())
    finally:
        os._exit(status)


def _enforce_memory_limit(working: threading.Event) -> None:
    """Poll memory use while `working` is set, and exit the process if it is too high."""
    limits_gb = compile_memory.memory_limits_gb()
    while working.wait():
        time.sleep(_MEMORY_POLL_SECONDS)
        used = compile_memory.used_bytes()
        for status, compiler in _PAST_MEMORY_LIMIT.items():
            if used[compiler] > limits_gb[compiler] * 1e9:
                _exit_with_compilers(status)
        if compile_memory.is_filling_the_machine(sum(used.values())):
            _exit_with_compilers(_MACHINE_OUT_OF_MEMORY)


def _serve() -> None:
    """Run the calls that arrive on stdin, until the parent exits or the idle timeout passes."""
    requests: SimpleQueue[tuple[Callable[..., object], tuple[Any, ...]]] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            _exit_with_compilers(0)  # The parent has gone, so stop even in mid-compile.

    threading.Thread(target=listen, daemon=True).start()
    working = threading.Event()
    threading.Thread(target=_enforce_memory_limit, args=(working,), daemon=True).start()
    with suppress(Empty):
        while True:
            function, arguments = requests.get(timeout=_IDLE_SECONDS)
            working.set()
            try:
                outcome = function(*arguments)
            except (DeviceError, InputError, OSError) as error:
                outcome = error
            working.clear()
            with _REPLY_LOCK:
                pickle.dump(outcome, sys.stdout.buffer)
                sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        _serve()
    finally:
        os._exit(1)  # A normal exit would wait for the thread that reads stdin.
