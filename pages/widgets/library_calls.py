"""The "Library calls" goal on the Tune page: other grid sizes for PyTorch and CuPy kernels.

Regridding captures a library call as a CUDA graph and times its kernels with other values of
grid.x. The result is measured on the installed GPU, or read from a recording.
"""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.execution.devices import device_kind_of
from gridstride.explore.report.regridding import (
    issue_text,
    regrid_finding,
    regrid_report,
)
from gridstride.explore.report.verdict import Verdict
from gridstride.explore.report.verdicts.regridding import regrid_verdict
from gridstride.explore.search.regridding import Regridding, tune_library_call_grids
from gridstride.explore.workloads.distributions import shapes_as_text
from gridstride.explore.workloads.shapes import read_shapes
from gridstride.kernels.planning.specs import CpuSpec, DeviceSpec
from gridstride.kernels.targets.graph.library_calls import CALLS, LibraryChoice
from gridstride.kernels.targets.graph.script import script_for_library_call
from gridstride.pages.widgets.autosave import restore, save_on_change
from gridstride.pages.widgets.dependent_controls import dependent_select
from gridstride.pages.widgets.display import (
    download_button,
    escape_markdown,
    show_captions,
)
from gridstride.pages.widgets.jobs import (
    is_running,
    job_result,
    job_title,
    latest_result,
    start_job,
    with_spare_worker,
)
from gridstride.pages.widgets.links import (
    MAX_URL_VALUE_CHARS,
    bind_to_url,
    linked_select,
    write_url_parameter,
)
from gridstride.pages.widgets.report import show_main_tables, show_picture
from gridstride.pages.widgets.verdict import VerdictCard
from gridstride.pages.widgets.visitor import current_user

JOB = "tune.regrid"
_METHOD = (
    "gridstride captures the library call as a CUDA graph. It finds the kernels that give the "
    "same output when grid.x is changed, and times those kernels with a range of grid.x values. "
    "No source code is needed."
)


def show_library_calls(device: DeviceSpec, card: VerdictCard, call_place: DeltaGenerator) -> None:
    """Draw the controls for a library call, its regridding result and an equivalent script."""
    library_call = _call_controls(call_place)
    script = script_for_library_call(library_call)
    if isinstance(device, CpuSpec):
        result = None
        status = "Only GPU kernels have grids. Select a GPU as the device."
    elif device_kind_of(device) and not library_call.call.unavailable_reason:
        result, status = _measured_result(library_call, card.actions)
    else:
        result, status = _recorded_result(library_call, device)
    verdict = regrid_verdict(result) if result else Verdict.from_finding("neutral", status)
    card.show(verdict.with_details(_METHOD))
    if not device_kind_of(device):
        download_button("Get the script", script, "regrid.py", card.actions)
    latest = latest_result(JOB)
    if result:
        _show_result(result)
    elif latest and not is_running(JOB):
        with st.expander("Previous result (the controls have changed since)"):
            st.markdown(escape_markdown(regrid_finding(latest)))
            _show_result(latest)
    st.markdown("**Equivalent Python script**")
    st.code(script, "python")


def _call_controls(place: DeltaGenerator) -> LibraryChoice:
    """Draw the controls for the call, its dtype and its shapes, and return their values."""

    def label(name: str) -> str:
        library = "CuPy" if name.startswith("cupy_") else "PyTorch"
        return f"{library}: {name.removeprefix('cupy_').replace('_', ' ')}"

    name = linked_select(place, "Call", "call", "library.call", CALLS, "cat", format_func=label)
    call = CALLS[name]
    key = f"library.shapes.{name}"
    default_shapes = shapes_as_text(call.shapes)
    with st.sidebar:
        reason = f"This call supports only {', '.join(call.dtypes)}."
        dtype = dependent_select(
            st, "Dtype", "dtype", "library.dtype", call.dtypes, "float32", reason
        )
        has_many_inputs = len(call.shapes) > 1
        control = partial(st.text_area, height=220) if has_many_inputs else st.text_input
        if has_many_inputs:
            help_text = "Enter the shapes of the call's inputs, one per line."
        else:
            help_text = "Enter the shape of the call's first argument."
        restore(key, str)
        # A long list is left out of the URL. It becomes the default so that this does not reset it.
        is_long = len(st.session_state.get(key, "")) > MAX_URL_VALUE_CHARS
        binding = bind_to_url(
            "shapes", key, st.session_state[key] if is_long else default_shapes, str
        )
        text = control(
            "Shapes", default_shapes, help=help_text, on_change=save_on_change(key), **binding
        )
        if len(text) > MAX_URL_VALUE_CHARS:
            write_url_parameter("shapes", lambda: None)
        parsed = read_shapes(text)
        show_captions([parsed.summary])
    return LibraryChoice(name=name, shapes=parsed.shapes, dtype=dtype)


def _measured_result(
    library_call: LibraryChoice, button_place: DeltaGenerator
) -> tuple[Regridding | None, str]:
    """Draw the Regrid button.

    Return the result, if there is one, and a status to show otherwise.
    """
    if button_place.button("Regrid", type="primary", disabled=is_running(JOB)):
        work = with_spare_worker("gpu", partial(tune_library_call_grids, library_call, True))
        title = f"Trying other grid sizes for {library_call.name} with {library_call.dtype} inputs."
        start_job(JOB, work, library_call, title, saves_runs=False)
    result = job_result(JOB, library_call)
    if is_running(JOB):
        return result, job_title(JOB)
    return result, f"Click Regrid to time {library_call.name} with a range of grid sizes."


def _recorded_result(library_call: LibraryChoice, gpu: DeviceSpec) -> tuple[Regridding | None, str]:
    """Return the call's recorded result for this GPU, or None and the reason that there is none."""
    library = current_user().library
    same_name = [
        result for result in library.regriddings(gpu) if result.target.name == library_call.name
    ]
    for result in same_name:
        if result.choice == library_call:
            return result, ""
    if device_kind_of(gpu):
        return None, library_call.call.unavailable_reason
    reason = f"There are no recorded timings of {library_call.name} on the {gpu.name}"
    if same_name:
        reason += " for these inputs. Only the default shapes in float32 were recorded"
    sentences = [f"{reason}."]
    for other_gpu in library.gpus.values():
        if any(result.choice == library_call for result in library.regriddings(other_gpu)):
            sentences.append(
                f"This call was recorded on the {other_gpu.name}. Select that GPU to see the "
                "timings."
            )
            break
    sentences.append("To try other grid sizes for this call, run the script below on a GPU.")
    return None, " ".join(sentences)


def _show_result(result: Regridding) -> None:
    report = regrid_report(result)
    for picture in report.pictures:
        show_picture(picture)
    show_main_tables(report)
    download_button("Download as Markdown, for an upstream issue", issue_text(result), "regrid.md")
