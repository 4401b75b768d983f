"""Helpers that show text, tables, downloads and code in the same way on every page."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import streamlit as st

from gridstride.explore.formatting import Row
from gridstride.explore.report.table import text_table
from gridstride.kernels.errors import InputError
from gridstride.pages.widgets.table import show_sortable_table

if TYPE_CHECKING:
    from gridstride.explore.report.codegen import CodeFormat

T = TypeVar("T")

_MAX_STATIC_TABLE_ROWS = 12
_MAX_CODE_CHARS = 30_000
_MAX_UNSCROLLED_LINES = 13
_CODE_SPAN_OR_PUNCTUATION = re.compile(r"(`[^`\r\n]+`(?!`))|([!-/:-@\[-`{-~])")


def escape_markdown(text: str) -> str:
    """Escape Markdown punctuation in text, except inside `code` spans.

    Messages quote what users typed, which must never be rendered as links or images.
    """

    def escape(match: re.Match[str]) -> str:
        code_span, punctuation = match.groups()
        return code_span or f"\\{punctuation}"

    return _CODE_SPAN_OR_PUNCTUATION.sub(escape, text)


def show_finding(sentence: str, key: str = "top", place: Any = st) -> None:
    """Show a sentence in the large type of a page's verdict. `key` must be unique on the page."""
    place.container(key=f"finding-{key}").markdown(escape_markdown(sentence))


def show_captions(texts: Iterable[str], place: Any = st) -> None:
    """Show each text that is not empty as a caption."""
    for text in filter(None, texts):
        place.caption(escape_markdown(text))


def show_rows(rows: Sequence[Row], title: str = "") -> None:
    """Show rows of text as a static table, or as a scrolling one if there are many."""
    if rows and title:
        st.markdown(f"**{escape_markdown(title)}**")
    if len(rows) > _MAX_STATIC_TABLE_ROWS:
        show_sortable_table(text_table("rows", rows), max_height=320)
    elif rows:
        escaped = [
            {escape_markdown(heading): escape_markdown(cell) for heading, cell in row.items()}
            for row in rows
        ]
        st.table(escaped, hide_index=True, border="horizontal")


@contextmanager
def toast_on_failure(outcome: str) -> Iterator[None]:
    """Catch an input or file error, and show it in a toast that starts with `outcome`.

    This is for widget callbacks, which have no place on the page to show an error.
    """
    try:
        yield
    except (InputError, OSError) as error:
        st.toast(escape_markdown(f"{outcome} {error}"), duration="long")


def download_button(
    label: str, content: Any, file_name: str, place: Any = st, **button_options: Any
) -> None:
    """Draw a download button. `content` may be a function that generates the file on demand."""
    place.download_button(
        label, content, file_name, on_click="ignore", icon=":material/download:", **button_options
    )


def show_generated_code(code_formats: Sequence["CodeFormat[T]"], subject: T) -> None:
    """Let the user pick a format, and show and offer the code generated from `subject` in it."""
    formats = {code_format.title: code_format for code_format in code_formats}
    with st.container(
        horizontal=True, vertical_alignment="bottom", horizontal_alignment="distribute"
    ):
        title = st.segmented_control(
            "**Generated code**", list(formats), default=next(iter(formats)), required=True
        )
        selected = formats[title or next(iter(formats))]
        text = selected.generate(subject)
        download_button(f"Download {selected.file_name}", text, selected.file_name)
    is_long = text.count("\n") > _MAX_UNSCROLLED_LINES
    st.code(text[:_MAX_CODE_CHARS], selected.language, height=300 if is_long else "content")
    if len(text) > _MAX_CODE_CHARS:
        st.caption("Only the beginning of the code is shown. Download the file to see the rest.")
