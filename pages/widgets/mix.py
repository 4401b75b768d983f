"""The controls that choose what to tune for: one workload, several random draws, or a file.

A mix is a set of workloads that must share one configuration.
"""

import streamlit as st

from gridstride.explore.reading.documents import MAX_BYTES
from gridstride.explore.request.request import Objective
from gridstride.explore.workloads import RECORDER
from gridstride.explore.workloads.mix import MAX_CASES, Mix
from gridstride.explore.workloads.mix_file import read_mix_or_trace
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.dtypes import DTYPES
from gridstride.pages.widgets.display import download_button
from gridstride.pages.widgets.links import (
    bind_to_url,
    integer_between,
    linked_select,
    linked_text_input,
    one_of,
    parse_bool,
)
from gridstride.pages.widgets.page_switching import MIX_KEY
from gridstride.pages.widgets.uploads import upload_control
from gridstride.pages.widgets.workload import workload_controls

_KINDS = {"workload": "One workload", "draws": "Several draws", "mix": "A mix or a profiler trace"}
_OBJECTIVES: dict[Objective, str] = {"mean": "mean slowdown", "worst": "worst slowdown"}


def mix_controls() -> tuple[Mix, Objective]:
    """Draw the controls, and return the mix and the objective that tuning should minimize."""
    kind = st.radio(
        "Tune for",
        list(_KINDS),
        format_func=_KINDS.__getitem__,
        help=(
            "A grid cap that is fastest for one workload can be slow for another workload. For a "
            "mix of workloads, tuning finds the single configuration that is best overall."
        ),
        **bind_to_url("for", "tune.for", "workload", one_of(_KINDS)),
    )
    if kind == "workload":
        return Mix.of(workload_controls()), "mean"
    objective: Objective = linked_select(
        st,
        "Minimize",
        "objective",
        "tune.objective",
        _OBJECTIVES,
        "mean",
        format_func=_OBJECTIVES.__getitem__,
        help=(
            "Slowdown is a configuration's latency on a workload, divided by the best latency "
            "found for the same workload. Tuning minimizes either the mean or the worst slowdown "
            "over all the workloads."
        ),
    )
    if kind == "mix":
        return _mix_from_file(), objective
    help_text = (
        "The number of random workloads to generate. The first workload uses the seed below, and "
        "each further workload uses the next seed."
    )
    draws = linked_text_input(
        st, "Draws", "draws", "tune.draws", "4", integer_between(2, MAX_CASES), help=help_text
    )
    return Mix.of(workload_controls(), draws()), objective


def _mix_from_file() -> Mix:
    """Return the mix in the uploaded mix file or profiler trace. Raise `InputError` if none."""
    help_text = (
        "Upload a mix file (a list of workloads), or a PyTorch profiler trace made with "
        "`record_shapes=True`. The file may be gzipped."
    )
    upload = upload_control("Mix or trace", MIX_KEY, read_mix_or_trace, MAX_BYTES, help_text)
    st.caption(
        "A link to this page does not include the uploaded file. If you share the link, send the "
        "file too."
    )
    is_mix = bool(upload and isinstance(upload.content, Mix))
    help_text = (
        "A trace does not record dtypes, so choose one here. A mix file specifies its own dtypes."
    )
    dtype = linked_select(
        st, "Trace dtype", "dtype", "tune.dtype", DTYPES, "float32", help=help_text, disabled=is_mix
    )
    skip_unaffected = st.checkbox(
        "Skip calls that PyTorch's grid cap cannot affect",
        **bind_to_url("skip-flagged", "tune.skip", False, parse_bool),
    )
    download_button(
        "Download the recording script",
        RECORDER.read_text(encoding="utf-8"),
        RECORDER.name,
        help=(
            "`python record_cats.py mix.json train.py` records every `cat` call in a PyTorch "
            "program."
        ),
    )
    if not upload:
        raise InputError(
            "Upload a mix file (a list of workloads) or a profiler trace in the sidebar. If you "
            "opened a shared link, ask the sender for the file, because links do not include "
            "uploads."
        )
    content = upload.read()
    mix = content if isinstance(content, Mix) else content.mix(dtype)
    return mix.without_cap_exempt() if skip_unaffected else mix
