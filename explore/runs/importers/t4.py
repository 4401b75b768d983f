"""Importing T4, the open format for tuning results that Kernel Tuner and KTT write.

gridstride also exports T4, with extra metadata that is read back here.
"""

import re
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from gridstride.explore.execution.point import Point, Status
from gridstride.explore.runs.importers import (
    FAILURES,
    MAX_CONFIGURATIONS,
    UNKNOWN_DEVICE,
    build_imported_run,
    check_configuration_count,
    mean_microseconds,
    normalize_knob_values,
    parse_timestamp,
    timed_point,
    validate_format,
)
from gridstride.explore.runs.records.imported_run import ImportDetails, ImportedRun
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.runtime.statistics import Interval

COPY_MEASUREMENT = "plain copy"  # gridstride's exports have a measurement with this name.

# This maps a pattern for each time unit to its length in microseconds.
_UNITS = {
    r"ns|nano\w*": 1e-3,
    r"[uµμ]s|micro\w*": 1.0,
    r"ms|mill?i\w*": 1e3,
    r"s|sec\w*": 1e6,
}
_TIME_NAMES = ("time", "totalduration", "duration", "runtime")


class _Measurement(BaseModel):
    name: str = ""
    value: Any = None
    unit: str | None = None


class _Result(BaseModel):
    configuration: dict[str, Any]
    invalidity: str
    measurements: list[_Measurement] | None = None
    objectives: list[Any] | None = None
    times: dict[str, Any] | None = None
    timestamp: Any = None


class _Skipped(BaseModel):
    """A configuration that was never run, and its place among the exported points."""

    index: int = Field(ge=0, lt=2**31)
    configuration: dict[str, Any]
    reason: str


class _GridstrideMetadata(BaseModel):
    """The metadata that only gridstride's exports have. `alike` indexes the duplicates."""

    finished: bool = True
    on_cpu: bool = False
    disturbances: list[str] = Field(default_factory=list)
    alike: set[int] = Field(default_factory=set, max_length=MAX_CONFIGURATIONS)
    skipped: list[_Skipped] = Field(default_factory=list, max_length=MAX_CONFIGURATIONS)


class _T4File(BaseModel):
    metadata: dict[str, Any] = Field(default_factory=dict)
    results: list[_Result]


def read_results(document: Any) -> ImportedRun:
    """Convert a parsed T4 results file to a run."""
    check_configuration_count(
        len(document["results"]) if isinstance(document["results"], list) else 0
    )
    file = validate_format(_T4File, document, "T4 results")
    metadata = file.metadata
    file_unit = str(metadata.get("timeunit") or "")
    notes = []
    if not file_unit and any(map(_lacks_unit, file.results)):
        notes.append("The file names no time unit. Milliseconds are assumed, as in Kernel Tuner.")
    extras = validate_format(_GridstrideMetadata, metadata, "T4 results exported by gridstride")
    origin = ImportDetails(
        on_cpu=extras.on_cpu,
        tool="T4 results",
        kernel=str(metadata.get("kernel") or ""),
        device=str(metadata.get("device") or UNKNOWN_DEVICE),
        notes=notes,
    )
    points = [_result_to_point(result, file_unit or "ms") for result in file.results]
    for skipped in extras.skipped:
        values = normalize_knob_values(skipped.configuration)
        points.insert(skipped.index, Point(values, "unavailable", skipped.reason))
    points = [
        replace(point, alike=True) if index in extras.alike else point
        for index, point in enumerate(points)
    ]
    workload_axes = metadata.get("workload_axes")
    if not isinstance(workload_axes, list):
        workload_axes = []
    started = parse_timestamp(file.results[0].timestamp) if file.results else None
    run = build_imported_run(origin, points, workload_axes, started, extras.finished)
    return run.with_changes(disturbances=extras.disturbances)


def _lacks_unit(result: _Result) -> bool:
    """Return whether a correct result gives no unit for its time."""
    if result.invalidity != "correct":
        return False
    time = _time_measurement(result)
    return time is None or not time.unit


def _result_to_point(result: _Result, file_unit: str) -> Point:
    """Convert a result to a point. `file_unit` applies if its time has no unit of its own."""
    values = normalize_knob_values(result.configuration)
    # The `correctness` field is ignored, because Kernel Tuner writes 1 even for what never ran.
    if result.invalidity != "correct":
        unknown: tuple[Status, str] = "failed", f"The result is marked {quoted(result.invalidity)}."
        return Point(values, *FAILURES.get(result.invalidity, unknown))
    time = _time_measurement(result)
    samples = (result.times or {}).get("runtimes")
    unit = time.unit if time and time.unit else file_unit
    per_unit = _microseconds_in(unit)
    if not per_unit:
        raise InputError(f"The time unit {quoted(unit)} is not known. Use ns, us, ms or s.")
    reported = time.value if time else samples
    mean_us = mean_microseconds(reported, per_unit)
    if not mean_us:
        return Point(
            values,
            "failed",
            f"The result has no valid time. The file gives {str(reported)[:80]}.",
        )
    point = timed_point(values, mean_us, samples, per_unit)
    copies = (item.value for item in result.measurements or () if item.name == COPY_MEASUREMENT)
    copy_us = mean_microseconds(next(copies, None), per_unit)
    return replace(point, copy=Interval(copy_us, copy_us, copy_us) if copy_us else None)


def _time_measurement(result: _Result) -> _Measurement | None:
    """Find a result's time: a measurement with a usual name, or an objective in a time unit."""
    measurements = result.measurements or []
    for name in _TIME_NAMES:
        for measurement in measurements:
            if measurement.name.lower() == name:
                return measurement
    for measurement in measurements:
        if measurement.name in (result.objectives or []) and _microseconds_in(
            measurement.unit or ""
        ):
            return measurement
    return None


def _microseconds_in(unit: str) -> float | None:
    """Return the number of microseconds in a time unit, or None if the unit is unknown."""
    for pattern, length_us in _UNITS.items():
        if re.fullmatch(pattern, unit.strip().lower()):
            return length_us
    return None
