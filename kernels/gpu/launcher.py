"""Making a plan's launches."""

from typing import Any

import cupy
import cupyx
import numpy as np

from kernels.arguments import Addresses, Upload
from kernels.plan import Launch, Plan


class Launcher:
    """Each call packs its arguments and uploads its tables anew, as a library would have to."""

    def __init__(self, plan: Plan, kernel: Any, addresses: Addresses) -> None:
        self._plan, self._kernel, self._addresses = plan, kernel, addresses
        self._staging: dict[int, tuple[np.ndarray, Any]] = {}

    def __call__(self) -> None:
        for launch in self._plan.launches:
            self.make(launch)

    def make(self, launch: Launch) -> None:
        plan = self._plan
        arguments = plan.kernel.arguments(plan.call, plan, launch, self._addresses)
        ready = tuple(
            self._upload(position, argument.array) if isinstance(argument, Upload) else argument
            for position, argument in enumerate(arguments)
        )
        self._kernel(launch.grid, launch.block, ready, shared_mem=launch.shared_bytes)

    def _upload(self, position: int, array: np.ndarray) -> Any:
        if position not in self._staging:
            pinned = cupyx.empty_pinned(array.nbytes, np.uint8)
            self._staging[position] = pinned, cupy.empty(array.nbytes, np.uint8)
        pinned, on_device = self._staging[position]
        pinned[:] = array.view(np.uint8)
        on_device.data.copy_from_host_async(pinned.ctypes.data, array.nbytes)
        return on_device
