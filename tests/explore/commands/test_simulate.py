"""`gridstride simulate` on a description, a bare kernel and a whole program."""

import pytest

from gridstride.kernels.runtime.nvcc import find_nvcc
from tests.terminal import answer, gridstride, refusal

needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="A whole program needs nvcc.")

TRANSPOSE = """__global__ void transpose(const float* x, float* y, int n) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < n && col < n) y[col * n + row] = x[row * n + col];
}"""
DESCRIPTION = """kernel = "transpose"
source = "transpose.cu"
grid = ["ceil(n / 32)", "ceil(n / ROWS)"]
block = [32, "ROWS"]
values = { n = SIZE }
arguments = [
  { name = "x", dtype = "float32", length = "n * n", role = "in" },
  { name = "y", dtype = "float32", length = "n * n", role = "out" },
  { name = "n", dtype = "int32", value = "n" },
]"""
PROGRAM = """#include <cstdio>
#include <cstdlib>
#include "bounds.h"
__global__ void count(int* x, int n) { if (threadIdx.x < n) x[threadIdx.x] = threadIdx.x; }
int main(int argc, char** argv) {
  int* x, last;
  cudaMalloc(&x, LENGTH * sizeof(int));
  for (int round = 0; round < 3; ++round) count<<<1, 64>>>(x, atoi(argv[1]));
  cudaMemcpy(&last, x + LENGTH - 1, sizeof(int), cudaMemcpyDeviceToHost);
  printf("last %d\\n", last);
  return argc - 2;
}"""


def describe(folder, size=2048, rows=8, source=TRANSPOSE):
    (folder / "transpose.cu").write_text(source)
    path = folder / "transpose.toml"
    path.write_text(DESCRIPTION.replace("SIZE", str(size)).replace("ROWS", str(rows)))
    return path


def test_the_json_of_a_sampled_launch(tmp_path):
    result = answer("simulate --gpu rtx3060", describe(tmp_path))
    (launch,) = result["launches"]
    assert (result["ok"], result["source"], result["stdout"]) == (True, "simulated", "")
    assert (launch["kernel"], launch["grid"], launch["block"]) == (
        "transpose",
        [64, 256, 1],
        [32, 8, 1],
    )
    assert launch["sampled"]
    assert launch["counts"]["load_sectors"] == 2048**2 // 8
    assert launch["counts"]["store_sectors"] == 2048**2
    (line,) = [line for line in launch["lines"] if line["store_requests"]]
    assert (line["line"], line["fewest_sectors"], line["active_lanes"]) == (3, 2048**2 // 4, 32)
    assert [(item["kind"], item["line"]) for item in launch["findings"]] == [("uncoalesced", 3)]


def test_the_json_has_an_estimate_and_each_findings_saving(tmp_path):
    (launch,) = answer("simulate --gpu h100", describe(tmp_path, size=4096))["launches"]
    estimate = launch["estimate"]
    # On an H100, this kernel took 290 µs, and one that stages tiles took 56 µs.
    assert estimate["latency_us"] == pytest.approx(290, rel=0.2)
    assert launch["findings"][0]["saving_us"] == pytest.approx(290 - 56, rel=0.2)
    assert sum(estimate["parts_us"].values()) == pytest.approx(estimate["latency_us"])
    assert not estimate["guessed_sizes"]


def test_the_text_labels_the_estimate_and_claims_no_band_on_an_untested_gpu(tmp_path):
    text = " ".join(gridstride("simulate --gpu rtx3060", describe(tmp_path)).stdout.split())
    assert "on the RTX 3060, with a cold L2 cache. No error band is known" in text
    assert "Fixing this would save an estimated" in text
    assert "Where the time goes (estimated)" in text


def test_a_gpu_whose_bandwidth_is_unknown_gets_findings_but_no_estimate(tmp_path):
    (launch,) = answer("simulate --gpu sm_86", describe(tmp_path))["launches"]
    assert (launch["estimate"], launch["findings"][0]["saving_us"]) == (None, None)


def test_full_runs_every_block(tmp_path):
    (launch,) = answer("simulate --full", describe(tmp_path))["launches"]
    assert (launch["sampled"], launch["simulated_blocks"]) == (False, 64 * 256)


def test_the_text_shows_the_source_line_and_says_that_it_is_a_simulated_sample(tmp_path):
    text = gridstride("simulate", describe(tmp_path)).stdout
    assert "if (row < n && col < n)" in text
    assert "simulated" in text
    assert "--full" in text


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"size": 100, "source": TRANSPOSE.replace("row < n", "row <= n")}, "out_of_bounds"),
        ({"rows": 64}, "illegal_launch"),
        ({"size": 64, "source": TRANSPOSE.replace("] = x", "] += x")}, "uninitialized"),
    ],
)
def test_an_error_gives_exit_status_1(tmp_path, change, kind):
    path = describe(tmp_path, **change)
    result = answer("simulate", path, status=1)
    assert not result["ok"]
    assert result["launches"][0]["estimate"] is None
    assert kind in [error["kind"] for error in result["launches"][0]["errors"]]
    assert f"[{kind}]" in gridstride("simulate", path).stdout


def test_bad_input_is_refused(tmp_path):
    assert "3" in refusal("simulate", describe(tmp_path, source=TRANSPOSE.replace("y[", "z[")))
    assert "--kernel" in refusal("simulate --kernel other", describe(tmp_path))
    assert "main" in refusal("simulate", describe(tmp_path), "12")
    assert "GB" in refusal("simulate --full", describe(tmp_path, size=40_000))
    (tmp_path / "empty.cu").write_text("")
    assert "__global__" in refusal("simulate", tmp_path / "empty.cu")


def test_a_kernel_with_no_description_is_given_a_launch(tmp_path):
    describe(tmp_path)
    (launch,) = answer("simulate", tmp_path / "transpose.cu")["launches"]
    assert [finding["kind"] for finding in launch["findings"]] == ["uncoalesced"]
    assert launch["estimate"]["guessed_sizes"]


@needs_nvcc
def test_a_whole_program(tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/bounds.h").write_text("#define LENGTH 40")
    (tmp_path / "src").mkdir()
    program = tmp_path / "src/homework.cu"
    program.write_text(PROGRAM)

    result = answer("simulate", program, "40")
    assert (result["ok"], result["stdout"]) == (True, "last 39\n")
    assert [(launch["kernel"], launch["count"]) for launch in result["launches"]] == [("count", 3)]
    assert gridstride("simulate", program, "40").stdout.startswith("last 39\n")

    (error,) = answer("simulate", program, "41", status=1)["launches"][0]["errors"]
    assert (error["kind"], error["line"], error["array"], error["index"]) == (
        "out_of_bounds",
        4,
        "x",
        40,
    )
    assert answer("simulate", program, "40", "fail", status=1)["exit_status"] == 1
