"""A reusable process that grades attempts, each in a sandboxed fork of itself.

The process loads NVRTC and the simulator once. For each attempt it forks a child, which limits its
own time and memory, gives up all access to files, and only then compiles. An attempt that crashes
or hangs therefore costs one fork, and leaves nothing behind for the next student's attempt.

Requests and grades are lines of JSON. The process exits when its stdin closes or it has been idle.
"""

import gc
import importlib
import os
import resource
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, NoReturn, cast

import msgspec

from gridstride.explore.coding.exercise import Attempt, coding_exercises
from gridstride.explore.coding.grade import Grade
from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.runtime.forking import Fork
from gridstride.kernels.runtime.sandbox import confine_this_process

_IDLE_SECONDS = 3600
_MAX_GRADE_BYTES = 500_000
# The process gets only these variables, so the token and other secrets are not in its memory.
_INHERITED_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONHOME", "HOME", "LD_LIBRARY_PATH")
_CUDA_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")
# Grading imports these only on first use, which the sandbox would prevent.
_LAZY_MODULES = ("heapq", "ml_dtypes", "numpy.ma", "numpy.random", "numpy.strings", "psutil")

_TOO_LARGE = Grade(
    "too_costly",
    "Grading this kernel took too much time or memory.",
    "Look for a huge array. Also look for a template, macro or unrolled loop that expands into a "
    "very large amount of code.",
)
_BROKEN = Grade(
    "not_graded",
    "The grader stopped unexpectedly.",
    "Press Check again. If the grader keeps stopping, ask the server's owner to run "
    "`gridstride doctor`.",
)


@dataclass(frozen=True)
class GradingLimits:
    """The limits on one attempt. Processor time does not depend on how busy the server is."""

    cpu_seconds: int = 4
    wall_seconds: float = 30
    memory_bytes: int = 2**30


@dataclass(frozen=True)
class _Request:
    exercise: str
    attempt: Attempt
    limits: GradingLimits


class GraderProcess:
    """The app's handle on one grader process, for use by one thread at a time."""

    def __init__(self, limits: GradingLimits = GradingLimits()) -> None:
        self._limits = limits
        self._popen: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        """Start the process unless it is running. This does not wait until it is ready."""
        if self._popen and self._popen.poll() is None:
            return self._popen
        self.close()
        names = (*_INHERITED_VARIABLES, *_CUDA_VARIABLES)
        environment = {name: os.environ[name] for name in names if name in os.environ}
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | {"OPENBLAS_NUM_THREADS": "1"},  # Forking needs a single thread.
            start_new_session=True,  # Ctrl+C is for the app, whose exit then closes our stdin.
        )
        return self._popen

    def grade(self, exercise: str, attempt: Attempt) -> Grade:
        """Grade an attempt in the sandbox, and wait for the result."""
        request = _Request(exercise, attempt, self._limits)
        try:
            process = self.start()
            stdin = cast(IO[bytes], process.stdin)
            stdin.write(msgspec.json.encode(request) + b"\n")
            stdin.flush()
            return msgspec.json.decode(cast(IO[bytes], process.stdout).readline(), type=Grade)
        except (OSError, msgspec.DecodeError):
            self.close()
            return _BROKEN

    def close(self) -> None:
        if self._popen:
            with suppress(OSError), self._popen:
                self._popen.kill()
        self._popen = None


# The rest of this file runs in the grader process.


def run_confined(function: Callable[[], bytes], limits: GradingLimits) -> bytes | None:
    """Call a function in a sandboxed fork. Return its result, or None if it died or was stopped.

    Raises DeviceError if this system cannot sandbox a process.
    """
    with closing(Fork(partial(_run_child, function, limits))) as child:
        reply = child.receive_all(limits.wall_seconds, _MAX_GRADE_BYTES)
    sandbox_problem, _, result = reply.partition(b"\n")
    if sandbox_problem:
        raise DeviceError(sandbox_problem.decode())
    return result or None


def _run_child(function: Callable[[], bytes], limits: GradingLimits, pipe: int) -> None:
    """Write a line with any problem in setting up the sandbox, and then the function's result."""
    os.closerange(0, pipe)
    os.closerange(pipe + 1, os.sysconf("SC_OPEN_MAX"))
    reply = os.fdopen(pipe, "wb")
    try:
        _limit_resources(limits)
        confine_this_process()
    except (DeviceError, OSError, ValueError) as error:
        reply.write(f"{error}\n".encode())
    else:
        os.write(pipe, b"\n")
        reply.write(function())
    reply.flush()


def _limit_resources(limits: GradingLimits) -> None:
    import psutil

    address_space = psutil.Process().memory_info().vms + limits.memory_bytes
    resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space))
    # The soft limit raises SIGXCPU, which stops the simulator. The hard one also stops NVRTC.
    resource.setrlimit(resource.RLIMIT_CPU, (limits.cpu_seconds, limits.cpu_seconds + 1))


def load_grader() -> None:
    """Load all that grading needs from the disk, by importing it and grading a solution."""
    from gridstride.explore.coding.grading import grade_attempt

    for name in _LAZY_MODULES:
        importlib.import_module(name)
    exercise = coding_exercises()["barrier"]
    grade_attempt(exercise, exercise.solution)
    gc.freeze()  # Collecting these objects in a fork would copy every page that holds one.


def _grade_in_child(request: _Request) -> bytes:
    from gridstride.explore.coding.grading import OutOfTimeError, grade_attempt

    def stop(*_: object) -> NoReturn:
        raise OutOfTimeError

    signal.signal(signal.SIGXCPU, stop)
    try:
        grade = grade_attempt(coding_exercises()[request.exercise], request.attempt)
    except (OutOfTimeError, MemoryError):
        grade = _TOO_LARGE
    except InputError as error:
        grade = Grade("refused", "The kernel cannot be simulated.", str(error))
    except Exception as error:
        # The message could hold a path on the server, so only the type is reported.
        advice = (
            f"The simulator raised an internal `{type(error).__name__}`. Please report that error "
            "as a gridstride bug. Meanwhile, try writing the kernel in another way."
        )
        grade = Grade("not_graded", "The simulator failed on this kernel.", advice)
    return msgspec.json.encode(grade)


def _serve() -> None:
    is_loaded = False
    with suppress(DeviceError):  # The first request tries again, and reports the problem.
        load_grader()
        is_loaded = True
    while select.select([sys.stdin], [], [], _IDLE_SECONDS)[0]:
        if not (line := sys.stdin.buffer.readline()):
            return
        request = msgspec.json.decode(line, type=_Request)
        try:
            if not is_loaded:
                load_grader()
                is_loaded = True
            reply = run_confined(partial(_grade_in_child, request), request.limits)
        except DeviceError as error:
            grade = Grade("not_graded", "This server cannot grade exercises.", str(error))
            reply = msgspec.json.encode(grade)
        # A second line would be taken for the grade of the next student's attempt.
        first_line, _, _ = (reply or msgspec.json.encode(_TOO_LARGE)).partition(b"\n")
        sys.stdout.buffer.write(first_line + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
