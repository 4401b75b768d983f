"""How much memory and time it takes to prepare a target."""

from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.device import Device
from gridstride.kernels.runtime.memory import free_host_bytes
from gridstride.kernels.runtime.tensors import equivalent_copy_bytes
from gridstride.kernels.targets.target import Target
from gridstride.kernels.units import format_bytes

_SLOWEST_BYTES_PER_SECOND = 10e6


def bytes_needed(target: Target, device: Device) -> tuple[int, int]:
    """Return the bytes that a target needs on the device, and the bytes that it needs on the host.

    The device holds the inputs, the two buffers of the plain copy, the output, the reference and
    two outputs that libraries allocate for themselves.
    """
    inputs = target.preparation.input_bytes
    output = target.preparation.output_bytes
    copy = equivalent_copy_bytes(target.bytes_moved, device)
    on_device = inputs + 2 * copy + 4 * output
    on_host = inputs + 2 * output
    return on_device, on_host


def preparing_seconds(target: Target) -> float:
    """Return the longest that making the inputs and the reference may take on a busy machine."""
    preparation = target.preparation
    return (preparation.input_bytes + 2 * preparation.output_bytes) / _SLOWEST_BYTES_PER_SECOND


def check_fits(target: Target, device: Device) -> None:
    """Raise InputError if the device or the host has too little free memory for a target."""
    on_device, on_host = bytes_needed(target, device)
    # An integrated GPU keeps its own copy of each array in host memory. The CPU makes no copies.
    if device.uses_host_memory and not device.is_cpu:
        on_device += on_host
    for needed, free, where in (
        (on_device, device.free_bytes(), f"the {device.spec.name}"),
        (on_host, free_host_bytes(), "the host"),
    ):
        if needed > free:
            raise InputError(
                f"This workload needs {format_bytes(needed)} of memory on {where} but only "
                f"{format_bytes(free)} is free. The amount needed includes the inputs, the output, "
                "the reference output and scratch space. Use smaller tensors or a narrower dtype."
            )
