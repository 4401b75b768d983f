"""A file uploader whose file stays in use until the user removes it.

Streamlit's own uploader forgets its file when the user leaves the page.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import streamlit as st

from gridstride.kernels.errors import InputError, quoted
from gridstride.pages.widgets.autosave import reporting_failure
from gridstride.pages.widgets.display import escape_markdown
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.visitor import current_user

T = TypeVar("T")

_BYTES_PER_MB = 10**6


@dataclass(frozen=True)
class ParsedUpload(Generic[T]):
    """An uploaded file's name, and either its parsed content or the reason that parsing failed."""

    name: str
    content: T | None
    problem: str = ""

    def read(self) -> T:
        """Return the parsed content, or raise `InputError` if the file could not be parsed."""
        if self.content is None:
            raise InputError(f"{quoted(self.name)}: {self.problem}")
        return self.content


def upload_control(
    label: str, key: str, parse: Callable[[bytes], T], max_bytes: int, help_text: str
) -> ParsedUpload[T] | None:
    """Draw an uploader with a Remove button, and return the current upload, if any.

    The upload is held in the session state under `key`, and saved on disk for later sessions.
    """
    restore_upload(key, parse)
    # An uploader cannot be emptied, so it gets a new key after each file.
    count_key = f"{key}.upload_count"
    uploader_key = f"{key}.{st.session_state.get(count_key, 0)}"

    def on_upload() -> None:
        if file := st.session_state[uploader_key]:
            st.session_state[count_key] = st.session_state.get(count_key, 0) + 1
            st.session_state[key] = _parse_upload(file.name, file.getvalue(), parse)
            if not st.session_state[key].problem:
                with reporting_failure():
                    current_user().saved_work.write_upload(key, file.name, file.getvalue())

    max_megabytes = max_bytes // _BYTES_PER_MB
    st.file_uploader(
        label, key=uploader_key, on_change=on_upload, help=help_text, max_upload_size=max_megabytes
    )
    upload: ParsedUpload[T] | None = st.session_state.get(key)
    if upload:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f":material/description: {escape_markdown(upload.name)}", width="stretch")
            st.button("Remove", f"{key}.remove", on_click=remove_upload, args=(key,))
    return upload


def restore_upload(key: str, parse: Callable[[bytes], T]) -> None:
    """Load the saved upload, unless this tab has its own or has set the key to None."""
    preserve_keys(key)
    if key not in st.session_state and (saved := current_user().saved_work.read_upload(key)):
        name, content = saved
        st.session_state[key] = _parse_upload(name, content, parse)


def remove_upload(key: str) -> None:
    st.session_state[key] = None
    with reporting_failure():
        current_user().saved_work.delete_upload(key)


def _parse_upload(name: str, content: bytes, parse: Callable[[bytes], T]) -> ParsedUpload[T]:
    try:
        return ParsedUpload(name, parse(content))
    except InputError as error:
        return ParsedUpload(name, None, str(error))
