"""A device that runs a described kernel in the simulator, on arrays in host memory.

It lets the checks that were written for a GPU run unchanged with no GPU.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridstride.kernels.errors import UserFunctionError
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.cpu.device import HostDevice
from gridstride.kernels.runtime.device import Buffer, Enqueue
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.memory import Allocation
from gridstride.kernels.simulator.results import KernelError
from gridstride.kernels.targets.source.building import build_kernel
from gridstride.kernels.targets.source.simulation import SimulatedKernel
from gridstride.kernels.targets.source.source_unit import (
    SourceUnit,
    description_for_plan,
    source_for_plan,
)

_LAUNCH_SECONDS = 10
_REMEMBERED_LAUNCHES = 5  # The baseline is repeated after up to three launches on other inputs.


class SimulatedLaunchError(UserFunctionError):
    """The simulator found a bug, such as a race, while it ran a launch."""

    def __init__(self, error: KernelError) -> None:
        super().__init__(error.message)
        self.error = error


@dataclass(frozen=True)
class _Output:
    """An array's bytes after a launch. Only the bytes that are marked as defined mean anything."""

    content: np.ndarray
    is_defined: np.ndarray | bool


class SimulatedDevice(HostDevice):
    """The simulator as a device. A launch raises SimulatedLaunchError if it runs into a bug."""

    def __init__(self) -> None:
        super().__init__()
        self._variables: dict[tuple[SourceUnit, str], Buffer] = {}
        # The simulator always gives the same result, so a repeated launch need not run again.
        self._recent_launches: dict[bytes, dict[str, _Output]] = {}

    def synchronize(self) -> None:
        """Do nothing, because a simulated launch has finished when it returns."""

    def global_variable(self, plan: Plan, symbol: str) -> Buffer:
        """Return the memory of a `__constant__` or `__device__` variable of the plan's kernel."""
        source = source_for_plan(plan)
        variables = build_kernel(source, plan.gpu.architecture).variables
        variable = next(variable for variable in variables if variable.symbol == symbol)
        return self._variables.setdefault(
            (source, variable.name), np.zeros(variable.size, np.uint8)
        )

    def bind(self, plan: Plan, addresses: Addresses) -> Enqueue:
        description = description_for_plan(plan)
        names = description.evaluate_names(plan.knobs)
        pointers = iter(addresses.inputs.tolist())
        buffers = {}
        for array in description.arrays:
            size = array.elements(names) * array.type.size
            if array in description.globals:
                buffers[array.name] = self._variables[source_for_plan(plan), array.name][:size]
            else:
                buffers[array.name] = self.view(next(pointers), size)
        return partial(self._launch, plan, buffers)

    def _launch(self, plan: Plan, buffers: Mapping[str, Buffer]) -> None:
        key = _launch_key(plan, buffers)
        outputs = self._recent_launches.pop(key, None) or _simulate(plan, buffers)
        self._recent_launches[key] = outputs
        if len(self._recent_launches) > _REMEMBERED_LAUNCHES:
            del self._recent_launches[next(iter(self._recent_launches))]
        for name, output in outputs.items():
            np.copyto(buffers[name], output.content, where=output.is_defined)


def _launch_key(plan: Plan, buffers: Mapping[str, Buffer]) -> bytes:
    """Hash the configuration and every array that the launch may read."""
    description = description_for_plan(plan)
    digest = hashlib.sha256(repr((plan.kernel.name, plan.knobs, description.values)).encode())
    for array in description.arrays:
        if array.role != "out" or array in description.globals:
            digest.update(buffers[array.name])
    return digest.digest()


def _simulate(plan: Plan, buffers: Mapping[str, Buffer]) -> dict[str, _Output]:
    """Simulate every block of a launch, and return the arrays that it may have changed."""
    description = description_for_plan(plan)
    kernel = SimulatedKernel(source_for_plan(plan), plan.gpu)
    allocations: dict[str, Allocation] = {}
    for array in description.arrays:
        buffer = buffers[array.name]
        if array in description.globals:
            allocation = kernel.variable(array.name)
            allocation.write(0, buffer)
        elif array.role == "out":
            misalignment = description.misalignments[array.name]
            allocation = kernel.memory.allocate(len(buffer), array.name, misalignment=misalignment)
        else:
            misalignment = description.misalignments[array.name]
            allocation = kernel.memory.upload(buffer, array.name, misalignment)
        allocations[array.name] = allocation

    result = kernel.launch_plan(plan, allocations, SimulationOptions(seconds=_LAUNCH_SECONDS))
    if result.errors:
        raise SimulatedLaunchError(result.errors[0])

    outputs = {}
    for array in description.arrays:
        allocation = allocations[array.name]
        use = result.arrays.get(allocation.address)
        if array.is_compared or (use and use.is_written):
            outputs[array.name] = _read_output(allocation, len(buffers[array.name]))
    return outputs


def _read_output(allocation: Allocation, size: int) -> _Output:
    flags = allocation.initialized
    is_defined = True if flags is None else flags[allocation.padding :][:size]
    return _Output(allocation.read(0, size), is_defined)
