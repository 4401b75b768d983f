"""Support for timing gridstride against other tuners on equal terms."""

import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

_CACHE_VARIABLES = ("GRIDSTRIDE_HOME", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "TRITON_CACHE_DIR")
_UUID_BYTES = 16


def import_kernel_tuner() -> Any:
    """Import Kernel Tuner and return the module, after working around a CuPy bug.

    CuPy cuts a GPU's UUID short at its first zero byte, and Kernel Tuner cannot start with a short
    UUID. This patches CuPy to pad the UUID back to its full length.
    """
    import cupy
    import kernel_tuner

    get_properties = cupy.cuda.runtime.getDeviceProperties

    def get_padded_properties(gpu_index: int) -> Any:
        properties = get_properties(gpu_index)
        return properties | {"uuid": properties["uuid"].ljust(_UUID_BYTES, b"\0")}

    cupy.cuda.runtime.getDeviceProperties = get_padded_properties
    return kernel_tuner


def tune_in_subprocess(
    module: str, arguments: Sequence[str], cache_folder: str
) -> tuple[float, Any]:
    """Run a benchmark module in a new process, with all compile caches under `cache_folder`.

    The module must end by calling `time_and_print`. Return the seconds and the configuration that
    it printed.
    """
    caches = {variable: f"{cache_folder}/{variable}" for variable in _CACHE_VARIABLES}
    command = [sys.executable, "-m", module, *arguments]
    output = subprocess.check_output(command, env=os.environ | caches)
    seconds, best_config = json.loads(output.splitlines()[-1])
    return seconds, best_config


def time_and_print(tune: Callable[[], object]) -> None:
    """Call `tune`, then print its duration and its result as JSON for `tune_in_subprocess`."""
    gc.collect()  # Otherwise one tool may be charged for collecting what the setup left.
    started = time.perf_counter()
    best_config = tune()
    print(json.dumps([time.perf_counter() - started, best_config]))
