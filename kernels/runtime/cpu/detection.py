"""Detecting this machine's CPU model and the cores that this process may use."""

import os
import platform
import re
from functools import cache
from pathlib import Path

from gridstride.kernels.planning.specs import CpuSpec
from gridstride.kernels.runtime.memory import cgroup_core_quotas

# Saved runs hold this exact text and code compares against it, so it must not be reworded.
BUSY_CPU_NOTE = (
    "Other programs were using the CPU during timing, so these latencies may be too high."
)


@cache
def cpu_spec() -> CpuSpec:
    """Return the CPU's model and its core count, within the affinity mask and cgroup quotas."""
    return CpuSpec(_model_name(), min([len(allowed_cores()), *cgroup_core_quotas()]))


@cache
def allowed_cores() -> frozenset[int]:
    """Return the ids of the cores that this process may run on.

    The first result is cached, because OpenMP narrows the affinity of the thread that loads it.
    """
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def _model_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    match = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    return match[1].strip() if match else f"{platform.machine()} CPU"
