"""The limits that a driver holds a launch to, and what to do about each one that is broken."""

import math
from dataclasses import dataclass

from kernels.occupancy import (
    MAX_THREAD_REGISTERS,
    Resources,
    block_registers,
    max_block_threads,
    shared_fits,
    shared_limit,
)
from kernels.specs import Dim3, GpuSpec
from kernels.units import ceil_div, counted, dimensions


@dataclass(frozen=True)
class Violation:
    limit: str
    cause: str
    fix: str

    @property
    def message(self) -> str:
        return f"{self.cause} {self.fix}"


def violations(gpu: GpuSpec, grid: Dim3, block: Dim3, resources: Resources) -> list[Violation]:
    found = [
        *(_grid_axis(gpu, grid, axis) for axis in range(3)),
        *(_block_axis(gpu, block, axis) for axis in range(3)),
        _threads(gpu, grid, block, resources.registers),
        _registers(gpu, math.prod(block), resources.registers),
        _shared(gpu, resources),
    ]
    return [violation for violation in found if violation]


def _past_every_gpu(limit: str, value: int, most: int, fix: str) -> Violation:
    return Violation(limit, f"{limit} is {value:,} but every CUDA GPU stops at {most:,}.", fix)


def _grid_axis(gpu: GpuSpec, grid: Dim3, axis: int) -> Violation | None:
    limit, blocks, most = f"grid.{'xyz'[axis]}", grid[axis], gpu.max_grid[axis]
    if blocks == 0:
        fix = "Skip the launch when there is no work, and round the division up."
        return Violation(limit, f"{limit} is 0 but a grid needs at least 1 on every axis.", fix)
    if blocks <= most:
        return None
    whole, rest = divmod(blocks - 1, most)
    if whole == 1:
        split = f"Launch twice ({most:,} + {rest + 1:,})"
    else:
        split = f"Launch {whole + 1:,} times ({whole:,} × {most:,} + {rest + 1:,})"
    if axis and grid[0] * blocks <= gpu.max_grid[0]:
        return _past_every_gpu(limit, blocks, most, f"{split}, or move this axis to grid.x.")
    loop = f"cap it at {most:,} and cover the rest with a grid-stride loop"
    return _past_every_gpu(limit, blocks, most, f"{split}, or {loop}.")


def _block_axis(gpu: GpuSpec, block: Dim3, axis: int) -> Violation | None:
    limit, threads, most = f"block.{'xyz'[axis]}", block[axis], gpu.max_block[axis]
    if threads == 0:
        cause = f"{limit} is 0 but a block needs at least 1 on every axis."
        return Violation(limit, cause, "Set an unused axis to 1.")
    if threads <= most:
        return None
    parts = ceil_div(threads, most)
    fix = f"Use {ceil_div(threads, parts):,} and multiply grid.{'xyz'[axis]} by {parts:,}"
    if threads <= gpu.max_block[0] and block[0] <= most:
        fix += f", or swap it with block.x, which goes up to {gpu.max_block[0]:,}"
    return _past_every_gpu(limit, threads, most, f"{fix}.")


def _threads(gpu: GpuSpec, grid: Dim3, block: Dim3, registers: int) -> Violation | None:
    threads = math.prod(block)
    if threads <= gpu.max_threads:
        return None
    most = max_block_threads(gpu, registers) or gpu.max_threads
    smaller = [min(size, limit) for size, limit in zip(block, gpu.max_block, strict=True)]
    while (excess := math.prod(smaller) / most) > 1:
        # Halving keeps the block's proportions; the last cut takes no more than it must.
        longest = max((2, 1, 0), key=smaller.__getitem__)
        smaller[longest] = int(smaller[longest] / min(excess, 2))
    covering = (ceil_div(n * was, now) for n, was, now in zip(grid, block, smaller, strict=True))
    return Violation(
        "block.threads",
        f"The block has {threads:,} threads but every CUDA GPU stops at {gpu.max_threads:,}.",
        f"Use a block of {dimensions(smaller)}; a grid of {dimensions(covering)} matches it.",
    )


def _registers(gpu: GpuSpec, threads: int, registers: int) -> Violation | None:
    if registers > MAX_THREAD_REGISTERS:
        return Violation(
            "registers",
            f"A thread has at most {MAX_THREAD_REGISTERS} registers, not {registers:,}.",
            "Read the count from `--ptxas-options=-v`; the compiler spills the rest to memory.",
        )
    most = max_block_threads(gpu, registers)
    # Past the thread limit, registers are to blame only if they would refuse a legal block too.
    legal_threads = min(threads, gpu.max_threads)
    if legal_threads <= most:
        return None
    fewer = max(n for n in range(registers) if max_block_threads(gpu, n) >= legal_threads)
    return Violation(
        "registers",
        f"{threads:,} threads of {registers} registers are granted "
        f"{block_registers(registers, threads):,} (256 at a time per warp, and warps in fours) "
        f"but a block has {gpu.registers_per_block:,}.",
        f"Use at most {most:,} threads, or hold the kernel to {fewer} registers with "
        f"`__launch_bounds__({legal_threads})`.",
    )


def _shared(gpu: GpuSpec, resources: Resources) -> Violation | None:
    if shared_fits(gpu, resources):
        return None
    total, static = resources.shared, resources.static_shared
    opt_in = "`cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, {})`"
    if total > gpu.shared_opt_in:
        return Violation(
            "shared",
            f"The block asks for {total:,} bytes of shared memory but the {gpu.name} stops at "
            f"{gpu.shared_opt_in:,}, even for a kernel that opts in.",
            f"Use {counted(total - gpu.shared_opt_in, 'byte')} fewer"
            + ("." if resources.opt_in else f" and opt in, or at most {gpu.shared_default:,}."),
        )
    if static > gpu.shared_default:
        return Violation(
            "shared",
            f"Static shared memory is {static:,} bytes but stops at {gpu.shared_default:,}, "
            "opted in or not.",
            f"Declare it `extern __shared__`, and opt in with {opt_in.format(total)}.",
        )
    return Violation(
        "shared",
        f"Static and dynamic shared memory come to {total:,} bytes but stop at "
        f"{shared_limit(gpu, resources):,} unless the kernel opts in.",
        f"Opt in with {opt_in.format(resources.dynamic_shared)}, or use at most "
        f"{gpu.shared_default - static:,} dynamic bytes.",
    )
