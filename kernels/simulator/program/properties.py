"""The properties and attributes that the simulated GPU reports to a program."""

from typing import NamedTuple

from gridstride.kernels.planning.specs import WARP_SIZE, GpuSpec

Value = int | str | tuple[int, ...]

PITCH_ALIGNMENT = 512
_ASSUMED_MEMORY_BYTES = 16 * 2**30
# A GPU's spec gives only the product of the bus width and the memory clock. Programs multiply the
# two to get the peak bandwidth, so the clock is derived from this nominal width.
_BUS_BITS = 1024


class DeviceProperty(NamedTuple):
    member: str  # This is its name in `cudaDeviceProp`.
    attribute: int  # This is its `cudaDeviceAttr`, or 0. A tuple's items have consecutive numbers.
    value: Value


def total_memory_bytes(gpu: GpuSpec) -> int:
    return gpu.memory_bytes or _ASSUMED_MEMORY_BYTES


def device_properties(gpu: GpuSpec) -> list[DeviceProperty]:
    """List the properties that are not zero. Those of textures and surfaces are all zero."""
    memory_kilohertz = round(gpu.gigabytes_per_second * 1e6 / (2 * _BUS_BITS / 8))
    rows: list[tuple[str, int, Value]] = [
        ("name", 0, gpu.name),
        ("totalGlobalMem", 0, total_memory_bytes(gpu)),
        ("maxThreadsPerBlock", 1, gpu.max_threads),
        ("maxThreadsDim", 2, gpu.max_block),
        ("maxGridSize", 5, gpu.max_grid),
        ("sharedMemPerBlock", 8, gpu.shared_default),
        ("totalConstMem", 9, 65_536),
        ("warpSize", 10, WARP_SIZE),
        ("memPitch", 11, 2**31 - 1),
        ("regsPerBlock", 12, gpu.registers_per_block),
        ("clockRate", 13, round(gpu.megahertz * 1000)),
        ("textureAlignment", 14, PITCH_ALIGNMENT),
        ("deviceOverlap", 15, 1),
        ("multiProcessorCount", 16, gpu.sms),
        ("canMapHostMemory", 19, 1),
        ("concurrentKernels", 31, 1),
        ("memoryClockRate", 36, memory_kilohertz),
        ("memoryBusWidth", 37, _BUS_BITS),
        ("l2CacheSize", 38, gpu.l2_bytes),
        ("maxThreadsPerMultiProcessor", 39, gpu.threads_per_sm),
        ("asyncEngineCount", 40, 2),
        ("unifiedAddressing", 41, 1),
        ("texturePitchAlignment", 51, 32),
        ("major", 75, gpu.capability[0]),
        ("minor", 76, gpu.capability[1]),
        ("streamPrioritiesSupported", 78, 1),
        ("globalL1CacheSupported", 79, 1),
        ("localL1CacheSupported", 80, 1),
        ("sharedMemPerMultiprocessor", 81, gpu.shared_per_sm),
        ("regsPerMultiprocessor", 82, gpu.registers_per_sm),
        ("managedMemory", 83, 1),
        ("concurrentManagedAccess", 89, 1),
        ("computePreemptionSupported", 90, 1),
        ("cooperativeLaunch", 95, 1),
        ("sharedMemPerBlockOptin", 97, gpu.shared_opt_in),
        ("hostRegisterSupported", 99, 1),
        ("maxBlocksPerMultiProcessor", 106, gpu.blocks_per_sm),
        ("reservedSharedMemPerBlock", 111, gpu.shared_reserved),
        ("memoryPoolsSupported", 115, 1),
    ]
    return [DeviceProperty(*row) for row in rows]


def device_attributes(gpu: GpuSpec) -> dict[int, int]:
    """Map each `cudaDeviceAttr` that is not zero to its value."""
    attributes: dict[int, int] = {}
    for _, first_attribute, value in device_properties(gpu):
        if first_attribute and not isinstance(value, str):
            items = value if isinstance(value, tuple) else (value,)
            attributes.update(enumerate(items, first_attribute))
    return attributes
