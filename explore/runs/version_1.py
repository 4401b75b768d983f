"""Migrating runs from format version 1.

Version 1 had separate layouts for a launch and a sweep, and stored a preset's name rather than the
launches that it made. Migration has two steps: `migrate_run_document` converts the JSON to
version 2's layout, and `resolve_presets` plans the presets again to fill in what each point
launched.
"""

from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter

from gridstride.explore.execution.point import LaunchRecord, Point, sum_points
from gridstride.explore.model.calibration import Calibration, MeasuredWorkload
from gridstride.explore.model.causes import with_cause
from gridstride.explore.model.fitting import calibrate
from gridstride.explore.request.axes import LAUNCH_AXIS, upstream_values
from gridstride.explore.request.request import CUSTOM_CONFIG_NAME
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import NativeRun, used_kernel_hashes
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.records.sweep_run import START, SweepRun
from gridstride.explore.workloads.mix import Mix, heaviest_call_index
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.sources import code_hash
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.statistics import median_interval

Document = dict[str, Any]

_POINTS = TypeAdapter(list[Point])
_OLD_CUSTOM_OP = "own"  # This was version 1's name for the op "custom".
# Between the two steps, `kernel_hashes` holds version 1's one hash of all kernels under this key.
_ALL_KERNELS = "*"


def migrate_run_document(file: Document) -> Document:
    """Convert a version 1 document to version 2's layout, still without what was launched."""
    launch = file.get("launch")
    sweep = file.get("sweep")
    if bool(launch) == bool(sweep):
        raise ValueError("it needs either `launch` or `sweep`")
    run = _migrate_launch(launch) if launch else _migrate_sweep(dict(file["sweep"]))
    if device := run.get("device"):
        run["device"] = {**device, "libraries": device["peers"]}
    unchanged: Document = {key: file[key] for key in ("name", "saved", "timelines") if key in file}
    hashes = {_ALL_KERNELS: file["kernel_hash"]} if file.get("kernel_hash") else {}
    return {**run, **unchanged, "kernel_hashes": hashes}


def _migrate_launch(launch: Document) -> Document:
    """Convert a launch, regrouping its results from one entry per call to one point per name."""
    request = {**launch["question"], "goal": "launch"}
    request["mix"] = {"cases": [{"workload": _migrate_workload(request.pop("workload"))}]}
    request["libraries"] = request.pop("peers", None)
    nonempty_calls = [call for call in launch["calls"] if call["elements"]]
    counted_calls = TypeAdapter(Mix).validate_python(request["mix"]).calls
    points = []
    for name in launch["calls"][0]["results"]:
        call_points = []
        for call in nonempty_calls:
            result = call["results"][name]
            timing = result.get("timing") or {}
            call_points.append({**result, **timing, "copy": call.get("copy_us"), "finalist": True})
        total = sum_points(_POINTS.validate_python(call_points), counted_calls, [1])
        points.append(replace(total, values={LAUNCH_AXIS: name}))
    axes = {"axes": [LAUNCH_AXIS], "workload_axes": [], "configurations": len(points)}
    return {**launch, **axes, "question": request, "points": points}


def _migrate_sweep(sweep: Document) -> Document:
    """Convert a sweep's request, points and references to version 2's layout."""
    if request := dict(sweep.get("question") or {}):
        cases = [
            {**case, "workload": _migrate_workload(case["workload"])}
            for case in request["mix"]["cases"]
        ]
        sampling = {"cold": request.pop("cold", True)}
        sweep["question"] = {
            **request,
            "mix": {**request["mix"], "cases": cases},
            "sampling": sampling,
        }
    references = {
        name: _migrate_point(point) for name, point in sweep.get("references", {}).items()
    }
    return {**sweep, "points": list(map(_migrate_point, sweep["points"])), "references": references}


def _migrate_point(point: Document) -> Document:
    """Convert a sweep's point. Version 1 saved each call's samples, but not its latency."""
    samples_by_call = point.get("samples_us") or [[]]
    copy_us = point.get("copy_us")
    point = {**point, "copy": copy_us and {"value": copy_us, "low": copy_us, "high": copy_us}}
    if blocks := point.get("blocks"):
        # The block count is all that is known of its launches until `resolve_presets` plans them.
        geometry = [[(blocks, 1, 1), (0, 0, 0), 0, 1]]
        point["launched"] = {
            "kernel": "",
            "knobs": {},
            "geometry": geometry,
            "waves": point["waves"],
        }
    is_sampled_mix = point.get("cases_us") and samples_by_call[0]
    if len(samples_by_call) == 1 and not is_sampled_mix:
        return {**point, "samples_us": samples_by_call[0]}
    calls = [
        {"samples_us": samples, "latency_us": asdict(median_interval(samples))}
        for samples in samples_by_call
    ]
    return {**point, "samples_us": [], "calls": calls}


def _migrate_workload(workload: Document) -> Document:
    if workload["op"] != _OLD_CUSTOM_OP:
        return workload
    return {**workload, "op": "custom"}


def resolve_presets(run: LaunchRun | SweepRun | ImportedRun) -> Run:
    """Fill in what each point launched, by planning the preset that version 1 named.

    The presets have not changed since version 1, and a test checks that they do not.
    """
    if isinstance(run, ImportedRun):
        return run
    request = run.request
    choices = {str(name): KernelChoice(name) for name in request.target.presets(run.spec)}
    choices |= {CUSTOM_CONFIG_NAME: request.choice, START: request.choice, **request.also}
    if isinstance(run, LaunchRun):
        points = [
            _with_launches(run, point, choices.get(str(point.values[LAUNCH_AXIS])))
            for point in run.points
        ]
        return with_cause(
            run.with_changes(points=points, kernel_hashes=_resolved_hashes(run, points))
        )
    points = [_with_launches(run, point, request.choice_at(point.values)) for point in run.points]
    references = {
        name: _with_launches(run, point, choices.get(name))
        for name, point in run.references.items()
    }
    return run.with_changes(
        points=points,
        references=references,
        kernel_hashes=_resolved_hashes(run, [*points, *references.values()]),
        upstream=upstream_values(request.mix, request.choice, run.spec),
    )


def _with_launches(run: NativeRun, point: Point, choice: KernelChoice | None) -> Point:
    """Return the point with `launched` set, on itself and on each call, from `choice`'s plans."""
    calls = run.request.mix_at(point.values).calls if point.latency_us or point.calls else []
    if not choice or not calls:
        return point
    launches = {}
    for index, call in enumerate(calls):
        if point.calls and point.calls[index].status == "illegal":
            continue
        plan = call.target.plan(choice, run.spec)
        if not plan.violations:
            launches[index] = LaunchRecord.of(plan)

    heaviest = launches.get(heaviest_call_index(calls))
    saved = point.launched
    if heaviest and saved:
        if saved.blocks != heaviest.blocks:
            # The preset made another launch when the run was saved, so the saved one is used.
            heaviest = replace(saved, kernel=heaviest.kernel, knobs=dict(choice.knobs))
            launches = dict.fromkeys(launches, heaviest)
        heaviest = replace(heaviest, waves=saved.waves)

    call_points = tuple(
        replace(call_point, launched=launches.get(index))
        for index, call_point in enumerate(point.calls)
    )
    if not call_points and calls[0].repeats > 1 and point.samples_us:
        # The samples are of a single call, but the point's latency covers all of its repeats.
        single = Point(latency_us=median_interval(point.samples_us), samples_us=point.samples_us)
        call_points = (replace(single, launched=heaviest),)
        point = replace(point, samples_us=())
    return replace(point, launched=heaviest, calls=call_points)


def _resolved_hashes(run: NativeRun, points: list[Point]) -> dict[str, str]:
    """Turn version 1's one hash of all the kernels into a hash for each kernel that ran."""
    request = run.request
    hashes = used_kernel_hashes(request, run.spec, points)
    sources = request.target.kernel_sources(run.spec)
    saved_hash = run.kernel_hashes.get(_ALL_KERNELS, "")
    return hashes if saved_hash == code_hash(*sources) else dict.fromkeys(hashes, saved_hash)


def refit_calibration(calibration: Document) -> Calibration:
    """Fit the current model to the measurements in a version 1 calibration.

    Version 1's constants belong to an older model, so only its measurements can be reused.
    """
    measurements = TypeAdapter(list[MeasuredWorkload])
    fit_to = measurements.validate_python(calibration["fitted_to"])
    test_on = measurements.validate_python(calibration["tested_on"])
    return calibrate(TypeAdapter(GpuSpec).validate_python(calibration["gpu"]), fit_to, test_on)
