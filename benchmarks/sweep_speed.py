"""Time one 60-point sweep in gridstride, in Kernel Tuner and in a loop over Triton's `do_bench`.

Each tool runs in its own processes, first with empty compile caches and then with warm ones. Its
clock starts after it has been imported and its buffers are ready. Only gridstride checks each
point's output. Kernel Tuner does not flush the L2 cache, so gridstride is timed both with and
without the flush. This needs a GPU, PyTorch, Triton and `kernel_tuner`.

    python -m benchmarks.sweep_speed
"""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import median
from typing import Any, NamedTuple

from benchmarks import peers
from benchmarks.report import print_table, verdict
from gridstride.explore.execution.executor import WorkerExecutor
from gridstride.explore.execution.worker.messages import Batch, BatchReply
from gridstride.explore.execution.worker.queue import QUEUES
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.sweep_run import as_sweep
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.sources import inline_headers
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.targets.op.prepared import PreparedOp
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.workload import Workload

WORKLOAD = Workload("cat", ((2**24,), *[(1024,)] * 15))
COMMAND = "tune cat --distribution giants --preset after"
BLOCK_SIZES = [64, 128, 256, 512, 1024]
CAPS_PER_SM = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]

# A configuration is a block size and a grid cap in blocks per SM.
BlockAndCap = tuple[int, int]


class ToolTiming(NamedTuple):
    """How long one tool's sweep took, and which configuration it selected from empty caches."""

    cold_seconds: float
    warm_seconds: float
    block: int
    cap: int


def _choice(block: int, cap: int) -> KernelChoice:
    return KernelChoice("after", knobs={"block": block, "grid_cap": f"{cap}/sm"})


def _plan(block: int, cap: int, gpu: GpuSpec) -> Plan:
    return built_in_op("cat").plan(WORKLOAD.calls[0], _choice(block, cap), gpu)


def _prepare_gridstride(flushes_l2: bool) -> Callable[[], BlockAndCap]:
    """Do gridstride's untimed setup, and return a function that runs the sweep."""
    # An empty batch makes the worker allocate the buffers.
    empty_batch = Batch(target=OpTarget(WORKLOAD), candidates=[], sampling=SamplingOptions())
    QUEUES["gpu"].ask(empty_batch, BatchReply, threading.Event())
    request = Request(
        mix=Mix.of(WORKLOAD),
        choice=KernelChoice("after"),
        device="gpu",
        axes={"block": [*BLOCK_SIZES], "grid_cap": [f"{cap}/sm" for cap in CAPS_PER_SM]},
        goal="sweep",
        sampling=SamplingOptions(cold=flushes_l2),
    )
    # This imports the ops, which the other tools also do while making their buffers.
    _ = WORKLOAD.calls

    def sweep() -> BlockAndCap:
        run = as_sweep(measure(request))
        assert [point.status for point in run.points] == ["ok"] * 60
        best = run.points[run.ranking.winners[()]].values
        return int(best["block"]), int(str(best["grid_cap"]).removesuffix("/sm"))

    return sweep


def _prepare_kernel_tuner() -> Callable[[], BlockAndCap]:
    """Do Kernel Tuner's untimed setup, and return a function that runs the sweep."""
    from cupy.cuda.function import CPointer

    from gridstride.kernels.runtime.gpu.device import GpuDevice

    kernel_tuner = peers.import_kernel_tuner()
    gpu = GpuDevice()
    tensors = PreparedOp(WORKLOAD.calls[0], gpu)
    plan = _plan(128, 32, gpu.spec)
    input_table: Any
    input_table, *other_arguments = plan.kernel.arguments(
        plan.call, plan, plan.launches[0], tensors.addresses
    )

    def grid_for(knobs: dict[str, int]) -> tuple[int, ...]:
        return _plan(knobs["block_size_x"], knobs["cap_per_sm"], gpu.spec).launches[0].grid[:2]

    def sweep() -> BlockAndCap:
        results, _ = kernel_tuner.tune_kernel(
            plan.entry,
            inline_headers(plan.kernel.source),
            grid_for,
            # Kernel Tuner would upload an array, but the kernel takes this table by value.
            [CPointer(input_table.ctypes.data), *other_arguments],
            {"block_size_x": BLOCK_SIZES, "cap_per_sm": CAPS_PER_SM},
            grid_div_x=[],
            grid_div_y=[],
            lang="CUPY",
            compiler_options=["-std=c++17"],
            quiet=True,
        )
        assert gpu.arrays.array_equal(tensors.output.values, tensors.output.reference)
        best = min(results, key=lambda result: result["time"])
        return best["block_size_x"], best["cap_per_sm"]

    # This compiles the comparison kernel before the clock starts.
    gpu.arrays.array_equal(tensors.output.values, tensors.output.reference)
    return sweep


def _prepare_do_bench() -> Callable[[], BlockAndCap]:
    """Do the untimed setup for the `do_bench` loop, and return a function that runs the sweep."""
    from triton.testing import do_bench

    from gridstride.kernels.runtime.gpu.device import GpuDevice

    gpu = GpuDevice()
    tensors = PreparedOp(WORKLOAD.calls[0], gpu)
    do_bench(lambda: None)  # This makes PyTorch initialize the GPU.

    def latency_ms(config: BlockAndCap) -> float:
        runnable = tensors.bind(_plan(*config, gpu.spec))
        return float(do_bench(runnable.enqueue, return_mode="median"))

    return lambda: min(product(BLOCK_SIZES, CAPS_PER_SM), key=latency_ms)


TOOLS: dict[str, Callable[[], Callable[[], BlockAndCap]]] = {
    "gridstride": partial(_prepare_gridstride, flushes_l2=True),
    "gridstride with `--warm`": partial(_prepare_gridstride, flushes_l2=False),
    "Kernel Tuner": _prepare_kernel_tuner,
    "`do_bench` loop": _prepare_do_bench,
}


def _time_tool(tool: str) -> ToolTiming:
    """Run a tool's sweep once from empty caches, then take the median of its warm runs."""
    # The loop takes seconds whether or not the caches are warm, so one warm run is enough.
    warm_runs = 1 if tool == "`do_bench` loop" else 3
    with tempfile.TemporaryDirectory() as cache_folder:

        def run_sweep() -> tuple[float, BlockAndCap]:
            return peers.tune_in_subprocess("benchmarks.sweep_speed", [tool], cache_folder)

        cold_seconds, (block, cap) = run_sweep()
        warm_seconds = median(run_sweep()[0] for _ in range(warm_runs))
    return ToolTiming(cold_seconds, warm_seconds, block, cap)


def _whole_command_seconds() -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "gridstride", *COMMAND.split()]
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - started


def _target_rows(timings: dict[str, ToolTiming]) -> list[dict[str, str]]:
    flushed, unflushed, peer, _ = timings.values()
    speed_ups = [
        ("empty caches", peer.cold_seconds / flushed.cold_seconds, 20),
        ("empty caches, `--warm`", peer.cold_seconds / unflushed.cold_seconds, 20),
        ("warm caches", peer.warm_seconds / flushed.warm_seconds, 1),
        ("warm caches, `--warm`", peer.warm_seconds / unflushed.warm_seconds, 2),
    ]
    return [
        {"case": case, "speed-up": f"{ratio:.2f}", "target": f"{goal}×: {verdict(ratio >= goal)}"}
        for case, ratio, goal in speed_ups
    ]


def main() -> None:
    timings = {tool: _time_tool(tool) for tool in TOOLS}
    executor = WorkerExecutor("gpu")
    batch = Batch(
        target=OpTarget(WORKLOAD),
        candidates=[_choice(timing.block, timing.cap) for timing in timings.values()],
        sampling=SamplingOptions(seconds=2, precision=0.001, floor_us=0.02),
    )
    points = executor.time(batch).points
    rows = [
        {
            "tool": tool,
            "empty compile caches, s": f"{timing.cold_seconds:.2f}",
            "warm compile caches, s": f"{timing.warm_seconds:.3f}",
            "selected configuration": f"block {timing.block}, cap {timing.cap}/sm",
            "its latency when retimed, µs": f"{point.latency_us.value:.2f}"
            if point.latency_us
            else "",
        }
        for (tool, timing), point in zip(timings.items(), points, strict=True)
    ]
    print(executor.device.spec.name, executor.device.versions)
    print_table("A 60-point sweep", rows)
    print_table("Speed-ups over Kernel Tuner", _target_rows(timings))

    QUEUES["gpu"].close()
    _whole_command_seconds()  # The first run fills the caches.
    seconds = median(_whole_command_seconds() for _ in range(3))
    print(f"`gridstride {COMMAND}` took {seconds:.2f} s (target 1.5 s: {verdict(seconds <= 1.5)}).")


if __name__ == "__main__":
    if sys.argv[1:]:
        prepared_sweep = TOOLS[sys.argv[1]]()
        peers.time_and_print(prepared_sweep)
    else:
        main()
