"""The controls that choose a launch: a preset, and any knobs set over it."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from explore.suggestions import suggested_values
from kernels.call import Call
from kernels.knobs import KNOBS
from kernels.op import Choice, Op, PresetName
from kernels.specs import DeviceSpec

_PRESET = "preset"  # the option that leaves a knob to the preset


def preset_control(op: Op, device: DeviceSpec) -> PresetName:
    presets = list(op.presets(device))
    chosen = st.segmented_control(
        "Preset",
        presets,
        default="after" if "after" in presets else presets[0],
        required=True,
        key=f"preset.{len(presets)}",
        help="`before` and `after` are the two sides of the PyTorch change; `best` is ours. "
        "On the CPU they are three grains.",
        width="stretch",
        persist_state="session",
    )
    return chosen or presets[0]


def knob_controls(
    op: Op, call: Call[Any], preset: PresetName, device: DeviceSpec, places: Mapping[str, Any]
) -> Choice:
    """`places` says where the kernel's control and each knob's goes."""
    kernels = op.kernels(device)
    usual = op.starting_point(call, Choice(preset), device).kernel
    scope = f"{op.name}.{preset}.{usual.name}"
    kernel = kernels[
        places["kernel"].selectbox(
            "Kernel",
            list(kernels),
            index=list(kernels).index(usual.name),
            key=f"{scope}.kernel",
            persist_state="session",
            help="  \n".join(f"**{name}**: {each.summary}" for name, each in kernels.items()),
        )
    ]
    places["kernel"].caption(kernel.summary)
    # Left to the preset, each call of the workload gets the kernel that suits it.
    choice = Choice(preset, None if kernel is usual else kernel.name)
    defaults = op.starting_point(call, choice, device).knobs
    chosen: dict[str, int | str] = {}
    for name in ("grid_cap", "block", "vector_bytes", "grain"):
        reason = kernel.ignores.get(name)
        values, note = suggested_values(name, kernel, call, {**defaults, **chosen}, device)
        unset = "not used" if reason else f"{defaults[name]} (preset)"
        value = places[name].selectbox(
            KNOBS[name].label.capitalize() + (" (bytes)" if name == "vector_bytes" else ""),
            [_PRESET, *values],
            format_func=lambda value, unset=unset: unset if value == _PRESET else str(value),
            key=f"{scope}.{kernel.name}.{name}",
            help=reason or KNOBS[name].help,
            disabled=bool(reason),
            persist_state="session",
            accept_new_options=name != "vector_bytes",
        )
        if reason or note:
            places[name].caption(reason or note)
        if not reason and value not in (_PRESET, None) and not str(value).endswith("(preset)"):
            chosen[name] = value
    return Choice(preset, choice.kernel, chosen)
