"""`gridstride.tune` beside `triton.autotune` on the same 24 settings. Only ours checks outputs.

Each has a process and compile caches of its own: empty the first time, and warm the second. Its
clock starts once it is imported, its arrays are ready, and Triton and PyTorch have done what they
do once in any process.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
import triton

from benchmarks.report import print_table, verdict
from benchmarks.triton_kernels import Problem, nothing, problem
from gridstride import measure, tune

NAMES = ("axpy", "softmax", "layer_norm", "matmul")
_DOUBLING = """
extern "C" __global__ void doubling(const float* x, float* out, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    out[i] = 2 * x[i];
}"""


def _ours(p: Problem) -> dict[str, Any]:
    launch = partial(p.kernel[p.grid], SKIPS=False)
    return tune(launch, p.args, p.knobs, reference=p.reference).best or {}


def _theirs(p: Problem) -> dict[str, Any]:
    settings = [dict(zip(p.knobs, each, strict=True)) for each in product(*p.knobs.values())]
    configs = [triton.Config(each, num_warps=each.pop("num_warps")) for each in settings]
    (tuned := triton.autotune(configs, key=[])(p.kernel))[p.grid](*p.args, SKIPS=False)
    torch.cuda.synchronize()
    return {**tuned.best_config.kwargs, "num_warps": tuned.best_config.num_warps}


TOOLS = {"ours": _ours, "theirs": _theirs}


def _in_own_process(tool: str, name: str, caches: str) -> tuple[float, dict[str, Any]]:
    folders = ("GRIDSTRIDE_HOME", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "TRITON_CACHE_DIR")
    command = [sys.executable, "-m", "benchmarks.python_tuning", tool, name]
    printed = subprocess.check_output(
        command, env=os.environ | {x: f"{caches}/{x}" for x in folders}
    )
    seconds, pick = json.loads(printed.splitlines()[-1])
    return seconds, pick


def _row(name: str) -> dict[str, str]:
    runs = {}
    for tool in TOOLS:
        with tempfile.TemporaryDirectory() as caches:
            runs[tool] = [_in_own_process(tool, name, caches) for _ in range(2)]
    ((cold, pick), (warm, _)), ((their_cold, their_pick), (their_warm, _)) = runs.values()
    p = problem(name)
    ours, theirs = (
        measure(partial(p.kernel[p.grid], SKIPS=False, **each), *p.args).latency_us
        for each in (pick, their_pick)
    )
    planted = {**{knob: [value] for knob, value in pick.items()}, "SKIPS": [True, False]}
    table = tune(p.kernel[p.grid], p.args, planted, reference=p.reference).table()
    caught = list(table.status) == ["ok", "wrong"] and table.SKIPS[1]
    row = {
        "kernel": name,
        "empty caches, s": f"{cold:.2f} / {their_cold:.2f}: {verdict(their_cold >= 3 * cold)}",
        "warm caches, s": f"{warm:.2f} / {their_warm:.2f}: {verdict(their_warm >= 10 * warm)}",
        "pick, µs": f"{ours:.2f} / {theirs:.2f}: {verdict(ours <= 1.02 * theirs)}",
        "planted fault": "caught" if caught else "**passed**",
    }
    print(*row.values(), sep=" | ", file=sys.stderr)
    return row


def _raw_kernel() -> None:
    import cupy

    kernel, x = cupy.RawKernel(_DOUBLING, "doubling"), cupy.arange(2**24, dtype=np.float32)

    def doubling(x: Any, out: Any, blocks: int, skips: bool) -> None:
        kernel((blocks,), (256,), (x, out, np.int32(x.size // (1 + skips))))

    knobs: dict[str, Any] = {"blocks": [2**k for k in range(6, 17)], "skips": [True, False]}
    print(result := tune(doubling, (x, 2 * x), knobs))
    assert all((row.status == "wrong") == row.skips for row in result.table().itertuples())


if __name__ == "__main__":
    if sys.argv[1:]:
        asked = problem(sys.argv[2])
        __import__("gridstride.kernels.runtime.gpu.device")
        nothing[1,](asked.args[0])
        asked.reference(*asked.args)
        torch.cuda.synchronize()
        started = time.perf_counter()
        picked = TOOLS[sys.argv[1]](asked)
        print(json.dumps([time.perf_counter() - started, picked]))
    else:
        _raw_kernel()
        print_table("gridstride / triton.autotune", list(map(_row, NAMES)))
