"""Lessons: a primer, then five real PyTorch changes."""

import streamlit as st

from explore.lessons import LESSONS
from kernels.errors import DeviceError
from pages.widgets.display import plain, start_page
from pages.widgets.lesson import lesson_page
from pages.widgets.primer import primer

PRIMER = "primer"

start_page("Lessons")
chapter = st.sidebar.radio(
    "Chapter",
    [PRIMER, *LESSONS],
    captions=["Seven words on a toy GPU", *(lesson.title for lesson in LESSONS.values())],
    key="chapter",
    bind="query-params",
)
if chapter == PRIMER:
    primer()
else:
    try:
        lesson_page(LESSONS[chapter])
    except DeviceError as error:  # a lesson that shows compiled code needs the compiler
        st.warning(plain(str(error)))
