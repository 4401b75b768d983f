"""A launch's figures and table."""

import streamlit as st

from explore.plots.latency import run_figures
from explore.run import Run
from explore.tables import result_rows, shape_rows
from pages.widgets.charts import chart
from pages.widgets.display import captions, plain, table


def result_figures(run: Run) -> None:
    for disturbance in run.disturbances:
        st.warning(plain(disturbance))
    if not (figures := run_figures(run)):
        return
    places = [*st.columns(2, gap="medium"), st.container()]
    for place, key, title in zip(places, ("latency", "rate", "by-size"), figures, strict=False):
        with place:
            chart(figures[title], key, title)
    if any((total.share_of_copy or 0) > 1.05 for total in run.totals.values()):
        places[1].caption(
            "A copy is a yardstick, not a ceiling: fewer reads or a cache can beat it."
        )


def result_tables(run: Run) -> None:
    st.markdown(f"**Results**, {plain(run.provenance)}")
    table(result_rows(run))
    captions(f"`{total.name}`: {total.reason}" for total in run.totals.values() if total.reason)
    if len(run.calls) > 1:
        with st.expander("Shape by shape"):
            table(shape_rows(run))
