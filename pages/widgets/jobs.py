"""Background jobs on a page: starting one, showing its progress and cancelling it.

Each kind of job has a key in the session state, under which its latest job and result survive
reruns and reloads. A job is started with its `inputs`: any value that identifies what it computes.
A result is returned only while the page's controls produce equal inputs.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import streamlit as st

from gridstride.explore.execution.jobs import Job, Progress
from gridstride.explore.execution.worker.messages import DeviceKind
from gridstride.explore.execution.worker.queue import QUEUES
from gridstride.explore.runs.autosave import SavedRun
from gridstride.explore.runs.records.run import Run
from gridstride.kernels.units import count_noun
from gridstride.pages.widgets.display import escape_markdown
from gridstride.pages.widgets.tab_state import preserve_keys, restore_controls, tab_state

JobFunction = Callable[[Progress], Any]

_LONG_QUEUE = 3  # With more jobs than this ahead, progress is polled less often.
_NEAR_FRONT = 8  # With at most this many jobs ahead, a job may finish before the next poll.
_DOUBLE_CLICK_SECONDS = 3  # A busy server can receive the two clicks this far apart.
_QUICK_JOB_SECONDS = 0.3  # A job that finishes within this time gets no progress bar.
_PAGE = "jobs.page"
_SHOWN = "jobs.shown"


@dataclass
class _JobSlot:
    """The latest job under one key, and the latest result, which may be an earlier job's."""

    job: Job[Any] | None = None
    job_inputs: object = None
    started: float = -math.inf
    result: Any = None
    result_inputs: object = None
    title: str = ""  # What the job does. It is set when the job starts.
    page: str = ""  # The page that started the job.
    saves_runs: bool = True


def _slot(key: str) -> _JobSlot:
    preserve_keys(key)
    slot: _JobSlot = st.session_state.setdefault(key, _JobSlot())
    return slot


def begin_page(page: str) -> None:
    """Start recording which jobs this rerun shows, for `show_remaining_jobs`."""
    st.session_state[_PAGE] = page
    st.session_state[_SHOWN] = set()


def show_remaining_jobs() -> None:
    """Show the page's jobs that it has not shown itself, so that Cancel is always in reach.

    A page leaves a job out when it stops at bad input, or when its controls now ask for a
    different kind of answer.
    """
    for key in sorted(tab_state().keys - st.session_state[_SHOWN]):
        slot = st.session_state.get(key)
        if isinstance(slot, _JobSlot) and slot.job and slot.page == st.session_state[_PAGE]:
            job_result(key, None)


def start_job(
    key: str, work: JobFunction, inputs: object, title: str = "", saves_runs: bool = True
) -> None:
    """Start a job once, however often its button is clicked.

    `title` says what it does, such as "Measuring fill on the CPU". It labels the job to its end,
    whatever happens to the controls.
    """
    slot = _slot(key)
    is_recent = time.monotonic() - slot.started < _DOUBLE_CLICK_SECONDS
    if slot.job_inputs == inputs and (is_running(key) or is_recent):
        return
    if slot.job:
        slot.job.cancel()
    slot.job = Job(work)
    slot.job_inputs = inputs
    slot.started = time.monotonic()
    slot.title = title
    slot.page = st.session_state[_PAGE]
    slot.saves_runs = saves_runs
    slot.job.wait(_QUICK_JOB_SECONDS)


def with_spare_worker(kind: DeviceKind, work: JobFunction) -> JobFunction:
    """Wrap a job so that a spare worker process is started when it ends.

    A page is likely to launch again, and should not have to wait long if its worker was lost.
    """

    def run(progress: Progress) -> Any:
        try:
            return work(progress)
        finally:
            QUEUES[kind].keep_spare()

    return run


def is_running(key: str) -> bool:
    job = _slot(key).job
    return bool(job and job.running)


def job_title(key: str) -> str:
    return _slot(key).title


def job_result(
    key: str, inputs: object, show_partial_result: Callable[[Any], None] | None = None
) -> Any:
    """Show the job's progress, error or cancellation, and return the result for `inputs`.

    Return None while a job is running, or if the latest result was computed from other inputs.
    `show_partial_result` draws the run that a job has measured so far.
    """
    slot = _slot(key)
    st.session_state[_SHOWN].add(key)
    inputs_changed = slot.job_inputs != inputs
    job = slot.job
    if job and job.running:
        if inputs_changed:
            note = (
                "You changed the controls after this job started. The job is still running "
                f"with the previous values. {slot.title}"
            )
            st.container(key=f"earlier-job-{key}").caption(escape_markdown(note))
        # Polling takes CPU time from the jobs, so poll less often for a long queue or a live plot.
        is_queue_long = job.jobs_ahead > _LONG_QUEUE
        if is_queue_long:
            seconds = 2.0
        elif show_partial_result:
            seconds = 1.0
        else:
            seconds = 0.5
        st.fragment(_show_progress, run_every=seconds)(
            job, key, show_partial_result, is_queue_long, count()
        )
        return None
    if job:
        slot.job = None
        if job.error:
            st.error(escape_markdown(job.error))
        elif job.result is None:
            st.info(_cancelled_message(slot.saves_runs, bool(job.progress.partial_result)))
        else:
            slot.result = job.result
            slot.result_inputs = slot.job_inputs
            if inputs_changed and slot.saves_runs:
                _show_where_saved(job.result)
    return slot.result if slot.result_inputs == inputs else None


def _cancelled_message(saves_runs: bool, has_partial_result: bool) -> str:
    if not saves_runs:
        return "Cancelled. Nothing was saved."
    saved_note = " The results so far are saved on the Runs page." if has_partial_result else ""
    return f"Cancelled. Nothing more will be launched.{saved_note}"


def _show_where_saved(result: object) -> None:
    if isinstance(result, SavedRun):
        st.info(
            escape_markdown(
                "Your earlier job has ended. That job used the settings from before you changed "
                f"the controls. {result.save_message}"
            )
        )


def latest_result(key: str) -> Any:
    """Return the latest result under this key, even if the controls have changed since."""
    return _slot(key).result


def auto_job_result(
    key: str, work: JobFunction, inputs: object, title: str, is_estimate: bool = False
) -> Any:
    """Return the result for `inputs`, or None if it is not ready. Start the job when they change.

    After a cancellation or a failure, the job does not restart by itself: a button is shown.
    """
    start = partial(start_job, key, work, inputs, title, saves_runs=not is_estimate)
    if _slot(key).job_inputs != inputs:
        start()
    result = job_result(key, inputs)
    if result is None and _slot(key).job is None:
        st.button("Estimate" if is_estimate else "Measure", key=f"{key}.again", on_click=start)
    return result


def _show_progress(
    job: Job[Any],
    key: str,
    show_partial_result: Callable[[Any], None] | None,
    is_queue_long: bool,
    poll_counter: Iterator[int],
) -> None:
    """Show a running job's progress bar and Cancel button. Rerun the page once the job ends.

    This is a Streamlit fragment that a timer reruns. `poll_counter` counts its runs.
    """
    is_timer_rerun = next(poll_counter) > 0  # The first call is part of the page's own rerun.
    if is_timer_rerun:
        restore_controls()
        if is_queue_long and job.jobs_ahead <= _NEAR_FRONT and not job.progress.partial_result:
            job.wait(1)  # Waiting uses no CPU, and the next poll is seconds away.
    if not job.running:
        st.rerun()
    bar, button = st.columns([6, 1], vertical_alignment="center")
    status = "Cancelling" if job.progress.cancelled.is_set() else job.progress.activity
    if ahead := job.jobs_ahead:
        status += (
            f". This job is number {ahead + 1} in the queue, behind "
            f"{count_noun(ahead, 'short job')}"
        )
    if obstacle := job.waiting_message:
        st.warning(escape_markdown(obstacle))
    bar.progress(min(job.progress.fraction, 1.0), escape_markdown(status))
    button.button("Cancel", key=f"{key}.cancel", on_click=job.cancel, width="stretch")
    if show_partial_result and isinstance(job.progress.partial_result, Run):
        show_partial_result(job.progress.partial_result)
