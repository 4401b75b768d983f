"""Helpers shared by the importers, which read other tools' tuning results as runs.

Times are converted to microseconds. `per_unit` is always the number of microseconds in the unit
that the file uses.
"""

import json
import math
import re
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from gridstride.explore.execution.point import Point, Status
from gridstride.explore.reading.documents import describe_invalid_document
from gridstride.explore.runs.points import axes_of
from gridstride.explore.runs.records.imported_run import ImportDetails, ImportedRun
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.runtime.sampling import MIN_ROUNDS
from gridstride.kernels.runtime.statistics import Interval

Model = TypeVar("Model", bound=BaseModel)

MAX_CONFIGURATIONS = 200_000
MAX_KNOBS = 100
UNKNOWN_DEVICE = "an unnamed device"
# The keys are T4's names for failures. An export writes each status as the first key that has it.
FAILURES: dict[str, tuple[Status, str]] = {
    "constraints": ("illegal", "The configuration violates a constraint of the search space."),
    "correctness": ("wrong", "The output was incorrect."),
    "runtime": ("failed", "The kernel failed at run time."),
    "compile": ("failed", "The kernel did not compile."),
    "timeout": ("failed", "The kernel timed out."),
}

# A time above three years is not a measurement. Kernel Tuner marks a failure with 1e20 ms.
_MAX_TIME_US = 1e14
# Samples are used only if their mean or median is within this fraction of the reported time.
_SAMPLE_TOLERANCE = 0.02
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?")


def validate_format(model: type[Model], document: Any, format_name: str) -> Model:
    """Validate a document against a model. The InputError names the format as `format_name`."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise InputError(
            f"This looks like {format_name}, but {describe_invalid_document(error)}."
        ) from None


def check_configuration_count(configurations: int) -> None:
    if configurations > MAX_CONFIGURATIONS:
        raise InputError(
            f"The file has {configurations:,} configurations, but the limit is "
            f"{MAX_CONFIGURATIONS:,}. Import a smaller file."
        )


def check_knob_count(knobs: int) -> None:
    if knobs > MAX_KNOBS:
        raise InputError(f"The file has {knobs:,} knobs, but the limit is {MAX_KNOBS}.")


def normalize_knob_values(values: Mapping[str, Any]) -> dict[str, Value]:
    """Normalize a configuration's values, so that they match those from other tools."""
    return {name: _normalize_value(value) for name, value in values.items()}


def _normalize_value(value: Any) -> Value:
    """Return a value as an int if it is whole, as a float if it is finite, or else as a string.

    Numeric text counts as a number. A number too large for 64 bits becomes a string.
    """
    value = _number_if_text(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    is_plain = type(value) is int or (type(value) is float and math.isfinite(value))
    return value if is_plain and abs(value) < 2**63 else str(value)


def to_microseconds(value: Any, per_unit: float) -> float | None:
    """Convert a time to microseconds. Return None for text, a failure marker or no value."""
    value = _number_if_text(value)
    if type(value) not in (int, float) or not 0 < value < _MAX_TIME_US / per_unit:
        return None
    return float(value * per_unit)


def mean_microseconds(time_or_times: Any, per_unit: float) -> float | None:
    """Return the mean in microseconds of a time or list of times, or None if any is invalid."""
    values = time_or_times if isinstance(time_or_times, list) else [time_or_times]
    times = [to_microseconds(value, per_unit) for value in values]
    return statistics.fmean(filter(None, times)) if times and all(times) else None


def _number_if_text(value: Any) -> Any:
    is_number = isinstance(value, str) and _NUMBER.fullmatch(value.strip())
    return json.loads(value.strip()) if is_number else value


def timed_point(values: dict[str, Value], mean_us: float, samples: Any, per_unit: float) -> Point:
    """Build a point with the tool's reported time as its latency.

    The samples provide a confidence interval, but only if their mean or median agrees with that
    time.
    """
    raw_samples = samples if isinstance(samples, list) else []
    converted = (to_microseconds(sample, per_unit) for sample in raw_samples)
    times = tuple(round(time, 4) for time in converted if time)
    averages = [statistics.fmean(times), statistics.median(times)] if times else []
    if not any(abs(average / mean_us - 1) < _SAMPLE_TOLERANCE for average in averages):
        return Point(values, "ok", latency_us=Interval(mean_us, mean_us, mean_us))
    sample_mean = averages[0]
    deviation = math.dist(times, [sample_mean] * len(times)) / math.sqrt(max(len(times) - 1, 1))
    latency = mean_interval(mean_us, deviation, len(times))
    return Point(values, "ok", latency_us=latency, samples_us=times)


def mean_interval(mean: float, deviation: float, samples: int) -> Interval:
    """Return a mean's 95% confidence interval, which has no width if samples are too few.

    The bounds stay within a factor of 100 of the mean, so they are always positive.
    """
    half_width = (
        _t_critical_value(samples) * deviation / math.sqrt(samples) if samples >= MIN_ROUNDS else 0
    )
    return Interval(mean, max(mean - half_width, mean / 100), min(mean + half_width, mean * 100))


@cache
def _t_critical_value(samples: int) -> float:
    """Return the two-sided 95% critical value of Student's t for this many samples."""
    from scipy.special import stdtrit

    return float(stdtrit(samples - 1, 0.975))


def parse_timestamp(text: Any) -> datetime | None:
    """Parse an ISO timestamp, which may end in " UTC". Return None if it is not one."""
    with suppress(ValueError):
        return datetime.fromisoformat(str(text).removesuffix(" UTC"))
    return None


def build_imported_run(
    origin: ImportDetails,
    points: list[Point],
    workload_axes: Sequence[str] = (),
    started: datetime | None = None,
    finished: bool = True,
) -> ImportedRun:
    """Build an imported run from an importer's points, noting any that have no interval."""
    if not points:
        raise InputError(f"This {origin.tool} file holds no configurations. Choose another file.")
    axes = axes_of(points)
    check_knob_count(len(axes))
    without_interval = [point for point in points if point.latency_us and not point.has_interval]
    if without_interval:
        note = (
            f"{len(without_interval):,} of the times have no confidence interval. An interval "
            f"needs at least {MIN_ROUNDS} timing samples, and those samples must agree with the "
            "time that the file reports."
        )
        origin = origin.model_copy(update={"notes": [*origin.notes, note]})
    return ImportedRun(
        imported=origin,
        source="recorded",
        started=started,
        finished=finished,
        axes=axes,
        workload_axes=[name for name in axes if name in workload_axes],
        configurations=len(points),
        points=points,
    )
