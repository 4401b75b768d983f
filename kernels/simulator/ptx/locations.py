"""Mapping PTX's `.file` and `.loc` directives to lines of the user's own source."""

import posixpath
import re
from collections.abc import Collection

from gridstride.kernels.simulator.ptx.syntax import Location

_FILE = re.compile(r'\.file\s+(\d+)\s+"([^"]*)"')
_LOC = re.compile(r"\.loc\s+(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")


def user_file_names(ptx: str, source_files: Collection[str]) -> dict[str, str]:
    """Map the number of each of the user's files to its name, which is "" for the main file.

    `source_files` has the main file first. The result is empty if the PTX mentions none of them.
    """
    main_file = next(iter(source_files), "")
    names = {}
    for number, path in _FILE.findall(ptx):
        normalized = "/" + posixpath.normpath(path)
        matches = [name for name in source_files if normalized.endswith(_as_suffix(name))]
        if matches:
            name = max(matches, key=len)
            names[number] = "" if name == main_file else name
    return names


def _as_suffix(name: str) -> str:
    return "/" + re.sub(r"^(\.\./)+", "", name)


class LineTracker:
    """Follows the `.loc` directives of one function.

    Code that was inlined from a system header is attributed to the user's line that called it.
    """

    def __init__(self, user_files: dict[str, str]) -> None:
        self._user_files = user_files
        self._resolved: dict[tuple[str, ...], Location] = {}
        self.location = Location("", 0)
        self.has_own_line = True

    def follow(self, directive: str) -> None:
        match = _LOC.match(directive)
        if not match:
            return
        position = match.group(1, 2, 3)
        caller = match.group(4, 5, 6)
        file, line, _ = position
        self.has_own_line = line != "0"
        if file in self._user_files and self.has_own_line:
            self.location = Location(self._user_files[file], int(line))
        elif caller[0] in self._user_files and caller[1] != "0":
            self.location = Location(self._user_files[caller[0]], int(caller[1]))
        elif caller in self._resolved:
            self.location = self._resolved[caller]
        self._resolved[position] = self.location
