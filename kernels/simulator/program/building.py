"""Getting a program's executable from the disk cache or the compiler, and explaining failures."""

import json
import platform
import re
import sys
from dataclasses import astuple

from gridstride.kernels.errors import InputError
from gridstride.kernels.names import demangle_symbol
from gridstride.kernels.planning.sources import UserProgram, fingerprint
from gridstride.kernels.runtime.caches import cached_contents
from gridstride.kernels.runtime.executables import (
    Executable,
    KernelResources,
    build_executable,
    toolchain_stamp,
)
from gridstride.kernels.runtime.nvcc import NVCC_INSTALL_HINT, find_nvcc
from gridstride.kernels.runtime.subprocesses import run_in_subprocess
from gridstride.kernels.runtime.user_programs import COMPILE_SECONDS
from gridstride.kernels.simulator.program.stand_in import stand_in_source

_UNDEFINED_FUNCTION = re.compile(
    r"undefined reference to [`'](.+)'|Unresolved extern function '(.+)'"
)
_MAX_FUNCTIONS_LISTED = 3
_MAX_REASON_LENGTH = 300


class ProgramCompileError(InputError):
    """The program does not compile. `log` is nvcc's output, which may quote any included file."""

    def __init__(self, log: str) -> None:
        reason = next((line for line in log.splitlines() if re.search("error|fatal", line)), "")
        super().__init__(f"The program does not compile. {reason[:_MAX_REASON_LENGTH]}".strip())
        self.log = log


def build_program(program: UserProgram, architecture: int) -> Executable:
    """Return the program's executable. Raises InputError if it cannot be built."""
    if sys.platform != "linux":
        raise InputError("Running a whole program needs Linux. On Windows, use WSL.")
    if not find_nvcc():
        raise InputError(
            f"Running a whole program needs nvcc, which was not found. {NVCC_INSTALL_HINT}"
        )
    if not program.is_self_contained:
        return _build(program, architecture)

    def build_cache_files() -> list[bytes]:
        built = _build(program, architecture)
        kernels = {symbol: astuple(kernel) for symbol, kernel in built.kernels.items()}
        metadata = [built.log, built.ptx, kernels, built.reads_timer]
        return [built.content, json.dumps(metadata).encode()]

    host = platform.machine(), platform.libc_ver()
    key = fingerprint(program, architecture, stand_in_source(), toolchain_stamp(), host)
    content, metadata = cached_contents("programs", key, (".bin", ".json"), build_cache_files)
    log, ptx, kernels, reads_timer = json.loads(metadata)
    resources = {symbol: KernelResources(*values) for symbol, values in kernels.items()}
    return Executable(log, content, ptx, resources, reads_timer)


def _build(program: UserProgram, architecture: int) -> Executable:
    built = run_in_subprocess(
        build_executable, program, architecture, stand_in_source(), seconds=COMPILE_SECONDS
    )
    if built.content:
        return built
    raise _explain_failure(built.log)


def _explain_failure(log: str) -> InputError:
    """Return the error for a failed compile or link."""
    names = (demangle_symbol("".join(match)) for match in _UNDEFINED_FUNCTION.findall(log))
    undefined = list(dict.fromkeys(names))
    if "main" in undefined:
        return InputError(
            "This file has no `main` function, so it cannot run as a program. Add a `main`, or use "
            "`gridstride init` to describe how to launch the file's kernel."
        )
    if undefined:
        listed = ", ".join(f"`{name}`" for name in undefined[:_MAX_FUNCTIONS_LISTED])
        if len(undefined) > _MAX_FUNCTIONS_LISTED:
            listed += f" and {len(undefined) - _MAX_FUNCTIONS_LISTED} more"
        return InputError(
            f"The program uses {listed}, which this file does not define. The missing code is in "
            "another source file or in a library. For each other source file, add a line such as "
            '`#include "other.cu"` to this file.'
        )
    if "requires separate compilation mode" in log:
        return InputError(
            "This program launches a kernel from another kernel. The simulator does not support "
            "this (dynamic parallelism). Launch every kernel from the host instead."
        )
    return ProgramCompileError(log)
