"""Measure how tuning and compiling scale to large inputs. This needs no GPU.

python -m benchmarks.large_inputs
"""

import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from statistics import median

import numpy as np

import gridstride
from benchmarks.report import print_table, verdict
from gridstride.explore.api.autotuning.unwrapping import GivenKnobs
from gridstride.kernels.runtime.nvcc import find_nvcc

CONFIG_COUNTS = (100, 1_000, 10_000)
LINEAR_RATIO = 1.5  # The cost of a configuration may grow by this much from the smallest search.
TEMPLATE_COUNT = 100
COMPILE_TARGET_SECONDS = 5
TEMPLATE = """
template <typename T, int BLOCK>
__global__ void __launch_bounds__(BLOCK) sum_{number}(const T* x, T* out, int n) {{
  __shared__ T sums[BLOCK];
  T sum = 0;
  for (int i = blockIdx.x * BLOCK + threadIdx.x; i < n; i += gridDim.x * BLOCK)
    sum += x[i] * {number};
  sums[threadIdx.x] = sum;
  __syncthreads();
  out[blockIdx.x * BLOCK + threadIdx.x]{member} = sums[BLOCK - 1 - threadIdx.x];
}}
"""
HOST_CODE = "#include <vector>\nint main() { return std::vector<int>().size(); }\n"
SMALL_SEARCHES = """
import time, numpy as np, gridstride
x = np.linspace(0, 1, 1000, dtype=np.float32)
for _ in range(2):
    started = time.process_time()
    gridstride.tune(lambda x, knob: 2 * x, (x,), {"knob": range(8)})
    print(time.process_time() - started)
"""


def double(x: np.ndarray, out: np.ndarray, **knobs: int) -> None:
    """Ignore the knobs, so that no configuration is dropped early for being slow."""
    np.multiply(x, 2, out=out)


def tuning_cpu_seconds(knobs: GivenKnobs) -> float:
    x = np.linspace(0, 1, 1000, dtype=np.float32)
    started = time.process_time()
    gridstride.tune(double, (x, np.zeros_like(x)), knobs, resume=False)
    return time.process_time() - started


def tuning_row(name: str, searches: list[GivenKnobs]) -> dict[str, str]:
    """Time a search of each size in `CONFIG_COUNTS`."""
    seconds = dict(zip(CONFIG_COUNTS, map(tuning_cpu_seconds, searches), strict=True))
    per_config = [total / count for count, total in seconds.items()]
    return {
        "knobs": name,
        **{f"{count:,}": f"{total:.2f}" for count, total in seconds.items()},
        "linear": verdict(max(per_config) <= LINEAR_RATIO * per_config[0]),
    }


def tuning_rows() -> list[dict[str, str]]:
    tuning_cpu_seconds({"a": [0, 1]})  # The first call also imports the tuner.
    return [
        tuning_row(
            "a dict", [{"a": range(count // 10), "b": range(10)} for count in CONFIG_COUNTS]
        ),
        tuning_row("a list", [[{"a": a} for a in range(count)] for count in CONFIG_COUNTS]),
    ]


def small_search_row() -> dict[str, str]:
    """Return the median CPU time of the first and the second search in a new process."""
    command = [sys.executable, "-c", SMALL_SEARCHES]
    outputs = [subprocess.check_output(command, text=True).split() for _ in range(5)]
    first, second = (median(map(float, column)) for column in zip(*outputs, strict=True))
    return {"first call, with imports": f"{first:.2f}", "second call": f"{second:.3f}"}


def compile_row(name: str, has_failures: bool = False, host_code: str = "") -> dict[str, str]:
    """Time `gridstride compile` on a file that is not in the compile cache."""
    templates = (
        TEMPLATE.format(number=number, member=".x" if has_failures and number % 4 == 0 else "")
        for number in range(TEMPLATE_COUNT)
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "templates.cu")
        file.write_text(f"// {uuid.uuid4()}\n{host_code}{''.join(templates)}", "utf-8")
        command = [sys.executable, "-m", "gridstride", "compile", str(file), "--gpu", "h100"]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - started
    return {
        "file": name,
        "seconds": f"{seconds:.1f}",
        f"under {COMPILE_TARGET_SECONDS} s": verdict(seconds < COMPILE_TARGET_SECONDS),
    }


def compile_rows() -> list[dict[str, str]]:
    rows = [
        compile_row("only templates"),
        compile_row("a quarter of them fail with the guessed arguments", has_failures=True),
    ]
    if find_nvcc():
        rows.append(compile_row("with host code, which needs nvcc", host_code=HOST_CODE))
    return rows


def main() -> None:
    print_table(f"Compiling {TEMPLATE_COUNT} templates that are never used", compile_rows())
    print_table("CPU seconds to tune 8 configurations", [small_search_row()])
    print_table("CPU seconds to tune, by the number of configurations", tuning_rows())


if __name__ == "__main__":
    main()
