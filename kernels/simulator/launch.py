"""Simulating one launch: checking it, running its blocks in batches, and assembling the result."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.names import qualified_kernel_name
from gridstride.kernels.planning.geometry import LaunchGeometry, resident_blocks, xyz_index
from gridstride.kernels.planning.limits import explain_violations, find_violations
from gridstride.kernels.planning.specs import WARP_SIZE, GpuSpec
from gridstride.kernels.simulator.batch import Batch, LaunchState, LaunchStopped
from gridstride.kernels.simulator.counters import Counters
from gridstride.kernels.simulator.decoded import DecodedFunction
from gridstride.kernels.simulator.demands.access_log import AccessLog
from gridstride.kernels.simulator.demands.counting import count_demands
from gridstride.kernels.simulator.findings import find_slow_spots
from gridstride.kernels.simulator.loop_skipping import (
    CountingLoopSkipper,
    LoopSkipper,
    ProbingLoopSkipper,
)
from gridstride.kernels.simulator.memory import Allocation
from gridstride.kernels.simulator.module import LoadedModule
from gridstride.kernels.simulator.ptx.pointers import written_pointers
from gridstride.kernels.simulator.ptx.syntax import Address, Variable
from gridstride.kernels.simulator.races import MAX_BATCH_THREADS, RaceDetector
from gridstride.kernels.simulator.results import (
    BlockWork,
    KernelError,
    LaunchResult,
    TimeLimitError,
    UnsupportedError,
)
from gridstride.kernels.simulator.sampling import edge_blocks, is_in_even_sample, spread_blocks
from gridstride.kernels.simulator.scheduler import Scheduler, WaitingForeverError
from gridstride.kernels.simulator.totals import count_by_line, total_counts
from gridstride.kernels.simulator.watchdog import report_hang
from gridstride.kernels.units import count_noun

DEFAULT_SECONDS = 600
# At this size, a few registers fit in a core's L2 cache, and NumPy's overhead per call is small.
_BATCH_THREADS = 32_768
_MAX_PRIVATE_BYTES = 2**27  # This limits the shared and local memory of one batch.
# Threads that compete for a lock take a turn each, and every turn costs a pass over the batch.
_LOCK_BATCH_THREADS = 1_024
# A launch is run whole if it has this few threads, or needs this few thread instructions.
_SMALL_LAUNCH_THREADS = 16_384
_SMALL_LAUNCH_INSTRUCTIONS = 50_000_000
# A sample has at least this many threads, and grows while it costs fewer instructions than this.
_MIN_SAMPLE_THREADS = 8_192
_SAMPLE_INSTRUCTIONS = 4_000_000
# A sampled run is meant to be quick, so it reports what it has seen after this long.
_SAMPLE_SECONDS = 10
# An estimate runs this many threads or blocks, and more if the blocks' work differs by this ratio.
_COUNTED_THREADS = 1_024
_MIN_COUNTED_BLOCKS = 4
_UNEVEN_WORK_RATIO = 1.15
_MIN_UNEVEN_BLOCKS = 64
_MAX_BLOCKS_KEPT = 8_192
_SLOW_LAUNCH_SECONDS = 120


@dataclass(frozen=True)
class SimulationOptions:
    """How to simulate a launch.

    With `sample`, a large launch runs only some of its blocks, so its output is incomplete.
    `spilled_bytes` comes from the compiler. `progress` gets the blocks done and the total.
    A `probe` runs the blocks at the grid's edges and `extra_blocks`, or all if that is None.
    With `samples_if_late`, a full run that reaches its time limit samples the remaining blocks and
    returns. `on_slow` is called at most once, with the fewest seconds that a long run can take.
    `only_blocks` gives the linear indices of the blocks to run, in place of any other choice.
    With `only_counts`, a few blocks run a few iterations of each long loop, which is enough for the
    result's `demands`. The output is then meaningless, and bugs are not looked for.
    """

    sample: bool = False
    seconds: float = math.inf
    spilled_bytes: int = 0
    progress: Callable[[int, int], None] | None = None
    probe: bool = False
    extra_blocks: Sequence[int] | None = ()
    samples_if_late: bool = False
    on_slow: Callable[[float], None] | None = None
    only_blocks: Sequence[int] = ()
    only_counts: bool = False


def simulate_launch(
    module: LoadedModule,
    symbol: str,
    geometry: LaunchGeometry,
    arguments: Sequence[bytes],
    gpu: GpuSpec,
    options: SimulationOptions = SimulationOptions(),
) -> LaunchResult:
    """Run a kernel on the module's memory. `arguments` has the bytes of each parameter.

    Raises UnsupportedError for a feature that is not simulated, and TimeLimitError.
    """
    result = LaunchResult(symbol, qualified_kernel_name(symbol), geometry)
    if violations := find_violations(gpu, geometry):
        result.errors.append(KernelError("illegal_launch", explain_violations(violations)))
        return result
    kernel = module.code.function(symbol)
    if not kernel:
        raise InputError(f"The PTX declares {result.kernel} but does not define it.")
    if geometry.cluster or "cluster" in kernel.syntax.attributes:
        raise UnsupportedError("thread block clusters", kernel.instructions[0].location)

    parameters = {}
    for variable, content in zip(kernel.syntax.parameters, arguments, strict=True):
        parameters[variable] = module.memory.allocate(
            variable.size, initialized=True, space="param"
        )
        parameters[variable].write(0, np.frombuffer(content[: variable.size], np.uint8))
    try:
        with np.errstate(all="ignore"):
            _LaunchRunner(module, kernel, parameters, gpu, options, result).run()
    finally:
        for allocation in parameters.values():
            module.memory.free(allocation, remember=False)
    return result


class _SimulatedBlock(NamedTuple):
    """The work of one block. A block that `is_sample` also stands for blocks that are not kept."""

    number: int
    warp_instructions: int
    is_idle: bool
    is_sample: bool


class _LaunchRunner:
    """Runs the batches of one launch, and fills in its result."""

    def __init__(
        self,
        module: LoadedModule,
        kernel: DecodedFunction,
        parameters: dict[Variable, Allocation],
        gpu: GpuSpec,
        options: SimulationOptions,
        result: LaunchResult,
    ) -> None:
        self._kernel = kernel
        self._options = options
        self._result = result
        self._functions = module.code.reachable_functions(kernel)
        geometry = result.geometry
        self._blocks = geometry.blocks
        writable = _writable_arrays(module, self._functions, parameters)
        has_many_threads = geometry.blocks * geometry.block_threads > 1
        races = RaceDetector(
            writable, is_enabled=has_many_threads and not (options.probe or options.only_counts)
        )
        seconds = min(options.seconds, _SAMPLE_SECONDS) if options.sample else options.seconds
        self._state = LaunchState(module, geometry, gpu, parameters, races, seconds)
        self._state.only_counts = options.only_counts
        self._state.checks_global_initialization = not options.only_counts
        self._state.heartbeat = self._report_progress
        self._on_slow = None if options.sample else options.on_slow
        self._loops = [loop for function in self._functions for loop in function.loops.values()]
        self._resident_blocks = resident_blocks(gpu, geometry)
        self._batch_blocks = self._choose_batch_size()
        self._exact = Counters()
        self._sample = Counters()  # Each block that is counted here stands for several.
        self._sampled_blocks = 0
        self._work: list[_SimulatedBlock] = []
        self._access_log = AccessLog()

    def run(self) -> None:
        result = self._result
        try:
            with suppress(LaunchStopped):
                self._run_blocks()
                result.sampled = result.simulated_blocks < self._blocks
        except TimeLimitError:
            if self._options.samples_if_late:
                self._sample_remaining_blocks()
            may_sample = self._options.sample or self._options.samples_if_late
            result.sampled = may_sample and result.simulated_blocks > 0
            if not result.sampled:
                raise TimeLimitError(
                    f"The simulation of {result.kernel} reached its time limit of "
                    f"{self._state.seconds:.3g} s after {result.simulated_blocks:,} of "
                    f"{count_noun(self._blocks, 'block')}. Use smaller sizes, or raise the limit."
                ) from None
        self._fill_result()

    def _report_progress(self, elapsed: float) -> None:
        done = self._result.simulated_blocks
        if self._options.progress:
            self._options.progress(done, self._blocks)
        least_seconds = elapsed * self._blocks / min(done + self._batch_blocks, self._blocks)
        if self._on_slow and least_seconds > _SLOW_LAUNCH_SECONDS:
            self._on_slow(least_seconds)
            self._on_slow = None

    def _sample_remaining_blocks(self) -> None:
        """Run some of the blocks that had not started at the time limit, in a little extra time."""
        result = self._result
        state = self._state
        started = result.simulated_blocks
        if result.blocks_before_time_limit is None:
            result.blocks_before_time_limit = started
        if any(loop.polls for loop in self._loops):
            return  # A block may wait for one that never ran.
        # A block may read what a block that never finished would have written.
        state.checks_global_initialization = False
        state.seconds = time.monotonic() - state.started + _SAMPLE_SECONDS
        edges = edge_blocks(result.geometry.grid)
        spread = spread_blocks(self._blocks, 0, max(_MIN_SAMPLE_THREADS // state.row_length, 8))
        chosen = np.union1d(edges, spread)
        with suppress(LaunchStopped, TimeLimitError):
            self._run_batches(chosen[chosen >= started], self._sample)

    def _choose_batch_size(self) -> int:
        row_length = self._state.row_length
        threads = _BATCH_THREADS
        if any(loop.is_lock for loop in self._loops):
            is_small = self._blocks * row_length <= _SMALL_LAUNCH_THREADS
            threads = _SMALL_LAUNCH_THREADS if is_small else _LOCK_BATCH_THREADS
        elif any(loop.polls for loop in self._loops) and (
            self._blocks <= self._resident_blocks or not self._options.sample
        ):
            # Any block may wait for any other, so all that the GPU would hold must run together.
            threads = min(self._resident_blocks * row_length, MAX_BATCH_THREADS)
        variables = [item for function in self._functions for item in function.syntax.variables]
        local_bytes = sum(item.size for item in variables if item.space == "local")
        block_bytes = local_bytes * row_length + self._result.geometry.resources.shared
        return max(min(threads // row_length, _MAX_PRIVATE_BYTES // max(block_bytes, 1)), 1)

    def _run_blocks_for_counts(self) -> None:
        """Run a few evenly spread blocks, and more if their amounts of work differ."""
        if waiting := [loop for loop in self._loops if loop.polls and not loop.is_lock]:
            location = min(read.location for loop in waiting for read in loop.polling_reads)
            raise InputError(
                f"The latency cannot be estimated, because the loop at {location} depends on "
                "values that other threads write while it runs. Measure this kernel on a GPU."
            )
        row_length = self._state.row_length
        count = max(_COUNTED_THREADS // row_length, _MIN_COUNTED_BLOCKS)
        # The order starts with block 0, which is often unlike the others.
        first = 1 if self._blocks > count else 0
        self._run_batches(spread_blocks(self._blocks, first, count), self._sample)
        work = [block.warp_instructions for block in self._work]
        is_uneven = max(work) > _UNEVEN_WORK_RATIO * min(work)
        if first and (is_uneven or self._were_all_idle()):
            more = max(_BATCH_THREADS // row_length, _MIN_UNEVEN_BLOCKS)
            self._run_batches(spread_blocks(self._blocks, first + count, more), self._sample)
        if first and self._were_all_idle():
            self._run_batches(np.array([0]), self._exact)

    def _were_all_idle(self) -> bool:
        return all(block.is_idle for block in self._work)

    def _run_blocks(self) -> None:
        if self._options.only_blocks:
            self._run_batches(np.unique(self._options.only_blocks), self._exact)
            return
        if self._options.only_counts:
            self._run_blocks_for_counts()
            return
        row_length = self._state.row_length
        extra_blocks = self._options.extra_blocks
        if (
            self._options.probe
            and extra_blocks is not None
            and self._blocks * row_length > _SMALL_LAUNCH_THREADS
        ):
            numbers = np.union1d(
                edge_blocks(self._result.geometry.grid), np.array(extra_blocks, int)
            )
            self._run_batches(numbers[numbers < self._blocks], self._exact)
            return
        if not self._options.sample or self._blocks * row_length <= _SMALL_LAUNCH_THREADS:
            self._run_in_order(self._blocks, self._exact)
            return
        fences = ("membar", "fence")
        if any(
            item.name in fences for function in self._functions for item in function.instructions
        ):
            # A block may read what a block outside the sample would have written.
            self._state.checks_global_initialization = False
        if any(loop.polls and not loop.is_lock for loop in self._loops):
            # A block may wait for the ones before it, so the sample is the start of the grid.
            self._run_in_order(min(self._batch_blocks, self._blocks), self._sample)
            return

        edges = edge_blocks(self._result.geometry.grid)
        self._run_batches(edges, self._exact)
        position = 0
        count = max(_MIN_SAMPLE_THREADS // row_length, 8)
        while count > 0 and position < self._blocks:
            chosen = spread_blocks(self._blocks, position, count)
            self._run_batches(np.setdiff1d(chosen, edges, assume_unique=True), self._sample)
            position += count
            per_block = max(self._instructions_per_sampled_block(), row_length * 16)
            is_small = per_block * self._blocks <= _SMALL_LAUNCH_INSTRUCTIONS
            count = self._blocks if is_small else int(_SAMPLE_INSTRUCTIONS / per_block) - position
            if count < position and not is_small:
                break

    def _instructions_per_sampled_block(self) -> float:
        executions = self._sample.executions.items()
        total = sum(len(block.instructions) * count.warps for block, count in executions)
        return WARP_SIZE * total / max(self._sampled_blocks, 1)

    def _run_in_order(self, count: int, counters: Counters) -> None:
        for first in range(0, count, self._batch_blocks):
            self._run_batch(np.arange(first, min(first + self._batch_blocks, count)), counters)

    def _run_batches(self, numbers: np.ndarray, counters: Counters) -> None:
        for first in range(0, len(numbers), self._batch_blocks):
            self._run_batch(numbers[first : first + self._batch_blocks], counters)

    def _run_batch(self, numbers: np.ndarray, counters: Counters) -> None:
        result = self._result
        self._state.check_time()
        batch = Batch(self._state, numbers, counters)
        skipper: LoopSkipper | None = None
        if self._options.probe:
            skipper = ProbingLoopSkipper()
        else:
            skipper = CountingLoopSkipper() if self._options.only_counts else None
            self._access_log.watch(batch)
        try:
            Scheduler(batch, self._kernel, skipper).run()
        except TimeLimitError:
            if self._options.samples_if_late and result.blocks_before_time_limit is None:
                result.blocks_before_time_limit = result.simulated_blocks
            result.is_cut_short = self._options.sample or self._options.samples_if_late
            if result.is_cut_short:
                self._record_batch(batch)
            raise
        except WaitingForeverError as waiting:
            loop = waiting.group.block.ends
            assert loop
            has_unstarted_blocks = result.simulated_blocks + len(numbers) < self._blocks
            if (
                has_unstarted_blocks
                and np.count_nonzero(batch.living_per_block) < self._resident_blocks
            ):
                raise InputError(
                    f"At {loop.location}, threads wait in a loop for a value that no running block "
                    "writes. This could be a real hang. It could also be that the value comes from "
                    "a block that the simulator has not started yet. To find out, simulate a "
                    "smaller grid, so that all blocks run at once."
                ) from None
            report_hang(loop, waiting.group, "waits in this loop for a value that never changes")
        self._record_batch(batch)

    def _record_batch(self, batch: Batch) -> None:
        result = self._result
        blocks = len(batch.block_numbers)
        result.simulated_blocks += blocks
        is_sample = batch.counters is self._sample
        self._sampled_blocks += blocks if is_sample else 0
        self._keep_block_work(batch, is_sample)
        if self._options.progress:
            self._options.progress(result.simulated_blocks, self._blocks)

    def _keep_block_work(self, batch: Batch, is_sample: bool) -> None:
        """Keep each block's work, or for a huge grid that of evenly spread blocks."""
        numbers = batch.block_numbers
        is_kept = np.ones(len(numbers), bool)
        if not self._options.sample and self._blocks > _MAX_BLOCKS_KEPT:
            is_kept = is_in_even_sample(numbers, _MAX_BLOCKS_KEPT / self._blocks)
            is_sample = True
        columns = numbers, batch.warp_instructions, ~batch.has_work
        rows = zip(*(column[is_kept].tolist() for column in columns), strict=True)
        self._work += [
            _SimulatedBlock(number, work, is_idle, is_sample) for number, work, is_idle in rows
        ]

    def _fill_result(self) -> None:
        result = self._result
        state = self._state
        result.errors = list(state.errors.values())
        result.notes = list(state.notes)
        result.stdout = "".join(state.output)
        result.fault = state.fault
        result.has_spin_waits = any(loop.polls for loop in self._loops)
        result.trace = state.trace
        result.arrays = {array.address: use for array, use in state.arrays.items()}
        has_finished = result.sampled or result.simulated_blocks == self._blocks
        result.notes += state.races.notes
        if result.blocks_before_time_limit is not None:
            result.notes.append(
                "The simulation of this launch reached its time limit. The report covers only "
                f"{result.simulated_blocks:,} of the launch's {count_noun(self._blocks, 'block')}, "
                "and some of those may not have finished. The totals are therefore approximate, "
                "and bugs may have been missed."
            )
        elif result.is_cut_short:
            result.notes.append(
                f"The simulation was stopped after {state.seconds:.3g} s, while threads were still "
                "in a long loop. The totals are therefore too low, and the rest of the kernel was "
                "not checked. Use smaller sizes, or pass `--full` to simulate the whole launch."
            )
        elif not has_finished:
            result.notes.append(
                "The launch did not finish, so its instruction and memory access counts are "
                "incomplete."
            )

        exact_blocks = result.simulated_blocks - self._sampled_blocks
        totals = Counters()
        if result.sampled and self._sampled_blocks:
            totals.add(self._exact, 1)
            totals.add(self._sample, (self._blocks - exact_blocks) / self._sampled_blocks)
        else:
            totals.add(self._exact, self._blocks / exact_blocks if result.sampled else 1)
            totals.add(self._sample, 1)
        result.lines = count_by_line(totals)
        result.counts = total_counts(result.lines)
        sampled_count = sum(block.is_sample for block in self._work)
        block_weight = (self._blocks - len(self._work) + sampled_count) / max(sampled_count, 1)
        result.blocks = [
            BlockWork(
                xyz_index(number, result.geometry.grid),
                work,
                is_idle,
                block_weight if is_sample else 1,
            )
            for number, work, is_idle, is_sample in sorted(self._work)
        ]
        if has_finished and not self._options.probe:
            spilled_bytes = self._options.spilled_bytes
            result.demands = count_demands(
                result, totals, self._access_log, self._functions, state.gpu, spilled_bytes
            )
            if not self._options.only_counts:
                result.findings = find_slow_spots(
                    result, totals, self._access_log, self._functions, state.gpu, spilled_bytes
                )


def _writable_arrays(
    module: LoadedModule, functions: list[DecodedFunction], parameters: dict[Variable, Allocation]
) -> set[Allocation] | None:
    """Return the global arrays that a kernel may write, or None if it may write any."""
    kernel, *callees = functions
    origins = written_pointers(kernel.instructions)
    if origins is None or any(written_pointers(callee.instructions) != [] for callee in callees):
        return None
    arrays: set[Allocation | None] = set()
    for origin in origins:
        if not isinstance(origin, Address):
            arrays.add(module.variables.get(origin.name))
        elif isinstance(origin.base, Variable) and origin.base in parameters:
            pointer = parameters[origin.base].read(origin.offset, 8).tobytes()
            arrays.add(module.memory.find(int.from_bytes(pointer, "little")))
        else:  # The pointer is the result of a call.
            return None
    return {array for array in arrays if array}
