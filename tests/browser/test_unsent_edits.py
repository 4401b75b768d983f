"""A button acts on what the fields show, whether or not Enter was pressed."""

import re
from urllib.parse import parse_qs, urlparse

import pytest

from benchmarks.browsing import wait_until_idle
from tests.browser.driving import expect, headline

ON_CPU = "explore?op=fill&distribution=equal&count=1&size=400000&device=cpu"


def type_into(page, label, text):
    wait_until_idle(page)
    field = page.get_by_role("combobox", name=label, exact=True)
    field.click()
    field.press("Control+a")
    field.press("Backspace")
    field.press_sequentially(text)
    return field


def linked(page, name):
    wait_until_idle(page)
    return parse_qs(urlparse(page.url).query).get(name, [None])[0]


def click_slowly(page, text):
    """Click as a person does. An open list of options hides the roles of all other elements."""
    page.locator("button:visible, header a:visible").filter(has_text=text).click(delay=400)


def launched(page, store):
    """Press Launch, and return the question of the run that was saved."""
    click_slowly(page, re.compile("^Launch( on the CPU)?$"))
    link = page.locator("a[href*='run=']")
    expect(link).to_be_visible()
    return store.open(link.get_attribute("href").rpartition("=")[2]).request


@pytest.fixture
def server_store(server_home, monkeypatch, store):
    monkeypatch.setenv("GRIDSTRIDE_HOME", server_home)
    return type(store).of_owner()


@pytest.mark.parametrize(
    ("link", "text", "cap"),
    [("", "1", "1"), ("", "777", "777"), ("&grid-cap=1", "", None)],
    ids=["listed", "new", "erased"],
)
def test_launch_uses_a_cap_typed_without_enter(visit, server_store, link, text, cap):
    page = visit(ON_CPU + link)
    type_into(page, "Grid cap", text)
    assert launched(page, server_store).choice.knobs.get("grid_cap") == cap


def test_launching_on_the_cpu_carries_a_grain_typed_without_enter(visit, server_store):
    page = visit(ON_CPU.replace("cpu", "h100"))
    page.get_by_text("Kernel, block size").click()
    type_into(page, "Grain", "64")
    assert int(launched(page, server_store).choice.knobs["grain"]) == 64


def test_launch_uses_a_device_typed_without_enter_though_its_label_changes(visit, server_store):
    page = visit(ON_CPU.replace("cpu", "h100"))
    type_into(page, "Dtype", "float64").press("Tab")
    # Tab moves the focus to Alignment's help icon, whose tooltip can cover the Device box.
    page.get_by_role("button", name="Help for Alignment").blur()
    type_into(page, "Device", "cpu")
    assert launched(page, server_store).workload.dtype == "float64"


@pytest.mark.parametrize("leave", ["tab", "click", "link"])
def test_leaving_a_select_box_enters_its_text(visit, leave):
    page = visit("explore")
    field = type_into(page, "Grid cap", "8/sm")
    if leave == "tab":
        field.press("Tab")
    elif leave == "click":
        headline(page).click()
    else:
        for name in ("Lessons", "Explore"):
            click_slowly(page, name)
            wait_until_idle(page)
    assert linked(page, "grid-cap") == "8/sm"


def test_escape_still_discards_the_text(visit):
    page = visit("explore")
    type_into(page, "Grid cap", "777").press("Escape")
    headline(page).click()
    assert linked(page, "grid-cap") is None


def test_tune_this_takes_the_typed_cap_along(visit):
    page = visit(ON_CPU)
    type_into(page, "Grid cap", "777")
    click_slowly(page, "Tune this")
    expect(page).to_have_title("Tune · gridstride")
    assert linked(page, "grid-cap") == "777"


def test_text_that_matches_no_option_launches_nothing(visit):
    page = visit(ON_CPU)
    field = type_into(page, "Dtype", "complex")
    click_slowly(page, re.compile("^Launch$"))
    wait_until_idle(page, 1)
    assert field.evaluate("field => field.validity.customError")
    expect(page.locator("a[href*='run=']")).to_have_count(0)
    field.fill("float64")
    click_slowly(page, re.compile("^Launch$"))
    expect(page.locator("a[href*='run=']")).to_be_visible()
    assert linked(page, "dtype") == "float64"
