"""Read the CSV form of the `cuda_gpu_trace` report of `nsys stats` into a Profile.

The report has a row for each kernel launch, memory copy and memset. Only a launch has a grid. A
column's heading gives its unit, as in "Duration (ns)".
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from gridstride.explore.audit.csv_rows import CsvTable, plain_integer
from gridstride.explore.audit.locale_numbers import DECIMAL_MARKS, values_by_decimal_mark
from gridstride.explore.audit.profile import Profile, build_launch
from gridstride.explore.reading.streams import FileSource
from gridstride.kernels.errors import InputError, error_context, quoted
from gridstride.kernels.planning.specs import find_gpu

EXPORT_COMMAND = "nsys stats --report cuda_gpu_trace --format csv:mem=B report.nsys-rep"

_TABLE = CsvTable("Duration", "GrdX")
# These factors convert a value to microseconds or bytes.
_TIME_SCALES = {"ns": 1e-3, "nsec": 1e-3, "us": 1, "µs": 1, "μs": 1, "ms": 1e3, "sec": 1e6}
_SIZE_SCALES = {"B": 1, "KB": 1e3, "KiB": 2**10, "MB": 1e6, "MiB": 2**20}
_INTEGER_UNITS = ("ns", "nsec", "B")
_SHARED_COLUMNS = ("StcSMem", "DymSMem")
_HEADING = re.compile(r"(.*?) ?(?:\((.*)\))?")
_DEVICE = re.compile(r"(.*?) ?(?:\((\d{1,4})\))?")  # An example is "Tesla T4 (0)".
_NEXT_REPORT = "Processing ["  # `nsys stats` prints this before each report.
_EXPORT_AGAIN = (
    f"Export the profile with `{EXPORT_COMMAND}`, and do not edit or save the file in a "
    "spreadsheet."
)
_GRAPHS_NOTE = (
    "This CSV file leaves out the kernels inside CUDA graphs, unless the profile was recorded with "
    "`nsys profile --cuda-graph-trace=node`."
)
_ROUNDING_NOTE = (
    "This file rounds shared memory sizes to about 1 KB, so the occupancy shown may be slightly "
    "off. For exact sizes, export it with `--format csv:mem=B`."
)


def read_nsight_systems_csv(source: FileSource) -> Profile | None:
    """Read the file, or return None if it has no header row of a `cuda_gpu_trace` report."""
    return _TraceReader(source).read() if _TABLE.is_in(source) else None


class _TraceReader:
    """One reading of a file. Its rows are keyed by their columns' names, without the units."""

    def __init__(self, source: FileSource) -> None:
        self._source = source
        self._units: dict[str, str] = {}
        self._devices: dict[str, int] = {}
        self._profile = Profile(
            "Nsight Systems",
            no_kernels_advice="To record kernels, use `nsys profile -t cuda,nvtx`.",
            notes=[_GRAPHS_NOTE],
        )

    def read(self) -> Profile:
        for number, row in enumerate(self._launch_rows(), 1):
            with error_context(f"At launch {number:,}"):
                self._add_launch(row)
        has_shared_memory = any(launch.shared for launch in self._profile.launch_ids)
        if has_shared_memory and any(map(self._is_in_megabytes, _SHARED_COLUMNS)):
            self._profile.notes.append(_ROUNDING_NOTE)
        return self._profile

    def _launch_rows(self) -> Iterator[dict[str, str]]:
        """Yield the rows that have a grid, up to the start of any other report in the file."""
        names: dict[str, str] = {}
        for cells, _, is_cut_short in _TABLE.rows(self._source):
            if next(iter(cells.values()), "").startswith(_NEXT_REPORT):
                return
            if not cells.get("GrdX", "")[:1].isdigit():
                continue
            if is_cut_short or "Name" not in cells:
                raise InputError(f"A launch's row ends before the kernel's name. {_EXPORT_AGAIN}")
            for heading in cells.keys() - names.keys():
                name, unit = _split(_HEADING, heading)
                names[heading] = name
                self._units[name] = unit or "B"  # Old versions give sizes in bytes, with no unit.
            yield {names[heading]: cell for heading, cell in cells.items()}

    def _add_launch(self, row: dict[str, str]) -> None:
        if self._units.get("Duration") == "sec":
            raise InputError(f"Durations in seconds are rounded too much to use. {_EXPORT_AGAIN}")
        launch = build_launch(
            row["Name"],
            self._device_number(row.get("Device", "")),
            [_read_integer(row, f"Grd{axis}") for axis in "XYZ"],
            [_read_integer(row, f"Blk{axis}") for axis in "XYZ"],
            _read_integer(row, "Reg/Trd") if row.get("Reg/Trd") else 0,
            sum(self._read_shared_bytes(row, name) for name in _SHARED_COLUMNS if row.get(name)),
        )
        stream = row.get("Ctx"), row.get("Strm")
        start_us = self._read_scaled(row, "Start", _TIME_SCALES)
        duration_us = self._read_scaled(row, "Duration", _TIME_SCALES)
        self._profile.add(launch, stream, start_us, duration_us)

    def _device_number(self, text: str) -> int:
        """Return a device's number. The file gives only its name, so its GPU is looked up."""
        if text not in self._devices:
            name, number = _split(_DEVICE, text)
            self._devices[text] = int(number or 0)
            with suppress(InputError):
                self._profile.gpus[self._devices[text]] = find_gpu(name)
        return self._devices[text]

    def _is_in_megabytes(self, column: str) -> bool:
        return self._units.get(column) in ("MB", "MiB")

    def _read_shared_bytes(self, row: dict[str, str], column: str) -> int:
        """Read a size, and round it to the likeliest one that the file would print that way."""
        size = self._read_scaled(row, column, _SIZE_SCALES)
        if self._units[column] in _INTEGER_UNITS:
            return int(size)
        multiple = 1024 if self._is_in_megabytes(column) else 16
        return multiple * round(size / multiple)

    def _read_scaled(self, row: dict[str, str], column: str, scales: dict[str, float]) -> float:
        """Read a cell, and convert it from its column's unit."""
        unit = self._units.get(column)
        if unit not in scales:
            raise InputError(f"The file has no '{column}' column in a known unit. {_EXPORT_AGAIN}")
        if unit in _INTEGER_UNITS:
            return scales[unit] * _read_integer(row, column)
        text = row.get(column, "")
        values = values_by_decimal_mark(text)
        if len(set(values.values())) > 1:
            values = {mark: values[mark] for mark in self._decimal_marks}
        if len(set(values.values())) != 1:
            raise _unreadable(column, text)
        return scales[unit] * next(iter(values.values()))

    @cached_property
    def _decimal_marks(self) -> frozenset[str]:
        """The file's decimal mark, or both marks unless its values agree on one."""
        marks: set[str] = set()
        for row in self._launch_rows():
            for column in ("Start", "Duration", *_SHARED_COLUMNS):
                if len(values := values_by_decimal_mark(row.get(column, ""))) == 1:
                    marks.update(values)
        return frozenset(marks) or DECIMAL_MARKS


def _split(pattern: re.Pattern[str], text: str) -> tuple[str, str]:
    """Split text into its start and the part in parentheses at its end, which may be empty."""
    match = pattern.fullmatch(text)
    return (match[1], match[2] or "") if match else (text, "")


def _read_integer(row: dict[str, str], column: str) -> int:
    text = row.get(column, "")
    digits = plain_integer(text)
    if not re.fullmatch("[0-9]{1,20}", digits):
        raise _unreadable(column, text)
    return int(digits)


def _unreadable(column: str, text: str) -> InputError:
    return InputError(
        f"The value of '{column}' is {quoted(text)}, which cannot be read as one exact number. "
        f"{_EXPORT_AGAIN}"
    )
