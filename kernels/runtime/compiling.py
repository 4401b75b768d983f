"""Compiling CUDA C++ to machine code, with caches in memory and on disk and a background pool."""

import json
from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache, lru_cache

from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.planning.sources import Program, UserProgram, fingerprint
from gridstride.kernels.runtime.caches import cached_contents
from gridstride.kernels.runtime.cpu.detection import cpu_spec
from gridstride.kernels.runtime.nvcc import find_nvcc
from gridstride.kernels.runtime.nvrtc import CompileResult, compile_with_nvrtc, nvrtc_version
from gridstride.kernels.runtime.subprocesses import is_compile_process, run_in_reused_subprocess
from gridstride.kernels.runtime.user_programs import compile_user_program

# The compiles that were submitted to the background pool, by program and architecture.
_BACKGROUND: dict[tuple[Program, int], Future[CompileResult]] = {}
_MAX_BACKGROUND = 512
_STOPPED_PREFIX = "nvrtc: fatal: "  # This starts the log of a compile that did not finish.


@dataclass
class _CompileFailedError(Exception):
    """A failed compile. It is raised to bypass the disk cache, as a reinstall may fix it."""

    result: CompileResult


@lru_cache(maxsize=512)
def compile_cached(program: Program, architecture: int, /) -> CompileResult:
    """Compile a program or return the cached result. A failed compile has no cubin.

    This waits for a background compile that has begun, and takes over one that is still queued.
    """
    future = _BACKGROUND.get((program, architecture))
    if future and not future.cancel():
        return future.result()
    return _compile_with_disk_cache(program, architecture)


def compile_in_parallel(
    now: Collection[Program], later: Iterable[Program], architecture: int
) -> None:
    """Compile programs in parallel, waiting for those in `now` but not for those in `later`.

    Compiles that are still queued from an earlier call are cancelled.
    """
    cancelled = [key for key, future in _BACKGROUND.items() if future.cancel()]
    oldest = list(_BACKGROUND)[:-_MAX_BACKGROUND]
    for key in {*cancelled, *oldest}:
        del _BACKGROUND[key]
    for program in (*now, *later):
        if (program, architecture) not in _BACKGROUND:
            future = _pool().submit(_compile_with_disk_cache, program, architecture)
            _BACKGROUND[program, architecture] = future
    wait(_BACKGROUND[program, architecture] for program in now)


def compile_in_parallel_for(jobs: Iterable[tuple[Program, int]]) -> None:
    """Compile each program for the architecture that is paired with it, and wait for them all."""
    wait([_pool().submit(compile_cached, *job) for job in jobs])


def compile_or_raise(program: Program, architecture: int) -> CompileResult:
    """Compile a program that is expected to compile. Raises DeviceError if it does not."""
    result = compile_cached(program, architecture)
    if not result.cubin:
        raise DeviceError(
            f"NVRTC {nvrtc_version()} could not compile {program.files[0][0]} for "
            f"sm_{architecture}: {result.log.strip()} If the GPU is newer than NVRTC, run "
            "`gridstride doctor` to see what to install."
        )
    return result


def was_compiler_stopped(result: CompileResult) -> bool:
    """Return whether a compile crashed, or reached its limit on time or memory."""
    return result.log.startswith(_STOPPED_PREFIX)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cpu_spec().cores)


def _compile_with_disk_cache(program: Program, architecture: int) -> CompileResult:
    """Compile through the disk cache, unless the program includes files that its key misses."""
    if not program.is_self_contained:
        return _compile(program, architecture)

    def build_cache_files() -> list[bytes]:
        result = _compile(program, architecture)
        if not result.cubin:
            raise _CompileFailedError(result)
        return [result.cubin, json.dumps([result.log, result.ptx, *result.symbols]).encode()]

    nvcc = find_nvcc() if isinstance(program, UserProgram) else None
    nvcc_modified = nvcc.stat().st_mtime if nvcc else None
    key = fingerprint(program, architecture, nvrtc_version(), nvcc_modified)
    try:
        cubin, metadata = cached_contents("gpu", key, (".cubin", ".json"), build_cache_files)
    except _CompileFailedError as error:
        return error.result
    log, ptx, *symbols = json.loads(metadata)
    return CompileResult(log, cubin, ptx, tuple(symbols))


def _compile(program: Program, architecture: int) -> CompileResult:
    """Compile a program. A user's program always compiles in a subprocess with a memory limit.

    A crash then fails only that program. Subprocesses also scale better than threads: NVRTC's
    threads share a lock, so 16 of them do the work of 4.
    """
    if not isinstance(program, UserProgram):
        return compile_with_nvrtc(program, architecture)
    if is_compile_process():
        return compile_user_program(program, architecture)
    try:
        return run_in_reused_subprocess(compile_user_program, program, architecture)
    except (DeviceError, InputError) as error:
        return CompileResult(f"{_STOPPED_PREFIX}{error}")
