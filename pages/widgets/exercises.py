"""The exercises: a task, its controls, and a verdict and a picture that follow them."""

import zlib
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.lessons.exercise import Attempt, Exercise, Outcome
from gridstride.explore.lessons.exercises import EXERCISES, estimate_words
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
from gridstride.kernels.errors import InputError, found_in
from gridstride.kernels.planning.plan import Plan
from gridstride.pages.widgets.charts import chart
from gridstride.pages.widgets.desk import keep, kept_control
from gridstride.pages.widgets.display import captions, finding, plain
from gridstride.pages.widgets.links import bind, one_of, typed, whole
from gridstride.pages.widgets.visitor import visitor

_OPEN, _SOLVED = "exercise", "exercises.solved"
_LARGEST = 10**9


def exercises(top: DeltaGenerator) -> None:
    own = str(zlib.crc32(visitor().secret.encode()) % 10_000)
    about = "It picks the numbers. Each browser has its own, unless a link gives one."
    read_seed = typed(
        st.sidebar, "Seed", "seed", "exercises.seed", own, whole(0, _LARGEST), help=about
    )
    keep(_SOLVED)
    solved: set[tuple[int, str]] = st.session_state.setdefault(_SOLVED, set())
    names = list(EXERCISES)
    name = st.pills(
        "Exercise",
        names,
        default=names[0],
        required=True,
        wrap=True,
        format_func=lambda each: f"{names.index(each) + 1} {each}",
        label_visibility="collapsed",
        **bind("exercise", _OPEN, names[0], one_of(names)),
    )
    seed, exercise = read_seed(), EXERCISES[name]
    st.markdown(plain(exercise.task.format(**exercise.numbers(seed))))
    try:
        answer = _controls(exercise, seed, key := f"exercise.{seed}.{name}")
        outcome = exercise.outcome(seed, answer)
    except InputError as error:
        st.error(plain(str(error)))
    else:
        if not outcome.problem:
            solved.add((seed, name))
        _verdict(outcome, names[names.index(name) + 1 :])
        if outcome.problem:
            _hints(exercise, key)
        _picture(exercise, outcome, {**exercise.numbers(seed), **answer})
    done = [each for each in names if (seed, each) in solved]
    finding(exercise.title, place=top)
    captions(
        [f"Solved {len(done)} of {len(names)}" + (f": {', '.join(done)}." if done else ".")], top
    )


def _controls(exercise: Exercise, seed: int, key: str) -> Attempt:
    answer, row = exercise.start(seed), st.container(horizontal=True, vertical_alignment="bottom")
    for name, control in exercise.controls.items():
        label, start, kept = control.label, answer[name], kept_control(f"{key}.{name}")
        if control.options:
            picked: Any = row.pills(
                label, control.options, default=start, required=True, wrap=True, **kept
            )
            answer[name] = picked
        elif isinstance(start, bool):
            answer[name] = row.toggle(label, start, **kept)
        else:
            answer[name] = row.text_input(label, str(start), width=150, **kept)
    for name, control in exercise.controls.items():
        if isinstance(text := answer[name], str) and not control.options:
            with found_in(control.label):
                answer[name] = whole(0, _LARGEST)(text)
    return answer


def _verdict(outcome: Outcome, later: list[str]) -> None:
    with st.container(key="verdict", horizontal=True, vertical_alignment="center"):
        if outcome.problem:
            st.warning(plain(f"Not yet. {outcome.problem}"))
            return
        st.success("Solved.")
        if later:
            st.button(
                "Next",
                f"next.{later[0]}",
                type="primary",
                on_click=st.session_state.update,
                args=({_OPEN: later[0]},),
            )


def _picture(exercise: Exercise, outcome: Outcome, values: dict[str, Any]) -> None:
    launch, kind, caption = outcome.launch, exercise.picture, ""
    if isinstance(launch, Plan) and kind == "threads":
        plot, caption = threads_figure(launch), threads_caption(launch)
    elif isinstance(launch, Plan):
        plot, caption = grid_figure(launch), f"{grid_caption(launch)} {estimate_words(launch)}"
    elif kind == "address":
        plot = address_figure(2 * (values["offset"] + values["lead"]), values["width"])
    elif kind == "tail":
        plot = tail_figure(values["n"], values["grid"], values["block"])
        caption = "The end of the array. Red elements get no thread, and grey blocks no element."
    elif kind == "clusters":
        plot, caption = clusters_figure(launch.probe), "The last clusters. Each shade is one."
    elif kind == "occupancy" and launch.slots:
        plot, caption = occupancy_figure(launch.occupancy), "An SM holds the least of these."
    elif kind == "waves" and launch.ok:
        plot, caption = last_waves_figure(launch), launch.waves_line
    else:
        plot, caption = gauges_figure(launch), f"Against each limit of the {launch.gpu.name}."
    chart(plot, "exercise-picture", caption=caption)


def _hints(exercise: Exercise, key: str) -> None:
    keep(key := f"{key}.hints")
    shown = st.session_state.get(key, 0)
    for hint in exercise.hints[:shown]:
        st.info(plain(hint), icon=":material/lightbulb:")
    if exercise.hints[shown:]:
        more: dict[str, Any] = {"on_click": st.session_state.update, "args": ({key: shown + 1},)}
        st.button("Another hint" if shown else "A hint", f"{key}.{shown}", **more)
