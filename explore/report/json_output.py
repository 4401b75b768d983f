"""Converts plans and runs to the JSON that commands print with `--json`. The keys are public."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from gridstride.explore.execution.point import Point
from gridstride.explore.report.findings import run_finding
from gridstride.explore.report.sweep_findings import sweep_finding
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import NativeRun
from gridstride.explore.runs.records.ranked import RankedRun
from gridstride.explore.runs.records.ranking import workload_latencies
from gridstride.explore.runs.records.recommendation import Recommendation, recommend
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.sweep_run import START, SweepRun
from gridstride.explore.workloads.plans import WorkloadPlans
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.runtime.timeline import Timeline

_TIMING_FIELDS = ("latency_us", "samples_us", "stopped", "host_us", "waits_for_host", "tick_us")


def sweep_json(
    sweep: SweepRun | ImportedRun | RuleRun, with_points: bool = False
) -> dict[str, Any]:
    """Summarise a sweep as JSON. `with_points` adds the result of every configuration."""
    native = None if isinstance(sweep, ImportedRun) else sweep
    best = recommend(sweep)
    document: dict[str, Any] = {
        "best": best and _recommendation_json(best),
        "evaluated": sweep.evaluated,
        "configurations": sweep.configurations,
        "finished": sweep.finished,
        "seconds": sweep.seconds,
        "finding": sweep_finding(sweep),
        "source": sweep.source,
        "provenance": sweep.provenance,
        "error_band": native.error_band if native else None,
        "device": asdict(native.spec) if native and native.spec else {"name": sweep.device_name},
        "versions": sweep.versions,
        "disturbances": sweep.disturbances,
        "remarks": native.remarks if native else [],
        "written": coverage_json(sweep) if isinstance(sweep, SweepRun) else {},
        "simulated": _simulated_json(sweep) if isinstance(sweep, SweepRun) else None,
        "plateau": [_point_json(sweep, point) for point in sweep.ranking.all_winners_and_ties],
    }
    if with_points:
        document["points"] = [_point_json(sweep, point) for point in sweep.points]
    return document


def _recommendation_json(best: Recommendation) -> dict[str, Any]:
    """Describe the recommended configuration, and its latency on each workload."""
    start_latencies = (
        workload_latencies(best.start) if best.start and best.start.latency_us else None
    )
    slowdowns = best.sweep.ranking.case_slowdowns(best.point)
    return {
        "op": best.request.mix.op,
        "kernel": best.point.launched and best.point.launched.kernel,
        "knobs": best.knobs,
        **_latency_json(best.point.latency_us),
        "latency_is": best.sweep.statistic,
        "source": best.sweep.source_of(best.point),
        "gains": best.changes_anything,
        "speed_up_over_after": _ratio_json(best.speed_up_over("after")),
        "speed_up_over_start": _ratio_json(best.speed_up_over(START)),
        "workloads": [
            {
                "name": case.label,
                "weight": case.weight,
                **_latency_json(workload_latencies(best.point)[index]),
                "start_latency_us": start_latencies[index].value if start_latencies else None,
                "slowdown": slowdowns[index].value,
                "beyond_upstream_cap": case.cap_exemption or None,
            }
            for index, case in enumerate(best.request.mix.cases)
        ],
        "notes": best.request.mix.notes,
    }


def _point_json(sweep: RankedRun, point: Point) -> dict[str, Any]:
    return {
        "values": point.values,
        "status": point.status,
        "reason": point.reason,
        **_latency_json(point.latency_us),
        "samples": point.samples,
        "source": sweep.source_of(point),
    }


def _latency_json(latency: Interval | None) -> dict[str, Any]:
    return {
        "latency_us": latency and latency.value,
        "interval_us": [latency.low, latency.high] if latency and latency.half_width else None,
    }


def _ratio_json(ratio: Interval | None) -> dict[str, float | None] | None:
    """Convert a ratio. An estimate gets null bounds: the sweep's `error_band` covers it."""
    if ratio and not ratio.half_width:
        return {"value": ratio.value, "low": None, "high": None}
    return asdict(ratio) if ratio else None


def plans_json(plans: WorkloadPlans) -> dict[str, Any]:
    """Describe a workload's planned launches and any hardware limits that they break."""
    return {
        "ok": not plans.violations,
        "device": plans.per_call[0].device.name,
        "launches": [
            {"grid": launch.grid, "block": launch.block, "call": number}
            for number, plan in enumerate(plans.per_call)
            for launch in plan.launches
        ],
        "blocks": plans.blocks,
        "idle_blocks": plans.idle_blocks,
        "violations": [
            {"limit": violation.limit, "message": violation.message}
            for violation in plans.violations
        ],
        "calls": [_call_json(plan) for plan in plans.per_call],
    }


def _call_json(plan: Plan) -> dict[str, Any]:
    return {"output_shape": plan.call.output_shape, "kernel": plan.kernel.name, "knobs": plan.knobs}


def launch_json(run: LaunchRun, timelines: Mapping[str, Timeline | str]) -> dict[str, Any]:
    """Describe a launch run. The top-level figures are those of the chosen configuration.

    `timelines` maps a configuration's name to its block timeline, or to the reason why it has none.
    """
    return {
        **_total_json(run, run.chosen),
        "source": run.source,
        "device": asdict(run.spec),
        "versions": run.versions,
        "finding": run_finding(run),
        "copy_gigabytes_per_second": run.gigabytes_per_second(run.copy_us),
        "disturbances": run.disturbances,
        "remarks": run.remarks,
        "written": coverage_json(run),
        "simulated": _simulated_json(run),
        "results": [_total_json(run, name) for name in run.totals],
        "calls": _calls_json(run),
        "timelines": {
            name: timeline if isinstance(timeline, str) else asdict(timeline)
            for name, timeline in timelines.items()
        },
    }


def coverage_json(run: NativeRun) -> dict[str, dict[str, int]]:
    """Report how many elements of each output the baseline of a user's kernel wrote."""
    return {
        name: {"elements": output.elements, "written": output.written}
        for name, output in run.coverage.items()
    }


def _simulated_json(run: NativeRun) -> dict[str, Any] | None:
    return asdict(run.simulated) if run.simulated else None


def _total_json(run: LaunchRun, name: str) -> dict[str, Any]:
    """Describe the named configuration's result, totalled over all calls.

    A correct result with no latency had an empty output, and is reported as taking 0 µs.
    """
    point = run.totals[name]
    latency = point.latency_us or (Interval(0, 0, 0) if point.status == "ok" else None)
    return {
        "name": name,
        "status": point.status,
        "reason": point.reason,
        "latency_us": latency and latency.value,
        "interval_us": latency and [latency.low, latency.high],
        "gigabytes_per_second": run.gigabytes_per_second(point.latency_us),
        "share_of_copy": point.share_of_copy,
        "host_us": point.host_us,
        "samples": point.samples_on_all_calls if point.latency_us else 0,
        "stopped": point.stopped,
        "verified": point.status == "ok",
    }


def _calls_json(run: LaunchRun) -> list[dict[str, Any]]:
    """Describe each distinct call of a launch run, with every configuration's result on it."""
    points_by_call = {call.index: points for call, points in run.by_call()}
    unmeasured = dict.fromkeys(run.totals, Point())
    documents = []
    for index, target, repeats in run.request.target.calls:
        points = points_by_call.get(index, unmeasured)
        copy_timings = (asdict(point.copy) for point in points.values() if point.copy)
        documents.append(
            {
                "index": index,
                "repeats": repeats,
                "elements": target.output_elements,
                "bytes_moved": target.bytes_moved,
                "results": {name: _result_json(point) for name, point in points.items()},
                "copy_us": next(copy_timings, None),
            }
        )
    return documents


def _result_json(point: Point) -> dict[str, Any]:
    """Describe one configuration's result on one call."""
    fields = asdict(point)
    document = {key: fields[key] for key in ("status", "reason", "launched", "registers")}
    document["timing"] = {key: fields[key] for key in _TIMING_FIELDS} if point.latency_us else None
    return document
