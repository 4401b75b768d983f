"""The Exercises page, on which a student writes a kernel and its launch, and has them graded."""

from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.coding.exercise import coding_exercises, largest_sizes
from gridstride.explore.coding.feedback import (
    describe_launch,
    format_example,
    grade_verdict,
    opening_verdict,
)
from gridstride.explore.coding.grade import Grade
from gridstride.explore.coding.grading_queue import shared_grading_queue
from gridstride.explore.coding.pictures import grade_pictures
from gridstride.explore.report.verdict import Verdict
from gridstride.pages.widgets.autosave import (
    restore,
    save,
    save_on_change,
    saved_control,
    set_and_save,
)
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.coding_progress import (
    ExerciseWork,
    results_file,
    save_all_work,
    solved_names,
)
from gridstride.pages.widgets.display import download_button, escape_markdown, show_captions
from gridstride.pages.widgets.editor import LineMark, code_editor, take_editor_events
from gridstride.pages.widgets.links import bind_to_url, one_of
from gridstride.pages.widgets.page import show_page
from gridstride.pages.widgets.verdict import show_verdict
from gridstride.pages.widgets.visitor import current_user

_SELECTED = "coding-exercise"
_EDITOR_HEIGHT = 300
_NAMES = list(coding_exercises())


def exercises_page(headline: DeltaGenerator) -> None:
    """Draw the selected exercise: its task, the editor, and the result of the last check."""
    shared_grading_queue().warm_up()
    save_all_work()
    st.html(Path(__file__).with_suffix(".css"))
    header = headline.container(horizontal=True, vertical_alignment="center", gap="small")
    work = ExerciseWork(coding_exercises()[_pick_exercise(header)])
    work.open()
    exercise = work.exercise
    with st.container(key="coding-task", gap=None):
        st.subheader(f"{_NAMES.index(exercise.name) + 1}. {exercise.title}", anchor=False)
        st.markdown(escape_markdown(exercise.task))

    left, right = st.columns(2)
    editor_place = left.container()
    with left:
        _launch_fields(work)
        asked_to_check = _action_buttons(work)
    result_place = right.container(key="coding-result", gap="small")
    card_place = result_place.empty()
    if take_editor_events(work.key("code")).asked_to_run or asked_to_check:
        save(_SELECTED, exercise.name)
        st.session_state[work.key("help_is_latest")] = False
        work.submit()
    grade = _wait_for_grade(work, card_place)
    solved = solved_names()

    with editor_place:
        marks = _line_marks(work, grade)
        code_editor("Kernel source", work.key("code"), marks=marks, height=_EDITOR_HEIGHT)
    with result_place:
        _show_card(work, grade, solved, card_place.container())
        _show_help(work)
        _show_evidence(work, grade)
    _show_progress(header, solved)


def _pick_exercise(place: DeltaGenerator) -> str:
    restore(_SELECTED, str)
    name: str = place.pills(
        "Exercise",
        _NAMES,
        default=_NAMES[0],
        required=True,
        wrap=True,
        format_func=lambda option: str(_NAMES.index(option) + 1),
        label_visibility="collapsed",
        on_change=save_on_change(_SELECTED),
        **bind_to_url("exercise", _SELECTED, _NAMES[0], one_of(_NAMES), always=True),
    )
    return name


def _show_progress(place: DeltaGenerator, solved: set[str]) -> None:
    """Tick the solved exercises, count them, and offer the results as a file."""
    # The ticks are drawn in CSS, because a pill whose label changed would lose its selection.
    ticks = "".join(
        f".st-key-{_SELECTED} button:nth-of-type({_NAMES.index(name) + 1})::after "
        "{ content: '✓'; color: #009E73; font-weight: 700; margin-left: 0.15rem; }"
        for name in sorted(solved)
    )
    st.html(f"<style>{ticks}</style>")
    row = place.container(
        horizontal=True, horizontal_alignment="right", vertical_alignment="center"
    )
    row.markdown(f"Solved {len(solved)} of {len(_NAMES)}", width="content")
    content = partial(results_file, current_user())
    download_button("Results", content, "gridstride-exercises.json", row)


def _launch_fields(work: ExerciseWork) -> None:
    sizes = ", ".join(f"`{name}`" for name in largest_sizes(work.exercise.name))
    syntax = f"Use numbers, {sizes}, `+ - * /`, `ceil`, `min` and `max`."
    axes = "Give one to three sizes, separated by commas."
    row = st.container(key="coding-launch", horizontal=True, gap="xsmall")
    row.text_input(
        "Grid",
        help=f"The number of blocks. {axes} {syntax} You can also use `block.x` and `block.y`.",
        **saved_control(work.key("grid"), str),
    )
    row.text_input(
        "Block",
        help=f"The number of threads in each block. {axes} {syntax}",
        width=90,
        **saved_control(work.key("block"), str),
    )
    row.text_input(
        "Shared",
        help=(
            "The dynamic shared memory per block, in bytes. Leave this at 0 unless your kernel "
            "declares an `extern __shared__` array."
        ),
        width=80,
        **saved_control(work.key("shared_bytes"), str),
    )


def _action_buttons(work: ExerciseWork) -> bool:
    """Draw the buttons under the editor, and return whether Check was pressed."""
    state = st.session_state
    exercise = work.exercise
    row = st.container(horizontal=True, gap="xsmall", vertical_alignment="center")
    pressed = row.button("Check", work.key("check"), type="primary")

    def reveal_hints(count: int) -> None:
        set_and_save(work.key("hints"), count)
        state[work.key("help_is_latest")] = True

    revealed = state.get(work.key("hints"), 0)
    if revealed < len(exercise.hints):
        # Each hint has its own button, so that a double click reveals only one.
        row.button(
            "Next hint" if revealed else "Hint",
            work.key(f"hint.{revealed}"),
            on_click=reveal_hints,
            args=(revealed + 1,),
        )

    def show_solution(is_shown: bool) -> None:
        state[work.key("solution_shown")] = is_shown
        state[work.key("help_is_latest")] = is_shown
        save(work.key("saw_solution"), True)

    is_shown = state.get(work.key("solution_shown"), False)
    label = "Hide solution" if is_shown else "Solution"
    row.button(label, work.key(label), on_click=show_solution, args=(not is_shown,))

    def reset() -> None:
        if work.attempt != exercise.start:
            state[work.key("before_reset")] = work.attempt
            work.replace_attempt(exercise.start)

    row.button("Reset", work.key("reset"), on_click=reset)
    before_reset = state.get(work.key("before_reset"))
    if before_reset and work.attempt == exercise.start:
        row.button("Undo", type="tertiary", on_click=work.replace_attempt, args=(before_reset,))
    row.container(key="coding-shortcut", width="content").caption("Ctrl+Enter checks too.")
    return bool(pressed)


def _wait_for_grade(work: ExerciseWork, card_place: DeltaGenerator) -> Grade | None:
    """Return the grade of the last check, and show a notice until it is ready."""
    if not (submission := work.submission):
        return None
    if not submission.grade.done():
        show_verdict(Verdict("neutral", "Checking…"), card_place.container(), "waiting")
    grade = submission.grade.result()
    work.record_grade()
    return grade


def _line_marks(work: ExerciseWork, grade: Grade | None) -> list[LineMark]:
    """Return a grade's marks, unless the code has changed, which may have moved its lines."""
    if not grade or not work.submission or work.submission.attempt.code != work.attempt.code:
        return []
    is_correct = grade.outcome == "over_budget"
    return [
        LineMark(line, "warning" if is_correct else "error", text)
        for line, text in grade.marks.items()
    ]


def _show_card(
    work: ExerciseWork, grade: Grade | None, solved: set[str], place: DeltaGenerator
) -> None:
    exercise = work.exercise
    if grade:
        verdict = grade_verdict(exercise, grade)
    else:
        verdict = opening_verdict(exercise, exercise.name in solved)
    if work.submission and work.submission.attempt != work.attempt:
        headline = f"Before your last edit: {verdict.headline[0].lower()}{verdict.headline[1:]}"
        verdict = Verdict("neutral", headline, verdict.metrics, verdict.advice)
    card = show_verdict(verdict, place)
    if verdict.tone != "good":
        return
    position = _NAMES.index(exercise.name)
    earlier_unsolved = [name for name in _NAMES[:position] if name not in solved]
    if remaining := _NAMES[position + 1 :] or earlier_unsolved:
        arguments = _SELECTED, remaining[0]
        card.actions.button(
            "Next", work.key("next"), type="primary", on_click=set_and_save, args=arguments
        )
    else:
        card.actions.markdown("**You have solved all the exercises.**", width="content")


def _show_help(work: ExerciseWork) -> None:
    """Show the solution if it was asked for, and otherwise the hints that have been revealed."""
    exercise = work.exercise
    hints = exercise.hints[: st.session_state.get(work.key("hints"), 0)]
    place = st.container(key="coding-help", gap="xsmall")
    if st.session_state.get(work.key("help_is_latest")):
        place = place.container(key="coding-latest-help", gap="xsmall")
    if st.session_state.get(work.key("solution_shown")):
        solution = exercise.solution
        launch = f"// Grid: {solution.grid}\n// Block: {solution.block}\n"
        place.code(launch + solution.code, "cpp")
        place.markdown(escape_markdown(exercise.explanation))
    elif hints:
        text = "\n\n".join(escape_markdown(hint) for hint in hints)
        place.info(text, icon=":material/lightbulb:")


def _show_evidence(work: ExerciseWork, grade: Grade | None) -> None:
    """Show a grade's pictures and printed output, or the exercise's example if it has none."""
    pictures = grade_pictures(grade) if grade else []
    for picture in pictures:
        show_chart(picture.draw(), f"coding-{picture.id}", picture.title, picture.caption)
    if grade:
        show_captions([describe_launch(work.exercise, grade)])
    if grade and grade.printed:
        st.markdown("**Printed by the kernel**")
        st.code(grade.printed, None, height=150 if grade.printed.count("\n") > 6 else "content")
    if not pictures:
        st.markdown("**Example**")
        st.code(format_example(work.exercise), None)


show_page("exercises", exercises_page)
