"""The Launch limits page: check a launch against a GPU's limits, and say how to fix it."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.limits.known_launch import predict
from gridstride.explore.limits.mistakes import MISTAKES
from gridstride.explore.limits.prediction import Prediction, error_texts
from gridstride.explore.report.plots.limits import clusters_figure, gauges_figure, last_waves_figure
from gridstride.explore.report.terms import TERMS
from gridstride.explore.report.verdicts.limits import limits_verdict
from gridstride.pages.widgets import launch_entry
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown
from gridstride.pages.widgets.page import show_page
from gridstride.pages.widgets.probe import occupancy_section, trial_section
from gridstride.pages.widgets.verdict import VerdictCard


def limits_page(headline: DeltaGenerator) -> None:
    """Draw the controls, the verdict on the launch that they describe, and its charts."""
    card = VerdictCard(headline)
    entry_place, gauges_place = st.columns(2, gap="medium")
    with entry_place:
        entry = launch_entry.launch_controls()
    prediction = predict(entry.gpu, entry.fields)
    card.show(limits_verdict(prediction, entry.error))
    fix_button(prediction, card.actions)
    if entry.mistake and MISTAKES[entry.mistake].probe == prediction.probe:
        entry_place.caption(escape_markdown(MISTAKES[entry.mistake].story))
    with gauges_place:
        if prediction.unchecked:
            reasons = "\n\n".join(map(escape_markdown, prediction.unchecked.values()))
            st.container(key="unchecked").info(f"**Not checked.** {reasons}")
        title = f"How this launch compares with the limits of the {prediction.gpu.name}"
        show_chart(gauges_figure(prediction), "gauges", title)
    with entry_place:
        for library, text in error_texts(prediction).items():
            st.markdown(f"**{library} would report:**")
            st.code(text, language=None, wrap_lines=True)
    if prediction.knows("grid", "block"):
        trial_section("limits.trial", prediction.probe, entry.gpu, button_place=card.actions)
    show_clusters_and_waves(prediction)
    if prediction.knows("block"):
        occupancy_section(prediction)


def fix_button(prediction: Prediction, place: DeltaGenerator) -> None:
    """Offer to load the first suggested fix into the controls, if it is a single launch."""
    fixes = prediction.fixes
    if fixes and len(fixes[0].launches) == 1 and prediction.knows("grid", "block"):
        place.button(
            "Apply the fix",
            "limits.fix",
            help=(
                "Put the corrected values into the sidebar's fields, and check the corrected "
                "launch."
            ),
            on_click=launch_entry.apply_fix,
            args=(prediction.probe, fixes[0].launches[0]),
        )


def show_clusters_and_waves(prediction: Prediction) -> None:
    """Chart the launch's last clusters and waves, if enough is known about them."""
    probe = prediction.probe
    if probe.cluster and prediction.knows("grid"):
        caption = "Adjacent blocks of the same shade form one cluster."
        show_chart(clusters_figure(probe), "clusters", "The last clusters", caption)
    exceeded_limits = [violation.limit for violation in prediction.violations]
    has_waves = prediction.ok or exceeded_limits == ["cooperative"]
    if has_waves and prediction.knows("grid", "block"):
        caption = f"{TERMS['SM']} {TERMS['wave']} {prediction.waves_summary}"
        show_chart(last_waves_figure(prediction), "waves", "The last waves", caption)
    elif prediction.ok and prediction.knows("grid") and probe.blocks < prediction.gpu.sms:
        st.markdown(escape_markdown(prediction.waves_summary))


show_page("limits", limits_page)
