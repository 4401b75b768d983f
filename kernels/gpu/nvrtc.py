"""Compiling CUDA C++ to machine code. This needs NVRTC but no GPU and no toolkit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cuda.bindings import nvrtc

from kernels.errors import DeviceError
from kernels.sources import headers_of


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    ptx: str
    symbols: dict[str, str]  # by entry
    registers: dict[str, int]


@cache
def nvrtc_version() -> str:
    return "{}.{}".format(*_ok(nvrtc.nvrtcVersion()))


def compile_entries(
    source: Path, entries: Sequence[str], architecture: int, defines: Sequence[str] = ()
) -> Compiled:
    headers = headers_of(source)
    texts, names = [h.read_bytes() for h in headers], [h.name.encode() for h in headers]
    (program,) = _ok(
        nvrtc.nvrtcCreateProgram(
            source.read_bytes(), source.name.encode(), len(texts), texts, names
        )
    )
    try:
        for entry in entries:
            _ok(nvrtc.nvrtcAddNameExpression(program, entry.encode()))
        options = [f"-arch=sm_{architecture}", "-std=c++17", "--ptxas-options=-v"]
        options += [f"-D{define}" for define in defines]
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = _fetch(program, "ProgramLog").decode(errors="replace").rstrip("\0")
        if failed:
            raise DeviceError(
                f"NVRTC {nvrtc_version()} could not compile {source.name} for sm_{architecture}: "
                f"{log.strip()} If the card is newer than NVRTC, install CuPy for a newer CUDA."
            )
        symbols = {
            entry: _ok(nvrtc.nvrtcGetLoweredName(program, entry.encode()))[0].decode()
            for entry in entries
        }
        used = dict(re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", log, re.DOTALL))
        registers = {
            entry: int(used[symbol]) for entry, symbol in symbols.items() if symbol in used
        }
        ptx = _fetch(program, "PTX").decode().rstrip("\0")
        return Compiled(_fetch(program, "CUBIN"), ptx, symbols, registers)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(program: Any, product: str) -> bytes:
    (size,) = _ok(getattr(nvrtc, f"nvrtcGet{product}Size")(program))
    buffer = bytearray(size)
    _ok(getattr(nvrtc, f"nvrtcGet{product}")(program, buffer))
    return bytes(buffer)


def _ok(answer: tuple[Any, ...]) -> tuple[Any, ...]:
    if answer[0]:
        raise DeviceError(f"NVRTC failed with {answer[0].name}.")
    return answer[1:]
