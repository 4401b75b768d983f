"""Loading machine code into CuPy, and making a plan's launches with it."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from cupy.cuda.function import CPointer

from gridstride.kernels.planning.arguments import Addresses, Argument, Upload
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.sources import Program, program_of
from gridstride.kernels.runtime.compiling import machine_code
from gridstride.kernels.runtime.device import Enqueue
from gridstride.kernels.units import ceil_div

UPLOAD = program_of(Path(__file__).with_name("upload.cu"), "upload")


@dataclass(frozen=True)
class Loaded:
    module: Any
    kernels: tuple[Any, ...]  # a RawKernel per entry


def load(program: Program) -> Loaded:
    return _load_on(cupy.cuda.runtime.getDevice(), program)


@lru_cache(maxsize=1024)
def _load_on(card: int, program: Program) -> Loaded:
    made = machine_code(program, int(cupy.cuda.Device(card).compute_capability))
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "kernel.cubin")).write_bytes(made.cubin)
        module = cupy.RawModule(path=str(file))
        kernels = tuple(map(module.get_function, made.symbols))
        _ = [kernel.num_regs for kernel in kernels]  # which loads them while the file is there
    return Loaded(module, kernels)


class ByValue(CPointer):  # type: ignore[misc]
    """An argument that CuPy need not look at again, which for a struct takes it 5 µs a launch."""

    def __init__(self, value: np.ndarray | np.generic) -> None:
        self.value = np.asarray(value)
        super().__init__(self.value.ctypes.data)


def pinned_zeros(count: int, dtype: type[np.generic]) -> np.ndarray:
    """Without `cupyx`, whose import brings SciPy's with it."""
    memory = cupy.cuda.alloc_pinned_memory(count * np.dtype(dtype).itemsize)
    array = np.ndarray(count, dtype, memory)
    array[:] = 0
    return array


class Launcher:
    """Its arguments are packed once. A table is uploaded on every call, as part of its latency."""

    def __init__(self, plan: Plan, kernel: Any, addresses: Addresses) -> None:
        self._steps = [
            [*_steps(kernel, each, plan.kernel.arguments(plan.call, plan, each, addresses))]
            for each in plan.launches
        ]

    def __call__(self) -> None:
        for steps in self._steps:
            for step in steps:
                step()

    def make(self, number: int) -> None:
        for step in self._steps[number]:
            step()


def _steps(kernel: Any, launch: Launch, arguments: Sequence[Argument]) -> Iterator[Enqueue]:
    ready = []
    for each in arguments:
        if isinstance(each, Upload):
            each, upload = _staged(each.array.tobytes())
            yield upload
        ready.append(ByValue(each))
    yield partial(kernel, launch.grid, launch.block, tuple(ready), shared_mem=launch.shared_bytes)


@lru_cache(maxsize=8)
def _staged(table: bytes) -> tuple[np.uint64, Enqueue]:
    """Its place on the device, and the launch that fills that. All settings of a call share it."""
    pinned, on_device = pinned_zeros(len(table), np.uint8), cupy.empty(len(table), np.uint8)
    pinned[:] = np.frombuffer(table, np.uint8)
    (upload,), words = load(UPLOAD).kernels, len(table) // 8
    grid, arguments = (
        (ceil_div(words, 256),),
        (on_device, np.uint64(pinned.ctypes.data), np.int64(words)),
    )
    # The default argument keeps the host's copy alive.
    return np.uint64(on_device.data.ptr), lambda kept=pinned: upload(grid, (256,), arguments)
