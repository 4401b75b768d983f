"""The exercises on the Lessons page: each has a task, controls, a verdict and a picture.

A seed determines the numbers in every exercise. Answers and progress are saved per seed.
"""

import re
import zlib
from collections import Counter
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.lessons.exercise import Attempt, Exercise, ExerciseOutcome
from gridstride.explore.lessons.exercises import EXERCISES, describe_estimated_latency
from gridstride.explore.report.plots.grid import grid_caption, grid_figure
from gridstride.explore.report.plots.limits import (
    address_figure,
    clusters_figure,
    gauges_figure,
    last_waves_figure,
    tail_figure,
)
from gridstride.explore.report.plots.threads import threads_caption, threads_figure
from gridstride.explore.report.plots.waves import occupancy_figure
from gridstride.kernels.errors import InputError, error_context
from gridstride.kernels.planning.plan import Plan
from gridstride.pages.widgets.autosave import (
    load,
    restore,
    save,
    save_on_change,
    saved_control,
    set_and_save,
)
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.display import escape_markdown, show_captions, show_finding
from gridstride.pages.widgets.links import bind_to_url, integer_between, linked_text_input, one_of
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.visitor import SessionUser, current_user

# Keys in the session state and in the user's saved work.
_SELECTED = "exercise"
SOLVED_KEY = "exercises.solved"
_SEED = "exercises.seed"
_PERSONAL_SEED = "exercises.own_seed"
_MAX_NUMBER = 10**9


def show_exercises(headline: DeltaGenerator) -> None:
    """Draw the selected exercise, check the user's answer and save their progress."""
    default_seed = str(_personal_seed())
    restore(_SEED, str)
    read_seed = linked_text_input(
        st.sidebar,
        "Seed",
        "seed",
        _SEED,
        default_seed,
        integer_between(0, _MAX_NUMBER),
        help=(
            "The seed determines the numbers in the exercises. Each person gets a different "
            "seed by default. If you open a link that includes a seed, that seed is used."
        ),
        on_change=save_on_change(_SEED),
    )
    solved = _solved_exercises()
    names = list(EXERCISES)
    restore(_SELECTED, str)
    name = st.pills(
        "Exercise",
        names,
        default=names[0],
        required=True,
        wrap=True,
        format_func=lambda option: f"{names.index(option) + 1} {option}",
        label_visibility="collapsed",
        on_change=save_on_change(_SELECTED),
        **bind_to_url("exercise", _SELECTED, names[0], one_of(names)),
    )
    seed = read_seed()
    exercise = EXERCISES[name]
    key = f"exercise.{seed}.{name}"
    st.markdown(escape_markdown(exercise.task.format(**exercise.numbers(seed))))
    try:
        answer = _answer_controls(exercise, seed, key)
        outcome = exercise.check_attempt(seed, answer)
    except InputError as error:
        st.error(escape_markdown(str(error)))
    else:
        if answer != exercise.initial_attempt(seed):
            _save_position(seed, name)
        if not outcome.problem and (seed, name) not in solved:
            solved.add((seed, name))
            save(f"{SOLVED_KEY}.{seed}.{name}", True)
        _show_verdict(outcome, names[names.index(name) + 1 :])
        if outcome.problem:
            _show_hints(exercise, key)
        _show_picture(exercise, outcome, {**exercise.numbers(seed), **answer})
    solved_names = [option for option in names if (seed, option) in solved]
    show_finding(exercise.title, place=headline)
    progress = f"Solved {len(solved_names)} of {len(names)}"
    if solved_names:
        progress += f": {', '.join(solved_names)}"
    show_captions([f"{progress}."], headline)
    show_captions([_other_seeds_line(solved, seed)], st.sidebar)


def _personal_seed() -> int:
    """Return the user's default seed. The owner gets the same seed in every browser."""
    saved = load(_PERSONAL_SEED, int)
    return zlib.crc32(current_user().secret.encode()) % 10_000 if saved is None else saved


def _save_position(seed: int, name: str) -> None:
    """Save which exercise is being worked on, so that the next session opens it."""
    if st.session_state.get("exercises.position") != (seed, name):
        st.session_state["exercises.position"] = seed, name
        save(_PERSONAL_SEED, _personal_seed())
        save(_SEED, str(seed))
        save(_SELECTED, name)


def _solved_exercises() -> set[tuple[int, str]]:
    """Return the seed and name of each exercise that the user has solved, in any tab."""
    preserve_keys(SOLVED_KEY)
    solved: set[tuple[int, str]] = st.session_state.setdefault(SOLVED_KEY, set())
    solved.update(solved_lesson_exercises(current_user()))
    return solved


def solved_lesson_exercises(user: SessionUser) -> list[tuple[int, str]]:
    """Return the seed and name of each exercise that a user's saved work marks as solved."""
    keys = {key for work in user.readable_work for key in work.keys(f"{SOLVED_KEY}.")}
    matches = (re.fullmatch(rf"{SOLVED_KEY}\.([0-9]+)\.(.+)", key) for key in sorted(keys))
    return [(int(match[1]), match[2]) for match in matches if match]


def _other_seeds_line(solved: set[tuple[int, str]], seed: int) -> str:
    """Return a sentence about the exercises solved with other seeds, or "" if there are none."""
    counts = Counter(other for other, _ in solved if other != seed)
    listed = ", ".join(f"{count} with seed {other}" for other, count in counts.most_common(5))
    return f"Exercises that you solved with other seeds: {listed}." if listed else ""


def _answer_controls(exercise: Exercise, seed: int, key: str) -> Attempt:
    """Draw the exercise's controls and return the answer. Raise `InputError` for a bad number."""
    answer = exercise.initial_attempt(seed)
    row = st.container(horizontal=True, vertical_alignment="bottom")
    for name, control in exercise.controls.items():
        label = control.label
        start = answer[name]
        is_typed = not control.options and not isinstance(start, bool)
        widget_state = saved_control(f"{key}.{name}", str if is_typed else type(start))
        if control.options:
            picked: Any = row.pills(
                label, control.options, default=start, required=True, wrap=True, **widget_state
            )
            answer[name] = picked
        elif isinstance(start, bool):
            answer[name] = row.toggle(label, start, **widget_state)
        else:
            answer[name] = row.text_input(label, str(start), width=150, **widget_state)
    for name, control in exercise.controls.items():
        text = answer[name]
        if isinstance(text, str) and not control.options:
            with error_context(control.label):
                answer[name] = integer_between(0, _MAX_NUMBER)(text)
    return answer


def _show_verdict(outcome: ExerciseOutcome, later_exercises: list[str]) -> None:
    """Say whether the exercise is solved and, if it is, offer the next one."""
    with st.container(key="verdict", horizontal=True, vertical_alignment="center"):
        if outcome.problem:
            st.warning(escape_markdown(f"Not solved yet. {outcome.problem}"))
            return
        st.success("Solved.")
        if later_exercises:
            st.button(
                "Next",
                f"next.{later_exercises[0]}",
                type="primary",
                on_click=set_and_save,
                args=(_SELECTED, later_exercises[0]),
            )


def _show_picture(exercise: Exercise, outcome: ExerciseOutcome, values: dict[str, Any]) -> None:
    """Draw the chart that the exercise calls for, or a chart of the GPU's limits as a fallback."""
    launch = outcome.launch
    kind = exercise.picture
    caption = ""
    if isinstance(launch, Plan) and kind == "threads":
        plot = threads_figure(launch)
        caption = threads_caption(launch)
    elif isinstance(launch, Plan):
        plot = grid_figure(launch)
        caption = f"{grid_caption(launch)} {describe_estimated_latency(launch)}"
    elif kind == "address":
        plot = address_figure(2 * (values["offset"] + values["lead"]), values["width"])
    elif kind == "tail":
        plot = tail_figure(values["n"], values["grid"], values["block"])
        caption = (
            "The chart shows the end of the array. Red elements have no thread, and grey blocks "
            "have no elements to process."
        )
    elif kind == "clusters":
        plot = clusters_figure(launch.probe)
        caption = (
            "These are the last clusters in the grid. Adjacent blocks of the same shade form one "
            "cluster."
        )
    elif kind == "occupancy" and launch.blocks_per_wave:
        plot = occupancy_figure(launch.occupancy)
        caption = "Each resource limits how many blocks an SM can hold. The lowest limit applies."
    elif kind == "waves" and launch.ok:
        plot = last_waves_figure(launch)
        caption = launch.waves_summary
    else:
        plot = gauges_figure(launch)
        caption = f"The chart compares this launch with the limits of the {launch.gpu.name}."
    show_chart(plot, "exercise-picture", caption=caption)


def _show_hints(exercise: Exercise, exercise_key: str) -> None:
    """Show the hints that the user has revealed, and a button that reveals the next one."""
    key = f"{exercise_key}.hints"
    restore(key, int)
    revealed = st.session_state.get(key, 0)
    for hint in exercise.hints[:revealed]:
        st.info(escape_markdown(hint), icon=":material/lightbulb:")
    if revealed < len(exercise.hints):
        label = "Show another hint" if revealed else "Show a hint"
        st.button(label, f"{key}.{revealed}", on_click=set_and_save, args=(key, revealed + 1))
