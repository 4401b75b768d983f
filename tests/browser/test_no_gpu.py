"""Every page, as someone with no GPU finds it."""

import pytest

from benchmarks.browsing import wait_until_idle
from gridstride.kernels.ops import all_ops
from tests.browser.driving import expect, expect_nothing_missing, headline
from tests.browser.workbench import wait_for_analysis

PAGES = [
    *(f"explore?op={name}" for name in all_ops()),
    *("tune", "kernel?example=reduction", "limits?mistake=An empty grid", "runs", "lessons"),
]


@pytest.mark.parametrize("path", PAGES)
def test_no_chart_is_empty_and_no_button_is_disabled(visit, path):
    page = visit(path, owner=True)
    if path.startswith("kernel"):
        wait_for_analysis(page)
    expect_nothing_missing(page)
    assert "measured on" not in page.locator("body").inner_text()


@pytest.mark.parametrize(
    ("path", "button", "then"),
    [
        ("explore?op=fill&count=1", "Launch on the CPU", "Latency (measured)"),
        ("explore?op=fill&count=1", "Tune this", "Latencies marked ≈ are estimates"),
        ("tune", "Use the CPU", "Ready to measure"),
        ("runs?run=h100-1", "Open in Explore", "blocks have no work"),
        ("runs?run=h100-2", "Open in Tune", "Recorded on H100 80GB HBM3. It takes"),
    ],
)
def test_each_button_leads_somewhere(visit, path, button, then):
    page = visit(path)
    expect(headline(page)).to_be_visible()
    wait_until_idle(page)
    before = page.url
    page.get_by_role("button", name=button).click()
    expect(page).not_to_have_url(before)
    expect(headline(page)).to_contain_text(then)
