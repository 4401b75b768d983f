"""Keeping the workbench's kernel name, constants and launch in step with its source.

A guess is a launch that gridstride inferred by simulating the kernel. `LAST_GUESS` records the
values that the latest guess or example put in the form. A field that still holds such a value may
be replaced automatically. A field that the user has changed is replaced only if they ask for that.
"""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import streamlit as st

from gridstride.explore.limits.source_analysis import CompiledKernel
from gridstride.explore.workloads.inference.writing import InferredDescription
from gridstride.kernels.names import function_name
from gridstride.kernels.simulator.findings import at_guessed_sizes
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.arrays import save_npy_file
from gridstride.kernels.targets.source.constants import constant_usage, declared_values
from gridstride.pages.widgets.kernel_controls import (
    ARRAY_FILES,
    COMPILE_ENABLED,
    EARLIER_KERNELS,
    EARLIER_TEXTS,
    GUESSED_ACCESSES,
    LAST_GUESS,
    fill_form,
    source_texts,
    whole_form,
)
from gridstride.pages.widgets.kernel_drafts import automatic_change
from gridstride.pages.widgets.kernel_form import (
    BLANK_FORM,
    GUESSED_FIELDS,
    format_definitions,
    inferred_fields,
    parse_definitions,
    rows_as_text,
)

_GUESS_REQUESTED = "custom.guess"
_KERNEL_SWITCHED = "custom.kernel_switched"
_LAUNCH_FIELDS = (
    *("values", "grid", "block", "shared"),
    *(name for name in GUESSED_FIELDS if name.startswith("start.")),
)


def request_new_launch() -> None:
    """Work out the launch again in this rerun, even if the user has edited it."""
    st.session_state.update({_GUESS_REQUESTED: True, COMPILE_ENABLED: True})


def drop_launch_request() -> None:
    """Forget a request that could not be met, so that it cannot replace later edits."""
    st.session_state.pop(_GUESS_REQUESTED, None)


def note_kernel_switch() -> None:
    st.session_state[_KERNEL_SWITCHED] = True


def follow_source_constants() -> bool:
    """Let an edit of a constant in the source replace the form's value, which would override it.

    Return whether the form was changed.
    """
    form = whole_form()
    texts = source_texts()
    earlier_texts = st.session_state.get(EARLIER_TEXTS, texts)
    constants = parse_definitions(form["constants"], "Constants")
    st.session_state[EARLIER_TEXTS] = texts
    updated = dict(constants)
    for name in constants if texts != earlier_texts else ():
        values = declared_values(name, texts)
        if values and values != declared_values(name, earlier_texts):
            if len(set(values)) == 1 and re.fullmatch(r"[\w.+-]+", values[0]):
                updated[name] = values[0]
            else:
                del updated[name]
    if updated != constants:
        fill_form({"constants": format_definitions(updated)})
    return updated != constants


def follow_kernel_list(names: Sequence[str]) -> None:
    """Select a kernel if the selected one has gone from the source, as it does in a rename."""
    selected = whole_form()["kernel"]
    earlier_names = st.session_state.get(EARLIER_KERNELS, ())
    st.session_state[EARLIER_KERNELS] = list(names)
    function = function_name(selected)
    instances = [name for name in names if function_name(name) == function]
    was_removed = selected in earlier_names and selected not in names
    # PTX and cubins accept a name without its namespaces, or a mangled one.
    is_other_spelling = function.startswith("_Z") or (
        any(function_name(name).endswith(f"::{function}") for name in names)
        and "__global__" not in "".join(source_texts())
    )
    if (instances or is_other_spelling) and not was_removed:
        return
    new_names = [name for name in names if name not in earlier_names]
    with automatic_change():
        fill_form({"kernel": (instances or new_names or names)[0]})


def is_guessed() -> bool:
    """Return whether the arguments were worked out by simulation, and have not been edited."""
    return "signature" in st.session_state.get(LAST_GUESS, {}) and not _has_edited_arguments()


def _unedited_guess() -> dict[str, Any]:
    """Return the record of the last guess, or an empty one if the user has changed that launch."""
    form = whole_form()
    guess: dict[str, Any] = st.session_state.get(LAST_GUESS, {})
    is_unedited = is_guessed() and all(form[name] == guess.get(name) for name in _LAUNCH_FIELDS)
    return guess if is_unedited else {}


def has_typed_grid_or_block() -> bool:
    """Return whether a grid or block that the user typed overrides a guess's or an example's."""
    form = whole_form()
    guess = st.session_state.get(LAST_GUESS, {})
    return any(form[name] != guess.get(name, form[name]) for name in ("grid", "block"))


def guess_problems() -> list[str]:
    """Return the warnings about the guessed launch, such as a bug that its sizes hide."""
    problems: str = _unedited_guess().get("problems", "")
    return problems.splitlines()


def guess_has_no_output() -> bool:
    """Return whether the guess found no output array, so that it cannot become a description."""
    return bool(_unedited_guess().get("has_no_output"))


def without_advice_on_guessed_sizes(result: LaunchResult) -> LaunchResult:
    """If the sizes were guessed, mark the result so, and drop its findings about the launch."""
    return at_guessed_sizes(result) if _unedited_guess().get("has_assumed_sizes") else result


def _guess_record(inferred: InferredDescription, compiled: CompiledKernel) -> dict[str, str]:
    """Return what is remembered about a guess besides its fields. A draft stores it as text."""
    return {
        "signature": compiled.signature,
        "ptx_digest": _ptx_digest(compiled),
        "problems": "\n".join(inferred.warnings),
        "has_no_output": "" if inferred.has_output else "yes",
        "has_assumed_sizes": "yes" if inferred.has_assumed_sizes else "",
    }


def _ptx_digest(compiled: CompiledKernel) -> str:
    return sha256(compiled.ptx.encode()).hexdigest()


def _has_edited_arguments() -> bool:
    guessed_rows = st.session_state.get(LAST_GUESS, {}).get("arguments", [])
    return rows_as_text(whole_form()["arguments"]) != rows_as_text(guessed_rows)


def is_guessed_for_other_code(compiled: CompiledKernel) -> bool:
    """Return whether the kernel has been edited since the form's arguments were guessed."""
    return is_guessed() and st.session_state[LAST_GUESS].get("ptx_digest") != _ptx_digest(compiled)


def remember_accesses(result: LaunchResult) -> None:
    """Record how the kernel for which the launch was guessed uses its arrays."""
    st.session_state[GUESSED_ACCESSES] = _accesses(result)


def still_fits_guess(result: LaunchResult) -> bool:
    """Return whether an edited kernel has no errors, and uses its arrays as it did before.

    If so, guessing again would give the same roles and lengths, and can be skipped.
    """
    return not result.errors and _accesses(result) == st.session_state.get(GUESSED_ACCESSES)


def _accesses(result: LaunchResult) -> tuple[object, ...]:
    """Summarize which part of each array a launch reads or writes."""
    kinds_of_error = sorted(error.kind for error in result.errors)
    has_atomics = bool(result.counts.get("atomic_requests"))
    uses = sorted(result.arrays.values(), key=lambda use: use.name)
    return (*uses, *kinds_of_error, has_atomics)


def needs_new_launch(compiled: CompiledKernel) -> bool:
    """Return whether the form's launch should be worked out anew, before it is simulated."""
    rows = rows_as_text(whole_form()["arguments"])
    last_guess = st.session_state.get(LAST_GUESS, {})
    if st.session_state.get(_GUESS_REQUESTED):
        return True
    is_doubtful = last_guess.get("problems") or last_guess.get("has_no_output")
    if is_doubtful and is_guessed_for_other_code(compiled):
        return True  # Any edit may have removed the cause.
    if not rows:
        return bool(compiled.built.parameters or last_guess.get("signature") != compiled.signature)
    if _has_edited_arguments():
        return False
    if "signature" in last_guess:
        return bool(last_guess["signature"] != compiled.signature)
    # An example's launch is kept for as long as it fits, so that its results stay comparable.
    described = {row["name"].partition(".")[0]: None for row in rows if "global" not in row["role"]}
    return tuple(described) != compiled.parameter_names or _KERNEL_SWITCHED in st.session_state


def fill_in_launch(inferred: InferredDescription, compiled: CompiledKernel) -> None:
    """Put an inferred launch in the form. Values that the user typed are kept."""
    form = whole_form()
    last_guess = st.session_state.get(LAST_GUESS, {})
    is_requested = st.session_state.pop(_GUESS_REQUESTED, False)
    st.session_state.pop(_KERNEL_SWITCHED, None)
    st.session_state.pop(GUESSED_ACCESSES, None)
    guess: dict[str, Any] = {name: BLANK_FORM[name] for name in GUESSED_FIELDS}
    guess |= inferred_fields(inferred.keys)
    edited = {
        name: form[name]
        for name in GUESSED_FIELDS
        if name != "arguments" and form[name] != last_guess.get(name, BLANK_FORM[name])
    }
    if is_requested:
        edited = {
            name: text for name, text in edited.items() if name not in ("grid", "block", "shared")
        }
    if "values" in edited:
        typed = parse_definitions(edited["values"], "Values")
        missing = {
            name: text for name, text in inferred.keys["values"].items() if name not in typed
        }
        edited["values"] = format_definitions(typed | missing)
    if form["constants"] == last_guess.get("constants"):
        guess["constants"] = _constants_in_use(form)
    files = {name: save_npy_file(name, content) for name, content in inferred.files.items()}
    with automatic_change():
        st.session_state[ARRAY_FILES] = st.session_state.get(ARRAY_FILES, {}) | files
        st.session_state[LAST_GUESS] = guess | _guess_record(inferred, compiled)
        fill_form(guess | edited)


def _constants_in_use(form: dict[str, Any]) -> str:
    """Return the form's constants, without those that the source no longer mentions."""
    constants = parse_definitions(form["constants"], "Constants")
    texts = (*source_texts(), form["kernel"])
    return format_definitions(
        {name: text for name, text in constants.items() if constant_usage(name, texts) != "unused"}
    )
