"""Measuring and tuning, with every result saved as soon as it is known."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic

from explore.jobs import Progress
from explore.measure import measure
from explore.run import Question, Run
from explore.runs.file import R, RunFile
from explore.runs.store import Stamp, Store, new_id
from explore.tuning.point import Point
from explore.tuning.question import TuneQuestion
from explore.tuning.search import Listeners, tune
from explore.tuning.sweep import Sweep
from kernels.errors import InputError
from kernels.timeline import Timeline


@dataclass
class Kept(Generic[R]):
    """A result and its place in the store. A failure to save never costs the result."""

    result: R
    store: Store
    name: str = ""
    id: str = field(default_factory=new_id)
    timelines: dict[str, Timeline] = field(default_factory=dict)
    problem: str = ""
    _saved_as: Stamp | None = None

    @property
    def file(self) -> RunFile:
        return RunFile.of(self.result, self.name).model_copy(update={"timelines": self.timelines})

    def save(self) -> None:
        try:
            self.store.save(self.id, self.file)
            self.problem, self._saved_as = "", self.store.stamp(self.id)
        except OSError as error:
            self.problem = f"This run could not be saved: {error.strerror or error}."

    def update(self) -> None:
        """Saves it again, minding that it may have been renamed or deleted in the meantime."""
        if self._saved_as and (stamp := self.store.stamp(self.id)) != self._saved_as:
            if not stamp:
                self.problem = "This run was deleted."
                return
            with suppress(InputError):
                self.name = self.store.open(self.id).name
        self.save()

    def add_timelines(self, timelines: Mapping[str, Timeline | str]) -> None:
        drawn = {name: each for name, each in timelines.items() if isinstance(each, Timeline)}
        if drawn.keys() - self.timelines.keys():
            self.timelines |= drawn
            self.update()


def measure_and_keep(question: Question, store: Store, name: str, progress: Progress) -> Kept[Run]:
    try:
        kept = Kept(measure(question, progress), store, name)
    except BaseException:
        if progress.so_far:
            Kept(progress.so_far, store, f"Cut short: {name}" if name else "Cut short").save()
        raise
    kept.save()
    return kept


def tune_and_keep(
    question: TuneQuestion, store: Store, name: str, progress: Progress
) -> Kept[Sweep]:
    """A point is on the disk before it is shown, and before the next is measured."""
    kept: Kept[Sweep] | None = None
    points_kept = 0

    def save(sweep: Sweep) -> None:
        nonlocal kept, points_kept
        if not sweep.finished and not sweep.evaluated:
            return
        kept = kept or Kept(sweep, store, name)
        kept.result, points_kept = sweep, len(sweep.points)
        kept.update()

    def append(points: Sequence[Point]) -> None:
        nonlocal points_kept
        if kept and store.stamp(kept.id):
            with suppress(OSError):  # the next save holds these too, or says why it cannot
                store.append(kept.id, points_kept, points)
        points_kept += len(points)

    tune(question, progress, Listeners(save, append))
    assert kept
    return kept
