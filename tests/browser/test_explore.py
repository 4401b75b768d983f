import re

from benchmarks.browsing import wait_until_idle
from tests.browser.driving import chart, enter, expect, headline, pick, upload


def test_a_deep_link_to_a_fresh_server_is_drawn_and_follows_its_controls(visit):
    page = visit("explore")
    pick(page, "Device", "H100")
    expect(headline(page)).to_contain_text("99% of the 422,400 blocks have no work")
    for picture in ("sizes", "grid", "waves", "loads", "stores", "occupancy"):
        expect(chart(page, picture)).to_be_attached()
    pick(page, "Grid cap", "8/sm")
    expect(page.get_by_text("capped at 1,056 of 65,536")).to_be_visible()
    pick(page, "Grid cap", "777")
    expect(page.get_by_text("capped at 777 of 65,536")).to_be_visible()
    page.get_by_role("radio", name="best").click()
    expect(headline(page)).to_contain_text(re.compile("limited only by memory bandwidth"))
    # The presets' labels change with the op, and the selection must outlast that.
    pick(page, "Op", "tile")
    expect(page.get_by_role("radio", name="before")).to_contain_text("a row per thread")
    enter(page, "Count", "3")
    wait_until_idle(page)
    expect(page.get_by_role("radio", name="best")).to_be_checked()
    expect(page).to_have_url(re.compile("preset=best"))


def test_launching_on_the_cpu_shows_checked_results(visit):
    page = visit()
    pick(page, "Op", "tile")
    enter(page, "Count", "3")
    enter(page, "Size", "5000")
    pick(page, "Dtype", "float16")
    pick(page, "Device", "CPU")
    expect(chart(page, "threads")).to_be_attached()
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.get_by_text("Saved as run")).to_be_visible()
    for picture in ("latency", "rate", "by-size"):
        expect(chart(page, picture)).to_be_attached()
    expect(page.get_by_role("row").filter(has_text="NumPy").first).to_contain_text("correct")
    assert all(url.startswith(("http://127.0.0.1:", "blob:", "data:")) for url in page.requested)


def test_a_launch_can_be_cancelled_and_the_next_one_works(visit):
    page = visit()
    pick(page, "Op", "fill")
    pick(page, "Device", "CPU")
    enter(page, "Count", "1000")
    wait_until_idle(page)
    page.get_by_role("button", name="Launch", exact=True).click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    enter(page, "Count", "1")
    wait_until_idle(page)
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(headline(page)).to_contain_text("Latency (measured)")


def test_an_uploaded_file_of_shapes_is_used(visit):
    page = visit()
    pick(page, "Distribution", "Your own shapes")
    upload(page, "shapes.csv", b"rows;cols\r\n2;8\r\n3;8\r\n")
    expect(page.get_by_text("with output 5 × 8")).to_be_visible()


def test_a_typed_knob_survives_bad_input_another_preset_and_another_page(visit):
    page = visit()
    pick(page, "Device", "H100")
    pick(page, "Grid cap", "777")
    enter(page, "Count", "0")
    expect(page.get_by_text("count cannot be 0")).to_be_visible()
    enter(page, "Count", "100")
    for role, name in (
        ("radio", "best"),
        ("radio", "after"),
        ("link", "Lessons"),
        ("link", "Explore"),
    ):
        wait_until_idle(page)
        page.get_by_role(role, name=name).click()
    expect(page.get_by_text("capped at 777 of 65,536")).to_be_visible()
    expect(page.get_by_role("combobox", name="Grid cap")).to_have_value("777")
