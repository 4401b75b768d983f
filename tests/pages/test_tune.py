import json

import pytest

from gridstride.pages.widgets.display import escape_markdown
from tests.pages.driving import (
    choose,
    figures_of,
    finish,
    opened,
    press,
    tables_of,
    text_of,
    tone_of,
)

SMALL = {"op": "fill", "distribution": "equal", "count": 1, "size": 300_000}


def test_it_says_how_long_and_then_tunes(kind, store):
    page = opened("tune", **SMALL, **({"device": "cpu"} if kind == "cpu" else {}))
    assert "Ready to measure" in text_of(page)
    assert not store.listing().summaries
    press(page, "Tune")
    finish(page, "tune.job")
    assert "Tied with the best" in text_of(page)
    assert [each.kind for each in store.listing().summaries] == ["search"]
    choose(page, "Dtype", "uint8")
    assert "Tied with the best" not in text_of(page)


def test_several_draws_show_the_cost_on_each(pretend_gpu):
    page = opened("tune", **{"for": "draws"}, draws=3, distribution="zipf", goal="sweep")
    press(page, "Measure")
    finish(page, "tune.job")
    assert "Latency on each workload" in text_of(page)
    assert len(tables_of(page)["costs"]["workload"][1:]) == 3


def test_with_no_gpu_a_sweep_is_estimated_and_not_saved(no_gpu, store):
    page = opened("tune", goal="sweep", y="block", count=90)
    finish(page, "tune.estimate")
    assert "The model estimates" in text_of(page)
    assert "Estimated for H100" in page.code[0].value
    assert not store.listing().summaries
    choose(page, "Device", "t4")
    finish(page, "tune.estimate")
    assert "not calibrated on this GPU" in text_of(page)
    assert "90% of launches" not in text_of(page)


@pytest.mark.parametrize(
    ("link", "said"),
    [
        ({"goal": "sweep", "x": "size"}, "The model estimates that latency ranges from"),
        (
            {"distribution": "equal", "count": 1, "size": 2**22},
            "no configuration is clearly faster",
        ),
    ],
)
def test_an_estimated_headline_says_so_and_claims_no_small_gain(no_gpu, link, said):
    page = opened("tune", op="fill", **link)
    finish(page, "tune.estimate")
    assert said in text_of(page)


def test_with_a_budget_every_knob_is_searched(pretend_gpu):
    def unsearched(**link):
        page = opened("tune", op="fill", count=200, **link)
        return [
            x.label for x in page.text_input if x.label.endswith("values") and not x.placeholder
        ]

    assert unsearched()
    assert not unsearched(budget=5)


def test_an_estimated_mix_marks_its_latencies_and_its_best_cell(no_gpu):
    page = opened("tune", **{"for": "draws"}, draws=3, distribution="zipf")
    finish(page, "tune.estimate")
    assert tone_of(page) == "unknown"
    costs = tables_of(page)["costs"]
    assert all(cell.startswith("about ") for cell in costs["old_us"][1:] + costs["new_us"][1:])
    heatmap = json.loads(figures_of(page)[0])
    (mark,) = heatmap["layout"]["annotations"]
    assert heatmap["data"][0]["z"][mark["y"]][mark["x"]] == 0  # This is log2 of the slowdown.


def test_a_knob_that_the_preset_chooses_for_each_call_is_not_recommended_as_a_value(no_gpu):
    link = {"goal": "sweep", "x": "grid_cap", "y": "grain", "grain-values": "preset"}
    page = opened("tune", op="fill", **link, **{"grid-cap": 1})
    finish(page, "tune.estimate")
    (headline,) = (text.value for text in page.markdown if text.value.startswith("Try "))
    assert escape_markdown("grid_cap=") in headline
    assert "preset" not in headline
