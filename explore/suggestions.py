"""Values worth trying for each knob."""

from typing import Any

from kernels.call import Call
from kernels.kernel import Kernel, lanes_of
from kernels.knobs import VECTOR_WIDTHS, Knobs
from kernels.specs import CpuSpec, DeviceSpec


def suggested_values(
    name: str, kernel: Kernel[Any, Any], call: Call[Any], knobs: Knobs, device: DeviceSpec
) -> tuple[list[str], str]:
    """The values, given the other knobs, and why any that one would expect are missing."""
    if name in kernel.ignores:
        return [], ""
    if name == "vector_bytes":
        widest, reason = kernel.vector_limit(call)
        widths = [str(width) for width in VECTOR_WIDTHS if call.dtype.size <= width <= widest]
        return widths, f"Wider would fault. {reason}" if widest < VECTOR_WIDTHS[-1] else ""
    values: list[Any]
    if isinstance(device, CpuSpec):
        caps = ["none", *(2**k for k in range(device.cores.bit_length()))]
        values = caps if name == "grid_cap" else [2**11, 2**13, 2**15, 100_000, 2**18, 2**20, 2**24]
    elif name == "grid_cap":
        values = ["none", *(f"{2**k}/sm" for k in range(7, -1, -1)), 32, 1]
    elif name == "block":
        values = [32, 64, 128, 256, 512, 1024]
    else:
        values = [lanes_of(call, knobs) * 2**k for k in range(8)]
    return [str(value) for value in values], ""
