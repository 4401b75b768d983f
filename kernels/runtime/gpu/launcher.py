"""Loading machine code into CuPy, and making a plan's launches with it."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cupy
import cupyx
import numpy as np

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
    ready = list[Any](arguments)
    for position, each in enumerate(arguments):
        if isinstance(each, Upload):
            ready[position], upload = _staged(each.array.tobytes())
            yield upload
    yield partial(kernel, launch.grid, launch.block, tuple(ready), shared_mem=launch.shared_bytes)


@lru_cache(maxsize=8)
def _staged(table: bytes) -> tuple[Any, Enqueue]:
    """Its place on the device, and the launch that fills that. All settings of a call share it."""
    pinned, on_device = cupyx.empty_pinned(len(table), np.uint8), cupy.empty(len(table), np.uint8)
    pinned[:] = np.frombuffer(table, np.uint8)
    (upload,), words = load(UPLOAD).kernels, len(table) // 8
    grid, arguments = (
        (ceil_div(words, 256),),
        (on_device, np.uint64(pinned.ctypes.data), np.int64(words)),
    )
    # The default argument keeps the host's copy alive.
    return on_device, lambda kept=pinned: upload(grid, (256,), arguments)
