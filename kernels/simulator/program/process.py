"""The child process that runs a program's host code, under time and memory limits."""

import codecs
import os
import selectors
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from typing import IO, Self, cast

import psutil

from gridstride.kernels.errors import InputError
from gridstride.kernels.simulator.program.connection import Connection
from gridstride.kernels.simulator.program.options import ProgramOptions
from gridstride.kernels.simulator.program.output import BoundedText
from gridstride.kernels.simulator.program.results import ProgramStoppedError
from gridstride.kernels.units import format_bytes

_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 1  # Output is read for at most this long after the program has been killed.
_PIPE_BYTES = 65_536
# This waits for its stdin to close, which happens even if this process is killed, and then kills
# the program's process group.
_WATCHDOG = ("/bin/sh", "-c", 'read line; kill -s KILL -- "-$0"')


def time_limit_stop(seconds: float, place: str = "") -> ProgramStoppedError:
    """Return the error that stops a program at its time limit.

    `place` is a phrase such as ", in `add`" that says what the program was doing.
    """
    return ProgramStoppedError(
        "time_limit",
        f"The program was stopped at its time limit of {seconds:g} s{place}. Simulated launches "
        "are far slower than real ones. Reduce the program's problem size or its number of "
        "iterations, or raise the time limit.",
    )


def memory_limit_stop(kind: str, limit: int) -> ProgramStoppedError:
    return ProgramStoppedError(
        "memory_limit",
        f"The program was stopped because it needs more than {format_bytes(limit)} of {kind} "
        "memory, which is the limit for this simulation. Reduce the program's problem size.",
    )


class ProgramProcess:
    """A running program. Leaving the `with` block kills it and everything that it started.

    A thread collects its output and enforces its limits. `stop` says which limit it reached.
    """

    def __init__(self, executable: bytes, shared_file: int, options: ProgramOptions) -> None:
        self.output = {"stdout": BoundedText(), "stderr": BoundedText()}
        self.stop: ProgramStoppedError | None = None
        self.deadline = time.monotonic() + options.seconds
        self._options = options
        self._output_error: BaseException | None = None
        self._kill_requested = threading.Event()
        with ExitStack() as cleanup:
            self._start(executable, shared_file, cleanup)
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def wait(self, seconds: float | None = None) -> int:
        """Wait for the program to end and for all of its output, and return its exit status.

        If it is still running after `seconds`, it is killed.
        """
        self._monitor.join(seconds)
        self._kill_and_join()
        if self._output_error:
            raise self._output_error
        status = os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOWAIT)
        assert status
        return status.si_status if status.si_code == os.CLD_EXITED else -status.si_status

    def read_crash_report(self, size: int) -> bytes:
        """Return up to `size` bytes of what the stand-in reported about a crash."""
        with suppress(BlockingIOError):
            return os.read(self._crash_pipe, size)
        return b""

    def _start(self, executable: bytes, shared_file: int, cleanup: ExitStack) -> None:
        """Start the program, its watchdog and the monitoring thread."""
        # A file in memory leaves nothing behind, and runs even if the temporary folder is noexec.
        executable_file = cleanup.enter_context(_memory_file(executable))
        self.executable_path = f"/proc/{os.getpid()}/fd/{executable_file.fileno()}"
        with ExitStack() as child_ends:
            call_socket, child_socket = socket.socketpair()
            self.connection = Connection(cleanup.enter_context(call_socket))
            child_ends.enter_context(child_socket)
            self._crash_pipe, child_crash_pipe = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            cleanup.callback(os.close, self._crash_pipe)
            child_ends.callback(os.close, child_crash_pipe)
            stdin = self._options.stdin
            stdin_file = None if stdin is None else child_ends.enter_context(_memory_file(stdin))
            descriptors = child_socket.fileno(), child_crash_pipe, shared_file
            self._child = cleanup.enter_context(self._spawn(descriptors, stdin_file))
        # The child is reaped last, so that its process group's number cannot be reused before.
        cleanup.callback(self._kill)
        watchdog = subprocess.Popen(
            [*_WATCHDOG, str(self._child.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        cleanup.enter_context(watchdog)
        cleanup.callback(watchdog.kill)
        self._call_socket = call_socket
        self._monitor = threading.Thread(target=self._run_monitor, daemon=True)
        self._monitor.start()
        cleanup.callback(self._kill_and_join)

    def _spawn(
        self, descriptors: tuple[int, ...], stdin: IO[bytes] | None
    ) -> "subprocess.Popen[bytes]":
        folder = self._options.working_folder
        if folder and not folder.is_dir():
            raise InputError(
                f"The program cannot run in {folder}, because that path is not a folder."
            )
        try:
            return subprocess.Popen(
                ["./program", *self._options.arguments],
                executable=self.executable_path,
                cwd=folder,
                env=os.environ | {"GRIDSTRIDE_DESCRIPTORS": " ".join(map(str, descriptors))},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=descriptors,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise InputError(f"The compiled program could not be started: {error}.") from None

    def _kill_and_join(self) -> None:
        self._kill_requested.set()
        self._kill()
        self._monitor.join()

    def _kill(self) -> None:
        """Kill the program's process group, and any descendant that has left that group."""
        descendants = self._processes()
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()

    def _processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            program = psutil.Process(self._child.pid)
            return [program, *program.children(recursive=True)]
        return []

    def _has_exited(self) -> bool:
        return bool(os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG))

    def _run_monitor(self) -> None:
        """Collect output until the program exits or passes a limit, and then kill what is left."""
        with selectors.DefaultSelector() as selector:
            for name, pipe in (("stdout", self._child.stdout), ("stderr", self._child.stderr)):
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                selector.register(cast(IO[bytes], pipe), selectors.EVENT_READ, (name, decoder))
            try:
                self._watch(selector)
                self._kill()
                drain_deadline = time.monotonic() + _DRAIN_SECONDS
                while selector.get_map() and time.monotonic() < drain_deadline:
                    self._collect_output(selector, _POLL_SECONDS)
            except Exception as error:  # `on_output` raised, which `wait` passes on to the caller.
                self._output_error = error
                self._kill()
            finally:
                # This wakes the main thread even if a stray process still holds the other end.
                self._call_socket.shutdown(socket.SHUT_RDWR)

    def _watch(self, selector: selectors.BaseSelector) -> None:
        next_check = time.monotonic() + _POLL_SECONDS
        while not (self._has_exited() or self._kill_requested.is_set() or self.stop):
            # The pipes close just before the program exits, so the wait is short after that.
            self._collect_output(selector, _POLL_SECONDS if selector.get_map() else 0.002)
            if time.monotonic() >= next_check:
                self.stop = self._limit_reached()
                next_check = time.monotonic() + _POLL_SECONDS

    def _collect_output(self, selector: selectors.BaseSelector, seconds: float) -> None:
        for key, _ in selector.select(seconds):
            name, decoder = key.data
            content = os.read(key.fd, _PIPE_BYTES)
            if not content:
                selector.unregister(key.fileobj)
            text = decoder.decode(content, final=not content)
            self.output[name].append(text)
            if text and self._options.on_output:
                self._options.on_output(name, text)

    def _limit_reached(self) -> ProgramStoppedError | None:
        if time.monotonic() > self.deadline:
            return time_limit_stop(self._options.seconds)
        used = 0
        for process in self._processes():
            with suppress(psutil.Error):
                used += process.memory_info().rss
        if used > self._options.memory_bytes:
            return memory_limit_stop("host", self._options.memory_bytes)
        return None


def _memory_file(content: bytes) -> IO[bytes]:
    """Return a read-only file that holds `content` and has no name on any disk."""
    with os.fdopen(os.memfd_create("gridstride-program"), "wb") as writable:
        writable.write(content)
        writable.flush()
        return os.fdopen(os.open(f"/proc/self/fd/{writable.fileno()}", os.O_RDONLY), "rb")
