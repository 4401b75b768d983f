"""The app's pages, in a bar along the top."""

from pathlib import Path
from typing import Any

import streamlit as st

from gridstride.pages.widgets.visitor import identify_visitor

TITLES = {
    "explore": "Explore",
    "tune": "Tune",
    "kernel": "Your kernel",
    "audit": "Audit",
    "limits": "Launch limits",
    "lessons": "Lessons",
    "exercises": "Exercises",
    "runs": "Runs",
}
_SHOWN = "navigation.shown"


def page_file(name: str) -> Path:
    return Path(__file__).parents[1] / f"{name}.py"


def navigation() -> Any:
    """Identify the visitor, draw the navigation bar, and return the page that the URL names."""
    st.session_state[_SHOWN] = True
    identify_visitor()
    pages = [st.Page(page_file(name), title=title) for name, title in TITLES.items()]

    def redirect_to_first_page() -> None:
        st.switch_page(pages[0], query_params=st.query_params.to_dict())

    # Streamlit's default page has no URL path of its own, so the default is a hidden redirect.
    home = st.Page(redirect_to_first_page, title="Home", default=True, visibility="hidden")
    return st.navigation([home, *pages], position="top")


def ensure_navigation() -> None:
    """Set up navigation and rerun, if this session has not done so yet.

    Until a server's first call to `st.navigation`, a link to a page bypasses app.py.
    """
    if _SHOWN not in st.session_state:
        navigation()
        st.rerun()
