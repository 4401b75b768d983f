"""The state around a call: its device, libraries, streams and random generators."""

import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import byref, c_int, create_string_buffer
from typing import Any

import numpy as np

from gridstride.kernels.errors import DeviceError
from gridstride.kernels.runtime.cpu.detection import cpu_spec
from gridstride.kernels.runtime.gpu.driver import CudaDriver
from gridstride.kernels.targets.function.libraries import Layout

_NAME_BYTES = 256


def device_name(layouts: list[Layout]) -> str:
    """Name the device that these arrays are on. With no arrays, it is the current GPU, if any."""
    gpu_index = next((item.gpu_index for item in layouts if item.gpu_index is not None), None)
    with suppress(DeviceError):
        if not layouts:
            current = c_int()
            CudaDriver()("cuCtxGetDevice", byref(current))
            gpu_index = current.value
        if gpu_index is not None:
            name = create_string_buffer(_NAME_BYTES)
            CudaDriver()("cuDeviceGetName", name, _NAME_BYTES, gpu_index)
            return name.value.decode()
    cpu = cpu_spec()
    return f"{cpu.name}, {cpu.cores} cores"


def versions_behind(objects: Iterable[Any]) -> dict[str, object]:
    """Return the versions of the driver, and of the packages that define these objects' types."""
    packages = sorted({type(value).__module__.partition(".")[0] for value in objects})
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
    driver_version = c_int()
    with suppress(DeviceError):
        CudaDriver()("cuDriverGetVersion", byref(driver_version))
    return versions | {"driver": driver_version.value}


def is_capturing_graph() -> bool:
    """Return whether PyTorch's or CuPy's current stream is being captured in a CUDA graph."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return True
    cupy = sys.modules.get("cupy")
    with suppress(RuntimeError):  # CuPy raises this on a machine with no GPU.
        return bool(cupy and cupy.cuda.get_current_stream().is_capturing())
    return False


@contextmanager
def preserving_random_state() -> Iterator[None]:
    """Restore the global random generators, so that a seeded program is unaffected by tuning."""
    with ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            restoring.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                restoring.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state())
        yield
