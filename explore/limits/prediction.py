"""Predict whether the CUDA driver accepts a launch, using only the GPU's known limits.

`Prediction` is what `gridstride.check` returns. A wave is as many blocks as a GPU runs at once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gridstride.explore.limits import cuda_errors as cuda
from gridstride.explore.limits.unchecked import unchecked_limits
from gridstride.kernels.planning.geometry import Probe, largest_cluster
from gridstride.kernels.planning.limits import Fix, Violation, find_violations, suggest_fixes
from gridstride.kernels.planning.occupancy import (
    MAX_THREAD_REGISTERS,
    Occupancy,
    block_registers,
    last_wave_blocks,
    max_block_threads,
    occupancy,
    shared_limit,
)
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.units import ceil_div, count_noun, format_percent, join_words, round_up

SUCCESS = "CUDA_SUCCESS"
COMPILE_ERROR = "ptxas"

UINT_MAX = 2**32 - 1  # The driver takes a launch's sizes as unsigned ints.
_INT_MAX = 2**31 - 1
# The launch's usage of each of these limits is known only if these fields are.
_FIELDS_NEEDED_BY_LIMIT = {
    "block.threads": ("block",),
    "launch_bounds": ("block",),
    "registers": ("block",),
    "shared": ("static_shared", "dynamic_shared"),
    "cluster.grid": ("grid",),
    "cooperative": ("grid", "block"),
}


@dataclass(frozen=True)
class Gauge:
    """How much of one limit a launch uses: `value`, out of a maximum of `maximum`."""

    limit: str
    value: int
    maximum: int
    broken: bool
    is_known: bool = True  # If this is false, `value` was computed from a placeholder.


@dataclass(frozen=True)
class Prediction:
    """The result of `gridstride.check`: whether a launch is legal on a GPU, and how to fix it.

    Printing it gives the same report as the `gridstride check` command. Its main members are `ok`,
    `violations`, `fixes`, `occupancy`, `unchecked` and `complete`.

    Attributes:
        gpu: The GPU whose limits were checked.
        probe: The launch: its grid, block and resources.
        unknown: The fields that were not given, such as "registers". For each one, `probe` holds
            the least demanding value as a placeholder.

    Example:
        >>> import gridstride
        >>> result = gridstride.check(grid=(4, 128_000), block=256, gpu="a100")
        >>> result.ok
        False
        >>> [violation.limit for violation in result.violations]
        ['grid.y']
    """

    gpu: GpuSpec
    probe: Probe
    unknown: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        """Return the full report, as the `gridstride check` command prints it."""
        details: list[str | None] = [violation.cause for violation in self.violations]
        if self.violations:
            details.append(self.violations[0].fix)  # This one fix covers the whole launch.
        details += [self.fault, self.index_warning, *self.unchecked.values()]
        lines = [self.finding, *(f"  {detail}" for detail in details if detail)]
        has_idle_sms = self.probe.blocks < self.gpu.sms
        if not self.violations and self.knows("grid") and (self.knows("block") or has_idle_sms):
            lines.append(self.waves_summary)
        lines += [f"{tool} would say: {text}" for tool, text in error_texts(self).items()]
        return "\n".join(lines)

    @cached_property
    def violations(self) -> list[Violation]:
        """The limits that the launch breaks. Each has the `limit`'s name and a `message`.

        Example:
            >>> import gridstride
            >>> result = gridstride.check(grid=1, block=(64, 64), gpu="a100")
            >>> result.violations[0].limit
            'block.threads'
        """
        return find_violations(self.gpu, self.probe)

    @cached_property
    def unchecked(self) -> dict[str, str]:
        """The limits that an unknown value could still break, each with what to find out.

        Example:
            >>> import gridstride
            >>> list(gridstride.check(grid=500, block=1024, gpu="a100").unchecked)
            ['registers']
        """
        broken_limits = {violation.limit for violation in self.violations}
        reasons = unchecked_limits(self.gpu, self.probe, self.unknown)
        return {limit: reason for limit, reason in reasons.items() if limit not in broken_limits}

    @property
    def complete(self) -> bool:
        """Whether enough is known to check every limit, so that `unchecked` is empty.

        Example:
            >>> import gridstride
            >>> gridstride.check(grid=500, block=1024, gpu="a100").complete
            False
            >>> gridstride.check(grid=500, block=1024, gpu="a100", registers=64).complete
            True
        """
        return not self.unchecked

    def knows(self, *fields: str) -> bool:
        """Return whether all these fields are known. "grid" and "block" mean all three axes."""
        return not any(name.partition(".")[0] in fields for name in self.unknown)

    @property
    def occupancy_is_known(self) -> bool:
        """Whether `occupancy` is exact. Otherwise it is an upper bound."""
        return self.knows("block", "registers", "static_shared", "dynamic_shared")

    @property
    def fixes(self) -> list[Fix]:
        """Alternative ways to do the same work legally. Each has the `launches` to make instead.

        The list is empty if the launch breaks no limit, or if no such fix exists.

        Example:
            >>> import gridstride
            >>> result = gridstride.check(grid=(4, 128_000), block=256, gpu="a100")
            >>> [launch.grid for launch in result.fixes[0].launches]
            [(4, 65535, 1), (4, 62465, 1)]
        """
        return suggest_fixes(self.gpu, self.probe)

    @cached_property
    def occupancy(self) -> Occupancy:
        """The theoretical occupancy, with its `fraction`, `blocks_per_sm` and `limited_by`.

        It is an upper bound unless the registers and the static shared memory were given.

        Example:
            >>> import gridstride
            >>> result = gridstride.check(1000, 256, gpu="a100", registers=64, static_shared=0)
            >>> result.occupancy.fraction, result.occupancy.blocks_per_sm
            (0.5, 4)
        """
        return occupancy(self.gpu, self.probe.block_threads, self.probe.resources)

    @property
    def max_block_threads(self) -> int:
        """The most threads that a block of this kernel can have on this GPU."""
        return max_block_threads(self.gpu, self.probe.resources)

    @property
    def blocks_per_wave(self) -> int:
        """The number of blocks in a full wave. It is 0 if a block does not fit on an SM."""
        return self.gpu.sms * self.occupancy.blocks_per_sm

    @property
    def waves(self) -> int:
        """The number of waves that the grid takes. A block must fit on an SM."""
        return ceil_div(self.probe.blocks, self.blocks_per_wave)

    @property
    def last_wave_share(self) -> float:
        """The size of the last wave, as a fraction of a full wave."""
        return last_wave_blocks(self.probe.blocks, self.blocks_per_wave) / self.blocks_per_wave

    @property
    def ok(self) -> bool:
        """Whether the known values break no limit and cause no misaligned load.

        A value that was not given could still break a limit: see `complete` and `unchecked`.

        Example:
            >>> import gridstride
            >>> gridstride.check(grid=1000, block=256, gpu="a100").ok
            True
            >>> gridstride.check(grid=1000, block=1024, gpu="a100", registers=80).ok
            False
        """
        return self.status == SUCCESS

    @property
    def status(self) -> str:
        """The first failure expected: "ptxas" or a driver error's name, or else "CUDA_SUCCESS"."""
        if self.probe.resources.static_shared > self.gpu.shared_default:
            return COMPILE_ERROR
        return self.error.status if self.error else SUCCESS

    @property
    def error(self) -> cuda.CudaError | None:
        """The error that the driver would return, or None.

        If several limits are broken, it is the error for the one that the driver checks first.
        """
        broken_limits = {violation.limit for violation in self.violations}
        if broken_limits.intersection((*cuda.BAD_DIMENSIONS.limits, "launch_bounds")):
            return cuda.INVALID_VALUE
        if broken_limits and self.probe.cooperative and not self.blocks_per_wave:
            broken_limits.add("cooperative")  # If no block fits, any cooperative grid is too large.
        for error in (
            cuda.BAD_CLUSTER,
            cuda.COOPERATIVE_TOO_LARGE,
            cuda.INVALID_VALUE,
            cuda.OUT_OF_RESOURCES,
        ):
            if broken_limits.intersection(error.limits):
                return error
        return cuda.MISALIGNED if self.probe.misaligned else None

    @property
    def fault(self) -> str | None:
        """A message that explains the launch's misaligned load, or None if it has none."""
        probe = self.probe
        if not probe.misaligned:
            return None
        return (
            f"Loading {probe.load_bytes} bytes from an address that is only "
            f"{probe.alignment}-byte aligned causes a fault, and every later CUDA call in that "
            f"process fails too. Load {count_noun(probe.alignment, 'byte')} at a time. "
            "Alternatively, handle the first few bytes separately (at most "
            f"{probe.load_bytes - probe.alignment}), so that the wide loads start at an aligned "
            "address."
        )

    @property
    def index_warning(self) -> str | None:
        """A message about how a 32-bit element index would overflow, or None if it would not."""
        elements = self.probe.elements
        threads = self.probe.blocks * self.probe.block_threads
        fix = "Use a 64-bit index, and cast before multiplying: `size_t(blockIdx.x) * blockDim.x`."
        if elements > _INT_MAX:
            types = "`int` and `unsigned`" if elements > UINT_MAX else "`int`"
            return (
                f"With {elements:,} elements, {types} indices overflow, and no error is reported. "
                f"The largest `int` is {_INT_MAX:,}. {fix}"
            )
        # An index can go past the last element: in a grid-stride loop's final step, or in a spare
        # thread of the last block.
        if threads < elements:
            largest_index = elements - 1 + threads
            which_index = "the index after `i += stride`"
        else:
            largest_index = threads - 1
            which_index = "the last thread's index"
        if elements and largest_index > _INT_MAX:
            return (
                f"The count of {elements:,} elements fits in an `int`. However, {which_index} "
                f"reaches {largest_index:,}, which overflows an `int`. {fix}"
            )
        return None

    @property
    def finding(self) -> str:
        """The verdict in one or two sentences, which is the first line of the report."""
        gpu_name = self.gpu.name
        if self.violations:
            limits = _name_limits([violation.limit for violation in self.violations])
            return f"The {gpu_name} refuses this launch: it breaks {limits}."
        if self.probe.misaligned:
            if self.unchecked:
                return "If the driver accepts this launch, the kernel faults on a misaligned load."
            return "The driver accepts this launch, but the kernel faults on a misaligned load."
        if self.index_warning:
            if self.unchecked:
                return "If the driver accepts this launch, 32-bit indices overflow in the kernel."
            return "The driver accepts this launch, but 32-bit indices overflow in the kernel."
        if self.unchecked:
            return (
                f"The values that you gave are within the {gpu_name}'s limits, but "
                f"{_name_limits(list(self.unchecked))} could not be checked."
            )
        if not self.occupancy_is_known:
            return (
                f"This launch is legal on the {gpu_name}. Occupancy is at most "
                f"{self.occupancy.fraction:.0%}. It may be lower, depending on the kernel's "
                "registers and shared memory."
            )
        return (
            f"This launch is legal on the {gpu_name}. An SM holds "
            f"{count_noun(self.occupancy.blocks_per_sm, 'block')}, so occupancy is "
            f"{self.occupancy.summary}."
        )

    @property
    def waves_summary(self) -> str:
        """A sentence that says how the blocks divide into waves, or how many SMs are idle."""
        blocks = self.probe.blocks
        wave_size = self.blocks_per_wave
        if blocks < self.gpu.sms:
            return (
                f"With {count_noun(blocks, 'block')}, at least {self.gpu.sms - blocks} of the "
                f"{self.gpu.sms} SMs are idle."
            )
        if not self.occupancy_is_known:
            return (
                f"The grid runs {count_noun(blocks, 'block')} in at least "
                f"{count_noun(self.waves, 'wave')}. Each wave has at most {wave_size:,} blocks."
            )
        if blocks <= wave_size:
            return (
                f"The grid runs in one wave: it has {blocks:,} blocks, and the GPU can run "
                f"{wave_size:,} at once."
            )
        return (
            f"The grid runs {count_noun(blocks, 'block')} in {count_noun(self.waves, 'wave')} of "
            f"up to {wave_size:,} blocks. The last wave has "
            f"{count_noun(last_wave_blocks(blocks, wave_size), 'block')} and is "
            f"{format_percent(self.last_wave_share)} full."
        )

    @property
    def gauges(self) -> list[Gauge]:
        """The launch's usage of each limit that applies to it, for drawing as a chart."""
        broken_limits = {violation.limit for violation in self.violations}
        gauges = []
        for limit, (value, maximum) in self._usage_by_limit().items():
            is_broken = limit in broken_limits
            is_known = is_broken or self._usage_is_known(limit)
            gauges.append(Gauge(limit, value, maximum, is_broken, is_known))
        return gauges

    def _usage_by_limit(self) -> dict[str, tuple[int, int]]:
        """Map each limit that applies to the launch's value and the maximum allowed."""
        gpu = self.gpu
        probe = self.probe
        usage = {}
        for axis, size, maximum in zip("xyz", probe.grid, gpu.max_grid, strict=True):
            usage[f"grid.{axis}"] = size, maximum
        for axis, size, maximum in zip("xyz", probe.block, gpu.max_block, strict=True):
            usage[f"block.{axis}"] = size, maximum
        usage["block.threads"] = probe.block_threads, gpu.max_threads
        if probe.resources.launch_bounds:
            usage["launch_bounds"] = probe.block_threads, probe.resources.launch_bounds
        usage["registers"] = self._register_usage()
        usage["shared"] = self._shared_memory_usage()
        if probe.cluster:
            cluster_limit = largest_cluster(gpu, probe.non_portable)
            usage["cluster.size"] = math.prod(probe.cluster), cluster_limit
            # Rounding up to whole clusters adds blocks only if the grid is not a multiple of them.
            rounded_blocks = math.prod(
                round_up(grid_size, cluster_size or 1)
                for grid_size, cluster_size in zip(probe.grid, probe.cluster, strict=True)
            )
            usage["cluster.grid"] = rounded_blocks, max(probe.blocks, 1)
        if probe.cooperative and self.blocks_per_wave:
            usage["cooperative"] = probe.blocks, self.blocks_per_wave
        return usage

    def _register_usage(self) -> tuple[int, int]:
        """Return the registers used and allowed: per block, or per thread if that is exceeded."""
        registers = self.probe.resources.registers
        if registers > MAX_THREAD_REGISTERS:
            return registers, MAX_THREAD_REGISTERS
        threads = self.probe.block_threads
        if not any(violation.limit == "registers" for violation in self.violations):
            # A block with too many threads must not make the registers look at fault too.
            threads = min(threads, self.gpu.max_threads)
        return block_registers(registers, threads), self.gpu.registers_per_block

    def _shared_memory_usage(self) -> tuple[int, int]:
        """Return the bytes used and allowed: in total, or static if only that is exceeded."""
        resources = self.probe.resources
        total_limit = shared_limit(self.gpu, resources)
        if resources.static_shared > self.gpu.shared_default and resources.shared <= total_limit:
            return resources.static_shared, self.gpu.shared_default
        return resources.shared, total_limit

    def _usage_is_known(self, limit: str) -> bool:
        return limit not in self.unknown and self.knows(*_FIELDS_NEEDED_BY_LIMIT.get(limit, ()))


def _name_limits(limits: Sequence[str]) -> str:
    """Join limits' names into a phrase, such as "the grid.y and shared memory limits"."""
    labels = [cuda.limit_label(limit) for limit in limits]
    noun = "limit" if len(labels) == 1 else "limits"
    return f"the {join_words(labels)} {noun}"


def error_texts(prediction: Prediction) -> dict[str, str]:
    """Return the error that each tool would print for the launch. It is empty for a legal one."""
    probe = prediction.probe
    error = prediction.error
    if not error:
        return {}
    if prediction.status == COMPILE_ERROR:
        sizes = f"{probe.resources.static_shared:#x} bytes, {prediction.gpu.shared_default:#x} max"
        return {"The compiler": f"ptxas error: Entry function uses too much shared data ({sizes})"}
    if 0 in (*probe.grid, *probe.block):
        cupy_text = "No error. CuPy's RawKernel silently accepts a launch dimension of 0."
    elif error is cuda.MISALIGNED:
        cupy_text = f"CUDARuntimeError: cudaErrorMisalignedAddress: {error.description}"
    else:
        cupy_text = f"CUDADriverError: {error.status}: {error.description}"
    # PyTorch uses the runtime API, which has a separate error for a bad grid or block.
    if any(violation.limit in cuda.BAD_DIMENSIONS.limits for violation in prediction.violations):
        error = cuda.BAD_DIMENSIONS
    return {"CuPy": cupy_text, "PyTorch": f"CUDA error: {error.description}"}
