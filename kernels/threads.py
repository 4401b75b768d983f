"""NumPy's work on large arrays, shared among the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

_MOST_THREADS = 16  # more only wait for Python's lock


def on_all_cores(work: Callable[[int], None], starts: Sequence[int]) -> None:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        list((pool.map if starts[1:] else map)(work, starts))
