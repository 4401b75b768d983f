"""Kernels loaded into CuPy, from a cache of machine code that outlives the worker."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cupy

from kernels.folders import cache_folder
from kernels.gpu.nvrtc import compile_entries, nvrtc_version
from kernels.sources import fingerprint


@dataclass(frozen=True)
class Loaded:
    module: Any
    kernels: tuple[Any, ...]  # a RawKernel per entry


@cache
def load(source: Path, *entries: str, defines: tuple[str, ...] = ()) -> Loaded:
    architecture = int(cupy.cuda.Device().compute_capability)
    key = fingerprint(source, entries, defines, architecture, nvrtc_version())
    cubin = cache_folder("gpu") / f"{key}.cubin"
    symbols = cubin.with_suffix(".symbols")
    if not (cubin.exists() and symbols.exists()):
        compiled = compile_entries(source, entries, architecture, defines)
        _write_whole(cubin, compiled.cubin)
        _write_whole(symbols, " ".join(compiled.symbols.values()).encode())
    module = cupy.RawModule(path=str(cubin))
    return Loaded(module, tuple(map(module.get_function, symbols.read_text().split())))


def _write_whole(path: Path, content: bytes) -> None:
    """A worker may be killed at any moment, and must not leave half a file for the next one."""
    partial = path.with_suffix(f".{os.getpid()}.partial")
    partial.write_bytes(content)
    partial.replace(path)
