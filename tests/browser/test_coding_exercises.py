"""A visitor with no token solves coding exercises, and keeps their work across a restart."""

import json

from benchmarks.browsing import run_app_server, wait_until_idle
from gridstride.explore.coding.exercise import coding_exercises
from tests.browser.driving import chart, downloaded, enter, expect, press, reload

EXERCISES = coding_exercises()
LAPTOP = {"width": 1280, "height": 720}


def type_code(page, code):
    wait_until_idle(page)
    page.locator(".code-editor .ace_content").click()
    page.keyboard.press("Control+A")
    page.keyboard.insert_text(code)


def expect_tone(page, tone):
    expect(page.locator(f".st-key-tone-{tone}-top")).to_be_visible()


def expect_code(page, code):
    editor_text = "document.querySelector('.code-editor')?.editor?.getValue()"
    page.wait_for_function(f"code => {editor_text} === code", arg=code)


def test_a_visitor_solves_exercises_and_keeps_them_across_a_restart(visit, server_home):
    page = visit("exercises", viewport=LAPTOP)
    press(page, "Check")
    expect_tone(page, "bad")
    expect(chart(page, "coding-output")).to_be_in_viewport()
    expect(page.locator(".line-error")).to_have_count(1)
    expect(page.get_by_role("button", name="Check")).to_be_in_viewport(ratio=1)

    press(page, "Hint")
    expect(page.locator(".st-key-coding-help")).to_contain_text("The field Block")
    first = EXERCISES["one-per-thread"].solution
    enter(page, "Block", first.block)
    type_code(page, first.code)
    wait_until_idle(page)
    page.get_by_role("button", name="Check").dblclick()
    expect_tone(page, "good")
    press(page, "Reset")
    expect_code(page, EXERCISES["one-per-thread"].start.code)
    press(page, "Undo")
    expect_code(page, first.code)

    press(page, "Next")
    expect_code(page, EXERCISES["many-blocks"].start.code)
    second = EXERCISES["many-blocks"].solution
    enter(page, "Grid", second.grid)
    type_code(page, f"#include <cmath>\n{second.code}")
    page.keyboard.press("Control+Enter")
    expect_tone(page, "bad")
    type_code(page, second.code)
    page.keyboard.press("Control+Enter")
    expect_tone(page, "good")
    press(page, "Next")
    expect_code(page, EXERCISES["bounds"].start.code)
    type_code(page, "// unfinished")
    reload(page)
    expect_code(page, "// unfinished")
    wait_until_idle(page, 0.6)

    with run_app_server(GRIDSTRIDE_HOME=server_home, CUDA_VISIBLE_DEVICES="") as restarted:
        page.goto(restarted.url("exercises"))
        expect_code(page, "// unfinished")
        results = json.loads(downloaded(page, "Results"))
    assert results["solved"] == 2
    one, two, three, four, *_ = results["exercises"]
    assert (one["checks"], one["hints"], one["attempt"]["block"]) == (2, 1, "n")
    assert two["attempt"]["code"] == second.code
    assert (three["solved"], three["attempt"]["code"]) == (False, "// unfinished")
    assert four["attempt"] is None


def test_a_visitor_finds_the_missing_barrier_on_a_phone(visit):
    phone = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
    page = visit("exercises?exercise=barrier", **phone)
    press(page, "Check")
    expect(page.locator(".ace_gutter-cell.ace_error")).to_have_count(2)
    expect(chart(page, "coding-bug")).to_be_visible()
    press(page, "Hint")
    expect(page.locator(".st-key-coding-help").get_by_test_id("stAlert")).to_be_in_viewport()

    # A reload in the middle of grading must not lose the grade.
    slow_code = EXERCISES["barrier"].start.code.replace("k < 8; k++", "k < 30000; k++")
    type_code(page, slow_code.replace("cache[t + k]", "cache[(t + k) % 128]"))
    press(page, "Check")
    expect(page.locator(".st-key-verdict-waiting")).to_be_visible()
    page.reload()
    expect_tone(page, "bad")

    type_code(page, EXERCISES["barrier"].solution.code)
    press(page, "Check")
    expect_tone(page, "good")
    verdict = page.locator(".st-key-tone-good-top").bounding_box()
    assert verdict["y"] < page.locator(".st-key-coding-help").bounding_box()["y"]
    expect(page.get_by_text("Solved 1 of 15")).to_be_visible()
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")
