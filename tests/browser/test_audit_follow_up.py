"""Comparing two profiles on the Audit page, and opening a profiled call in Tune."""

import re

from tests.browser.driving import (
    downloaded,
    expect,
    headline,
    pick,
    press,
    reload,
    wait_until_idle,
)
from tests.browser.test_audit import upload_profile
from tests.explore.audit.profiles import kernel, operator, trace
from tests.explore.audit.test_comparing import SIZES, launches


def upload_earlier(page, content):
    file = {"name": "old.json", "mimeType": "application/json", "buffer": content}
    page.get_by_test_id("stSidebar").locator("input[type=file]").set_input_files(file)


def test_a_bad_earlier_profile_leaves_the_audit_and_a_good_one_is_compared(visit):
    page = visit("audit")
    upload_profile(page, trace(launches([2 * size for size in SIZES], SIZES)))
    expect(headline(page)).not_to_contain_text("example profile")
    upload_earlier(page, b"hello")
    expect(page.get_by_test_id("stAlert")).to_contain_text("The earlier profile was not compared")
    expect(page.get_by_role("combobox", name="Kernel")).to_be_visible()
    upload_earlier(page, trace(launches(SIZES, SIZES)))
    expect(page.get_by_text("512 blocks of 256, 32 registers → 1,024 blocks")).to_be_visible()
    expect(page.get_by_test_id("stAlert")).to_have_count(0)
    expect(page.get_by_text("64 blocks of 256, 32 registers → 1,024 blocks")).to_have_count(0)
    assert b"The earlier profile is old.json" in downloaded(page, "audit.md")


def test_tune_shows_the_profiled_time_until_the_workload_changes(visit):
    page = visit("audit")
    pick(page, "Kernel", "CatArrayBatchedCopy")
    expect(page.get_by_text("Regrid this call")).to_be_visible()
    expect(page.get_by_text("own cat kernel, which is not the profiled one")).to_be_visible()
    press(page, "Open in Tune")
    expect(page.get_by_text("Speed-up", exact=True)).to_be_visible()
    reload(page)
    expect(page.get_by_test_id("stMetric").first).to_contain_text("64.7 µs")
    expect(page.get_by_test_id("stAlert")).to_have_count(0)
    pick(page, "Op", "fill")
    expect(page.get_by_text("Your profile (recorded)")).to_have_count(0)
    expect(page).not_to_have_url(re.compile("profiled-us"))


def test_a_fill_opens_without_a_warning_and_only_a_slow_one_can_be_tuned(visit):
    fill = operator("aten::fill_", [[25_000_000]])
    page = visit("audit")
    upload_profile(page, trace([kernel("slow", dur=300, by=fill), kernel("fast", dur=31, by=fill)]))
    expect(headline(page)).not_to_contain_text("example profile")
    pick(page, "Kernel", "fast")
    expect(page.get_by_text("not clearly faster than the 31.0 µs")).to_be_visible()
    expect(page.get_by_role("button", name="Open in Tune")).to_have_count(0)
    expect(page.get_by_text("Regrid this call")).to_have_count(0)
    pick(page, "Kernel", "slow")
    press(page, "Open in Tune")
    expect(page.get_by_text("Speed-up", exact=True)).to_be_visible()
    wait_until_idle(page)
    expect(page.get_by_test_id("stAlert")).to_have_count(0)
