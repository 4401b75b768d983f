"""The controls that choose a configuration: a preset, and any knobs that override it.

A preset is a named kernel and configuration. A knob's control is empty while the knob follows the
preset, and its placeholder then shows the preset's value.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from gridstride.explore.report.plan_text import explain_presets
from gridstride.explore.request.axes import sort_axis_values
from gridstride.explore.request.default_values import default_axis_values
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import KernelChoice, Op, PresetName
from gridstride.kernels.planning.knobs import KNOBS, VECTOR_WIDTHS, parse_knob_value
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import CpuSpec, DeviceSpec
from gridstride.kernels.runtime.cpu.detection import cpu_spec
from gridstride.kernels.workload import Workload
from gridstride.pages.widgets.dependent_controls import (
    announce_change,
    constrain_selection,
    explain_substitute,
    set_selection,
)
from gridstride.pages.widgets.links import bind_to_url, one_of

_PRESET = "preset"
_LAST_PRESET_KERNEL = "preset.kernel"  # The kernel that the preset picked in the last rerun.
_MAX_VALUES_IN_PLACEHOLDER = 2


def preset_control(place: Any, op: Op, device: DeviceSpec) -> PresetName:
    """Draw the op's presets for this device, and return the selected one."""
    presets = list(op.presets(device))
    default = "after" if "after" in presets else presets[0]
    constrain_selection(_PRESET, presets, default)
    chosen: PresetName | None = place.segmented_control(
        "Preset",
        presets,
        default=default,
        required=True,
        format_func=lambda name: f"{name} :small[{op.preset_label(name, device)}]",
        help=explain_presets(op, isinstance(device, CpuSpec)),
        width="stretch",
        **bind_to_url("preset", _PRESET, default, one_of(presets)),
    )
    explain_substitute(
        place,
        _PRESET,
        "Preset",
        f"The preset that you chose is not available for `{op.name}` on this device.",
    )
    return chosen or presets[0]


def knob_controls(
    workload: Workload, preset: PresetName, device: DeviceSpec, places: Mapping[str, Any]
) -> KernelChoice:
    """Draw the controls for the kernel and its knobs, and return the user's configuration.

    `places` maps "kernel" and each knob's name to the container for its control. If it has
    "notes", the reasons why knobs are not used go there, and not under their controls.
    """
    op = built_in_op(workload.op)
    call = workload.largest_call
    config = KernelChoice(preset, _kernel_control(places["kernel"], workload, preset, device))
    starting_point = op.base_preset(call, config, device)
    kernel = starting_point.kernel
    places["kernel"].caption(kernel.summary)
    overrides: dict[str, int | str] = {}
    for name in ("grid_cap", "block", "vector_bytes", "grain"):
        place = places[name]
        label = KNOBS[name].label.capitalize()
        if name == "vector_bytes":
            label += " (bytes)"
        if reason := kernel.unsupported_knobs.get(name):
            place.selectbox(label, [], placeholder="not used", help=reason, disabled=True)
            places.get("notes", place).caption(reason)
            continue
        # A knob's suggested values depend on the knobs that come before it.
        plan = Plan(call, kernel, {**starting_point.knobs, **overrides}, device, ())
        options = [str(value) for value in default_axis_values(name, Mix.of(workload), plan)]
        key = _knob_key(op, preset, name, device)
        # The preset's value is a placeholder because the browser would not update an option's
        # label.
        placeholder = _preset_placeholder(name, workload, replace(config, knobs=overrides), device)
        if name == "vector_bytes":
            selected = _vector_width_select(place, label, key, options, placeholder)
            max_width, limit_reason = kernel.vector_limit(call)
            if max_width < VECTOR_WIDTHS[-1]:
                place.caption(
                    "Larger vector widths are not offered, because they would cause a memory "
                    f"fault. {limit_reason}"
                )
        else:
            selected = _knob_select(place, label, name, key, options, placeholder)
        if selected:
            overrides[name] = selected
    return KernelChoice(preset, config.kernel, overrides)


def _knob_select(
    place: Any, label: str, name: str, key: str, options: list[str], placeholder: str
) -> str | None:
    """Draw a knob's select box, which also accepts a typed value. Return None if it is empty."""
    binding = bind_to_url(name, key, None, partial(_normalize_knob_text, name))
    current = st.session_state.get(key)
    if current is not None and current not in options:
        options = [*options, str(current)]
    selected: str | None = place.selectbox(
        label,
        options,
        None,
        placeholder=placeholder,
        help=KNOBS[name].help,
        accept_new_options=True,
        **binding,
    )
    return selected


def _vector_width_select(
    place: Any, label: str, key: str, widths: list[str], placeholder: str
) -> str | None:
    """Draw the vector width's select box, replacing an illegal width with the nearest legal one."""
    constrain_selection(key, widths, _nearest_width(st.session_state.get(key), widths))
    binding = bind_to_url("vector_bytes", key, None, one_of(widths))
    selected: str | None = place.selectbox(
        label, widths, None, placeholder=placeholder, help=KNOBS["vector_bytes"].help, **binding
    )
    reason = (
        "The vector width that you chose is not available with the current kernel, dtype and "
        "alignment."
    )
    explain_substitute(place, key, "Vector width", reason, "{} B".format)
    return selected


def _kernel_control(
    place: Any, workload: Workload, preset: PresetName, device: DeviceSpec
) -> str | None:
    """Draw the Kernel box.

    Return the user's kernel, or None to let the preset pick for each call.
    """
    op = built_in_op(workload.op)
    kernels = op.kernels(device)
    default = op.base_preset(workload.largest_call, KernelChoice(preset), device).kernel.name
    key = _knob_key(op, preset, "kernel", device)
    chosen: str | None = place.selectbox(
        "Kernel",
        list(kernels),
        None,
        placeholder=f"{default} (preset)",
        help="  \n".join(f"**{name}**: {kernel.summary}" for name, kernel in kernels.items()),
        **bind_to_url("kernel", key, None, one_of(kernels)),
    )
    earlier_key, earlier = st.session_state.get(_LAST_PRESET_KERNEL, (None, default))
    if not chosen and earlier_key == key and earlier != default:
        announce_change(
            f"Kernel changed from `{earlier}` to `{default}`, because the `{preset}` preset uses "
            f"`{default}` for this workload. To keep the same kernel when the workload changes, "
            "select a kernel yourself."
        )
    st.session_state[_LAST_PRESET_KERNEL] = key, default
    return chosen


def _nearest_width(width: str | None, allowed: list[str]) -> str:
    return min(allowed, key=lambda other: abs(int(other) - int(width or 0)))


def copy_config_to_cpu(op: Op, config: KernelChoice) -> None:
    """Copy a configuration's preset and grain to the controls that are used for the CPU."""
    set_selection(_PRESET, config.preset)
    set_selection(_knob_key(op, config.preset, "grain", cpu_spec()), config.knobs.get("grain"))


def _knob_key(op: Op, preset: str, name: str, device: DeviceSpec) -> str:
    """Return the session state key of a knob's control.

    Kernels and devices share a key, so a value survives a change of either. The exception is that
    the CPU has its own grain and kernel.
    """
    on_cpu = name in ("grain", "kernel") and isinstance(device, CpuSpec)
    return f"{op.name}.{preset}.{name}{'.cpu' if on_cpu else ''}"


def _preset_placeholder(
    name: str, workload: Workload, config: KernelChoice, device: DeviceSpec
) -> str:
    """Return text such as "8 (preset)", which says what value the preset gives to a knob."""
    op = built_in_op(workload.op)
    try:
        values = {
            op.knobs(workload.calls[index], config, device)[name] for index in workload.call_counts
        }
    except InputError:  # The page reports this error after it has drawn every control.
        return "preset"
    if len(values) > _MAX_VALUES_IN_PLACEHOLDER:
        return "by shape (preset)"
    return f"{' or '.join(map(str, sort_axis_values(values)))} (preset)"


def _normalize_knob_text(name: str, text: str) -> str:
    return str(parse_knob_value(name, text))
