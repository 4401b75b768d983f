"""Compare `gridstride.autotune` with `triton.autotune` on four kernels of 24 configurations.

Each tool runs twice in its own processes, first with empty compile caches and then with warm ones.
Its clock starts after imports, array allocation, and Triton's and PyTorch's one-time setup. Only
gridstride checks outputs, and it must also reject a configuration that skips part of the work.

This needs a GPU, PyTorch and Triton.

    python -m benchmarks.python_tuning
"""

import sys
import tempfile
import timeit
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
import triton

from benchmarks import peers
from benchmarks.report import print_table, verdict
from benchmarks.triton_kernels import TritonProblem, empty_kernel, make_problem
from gridstride import autotune, measure, tune

KERNEL_NAMES = ("axpy", "softmax", "layer_norm", "matmul")
_HOST_CALLS = 100
_DOUBLING = """
extern "C" __global__ void doubling(const float* x, float* out, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    out[i] = 2 * x[i];
}"""

# A timed tuning is its duration in seconds and the configuration that it selected.
TimedTuning = tuple[float, dict[str, Any]]


TOOLS: dict[str, Any] = {"gridstride": autotune, "triton": triton.autotune}


def _decorate(tool: str, problem: TritonProblem) -> Any:
    configs = []
    for values in product(*problem.knobs.values()):
        knobs = dict(zip(problem.knobs, values, strict=True))
        num_warps = knobs.pop("num_warps")
        configs.append(triton.Config(knobs, num_warps=num_warps))
    return TOOLS[tool](configs, key=[])(problem.kernel)


def _first_call(kernel: Any, problem: TritonProblem) -> dict[str, Any]:
    kernel[problem.grid](*problem.args, SKIPS=False)
    torch.cuda.synchronize()
    return {**kernel.best_config.kwargs, "num_warps": kernel.best_config.num_warps}


def _host_us(tool: str, problem: TritonProblem, config: dict[str, Any]) -> float:
    """Return the host time of a call that has been tuned, with two configurations to pick from."""
    knobs = {knob: [value] for knob, value in config.items()} | {"num_warps": [4, 8]}
    kernel = _decorate(tool, replace(problem, knobs=knobs))
    _first_call(kernel, problem)

    def launch() -> None:
        kernel[problem.grid](*problem.args, SKIPS=False)

    seconds = timeit.repeat(launch, torch.cuda.synchronize, number=_HOST_CALLS, repeat=9)
    return min(seconds) / _HOST_CALLS * 1e6


def _tune_cold_then_warm(tool: str, name: str) -> tuple[TimedTuning, TimedTuning]:
    """Tune a kernel in two successive processes that share initially empty compile caches."""
    with tempfile.TemporaryDirectory() as cache_folder:
        cold = peers.tune_in_subprocess("benchmarks.python_tuning", [tool, name], cache_folder)
        warm = peers.tune_in_subprocess("benchmarks.python_tuning", [tool, name], cache_folder)
    return cold, warm


def _latency_us(problem: TritonProblem, config: dict[str, Any]) -> float:
    launch = partial(problem.kernel[problem.grid], SKIPS=False, **config)
    return measure(launch, *problem.args).latency_us


def _rejects_skipped_work(problem: TritonProblem, config: dict[str, Any]) -> bool:
    """Return whether `tune` accepts the configuration, and rejects it when SKIPS is on."""
    knobs = {knob: [value] for knob, value in config.items()}
    knobs["SKIPS"] = [True, False]
    launch = problem.kernel[problem.grid]
    table = tune(launch, problem.args, knobs, reference=problem.reference).table()
    return bool(list(table.status) == ["ok", "wrong"] and table.SKIPS[1])


def _compare_tools(name: str) -> dict[str, str]:
    """Tune one kernel with both tools, and return its row of the table."""
    (cold, config), (warm, _) = _tune_cold_then_warm("gridstride", name)
    (triton_cold, triton_config), (triton_warm, _) = _tune_cold_then_warm("triton", name)
    problem = make_problem(name)
    latency_us = _latency_us(problem, config)
    triton_us = _latency_us(problem, triton_config)
    host_us, triton_host_us = (_host_us(tool, problem, config) for tool in TOOLS)
    row = {
        "kernel": name,
        "empty caches, s (target 4× as fast)": (
            f"{cold:.2f} / {triton_cold:.2f}: {verdict(triton_cold >= 4 * cold)}"
        ),
        "warm caches, s (target 10× as fast)": (
            f"{warm:.2f} / {triton_warm:.2f}: {verdict(triton_warm >= 10 * warm)}"
        ),
        "tuned latency, µs (within 2%)": (
            f"{latency_us:.2f} / {triton_us:.2f}: {verdict(latency_us <= 1.02 * triton_us)}"
        ),
        "host time, µs (no more)": (
            f"{host_us:.1f} / {triton_host_us:.1f}: {verdict(host_us <= triton_host_us)}"
        ),
        "injected bug": "caught" if _rejects_skipped_work(problem, config) else "**not caught**",
    }
    print(*row.values(), sep=" | ", file=sys.stderr)
    return row


def _check_raw_kernel() -> None:
    """Tune a CuPy RawKernel, and assert that exactly the configurations that skip work fail."""
    import cupy

    kernel = cupy.RawKernel(_DOUBLING, "doubling")
    x = cupy.arange(2**24, dtype=np.float32)

    def doubling(x: Any, out: Any, blocks: int, skips: bool) -> None:
        length = x.size // 2 if skips else x.size
        kernel((blocks,), (256,), (x, out, np.int32(length)))

    knobs: dict[str, Any] = {"blocks": [2**k for k in range(6, 17)], "skips": [True, False]}
    result = tune(doubling, (x, 2 * x), knobs)
    print(result)
    assert all((row.status == "wrong") == row.skips for row in result.table().itertuples())


def _time_one_tool(tool: str, name: str) -> None:
    """Do the one-time setup, then time one tool. This runs in the subprocess."""
    problem = make_problem(name)
    kernel = _decorate(tool, problem)
    if tool == "gridstride":
        kernel.forget()  # With a saved pick, the second process would not tune at all.
    __import__("gridstride.kernels.runtime.gpu.device")
    __import__("gridstride.explore.api.autotuning.measuring")
    empty_kernel[1,](problem.args[0])
    problem.reference(*problem.args)
    torch.cuda.synchronize()
    peers.time_and_print(lambda: _first_call(kernel, problem))


if __name__ == "__main__":
    if sys.argv[1:]:
        _time_one_tool(sys.argv[1], sys.argv[2])
    else:
        _check_raw_kernel()
        print_table("gridstride / triton.autotune", [_compare_tools(name) for name in KERNEL_NAMES])
