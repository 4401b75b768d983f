"""Building a user's whole CUDA program with nvcc, linked against a stand-in for the CUDA runtime.

A compile may never finish, so call `build_executable` only in a process that can be killed.
"""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.sources import Program, UserProgram, fingerprint
from gridstride.kernels.runtime.caches import cached_contents
from gridstride.kernels.runtime.cubins import preload_elf_reader, read_cubin
from gridstride.kernels.runtime.nvcc import find_nvcc, include_flags, run_nvcc
from gridstride.kernels.runtime.nvrtc import CompileResult, with_default_options
from gridstride.kernels.runtime.user_programs import (
    SOURCE_FILE_NAME,
    build_folder,
    should_retry_as_cpp20,
)

# These only make nvcc accept more programs, so a file builds without its Makefile's flags.
_PERMISSIVE_FLAGS = ("--extended-lambda", "--expt-relaxed-constexpr")
# Without position independence, an address in a backtrace is also its address in the file.
_LINK_FLAGS = ("--no-device-link", "-cudart=none", "-cudadevrt=none", "-Xcompiler=-no-pie,-pthread")
_USES_OPENMP = re.compile(r"#\s*pragma\s+omp\b|\bomp\.h\b")
_NVIDIA_FUNCTION = re.compile(
    r"(?:_*cuda|cu|cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|nccl|nvjpeg|nvml|nvrtc|"
    r"nvtx|npp[is]?)[A-Z]\w*",
    re.ASCII,
)
_TIMER_FUNCTION = re.compile(
    r"clock|clock_gettime|gettimeofday|timespec_get|times|getrusage|difftime|omp_get_wtime|"
    r"_ZNSt\w*chrono\w*3nowEv"
)


@dataclass(frozen=True)
class KernelResources:
    """What the assembler reported about one kernel."""

    registers: int
    static_shared: int
    launch_bounds: int  # The block size limit from `__launch_bounds__`, or 0.
    spilled_bytes: int
    stack_bytes: int  # The local memory that each thread needs.


@dataclass(frozen=True)
class Executable:
    """A built program. If the build failed, `content` is empty and `log` says why."""

    log: str
    content: bytes = b""
    ptx: str = ""
    kernels: dict[str, KernelResources] = field(default_factory=dict)  # The keys are symbols.
    reads_timer: bool = False  # The host code refers to a clock.


def toolchain_stamp() -> list[tuple[str, float]]:
    """Return a value for cache keys, which changes when nvcc or this module's flags do."""
    return [(str(file), file.stat().st_mtime) for file in (find_nvcc(), Path(__file__)) if file]


def build_executable(program: UserProgram, architecture: int, stand_in: str) -> Executable:
    """Compile a program once, and link it against the C++ source `stand_in`.

    Each function of NVIDIA's libraries that `stand_in` lacks is defined to pass its own name to
    `gridstride_forward`, so the program links and only a call that it really makes is refused.
    Raises InputError if there is no host compiler.
    """
    os.environ["LC_ALL"] = "C"  # The tools' messages are parsed, so they must be in English.
    with build_folder(program) as folder, ThreadPoolExecutor(1) as pool:
        (folder / SOURCE_FILE_NAME).write_text(program.files[0][1], "utf-8", "replace")
        stand_in_object = pool.submit(_compile_stand_in, stand_in, folder)
        pool.submit(preload_elf_reader)

        text = "".join(content for _, content in program.files)
        openmp_flags = ["-Xcompiler=-fopenmp"] if _USES_OPENMP.search(text) else []
        flags = [*include_flags(folder, text, program.folders), *openmp_flags]
        succeeded, log = _compile(folder, flags, program.options, architecture)
        if not succeeded and should_retry_as_cpp20(program, log):
            succeeded, log = _compile(folder, flags, (*program.options, "-std=c++20"), architecture)
        (folder / ".stand_in.o").write_bytes(stand_in_object.result())
        if not succeeded:
            return Executable(log)

        undefined = _undefined_symbols(folder / ".program.o")
        succeeded, link_log = _link(folder, undefined, stand_in, openmp_flags)
        if not succeeded:
            return Executable(link_log)
        (ptx_file,) = (folder / ".kept").glob("*.ptx")
        (cubin_file,) = (folder / ".kept").glob("*.cubin")
        return Executable(
            log=log,
            content=(folder / ".program").read_bytes(),
            ptx=ptx_file.read_text(errors="replace"),
            kernels=_kernel_resources(CompileResult(log, cubin_file.read_bytes())),
            reads_timer=any(map(_TIMER_FUNCTION.fullmatch, undefined)),
        )


def _compile(
    folder: Path, flags: list[str], options: tuple[str, ...], architecture: int
) -> tuple[bool, str]:
    """Compile the main file to `.program.o`, and leave its PTX and its cubin in `.kept`."""
    architecture_option, *other_options = with_default_options(options, architecture)
    version = architecture_option.removeprefix("-arch=sm_")
    (folder / ".kept").mkdir(exist_ok=True)
    arguments = [
        *("-c", SOURCE_FILE_NAME, "-o", ".program.o", "--keep", "--keep-dir=.kept"),
        f"-gencode=arch=compute_{version},code=sm_{version}",
        *("-lineinfo", "-Xptxas=-v", "-Xcompiler=-g1", *_PERMISSIVE_FLAGS),
        *flags,
        *other_options,
    ]
    return run_nvcc(arguments, folder)


def _compile_stand_in(source: str, folder: Path) -> bytes:
    """Return the stand-in's object file, which is compiled only once for each nvcc."""

    def build() -> list[bytes]:
        (folder / ".stand_in.cpp").write_text(source)
        arguments = ["-c", "-std=c++17", ".stand_in.cpp", "-o", ".stand_in.o"]
        succeeded, log = run_nvcc(arguments, folder)
        if not succeeded:
            reason = next((line for line in log.splitlines() if "error" in line), log.strip())
            raise InputError(
                f"nvcc cannot compile host code on this machine ({reason}). Install a g++ that "
                "this nvcc supports, and put it first on the PATH."
            )
        return [(folder / ".stand_in.o").read_bytes()]

    key = fingerprint(Program((("stand_in.cpp", source),), ()), toolchain_stamp())
    return cached_contents("programs", key, (".o",), build)[0]


def _undefined_symbols(object_file: Path) -> list[str]:
    command = ["nm", "--undefined-only", "--portability", str(object_file)]
    listing = subprocess.run(command, capture_output=True, check=False).stdout
    return [line.split()[0] for line in listing.decode(errors="replace").splitlines()]


def _link(folder: Path, undefined: list[str], stand_in: str, flags: list[str]) -> tuple[bool, str]:
    """Link `.program`, with a forwarding definition of each NVIDIA function that is missing."""
    inputs = [".program.o", ".stand_in.o"]
    defined = set(re.findall(r"(\w+)\(", stand_in))
    missing = [
        name for name in undefined if _NVIDIA_FUNCTION.fullmatch(name) and name not in defined
    ]
    if missing:
        lines = ["long gridstride_forward(const char*, const void*, unsigned long);"]
        for name in missing:
            lines.append(f'long {name}(void) {{ return gridstride_forward("{name}", "", 0); }}')
        (folder / ".missing.c").write_text("\n".join(lines))
        inputs.append(".missing.c")
    return run_nvcc([*_LINK_FLAGS, *flags, *inputs, "-ldl", "-o", ".program"], folder)


def _kernel_resources(result: CompileResult) -> dict[str, KernelResources]:
    return {
        symbol: KernelResources(
            kernel.registers,
            kernel.static_shared,
            kernel.max_threads or 0,
            result.spilled_bytes(symbol),
            kernel.local_bytes,
        )
        for symbol, kernel in read_cubin(result.cubin).kernels.items()
    }
