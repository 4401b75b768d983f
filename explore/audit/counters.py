"""Find slow memory accesses and branches in a launch's hardware counters.

These findings have the same kinds as the simulator's. Counters cover a whole launch, so a finding
cannot name a line. A fix saves at most the time that the wasted work could have taken, and it
cannot shorten the time for which the GPU's other units were busy.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gridstride.kernels.planning.specs import SECTOR_BYTES, WARP_SIZE
from gridstride.kernels.simulator import slow_patterns
from gridstride.kernels.units import ceil_div, format_percent

# These are generous estimates of the cycles that one wasted transaction can cost its SM.
_MAX_CYCLES_PER_SECTOR = 8
_MAX_CYCLES_PER_WAVEFRONT = 2
_SECTORS_PER_SPILL = 4  # A warp spills 32 registers of 4 bytes at once.
# Divergence can cost all of a launch's time only if its SMs are at least this busy.
_COMPUTE_BOUND_SHARE = 0.5
# Reordering the work takes time too, so a smaller gain from removing divergence is not reported.
_MIN_DIVERGENCE_SHARE = 0.2
# Atomics are contended if one L2 slice is this busy with them, and this much more than the mean.
_MIN_ATOMIC_BUSY_SHARE = 0.1
_MIN_ATOMIC_IMBALANCE = 8
_FIND_THE_LINE = "`gridstride simulate` finds the line."


class Transactions(NamedTuple):
    """A launch's sectors or wavefronts, and how many of them a perfect pattern would avoid."""

    total: float
    excess: float

    def is_wasteful(self, min_ratio: float) -> bool:
        return 0 < self.excess < self.total and self.ratio >= min_ratio

    @property
    def ratio(self) -> float:
        return self.total / (self.total - self.excess)

    def describe(self, unit: str) -> str:
        share = format_percent(self.excess / self.total)
        return (
            f"{self.total:,.0f} {unit}, which is {self.ratio:.1f} times the minimum, so {share} "
            "of them are excess"
        )


@dataclass(frozen=True)
class LaunchCounters:
    """What a profiler counted in one launch. A value is None if the profile lacks it.

    Attributes:
        duration_us: The launch's duration.
        sm_cycles: Its duration in cycles, times the number of SMs that it could use.
        global_sectors, shared_wavefronts: Its transactions in global and in shared memory.
        local_sectors: Its sectors in local memory.
        spill_requests: Its warps' accesses to registers that were spilled to local memory.
        active_lanes: The mean number of a warp's threads that execute an instruction.
        compute_busy, dram_busy: The SMs' and device memory's throughput, as a share of the peak.
        mean_atomic_busy, max_atomic_busy: The share of the time for which the mean and the busiest
            slice of the L2 cache were executing atomics.
    """

    duration_us: float
    sm_cycles: float | None
    global_sectors: Transactions | None
    shared_wavefronts: Transactions | None
    local_sectors: float | None
    spill_requests: float | None
    active_lanes: float | None
    compute_busy: float | None
    dram_busy: float | None
    mean_atomic_busy: float | None
    max_atomic_busy: float | None

    @property
    def is_detailed(self) -> bool:
        """Whether the profile has counters beyond the basic ones that every report has."""
        return bool(self.global_sectors or self.shared_wavefronts or self.active_lanes)

    def share_of_cycles(self, cycles: float, default: float) -> float:
        """Return some SM cycles as a share of the launch's, or `default` if those are unknown."""
        return cycles / self.sm_cycles if self.sm_cycles else default


class CounterIssue(NamedTuple):
    """A slow pattern. A fix could save at most `share` of the launch's time."""

    kind: str
    share: float
    evidence: str
    advice: str


def find_counter_issues(launches: Sequence[LaunchCounters], threads: int) -> list[CounterIssue]:
    """Return the issues of some launches of one kernel, with `threads` threads in each block.

    A share is of all these launches' time. The evidence is from the launch that loses the most.
    """
    losses: dict[str, list[tuple[float, CounterIssue]]] = defaultdict(list)
    for counters in launches:
        for issue in _launch_issues(counters, threads):
            if (lost_us := min(issue.share, 1) * counters.duration_us) > 0:
                losses[issue.kind].append((lost_us, issue))
    total_us = sum(counters.duration_us for counters in launches)
    issues = []
    for kind_losses in losses.values():
        _, worst = max(kind_losses)
        issues.append(worst._replace(share=sum(lost_us for lost_us, _ in kind_losses) / total_us))
    return issues


def _launch_issues(counters: LaunchCounters, threads: int) -> Iterator[CounterIssue]:
    yield from _check_coalescing(counters)
    yield from _check_bank_conflicts(counters)
    yield from _check_local_memory(counters)
    yield from _check_atomics(counters)
    yield from _check_divergence(counters, threads)


def _idle_share(*busy_shares: float | None) -> float:
    """Return the share of the time that is left over by the busiest of some units."""
    return 1 - max(share or 0 for share in busy_shares)


def _check_coalescing(counters: LaunchCounters) -> Iterator[CounterIssue]:
    sectors = counters.global_sectors
    if sectors and sectors.is_wasteful(slow_patterns.MIN_SECTOR_RATIO):
        cycles = _MAX_CYCLES_PER_SECTOR * sectors.excess
        share = counters.share_of_cycles(cycles, sectors.excess / sectors.total)
        yield CounterIssue(
            "uncoalesced",
            min(share, _idle_share(counters.compute_busy)),
            f"The launch's global accesses touch {sectors.describe('sectors')}. A sector is "
            f"{SECTOR_BYTES} bytes of memory.",
            f"{slow_patterns.COALESCING_ADVICE.format(array='the array')} {_FIND_THE_LINE}",
        )


def _check_bank_conflicts(counters: LaunchCounters) -> Iterator[CounterIssue]:
    wavefronts = counters.shared_wavefronts
    if wavefronts and wavefronts.is_wasteful(slow_patterns.MIN_WAVEFRONT_RATIO):
        cycles = _MAX_CYCLES_PER_WAVEFRONT * wavefronts.excess
        share = counters.share_of_cycles(cycles, wavefronts.excess / wavefronts.total)
        yield CounterIssue(
            "bank_conflicts",
            min(share, _idle_share(counters.compute_busy, counters.dram_busy)),
            "Threads of a warp access different elements in the same bank. The launch's shared "
            f"accesses take {wavefronts.describe('wavefronts')}.",
            "The usual cause is that the threads access one column of a shared array. "
            f"{slow_patterns.PADDING_ADVICE} {_FIND_THE_LINE}",
        )


def _check_local_memory(counters: LaunchCounters) -> Iterator[CounterIssue]:
    spilled_sectors = _SECTORS_PER_SPILL * (counters.spill_requests or 0)
    sectors = max(counters.local_sectors or 0, spilled_sectors)
    if not sectors:
        return
    if 2 * spilled_sectors >= sectors:
        evidence = (
            "The kernel needs more registers than it has, so its warps access spilled values in "
            f"local memory {counters.spill_requests:,.0f} times."
        )
        advice = slow_patterns.SPILL_ADVICE
    else:
        evidence = (
            f"The launch accesses {sectors:,.0f} sectors of local memory. An array goes there, "
            "instead of in registers, if it is indexed with a value that the compiler does not "
            "know."
        )
        advice = slow_patterns.LOCAL_ARRAY_ADVICE
    share = counters.share_of_cycles(_MAX_CYCLES_PER_SECTOR * sectors, 0)
    yield CounterIssue(
        "local_memory", min(share, _idle_share(counters.compute_busy)), evidence, advice
    )


def _check_atomics(counters: LaunchCounters) -> Iterator[CounterIssue]:
    mean = counters.mean_atomic_busy
    busiest = counters.max_atomic_busy
    if mean and busiest and busiest >= max(_MIN_ATOMIC_BUSY_SHARE, _MIN_ATOMIC_IMBALANCE * mean):
        yield CounterIssue(
            "atomic_contention",
            _idle_share(mean / busiest, counters.compute_busy, counters.dram_busy),
            "Many threads update the same few elements with atomics, and those updates run one "
            f"after another. One slice of the L2 cache gets {busiest / mean:.0f} times as many "
            "atomics as the average slice.",
            slow_patterns.COMBINING_ADVICE,
        )


def _check_divergence(counters: LaunchCounters, threads: int) -> Iterator[CounterIssue]:
    """Report idle lanes, except those that a block size that is not a whole warp explains."""
    if not (counters.active_lanes and threads):
        return
    lanes = threads / ceil_div(threads, WARP_SIZE)
    active_share = counters.active_lanes / lanes
    compute_share = 1.0
    if counters.compute_busy is not None:
        compute_share = min(counters.compute_busy / _COMPUTE_BOUND_SHARE, 1)
    share = min((1 - active_share) * compute_share, _idle_share(counters.dram_busy))
    is_divergent = active_share <= slow_patterns.MAX_ACTIVE_LANES / WARP_SIZE
    if is_divergent and share >= _MIN_DIVERGENCE_SHARE:
        yield CounterIssue(
            "divergence",
            share,
            "Threads of the same warp go different ways, so on average only "
            f"{counters.active_lanes:.1f} of the warp's {WARP_SIZE} lanes are active.",
            f"{slow_patterns.BRANCH_ADVICE} {_FIND_THE_LINE}",
        )
