"""Showing a launch's results, its estimated latency, and the link to its saved run."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

from gridstride.explore.model.estimate import (
    Estimate,
    describe_estimate,
    estimate_all,
    no_estimates_message,
)
from gridstride.explore.report.exports import EXPORTS
from gridstride.explore.report.findings import provenance_note, run_finding
from gridstride.explore.report.launch_report import launch_report
from gridstride.explore.report.plots.estimates import breakdown_figure
from gridstride.explore.runs.autosave import SavedRun
from gridstride.explore.runs.file import relabel_as_recorded
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.run import Run
from gridstride.explore.workloads.plans import WorkloadPlans
from gridstride.kernels.errors import InputError
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import download_button, escape_markdown, show_captions
from gridstride.pages.widgets.navigation import page_file
from gridstride.pages.widgets.report import (
    show_collapsed_tables,
    show_main_tables,
    show_picture,
    show_table,
    show_warnings,
)
from gridstride.pages.widgets.visitor import current_user


def show_launch_charts(run: LaunchRun) -> None:
    """Show a launch's warnings and main charts. The first two charts are side by side."""
    report = launch_report(run)
    show_warnings(report)
    pictures = [picture for picture in report.pictures if not picture.is_detail]
    if not pictures:
        return
    places = [*st.columns(2, gap="medium"), st.container()]
    for place, picture in zip(places, pictures, strict=False):
        with place:
            show_picture(picture)
    show_captions(report.note_texts("picture"), places[1])


def show_launch_tables(run: LaunchRun) -> None:
    """Show the tables of a launch's report."""
    report = launch_report(run)
    show_main_tables(report)
    show_collapsed_tables(report, "launch")


def estimate_latencies(
    op: str,
    chosen_name: str,
    chosen_plans: WorkloadPlans,
    presets: Mapping[str, WorkloadPlans | InputError],
    run: LaunchRun | None,
) -> tuple[dict[str, Estimate], str]:
    """Estimate the latency of the chosen configuration and the presets on a GPU, by name.

    If the model cannot estimate for this GPU or workload, return no estimates and the reason.
    """
    library = current_user().library
    gpu = chosen_plans.per_call[0].gpu
    plans = presets if chosen_name in presets else {chosen_name: chosen_plans, **presets}
    if not (calibration := library.calibration(gpu, op)):
        return {}, no_estimates_message(gpu)
    if chosen_plans.violations:  # An illegal launch has no latency.
        return {}, ""
    cold_run = run if run and run.request.sampling.cold else None
    try:
        estimates = estimate_all(plans, calibration, library.recorded_latency, cold_run)
    except InputError as error:
        return {}, str(error)
    return (estimates if estimates[chosen_name].latency_us.value else {}), ""


def show_estimates(chosen_name: str, estimates: Mapping[str, Estimate]) -> None:
    """Chart each configuration's estimated latency, split by cause."""
    chosen = estimates[chosen_name]
    caption = describe_estimate(chosen_name, {chosen_name: chosen})
    if chosen.source == "estimated":
        caption += f" {chosen.error_band_text}"
    show_chart(breakdown_figure(estimates, chosen_name), "estimate", "Where the time goes", caption)


def show_saved_run(saved_run: SavedRun) -> None:
    """Show the Export menu and a link to the saved run, or a retry button if saving failed."""
    if saved_run.problem:
        st.error(
            escape_markdown(
                f"{saved_run.problem} The result is still on this page. Download it, or try to "
                "save it again."
            )
        )
    with st.container(horizontal=True, vertical_alignment="center"):
        export_menu(relabel_as_recorded(saved_run.run), saved_run.id)
        if saved_run.problem:
            st.button("Save again", key=f"save.{saved_run.id}", on_click=saved_run.save)
        else:
            run_link(f"Saved as run {saved_run.id}", saved_run.id)


def run_link(label: str, run_id: str) -> None:
    """Draw a link that opens a run on the Runs page."""
    query = {"run": run_id}
    st.page_link(page_file("runs"), label=label, icon=":material/history:", query_params=query)


def show_previous_result(title: str, saved_run: SavedRun) -> None:
    """Show, in an expander, a result that no longer matches the page's controls."""
    with st.expander(title, expanded=bool(saved_run.problem)):
        st.markdown(
            escape_markdown(f"{run_finding(saved_run.run)} {provenance_note(saved_run.run)}")
        )
        if isinstance(saved_run.run, LaunchRun):
            show_table(launch_report(saved_run.run).table("results"), with_title=False)
        show_saved_run(saved_run)


def export_menu(run: Run, run_id: str) -> None:
    """Draw a popover with a download button for each export format."""
    with st.popover("Export", icon=":material/download:"):
        for name in ("json", "csv", "t4", "html"):
            export = EXPORTS[name]
            download_button(
                export.label,
                partial(export.content, run),
                f"gridstride-{run_id}{export.suffix}",
                mime=export.media_type,
                key=f"export.{run_id}.{name}",
                width="stretch",
            )
