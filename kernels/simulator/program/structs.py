"""Filling in the CUDA structs whose layout changes between CUDA versions.

The stand-in is compiled with the program's own CUDA headers, and reports where each member is.
"""

import struct
from collections.abc import Mapping

from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.program.connection import Connection, protocol_error
from gridstride.kernels.simulator.program.properties import Value, device_properties

_ANY_GPU = GpuSpec("", (0, 0), 0, 0, 0, 0, 0, 0)
_MEMBERS = {
    "cudaDeviceProp": [item.member for item in device_properties(_ANY_GPU)],
    "cudaPointerAttributes": ["type", "device", "devicePointer", "hostPointer"],
    "cudaFuncAttributes": [
        "sharedSizeBytes",
        "localSizeBytes",
        "maxThreadsPerBlock",
        "numRegs",
        "ptxVersion",
        "binaryVersion",
        "maxDynamicSharedSizeBytes",
        "preferredShmemCarveout",
    ],
}
# The stand-in sends an offset and a size for each entry. The member "" means the whole struct.
LAYOUT_ENTRIES = [(name, member) for name, members in _MEMBERS.items() for member in ("", *members)]
_MAX_STRUCT_BYTES = 65_536


class StructLayouts:
    """The layouts that one program was compiled with."""

    def __init__(self, connection: Connection) -> None:
        """Receive the layouts, which are the first thing that the stand-in sends."""
        places = struct.iter_unpack("<2Q", connection.receive(16 * len(LAYOUT_ENTRIES)))
        self._places = dict(zip(LAYOUT_ENTRIES, places, strict=True))
        if any(offset + size > _MAX_STRUCT_BYTES for offset, size in self._places.values()):
            raise protocol_error()

    def pack(self, name: str, values: Mapping[str, Value]) -> bytes:
        """Return a struct's bytes. Members with no value are zero."""
        _, struct_size = self._places[name, ""]
        content = bytearray(struct_size)
        for member, value in values.items():
            offset, size = self._places[name, member]
            if size:  # A size of zero means that this CUDA version has no such member.
                content[offset : offset + size] = _encode(value, size)
        return bytes(content)


def _encode(value: Value, size: int) -> bytes:
    if isinstance(value, str):
        return value.encode()[: size - 1].ljust(size, b"\0")
    if isinstance(value, tuple):
        return b"".join(_encode(item, size // len(value)) for item in value)
    return (value % (1 << 8 * size)).to_bytes(size, "little")
