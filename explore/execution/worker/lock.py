"""The lock that keeps one user's gridstride processes from measuring on a device at once."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import filelock
import psutil

from gridstride.explore.execution.worker.process import CancelledError
from gridstride.kernels.files import is_private, private_folder

_SILENT_WAIT_SECONDS = 2.0  # After this long, the user is told which process holds the lock.


class DeviceLock:
    """A lock file for each device, beside a file that holds the process id of its holder."""

    def __init__(self) -> None:
        self.waiting_message = ""  # During a long wait, this says which process holds the lock.
        self._folder: Path | None = None
        self._lock_beside = cache(lambda pid_file: filelock.FileLock(f"{pid_file}.lock"))

    @contextmanager
    def held(self, identity: str, cancelled: threading.Event) -> Iterator[None]:
        """Hold the lock of the device with this identity. Raises CancelledError if cancelled."""
        if not self._folder or not is_private(self._folder):
            self._folder = private_folder()
        pid_file = self._folder / identity
        lock = self._lock_beside(pid_file)
        try:
            self._acquire(lock, pid_file, cancelled)
            # Write only on a change, because truncating a file can cost as much as a short batch.
            if not pid_file.exists() or pid_file.read_text() != str(os.getpid()):
                pid_file.write_text(str(os.getpid()))
            yield
        finally:
            lock.release()

    def _acquire(
        self, lock: filelock.BaseFileLock, pid_file: Path, cancelled: threading.Event
    ) -> None:
        started = time.monotonic()
        try:
            while not cancelled.is_set():
                with suppress(filelock.Timeout):
                    lock.acquire(timeout=0.1, poll_interval=0.001)
                    return
                if time.monotonic() - started <= _SILENT_WAIT_SECONDS:
                    continue
                message = _waiting_message(pid_file)
                if message != self.waiting_message:
                    self.waiting_message = message
                    logging.getLogger(__name__).warning(message)
            raise CancelledError
        finally:
            self.waiting_message = ""


def _waiting_message(pid_file: Path) -> str:
    """Say which process holds the lock, and how to resume it if it is stopped."""
    with suppress(OSError, ValueError, psutil.Error):
        pid = int(pid_file.read_text())
        waiting = f"Waiting for the device. Another gridstride process (PID {pid}) is using it."
        if psutil.Process(pid).status() not in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
            return waiting
        return (
            f"{waiting} That process is suspended (by Ctrl+Z, for example). Resume it with `kill "
            f"-CONT {pid}`, or kill it."
        )
    return "Waiting for the device. Another gridstride process is using it."
