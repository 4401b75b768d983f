"""Flattening any type of run into one list of points, for comparing and exporting."""

from collections.abc import Iterable
from dataclasses import replace

from gridstride.explore.execution.point import Point
from gridstride.explore.request.axes import LAUNCH_AXIS, config_label
from gridstride.explore.request.request import CUSTOM_CONFIG_NAME
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.run import Run
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.knobs import Value

SHAPE = "shape"


def points_of(run: Run) -> list[Point]:
    """Return a run's points. A launch gives one per configuration and non-empty distinct call."""
    if not isinstance(run, LaunchRun):
        return run.points
    has_many_calls = len(run.request.target.calls) > 1
    points = []
    for call, points_by_name in run.by_call():
        shape = {SHAPE: "x".join(map(str, call.target.shape))} if has_many_calls else {}
        for name, point in points_by_name.items():
            points.append(replace(point, values=comparable_values(run, name) | shape))
    return points


def axes_of(points: Iterable[Point]) -> list[str]:
    """Return the name of every axis that the points use, in order of first appearance."""
    return list(dict.fromkeys(name for point in points for name in point.values))


def comparable_values(run: LaunchRun, name: str) -> dict[str, Value]:
    """Return axis values that identify one of a launch's configurations across runs.

    The name `yours` means something different in every run, so it is replaced by a description.
    """
    return {
        LAUNCH_AXIS: describe_choice(run.request.choice) if name == CUSTOM_CONFIG_NAME else name
    }


def describe_choice(choice: KernelChoice) -> str:
    """Describe a preset and any changes to it, as in "after with block size 256"."""
    kernel = f"kernel {choice.kernel}" if choice.kernel else ""
    changes = ", ".join(filter(None, [kernel, config_label(choice.knobs)]))
    return " with ".join(filter(None, [choice.preset, changes]))
