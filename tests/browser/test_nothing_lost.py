"""What was typed, uploaded or started outlasts a change of page, a reload and a second click."""

import json
import os
import re
import signal
import threading

import pytest

from benchmarks.browsing import run_app_server, wait_until_idle
from gridstride.explore.runs.catalogue import read_any_format
from tests.browser.driving import (
    chart,
    downloaded,
    enter,
    expect,
    go_to,
    headline,
    pick,
    press,
    reload,
    upload,
)
from tests.browser.test_runs import SMALL, launch
from tests.browser.test_tune import LONG_SWEEP
from tests.browser.workbench import expect_source, paste, type_over, wait_for_analysis
from tests.conftest import TOKEN
from tests.explore.runs import samples
from tests.explore.workloads.test_mixes import cat
from tests.kernels.targets.describing import SAXPY


@pytest.fixture
def three_runs(visit):
    page = visit("runs")
    for name in ("alpha", "beta", "gamma"):
        upload(page, f"{name}.json", json.dumps(samples.CACHE | {"kernel_name": name}).encode())
        expect(page.locator(f"input[aria-label=Name][value={name}]")).to_be_visible()
    return page


def listed(page):
    wait_until_idle(page)
    page.get_by_role("combobox", name="Open", exact=True).click()
    expect(page.get_by_role("option").first).to_be_visible()
    names = [each.split()[0] for each in page.get_by_role("option").all_inner_texts()]
    page.keyboard.press("Escape")
    return names


@pytest.mark.parametrize("gap_ms", [0, 300])
def test_a_double_click_deletes_one_run_and_that_can_be_undone(three_runs, gap_ms):
    page = three_runs
    wait_until_idle(page)
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text(re.compile("Delete run .*'gamma'"))).to_be_visible()
    wait_until_idle(page)
    box = page.get_by_role("button", name="Delete it").bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        page.wait_for_timeout(gap_ms)
    expect(page.get_by_text(re.compile("Deleted run .*'gamma'"))).to_be_visible()
    assert listed(page) == ["beta", "alpha"]
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_label("Name", exact=True)).to_have_value("gamma")


def test_buttons_never_act_on_a_run_that_the_filter_hides(three_runs):
    enter(page := three_runs, "Filter", "alpha")
    expect(page.locator("input[aria-label=Name][value=alpha]")).to_be_visible()
    enter(page, "Filter", "nothing like it")
    expect(headline(page)).to_contain_text("No run matches")
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)


def test_a_double_click_launches_once(visit):
    page = visit(SMALL)
    launch(page)  # so that the next is over before its second click
    enter(page, "Size", "6000")
    wait_until_idle(page)
    box = page.get_by_role("button", name="Launch", exact=True).bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        page.wait_for_timeout(450)
    expect(headline(page)).to_contain_text("Latency (measured)")
    go_to(page, "Runs")
    assert len(listed(page)) == 2


def test_the_owner_is_still_the_owner_after_a_restart(visit, store):
    store.save("mine", read_any_format(json.dumps(samples.CACHE).encode(), "mine.json"))
    with run_app_server(GRIDSTRIDE_TOKEN="") as first:
        token = (file := store.folder.with_name("token")).read_text()
        page = visit(f"runs?token={token}", at=first)
        expect(page.get_by_label("Name", exact=True)).to_have_value("mine")
        page.wait_for_function("document.cookie.includes('gridstride-token')")
        page.goto("about:blank")
    with run_app_server(GRIDSTRIDE_TOKEN="") as second:
        page.goto(second.url("runs"))
        expect(page.get_by_label("Name", exact=True)).to_have_value("mine")
        page.goto("about:blank")
    assert (file.stat().st_mode & 0o777, token == TOKEN) == (0o600, False)


@pytest.mark.parametrize("count", [2, 900], ids=["in the link", "too long for it"])
def test_uploaded_shapes_stay(visit, count):
    page = visit("explore?distribution=own")
    upload(page, "mine.csv", b"rows,cols\n" + b"7,64\n" * count)
    read = page.get_by_text(f"Read {count} shapes: 7 × 64")
    expect(read).to_be_visible()
    pick(page, "Op", "tile")
    expect(page.get_by_label("Tiles", exact=True)).to_be_visible()
    go_to(page, "Runs")
    reload(page)
    go_to(page, "Explore")
    expect(read).to_be_visible()
    reload(page)
    expect(read).to_be_visible()
    expect(page.get_by_text("mine.csv")).to_be_visible()
    press(page, "Remove")
    expect(page.get_by_text("Read 3 shapes")).to_be_visible()


def test_a_trace_stays_and_follows_its_dtype_until_it_is_removed(visit):
    page = visit("tune?for=mix&device=cpu")
    upload(page, "trace.json", json.dumps({"traceEvents": [cat([[400], [800]])]}).encode())
    expect(page.get_by_text("every tensor is float32")).to_be_visible()
    go_to(page, "Runs")
    go_to(page, "Tune")
    reload(page)
    pick(page, "Trace dtype", "float16")
    expect(page.get_by_text("every tensor is float16")).to_be_visible()
    press(page, "Remove")
    expect(page.get_by_text("or a profiler trace in the sidebar")).to_be_visible()


def test_source_outlasts_a_reload_even_before_its_field_is_left(visit):
    page = visit("kernel", owner=True)
    paste(page, SAXPY)
    reload(page)
    expect(headline(page)).to_contain_text("saxpy")
    type_over(page, f"{SAXPY}// unsent")
    page.reload()
    expect_source(page, f"{SAXPY}// unsent")
    wait_for_analysis(page)
    type_over(page, f"{SAXPY}// on the way out")
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page).to_have_title("Runs · gridstride")
    go_to(page, "Your kernel")
    expect_source(page, f"{SAXPY}// on the way out")


def test_each_tab_reloads_to_its_own_source(visit):
    first = visit("kernel", owner=True)
    paste(first, "// first")
    second = visit("kernel", beside=first)
    paste(second, "// second")
    wait_until_idle(second)
    reload(first)
    expect_source(first, "// first")


def test_the_saved_description_has_the_last_edit_however_slow_the_server(visit, server):
    page = visit("kernel?example=saxpy", owner=True)
    wait_for_analysis(page)
    os.kill(server.pid, signal.SIGSTOP)
    threading.Timer(2, os.kill, (server.pid, signal.SIGCONT)).start()
    type_over(page, f"{SAXPY}// the last edit")
    assert b"the last edit" in downloaded(page, "Save the description")


def test_a_browser_that_is_behind_does_not_pick_the_example_over_an_edit(visit):
    page, sent = visit("limits?mistake=An empty grid", owner=True), []
    label, text = "grid.x", "7"

    def recording(line):
        server = line.connect_to_server()
        line.on_message(lambda frame: (sent.append((server, frame)), server.send(frame)))

    page.route_web_socket("**/stream", recording)
    page.reload()
    field = page.get_by_role("textbox", name=label, exact=True)
    expect(field).not_to_have_value("")
    expect(page.get_by_role("radio", checked=True)).to_have_count(1)
    field.fill(text)
    field.blur()
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    server, edit = sent[-1]
    server.send(edit)  # as a second action would, had the answer to the first not yet arrived
    wait_until_idle(page, 2)
    expect(field).to_have_value(text)


def test_a_sweep_can_be_cancelled_after_any_change_and_runs_says_that_it_runs(visit):
    page = visit(LONG_SWEEP)
    press(page, "Measure")
    expect(chart(page, "so-far")).to_be_attached()
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_text("This run is still in progress")).to_be_visible()
    expect(page.get_by_text("This sweep was stopped early")).to_have_count(0)
    page.goto(page.url.replace("/runs", "/tune").partition("?")[0])  # a new session, and no link
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    go_to(page, "Runs")
    expect(page.get_by_text("This sweep was stopped early")).to_be_visible()
