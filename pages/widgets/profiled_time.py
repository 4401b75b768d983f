"""The profiled time of a call that the Audit page has opened on the Tune page."""

import streamlit as st

from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.errors import quoted
from gridstride.kernels.planning.specs import DeviceSpec
from gridstride.pages.widgets.links import (
    pending_parameter,
    report_link_problem,
    write_url_parameter,
)

PROFILED_TIME_PARAMETER = "profiled-us"
_KEY = "tune.profiled"
_MAX_PROFILED_US = 1e12


def linked_profiled_us(mix: Mix, device: DeviceSpec) -> float | None:
    """Return the time in the page's link, for as long as its workload and device are selected."""
    selection = [case.workload for case in mix.cases], device
    if (text := pending_parameter(PROFILED_TIME_PARAMETER)) is not None:
        st.session_state[_KEY] = _parse_time(text), selection
    profiled_us, profiled_selection = st.session_state.get(_KEY, (None, None))
    current_us: float | None = profiled_us if selection == profiled_selection else None
    write_url_parameter(PROFILED_TIME_PARAMETER, lambda: f"{current_us:g}" if current_us else None)
    return current_us


def _parse_time(text: str) -> float | None:
    """Parse a time in µs. Return None, and warn unless the text is empty, if it is not one."""
    try:
        time_us = float(text)
    except ValueError:
        time_us = 0
    if 0 < time_us < _MAX_PROFILED_US:
        return time_us
    if text:
        report_link_problem(
            f"The link's `{PROFILED_TIME_PARAMETER}` parameter was not used. It must be a positive "
            f"number of microseconds, not {quoted(text)}."
        )
    return None
