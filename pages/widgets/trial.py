"""Trying a launch on the installed GPU, beside the prediction."""

from functools import partial

import streamlit as st

from explore.devices import why_not
from explore.limits.trial import Trial, try_launch
from kernels.probe import Probe
from pages.widgets.display import plain, table
from pages.widgets.jobs import is_running, job_result, start_job


def trial_section(key: str, probe: Probe, label: str = "Try it") -> None:
    if reason := why_not("gpu"):
        st.caption(plain(f"With a GPU, this launch can be put to its driver. {reason}"))
        return
    about = "Launch a test kernel like this one on the installed GPU, in a throwaway process."
    if st.button(label, key=f"{key}.start", type="primary", help=about, disabled=is_running(key)):
        start_job(key, partial(try_launch, probe), probe)
    trial: Trial | None = job_result(key, probe)
    if trial:
        verdict = "The driver agrees." if trial.agrees else "The driver does not agree."
        (st.success if trial.agrees else st.warning)(plain(" ".join([verdict, *trial.remarks])))
        table(trial.rows)
