"""Simulating trial launches of a kernel whose arrays' lengths may still be unknown."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gridstride.explore.workloads.inference.contents import Contents
from gridstride.explore.workloads.inference.inputs import KernelInput
from gridstride.kernels.planning.specs import Dim3, GpuSpec
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.memory import Allocation
from gridstride.kernels.simulator.results import ArrayUse, LaunchResult, TimeLimitError
from gridstride.kernels.targets.source.building import BuildResult
from gridstride.kernels.targets.source.description import ArgumentDescription
from gridstride.kernels.targets.source.packing import pack_parameters
from gridstride.kernels.targets.source.simulation import REPEATED_ELEMENTS, SimulatedKernel
from gridstride.kernels.targets.source.source_unit import SourceUnit
from gridstride.kernels.units import ceil_div

TRIAL_SECONDS = 4
_ALL_TRIALS_SECONDS = 20
_UNBOUNDED_BYTES = 2**31 - 2**12  # This stands for a length that is not known yet.
_MIN_TRIAL_SECONDS = 0.2
_POISON = 0x3B  # An array with no contents is filled with this byte.


@dataclass(frozen=True)
class Trial:
    """A concrete launch. `kernel` is set to launch another instance of a template.

    `workarounds` tells the user of each unusual choice that was made to avoid an error.
    """

    grid: Dim3
    block: Dim3
    shared: int
    scalars: Mapping[str, float]
    kernel: str = ""
    workarounds: tuple[str, ...] = ()

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def block_threads(self) -> int:
        return math.prod(self.block)


@dataclass(frozen=True)
class Outcome:
    """What a trial did. `uses` has the arrays that it accessed, and `extents` counts elements.

    `outputs` has the final elements of each array in the run's `held`. `written_bytes` is known
    for each array that started with no contents.
    """

    trial: Trial
    result: LaunchResult
    uses: Mapping[str, ArrayUse]
    extents: Mapping[str, int]
    outputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    written_bytes: Mapping[str, int] = field(default_factory=dict)

    @property
    def written(self) -> list[str]:
        return [name for name, use in self.uses.items() if use.is_written]

    @property
    def instructions(self) -> int:
        return self.result.counts.get("thread_instructions", 0)

    @property
    def errors_besides_races(self) -> int:
        """Count the errors that a badly chosen size or block is likely to cause."""
        return sum(error.kind != "race" for error in self.result.errors)

    def is_idle_at_end(self, axis: int) -> bool:
        """Return whether all the simulated blocks at the far end of a grid axis had no work."""
        last = self.trial.grid[axis] - 1
        return all(block.is_idle for block in self.result.blocks if block.index[axis] == last)


def has_new_errors(result: LaunchResult, reference: LaunchResult) -> bool:
    """Return whether a launch has an error that is not one of the kernel's own, in `reference`."""
    known = {(error.kind, error.array) for error in reference.errors}
    return any((error.kind, error.array) not in known for error in result.errors)


def global_accesses(result: LaunchResult, *kinds: str) -> float:
    """Count the threads' accesses of these kinds to global memory."""
    return sum(
        counts.lanes
        for line in result.lines
        for (space, kind), counts in line.accesses.items()
        if space == "global" and kind in kinds
    )


class TrialRunner:
    """Runs the trials of one kernel, within a time limit for all of them together.

    `contents` gives each array's initial contents, and may be changed between trials. `may_rename`
    says whether other instances of the kernel's template may be tried. `contents_remark` tells the
    user if an error depends on the contents that were chosen for the integer arrays.
    """

    def __init__(
        self, source: SourceUnit, built: BuildResult, inputs: Sequence[KernelInput], gpu: GpuSpec
    ) -> None:
        self.source = source
        self.built = built
        self.inputs = inputs
        self.gpu = gpu
        self.arrays = {item.name: item for item in inputs if item.is_array}
        self.contents: dict[str, Contents] = {}
        self.contents_remark = ""
        self.may_rename = True
        self._kernels: dict[str, SimulatedKernel] = {}
        self._generated: dict[tuple[str, Contents, int, bool], np.ndarray] = {}
        self._seconds_left: float = _ALL_TRIALS_SECONDS
        self._arguments = [
            ArgumentDescription(
                name=item.name, dtype="uint64" if item.is_array else item.type.name, value="0"
            )
            for item in inputs
            if not item.is_variable
        ]

    def reads(self, register: str) -> bool:
        """Return whether the kernel reads a special register, such as `ctaid.y`."""
        return f"%{register}" in self.built.ptx

    def has_instruction(self, pattern: str) -> bool:
        return bool(re.search(rf"\s{pattern}", self.built.ptx))

    def ignores(self, name: str) -> bool:
        """Return whether the kernel never loads the parameter that holds this input."""
        parameters = list(dict.fromkeys(item.name.partition(".")[0] for item in self._arguments))
        index = parameters.index(name.partition(".")[0])
        ptx = self.built.ptx
        return f"_param_{index}" in ptx and not re.search(rf"[\[,] ?[\w$]+_param_{index}\b", ptx)

    @property
    def uses_dynamic_shared(self) -> bool:
        names = re.findall(r"\.extern +\.shared.* ([\w$]+)\[\];", self.built.ptx)
        return any(len(re.findall(rf"{re.escape(name)}\b", self.built.ptx)) > 1 for name in names)

    def give_up(self) -> None:
        """Make every later trial return None, for a kernel that the simulator cannot run."""
        self._seconds_left = 0

    def load(self, kernel: str = "") -> SimulatedKernel:
        """Compile and load the kernel, or another instance of its template."""
        if kernel not in self._kernels:
            source = replace(self.source, kernel=kernel or self.source.kernel)
            self._kernels[kernel] = SimulatedKernel(source, self.gpu)
        return self._kernels[kernel]

    def run(
        self,
        trial: Trial,
        held: Mapping[str, int] | None = None,
        blank: Sequence[str] = (),
        reseeded: str = "",
    ) -> Outcome | None:
        """Simulate a trial. Return None if it takes too long.

        Args:
            held: The lengths of the arrays to hold in full. With this, every block is simulated.
            blank: The arrays that start with no contents, so that reading them is an error.
            reseeded: An array that gets other random values than usual.
        """
        if self._seconds_left < _MIN_TRIAL_SECONDS:
            return None
        kernel = self.load(trial.kernel)
        started = time.monotonic()
        allocations = {
            name: self._allocate(
                kernel, array, (held or {}).get(name), name in blank, name == reseeded
            )
            for name, array in self.arrays.items()
        }
        options = SimulationOptions(held is None, min(TRIAL_SECONDS, self._seconds_left))
        try:
            arguments = self._pack(trial, allocations)
            result = kernel.launch(trial.grid, trial.block, trial.shared, arguments, options)
            return self._outcome(trial, result, allocations, held or {})
        except TimeLimitError:
            return None
        finally:
            self._seconds_left -= time.monotonic() - started
            for name, allocation in allocations.items():
                if not self.arrays[name].is_variable:
                    kernel.memory.free(allocation, remember=False)

    def _allocate(
        self,
        kernel: SimulatedKernel,
        array: KernelInput,
        output_length: int | None,
        is_blank: bool,
        is_reseeded: bool,
    ) -> Allocation:
        contents = self.contents[array.name]
        length = array.length if array.length and not contents.is_repeatable else REPEATED_ELEMENTS
        key = array.name, contents, length, is_reseeded
        if key not in self._generated:
            seed = 2 * list(self.arrays).index(array.name) + is_reseeded
            self._generated[key] = contents.generate(array, length, seed)
        content = np.full(_POISON, _POISON, np.uint8) if is_blank else self._generated[key]
        size = (output_length or array.length or 0) * array.type.size

        if array.is_variable:
            allocation = kernel.variable(array.name)
            allocation.write(0, np.resize(content, allocation.size))
        elif output_length or (size and len(content) >= size):
            is_shared = array.is_const and len(content) >= size
            data = content[:size] if is_shared else np.resize(content, size)
            allocation = kernel.memory.adopt(data, array.name)
        else:
            pattern = None if is_blank else content
            return kernel.memory.allocate_paged(size or _UNBOUNDED_BYTES, array.name, pattern)
        if is_blank:
            allocation.initialized = np.zeros(len(allocation.data), bool)
        return allocation

    def _pack(self, trial: Trial, allocations: Mapping[str, Allocation]) -> list[bytes]:
        words: list[np.generic] = []
        for item in self.inputs:
            if not item.is_array:
                value = np.array(trial.scalars[item.name]).astype(item.type.numpy)
                words.append(value.view(item.type.word).flat[0])
            elif not item.is_variable:
                words.append(
                    np.uint64(allocations[item.name].address + item.offset * item.type.size)
                )
        return [np.asarray(value).tobytes() for value in pack_parameters(self._arguments, words)]

    def _outcome(
        self,
        trial: Trial,
        result: LaunchResult,
        allocations: Mapping[str, Allocation],
        held: Mapping[str, int],
    ) -> Outcome:
        uses = {}
        extents = {}
        outputs = {}
        written_bytes = {}
        for name, allocation in allocations.items():
            array = self.arrays[name]
            if allocation.address in result.arrays:
                uses[name] = result.arrays[allocation.address]
                items = ceil_div(uses[name].end, array.type.size * array.lanes)
                extents[name] = items * array.lanes
            if name in held:
                outputs[name] = allocation.view(array.type.numpy).copy()
            if allocation.initialized is not None:
                written_bytes[name] = int(np.count_nonzero(allocation.initialized))
        return Outcome(trial, result, uses, extents, outputs, written_bytes)
