"""The workbench's editor: the file that it shows, and the marks beside its lines."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import streamlit as st

from gridstride.explore.report.line_details import line_costs, problem_locations
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.simulator.results import KernelError, LaunchResult
from gridstride.kernels.targets.source.compiler_messages import CompilerMessage
from gridstride.pages.widgets.editor import EditorEvents, LineMark, code_editor, take_editor_events
from gridstride.pages.widgets.kernel_controls import (
    EXAMPLE,
    LOADED_CODE,
    LOADED_EXAMPLE,
    SHOWN_FILE,
    fill_form,
    whole_form,
)

_CODE = "custom.code"
_HEADER_TEXT = "workbench.header_text"
_EDITED_HEADER = "workbench.edited_header"  # The name and text that the editor was last given.

Marks = list[tuple[str, LineMark]]  # Each mark has its file's name, which is "" for the main file.


def shown_file() -> str:
    name = st.session_state.get(SHOWN_FILE) or ""
    return name if name in whole_form()["headers"] else ""


def take_edits() -> EditorEvents:
    """Put an edited header in the form, and return what else the user did in the editor."""
    state = st.session_state
    form = whole_form()
    name, given_text = state.get(_EDITED_HEADER, ("", None))
    is_edited = form["code"] != state.get(LOADED_CODE)
    if name and form["headers"].get(name) == given_text != state[_HEADER_TEXT]:
        fill_form({"headers": {**form["headers"], name: state[_HEADER_TEXT]}})
        state[_EDITED_HEADER] = name, state[_HEADER_TEXT]
        is_edited = True
    if is_edited and state.get(EXAMPLE) == state.get(LOADED_EXAMPLE):
        state[EXAMPLE] = None  # Edited source is no longer the example.
    # Both are taken, so that a Ctrl+Enter in one file cannot take effect when it is next shown.
    code_events = take_editor_events(_CODE)
    header_events = take_editor_events(_HEADER_TEXT)
    return header_events if shown_file() else code_events


def compiler_location(message: CompilerMessage) -> Location | None:
    """Return the line that a message is about, if that is in the source or one of its headers."""
    if message.line:
        return Location("", message.line)
    path = posixpath.normpath(f"/{message.other_file}")
    for name in sorted(whole_form()["headers"], key=len, reverse=True):
        if message.other_line and path.endswith(f"/{name.replace('../', '')}"):
            return Location(name, message.other_line)
    return None


def compiler_marks(messages: Iterable[CompilerMessage]) -> Marks:
    marks = []
    for message in messages:
        if place := compiler_location(message):
            mark = LineMark(place.line, "error" if message.is_error else "warning", message.text)
            marks.append((place.file, mark))
    return marks


def simulation_marks(results: Sequence[LaunchResult], host_errors: Sequence[KernelError]) -> Marks:
    """Mark each error's lines, and the line of each finding."""
    errors = [*host_errors, *(error for result in results for error in result.errors)]
    findings = [finding for result in results for finding in result.findings]
    marks = [
        (place.file, LineMark(place.line, "error", error.message))
        for error in errors
        for place in problem_locations(error)
    ]
    marks += [
        (finding.file, LineMark(finding.line, "warning", finding.message))
        for finding in findings
        if finding.line
    ]
    return list(dict.fromkeys(marks))


def file_control(place: Any, first_choice: str | None) -> None:
    """Let the user choose a header to edit. `first_choice` is shown if no file has been chosen."""
    headers = whole_form()["headers"]
    state = st.session_state
    if state.get(SHOWN_FILE) is None and first_choice is not None:
        state[SHOWN_FILE] = first_choice
    if not headers:
        return
    files = ["", *headers]
    # A new key makes the box follow a change that was made elsewhere on the page.
    key = f"workbench.file.{shown_file()}"
    place.selectbox(
        "File",
        files,
        files.index(shown_file()),
        format_func=lambda name: name or "main file",
        key=key,
        on_change=lambda: state.update({SHOWN_FILE: state[key]}),
        label_visibility="collapsed",
        width=130,
    )


def show_editor(
    marks: Marks, result: LaunchResult | None, selected: Location | None, height: int
) -> None:
    """Draw the shown file, with the marks that are in it and the costs of its memory lines."""
    form = whole_form()
    file = shown_file()
    text = form["headers"][file] if file else form["code"]
    st.session_state[_EDITED_HEADER] = file, text
    if file:
        st.session_state[_HEADER_TEXT] = text
    costs = line_costs(result) if result else {}
    code_editor(
        "CUDA C++",
        _HEADER_TEXT if file else _CODE,
        marks=[*(mark for name, mark in marks if name == file), *_include_marks(text, marks)],
        badges={place.line: cost for place, cost in costs.items() if place.file == file},
        selected_line=selected.line if selected and selected.file == file else None,
        height=height,
    )


def _include_marks(text: str, marks: Marks) -> Iterator[LineMark]:
    """Mark each `#include` line whose header has a mark."""
    by_name: Mapping[str, LineMark] = {
        posixpath.basename(name): mark for name, mark in reversed(marks) if name
    }
    for number, line in enumerate(text.split("\n") if by_name else (), 1):
        included = re.match(r'\s*#\s*include\s*["<]([^">]+)', line)
        if included and (mark := by_name.get(posixpath.basename(included[1]))):
            yield LineMark(number, mark.kind, mark.text)
