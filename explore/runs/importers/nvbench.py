"""Importing NVBench's JSON output, which can hold several benchmarks on several devices.

NVBench calls each measured combination of axis values a state. Each state becomes one point.
"""

import math
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from gridstride.explore.execution.point import Point
from gridstride.explore.request.axes import GROUPING_AXES
from gridstride.explore.runs.importers import (
    UNKNOWN_DEVICE,
    build_imported_run,
    check_configuration_count,
    mean_interval,
    normalize_knob_values,
    to_microseconds,
    validate_format,
)
from gridstride.explore.runs.points import axes_of
from gridstride.explore.runs.records.imported_run import ImportDetails, ImportedRun
from gridstride.kernels.planning.knobs import Value

BENCHMARK, DEVICE = GROUPING_AXES

# NVBench does not say which axes change the work and which only how it is launched.
_KNOB = re.compile(
    r"(n|num)?(block|grid|thread|warp|unroll|tile|stage|grain)s?(size|dim)?[xyz]?|tpb|ipt"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_US_PER_SECOND = 1e6
# A state's latency is the first of these summaries that it has.
_MEAN_TAGS = ("nv/cold/time/gpu/mean", "nv/cpu_only/time/cpu/mean", "nv/batch/time/gpu/mean")


class _NamedValue(BaseModel):
    name: str
    type: str = ""
    value: Any = None


class _StateSummary(BaseModel):
    tag: str
    data: list[_NamedValue] | None = None


class _State(BaseModel):
    device: int | None = None
    axis_values: list[_NamedValue] | None = None
    summaries: list[_StateSummary] | None = None
    is_skipped: bool = False
    skip_reason: str = ""


class _Benchmark(BaseModel):
    name: str
    states: list[_State] | None = None


class _NvbenchDevice(BaseModel):
    id: int
    name: str


class _NvbenchFile(BaseModel):
    meta: dict[str, Any] = Field(default_factory=dict)
    devices: list[_NvbenchDevice] | None
    benchmarks: list[_Benchmark]


def read_states(document: Any) -> ImportedRun:
    """Convert parsed NVBench JSON to a run, guessing from their names which axes are knobs."""
    file = validate_format(_NvbenchFile, document, "NVBench JSON")
    states = [
        (benchmark.name, state) for benchmark in file.benchmarks for state in benchmark.states or ()
    ]
    check_configuration_count(len(states))
    devices = _device_names(file, {state.device for _, state in states})
    points = []
    for name, state in states:
        device_axis = {DEVICE: devices.get(state.device, "none")} if len(devices) > 1 else {}
        axes = {axis.name: _axis_value(axis) for axis in state.axis_values or ()}
        points.append(
            _state_to_point(normalize_knob_values({BENCHMARK: name, **device_axis, **axes}), state)
        )

    names = axes_of(points)
    knobs = [name for name in names if _is_knob(name)]
    benchmarks = list(dict.fromkeys(name for name, _ in states))
    origin = ImportDetails(
        tool="NVBench",
        kernel=benchmarks[0] if len(benchmarks) == 1 else f"{len(benchmarks):,} benchmarks",
        device=" and ".join(devices.values()) or UNKNOWN_DEVICE,
        versions=_versions(file),
        notes=[
            (
                "From the axis names, gridstride guessed that these NVBench axes are tunable "
                f"parameters (knobs): {', '.join(knobs) or 'none'}. The remaining axes describe "
                "the workload. Benchmark cases with different workloads are not ranked against "
                "each other."
            )
        ],
    )
    return build_imported_run(origin, points, [name for name in names if name not in knobs])


def _is_knob(name: str) -> bool:
    """Guess whether an axis is a knob. Whole words must match: `num_quantiles` is not a tile."""
    return any(_KNOB.fullmatch(word.lower()) for word in _WORD.findall(name))


def _device_names(file: _NvbenchFile, used: set[int | None]) -> dict[int | None, str]:
    """Return the name of each used device by id. Devices that share a name get their ids too."""
    names = {
        device.id: device.name.removeprefix("NVIDIA ")
        for device in file.devices or ()
        if device.id in used
    }
    counts = Counter(names.values())
    return {
        device_id: f"{name} ({device_id})" if counts[name] > 1 else name
        for device_id, name in names.items()
    }


def _versions(file: _NvbenchFile) -> dict[str, str]:
    with suppress(LookupError, TypeError):
        return {"nvbench": str(file.meta["version"]["nvbench"]["string"])}
    return {}


def _axis_value(axis: _NamedValue) -> Any:
    """Return an axis value as its declared type. Floats are rounded to 12 digits."""
    with suppress(ValueError, TypeError, OverflowError):
        if axis.type in ("int64", "float64"):
            return int(axis.value) if axis.type == "int64" else float(f"{float(axis.value):.12g}")
    return axis.value


def _state_to_point(values: dict[str, Value], state: _State) -> Point:
    """Convert a state to a point, with an interval from NVBench's noise and sample count."""
    if state.is_skipped:
        return Point(
            values,
            "unavailable",
            f"NVBench skipped this benchmark case. {state.skip_reason[:300]}".strip(),
        )
    numbers = {summary.tag: _summary_value(summary) for summary in state.summaries or ()}
    tag = next((tag for tag in _MEAN_TAGS if tag in numbers), "")
    mean = to_microseconds(numbers.get(tag), _US_PER_SECOND)
    if not mean:
        return Point(values, "failed", "NVBench reported no valid time for this benchmark case.")
    noise = numbers.get(tag.replace("mean", "stdev/relative"))
    samples = numbers.get(f"{tag.partition('/time')[0]}/sample_size")
    count = int(min(samples, 1e9)) if samples and noise is not None else 0
    latency = mean_interval(mean, mean * (noise or 0), count)
    return Point(values, "ok", latency_us=latency, sample_count=count)


def _summary_value(summary: _StateSummary) -> float | None:
    """Return a summary's value, if it is a finite number that is not negative."""
    for field in summary.data or ():
        with suppress(ValueError, TypeError, OverflowError):
            if field.name == "value" and 0 <= float(field.value) < math.inf:
                return float(field.value)
    return None
