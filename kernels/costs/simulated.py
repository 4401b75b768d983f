"""The cost model's formulas for a simulated launch: a latency from its demands and constants.

A launch runs in waves of blocks. A wave takes at least as long as one block would take alone, and
at least as long as the busiest unit of the GPU needs for the wave's work. The more independent
warps and blocks an SM holds, the better these two times overlap.

The constants are in cycles of an SM's clock, so that they carry over to a GPU that was never
measured. A cost at L2 is given as if each SM had a share of L2 to itself.
"""

from typing import Any, NamedTuple

import numpy as np

from gridstride.kernels.costs.device import (
    ARITHMETIC,
    ATOMICS,
    BLOCKS,
    BYTES,
    IN_FLIGHT,
    L1_TRAFFIC,
    L2_TRAFFIC,
    LAUNCHES,
    DeviceCosts,
    overlapped,
    share_out,
    transfer_time,
)

SCHEDULERS_PER_SM = 4


class SimulatedDemands(NamedTuple):
    """The counts that describe a simulated launch. Unless stated, each is for the whole grid."""

    sms: float
    megahertz: float
    blocks: float
    busy_blocks: float  # The other blocks have no work, and exit at once.
    warps_per_block: float
    blocks_per_sm: float  # An SM has room for this many blocks.

    # An SM's schedulers, and each of its arithmetic pipelines, are busy for this many cycles.
    issue_cycles: float = 0
    fma_cycles: float = 0
    logic_cycles: float = 0
    double_cycles: float = 0
    special_cycles: float = 0
    barriers: float = 0  # This counts each warp's arrivals.
    constant_loads: float = 0  # This counts the distinct addresses of each indexed request.

    # L1 serves one wavefront per cycle. Shuffles count as shared memory, and local as global.
    shared_wavefronts: float = 0
    global_wavefronts: float = 0
    shared_retries: float = 0  # A float atomic in shared memory repeats until it succeeds.
    # This traffic passes between the SMs and L2. A request moves up to four sectors of one line.
    load_sectors: float = 0
    load_requests: float = 0
    store_sectors: float = 0
    store_requests: float = 0
    # L2 makes this many atomic passes over a sector: in all, and in its busiest slice.
    atomic_passes: float = 0
    busiest_slice_passes: float = 0
    busiest_float_atomics: float = 0  # This many float atomics go to the busiest address.
    # This traffic passes between L2 and device memory. A scattered access is far from any other.
    bytes_read: float = 0
    bytes_written: float = 0
    scattered_reads: float = 0
    scattered_writes: float = 0

    # An average busy block that has an SM to itself executes for this many cycles. It also waits
    # this many times for L2, for device memory beyond that, and at a barrier.
    path_cycles: float = 0
    l2_waits: float = 0
    memory_waits: float = 0
    wait_spread: float = 0  # This sums log2 of the cache lines that each memory wait is for.
    barrier_waits: float = 0
    longest_block: float = 1  # The longest block does this many times the average block's work.


class InstructionCosts(NamedTuple):
    """The constants for simulated launches. Calibration files store these field names.

    The defaults are close to an H100's, and have the same uses as those of `DeviceCosts`.
    """

    launch: float = 2100
    # An SM takes this long to replace a finished block, and this much longer for each warp.
    wave: float = 100
    wave_per_warp: float = 7

    # A block's own instructions take this many cycles for each cycle of `path_cycles`.
    path: float = 0.9
    l2_wait: float = 235
    memory_wait: float = 500
    wait_spread: float = 35
    # A block waits for its slowest warp. Each doubling of its warps adds this to a memory wait.
    slowest_warp: float = 40
    barrier_wait: float = 11
    barrier_wait_per_warp: float = 1

    # An SM is busy for this many cycles for each unit of the demand of the same name.
    issue: float = 1
    pipeline: float = 1
    barrier: float = 2
    constant_load: float = 2
    shared_wavefront: float = 1
    global_wavefront: float = 1
    shared_retry: float = 5.5
    load_sector_at_sm: float = 0.15
    store_sector_at_sm: float = 0.55
    store_request_at_sm: float = 1

    load_sector: float = 0.5
    load_request: float = 2
    store_sector: float = 2
    store_request: float = 4.3
    atomic_pass: float = 3
    # The whole GPU waits this long for each of these.
    busiest_slice_pass: float = 1.3
    float_atomic: float = 3.5
    # A scattered access to device memory takes as long as moving this many more bytes.
    scattered_read: float = 35
    scattered_write: float = 145

    # These exponents combine the times of an SM's units, those of the units that all SMs share, and
    # the two results.
    sm_overlap: float = 8
    memory_overlap: float = 15
    unit_overlap: float = 1.75
    # The exponent that combines waiting with work is 1 + hiding × streams ^ hiding_growth, where
    # an SM runs that many independent streams. Each block is at least one stream. It counts as
    # warps ^ free_warps streams if it has no barriers, and as warps ^ joined_warps if it has.
    hiding: float = 0.25
    hiding_growth: float = 0.5
    free_warps: float = 0.75
    joined_warps: float = 0.6


def _block_latency(demands: SimulatedDemands, costs: InstructionCosts) -> Any:
    """Compute the cycles for which an average block would hold its slot on an idle GPU."""
    barrier = costs.barrier_wait + costs.barrier_wait_per_warp * demands.warps_per_block
    joined_waits = np.minimum(demands.memory_waits, 1 + demands.barrier_waits)
    return (
        demands.path_cycles * costs.path
        + demands.l2_waits * costs.l2_wait
        + demands.memory_waits * costs.memory_wait
        + demands.wait_spread * costs.wait_spread
        + joined_waits * np.log2(demands.warps_per_block) * costs.slowest_warp
        + demands.barrier_waits * barrier
    )


def _arithmetic_cycles(demands: SimulatedDemands, costs: InstructionCosts) -> Any:
    """Compute the cycles for which SMs issue and execute instructions, summed over the SMs."""
    pipelines = (
        demands.fma_cycles,
        demands.logic_cycles,
        demands.double_cycles,
        demands.special_cycles,
    )
    busiest_pipeline = np.maximum.reduce(np.broadcast_arrays(*pipelines)) * costs.pipeline
    return np.maximum(demands.issue_cycles * costs.issue, busiest_pipeline)


def _l1_cycles(demands: SimulatedDemands, costs: InstructionCosts) -> Any:
    """Compute the cycles for which the SMs' memory units are busy, summed over the SMs."""
    data = (
        demands.shared_wavefronts * costs.shared_wavefront
        + demands.global_wavefronts * costs.global_wavefront
        + demands.shared_retries * costs.shared_retry
    )
    barriers = demands.barriers * costs.barrier
    constants = demands.constant_loads * costs.constant_load
    return overlapped(costs.sm_overlap, data, barriers, constants)


def _link_cycles(demands: SimulatedDemands, costs: InstructionCosts) -> Any:
    """Compute the cycles for which the SMs' links to L2 are busy, summed over the SMs."""
    incoming = demands.load_sectors * costs.load_sector_at_sm
    outgoing = (
        demands.store_sectors * costs.store_sector_at_sm
        + demands.store_requests * costs.store_request_at_sm
    )
    return np.maximum(incoming, outgoing)


def _l2_cycles(demands: SimulatedDemands, costs: InstructionCosts) -> Any:
    """Compute the cycles for which L2 is busy with loads and stores."""
    loads = np.maximum(
        demands.load_sectors * costs.load_sector, demands.load_requests * costs.load_request
    )
    stores = np.maximum(
        demands.store_sectors * costs.store_sector, demands.store_requests * costs.store_request
    )
    return np.hypot(loads, stores) / demands.sms


def _spread_atomic_cycles(demands: SimulatedDemands, costs: InstructionCosts) -> Any:
    """Compute the cycles for which L2 would be busy with atomics if they were spread evenly."""
    return demands.atomic_passes * costs.atomic_pass / demands.sms


def _atomic_cycles(demands: SimulatedDemands, costs: InstructionCosts) -> Any:
    """Compute the cycles for which L2 is busy with atomics."""
    spread_out = _spread_atomic_cycles(demands, costs)
    busiest_slice = demands.busiest_slice_passes * costs.busiest_slice_pass
    busiest_address = demands.busiest_float_atomics * costs.float_atomic
    return np.maximum(spread_out, np.maximum(busiest_slice, busiest_address))


def times_alone(
    demands: SimulatedDemands, gpu: DeviceCosts, costs: InstructionCosts
) -> dict[str, Any]:
    """Compute how many µs each unit of the GPU is busy, if the work is spread over all the SMs."""
    scattered_bytes = (
        demands.scattered_reads * costs.scattered_read
        + demands.scattered_writes * costs.scattered_write
    )
    cycles = {
        L2_TRAFFIC: _l2_cycles(demands, costs),
        ATOMICS: _atomic_cycles(demands, costs),
        L1_TRAFFIC: _l1_cycles(demands, costs) / demands.sms,
        ARITHMETIC: _arithmetic_cycles(demands, costs) / demands.sms,
    }
    return {
        BYTES: transfer_time(demands.bytes_read + scattered_bytes, demands.bytes_written, gpu),
        **{name: count / demands.megahertz for name, count in cycles.items()},
    }


def _wave_time(
    blocks: Any, alone: dict[str, Any], demands: SimulatedDemands, costs: InstructionCosts
) -> tuple[Any, Any]:
    """Compute how long a wave of some busy blocks takes, and how long it would with no waiting."""
    per_sm = np.maximum(np.ceil(blocks / demands.sms), 1)
    share_of_sm = per_sm * demands.sms / demands.busy_blocks
    # A warp stays with one scheduler, so a scheduler with fewer warps than another is partly idle.
    warps = per_sm * demands.warps_per_block
    unevenness = np.ceil(warps / SCHEDULERS_PER_SM) * SCHEDULERS_PER_SM / warps
    at_sm = overlapped(costs.sm_overlap, alone[ARITHMETIC] * unevenness, alone[L1_TRAFFIC])
    share = blocks / demands.busy_blocks
    link = _link_cycles(demands, costs) / demands.sms / demands.megahertz
    # Atomics take their turns at L2 with the loads and stores.
    atomics = _spread_atomic_cycles(demands, costs) / demands.megahertz
    at_l2 = np.maximum((alone[L2_TRAFFIC] + atomics) * share, link * share_of_sm)
    beyond_sm = overlapped(
        costs.memory_overlap, alone[BYTES] * share, at_l2, alone[ATOMICS] * share
    )
    work = overlapped(costs.unit_overlap, at_sm * share_of_sm, beyond_sm)

    changeover = costs.wave + costs.wave_per_warp * demands.warps_per_block
    waiting = (_block_latency(demands, costs) + changeover) / demands.megahertz
    warp_exponent = np.where(demands.barrier_waits > 0, costs.joined_warps, costs.free_warps)
    streams = per_sm * demands.warps_per_block**warp_exponent
    return overlapped(1 + costs.hiding * streams**costs.hiding_growth, work, waiting), work


def simulated_breakdown(
    demands: SimulatedDemands, gpu: DeviceCosts, costs: InstructionCosts
) -> dict[str, Any]:
    """Estimate a simulated launch's latency, and return it as named parts that add up to the total.

    As for a built-in op, moving bytes is charged the full time that it would take alone.
    """
    alone = times_alone(demands, gpu, costs)
    slots = demands.sms * demands.blocks_per_sm
    earlier_waves = np.ceil(demands.busy_blocks / slots) - 1
    full_time, full_work = _wave_time(slots, alone, demands, costs)
    last_blocks = demands.busy_blocks - earlier_waves * slots
    last_time, last_work = _wave_time(last_blocks, alone, demands, costs)
    work_time = earlier_waves * full_work + last_work
    # On average, the longest block starts halfway through the earlier waves.
    lone_block_time, _ = _wave_time(1, alone, demands, costs)
    longest_block_end = earlier_waves * full_time / 2 + demands.longest_block * lone_block_time
    running_time = np.maximum(earlier_waves * full_time + last_time, longest_block_end)
    starting_time = demands.blocks * np.maximum(gpu.block, demands.warps_per_block * gpu.idle_warp)
    total_time = np.maximum(running_time, starting_time + lone_block_time)

    transfer = np.minimum(alone.pop(BYTES), work_time)
    return {
        BYTES: transfer,
        **share_out(work_time - transfer, alone, costs.unit_overlap),
        IN_FLIGHT: running_time - work_time,
        BLOCKS: total_time - running_time,
        LAUNCHES: costs.launch / demands.megahertz,
    }
