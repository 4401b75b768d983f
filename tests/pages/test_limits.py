import pytest

from gridstride.explore.limits.mistakes import MISTAKES
from tests.pages.driving import finish, opened, press, text_of, tone_of


def with_mistake(name):
    page = opened("limits")
    assert not page.pills[0].set_value(name).run().exception
    return page


@pytest.mark.parametrize("name", MISTAKES)
def test_each_mistake_is_marked_as_one(name):
    assert tone_of(with_mistake(name)) == ("warning" if name == "Index overflow" else "bad")


@pytest.mark.parametrize(("registers", "tone"), [("64", "good"), ("80", "bad"), ("", "unknown")])
def test_legal_refused_and_unchecked_launches_differ_in_tone(registers, tone):
    assert tone_of(opened("limits", **{"block.x": 1024, "registers": registers})) == tone


@pytest.mark.parametrize(
    "name", ["block.z past 64", "64 × 64 threads", "Too many registers", "Shared memory, no opt-in"]
)
def test_applying_the_suggested_fix_makes_the_launch_legal(name):
    page = with_mistake(name)
    press(page, "Apply the fix")
    assert tone_of(page) == "good"


def test_a_fix_makes_the_launch_legal():
    page = with_mistake("Too many registers")
    assert "Use at most 768 threads" in text_of(page)
    page.text_input(key="probe.block.x").set_value("768").run()
    assert "This launch is legal" in text_of(page)
    assert page.pills[0].value is None


@pytest.mark.gpu
@pytest.mark.faults
def test_the_real_fault_is_shown_and_the_page_carries_on():
    page = with_mistake("A misaligned load")
    for outcome in ("MISALIGNED", "SUCCESS"):
        press(page, "Try it")
        finish(page, "limits.trial")
        assert "The driver agrees" in text_of(page)
        assert outcome in page.table[0].value.iloc[0, 2]
        page.selectbox(key="probe.alignment").set_value(16).run()
