"""Putting a launch to the driver itself. CuPy is bypassed: it lets an empty grid pass in silence.

The launch may fault or never end, so this belongs in a worker that is then thrown away.
"""

import ctypes
import re
import time
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver

from kernels.call import MAX_ALIGNMENT
from kernels.errors import DeviceError
from kernels.gpu.modules import load
from kernels.occupancy import MAX_THREAD_REGISTERS, Resources
from kernels.probe import DriverAnswer, Probe
from kernels.specs import GpuSpec

SOURCE = Path(__file__).with_suffix(".cu")

_PATIENCE_SECONDS = 2.0
_PARAMETERS = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_int, ctypes.c_int)


def defines_for(resources: Resources) -> tuple[str, ...]:
    registers = min(resources.registers, MAX_THREAD_REGISTERS)
    return f"REGISTERS={registers}", f"STATIC_SHARED={resources.static_shared}"


def ask_driver(probe: Probe, gpu: GpuSpec) -> DriverAnswer:
    resources, memory = probe.resources, cupy.empty(1024, np.uint64)
    memory.data.memset(0, memory.nbytes)
    try:
        (kernel,) = load(SOURCE, "probe", defines=defines_for(resources)).kernels
    except DeviceError as error:
        if not (said := re.search(r"uses too much shared data[^)]*\)", str(error))):
            raise
        return DriverAnswer(f"ptxas: the kernel {said[0]}")
    if resources.opt_in:
        kernel.max_dynamic_shared_size_bytes = gpu.shared_opt_in - kernel.shared_size_bytes
    function, registers = driver.CUfunction(kernel.kernel.ptr), kernel.num_regs
    blocks_per_sm = _blocks_per_sm(function, probe, gpu)

    data = memory.data.ptr + MAX_ALIGNMENT + probe.alignment % MAX_ALIGNMENT
    arguments = (data, memory.data.ptr, probe.elements, probe.load_bytes, 0), _PARAMETERS
    geometry = (*probe.grid, *probe.block, resources.dynamic_shared)
    (launch,) = driver.cuLaunchKernel(function, *geometry, driver.CUstream(0), arguments, 0)
    finish = None if launch else _finish()
    wrapped = int(memory[:1].get()[0]) if finish == "CUDA_SUCCESS" and probe.elements else None
    return DriverAnswer(launch.name, finish, registers, blocks_per_sm, wrapped)


def _blocks_per_sm(function: Any, probe: Probe, gpu: GpuSpec) -> int | None:
    if not 0 < probe.block_threads <= gpu.max_threads:
        return None
    failed, blocks = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
        function, probe.block_threads, probe.resources.dynamic_shared
    )
    return None if failed else int(blocks)


def _finish() -> str | None:
    """A legal grid can hold more blocks than a GPU starts in a year."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        (status,) = driver.cuStreamQuery(driver.CUstream(0))
        if status != driver.CUresult.CUDA_ERROR_NOT_READY:
            return str(status.name)
        time.sleep(0.001)
    return None
