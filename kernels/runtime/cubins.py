"""Reading the kernels and variables in a cubin, the ELF file that holds a GPU's machine code.

Where a cubin stands in for source text, it is stored as base64 under a marker line.
"""

import base64
import binascii
import importlib
import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gridstride.kernels.errors import InputError

ELF_MAGIC = b"\x7fELF"
_MARKER_LINE = "// A cubin, in base64\n"

# These identify attributes in the .nv.info sections.
_MAX_THREADS_ATTRIBUTE = 0x05
_STACK_SIZE_ATTRIBUTE = 0x12
_PARAMETER_ATTRIBUTE = 0x17
_REGISTERS_ATTRIBUTE = 0x2F
_FORMAT_WITH_PAYLOAD = 4
_PARAMETER_SIZE_SHIFT = 18

# From sm_90 on, a kernel's shared-memory section also counts the bytes that CUDA reserves.
_RESERVED_SHARED_SINCE = 90
_RESERVED_SHARED_BYTES = 1024


@dataclass(frozen=True)
class CubinKernel:
    """The resources and parameter sizes of one compiled kernel."""

    registers: int
    static_shared: int
    max_threads: int | None  # The block size limit from __launch_bounds__, if there is one.
    parameter_bytes: tuple[int, ...]
    local_bytes: int  # Each thread's stack, which holds spilled registers and local arrays.


@dataclass(frozen=True)
class Cubin:
    """The contents of a cubin. Kernels and variables are keyed by their mangled symbols."""

    architecture: int
    kernels: dict[str, CubinKernel]
    variables: dict[str, int]  # The size in bytes of each `__constant__` or `__device__` variable.

    def runs_on(self, architecture: int) -> bool:
        """Return whether a GPU has the same major version and at least the same minor version."""
        return self.architecture // 10 == architecture // 10 and self.architecture <= architecture


def encode_cubin(content: bytes) -> str:
    return _MARKER_LINE + base64.encodebytes(content).decode()


def decode_cubin(text: str) -> bytes | None:
    """Decode the output of `encode_cubin`. Returns None for any other text."""
    if not text.startswith(_MARKER_LINE):
        return None
    try:
        return base64.b64decode(text.removeprefix(_MARKER_LINE))
    except (binascii.Error, ValueError):
        raise InputError(
            "The source text holds a cubin encoded as base64. The text was edited, so the cubin "
            "can no longer be decoded. Open the .cubin file again."
        ) from None


def preload_elf_reader() -> None:
    """Import pyelftools ahead of use, since that takes as long as a compile."""
    importlib.import_module("elftools.elf.elffile")


@lru_cache(maxsize=16)
def read_cubin(content: bytes) -> Cubin:
    """Parse a cubin. Raises InputError if it is truncated or is not a cubin."""
    from elftools.common.exceptions import ELFError

    try:
        return _parse_cubin(content)
    except (ELFError, struct.error, AttributeError, LookupError, ValueError, OverflowError):
        raise InputError(
            "This file is not a complete cubin. Create one with `nvcc -cubin`."
        ) from None


def _parse_cubin(content: bytes) -> Cubin:
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(io.BytesIO(content))
    if elf["e_machine"] != "EM_CUDA":
        raise ValueError
    sections = {section.name: section for section in elf.iter_sections()}
    symbols = list(sections[".symtab"].iter_symbols())
    # ABI version 8 moved the architecture from the first byte of the flags to the second.
    shift = 8 if elf["e_ident"]["EI_ABIVERSION"] >= 8 else 0
    architecture = (elf["e_flags"] >> shift) & 0xFF

    kernels = {}
    module_info = sections[".nv.info"].data() if ".nv.info" in sections else b""
    stack_sizes = _unpack_attributes(module_info, _STACK_SIZE_ATTRIBUTE, "<2I")
    local_bytes_by_symbol = {fields[0]: fields[1] for fields in stack_sizes}
    for symbol_index, registers in _unpack_attributes(module_info, _REGISTERS_ATTRIBUTE, "<2I"):
        name = symbols[symbol_index].name
        if name and f".nv.info.{name}" in sections:
            local_bytes = local_bytes_by_symbol.get(symbol_index, 0)
            kernels[name] = _parse_kernel(name, registers, local_bytes, sections, architecture)

    variable_sections = {
        index
        for index, name in enumerate(sections)
        if name.startswith((".nv.constant3", ".nv.global"))
    }
    variables = {
        symbol.name: symbol["st_size"]
        for symbol in symbols
        if symbol["st_shndx"] in variable_sections and symbol["st_size"]
    }
    return Cubin(architecture, kernels, variables)


def _parse_kernel(
    name: str, registers: int, local_bytes: int, sections: dict[str, Any], architecture: int
) -> CubinKernel:
    """Read a kernel's shared memory, launch bounds and parameters from its ELF sections."""
    info = sections[f".nv.info.{name}"].data()
    # Each parameter has its position and a bit field that holds its size.
    parameters = sorted(_unpack_attributes(info, _PARAMETER_ATTRIBUTE, "<4xH2xI"))
    max_block_shapes = _unpack_attributes(info, _MAX_THREADS_ATTRIBUTE, "<3I")
    shared_section = sections.get(f".nv.shared.{name}")
    reserved = _RESERVED_SHARED_BYTES if architecture >= _RESERVED_SHARED_SINCE else 0
    return CubinKernel(
        registers=registers,
        static_shared=max(shared_section["sh_size"] - reserved, 0) if shared_section else 0,
        max_threads=math.prod(max_block_shapes[0]) if max_block_shapes else None,
        parameter_bytes=tuple(bits >> _PARAMETER_SIZE_SHIFT for _, bits in parameters),
        local_bytes=local_bytes,
    )


def _unpack_attributes(section: bytes, kind: int, layout: str) -> list[tuple[int, ...]]:
    """Unpack every attribute of one kind, using the `struct` format `layout`."""
    return [
        struct.unpack(layout, payload)
        for attribute_kind, payload in _attributes(section)
        if attribute_kind == kind
    ]


def _attributes(section: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the kind and payload of each attribute in an .nv.info section.

    A header has a format byte, a kind byte and a 16-bit value. In one of the formats, that value
    is the length of a payload that follows.
    """
    offset = 0
    while offset < len(section):
        attribute_format, kind, value = struct.unpack_from("<2BH", section, offset)
        offset += 4
        length = value if attribute_format == _FORMAT_WITH_PAYLOAD else 0
        yield kind, section[offset : offset + length]
        offset += length
