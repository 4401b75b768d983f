"""Navigation. Each page also works on its own, because a deep link can bypass this file."""

import streamlit as st

st.navigation(
    [st.Page("pages/explore.py", title="Explore", default=True)],
    position="top",
).run()
