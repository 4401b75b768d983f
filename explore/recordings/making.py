"""Making a recording on the installed GPU."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial

from explore.devices import why_not
from explore.distributions import opening_workload
from explore.estimates.calibration import Measured
from explore.estimates.draws import draws
from explore.estimates.fitting import calibrate
from explore.jobs import Progress
from explore.lessons import LESSONS
from explore.lessons.lesson import Lesson
from explore.limits.mistakes import MISTAKES
from explore.limits.trial import try_launch
from explore.measure import measure
from explore.recordings.recording import Answered, Recording, listing_key, source_hash
from explore.run import Question
from explore.runs.file import RunFile
from explore.tracing import trace_choices
from explore.tuning.meter import LiveMeter
from explore.tuning.mix import Mix
from explore.tuning.question import TuneQuestion
from explore.tuning.search import tune
from explore.tuning.usual_values import sweep_values
from kernels.errors import DeviceError
from kernels.gpu.listings import Listing, listing_of
from kernels.op import Choice, Op
from kernels.ops import all_ops, op_named
from kernels.probe import Probe
from kernels.sampling import Sampling
from kernels.specs import ARCHITECTURES, CARDS, GpuSpec
from kernels.timeline import Timeline

FITTED_WORKLOADS, TESTED_WORKLOADS = 240, 100
_FITTING_SEED, _TESTING_SEED = 100, 200
_SETTINGS = 8  # for each preset's kernel, on each workload
_SAMPLING = Sampling(seconds=0.15, precision=0.01, floor_us=0.05)


def record(progress: Progress, workloads: int = FITTED_WORKLOADS) -> Recording:
    for kind in ("gpu", "cpu"):
        if reason := why_not(kind):
            raise DeviceError(
                f"{reason} A recording needs a GPU, and a compiler for its CPU lesson."
            )
    meter, quiet = LiveMeter("gpu", 60, progress.cancelled), Progress(cancelled=progress.cancelled)
    gpu = meter.device.spec
    assert isinstance(gpu, GpuSpec)
    listings = _listings(gpu)  # first, because it needs tools that may be missing

    runs, jobs = [], list(_jobs(gpu, quiet))
    for done, (name, job) in enumerate(jobs):
        progress.step(0.3 * done / len(jobs), name)
        runs.append(job().named(name))
    progress.step(0.3, "Putting the classic mistakes to the driver")
    answers = [Answered(probe=p, answer=try_launch(p, quiet).answer) for p in _probes(gpu)]
    tested = workloads * TESTED_WORKLOADS // FITTED_WORKLOADS
    fit_to = _measured(meter, _FITTING_SEED, workloads, progress, (0.4, 0.75))
    test_on = _measured(meter, _TESTING_SEED, tested, progress, (0.75, 0.98))
    progress.step(0.98, "Fitting the estimates")
    return Recording(
        gpu=gpu,
        made=datetime.now(UTC),
        source_hash=source_hash(),
        runs=runs,
        driver_answers=answers,
        listings=listings,
        calibration=calibrate(gpu, fit_to, test_on),
    )


def _jobs(gpu: GpuSpec, progress: Progress) -> Iterator[tuple[str, Callable[[], RunFile]]]:
    for op in all_ops().values():
        question = Question(workload=opening_workload(op), choice=_upstream(op), device="gpu")
        yield f"Explore: {op.name}", partial(_launch, question, op.joins_shapes, progress)
        yield f"Sweep: {op.name}", partial(_sweep, op, gpu, progress)
    for lesson in LESSONS.values():
        for setting in lesson.settings:
            job = partial(_launch, lesson.measurement(setting), lesson.has_timeline, progress)
            yield lesson.run_name(setting), job
        if swept := lesson.sweep():
            yield lesson.run_name(None), partial(_launch, swept, False, progress)


def _upstream(op: Op) -> Choice:
    return Choice("after" if "after" in op.gpu_presets else "best")


def _launch(question: Question, traced: bool, progress: Progress) -> RunFile:
    file = RunFile.of(measure(question, progress))
    if not traced:
        return file
    choices = {str(name): Choice(name) for name in op_named(question.workload.op).gpu_presets}
    timelines = trace_choices(question.workload, choices, True, progress)
    drawn = {name: each for name, each in timelines.items() if isinstance(each, Timeline)}
    return file.model_copy(update={"timelines": drawn})


def _sweep(op: Op, gpu: GpuSpec, progress: Progress) -> RunFile:
    """Of the cap and the block size: upstream's kernel, if it has a cap, and else ours."""
    mix, choice = Mix.of(opening_workload(op)), _upstream(op)
    if "grid_cap" in op.gpu_presets[choice.preset].kernel.ignores:
        choice = Choice("best")
    axes = {name: sweep_values(name, mix, choice, gpu) for name in ("grid_cap", "block")}
    question = TuneQuestion(mix=mix, choice=choice, device="gpu", axes=axes, goal="sweep")
    return RunFile.of(tune(question, progress))


def _probes(gpu: GpuSpec) -> list[Probe]:
    refused = (
        lesson.refused(lesson.plans(setting, gpu))
        for lesson in LESSONS.values()
        if lesson.device == "gpu"
        for setting in lesson.settings
    )
    return [*(mistake.probe for mistake in MISTAKES.values()), *filter(None, refused)]


def _listings(gpu: GpuSpec) -> dict[str, Listing]:
    lessons: list[Lesson] = [each for each in LESSONS.values() if each.device == "gpu"]
    wanted = {
        entry: source
        for lesson in lessons
        for setting in lesson.settings
        for source, entry in lesson.compiled(lesson.plans(setting, CARDS["h100"]))
    }
    return {
        listing_key(entry, architecture): listing_of(source, entry, architecture)
        for entry, source in wanted.items()
        for architecture in sorted({*ARCHITECTURES, gpu.architecture})
    }


def _measured(
    meter: LiveMeter, seed: int, workloads: int, progress: Progress, span: tuple[float, float]
) -> list[Measured]:
    gpu, measured = meter.device.spec, list[Measured]()
    assert isinstance(gpu, GpuSpec)
    for done, (workload, choices) in enumerate(draws(seed, workloads, _SETTINGS, gpu)):
        share = span[0] + (span[1] - span[0]) * done / workloads
        progress.step(share, f"Measuring random workloads: {done:,} of {workloads:,}")
        results = meter.time(workload, choices, _SAMPLING, with_copy=False).results
        if failed := next((result for result in results if not result.timing), None):
            raise DeviceError(
                f"A kernel failed on {workload.op} {workload.shapes[0]}. {failed.reason}"
            )
        latencies = [result.timing.latency_us.value for result in results if result.timing]
        measured.append(Measured(workload=workload, choices=choices, latencies_us=latencies))
    return measured
