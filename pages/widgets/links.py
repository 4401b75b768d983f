"""Keeping a page's controls and its URL parameters in step.

When a page is opened, its URL sets the controls. After each rerun, the controls are written back to
the URL, so that the URL can be shared as a link. A link never presses a button.

Call `open_link` before the page, `bind_to_url` before each control, and `close_link` at the end.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st

from gridstride.kernels.errors import InputError, error_context, quoted
from gridstride.kernels.numbers import parse_signed_integer
from gridstride.pages.widgets.tab_state import preserved_control

T = TypeVar("T")

# The most characters in one parameter. Each can take three once it is percent-encoded.
MAX_URL_VALUE_CHARS = 1500
_MAX_UNKNOWN_PARAMETERS_SHOWN = 5
_MAX_OPTIONS_SHOWN = 20


@dataclass
class _UrlState:
    """The state of the current page's URL."""

    page: str
    # The incoming parameters, or None once the page has been drawn to its end with them.
    pending: dict[str, str] | None
    incoming: dict[str, str]
    applied_keys: set[str] = field(default_factory=set)  # The controls that the link has set.
    problems: list[str] = field(default_factory=list)
    known_names: set[str] = field(default_factory=set)  # The parameters that this page has.
    getters: dict[str, Callable[[], str | None]] = field(default_factory=dict)
    last_written: dict[str, str] | None = None


def _url_state() -> _UrlState:
    link: _UrlState = st.session_state["link"]
    return link


def open_link(page: str) -> None:
    """Start a rerun of a page, and read its URL if the user has just arrived.

    Later reruns ignore the URL, because it lags behind the controls.
    """
    if "link" not in st.session_state or _url_state().page != page:
        incoming = {name.replace("_", "-"): text for name, text in st.query_params.items()}
        repeated = [name for name in st.query_params if len(st.query_params.get_all(name)) > 1]
        problems = [
            f"The link sets the parameter {quoted(name)} more than once. The last value is used."
            for name in repeated
        ]
        st.session_state["link"] = _UrlState(page, incoming or None, incoming, problems=problems)
    _url_state().getters = {}


def arriving_parameters() -> dict[str, str] | None:
    """Return the parameters of a link that is being opened in this rerun, or else None."""
    link = _url_state()
    return None if link.applied_keys else link.pending


def pending_parameter(name: str) -> str | None:
    """Return a parameter of the link that is being opened, or "" if that link lacks it.

    Return None if no link is being opened.
    """
    pending = _url_state().pending
    return None if pending is None else pending.get(name, "")


def reopen_link() -> None:
    """Apply the incoming link again in the next rerun, if any part of it could not be used."""
    link = _url_state()
    if link.problems:
        st.session_state["link"] = _UrlState(link.page, link.incoming, link.incoming)


def bind_to_url(
    name: str, key: str, default: T, parse: Callable[[str], T], always: bool = False
) -> dict[str, Any]:
    """Tie the control with this key to the URL parameter `name`, and return its widget arguments.

    Call this before drawing the control. `parse` converts the parameter's text to a value, or
    raises `InputError`. The default value is left out of the URL unless `always` is set.
    """
    link = _url_state()
    name = name.replace("_", "-")
    if link.pending is not None and key not in link.applied_keys:
        link.applied_keys.add(key)
        value = default
        text = link.pending.get(name)
        if (
            text is not None
            and key in st.session_state
            and text == as_url_text(st.session_state[key])
        ):
            # This is a reload. Keep even an invalid value, so that the user can correct it.
            value = st.session_state[key]
        elif text is not None:
            try:
                value = parse(text)
            except InputError as error:
                link.problems.append(f"The link's `{name}` parameter was not used. {error}")
        st.session_state[key] = value

    def current_text() -> str | None:
        current = st.session_state.get(key, default)
        return as_url_text(current) if always or current != default else None

    write_url_parameter(name, current_text)
    return preserved_control(key)


def write_url_parameter(name: str, get_text: Callable[[], str | None]) -> None:
    """Register a URL parameter. `get_text` is called when the page ends, and None omits it."""
    _url_state().getters[name] = get_text
    _url_state().known_names.add(name)


def report_link_problem(problem: str) -> None:
    """Add a warning about the incoming link, unless it is already listed."""
    if problem not in _url_state().problems:
        _url_state().problems.append(problem)


def close_link(complete: bool) -> list[str]:
    """Write the controls' values to the URL, and return warnings about the incoming link.

    The warnings last until the user changes a control. `complete` is false if an error stopped the
    page early. Unused parameters then stay in the URL, since their controls may be drawn later.
    """
    link = _url_state()
    pending = link.pending or {}
    unused = {name: text for name, text in pending.items() if name not in link.known_names}
    texts = {name: get_text() for name, get_text in link.getters.items()}
    current = {name: text for name, text in texts.items() if text is not None}
    if link.pending is None and current != link.last_written:
        link.problems = []
    if complete:
        for name in list(unused)[:_MAX_UNKNOWN_PARAMETERS_SHOWN]:
            link.problems.append(
                f"The link's parameter {quoted(name)} was not used, because the page is not "
                "showing a control with that name."
            )
        link.pending = None
        unused = {}
    link.last_written = current
    if st.query_params.to_dict() != current | unused:
        st.query_params.from_dict(current | unused)
    return link.problems


def as_url_text(value: object) -> str:
    """Format a value as it appears in a URL, such as "1,2", "true" or "none"."""
    if isinstance(value, list | tuple):
        return ",".join(map(as_url_text, value))
    return str(value).lower() if isinstance(value, bool) or value is None else str(value)


def as_url_parameters(values: Mapping[str, object]) -> dict[str, str]:
    """Convert names and values to URL parameters."""
    return {name.replace("_", "-"): as_url_text(value) for name, value in values.items()}


def one_of(options: Iterable[T]) -> Callable[[str], T]:
    """Return a parser that matches text to one of the options, ignoring case."""
    options_by_text = {as_url_text(option).casefold(): option for option in options}

    def parse(text: str) -> T:
        if text.strip().casefold() not in options_by_text:
            listed = ", ".join(
                as_url_text(option)
                for option in list(options_by_text.values())[:_MAX_OPTIONS_SHOWN]
            )
            raise InputError(f"{quoted(text)} is not one of the allowed values: {listed}.")
        return options_by_text[text.strip().casefold()]

    return parse


def integer_between(minimum: int, maximum: int) -> Callable[[str], int]:
    """Return a parser for an integer from `minimum` to `maximum`, inclusive."""

    def parse(text: str) -> int:
        value = parse_signed_integer(text)
        if not minimum <= value <= maximum:
            raise InputError(
                f"{value:,} is out of range. Enter a number from {minimum:,} to {maximum:,}."
            )
        return value

    return parse


parse_bool = one_of([True, False])


def linked_select(
    place: Any,
    label: str,
    url_name: str,
    key: str,
    options: Iterable[T],
    default: T,
    **widget_options: Any,
) -> T:
    """Draw a select box that is tied to a URL parameter, and return its value."""
    option_list = list(options)
    binding = bind_to_url(
        url_name, key, default, one_of(option_list), widget_options.pop("always", False)
    )
    chosen: T = place.selectbox(
        label, option_list, option_list.index(default), **binding, **widget_options
    )
    return chosen


def example_pills(
    label: str, key: str, options: Iterable[str], on_pick: Callable[[], object] = lambda: None
) -> str | None:
    """Draw pills that pick an example, and return the selection, which is stored under `key`.

    An edit to another control may clear the selection. The pills are then replaced by a new widget.
    Otherwise a lagging browser could send the old selection again, which would undo that edit.
    """
    state = st.session_state
    selected = state.get(key)
    version_key = f"{key}.pills"
    version = state.get(version_key, 0)
    if state.get(f"{version_key}.{version}", selected) != selected:
        version += 1
    state[version_key] = version
    widget_key = f"{version_key}.{version}"
    state.setdefault(widget_key, selected)

    def on_change() -> None:
        if state[version_key] == version:
            state[key] = state[widget_key]
            on_pick()

    st.pills(label, list(options), key=widget_key, on_change=on_change, wrap=True)
    return selected


def linked_text_input(
    place: Any,
    label: str,
    url_name: str,
    key: str,
    default: str,
    parse: Callable[[str], T],
    **widget_options: Any,
) -> Callable[[], T]:
    """Draw a text field that is tied to a URL parameter, and return a function that parses it.

    Call that function after every control is drawn, because it may raise `InputError`. Numbers use
    this field because `st.number_input` does not send a value that is out of range, which would
    leave the previous result on the page.
    """

    def validate(text: str) -> str:
        parse(text)
        return text

    text = place.text_input(
        label, default, **bind_to_url(url_name, key, default, validate), **widget_options
    )

    def read_value() -> T:
        with error_context(label):
            return parse(text)

    return read_value
