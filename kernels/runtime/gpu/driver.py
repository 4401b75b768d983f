"""The driver's own library, for what CuPy does not ask it."""

import sys
import uuid
from ctypes import CDLL, byref, c_char_p, c_size_t, c_uint64, c_void_p, create_string_buffer
from functools import cache
from typing import Any

from gridstride.kernels.errors import DeviceError


@cache
def driver_library() -> CDLL:
    try:
        return CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise DeviceError("No NVIDIA driver was found on this machine.") from None


class Driver:
    """Its functions, raising where they would return a status."""

    def __init__(self, library: Any = None) -> None:
        self.library = library or driver_library()

    def __call__(self, name: str, *arguments: Any) -> None:
        if status := self.status(name, *arguments):
            raise DeviceError(f"The driver refused {name}: {self.name_of(status)}.")

    def status(self, name: str, *arguments: Any) -> int:
        try:
            return int(getattr(self.library, name)(*arguments))
        except AttributeError:
            raise DeviceError(f"The driver lacks {name}. Update it to 550 or later.") from None

    def name_of(self, status: int) -> str:
        self.library.cuGetErrorName(status, byref(name := c_char_p()))
        return name.value.decode() if name.value else f"status {status}"

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self("cuMemcpyAsync", c_uint64(target), c_uint64(source), c_size_t(size), c_void_p(stream))


def device_uuid(ordinal: int) -> str:
    """A MIG instance has its own, where it shares its card's place on the bus."""
    Driver()("cuDeviceGetUuid_v2", found := create_string_buffer(16), ordinal)
    return str(uuid.UUID(bytes=found.raw))


def open_first_card() -> None:
    """Ahead of CuPy, which will find it open, or else say why it cannot be."""
    if not (library := driver_library()).cuInit(0):
        library.cuDevicePrimaryCtxRetain(byref(c_void_p()), 0)
