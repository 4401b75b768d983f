"""Mapping PTX's `.file` and `.loc` directives to lines of the user's own source."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass

from gridstride.kernels.simulator.ptx.syntax import Location

_FILE = re.compile(r'\.file\s+(\d+)\s+"([^"]*)"')
_LIBRARY_PATH = re.compile(r"/(cub|thrust|cccl|cuda/std|cooperative_groups)/")
_LOC = re.compile(r"\.loc\s+(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")


@dataclass(frozen=True)
class SourceFiles:
    """The files that PTX refers to by number. The main file's name is empty."""

    user_files: dict[str, str]
    library_files: set[str]


def find_source_files(ptx: str, user_files: Collection[str]) -> SourceFiles | None:
    """Read the `.file` directives. Returns None if the PTX has none, or no user files are given.

    `user_files` has the names of the user's own files, with the main file first.
    """
    main_file = next(iter(user_files), "")
    files = SourceFiles({}, set())
    for number, path in _FILE.findall(ptx):
        normalized = "/" + posixpath.normpath(path)
        if matches := [name for name in user_files if normalized.endswith(_as_suffix(name))]:
            name = max(matches, key=len)
            files.user_files[number] = "" if name == main_file else name
        elif _LIBRARY_PATH.search(normalized):
            files.library_files.add(number)
    return files if user_files and _FILE.search(ptx) else None


def _as_suffix(name: str) -> str:
    return "/" + re.sub(r"^(\.\./)+", "", name)


class LineTracker:
    """Follows the `.loc` directives of one function.

    Code that was inlined from a system header is attributed to the user's line that called it.
    """

    def __init__(self, files: SourceFiles) -> None:
        self._user_files = files.user_files
        self._library_files = files.library_files
        self._resolved: dict[tuple[str, ...], Location] = {}
        self.location = Location("", 0)
        self.has_own_line = True
        self.is_library_code = False

    def follow(self, directive: str) -> None:
        match = _LOC.match(directive)
        if not match:
            return
        position = match.group(1, 2, 3)
        caller = match.group(4, 5, 6)
        file, line, _ = position
        self.has_own_line = line != "0"
        self.is_library_code = not self._library_files.isdisjoint([file, caller[0]])
        if file in self._user_files and self.has_own_line:
            self.location = Location(self._user_files[file], int(line))
        elif caller[0] in self._user_files and caller[1] != "0":
            self.location = Location(self._user_files[caller[0]], int(caller[1]))
        elif caller in self._resolved:
            self.location = self._resolved[caller]
        self._resolved[position] = self.location
