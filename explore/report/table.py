"""A table whose values keep their types, and whose columns are found by key."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from operator import itemgetter
from typing import Any, Generic, Literal, TypeVar

from gridstride.kernels.runtime.statistics import Interval

Record = TypeVar("Record")

# main:     shown in full everywhere
# folded:   shown everywhere, but collapsed on a page or in a notebook
# appendix: collapsed too, and left out of plain text, where it would bury the answer
Prominence = Literal["main", "folded", "appendix"]


@dataclass(frozen=True)
class Column(Generic[Record]):
    """One column. Code refers to it by `key`, and only readers see `heading`."""

    key: str
    heading: str
    value: Callable[[Record], Any]  # None or "" leaves the cell empty
    format: Callable[[Any], str] = str
    # This gives the number by which to sort a column whose values are not numbers.
    sort_by: Callable[[Record], float | None] | None = None

    def text(self, record: Record) -> str:
        """Return the formatted cell for a record."""
        value = self.value(record)
        return "" if value is None else self.format(value)

    def number(self, record: Record) -> float | None:
        """Return the number by which a record's cell is sorted, or None to sort it as text."""
        value: Any = (self.sort_by or self.value)(record)
        if isinstance(value, Interval):
            value = value.value
        if isinstance(value, datetime):
            return value.timestamp()
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return float(value) if is_number and math.isfinite(value) else None


@dataclass(frozen=True)
class Table(Generic[Record]):
    """A table with one row for each record. No cell is computed until the table is shown."""

    id: str
    title: str
    records: Sequence[Record]
    columns: Sequence[Column[Record]]
    prominence: Prominence = "main"
    keeps_every_row: bool = False  # If False, plain text may truncate a long table.
    # This formats a record as one line, for tables whose cells are too long for columns.
    as_line: Callable[[Record], str] | None = None

    def values(self, key: str) -> list[Any]:
        """Return the values of the column with this key, unformatted."""
        column = {column.key: column for column in self.columns}[key]
        return [column.value(record) for record in self.records]

    @cached_property
    def shown_columns(self) -> list[Column[Record]]:
        """The columns that have text in at least one row."""
        return [column for column in self.columns if any(map(column.text, self.records))]

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.shown_columns]

    def text_rows(self, limit: int | None = None) -> list[list[str]]:
        """Return the formatted cells of the first `limit` rows, in the order of `headings`."""
        columns = self.shown_columns
        return [[column.text(record) for column in columns] for record in self.records[:limit]]


def text_table(table_id: str, rows: Sequence[Mapping[str, str]]) -> Table[Mapping[str, str]]:
    """Make a table from rows that are already formatted. Each maps a heading to a cell's text."""
    headings = rows[0] if rows else ()
    columns: list[Column[Mapping[str, str]]] = [
        Column(heading, heading, itemgetter(heading)) for heading in headings
    ]
    return Table(table_id, "", rows, columns)


def format_count(count: int) -> str:
    return f"{count:,}"
