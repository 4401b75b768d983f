"""Measuring and tuning, with every result saved as soon as it is known.

The simulator and the recordings are imported only where they are used, because tuning a Python
function needs neither, and its first call would wait for them.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import cast

from gridstride.explore.execution.devices import installed_gpu, unavailable_reason
from gridstride.explore.execution.executor import Executor
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.process import CancelledError
from gridstride.explore.execution.worker.queue import QUEUES
from gridstride.explore.request.request import Request
from gridstride.explore.runs.file import clean_run_name, truncate_run_name
from gridstride.explore.runs.records.knob_value import KnobValues
from gridstride.explore.runs.records.launch_run import LaunchRun, as_launch
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.run import Run, request_of
from gridstride.explore.runs.store import FileStamp, Store, new_id
from gridstride.explore.search.measuring import SearchOptions, measure
from gridstride.explore.search.recorder import Listeners
from gridstride.explore.search.sizes import RuleSizes, make_dispatch_rule
from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.planning.specs import DeviceSpec
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.runtime.timeline import Timeline


@dataclass
class SavedRun:
    """A run and its id in a store. If saving fails, the run survives and `problem` says why."""

    run: Run
    store: Store
    id: str = field(default_factory=new_id)
    problem: str = ""
    _saved_as: FileStamp | None = None  # This is the file's stamp after the last save.

    @property
    def stored_id(self) -> str | None:
        """The run's id, or None if it could not be saved or has been deleted."""
        return None if self.problem else self.id

    @property
    def save_message(self) -> str:
        """A sentence that says where the run was saved, or why it was not."""
        return self.problem or f"Saved as run {self.id}."

    def save(self) -> None:
        """Write the run to the store. A failure sets `problem` instead of raising."""
        try:
            self.store.save(self.id, self.run.with_changes(saved=datetime.now(UTC)))
            self.problem = ""
            self._saved_as = self.store.stamp(self.id)
        except OSError as error:
            self.problem = f"This run could not be saved: {error.strerror or error}."

    @property
    def was_deleted(self) -> bool:
        return bool(self._saved_as) and not self.store.stamp(self.id)

    def update(self) -> None:
        """Save the run again, unless it has been deleted. A name changed meanwhile is kept."""
        with self.store.locked():
            if self.was_deleted:
                self.problem = "This run was deleted."
                return
            if self._saved_as and self.store.stamp(self.id) != self._saved_as:
                with suppress(InputError):
                    self.run = self.run.with_changes(name=self.store.open(self.id).name)
            self.save()

    def add_timelines(self, timelines: Mapping[str, Timeline | str]) -> None:
        """Add new block timelines to a saved launch. Strings, which are errors, are ignored."""
        traced = {name: value for name, value in timelines.items() if isinstance(value, Timeline)}
        launch = as_launch(self.run)
        if traced.keys() - launch.timelines.keys():
            self.run = launch.with_changes(timelines=launch.timelines | traced)
            self.update()


def measure_and_save(
    request: Request,
    store: Store,
    name: str,
    progress: Progress,
    executor: Executor | None = None,
    options: SearchOptions | None = None,
    run_id: str = "",
    knob_values: KnobValues | None = None,
) -> SavedRun:
    """Measure a request, and save the run as it grows. A user's kernel is also simulated."""

    def work(listeners: Listeners) -> Run:
        if not request.target.can_be_simulated or not (gpu := installed_gpu()):
            return measure(request, progress, listeners, executor, options)
        from gridstride.explore.search.diagnosing import BackgroundDiagnosis

        with closing(BackgroundDiagnosis(request, gpu)) as diagnosis:
            run = measure(request, progress, diagnosis.following(listeners), executor, options)
            run = diagnosis.add_to(run)
        if run.simulated:
            listeners.on_update(run)
        return run

    return save_while_measuring(work, store, name, progress, run_id, knob_values)


def dispatch_and_save(
    request: Request,
    sizes: RuleSizes,
    device: DeviceSpec,
    store: Store,
    name: str,
    progress: Progress,
) -> tuple[RuleRun, SavedRun]:
    """Make a dispatch rule, and save it as it grows. Cancelling returns the partial run."""
    work = partial(make_dispatch_rule, request, sizes, device, progress, None)
    saved = save_while_measuring(work, store, name, progress)
    return cast(RuleRun, saved.run), saved


def save_while_measuring(
    work: Callable[[Listeners], Run],
    store: Store,
    name: str,
    progress: Progress,
    run_id: str = "",
    knob_values: KnobValues | None = None,
) -> SavedRun:
    """Call `work`, and save each point that it reports before the next is measured.

    If the saved run is deleted in the meantime, by any process, the work is cancelled.
    """
    name = clean_run_name(name)
    run_id = run_id or new_id()
    interrupted_name = truncate_run_name(f"Cut short: {name}" if name else "Cut short")
    saved: SavedRun | None = None
    points_saved = 0

    def save_whole_run(run: Run) -> None:
        nonlocal saved, points_saved
        if not (run.finished or run.evaluated):
            return
        if isinstance(run, LaunchRun):
            from gridstride.explore.model.causes import with_cause
            from gridstride.explore.runs.library import imported_calibration

            run = with_cause(run, imported_calibration(store, run.spec, run.request.mix.op))
        else:
            run = run.with_changes(knob_values=knob_values or {})
        default_name = interrupted_name if isinstance(run, LaunchRun) and not run.finished else name
        saved = saved or SavedRun(run.with_changes(name=default_name), store, run_id)
        was_renamed = saved.run.name not in (name, interrupted_name)
        saved.run = run.with_changes(name=saved.run.name if was_renamed else default_name)
        points_saved = len(run.points)
        saved.update()
        if saved.was_deleted:
            progress.cancelled.set()

    def append_to_journal(points: Sequence[Point]) -> None:
        nonlocal points_saved
        if saved and saved.was_deleted:
            progress.cancelled.set()
        elif store.stamp(run_id):
            with suppress(OSError):  # The next full save includes these, or reports the error.
                store.append(run_id, points_saved, points)
        points_saved += len(points)

    with store.mark_running(run_id):
        try:
            run = work(Listeners(save_whole_run, append_to_journal))
        except CancelledError:
            # A cancelled launch has no result. A deleted one is returned to say why it stopped.
            if not saved or (isinstance(saved.run, LaunchRun) and not saved.was_deleted):
                raise
            return saved
    return saved or SavedRun(run, store, run_id)


def why_run_cannot_repeat(run: Run) -> str:
    """Return why a run cannot be repeated on this machine, or "" if it can."""
    if isinstance(run, RuleRun) and not run.request:
        return (
            "The search for this dispatch rule cannot be run again. The rule was saved by "
            "gridstride 0.2.0, which did not store a rule's workload."
        )
    request = request_of(run)
    if not request:
        return (
            "Results imported from another tool cannot be run again, because the imported file "
            "does not say what was launched."
        )
    if request.target.why_not_repeatable:
        return request.target.why_not_repeatable
    reason = unavailable_reason(request.device)
    return f"This run needs a {request.device.upper()}. {reason}" if reason else ""


def run_again(run: Run, store: Store, max_time_limit: float, progress: Progress) -> SavedRun:
    """Repeat a run's request on this machine, and save the result as a new run.

    The request's time limit is capped at `max_time_limit` seconds. Raises DeviceError if the run
    cannot be repeated here.
    """
    original = request_of(run)
    reason = why_run_cannot_repeat(run)
    if reason or not original:
        raise DeviceError(reason)
    time_limit = min(original.time_limit, max_time_limit)
    sampling = SamplingOptions(original.sampling.cold)
    request = original.model_copy(update={"time_limit": time_limit, "sampling": sampling})
    if gpu := installed_gpu():
        cases = (replace(case, target=case.target.for_device(gpu)) for case in request.mix.cases)
        mix = replace(request.mix, cases=tuple(cases))
        request = request.model_copy(update={"mix": mix})
    # The new run gets another name, so that the old name still identifies the old run.
    name = truncate_run_name(run.name, " (again)") if run.name else ""
    if isinstance(run, RuleRun):
        sizes = RuleSizes(run.size_name, tuple(run.sizes))
        device = QUEUES[request.device].info().spec
        _, saved = dispatch_and_save(request, sizes, device, store, name, progress)
        return saved
    return measure_and_save(request, store, name, progress)
