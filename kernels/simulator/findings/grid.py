"""Findings about how a launch spreads its work over blocks and SMs."""

from collections.abc import Iterator

from gridstride.kernels.planning.geometry import resident_blocks
from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.findings.evidence import (
    DEPENDENT_INSTRUCTION_CYCLES,
    MEMORY_LATENCY_CYCLES,
    Evidence,
)
from gridstride.kernels.simulator.results import Finding, format_index
from gridstride.kernels.units import ceil_div, count_noun, format_percent

_BLOCK_START_CYCLES = 1.0  # The GPU starts about one block in each cycle, even an idle one.
_MIN_IDLE_SHARE = 0.25
_MIN_IMBALANCE = 4
_MAX_UNDERFILLED_SHARE = 0.125
# A launch takes a few microseconds in any case, so a saving below this many cycles is not felt.
_NOTICEABLE_CYCLES = 10_000
_NOTICEABLE_IDLE_BLOCKS = 2_000
_LOADS_IN_FLIGHT = 4


def idle_blocks(evidence: Evidence) -> Iterator[Finding]:
    blocks = evidence.result.geometry.blocks
    idle = sum(block.weight for block in evidence.result.blocks if block.is_idle)
    if idle < max(_MIN_IDLE_SHARE * blocks, _NOTICEABLE_IDLE_BLOCKS):
        return
    if not any(use.is_written for use in evidence.result.arrays.values()):
        return
    share = format_percent(min(idle / blocks, 1 - 1 / blocks))
    problem = (
        f"{share[0].upper()}{share[1:]} of the {blocks:,} blocks have no work, but the GPU still "
        "takes time to start each one."
    )
    advice = (
        "Launch only as many blocks as the data needs, or cap the grid and cover the rest with a "
        "grid-stride loop."
    )
    yield Finding("idle_blocks", problem, advice, idle * _BLOCK_START_CYCLES * evidence.gpu.sms)


def _mean_block_cycles(evidence: Evidence) -> float:
    """Return how long an average block takes if it has an SM to itself."""
    geometry = evidence.result.geometry
    counts = evidence.result.counts
    warps = geometry.blocks * ceil_div(geometry.block_threads, WARP_SIZE)
    waiting = counts["load_requests"] * MEMORY_LATENCY_CYCLES / _LOADS_IN_FLIGHT
    latency = (counts["warp_instructions"] * DEPENDENT_INSTRUCTION_CYCLES + waiting) / warps
    return max(latency, evidence.total_cycles / geometry.blocks)


def imbalance(evidence: Evidence) -> Iterator[Finding]:
    result = evidence.result
    blocks = result.geometry.blocks
    busy = [block for block in result.blocks if not block.is_idle]
    if not busy:
        return
    longest = max(busy, key=lambda block: block.warp_instructions)
    busy_mean = sum(item.warp_instructions * item.weight for item in busy) / sum(
        item.weight for item in busy
    )
    mean = result.counts["warp_instructions"] / blocks
    longest_cycles = _mean_block_cycles(evidence) * longest.warp_instructions / mean
    balanced_cycles = evidence.total_cycles / evidence.gpu.sms
    ratio = longest.warp_instructions / busy_mean
    if ratio < _MIN_IMBALANCE or longest_cycles < max(2 * balanced_cycles, _NOTICEABLE_CYCLES):
        return
    problem = (
        f"Block {format_index(longest.index, result.geometry.grid)} does {ratio:,.0f} times the "
        "work of an average block, so most of the GPU is idle while the longest blocks finish."
    )
    advice = "Split the large items over several blocks, so that each block gets a similar share."
    yield Finding(
        "imbalance", problem, advice, (longest_cycles - balanced_cycles) * evidence.gpu.sms
    )


def underfilled(evidence: Evidence) -> Iterator[Finding]:
    geometry = evidence.result.geometry
    gpu = evidence.gpu
    threads = geometry.block_threads
    resident = resident_blocks(gpu, geometry)
    running = min(geometry.blocks, resident) * threads
    share = running / (gpu.sms * gpu.threads_per_sm)
    cycles = _mean_block_cycles(evidence) * ceil_div(geometry.blocks, resident)
    if threads <= WARP_SIZE // 2 and max(cycles, geometry.blocks) > _NOTICEABLE_CYCLES:
        problem = (
            f"Each block has only {count_noun(threads, 'thread')}, but it takes a whole warp of "
            f"{WARP_SIZE}, so most lanes are unused."
        )
        advice = "Use blocks of 128 or 256 threads, and enough blocks to fill the GPU."
        cost = max(
            cycles * gpu.sms * (1 - share), evidence.total_cycles * (1 - threads / WARP_SIZE)
        )
        yield Finding("underfilled", problem, advice, cost)
        return
    is_small = geometry.blocks < gpu.sms * 0.75 or share < _MAX_UNDERFILLED_SHARE
    if is_small and geometry.blocks < resident and cycles > _NOTICEABLE_CYCLES:
        problem = (
            f"The launch has only {count_noun(geometry.blocks, 'block')} of {threads:,} threads, "
            f"which fill {format_percent(share)} of the {gpu.name} and its {gpu.sms} SMs, while "
            "each thread has a lot to do."
        )
        advice = (
            f"Spread the work over more threads. This GPU can run {resident:,} such blocks at once."
        )
        yield Finding("underfilled", problem, advice, cycles * gpu.sms * (1 - share))
