"""Switching to another page with its controls already filled in.

The values are passed as URL parameters. Source code and mixes of workloads do not fit in a URL, so
they are passed through the session state.
"""

import math
from typing import Any

import streamlit as st

from gridstride.explore.request.request import Request
from gridstride.explore.request.value_lists import format_value_list
from gridstride.explore.workloads.distributions import shapes_as_text, workload_parameters
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.specs import DeviceSpec, GpuSpec, canonical_gpu_name
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.workload import Workload
from gridstride.pages.widgets.device import device_name
from gridstride.pages.widgets.links import as_url_parameters
from gridstride.pages.widgets.navigation import page_file
from gridstride.pages.widgets.probe import control_values
from gridstride.pages.widgets.uploads import ParsedUpload
from gridstride.pages.widgets.visitor import current_user
from gridstride.pages.widgets.workload import CUSTOM_SHAPES

PENDING_DESCRIPTION_KEY = "pending.description"  # This source came from a run, and needs a review.
PENDING_BUILT_IN_KEY = "pending.built_in_description"
MIX_KEY = "tune.mix"


def open_in_page(
    page: str, workload: Workload, config: KernelChoice, device: DeviceSpec, **url_values: Any
) -> None:
    """Switch to Explore or Tune with this workload, configuration and device selected."""
    values: dict[str, Any] = {"op": workload.op}
    if not workload.drawn_from:
        values["distribution"] = CUSTOM_SHAPES
        values["shapes"] = shapes_as_text(workload.shapes)
    values.update(workload_parameters(workload))
    _switch_page(page, values | url_values, config, device)


def open_request(request: Request, device: DeviceSpec) -> None:
    """Switch to the page that can repeat a request, with its controls set to match."""
    url_values: dict[str, Any] = {"cache": "cold" if request.sampling.cold else "warm"}
    url_values["time_limit"] = min(
        math.ceil(request.time_limit), int(current_user().longest_time_limit)
    )
    if request.target.code_to_review:  # Only the kernel page has an editor to show it in.
        st.session_state[PENDING_DESCRIPTION_KEY] = request.target.require_description()
        st.switch_page(page_file("kernel"))
    if request.goal == "launch":
        return open_in_page("explore", request.workload, request.choice, device, **url_values)
    url_values["goal"] = request.goal
    if request.budget:
        url_values["budget"] = math.ceil(request.budget)
    for name, values in request.axes.items():
        url_values[f"{name}-values"] = format_value_list(name, values)
    if request.goal == "sweep":
        url_values |= dict(zip(("x", "y"), [*request.axes, "none"], strict=False))
    if len(request.mix.cases) == 1:
        return open_in_page("tune", request.workload, request.choice, device, **url_values)
    st.session_state[MIX_KEY] = ParsedUpload("Mix from a saved run", request.mix)
    url_values |= {"for": "mix", "objective": request.objective}
    return _switch_page("tune", url_values, request.choice, device)


def open_description(description: KernelDescription, gpu: GpuSpec) -> None:
    """Switch to the workbench with a built-in kernel, which it analyses at once for this GPU."""
    st.session_state[PENDING_BUILT_IN_KEY] = description
    values = {"gpu": canonical_gpu_name(gpu)}
    st.switch_page(page_file("kernel"), query_params=as_url_parameters(values))


def open_in_limits(probe: Probe, gpu: GpuSpec) -> None:
    """Switch to the Launch limits page with this launch and GPU filled in."""
    values = {"gpu": canonical_gpu_name(gpu), **control_values(probe)}
    st.switch_page(page_file("limits"), query_params=as_url_parameters(values))


def _switch_page(
    page: str, values: dict[str, Any], config: KernelChoice, device: DeviceSpec
) -> None:
    """Switch to a page whose URL holds `values`, the configuration and the device."""
    kernel = {"kernel": config.kernel} if config.kernel else {}
    launch = {"device": device_name(device), "preset": config.preset, **kernel, **config.knobs}
    st.switch_page(page_file(page), query_params=as_url_parameters(values | launch))
