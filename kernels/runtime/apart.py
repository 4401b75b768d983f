"""Calling one of our functions in another process, as a compiler may crash or never end."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any, TypeVar, cast

from gridstride.kernels.errors import DeviceError, InputError

T = TypeVar("T")

_CRASHED = "The compiler crashed on this source, or ran out of memory. Simplify it."
_IDLE_SECONDS = 30  # after which a process ends by itself


class _Process:
    def __init__(self, **variables: str) -> None:
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        self._popen = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=os.environ | variables
        )
        self._answered = time.monotonic()

    @property
    def is_waiting(self) -> bool:
        return self._popen.poll() is None and time.monotonic() - self._answered < _IDLE_SECONDS / 2

    def call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        stdin, stdout = (cast(IO[bytes], x) for x in (self._popen.stdin, self._popen.stdout))
        try:
            pickle.dump((function, arguments), stdin)
            stdin.flush()
            answer: T | Exception = pickle.load(stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            raise DeviceError(_CRASHED) from None
        self._answered = time.monotonic()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def kill(self) -> None:
        """With any compiler that it started."""
        import psutil

        with suppress(psutil.Error):
            for each in (*psutil.Process(self._popen.pid).children(recursive=True), self._popen):
                each.kill()

    def close(self) -> None:
        with suppress(OSError), self._popen:
            self._popen.kill()


def apart(function: Callable[..., T], *arguments: Any, seconds: float) -> T:
    """In a fresh process, whose temporary files go with it even if it is killed."""
    folder = tempfile.TemporaryDirectory(prefix="gridstride-", ignore_cleanup_errors=True)
    process, started = _Process(TMPDIR=folder.name), time.monotonic()
    (alarm := threading.Timer(seconds, process.kill)).start()
    try:
        return process.call(function, arguments)
    except DeviceError:
        if time.monotonic() - started < seconds:
            raise
        raise InputError(
            f"The compiler was stopped after {seconds} s. Unroll less, or simplify it."
        ) from None
    finally:
        alarm.cancel()
        process.close()
        folder.cleanup()


_OWN = threading.local()


def in_this_threads_process(function: Callable[..., T], *arguments: Any) -> T:
    """It is kept for the next call, as starting one takes longer than most compiles."""
    process: _Process | None = getattr(_OWN, "process", None)
    if not (process and process.is_waiting):
        if process:
            process.close()
        process = _OWN.process = _Process()
    return process.call(function, arguments)


def _serve() -> None:
    requests: SimpleQueue[tuple[Callable[..., object], tuple[Any, ...]]] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # its caller has gone, even in mid-compile

    threading.Thread(target=listen, daemon=True).start()
    with suppress(Empty):
        while True:
            function, arguments = requests.get(timeout=_IDLE_SECONDS)
            try:
                outcome = function(*arguments)
            except (DeviceError, InputError, OSError) as error:
                outcome = error
            pickle.dump(outcome, sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        _serve()
    finally:
        os._exit(1)  # a usual exit would wait for the thread that reads stdin
