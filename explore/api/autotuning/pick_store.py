"""Saving picks on disk, and reading the files of picks that users ship.

Each pick has a file of its own, in a folder for the code that was tuned. Files are replaced
atomically, so a reader needs no lock.
"""

import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from gridstride.explore.api.autotuning.nearest import Pick
from gridstride.kernels.errors import InputError
from gridstride.kernels.files import data_folder, write_atomically
from gridstride.kernels.targets.function.fingerprint import name_of

if TYPE_CHECKING:
    from gridstride.explore.api.autotuning.autotuned import Autotuned

_LONGEST_WAIT_SECONDS = 600  # After waiting this long for another process, this one tunes too.


class PicksFile(msgspec.Struct):
    """The JSON format of saved and exported picks."""

    format: Literal["gridstride-picks"]
    version: Literal[1]
    function: str
    source: str  # This is a hash of the source of the function and of what it calls.
    picks: list[Pick]

    @classmethod
    def of(cls, autotuned: "Autotuned", picks: list[Pick]) -> "PicksFile":
        name = name_of(autotuned.base_fn)
        return cls("gridstride-picks", 1, name, autotuned.code_identity.portable, picks)


def read_picks_file(path: Path) -> PicksFile:
    """Read a file of picks. Raises InputError if it is unreadable or holds anything else."""
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=PicksFile)
    except OSError as error:
        raise InputError(
            f"The picks file {path} could not be read: {error.strerror}. Correct the path, or "
            "remove the `picks` option."
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not a picks file that this version of gridstride can read ({error}). "
            "Delete it, and export it again with the decorated function's `export` method."
        ) from None


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


class PickStore:
    """The picks on disk for one version of one function's code."""

    def __init__(self, autotuned: "Autotuned") -> None:
        self._autotuned = autotuned
        name = re.sub(r"\W", "_", name_of(autotuned.base_fn))[:40]
        self._folder = data_folder() / "picks" / f"{name}-{autotuned.code_identity.local}"

    def load(self, identity: object) -> Pick | None:
        """Return the pick that was saved for a call. A damaged file counts as missing."""
        return next(iter(self._picks_in(self._path(identity))), None)

    def save(self, identity: object, pick: Pick) -> None:
        """Save a pick. If the folder cannot be written, the next process tunes again."""
        with suppress(OSError):
            content = msgspec.json.encode(PicksFile.of(self._autotuned, [pick]))
            write_atomically(self._path(identity), content, durable=False)

    def all_picks(self) -> list[Pick]:
        """Return every saved pick, oldest first."""
        paths = sorted(self._folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
        return [pick for path in paths for pick in self._picks_in(path)]

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def locked(self, identity: object) -> Iterator[None]:
        """Make other processes wait for this one's pick, instead of tuning the same call."""
        import filelock

        with ExitStack() as held:
            with suppress(OSError):  # This includes the timeout.
                self._folder.mkdir(parents=True, exist_ok=True)
                path = self._path(identity).with_suffix(".lock")
                held.enter_context(filelock.FileLock(path, timeout=_LONGEST_WAIT_SECONDS))
            yield

    def _path(self, identity: object) -> Path:
        return self._folder / f"{_hash(identity)}.json"

    def _picks_in(self, path: Path) -> list[Pick]:
        try:
            return read_picks_file(path).picks
        except InputError:
            return []
