"""Importing Kernel Tuner's cache files, which have one record per configuration."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from gridstride.explore.execution.point import Point, Status
from gridstride.explore.reading.documents import parse_json
from gridstride.explore.runs.importers import (
    FAILURES,
    UNKNOWN_DEVICE,
    build_imported_run,
    check_configuration_count,
    check_knob_count,
    mean_microseconds,
    normalize_knob_values,
    parse_timestamp,
    timed_point,
    validate_format,
)
from gridstride.explore.runs.records.imported_run import ImportDetails, ImportedRun
from gridstride.kernels.errors import InputError, quoted

_US_PER_MS = 1000
_FAILURE_OBJECTIVES = (1e20, -1e20)  # Kernel Tuner writes these as a failure's objective value.
# Kernel Tuner writes one of these strings in place of a failed configuration's result.
_FAILURE_MARKERS: dict[str, tuple[Status, str]] = {
    "InvalidConfig": ("illegal", "The configuration violates a restriction of the search space."),
    "CompilationFailedConfig": FAILURES["compile"],
    "RuntimeFailedConfig": FAILURES["runtime"],
}


class _KernelTunerCache(BaseModel):
    device_name: str | None = None
    kernel_name: str | None = None
    problem_size: Any = None
    objective: Any = "time"
    tune_params_keys: list[str]
    cache: dict[str, dict[str, Any]]


def parse_unfinished_cache(content: str) -> Any:
    """Parse a cache that Kernel Tuner has not finished writing, or return None.

    While it tunes, Kernel Tuner appends a line and a comma per record, and leaves the JSON
    unclosed. This closes the braces, dropping the last line if it is incomplete.
    """
    if '"tune_params_keys"' not in content[: 2**20]:
        return None
    whole = content.rstrip()
    without_last_line = whole.rpartition("\n")[0].rstrip()
    for text in (whole, without_last_line):
        with suppress(InputError):
            return parse_json(text.removesuffix(",") + "}}")
    with suppress(InputError):
        return parse_json(whole + "}")
    return None


def read_cache(document: Any, is_unfinished: bool) -> ImportedRun:
    """Convert a parsed Kernel Tuner cache to a run."""
    cache = validate_format(_KernelTunerCache, document, "a Kernel Tuner cache")
    check_configuration_count(len(cache.cache))
    check_knob_count(len(cache.tune_params_keys))
    notes = []
    if is_unfinished:
        notes.append(
            "Kernel Tuner did not finish writing this cache file, so some results may be missing. "
            "Every complete record in the file was read."
        )
    has_times = any("time" in record or "times" in record for record in cache.cache.values())
    if cache.cache and not has_times:
        raise InputError(
            f"This cache was tuned for {quoted(str(cache.objective))} and holds no `time` or "
            "`times` field. gridstride therefore has no latencies to show. Run Kernel Tuner "
            "again, and save the times."
        )
    if cache.objective not in ("time", None):
        notes.append(
            f"Kernel Tuner optimized the metric {str(cache.objective)[:80]}, but gridstride ranks "
            "the imported configurations by time."
        )
    origin = ImportDetails(
        tool="Kernel Tuner",
        kernel=cache.kernel_name or "",
        device=(cache.device_name or UNKNOWN_DEVICE).removeprefix("NVIDIA "),
        problem="" if cache.problem_size is None else str(cache.problem_size)[:80].strip("[]"),
        notes=notes,
    )
    points = [_record_to_point(key, record, cache) for key, record in cache.cache.items()]
    first_record: dict[str, Any] = next(iter(cache.cache.values()), {})
    started = parse_timestamp(first_record.get("timestamp"))
    return build_imported_run(origin, points, started=started, finished=not is_unfinished)


def _record_to_point(key: str, record: dict[str, Any], cache: _KernelTunerCache) -> Point:
    """Convert one record to a point. Its key lists the knob values, separated by commas."""
    names = cache.tune_params_keys
    key_values = dict(zip(names, key.split(","), strict=False))
    values = normalize_knob_values(
        {name: record.get(name, key_values.get(name, "")) for name in names}
    )
    # A failure is marked under the objective, which need not be the time.
    error = record.get("__error__")
    fields = (error, record.get("time"), *record.values())
    marker = next(
        (field for field in fields if isinstance(field, str) and field in _FAILURE_MARKERS), ""
    )
    if marker:
        return Point(values, *_FAILURE_MARKERS[marker])
    failed = error or record.get(str(cache.objective)) in _FAILURE_OBJECTIVES
    latency_us = mean_microseconds(record.get("time", record.get("times")), _US_PER_MS)
    if latency_us and not failed:
        return timed_point(values, latency_us, record.get("times"), _US_PER_MS)
    detail = str(error or record.get("time"))[:80]
    return Point(values, "failed", f"The record has no valid time ({detail}).")
