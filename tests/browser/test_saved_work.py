"""What was typed or uploaded outlasts the browser and the server, and stays with its owner."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.browsing import run_app_server, track_reruns, wait_until_idle
from gridstride.explore.lessons import LESSONS
from gridstride.explore.lessons.exercises import EXERCISES
from tests.browser.driving import downloaded, enter, expect, go_to, headline, pick, press, upload
from tests.browser.workbench import (
    expect_source,
    open_example,
    open_menu,
    paste,
    source_of,
    unfold,
)
from tests.conftest import TOKEN
from tests.explore.workloads.test_mixes import MIX
from tests.kernels.targets.describing import SAXPY

EXERCISES_LINK = "lessons?chapter=exercises"


@pytest.fixture
def reopen(browser):
    """Close a page's browser and open it again. Only its lasting cookies are left."""
    with ExitStack() as contexts:

        def open_again(page, url, without=()):
            cookies = [
                cookie
                for cookie in page.context.cookies()
                if cookie["expires"] > 0 and not cookie["name"].startswith(without)
            ]
            for tab in page.context.pages:
                tab.goto("about:blank")
            context = contexts.enter_context(browser.new_context())
            context.add_cookies(cookies)
            reopened = track_reruns(context.new_page())
            reopened.goto(url)
            expect(reopened.locator(".st-key-sync-button")).to_be_attached()
            wait_until_idle(reopened)
            return reopened

        yield open_again


def top_text(page):
    wait_until_idle(page)
    return page.locator(".st-key-top").inner_text()


def solve_cover(page, seed):
    numbers = EXERCISES["cover"].numbers(seed)
    enter(page, "grid.x", answer := str(numbers["n"] // numbers["block"] + 1))
    expect(page.locator(".st-key-verdict")).to_contain_text("Solved.")
    return answer


def test_homework_outlasts_a_restart_and_is_each_visitors_own(visit, reopen, store):
    with run_app_server() as first:
        page = visit(f"{EXERCISES_LINK}&seed=7", at=first)
        press(page, "Show a hint")
        answer = solve_cover(page, 7)
        wait_until_idle(page)
    with run_app_server() as second:
        page = reopen(page, second.url("lessons"))
        page.get_by_text("Twelve launches").click()
        assert "1 of 12" in top_text(page)
        expect(page.get_by_label("grid.x", exact=True)).to_have_value(answer)
        enter(page, "grid.x", "1")
        expect(page.get_by_text("n / block, rounded down")).to_be_visible()
        for is_owner in (False, True):
            other = visit(f"{EXERCISES_LINK}&seed=7", owner=is_owner, at=second)
            expect(other.get_by_label("grid.x", exact=True)).not_to_have_value(answer)
            assert "0 of 12" in top_text(other)


def test_progress_in_two_tabs_adds_up(visit, reopen, server):
    first = visit(f"{EXERCISES_LINK}&seed=3")
    second = visit(f"{EXERCISES_LINK}&seed=3&exercise=align", beside=first)
    wait_until_idle(second)
    solve_cover(first, 3)
    enter(second, "Leading elements", str(-EXERCISES["align"].numbers(3)["offset"] % 8))
    assert "2 of 12" in top_text(second)
    assert "2 of 12" in top_text(reopen(first, server.url(f"{EXERCISES_LINK}&seed=3")))


def test_the_owners_homework_follows_the_token_to_another_browser(visit):
    page = visit(EXERCISES_LINK, owner=True)
    solve_cover(page, int(page.get_by_label("Seed", exact=True).input_value()))
    assert "1 of 12" in top_text(visit(EXERCISES_LINK, owner=True))


def test_a_lessons_prediction_is_asked_for_again(visit, reopen, server):
    """A teacher who rehearsed a lesson must not show the class its answer."""
    page = visit("lessons?chapter=pad")
    press(page, LESSONS["pad"].answers[0])
    expect(page.locator(".js-plotly-plot").first).to_be_visible()
    page = reopen(page, server.url("lessons?chapter=pad"))
    expect(page.locator(".js-plotly-plot")).to_have_count(0)


def test_a_kernel_outlasts_a_restart_and_is_not_compiled_until_asked(visit, reopen, store):
    with run_app_server() as first:
        page = visit("kernel", owner=True, at=first)
        paste(page, SAXPY)
        unfold(page, "Arguments, sizes and constants")
        enter(page, "Dynamic shared bytes", "128")
        description = downloaded(page, "Save the description")
    with run_app_server() as second:
        page = reopen(page, second.url("kernel"))
        assert source_of(page) == SAXPY
        assert downloaded(page, "Save the description") == description
        expect(page.get_by_test_id("stMetric")).to_have_count(0)
        press(page, "Compile")
        expect(page.get_by_test_id("stMetric").first).to_be_visible()


def test_source_is_saved_while_its_field_still_has_the_focus(visit):
    page = visit("kernel", owner=True)
    paste(page, "// never left")
    expect(page.locator(".code-editor textarea")).to_be_focused()
    other = visit("kernel", owner=True)
    wait_until_idle(other)
    assert source_of(other) == "// never left"


def test_two_tabs_keep_both_kernels(visit, reopen, server):
    first = visit("kernel", owner=True)
    paste(first, first_code := "__global__ void first() {}")
    wait_until_idle(first)
    second = visit("kernel", beside=first)
    paste(second, second_code := "__global__ void second() {}")
    page = reopen(first, first.url)
    assert source_of(page) == first_code
    page = reopen(page, server.url("kernel"))
    assert source_of(page) == second_code
    open_menu(page)
    pick(page, "Earlier kernels", "first")
    expect_source(page, first_code)


def test_looking_at_an_example_does_not_replace_the_saved_kernel(visit, reopen, server):
    page = visit("kernel", owner=True)
    paste(page, "// mine")
    wait_until_idle(page)
    open_example(page, "reduction")
    assert source_of(page) != "// mine"
    assert source_of(reopen(page, server.url("kernel"))) == "// mine"


def test_the_owners_work_is_gone_from_a_browser_that_loses_the_token(visit):
    page = visit("kernel", owner=True)
    paste(page, "// secret_source")
    wait_until_idle(page)
    draft_link = page.url
    go_to(page, "Explore")
    pick(page, "Distribution", "Your own shapes")
    upload(page, "secret_shapes.csv", b"7,64\n")
    expect(page.get_by_text("secret_shapes.csv")).to_be_visible()
    wait_until_idle(page)
    page.goto("about:blank")
    for cookie in page.context.cookies():
        if TOKEN in cookie["value"]:
            page.context.clear_cookies(name=cookie["name"])
    for url in (draft_link, draft_link.partition("kernel")[0] + "explore?distribution=own"):
        page.goto(url)
        expect(headline(page)).to_be_visible()
        wait_until_idle(page)
        assert "secret_" not in page.content()


def test_shapes_and_uploads_come_back_until_they_are_removed(visit, reopen, server):
    page = visit("explore?distribution=own")
    wait_until_idle(page)
    shapes = page.get_by_role("textbox", name="Shapes")
    shapes.fill(long_list := "7x64\n" * 900)
    shapes.blur()
    wait_until_idle(page)
    shapes_link = page.url
    page.goto(server.url("tune?for=mix"))
    upload(page, "my_mix.json", json.dumps(MIX).encode())
    expect(page.get_by_role("button", name="Remove", exact=True)).to_be_visible()

    page = reopen(page, shapes_link)
    assert page.get_by_role("textbox", name="Shapes").input_value() == long_list
    page = reopen(page, server.url("tune?for=mix"))
    expect(page.get_by_text("Latency on each workload")).to_be_visible()
    stranger = visit("tune?for=mix")
    wait_until_idle(stranger)
    expect(stranger.get_by_text("my_mix.json")).to_have_count(0)
    press(page, "Remove")
    wait_until_idle(page)
    page = reopen(page, server.url("tune?for=mix"))
    expect(page.get_by_text("my_mix.json")).to_have_count(0)


def test_work_that_cannot_be_saved_stays_in_the_tab_with_a_warning(visit, server_home):
    blocker = Path(server_home, "work")
    blocker.touch()
    try:
        page = visit("kernel", owner=True)
        paste(page, "// mine")
        wait_until_idle(page)
        assert page.locator(".st-key-top").get_by_test_id("stAlertContentWarning").count() == 1
        expect_source(page, "// mine")
    finally:
        blocker.unlink()
