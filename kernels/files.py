"""Safe file writing, and the folders that hold gridstride's data, caches and locks."""

import hashlib
import os
import secrets
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

import platformdirs

from gridstride.kernels.errors import InputError, quoted

T = TypeVar("T")

_PRIVATE_PREFIX = "gridstride-locks-"


def write_atomically(path: Path, content: bytes, durable: bool = True, mode: int = 0o600) -> None:
    """Write a file atomically, so that a killed process or a full disk leaves it unchanged.

    By default, only the owner can read the file. With `durable`, the data is synced to the disk so
    that it survives a power cut, which a cache does not need.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def write_new_file(path: Path, content: str | bytes) -> Path:
    """Write a file that the user asked for, such as an export. Text is written as UTF-8.

    Raises InputError if the file exists or cannot be written. A failure leaves no file behind,
    so the same name can be tried again.
    """
    check_new_file(path)
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if path.exists():  # It is a pipe or a terminal, which must not be replaced.
            path.write_bytes(data)
        else:
            write_atomically(path.resolve(), data, mode=0o666)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"{path} could not be written: {error.strerror or error}. Free some disk space, or "
            "choose another folder."
        ) from None
    return path


def write_new_files(folder: Path, contents: Mapping[str, str]) -> None:
    """Write several new files, given by name, to a folder. If one fails, none is left."""
    with ExitStack() as undo:
        for name, content in contents.items():
            undo.callback(write_new_file(folder / name, content).unlink)
        undo.pop_all()


def check_new_file(path: Path) -> Path:
    """Check that `path` can be created as a new file, and return it.

    Call this before the work of producing an export. Raises InputError if the file exists or its
    folder does not. A pipe or a terminal counts as a new file.
    """
    if path.is_file():
        raise InputError(
            f"{path} already exists, and gridstride does not overwrite files. Choose another file "
            "name."
        )
    if not path.parent.is_dir():
        raise InputError(
            f"{path.name} cannot be written, because the folder {path.parent} does not exist. "
            "Create that folder, or choose another one."
        )
    return path


def format_for_path(path: Path, formats: Mapping[str, T]) -> T:
    """Return the value in `formats` for the first suffix that the file's name ends with.

    Raises InputError if no suffix matches.
    """
    for suffix, file_format in formats.items():
        if path.name.lower().endswith(suffix):
            return file_format
    raise InputError(
        f"The file name {quoted(path.name)} should end in one of these extensions: "
        f"{', '.join(formats)}."
    )


def data_folder() -> Path:
    """Return the folder that holds the user's saved data. It may not exist yet."""
    return _home() or platformdirs.user_data_path("gridstride")


def cache_folder(name: str) -> Path:
    """Return the named subfolder of gridstride's cache, and create it if necessary."""
    home = _home()
    root = home / "cache" if home else platformdirs.user_cache_path("gridstride")
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _home() -> Path | None:
    """Return the folder that GRIDSTRIDE_HOME names, or None if the variable is not set."""
    home = os.environ.get("GRIDSTRIDE_HOME")
    return Path(home).expanduser() if home else None


def describe_file_error(error: OSError) -> str:
    """Return the message to show when reading or writing one of gridstride's files fails."""
    return (
        f"{error.filename or 'A file'} cannot be used: {error.strerror or error}. Free some disk "
        "space, fix the file's permissions, or set GRIDSTRIDE_HOME to a writable folder."
    )


def cached_files(
    folder: str, key: str, suffixes: Sequence[str], build: Callable[[], Sequence[bytes]]
) -> list[Path]:
    """Return the paths of the cached files named `key` plus each suffix, building them if needed.

    `build` returns one file's content for each suffix. It is called if a file is missing or does
    not match the checksums that were saved with it.
    """
    directory = cache_folder(folder)
    paths = [directory / f"{key}{suffix}" for suffix in suffixes]
    checksum_path = directory / f"{key}.sha256"
    with suppress(FileNotFoundError):
        if checksum_path.read_bytes() == _checksums([path.read_bytes() for path in paths]):
            return paths
    contents = build()
    for path, content in zip(paths, contents, strict=True):
        write_atomically(path, content, durable=False)
    write_atomically(checksum_path, _checksums(contents), durable=False)
    return paths


def _checksums(contents: Sequence[bytes]) -> bytes:
    return b" ".join(hashlib.sha256(content).hexdigest().encode() for content in contents)


def private_folder() -> Path:
    """Return a temporary folder that only this user can access, and create it if necessary.

    The folder is found by its owner and permissions, because another user could take a fixed name
    first. If there are several, all of this user's processes choose the oldest. It is not under
    the home folder, which may be read-only or shared with other machines.
    """
    if not _existing_private_folders():
        tempfile.mkdtemp(prefix=f"{_PRIVATE_PREFIX}{time.time_ns()}-")
    return _existing_private_folders()[0]


def _existing_private_folders() -> list[Path]:
    """List this user's private folders, oldest first. Each name includes its creation time."""
    folders = Path(tempfile.gettempdir()).glob(f"{_PRIVATE_PREFIX}*")
    return sorted(filter(is_private, folders))


def is_private(folder: Path) -> bool:
    """Return whether this is a directory (not a link) that only the current user can access."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    if not stat.S_ISDIR(status.st_mode):
        return False
    if sys.platform == "win32":  # On Windows, each user has a separate temporary folder.
        return True
    others_have_access = status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    return status.st_uid == os.getuid() and not others_have_access
