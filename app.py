"""Navigation. Each page also works on its own, because a deep link can bypass this file."""

import streamlit as st

st.navigation(
    [
        st.Page("pages/explore.py", title="Explore", default=True),
        st.Page("pages/limits.py", title="Launch limits"),
        st.Page("pages/lessons.py", title="Lessons"),
    ],
    position="top",
).run()
