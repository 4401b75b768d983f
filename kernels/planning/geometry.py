"""A launch's dimensions and resources, and the checks for which CUDA limits it violates."""

import math
from dataclasses import dataclass, field

from gridstride.kernels.planning.occupancy import (
    MAX_THREAD_REGISTERS,
    Resources,
    block_registers,
    max_block_threads,
    occupancy,
    shared_fits,
    shared_limit,
)
from gridstride.kernels.planning.specs import PORTABLE_CLUSTER_BLOCKS, Dim3, GpuSpec


@dataclass(frozen=True)
class LaunchGeometry:
    """A launch as the driver sees it: its grid, block, resources and launch attributes.

    `non_portable` says that the kernel allows non-portable cluster sizes.
    """

    grid: Dim3
    block: Dim3
    resources: Resources = field(default_factory=Resources)
    cluster: Dim3 | None = field(default=None, kw_only=True)
    non_portable: bool = field(default=False, kw_only=True)
    cooperative: bool = field(default=False, kw_only=True)

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def block_threads(self) -> int:
        return math.prod(self.block)


def linear_index(index: Dim3, sizes: Dim3) -> int:
    """Convert a block's or a thread's (x, y, z) index to its number, with x varying fastest."""
    x, y, z = index
    return x + sizes[0] * (y + sizes[1] * z)


def xyz_index(number: int, sizes: Dim3) -> Dim3:
    """Convert a block's or a thread's number to its (x, y, z) index. This undoes `linear_index`."""
    return number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])


def violation_causes(gpu: GpuSpec, launch: LaunchGeometry) -> dict[str, str]:
    """Map the name of each limit that a launch violates to a sentence that explains why.

    The result is empty if the launch is legal.
    """
    causes = _axis_causes("grid", launch.grid, gpu.max_grid)
    causes |= _axis_causes("block", launch.block, gpu.max_block)
    threads = launch.block_threads
    if threads > gpu.max_threads:
        causes["block.threads"] = (
            f"The block has {threads:,} threads but every CUDA GPU stops at {gpu.max_threads:,}."
        )
    bounds = launch.resources.launch_bounds
    if 0 < bounds < threads:
        causes["launch_bounds"] = (
            f"The block has {threads:,} threads but the kernel's `__launch_bounds__` allow at most "
            f"{bounds:,}."
        )
    if cause := _register_cause(gpu, threads, launch.resources.registers):
        causes["registers"] = cause
    if not shared_fits(gpu, launch.resources):
        causes["shared"] = _shared_memory_cause(gpu, launch.resources)
    causes |= _cluster_causes(gpu, launch)
    if launch.cooperative:
        resident = resident_blocks(gpu, launch)
        if 0 < resident < launch.blocks:
            causes["cooperative"] = (
                f"In a cooperative launch, all {launch.blocks:,} blocks must be resident on the "
                f"GPU at once, but only {resident:,} fit ({resident // gpu.sms} on each of "
                f"{gpu.sms} SMs)."
            )
    return causes


def _axis_causes(name: str, sizes: Dim3, limits: Dim3) -> dict[str, str]:
    """Explain each axis of the grid or the block that is zero or over its limit."""
    causes = {}
    for axis, size, limit in zip("xyz", sizes, limits, strict=True):
        label = f"{name}.{axis}"
        if size == 0:
            causes[label] = f"{label} is 0 but every axis of a {name} must be at least 1."
        elif not 0 < size <= limit:
            causes[label] = f"{label} is {size:,} but every CUDA GPU stops at {limit:,}."
    return causes


def resident_blocks(gpu: GpuSpec, launch: LaunchGeometry) -> int:
    """Return how many of the launch's blocks the whole GPU can run at once."""
    return gpu.sms * occupancy(gpu, launch.block_threads, launch.resources).blocks_per_sm


def largest_cluster(gpu: GpuSpec, non_portable: bool) -> int:
    """Return the most blocks allowed in a cluster, with or without non-portable sizes."""
    if non_portable:
        return gpu.max_cluster_blocks
    return min(gpu.max_cluster_blocks, PORTABLE_CLUSTER_BLOCKS)


def _cluster_causes(gpu: GpuSpec, launch: LaunchGeometry) -> dict[str, str]:
    """Explain an invalid cluster size, and a grid that does not divide into whole clusters."""
    if not launch.cluster:
        return {}
    causes = {}
    size = math.prod(launch.cluster)
    limit = largest_cluster(gpu, launch.non_portable)
    if not 0 < size <= limit:
        rule = f"the limit is {limit}"
        if not size:
            rule = "every axis of a cluster must be at least 1"
        elif limit == 1:
            rule = (
                f"the {gpu.name} does not support clusters, which need compute capability 9.0 or "
                "later"
            )
        elif gpu.max_cluster_blocks == PORTABLE_CLUSTER_BLOCKS:
            rule += f" on the {gpu.name}, even if the kernel opts in to non-portable cluster sizes"
        elif not launch.non_portable:
            rule += (
                f" (or {gpu.max_cluster_blocks} if the kernel opts in to non-portable cluster "
                "sizes)"
            )
        causes["cluster.size"] = f"The cluster has {size:,} blocks but {rule}."
    for axis, blocks, cluster_blocks in zip("xyz", launch.grid, launch.cluster, strict=True):
        if cluster_blocks and blocks % cluster_blocks:
            causes["cluster.grid"] = (
                f"grid.{axis} is {blocks:,}, but it must be a multiple of the cluster's {axis} "
                f"size, which is {cluster_blocks:,}."
            )
            break
    return causes


def _register_cause(gpu: GpuSpec, threads: int, registers: int) -> str:
    """Explain why a block needs too many registers, or return "" if they fit."""
    if registers > MAX_THREAD_REGISTERS:
        return f"A thread can have at most {MAX_THREAD_REGISTERS} registers, not {registers:,}."
    # If the block has too many threads, report registers only if the largest legal block fails too.
    if min(threads, gpu.max_threads) <= max_block_threads(gpu, Resources(registers)):
        return ""
    return (
        f"{threads:,} threads at {registers} registers per thread need "
        f"{block_registers(registers, threads):,} registers, but a block can have only "
        f"{gpu.registers_per_block:,}. The total includes rounding: the GPU allocates registers to "
        "each warp in multiples of 256, and counts warps in multiples of 4."
    )


def _shared_memory_cause(gpu: GpuSpec, resources: Resources) -> str:
    """Explain which shared memory limit is exceeded, for resources that are known not to fit."""
    if resources.shared > gpu.shared_opt_in:
        return (
            f"The block asks for {resources.shared:,} bytes of shared memory but the {gpu.name} "
            f"allows only {gpu.shared_opt_in:,}, even if the kernel opts in to the higher limit."
        )
    if resources.static_shared > gpu.shared_default:
        return (
            f"Static shared memory is {resources.static_shared:,} bytes but the limit is "
            f"{gpu.shared_default:,}. Only dynamic shared memory can go above that limit."
        )
    allowed = resources.max_dynamic_shared
    if allowed is not None:
        if resources.dynamic_shared > allowed:
            return (
                f"The launch asks for {resources.dynamic_shared:,} bytes of dynamic shared memory "
                f"but the kernel's `MaxDynamicSharedMemorySize` is set to {allowed:,}."
            )
        return (
            "`cudaFuncSetAttribute` fails, because it sets `MaxDynamicSharedMemorySize` to "
            f"{allowed:,} bytes and the {gpu.name} allows this kernel only "
            f"{gpu.shared_opt_in - resources.static_shared:,}."
        )
    return (
        f"Static and dynamic shared memory total {resources.shared:,} bytes but the limit is "
        f"{shared_limit(gpu, resources):,} unless the kernel opts in to a higher limit."
    )


@dataclass(frozen=True)
class Probe(LaunchGeometry):
    """A launch to check or to try with a test kernel, including how the kernel accesses memory."""

    elements: int = 0  # The kernel indexes this many elements. It is 0 if unknown.
    load_bytes: int = 4
    alignment: int = 256  # This is the alignment in bytes of the address that the kernel loads.

    @property
    def misaligned(self) -> bool:
        return self.alignment < self.load_bytes


@dataclass(frozen=True)
class ProbeResult:
    """What happened when a `Probe` was launched on a real GPU."""

    # This is the status from cuLaunchKernel, or the compiler's error.
    launch: str
    # This is the status when the kernel ended. It is None if it was rejected or not waited for.
    finish: str | None = None
    # The compiled test kernel really uses this many registers per thread.
    registers: int = 0
    blocks_per_sm: int | None = None
    # This many blocks had a thread whose 32-bit index overflowed.
    wrapped_blocks: int | None = None
