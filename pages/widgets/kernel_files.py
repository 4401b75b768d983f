"""Filling the form on the Your kernel page from an example, uploaded files or a saved run."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from gridstride.explore.workloads import EXAMPLES
from gridstride.explore.workloads.kernel_declarations import find_kernel_declarations
from gridstride.explore.workloads.kernel_file import (
    collect_headers,
    decode_source,
    read_description,
    read_description_file,
)
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.names import function_name
from gridstride.kernels.runtime.source_text import has_main
from gridstride.kernels.targets.source.arrays import save_npy_file
from gridstride.kernels.targets.source.description import KernelDescription, is_header_path
from gridstride.pages.widgets.display import escape_markdown
from gridstride.pages.widgets.kernel_controls import (
    ARRAY_FILES,
    COMPILE_ENABLED,
    EARLIER_TEXTS,
    EXAMPLE,
    LAST_GUESS,
    LOADED_CODE,
    LOADED_EXAMPLE,
    fill_form,
    replace_form,
    source_texts,
    whole_form,
)
from gridstride.pages.widgets.kernel_drafts import (
    draft_picker,
    is_unedited_example,
    resume_draft,
    save_draft,
    start_new_draft,
)
from gridstride.pages.widgets.kernel_form import BLANK_FORM, GUESSED_FIELDS, form_from_description
from gridstride.pages.widgets.links import bind_to_url, example_pills, one_of
from gridstride.pages.widgets.page_switching import PENDING_BUILT_IN_KEY, PENDING_DESCRIPTION_KEY
from gridstride.pages.widgets.tab_state import preserve_keys

_REPLACED = "custom.replaced"  # The form as it was before something was loaded over it.
_HAS_OPENED = "custom.has_opened"  # This tab has shown the page before.
_MENU = "custom.open_menu"
_UPLOADS = "custom.uploads"
_UPLOAD_PROBLEM = "custom.upload_problem"
_FIRST_EXAMPLE = "naive_transpose"
_PROGRAM_EXAMPLE = "homework"  # This is a whole program, which has no description.
_EXAMPLES = (
    *(_FIRST_EXAMPLE, "transpose", "saxpy", "reduction", "partial_sums", "layer_norm", "matmul"),
    _PROGRAM_EXAMPLE,
)


def load_requested_source() -> None:
    """Fill the form from a draft, another page, an example or an upload, if one is waiting.

    gridstride's own kernels and the user's uploads may be compiled at once. Source from a draft or
    a saved run waits for a click.
    """
    state = st.session_state
    preserve_keys(_REPLACED, _HAS_OPENED)
    resume_draft()
    if pending_description := state.pop(PENDING_DESCRIPTION_KEY, None):
        _load_description(pending_description, may_compile=False)
    elif built_in_description := state.pop(PENDING_BUILT_IN_KEY, None):
        _load_description(built_in_description, may_compile=True)
    bind_to_url("example", EXAMPLE, None, one_of([None, *_EXAMPLES]))
    example = state.get(EXAMPLE)
    if example and example != state.get(LOADED_EXAMPLE):
        _load_example(example)
    elif not state.get(_HAS_OPENED) and not whole_form()["code"].strip():
        _load_example(_FIRST_EXAMPLE)
    state.update({LOADED_EXAMPLE: example, _HAS_OPENED: True})
    _load_uploads()


def open_menu(place: Any) -> None:
    """Draw the menu that offers the examples, the uploader and the earlier kernels."""
    menu = place.popover("Open", icon=":material/folder_open:", key=_MENU, on_change="rerun")
    with menu:
        st.file_uploader(
            "Upload files",
            accept_multiple_files=True,
            key=_UPLOADS,
            help=(
                "Upload CUDA C++ (with its headers), PTX, a cubin or a TOML file that describes "
                "the kernel. If the TOML file refers to source files or .npy files, upload "
                "those too."
            ),
        )
        if problem := st.session_state.get(_UPLOAD_PROBLEM):
            st.error(escape_markdown(problem))
        example_pills("Start from an example", EXAMPLE, _EXAMPLES)
        if menu.open:  # Reading every draft would slow each edit down.
            draft_picker(_close_menu)
        st.caption(
            "A link to this page does not include your source code. To share the kernel, click "
            '"Save the description" and send the downloaded file.'
        )


def restore_button(place: Any) -> None:
    """Offer to undo a load, until the loaded source has been edited."""
    state = st.session_state
    if _REPLACED in state and whole_form()["code"] == state.get(LOADED_CODE):
        place.button(
            "Restore your kernel", icon=":material/undo:", type="tertiary", on_click=_restore_form
        )


def _close_menu() -> None:
    st.session_state[_MENU] = False


def _load_uploads() -> None:
    state = st.session_state
    uploads = state.get(_UPLOADS) or []
    seen_ids = state.setdefault("custom.seen", set())
    state.pop(_UPLOAD_PROBLEM, None)
    if new_names := {upload.name for upload in uploads if upload.file_id not in seen_ids}:
        try:
            _load_files({upload.name: upload.getvalue() for upload in uploads}, new_names)
        except InputError as error:
            state[_UPLOAD_PROBLEM] = str(error)
            return
        seen_ids.update(upload.file_id for upload in uploads)
        _close_menu()


def _back_up_form() -> None:
    """Keep a copy of the form if it holds the user's own source, so that a load can be undone."""
    state = st.session_state
    form = whole_form()
    if form["code"].strip() and not is_unedited_example():
        save_draft()  # An edit may have arrived together with the request to load.
        keys = ARRAY_FILES, LAST_GUESS, COMPILE_ENABLED
        state[_REPLACED] = form, {key: state[key] for key in keys if key in state}


def _restore_form() -> None:
    """Undo a load by restoring the copy that `_back_up_form` made."""
    if _REPLACED not in st.session_state:  # The button was clicked twice.
        return
    form, other_state = st.session_state.pop(_REPLACED)
    replace_form(form, may_compile=False)
    st.session_state.update({EXAMPLE: None, LOADED_EXAMPLE: None, LOADED_CODE: "", **other_state})
    start_new_draft()


def _load(
    form: Mapping[str, Any], files: Mapping[str, str], may_compile: bool, is_example: bool = False
) -> None:
    """Replace the whole form, and start a new draft.

    An example's launch is recorded as a guess, so that it is replaced if the kernel's parameters
    are edited.
    """
    _back_up_form()
    replace_form(form, may_compile)
    replaceable = (*GUESSED_FIELDS, "constants") if is_example else ()
    st.session_state.update(
        {
            LOADED_CODE: form["code"],
            ARRAY_FILES: dict(files),
            LAST_GUESS: {name: form[name] for name in replaceable},
        }
    )
    example = st.session_state.get(EXAMPLE) if is_example else None
    st.session_state.update({EXAMPLE: example, LOADED_EXAMPLE: example})
    start_new_draft(is_example)


def _load_description(description: KernelDescription, may_compile: bool) -> None:
    _load(form_from_description(description), description.files, may_compile)


def _load_example(name: str) -> None:
    if name == _PROGRAM_EXAMPLE:
        form = {**BLANK_FORM, "code": (EXAMPLES / f"{name}.cu").read_text(encoding="utf-8")}
    else:
        form = form_from_description(read_description_file(EXAMPLES / f"{name}.toml"))
    _load(form, {}, may_compile=True, is_example=True)
    _close_menu()


def _load_files(files: Mapping[str, bytes], new_names: set[str]) -> None:
    """Load newly uploaded descriptions, sources, headers and arrays into the form.

    `files` holds every upload by name, because a new file may refer to an earlier one.
    """
    array_names = {name for name in new_names if name.endswith(".npy")}
    description_names = [name for name in new_names if name.lower().endswith(".toml")]
    if len(description_names) > 1:
        raise InputError(
            "These files include more than one TOML description. Upload one at a time."
        )
    if description_names:
        description = read_description(files[description_names[0]], partial(_uploaded_file, files))
        _load_description(description, may_compile=True)
    elif code_names := sorted(new_names - array_names):
        _load_source_and_headers(files, code_names)
    arrays = {name: save_npy_file(name, files[name]) for name in array_names}
    st.session_state.setdefault(ARRAY_FILES, {}).update(arrays)


def _uploaded_file(files: Mapping[str, bytes], path: str) -> bytes | None:
    """Return the upload that a path refers to. Uploads have no folders, so only the name counts."""
    return files.get(path.rpartition("/")[2])


def _load_source_and_headers(files: Mapping[str, bytes], new_names: list[str]) -> None:
    """Replace the form's source with a new upload, or add the headers that the source includes."""
    read_upload = partial(_uploaded_file, files)
    form = whole_form()
    code = form["code"]
    header_names = {name for name in new_names if is_header_path(name) and not name.endswith(".cu")}
    included_names = {path.rpartition("/")[2] for path in collect_headers(code, "", read_upload)}
    source_names = [name for name in new_names if name not in header_names]
    if not source_names and not included_names & header_names:
        # The current source includes none of these headers, so one of them is the new source.
        source_names = new_names
    if not source_names:
        fill_form({"headers": form["headers"] | collect_headers(code, "", read_upload)})
        return
    with_main = [name for name in source_names if has_main(files[name].decode(errors="replace"))]
    with_kernels = [name for name in source_names if b"__global__" in files[name]]
    source_name = (with_kernels or with_main or source_names)[-1]
    code = decode_source(files[source_name], quoted(source_name))
    _load_source({"code": code, "headers": collect_headers(code, "", read_upload)})


def _load_source(source: Mapping[str, Any]) -> None:
    """Start from a blank form, unless the source is a new version of the user's own kernel."""
    state = st.session_state
    form = whole_form()
    functions = [function_name(item.kernel) for item in find_kernel_declarations(source["code"])]
    last_guess = state.get(LAST_GUESS, {})
    is_launch_from_example = is_unedited_example() or (last_guess and "signature" not in last_guess)
    if is_launch_from_example or function_name(form["kernel"]) not in functions:
        compiler_fields = {name: form[name] for name in ("options", "include")}
        _load({**BLANK_FORM, **compiler_fields, **source}, {}, may_compile=True)
        return
    kept = {LAST_GUESS: last_guess, EARLIER_TEXTS: source_texts()}
    _load({**form, **source}, state.get(ARRAY_FILES, {}), may_compile=True)
    state.update(kept)
