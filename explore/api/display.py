"""Rendering a report in Python: as text for `repr`, and as HTML and charts in a notebook.

The HTML renderer is imported on first use, because it loads every other export format with it.
"""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from gridstride.explore.report.report import Report
from gridstride.explore.report.table import Table
from gridstride.kernels.errors import replace_unprintable

_MAX_TEXT_ROWS = 20


class ReportDisplay:
    """The base class of results that display as a report, which is built only when needed."""

    def __init__(self, build_report: Callable[[], Report]) -> None:
        self._build_report = build_report

    def __repr__(self) -> str:
        return report_text(self._build_report())

    def _repr_html_(self) -> str:
        from gridstride.explore.report.exports.html import html_summary

        report = self._build_report()
        return html_summary(report) + _html_tables(report)

    def _ipython_display_(self) -> None:
        """Show the summary, the charts and the tables as separate outputs of a notebook cell."""
        if "ipykernel" not in sys.modules:  # IPython is running in a terminal.
            print(repr(self))
            return
        from gridstride.explore.report.exports.html import html_heading, html_summary

        display = importlib.import_module("IPython.display").display
        report = self._build_report()
        display({"text/html": html_summary(report), "text/plain": report_text(report)}, raw=True)
        for picture in report.pictures:
            display({"text/html": html_heading(picture.title, "h4", picture.caption)}, raw=True)
            picture.draw().to_plotly().show()
        display({"text/html": _html_tables(report)}, raw=True)


def report_text(report: Report) -> str:
    """Render a report as plain text, without its pictures and appendix tables."""
    lines = [text for text in (report.finding, report.metrics_line, *report.note_texts()) if text]
    for table in report.shown_tables:
        if table.prominence != "appendix":
            lines += ["", f"{table.title}:", *map(replace_unprintable, _table_lines(table))]
    return "\n".join(lines)


def _table_lines(table: Table[Any]) -> list[str]:
    """Align a table's columns. Cells are not wrapped, so that a message can be searched for."""
    if table.as_line:
        return [table.as_line(record) for record in table.records]
    rows = table.text_rows(None if table.keeps_every_row else _MAX_TEXT_ROWS)
    widths = [max(map(len, cells)) for cells in zip(table.headings, *rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (table.headings, *rows)]
    if len(rows) < len(table.records):
        lines.append(f"Showing the first {len(rows)} of {len(table.records):,} rows.")
    return lines


def _html_tables(report: Report) -> str:
    from gridstride.explore.report.exports.html import html_table

    return "".join(html_table(table, "h4", can_fold=True) for table in report.shown_tables)
