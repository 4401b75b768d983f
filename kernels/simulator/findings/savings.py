"""What a launch would demand of the GPU if a finding's advice were followed, and what that saves.

A rule describes its advice as a `Fix`, which edits a `Revision` of the launch. The revision's
demands are counted as the launch's own were, and the cost model turns both into latencies.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from gridstride.kernels.costs.device import (
    BLOCKS,
    IN_FLIGHT,
    LAUNCHES,
    DeviceCosts,
    scale_constants,
    spec_ratios,
)
from gridstride.kernels.costs.simulated import (
    InstructionCosts,
    SimulatedDemands,
    simulated_breakdown,
)
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.counters import Counters, Site
from gridstride.kernels.simulator.ptx.syntax import Instruction

# These demands describe the GPU or one average block. All the others are totals for the grid.
_SHAPE = ("sms", "megahertz", "warps_per_block", "blocks_per_sm", "longest_block")
BLOCK_LATENCY = ("path_cycles", "l2_waits", "memory_waits", "wait_spread", "barrier_waits")
_TOTALS = tuple(name for name in SimulatedDemands._fields if name not in _SHAPE + BLOCK_LATENCY)
ARITHMETIC = ("issue_cycles", "fma_cycles", "logic_cycles", "double_cycles", "special_cycles")
# In a launch of this many waves, the time that it takes to fill and drain the GPU is minor.
_LARGE_LAUNCH_WAVES = 16


@dataclass
class Revision:
    """A copy of a launch's counts, with the changes that some advice would make."""

    counters: Counters
    spilled_bytes: int
    coalesced: set[Site] = field(default_factory=set)
    read_only_loads: set[Instruction] = field(default_factory=set)  # These may pass a store.
    removed: set[Instruction] = field(default_factory=set)
    # These are applied to the demands once those have been counted.
    adjustments: list[Callable[[SimulatedDemands], SimulatedDemands]] = field(default_factory=list)

    def scale_accesses(self, site: Site, factor: float) -> None:
        counts = self.counters.accesses[site]
        self.counters.accesses[site] = replace(
            counts,
            requests=counts.requests * factor,
            lanes=counts.lanes * factor,
            transactions=counts.transactions * factor,
            fewest_transactions=counts.fewest_transactions * factor,
        )

    def remove_excess_transactions(self, site: Site) -> None:
        counts = self.counters.accesses[site]
        counts.transactions = counts.fewest_transactions


Fix = Callable[[Revision], None]


def adjusting(change: Callable[[SimulatedDemands], SimulatedDemands]) -> Fix:
    """Return a fix that changes the demands directly, as another grid or block does."""
    return lambda revision: revision.adjustments.append(change)


def scaled(demands: SimulatedDemands, names: Iterable[str], factor: float) -> SimulatedDemands:
    """Multiply some of the demands by a factor."""
    return demands._replace(**{name: getattr(demands, name) * factor for name in names})


def repeats_to_fill_gpu(demands: SimulatedDemands) -> float:
    """Return how many times as many blocks would make this a large launch, or 1 if it is one."""
    blocks = _LARGE_LAUNCH_WAVES * demands.sms * demands.blocks_per_sm
    return max(blocks / demands.busy_blocks, 1)


def running_time_us(demands: SimulatedDemands, gpu: GpuSpec) -> float:
    """Estimate a launch's latency with the default constants, less the cost of any launch."""
    return _time_without((LAUNCHES,), demands, gpu)


def busy_time_us(demands: SimulatedDemands, gpu: GpuSpec, repeats: float) -> float:
    """Estimate the latency of a grid `repeats` times as large, if the GPU never had to wait."""
    return _time_without((LAUNCHES, BLOCKS, IN_FLIGHT), scaled(demands, _TOTALS, repeats), gpu)


def _time_without(left_out: tuple[str, ...], demands: SimulatedDemands, gpu: GpuSpec) -> float:
    parts = simulated_breakdown(demands, _default_device_costs(gpu), InstructionCosts())
    return float(sum(time for name, time in parts.items() if name not in left_out))


def _default_device_costs(gpu: GpuSpec) -> DeviceCosts:
    """Scale the default constants, which are the reference GPU's, to this GPU."""
    defaults = DeviceCosts()
    return DeviceCosts(**scale_constants(defaults._asdict(), spec_ratios(gpu), defaults))
