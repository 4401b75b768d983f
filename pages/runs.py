"""The Runs page: reopen, compare, export and import saved runs.

A run is a saved launch, sweep, import or dispatch rule. Recordings, which hold runs that were
measured on other machines, can be listed with them.
"""

from collections.abc import Mapping
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.reading.documents import MAX_BYTES
from gridstride.explore.report.plots.comparison import MAX_PLOTTED_PAIRS, comparison_figure
from gridstride.explore.report.run_tables import compact_run_list_table, comparison_table
from gridstride.explore.report.verdict import Verdict
from gridstride.explore.report.verdicts.comparison import comparison_verdict
from gridstride.explore.runs.catalogue import Catalogue
from gridstride.explore.runs.comparison import compare
from gridstride.explore.runs.recording import Recording
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.summary import RunSummary, filter_summaries
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.units import count_noun
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown
from gridstride.pages.widgets.jobs import job_result
from gridstride.pages.widgets.links import bind_to_url, parse_bool
from gridstride.pages.widgets.page import show_page
from gridstride.pages.widgets.report import show_table
from gridstride.pages.widgets.results import show_saved_run
from gridstride.pages.widgets.run import REPEAT_JOB, show_file_controls, show_run, show_run_actions
from gridstride.pages.widgets.run_deletion import (
    COMPARED_RUN_KEY,
    FILTER_KEY,
    OPEN_RUN_KEY,
    delete_control,
    undo_control,
)
from gridstride.pages.widgets.sweep import show_partial_sweep
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.table import show_sortable_table
from gridstride.pages.widgets.verdict import VerdictCard
from gridstride.pages.widgets.visitor import current_user, token_control

_MAX_PROBLEMS_SHOWN = 10
_BYTES_PER_MB = 10**6
_LIST_PIXELS = 262  # This is the height of the headings and about nine rows.


def runs_page(_headline: DeltaGenerator) -> None:
    """Draw the list of runs, and then the open run or its comparison with another.

    The verdict is below the list, so that the rows stay in place when another run is opened.
    """
    catalogue = Catalogue(current_user().store)
    with st.sidebar:
        filters = st.container()
        open_run_place = st.container()
        import_control(catalogue)
        if not current_user().is_owner:
            st.caption(
                "You can see only the runs made in this browser. Enter the start-up token to see "
                "all runs. "
                "The server's owner sees your runs under the name "
                f"**{catalogue.store.visitor_label}**."
            )
            token_control()
    list_place = st.container(gap="xsmall")
    repeated = poll_repeat_job()
    listing = catalogue.store.listing()
    filter_text = filters.text_input(
        "Filter",
        placeholder="cat H100 sweep",
        help=(
            "Show only the runs that match all of these words. A word can match a run's name, "
            "op, device, kind, date or visitor."
        ),
        **bind_to_url("filter", FILTER_KEY, "", str),
    )
    binding = bind_to_url("recordings", "runs.recordings", False, parse_bool)
    with_recorded = filters.toggle(
        "Show recordings",
        help="Recordings are runs that were measured on other machines.",
        **binding,
    )
    recorded = catalogue.recorded_summaries()
    listed = list(listing.summaries)
    if with_recorded or not listed:
        listed += recorded
    problems = listing.problems | catalogue.library.problems
    for file_id, problem in list(problems.items())[:_MAX_PROBLEMS_SHOWN]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning(escape_markdown(problem))
            delete_control(file_id, catalogue, "problem")
    shown = filter_summaries(listed, filter_text)
    tools = list_place.container(horizontal=True, vertical_alignment="center", key="inline-labels")
    status_place = tools.container(horizontal=True, vertical_alignment="center")
    summaries_by_id = {summary.id: summary for summary in (*listing.summaries, *recorded)}
    opened_id, compared_id = run_pickers(shown, summaries_by_id, filter_text, open_run_place, tools)
    if opened_id and summaries_by_id[opened_id] not in shown:  # A link can open a hidden recording.
        shown = [*shown, summaries_by_id[opened_id]]
    with status_place:
        if not undo_control(catalogue, (opened_id, compared_id, filter_text)):
            st.caption(
                f"{count_noun(len(shown), 'run')}. Click a row to open it."
                if listing.summaries
                else (
                    "You have no saved runs yet. The list shows recordings, which are runs "
                    "measured on other machines. Click a row to open it."
                )
            )
    with list_place:
        show_run_list(shown, opened_id)
    card = VerdictCard()
    if not opened_id:
        headline = "No run matches that filter." if listed else "There are no runs yet."
        card.show(Verdict("neutral", headline))
        return
    run = catalogue.open(opened_id)
    with open_run_place:
        show_file_controls(opened_id, run, catalogue)
    if compared_id:
        card.actions.button("Stop comparing", on_click=stop_comparing)
    show_run_actions(opened_id, run, catalogue, card)
    if repeated and repeated.problem:
        show_saved_run(repeated)
    if compared_id:
        show_comparison(catalogue.open(compared_id), run, card)
    else:
        show_run(opened_id, run, card, summaries_by_id[opened_id].running)


def stop_comparing() -> None:
    st.session_state[COMPARED_RUN_KEY] = None


def import_control(catalogue: Catalogue) -> None:
    """Draw the file uploader, import each new file once, and report the imports that failed."""
    uploads: Any = st.file_uploader(
        "Import",
        accept_multiple_files=True,
        key="runs.files",
        help=(
            "Import a gridstride run or recording, a Kernel Tuner cache, a results file in the "
            "T4 autotuning format, or an NVBench JSON file. Files may be gzipped."
        ),
        max_upload_size=MAX_BYTES // _BYTES_PER_MB,
    )
    errors_by_file: dict[str, str] = st.session_state.setdefault("runs.imported", {})
    for upload in uploads:
        if upload.file_id not in errors_by_file:
            errors_by_file[upload.file_id] = import_file(catalogue, upload)
        if problem := errors_by_file[upload.file_id]:
            st.error(escape_markdown(f"{quoted(upload.name)} was not imported. {problem}"))


def import_file(catalogue: Catalogue, upload: Any) -> str:
    """Import an uploaded run or recording. Return an error message, or "" on success."""
    try:
        run_id, imported = catalogue.import_file(upload.getvalue(), upload.name)
    except InputError as error:
        return str(error)
    if isinstance(imported, Recording):
        st.session_state["runs.recordings"] = True
        st.toast(escape_markdown(f"The {imported.gpu.name} can now be selected as a device."))
    else:
        st.session_state.update({OPEN_RUN_KEY: run_id, COMPARED_RUN_KEY: None, FILTER_KEY: ""})
    return ""


def poll_repeat_job() -> Any:
    """Show the progress of the "Run again" job, and return its saved run once it has ended.

    The new run is opened and compared with the original. A dispatch rule is opened on its own.
    """
    original_key = f"{REPEAT_JOB}.of"
    preserve_keys(original_key)
    original_id = st.session_state.get(original_key)
    saved_run = job_result(REPEAT_JOB, original_id, show_partial_sweep)
    if saved_run and not saved_run.problem:
        compared_id = None if isinstance(saved_run.run, RuleRun) else original_id
        st.session_state.update(
            {
                OPEN_RUN_KEY: saved_run.id,
                COMPARED_RUN_KEY: compared_id,
                original_key: None,
                FILTER_KEY: "",
            }
        )
    return saved_run


def show_run_list(summaries: list[RunSummary], opened_id: str | None) -> None:
    """Show the table of runs, with the open run's row highlighted."""

    def open_run(run_id: str) -> None:
        st.session_state[OPEN_RUN_KEY] = run_id
        stop_comparing()

    if summaries:
        show_sortable_table(
            compact_run_list_table(summaries),
            "runs.list",
            _LIST_PIXELS,
            on_open=open_run,
            row_ids=[summary.id for summary in summaries],
            open_id=opened_id,
        )


def run_pickers(
    shown: list[RunSummary],
    summaries_by_id: Mapping[str, RunSummary],
    filter_text: str,
    open_place: DeltaGenerator,
    compare_place: DeltaGenerator,
) -> tuple[str | None, str | None]:
    """Draw the Open and Compare boxes, and return the ids of the two runs that they select.

    `shown` holds the runs that match the filter. Either id is None if no run is selected.
    """

    def parse_run_id(text: str) -> str | None:
        if text not in summaries_by_id:
            or_enter_token = "" if current_user().is_owner else ", or enter the start-up token"
            raise InputError(
                f"The run {quoted(text)} was not found. To see someone else's run, import its "
                f"file{or_enter_token}."
            )
        return text

    def label(run_id: str | None) -> str:
        if not run_id:
            return "nothing"
        summary = summaries_by_id[run_id]
        saved_at = f"{summary.saved.astimezone():%m-%d %H:%M}"
        parts = [summary.title, summary.visitor, summary.device, saved_at, run_id]
        return " · ".join(filter(None, parts))

    first_id = shown[0].id if shown else None
    open_binding = bind_to_url("run", OPEN_RUN_KEY, first_id, parse_run_id, always=bool(first_id))
    compare_binding = bind_to_url("against", COMPARED_RUN_KEY, None, parse_run_id)
    for key, default in ((OPEN_RUN_KEY, first_id), (COMPARED_RUN_KEY, None)):
        if st.session_state.get(key) not in summaries_by_id:
            st.session_state[key] = default
    opened_id = st.session_state[OPEN_RUN_KEY]
    compared_id = st.session_state[COMPARED_RUN_KEY]
    # Buttons such as Delete act on the open run, so it must not be one that the filter hides.
    if opened_id and not filter_summaries([summaries_by_id[opened_id]], filter_text):
        opened_id = st.session_state[OPEN_RUN_KEY] = first_id
        compared_id = st.session_state[COMPARED_RUN_KEY] = None
    if not opened_id:
        return None, None
    ids = list(dict.fromkeys([*(summary.id for summary in shown), opened_id]))
    opened_id = open_place.selectbox(
        "Open (B)" if compared_id else "Open",
        ids,
        format_func=label,
        help="You can also open a run by clicking its row in the list.",
        on_change=stop_comparing,
        **open_binding,
    )
    compared_id = compare_place.selectbox(
        "Compare with (A)" if compared_id else "Compare with",
        list(dict.fromkeys([None, *ids, compared_id])),
        placeholder="nothing",
        format_func=label,
        width=480,
        **compare_binding,
    )
    return opened_id, compared_id


def show_comparison(baseline: Run, run: Run, card: VerdictCard) -> None:
    """Compare the open run, which is called B, with a baseline, which is called A."""
    try:
        comparison = compare(baseline, run)
    except InputError as error:
        card.show(Verdict.from_finding("unknown", str(error)))
        return
    card.show(comparison_verdict(comparison))
    if plot := comparison_figure(comparison):
        is_truncated = len(comparison.pairs) > MAX_PLOTTED_PAIRS
        caption = (
            (
                f"The chart shows only the {MAX_PLOTTED_PAIRS} largest latency changes between "
                "the two runs."
            )
            if is_truncated
            else ""
        )
        show_chart(plot, "comparison", caption=caption)
    show_table(comparison_table(comparison))


show_page("runs", runs_page)
