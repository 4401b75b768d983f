"""Putting text, figures and tables on a page, the same way everywhere."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import streamlit as st

from explore.plots.style import Figure
from explore.tables import Row
from kernels.errors import InputError
from pages.widgets.navigation import ensure_navigation


def start_page(title: str) -> None:
    ensure_navigation()
    st.set_page_config(f"{title} · gridstride", "▦", layout="wide")
    st.html(Path(__file__).with_name("style.css"))
    st.logo(str(Path(__file__).with_name("logo.svg")))


def plain(text: str) -> str:
    """Markdown that shows this text as it is, but for `code`. Messages quote what users typed."""
    return re.sub(r"(`[^`\n]+`(?!`))|([!-/:-@\[-`{-~])", lambda m: m[1] or f"\\{m[2]}", text)


def finding(sentence: str, key: str = "top") -> None:
    st.container(key=f"finding-{key}").markdown(plain(sentence))


def chart(plot: Figure, key: str, title: str = "", caption: str = "") -> None:
    with st.container(gap=None):
        if title:
            st.markdown(f"**{title}**")
        if caption:
            st.caption(plain(caption))
        st.plotly_chart(plot, key=key, config={"displayModeBar": False})


def table(rows: Sequence[Row]) -> None:
    if len(rows) > 12:
        st.dataframe(rows, hide_index=True)
    elif rows:
        st.table(pd.DataFrame(rows).map(plain), hide_index=True, border="horizontal")


@contextmanager
def stopping_at_bad_input(where: st.delta_generator.DeltaGenerator) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        where.error(plain(str(error)))
        st.stop()
