"""Saved versions of a document that the user edits, such as a kernel with its launch.

A browser session writes only to drafts that it created. Two tabs therefore never overwrite each
other, and the draft that a session started from stays as it was.
"""

import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Generic, TypeVar

import streamlit as st
from pydantic import AwareDatetime, BaseModel

from gridstride.pages.widgets.autosave import load, reporting_failure
from gridstride.pages.widgets.links import write_url_parameter
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.visitor import current_user

MAX_DRAFTS = 50  # The limit is per document. The oldest drafts are deleted first.

_URL_PARAMETER = "draft"


class Draft(BaseModel):
    """One saved version of a document. A subclass adds the document's fields."""

    saved: AwareDatetime | None = None


D = TypeVar("D", bound=Draft)


@dataclass(frozen=True)
class _DraftState:
    """The draft that one tab is showing, and the drafts that it has shown before."""

    current_id: str | None = None
    content: Draft | None = None  # The document as it was last opened or saved.
    known_ids: frozenset[str] = frozenset()  # Every draft that this tab has shown.


@dataclass(frozen=True)
class Drafts(Generic[D]):
    """The current user's drafts of one document."""

    name: str
    kind: type[D]

    @property
    def current_id(self) -> str | None:
        return self._state.current_id

    def ids(self) -> list[str]:
        """Return the drafts' ids, the most recently edited first."""
        prefix = self._key("")
        return [key.removeprefix(prefix) for key in current_user().saved_work.keys(prefix)]

    def read(self, draft_id: str) -> D | None:
        return load(self._key(draft_id), self.kind)

    def resume(self, or_latest: bool) -> D | None:
        """Return the draft that the page should open now, if any. Call it on every rerun.

        The URL names each tab's draft, so that each tab gets its own back after a restart. A tab
        that has shown nothing yet gets the latest draft, if `or_latest` is set.
        """
        write_url_parameter(_URL_PARAMETER, lambda: self.current_id)
        linked = st.query_params.get(_URL_PARAMETER, "")
        candidates = []
        if re.fullmatch(r"[0-9a-f]{8}", linked) and linked not in self._state.known_ids:
            candidates.append(linked)
        if or_latest and self._state.content is None:
            candidates += self.ids()
        for draft_id in candidates:
            if draft := self.open(draft_id):
                return draft
        return None

    def open(self, draft_id: str) -> D | None:
        """Make a saved draft this tab's current one, and return it."""
        if not (draft := self.read(draft_id)):
            return None
        self.start_new()
        self._remember(draft_id, draft.model_copy(update={"saved": None}))
        return draft

    def start_new(self, unedited: D | None = None) -> None:
        """Send later edits to a new draft. Content that equals `unedited` is not saved."""
        st.session_state.pop(self._writable_key, None)
        self._remember(None, unedited or self._state.content)

    def is_unchanged(self, content: D) -> bool:
        """Return whether the document is as it was when it was last opened or saved."""
        return content == self._state.content

    def save(self, content: D) -> None:
        """Save the document if it has changed."""
        if self.is_unchanged(content):
            return
        draft_id = st.session_state.setdefault(self._writable_key, secrets.token_hex(4))
        dated = content.model_copy(update={"saved": datetime.now(UTC)})
        work = current_user().saved_work
        with reporting_failure():
            work.write(self._key(draft_id), dated.model_dump(mode="json"))
            self._remember(draft_id, content)
            for old_id in self.ids()[MAX_DRAFTS:]:
                work.delete(self._key(old_id))

    def _key(self, draft_id: str) -> str:
        return f"draft.{self.name}.{draft_id}"

    @property
    def _writable_key(self) -> str:
        """The session state key that holds the id of the draft that this session may write to.

        It is not preserved for the next session, because that session may be a second tab.
        """
        return f"drafts.{self.name}.writable"

    @property
    def _state(self) -> _DraftState:
        key = f"drafts.{self.name}"
        preserve_keys(key)
        state: _DraftState = st.session_state.get(key, _DraftState())
        return state

    def _remember(self, draft_id: str | None, content: Draft | None) -> None:
        """Record the id and content of the draft that this tab now shows."""
        known_ids = self._state.known_ids | ({draft_id} if draft_id else set())
        st.session_state[f"drafts.{self.name}"] = _DraftState(draft_id, content, known_ids)
