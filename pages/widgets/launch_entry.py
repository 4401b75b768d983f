"""The three ways to enter a launch on Launch limits: typing, pasting and loading an example.

The controls always hold the whole launch, so the URL does too. The session also records which
values came from the user, because a paste adds to those values but clears an example's.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import streamlit as st

from gridstride.explore.limits.cuda_errors import ERRORS, CudaError
from gridstride.explore.limits.known_launch import KnownLaunch, split_axes
from gridstride.explore.limits.mistakes import MISTAKES
from gridstride.explore.limits.pasted import PastedText, read_pasted
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.geometry import LaunchGeometry, Probe
from gridstride.kernels.planning.specs import GPUS, GpuSpec, canonical_gpu_name, find_gpu
from gridstride.pages.widgets.device import GPU_KEY, gpu_control
from gridstride.pages.widgets.display import show_captions
from gridstride.pages.widgets.links import arriving_parameters, bind_to_url, example_pills, one_of
from gridstride.pages.widgets.probe import (
    control_values,
    control_values_from_fields,
    current_control_values,
    probe_controls,
    set_control_values,
)
from gridstride.pages.widgets.tab_state import preserve_keys, preserved_control

# Keys in the session state.
_PASTED_TEXT = "limits.pasted"
_ERROR = "limits.error"
_HISTORY = "limits.history"
_MISTAKE = "mistake"
# The page opens on a launch of no particular kernel, so the kernel's resources are unknown.
_INITIAL_VALUES = control_values(Probe((1000, 1, 1), (256, 1, 1))) | {"static_shared": ""}


@dataclass(frozen=True)
class LaunchEntry:
    """The launch that the user entered, with its GPU and the selected example mistake, if any."""

    gpu: GpuSpec
    fields: dict[str, Any]
    error: CudaError | None  # The CUDA error that the pasted text reported.
    mistake: str | None


@dataclass(frozen=True)
class _InputHistory:
    """Where the values in the controls came from."""

    known: KnownLaunch = field(default_factory=KnownLaunch)
    automatic_gpu: str | None = None  # The selected GPU, until the user chooses one.
    notes: tuple[str, ...] = ()  # Notes about the last paste.
    problem: str = ""  # Why the last paste could not be read.
    # The values from the last rerun, which distinguish a reload from a different link.
    last_shown: dict[str, Any] = field(default_factory=dict)


def launch_controls() -> LaunchEntry:
    """Draw the sidebar, the paste box and the examples, and return what they hold."""
    link = arriving_parameters()
    is_first_visit = _HISTORY not in st.session_state
    had_gpu = GPU_KEY in st.session_state
    preserve_keys(_HISTORY)
    bind_to_url("mistake", _MISTAKE, None, one_of([None, *MISTAKES]))
    bind_to_url("error", _ERROR, None, one_of([None, *ERRORS]))
    with st.sidebar:
        gpu = gpu_control(st)
        read_fields = probe_controls(_example_values(), _on_edit)
    shown = current_control_values() | {
        "gpu": st.session_state[GPU_KEY],
        "error": st.session_state.get(_ERROR),
    }
    if is_first_visit and not had_gpu:
        _update_history(automatic_gpu=shown["gpu"])
    if link and shown != _history().last_shown:
        _apply_link(link)
    if shown["gpu"] != _history().automatic_gpu:
        _update_history(automatic_gpu=None)
    _update_history(last_shown=shown)

    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_area(
            "Paste a kernel launch, a line of ptxas output or a CUDA error",
            placeholder="kernel<<<dim3(4, 128000), 256, 96 * 1024>>>(…)",
            height=68,
            on_change=_on_paste,
            **preserved_control(_PASTED_TEXT),
        )
        st.button("Clear", on_click=_clear, help="Clear everything that you pasted or typed.")
    show_captions([" ".join(_history().notes)])
    label = "Or enter your launch in the sidebar, or load a common mistake"
    mistake = example_pills(label, _MISTAKE, MISTAKES, _load_example)
    if _history().problem:
        raise InputError(_history().problem)
    return LaunchEntry(gpu, read_fields(), ERRORS.get(shown["error"]), mistake)


def _history() -> _InputHistory:
    history: _InputHistory = st.session_state.get(_HISTORY, _InputHistory())
    return history


def _update_history(**changes: Any) -> None:
    st.session_state[_HISTORY] = replace(_history(), **changes)


def _example_values() -> dict[str, Any]:
    """Return the controls' defaults: the selected mistake's launch, or else the initial one."""
    name = st.session_state.get(_MISTAKE)
    return control_values(MISTAKES[name].probe) if name else _INITIAL_VALUES


def _as_fields(controls: dict[str, Any]) -> dict[str, Any]:
    """Convert control values to launch fields, in which None means unknown.

    An empty cluster field stays empty, because it means that the launch has no clusters.
    """
    return {
        name: None if value == "" and name != "cluster" else value
        for name, value in controls.items()
    }


def _set_known_launch(known: KnownLaunch, notes: tuple[str, ...] = ()) -> None:
    """Store what the user has said about the launch, and clear any earlier paste error."""
    _update_history(known=known, notes=notes, problem="")
    st.session_state[_ERROR] = known.error and known.error.key


def _apply_link(parameters: dict[str, str]) -> None:
    """Replace anything that was pasted with a link's values, which describe a whole launch."""
    shown = _as_fields(current_control_values())
    given = {name: value for name, value in shown.items() if name.replace("_", "-") in parameters}
    known = KnownLaunch(given, ERRORS.get(st.session_state[_ERROR]))
    _set_known_launch(known.with_launch_arguments(shown) if given else known)
    st.session_state[_PASTED_TEXT] = ""
    if "gpu" in parameters:
        _update_history(automatic_gpu=None)


def _on_edit(name: str) -> None:
    """Record that the user typed a field's value, and deselect the example."""
    shown = _as_fields(current_control_values())
    _set_known_launch(_history().known.with_launch_arguments(shown).with_typed({name: shown[name]}))
    st.session_state[_MISTAKE] = None


def apply_fix(broken: Probe, fixed: LaunchGeometry) -> None:
    """Enter the values in which a fixed launch differs from the broken one, as if typed."""
    before = control_values(broken)
    after = control_values(replace(broken, **vars(fixed)))
    changes = {name: value for name, value in after.items() if value != before[name]}
    set_control_values(changes)
    for name in changes:
        _on_edit(name)


def _load_example() -> None:
    """Fill the controls from the selected example, discarding what was pasted or typed."""
    _set_known_launch(KnownLaunch())
    set_control_values(_example_values())
    st.session_state[_PASTED_TEXT] = ""


def _clear() -> None:
    _set_known_launch(KnownLaunch())
    set_control_values(control_values_from_fields({}))
    st.session_state.update({_PASTED_TEXT: "", _MISTAKE: None})


def _on_paste() -> None:
    """Parse the pasted text, merge it with what is already known, and update the controls."""
    text = st.session_state[_PASTED_TEXT]
    if not text.strip():
        _update_history(notes=(), problem="")
        return
    try:
        pasted = read_pasted(text)
        gpu_notes = _select_pasted_gpu(pasted)
    except InputError as error:
        _update_history(notes=(), problem=str(error))
        return
    earlier = _history().known
    known = earlier.with_pasted(pasted)
    _set_known_launch(
        known, (*pasted.notes(), *gpu_notes, *_describe_changes(earlier, known, pasted))
    )
    set_control_values(control_values_from_fields(known.values))
    st.session_state[_MISTAKE] = None


def _select_pasted_gpu(pasted: PastedText) -> list[str]:
    """Select the GPU that the pasted text implies, unless the user chose one.

    Return a note that says which GPU is used, or no notes if the text implies none.
    """
    if not pasted.gpu:
        return []
    chosen = st.session_state[GPU_KEY]
    if chosen != _history().automatic_gpu:
        return [pasted.gpu_note(named=GPUS[chosen].name if chosen in GPUS else chosen)]
    st.session_state[GPU_KEY] = canonical_gpu_name(find_gpu(pasted.gpu))
    _update_history(automatic_gpu=st.session_state[GPU_KEY])
    return [pasted.gpu_note(named=None)]


def _describe_changes(earlier: KnownLaunch, known: KnownLaunch, pasted: PastedText) -> list[str]:
    """Return notes that say which earlier values a paste kept, and which it replaced."""
    blank = control_values_from_fields({})
    before = control_values_from_fields(earlier.values)
    after = control_values_from_fields(known.values)
    stated = split_axes(pasted.values)
    kept = []
    replaced = []
    for name, value in before.items():
        if value == blank[name] or value in ("0", "1"):
            continue
        description = name.replace("_", " ") + ("" if value is True else f" {value}")
        if value == after[name] and stated.get(name) is None:
            kept.append(description)
        elif value != after[name] and name not in earlier.from_last_launch:
            replaced.append(description)
    lists = {"Kept from your earlier input": kept, "Replaced": replaced}
    return [f"{title}: {', '.join(items)}." for title, items in lists.items() if items]
