"""The results of running a whole program."""

from dataclasses import dataclass
from typing import Literal

from gridstride.kernels.simulator.results import KernelError, LaunchResult

StopKind = Literal["", "unsupported", "hang", "time_limit", "memory_limit", "protocol", "requested"]


@dataclass(frozen=True)
class ProgramLaunch:
    """All the launches of one kernel with one grid, block and amount of shared memory.

    `result` is the first of them, with the distinct errors and notes of the others added.
    """

    result: LaunchResult
    count: int


@dataclass(frozen=True)
class ProgramResult:
    """A program's output, its launches and the mistakes in its host code.

    Attributes:
        exit_status: The program's exit status, or minus the signal that it crashed with. It is
            None if the program was stopped.
        errors: The faults in host code. Each kernel's own errors are in `launches`.
        stopped: Why the program was stopped before its end, or "" if it was not.
        stop_kind: The kind of that reason. It is "requested" if `before_launch` returned False.
        copied_unwritten_memory: Whether the host was given device memory that nothing had written.
            `notes` says where.
    """

    stdout: str
    stderr: str
    exit_status: int | None
    launches: list[ProgramLaunch]
    errors: list[KernelError]
    notes: list[str]
    stopped: str = ""
    stop_kind: StopKind = ""
    copied_unwritten_memory: bool = False


class ProgramStoppedError(Exception):
    """The program must not go on. The message tells the user why."""

    def __init__(self, kind: StopKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind
