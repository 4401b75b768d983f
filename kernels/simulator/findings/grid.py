"""Findings about how a launch spreads its work over blocks and SMs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.planning.geometry import resident_blocks
from gridstride.kernels.planning.specs import SECTOR_BYTES, WARP_SIZE
from gridstride.kernels.simulator.findings.evidence import Evidence, Waste
from gridstride.kernels.simulator.findings.savings import (
    ARITHMETIC,
    BLOCK_LATENCY,
    adjusting,
    scaled,
)
from gridstride.kernels.simulator.ptx.syntax import Name
from gridstride.kernels.simulator.results import format_index
from gridstride.kernels.units import count_noun, format_percent

_MIN_IDLE_SHARE = 0.25
_MIN_IMBALANCE = 4
_MAX_UNDERFILLED_SHARE = 0.125
_MAX_SMALL_BLOCK_THREADS = 64
_ADVISED_BLOCK_THREADS = 256
# These findings are reported only if their advice would save this share of the time.
_MIN_SHARE_TO_BALANCE = 0.5
_MIN_SHARE_TO_MERGE_BLOCKS = 1 / 3
_MIN_SHARE_TO_FILL_WAVE = 1 / 3
# A launch takes several microseconds in any case, so a shorter time than this does not matter.
_NOTICEABLE_US = 20
_NOTICEABLE_IDLE_BLOCKS = 4_000
_NOTICEABLE_SMALL_BLOCKS = 16_000
# Each warp adds to these demands, however few of its lanes are in use.
_PER_WARP = (
    *ARITHMETIC,
    *("barriers", "constant_loads", "shared_wavefronts", "global_wavefronts"),
    *("load_requests", "store_requests"),
)


def _has_grid_stride_loop(evidence: Evidence) -> bool:
    return any(Name("%nctaid.x") in item.sources for item in evidence.kernel.instructions)


def _strides_over_outputs(evidence: Evidence) -> bool:
    """Tell whether a grid-stride loop gives each thread several outputs, which could be shared."""
    warps = evidence.result.geometry.blocks * evidence.demands.warps_per_block
    stores = evidence.result.counts.get("store_requests", 0)
    return _has_grid_stride_loop(evidence) and stores >= 2 * warps


def idle_blocks(evidence: Evidence) -> Iterator[Waste]:
    geometry = evidence.result.geometry
    blocks = geometry.blocks
    idle = evidence.result.idle_blocks
    if evidence.result.is_cut_short:
        return  # A block that was stopped early may only look idle.
    if idle < max(_MIN_IDLE_SHARE * blocks, _NOTICEABLE_IDLE_BLOCKS):
        return
    if not any(use.is_written for use in evidence.result.arrays.values()):
        return
    share = format_percent(min(idle / blocks, 1 - 1 / blocks))
    problem = (
        f"{share[0].upper()}{share[1:]} of the {blocks:,} blocks have no work, but the GPU still "
        "takes time to start each one."
    )
    advice = "Launch only as many blocks as the data needs"
    if not _has_grid_stride_loop(evidence):
        advice += ", or cap the grid and cover the rest with a grid-stride loop"
    advice += "."
    if evidence.result.geometry.grid[1] > 1:
        advice += " If the grid's rows need different numbers of blocks, use a 1-D grid instead."
    yield Waste("idle_blocks", problem, advice, adjusting(partial(_without_idle_blocks, evidence)))


def _without_idle_blocks(evidence: Evidence, demands: SimulatedDemands) -> SimulatedDemands:
    """Remove the idle blocks, and the instructions with which they find that they have no work."""
    blocks = evidence.result.blocks
    total = sum(block.warp_instructions * block.weight for block in blocks)
    idle = sum(block.warp_instructions * block.weight for block in blocks if block.is_idle)
    busy_blocks = max(demands.blocks - evidence.result.idle_blocks, 1)
    demands = scaled(demands, ARITHMETIC, 1 - idle / total)
    return demands._replace(blocks=busy_blocks, busy_blocks=busy_blocks)


def imbalance(evidence: Evidence) -> Iterator[Waste]:
    result = evidence.result
    busy = [block for block in result.blocks if not block.is_idle]
    if not busy or result.is_cut_short:
        return
    longest = max(busy, key=lambda block: block.warp_instructions)
    busy_instructions = sum(block.warp_instructions * block.weight for block in busy)
    ratio = longest.warp_instructions * sum(block.weight for block in busy) / busy_instructions
    if ratio < _MIN_IMBALANCE or evidence.running_time_us < _NOTICEABLE_US:
        return
    problem = (
        f"Block {format_index(longest.index, result.geometry.grid)} does {ratio:,.0f} times the "
        "work of an average block, so most of the GPU is idle while the longest blocks finish."
    )
    advice = "Split the large items over several blocks, so that each block gets a similar share."
    fix = adjusting(lambda demands: demands._replace(longest_block=1))
    yield Waste("imbalance", problem, advice, fix, min_share=_MIN_SHARE_TO_BALANCE)


def underfilled(evidence: Evidence) -> Iterator[Waste]:
    """Find a long launch of less than one wave, or else blocks that are too small.

    A grid with clearly more than one block for each SM may have been sized on purpose, so it is
    reported only if the kernel accepts any grid, and more blocks would save much of the time.
    """
    geometry = evidence.result.geometry
    gpu = evidence.gpu
    threads = geometry.block_threads
    resident = resident_blocks(gpu, geometry)
    share = min(geometry.blocks, resident) * threads / (gpu.sms * gpu.threads_per_sm)
    is_sparse = geometry.blocks < 1.5 * gpu.sms or share < _MAX_UNDERFILLED_SHARE
    is_easy_to_spread = threads >= WARP_SIZE and _strides_over_outputs(evidence)
    needs_more_blocks = geometry.blocks < resident and (is_sparse or is_easy_to_spread)
    if needs_more_blocks and evidence.running_time_us > _NOTICEABLE_US:
        problem = (
            f"The launch has only {count_noun(geometry.blocks, 'block')} of "
            f"{count_noun(threads, 'thread')}, and each thread has a lot to do. That is "
            f"{format_percent(share)} of the threads that the {gpu.name} can run at once on its "
            f"{gpu.sms} SMs."
        )
        advice = "Spread the work over more blocks, so that each thread has less to do."
        if threads < WARP_SIZE:
            advice = "Spread the work over many blocks of 128 or 256 threads."
        fix = adjusting(partial(spread_out, evidence))
        min_share = 0 if is_sparse else _MIN_SHARE_TO_FILL_WAVE
        yield Waste("underfilled", problem, advice, fix, min_share=min_share)
    elif not evidence.result.is_cut_short:
        yield from _small_blocks(evidence)


def _small_blocks(evidence: Evidence) -> Iterator[Waste]:
    """Find blocks that are too small to keep an SM busy."""
    geometry = evidence.result.geometry
    threads = geometry.block_threads
    busy_blocks = geometry.blocks - evidence.result.idle_blocks
    are_many = busy_blocks > _NOTICEABLE_SMALL_BLOCKS
    fix = adjusting(partial(_in_larger_blocks, evidence))
    size = f"Each block has only {count_noun(threads, 'thread')}"
    advice = "Use fewer blocks, of about 256 threads each."
    if threads <= WARP_SIZE // 2 and (are_many or evidence.running_time_us > _NOTICEABLE_US):
        problem = (
            f"{size}, but still occupies a whole warp of {WARP_SIZE} lanes. Most of those lanes "
            "are unused."
        )
        yield Waste("underfilled", problem, advice, fix)
    elif threads <= _MAX_SMALL_BLOCK_THREADS and are_many:
        problem = (
            f"{size} and little work. The SMs finish these blocks faster than the GPU can start "
            "new ones."
        )
        yield Waste("underfilled", problem, advice, fix, min_share=_MIN_SHARE_TO_MERGE_BLOCKS)


def _in_larger_blocks(evidence: Evidence, demands: SimulatedDemands) -> SimulatedDemands:
    """Put the same threads in blocks of the advised size, and so in full warps."""
    threads = evidence.result.geometry.block_threads
    merged = min(_ADVISED_BLOCK_THREADS / threads, demands.busy_blocks)
    warps = math.ceil(merged * threads / WARP_SIZE)
    kept_share = warps / (merged * demands.warps_per_block)
    demands = scaled(demands, _PER_WARP, kept_share)
    return demands._replace(
        blocks=demands.blocks / merged,
        busy_blocks=demands.busy_blocks / merged,
        warps_per_block=warps,
        blocks_per_sm=max(_resident_warps(evidence) // warps, 1),
        load_sectors=_merged_sectors(demands.load_sectors, kept_share, demands.bytes_read),
        store_sectors=_merged_sectors(demands.store_sectors, kept_share, demands.bytes_written),
    )


def _resident_warps(evidence: Evidence) -> int:
    """Return how many warps an SM could hold in blocks of the advised size."""
    geometry = replace(evidence.result.geometry, block=(_ADVISED_BLOCK_THREADS, 1, 1))
    blocks = resident_blocks(evidence.gpu, geometry) // evidence.gpu.sms
    return blocks * _ADVISED_BLOCK_THREADS // WARP_SIZE


def _merged_sectors(sectors: float, kept_share: float, moved_bytes: float) -> float:
    """Return the sectors that fuller warps would transfer. Those must still hold all the data."""
    return min(max(sectors * kept_share, moved_bytes / SECTOR_BYTES), sectors)


def spread_out(evidence: Evidence, demands: SimulatedDemands) -> SimulatedDemands:
    """Divide the same work among enough blocks to fill the GPU.

    No thread is left with less than one iteration of the kernel's busiest loop.
    """
    iterations = max(count.warps for count in evidence.counters.executions.values())
    threads = evidence.result.geometry.block_threads
    most_threads = iterations / demands.warps_per_block * threads
    wanted_threads = demands.sms * demands.blocks_per_sm * threads
    if threads < WARP_SIZE:
        wanted_threads = demands.sms * _resident_warps(evidence) * WARP_SIZE
    factor = max(min(most_threads, wanted_threads) / (demands.busy_blocks * threads), 1)
    demands = scaled(demands, BLOCK_LATENCY, 1 / factor)
    demands = scaled(demands, ("blocks", "busy_blocks"), factor)
    return _in_larger_blocks(evidence, demands) if threads < WARP_SIZE else demands
