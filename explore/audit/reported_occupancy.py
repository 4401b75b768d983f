"""A launch prediction that uses the occupancy limits that a profiler reported.

A profiler knows things that a launch's sizes do not show, such as the kernel's barriers, and how
the SM's memory was divided between shared memory and the L1 cache.
"""

from dataclasses import dataclass
from functools import cached_property

from gridstride.explore.limits.prediction import Prediction
from gridstride.kernels.planning.occupancy import Occupancy, occupancy
from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.units import round_up


@dataclass(frozen=True, repr=False)
class ReportedPrediction(Prediction):
    """A prediction in which `block_limits` replace the computed limits on the blocks per SM."""

    block_limits: tuple[tuple[str, int], ...] = ()

    @cached_property
    def occupancy(self) -> Occupancy:
        computed = occupancy(self.gpu, self.probe.block_threads, self.probe.resources)
        limits = computed.blocks_allowed_by | dict(self.block_limits)
        threads = min(limits.values()) * round_up(self.probe.block_threads, WARP_SIZE)
        return Occupancy(limits, min(threads / self.gpu.threads_per_sm, 1))
