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
from gridstride.explore.report.run_tables import run_list_table
from gridstride.explore.runs.catalogue import Catalogue
from gridstride.explore.runs.comparison import RunComparison, compare
from gridstride.explore.runs.recording import Recording
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.summary import RunSummary, filter_summaries
from gridstride.kernels.errors import InputError, quoted
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown, show_captions, show_finding, show_rows
from gridstride.pages.widgets.jobs import job_result
from gridstride.pages.widgets.links import bind_to_url, parse_bool
from gridstride.pages.widgets.page import show_page
from gridstride.pages.widgets.report import selectable_table
from gridstride.pages.widgets.results import show_saved_run
from gridstride.pages.widgets.run import REPEAT_JOB, show_run, show_run_actions
from gridstride.pages.widgets.run_deletion import (
    COMPARED_RUN_KEY,
    FILTER_KEY,
    OPEN_RUN_KEY,
    delete_control,
    undo_control,
)
from gridstride.pages.widgets.sweep import show_partial_sweep
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.visitor import current_user, token_control

_LIST_VERSION = "runs.lists_replaced"
_MAX_PROBLEMS_SHOWN = 10
_BYTES_PER_MB = 10**6
_COLUMN_WIDTHS = {
    "saved": 125,
    "name": 170,
    "visitor": 110,
    "subject": 75,
    "detail": 270,
    "latency_us": 115,
}


def runs_page(headline: DeltaGenerator) -> None:
    """Draw the list of runs, and then the open run or its comparison with another."""
    catalogue = Catalogue(current_user().store)
    with st.sidebar:
        filters = st.container()
        import_control(catalogue)
        if not current_user().is_owner:
            st.caption(
                "You can see only the runs made in this browser. Enter the start-up token to see "
                "all runs. "
                "The server's owner sees your runs under the name "
                f"**{catalogue.store.visitor_label}**."
            )
            token_control()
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
    undo_control(catalogue)
    problems = listing.problems | catalogue.library.problems
    for file_id, problem in list(problems.items())[:_MAX_PROBLEMS_SHOWN]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning(escape_markdown(problem))
            delete_control(file_id, catalogue, "problem")
    shown = filter_summaries(listed, filter_text)
    if not listing.summaries:
        st.caption(
            "Your launches and sweeps will be saved here. Until you have some, the list shows "
            "runs that were recorded on other machines."
        )
    list_place = st.container()
    summaries_by_id = {summary.id: summary for summary in (*listing.summaries, *recorded)}
    opened_id, compared_id = run_pickers(shown, summaries_by_id, filter_text)
    with list_place:
        show_run_list(shown, opened_id)
    if not opened_id:
        show_finding(
            "No run matches that filter." if listed else "There are no runs yet.", place=headline
        )
        return
    run = catalogue.open(opened_id)
    show_run_actions(opened_id, run, catalogue)
    if repeated and repeated.problem:
        show_saved_run(repeated)
    if compared_id:
        show_comparison(compare(catalogue.open(compared_id), run), headline)
    else:
        show_run(opened_id, run, headline, summaries_by_id[opened_id].running)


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
    """Show the table of runs, with the open run's row selected however that run was opened."""
    if not summaries:
        return
    ids = [summary.id for summary in summaries]
    selected_rows = [ids.index(opened_id)] if opened_id in ids else []
    # The browser owns a table's selection. To correct it, replace the table by changing its key.
    table_state = st.session_state.get(_list_key(ids))
    if table_state and table_state.selection.rows != selected_rows:
        st.session_state[_LIST_VERSION] = st.session_state.get(_LIST_VERSION, 0) + 1

    def open_row(rows: list[int]) -> None:
        st.session_state.update({OPEN_RUN_KEY: ids[rows[0]], COMPARED_RUN_KEY: None})

    selectable_table(
        run_list_table(summaries),
        _list_key(ids),
        open_row,
        max_height=250,
        selection_mode="single-row",
        selection_default={"selection": {"rows": selected_rows}},
        first_columns=[*_COLUMN_WIDTHS, "device", "kind", "id"],
        widths=_COLUMN_WIDTHS,
    )


def _list_key(ids: list[str]) -> str:
    """Return the table's widget key, which changes with its rows and on a selection reset."""
    return f"runs.list.{hash(tuple(ids))}.{st.session_state.get(_LIST_VERSION, 0)}"


def run_pickers(
    shown: list[RunSummary], summaries_by_id: Mapping[str, RunSummary], filter_text: str
) -> tuple[str | None, str | None]:
    """Draw the Open and Compare boxes, and return the ids of the two runs that they select.

    `shown` holds the runs that match the filter. Either id is None if no run is selected.
    """

    def parse_run_id(text: str) -> str | None:
        if text not in summaries_by_id:
            or_enter_token = "" if current_user().is_owner else ", or enter the start-up token"
            raise InputError(
                f"There is no run {quoted(text)} here. To see someone else's run, import its "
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
    if not opened_id:
        return None, None
    ids = list(dict.fromkeys([*(summary.id for summary in shown), opened_id]))
    left, right = st.columns(2)
    opened_id = left.selectbox(
        "Open (B)" if compared_id else "Open",
        ids,
        format_func=label,
        help="You can also open a run by selecting its row in the table above.",
        **open_binding,
    )
    compared_id = right.selectbox(
        "Compare with (A)" if compared_id else "Compare with",
        list(dict.fromkeys([None, *ids, compared_id])),
        placeholder="nothing",
        format_func=label,
        **compare_binding,
    )
    return opened_id, compared_id


def show_comparison(comparison: RunComparison, headline: DeltaGenerator) -> None:
    show_finding(comparison.finding, place=headline)
    show_captions([" ".join(comparison.notes)])
    if plot := comparison_figure(comparison):
        is_truncated = len(comparison.pairs) > MAX_PLOTTED_PAIRS
        caption = (
            f"The chart shows the {MAX_PLOTTED_PAIRS} largest changes." if is_truncated else ""
        )
        show_chart(plot, "comparison", caption=caption)
    show_rows([pair.row() for pair in comparison.worst_first()])


show_page("runs", runs_page)
