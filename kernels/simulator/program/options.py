"""The settings for running a whole program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gridstride.kernels.planning.geometry import LaunchGeometry
from gridstride.kernels.simulator.memory import DeviceMemory
from gridstride.kernels.simulator.module import LoadedModule


@dataclass(frozen=True)
class PendingLaunch:
    """A launch that the program has asked for, and that has not been simulated yet."""

    symbol: str
    geometry: LaunchGeometry
    arguments: tuple[bytes, ...]
    module: LoadedModule
    memory: DeviceMemory


@dataclass(frozen=True)
class ProgramOptions:
    """How to run a program.

    Attributes:
        arguments: The program's command-line arguments, without its name.
        working_folder: The folder to run in. None means this process's current folder.
        stdin: The program's input. None lets it read this process's own stdin.
        seconds: The time limit for the host code and all launches together, after compiling.
        memory_bytes: The limit on the host code's memory, and separately on device memory.
        progress: This is called with a kernel's name, the blocks done and the blocks in all.
        on_slow: This is called with a kernel's name and the fewest seconds that its launch can
            take, as soon as that is known to be minutes.
        before_launch: This is called before each launch, and returns False to end the program.
        on_output: This is called on another thread with "stdout" or "stderr" and new text.
    """

    arguments: Sequence[str] = ()
    working_folder: Path | None = None
    stdin: bytes | None = b""
    seconds: float = 120
    memory_bytes: int = 8 * 10**9
    progress: Callable[[str, int, int], None] | None = None
    before_launch: Callable[[PendingLaunch], bool] | None = None
    on_output: Callable[[str, str], None] | None = None
    on_slow: Callable[[str, float], None] | None = None
