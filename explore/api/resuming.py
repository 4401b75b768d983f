"""What lets a call go on where an earlier one was cut short, even by the end of its process.

It is a file of JSON lines. One that ends on a setting being tried was written by a process that
did not outlive that setting, unless others were being compiled at the time. Where a process ended
with no setting to blame, the next call is wary: it compiles one by one, and notes each sample.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

import filelock

from gridstride.explore.measure.question import DEFAULT_TIME_LIMIT
from gridstride.kernels.custom.function.triton_ahead import compile_ahead
from gridstride.kernels.errors import RaisedError, first_line
from gridstride.kernels.files import data_folder
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.runtime.device import Enqueue

_AGAIN = "It is left out: `resume=False` tries it again."
_ENDED = "The process ended while it ran."

Checksums = dict[str, int]


@dataclass
class Trail:
    run_id: str = ""
    floats: Checksums = field(default_factory=dict)  # of the inputs
    whole_numbers: Checksums = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # by the setting, as JSON
    is_wary: bool = False
    _file: IO[bytes] | None = None
    _trying: str = ""

    def fault_of(self, knobs: Knobs) -> str:
        return self.faults.get(json.dumps(knobs), "")

    def note(self, **facts: Any) -> None:
        if self._file:
            with suppress(OSError):
                self._file.write(json.dumps(facts).encode() + b"\n")

    def take_in(self, facts: Mapping[str, Any]) -> None:
        for name in ("run_id", "floats", "whole_numbers", "faults", "is_wary"):
            setattr(self, name, facts.get(name, getattr(self, name)))

    def update(self, **facts: Any) -> None:
        self.take_in(facts)
        self.note(**facts)

    def blame(self, setting: str, what: str) -> None:
        self.update(faults=self.faults | {setting: f"{what} {_AGAIN}"})

    def compile_ahead(self, calls: Sequence[Enqueue]) -> bool:
        if self.is_wary:
            return False
        self.note(compiling=True)
        try:
            return compile_ahead(calls)
        finally:
            self.note(compiling=False)

    def announcer(self, knobs: Knobs) -> Callable[[], None] | None:
        """To call before each sample of it."""
        return partial(self.note, trying=json.dumps(knobs)) if self.is_wary else None

    @contextmanager
    def watching(self, knobs: Knobs) -> Iterator[None]:
        outer, self._trying, started = self._trying, json.dumps(knobs), time.monotonic()
        self.note(trying=self._trying)
        try:
            yield
        except KeyboardInterrupt:
            if (seconds := time.monotonic() - started) > DEFAULT_TIME_LIMIT:
                self.blame(self._trying, f"It was interrupted after {seconds:,.0f} s.")
            raise
        except SystemExit:  # which the first time may be a signal's handler
            if self.is_wary:
                self.blame(self._trying, _ENDED)
            self.update(is_wary=True)
            raise
        except (RaisedError, MemoryError):
            raise
        except Exception as error:
            self.blame(self._trying, f"It faulted: {first_line(error)}.")
            raise
        finally:
            self._trying = outer
            self.note(trying=outer)


@contextmanager
def trail_of(key: str, resume: bool) -> Iterator[Trail]:
    """Where none can be kept, or another process is making the same call, it starts afresh."""
    trail, last = Trail(), dict[str, Any]()
    with ExitStack() as held:
        with suppress(OSError):
            path = data_folder() / "resume" / f"{key}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(lock := path.with_suffix(".lock"), timeout=0))
            held.callback(lock.unlink, missing_ok=True)
            with suppress(FileNotFoundError, ValueError, TypeError):
                for facts in map(json.loads, path.read_bytes().splitlines() if resume else ()):
                    last.update(facts)
            trail.take_in(last)
            held.callback(_drop_if_idle, path, trail)
            trail._file = held.enter_context(path.open("wb", buffering=0))
        trail.note(**{name: each for name, each in vars(trail).items() if name[0] != "_"})
        trail.note(is_open=True)
        held.callback(trail.note, is_open=False)
        if last.get("is_open") and last.get("trying") and not last.get("compiling"):
            trail.blame(last["trying"], _ENDED)
        elif last.get("is_open"):
            trail.update(is_wary=True)
        yield trail
        trail.update(is_wary=False)


def _drop_if_idle(path: Path, trail: Trail) -> None:
    if not (trail.run_id or trail.faults or trail.is_wary):
        path.unlink(missing_ok=True)
