"""A profile's kernel launches, in a form that does not depend on which profiler recorded them."""

from array import array
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gridstride.explore.audit.counters import LaunchCounters
from gridstride.explore.audit.host import HostActivity
from gridstride.kernels.errors import InputError, replace_unprintable
from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.occupancy import Resources
from gridstride.kernels.planning.specs import CAPABILITIES, MAX_SMS, Dim3, GpuSpec

MAX_LAUNCHES = 5_000_000
MAX_GPU_NAME_LENGTH = 80
GRAPHS_NAME = "CUDA graphs"  # This replaces the kernel's name for a graph that was recorded whole.
MAX_DURATION_US = 1e12
MAX_TIMESTAMP_US = 1e19
_MAX_SHARED_WITHOUT_OPT_IN = 48 * 1024


class ProfiledLaunch(NamedTuple):
    """A launch's kernel, device, grid, block and resources, without its timing."""

    name: str
    device: int
    grid: Dim3 | None  # The grid and the block are None if the profile does not record them.
    block: Dim3 | None
    registers: int = 0
    shared: int = 0  # This is static plus dynamic shared memory, in bytes.
    # These are the blocks per SM that each resource allows, if the profiler reports them.
    block_limits: tuple[tuple[str, int], ...] = ()

    @property
    def is_graph(self) -> bool:
        return self.name == GRAPHS_NAME

    @property
    def probe(self) -> Probe | None:
        """The launch in the form that the launch checker takes, or None if it has no grid."""
        if not (self.grid and self.block):
            return None
        # The launch did run, so a kernel with this much shared memory must have opted in.
        has_opted_in = self.shared > _MAX_SHARED_WITHOUT_OPT_IN
        resources = Resources(self.registers, 0, self.shared, opt_in=has_opted_in)
        return Probe(self.grid, self.block, resources)


@dataclass(frozen=True)
class LaunchCaller:
    """The host code that made a launch. A field is empty if the profile does not record it."""

    operator: str = ""  # This is a PyTorch operator or an NVTX range.
    inputs: str = ""  # This is JSON with the operator's "Input Dims" and related fields.
    source: str = ""  # This is the innermost stack frame in the user's own code.


@dataclass(eq=False)
class Profile:
    """The launches in a profile, stored as parallel arrays because there can be millions.

    Attributes:
        tool: The name of the profiler.
        file_name: The name of the file that was read, or "" if it is unknown.
        no_kernels_advice: What to tell the user if the profile has no launches.
        gpus: The GPUs that the profile describes, by device number.
        capabilities: The compute capability of each device for which it is known, such as "9.0".
        non_nvidia_gpu: The GPU's name if another vendor made it, or "".
        has_timeline: Whether the launches ran with the program's own timing and concurrency.
        notes: Caveats about how the profiler measures.
        counters: The hardware counters of each run of a distinct launch, if they were measured.
        launch_ids: An ID for each distinct `ProfiledLaunch`, numbered in order of first appearance.
        launches, streams, starts_us, durations_us: Each launch's ID, stream, start and duration.
        callers: Each launch's caller, by the launch's index in those arrays.
        host: What the host was doing meanwhile.
    """

    tool: str
    file_name: str = ""
    no_kernels_advice: str = "Profile a program that launches at least one kernel."
    gpus: dict[int, GpuSpec] = field(default_factory=dict)
    capabilities: dict[int, str] = field(default_factory=dict)
    non_nvidia_gpu: str = ""
    has_timeline: bool = True
    notes: list[str] = field(default_factory=list)
    counters: dict[ProfiledLaunch, list[LaunchCounters]] = field(default_factory=dict)
    launch_ids: dict[ProfiledLaunch, int] = field(default_factory=dict)
    launches: "array[int]" = field(default_factory=lambda: array("q"))
    streams: "array[int]" = field(default_factory=lambda: array("q"))
    starts_us: "array[float]" = field(default_factory=lambda: array("d"))
    durations_us: "array[float]" = field(default_factory=lambda: array("d"))
    callers: dict[int, LaunchCaller] = field(default_factory=dict)
    host: HostActivity = field(default_factory=HostActivity)

    def add(
        self, launch: ProfiledLaunch, stream: object, start_us: float, duration_us: float
    ) -> None:
        """Append a launch. Raise InputError if its times are impossible or the profile is full."""
        if not (0 <= duration_us < MAX_DURATION_US and abs(start_us) < MAX_TIMESTAMP_US):
            raise InputError(
                f"Launch {len(self.launches) + 1:,} has impossible times: it starts at "
                f"{start_us:g} µs and lasts {duration_us:g} µs. Export the profile again."
            )
        if len(self.launches) == MAX_LAUNCHES:
            raise InputError(
                f"The profile has over {MAX_LAUNCHES:,} launches, which is the most that "
                "gridstride can read. Profile fewer steps."
            )
        self.launches.append(self.launch_ids.setdefault(launch, len(self.launch_ids)))
        self.streams.append(hash(stream))
        self.starts_us.append(start_us)
        self.durations_us.append(duration_us)

    def add_gpu(self, device: int, name: Any, major: Any, minor: Any, sms: Any) -> None:
        """Record a device's GPU from a file's unvalidated name, compute capability and SM count.

        The GPU's other limits come from the table of compute capabilities. If the capability is
        not in that table, or the SM count is invalid, the GPU stays unknown.
        """
        spec = CAPABILITIES.get(f"{major}.{minor}")
        if spec:
            self.capabilities[device] = f"{major}.{minor}"
        if spec and 0 < count_or_zero(sms) <= MAX_SMS:
            label = replace_unprintable(str(name or f"{spec.name} ({sms} SMs)"))
            self.gpus[device] = replace(spec, name=label[:MAX_GPU_NAME_LENGTH], sms=sms)


def build_launch(
    name: str, device: Any, grid: Any, block: Any, registers: Any, shared: Any
) -> ProfiledLaunch:
    """Build a launch from a file's unvalidated values, treating any invalid one as missing."""
    return ProfiledLaunch(
        name,
        count_or_zero(device),
        _dim3_or_none(grid),
        _dim3_or_none(block),
        count_or_zero(registers),
        count_or_zero(shared),
    )


def count_or_zero(value: Any) -> int:
    """Return `value` if it is an unsigned 32-bit integer, and otherwise 0."""
    return value if type(value) is int and 0 <= value < 2**32 else 0


def _dim3_or_none(sizes: Any) -> Dim3 | None:
    """Return `sizes` as a tuple if it is three positive integers, and otherwise None."""
    if isinstance(sizes, list | tuple) and len(sizes) == 3 and all(map(count_or_zero, sizes)):
        return sizes[0], sizes[1], sizes[2]
    return None
