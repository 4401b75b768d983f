"""Chooses the slice of a many-dimensional sweep that one chart shows.

Points are referred to by their index in `sweep.points`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gridstride.explore.request.axes import GROUPING_AXES, config_label
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.ranked import RankedRun
from gridstride.kernels.planning.knobs import Value

_MAX_VIEWS = 24


@dataclass(frozen=True)
class SweepView:
    """The axes that a chart plots, and the values at which the other axes are fixed.

    For a knob that is neither plotted nor fixed, the chart shows the best point.
    """

    x: str
    y: str | None = None
    fixed_values: Mapping[str, Value] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return config_label(self.fixed_values) or "Latency"


def matching_point_indices(sweep: RankedRun, fixed_values: Mapping[str, Value]) -> list[int]:
    """Return the indices of the points that have all of these axis values."""
    return [
        index
        for index, point in enumerate(sweep.points)
        if all(point.values.get(axis) == value for axis, value in fixed_values.items())
    ]


def values_on_axis(sweep: RankedRun, axis: str, indices: Sequence[int]) -> list[Value]:
    """Return the distinct values that these points have on an axis, in plotting order."""
    points = (sweep.points[index] for index in indices)
    values = [point.values[axis] for point in points if axis in point.values]
    return sweep.values_in_order(axis, values)


def separately_plotted_axes(sweep: RankedRun) -> list[str]:
    """Return the axes, such as benchmark and device, whose values each get a separate chart."""
    return [axis for axis in sweep.workload_axes if axis in GROUPING_AXES]


def plottable_axes(sweep: RankedRun, indices: Sequence[int]) -> list[str]:
    """Return the axes that vary among these points, or one placeholder axis if none does.

    An imported sweep's axes are sorted with the most values first. Others keep the user's order.
    """
    separate_axes = separately_plotted_axes(sweep)
    value_counts = {
        axis: len(values_on_axis(sweep, axis, indices))
        for axis in sweep.axes
        if axis not in separate_axes
    }
    varied = [axis for axis, count in value_counts.items() if count > 1]
    if isinstance(sweep, ImportedRun):
        varied.sort(key=lambda axis: -value_counts[axis])
    if varied:
        return varied
    constant = [axis for axis, count in value_counts.items() if count]
    return constant[:1] or sweep.axes[:1] or [""]


def axes_to_fix(sweep: RankedRun, view: SweepView, indices: Sequence[int]) -> list[str]:
    """Return the workload axes that vary among these points but that the view leaves free.

    Each must be fixed at one value, because the best of points that did different work would be
    meaningless.
    """
    used_axes = (view.x, view.y, *view.fixed_values)
    free_axes = (axis for axis in sweep.workload_axes if axis not in used_axes)
    return [axis for axis in free_axes if len(values_on_axis(sweep, axis, indices)) > 1]


def default_views(sweep: RankedRun) -> list[SweepView]:
    """Return the default views of a sweep: one for each combination of benchmark and device."""
    separate_axes = separately_plotted_axes(sweep)
    groups = dict.fromkeys(
        tuple((axis, point.values[axis]) for axis in separate_axes if axis in point.values)
        for point in sweep.points
    )
    views = []
    for group in list(groups)[:_MAX_VIEWS]:
        fixed_values = dict(group)
        indices = matching_point_indices(sweep, fixed_values)
        x_axis, *other_axes = plottable_axes(sweep, indices)
        y_axis = other_axes[0] if other_axes else None
        for axis in axes_to_fix(sweep, SweepView(x_axis, y_axis, fixed_values), indices):
            fixed_values[axis] = sweep.points[indices[0]].values.get(axis, "")
        views.append(SweepView(x_axis, y_axis, fixed_values))
    return views
