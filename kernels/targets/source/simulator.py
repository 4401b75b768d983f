"""Counting the demands and checking the output of a user's kernel's configurations, with no GPU."""

from functools import cached_property

import numpy as np

from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.results import TimeLimitError
from gridstride.kernels.targets.simulating import NotCounted, SimulatedVerdict
from gridstride.kernels.targets.source.arrays import initial_bytes
from gridstride.kernels.targets.source.description import ArgumentDescription, KernelDescription
from gridstride.kernels.targets.source.simulated_check import SimulatedOutputCheck
from gridstride.kernels.targets.source.simulation import CompileFailedError, simulate_description

_OPTIONS = SimulationOptions(sample=True, only_counts=True)
_TOO_SLOW = NotCounted(
    "unavailable",
    "The latency cannot be estimated, because a loop that the simulator cannot shorten runs for "
    "too long. Use smaller sizes, or measure this kernel on a GPU.",
)


class SourceSimulator:
    """The `TargetSimulator` of a described kernel. Its configurations share their inputs."""

    def __init__(self, description: KernelDescription, gpu: GpuSpec) -> None:
        self._description = description
        self._gpu = gpu
        self._contents: dict[str, tuple[int, np.ndarray]] = {}

    def count(self, knobs: Knobs) -> SimulatedDemands | NotCounted:
        try:
            result = simulate_description(
                self._description, self._gpu, _OPTIONS, knobs, self._initial_bytes
            ).result
        except TimeLimitError:
            return _TOO_SLOW
        except CompileFailedError as error:
            return NotCounted("failed", str(error))
        except InputError as error:
            return NotCounted("unavailable", str(error))
        if result.is_cut_short:
            return _TOO_SLOW
        if result.demands:
            return result.demands
        last_error = result.errors[-1]
        is_refused = last_error.kind == "illegal_launch"
        return NotCounted("illegal" if is_refused else "failed", last_error.message)

    def check(self, knobs: Knobs) -> SimulatedVerdict:
        return self._output_check.check(knobs)

    @cached_property
    def _output_check(self) -> SimulatedOutputCheck:
        return SimulatedOutputCheck(self._description, self._gpu)

    def _initial_bytes(
        self, array: ArgumentDescription, length: int, description: KernelDescription
    ) -> np.ndarray:
        cached = self._contents.get(array.name)
        if not cached or cached[0] != length:
            cached = self._contents[array.name] = length, initial_bytes(array, length, description)
        return cached[1]
