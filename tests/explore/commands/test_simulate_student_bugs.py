"""`simulate` and `init` show a beginner's bugs, and do not choose a launch that hides them."""

import os
import subprocess
import sys

import pytest

from gridstride.explore.commands.simulate import MAX_SIMULATED_KERNELS
from gridstride.explore.reading.documents import decode_text
from gridstride.explore.workloads.inference import trials
from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.runtime.nvcc import find_nvcc
from gridstride.kernels.simulator import batch, launch
from tests.terminal import answer, gridstride, refusal

needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="A whole program needs nvcc.")

INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
MATMUL = """__global__ void k(const float* A, const float* B, float* C, int N) {
  __shared__ float a[16][16], b[16][16];
  int x = threadIdx.x, y = threadIdx.y, r = blockIdx.y * 16 + y, c = blockIdx.x * 16 + x;
  float sum = 0;
  for (int t = 0; t < N; t += 16) {
    a[y][x] = r < N && t + x < N ? A[r * N + t + x] : 0;
    b[y][x] = c < N && t + y < N ? B[(t + y) * N + c] : 0;
    FIRST
    for (int j = 0; j < 16; j++) sum += a[y][j] * b[j][x];
    SECOND
  }
  if (r < N && c < N) C[r * N + c] = sum;
}"""
COPY_BACK = """// The kernel writes only one member of each element, which counts as writing it.
__global__ void fill(int2* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i].y = i;
}
int main() {
  int2 *y, host[1000];
  cudaMalloc(&y, sizeof host);
  fill<<<BLOCKS, 256>>>(y, 1000);
  cudaMemcpy(host, y, sizeof host, cudaMemcpyDeviceToHost);
}"""
SLOW_PROGRAM = """__global__ void sums(const float* x, float* y, int n) {
  if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) y[-1] = 0;
  float sum = 0;
  for (int j = 0; j < n; ++j) sum += x[threadIdx.x * n + j];
  y[threadIdx.x] = sum;
}
int main() {
  float *x, *y;
  cudaMalloc(&x, 4 * 256 * 64), cudaMalloc(&y, 4 * 256), cudaMemset(x, 0, 4 * 256 * 64);
  sums<<<100000000, 256>>>(x, y, 64);
}"""


def kernel(body, index=INDEX, name="k"):
    parameters = "const float* x, const int* at, float* y, int n"
    return f"__global__ void {name}({parameters}) {{ {index}\n{body} }}\n"


@pytest.fixture
def save(tmp_path):
    def write(code):
        (tmp_path / "k.cu").write_text(code)
        return tmp_path / "k.cu"

    return write


def kinds(items):
    return {item["kind"] for item in items}


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (kernel("if (i < n) y[at[i]] += 1;"), "race"),
        (kernel("if (i < n && threadIdx.x == 0) y[0] += x[i];"), "race"),
        (kernel("if (i <= n) y[i] = x[i];"), "out_of_bounds"),
        (kernel("if (i <= n) atomicAdd(y, x[i]);"), "out_of_bounds"),
        (kernel("y[i] = x[i];"), "out_of_bounds"),
        *(
            (
                kernel("if (i <= n) y[i] = 0;")
                + f"void run(float* y, int n) {{ k<<<{grid}, 128>>>(y, 0, y, {size}); }}",
                "out_of_bounds",
            )
            for grid, size in [("(n + 127) / 128", "n"), ("n / 128 + 1", "n"), (8, 1000)]
        ),
    ],
)
def test_the_ordinary_launch_shows_the_bug(save, code, kind):
    (result,) = answer("simulate", save(code), status=1)["launches"]
    assert kinds(result["errors"]) == {kind}
    assert not kinds(result["findings"]) & {"idle_blocks", "underfilled"}


@pytest.mark.parametrize("body", ["if (i <= n) y[i] = x[i];", "y[i] = x[i];"])
def test_an_overrun_does_not_lengthen_the_arrays(save, body):
    file = save(kernel(body))
    assert "Line 2" in gridstride("init", file).stderr
    description = read_description_file(file.with_suffix(".toml"))
    x, _, y = description.arrays
    assert (x.length, y.length, description.grid) == ("n", "n", ("ceil(n / block)",))


@pytest.mark.parametrize(
    ("code", "word"),
    [
        (kernel("if (i < n) y[i] = x[i] + x[i + 1];"), "n + 1"),
        (kernel("if (i < n) y[at[i]] = x[i];"), '"index"'),
        (kernel("if (i < n) y[i] = x[i];", "int i = blockIdx.x + threadIdx.x;"), "blockDim.x"),
        (kernel("if (i < n) y[i] = x[i];", "int i = threadIdx.x;"), "blockIdx"),
        (kernel("y[i] = x[i];", "int i = blockIdx.x * 256 + threadIdx.x;"), "multiples"),
    ],
)
def test_an_unusual_launch_is_explained_and_not_criticised(save, code, word):
    (result,) = answer("simulate", save(code))["launches"]
    (note,) = result["notes"]
    assert word in note
    assert not kinds(result["findings"]) & {"idle_blocks", "underfilled"}
    assert note in " ".join(gridstride("simulate", save(code)).stdout.split())


@pytest.mark.parametrize(
    "code",
    [
        kernel("if (i < n) y[i] = x[i];"),
        kernel("y[i] = x[i];") + "void run(float* y, int n) { k<<<n / 128, 128>>>(y, 0, y, n); }",
    ],
)
def test_a_correct_kernel_gets_no_warning(save, code):
    (result,) = answer("simulate", save(code))["launches"]
    assert (result["errors"], result["notes"], result["findings"]) == ([], [], [])


@pytest.mark.parametrize(("kept", "removed"), [("FIRST", "SECOND"), ("SECOND", "FIRST")])
def test_a_missing_barrier_does_not_change_the_block(save, kept, removed):
    code = MATMUL.replace(kept, "__syncthreads();").replace(removed, "")
    (result,) = answer("simulate", save(code), status=1)["launches"]
    assert (result["block"], kinds(result["errors"])) == ([16, 16, 1], {"race"})


def test_a_kernel_that_only_prints_runs(save):
    file = save('#include <cstdio>\n__global__ void k() { printf("%d\\n", threadIdx.x); }')
    result = answer("simulate", file)
    assert result["stdout"].split() == [str(thread) for thread in range(32)]
    assert result["launches"][0]["notes"] == []


def test_each_kernel_is_simulated_or_named(save):
    names = [f"k{number}" for number in range(MAX_SIMULATED_KERNELS)]
    code = "".join(f"__global__ void {name}(int* y) {{ y[0] = 1; }}\n" for name in names)
    file = save(f"__global__ void rows(float** y) {{ y[0][0] = 1; }}\n{code}")
    result = answer("simulate", file, status=2)
    assert [item["kernel"] for item in result["launches"]] == names[:-1]
    assert result["not_simulated"] == ["rows", names[-1]]
    assert len(answer("simulate --kernel k3", file)["launches"]) == 1


@pytest.mark.parametrize("command", ["simulate", "init"])
def test_a_wrong_kernel_name_gets_the_list(save, command):
    file = save(kernel("y[i] = 0;", name="first") + kernel("y[i] = 1;", name="second"))
    assert "first, second" in refusal(f"{command} --kernel third", file)


@needs_nvcc
@pytest.mark.parametrize(("blocks", "is_short"), [("3", True), ("4", False)])
def test_copying_back_unwritten_elements_is_a_warning(save, blocks, is_short):
    file = save(COPY_BACK.replace("BLOCKS", blocks))
    result = answer("simulate", file)
    assert (result["ok"], result["copied_unwritten_memory"]) == (True, is_short)
    assert len(result["notes"]) == is_short
    assert all(word in note for note in result["notes"] for word in ("line 10", " `y`,", "232"))
    assert ("may be wrong" in " ".join(gridstride("simulate", file).stdout.split())) == is_short


@needs_nvcc
def test_a_launch_that_reaches_the_time_limit_is_sampled(save, monkeypatch):
    monkeypatch.setattr(batch, "_HEARTBEAT_SECONDS", 0)
    monkeypatch.setattr(launch, "_SLOW_LAUNCH_SECONDS", 0)
    file = save(SLOW_PROGRAM)
    result = answer("simulate --time-limit 2", file, status=2)
    (sampled,) = result["launches"]
    assert sampled["sampled"]
    assert "`sums`" in result["stopped"]
    assert [error["block"][0] for error in sampled["errors"]] == [10**8 - 1]
    assert "uncoalesced" in kinds(sampled["findings"])
    assert gridstride("simulate --time-limit 1", file).stderr.count("Simulating `sums` will") == 1


def test_init_finds_the_output_of_a_launch_that_is_too_slow_to_sample(save, monkeypatch):
    monkeypatch.setattr(trials, "TRIAL_SECONDS", 1)
    body = "if (i >= n) return; float s = 0; for (int j = 0; j < n; ++j) s += x[j]; y[i] = s;"
    file = save(kernel(body) + "void run(float* y) { k<<<16384, 256>>>(y, 0, y, 1 << 22); }")
    warnings = gridstride("init", file).stderr
    assert "no array" not in warnings
    assert "did not write to any array" not in warnings
    x, y = read_description_file(file.with_suffix(".toml")).arrays
    assert (x.role, x.length, y.role, y.length) == ("in", "n", "out", "n")


@needs_nvcc
@pytest.mark.parametrize("command", ["simulate", "init"])
def test_a_second_source_file_is_said_not_to_be_compiled(save, command):
    file = save(COPY_BACK.replace("BLOCKS", "4"))
    assert '#include "other.cu"' in gridstride(command, file, "other.cu").stderr


@needs_nvcc
def test_a_missing_host_compiler_is_named(save, tmp_path):
    file = save(f"#include <vector>\n// {tmp_path}\n{kernel('y[i] = 0;')}")
    environment = {**os.environ, "PATH": str(tmp_path)}
    command = [sys.executable, "-m", "gridstride", "init", "--gpu", "h100", str(file)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert "install g++" in " ".join(result.stderr.split())


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf", b"\xff\xfe"])
def test_an_empty_file_logs_nothing(content, caplog):
    assert decode_text(content) == ""
    assert not caplog.records
