"""Files that hold what each person has typed or uploaded in the app, within size limits.

Each value has its own file, so two tabs that change different values never overwrite each other,
and a damaged file loses only one value.
"""

import hashlib
import json
import os
import shutil
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from pydantic import TypeAdapter

from gridstride.kernels.errors import InputError
from gridstride.kernels.files import data_folder, write_atomically

T = TypeVar("T")

MAX_VISITORS = 1_000
VISITOR_EXPIRY_DAYS = 180

_MB = 10**6
_DISK_BLOCK_BYTES = 4096  # Even the smallest file occupies one block.
_SECONDS_PER_DAY = 86_400
_MAX_NAME_CHARS = 255
_WRITE_LOCK = threading.Lock()


@dataclass(frozen=True)
class Quota:
    """Size limits in bytes."""

    typed: int  # The limit per person. Text is never evicted, so a write beyond it is refused.
    one_upload: int
    all_uploads: int  # For the owner, or for all visitors together. The oldest are evicted.


OWNER_QUOTA = Quota(typed=500 * _MB, one_upload=256 * _MB, all_uploads=1000 * _MB)
VISITOR_QUOTA = Quota(typed=4 * _MB, one_upload=16 * _MB, all_uploads=500 * _MB)


@dataclass(frozen=True)
class SavedWork:
    """One person's saved values and uploads. Writing raises `InputError` or `OSError`."""

    folder: Path
    quota: Quota

    @classmethod
    def of_owner(cls) -> "SavedWork":
        return cls(data_folder() / "work" / "owner" / "all", OWNER_QUOTA)

    @classmethod
    def of_visitor(cls, secret: str) -> "SavedWork":
        name = hashlib.sha256(secret.encode()).hexdigest()
        return cls(data_folder() / "work" / "visitors" / name, VISITOR_QUOTA)

    def read(self, key: str, schema: TypeAdapter[T]) -> T | None:
        """Return the value saved under a key, or None if it is missing or damaged."""
        try:
            return schema.validate_json(self._path(key, ".json").read_bytes(), strict=True)
        except (OSError, ValueError):
            return None

    def write(self, key: str, value: object) -> None:
        """Save a value that JSON can represent."""
        path = self._path(key, ".json")
        content = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        with _WRITE_LOCK:
            other_files = [file for file in self.folder.glob("*.json") if file != path]
            if _disk_bytes(other_files) + max(len(content), _DISK_BLOCK_BYTES) > self.quota.typed:
                raise InputError(
                    f"You have reached this server's limit of {self.quota.typed // _MB} MB of "
                    "saved text per person."
                )
            self._make_folder()
            write_atomically(path, content)

    def delete(self, key: str) -> None:
        self._path(key, ".json").unlink(missing_ok=True)

    def keys(self, prefix: str) -> list[str]:
        """Return the keys that start with a prefix, the most recently written first."""
        files = _newest_first(self.folder.glob(f"{quote(prefix, safe='')}*.json"))
        return [unquote(file.stem) for file in files]

    def read_upload(self, key: str) -> tuple[str, bytes] | None:
        """Return the name and content of the upload saved under a key, if there is one."""
        try:
            name, content = self._path(key, ".upload").read_bytes().split(b"\n", 1)
            return unquote(name.decode("ascii")), content
        except (OSError, ValueError):
            return None

    def write_upload(self, key: str, name: str, content: bytes) -> None:
        """Save an upload. The one that it replaces is deleted even if this one is refused."""
        with _WRITE_LOCK:
            self.delete_upload(key)
            if len(content) > self.quota.one_upload:
                raise InputError(
                    "The upload is too large to save. This server's limit is "
                    f"{self.quota.one_upload // _MB} MB per file."
                )
            self._make_folder()
            header = quote(name[:_MAX_NAME_CHARS], errors="replace").encode()
            write_atomically(self._path(key, ".upload"), header + b"\n" + content)
            used_bytes = 0
            for file in _newest_first(self.folder.parent.glob("*/*.upload")):
                used_bytes += _disk_bytes([file])
                if used_bytes > self.quota.all_uploads:
                    file.unlink(missing_ok=True)

    def delete_upload(self, key: str) -> None:
        self._path(key, ".upload").unlink(missing_ok=True)

    def mark_visited(self) -> None:
        """Postpone the expiry of this person's work."""
        with suppress(OSError):
            os.utime(self.folder)

    def _path(self, key: str, suffix: str) -> Path:
        return self.folder / (quote(key, safe="") + suffix)

    def _make_folder(self) -> None:
        """Create this person's folder if it is missing, after deleting expired folders."""
        if self.folder.is_dir():
            return
        parent_folder = self.folder.parent
        parent_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        expiry_cutoff = time.time() - VISITOR_EXPIRY_DAYS * _SECONDS_PER_DAY
        for folder in parent_folder.iterdir():
            if folder.stat().st_mtime < expiry_cutoff:
                shutil.rmtree(folder, ignore_errors=True)
        if len(list(parent_folder.iterdir())) >= MAX_VISITORS:
            raise InputError(
                "Your work cannot be saved, because this server has reached its limit of "
                f"{MAX_VISITORS:,} visitors. Ask the server's owner to make room."
            )
        self.folder.mkdir(mode=0o700, exist_ok=True)


def _statuses(files: Iterable[Path]) -> dict[Path, os.stat_result]:
    """Stat each file, skipping any that another tab has deleted since it was listed."""
    statuses = {}
    for file in files:
        with suppress(FileNotFoundError):
            statuses[file] = file.stat()
    return statuses


def _disk_bytes(files: Iterable[Path]) -> int:
    return sum(max(status.st_size, _DISK_BLOCK_BYTES) for status in _statuses(files).values())


def _newest_first(files: Iterable[Path]) -> list[Path]:
    statuses = _statuses(files)
    return sorted(statuses, key=lambda file: statuses[file].st_mtime_ns, reverse=True)
