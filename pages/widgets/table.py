"""A Streamlit component that shows a table. Its browser side is table.js.

`st.dataframe` sorts a formatted cell such as "1.2 ms" as text, clips long cells, and selects a row
only from its checkbox. This component sorts by value, wraps its cells and opens a row on any click.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.components import v2

from gridstride.explore.report.table import Table

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


def show_sortable_table(
    table: Table[Any],
    key: str | None = None,
    max_height: int = 460,
    column_keys: Sequence[str] = (),
    on_open: Callable[[Any], None] | None = None,
    row_ids: Sequence[str | int] = (),
    open_id: str | int | None = None,
) -> None:
    """Draw a table, which scrolls if it is taller than `max_height` pixels.

    `column_keys` chooses and orders the columns. To let the user open rows, pass `key`, an id for
    each row, the id of the row to highlight, and `on_open`, which is given the clicked row's id.
    """
    columns = table.shown_columns
    if column_keys:
        columns_by_key = {column.key: column for column in columns}
        columns = [columns_by_key[name] for name in column_keys if name in columns_by_key]

    def open_clicked_row() -> None:
        clicked_id = st.session_state[str(key)].clicked
        if on_open and clicked_id in row_ids:
            on_open(clicked_id)

    data = {
        "id": table.id,
        "columns": [
            {
                "key": column.key,
                "heading": column.heading,
                "texts": [column.text(record) for record in table.records],
                "numbers": [column.number(record) for record in table.records],
            }
            for column in columns
        ],
        "maxHeight": max_height,
        "rowIds": list(row_ids),
        "openId": open_id,
    }
    v2.component("table", js=_SCRIPT, isolate_styles=False)(
        key=key, data=data, on_clicked_change=open_clicked_row
    )
