"""Showing a sweep's chart, tables and generated code. It may be measured, estimated or imported.

A point is one configuration's result. A view says which axes the chart plots, and the values at
which other axes are held.
"""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.execution.point import STATUS_LABELS, Point
from gridstride.explore.formatting import format_interval
from gridstride.explore.report.codegen import code_formats_for
from gridstride.explore.report.plots.sweep import sweep_figure
from gridstride.explore.report.sweep_findings import sweep_finding
from gridstride.explore.report.sweep_report import sweep_report
from gridstride.explore.report.terms import TERMS
from gridstride.explore.report.views import (
    SweepView,
    axes_to_fix,
    default_views,
    matching_point_indices,
    plottable_axes,
    separately_plotted_axes,
    values_on_axis,
)
from gridstride.explore.request.axes import axis_label, format_axis_value, format_config
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.ranked import RankedRun
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.units import join_words
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import (
    download_button,
    escape_markdown,
    show_captions,
    show_generated_code,
)
from gridstride.pages.widgets.plan_charts import show_point_charts
from gridstride.pages.widgets.report import (
    show_collapsed_tables,
    show_main_tables,
    show_warnings,
)

_NO_AXIS = "none (line chart)"


def show_partial_sweep(sweep: Run) -> None:
    """Chart the points of a sweep that is still running, once it has a legal point."""
    if isinstance(sweep, SweepRun) and any(point.status != "illegal" for point in sweep.points):
        show_chart(
            sweep_figure(sweep, default_views(sweep)[0]), "so-far", caption=sweep_finding(sweep)
        )


def show_sweep(
    sweep: SweepRun | ImportedRun,
    key: str,
    running: bool = False,
    actions: DeltaGenerator | None = None,
) -> None:
    """Show a sweep's report, with the details of the selected or recommended point.

    `key` must differ between sweeps, because a selected point is identified by its index. If
    `actions` is given, a button that downloads the recommended code is put there.
    """
    report = sweep_report(sweep)
    if not sweep.finished and isinstance(sweep, SweepRun) and not running:
        st.info(
            "This sweep was stopped early. The points that had already been measured were saved."
        )
    show_warnings(report)
    chart_place = st.container(key="sweep")
    view = _view_controls(sweep, key)
    hint = ""
    all_axes = plottable_axes(sweep, matching_point_indices(sweep, view.fixed_values))
    hidden_axes = [axis_label(axis) for axis in all_axes if axis not in (view.x, view.y)]
    if hidden_axes:
        hint = (
            f"The sweep also varied {join_words(hidden_axes)}, which this chart has no axis for. "
            "Each point shows the best result among all the values tested."
        )
    with chart_place:
        # A running sweep's points change their indices, so a new key resets the selection.
        chart_key = f"sweep-{hash((key, repr(view), len(sweep.points), sweep.finished))}"
        index = show_chart(sweep_figure(sweep, view), chart_key, caption=hint, selectable=True)
        has_waves = not sweep.on_cpu and any(point.whole_waves for point in sweep.points)
        definitions = f"{TERMS['wave']} {TERMS['SM']}" if has_waves else ""
        st.caption(f"Click a point to see its details. {definitions}")
    best = recommend(sweep)
    selected = sweep.points[index] if isinstance(index, int) and index < len(sweep.points) else None
    if selected:
        _show_point(sweep, selected, "Selected")
    show_captions(report.note_texts("summary"))
    show_main_tables(report)
    if best:
        try:
            code_formats = code_formats_for(best)
            show_generated_code(code_formats, best)
            if actions:
                code = code_formats[0].generate(best)
                download_button("Get the code", code, code_formats[0].file_name, actions)
        except InputError as error:
            show_captions([f"No code could be generated. {error} Run the sweep again."])
    if best and not selected and best.request.target.has_known_accesses:
        # An estimate is redrawn whenever a control changes, so its diagrams start collapsed.
        is_expanded = bool(sweep.seconds)
        expander = st.expander(
            "Recommended launch", is_expanded, key=f"launch-{is_expanded}", on_change="rerun"
        )
        if expander.open:
            with expander:
                _show_point(sweep, best.point, "Recommended")
    show_collapsed_tables(report, key)


def _view_controls(sweep: RankedRun, key: str) -> SweepView:
    """Draw the boxes that choose the chart's axes and fix the other axes, and return the view."""
    fixed: dict[str, Value] = {}
    row = st.container(horizontal=True)

    def fix_axis(axis: str) -> None:
        values = values_on_axis(sweep, axis, matching_point_indices(sweep, fixed))
        if len(values) > 1:
            fixed[axis] = row.selectbox(
                escape_markdown(axis_label(axis)),
                values,
                key=f"{key}.{fixed}.{axis}",
                format_func=lambda value: format_axis_value(axis, value),
                width=260,
            )

    for axis in separately_plotted_axes(sweep):
        fix_axis(axis)
    points = matching_point_indices(sweep, fixed)
    axes = plottable_axes(sweep, points)
    x = axes[0]
    y = axes[1] if len(axes) > 1 else None
    user_chose_axes = isinstance(sweep, SweepRun) and sweep.request.goal == "sweep"
    if len(axes) > 2 or (len(axes) == 2 and not user_chose_axes):
        widget_options: dict[str, Any] = {
            "format_func": lambda axis: axis_label(axis) if axis else _NO_AXIS,
            "placeholder": _NO_AXIS,
            "width": 220,
        }
        x = row.selectbox("X axis", axes, key=f"{key}.{fixed}.x", **widget_options)
        y_options = [*(axis for axis in axes if axis != x), None]
        y = row.selectbox("Y axis", y_options, key=f"{key}.{fixed}.{x}.y", **widget_options)
    for axis in axes_to_fix(sweep, SweepView(x, y, fixed), points):
        fix_axis(axis)
    return SweepView(x, y, fixed)


def _show_point(sweep: RankedRun, point: Point, heading: str) -> None:
    """Show one point's configuration and outcome, and draw its launch if that is known."""
    outcome = sweep.describe_latency(point) if point.latency_us else STATUS_LABELS[point.status]
    if point.latency_us and point.has_interval:
        outcome += f", within {format_interval(point.latency_us)}"
    config_text = format_config(point.values) or "the starting configuration"
    summary = f"{config_text}: {outcome}. {point.reason}"
    st.container(key="point").markdown(f"**{heading}:** {escape_markdown(summary)}")
    if isinstance(sweep, SweepRun):
        show_point_charts(sweep, point)
