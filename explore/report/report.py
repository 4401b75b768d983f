"""The Report type, which pages, the terminal, Python results and HTML exports all render."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.table import Table, format_count

# summary: continues the finding
# warning: a reason to distrust the figures
# picture: helps to read the pictures
# remark:  anything else, such as where the figures came from
NoteKind = Literal["summary", "warning", "picture", "remark"]


@dataclass(frozen=True)
class Note:
    """A paragraph of a report. Its kind decides where and how it is shown."""

    kind: NoteKind
    text: str


@dataclass(frozen=True)
class Metric:
    """A labelled figure, such as a latency or a speed-up."""

    id: str
    label: str
    value: float
    text: str  # This is the formatted value, with its unit.
    help: str = ""  # A page shows this explanation of the figure in a tooltip.


def count_metric(metric_id: str, label: str, count: int, help_text: str = "") -> Metric:
    """Make a labelled figure that is a whole number."""
    return Metric(metric_id, label, count, format_count(count), help_text)


@dataclass(frozen=True)
class Picture:
    """A chart, which is drawn only when it is shown."""

    id: str
    title: str
    draw: Callable[[], Figure]
    caption: str = ""
    is_detail: bool = False  # A page shows a detail chart only on request.


@dataclass(frozen=True)
class Report:
    """Everything that is shown about a result. `finding` is its headline."""

    title: str
    finding: str
    metrics: Sequence[Metric] = ()
    notes: Sequence[Note] = ()
    pictures: Sequence[Picture] = ()
    tables: Sequence[Table[Any]] = ()

    @property
    def metrics_line(self) -> str:
        """The labelled figures as one line of text."""
        return "; ".join(f"{metric.label}: {metric.text}" for metric in self.metrics)

    @property
    def shown_tables(self) -> list[Table[Any]]:
        """The tables that have rows."""
        return [table for table in self.tables if table.records]

    def table(self, table_id: str) -> Table[Any]:
        return {table.id: table for table in self.tables}[table_id]

    def note_texts(self, *kinds: NoteKind) -> list[str]:
        """Return the notes of these kinds, or all the notes if no kind is given."""
        return [note.text for note in self.notes if not kinds or note.kind in kinds]

    def with_remark(self, text: str) -> "Report":
        return replace(self, notes=[*self.notes, Note("remark", text)])

    def with_table(self, table: Table[Any]) -> "Report":
        return replace(self, tables=[*self.tables, table])


def make_notes(kind: NoteKind, texts: Iterable[str]) -> list[Note]:
    """Make a note of this kind from each text that is not empty."""
    return [Note(kind, text) for text in texts if text]
