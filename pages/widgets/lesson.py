"""One lesson: the problem, a prediction, and only then the result."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

from explore.devices import why_not
from explore.lessons.lesson import Aside, Lesson, Setting
from explore.measure import measure
from explore.plots.latency import latency_by_size_figure
from explore.run import Question, Run
from explore.tracing import choices_to_compare
from kernels.cpu.describe import cpu_spec
from kernels.op import Choice
from kernels.ops import op_named
from kernels.plan import Plan
from kernels.probe import Probe
from kernels.specs import DeviceSpec
from pages.widgets.device import card_control
from pages.widgets.display import chart, finding, plain, table
from pages.widgets.handover import open_in_explore
from pages.widgets.jobs import answer_to
from pages.widgets.results import result_figures
from pages.widgets.timeline import timeline_section
from pages.widgets.trial import trial_section


def lesson_page(lesson: Lesson) -> None:
    st.subheader(lesson.title, anchor=False)
    st.markdown(f"{plain(lesson.problem)} [Read the change, #{lesson.change}.]({lesson.link})")
    guess = _prediction(lesson)
    if guess is None:
        return
    verdict = st.container()
    setting, device = _controls(lesson)
    right = lesson.right_answer(lesson.plans(lesson.opening, device))
    if guess == right:
        verdict.success(plain(f"You were right: {right}."))
    else:
        verdict.info(plain(f"You said: {guess}. The answer: {right}."))

    plans = lesson.plans(setting, device)
    finding(lesson.from_plans(plans))
    for place, (name, plan) in zip(st.columns(len(plans)), plans.items(), strict=True):
        plot, caption = lesson.picture(plan)
        with place:
            chart(plot, f"picture-{name}", name + " (refused)" * bool(plan.violations), caption)
    can_launch = not why_not(lesson.device)
    if can_launch and (before := plans["before"]).violations:
        refused = Probe(before.launches[0].grid, before.launches[0].block, before.resources)
        trial_section("lesson.trial", refused, "Put this grid to the driver")
    _latency(lesson, setting)
    if can_launch and lesson.has_timeline:
        choices = choices_to_compare(op_named(lesson.workload(setting).op), Choice("after"))
        timeline_section("lesson.trace", lesson.workload(setting), choices, cold=True)
    for aside in lesson.asides(plans):
        _aside(aside)
    _sources(plans)
    if st.button("Open in Explore", icon=":material/open_in_new:"):
        open_in_explore(lesson.workload(setting), device)


def _prediction(lesson: Lesson) -> str | None:
    key = f"{lesson.name}.guess"
    guess: str | None = st.session_state.get(key)
    with st.container(border=True):
        st.markdown(f"**Predict.** {plain(lesson.question)}")
        with st.container(horizontal=True):
            for answer in lesson.answers:
                st.button(
                    plain(answer),
                    key=f"{key}.{answer}",
                    icon=":material/how_to_vote:" if answer == guess else None,
                    on_click=st.session_state.update,
                    args=({key: answer},),
                )
    return guess


def _controls(lesson: Lesson) -> tuple[Setting, DeviceSpec]:
    has_variants = len(lesson.variants) > 1
    slider, *variant_place, device_place = st.columns([5, *[2] * has_variants, 2], gap="medium")
    value = slider.select_slider(
        lesson.slider,
        lesson.values,
        lesson.start,
        "{:,}".format,
        key=f"{lesson.name}.value",
        persist_state="session",
    )
    slider.caption(lesson.hint)
    variant = lesson.variants[0]
    if has_variants:
        variant = variant_place[0].radio(
            lesson.variant_label,
            lesson.variants,
            horizontal=True,
            key=f"{lesson.name}.variant",
            persist_state="session",
        )
    with device_place:
        device = cpu_spec() if lesson.device == "cpu" else card_control()
    return Setting(value, variant), device


def _latency(lesson: Lesson, setting: Setting) -> None:
    if reason := why_not(lesson.device):
        st.caption(plain(f"{reason} So this lesson has its pictures but no latencies."))
        return
    if run := _measured("lesson.run", lesson.measurement(setting)):
        finding(lesson.from_run(run), "run")
        result_figures(run)
    if (question := lesson.sweep()) and (swept := _measured("lesson.sweep", question)):
        finding(lesson.from_sweep(swept), "sweep")
        chart(latency_by_size_figure(swept), "by-size")


def _measured(key: str, question: Question) -> Run | None:
    run: Run | None = answer_to(key, partial(measure, question), question)
    return run


def _aside(aside: Aside) -> None:
    st.markdown(f"**{plain(aside.title)}.** {plain(aside.text)}")
    table(aside.rows)
    _side_by_side(aside.listings)


def _sources(plans: Mapping[str, Plan]) -> None:
    owners: dict[str, list[str]] = {}
    for name, plan in plans.items():
        owners.setdefault(plan.kernel.source.read_text(encoding="utf-8"), []).append(name)
    st.markdown("**The kernels**")
    for tab, source in zip(
        st.tabs([", ".join(names) for names in owners.values()]), owners, strict=True
    ):
        tab.code(source, language="cpp", line_numbers=True)


def _side_by_side(listings: Mapping[str, str]) -> None:
    titles = list(listings)
    for first in range(0, len(titles), 2):
        pair = titles[first : first + 2]
        for place, title in zip(st.columns(len(pair)), pair, strict=True):
            place.caption(plain(title))
            place.code(listings[title], language=None, height=230 if len(pair) > 1 else "content")
