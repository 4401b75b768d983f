"""Check that following each kind of finding's advice makes a kernel faster on a real GPU.

examples/findings/ has a slow and a fixed kernel for each kind. Both are simulated, and then they
are timed in alternation. The fixed kernel's output must match the slow one's. The saving that
was estimated from the slow kernel alone is printed beside the measured one. This needs a GPU.

    python -m benchmarks.advice
"""

from typing import get_args

from benchmarks.report import print_table, verdict
from gridstride.explore.execution.executor import WorkerExecutor
from gridstride.explore.formatting import describe_difference
from gridstride.explore.report.launch_estimate import estimate_launch
from gridstride.explore.report.version_comparison import with_earlier_version
from gridstride.explore.request.source_request import source_launch_request
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.records.launch_run import as_launch
from gridstride.explore.runs.store import Store
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads import EXAMPLES
from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.planning.specs import GpuSpec, require_gpu
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.results import FindingKind
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.simulation import simulate_description
from gridstride.kernels.targets.source.source_unit import EARLIER_VERSION
from gridstride.kernels.units import format_percent

KINDS: tuple[str, ...] = get_args(FindingKind)


def read_pair(kind: str) -> tuple[KernelDescription, KernelDescription]:
    """Return the slow and the fixed kernel for a kind of finding."""
    slow = read_description_file(EXAMPLES / "findings" / f"{kind}_slow.toml")
    fixed = read_description_file(EXAMPLES / "findings" / f"{kind}_fixed.toml")
    return slow, fixed


def simulated_problems(description: KernelDescription, gpu: GpuSpec) -> list[str]:
    """Return the kinds of a kernel's errors and findings."""
    result = simulate_description(description, gpu, SimulationOptions(sample=True)).result
    return [error.kind for error in result.errors] + [finding.kind for finding in result.findings]


def estimated_saving(
    kind: str, slow: KernelDescription, gpu: GpuSpec
) -> tuple[float, float] | None:
    """Return a kernel's estimated latency, and what fixing its finding of this kind would save."""
    result = simulate_description(slow, gpu, SimulationOptions(sample=True)).result
    estimate = estimate_launch(result, gpu, RecordingLibrary.for_store(Store.of_owner()))
    finding = next((item for item in result.findings if item.kind == kind), None)
    return (estimate.latency_us, estimate.saving_us(finding)) if estimate and finding else None


def _format_saving(latency_us: float, saving_us: float) -> str:
    return f"{saving_us:,.1f} ({format_percent(saving_us / latency_us)})"


def time_pair(
    slow: KernelDescription, fixed: KernelDescription, gpu: GpuSpec
) -> tuple[Interval, Interval]:
    """Return both latencies. Raises RuntimeError unless both kernels give the same output."""
    run = as_launch(measure(source_launch_request(with_earlier_version(fixed, slow), gpu)))
    before = run.totals[EARLIER_VERSION]
    after = run.totals[run.chosen]
    if not before.latency_us or not after.latency_us:
        raise RuntimeError(f"{fixed.kernel} was not timed. {before.reason} {after.reason}")
    return before.latency_us, after.latency_us


def _check_advice(kind: str, gpu: GpuSpec) -> dict[str, str]:
    slow, fixed = read_pair(kind)
    found_before = simulated_problems(slow, gpu)
    found_after = simulated_problems(fixed, gpu)
    before, after = time_pair(slow, fixed, gpu)
    estimated = estimated_saving(kind, slow, gpu)
    is_faster = after.high < before.low
    return {
        "finding": kind,
        "simulated before": ", ".join(found_before) or "none",
        "simulated after": ", ".join(found_after) or "none",
        "before, µs": f"{before.value:,.1f}",
        "after, µs": f"{after.value:,.1f}",
        "change": describe_difference(after, before) or "none",
        "measured saving, µs": _format_saving(before.value, before.value - after.value),
        "estimated saving, µs": _format_saving(*estimated) if estimated else "none",
        "found, gone and faster": verdict(kind in found_before and not found_after and is_faster),
    }


def main() -> None:
    gpu = require_gpu(WorkerExecutor("gpu").device.spec)
    rows = [_check_advice(kind, gpu) for kind in KINDS]
    print_table(f"Following the advice on the {gpu.name}", rows)


if __name__ == "__main__":
    main()
