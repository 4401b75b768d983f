"""Checkpoints, which let a `tune` call resume after an interruption or a crash of its process.

A checkpoint is a file of JSON lines, in which a later value of a key replaces an earlier one. The
configuration that is about to run is written first, so the next call can see what was running when
the process ended. If no single configuration was, as during parallel compilation or timing, the
next call uses safe mode: it compiles one configuration at a time and logs every timing sample.

A process cannot record whether it crashed or was killed from outside. So the first time that one
ends during a configuration, that configuration becomes a suspect and is tried again. The second
time, it is skipped. One that faults the GPU or exceeds the time limit is skipped at once.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

import filelock

from gridstride.explore.api.session import wait_for_gpu
from gridstride.explore.api.watchdog import TimeLimitExceeded, Watchdog
from gridstride.explore.request.request import DEFAULT_TIME_LIMIT
from gridstride.kernels.errors import DeviceError, UserFunctionError, first_line
from gridstride.kernels.files import data_folder
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.runtime.device import Enqueue
from gridstride.kernels.targets.function.triton_precompile import compile_ahead

_RETRY_ADVICE = "This configuration is skipped from now on. Pass `resume=False` to try it again."
_ENDED_TWICE = (
    "The Python process ended while this configuration was running. The process ended again when "
    "the configuration was retried."
)
_TIME_LIMIT_ADVICE = "Look for a loop that never ends, or raise `time_limit`."

# The key in the file for each field that is saved.
_KEY_BY_FIELD = {
    "run_id": "run_id",
    "float_checksums": "floats",
    "integer_checksums": "whole_numbers",
    "faults": "faults",
    "suspects": "suspects",
    "safe_mode": "is_wary",
}

Checksums = dict[str, int]  # The checksum of each input array, by the argument's name.


@dataclass
class Checkpoint:
    """The state of one `tune` call, which is appended to a file whenever it changes.

    A configuration is identified by its key, which is its knob values as JSON.
    """

    run_id: str = ""  # The unfinished run whose points can be reused.
    float_checksums: Checksums = field(default_factory=dict)
    integer_checksums: Checksums = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # Why each skipped configuration failed.
    suspects: list[str] = field(default_factory=list)  # A process has ended once during each.
    safe_mode: bool = False
    _time_limit: float = DEFAULT_TIME_LIMIT
    _file: IO[bytes] | None = None
    _running_key: str = ""  # The configuration that is being checked.
    _sampled_key: str = ""  # The configuration whose timing sample was logged last.
    _watchdog: Watchdog = field(init=False, repr=False, compare=False)

    def fault_of(self, knobs: Knobs) -> str:
        """Return why a configuration is skipped, or "" if it is not."""
        return self.faults.get(json.dumps(knobs), "")

    def log(self, **entries: Any) -> None:
        """Append a line to the file, if there is one. A failed write does not stop the tuning."""
        if self._file:
            with suppress(OSError):
                self._file.write(json.dumps(entries).encode() + b"\n")

    def load(self, entries: Mapping[str, Any]) -> None:
        """Set the saved fields from the entries of an earlier call's file."""
        for name, key in _KEY_BY_FIELD.items():
            if key in entries:
                setattr(self, name, entries[key])

    def update(self, **fields: Any) -> None:
        """Set some of the saved fields, and append their new values to the file."""
        for name, value in fields.items():
            setattr(self, name, value)
        self.log(**{_KEY_BY_FIELD[name]: value for name, value in fields.items()})

    def record_fault(self, config_key: str, reason: str) -> None:
        """Record that a configuration must be skipped from now on, and why."""
        self.update(faults=self.faults | {config_key: f"{reason} {_RETRY_ADVICE}"})

    def record_process_end(self, config_key: str) -> None:
        """Record that a process ended during a configuration. The second time, it is a fault."""
        if config_key in self.faults:
            return
        if config_key in self.suspects:
            self.record_fault(config_key, _ENDED_TWICE)
        else:
            self.update(suspects=[*self.suspects, config_key])

    def compile_ahead(self, calls: Sequence[Enqueue]) -> bool:
        """Compile the calls' Triton kernels in parallel, and return whether that was done.

        Safe mode skips this, because a crash here could not be attributed to one configuration.
        """
        if self.safe_mode:
            return False
        self.log(compiling=True)
        try:
            return compile_ahead(calls)
        finally:
            self.log(compiling=False)

    def sample_callback(self, knobs: Knobs) -> Callable[[], None] | None:
        """Return a function to call before each timing sample in safe mode, and otherwise None."""
        return partial(self._log_sample, json.dumps(knobs)) if self.safe_mode else None

    def _log_sample(self, config_key: str) -> None:
        wait_for_gpu()  # Otherwise a hang in the previous sample would be attributed to this one.
        self._sampled_key = config_key
        self.log(trying=config_key)

    @contextmanager
    def watching(self, knobs: Knobs) -> Iterator[None]:
        """Attribute a crash or fault in this block to a configuration, and apply the time limit.

        Raises UserFunctionError if the configuration exceeds the limit or is already known to fail.
        """
        config_key = json.dumps(knobs)
        if config_key in self.faults:
            raise UserFunctionError(self.faults[config_key])
        outer_key = self._running_key
        self._running_key = config_key
        self._sampled_key = ""
        self.log(trying=config_key)
        try:
            with suppress(TimeLimitExceeded), self._watchdog.limiting():
                yield
        except SystemExit:  # A signal handler may raise this, so it is not certainly a fault.
            self.record_process_end(config_key)
            raise
        except (UserFunctionError, MemoryError):
            raise
        except Exception as error:
            self.record_fault(config_key, f"This configuration faulted: {first_line(error)}.")
            raise
        finally:
            self._running_key = outer_key
            self.log(trying=outer_key)
        # A timeout counts even if the function caught the interruption and returned.
        if config_key in self.faults:
            raise UserFunctionError(self.faults[config_key])

    @contextmanager
    def limiting_time(self) -> Iterator[None]:
        """Run the watchdog. Raises DeviceError if a timing sample exceeds the time limit."""
        self._watchdog = Watchdog(self._time_limit, self._record_timeout, self._report_stuck)
        try:
            with self._watchdog.running():
                yield
        except TimeLimitExceeded:
            raise DeviceError(
                f"{self._timeout_summary()} The timeout happened during timing, so the search has "
                f"stopped. {self._resume_advice()}"
            ) from None
        finally:
            del self._watchdog  # This breaks a reference cycle.

    def _record_timeout(self) -> None:
        """Mark the running configuration as failed. If it is not known, turn on safe mode."""
        if config_key := self._running_key or self._sampled_key:
            reason = (
                f"This configuration was still running after {self._time_limit:g} s, which is the "
                "time limit."
            )
            self.record_fault(config_key, f"{reason} {_TIME_LIMIT_ADVICE}")
        else:
            self.update(safe_mode=True)

    def _report_stuck(self) -> None:
        """Tell the user how to end a call that the watchdog could not interrupt."""
        with suppress(OSError, ValueError):  # stderr may be closed.
            print(
                f"\ngridstride: {self._timeout_summary()} Python cannot interrupt the call, "
                "probably because the call is inside a GPU kernel or native code. If the call does "
                f"not end, restart the notebook's Python kernel or run `kill -9 {os.getpid()}`. "
                f"{self._resume_advice()}",
                file=sys.stderr,
                flush=True,
            )

    def _timeout_summary(self) -> str:
        config_key = self._running_key or self._sampled_key
        configuration = f"The configuration {config_key}" if config_key else "A configuration"
        return (
            f"{configuration} was still running after {self._time_limit:g} s, which is the time "
            "limit."
        )

    def _resume_advice(self) -> str:
        """Return a sentence that says how to continue after a timeout."""
        if not self._file:
            return (
                "No checkpoint could be saved, so exclude that configuration with `where` when you "
                "call `tune` again."
            )
        if self._running_key or self._sampled_key:
            return "Repeat the `tune` call. Tuning will resume and skip that configuration."
        return (
            "Repeat the `tune` call. Tuning will resume and identify the configuration that hangs."
        )


@contextmanager
def open_checkpoint(
    key: str, resume: bool, time_limit: float = DEFAULT_TIME_LIMIT
) -> Iterator[Checkpoint]:
    """Yield the checkpoint of the call that `key` identifies, with the watchdog running.

    If `resume` is true, the state of an earlier call with that key is loaded. If the file cannot be
    written, or another process is making the same call, the checkpoint is not saved.
    """
    checkpoint = Checkpoint(_time_limit=time_limit)
    previous: dict[str, Any] = {}
    with ExitStack() as cleanup:
        with suppress(OSError):  # This includes the timeout on a lock that is already held.
            path = data_folder() / "resume" / f"{key}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            lock_path = path.with_suffix(".lock")
            cleanup.enter_context(filelock.FileLock(lock_path, timeout=0))
            cleanup.callback(lock_path.unlink, missing_ok=True)
            if resume:
                previous = _read_entries(path)
            checkpoint.load(previous)
            cleanup.callback(_delete_if_nothing_to_resume, path, checkpoint)
            checkpoint._file = cleanup.enter_context(path.open("wb", buffering=0))
        # Opening the file emptied it, so the loaded state is written again.
        checkpoint.update(**{name: getattr(checkpoint, name) for name in _KEY_BY_FIELD})
        checkpoint.log(is_open=True)
        cleanup.callback(checkpoint.log, is_open=False)
        if previous.get("is_open"):  # The previous process ended without closing the file.
            if previous.get("trying") and not previous.get("compiling"):
                checkpoint.record_process_end(previous["trying"])
            else:
                checkpoint.update(safe_mode=True)
        with checkpoint.limiting_time():
            yield checkpoint
        checkpoint.update(safe_mode=False, suspects=[])


def _read_entries(path: Path) -> dict[str, Any]:
    """Return the last value of each key in a checkpoint file, up to its first damaged line."""
    entries: dict[str, Any] = {}
    with suppress(FileNotFoundError, ValueError, TypeError):
        for line in path.read_bytes().splitlines():
            entries.update(json.loads(line))
    return entries


def _delete_if_nothing_to_resume(path: Path, checkpoint: Checkpoint) -> None:
    if not (checkpoint.run_id or checkpoint.faults or checkpoint.suspects or checkpoint.safe_mode):
        path.unlink(missing_ok=True)
