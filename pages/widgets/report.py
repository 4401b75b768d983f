"""Rendering a report on a page. Pages place their own controls between its parts."""

from typing import Any

import streamlit as st

from gridstride.explore.report.report import Picture, Report
from gridstride.explore.report.table import Table
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown, show_captions
from gridstride.pages.widgets.table import show_sortable_table


def show_warnings(report: Report) -> None:
    """Show the reasons to distrust a report's figures, which go above its charts."""
    for warning in report.note_texts("warning"):
        st.warning(escape_markdown(warning))


def show_picture(picture: Picture) -> None:
    show_chart(picture.draw(), picture.id, picture.title, picture.caption)


def show_main_tables(report: Report) -> None:
    """Show the tables of a report that are never collapsed."""
    for main_table in report.shown_tables:
        if main_table.prominence == "main":
            show_table(main_table)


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
    elif report_table.records:
        show_sortable_table(report_table)
