"""No page shows an answer to anything but what its controls show."""

import threading

import pytest
from streamlit.proto.BackMsg_pb2 import BackMsg

from benchmarks.browsing import wait_until_idle
from gridstride.explore.execution.worker.lock import DeviceLock
from tests.browser.driving import chart, enter, expect, headline, pick, press


@pytest.mark.parametrize(
    ("path", "label", "text", "said"),
    [
        ("limits", "grid.x", "5000000000", "breaks the grid.x limit"),
        ("limits", "grid.x", "-5", "grid.x: -5 is negative"),
        ("explore", "Size", "1e30", "Size: '1e30' is past the limit"),
        ("tune?for=draws&distribution=zipf", "Draws", "5000", "Draws: 5,000 is out of range"),
    ],
)
def test_a_number_out_of_range_takes_the_last_answer_away(visit, path, label, text, said):
    page = visit(path)
    expect(headline(page)).not_to_be_empty()
    before = headline(page).inner_text()
    enter(page, label, text)
    expect(page.locator(".st-key-top")).to_contain_text(said)
    expect(page.locator(".st-key-top")).not_to_contain_text(before)


def test_a_presets_knobs_are_shown_as_they_are_used_and_stay_out_of_the_link(visit):
    page = visit("explore?op=fill&distribution=equal&count=1&size=2^24")
    page.get_by_text("Kernel, block size").click()
    grain = page.get_by_role("combobox", name="Grain")
    expect(grain).to_have_attribute("placeholder", "8 (preset)")
    enter(page, "Size", "1000")
    expect(grain).to_have_attribute("placeholder", "4 (preset)")
    pick(page, "Dtype", "float16")
    pick(page, "Alignment", "4 B")
    expect(grain).to_have_attribute("placeholder", "8 (preset)")
    wait_until_idle(page)
    assert "grain" not in page.url


@pytest.mark.parametrize("op", ["cat", "fill"])
def test_a_launch_on_the_cpu_keeps_the_cap(visit, op):
    page = visit(f"explore?op={op}&distribution=equal&count=2&size=400000&grid-cap=1")
    press(page, "Launch on the CPU")
    expect(headline(page)).to_contain_text("Your launch is")
    expect(page.get_by_role("combobox", name="Grid cap")).to_have_value("1")


def test_a_slow_browsers_progress_poll_does_not_undo_the_change_of_device(visit):
    """Its timer can fire before it has taken in the values that the page set."""
    before, stale_looks = BackMsg(), []

    def lagging(line):
        def sent(frame):
            asked = BackMsg.FromString(frame)
            if asked.rerun_script.is_auto_rerun:
                widgets = asked.rerun_script.widget_states.widgets
                del widgets[:]
                old = before.rerun_script.widget_states.widgets
                widgets.extend(each for each in old if not each.trigger_value)
                stale_looks.append(asked)
            elif asked.HasField("rerun_script"):
                before.CopyFrom(asked)
            server.send(asked.SerializeToString())

        server = line.connect_to_server()
        line.on_message(sent)

    page = visit("explore?op=cat&distribution=equal&count=2&size=400000&grid-cap=1")
    page.route_web_socket("**/stream", lagging)
    page.reload()
    expect(chart(page, "grid")).to_be_attached()
    with DeviceLock().held("cpu", threading.Event()):  # so that the launch outlasts a look
        press(page, "Launch on the CPU")
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        page.wait_for_timeout(1000)
    expect(headline(page)).to_contain_text("Your launch is")
    assert stale_looks


def test_one_gpus_driver_does_not_answer_for_another(visit):
    page = visit("limits?gpu=h100&mistake=Index overflow")
    expect(page.get_by_role("row").filter(has_text="blocks per SM")).to_be_visible()
    pick(page, "GPU", "T4")
    expect(page.get_by_text("Select that GPU to see")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="blocks per SM")).to_have_count(0)


def test_a_recorded_point_is_shown_as_recorded_and_an_illegal_one_has_no_latency(visit):
    page = visit("explore?grid-cap=8/sm")
    expect(page.get_by_text("Recorded at 91.6 µs")).to_be_visible()
    expect(page.locator(".st-key-estimate")).to_contain_text("◆ 91.6 µs")
    page.get_by_text("Kernel, block size").click()
    pick(page, "Block size", "2048")
    expect(headline(page)).to_contain_text("This configuration cannot launch")
    expect(chart(page, "estimate")).to_have_count(0)
