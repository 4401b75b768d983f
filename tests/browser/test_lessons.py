import pytest

from benchmarks.browsing import wait_until_idle
from gridstride.explore.lessons import LESSONS
from gridstride.explore.lessons.exercises import EXERCISES
from tests.browser.driving import (
    chart,
    enter,
    expect,
    expect_nothing_missing,
    headline,
    press,
    reload,
)


def predicted(visit, name):
    page = visit(f"lessons?chapter={name}")
    answer = page.get_by_role("button", name=LESSONS[name].answers[0], exact=True)
    expect(answer).to_be_visible()
    wait_until_idle(page)
    expect(page.locator(".js-plotly-plot")).to_have_count(0)
    answer.click()
    return page


def test_the_primer_steps_through_its_words(visit):
    page = visit()
    page.get_by_role("link", name="Lessons").click()
    expect(chart(page, "primer")).to_be_attached()
    page.get_by_role("radio", name="cap", exact=True).click()
    expect(headline(page).get_by_test_id("stMetricValue")).to_have_text(["40", "1", "5"])


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_shows_its_pictures_after_a_prediction_and_opens_in_explore(visit, name):
    page = predicted(visit, name)
    for preset in ("before", "after", "best"):
        expect(chart(page, f"picture-{preset}")).to_be_attached()
    if name == "grain":
        expect(page.locator(".st-key-finding-run")).to_contain_text("after preset took")
        expect(chart(page, "by-size")).to_be_attached()
    expect(page.locator(".st-key-finding-run")).to_contain_text("took")
    expect_nothing_missing(page)
    assert ("measured on" in page.locator("body").inner_text()) == (name == "grain")
    page.get_by_role("button", name="Open in Explore").click()
    workload = LESSONS[name].workload(LESSONS[name].initial_controls)
    typed = "\n".join("x".join(map(str, shape)) for shape in workload.shapes)
    expect(page.get_by_role("textbox", name="Shapes")).to_have_value(typed)
    expect(page.get_by_role("combobox", name="Op")).to_have_value(workload.op)
    expect(page.get_by_test_id("stAlert")).to_have_count(0)


def test_one_step_of_the_slider_makes_pad_legal(visit):
    page = predicted(visit, "pad")
    expect(headline(page)).to_contain_text("is refused")
    wait_until_idle(page)
    page.get_by_role("slider").press("ArrowLeft")
    expect(headline(page)).to_contain_text("65,535 rows of blocks fit in one grid")


def test_exercises_are_solved_and_progress_outlasts_a_reload(visit):
    page = visit("lessons?chapter=exercises&seed=7")
    verdict = page.locator(".st-key-verdict")
    expect(verdict).to_contain_text("are left out")
    press(page, "Show a hint")
    expect(page.get_by_text("n / block, rounded down")).to_be_visible()
    numbers = EXERCISES["cover"].numbers(7)
    enter(page, "grid.x", str(numbers["n"] // numbers["block"] + 1))
    expect(verdict).to_contain_text("Solved.")
    press(page, "Next")
    expect(verdict).to_contain_text("4,096 threads")
    page.get_by_role("radio", name="grain").last.click()
    enter(page, "Grain", "35,000")
    expect(verdict).to_contain_text("Solved.")
    reload(page)
    expect(page.get_by_text("Solved 2 of 12: cover, grain.")).to_be_visible()


def test_an_exercise_is_solved_on_a_phone(visit):
    phone = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
    page = visit("lessons?chapter=exercises&exercise=align&seed=3", **phone)
    expect(page.locator(".st-key-verdict")).to_contain_text("The kernel faults")
    enter(page, "Leading elements", str(-EXERCISES["align"].numbers(3)["offset"] % 8))
    expect(page.locator(".st-key-verdict")).to_contain_text("Solved.")
    expect(chart(page, "exercise-picture")).to_be_attached()
