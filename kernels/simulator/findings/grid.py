"""Findings about how a launch spreads its work over blocks and SMs."""

from collections.abc import Iterator

from gridstride.kernels.planning.geometry import resident_blocks
from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.findings.evidence import (
    Cycles,
    Evidence,
    Waste,
)
from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Name
from gridstride.kernels.simulator.results import format_index
from gridstride.kernels.units import ceil_div, count_noun, format_percent

_BLOCK_START_CYCLES = 1.0  # The GPU starts about one block in each cycle, even an idle one.
_DEPENDENT_INSTRUCTION_CYCLES = 4.0
_MIN_IDLE_SHARE = 0.25
_MIN_IMBALANCE = 4
_MAX_UNDERFILLED_SHARE = 0.125
_MAX_SMALL_BLOCK_THREADS = 64
# A launch takes several microseconds in any case, so a shorter wait than this is not felt.
_NOTICEABLE_CYCLES = 35_000
_NOTICEABLE_IDLE_BLOCKS = 4_000
_NOTICEABLE_SMALL_BLOCKS = 16_000


def _starting_cycles(blocks: float, evidence: Evidence) -> float:
    return blocks * _BLOCK_START_CYCLES * evidence.gpu.sms


def _idle_blocks(evidence: Evidence) -> float:
    return sum(block.weight for block in evidence.result.blocks if block.is_idle)


def idle_blocks(evidence: Evidence) -> Iterator[Waste]:
    geometry = evidence.result.geometry
    blocks = geometry.blocks
    idle = _idle_blocks(evidence)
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
    sources = (source for item in evidence.kernel.instructions for source in item.sources)
    has_grid_stride_loop = Name("%nctaid.x") in sources
    if not has_grid_stride_loop:
        advice += ", or cap the grid and cover the rest with a grid-stride loop"
    advice += "."
    if evidence.result.geometry.grid[1] > 1:
        advice += " If the grid's rows need different numbers of blocks, use a 1-D grid instead."
    yield Waste("idle_blocks", problem, advice, Cycles(waiting=_starting_cycles(idle, evidence)))


def _waits_for_memory(block: BasicBlock) -> int:
    """Count a basic block's groups of global loads. Only read-only loads move above a store."""
    waits = 0
    starts_group = True
    for instruction in block.body:
        if instruction.space != "global" or not instruction.addresses:
            continue
        if instruction.name != "ld":
            starts_group = True
        elif starts_group and not (waits and "nc" in instruction.parts):
            waits += 1
            starts_group = False
    return waits


def _mean_block_cycles(evidence: Evidence) -> float:
    """Return how long an average block takes if it has an SM to itself."""
    executing = evidence.result.counts["warp_instructions"] * _DEPENDENT_INSTRUCTION_CYCLES
    executions = evidence.counters.executions.items()
    waits = sum(_waits_for_memory(block) * count.warps for block, count in executions)
    latency = (executing + waits * evidence.load_latency) / evidence.warps
    # One SM can use far more than its share of the DRAM's bandwidth.
    throughput = Cycles(evidence.busy.issue, evidence.busy.l1, evidence.busy.l2).combined
    return max(latency, throughput / evidence.result.geometry.blocks)


def imbalance(evidence: Evidence) -> Iterator[Waste]:
    result = evidence.result
    busy = [block for block in result.blocks if not block.is_idle]
    if not busy or result.is_cut_short:
        return
    longest = max(busy, key=lambda block: block.warp_instructions)
    busy_instructions = sum(block.warp_instructions * block.weight for block in busy)
    ratio = longest.warp_instructions * sum(block.weight for block in busy) / busy_instructions
    mean = result.counts["warp_instructions"] / result.geometry.blocks
    longest_cycles = _mean_block_cycles(evidence) * longest.warp_instructions / mean
    balanced_cycles = evidence.total_cycles / evidence.gpu.sms
    if ratio < _MIN_IMBALANCE or longest_cycles < max(2 * balanced_cycles, _NOTICEABLE_CYCLES):
        return
    problem = (
        f"Block {format_index(longest.index, result.geometry.grid)} does {ratio:,.0f} times the "
        "work of an average block, so most of the GPU is idle while the longest blocks finish."
    )
    advice = "Split the large items over several blocks, so that each block gets a similar share."
    yield Waste("imbalance", problem, advice, Cycles(waiting=longest_cycles * evidence.gpu.sms))


def underfilled(evidence: Evidence) -> Iterator[Waste]:
    geometry = evidence.result.geometry
    gpu = evidence.gpu
    threads = geometry.block_threads
    resident = resident_blocks(gpu, geometry)
    cycles = _mean_block_cycles(evidence) * ceil_div(geometry.blocks, resident)
    share = min(geometry.blocks, resident) * threads / (gpu.sms * gpu.threads_per_sm)
    is_sparse = geometry.blocks < gpu.sms * 0.75 or share < _MAX_UNDERFILLED_SHARE
    if is_sparse and geometry.blocks < resident and cycles > _NOTICEABLE_CYCLES:
        problem = (
            f"The launch has only {count_noun(geometry.blocks, 'block')} of "
            f"{count_noun(threads, 'thread')}, and each thread has a lot to do. That is "
            f"{format_percent(share)} of the threads that the {gpu.name} can run at once on its "
            f"{gpu.sms} SMs."
        )
        advice = "Spread the work over more blocks, so that each thread has less to do."
        if threads < WARP_SIZE:
            advice = "Spread the work over many blocks of 128 or 256 threads."
        yield Waste("underfilled", problem, advice, Cycles(waiting=cycles * gpu.sms))
    elif not evidence.result.is_cut_short:
        yield from _small_blocks(evidence, cycles)


def _small_blocks(evidence: Evidence, cycles: float) -> Iterator[Waste]:
    """Find blocks that are too small to keep an SM busy. `cycles` is the launch's duration."""
    geometry = evidence.result.geometry
    threads = geometry.block_threads
    busy_blocks = geometry.blocks - _idle_blocks(evidence)
    are_many = busy_blocks > _NOTICEABLE_SMALL_BLOCKS
    starting = _starting_cycles(busy_blocks, evidence) if are_many else 0
    size = f"Each block has only {count_noun(threads, 'thread')}"
    advice = "Use fewer blocks, of about 256 threads each."
    if threads <= WARP_SIZE // 2 and (starting or cycles > _NOTICEABLE_CYCLES):
        problem = (
            f"{size}, but still occupies a whole warp of {WARP_SIZE} lanes. Most of those lanes "
            "are unused."
        )
        unused = 1 - threads / WARP_SIZE
        busy = evidence.busy
        saved = Cycles(busy.issue * unused, busy.l1 * unused, busy.l2 * unused, waiting=starting)
        yield Waste("underfilled", problem, advice, saved)
    elif threads <= _MAX_SMALL_BLOCK_THREADS and starting > 1.5 * evidence.total_cycles:
        problem = (
            f"{size} and little work. The SMs finish these blocks faster than the GPU can start "
            "new ones."
        )
        yield Waste("underfilled", problem, advice, Cycles(waiting=starting))
