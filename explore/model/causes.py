"""Explain why a launch is slower than memory bandwidth would allow.

The cost model splits a latency into parts, such as starting blocks or wasted sectors. This module
explains the large parts with figures from the plan. Each explanation is a lower-case clause with no
full stop, which a report puts into a sentence. `call_phrase` is how a clause refers to the call.
"""

from gridstride.explore.model.calibration import Calibration, rough_parts_us
from gridstride.explore.model.demands import Demands, count_demands
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.kernels.costs.device import BLOCKS, BYTES, IN_FLIGHT, LAUNCHES, SECTORS
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import SECTOR_BYTES, WARP_SIZE, CpuSpec
from gridstride.kernels.units import count_noun, format_bytes, format_percent

# A part is explained only if it is at least this fraction of the latency.
_MIN_EXPLAINED_SHARE = 0.2
# A launch that reaches this fraction of a plain copy's bandwidth is treated as memory-bound.
_MEMORY_BOUND_SHARE = 0.85
_NARROW_STEP_BYTES = 4
# Work is called uneven if the busiest block writes more than this many times the mean.
_UNEVEN_WORK_RATIO = 4


def explain_overheads(
    plan: Plan, calibration: Calibration | None = None, call_phrase: str = "the call"
) -> dict[str, str]:
    """Return an explanation of each large overhead in a plan, by part name and largest first.

    The result is empty if the plan should be limited only by memory bandwidth.
    """
    parts = rough_parts_us(plan, calibration)
    threshold = _MIN_EXPLAINED_SHARE * sum(parts.values())
    large_parts = [part for part, time in parts.items() if part != BYTES and time >= threshold]
    large_parts.sort(key=lambda part: -parts[part])
    if isinstance(plan.device, CpuSpec):
        return {part: _explain_on_cpu(part, plan, plan.device, call_phrase) for part in large_parts}
    if not large_parts:
        # A user's kernel always returns here, which matters because its demands are unknown.
        return {}
    demands = count_demands(plan)
    return {part: _explain_on_gpu(part, plan, demands, call_phrase) for part in large_parts}


def with_cause(run: LaunchRun, calibration: Calibration | None = None) -> LaunchRun:
    """Return the run with `cause` set to what most limited its chosen configuration.

    Among several calls, the cause is about the one that loses the most time to a plain copy, or
    about the longest if the run is memory-bound. The run is returned unchanged if it has no copy
    to compare with, or if its target's memory accesses are not known.
    """
    if not run.request.target.has_known_accesses:
        return run
    chosen = run.totals[run.chosen]
    if not chosen.share_of_copy:
        return run
    is_memory_bound = chosen.share_of_copy >= _MEMORY_BOUND_SHARE
    calls = run.request.mix.calls
    has_many_calls = len(calls) > 1

    times_us = []
    for point, call in zip(chosen.by_call, calls, strict=True):
        time_us = point.latency_us.value if point.latency_us else 0
        if point.latency_us and not is_memory_bound:
            time_us -= point.copy_us or 0
        times_us.append(time_us * call.repeats)
    plan = run.plan_of(chosen, times_us.index(max(times_us)))

    call_phrase = "even the longest call" if has_many_calls and is_memory_bound else "the call"
    causes = explain_overheads(plan, calibration, call_phrase)
    if is_memory_bound:
        # A tiny copy is also mostly launch overhead, so matching it says nothing about memory.
        if LAUNCHES in causes and len(plan.launches) == 1:
            return run.with_changes(cause=causes[LAUNCHES])
        return run.with_changes(cause="it is limited only by memory bandwidth")
    if not causes:
        return run.with_changes(
            cause="the launch configuration is efficient, and the remaining time is spent "
            "indexing or computing each element"
        )
    cause = next(iter(causes.values()))
    if has_many_calls:
        cause = f"on shape {list(plan.call.shapes[0])}, where the most time is lost, {cause}"
    return run.with_changes(cause=cause)


def _explain_on_gpu(part: str, plan: Plan, demands: Demands, call_phrase: str) -> str:
    """Return a clause that says why this part of a GPU plan's latency is large."""
    if part == LAUNCHES:
        return _explain_launch_overhead(plan, call_phrase)
    if part == BLOCKS:
        return _explain_block_overhead(plan)
    if part == SECTORS:
        return _explain_wasted_sectors(plan, demands)
    return _explain_slow_threads(part, plan, demands)


def _explain_launch_overhead(plan: Plan, call_phrase: str) -> str:
    if len(plan.launches) > 1:
        return "each launch does so little work that launch overhead takes much of the time"
    size = format_bytes(plan.call.bytes_moved)
    return f"{call_phrase} moves only {size}, so launch overhead takes much of the time"


def _explain_block_overhead(plan: Plan) -> str:
    """Blame idle blocks if they are the majority, and otherwise blocks that do too little."""
    if plan.idle_blocks > _count_busy_blocks(plan):
        idle_share = format_percent(plan.idle_blocks / plan.blocks)
        return f"{idle_share} of the {plan.blocks:,} blocks have no work, but each must be started"
    size = format_bytes(plan.call.bytes_moved / plan.blocks)
    return (
        f"the {plan.blocks:,} blocks move only {size} each, so starting them takes much of the time"
    )


def _explain_wasted_sectors(plan: Plan, demands: Demands) -> str:
    """Blame stores that fill only part of their 32-byte sectors, or else scattered loads."""
    if demands.partial_stores:
        sectors_needed = min(plan.block_threads, WARP_SIZE) * demands.bytes_per_step / SECTOR_BYTES
        filled = format_percent(sectors_needed / (sectors_needed + demands.partial_stores))
        clause = f"a warp's stores fill only {filled} of the sectors that they touch"
    else:
        clause = (
            f"a warp's loads are spread over {demands.lines_loaded:.0f} cache lines in each "
            "loop iteration"
        )
    if _count_busy_blocks(plan) < plan.gpu.sms:
        return f"{_explain_too_few_blocks(plan)}, and {clause}"
    return clause


def _explain_slow_threads(part: str, plan: Plan, demands: Demands) -> str:
    """Explain time spent waiting for memory (the IN_FLIGHT part) or on arithmetic."""
    busy_blocks = _count_busy_blocks(plan)
    is_waiting = part == IN_FLIGHT
    max_elements = max(launch.work.max_block_elements for launch in plan.launches)
    if is_waiting and max_elements * busy_blocks > _UNEVEN_WORK_RATIO * plan.call.elements:
        return f"the work is uneven, and one block writes {max_elements:,} elements"
    if busy_blocks < plan.gpu.sms or (is_waiting and demands.waves < 0.5):
        return _explain_too_few_blocks(plan)
    if plan.block_threads < WARP_SIZE:
        return f"a block of {count_noun(plan.block_threads, 'thread')} leaves a warp partly empty"
    if demands.bytes_per_step <= _NARROW_STEP_BYTES:
        size = count_noun(int(demands.bytes_per_step), "byte")
        return f"each thread moves only {size} at a time, so memory bandwidth is underused"
    if is_waiting:
        return "too few loads are in flight at once to hide memory latency"
    return "indexing or computing each element takes longer than moving it"


def _explain_too_few_blocks(plan: Plan) -> str:
    blocks = count_noun(_count_busy_blocks(plan), "block")
    return f"all the work is done by only {blocks}, on a GPU with {plan.gpu.sms} SMs"


def _count_busy_blocks(plan: Plan) -> int:
    return plan.blocks - plan.idle_blocks


def _explain_on_cpu(part: str, plan: Plan, cpu: CpuSpec, call_phrase: str) -> str:
    """Return a clause that says why this part of a CPU plan's latency is large."""
    threads = plan.blocks  # In a CPU plan, each block is a thread.
    size_per_thread = format_bytes(plan.call.bytes_moved / threads)
    if part == LAUNCHES:
        return (
            f"{call_phrase} moves only {size_per_thread}, so call overhead takes most of the time"
        )
    if part == BLOCKS:
        return (
            f"each of the {threads} threads moves only {size_per_thread}, so waking the threads "
            "takes much of the time"
        )
    knob = "grid cap" if threads < plan.launches[0].uncapped_x else "grain"
    return f"the {knob} limits the work to {threads} of {count_noun(cpu.cores, 'core')}"
