"""This machine's CPU, as far as this process may use it."""

import os
import platform
import re
from functools import cache
from pathlib import Path

from kernels.specs import CpuSpec


def cpu_spec() -> CpuSpec:
    has_affinity = hasattr(os, "sched_getaffinity")
    return CpuSpec(_model(), len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1)


@cache
def _model() -> str:
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"^model name\s*: (.+)", info.read_text(), re.MULTILINE)
    return named[1].strip() if named else f"{platform.machine()} CPU"
