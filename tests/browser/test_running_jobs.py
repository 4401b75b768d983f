"""A running job keeps its label and its Cancel button, whatever happens to the controls."""

import sys
from pathlib import Path

import pytest

from benchmarks.browsing import run_app_server, wait_until_idle
from tests.browser.driving import enter, expect, headline, pick, press
from tests.browser.test_tune import ONE_FILL
from tests.browser.workbench import paste, unfold
from tests.conftest import new_home

SWEEP = f"{ONE_FILL}&goal=sweep&x=block&block-values=64,128,256"
RULE = f"{ONE_FILL}&sizes=2^12..2^14"
LAUNCH = "explore?op=fill&distribution=equal&count=1"
LIBRARY = "tune?goal=library&call=cat"
KERNEL = "kernel?example=saxpy"


@pytest.fixture(scope="module")
def gate_file(tmp_path_factory):
    return tmp_path_factory.mktemp("gate") / "closed"


@pytest.fixture(scope="module")
def gpu_server(request, tmp_path_factory, gate_file):
    root = str(Path(__file__).parents[2])
    code = (
        f"import runpy, sys; sys.path.append({root!r}); "
        "runpy.run_module('tests.browser.pretend_gpu_app', run_name='__main__')"
    )
    home = new_home(tmp_path_factory.mktemp("home"), request)
    program = (sys.executable, "-c", code)
    with run_app_server(program=program, GRIDSTRIDE_HOME=home, GATE_FILE=str(gate_file)) as started:
        yield started


@pytest.fixture(autouse=True)
def _open_the_gate_afterwards(gate_file):
    yield
    gate_file.unlink(missing_ok=True)


@pytest.fixture
def start_job(visit, gpu_server, gate_file):
    """Start a job that runs until it is cancelled or the gate file is deleted."""

    def start(path, button):
        gate_file.touch()
        page = visit(path, owner=True, at=gpu_server)
        press(page, button)
        expect(cancel_button(page)).to_be_visible()
        wait_until_idle(page)
        return page

    return start


def cancel_button(page):
    return page.get_by_role("button", name="Cancel")


def earlier_job_note(page):
    return page.locator("[class*=st-key-earlier-job]")


def choose_goal(page, name):
    page.get_by_role("radio", name=name).click()


@pytest.mark.parametrize(
    ("path", "button", "edit"),
    [
        pytest.param(SWEEP, "Measure", lambda page: enter(page, "Size", "?"), id="sweep-bad-input"),
        pytest.param(SWEEP, "Measure", lambda page: pick(page, "Device", "T4"), id="sweep-device"),
        pytest.param(SWEEP, "Measure", lambda page: choose_goal(page, "Library"), id="sweep-goal"),
        pytest.param(RULE, "Tune", lambda page: enter(page, "Size", "?"), id="rule"),
        pytest.param(LAUNCH, "Launch", lambda page: enter(page, "Size", "?"), id="launch"),
        pytest.param(LIBRARY, "Regrid", lambda page: pick(page, "Device", "T4"), id="library"),
        pytest.param(KERNEL, "Tune", lambda page: paste(page, ""), id="kernel"),
    ],
)
def test_cancel_stays_in_reach_after_an_edit(start_job, path, button, edit):
    page = start_job(path, button)
    edit(page)
    wait_until_idle(page, 1)
    assert cancel_button(page).count() == 1
    expect(earlier_job_note(page)).to_be_visible()
    cancel_button(page).click()
    expect(cancel_button(page)).to_have_count(0)


@pytest.mark.parametrize(
    ("path", "button", "edit"),
    [
        pytest.param(SWEEP, "Measure", lambda p: enter(p, "Block size values", "64"), id="sweep"),
        pytest.param(RULE, "Tune", lambda p: enter(p, "Sizes, for a dispatch rule", ""), id="rule"),
        pytest.param(LIBRARY, "Regrid", lambda p: pick(p, "Call", "PyTorch: triu"), id="library"),
    ],
)
def test_an_edit_does_not_relabel_the_running_job(start_job, path, button, edit):
    page = start_job(path, button)
    label = headline(page).inner_text()
    edit(page)
    wait_until_idle(page, 1)
    assert headline(page).inner_text() == label
    expect(earlier_job_note(page)).to_be_visible()


def test_a_job_that_ends_after_an_edit_still_offers_its_result(start_job, gate_file):
    page = start_job(KERNEL, "Tune")
    unfold(page, "Tuning and tolerance")
    pick(page, "GPU cache", "warm")
    wait_until_idle(page)
    gate_file.unlink()
    expect(cancel_button(page)).to_have_count(0)
    wait_until_idle(page)
    assert page.locator("a[href*='run=']").count() == 1


def test_a_cancelled_estimate_does_not_point_to_runs(visit, gpu_server, gate_file):
    gate_file.touch()
    link = f"{ONE_FILL}&device=h100&goal=sweep&x=size&size-values=8000000..9000000:5000"
    page = visit(link, at=gpu_server)
    bar = page.get_by_role("progressbar")
    expect(bar).to_be_visible()
    page.wait_for_function("bar => bar.ariaValueNow >= 2", arg=bar.element_handle())
    cancel_button(page).click()
    message = page.get_by_test_id("stAlert").filter(has_text="Cancelled")
    expect(message).to_be_visible()
    assert "Runs" not in message.inner_text()
