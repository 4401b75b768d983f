import re

import pytest

from tests.browser.driving import (
    chart,
    expect,
    expect_every_chart_drawn,
    headline,
    pick,
    press,
    reload,
)
from tests.explore.audit.profiles import GRAPHS, MODEL, nsight_systems_export, trace
from tests.explore.audit.test_locales import as_csv, page_of


def test_an_uploaded_trace_stays_and_a_row_leads_to_launch_limits_and_to_explore(visit):
    page = visit("audit")
    expect(headline(page)).to_contain_text("example profile")
    expect(page.get_by_test_id("stAlert")).to_contain_text("pad_forward_kernel1d (row 4).")
    expect_every_chart_drawn(page)
    file = {"name": "trace.json", "mimeType": "application/json", "buffer": trace(MODEL)}
    page.get_by_test_id("stMain").locator("input[type=file]").set_input_files(file)
    expect(headline(page)).to_contain_text("(too few blocks) to save at most")
    pick(page, "Kernel", "2. pad_kernel")
    expect(page.get_by_text("net.py(7): f")).to_be_visible()
    reload(page)
    expect(chart(page, "occupancy")).to_be_attached()
    press(page, "Open in Launch limits")
    expect(headline(page)).to_contain_text("legal on the H100")
    expect(page.get_by_label("grid.y", exact=True)).to_have_value("500")
    expect(page.get_by_test_id("stAlert")).to_have_count(0)
    page.go_back()
    press(page, "Open in Explore")
    expect(page.get_by_role("textbox", name="Shapes")).to_have_value("64x500x100")


def test_on_a_phone_the_bound_leads_the_table_and_a_clicked_row_opens(visit):
    page = visit("audit", viewport={"width": 390, "height": 1500})
    expect_every_chart_drawn(page)
    table = page.locator(".sortable-table")
    expect(table.locator("th").first).to_have_text("max saving")
    table.locator("tbody tr").nth(1).locator("td").nth(1).click()
    expect(page.get_by_role("combobox", name="Kernel")).to_have_value(re.compile(r"^2\. "))


def upload_profile(page, content):
    expect(headline(page)).to_contain_text("example profile")
    file = {"name": "profile", "mimeType": "application/octet-stream", "buffer": content}
    page.get_by_test_id("stMain").locator("input[type=file]").set_input_files(file)


@pytest.mark.parametrize("script", ["", "DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL;"])
def test_time_in_cuda_graphs_leads_the_page(visit, script):
    page = visit("audit")
    upload_profile(page, nsight_systems_export(GRAPHS, script))
    expect(headline(page)).to_contain_text("900.00 ms")
    expect(headline(page)).to_contain_text("--cuda-graph-trace=node")
    expect(page.locator(".st-key-causes")).to_contain_text("CUDA graphs: 900.00 ms")
    pick(page, "Kernel", "CUDA graphs")
    expect(page.get_by_text("each CUDA graph as a single event")).to_be_visible()
    expect(page.get_by_text("Regrid this call")).to_have_count(0)


def test_a_german_profile_shows_its_true_time(visit):
    page = visit("audit")
    metrics = [("Duration", "ns", "89.728"), ("Memory Throughput", "%", "3,25")]
    upload_profile(page, as_csv(page_of("details", metrics)).encode())
    expect(headline(page)).to_contain_text("89.7 µs")


def test_the_best_advice_and_its_line_are_on_the_first_screen(visit):
    page = visit("audit", viewport={"width": 1280, "height": 720})
    expect(headline(page)).to_contain_text("torch.compile")
    line = page.locator(".st-key-audit-advice-1").get_by_test_id("stCode")
    expect(line).to_contain_text("model = torch.compile(model")
    expect(line).to_be_in_viewport(ratio=1)
