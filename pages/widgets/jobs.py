"""A session's background job: starting it, showing its progress, and cancelling it."""

from collections.abc import Callable
from typing import Any, TypeVar

import streamlit as st

from explore.jobs import Job, Progress
from pages.widgets.display import plain

T = TypeVar("T")


def start_job(key: str, work: Callable[[Progress], T]) -> None:
    if earlier := st.session_state.get(key):
        earlier.cancel()
    st.session_state[key] = Job(work)


def is_running(key: str) -> bool:
    return key in st.session_state and bool(st.session_state[key].running)


def job_result(key: str) -> Any:
    """Shows how the job is going or why it ended early. Returns the latest result, if any."""
    job: Job[Any] | None = st.session_state.get(key)
    if job and job.running:
        _progress(job, key)
    elif job:
        del st.session_state[key]
        if job.error:
            st.error(plain(job.error))
        elif job.result is None:
            st.info("Cancelled. Nothing more will be launched.")
        else:
            st.session_state[f"{key}.result"] = job.result
    return st.session_state.get(f"{key}.result")


@st.fragment(run_every=0.5)
def _progress(job: Job[Any], key: str) -> None:
    if not job.running:
        st.rerun()
    bar, button = st.columns([6, 1], vertical_alignment="center")
    doing = "Cancelling" if job.progress.cancelled.is_set() else job.progress.doing
    bar.progress(min(job.progress.share, 1.0), plain(doing))
    button.button("Cancel", key=f"{key}.cancel", on_click=job.cancel, width="stretch")
