import json
import re

from benchmarks.browsing import wait_until_idle
from tests.browser.driving import chart, downloaded, enter, expect, headline, pick, press, upload
from tests.browser.test_tune import LONG_SWEEP

SMALL = "explore?device=cpu&op=fill&distribution=equal&count=1&size=5000"
NAME = "<img src=x> **not bold** $x$"


def launch(page):
    press(page, "Launch")
    saved = page.get_by_text("Saved as run")
    expect(saved).to_be_visible()
    return saved.inner_text().split()[-1]


def exported(page, form):
    wait_until_idle(page)
    page.get_by_role("button", name="Export").click()
    content = downloaded(page, form)
    page.keyboard.press("Escape")
    return content


def test_launch_link_export_import_compare(visit):
    first = visit(SMALL)
    enter(first, "Size", "7777")
    pick(first, "Dtype", "float16")
    theirs = launch(first)
    file = exported(first, "JSON")

    second = visit(first.url.split("/", 3)[3])
    expect(second.get_by_label("Size", exact=True)).to_have_value("7777")
    expect(chart(second, "threads")).to_be_attached()
    wait_until_idle(second)
    expect(second.get_by_text("Saved as run")).to_have_count(0)
    ours = launch(second)

    runs = visit("runs", beside=second)
    upload(runs, f"{theirs}.json", file)
    expect(runs).not_to_have_url(re.compile(f"run={ours}"))
    pick(runs, "Compare with", ours)
    expect(headline(runs)).to_contain_text("matched configurations")
    expect(chart(runs, "comparison")).to_be_attached()


def test_a_name_stays_text_and_the_report_opens_offline(visit, tmp_path):
    page = visit(SMALL)
    run = launch(page)
    page.get_by_text("Saved as run").click()
    enter(page, "Name", NAME)
    expect(page.get_by_role("combobox", name="Open")).to_have_value(re.compile(re.escape(NAME)))
    assert json.loads(exported(page, "JSON"))["name"] == NAME
    (report := tmp_path / "report.html").write_bytes(exported(page, "HTML report"))

    page.get_by_role("button", name="Delete").click()
    press(page, "Delete it")
    expect(page).not_to_have_url(re.compile(run))

    page.context.set_offline(True)
    page.goto(report.as_uri())
    expect(page.get_by_role("heading", name=NAME)).to_be_visible()
    expect(page.locator(".js-plotly-plot .point").first).to_be_attached()


def test_visitors_see_only_their_own_runs_and_the_owner_sees_all(visit):
    run = launch(visit(SMALL))
    stranger, owner = visit(f"runs?run={run}"), visit(f"runs?run={run}", owner=True)
    expect(stranger.get_by_text(f"'{run}' was not found")).to_be_visible()
    expect(stranger.get_by_role("button", name="Delete")).to_have_count(0)
    expect(headline(owner)).to_contain_text("Latency (recorded)")


def test_a_long_sweep_does_not_starve_a_launch_and_only_its_maker_can_cancel_it(visit):
    sweeping = visit(LONG_SWEEP)
    press(sweeping, "Measure")
    expect(chart(sweeping, "so-far")).to_be_attached()
    other = visit(SMALL)
    launch(other)
    expect(other.get_by_role("button", name="Cancel")).to_have_count(0)
    sweeping.get_by_role("button", name="Cancel").click()
    expect(sweeping.get_by_text("This sweep was stopped early")).to_be_visible()


def test_one_step_back_from_a_handover_is_the_run_that_was_open(visit):
    page = visit("runs?run=h100-5")
    press(page, "Open in Explore")
    expect(page.get_by_role("combobox", name="Op", exact=True)).to_have_value("pad")
    wait_until_idle(page)
    page.go_back()
    expect(page.get_by_role("combobox", name="Open")).to_have_value(re.compile("h100-5"))
    expect(page.get_by_test_id("stAlert")).to_have_count(0)


def test_back_is_right_when_a_quick_page_writes_its_address_before_the_path_changes(visit):
    page = visit("runs?run=h100-5")
    wait_until_idle(page)
    headline(page).click()
    for address in ("/runs?op=pad&count=16", "/runs?op=pad", "/explore?op=pad"):
        page.evaluate("(address) => history.pushState({}, '', address)", address)
    page.go_back()
    assert page.url.endswith("/runs?run=h100-5")


def test_a_launchs_pictures_are_drawn_once_unfolded_and_stay_so_for_the_next_run(visit):
    page = visit("runs?run=h100-1")
    expect(chart(page, "latency")).to_be_attached()
    wait_until_idle(page)
    expect(page.locator(".st-key-grid")).to_have_count(0)
    page.get_by_text("Launch diagrams").click()
    expect(chart(page, "timeline-best")).to_be_attached()
    enter(page, "Filter", "pad")
    expect(page.get_by_role("combobox", name="Open")).to_have_value(re.compile("pad"))
    wait_until_idle(page)
    expect(chart(page, "grid")).to_be_attached()
