"""The state of the simulated CUDA runtime while one program runs."""

import itertools
import re
import time
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

from gridstride.kernels.planning.sources import UserProgram
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.executables import Executable
from gridstride.kernels.runtime.source_text import Parameter
from gridstride.kernels.simulator.memory import Allocation
from gridstride.kernels.simulator.module import LoadedModule
from gridstride.kernels.simulator.program.allocations import ProgramMemory, SharedFile
from gridstride.kernels.simulator.program.connection import HostCallback
from gridstride.kernels.simulator.program.host_lines import HostLines
from gridstride.kernels.simulator.program.launch_log import LaunchLog
from gridstride.kernels.simulator.program.options import ProgramOptions
from gridstride.kernels.simulator.program.output import BoundedText
from gridstride.kernels.simulator.program.process import ProgramProcess, time_limit_stop
from gridstride.kernels.simulator.program.properties import total_memory_bytes
from gridstride.kernels.simulator.program.status import (
    CallFailedError,
    Status,
    invalid_value,
)
from gridstride.kernels.simulator.program.structs import StructLayouts
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.simulator.results import ErrorKind, KernelError, with_line

_MAX_MESSAGES = 50  # At most this many host errors are kept, and this many notes.
_FIRST_HANDLE = 0x1000  # Smaller values stand for the default streams.


@dataclass
class Kernel:
    """A kernel that the program has registered."""

    symbol: str
    max_dynamic_shared: int | None = None  # This is set by `cudaFuncSetAttribute`.
    parameters: list[Parameter] | None = None  # These are looked up at the first launch.


@dataclass
class Event:
    has_timing: bool
    recorded_at: float | None = None


@dataclass
class Stream:
    flags: int = 0
    priority: int = 0


@dataclass
class Handles:
    """The streams and events that exist. The keys are the handles that the program holds."""

    streams: dict[int, Stream] = field(default_factory=dict)
    events: dict[int, Event] = field(default_factory=dict)


class Runtime:
    """Everything that the runtime's calls share.

    All work is done at the moment that it is queued. What a GPU would reveal only later, which is a
    kernel's fault and its printed text, is held back until `synchronize`.
    """

    def __init__(
        self,
        program: UserProgram,
        executable: Executable,
        gpu: GpuSpec,
        options: ProgramOptions,
        process: ProgramProcess,
        shared_file: SharedFile,
    ) -> None:
        self.source_files = dict(program.files)
        self.executable = executable
        self.gpu = gpu
        self.options = options
        self.connection = process.connection
        self.deadline = process.deadline
        self.host_lines = HostLines(process.executable_path, list(self.source_files))
        self.memory = ProgramMemory(
            self.connection, shared_file, total_memory_bytes(gpu), options.memory_bytes
        )
        self.layouts: StructLayouts  # These are received when the program has started.

        # The keys of these three are addresses in the program.
        self.kernels: dict[int, Kernel] = {}
        self.variables: dict[int, str] = {}
        self.managed_variables: dict[int, str] = {}
        self.handles = Handles()
        self.new_handles = itertools.count(_FIRST_HANDLE, 16)
        self.limits: dict[int, int] = {}
        self.device_flags = 0
        self.strings: dict[str, int] = {}  # This maps text to its address in the program.
        self.was_reset = False

        self.thread = 0  # This thread made the current call.
        self.callback: HostCallback | None = None  # The program runs this after the current call.
        self.last_errors: dict[int, Status] = {}  # The keys are threads.
        self.pending_fault = Status.cudaSuccess
        self.sticky_fault = Status.cudaSuccess
        self.pending_output = BoundedText()

        self.launch_log = LaunchLog()
        # This is the kernel parameter that last pointed into each allocation.
        self.last_parameters: WeakKeyDictionary[Allocation, Parameter] = WeakKeyDictionary()
        self.copied_unwritten_memory = False
        self.used_event_timer = False
        self.errors: dict[tuple[str, Location], KernelError] = {}
        self.notes: dict[object, str] = {}

    @cached_property
    def module(self) -> LoadedModule:
        """The program's device code, which is loaded when it is first needed."""
        return LoadedModule(self.executable.ptx, self.memory.device, list(self.source_files))

    @cached_property
    def signals_the_host(self) -> bool:
        """Whether a kernel has a system-wide fence or atomic, as one that the host polls does."""
        return bool(
            re.search(r"\b(?:membar|fence|atom|red|st\.release)[\w.]*\.sys\b", self.executable.ptx)
        )

    def unload_module(self) -> None:
        """Free the device variables, so that the next use loads them with their initial values."""
        if module := self.__dict__.pop("module", None):
            for allocation in module.variables.values():
                self.memory.device.free(allocation)

    def synchronize(self) -> None:
        """Print what kernels have printed, and fail if one of them has faulted."""
        self.connection.unprotect_all()
        if self.pending_output.length:
            self.connection.print(str(self.pending_output))
            self.pending_output = BoundedText()
        self.sticky_fault = self.sticky_fault or self.pending_fault
        if self.sticky_fault:
            raise CallFailedError(self.sticky_fault)

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise time_limit_stop(self.options.seconds)

    def write_result(self, address: int, value: int | bytes, size: int = 8) -> None:
        """Store a call's result through a pointer argument. An integer takes `size` bytes."""
        if not address:
            raise invalid_value("the pointer that should receive its result is null")
        if isinstance(value, int):
            value = (value % 256**size).to_bytes(size, "little")
        self.connection.write(address, value)

    def string_address(self, text: str) -> int:
        """Return the address of a C string that lasts as long as the program."""
        if text not in self.strings:
            content = text.encode() + b"\0"
            self.strings[text] = self.connection.allocate(len(content))
            self.connection.write(self.strings[text], content)
        return self.strings[text]

    def caller(self) -> Location:
        """Return the place in the user's source that made the current call."""
        return self.host_lines.find(self.connection.backtrace())

    def describe_place(self, place: Location) -> str:
        """Return a phrase such as " on line 12", or "" if the line is unknown."""
        return f" on {place}" if place.line else ""

    def add_error(self, kind: ErrorKind, place: Location, message: str) -> None:
        """List an error in host code, unless that place already has one of its kind."""
        if len(self.errors) < _MAX_MESSAGES or kind == "host_crash":
            message = with_line(message, place.file, place.line)
            error = KernelError(kind, message, place.line or None, place.file)
            self.errors.setdefault((kind, place), error)

    def add_note(self, key: object, note: str) -> None:
        """Add a note, unless there is one with the same key."""
        if len(self.notes) < _MAX_MESSAGES:
            self.notes.setdefault(key, note)
