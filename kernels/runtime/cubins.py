"""What machine code says of its kernels. As text, it is base64 under a line that says so."""

import base64
import binascii
import importlib
import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from gridstride.kernels.errors import InputError

ELF, _HEADING = b"\x7fELF", "// A cubin, in base64\n"
_MAX_THREADS, _PARAMETER, _REGISTERS = 0x05, 0x17, 0x2F  # attributes in its .nv.info sections
_RESERVED_SINCE, _RESERVED_BYTES = 90, 1024  # of shared memory, which its section then counts


@dataclass(frozen=True)
class CubinKernel:
    registers: int
    static_shared: int
    most_threads: int | None
    parameter_bytes: tuple[int, ...]


@dataclass(frozen=True)
class Cubin:
    architecture: int
    kernels: dict[str, CubinKernel]
    variables: dict[str, int]  # the bytes of each `__constant__` or `__device__` one

    def runs_on(self, architecture: int) -> bool:
        return self.architecture // 10 == architecture // 10 and self.architecture <= architecture


def cubin_as_text(content: bytes) -> str:
    return _HEADING + base64.encodebytes(content).decode()


def cubin_in(text: str) -> bytes | None:
    if not text.startswith(_HEADING):
        return None
    try:
        return base64.b64decode(text.removeprefix(_HEADING))
    except (binascii.Error, ValueError):
        raise InputError("The cubin's text has been changed. Open its file again.") from None


def load_reader() -> None:
    """Its import takes as long as a compile."""
    importlib.import_module("elftools.elf.elffile")


@lru_cache(maxsize=16)
def read_cubin(content: bytes) -> Cubin:
    from elftools.common.exceptions import ELFError

    try:
        return _read(content)
    except (ELFError, struct.error, AttributeError, LookupError, ValueError, OverflowError):
        raise InputError("This is not a whole cubin. Make it with `nvcc -cubin`.") from None


def _read(content: bytes) -> Cubin:
    from elftools.elf.elffile import ELFFile

    file = ELFFile(io.BytesIO(content))
    if file["e_machine"] != "EM_CUDA":
        raise ValueError
    sections = {each.name: each for each in file.iter_sections()}
    architecture = file["e_flags"] >> (8 if file["e_ident"]["EI_ABIVERSION"] >= 8 else 0) & 0xFF
    symbols, kernels = list(sections[".symtab"].iter_symbols()), {}
    listed = _attributes(sections[".nv.info"].data()) if ".nv.info" in sections else ()
    for number, registers in (struct.unpack("<2I", x) for kind, x in listed if kind == _REGISTERS):
        if (name := symbols[number].name) and (info := sections.get(f".nv.info.{name}")):
            own, shared = list(_attributes(info.data())), sections.get(f".nv.shared.{name}")
            sizes = sorted(struct.unpack("<4xH2xI", x) for kind, x in own if kind == _PARAMETER)
            bounds = [struct.unpack("<3I", x) for kind, x in own if kind == _MAX_THREADS]
            reserved = _RESERVED_BYTES if architecture >= _RESERVED_SINCE else 0
            kernels[name] = CubinKernel(
                registers,
                max(shared["sh_size"] - reserved, 0) if shared else 0,
                math.prod(bounds[0]) if bounds else None,
                tuple(packed >> 18 for _, packed in sizes),
            )
    homes = {
        n for n, name in enumerate(sections) if name.startswith((".nv.constant3", ".nv.global"))
    }
    named = (each for each in symbols if each["st_shndx"] in homes and each["st_size"])
    return Cubin(architecture, kernels, {each.name: each["st_size"] for each in named})


def _attributes(section: bytes) -> Iterator[tuple[int, bytes]]:
    """Each is a form, a kind and two bytes, which in form 4 are the length of what follows."""
    at = 0
    while at < len(section):
        form, kind, length = struct.unpack_from("<2BH", section, at)
        at += 4 + (length := length if form == 4 else 0)
        yield kind, section[at - length : at]
