"""Host memory: how much is free, and buffers with a known alignment."""

from pathlib import Path

import numpy as np
import psutil

from kernels.call import MAX_ALIGNMENT

_CONTAINER = Path("/sys/fs/cgroup")


def free_host_bytes() -> int:
    free = int(psutil.virtual_memory().available)
    try:
        # A container or a batch job is killed at its own limit, however much the machine has.
        limit = int((_CONTAINER / "memory.max").read_text())
        used = dict(map(str.split, (_CONTAINER / "memory.stat").read_text().splitlines()))
    except (OSError, ValueError):
        return free
    return min(free, limit - int(used["anon"]))


def aligned_bytes(size: int) -> np.ndarray:
    spare = np.empty(size + MAX_ALIGNMENT, np.uint8)
    return spare[-spare.ctypes.data % MAX_ALIGNMENT :][:size]
