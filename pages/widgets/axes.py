"""The controls that choose which values a sweep or a search tries.

An axis is something to vary: a knob such as the block size, or a property of the workload such as
its size. A mix is the set of workloads that is being tuned.
"""

from typing import Any

import streamlit as st

from gridstride.explore.request.axes import (
    AXES,
    axis_label,
    heaviest_plan,
    values_as_text,
    why_not_sweepable,
)
from gridstride.explore.request.default_values import build_search_axes, default_sweep_values
from gridstride.explore.request.value_lists import read_values
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.planning.specs import DeviceSpec
from gridstride.pages.widgets.dependent_controls import dependent_select
from gridstride.pages.widgets.links import bind_to_url

_NONE = "none"


def sweep_axis_controls(
    mix: Mix, config: KernelChoice, device: DeviceSpec
) -> dict[str, list[Value]]:
    """Draw the controls for a sweep's one or two axes, and return the values along each."""
    plan = heaviest_plan(mix, config, device)
    names = [name for name in AXES if not why_not_sweepable(name, mix, plan)]
    x_place, x_values_place, y_place, y_values_place = st.columns([2, 3.5, 2, 3.5])
    x_axis = dependent_select(
        x_place,
        "X axis",
        "x",
        "tune.x",
        names,
        names[0],
        "The parameter that you chose cannot be swept with the current workload, kernel and "
        "device.",
        format_func=axis_label,
        help="  \n".join(f"**{axis_label(name)}**: {AXES[name].help}" for name in names),
    )
    y_options = [_NONE, *(name for name in names if name != x_axis)]
    y_axis = dependent_select(
        y_place,
        "Y axis",
        "y",
        "tune.y",
        y_options,
        _NONE,
        "The parameter that you chose cannot be the Y axis. Either it is already the X axis, or "
        "it cannot be swept with the current workload, kernel and device.",
        format_func=axis_label,
        help="Choose a second axis to draw a heatmap.",
    )
    places = {x_axis: x_values_place}
    if y_axis != _NONE:
        places[y_axis] = y_values_place
    defaults = {name: default_sweep_values(name, mix, config, device) for name in places}
    texts = {name: _values_control(place, name, defaults[name]) for name, place in places.items()}
    return {
        name: read_values(name, text) if text else defaults[name] for name, text in texts.items()
    }


def search_space_controls(
    mix: Mix, config: KernelChoice, device: DeviceSpec, has_budget: bool
) -> dict[str, list[Value]]:
    """Draw a field of values for each of the kernel's knobs, and return the search space."""
    defaults = build_search_axes(mix, config, device, has_budget=has_budget)
    knobs = heaviest_plan(mix, config, device).kernel.knobs
    texts = {
        name: _values_control(place, name, defaults.get(name, []))
        for place, name in zip(st.columns(4), knobs, strict=False)
    }
    user_values = {name: read_values(name, text) for name, text in texts.items() if text}
    return (
        build_search_axes(mix, config, device, defaults | user_values) if user_values else defaults
    )


def _values_control(place: Any, name: str, defaults: list[Value]) -> str:
    """Draw the field for one axis's values, and return its text."""
    if_empty = (
        f"the values are {values_as_text(defaults)}" if defaults else "this knob is not searched"
    )
    text: str = place.text_input(
        f"{axis_label(name).capitalize()} values",
        placeholder=values_as_text(defaults),
        help=(
            "Enter a list of values, or a range such as `32..256:32` (32 to 256 in steps of 32). "
            f"If you leave this field empty, {if_empty}."
        ),
        **bind_to_url(f"{name}-values", f"tune.{name}.values", "", str),
    )
    return text.strip()
