import json
import re

from benchmarks.browsing import wait_until_idle
from tests.browser.driving import chart, downloaded, expect, headline, pick, press, upload
from tests.explore.workloads.test_mixes import MIX

ONE_FILL = "tune?op=fill&distribution=equal&count=1"
LONG_SWEEP = f"{ONE_FILL}&device=cpu&goal=sweep&x=size&size-values=8000000..9000000:500"


def test_tuning_on_the_cpu_gives_code_to_download(visit):
    page = visit(f"{ONE_FILL}&size=99000")
    pick(page, "Device", "CPU")
    expect(headline(page)).to_contain_text("Ready to measure")
    press(page, "Tune")
    expect(page.get_by_text("Saved as run")).to_be_visible()
    expect(chart(page, "sweep")).to_be_attached()
    assert b"#pragma omp" in downloaded(page, "Download launch.cpp")
    page.get_by_role("radio", name="JSON").click()
    found = json.loads(downloaded(page, "Download tuning.json"))
    assert (found["source"], sorted(found["best"]["knobs"])) == ("measured", ["grain", "grid_cap"])


def test_a_cancelled_sweep_keeps_what_was_measured(visit):
    page = visit(LONG_SWEEP)
    press(page, "Measure")
    expect(chart(page, "so-far")).to_be_attached()
    page.reload()  # which must find the job again
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("This sweep was stopped early")).to_be_visible()
    page.get_by_role("button", name="Export").click()
    assert 1 < len(downloaded(page, "CSV").splitlines()) < 2000


def test_an_estimated_sweep_says_so_and_a_clicked_point_is_drawn(visit):
    page = visit("tune?goal=sweep&x=grid_cap&y=block&count=90")
    expect(page.locator(".st-key-sweep")).to_contain_text("estimated for")
    wait_until_idle(page)
    page.locator(".st-key-sweep .scatterlayer .point").first.click(force=True)
    expect(page.locator(".st-key-point")).to_contain_text(re.compile("Selected: grid_cap=.*about"))
    expect(chart(page, "grid")).to_be_attached()


def test_an_uploaded_mix_gets_one_configuration_and_its_cost_on_each_workload(visit):
    page = visit("tune?for=mix")
    upload(page, "mix.json", json.dumps(MIX).encode())
    expect(page.get_by_text("Latency on each workload")).to_be_visible()
