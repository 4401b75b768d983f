"""A plan: the launches that a kernel and configuration would make for one call.

The limit checks, the charts and the launcher all read the same plan.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gridstride.kernels.planning.geometry import LaunchGeometry
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.limits import Violation, explain_violations, find_violations
from gridstride.kernels.planning.occupancy import Occupancy, Resources, occupancy
from gridstride.kernels.planning.specs import DeviceSpec, Dim3, GpuSpec, require_gpu
from gridstride.kernels.planning.work import BlockWork

if TYPE_CHECKING:
    from gridstride.kernels.planning.call import Call
    from gridstride.kernels.planning.kernel import Kernel

MAX_LAUNCHES = 20_000


@dataclass(frozen=True, slots=True)
class Launch:
    """One kernel launch, and the work that each of its blocks does.

    On the CPU, a launch is a parallel region, and each block on grid.x stands for one thread.
    """

    grid: Dim3
    block: Dim3
    work: BlockWork
    uncapped_x: int  # This is what grid.x would be without a grid cap.
    origin: tuple[int, int] = (0, 0)  # If a grid is split, this part starts at this (y, z).
    shared_bytes: int = 0

    @property
    def rows(self) -> int:
        """The number of rows in the grid. A row is all the blocks with the same y and z."""
        return self.grid[1] * self.grid[2]

    @property
    def blocks(self) -> int:
        return self.grid[0] * self.rows

    @property
    def is_capped(self) -> bool:
        """Whether a grid cap has made grid.x smaller."""
        return self.grid[0] < self.uncapped_x

    @property
    def rows_per_work_row(self) -> int:
        """The number of grid rows that each row of `work` stands for."""
        return self.rows // self.work.rows


@dataclass(frozen=True)
class Plan:
    """The launches for one call, worked out without running anything."""

    call: "Call[Any]"
    kernel: "Kernel[Any, Any]"
    knobs: Knobs
    device: DeviceSpec
    launches: tuple[Launch, ...]

    @cached_property
    def entry(self) -> str:
        """The kernel function to launch, with its template arguments."""
        return self.kernel.entry(self.call, self.knobs, self.device)

    @cached_property
    def blocks(self) -> int:
        return sum(launch.blocks for launch in self.launches)

    @cached_property
    def idle_blocks(self) -> int:
        """The number of blocks, over all launches, that write no elements."""
        return sum(launch.work.idle_blocks * launch.rows_per_work_row for launch in self.launches)

    @property
    def block_threads(self) -> int:
        return math.prod(self.launches[0].block) if self.launches else 0

    @property
    def gpu(self) -> GpuSpec:
        """The device's spec. Raises InputError if the plan is for a CPU."""
        return require_gpu(self.device)

    @cached_property
    def resources(self) -> Resources:
        return self.kernel.resources(self, self.gpu)

    @property
    def uncapped(self) -> "Plan":
        """The same plan with the grid cap removed."""
        knobs = {**self.knobs, "grid_cap": "none"}
        launches = tuple(self.kernel.launches(self.call, knobs, self.device))
        return replace(self, knobs=knobs, launches=launches)

    @cached_property
    def occupancy(self) -> Occupancy:
        return occupancy(self.gpu, self.block_threads, self.resources)

    @property
    def blocks_per_wave(self) -> int:
        """The number of blocks that the GPU runs at once, which is one wave."""
        return self.occupancy.blocks_per_sm * self.gpu.sms

    @property
    def waves(self) -> float:
        """The number of waves in the largest launch: its blocks divided by `blocks_per_wave`."""
        return max(launch.blocks for launch in self.launches) / self.blocks_per_wave

    @property
    def rejection_reason(self) -> str:
        """A message on why the plan cannot be launched and how to fix it, or "" if it can."""
        return explain_violations(self.violations)

    @cached_property
    def violations(self) -> list[Violation]:
        """The reasons why this plan cannot be launched, with only the first for each limit."""
        if not isinstance(self.device, GpuSpec) or not self.launches:
            return []
        reported = self.kernel.violations(self.call, self.knobs)
        distinct_sizes = dict.fromkeys((launch.grid, launch.block) for launch in self.launches)
        for grid, block in distinct_sizes:
            reported_limits = {violation.limit for violation in reported}
            for violation in find_violations(
                self.device, LaunchGeometry(grid, block, self.resources)
            ):
                if violation.limit not in reported_limits:
                    reported.append(violation)
        return reported
