"""Find the limits that cannot be checked because some of a launch's values are unknown.

A limit counts as checked if no possible value could break it. For example, 256 threads fit an SM
whatever their registers, so an unknown register count matters only in a larger block.
"""

from collections.abc import Set
from dataclasses import replace

from gridstride.kernels.planning.geometry import Probe, resident_blocks
from gridstride.kernels.planning.occupancy import (
    MAX_THREAD_REGISTERS,
    Resources,
    max_block_threads,
    max_registers_for_blocks,
    shared_limit,
)
from gridstride.kernels.planning.specs import GpuSpec


def unchecked_limits(gpu: GpuSpec, probe: Probe, unknown: Set[str]) -> dict[str, str]:
    """Map each limit that cannot be checked to a message about what is unknown and what is legal.

    `unknown` names the fields for which `probe` holds only a placeholder.
    """
    reasons = {
        "grid": _unknown_axes("grid", unknown),
        "block": _block_reason(gpu, probe, unknown),
        "launch_bounds": "The launch bounds are unknown." if "launch_bounds" in unknown else "",
        "registers": _registers_reason(gpu, probe, unknown),
        "shared": _shared_reason(gpu, probe, unknown),
        "cluster": "The cluster's size is unknown." if "cluster" in unknown else "",
        "cooperative": _cooperative_reason(gpu, probe, unknown),
    }
    return {limit: reason for limit, reason in reasons.items() if reason}


def _unknown_axes(part: str, unknown: Set[str]) -> str:
    """Return a sentence that names the unknown axes of "grid" or "block", or "" if it has none."""
    axes = [f"{part}.{axis}" for axis in "xyz" if f"{part}.{axis}" in unknown]
    if len(axes) == 3:
        return f"The {part} size is unknown."
    if axes:
        return f"{' and '.join(axes)} {'is' if len(axes) == 1 else 'are'} unknown."
    return ""


def _block_reason(gpu: GpuSpec, probe: Probe, unknown: Set[str]) -> str:
    """Explain why the block's limits cannot be checked, or return "" if they can."""
    reason = _unknown_axes("block", unknown)
    if not reason:
        return ""
    return f"{reason} A block can have up to {max_block_threads(gpu, probe.resources):,} threads."


def _registers_reason(gpu: GpuSpec, probe: Probe, unknown: Set[str]) -> str:
    """Explain why the register limit cannot be checked, or return "" if it can."""
    if "registers" not in unknown or probe.resources.launch_bounds:
        return ""  # With launch bounds, the compiler makes sure that the registers fit.
    hint = "Compile with `--ptxas-options=-v` to print the register count."
    if _unknown_axes("block", unknown):
        return f"The registers per thread are unknown. {hint}"
    threads = probe.block_threads
    max_registers = max_registers_for_blocks(
        gpu, threads, Resources(MAX_THREAD_REGISTERS), blocks=1
    )
    if max_registers in (0, MAX_THREAD_REGISTERS):
        return ""  # The block is refused, or accepted, whatever the register count.
    return (
        f"The registers per thread are unknown. A block of {threads:,} threads launches only with "
        f"{max_registers} or fewer registers per thread. {hint}"
    )


def _shared_reason(gpu: GpuSpec, probe: Probe, unknown: Set[str]) -> str:
    """Explain why the shared memory limit cannot be checked, or return "" if it can."""
    resources = probe.resources
    if "dynamic_shared" in unknown:
        free_bytes = max(shared_limit(gpu, resources) - resources.static_shared, 0)
        minus_static_shared = (
            ", minus any static shared memory" if "static_shared" in unknown else ""
        )
        return (
            "The amount of dynamic shared memory is unknown. The launch can use up to "
            f"{free_bytes:,} bytes{minus_static_shared}."
        )
    if "static_shared" not in unknown:
        return ""
    if resources.max_dynamic_shared is None:
        free_bytes = shared_limit(gpu, resources) - resources.dynamic_shared
    else:
        free_bytes = gpu.shared_opt_in - resources.max_dynamic_shared
    if free_bytes >= gpu.shared_default:  # A kernel with more than that would not compile.
        return ""
    return (
        "The amount of static shared memory is unknown. The launch fits only if the kernel's "
        f"`__shared__` arrays take {free_bytes:,} bytes or fewer."
    )


def _cooperative_reason(gpu: GpuSpec, probe: Probe, unknown: Set[str]) -> str:
    """Explain why the cooperative launch limit cannot be checked, or return "" if it can."""
    if not probe.cooperative or not unknown:
        return ""
    if unknown <= {"registers", "static_shared"}:
        # The limit counts as checked if the grid fits even with the most demanding values.
        worst = probe.resources
        if "registers" in unknown:
            heaviest = Resources(MAX_THREAD_REGISTERS)
            worst = replace(
                worst, registers=max_registers_for_blocks(gpu, probe.block_threads, heaviest, 1)
            )
        if "static_shared" in unknown:
            worst = replace(worst, static_shared=gpu.shared_default)
        if probe.blocks <= max(resident_blocks(gpu, replace(probe, resources=worst)), gpu.sms):
            return ""
    return (
        "All the blocks of a cooperative launch must fit on the GPU at once. To check this, "
        "gridstride needs the launch's sizes, the register count and the amount of shared "
        "memory. At least one of these is unknown."
    )
