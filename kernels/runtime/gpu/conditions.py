"""Asking NVML about conditions that distort timings: throttled clocks and other processes."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml

_THROTTLES = {
    "its power limit": pynvml.nvmlClocksEventReasonSwPowerCap
    | pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown,
    "heat": pynvml.nvmlClocksEventReasonSwThermalSlowdown
    | pynvml.nvmlClocksEventReasonHwThermalSlowdown,
    "a hardware slowdown": pynvml.nvmlClocksEventReasonHwSlowdown,
}
_POLL_SECONDS = 0.1  # A query costs as much as a short measurement, so results are reused.


def _throttling_notes(gpu: Any) -> list[str]:
    """Return a note for each cause that is slowing the GPU's clocks."""
    try:
        reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(gpu)
    except pynvml.NVMLError_FunctionNotFound:  # Drivers before 535 have only the older name.
        reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu)
    return [
        f"The GPU's clocks were throttled by {cause}, so these latencies may be too high."
        for cause, mask in _THROTTLES.items()
        if reasons & mask
    ]


def _sharing_notes(instance: Any) -> list[str]:
    """Return a note if another process is using the GPU or MIG instance."""
    # Process ids differ inside a container, so one of the listed processes is assumed to be ours.
    if len(pynvml.nvmlDeviceGetComputeRunningProcesses(instance)) < 2:
        return []
    return [
        (
            "Another process was attached to this GPU during timing. If that process ran any GPU "
            "work, these latencies may be too high."
        )
    ]


def _query_or_unknown(query: Callable[[Any], list[str]], handle: Any, state: str) -> list[str]:
    """Return the notes from one NVML query, or a note that `state` is unknown if it fails.

    Queries fail separately, because containers, WSL and MIG refuse some and answer others.
    """
    with suppress(pynvml.NVMLError):
        if handle:
            return query(handle)
    return [f"The driver did not report whether the GPU was {state}."]


class GpuConditions:
    """A collector of notes on throttling and sharing while measurements run."""

    def __init__(self, pci_bus_id: str, uuid: str) -> None:
        self.driver = "unknown"  # The driver's version.
        self._gpu = None
        self._latest_notes: list[str] = []
        self._pending_notes: dict[str, None] = {}  # This serves as an ordered set.
        self._polled_at = 0.0
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self.driver = pynvml.nvmlSystemGetDriverVersion()
        with suppress(pynvml.NVMLError):
            self._gpu = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
        # Under MIG, clocks belong to the whole GPU, but only our own instance's processes matter.
        self._instance = self._gpu
        with suppress(pynvml.NVMLError):
            self._instance = pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}")

    def poll(self) -> None:
        """Record the conditions now. Call it while the GPU is busy: idle GPUs never throttle."""
        if time.monotonic() - self._polled_at > _POLL_SECONDS:
            throttling = _query_or_unknown(_throttling_notes, self._gpu, "throttled")
            sharing = _query_or_unknown(_sharing_notes, self._instance, "shared")
            self._latest_notes = throttling + sharing
            self._polled_at = time.monotonic()
        self._pending_notes |= dict.fromkeys(self._latest_notes)

    def notes(self) -> list[str]:
        """Return and clear the notes that were collected since the last call."""
        self.poll()
        notes = list(self._pending_notes)
        self._pending_notes = {}
        return notes
