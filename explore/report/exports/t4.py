"""Exports a run in T4, the JSON results format that autotuners such as Kernel Tuner share."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gridstride.explore.execution.point import Point
from gridstride.explore.runs.importers import FAILURES
from gridstride.explore.runs.importers.t4 import COPY_MEASUREMENT
from gridstride.explore.runs.points import SHAPE, points_of
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import NativeRun
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.summary import summary_of

# This maps a status to T4's `invalidity`. If several names share a status, the first one is used.
_INVALIDITY_BY_STATUS = {status: name for name, (status, _) in reversed(FAILURES.items())}
_INVALIDITY_BY_STATUS["ok"] = "correct"
# T4 distinguishes failures that share one status here, so the start of the reason decides.
_INVALIDITY_BY_REASON = {
    r"(It|The kernel) (does|did) not compile": "compile",
    r"(It|The \w+|This configuration) (was still running|ran out of time|timed out)": "timeout",
    r"The launch was stopped because it was still running": "timeout",
}


def t4_text(run: Run) -> str:
    """Return a run as the text of a T4 results file."""
    summary = summary_of("", run)
    points = points_of(run)
    metadata = {
        "timeunit": "milliseconds",
        "kernel": summary.subject,
        "device": summary.device,
        "source": run.original_source,
        "provenance": run.provenance,
        "workload_axes": [SHAPE] if isinstance(run, LaunchRun) else run.workload_axes,
        "finished": summary.finished,
        "on_cpu": run.on_cpu,
        "disturbances": run.disturbances,
        "alike": [index for index, point in enumerate(points) if point.alike],
        # These were never tried, and every T4 `invalidity` would blame the configuration.
        "skipped": [
            {"index": index, "configuration": point.values, "reason": point.reason}
            for index, point in enumerate(points)
            if point.status == "unavailable"
        ],
    }
    timestamp = {"timestamp": run.started.isoformat()} if run.started else {}
    # A duplicate (`alike`) point has no samples. It shares the latency of the point that has them.
    timed_by_latency = {point.latency_us: point for point in points if not point.alike}
    results = []
    for point in points:
        if point.status == "unavailable":
            continue
        timed_point = timed_by_latency.get(point.latency_us) if point.alike else point
        results.append(timestamp | _result_entry(point, _runtimes(timed_point, run)))
    return json.dumps({"schema_version": "1.0.0", "metadata": metadata, "results": results}) + "\n"


def _result_entry(point: Point, runtimes_us: Sequence[float]) -> dict[str, Any]:
    """Convert a point to a T4 result, in milliseconds. A failure's reason replaces its time."""
    time = point.latency_us.value / 1000 if point.latency_us else point.reason
    copy = (
        [{"name": COPY_MEASUREMENT, "value": point.copy_us / 1000, "unit": "ms"}]
        if point.copy_us
        else []
    )
    specific_failures = (
        name for pattern, name in _INVALIDITY_BY_REASON.items() if re.match(pattern, point.reason)
    )
    return {
        "configuration": point.values,
        "times": {"runtimes": [runtime_us / 1000 for runtime_us in runtimes_us]},
        "invalidity": next(specific_failures, _INVALIDITY_BY_STATUS[point.status]),
        "correctness": int(point.status == "ok"),
        "measurements": [{"name": "time", "value": time, "unit": "ms"}, *copy],
        "objectives": ["time"],
    }


def _runtimes(point: Point | None, run: Run) -> Sequence[float]:
    """Return a point's timing samples in µs, or no samples if any of its calls has none.

    For several calls, the weighted samples are added quantile by quantile, so that the median of
    the result is still the sum of the calls' medians.
    """
    if not point or not point.latency_us or not all(call.samples_us for call in point.by_call):
        return []
    if not (point.calls and isinstance(run, NativeRun)):
        return point.samples_us
    weights = [call.weighted_repeats for call in run.request.mix_at(point.values).calls]
    quantiles = np.linspace(0, 1, point.samples)
    return [
        *np.dot(weights, [np.quantile(call.samples_us, quantiles) for call in point.calls]).tolist()
    ]
