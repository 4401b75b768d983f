"""The base class of the ops' OpenMP kernels. This module is the host side of `ranges.h`."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from gridstride.kernels.planning.arguments import Addresses, Argument
from gridstride.kernels.planning.kernel import C, Kernel
from gridstride.kernels.planning.knobs import Knobs, apply_grid_cap
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import CpuSpec
from gridstride.kernels.planning.work import grid_stride_work
from gridstride.kernels.units import ceil_div

# Waking threads takes about as long as writing this many bytes, so smaller calls use one thread.
_SERIAL_BYTES = 128 * 1024
_THREAD_BYTES = 32 * 1024  # A larger call starts one thread for each this many bytes.


class CpuKernel(Kernel[C, CpuSpec]):
    """A kernel that starts one thread per `grain` elements, up to the number of cores."""

    name = "openmp"
    summary = "Each thread writes one contiguous range of the output."
    unsupported_knobs = {  # noqa: RUF012
        "block": "A CPU has threads but no blocks.",
        "vector_bytes": "The C++ compiler chooses which vector instructions to use on the CPU.",
    }
    function: str
    element_cost = 1  # This is the time to write an element, relative to a plain copy.

    @abstractmethod
    def fields(self, call: C, addresses: Addresses) -> Sequence[int | np.integer]:
        """Return the fields that follow `Ranges` in the argument struct. Each is 8 bytes wide."""

    def defaults(self, call: C, device: CpuSpec) -> Knobs:
        grain = best_grain(call.elements, call.dtype.size * self.element_cost)
        return {"grid_cap": "none", "grain": grain}

    def launches(self, call: C, knobs: Knobs, device: CpuSpec) -> Iterable[Launch]:
        """Return one parallel region, as a launch in which each block stands for a CPU thread."""
        uncapped_threads = min(ceil_div(call.elements, int(knobs["grain"])), device.cores)
        threads = apply_grid_cap(uncapped_threads, knobs, device)
        work = grid_stride_work(call.elements, threads, ceil_div(call.elements, threads))
        return [Launch((threads, 1, 1), (1, 1, 1), work, uncapped_threads)]

    def entry(self, call: C, knobs: Knobs, device: CpuSpec) -> str:
        """Return the C++ function to call, with its template argument."""
        return f"{self.function}<{call.dtype.c_word}>"

    def arguments(
        self, call: C, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        fields = (call.elements, launch.grid[0], *self.fields(call, addresses))
        return [np.array([int(field) for field in fields], np.int64)]


def best_grain(elements: int, element_bytes: int) -> int:
    """Return the default number of elements per thread, which keeps a small call on one thread."""
    if elements * element_bytes <= _SERIAL_BYTES:
        return _SERIAL_BYTES // element_bytes
    return _THREAD_BYTES // element_bytes
