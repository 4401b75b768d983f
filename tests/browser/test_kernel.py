"""The workbench on the Your kernel page, with no GPU."""

import re
import tomllib

import pytest

from benchmarks.browsing import wait_until_idle
from gridstride.kernels.runtime.nvcc import find_nvcc
from tests.browser.driving import chart, downloaded, enter, expect, headline, pick, press, reload
from tests.browser.workbench import (
    click_line,
    expect_source,
    expect_tone,
    marked_lines,
    open_example,
    open_tab,
    paste,
    source_of,
    type_over,
    upload_files,
    wait_for_analysis,
)
from tests.conftest import TOKEN
from tests.kernels.targets.describing import SAXPY

LAPTOP = {"width": 1280, "height": 720}
TILED = """__global__ void transpose(const float* in, float* out, int rows, int cols) {
  __shared__ float tile[32][33];
  int x = threadIdx.x, y = threadIdx.y;
  int left = blockIdx.x * 32, top = blockIdx.y * 32;
  tile[y][x] = in[(top + y) * cols + left + x];
  __syncthreads();
  out[(left + y) * rows + top + x] = tile[x][y];
}"""
RACY_PROGRAM = """#include <cstdio>
template <class T, int N> __global__ void total(T* data) {
  __shared__ T tile[N];
  tile[threadIdx.x] = data[threadIdx.x];
  T other = tile[N - 1 - threadIdx.x];
  data[threadIdx.x] += other;
}
int main() {
  fputs("x", fopen("MARKER", "a"));
  double* data;
  cudaMalloc(&data, 128 * sizeof(double));
  cudaMemset(data, 0, 128 * sizeof(double));
  total<double, 128><<<1, 128>>>(data);
  printf("<b>%d</b> **done**\\n", 6 * 7);
}"""


def sectors(page):
    figure = page.get_by_test_id("stMetric").filter(has_text="Sectors (simulated)")
    return int(
        re.match(r"[\d,]+", figure.get_by_test_id("stMetricValue").inner_text())[0].replace(",", "")
    )


def costs(page):
    return [
        text.split()[:2]
        for text in page.locator(".ace_gutter-cell").all_inner_texts()
        if " s" in text
    ]


def test_it_needs_the_token_which_then_leaves_the_address_and_serves_new_tabs(visit):
    page = visit("kernel?example=saxpy")
    expect(headline(page)).to_contain_text("Enter the start-up token")
    enter(page, "Start-up token", "a-guess-that-is-long-enough")
    expect(page.get_by_text("is not this server's token")).to_be_visible()
    expect(page.locator(".code-editor")).to_have_count(0)

    owner = visit("kernel?example=saxpy", owner=True)
    expect(headline(owner)).to_contain_text("saxpy")
    wait_until_idle(owner)
    assert TOKEN not in owner.url
    expect(visit("kernel", beside=owner).locator(".code-editor")).to_be_visible()


def test_fixing_an_uncoalesced_transpose_makes_its_sectors_fall(visit):
    page = visit("kernel", owner=True, viewport=LAPTOP)
    expect_tone(page, "warning")
    expect(chart(page, "warp")).to_be_attached()
    expect(page.locator(".st-key-warp")).to_be_in_viewport(ratio=1)
    wait_for_analysis(page)
    fewest = 2 * 2048 * 2048 * 4 // 32
    assert sectors(page) == 4.5 * fewest
    assert costs(page) == [["4", "sectors"], ["32", "sectors"]]
    assert marked_lines(page, "warning") == [11]

    click_line(page, 10)
    enter(page, "Warp", "3")
    page.wait_for_function(
        "document.querySelector('.st-key-warp .chart').data[1].customdata[0] === 3 * 2048 * 4"
    )

    press(page, "Pin")
    paste(page, TILED.replace("__syncthreads();", "__syncthreads()"))
    expect_tone(page, "bad")
    assert marked_lines(page, "error") == [7]
    assert sectors(page) == 4.5 * fewest  # The last result that compiled is still shown.

    paste(page, TILED)
    expect_tone(page, "good")
    assert sectors(page) == fewest
    assert marked_lines(page, "error") == marked_lines(page, "warning") == []
    reload(page)
    row = page.locator(".st-key-pinned tr").filter(has_text="Sectors")
    expect(row.locator("td")).to_have_text(
        [re.compile("simulated"), "4,718,592", "1,048,576", "▼ 78%"]
    )
    expect(row).to_be_in_viewport()

    open_tab(page, "Grid")
    for name in ("grid", "waves", "occupancy"):
        expect(chart(page, name)).to_be_attached()
    pick(page, "Alignment", "16")
    wait_for_analysis(page)
    assert sectors(page) == 1.25 * fewest


@pytest.mark.skipif(not find_nvcc(), reason="A whole program needs nvcc.")
def test_an_uploaded_program_runs_only_when_asked_and_both_lines_of_its_race_are_marked(
    visit, tmp_path
):
    marker = tmp_path / "ran"
    program = RACY_PROGRAM.replace("MARKER", str(marker))
    page = visit("kernel", owner=True)
    upload_files(page, {"total.cu": program})
    expect(page.get_by_role("combobox", name="Kernel")).to_have_value("total<double, 128>")
    expect_tone(page, "bad")
    assert marked_lines(page, "error") == [4, 5]
    assert not marker.exists()

    page.get_by_role("button", name="Run program").dblclick()
    expect(page.locator(".st-key-printed")).to_have_text("<b>42</b> **done**")
    expect(page.locator(".st-key-launch-list tbody tr")).to_contain_text(["1 block of 128"])
    assert marked_lines(page, "error") == [4, 5]
    click_line(page, 4)
    expect(page.locator(".st-key-threads .legendtext")).to_have_text(
        [re.compile("line 5$"), re.compile("line 4$")]
    )

    reload(page)
    assert marker.read_text() == "x"
    page.locator(".code-editor .ace_content").click()
    page.keyboard.press("Control+Enter")
    wait_until_idle(page)
    expect(page.locator(".st-key-printed")).to_be_visible()
    type_over(page, program + "\n// an edit")
    expect(page.locator(".st-key-printed")).to_have_count(0)
    assert marker.read_text() == "xx"


def test_a_pasted_kernel_is_described_saved_and_opened_again_and_a_load_can_be_undone(visit):
    page = visit("kernel", owner=True)
    paste(page, SAXPY)
    assert "saxpy" not in page.url
    file = downloaded(page, "Save the description").decode()
    assert [argument["name"] for argument in tomllib.loads(file)["arguments"]] == [*"naxy"]
    open_example(page, "reduction")
    assert source_of(page) != SAXPY
    press(page, "Restore your kernel")
    expect_source(page, SAXPY)
    upload_files(page, {"mine.toml": file.replace("saxpy", "again")})
    expect(headline(page)).to_contain_text("again")


def test_an_error_in_a_header_is_marked_there_and_can_be_fixed_there(visit):
    header = "// A header.\n__global__ void fill(float* x) { x[threadIdx.x] = 1 }\n"
    page = visit("kernel", owner=True)
    upload_files(page, {"main.cu": '#include "fill.cuh"\n', "fill.cuh": header})
    expect_source(page, header)
    assert marked_lines(page, "error") == [2]
    paste(page, header.replace("1 }", "1; }"))
    expect(headline(page)).to_contain_text("fill")
    assert costs(page) == [["4", "sectors"]]
    pick(page, "File", "main file")
    expect_source(page, '#include "fill.cuh"\n')


def test_tuning_on_estimates_survives_a_double_click_and_a_reload(visit):
    page = visit("kernel?example=saxpy", owner=True)
    wait_for_analysis(page)
    page.get_by_role("button", name="Tune", exact=True).locator("visible=true").dblclick()
    verdict = page.locator(".st-key-verdict-estimated")
    expect(verdict).to_contain_text("Latency (estimated)", timeout=120_000)
    reload(page)
    expect(verdict).to_be_visible()
