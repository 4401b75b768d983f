"""Suggesting fixes for an illegal launch: equivalent legal launches, or changes to the kernel.

A fix is built in stages, one for each kind of limit. Each `_fix_...` stage takes a partial fix and
yields it unchanged if that limit is met, or else yields each way to extend it with a step.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import mul

from gridstride.kernels.planning.geometry import (
    LaunchGeometry,
    largest_cluster,
    resident_blocks,
    violation_causes,
)
from gridstride.kernels.planning.occupancy import (
    MAX_THREAD_REGISTERS,
    Resources,
    max_block_threads,
    max_registers_for_blocks,
    shared_fits,
)
from gridstride.kernels.planning.specs import WARP_SIZE, Dim3, GpuSpec
from gridstride.kernels.units import ceil_div, count_noun, format_dimensions, round_up

_MAX_SPLIT_LAUNCHES = 1_000
_MAX_FIXES = 3
_NEEDS_BOUNDS_CHECK = "(with a bounds check in the kernel)"


@dataclass(frozen=True)
class Violation:
    """A limit that a launch violates, with sentences that give the cause and the fix."""

    limit: str
    cause: str
    fix: str  # This fixes the whole launch, so all of a launch's violations share it.

    @property
    def message(self) -> str:
        return f"{self.cause} {self.fix}"


@dataclass(frozen=True)
class Fix:
    """Instructions for the user, and the launches that result from following them."""

    steps: tuple[str, ...]
    launches: tuple[LaunchGeometry, ...]

    @property
    def instructions(self) -> str:
        """All the steps as one phrase, with no capital letter or final period."""
        return ", and ".join(self.steps)

    def with_step(self, step: str, *launches: LaunchGeometry) -> "Fix":
        """Return this fix with one more instruction, and with the launches that it leads to."""
        return Fix((*self.steps, step), launches)


def find_violations(gpu: GpuSpec, launch: LaunchGeometry) -> list[Violation]:
    """List the limits that a launch violates, each with its cause and the launch's fix."""
    causes = violation_causes(gpu, launch)
    if not causes:
        return []
    if options := suggest_fixes(gpu, launch):
        has_several_steps = any(len(fix.steps) > 1 for fix in options)
        separator = "; or " if has_several_steps else ", or "
        advice = separator.join(fix.instructions for fix in options)
    else:
        advice = "; ".join(_kernel_changes(gpu, launch))
    advice = advice or "use a smaller grid, with a grid-stride loop"
    sentence = f"{advice[0].upper()}{advice[1:]}."
    return [Violation(limit, cause, sentence) for limit, cause in causes.items()]


def explain_violations(all_violations: Sequence[Violation]) -> str:
    """Join violations into one message: all the causes, and then each distinct fix."""
    causes = [violation.cause for violation in all_violations]
    distinct_fixes = dict.fromkeys(violation.fix for violation in all_violations)
    return " ".join([*causes, *distinct_fixes])


def suggest_fixes(gpu: GpuSpec, launch: LaunchGeometry) -> list[Fix]:
    """Return up to three ways to make an illegal launch legal, with the fewest steps first.

    Each fix satisfies every limit. It covers all the requested threads, or else says to add a
    grid-stride loop. The list is empty if the launch is legal or cannot be fixed in this way.
    """
    if not violation_causes(gpu, launch) or 0 in (*launch.grid, *launch.block):
        return []
    options = [Fix((), (launch,))]
    for stage in (_fix_shared_memory, _fix_block, _fix_cluster, _fix_cooperative, _fix_grid):
        options = [extended for fix in options for extended in stage(gpu, fix)]
    legal_fixes = [fix for fix in options if _is_legal(gpu, fix)]
    return sorted(legal_fixes, key=lambda fix: len(fix.steps))[:_MAX_FIXES]


def _is_legal(gpu: GpuSpec, fix: Fix) -> bool:
    return not any(violation_causes(gpu, launch) for launch in set(fix.launches))


def _fix_shared_memory(gpu: GpuSpec, fix: Fix) -> Iterator[Fix]:
    """Opt in to more shared memory if necessary, and make it dynamic if too much is static."""
    (launch,) = fix.launches
    resources = launch.resources
    if shared_fits(gpu, resources):
        yield fix
        return
    step = ""
    if resources.static_shared > gpu.shared_default:
        resources = replace(resources, static_shared=0, dynamic_shared=resources.shared)
        step = "declare the kernel's shared memory `extern __shared__` and "
    arguments = f"kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, {resources.dynamic_shared}"
    step += f"opt in with `cudaFuncSetAttribute({arguments})`"
    resources = replace(resources, opt_in=True, max_dynamic_shared=None)
    yield fix.with_step(step, replace(launch, resources=resources))


def _fix_block(gpu: GpuSpec, fix: Fix) -> Iterator[Fix]:
    """Yield the ways to make the block fit: shrink it, swap x and z, or use fewer registers."""
    (launch,) = fix.launches
    if _block_fits(gpu, launch):
        yield fix
        return
    resources = launch.resources
    threads = launch.block_threads
    if max_threads := max_block_threads(gpu, resources):
        yield _with_smaller_block(gpu, fix, max_threads)

    swapped = replace(launch, grid=launch.grid[::-1], block=launch.block[::-1])
    if _block_fits(gpu, swapped):
        yield fix.with_step("swap x and z in both the block and the grid", swapped)

    registers = max_registers_for_blocks(gpu, threads, resources, blocks=1)
    if 0 < registers < resources.registers <= MAX_THREAD_REGISTERS:
        if resources.launch_bounds == threads:
            option = f"--maxrregcount={registers}"
        else:
            option = f"__launch_bounds__({threads})"
        limited = replace(launch, resources=replace(resources, registers=registers))
        yield fix.with_step(f"limit the kernel to {registers} registers with `{option}`", limited)


def _with_smaller_block(gpu: GpuSpec, fix: Fix, max_threads: int) -> Fix:
    """Add a step that shrinks the block, and enlarges the grid to cover the same threads."""
    (launch,) = fix.launches
    block = _smaller_block(gpu, launch.block, max_threads)
    threads_per_axis = map(mul, launch.grid, launch.block)
    x, y, z = map(ceil_div, threads_per_axis, block)
    smaller = replace(launch, grid=(x, y, z), block=block)

    if launch.block_threads > max_threads:
        step = f"use at most {max_threads:,} threads: a block of {format_dimensions(block)}"
    else:
        step = f"use a block of {format_dimensions(block)}"
    if launch.blocks == 1:  # An unknown grid is also represented as a single block.
        step += f" with the grid multiplied by {format_dimensions(smaller.grid)}"
    elif _is_within(smaller.grid, gpu.max_grid):
        step += f" in a grid of {format_dimensions(smaller.grid)}"
    else:  # The grid is too large, so a later step will give its size.
        step += " with proportionally more blocks"
    if smaller.blocks * smaller.block_threads != launch.blocks * launch.block_threads:
        step += f" {_NEEDS_BOUNDS_CHECK}"
    return fix.with_step(step, smaller)


def _is_within(sizes: Dim3, limits: Dim3) -> bool:
    return all(size <= limit for size, limit in zip(sizes, limits, strict=True))


def _block_fits(gpu: GpuSpec, launch: LaunchGeometry) -> bool:
    within_axes = _is_within(launch.block, gpu.max_block)
    return within_axes and launch.block_threads <= max_block_threads(gpu, launch.resources)


def _smaller_block(gpu: GpuSpec, block: Dim3, max_threads: int) -> Dim3:
    """Shrink a block until each axis is within its limit and it has at most `max_threads`."""
    sizes = []
    for size, limit in zip(block, gpu.max_block, strict=True):
        parts = ceil_div(size, limit)
        sizes.append(ceil_div(size, parts))
    while math.prod(sizes) > max_threads:
        longest = max((2, 1, 0), key=lambda axis: sizes[axis])
        # Halving keeps the block's proportions. The last cut removes only as much as it must.
        just_fitting = sizes[longest] * max_threads // math.prod(sizes)
        sizes[longest] = max(sizes[longest] // 2, just_fitting)
    return sizes[0], sizes[1], sizes[2]


def _fix_cluster(gpu: GpuSpec, fix: Fix) -> Iterator[Fix]:
    """Yield the ways to make the cluster legal: pad the grid, allow its size, or shrink it."""
    (launch,) = fix.launches
    cluster = launch.cluster or (1, 1, 1)
    size = math.prod(cluster)
    max_size = largest_cluster(gpu, launch.non_portable)
    if 0 < size <= max_size:
        x, y, z = map(round_up, launch.grid, cluster)
        if (x, y, z) == launch.grid:
            yield fix
        else:
            step = f"round the grid up to {format_dimensions((x, y, z))} {_NEEDS_BOUNDS_CHECK}"
            yield fix.with_step(step, replace(launch, grid=(x, y, z)))
        return

    if 0 < size <= largest_cluster(gpu, non_portable=True):
        arguments = "kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1"
        step = f"allow this cluster size with `cudaFuncSetAttribute({arguments})`"
        yield from _fix_cluster(gpu, fix.with_step(step, replace(launch, non_portable=True)))

    smaller = _smaller_cluster(launch.grid, cluster, max_size)
    if math.prod(smaller) > 1:
        step = f"use a cluster of {format_dimensions(smaller)}"
        yield fix.with_step(step, replace(launch, cluster=smaller))
    else:
        yield fix.with_step("launch without clusters", replace(launch, cluster=None))


def _smaller_cluster(grid: Dim3, cluster: Dim3, max_size: int) -> Dim3:
    """Return the largest cluster within `cluster` and `max_size` that divides the grid evenly."""
    divisors_per_axis = []
    for blocks, requested in zip(grid, cluster, strict=True):
        lengths = range(1, min(max(requested, 1), max_size) + 1)
        divisors_per_axis.append([length for length in lengths if blocks % length == 0])
    legal_shapes = (shape for shape in product(*divisors_per_axis) if math.prod(shape) <= max_size)
    x, y, z = max(legal_shapes, key=math.prod)
    return x, y, z


def _fix_cooperative(gpu: GpuSpec, fix: Fix) -> Iterator[Fix]:
    """Make all the blocks of a cooperative launch fit on the GPU at once.

    A different block width that keeps the same threads is preferred. Otherwise the grid shrinks,
    and the kernel needs a grid-stride loop.
    """
    (launch,) = fix.launches
    if not launch.cooperative or launch.blocks <= resident_blocks(gpu, launch):
        yield fix
        return
    grid_x, grid_y, grid_z = launch.grid
    block_x, block_y, block_z = launch.block
    threads_x = grid_x * block_x
    for width in range(gpu.max_block[0], 0, -WARP_SIZE):
        if threads_x % width:
            continue
        grid = (threads_x // width, grid_y, grid_z)
        reshaped = replace(launch, grid=grid, block=(width, block_y, block_z))
        if not violation_causes(gpu, reshaped):
            step = (
                f"use blocks of {format_dimensions(reshaped.block)} in a grid of "
                f"{format_dimensions(grid)}"
            )
            yield fix.with_step(step, reshaped)
            return

    resident = resident_blocks(gpu, launch)
    cluster_x, cluster_y, cluster_z = launch.cluster or (1, 1, 1)
    if grid_y * grid_z * cluster_x > resident:
        grid_y = cluster_y
        grid_z = cluster_z
    clusters_per_row = resident // (grid_y * grid_z) // cluster_x
    grid = (clusters_per_row * cluster_x, grid_y, grid_z)
    step = (
        f"launch {format_dimensions(grid)} blocks, and add a grid-stride loop to the kernel so "
        "that those blocks cover all the work"
    )
    yield fix.with_step(step, replace(launch, grid=grid))


def _fix_grid(gpu: GpuSpec, fix: Fix) -> Iterator[Fix]:
    """Yield the ways to fix an oversized grid: launch it in parts, or move an axis to grid.x."""
    (launch,) = fix.launches
    cluster = launch.cluster or (1, 1, 1)
    # Each part must be a whole number of clusters.
    limits = [limit - limit % length for limit, length in zip(gpu.max_grid, cluster, strict=True)]
    long_axes = [axis for axis in range(3) if launch.grid[axis] > limits[axis]]
    if not long_axes:
        yield fix
        return
    axis_names = " and ".join(f"grid.{'xyz'[axis]}" for axis in long_axes)
    # If one axis is the only problem, the cause has already named it.
    axis_is_obvious = not fix.steps and len(long_axes) == 1

    launch_count = math.prod(map(ceil_div, launch.grid, limits))
    if launch_count <= _MAX_SPLIT_LAUNCHES:
        parts = list(map(_split_axis, launch.grid, limits))
        sums = " by ".join(_format_sum(parts[axis]) for axis in long_axes)
        step = "launch twice" if launch_count == 2 else f"launch {launch_count:,} times"
        step += f" ({sums})" if axis_is_obvious else f" along {axis_names} ({sums})"
        launches = [replace(launch, grid=(x, y, z)) for x, y, z in product(*parts)]
        yield fix.with_step(step, *launches)
        if fix.steps:  # A second option would repeat all the earlier steps.
            return

    grid_y = 1 if 1 in long_axes else launch.grid[1]
    grid_z = 1 if 2 in long_axes else launch.grid[2]
    moved = replace(launch, grid=(launch.blocks // grid_y // grid_z, grid_y, grid_z))
    subject = "this axis" if axis_is_obvious else axis_names
    yield fix.with_step(f"move {subject} to grid.x", moved)


def _split_axis(size: int, limit: int) -> list[int]:
    """Split `size` into parts of length `limit`, followed by whatever remains."""
    return [min(limit, size - start) for start in range(0, size, limit)]


def _format_sum(parts: list[int]) -> str:
    """Format equal parts and a final remainder as a sum, such as `3 × 65,535 + 3,395`."""
    multiplier = f"{len(parts) - 1:,} × " if len(parts) > 2 else ""
    return f"{multiplier}{parts[0]:,} + {parts[-1]:,}"


def _kernel_changes(gpu: GpuSpec, launch: LaunchGeometry) -> Iterator[str]:
    """Yield advice for the problems that no other launch of the same kernel can fix."""
    resources = launch.resources
    if 0 in launch.grid:
        yield "skip the launch when there is no work, and round up when computing the grid size"
    if 0 in launch.block:
        yield "set each unused axis of the block to 1, not 0"
    if resources.registers > MAX_THREAD_REGISTERS:
        yield (
            "check the register count with `--ptxas-options=-v` (a compiled kernel never exceeds "
            "the limit, because the compiler spills extra values to local memory)"
        )
    excess_bytes = resources.shared - gpu.shared_opt_in
    if excess_bytes > 0:
        advice = f"reduce the kernel's shared memory by {count_noun(excess_bytes, 'byte')}"
        if gpu.shared_opt_in > gpu.shared_default:
            advice += (
                f", and opt in to the higher limit. At most {gpu.shared_default:,} bytes can be "
                "static shared memory, so declare the rest `extern __shared__`"
            )
        yield advice

    # Check whether the launch would still have no fix once the problems above were solved.
    registers = min(resources.registers, MAX_THREAD_REGISTERS)
    reduced = replace(launch, resources=Resources(registers, launch_bounds=resources.launch_bounds))
    has_threads = launch.blocks * launch.block_threads != 0
    if has_threads and violation_causes(gpu, reduced) and not suggest_fixes(gpu, reduced):
        yield (
            "the kernel needs a grid-stride loop, so that its grid can stay within "
            f"{format_dimensions(gpu.max_grid)}"
        )
