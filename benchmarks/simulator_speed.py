"""Time the simulator: sampled analyses, full runs, whole commands, and Numba's simulator beside it.

Run with `python -m benchmarks.simulator_speed`. It needs no GPU. The comparison needs `numba`.
"""

import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gridstride
from benchmarks.report import print_table, verdict
from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.simulator.decoded import decode_module
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.targets.source.simulation import simulate_description

ROOT = Path(__file__).parents[1]
COUNTED_KERNELS = ROOT / "tests/kernels/simulator/counted/basic"
BLOCK = 256
NUMBA_THREADS = 8_192

COPY = """__global__ void copy(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i];
}"""
BLOCK_SUM = """__global__ void block_sum(const float* x, float* y, int n) {
  __shared__ float part[256];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  part[t] = i < n ? x[i] : 0;
  __syncthreads();
  for (int s = blockDim.x / 2; s > 0; s /= 2) {
    if (t < s) part[t] += part[t + s];
    __syncthreads();
  }
  if (t == 0) y[blockIdx.x] = part[0];
}"""
STENCIL = """__global__ void stencil(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i + 16 > n) return;
  float sum = 0;
  for (int k = 0; k < 16; ++k) sum += x[i + k];
  y[i] = sum;
}"""
MATMUL_PROGRAM = """#include <cstdio>
#include <cstdlib>
#include <vector>
__global__ void matmul(const float* a, const float* b, float* c, int n) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + col];
  c[row * n + col] = sum;
}
int main() {
  const int n = 512;
  std::vector<float> host(n * n);
  for (float& value : host) value = rand() / float(RAND_MAX);
  float *a, *c;
  cudaMalloc(&a, n * n * 4);
  cudaMalloc(&c, n * n * 4);
  cudaMemcpy(a, host.data(), n * n * 4, cudaMemcpyHostToDevice);
  matmul<<<dim3(n / 16, n / 16), dim3(16, 16)>>>(a, a, c, n);
  cudaMemcpy(host.data(), c, n * n * 4, cudaMemcpyDeviceToHost);
  printf("%f\\n", host.back());
}"""

cuda: Any = None  # This is Numba's module. Its simulator finds it among a kernel's globals.


def seconds_of(action: Callable[[], object], repeats: int = 1) -> float:
    """Return the median wall time of some calls."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def without_decoded_code(simulate: Callable[[], object]) -> Callable[[], object]:
    """Make each call parse and decode the PTX, as a kernel's first simulation does."""

    def first_simulation() -> object:
        decode_module.cache_clear()
        return simulate()

    return first_simulation


def time_counted_kernels() -> None:
    """Time each kernel after compiling it. The times include making the inputs and parsing PTX."""
    rows = []
    sampled_times = []
    rates = []
    for path in sorted(COUNTED_KERNELS.glob("*.toml")):
        simulate = partial(simulate_description, read_description_file(path), GPUS["h100"])
        sample = partial(simulate, SimulationOptions(sample=True))
        instructions = sample().result.counts["thread_instructions"]
        sampled_times.append(seconds_of(without_decoded_code(sample), repeats=3))
        full_seconds = seconds_of(without_decoded_code(partial(simulate, SimulationOptions())))
        rates.append(instructions / full_seconds / 1e6)
        rows.append(
            {
                "kernel": path.stem,
                "sampled": f"{sampled_times[-1] * 1e3:.0f} ms",
                "full": f"{full_seconds:.2f} s",
                "million thread instructions a second": f"{rates[-1]:,.0f}",
            }
        )
    print_table("Sampled and full runs, with all checks on", rows)
    median = statistics.median(sampled_times)
    slowest = max(sampled_times)
    rate = statistics.median(rates)
    print(f"Sampled, median: {median:.3f} s (target 0.1 s, {verdict(median < 0.1)})")
    print(f"Sampled, slowest: {slowest:.3f} s (target 1 s, {verdict(slowest <= 1)})")
    print(f"Full, median: {rate:,.0f} million a second (target 200, {verdict(rate >= 200)})")


def numba_copy(x: Any, y: Any, n: int) -> None:
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if i < n:
        y[i] = x[i]


def numba_block_sum(x: Any, y: Any, n: int) -> None:
    part = cuda.shared.array(BLOCK, np.float32)
    t = cuda.threadIdx.x
    i = cuda.blockIdx.x * cuda.blockDim.x + t
    part[t] = x[i] if i < n else 0
    cuda.syncthreads()
    s = cuda.blockDim.x // 2
    while s > 0:
        if t < s:
            part[t] += part[t + s]
        cuda.syncthreads()
        s //= 2
    if t == 0:
        y[cuda.blockIdx.x] = part[0]


def numba_stencil(x: Any, y: Any, n: int) -> None:
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if i + 16 <= n:
        total = np.float32(0)
        for k in range(16):
            total += x[i + k]
        y[i] = total


def compare_with_numba() -> None:
    """Run the same kernels in both simulators, and check that their outputs agree."""
    global cuda
    if not importlib.util.find_spec("numba"):
        print("\nNumba is not installed, so its simulator was not timed.")
        return
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    cuda = importlib.import_module("numba.cuda")
    rows = []
    for source, function in (
        (COPY, numba_copy),
        (BLOCK_SUM, numba_block_sum),
        (STENCIL, numba_stencil),
    ):
        for threads in (NUMBA_THREADS, 8 * NUMBA_THREADS):
            x = np.random.default_rng(0).random(threads, np.float32)
            ours, theirs = np.zeros((2, threads), np.float32)
            grid = threads // BLOCK
            simulate = partial(
                gridstride.simulate, source, grid, BLOCK, (x, ours, threads), gpu="h100"
            )
            simulate()
            first_seconds = seconds_of(without_decoded_code(simulate), repeats=5)
            our_seconds = seconds_of(simulate, repeats=5)
            their_seconds = seconds_of(partial(cuda.jit(function)[grid, BLOCK], x, theirs, threads))
            np.testing.assert_allclose(ours, theirs, rtol=1e-5)
            ratio = their_seconds / our_seconds
            rows.append(
                {
                    "kernel": function.__name__.removeprefix("numba_"),
                    "threads": f"{threads:,}",
                    "first launch": f"{first_seconds * 1e3:.1f} ms",
                    "later launches": f"{our_seconds * 1e3:.1f} ms",
                    "Numba": f"{their_seconds:.1f} s",
                    "ratio, first": f"{their_seconds / first_seconds:,.0f}×",
                    "ratio, later": f"{ratio:,.0f}×",
                    "target 1,000×": verdict(ratio >= 1000),
                }
            )
    print_table("gridstride.simulate against Numba's simulator", rows)


def time_commands() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "matmul.cu")
        program.write_text(MATMUL_PROGRAM)
        environment = os.environ | {"GRIDSTRIDE_HOME": folder}
        for file, target in ((ROOT / "examples/transpose.toml", 1.5), (program, 10)):
            command = [sys.executable, "-m", "gridstride", "simulate", "--gpu", "h100", str(file)]
            run = partial(subprocess.check_output, command, env=environment)
            cold = seconds_of(run)
            rows.append(
                {
                    "file": file.name,
                    "first run": f"{cold:.2f} s",
                    "compiled already": f"{seconds_of(run, repeats=3):.2f} s",
                    "target": f"{target} s, {verdict(cold <= target)}",
                }
            )
    print_table("gridstride simulate, as a whole command", rows)


if __name__ == "__main__":
    time_counted_kernels()
    time_commands()
    compare_with_numba()
