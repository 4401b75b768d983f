"""The list on the Runs page: opening, sorting, deleting, and whose each run is."""

import re

from benchmarks.browsing import wait_until_idle
from tests.browser.driving import chart, expect, headline, pick, press, reload, upload
from tests.browser.test_runs import SMALL, launch
from tests.browser.test_tune import LONG_SWEEP
from tests.explore.runs.test_deleting import CACHE


def run_list(page):
    return page.locator(".st-key-runs-list")


def click_row(page, row):
    wait_until_idle(page)
    run_list(page).locator("tbody tr").nth(row).locator("td").last.click()


def expect_delete_acts_on_the_highlighted_row(page, name):
    wait_until_idle(page)
    highlighted = run_list(page).locator("tbody tr[aria-selected=true]")
    expect(highlighted).to_have_count(1)
    expect(highlighted).to_contain_text(name)
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text(re.compile(f"Delete run .*'{name}'"))).to_be_visible()
    page.keyboard.press("Escape")


def test_the_highlighted_row_is_always_the_run_that_delete_acts_on(visit):
    page = visit("runs")
    for number, name in enumerate(["third", "second", "first"]):
        upload(page, f"{name}.json", CACHE + b" " * number)
        expect(page.get_by_role("combobox", name="Open")).to_have_value(re.compile(name))
    click_row(page, 1)
    expect_delete_acts_on_the_highlighted_row(page, "second")
    pick(page, "Open", "third")
    expect_delete_acts_on_the_highlighted_row(page, "third")
    click_row(page, 0)
    expect_delete_acts_on_the_highlighted_row(page, "first")
    click_row(page, 0)  # A second click leaves it open.
    expect_delete_acts_on_the_highlighted_row(page, "first")
    click_row(page, 2)
    reload(page)
    expect_delete_acts_on_the_highlighted_row(page, "third")


def test_deleting_a_running_sweep_stops_it(visit):
    sweeping = visit(LONG_SWEEP)
    press(sweeping, "Measure")
    expect(chart(sweeping, "so-far")).to_be_attached()
    runs = visit("runs", beside=sweeping)
    wait_until_idle(runs)
    runs.get_by_role("button", name="Delete").click()
    press(runs, "Delete it")
    expect(sweeping.get_by_text("This sweep was stopped early")).to_be_visible()
    expect(sweeping.get_by_text("This run was deleted")).to_be_visible()


def test_the_owner_sees_which_visitor_made_a_run(visit):
    student = visit(SMALL)
    run = launch(student)
    sidebar = visit("runs", beside=student).get_by_test_id("stSidebar")
    label = sidebar.get_by_text(re.compile(r"^visitor \w{6}$")).inner_text()
    owner = visit(f"runs?run={run}", owner=True)
    expect(run_list(owner).locator("tbody tr[aria-selected=true]")).to_contain_text(label)
    expect(owner.get_by_role("combobox", name="Open")).to_have_value(re.compile(label))


def test_the_list_sorts_by_value_and_its_rows_stay_in_place(visit):
    page = visit("runs", viewport={"width": 1280, "height": 720})
    run_list(page).get_by_role("button", name="latency").click()
    cells = run_list(page).locator("tbody td:nth-child(3)").all_inner_texts()
    microseconds = {"µs": 1, "ms": 1000}
    latencies = [float(cell[:-3]) * microseconds[cell[-2:]] for cell in cells if cell]
    assert latencies == sorted(latencies)
    assert cells != sorted(cells)
    box = run_list(page).bounding_box()
    click_row(page, 2)
    expect(run_list(page).locator("tbody tr").nth(2)).to_have_attribute("aria-selected", "true")
    expect(headline(page)).to_contain_text(cells[2])
    assert run_list(page).bounding_box() == box
    frame = run_list(page).locator(".sortable-table")
    assert frame.evaluate("frame => frame.scrollWidth <= frame.clientWidth")
