"""NumPy's work on large arrays, shared among the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from gridstride.kernels.runtime.cpu.describe import cpu_spec

_MOST_THREADS = 16  # more only wait for Python's lock


def on_all_cores(work: Callable[[int], None], starts: Sequence[int]) -> None:
    with ThreadPoolExecutor(min(cpu_spec().cores, _MOST_THREADS)) as pool:
        list((pool.map if starts[1:] else map)(work, starts))
