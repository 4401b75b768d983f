"""A Streamlit component that shows a Plotly figure. Its browser side is charts.js.

`st.plotly_chart` discards a chart that has changed and draws the new one twice, which doubled the
time that a page took to respond to a control. This component redraws in place.
"""

from pathlib import Path

import plotly
import streamlit as st
from streamlit.components import v1, v2

from gridstride.explore.report.plots.figure import Figure
from gridstride.pages.widgets.display import escape_markdown, show_captions

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
_PLOTLY_FOLDER = Path(plotly.__file__).with_name("package_data")


def show_chart(
    plot: Figure,
    key: str,
    title: str = "",
    caption: str = "",
    selectable: bool = False,
    narrow_plot: Figure | None = None,
) -> object:
    """Draw a figure, and return the `customdata` of the point that the user selected, if any.

    `narrow_plot` is drawn in place of `plot` if the chart is less than 700 pixels wide.
    """
    # This component is declared only to make the server serve Plotly's own copy of plotly.js.
    folder = v1.declare_component("plotly", _PLOTLY_FOLDER).name
    library = f"component/{folder}/plotly.min.js?{plotly.__version__}"
    with st.container(gap=None):
        if title:
            st.markdown(f"**{escape_markdown(title)}**")
        show_captions([caption])
        state = v2.component("chart", js=_SCRIPT, isolate_styles=False)(
            key=key,
            data={
                "figure": plot.to_json(),
                "narrowFigure": narrow_plot and narrow_plot.to_json(),
                "library": library,
                "selectable": selectable,
            },
            height=plot.layout["height"],
            on_selected_change=lambda: None,
        )
    return state.get("selected")
