"""Tuning in the workbench with no GPU, which uses estimates."""

import pytest

from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.workloads import EXAMPLES
from gridstride.pages.widgets.workbench_estimating import JOB
from tests.pages.driving import choose, finish, opened, press, text_of, tone_of
from tests.pages.test_kernel import ADD, analysed, edit, pasted
from tests.terminal import answer

pytestmark = pytest.mark.usefixtures("no_gpu")


def tuned(page):
    """Press Tune, and return the finished search."""
    press(page, "Tune")
    finish(page, JOB)
    return page.session_state[JOB].result


def test_tune_gives_the_commands_answer_and_calls_it_an_estimate():
    page = analysed(opened("kernel", example="saxpy"))
    assert "Press Tune to estimate up to 140 configurations" in text_of(page)
    best = recommend(tuned(page))
    assert page.session_state["workbench.tab"] == "Tune"
    expected = answer("tune --gpu h100", EXAMPLES / "saxpy.toml")["best"]
    assert (best.knobs, best.point.latency_us.value) == (expected["knobs"], expected["latency_us"])
    assert tone_of(page, "estimated") == "unknown"
    assert not any("measured" in metric.label for metric in page.metric)


def test_a_result_is_shown_only_for_its_own_gpu_and_source():
    page = pasted(ADD)
    assert tuned(page).spec.name == "H100"
    assert "The sizes are guessed, and yours" in text_of(page)
    choose(page, "GPU", "t4")
    assert "Tied with the best" not in text_of(analysed(page))
    assert tuned(page).error_band is None
    assert "Tied with the best" in text_of(page)
    assert "Tied with the best" not in text_of(edit(page, code=ADD.replace("+=", "-=")))


def test_a_launch_with_one_configuration_is_not_said_to_have_beaten_others():
    page = analysed(opened("kernel", example="naive_transpose"))
    assert tuned(page).configurations == 1
    assert tone_of(page, "estimated") == "neutral"
    assert "nothing to tune" in text_of(page)


def test_a_kernel_with_a_race_gets_no_recommendation():
    page = pasted(ADD.replace("y[i]", "y[i / 2]"))
    assert not recommend(tuned(page))
    assert tone_of(page, "estimated") == "bad"


def test_a_dispatch_rule_is_said_to_need_a_gpu():
    page = edit(analysed(opened("kernel", example="saxpy")), sizes="n = 2^12..2^14")
    assert "need measurements" in text_of(page)


def test_source_that_does_not_compile_cannot_be_tuned():
    page = pasted("not a kernel")
    assert "Tune" not in [button.label for button in page.button]
    assert "can be tuned once it compiles" in text_of(page)
