"""Rendering a report on a page. Pages place their own controls between its parts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import streamlit as st

from gridstride.explore.report.report import Picture, Report
from gridstride.explore.report.table import Table
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown, show_captions, show_rows
from gridstride.pages.widgets.verdict import show_metrics

_HEADER_PIXELS = 38
_ROW_PIXELS = 35


def show_overview(report: Report) -> None:
    """Show a report's warnings and labelled figures, which go above its charts."""
    for warning in report.note_texts("warning"):
        st.warning(escape_markdown(warning))
    if report.metrics:
        show_metrics(report.metrics, st.container(horizontal=True, gap="medium"))


def show_picture(picture: Picture) -> None:
    show_chart(picture.draw(), picture.id, picture.title, picture.caption)


def show_tables_and_remarks(report: Report) -> None:
    """Show a report's summary, main tables and remarks, which go below its charts."""
    show_captions(report.note_texts("summary"))
    for main_table in report.shown_tables:
        if main_table.prominence == "main":
            show_table(main_table)
    show_captions(report.note_texts("remark"))


def show_collapsed_tables(report: Report, key: str) -> None:
    """Show a report's secondary tables in expanders, computing each only when it is expanded."""
    for detail_table in report.shown_tables:
        if detail_table.prominence != "main":
            label = f"{detail_table.title} ({len(detail_table.records):,})"
            expander = st.expander(label, key=f"{detail_table.id}-{key}", on_change="rerun")
            if expander.open:
                with expander:
                    show_table(detail_table, with_title=False)


def show_table(report_table: Table[Any], with_title: bool = True) -> None:
    """Show a report's table, or one caption per record if the table defines a one-line form."""
    if report_table.records and with_title:
        st.markdown(f"**{escape_markdown(report_table.title)}**")
    if report_table.as_line:
        show_captions(map(report_table.as_line, report_table.records))
    else:
        headings = _unique_headings(report_table.headings)
        show_rows([dict(zip(headings, row, strict=True)) for row in report_table.text_rows()])


def _unique_headings(headings: Iterable[str]) -> list[str]:
    """Pad repeated headings with spaces. A knob may have the same name as one of our columns."""
    distinct: list[str] = []
    for heading in headings:
        padded = heading
        while padded in distinct:
            padded += " "
        distinct.append(padded)
    return distinct


def selectable_table(
    report_table: Table[Any],
    key: str,
    on_pick: Callable[[list[int]], None],
    max_height: int,
    first_columns: Sequence[str],
    widths: dict[str, int],
    **dataframe_options: Any,
) -> None:
    """Show a table with selectable rows, and call `on_pick` with the selected rows' indices.

    `first_columns` and `widths` refer to columns by key. Sizes are in pixels.
    """

    def on_select() -> None:
        if rows := sorted(st.session_state[key].selection.rows):
            on_pick(rows)

    keys = [column.key for column in report_table.shown_columns]
    st.dataframe(
        [dict(zip(keys, row, strict=True)) for row in report_table.text_rows()],
        hide_index=True,
        height=min(_HEADER_PIXELS + _ROW_PIXELS * len(report_table.records), max_height),
        key=key,
        on_select=on_select,
        column_order=[name for name in dict.fromkeys([*first_columns, *keys]) if name in keys],
        column_config={
            column.key: st.column_config.Column(column.heading, width=widths.get(column.key))
            for column in report_table.shown_columns
        },
        **dataframe_options,
    )
