"""Compile a user's kernel for any architecture to get its resources and SASS. No GPU is needed."""

from dataclasses import dataclass
from functools import lru_cache

from gridstride.kernels.errors import DeviceError
from gridstride.kernels.runtime.compiling import compile_cached
from gridstride.kernels.runtime.listings import disassemble
from gridstride.kernels.runtime.subprocesses import run_in_subprocess
from gridstride.kernels.runtime.user_programs import COMPILE_SECONDS
from gridstride.kernels.targets.source.building import BuildResult, build_kernel
from gridstride.kernels.targets.source.source_unit import SourceUnit


@dataclass(frozen=True)
class Inspection:
    """The compiler's report, and the SASS, which is empty unless a named kernel compiled."""

    built: BuildResult
    sass: str


def inspect_source(source: SourceUnit, architecture: int) -> Inspection:
    """Compile and disassemble `source` in a subprocess with a time limit, and cache the result."""
    return _inspect_cached(source, source.program.stamp, architecture)


@lru_cache(maxsize=64)
def _inspect_cached(source: SourceUnit, _stamp: str, architecture: int) -> Inspection:
    """Compile in a subprocess. `_stamp` is only a cache key, so a changed program recompiles."""
    return run_in_subprocess(
        _compile_and_disassemble, source, architecture, seconds=COMPILE_SECONDS
    )


def _compile_and_disassemble(source: SourceUnit, architecture: int) -> Inspection:
    built = build_kernel(source, architecture)
    if built.errors or not source.kernel:
        return Inspection(built, "")
    try:
        sass = disassemble(compile_cached(source.program, architecture).cubin)
    except DeviceError as error:
        sass = f"// {error}"
    return Inspection(built, sass)
