"""Pick the hardware counters and the occupancy limits out of Nsight Compute's metrics.

A metric is listed under its name on the raw page, and usually under its label on the details page.
By default, the details page has the counts of sectors and wavefronts only in the text of its rules.
"""

import re
from collections.abc import Callable, Mapping

from gridstride.explore.audit.counters import LaunchCounters, Transactions

# This returns the value of the first of some names and labels that a launch has, or None.
MetricReader = Callable[..., float | None]

_BLOCK_LIMITS = {
    "threads": ("launch__occupancy_limit_warps", "Block Limit Warps"),
    "block slots": ("launch__occupancy_limit_blocks", "Block Limit SM"),
    "registers": ("launch__occupancy_limit_registers", "Block Limit Registers"),
    "shared memory": ("launch__occupancy_limit_shared_mem", "Block Limit Shared Mem"),
    "barriers": ("launch__occupancy_limit_barriers", "Block Limit Barriers"),
}
_EXCESS_IN_RULE = re.compile(
    r"(\d{1,20}) excessive \w+ \(\d+ ?% of the total (\d{1,20}) ", re.ASCII
)
_PERCENT_OF_PEAK = "pct_of_peak_sustained_elapsed"
_MAX_SM_COUNT_ERROR = 0.25


def read_block_limits(read: MetricReader) -> tuple[tuple[str, int], ...]:
    """Return each resource that the report lists, with the blocks per SM that it allows."""
    limits = {resource: int(read(*names) or 0) for resource, names in _BLOCK_LIMITS.items()}
    return tuple((resource, blocks) for resource, blocks in limits.items() if blocks)


def infer_sm_count(read: MetricReader, blocks: int) -> int:
    """Work out the SM count, which older reports omit, from the number of waves. Else return 0."""
    waves = read("launch__waves_per_multiprocessor", "Waves Per SM")
    limits = read_block_limits(read)
    if not waves or len(limits) < len(_BLOCK_LIMITS) - 1:  # Older reports lack the barriers.
        return 0
    sms = blocks / waves / min(limit for _, limit in limits)
    error = sms * 0.005 / waves  # The number of waves is rounded to two decimals.
    return round(sms) if error < _MAX_SM_COUNT_ERROR else 0


def read_counters(
    read: MetricReader, rules: Mapping[str, str], duration_us: float, active_sms: int
) -> LaunchCounters:
    """Return a launch's counters. `rules` maps the name of each rule that fired to its text."""

    def read_share(*names: str) -> float | None:
        percent = read(*names)
        return None if percent is None else percent / 100

    cycles = read("gpc__cycles_elapsed.max", "Elapsed Cycles")
    sectors = _read_source_counter(
        read, "memory_l2_theoretical_sectors_global", "L2 Theoretical Sectors Global"
    )
    wavefronts = _read_source_counter(read, "memory_l1_wavefronts_shared", "L1 Wavefronts Shared")
    return LaunchCounters(
        duration_us=duration_us,
        sm_cycles=cycles * active_sms if cycles and active_sms else None,
        global_sectors=sectors or _parse_rule(rules.get("UncoalescedGlobalAccess", "")),
        shared_wavefronts=(
            wavefronts
            or _parse_rule(rules.get("UncoalescedSharedAccess", ""))
            or _read_bank_conflicts(read)
        ),
        local_sectors=read("memory_l2_theoretical_sectors_local", "L2 Theoretical Sectors Local"),
        spill_requests=read("derived__local_spilling_requests", "Local Memory Spilling Requests"),
        active_lanes=read(
            "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio",
            "Avg. Not Predicated Off Threads Per Warp",
            "smsp__thread_inst_executed_per_inst_executed.ratio",
            "Avg. Active Threads Per Warp",
        ),
        compute_busy=read_share(
            f"sm__throughput.avg.{_PERCENT_OF_PEAK}", "Compute (SM) Throughput"
        ),
        dram_busy=read_share(f"gpu__dram_throughput.avg.{_PERCENT_OF_PEAK}", "DRAM Throughput"),
        mean_atomic_busy=read_share(f"lts__d_atomic_input_cycles_active.avg.{_PERCENT_OF_PEAK}"),
        max_atomic_busy=read_share(f"lts__d_atomic_input_cycles_active.max.{_PERCENT_OF_PEAK}"),
    )


def _read_source_counter(read: MetricReader, name: str, label: str) -> Transactions | None:
    """Read a count, and the part of it that is above the ideal count."""
    total = read(name, label)
    ideal = read(f"{name}_ideal", f"{label} Ideal")
    excess = read(f"derived__{name}_excessive", f"{label} Excessive")
    if total is not None and ideal is not None:
        excess = total - ideal
    return None if total is None or excess is None else Transactions(total, excess)


def _read_bank_conflicts(read: MetricReader) -> Transactions | None:
    """Read the L1 cache's own counts, which people often ask for with `--metrics`."""
    total = read("l1tex__data_pipe_lsu_wavefronts_mem_shared.sum")
    conflicts = read("l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum")
    return None if total is None or conflicts is None else Transactions(total, conflicts)


def _parse_rule(text: str) -> Transactions | None:
    match = _EXCESS_IN_RULE.search(text)
    return Transactions(int(match[2]), int(match[1])) if match else None
