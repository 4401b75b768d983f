"""The open run on the Runs page: its action buttons, results and charts."""

from functools import partial

import streamlit as st

from gridstride.explore.report.run_tables import about_table
from gridstride.explore.report.verdicts.run import run_verdict
from gridstride.explore.runs.autosave import run_again, why_run_cannot_repeat
from gridstride.explore.runs.catalogue import Catalogue
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.run import Run, request_of
from gridstride.explore.runs.store import Store
from gridstride.pages.widgets.dispatch import prefill_sizes, show_dispatch_rule
from gridstride.pages.widgets.display import toast_on_failure
from gridstride.pages.widgets.jobs import is_running, start_job
from gridstride.pages.widgets.page_switching import open_request
from gridstride.pages.widgets.plan_charts import show_point_charts
from gridstride.pages.widgets.report import show_table
from gridstride.pages.widgets.results import export_menu, show_launch_charts, show_launch_tables
from gridstride.pages.widgets.run_deletion import OPEN_RUN_KEY, delete_control
from gridstride.pages.widgets.sweep import show_sweep
from gridstride.pages.widgets.timeline import show_saved_timelines
from gridstride.pages.widgets.verdict import VerdictCard
from gridstride.pages.widgets.visitor import current_user

REPEAT_JOB = "runs.again"  # The key of the "Run again" job.


def show_run_actions(run_id: str, run: Run, catalogue: Catalogue, card: VerdictCard) -> None:
    """Draw the buttons that repeat a run and reopen it, beside its verdict."""
    store = catalogue.store
    request = request_of(run)
    device = None if isinstance(run, ImportedRun) else run.device
    has_user_source = request and request.mix.code_to_review
    with card.actions:
        # A user's kernel is run again only from its own page, where its source is visible.
        can_repeat = not has_user_source and not why_run_cannot_repeat(run)
        if can_repeat and st.button(
            "Run again",
            f"again.{run_id}",
            disabled=is_running(REPEAT_JOB),
        ):
            st.session_state[f"{REPEAT_JOB}.of"] = run_id
            start_job(
                REPEAT_JOB,
                partial(run_again, run, store, current_user().longest_time_limit),
                run_id,
            )
            st.rerun()
        if has_user_source:
            page = "Your kernel"
        elif isinstance(run, LaunchRun):
            page = "Explore"
        else:
            page = "Tune"
        if (
            request
            and device
            and not request.target.why_not_repeatable
            and st.button(f"Open in {page}", f"open.{run_id}", type="primary")
        ):
            if isinstance(run, RuleRun):
                prefill_sizes(run)
            open_request(request, device.spec)


def show_file_controls(run_id: str, run: Run, catalogue: Catalogue) -> None:
    """Draw the controls that rename, export and delete a run."""
    if not catalogue.is_recorded(run_id):
        _name_control(run_id, run.name, catalogue.store)
    with st.container(horizontal=True, gap="xsmall"):
        export_menu(run, run_id)
        delete_control(run_id, catalogue, "open")


def _name_control(run_id: str, name: str, store: Store) -> None:
    """Draw a text field that renames the run when it is edited."""
    key = f"name.{run_id}.{name}"

    def rename() -> None:
        with toast_on_failure("The run could not be renamed."):
            store.rename(run_id, st.session_state[key])
        st.session_state[OPEN_RUN_KEY] = run_id  # Setting this refreshes the label in the Open box.

    st.text_input(
        "Name",
        name,
        key=key,
        on_change=rename,
        placeholder="Name this run",
    )


def show_run(run_id: str, run: Run, card: VerdictCard, running: bool) -> None:
    """Show a run's verdict, results and metadata.

    `running` means that it is still being measured.
    """
    if running:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.info("This run is still in progress. These are its results so far.")
            st.button("Refresh", icon=":material/refresh:")
    verdict = run_verdict(run)
    if (request_of(run) or isinstance(run, RuleRun)) and (reason := why_run_cannot_repeat(run)):
        verdict = verdict.with_details(f'"Run again" is not available. {reason}')
    card.show(verdict)
    if isinstance(run, RuleRun):
        show_dispatch_rule(run)
    elif isinstance(run, LaunchRun):
        show_launch_charts(run)
        show_launch_tables(run)
        _show_plan_and_timelines(run)
    else:
        show_sweep(run, run_id, running)
    show_table(about_table(run))


def _show_plan_and_timelines(run: LaunchRun) -> None:
    """Show a launch's plan and block timelines in an expander.

    They take longer to draw than the rest of the page, so they are drawn only when it is expanded.
    """
    if not run.request.target.has_known_accesses and not run.timelines:
        return
    expander = st.expander("Launch diagrams", key="runs.launch", on_change="rerun")
    if expander.open:
        with expander:
            show_point_charts(run, run.totals[run.chosen])
            if run.timelines:
                st.markdown("**Block timeline**")
                show_saved_timelines(run, [run.chosen, "best"])
