"""`gridstride record`: capture this GPU's results, so that the app can show them without a GPU.

A recording holds the runs behind the lessons and the opening pages, the driver's responses to
illegal launches, compiled code listings, regridded library calls, and a calibration of the latency
model. For the built-in ops, the model is fitted to one set of random workloads and tested on
another. For users' kernels, it is fitted to microbenchmarks and tested on realistic kernels.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click

from gridstride.explore.commands.terminal.options import NEW_FILE, json_flag
from gridstride.explore.commands.terminal.output import (
    print_json,
    print_status,
    print_table,
    print_text,
    show_progress,
)
from gridstride.explore.execution.devices import unavailable_reason
from gridstride.explore.execution.executor import Executor, WorkerExecutor
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.messages import Batch
from gridstride.explore.lessons import LESSONS
from gridstride.explore.lessons.lesson import Lesson
from gridstride.explore.limits.mistakes import MISTAKES
from gridstride.explore.limits.trial import try_launch
from gridstride.explore.model.benchmarking import CALIBRATION_SAMPLING, measure_kernel, with_demands
from gridstride.explore.model.calibration import MeasuredWorkload, SimulationCalibration
from gridstride.explore.model.causes import with_cause
from gridstride.explore.model.fitting import accuracy_rows, calibrate
from gridstride.explore.model.held_out_kernels import held_out_kernels
from gridstride.explore.model.microbenchmarks import BenchmarkKernel, microbenchmarks
from gridstride.explore.model.random_workloads import random_workloads
from gridstride.explore.model.simulation_fitting import MeasuredKernel, calibrate_simulation
from gridstride.explore.request.default_values import default_sweep_values
from gridstride.explore.request.request import Request
from gridstride.explore.runs.file import relabel_as_recorded
from gridstride.explore.runs.library import save_recording
from gridstride.explore.runs.recording import (
    ProbeResponse,
    Recording,
    current_kernel_hashes,
    listing_key,
)
from gridstride.explore.runs.records.launch_run import LaunchRun, as_launch
from gridstride.explore.runs.records.sweep_run import SweepRun, as_sweep
from gridstride.explore.runs.store import Store
from gridstride.explore.search.measuring import measure
from gridstride.explore.search.regridding import Regridding, tune_library_call_grids
from gridstride.explore.search.tracing import trace_choices
from gridstride.explore.workloads.distributions import default_workload
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.costs.device import DeviceCosts
from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.files import check_new_file, write_new_file
from gridstride.kernels.ops import all_ops, built_in_op
from gridstride.kernels.ops.op import KernelChoice, Op
from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.specs import ARCHITECTURES, GPUS, GpuSpec, require_gpu
from gridstride.kernels.runtime.listings import MemoryInstructions, list_memory_instructions
from gridstride.kernels.runtime.timeline import Timeline
from gridstride.kernels.targets.graph.library_calls import CALLS, LibraryChoice
from gridstride.kernels.targets.op.target import OpTarget

FITTED_WORKLOADS = 560
TESTED_WORKLOADS = 280
MAX_SKIPPED_WORKLOADS = 10  # If more workloads of either set failed, the estimates would be skewed.
_MIN_MEASURED_SHARE = 0.8  # This share of each set of benchmark kernels must succeed.
_FITTING_SEED = 100
_TESTING_SEED = 4_909

# The progress bar stands at these fractions when each stage ends.
_RUNS_DONE = 0.25
_REGRIDDING_DONE = 0.3
_FITTING_SET_DONE = 0.6
_TEST_SET_DONE = 0.75
_MICROBENCHMARKS_DONE = 0.92
_HELD_OUT_KERNELS_DONE = 0.98


def record(progress: Progress, workloads: int = FITTED_WORKLOADS) -> Recording:
    """Make a recording on the installed GPU. The model is fitted to `workloads` random ones.

    With fewer workloads than usual, the benchmark kernels are thinned out in proportion.
    """
    for kind in ("gpu", "cpu"):
        if reason := unavailable_reason(kind):
            raise DeviceError(
                f"{reason} To make a recording, you need both a GPU and a C++ compiler. The "
                "compiler is needed because one of the recorded lessons runs on the CPU."
            )
    executor = WorkerExecutor("gpu", progress.cancelled)
    silent_progress = Progress(cancelled=progress.cancelled)
    gpu = require_gpu(executor.device.spec)
    listings = _compile_listings(gpu)  # This comes first, because its tools may be missing.

    runs = []
    jobs = list(_run_jobs(gpu, silent_progress))
    for done, (name, job) in enumerate(jobs):
        progress.step(_RUNS_DONE * done / len(jobs), name)
        runs.append(job().with_changes(name=name))
    progress.step(_RUNS_DONE, "Recording the driver's responses to illegal launches")
    driver_answers = [
        ProbeResponse(probe=probe, answer=try_launch(probe, silent_progress).answer)
        for probe in _illegal_launches(gpu)
    ]
    regriddings = list(_regrid_library_calls(progress))

    test_workloads = workloads * TESTED_WORKLOADS // FITTED_WORKLOADS
    fitting_span = (_REGRIDDING_DONE, _FITTING_SET_DONE)
    testing_span = (_FITTING_SET_DONE, _TEST_SET_DONE)
    fitting_set = _measure_random_workloads(
        executor, _FITTING_SEED, workloads, progress, fitting_span
    )
    test_set = _measure_random_workloads(
        executor, _TESTING_SEED, test_workloads, progress, testing_span
    )
    progress.step(_TEST_SET_DONE, "Fitting the latency model")
    calibration = calibrate(gpu, fitting_set, test_set)
    simulation = record_simulation_calibration(
        executor, DeviceCosts(**calibration.device_costs), progress, FITTED_WORKLOADS // workloads
    )
    calibration = calibration.model_copy(update={"simulation": simulation})
    return Recording(
        gpu=gpu,
        made=datetime.now(UTC),
        kernel_hashes=current_kernel_hashes(),
        runs=[
            relabel_as_recorded(with_cause(run, calibration) if isinstance(run, LaunchRun) else run)
            for run in runs
        ],
        driver_answers=driver_answers,
        listings=listings,
        calibration=calibration,
        regriddings=regriddings,
    )


def record_simulation_calibration(
    executor: Executor, device_costs: DeviceCosts, progress: Progress, step: int = 1
) -> SimulationCalibration | None:
    """Fit and test the model for users' kernels, on every `step`th benchmark kernel.

    Returns None if too many of them cannot run on this GPU, which then gets no error band.
    """
    fitting_span = (_TEST_SET_DONE, _MICROBENCHMARKS_DONE)
    testing_span = (_MICROBENCHMARKS_DONE, _HELD_OUT_KERNELS_DONE)
    fitting_set = _measure_kernels(executor, microbenchmarks()[::step], progress, fitting_span)
    test_set = _measure_kernels(executor, held_out_kernels()[::step], progress, testing_span)
    if not fitting_set or not test_set:
        print_status(
            "Too many benchmark kernels failed, so the estimates for your own kernels on this GPU "
            "will have no error band."
        )
        return None
    return calibrate_simulation(device_costs, fitting_set, test_set)


def _measure_kernels(
    executor: Executor,
    kernels: Sequence[BenchmarkKernel],
    progress: Progress,
    span: tuple[float, float],
) -> list[MeasuredKernel]:
    """Measure and then simulate some kernels. Return [] if too many of them fail."""
    span_start, span_end = span
    half = (span_end - span_start) / 2
    latencies_us = {}
    for done, kernel in enumerate(kernels):
        text = f"Measuring benchmark kernels: {done:,} of {len(kernels):,}"
        progress.step(span_start + half * done / len(kernels), text)
        try:
            latencies_us[kernel.name] = measure_kernel(executor, kernel)
        except InputError as error:
            print_status(f"The benchmark kernel {kernel.name} was skipped. {error}")

    def show_counted(share: float) -> None:
        progress.step(span_start + half * (1 + share), "Simulating the benchmark kernels")

    measured = with_demands(kernels, latencies_us, require_gpu(executor.device.spec), show_counted)
    return measured if len(measured) >= _MIN_MEASURED_SHARE * len(kernels) else []


def _regrid_library_calls(progress: Progress) -> Iterator[Regridding]:
    """Regrid each library call. One that cannot be made or captured is skipped with a message."""
    for done, name in enumerate(CALLS):
        fraction = _RUNS_DONE + (_REGRIDDING_DONE - _RUNS_DONE) * done / len(CALLS)
        progress.step(fraction, f"Regridding {name}")
        silent_progress = Progress(cancelled=progress.cancelled)
        try:
            yield tune_library_call_grids(
                LibraryChoice.with_default_shapes(name), True, silent_progress
            ).as_recorded()
        except (InputError, DeviceError) as error:
            print_status(f"The library call {name} was skipped. {error}")


def _run_jobs(
    gpu: GpuSpec, progress: Progress
) -> Iterator[tuple[str, Callable[[], LaunchRun | SweepRun]]]:
    """Yield the name of each run that a recording holds, with a function that measures it."""
    for op in all_ops().values():
        request = Request.launch(default_workload(op), op.upstream_choice, "gpu")
        yield f"Explore: {op.name}", partial(_measure_launch, request, op.joins_shapes, progress)
        yield f"Sweep: {op.name}", partial(_measure_sweep, op, gpu, progress)
    for lesson in LESSONS.values():
        for setting in lesson.all_control_states:
            request = lesson.launch_request(setting)
            job = partial(_measure_launch, request, lesson.has_timeline, progress)
            yield lesson.run_name(setting), job
        if sweep_request := lesson.sweep_request():
            yield lesson.run_name(None), partial(_measure_launch, sweep_request, False, progress)


def _measure_launch(request: Request, with_timelines: bool, progress: Progress) -> LaunchRun:
    """Measure a launch request, and optionally trace the blocks of each of its op's presets."""
    run = as_launch(measure(request, progress))
    if not with_timelines:
        return run
    presets = built_in_op(request.workload.op).gpu_presets
    choices = {str(name): KernelChoice(name) for name in presets}
    traces = trace_choices(request.workload, choices, True, progress)
    timelines = {name: trace for name, trace in traces.items() if isinstance(trace, Timeline)}
    return run.with_changes(timelines=timelines)


def _measure_sweep(op: Op, gpu: GpuSpec, progress: Progress) -> SweepRun:
    """Sweep the grid cap and block size of upstream's kernel, or of `best` if that has no cap."""
    mix = Mix.of(default_workload(op))
    choice = op.upstream_choice
    if "grid_cap" in op.gpu_presets[choice.preset].kernel.unsupported_knobs:
        choice = KernelChoice("best")
    axes = {name: default_sweep_values(name, mix, choice, gpu) for name in ("grid_cap", "block")}
    request = Request(mix=mix, choice=choice, device="gpu", axes=axes, goal="sweep")
    return as_sweep(measure(request, progress))


def _gpu_lessons() -> list[Lesson]:
    return [lesson for lesson in LESSONS.values() if lesson.device == "gpu"]


def _illegal_launches(gpu: GpuSpec) -> list[Probe]:
    """Return the launches to try on the driver: the common mistakes, and the lessons' own."""
    probes = [mistake.probe for mistake in MISTAKES.values()]
    for lesson in _gpu_lessons():
        for setting in lesson.all_control_states:
            if probe := lesson.refused_launch(lesson.plans(setting, gpu)):
                probes.append(probe)
    return probes


def _compile_listings(gpu: GpuSpec) -> dict[str, MemoryInstructions]:
    """Compile the kernels whose code the lessons show, for this GPU and all known architectures."""
    source_by_entry = {}
    for lesson in _gpu_lessons():
        for setting in lesson.all_control_states:
            for source, entry in lesson.listed_kernels(lesson.plans(setting, GPUS["h100"])):
                source_by_entry[entry] = source
    return {
        listing_key(entry, architecture): list_memory_instructions(source, entry, architecture)
        for entry, source in source_by_entry.items()
        for architecture in sorted({*ARCHITECTURES, gpu.architecture})
    }


def _measure_random_workloads(
    executor: Executor, seed: int, workloads: int, progress: Progress, span: tuple[float, float]
) -> list[MeasuredWorkload]:
    """Measure random workloads for the latency model, moving the progress bar across `span`.

    A few workloads may fail and be skipped, so that one worker crash does not waste minutes of
    recording. Incorrect output raises DeviceError at once.
    """
    gpu = require_gpu(executor.device.spec)
    span_start, span_end = span
    measurements: list[MeasuredWorkload] = []
    for done, (workload, choices) in enumerate(random_workloads(seed, workloads, gpu)):
        fraction = span_start + (span_end - span_start) * done / workloads
        progress.step(fraction, f"Measuring random workloads: {done:,} of {workloads:,}")
        batch = Batch(
            target=OpTarget(workload),
            candidates=[*choices],
            sampling=CALIBRATION_SAMPLING,
            with_copy=False,
        )
        try:
            points = executor.time(batch).points
        except (InputError, DeviceError) as error:
            points = [Point({}, "failed", str(error))]
        label = f"{workload.op} {workload.shapes[0]}"
        failed = [point for point in points if not point.latency_us]
        incorrect = [point for point in failed if point.status == "wrong"]
        skipped_so_far = done - len(measurements)
        if not failed:
            latencies = [point.latency_us.value for point in points if point.latency_us]
            measurements.append(
                MeasuredWorkload(workload=workload, choices=choices, latencies_us=latencies)
            )
        elif incorrect:
            raise DeviceError(
                f"A kernel's output is incorrect on the workload {label}. {incorrect[0].reason}"
            )
        elif skipped_so_far >= MAX_SKIPPED_WORKLOADS:
            raise DeviceError(
                "Too many workloads failed, so the recording was stopped. The last workload to "
                f"fail was {label}. {failed[0].reason}"
            )
        else:
            print_status(f"The workload {label} was skipped. {failed[0].reason}")
    return measurements


@click.command(short_help="Record this GPU's results so that machines with no GPU can show them.")
@click.option(
    "--output", "-o", type=NEW_FILE, help="Also write the recording to this new file, to share it."
)
@json_flag
def command(output: Path | None, as_json: bool) -> None:
    """Record the installed GPU's results, for use on machines without a GPU.

    This measures the lessons, timelines and sweeps, records the driver's responses to illegal
    launches, and calibrates the latency estimates. It takes a few minutes. Load the file on another
    machine with `gridstride import`.
    """
    if output:
        output = check_new_file(output)
    with show_progress() as progress:
        recording = record(progress)
    try:
        saved_path = save_recording(recording, Store.of_owner())
    finally:  # The --output copy is written even if saving to the store failed.
        if output:
            write_new_file(output, recording.as_bytes())
    path = output or saved_path
    if as_json:
        accuracy = recording.calibration.accuracy
        by_kernel = {name: figures.model_dump() for name, figures in accuracy.items()}
        simulation = recording.calibration.simulation
        print_json(
            {
                "file": str(path),
                "runs": len(recording.runs),
                "accuracy": by_kernel,
                "accuracy_on_own_kernels": simulation and simulation.accuracy.model_dump(),
            }
        )
    else:
        print_text(
            f"Recorded {len(recording.runs)} runs on the {recording.gpu.name}. The recording is "
            f"saved in {path}."
        )
        print_text("Accuracy of the estimates, on workloads that were not used to fit the model:")
        print_table(accuracy_rows(recording.calibration))
