"""A code editor, built on Ace. Its browser side is editor.js."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import streamlit as st
from streamlit.components import v1, v2

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
_STYLES = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")


@dataclass(frozen=True)
class LineMark:
    """A highlighted line, with an icon in the margin that shows `text` when it is pointed at."""

    line: int
    kind: Literal["error", "warning", "info"]
    text: str


@dataclass(frozen=True)
class EditorEvents:
    """What the user has done in an editor."""

    asked_to_run: bool  # Ctrl+Enter was pressed since the last rerun.
    clicked_line: int | None  # This line was clicked since the last rerun.


@cache
def _ace_package() -> tuple[Path, str]:
    """Return the folder and version of Ace's scripts. The package's Django code is never used."""
    package = importlib.metadata.distribution("django-ace")
    return Path(str(package.locate_file("django_ace/static/django_ace/ace"))), package.version


def code_editor(
    label: str,
    key: str,
    *,
    marks: Sequence[LineMark] = (),
    badges: Mapping[int, str] | None = None,
    selected_line: int | None = None,
    height: int = 420,
    read_only: bool = False,
) -> None:
    """Draw an editor for the text in `st.session_state[key]`, which is updated as the user types.

    Assigning to that key replaces the editor's text. `badges` puts a short text beside some line
    numbers. The key is current from the start of a rerun, so the editor can be drawn after its text
    has been analysed.
    """
    state = st.session_state
    text = state.get(key, "")
    # Each replacement starts a revision, so that an edit of the old text cannot undo it.
    revision, browser_text = state.get(f"{key}.shown", (0, None))
    if text != browser_text:
        revision += 1
        state[f"{key}.shown"] = revision, text

    def receive() -> None:
        sent = state[f"{key}.editor"].get("edit")
        current_revision, _ = state[f"{key}.shown"]
        if not isinstance(sent, dict) or sent.get("revision") != current_revision:
            return
        if isinstance(sent.get("text"), str) and not read_only:
            state[key] = sent["text"]
            state[f"{key}.shown"] = current_revision, sent["text"]
        line = sent.get("line")
        state[f"{key}.events"] = EditorEvents(
            bool(sent.get("run")), line if isinstance(line, int) else None
        )

    folder, version = _ace_package()
    # This component is declared only to make the server serve Ace's scripts.
    served_name = v1.declare_component("ace", folder).name
    v2.component("editor", js=_SCRIPT, css=_STYLES, isolate_styles=False)(
        key=f"{key}.editor",
        data={
            "key": key,
            "label": label,
            "text": text,
            "revision": revision,
            "folder": f"component/{served_name}",
            "version": version,
            "marks": [asdict(mark) for mark in marks],
            "badges": {str(line): badge for line, badge in (badges or {}).items()},
            "selectedLine": selected_line,
            "height": height,
            "readOnly": read_only,
        },
        height=height,
        on_edit_change=receive,
    )


def take_editor_events(key: str) -> EditorEvents:
    """Return what the user did in an editor since this was last called."""
    events: EditorEvents = st.session_state.pop(f"{key}.events", EditorEvents(False, None))
    return events
