"""One lesson on the Lessons page. It states a problem and asks for a prediction.

The plans, latencies and kernels are shown only after the user has made that prediction.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.execution.devices import unavailable_reason
from gridstride.explore.lessons.lesson import Aside, Lesson, LessonControls
from gridstride.explore.report.launch_report import launch_report
from gridstride.explore.report.plan_text import explain_presets
from gridstride.explore.report.plots.latency import latency_by_size_figure
from gridstride.explore.report.report import count_metric
from gridstride.explore.report.terms import TERMS
from gridstride.explore.report.verdict import Verdict
from gridstride.explore.request.request import Request
from gridstride.explore.runs.autosave import SavedRun, measure_and_save
from gridstride.explore.runs.records.launch_run import LaunchRun, as_launch
from gridstride.explore.search.tracing import choices_to_compare
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import KernelChoice, PresetName
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import DeviceSpec, GpuSpec
from gridstride.kernels.runtime.cpu.detection import cpu_spec
from gridstride.pages.widgets.charts import show_chart
from gridstride.pages.widgets.device import device_name, gpu_control
from gridstride.pages.widgets.display import escape_markdown, show_captions, show_rows
from gridstride.pages.widgets.jobs import auto_job_result
from gridstride.pages.widgets.links import bind_to_url, one_of
from gridstride.pages.widgets.page_switching import open_in_page
from gridstride.pages.widgets.probe import trial_section
from gridstride.pages.widgets.results import show_launch_charts, show_saved_run
from gridstride.pages.widgets.tab_state import preserve_keys
from gridstride.pages.widgets.timeline import timeline_section
from gridstride.pages.widgets.verdict import show_verdict
from gridstride.pages.widgets.visitor import current_user


def show_lesson(
    lesson: Lesson, headline: DeltaGenerator, next_button: Callable[[Any], None]
) -> None:
    """Draw a lesson's problem and controls.

    Once the user has predicted, the results take the problem's place at the top of the page.
    `next_button` draws the button for the next chapter in the container that it is given.
    """
    guess_key = f"{lesson.name}.guess"
    preserve_keys(guess_key)
    guess: str | None = st.session_state.get(guess_key)
    problem_place = st.container()
    setting, device = _lesson_controls(lesson)
    if guess is None:
        with problem_place:
            st.subheader(lesson.title, anchor=False)
            _show_problem(lesson, device, guess_key)
    else:
        _show_results(lesson, setting, device, guess, headline)
        next_button(st)


def _show_problem(lesson: Lesson, device: DeviceSpec, guess_key: str) -> None:
    """Define the lesson's terms and presets, state its problem, and ask for a prediction."""
    op = built_in_op(lesson.workload(lesson.initial_controls).op)
    definitions = "".join(f"\n- {escape_markdown(TERMS[term])}" for term in lesson.terms)
    presets = escape_markdown(explain_presets(op, lesson.device == "cpu"))
    terms_place, problem_place = st.columns([2, 3], gap="medium")
    terms_place.markdown(f"**Terms**{definitions}")
    problem_place.markdown(
        f"**The problem.** {escape_markdown(lesson.problem)} [Read the change, "
        f"#{lesson.pull_request}.]({lesson.pull_request_url})"
    )
    problem_place.markdown(f"**Three presets are compared.** {presets}")
    _prediction_buttons(lesson, guess_key)


def _verdict(lesson: Lesson, plans: Mapping[str, Plan], guess: str, correct_answer: str) -> Verdict:
    """Sum up the plans at the slider's position, and mark the user's prediction."""
    if guess == correct_answer:
        advice = f"Your prediction was correct: {correct_answer}."
    else:
        advice = f"You predicted: {guess}. The correct answer is: {correct_answer}."
    metrics = []
    for preset, plan in plans.items():
        label, count = lesson.key_figure(plan)
        metrics.append(count_metric(preset, f"{label}, `{preset}`", count))
    details = [lesson.describe_plans(plans), *(TERMS[term] for term in lesson.terms)]
    return Verdict("neutral", lesson.headline(plans), metrics, advice, details)


def _show_results(
    lesson: Lesson,
    setting: LessonControls,
    device: DeviceSpec,
    guess: str,
    headline: DeltaGenerator,
) -> None:
    """Show each preset's plan, the latencies, the side notes and the kernels' source."""
    correct_answer = lesson.correct_answer(lesson.plans(lesson.initial_controls, device))
    workload = lesson.workload(setting)
    op = built_in_op(workload.op)
    can_measure = not unavailable_reason(lesson.device)
    recorded = (
        None if can_measure else current_user().library.find_launch_on_any_gpu(workload, device)
    )
    if recorded and lesson.device == "cpu":
        device = recorded.spec  # Draw the plans for the CPU that was recorded.
    plans = lesson.plans(setting, device)
    card = show_verdict(_verdict(lesson, plans, guess, correct_answer), headline)
    if card.actions.button("Open in Explore"):
        open_in_page("explore", workload, KernelChoice("after"), device)
    for place, (name, plan) in zip(st.columns(len(plans)), plans.items(), strict=True):
        plot, caption = lesson.picture(plan)
        title = f"`{name}`: {op.preset_label(cast(PresetName, name), device)}"
        if plan.violations:
            title += " (refused)"
        with place:
            show_chart(plot, f"picture-{name}", title, caption)
    show_captions([lesson.hint])
    expander = st.expander(
        f"The problem: {lesson.title}", key=f"{lesson.name}.problem", on_change="rerun"
    )
    if expander.open:
        with expander:
            _show_problem(lesson, device, f"{lesson.name}.guess")
    refused = lesson.refused_launch(plans)
    if refused and isinstance(device, GpuSpec):
        trial_section("lesson.trial", refused, device, "Try this grid on the GPU")
    _show_latencies(lesson, setting, device)
    if lesson.has_timeline:
        choices = choices_to_compare(op, "after", KernelChoice("after"))
        timeline_section("lesson.trace", workload, choices, True, recorded)
    for aside in lesson.asides(plans):
        _show_aside(aside)
    _show_kernel_sources(plans)


def _prediction_buttons(lesson: Lesson, key: str) -> None:
    """Draw a button for each possible answer, which stores that answer under `key`."""
    guess = st.session_state.get(key)
    with st.container(border=True):
        st.markdown(f"**Predict.** {escape_markdown(lesson.prompt)}")
        with st.container(horizontal=True):
            for answer in lesson.answers:
                st.button(
                    escape_markdown(answer),
                    key=f"{key}.{answer}",
                    icon=":material/how_to_vote:" if answer == guess else None,
                    on_click=st.session_state.update,
                    args=({key: answer},),
                )


def _lesson_controls(lesson: Lesson) -> tuple[LessonControls, DeviceSpec]:
    """Draw the lesson's slider and its variant and GPU controls, and return their values."""
    has_variants = len(lesson.variants) > 1
    widths = [5, 2, 2] if has_variants else [5, 2]
    slider, *variant_place, device_place = st.columns(widths, gap="medium")
    binding = bind_to_url(
        "value", f"{lesson.name}.value", lesson.initial_value, one_of(lesson.slider_values)
    )
    value = slider.select_slider(
        lesson.slider_label, lesson.slider_values, lesson.initial_value, "{:,}".format, **binding
    )
    variant = lesson.variants[0]
    if has_variants:
        binding = bind_to_url("variant", f"{lesson.name}.variant", variant, one_of(lesson.variants))
        variant = variant_place[0].radio(
            lesson.variant_label, lesson.variants, horizontal=True, **binding
        )
    device = cpu_spec() if lesson.device == "cpu" else gpu_control(device_place)
    return LessonControls(value, variant), device


def _show_latencies(lesson: Lesson, setting: LessonControls, device: DeviceSpec) -> None:
    """Show the lesson's measured or recorded latencies, and its sweep over sizes if it has one."""
    run = _measured_or_recorded_run(
        "lesson.run", lesson.launch_request(setting), lesson.run_name(setting), device
    )
    if reason := unavailable_reason(lesson.device):
        source_note = (
            f"These latencies were {run.provenance}."
            if run
            else "No latencies have been recorded for this lesson."
        )
        if run and isinstance(device, GpuSpec) and device_name(run.spec) != device_name(device):
            source_note += (
                f" The charts above are for the {device.name}, but no latencies were recorded on "
                "that GPU."
            )
        show_captions([f"{reason} {source_note}"])
    if run:
        verdict = Verdict.from_finding("neutral", lesson.describe_run(run))
        show_verdict(verdict.with_details(*launch_report(run).note_texts("remark")), key="run")
        show_launch_charts(run)
    sweep_request = lesson.sweep_request()
    if not sweep_request:
        return
    sweep_run = _measured_or_recorded_run(
        "lesson.sweep", sweep_request, lesson.run_name(None), device
    )
    if sweep_run:
        show_verdict(Verdict.from_finding("neutral", lesson.describe_sweep(sweep_run)), key="sweep")
        show_chart(latency_by_size_figure(sweep_run), "by-size")


def _measured_or_recorded_run(
    key: str, request: Request, name: str, device: DeviceSpec
) -> LaunchRun | None:
    """Measure a request in the background, or find the closest recording if it cannot run here.

    Return None while the measurement is running, or if there is no result.
    """
    if unavailable_reason(request.device):
        return current_user().library.find_launch_on_any_gpu(request.workload, device)
    work = partial(measure_and_save, request, current_user().store, name)
    saved_run: SavedRun | None = auto_job_result(
        key, work, request, f"Measuring for the lesson: {name}."
    )
    if saved_run and saved_run.problem:
        show_saved_run(saved_run)
    return as_launch(saved_run.run) if saved_run else None


def _show_aside(aside: Aside) -> None:
    st.markdown(f"**{escape_markdown(aside.title)}.** {escape_markdown(aside.text)}")
    show_rows(aside.rows)
    _show_listings(aside.listings)


def _show_kernel_sources(plans: Mapping[str, Plan]) -> None:
    """Show each distinct kernel source in a tab, named after the presets that use it."""
    # Highlighted code is slow to redraw, so it is drawn only on request.
    expander = st.expander("The kernels' source", key="lesson.sources", on_change="rerun")
    if not expander.open:
        return
    presets_by_source: dict[str, list[str]] = {}
    for name, plan in plans.items():
        presets_by_source.setdefault(plan.kernel.source.read_text(encoding="utf-8"), []).append(
            name
        )
    tabs = expander.tabs([", ".join(names) for names in presets_by_source.values()])
    for tab, source in zip(tabs, presets_by_source, strict=True):
        tab.code(source, language="cpp", line_numbers=True)


def _show_listings(listings: Mapping[str, str]) -> None:
    """Show code listings under their titles, two per row."""
    titles = list(listings)
    for first in range(0, len(titles), 2):
        pair = titles[first : first + 2]
        for place, title in zip(st.columns(len(pair)), pair, strict=True):
            place.caption(escape_markdown(title))
            place.code(listings[title], language=None, height=230 if len(pair) > 1 else "content")
