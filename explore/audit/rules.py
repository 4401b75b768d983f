"""The rules that find inefficiencies in a launch's grid, block and resources.

Each rule takes a site (a group of identical launches from one caller) and yields an issue: the
evidence, the advice, and the largest share of the launch's time that a fix could save. A wave is
as many blocks as the GPU can run at once.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from gridstride.explore.audit.counters import LaunchCounters, find_counter_issues
from gridstride.explore.audit.inputs import input_tensors
from gridstride.explore.audit.origins import (
    PYTORCH,
    is_cpp_kernel,
    launch_owner,
    may_gain_from_regrid,
)
from gridstride.explore.audit.profile import LaunchCaller, ProfiledLaunch
from gridstride.explore.audit.reported_occupancy import ReportedPrediction
from gridstride.explore.limits.prediction import Prediction
from gridstride.explore.model.calibration import reference_calibration, scaled_calibration
from gridstride.kernels.names import COMMUNICATION, LIBRARY, kernel_category
from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.occupancy import (
    Occupancy,
    Resources,
    max_registers_for_blocks,
    occupancy,
)
from gridstride.kernels.planning.specs import WARP_SIZE, GpuSpec, published_spec
from gridstride.kernels.simulator.slow_patterns import PATTERN_TITLES
from gridstride.kernels.units import count_noun, format_latency, format_percent, round_up

OVERLAPPED = "overlapped"
NO_FINDING = "sound"
TINY_KERNELS = "tiny_kernels"
NOT_ANALYSED = "unjudged"
GRAPHS = "cuda_graphs"
GRID_LIMIT = "grid_limit"
# Every launch's time is counted under one cause. This maps each cause's JSON key to its label.
CAUSE_LABELS = {
    "underfilled": "too few blocks",
    "last_wave": "a mostly empty last wave",
    "block_starts": "block scheduling overhead",
    "occupancy": "low occupancy",
    "partial_warps": "partly filled warps",
    TINY_KERNELS: "sequences of tiny kernels",
    GRID_LIMIT: "a grid that could outgrow the 65,535 limit",
    **PATTERN_TITLES,
    COMMUNICATION: "communication",
    LIBRARY: "tiled library kernels",
    OVERLAPPED: "overlapped with other streams",
    NO_FINDING: "no problem found",
    NOT_ANALYSED: "not analysed",
    GRAPHS: "CUDA graphs",
}

TINY_KERNEL_US = 5.0  # A kernel that is shorter than this is mostly launch overhead.
_MIN_KERNEL_US = 2.0  # No choice of grid makes a kernel faster than this.
_MAX_DISTINCT_WAVES = 3  # After this many waves, blocks no longer finish together.
_MIN_REPORTED_SHARE = 0.1  # An issue that costs less of a launch's time is not reported.
_MAX_TENSORS_PER_LAUNCH = 64  # PyTorch splits a longer list of tensors over several launches.
_MIN_GROWING_AXIS = 1024  # A shorter grid axis is too far from its limit to warn about.

# These kernels read every element of their inputs.
_READS_ALL_INPUTS = re.compile(
    "elementwise_kernel|CatArray|reduce_kernel|[nN]orm|[sS]oft[mM]ax|bn_[fb]w"
)
# These kernels' block counts are set by the number of channels.
_GRID_FOLLOWS_CHANNELS = re.compile(
    "bn_(fw_tr|bw)_1C11|batch_norm_(backward|collect_statistics)_kernel|depthwise2d_grad_weight"
)
# These kernels already give each block as much work as it can take.
_HAS_FULL_BLOCKS = re.compile("vectorized_elementwise_kernel")


@dataclass(frozen=True)
class LaunchIssue:
    """One inefficiency that a rule found in a launch."""

    kind: str  # This is a key of CAUSE_LABELS.
    share: float  # A fix could save at most this fraction of the time above `LaunchSite.floor_us`.
    evidence: str
    advice: str


@dataclass(eq=False)
class LaunchSite:
    """A group of launches with the same kernel, grid, block, resources and caller."""

    launch: ProfiledLaunch
    caller: LaunchCaller
    gpu: GpuSpec | None
    launches: int
    total_us: float
    counters: Sequence[LaunchCounters] = ()  # These are present if the profiler measured them.
    bound_us: float = 0  # This is the most time that better launches could save.

    @cached_property
    def probe(self) -> Probe | None:
        """The launch in the form that the launch checker takes, or None if it has no grid."""
        return self.launch.probe

    @cached_property
    def prediction(self) -> Prediction | None:
        """The launch checker's result.

        It is None if the GPU or the grid is unknown, or if that GPU could not have run the launch.
        """
        if not (self.gpu and self.probe):
            return None
        prediction = _cached_prediction(self.gpu, self.probe, block_limits=self.launch.block_limits)
        return prediction if prediction.blocks_per_wave else None

    @property
    def occupancy(self) -> Occupancy | None:
        return self.prediction.occupancy if self.prediction else None

    @property
    def exemption(self) -> str:
        """The cause that exempts this launch from the rules, or "" if they apply.

        Communication and tiled library kernels have small grids on purpose, and a CUDA graph that
        was recorded whole has no grid.
        """
        return GRAPHS if self.launch.is_graph else kernel_category(self.launch.name)

    @cached_property
    def owner(self) -> str:
        """The library that chose the launch, or "" if the user may be able to edit it."""
        return launch_owner(self.launch.name, self.caller)

    @property
    def is_from_pytorch(self) -> bool:
        return self.owner == PYTORCH

    @property
    def fills_gpu(self) -> bool:
        """Whether the launch has a block for every SM, and more than a quarter of a wave."""
        prediction = self.prediction
        if not prediction:
            return False
        blocks = prediction.probe.blocks
        return blocks >= prediction.gpu.sms and blocks > prediction.blocks_per_wave / 4

    @property
    def floor_us(self) -> float:
        """A lower bound on one launch's duration with any grid.

        For a kernel that reads all its inputs, it is the time to read them at peak bandwidth.
        """
        name = self.launch.name
        bandwidth = self.gpu and published_spec(self.gpu).gigabytes_per_second
        if not bandwidth or not _READS_ALL_INPUTS.search(name) or "index" in name:
            return _MIN_KERNEL_US
        sizes = [tensor.bytes for tensor in input_tensors(self.caller, name)]
        # PyTorch uses several launches for a tensor that 32 bits cannot index, and for a long list
        # of tensors. One launch then reads only a part of the inputs.
        if max(sizes, default=0) >= 2**31:
            bytes_read = 2**30
        elif len(sizes) >= _MAX_TENSORS_PER_LAUNCH:
            bytes_read = max(sizes)
        else:
            bytes_read = sum(sizes)
        return max(_MIN_KERNEL_US, bytes_read / bandwidth / 1e3)

    @cached_property
    def issues(self) -> list[LaunchIssue]:
        """The issues that cost enough to report, and any warning about the grid's limit."""
        if self.exemption:
            return []
        threads = self.probe.block_threads if self.probe else 0
        issues = [LaunchIssue(*issue) for issue in find_counter_issues(self.counters, threads)]
        if self.prediction:
            issues += [issue for rule in _RULES for issue in rule(self, self.prediction)]
        return [
            _adapt_to_library(self, issue) if self.owner else issue
            for issue in issues
            if issue.share >= _MIN_REPORTED_SHARE or issue.kind == GRID_LIMIT
        ]

    @property
    def suits_regrid(self) -> bool:
        """Whether `regrid` is known to help this library kernel, or the user's grid is huge."""
        if self.owner:
            return may_gain_from_regrid(self.launch.name, self.caller)
        return any(issue.kind == "block_starts" for issue in self.issues)


_cached_prediction = lru_cache(maxsize=4096)(ReportedPrediction)


def _adapt_to_library(site: LaunchSite, issue: LaunchIssue) -> LaunchIssue:
    """Replace advice that is meant for a kernel's author with what a library's user can do."""
    if issue.kind == GRID_LIMIT:
        advice = "If the call fails at that size, split the batch over several calls."
    elif issue.kind in PATTERN_TITLES:
        advice = f"This is {site.owner}'s kernel. Another layout, shape or call may avoid this."
    elif _GRID_FOLLOWS_CHANNELS.search(site.launch.name):
        advice = (
            "This kernel's grid size depends on the number of channels. In a 2D convolutional "
            "network, `memory_format=torch.channels_last` makes a different kernel do this work."
        )
    elif may_gain_from_regrid(site.launch.name, site.caller):
        advice = "PyTorch chooses this launch, but `gridstride.regrid` can try other grid sizes."
    else:
        advice = f"{site.owner} chooses this launch, so try another operator, shape or layout."
    return replace(issue, advice=advice)


def _check_waves(site: LaunchSite, prediction: Prediction) -> Iterator[LaunchIssue]:
    """Report a grid that is too small to fill the GPU, or whose last wave is mostly empty."""
    sms = prediction.gpu.sms
    blocks = prediction.probe.blocks
    wave_size = prediction.blocks_per_wave
    waves = prediction.waves
    # A grid that is a multiple of the SM count was probably sized for this GPU on purpose.
    is_sized_for_gpu = blocks % sms == 0
    if blocks < sms or not (is_sized_for_gpu or site.fills_gpu):
        yield LaunchIssue(
            "underfilled",
            1 - blocks / wave_size,
            f"The launch has {count_noun(blocks, 'block')} for {sms} SMs. That is too few blocks "
            f"to fill the GPU, which can run {wave_size:,} blocks at once.",
            "Launch more blocks: split each block's work, or batch several calls into one.",
        )
    elif 1 < waves <= _MAX_DISTINCT_WAVES and prediction.last_wave_share < 0.5:
        yield LaunchIssue(
            "last_wave",
            1 - blocks / (waves * wave_size),
            f"The {blocks:,} blocks run in {waves} waves of {wave_size:,} blocks. The last wave is "
            f"only {format_percent(prediction.last_wave_share)} full.",
            f"Do the work in {(waves - 1) * wave_size:,} blocks, so that every wave (the blocks "
            "that run at once) is full. Alternatively, split the work into many small blocks, so "
            "that the last wave matters less.",
        )


def _check_block_overhead(site: LaunchSite, prediction: Prediction) -> Iterator[LaunchIssue]:
    """Report a launch that spends over half of its time starting blocks, by our estimate."""
    blocks = prediction.probe.blocks
    wave_size = prediction.blocks_per_wave
    calibration = scaled_calibration(prediction.gpu) or reference_calibration()
    overhead_us = blocks * calibration.device_costs["block"]
    mean_us = site.total_us / site.launches
    if overhead_us > mean_us / 2 > 0 and not _HAS_FULL_BLOCKS.search(site.launch.name):
        if blocks == prediction.probe.grid[0]:
            smaller_grid = f"cap the grid at about {wave_size:,} blocks"
        else:
            # Rows of the grid can have very unequal work. A cap on the whole grid would then leave
            # the longest row with too few blocks, which can be slower than no cap.
            smaller_grid = "try smaller values of grid.x, and leave the other axes as they are"
        yield LaunchIssue(
            "block_starts",
            min(overhead_us / mean_us, 1) * (1 - wave_size / blocks),
            f"One launch takes {format_latency(mean_us)}. An estimated "
            f"{format_latency(min(overhead_us, mean_us))} of that time is spent starting its "
            f"{blocks:,} blocks. With so many blocks, the profiler itself slows the kernel by up "
            "to 10%.",
            f"If the kernel has a grid-stride loop, {smaller_grid}. `gridstride.regrid` can time "
            "the smaller grids. If the kernel has no such loop, give each thread more elements.",
        )


def _check_occupancy(site: LaunchSite, prediction: Prediction) -> Iterator[LaunchIssue]:
    """Report occupancy under 50% that is limited only by registers or shared memory.

    A launch of one wave is not reported, because none of its blocks waits for room on an SM.
    """
    current = prediction.occupancy
    if current.fraction >= 0.5 or prediction.waves == 1:
        return
    resources = prediction.probe.resources
    computed = occupancy(prediction.gpu, prediction.probe.block_threads, resources)
    if current.blocks_per_sm != computed.blocks_per_sm:
        # The profiler knows of a limit that we cannot derive, so we cannot say what would lift it.
        if not {"threads", "block slots"} & set(current.limited_by):
            yield LaunchIssue(
                "occupancy",
                1 / (current.blocks_per_sm + 1),
                f"The profiler reports that occupancy is {current.summary}.",
                f"Reduce each block's use of {' and '.join(current.limited_by)}, so that an SM "
                f"can hold more than {count_noun(current.blocks_per_sm, 'block')}.",
            )
    elif improvement := _fit_one_more_block(
        prediction.gpu, prediction.probe.block_threads, resources
    ):
        registers_or_shared_memory, improved = improvement
        if not is_cpp_kernel(site.launch.name):
            how = " In Triton, try smaller tiles or a lower `num_stages`."
        elif "registers" in current.limited_by:
            bounds = f"{prediction.probe.block_threads}, {current.blocks_per_sm + 1}"
            how = f" `__launch_bounds__({bounds})` limits the registers."
        else:
            how = ""
        yield LaunchIssue(
            "occupancy",
            1 - current.fraction / improved.fraction,
            f"Occupancy is {current.summary}. The kernel uses {resources.registers} registers per "
            f"thread and {resources.shared:,} bytes of shared memory per block.",
            f"Using at most {registers_or_shared_memory} would raise occupancy to "
            f"{improved.fraction:.0%}.{how}",
        )


@lru_cache(maxsize=4096)
def _fit_one_more_block(
    gpu: GpuSpec, threads: int, resources: Resources
) -> tuple[str, Occupancy] | None:
    """Find the registers and shared memory with which one more block would fit on each SM.

    Return them as a phrase, with the occupancy that they give. Return None if anything else, such
    as the number of threads, also limits occupancy.
    """
    current = occupancy(gpu, threads, resources)
    if not set(current.limited_by) <= {"registers", "shared memory"}:
        return None
    target_blocks = current.blocks_per_sm + 1
    phrases = []
    if "registers" in current.limited_by:
        registers = max_registers_for_blocks(gpu, threads, resources, target_blocks) or 1
        resources = replace(resources, registers=registers)
        phrases.append(f"{registers} registers")
    if "shared memory" in current.limited_by:
        units_per_block = gpu.shared_per_sm // target_blocks // gpu.shared_unit
        shared_bytes = units_per_block * gpu.shared_unit - gpu.shared_reserved
        resources = replace(resources, dynamic_shared=shared_bytes)
        phrases.append(f"{shared_bytes:,} bytes of shared memory")
    return " and ".join(phrases), occupancy(gpu, threads, resources)


def _check_partial_warps(site: LaunchSite, prediction: Prediction) -> Iterator[LaunchIssue]:
    """Report a block size that is not a multiple of the warp size."""
    threads = prediction.probe.block_threads
    if threads % WARP_SIZE:
        lanes = round_up(threads, WARP_SIZE)
        yield LaunchIssue(
            "partial_warps",
            1 - threads / lanes,
            f"A block of {count_noun(threads, 'thread')} leaves {lanes - threads} of its {lanes} "
            "warp lanes unused.",
            f"Make the block size a multiple of {WARP_SIZE} threads.",
        )


def _check_grid_growth(site: LaunchSite, prediction: Prediction) -> Iterator[LaunchIssue]:
    """Warn if grid.y or grid.z would exceed its limit with a larger input.

    A short axis is ignored: it is often a multiple of the batch size by chance, and it is far from
    the limit anyway.
    """
    grid = prediction.probe.grid
    axis = 1 if grid[1] >= grid[2] else 2
    axis_name = f"grid.{'xyz'[axis]}"
    blocks = grid[axis]
    limit = prediction.gpu.max_grid[axis]
    if not _MIN_GROWING_AXIS <= blocks < limit:
        return
    batch_size = next((tensor.shape[0] for tensor in input_tensors(site.caller)), 0)
    if batch_size > 1 and blocks % batch_size == 0:
        blocks_per_sample = blocks // batch_size
        evidence = (
            f"{axis_name} is {blocks:,} at a batch size of {batch_size:,}, so each sample adds "
            f"{blocks_per_sample:,} to {axis_name}. At a batch size of "
            f"{limit // blocks_per_sample + 1:,}, {axis_name} would exceed the limit of {limit:,}."
        )
    elif batch_size <= 1 and blocks > limit / 4:
        evidence = (
            f"{axis_name} is {blocks:,}. If the input were {limit / blocks:.1f} times as large, "
            f"{axis_name} would exceed the limit of {limit:,}."
        )
    else:
        return
    advice = (
        "Use grid.x for this dimension, or split the batch into several launches. Ignore this "
        "warning if your host code already keeps this grid axis under the limit."
    )
    yield LaunchIssue(GRID_LIMIT, 0, evidence, advice)


_RULES = (
    _check_waves,
    _check_block_overhead,
    _check_occupancy,
    _check_partial_warps,
    _check_grid_growth,
)
