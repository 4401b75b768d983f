"""Finding the line of the user's source that a backtrace of host code passes through."""

import re
import subprocess
from collections.abc import Sequence

from gridstride.kernels.simulator.ptx.syntax import Location

_MAX_LOOKUPS = 200
_LOOKUP_SECONDS = 10


class HostLines:
    """Looks up addresses in a program's debug information, and remembers the answers."""

    def __init__(self, executable_path: str, source_files: Sequence[str]) -> None:
        """`source_files` are the names of the user's own files, with the main file first."""
        self._executable_path = executable_path
        self._source_files = source_files
        self._places: dict[tuple[int, ...], Location] = {}

    def find(self, frames: Sequence[int]) -> Location:
        """Return the innermost place in the user's files, or line 0, given return addresses."""
        # A return address may belong to the line after the call.
        addresses = tuple(frame - 1 for frame in frames if frame)
        unknown = Location("", 0)
        if addresses and addresses not in self._places and len(self._places) < _MAX_LOOKUPS:
            self._places[addresses] = self._look_up(addresses) or unknown
        return self._places.get(addresses, unknown)

    def _look_up(self, addresses: tuple[int, ...]) -> Location | None:
        command = ["addr2line", "-f", "-i", "-e", self._executable_path, *map(hex, addresses)]
        try:
            result = subprocess.run(
                command, capture_output=True, check=False, timeout=_LOOKUP_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        lines = result.stdout.decode(errors="replace").splitlines()
        in_launch_stub = False
        for function, place in zip(lines[::2], lines[1::2], strict=False):
            # nvcc's host-side copy of a kernel calls the stub, and has the kernel's line number.
            is_generated = in_launch_stub or "__device_stub_" in function
            in_launch_stub = "__device_stub_" in function
            match = re.match(r"(.*):([1-9]\d*)", place)
            if is_generated or not match:
                continue
            for name in self._source_files:
                if match[1].endswith("/" + name.removeprefix("./")):
                    return Location("" if name == self._source_files[0] else name, int(match[2]))
        return None
