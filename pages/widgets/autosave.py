"""Saving the user's edits as they are made, and restoring them in a later browser session.

Only an edit writes. A tab that merely shows an older value never overwrites a newer one.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import streamlit as st
from pydantic import TypeAdapter

from gridstride.kernels.errors import InputError
from gridstride.pages.widgets.tab_state import preserve_keys, preserved_control
from gridstride.pages.widgets.visitor import SessionUser, current_user

T = TypeVar("T")

_PROBLEM = "autosave.problem"


@cache
def _type_adapter(value_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(value_type)


@contextmanager
def reporting_failure() -> Iterator[None]:
    """Turn a failure to save into a warning on the page. The work stays in the tab."""
    try:
        yield
    except InputError as error:
        st.session_state[_PROBLEM] = str(error)
    except OSError as error:
        st.session_state[_PROBLEM] = f"The server cannot write to its disk: {error.strerror}."


def take_save_warning() -> str:
    """Return a warning if something could not be saved since the last call."""
    if problem := st.session_state.pop(_PROBLEM, ""):
        return (
            f"Your last change was not saved, so it will be lost when you close this tab. {problem}"
        )
    return ""


def save(key: str, value: object) -> None:
    """Save a value for the current user. A failure becomes a warning on the page."""
    with reporting_failure():
        current_user().saved_work.write(key, value)


def load(key: str, value_type: type[T], user: SessionUser | None = None) -> T | None:
    """Return the saved value for a key, if there is one of this type.

    Code that runs outside a session, as a download does, must say whose value it wants.
    """
    for work in (user or current_user()).readable_work:
        value: T | None = work.read(key, _type_adapter(cast(Hashable, value_type)))
        if value is not None:
            return value
    return None


def saved_keys(prefix: str) -> list[str]:
    return [key for work in current_user().readable_work for key in work.keys(prefix)]


def restore(key: str, value_type: type) -> None:
    """Put a saved value into the session's state, unless this tab has a value of its own."""
    preserve_keys(key)
    if key not in st.session_state and (value := load(key, value_type)) is not None:
        st.session_state[key] = value


def set_and_save(key: str, value: object) -> None:
    st.session_state[key] = value
    save(key, value)


def save_on_change(key: str) -> Callable[[], None]:
    """Return an `on_change` callback that saves the control with this key."""
    return lambda: save(key, st.session_state[key])


def saved_control(key: str, value_type: type) -> dict[str, Any]:
    """Restore a control's saved value, and return the widget arguments that save its edits."""
    restore(key, value_type)
    return {**preserved_control(key), "on_change": save_on_change(key)}
