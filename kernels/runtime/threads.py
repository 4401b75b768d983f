"""NumPy's work on large arrays, shared among the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gridstride.kernels.runtime.cpu.describe import cpu_spec

Part = TypeVar("Part")
Made = TypeVar("Made")

_MOST_THREADS = 16  # more only wait for Python's lock


def on_all_cores(work: Callable[[Part], Made], parts: Sequence[Part]) -> list[Made]:
    with ThreadPoolExecutor(min(cpu_spec().cores, _MOST_THREADS)) as pool:
        return list(pool.map(work, parts) if parts[1:] else map(work, parts))
