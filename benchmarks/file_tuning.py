"""Compare how fast gridstride and Kernel Tuner tune three example CUDA files from empty caches.

Each tool runs in its own process. Its clock starts after it has been imported and has opened the
GPU. Only gridstride checks the kernels' output. This needs a GPU and `kernel_tuner`.

    python -m benchmarks.file_tuning
"""

import math
import re
import sys
import tempfile
from typing import Any

from benchmarks import peers
from benchmarks.report import print_table, verdict
from gridstride.explore.execution.executor import WorkerExecutor
from gridstride.explore.execution.worker.messages import Batch
from gridstride.explore.execution.worker.starting import start_early
from gridstride.explore.request.axes import iter_configs
from gridstride.explore.request.request import Request
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads import EXAMPLES
from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.planning.specs import GpuSpec, require_gpu
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.targets.source.arrays import initial_bytes
from gridstride.kernels.targets.source.source_unit import source_for_plan

EXAMPLE_NAMES = ("partial_sums", "matmul", "layer_norm")


def _tune_with_gridstride(request: Request, gpu: GpuSpec) -> dict[str, Any]:
    best = recommend(measure(request))
    return best.point.knobs if best else {}


def _inline_template_arguments(kernel_name: str, code: str) -> str:
    """Replace a `template <...>` line with constants, taking their values from `kernel<1, 2>`."""
    declaration = re.search(r"template <(.*)>", code)
    if not declaration:
        return code
    parameters = declaration[1].split(", ")
    values = kernel_name.partition("<")[2].rstrip(">").split(", ")
    constants = "".join(
        f"constexpr {parameter} = {value};"
        for parameter, value in zip(parameters, values, strict=True)
    )
    return re.sub(r"template <.*>", constants, code)


def _tune_with_kernel_tuner(request: Request, gpu: GpuSpec) -> dict[str, Any]:
    """Tune the request's configurations with Kernel Tuner, and return the fastest one's knobs.

    Kernel Tuner sees one knob, `setting`, which is an index into the allowed configurations. The
    source, grid and block size are looked up from that index.
    """
    description = request.target.require_description()
    configs = [config for config in iter_configs(request.axes) if request.allows(config)]
    plans = [request.plan_at(config, gpu) for config in configs]
    values_by_plan = [description.evaluate_names(plan.knobs) for plan in plans]
    arguments: list[Any] = []
    for argument in description.arguments:
        if argument.value is not None:
            arguments.append(argument.evaluate_scalar(argument.value, values_by_plan[0]))
        else:
            # All configurations share one array, so it has the largest length that any needs.
            length = max(map(argument.elements, values_by_plan))
            arguments.append(initial_bytes(argument, length, description).view(argument.dtype))

    def generate_source(knobs: dict[str, int]) -> str:
        source = source_for_plan(plans[knobs["setting"]])
        return _inline_template_arguments(source.kernel, source.text)

    block_sizes = [plan.block_threads for plan in plans]
    results, _ = peers.import_kernel_tuner().tune_kernel(
        description.kernel.partition("<")[0],
        generate_source,
        lambda knobs: plans[knobs["setting"]].launches[0].grid,
        arguments,
        {"setting": list(range(len(plans))), "block_size_x": sorted(set(block_sizes))},
        restrictions=[f"block_size_x == {block_sizes}[setting]"],
        grid_div_x=[],
        grid_div_y=[],
        lang="CUPY",
        quiet=True,
    )
    fastest = min(results, key=lambda result: result["time"])
    return dict(plans[fastest["setting"]].knobs)


TOOLS = {"gridstride": _tune_with_gridstride, "kernel_tuner": _tune_with_kernel_tuner}


def _load_example(name: str) -> tuple[Request, GpuSpec]:
    """Return the tuning request for an example file, and the local GPU's specification."""
    gpu = require_gpu(WorkerExecutor("gpu").device.spec)
    return source_tuning_request(read_description_file(EXAMPLES / f"{name}.toml"), gpu), gpu


def _tune_from_empty_caches(tool: str, name: str) -> tuple[float, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as cache_folder:
        return peers.tune_in_subprocess("benchmarks.file_tuning", [tool, name], cache_folder)


def _compare_tools(name: str) -> dict[str, str]:
    """Tune an example with both tools, time their two results together, and return a table row."""
    request, _ = _load_example(name)
    seconds, config = _tune_from_empty_caches("gridstride", name)
    peer_seconds, peer_config = _tune_from_empty_caches("kernel_tuner", name)
    batch = Batch(
        target=request.target,
        candidates=[request.choice_at(config), request.choice_at(peer_config)],
        sampling=SamplingOptions(seconds=2),
    )
    latency_us, peer_latency_us = (
        point.latency_us.value if point.latency_us else math.inf
        for point in WorkerExecutor("gpu").time(batch).points
    )
    return {
        "kernel": name,
        "tuning time, s": f"{seconds:.2f} / {peer_seconds:.2f}",
        "tuned latency, µs": f"{latency_us:,.1f} / {peer_latency_us:,.1f}",
        "4× as fast, latency within 2%": verdict(
            peer_seconds >= 4 * seconds and latency_us <= 1.02 * peer_latency_us
        ),
    }


def _time_one_tool(tool: str, name: str) -> None:
    """Prepare and time one tool. This runs in the subprocess."""
    # Start the worker early so that it opens the GPU, as it does for the `tune` command.
    start_early(["tune"])
    request, gpu = _load_example(name)
    if tool == "kernel_tuner":
        __import__("kernel_tuner")
        __import__("cupy").cuda.runtime.deviceSynchronize()
    peers.time_and_print(lambda: TOOLS[tool](request, gpu))


if __name__ == "__main__":
    if sys.argv[1:]:
        _time_one_tool(sys.argv[1], sys.argv[2])
    else:
        print_table("gridstride / Kernel Tuner", [_compare_tools(name) for name in EXAMPLE_NAMES])
