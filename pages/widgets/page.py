"""The setup and cleanup around every page: styles, scripts, URL state, errors and warnings."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.kernels.errors import DeviceError, InputError
from gridstride.pages.widgets.autosave import take_save_warning
from gridstride.pages.widgets.display import escape_markdown
from gridstride.pages.widgets.jobs import begin_page, show_remaining_jobs
from gridstride.pages.widgets.links import close_link, open_link
from gridstride.pages.widgets.navigation import TITLES, ensure_navigation
from gridstride.pages.widgets.tab_state import save_tab_state
from gridstride.pages.widgets.visitor import cookie_script, current_user

_SCRIPTS = "".join(
    Path(__file__).with_name(name).read_text(encoding="utf-8")
    for name in ("history.js", "edits.js")
)


def show_page(name: str, body: Callable[[DeltaGenerator], None]) -> None:
    """Run a page by calling `body` with the container for its headline.

    If `body` raises an input, device or file error, the error is shown in that container.
    """
    ensure_navigation()
    st.set_page_config(f"{TITLES[name]} · gridstride", "▦", layout="wide")
    st.html(Path(__file__).with_name("style.css"))
    st.logo(str(Path(__file__).with_name("logo.svg")))
    script = cookie_script() + _SCRIPTS
    st.container(key="page-scripts").html(
        f"<script>{script}</script>", unsafe_allow_javascript=True
    )
    open_link(name)
    begin_page(name)
    _snapshot_tab()  # Do this early too, because a reload would interrupt a slow page.
    top = st.container(key="top")
    warnings_place = top.container()
    headline = top.container()
    complete = True
    try:
        body(headline)
    except (InputError, DeviceError, OSError) as error:
        headline.error(escape_markdown(str(error)))
        complete = False
    with top:
        show_remaining_jobs()
    _snapshot_tab()
    if save_warning := take_save_warning():
        warnings_place.warning(escape_markdown(save_warning))
    for problem in close_link(complete):
        warnings_place.warning(escape_markdown(problem))
    if st.session_state.pop("token.refused", False):
        warnings_place.warning(
            "The token that you entered is not this server's token. Copy the token from the "
            "terminal that runs `gridstride`."
        )
    _draw_sync_button()


def _snapshot_tab() -> None:
    save_tab_state(current_user().secret, current_user().is_owner)


def _draw_sync_button() -> None:
    """Draw a hidden button, at the end of the page, that is labelled with its click count.

    edits.js clicks it and waits for the count to change. The server has then processed every edit
    that was sent before the click.
    """
    clicks = st.session_state.get("sync_clicks", 0)
    incremented = {"sync_clicks": clicks + 1}
    st.button(str(clicks), key="sync-button", on_click=st.session_state.update, args=(incremented,))
