"""Running a whole CUDA program, with its own `main`, on a machine that has no GPU.

The program's host code runs natively in a child process. It is linked against a stand-in for the
CUDA runtime that forwards every call to this process, where `calls/` answers it and hands each
launch to the simulator.
"""

from gridstride.kernels.runtime.source_text import has_main
from gridstride.kernels.simulator.program.building import ProgramCompileError
from gridstride.kernels.simulator.program.options import PendingLaunch, ProgramOptions
from gridstride.kernels.simulator.program.results import ProgramLaunch, ProgramResult, StopKind
from gridstride.kernels.simulator.program.running import run_program

__all__ = [
    "PendingLaunch",
    "ProgramCompileError",
    "ProgramLaunch",
    "ProgramOptions",
    "ProgramResult",
    "StopKind",
    "has_main",
    "run_program",
]
