import re

from tests.browser.driving import (
    chart,
    expect,
    expect_every_chart_drawn,
    headline,
    pick,
    press,
    reload,
)
from tests.explore.audit.profiles import MODEL, trace


def test_an_uploaded_trace_stays_and_a_row_leads_to_launch_limits_and_to_explore(visit):
    page = visit("audit")
    expect(headline(page)).to_contain_text("An example.")
    expect(page.get_by_test_id("stAlert")).to_contain_text("pad_forward_kernel1d (row 4).")
    expect_every_chart_drawn(page)
    file = {"name": "trace.json", "mimeType": "application/json", "buffer": trace(MODEL)}
    page.get_by_test_id("stMain").locator("input[type=file]").set_input_files(file)
    expect(headline(page)).to_contain_text("71% goes to launches with too few blocks")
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


def test_on_a_phone_the_bound_leads_the_table_and_a_ticked_row_opens(visit):
    page = visit("audit", viewport={"width": 390, "height": 1500})
    expect_every_chart_drawn(page)
    table = page.get_by_test_id("stDataFrame")
    expect(table.locator("th").first).to_have_text("bound")
    table.click(position={"x": 17, "y": 88})  # the second row's box
    expect(page.get_by_role("combobox", name="Kernel")).to_have_value(re.compile(r"^2\. "))
