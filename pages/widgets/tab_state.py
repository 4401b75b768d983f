"""Preserving a browser tab's control values and jobs across a reload.

A Streamlit session ends with its connection, so a reload would lose everything. The server
therefore keeps a snapshot of each tab's state in memory. A cookie names the tab that was last in
use, and a new session starts from a copy of that tab's snapshot.
"""

import copy
import secrets
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

_KEY = "tab_state"
_MAX_TABS = 500
_MAX_TABS_PER_VISITOR = 8


@dataclass
class TabState:
    """The part of one tab's session state that survives a reload."""

    tab: str = field(default_factory=lambda: secrets.token_hex(8))
    keys: set[str] = field(default_factory=set)  # The session state keys to preserve.
    values: dict[str, Any] = field(default_factory=dict)
    controls: set[str] = field(default_factory=set)  # The keys that belong to widgets.
    belongs_to_owner: bool = False


# Snapshots by visitor secret and tab id, with the most recently used last.
_SNAPSHOTS = OrderedDict[tuple[str, str], TabState]()
_SNAPSHOTS_LOCK = threading.Lock()


def tab_state() -> TabState:
    """Return the state of the current session's tab."""
    state: TabState = st.session_state[_KEY]
    return state


def restore_tab_state(secret: str, earlier_tab: str, is_owner: bool) -> None:
    """Start this session from a copy of an earlier tab's snapshot.

    A snapshot of the owner's tab is copied only if this session also has the start-up token.
    """
    earlier = _SNAPSHOTS.get((secret, earlier_tab), TabState())
    if earlier.belongs_to_owner and not is_owner:
        earlier = TabState()
    values = {key: copy.copy(value) for key, value in earlier.values.items()}
    st.session_state.update(values)
    st.session_state[_KEY] = TabState(keys=set(values), values=values)


def preserve_keys(*keys: str) -> None:
    """Mark session state keys whose values should survive a reload."""
    tab_state().keys.update(keys)


def preserved_control(key: str) -> dict[str, Any]:
    """Return the widget arguments that preserve a control's value across pages and reloads."""
    preserve_keys(key)
    tab_state().controls.add(key)
    return {"key": key, "persist_state": "session"}


def restore_controls() -> None:
    """Reset the controls to the values that they had at the end of the last full rerun.

    When a timer triggers a rerun, a slow browser can send values that are older than those.
    """
    for key in tab_state().controls & tab_state().values.keys():
        if st.session_state.get(key) != tab_state().values[key]:
            st.session_state[key] = tab_state().values[key]


def save_tab_state(secret: str, is_owner: bool) -> None:
    """Save a snapshot of this tab's state, and evict the oldest snapshots beyond the limits."""
    state = tab_state()
    state.belongs_to_owner = is_owner
    state.values = {key: st.session_state[key] for key in state.keys if key in st.session_state}
    with _SNAPSHOTS_LOCK:
        _SNAPSHOTS[secret, state.tab] = state
        _SNAPSHOTS.move_to_end((secret, state.tab))
        visitor_tabs = [tab_key for tab_key in _SNAPSHOTS if tab_key[0] == secret]
        over_visitor_limit = visitor_tabs[:-_MAX_TABS_PER_VISITOR]
        over_total_limit = list(_SNAPSHOTS)[:-_MAX_TABS]
        for tab_key in {*over_visitor_limit, *over_total_limit}:
            del _SNAPSHOTS[tab_key]
