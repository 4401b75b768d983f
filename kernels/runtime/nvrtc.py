"""Compiling with NVRTC, which needs neither a GPU nor a CUDA toolkit.

The library is called through ctypes. `cuda.core` would need the `cuda-bindings` of one CUDA
version, and no single version can be installed beside every PyTorch.
"""

import re
from collections.abc import Sequence
from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer
from dataclasses import dataclass
from functools import cache
from typing import Any

from gridstride.kernels.errors import DeviceError
from gridstride.kernels.planning.sources import Program
from gridstride.kernels.runtime.cubins import read_cubin


@dataclass(frozen=True)
class CompileResult:
    """The result of a compile. If it failed, `cubin` is empty and `log` says why."""

    log: str
    cubin: bytes = b""
    ptx: str = ""
    symbols: tuple[str, ...] = ()  # The mangled name of each of the program's entries.

    @property
    def registers(self) -> list[int]:
        """The registers per thread of each kernel in `symbols`."""
        return [read_cubin(self.cubin).kernels[symbol].registers for symbol in self.symbols]

    def spilled_bytes(self, symbol: str) -> int:
        """Return a kernel's bytes of spill stores, which only the ptxas log reports."""
        _, _, from_kernel = self.log.partition(f"entry function '{symbol}'")
        kernel_log, _, _ = from_kernel.partition("Compiling entry")
        match = re.search(r"(\d+) bytes spill stores", kernel_log)
        return int(match[1]) if match else 0


@cache
def _nvrtc() -> CDLL:
    """Load the NVRTC library. Raises DeviceError if it is not installed."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (ImportError, RuntimeError):
        raise DeviceError(
            "Compiling CUDA needs NVRTC, which is not installed. "
            "Run `gridstride doctor` to see what to install."
        ) from None


@cache
def nvrtc_version() -> str:
    major, minor = c_int(), c_int()
    _nvrtc().nvrtcVersion(byref(major), byref(minor))
    return f"{major.value}.{minor.value}"


@cache
def supported_architectures() -> tuple[int, ...]:
    """Return the architectures that the installed NVRTC can compile for, such as 90 for sm_90."""
    count = c_int()
    _check(_nvrtc().nvrtcGetNumSupportedArchs(byref(count)))
    architectures = (c_int * count.value)()
    _check(_nvrtc().nvrtcGetSupportedArchs(architectures))
    return tuple(architectures)


def _check_architecture(architecture: int) -> None:
    """Raise DeviceError, naming the fix, if NVRTC cannot compile for this architecture."""
    if architecture in supported_architectures():
        return
    if architecture < min(supported_architectures()):
        fix = (
            "CUDA 13 no longer supports this architecture. Run `pip uninstall nvidia-cuda-nvrtc` "
            "to remove CUDA 13's NVRTC, and gridstride will use CUDA 12's NVRTC instead."
        )
    elif architecture == 101:
        fix = "CUDA 13 renamed this architecture to sm_110."
    else:
        fix = (
            'Run `pip install -U "nvidia-cuda-nvrtc>=13" nvidia-cuda-runtime`. These packages '
            "need a CUDA 13 driver."
        )
    raise DeviceError(f"NVRTC {nvrtc_version()} cannot compile for sm_{architecture}. {fix}")


def compile_with_nvrtc(program: Program, architecture: int) -> CompileResult:
    """Compile a program in this process. Errors in the source are returned in the result's log."""
    _check_architecture(architecture)
    nvrtc = _nvrtc()
    handle = _create_program(program)
    try:
        for entry in program.entries:
            _check(nvrtc.nvrtcAddNameExpression(handle, _c_string(entry)))
        options = with_default_options(program.options, architecture)
        flags = ["--ptxas-options=-v", *_no_cache_flags(), *options]
        failed = nvrtc.nvrtcCompileProgram(handle, len(flags), _c_string_array(flags))
        log = _get_output(handle, "ProgramLog").decode(errors="replace").rstrip("\0")
        if failed:
            return CompileResult(log)
        ptx = _get_output(handle, "PTX").decode(errors="replace").rstrip("\0")
        symbols = tuple(_mangled_name(handle, entry) for entry in program.entries)
        return CompileResult(log, _get_output(handle, "CUBIN"), ptx, symbols)
    finally:
        nvrtc.nvrtcDestroyProgram(byref(handle))


def with_default_options(options: Sequence[str], architecture: int) -> list[str]:
    """Return the options with `-arch` set to the GPU's, and C++17 unless they name a standard.

    A given `-arch` is dropped, unless it asks for this GPU's specific features, as sm_90a does.
    """
    arch_option = f"-arch=sm_{architecture}"
    if f"{arch_option}a" in options:
        arch_option += "a"
    defaults = [arch_option]
    if not any(option.startswith("-std=") for option in options):
        defaults.append("-std=c++17")
    return defaults + [option for option in options if not option.startswith("-arch=")]


def _create_program(program: Program) -> c_void_p:
    """Create an NVRTC program and return its handle, which the caller must destroy."""
    (source_name, source_text), *headers = program.files
    handle = c_void_p()
    status = _nvrtc().nvrtcCreateProgram(
        byref(handle),
        _c_string(source_text),
        _c_string(source_name),
        len(headers),
        _c_string_array([text for _, text in headers]),
        _c_string_array([name for name, _ in headers]),
    )
    _check(status)
    return handle


def _no_cache_flags() -> list[str]:
    """Return the flag that turns off NVRTC's own cache, in the versions that have one.

    That cache starts the driver, and its results lack the ptxas log.
    """
    version = tuple(map(int, nvrtc_version().split(".")))
    return ["--no-cache"] if version >= (12, 9) else []


def _c_string(text: str) -> bytes:
    return text.encode(errors="replace")


def _c_string_array(texts: Sequence[str]) -> Any:
    return (c_char_p * len(texts))(*map(_c_string, texts))


def _mangled_name(handle: c_void_p, entry: str) -> str:
    name = c_char_p()
    _check(_nvrtc().nvrtcGetLoweredName(handle, _c_string(entry), byref(name)))
    return (name.value or b"").decode()


def _get_output(handle: c_void_p, name: str) -> bytes:
    """Return one output of a compile: "ProgramLog", "PTX" or "CUBIN"."""
    size = c_size_t()
    _check(_nvrtc()[f"nvrtcGet{name}Size"](handle, byref(size)))
    buffer = create_string_buffer(size.value)
    _check(_nvrtc()[f"nvrtcGet{name}"](handle, buffer))
    return buffer.raw


def _check(status: int) -> None:
    """Raise DeviceError if an NVRTC call returned an error status."""
    if status:
        raise DeviceError(
            f"NVRTC failed with status {status}. Run `gridstride doctor` to check the installation."
        )
