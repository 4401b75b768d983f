"""Checking that a configuration which is correct at reduced sizes also covers the described ones.

Smaller sizes can hide a fixed grid that is too small, a row that no longer fits in shared memory,
or an index that overflows. A probe finds these without computing the output.
"""

import math

from gridstride.kernels.planning.geometry import linear_index
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.results import KernelError
from gridstride.kernels.targets.simulating import SimulatedVerdict
from gridstride.kernels.targets.source.reach import (
    MAX_WHOLE_GRID_THREADS,
    accessed_bytes,
    probe_plan,
)
from gridstride.kernels.targets.source.simulation import DescribedSimulation, simulate_description
from gridstride.kernels.targets.source.sizes import array_lengths
from gridstride.kernels.targets.source.source_unit import description_for_plan

_MAX_ELEMENTS_PER_THREAD = 64


def find_full_size_problem(
    candidate: Plan, baseline: DescribedSimulation
) -> SimulatedVerdict | None:
    """Probe a configuration, and return a verdict unless it reaches as far as the baseline does.

    `baseline` is a probe of the baseline. Raises InputError if the launch cannot be probed.
    """
    (launch,) = candidate.launches
    # If the grid is capped, this block stands in for the last one of the whole grid.
    last_x = (launch.uncapped_x - 1) % launch.grid[0]
    probe = probe_plan(candidate, extra_blocks=[last_x, launch.blocks - launch.grid[0] + last_x])
    if not _first_error(probe) and _unreached_array(candidate, probe, baseline):
        probe = probe_plan(candidate, extra_blocks=_more_blocks(candidate))
    if error := _first_error(probe):
        return _confirm_error(candidate, error)
    name = _unreached_array(candidate, probe, baseline)
    if not name:
        return None
    array = probe.arrays[name]
    reached = accessed_bytes(name, probe)
    index = 0 if reached.start or not reached else array.size // array.element_bytes - 1
    if probe.result.sampled:
        return SimulatedVerdict(
            "unchecked",
            "This configuration may not cover the whole array. At the full problem size, the "
            f"baseline accesses {name}[{index:,}]. This configuration did not access that element "
            f"in any of the {probe.result.simulated_blocks:,} blocks that were simulated.",
        )
    return SimulatedVerdict(
        "wrong",
        f"The launch does not cover the array {name}. The baseline accesses {name}[{index:,}], but "
        "no thread of this configuration does.",
    )


def _more_blocks(plan: Plan) -> list[int]:
    """Return all blocks of a small grid. Of a large one, return those that may end an array."""
    (launch,) = plan.launches
    threads = math.prod(launch.block)
    if launch.blocks * threads <= MAX_WHOLE_GRID_THREADS:
        return list(range(launch.blocks))
    return [
        (length - 1) // (threads * per_thread) % launch.blocks
        for length in set(array_lengths(plan).values())
        for per_thread in range(1, _MAX_ELEMENTS_PER_THREAD + 1)
    ]


def _first_error(probe: DescribedSimulation) -> KernelError | None:
    """Return a probe's first error. It skips loop iterations, so it leaves memory unwritten."""
    return next((error for error in probe.result.errors if error.kind != "uninitialized"), None)


def _unreached_array(
    candidate: Plan, probe: DescribedSimulation, baseline: DescribedSimulation
) -> str:
    """Name an array whose two ends the baseline accesses but the candidate does not, if any."""
    arrays = description_for_plan(candidate).arrays
    may_gather = any(array.role != "out" and not array.type.c_float for array in arrays)
    for array in arrays:
        if array.role == "scratch" or array.name not in baseline.arrays:
            continue
        if may_gather and probe.result.sampled and array.role != "out" and array.type.c_float:
            continue  # Whether a few blocks reach the ends may depend on random indices.
        if _reaches_both_ends(array.name, baseline) and not _reaches_both_ends(array.name, probe):
            return array.name
    return ""


def _reaches_both_ends(name: str, probe: DescribedSimulation) -> bool:
    return len(accessed_bytes(name, probe)) >= probe.arrays[name].size


def _confirm_error(candidate: Plan, error: KernelError) -> SimulatedVerdict:
    """Simulate the block in which a probe failed, because a probe does not keep what it stores."""
    if error.kind != "index_overflow":
        block = error.thread.block if error.thread else (0, 0, 0)
        number = linear_index(block, candidate.launches[0].grid)
        options = SimulationOptions(sample=True, only_blocks=[number])
        description = description_for_plan(candidate)
        result = simulate_description(description, candidate.gpu, options, candidate.knobs).result
        if not result.errors:
            return SimulatedVerdict(
                "unchecked",
                "The simulator found a possible error at the full problem size, and could not "
                f"confirm it. {error.message}",
            )
        error = result.errors[0]
    return SimulatedVerdict(
        "wrong", f"The simulator found an error at the full problem size. {error.message}"
    )
