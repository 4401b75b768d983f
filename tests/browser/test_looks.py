"""On a laptop's first screen, in the dark and on a phone."""

from functools import partial
from itertools import combinations, product

import pytest

from benchmarks.browsing import wait_until_idle
from tests.browser.driving import chart, expect, expect_every_chart_drawn, headline, press

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


def boxes(locator):
    shown = "all.filter(each => each.checkVisibility())"  # a closed expander's contents have boxes
    found = locator.evaluate_all(f"all => {shown}.map(e => e.getBoundingClientRect().toJSON())")
    return [box for box in found if box["width"]]


def overlap(a, b):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    return across > 1 and min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) > 1


LAPTOP = {"viewport": {"width": 1280, "height": 720}}


@pytest.mark.parametrize(
    ("path", "picture"),
    [
        ("explore", "grid"),
        ("tune", "sweep"),
        ("tune?goal=library", "regrid-1"),
        ("limits", "gauges"),
    ],
)
def test_the_first_screen_holds_a_short_verdict_its_figures_and_its_picture(visit, path, picture):
    page = visit(path, **LAPTOP)
    expect(chart(page, picture)).to_be_attached()
    expect(page.locator(f".st-key-{picture} .chart")).to_be_in_viewport(ratio=1)
    (sentence,) = boxes(page.locator(".st-key-finding-top p"))
    assert sentence["height"] < 40  # one line
    assert 2 <= headline(page).get_by_test_id("stMetric").count() <= 4
    if path == "explore":
        for label in ("Grain", "Alignment"):
            expect(page.get_by_role("combobox", name=label)).to_be_in_viewport(ratio=1)


def test_a_chart_whose_legend_wraps_is_not_cut_off(visit):
    page = visit("explore")
    expect_every_chart_drawn(page)
    (container,) = boxes(page.locator(".st-key-stores"))
    (axis_title,) = boxes(page.locator(".st-key-stores .xtitle"))
    assert axis_title["bottom"] <= container["bottom"]


@pytest.mark.parametrize("device", [{}, PHONE], ids=["wide", "phone"])
def test_the_primers_numbers_can_be_read_in_the_dark(visit, device):
    page = visit("lessons?word=thread&block=16", color_scheme="dark", **device)
    expect(chart(page, "primer")).to_be_attached()
    assert page.locator(".chart").evaluate("chart => chart.scrollWidth <= chart.clientWidth")
    numbers = page.locator(".st-key-primer .heatmap-label text")
    assert not any(overlap(*pair) for pair in combinations(boxes(numbers), 2))
    fills = numbers.evaluate_all("all => all.map(each => getComputedStyle(each).fill)")
    assert min(int(fill.partition("(")[2].partition(",")[0]) for fill in fills) > 200


def test_nothing_overlaps_on_a_phone_and_a_swipe_over_a_chart_scrolls(visit):
    page = visit("explore", **PHONE)
    expect_every_chart_drawn(page)
    main = page.get_by_test_id("stMain")
    texts = main.locator("[data-testid=stMarkdown] p, button, .chart")
    assert not [pair for pair in combinations(boxes(texts), 2) if overlap(*pair)]
    for drawn in main.locator(".chart").all():
        labels = drawn.locator(".annotation-text, .legendtext, .xtitle, .ytitle, .xtick text")
        assert not any(overlap(*pair) for pair in combinations(boxes(labels), 2))
        keys, bars = (boxes(drawn.locator(each)) for each in (".legendtext", ".barlayer .point"))
        assert not any(overlap(*pair) for pair in product(keys, bars))
    (grid := page.locator(".st-key-grid .nsewdrag")).scroll_into_view_if_needed()
    (box,), before = boxes(grid), main.evaluate("main => main.scrollTop")
    touch = partial(page.context.new_cdp_session(page).send, "Input.dispatchTouchEvent")
    for step, kind in enumerate(["touchStart", *["touchMove"] * 6]):
        finger = {"x": box["x"] + 40, "y": box["bottom"] - 20 * (step + 1)}
        touch({"type": kind, "touchPoints": [finger]})
    touch({"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"main => main.scrollTop > {before + 50}", arg=main.element_handle())


def test_the_cap_label_covers_no_tick(visit):
    page = visit("lessons?chapter=cat", **LAPTOP)
    press(page, "About half")
    expect_every_chart_drawn(page)
    wait_until_idle(page)
    picture = page.locator(".st-key-picture-after")
    expect(picture).to_be_in_viewport(ratio=1)
    assert boxes(picture.locator(".nsewdrag"))[0]["width"] > 190
    (label,) = boxes(picture.locator(".annotation .bg"))
    assert not any(overlap(label, tick) for tick in boxes(picture.locator(".ytick text")))
