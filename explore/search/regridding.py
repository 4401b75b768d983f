"""Regridding: tuning the grid sizes of kernels whose source is not available.

A library call is captured as a CUDA graph. Each of its kernels is replayed with a much smaller and
a much larger grid.x. If the output stays correct, the kernel's grid is "free", and a sweep finds
its fastest grid.x. Finally the whole call is timed with and without the better grids.
"""

import math
import re
import time
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from gridstride.explore.execution.executor import WorkerExecutor
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.messages import Batch, DeviceInfo, DeviceKind
from gridstride.explore.execution.worker.process import CancelledError
from gridstride.explore.execution.worker.queue import QUEUES
from gridstride.explore.formatting import Source, cache_state, format_provenance, format_setting
from gridstride.explore.request.request import MAX_TIME_LIMIT, Request
from gridstride.explore.runs.records.ranking import TIE_MARGIN
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.records.sweep_run import SweepRun, as_sweep
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.errors import InputError
from gridstride.kernels.names import kernel_category, short_kernel_name
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GpuSpec, sm_or_core_count
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.targets.graph.library_calls import LibraryChoice
from gridstride.kernels.targets.graph.script import script_for_library_call
from gridstride.kernels.targets.graph.survey import (
    AS_CALLED,
    EAGER,
    LEFT_OUT,
    CapturedKernel,
    GraphSurvey,
    grid_knob,
)
from gridstride.kernels.targets.graph.target import GraphSignature, GraphTarget

# These kernels assume one block per tile, and some of them hang under any other grid.
_MAYBE_TILED = re.compile(r"gemm|gemv|cutlass|xmma|nvjet|cudnn|nccl|flash|fmha|winograd|_fft", re.I)
# These kernels have no grid-stride loop, and only their last block checks the array's bounds.
_UNBOUNDED = re.compile(r"(vectorized|unrolled)_elementwise_kernel")

_SMALL_GRID = 7
_MAX_GRID_X = 2**31 - 1
_MAX_BLOCKS = 2**24  # More blocks than this would take too long to launch.
_MAX_THREADS = 2**28  # More threads than this could overflow a kernel's 32-bit index.
# A replay counts as hung after this many seconds plus this many times the call's usual time.
_BASE_TIME_LIMIT = 2.0
_TIME_LIMIT_FACTOR = 2_000
# Any two grid sizes in a sweep differ by at least this factor.
_MIN_GRID_RATIO = 1.25


def may_need_original_grid(symbol: str) -> bool:
    """Guess from a kernel's name whether it works only with its original grid.

    This covers more kernels than an audit skips. A persistent kernel is the most likely to accept
    any grid, so it counts only if its name also marks it as a tiled library kernel.
    """
    is_persistent = "persistent" in symbol.lower()
    return bool(_MAYBE_TILED.search(symbol) or (kernel_category(symbol) and not is_persistent))


class KernelGrid(BaseModel, frozen=True):
    """Whether one captured kernel is correct with any grid.x, and the evidence for that."""

    kernel: CapturedKernel
    is_free: bool
    evidence: str
    sweep: SweepRun | None = None
    better: int | None = None  # This is a grid.x that is clearly faster than the original.

    @property
    def name(self) -> str:
        return short_kernel_name(self.kernel.symbol)


class Regridding(BaseModel, frozen=True):
    """The result of tuning the grids of every kernel in one captured call."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    target: Annotated[GraphTarget, Field(alias="workload")]  # Recordings use the key "workload".
    device: DeviceInfo
    survey: GraphSurvey
    kernels: list[KernelGrid]
    before: Point  # This times the graph as a caller would replay it, with its original grids.
    after: Point | None  # This times the graph with the better grids, if there are any.
    eager: Point | None = None  # This times the function itself. Recordings from 0.2.0 lack it.
    script: str
    cold: bool
    source: Source = "measured"
    started: datetime
    seconds: float

    @property
    def gain_over_graph(self) -> Interval | None:
        """The speed-up of the better grids over the same graph unchanged, if it is clear."""
        before = self.before.latency_us
        after = self.after.latency_us if self.after else None
        return _if_clear(before.ratio_to(after)) if before and after else None

    @property
    def gain(self) -> Interval | None:
        """The speed-up that the caller gets, if it is clear.

        That is the smallest of three: over the unchanged graph, over the eager call on the GPU, and
        over the eager call when the host's time for each call is the limit.
        """
        over_graph = self.gain_over_graph
        eager = self.eager
        after = self.after
        if not (over_graph and eager and after):
            return over_graph
        if not (eager.latency_us and after.latency_us):
            return None
        on_gpu = eager.latency_us.ratio_to(after.latency_us)
        in_a_loop = _time_per_call(eager).ratio_to(_time_per_call(after))
        return _if_clear(min(over_graph, on_gpu, in_a_loop, key=lambda gain: gain.low))

    @property
    def is_limited_by_host(self) -> bool:
        """Whether queuing the regridded call takes longer than the GPU takes to run it."""
        after = self.after
        return bool(after and after.latency_us and (after.host_us or 0) > after.latency_us.value)

    @property
    def grids(self) -> dict[int, int]:
        """The better grid.x by kernel index, or {} unless the whole call is clearly faster."""
        if not self.gain:
            return {}
        return {index: kernel.better for index, kernel in enumerate(self.kernels) if kernel.better}

    @property
    def choice(self) -> LibraryChoice | None:
        """The built-in library call that was captured, or None for a user's function."""
        return self.target.signature.choice

    def as_recorded(self) -> "Regridding":
        """Return a copy whose figures are labelled as recorded rather than measured."""
        kernels = []
        for kernel in self.kernels:
            sweep = kernel.sweep.with_changes(source="recorded") if kernel.sweep else None
            kernels.append(kernel.model_copy(update={"sweep": sweep}))
        return self.model_copy(update={"source": "recorded", "kernels": kernels})

    @property
    def provenance(self) -> str:
        """A phrase that says where, when and with what cache state the figures were obtained."""
        cache = cache_state("gpu" if isinstance(self.device.spec, GpuSpec) else "cpu", self.cold)
        return format_provenance(self.source, self.device.spec.name, self.started, cache)


def _if_clear(gain: Interval) -> Interval | None:
    """Return the speed-up if it exceeds both the noise and the tie margin, or else None."""
    return gain if gain.low > 1 and gain.value > 1 + TIE_MARGIN else None


def _time_per_call(point: Point) -> Interval:
    """Return the time per call in a loop: the GPU's time or the host's, whichever is longer.

    The host queues one call while the GPU runs another, so the slower of them sets the pace.
    """
    host = point.host_us or 0
    on_gpu = point.latency_us
    return on_gpu if on_gpu and on_gpu.value >= host else Interval(host, host, host)


def tune_grids(
    target: GraphTarget, script: str, kind: DeviceKind, cold: bool, progress: Progress
) -> Regridding:
    """Capture a call, tune the grid of each of its kernels, and time the whole call again."""
    started = datetime.now(UTC)
    start_clock = time.perf_counter()
    progress.step(0, "Capturing the call")
    tuner = _GridTuner(target, kind, cold, progress)
    kernel_count = len(tuner.survey.kernels)
    kernels: list[KernelGrid] = []
    for index, kernel in enumerate(tuner.survey.kernels):
        label = f"Kernel {index + 1:,} of {kernel_count:,}: {short_kernel_name(kernel.symbol)}"
        progress.step(0.1 + 0.8 * index / kernel_count, label)
        kernels.append(tuner.tune_kernel(index, kernel))

    progress.step(0.9, "Timing the whole call")
    better_grids = {
        grid_knob(index): result.better for index, result in enumerate(kernels) if result.better
    }
    configs = [{EAGER: 1}, {AS_CALLED: 1}]
    if better_grids:
        configs.append({AS_CALLED: 1, **better_grids})
    eager, before, *after = tuner.time_configs(configs, SamplingOptions(cold, seconds=0.25))
    if not before.latency_us:
        raise InputError(f"The captured graph could not be replayed. {before.reason}")
    return Regridding(
        target=target,
        device=tuner.executor.device,
        survey=tuner.survey,
        kernels=kernels,
        before=before,
        after=after[0] if after else None,
        eager=eager,
        script=script,
        cold=cold,
        started=started,
        seconds=time.perf_counter() - start_clock,
    )


class _GridTuner:
    """Captures one call, and replays it with other grid sizes for one kernel at a time."""

    def __init__(
        self, target: GraphTarget, kind: DeviceKind, cold: bool, progress: Progress
    ) -> None:
        self._target = target
        self._device_kind = kind
        self._cold = cold
        self._progress = progress
        self.executor = WorkerExecutor(kind, progress.cancelled)
        try:
            self.survey = self.executor.survey(target)
        except InputError:
            # A failed capture can leave the library unusable in that process.
            QUEUES[kind].replace_worker()
            raise
        time_limit = _BASE_TIME_LIMIT + _TIME_LIMIT_FACTOR * self.survey.seconds
        self._time_limit = min(time_limit, MAX_TIME_LIMIT)

    def time_configs(self, configs: list[dict[str, int]], sampling: SamplingOptions) -> list[Point]:
        """Check and time the call under each configuration, and return a point for each."""
        batch = Batch(
            target=self._target,
            candidates=[KernelChoice(knobs=config) for config in configs],
            sampling=sampling,
            with_copy=False,
            time_limit=self._time_limit,
        )
        return self.executor.time(batch).points

    def tune_kernel(self, index: int, kernel: CapturedKernel) -> KernelGrid:
        """Test whether a kernel is correct with any grid.x, and if so find the fastest one."""
        if reason := _reason_not_to_try(kernel):
            return _fixed_grid(kernel, reason)
        knob = grid_knob(index)
        smallest, largest = self._extreme_grids(kernel)

        # The large grid goes last. Unless the kernel has a loop, it may write out of bounds.
        point = self._replay_once(knob, smallest)
        if not point.latency_us:
            return self._reject(kernel, smallest, point)
        if self._replay_once(knob, LEFT_OUT).latency_us:
            return _fixed_grid(
                kernel,
                "The output is correct even without this kernel, so gridstride could not detect a "
                "grid that skips work. Either the kernel does nothing on these inputs, or it "
                "writes only to memory outside the call's arguments.",
            )
        point = self._replay_once(knob, largest)
        if not point.latency_us:
            return self._reject(kernel, largest, point)

        sweep = self._sweep(knob, kernel, largest)
        for point in sweep.points:
            if not point.latency_us:
                return self._reject(kernel, int(point.values[knob]), point)
        best = recommend(sweep)
        better = int(best.point.values[knob]) if best and best.changes_anything else None
        if better and better < kernel.grid[0] and not self._is_slower(knob, smallest, better):
            return _fixed_grid(
                kernel,
                f"The kernel is no slower at {format_setting('grid.x', smallest)} than at "
                f"{format_setting('grid.x', better)}, so these inputs may give the kernel very "
                "little work. The grid was left unchanged, because a smaller grid could skip work "
                "on other inputs, such as a call with a larger length argument.",
            )
        exactness = "bit for bit" if self.survey.is_exact else "within the tolerance"
        evidence = (
            f"The output was correct, {exactness}, at all {len(sweep.points) + 2} grid sizes "
            f"tested. grid.x ranged from {smallest:,} to {largest:,}. The inputs were: "
            f"{'; '.join(self.survey.inputs)}."
        )
        return KernelGrid(
            kernel=kernel, is_free=True, evidence=evidence, sweep=sweep, better=better
        )

    def _replay_once(self, knob: str, grid: int) -> Point:
        return self.time_configs([{knob: grid}], SamplingOptions(self._cold, rounds=1))[0]

    def _sweep(self, knob: str, kernel: CapturedKernel, largest: int) -> SweepRun:
        """Measure the call over a range of grid sizes for one kernel."""
        request = Request(
            mix=Mix.of_target(self._target),
            choice=KernelChoice(knobs={knob: kernel.grid[0]}),
            device=self._device_kind,
            goal="sweep",
            axes={knob: [*self._grids_to_sweep(kernel, largest)]},
            sampling=SamplingOptions(self._cold),
            time_limit=self._time_limit,
        )
        silent_progress = Progress(cancelled=self._progress.cancelled)
        sweep = as_sweep(measure(request, silent_progress, None, self.executor))
        if not sweep.finished:
            raise CancelledError
        return sweep

    def _reject(self, kernel: CapturedKernel, grid: int, point: Point) -> KernelGrid:
        """Report that a kernel's grid is fixed, because it failed at this grid.x."""
        if point.status == "wrong" and grid > kernel.grid[0]:
            # The extra blocks may have overwritten any memory in the worker.
            QUEUES[self._device_kind].replace_worker()
        outcomes = {"wrong": "the output is incorrect", "illegal": "the kernel cannot be launched"}
        outcome = outcomes.get(point.status, "the kernel fails")
        return _fixed_grid(
            kernel, f"At {format_setting('grid.x', grid)}, {outcome}. {point.reason}"
        )

    def _is_slower(self, knob: str, small_grid: int, large_grid: int) -> bool:
        """Return whether the small grid is clearly slower, as it must be if it skips no work."""
        configs = [{knob: small_grid}, {knob: large_grid}]
        points = self.time_configs(configs, SamplingOptions(self._cold, seconds=0.1))
        small_us, large_us = (point.latency_us for point in points)
        if not (small_us and large_us):
            return False
        return small_grid < large_grid and small_us.ratio_to(large_us).low > 1

    def _extreme_grids(self, kernel: CapturedKernel) -> tuple[int, int]:
        """Return a very small and a very large grid.x with which to test a kernel.

        The large one has more blocks than the GPU can hold at once, so a kernel whose blocks wait
        for each other hangs and is rejected. A kernel with one block gets 3 as its small grid.
        """
        grid_x, grid_y, grid_z = kernel.grid
        spec = self.executor.device.spec
        resident_blocks = sm_or_core_count(spec) * (
            spec.blocks_per_sm if isinstance(spec, GpuSpec) else 1
        )
        affordable = min(_MAX_BLOCKS // (grid_y * grid_z), _MAX_THREADS // kernel.block[0])
        largest = min(max(32 * grid_x, resident_blocks) + 1, affordable)
        largest = max(largest, grid_x + grid_x // 8 + 1)
        smallest = 3 if grid_x == 1 else max(min(grid_x // 4, _SMALL_GRID), 1)
        return smallest, min(largest, _MAX_GRID_X)

    def _grids_to_sweep(self, kernel: CapturedKernel, largest: int) -> list[int]:
        """Return well-spaced grid sizes: the SM count and the original grid.x times powers of 2."""
        grid_x, grid_y, grid_z = kernel.grid
        sm_count = sm_or_core_count(self.executor.device.spec)
        smallest = min(sm_count // (grid_y * grid_z), grid_x // 8)
        sm_multiples = [sm_count * 2**power for power in range(6)]
        scaled_originals = [math.ceil(grid_x * 2.0**power) for power in range(-6, 6)]
        grids = [grid_x]
        for grid in [*sm_multiples, *scaled_originals]:
            is_spaced = all(max(grid / other, other / grid) >= _MIN_GRID_RATIO for other in grids)
            if is_spaced and smallest <= grid <= largest:
                grids.append(grid)
        return sorted(grids)


def _fixed_grid(kernel: CapturedKernel, evidence: str) -> KernelGrid:
    """Return the verdict that a kernel must keep its original grid."""
    return KernelGrid(kernel=kernel, is_free=False, evidence=evidence)


def _reason_not_to_try(kernel: CapturedKernel) -> str:
    """Return why it is unsafe to launch this kernel with another grid, or "" if it can be tried."""
    if kernel.is_joint:
        return "No other grid was tried, because the launch is cooperative or uses clusters."
    if may_need_original_grid(kernel.symbol):
        return (
            "No other grid was tried. This library kernel gives each block a fixed tile of the "
            "work, so it needs its original grid."
        )
    if kernel.grid[0] == 1 and _UNBOUNDED.search(kernel.symbol):
        return (
            "No other grid was tried, because one block does all the work and more blocks would "
            "write out of bounds."
        )
    return ""


def tune_library_call_grids(choice: LibraryChoice, cold: bool, progress: Progress) -> Regridding:
    """Tune the grids of one of the built-in library calls on the GPU."""
    if choice.arguments and (reason := choice.call.unavailable_reason):
        raise InputError(reason)
    signature = GraphSignature(kernel=choice.name, bytes=choice.argument_bytes, choice=choice)
    return tune_grids(
        GraphTarget(signature), script_for_library_call(choice), "gpu", cold, progress
    )
