"""Counting what each configuration of a user's kernel demands of a GPU, for estimates."""

import numpy as np

from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.results import TimeLimitError
from gridstride.kernels.targets.source.arrays import initial_bytes
from gridstride.kernels.targets.source.description import ArgumentDescription, KernelDescription
from gridstride.kernels.targets.source.simulation import simulate_description

_OPTIONS = SimulationOptions(sample=True, only_counts=True)
_TOO_SLOW = (
    "The latency cannot be estimated, because a loop that the simulator cannot shorten runs for "
    "too long. Use smaller sizes, or measure this kernel on a GPU."
)


class DemandCounter:
    """Counts the demands of one described kernel's configurations, which share their inputs."""

    def __init__(self, description: KernelDescription, gpu: GpuSpec) -> None:
        self._description = description
        self._gpu = gpu
        self._contents: dict[str, tuple[int, np.ndarray]] = {}

    def count(self, knobs: Knobs) -> SimulatedDemands:
        """Simulate part of one configuration's launch. Raises InputError if it cannot be counted.

        This compiles the kernel, so call it only in a process that can be killed.
        """
        try:
            result = simulate_description(
                self._description, self._gpu, _OPTIONS, knobs, self._initial_bytes
            ).result
        except TimeLimitError:
            raise InputError(_TOO_SLOW) from None
        if result.is_cut_short:
            raise InputError(_TOO_SLOW)
        if not result.demands:
            raise InputError(result.errors[-1].message)
        return result.demands

    def _initial_bytes(
        self, array: ArgumentDescription, length: int, description: KernelDescription
    ) -> np.ndarray:
        cached = self._contents.get(array.name)
        if not cached or cached[0] != length:
            cached = self._contents[array.name] = length, initial_bytes(array, length, description)
        return cached[1]
