"""The Lessons page: a primer, five lessons based on real PyTorch changes, and exercises."""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.lessons import LESSONS
from gridstride.pages.widgets.exercises import show_exercises
from gridstride.pages.widgets.lesson import show_lesson
from gridstride.pages.widgets.links import bind_to_url, one_of
from gridstride.pages.widgets.page import show_page
from gridstride.pages.widgets.primer import show_primer

PRIMER = "primer"
EXERCISES = "exercises"


def lessons_page(headline: DeltaGenerator) -> None:
    """Draw the list of chapters and the chapter that is selected."""
    chapters = {
        PRIMER: "Seven terms on a toy GPU",
        **{name: lesson.title for name, lesson in LESSONS.items()},
        EXERCISES: "Twelve launches to fix, with no code",
    }
    chapter = st.sidebar.radio(
        "Chapter",
        list(chapters),
        format_func=lambda name: f"**{name}**: {chapters[name]}",
        **bind_to_url("chapter", "chapter", PRIMER, one_of(chapters)),
    )
    if chapter == EXERCISES:
        show_exercises(headline)
        return
    names = list(chapters)
    next_chapter = names[names.index(chapter) + 1]

    def next_button(place: Any) -> None:
        place.button(
            f"Next: {chapters[next_chapter]}",
            key=f"next-chapter.{chapter}",
            type="primary",
            on_click=st.session_state.update,
            args=({"chapter": next_chapter},),
        )

    if chapter == PRIMER:
        show_primer(headline, next_button)
    else:
        show_lesson(LESSONS[chapter], headline, next_button)


show_page("lessons", lessons_page)
