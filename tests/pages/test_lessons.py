import pytest

from explore.devices import why_not
from explore.lessons import LESSONS
from explore.lessons.primer import STAGES
from tests.pages.driving import finish, opened, press, text_of


def chapter(name):
    page = opened("lessons")
    assert not page.radio(key="chapter").set_value(name).run().exception
    return page


def test_the_primer_draws_every_word():
    page = opened("lessons")
    for stage in STAGES:
        assert not page.pills(key="word").set_value(stage.word).run().exception
        assert stage.launch.summary in text_of(page)


@pytest.mark.parametrize("name", LESSONS)
def test_nothing_is_shown_or_launched_before_the_prediction(name):
    page = chapter(name)
    assert not page.get("plotly_chart")
    assert "lesson.run" not in page.session_state


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.gpu] * (LESSONS[n].device == "gpu")) for n in LESSONS],
)
def test_each_lesson_measures_both_ends_of_its_slider(name):
    page, lesson = chapter(name), LESSONS[name]
    press(page, lesson.answers[0])
    for value in (lesson.start, lesson.values[0]):
        page.select_slider[0].set_value(value).run()
        finish(page, "lesson.run", "lesson.sweep")
        run = page.session_state["lesson.run"].result
        assert (
            run.question.workload.shapes
            == lesson.workload(type(lesson.opening)(value, lesson.variants[0])).shapes
        )
        assert lesson.from_run(run) in text_of(page)
        assert "`best` took" in text_of(page)
        print(name, value, lesson.from_run(run))


def test_without_a_gpu_no_latency_is_claimed():
    if not why_not("gpu"):
        pytest.skip("this machine has a GPU")
    press(page := chapter("cat"), "About half")
    assert "The answer: Over nine tenths" in text_of(page)
    assert " took " not in text_of(page)
