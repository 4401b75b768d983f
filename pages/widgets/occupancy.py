"""Occupancy against block size, registers and shared memory."""

import streamlit as st

from explore.limits.prediction import Prediction
from explore.plots.limits import occupancy_curves
from pages.widgets.charts import chart


def occupancy_section(prediction: Prediction) -> None:
    st.markdown("**Occupancy**")
    st.caption(
        "Each plot varies one thing and holds the rest. Its marks say which resource is the limit, "
        f"and the ring is this launch. A block can have {prediction.max_block_threads:,} threads."
    )
    for place, (name, plot) in zip(
        st.columns(3), occupancy_curves(prediction).items(), strict=True
    ):
        with place:
            chart(plot, f"occupancy-{name.split()[0]}")
