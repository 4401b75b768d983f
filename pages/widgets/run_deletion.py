"""Deleting a run, a damaged file or an imported recording, and undoing that."""

import time
from dataclasses import dataclass, field

import streamlit as st

from gridstride.explore.runs.catalogue import Catalogue
from gridstride.explore.runs.store import TRASH_RETENTION_DAYS
from gridstride.pages.widgets.display import escape_markdown, toast_on_failure
from gridstride.pages.widgets.tab_state import preserve_keys

# The keys of the Runs page's controls.
OPEN_RUN_KEY = "runs.opened"
COMPARED_RUN_KEY = "runs.against"
FILTER_KEY = "runs.filter"
_DELETED = "runs.deleted"
_UNDO_SECONDS = 60


@dataclass
class _Deletion:
    """The latest deletion, for as long as the page offers to undo it."""

    file_id: str
    label: str
    deleted_at: float = field(default_factory=time.monotonic)
    view: object = None  # This is what the page showed just after the deletion.


def delete_control(run_id: str, catalogue: Catalogue, section: str) -> None:
    """Draw a Delete button that asks for confirmation before it deletes a run's file.

    The widget keys include the file's id, so the second click of a double click cannot delete the
    run that is shown next. `section` tells apart two buttons for the same file.
    """
    if not (file := catalogue.file_to_delete(run_id)):
        return
    file_id, file_label = file

    def delete() -> None:
        # A second click can stop this callback at any use of the session state. The deletion is
        # therefore noted first, so that no file is deleted without an offer to undo that.
        st.session_state.update({COMPARED_RUN_KEY: None, _DELETED: _Deletion(*file)})
        with toast_on_failure("The file could not be deleted."):
            catalogue.store.delete(file_id)

    key = f"delete.{section}.{file_id}"
    with st.popover("Delete", icon=":material/delete:", key=key):
        st.markdown(
            escape_markdown(
                f"Delete {file_label}? You can restore it for {TRASH_RETENTION_DAYS} days."
            )
        )
        if catalogue.store.is_running(file_id):
            st.markdown("This run is still in progress. Deleting it will stop it.")
        st.button("Delete it", f"{key}.yes", type="primary", on_click=delete)


def undo_control(catalogue: Catalogue, view: object) -> bool:
    """Offer to undo the latest deletion, and return whether the offer was made.

    `view` identifies what the page shows. The offer ends when that changes, or after a minute.
    `gridstride runs restore` can still undo the deletion then.
    """
    preserve_keys(_DELETED)
    deletion: _Deletion | None = st.session_state.get(_DELETED)
    if not deletion or catalogue.store.has_file(deletion.file_id):  # Deleting may have failed.
        return False
    deletion.view = deletion.view or view
    if deletion.view != view or time.monotonic() - deletion.deleted_at > _UNDO_SECONDS:
        st.session_state[_DELETED] = None
        return False
    file_id = deletion.file_id

    def restore() -> None:
        st.session_state[_DELETED] = None
        with toast_on_failure("The file could not be restored."):
            st.session_state.update(
                {OPEN_RUN_KEY: catalogue.store.restore(file_id), FILTER_KEY: ""}
            )

    st.markdown(escape_markdown(f"Deleted {deletion.label}."), width="content")
    st.button("Undo", f"undo.{file_id}", icon=":material/undo:", on_click=restore)
    return True
