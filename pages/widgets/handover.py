"""Opening Explore with another page's settings."""

import streamlit as st

from explore.distributions import shapes_as_text
from explore.fields import fields_of
from kernels.ops import op_named
from kernels.specs import DeviceSpec
from kernels.workload import Workload, settings_of
from pages.widgets.device import device_name
from pages.widgets.navigation import page_file
from pages.widgets.workload import OWN_SHAPES, distribution_key


def open_in_explore(workload: Workload, device: DeviceSpec) -> None:
    op = op_named(workload.op)
    settings = settings_of(op, workload.settings)
    for field in fields_of(op.settings):
        st.session_state[f"{op.name}.{field.name}"] = field.shown(getattr(settings, field.name))
    st.session_state.update(
        {
            "op": op.name,
            distribution_key(op): OWN_SHAPES,
            f"{op.name}.shapes": shapes_as_text(workload.shapes),
            "dtype": workload.dtype,
            "alignment": workload.alignment,
            "device": device_name(device),
            f"preset.{len(op.presets(device))}": "after",
        }
    )
    st.switch_page(page_file("explore"))
