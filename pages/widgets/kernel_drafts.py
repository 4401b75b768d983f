"""Saving the form on Your kernel as it is edited, and opening it again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import streamlit as st

from gridstride.kernels.units import count_noun
from gridstride.pages.widgets.drafts import Draft, Drafts
from gridstride.pages.widgets.kernel_controls import (
    ARRAY_FILES,
    EXAMPLE,
    LAST_GUESS,
    LOADED_CODE,
    LOADED_EXAMPLE,
    replace_form,
    whole_form,
)
from gridstride.pages.widgets.kernel_form import BLANK_FORM, rows_as_text

_TEXT_FIELDS = [name for name, blank in BLANK_FORM.items() if isinstance(blank, str)]
_PICKER = "custom.draft_picker"


class KernelDraft(Draft):
    """The content of the form.

    It omits whether to compile, so restored source waits for a click.
    """

    texts: dict[str, str]
    headers: dict[str, str]
    arguments: list[dict[str, str]]
    array_files: dict[str, str]
    last_guess: dict[str, str | list[dict[str, str]]]
    example: str | None


_DRAFTS = Drafts("kernel", KernelDraft)


def resume_draft() -> None:
    """Fill the form from the draft that the URL names or, in a new tab, from the latest draft."""
    is_blank = not whole_form()["code"]
    if draft := _DRAFTS.resume(or_latest=is_blank and "example" not in st.query_params):
        _load_into_form(draft)


def save_draft() -> None:
    """Save the form, unless nothing has ever been typed as its source."""
    if whole_form()["code"].strip() or _DRAFTS.current_id:
        _DRAFTS.save(_form_as_draft())


def start_new_draft(is_example: bool = False) -> None:
    """Send later edits to a new draft, because the form now holds a different kernel.

    An example is not saved until it has been edited.
    """
    _DRAFTS.start_new(_form_as_draft() if is_example else None)


def is_unedited_example() -> bool:
    """Return whether the form holds only what an example put there, so that it has no draft."""
    return _DRAFTS.current_id is None and _DRAFTS.is_unchanged(_form_as_draft())


@contextmanager
def automatic_change() -> Iterator[None]:
    """Change the form without making an unedited example count as the user's own kernel."""
    was_unedited = is_unedited_example()
    yield
    if was_unedited:
        start_new_draft(is_example=True)


def draft_picker(on_open: Callable[[], None]) -> None:
    """Let the user open another saved kernel."""
    other_ids = [draft_id for draft_id in _DRAFTS.ids() if draft_id != _DRAFTS.current_id]
    if not other_ids:
        return
    drafts = {draft_id: _DRAFTS.read(draft_id) for draft_id in other_ids}
    labels = {
        draft_id: _label(draft)
        for draft_id, draft in drafts.items()
        if draft and draft.texts.get("code", "").strip()
    }
    # A new key for each draft that is opened empties the box again.
    key = f"{_PICKER}.{_DRAFTS.current_id}"

    def open_picked() -> None:
        if (draft_id := st.session_state[key]) and (draft := _DRAFTS.open(draft_id)):
            _load_into_form(draft)
            on_open()

    st.selectbox(
        "Earlier kernels",
        list(labels),
        None,
        format_func=labels.__getitem__,
        key=key,
        on_change=open_picked,
        help=(
            "Every edit is saved on the server. Anyone who has the start-up token can open these "
            "kernels."
        ),
    )


def _label(draft: KernelDraft) -> str:
    name = draft.texts.get("kernel", "")[:40] or "No kernel"
    lines = count_noun(len(draft.texts["code"].splitlines()), "line")
    saved_at = f"{draft.saved.astimezone():%b %d %H:%M}, " if draft.saved else ""
    return f"{name}, {saved_at}{lines}"


def _form_as_draft() -> KernelDraft:
    form = whole_form()
    return KernelDraft(
        texts={name: form[name] or "" for name in _TEXT_FIELDS},
        headers=form["headers"],
        arguments=rows_as_text(form["arguments"]),
        array_files=st.session_state.get(ARRAY_FILES, {}),
        last_guess=st.session_state.get(LAST_GUESS, {}),
        example=st.session_state.get(LOADED_EXAMPLE),
    )


def _load_into_form(draft: KernelDraft) -> None:
    """Replace the form's content with a draft, without compiling it."""
    texts = {name: draft.texts.get(name, BLANK_FORM[name]) for name in _TEXT_FIELDS}
    fields = {**texts, "headers": dict(draft.headers), "arguments": rows_as_text(draft.arguments)}
    replace_form(fields, may_compile=False)
    st.session_state[LOADED_CODE] = texts["code"] if draft.example else ""
    st.session_state[ARRAY_FILES] = dict(draft.array_files)
    st.session_state[LAST_GUESS] = draft.last_guess
    st.session_state[EXAMPLE] = draft.example
    st.session_state[LOADED_EXAMPLE] = draft.example
