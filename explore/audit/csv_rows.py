"""Read a table from a profiler's CSV output, which may be mixed with the program's own output.

A spreadsheet may have saved the file again, with another delimiter and other number formats.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from gridstride.explore.reading.streams import FileSource, open_text
from gridstride.kernels.errors import InputError
from gridstride.kernels.numbers import is_grouped_number

_MAX_LINES_BEFORE_HEADER = 10_000  # The profiled program's own output may come first.
_MAX_LINE_LENGTH = 2**20


class CsvRow(NamedTuple):
    cells: dict[str, str]  # This maps a column's name to its cell. A short row lacks some columns.
    columns: list[str]
    is_cut_short: bool  # The file ends inside one of this row's quoted cells.


class CsvTable:
    """The table whose header row has the two given columns, in that order."""

    def __init__(self, earlier_column: str, later_column: str) -> None:
        self._later_column = later_column
        self._header = re.compile(
            rf'(?=.*(?<!\w )\b{earlier_column}\b).*?([,;\t]) *("{{0,2}}){later_column}'
        )

    def is_in(self, source: FileSource) -> bool:
        with open_text(source) as text:
            return self._find_header(text) is not None

    def rows(self, source: FileSource) -> Iterator[CsvRow]:
        """Yield each line after the header as a row.

        Each line is parsed separately, because the program's own output may lie between the rows.
        """
        with open_text(source) as text:
            header = self._find_header(text)
            if not header:
                return
            delimiter, quotes = header.groups()

            def split(line: str) -> list[str]:
                if quotes == '""':  # A spreadsheet that expects semicolons saved it as one cell.
                    line = ";".join(_split_csv_line(line, ";")).rstrip(";")
                return [cell.strip() for cell in _split_csv_line(line, delimiter)]

            names = split(header.string)
            for line in _read_lines(text):
                is_cut_short = not line.endswith(("\n", "\r")) and line.count('"') % 2 == 1
                yield CsvRow(dict(zip(names, split(line), strict=False)), names, is_cut_short)

    def _find_header(self, text: TextIO) -> re.Match[str] | None:
        """Read up to and including the header row, and return its match, or None."""
        for line in islice(_read_lines(text), _MAX_LINES_BEFORE_HEADER):
            if len(line) >= _MAX_LINE_LENGTH:
                return None
            if self._later_column in line and (header := self._header.match(line)):
                return header
        return None


def plain_integer(text: str) -> str:
    """Remove the thousands separators or zero decimals that a spreadsheet or pandas added."""
    if text.isdigit():
        return text
    return re.sub(r"\D", "", text) if is_grouped_number(text) else re.sub("[.,]00?$", "", text)


def _read_lines(text: TextIO) -> Iterator[str]:
    """Yield the lines of `text`, splitting any that is longer than the limit."""
    return iter(lambda: text.readline(_MAX_LINE_LENGTH), "")


def _split_csv_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise InputError(
            f"A row of the CSV file cannot be read: {error}. Export it again."
        ) from None
