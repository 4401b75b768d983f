import sys

import pytest

from gridstride.explore.lessons import LESSONS
from gridstride.explore.lessons.primer import STAGES
from gridstride.kernels.runtime import compiling, nvrtc
from gridstride.kernels.runtime.listings import list_memory_instructions
from tests.pages.driving import figures_of, finish, opened, press, text_of


def chapter(name):
    page = opened("lessons")
    assert not page.radio(key="chapter").set_value(name).run().exception
    return page


def test_the_primer_draws_every_word():
    page = opened("lessons")
    for stage in STAGES:
        assert not page.pills(key="word").set_value(stage.term).run().exception
        assert stage.launch.summary in text_of(page)


@pytest.mark.parametrize("name", LESSONS)
def test_nothing_is_shown_or_launched_before_the_prediction(name):
    page = chapter(name)
    assert not figures_of(page)
    assert "lesson.run" not in page.session_state


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.gpu] * (LESSONS[n].device == "gpu")) for n in LESSONS],
)
def test_each_lesson_measures_both_ends_of_its_slider(name):
    page, lesson = chapter(name), LESSONS[name]
    press(page, lesson.answers[0])
    for value in (lesson.initial_value, lesson.slider_values[0]):
        page.select_slider[0].set_value(value).run()
        finish(page, "lesson.run", "lesson.sweep")
        run = page.session_state["lesson.run"].result.run
        assert (
            run.request.workload.shapes
            == lesson.workload(type(lesson.initial_controls)(value, lesson.variants[0])).shapes
        )
        assert lesson.describe_run(run) in text_of(page)
        assert "`best` preset took" in text_of(page)


@pytest.mark.parametrize("name", LESSONS)
def test_with_no_gpu_compiler_or_cuda_package_each_lesson_uses_its_recording(
    name, no_gpu, monkeypatch
):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    for cached in (
        list_memory_instructions,
        compiling.compile_cached,
        nvrtc.nvrtc_version,
        nvrtc._nvrtc,
    ):
        cached.cache_clear()
    page, lesson = chapter(name), LESSONS[name]
    press(page, lesson.answers[0])
    for value in (lesson.initial_value, lesson.slider_values[0], lesson.slider_values[-1]):
        assert not page.select_slider[0].set_value(value).run().exception
        assert not page.error
        assert "These latencies were recorded on" in text_of(page)
        assert "`best` preset took" in text_of(page)
    assert "lesson.run" not in page.session_state


@pytest.mark.parametrize(("gpu", "recorded"), [("h200", "H200"), ("rtx3060", "H100")])
def test_a_lesson_says_when_its_pictures_and_latencies_are_of_different_gpus(gpu, recorded, no_gpu):
    page = opened("lessons", chapter="cat", gpu=gpu)
    press(page, LESSONS["cat"].answers[0])
    assert f"These latencies were recorded on {recorded}" in text_of(page)
    assert ("The charts above are for the" in text_of(page)) == (gpu == "rtx3060")


def test_next_leads_through_the_primer_and_on_from_a_lesson(no_gpu):
    page = opened("lessons")
    for stage in STAGES:
        assert page.pills(key="word").value == stage.term
        press(page, "Next")
    first, second, *_ = LESSONS
    assert page.radio(key="chapter").value == first
    press(page, LESSONS[first].answers[0])
    press(page, "Next")
    assert page.radio(key="chapter").value == second
