"""Probing how far into its arrays a launch reaches, at sizes that are too large to simulate."""

import math
from collections.abc import Sequence

from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.results import ArrayUse, LaunchResult
from gridstride.kernels.targets.source.building import BuildResult
from gridstride.kernels.targets.source.simulation import DescribedSimulation, simulate_description
from gridstride.kernels.targets.source.sizes import array_lengths, launch_with_halved, size_names
from gridstride.kernels.targets.source.source_unit import description_for_plan

_PROBE_SECONDS = 3
# A grid-stride loop can fail first in any block, so a grid of up to this size is probed whole.
MAX_WHOLE_GRID_THREADS = 2**21


def probe_plan(
    plan: Plan, whole_grid: bool = False, extra_blocks: Sequence[int] = ()
) -> DescribedSimulation:
    """Probe the blocks that are likely to reach the arrays' ends, and `extra_blocks`.

    With `whole_grid`, every block is probed if the grid is small and does not grow with the data.
    Raises InputError if the launch cannot be probed.
    """
    (launch,) = plan.launches
    threads = math.prod(launch.block)
    is_small = launch.blocks * threads <= MAX_WHOLE_GRID_THREADS
    blocks = None
    # A grid that grows with the data has its last elements in its last blocks.
    if not (whole_grid and is_small and not _grid_grows(plan)):
        # In the usual grid-stride loop, these blocks handle the arrays' last elements.
        lengths = array_lengths(plan).values()
        blocks = [(length - 1) // threads % max(launch.blocks, 1) for length in lengths]
        blocks += extra_blocks
    options = SimulationOptions(seconds=_PROBE_SECONDS, probe=True, extra_blocks=blocks)
    return simulate_description(description_for_plan(plan), plan.gpu, options, plan.knobs)


def _grid_grows(plan: Plan) -> bool:
    """Return whether the grid is not capped, and halving every size would make it smaller."""
    (launch,) = plan.launches
    if launch.is_capped:
        return False
    return launch_with_halved(plan, size_names(description_for_plan(plan))).blocks < launch.blocks


def accessed_bytes(name: str, simulation: DescribedSimulation) -> range:
    """Return the bytes of an array from the first one that was accessed to the last."""
    use = simulation.result.arrays.get(simulation.arrays[name].address)
    return use.accessed_bytes if use else range(0)


def written_bytes(name: str, simulation: DescribedSimulation) -> range:
    """Return `accessed_bytes` for an array that the kernel writes, and no bytes for any other."""
    use = simulation.result.arrays.get(simulation.arrays[name].address)
    return use.accessed_bytes if use and use.is_written else range(0)


def fully_written(simulation: DescribedSimulation) -> set[str]:
    """Return the arrays whose first and last elements the kernel writes."""
    arrays = simulation.arrays.items()
    return {name for name, array in arrays if len(written_bytes(name, simulation)) >= array.size}


def outputs_with_unreached_end(result: LaunchResult, built: BuildResult) -> list[ArrayUse]:
    """Return the written arrays whose last element no thread of the whole launch accesses.

    The list is empty if the simulation cannot tell, or if atomics may update only some elements.
    """
    # A sample includes the last block, but in a grid-stride loop any block may reach the end.
    may_miss_the_end = result.is_cut_short or (result.sampled and not built.never_reads_grid_dim)
    if result.errors or may_miss_the_end or result.counts.get("atomic_requests"):
        return []
    return [use for use in result.arrays.values() if use.is_written and use.end < use.size]
