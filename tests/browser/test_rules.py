"""A dispatch rule on the pages: cancelling it, reopening it and running it again."""

import re

from benchmarks.browsing import wait_until_idle
from tests.browser.driving import chart, downloaded, expect, headline, press, reload
from tests.browser.test_tune import ONE_FILL


def test_a_saved_rule_reopens_with_its_picture_and_code_and_runs_again(visit):
    page = visit(f"{ONE_FILL}&device=cpu&sizes=4096,8192")
    press(page, "Tune")
    saved = page.get_by_text("Saved as run")
    expect(saved).to_be_visible()
    run = saved.inner_text().split()[-1]
    code = downloaded(page, "Download dispatch.h").partition(b"struct")[2]
    saved.click()
    expect(page).to_have_title("Runs · gridstride")
    reload(page)
    expect(chart(page, "dispatch")).to_be_attached()
    assert downloaded(page, "Download dispatch.h").endswith(code)
    press(page, "Run again")
    expect(page).not_to_have_url(re.compile(run))
    expect(chart(page, "dispatch")).to_be_attached()
    press(page, "Open in Tune")
    sizes = page.get_by_label("Sizes, for a dispatch rule", exact=True)
    expect(sizes).to_have_value("size = 4096, 8192")
    wait_until_idle(page)
    expect(page.get_by_test_id("stAlert")).to_have_count(0)


def test_a_cancelled_rule_keeps_what_it_had_measured(visit):
    page = visit(f"{ONE_FILL}&device=cpu&sizes=8000000..14000000:100000")
    press(page, "Tune")
    expect(page.get_by_text(re.compile("Searching at size=(?!8,000,000)"))).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(chart(page, "dispatch")).to_be_attached()
    page.get_by_text("Saved as run").click()
    expect(page).to_have_title("Runs · gridstride")
    expect(headline(page)).to_contain_text("has not finished")
    expect(page.get_by_role("cell", name="8,000,000", exact=True)).to_be_visible()
    expect(page.get_by_role("button", name="Run again")).to_be_enabled()
