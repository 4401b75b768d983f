import json

import pytest

from gridstride.explore.execution.devices import installed_gpu
from gridstride.kernels.ops import all_ops
from gridstride.kernels.planning.specs import canonical_gpu_name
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


@pytest.fixture
def page():
    return opened("explore")


def type_shapes(page, text):
    choose(page, "Distribution", "own")
    page.text_area[0].set_value(text).run()
    assert not page.exception


def launch(page):
    press(page, "Launch")
    finish(page, "explore.job")
    assert not page.error


def test_it_opens_on_the_skewed_cat_already_drawn(page):
    choose(page, "Device", "h100")
    assert "99% of the 422,400 blocks have no work" in text_of(page)
    assert len(figures_of(page)) >= 6


@pytest.mark.parametrize("op", all_ops())
def test_it_launches_every_op(page, kind, op):
    choose(page, "Device", canonical_gpu_name(installed_gpu()) if kind == "gpu" else "cpu")
    choose(page, "Op", op)
    if kind == "cpu":
        choose(page, "Distribution", "own")
    launch(page)
    assert "Latencies were measured on" in text_of(page)
    outputs = set(tables_of(page)["results"]["status"][1:])
    assert outputs - {"n/a"} == {"correct"}


def test_a_result_is_not_shown_as_the_answer_to_other_settings(page):
    choose(page, "Device", "cpu")
    type_shapes(page, "1000")
    launch(page)
    choose(page, "Dtype", "uint8")
    assert not [metric for metric in page.metric if "measured" in metric.label]
    assert any("Previous launch" in expander.label for expander in page.expander)


def test_an_ignored_knob_is_disabled_with_its_reason(page):
    choose(page, "Device", "h100")
    choose(page, "Op", "pad")
    assert next(box for box in page.selectbox if box.label == "Grid cap").disabled
    assert "no grid-stride loop" in text_of(page)


def test_a_forbidden_vector_width_is_dropped_when_the_alignment_falls(page):
    choose(page, "Device", "h100")
    choose(page, "Vector width", "16")
    choose(page, "Alignment", 8)
    widths = next(box for box in page.selectbox if box.label.startswith("Vector width"))
    assert (widths.placeholder, widths.options) == ("4 (preset)", ["4", "8"])
    assert "cannot launch" not in text_of(page)


def test_a_preset_that_cannot_launch_says_why(page):
    choose(page, "Device", "h100")
    choose(page, "Op", "pad")
    type_shapes(page, "1x128000x1000")
    assert "`before` preset cannot launch. grid.y is 128,000" in text_of(page)


def test_bad_shapes_are_quoted_as_text_and_kept(page):
    type_shapes(page, "64\n![x](y)")
    assert page.error[0].value.startswith("Line 2")
    assert "![" not in page.error[0].value
    assert page.text_area[0].value == "64\n![x](y)"


def test_without_a_compiler_it_says_what_to_install_and_still_draws(page, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    choose(page, "Device", "cpu")
    assert "Install g" in page.warning[0].value
    assert "Launch" not in [button.label for button in page.button]
    assert len(figures_of(page)) == 2


@pytest.mark.gpu
def test_tracing_draws_two_timelines_and_leaves_the_latency_alone(page):
    launch(page)
    figures = [metric.value for metric in page.metric]
    press(page, "Trace")
    finish(page, "explore.trace")
    assert "almost all the running blocks had no work" in text_of(page)
    assert text_of(page).count("The trace covers") == 2
    assert [metric.value for metric in page.metric] == figures


def test_the_devices_say_which_gpus_have_a_recording(no_gpu):
    listed = set(opened("explore").selectbox(key="device").options)
    assert {"H100 (has recording)", "H200 (has recording)", "RTX 3060 (estimated)"} <= listed


@pytest.mark.parametrize(
    ("link", "tone"),
    [
        ({"preset": "after"}, "warning"),
        ({"preset": "best"}, "good"),
        ({"preset": "after", "count": 90}, "warning"),
        ({"preset": "best", "count": 90}, "good"),
        ({"op": "pad", "preset": "before", "distribution": "own", "shapes": "1x128000x9"}, "bad"),
    ],
)
def test_recorded_and_estimated_launches_get_a_tone_and_figures(no_gpu, link, tone):
    page = opened("explore", **link)
    assert tone_of(page) == tone
    assert 2 <= len(page.metric) <= 4


def test_no_bar_of_the_latency_breakdown_is_cut_off(no_gpu):
    figures = map(json.loads, figures_of(opened("explore")))
    breakdown = next(figure for figure in figures if figure["layout"].get("barmode") == "stack")
    latencies = breakdown["data"][-1]["x"]
    assert max(latencies) > 10 * sorted(latencies)[1]
    assert breakdown["layout"]["xaxis"]["range"][1] > max(latencies)
