"""Adding up what a simulated launch demands of each unit of a GPU."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gridstride.kernels.costs.simulated import SCHEDULERS_PER_SM, SimulatedDemands
from gridstride.kernels.planning.geometry import resident_blocks
from gridstride.kernels.planning.specs import (
    DEFAULT_GPU,
    GPUS,
    SECTOR_BYTES,
    WARP_SIZE,
    GpuSpec,
    published_spec,
)
from gridstride.kernels.simulator.counters import Counters, Site
from gridstride.kernels.simulator.decoded import DecodedFunction
from gridstride.kernels.simulator.demands.access_log import SECTORS_PER_LINE, AccessLog
from gridstride.kernels.simulator.demands.atomics import count_atomics
from gridstride.kernels.simulator.demands.instruction_costs import MachineCost
from gridstride.kernels.simulator.demands.latency import WarpSchedule
from gridstride.kernels.simulator.demands.machine_code import MachineCode
from gridstride.kernels.simulator.demands.traffic import Caches, estimate_traffic
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.dataflow import Definitions
from gridstride.kernels.simulator.ptx.syntax import Instruction, Name, register_names
from gridstride.kernels.simulator.results import BlockWork, LaunchResult
from gridstride.kernels.units import ceil_div


class _Architecture(NamedTuple):
    """The results per cycle of an SM's units, and the sizes of the caches."""

    fma_lanes: int
    double_lanes: int
    memory_lanes: int
    l1_kib: int  # Shared memory is carved out of this.
    # A GPU whose L2 has two partitions keeps a copy of the data that it reads in each.
    usable_l2_share: float


_ARCHITECTURES = {
    60: _Architecture(64, 32, 16, 88, 0.8),
    61: _Architecture(128, 4, 32, 144, 0.8),
    70: _Architecture(64, 32, 32, 128, 0.8),
    75: _Architecture(64, 2, 16, 96, 0.8),
    80: _Architecture(64, 32, 32, 192, 0.45),
    86: _Architecture(128, 2, 16, 128, 0.8),
    90: _Architecture(128, 64, 32, 256, 0.45),
    103: _Architecture(128, 2, 32, 256, 0.45),
    120: _Architecture(128, 2, 16, 128, 0.8),
}
_INTEGER_LANES = 64
_SPECIAL_LANES = 16
_USABLE_L1_SHARE = 0.8
_CARVE_OUTS_KIB = (0, 8, 16, 32, 64, 100, 132, 164, 196, 228)
_WORD_BYTES = 4
_MIN_BARRIER_WARPS = 1.5  # A barrier takes at least as long as this many warps take to arrive.
_MIN_BUSY_SHARE = 0.6
# The blocks of a sample reach at least this share of the part of an array that the grid uses.
_MIN_SAMPLED_SPAN = 0.25
_MIN_IRREGULAR_SECTOR_RATIO = 2

_MACHINE_CODE: WeakKeyDictionary[DecodedFunction, MachineCode] = WeakKeyDictionary()


def count_demands(
    result: LaunchResult,
    counters: Counters,
    log: AccessLog,
    functions: Sequence[DecodedFunction],
    gpu: GpuSpec,
    spilled_bytes: int,
    coalesced: Collection[Site] = (),
    read_only_loads: Collection[Instruction] = (),
    removed: Collection[Instruction] = (),
) -> SimulatedDemands:
    """Count a finished launch's demands. `counters` must be scaled up to the whole grid.

    To see what a change would do, name the accesses to count as coalesced, the loads to count as
    read-only, and the instructions to count as free.
    """
    geometry = result.geometry
    architecture = _ARCHITECTURES[max(key for key in _ARCHITECTURES if key <= gpu.architecture)]
    busy = _busy_blocks(result)
    busy_blocks = sum(block.weight for block in busy)
    mean_work = sum(block.warp_instructions * block.weight for block in busy) / busy_blocks
    array_bytes = _used_array_bytes(result)
    caches = _describe_caches(result, busy_blocks, gpu, architecture)
    definitions = Definitions([item for function in functions for item in function.instructions])
    irregular = _irregular_sites(counters, definitions).difference(coalesced)
    traffic = estimate_traffic(counters, log, array_bytes, irregular, caches, coalesced)

    totals: dict[str, float] = defaultdict(float)
    totals |= {name: value for name, value in vars(traffic).items() if name != "miss_rates"}
    totals |= count_atomics(counters, log, array_bytes)._asdict()
    _add_on_chip_accesses(totals, counters, log, definitions, architecture)
    _add_local_misses(totals, counters, functions, result, caches)
    _add_spills(totals, counters, spilled_bytes)
    for function in functions:
        if function not in _MACHINE_CODE:
            _MACHINE_CODE[function] = MachineCode(function)
        code = _MACHINE_CODE[function].without(removed)
        _add_instructions(totals, function, code, counters, architecture)
        registers = geometry.resources.registers
        schedule = WarpSchedule(code, traffic.miss_rates, registers, read_only_loads)
        _add_path(totals, schedule, counters, busy_blocks, is_kernel=function is functions[0])
    return SimulatedDemands(
        sms=gpu.sms,
        megahertz=published_spec(gpu).megahertz or GPUS[DEFAULT_GPU].megahertz,
        blocks=geometry.blocks,
        busy_blocks=busy_blocks,
        warps_per_block=ceil_div(geometry.block_threads, WARP_SIZE),
        blocks_per_sm=resident_blocks(gpu, geometry) // gpu.sms,
        longest_block=max(block.warp_instructions for block in busy) / max(mean_work, 1),
        **totals,
    )


def _busy_blocks(result: LaunchResult) -> list[BlockWork]:
    """Return the simulated blocks that access data, or that compute for long without doing so."""
    most_work = max(block.warp_instructions for block in result.blocks)
    least_work = _MIN_BUSY_SHARE * most_work
    return [
        item for item in result.blocks if not item.is_idle or item.warp_instructions >= least_work
    ]


def _used_array_bytes(result: LaunchResult) -> dict[int, float]:
    """Return how many bytes of each array the whole grid ranges over."""
    sampled_span = _MIN_SAMPLED_SPAN if result.sampled else 1
    return {
        address: max(min((use.end - use.start) / sampled_span, use.size), SECTOR_BYTES)
        for address, use in result.arrays.items()
    }


def _describe_caches(
    result: LaunchResult, busy_blocks: float, gpu: GpuSpec, architecture: _Architecture
) -> Caches:
    geometry = result.geometry
    slots = resident_blocks(gpu, geometry)
    blocks_per_sm = math.ceil(busy_blocks / gpu.sms)
    shared_bytes = slots / gpu.sms * (geometry.resources.shared + gpu.shared_reserved)
    # The driver rounds shared memory up to one of a few sizes, and leaves the rest to L1.
    carve_outs = [kib * 1024 for kib in _CARVE_OUTS_KIB if kib * 1024 >= shared_bytes]
    carve_out = min([*carve_outs, gpu.shared_per_sm])
    reference = GPUS[DEFAULT_GPU]
    l2_bytes = published_spec(gpu).l2_bytes or reference.l2_bytes * gpu.sms / reference.sms
    return Caches(
        l1_bytes=_USABLE_L1_SHARE * (architecture.l1_kib * 1024 - carve_out),
        l2_bytes=architecture.usable_l2_share * l2_bytes,
        blocks=busy_blocks,
        resident_per_sm=min(slots / gpu.sms, blocks_per_sm),
        resident=min(slots, busy_blocks),
        blocks_per_sm=blocks_per_sm,
    )


def _irregular_sites(counters: Counters, definitions: Definitions) -> set[Site]:
    """Return the global accesses whose addresses come from loaded data, or look random."""
    depends_on_data: dict[str, bool] = {}
    irregular = set()
    for site, counts in counters.accesses.items():
        if site.space != "global":
            continue
        for name in register_names(site.instruction.addresses[-1:]):
            if name not in depends_on_data:
                sources = definitions.backward_slice([name])
                depends_on_data[name] = any(item.accesses_data for item in sources)
            is_spread = (
                counts.transactions > _MIN_IRREGULAR_SECTOR_RATIO * counts.fewest_transactions
            )
            if depends_on_data[name] or (is_spread and counts.worst and counts.worst.looks_random):
                irregular.add(site)
    return irregular


def _add_on_chip_accesses(
    totals: dict[str, float],
    counters: Counters,
    log: AccessLog,
    definitions: Definitions,
    architecture: _Architecture,
) -> None:
    """Add the accesses to shared, constant and local memory."""
    requests: dict[Site, float] = defaultdict(float)
    addresses: dict[Site, float] = defaultdict(float)
    for entry in log.entries:
        requests[entry.site] += entry.summary.requests * entry.weight
        addresses[entry.site] += entry.summary.lines * entry.weight
    cycles_per_request = WARP_SIZE / architecture.memory_lanes
    accesses = counters.accesses.items()
    global_requests = sum(counts.requests for site, counts in accesses if site.space == "global")
    totals["global_wavefronts"] = max(
        totals["global_wavefronts"], global_requests * cycles_per_request
    )
    for site, counts in accesses:
        if site.space == "shared":
            totals["shared_wavefronts"] += max(
                counts.transactions, counts.requests * cycles_per_request
            )
            if site in counters.contention and counters.contention[site].serialized:
                totals["shared_retries"] += (
                    counters.contention[site].serialized + counts.transactions
                )
            continue
        distinct = counts.requests * (addresses[site] / requests[site] if requests[site] else 1)
        if site.space == "const" and _differs_between_lanes(site, definitions):
            totals["constant_loads"] += distinct
        elif site.space == "local":
            # Each word of a local array fills one cache line with the copies of a warp's lanes.
            lines = distinct * ceil_div(site.instruction.access_bytes, _WORD_BYTES)
            totals["global_wavefronts"] += lines
            if site.kind == "store":
                totals["store_requests"] += lines
                totals["store_sectors"] += lines * SECTORS_PER_LINE


def _differs_between_lanes(site: Site, definitions: Definitions) -> bool:
    """Return whether the compiler must assume that a warp's lanes use different addresses.

    If they cannot, it loads a constant once into a register that the whole warp shares.
    """
    sources = definitions.backward_slice(register_names(site.instruction.addresses[-1:]))
    operands = [operand for item in sources for operand in item.sources]
    names = [operand.text for operand in operands if isinstance(operand, Name)]
    reads_lane = any(name.startswith(("%tid", "%laneid")) for name in names)
    return reads_lane or any(item.accesses_data for item in sources)


def _add_local_misses(
    totals: dict[str, float],
    counters: Counters,
    functions: Sequence[DecodedFunction],
    result: LaunchResult,
    caches: Caches,
) -> None:
    """Add the traffic of local arrays that are too large for L1, or for L2."""
    moved = {"load": 0.0, "store": 0.0, "atomic": 0.0}
    for site, counts in counters.accesses.items():
        if site.space == "local":
            moved[site.kind] += counts.lanes * site.instruction.access_bytes
    variables = [item for function in functions for item in function.syntax.variables]
    frame_bytes = sum(item.size for item in variables if item.space == "local")
    block_bytes = min(frame_bytes * result.geometry.block_threads, moved["store"] / caches.blocks)
    if not block_bytes:
        return
    from_l2 = moved["load"] * max(1 - caches.l1_bytes / (block_bytes * caches.resident_per_sm), 0)
    totals["load_sectors"] += from_l2 / SECTOR_BYTES
    totals["load_requests"] += from_l2 / SECTOR_BYTES / SECTORS_PER_LINE
    beyond_l2 = max(1 - caches.l2_bytes / (block_bytes * caches.resident), 0)
    totals["bytes_read"] += beyond_l2 * from_l2
    totals["bytes_written"] += block_bytes * max(beyond_l2 * caches.blocks, caches.resident)


def _add_spills(totals: dict[str, float], counters: Counters, spilled_bytes: int) -> None:
    """Add register spills. PTX does not show them, so they are put in the hottest basic block."""
    hottest = max((count.warps for count in counters.executions.values()), default=0)
    words = hottest * spilled_bytes / _WORD_BYTES
    totals["global_wavefronts"] += 2 * words
    totals["store_requests"] += words
    totals["store_sectors"] += words * SECTORS_PER_LINE


def _add_instructions(
    totals: dict[str, float],
    function: DecodedFunction,
    code: MachineCode,
    counters: Counters,
    architecture: _Architecture,
) -> None:
    """Add the cycles for which one function keeps an SM's schedulers and pipelines busy."""
    costs = code.costs
    for block in function.blocks:
        if block not in counters.executions or not block.instructions:
            continue
        warps = counters.executions[block].warps
        lanes = warps * WARP_SIZE
        summed = MachineCost._make(map(sum, zip(*map(costs.get, block.instructions), strict=True)))
        totals["issue_cycles"] += warps * summed.issued / SCHEDULERS_PER_SM
        totals["fma_cycles"] += lanes * max(
            (summed.fma + summed.multiply) / architecture.fma_lanes,
            summed.multiply / _INTEGER_LANES,
        )
        totals["logic_cycles"] += lanes * summed.logic / _INTEGER_LANES
        totals["double_cycles"] += lanes * summed.double / architecture.double_lanes
        totals["special_cycles"] += lanes * summed.special / _SPECIAL_LANES
        if _ends_with_barrier(block):
            totals["barriers"] += max(warps, _MIN_BARRIER_WARPS * counters.executions[block].blocks)
        elif block.terminator and block.terminator.name == "shfl":
            totals["shared_wavefronts"] += lanes / architecture.memory_lanes


def _ends_with_barrier(block: BasicBlock) -> bool:
    ending = block.terminator
    return bool(ending and ending.name in ("bar", "barrier") and "warp" not in ending.parts)


def _add_path(
    totals: dict[str, float],
    schedule: WarpSchedule,
    counters: Counters,
    busy_blocks: float,
    is_kernel: bool,
) -> None:
    """Add how long one function would take an average block that has an SM to itself."""
    for region, duration in schedule.durations(counters).items():
        times_run = counters.executions[region.blocks[0]].blocks / busy_blocks
        if is_kernel and not region.blocks[0].loop:
            times_run = min(times_run, 1)  # Idle blocks also run the start of the kernel.
        totals["path_cycles"] += times_run * duration.path_cycles
        totals["l2_waits"] += times_run * duration.l2_waits
        totals["memory_waits"] += times_run * duration.memory_waits
        totals["wait_spread"] += times_run * duration.wait_spread
        totals["barrier_waits"] += times_run * _ends_with_barrier(region.blocks[-1])
