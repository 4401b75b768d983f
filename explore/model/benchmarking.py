"""Measure benchmark kernels on a GPU, and pair each latency with the simulator's counts."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from gridstride.explore.execution.executor import Executor
from gridstride.explore.execution.worker.messages import Batch
from gridstride.explore.model.microbenchmarks import BenchmarkKernel
from gridstride.explore.model.simulation_fitting import MeasuredKernel
from gridstride.explore.model.simulation_pool import count_in_subprocess
from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GpuSpec, require_gpu
from gridstride.kernels.runtime.cpu.detection import cpu_spec
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.targets.source.target import SourceTarget

CALIBRATION_SAMPLING = SamplingOptions(seconds=0.05, floor_us=0.05)


def measure_kernel(executor: Executor, kernel: BenchmarkKernel) -> list[float]:
    """Return each configuration's latency. Raises InputError unless they all run correctly."""
    batch = Batch(
        target=SourceTarget(kernel.description).for_device(require_gpu(executor.device.spec)),
        candidates=[KernelChoice(knobs=knobs) for knobs in kernel.configs],
        sampling=CALIBRATION_SAMPLING,
        with_copy=False,
    )
    try:
        points = executor.time(batch).points
    except DeviceError as error:
        raise InputError(str(error)) from None
    for point in points:
        if not point.latency_us:
            raise InputError(point.reason)
    return [point.latency_us.value for point in points if point.latency_us]


def with_demands(
    kernels: Sequence[BenchmarkKernel],
    latencies_us: Mapping[str, Sequence[float]],
    gpu: GpuSpec,
    on_counted: Callable[[float], None] = lambda share: None,
) -> list[MeasuredKernel]:
    """Simulate the kernels that have latencies, on all cores. Any that fails is left out.

    `on_counted` is given the share of the kernels that are done.
    """

    def count(kernel: BenchmarkKernel) -> MeasuredKernel | None:
        target = SourceTarget(kernel.description).for_device(gpu)
        counts = [count_in_subprocess(target, gpu, knobs) for knobs in kernel.configs]
        demands = [item for item in counts if isinstance(item, SimulatedDemands)]
        if len(demands) < len(counts):
            return None
        return MeasuredKernel(kernel.name, demands, latencies_us[kernel.name])

    measured = [kernel for kernel in kernels if kernel.name in latencies_us]
    results = []
    threads = ThreadPoolExecutor(cpu_spec().cores)
    try:
        for result in threads.map(count, measured):
            results.append(result)
            on_counted(len(results) / len(measured))
    finally:
        threads.shutdown(cancel_futures=True)
    return [result for result in results if result]
