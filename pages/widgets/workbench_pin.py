"""Pinning a result on the workbench, and comparing later results with it."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

from gridstride.explore.report.launch_estimate import LaunchEstimate
from gridstride.explore.report.pinned_comparison import pinned_comparison
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.pages.widgets.display import escape_markdown
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.table import show_sortable_table
from gridstride.pages.widgets.workbench_measuring import MeasuringOptions, measured_latency

_PINNED = "workbench.pinned"


@dataclass(frozen=True)
class Pinnable:
    """A simulated launch that can be pinned. A launch from a whole program has no description."""

    result: LaunchResult
    description: KernelDescription | None
    estimate: LaunchEstimate | None


def pin_button(place: Any, shown: Pinnable) -> None:
    place.button(
        "Pin",
        key="workbench.pin",
        icon=":material/push_pin:",
        help="Keep this result, so that you can compare it with the result of your next edit.",
        on_click=st.session_state.update,
        args=({_PINNED: shown},),
    )


def is_pinned() -> bool:
    return _PINNED in st.session_state


def show_pinned_comparison(shown: Pinnable | None, options: MeasuringOptions | None) -> None:
    preserve_keys(_PINNED)
    pinned: Pinnable | None = st.session_state.get(_PINNED)
    if not pinned or not shown:
        return
    with st.container(key="pinned", gap=None):
        with st.container(
            horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"
        ):
            st.markdown(
                f"**Compared with the pinned result of {escape_markdown(pinned.result.kernel)}**"
            )
            st.button("Unpin", type="tertiary", on_click=st.session_state.pop, args=(_PINNED, None))
        table = pinned_comparison(
            pinned.result,
            shown.result,
            measured_latency(pinned.description, options),
            measured_latency(shown.description, options),
            pinned.estimate,
            shown.estimate,
        )
        show_sortable_table(table, "changes")
