"""What else is happening on the card: throttled clocks, and other processes."""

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
_FRESH_SECONDS = 0.1  # asking the driver costs as much as a short measurement


def _throttling(card: Any) -> list[str]:
    try:
        reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(card)
    except pynvml.NVMLError_FunctionNotFound:  # in a driver before 535
        reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(card)
    return [
        f"The GPU's clocks were held down by {cause}, so these times may be slow."
        for cause, mask in _THROTTLES.items()
        if reasons & mask
    ]


def _neighbours(instance: Any) -> list[str]:
    # In a container the driver's process ids are not ours, so one process is taken to be us.
    if len(pynvml.nvmlDeviceGetComputeRunningProcesses(instance)) < 2:
        return []
    return ["Another program had this GPU open. Any work of its own bends these times."]


def _asked(read: Callable[[Any], list[str]], handle: Any, state: str) -> list[str]:
    """Each question apart: containers, WSL and MIG refuse some and answer others."""
    with suppress(pynvml.NVMLError):
        if handle:
            return read(handle)
    return [f"The driver does not say here whether the GPU was {state}."]


class Conditions:
    def __init__(self, pci_bus_id: str, uuid: str) -> None:
        self._card = self._instance = None
        self.driver = "unknown"
        self._latest: list[str] = []
        self._seen: dict[str, None] = {}
        self._read_at = 0.0
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self.driver = pynvml.nvmlSystemGetDriverVersion()
        with suppress(pynvml.NVMLError):
            self._card = self._instance = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
        # Under MIG the clocks are the card's, but other instances' programs are no neighbours.
        with suppress(pynvml.NVMLError):
            self._instance = pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}")

    def look(self) -> None:
        """Call this while the card is at work: an idle one is never throttled."""
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            self._latest, self._read_at = self._read(), time.monotonic()
        self._seen |= dict.fromkeys(self._latest)

    def notes(self) -> list[str]:
        """All that was seen since this was last asked."""
        self.look()
        notes, self._seen = list(self._seen), {}
        return notes

    def _read(self) -> list[str]:
        throttling = _asked(_throttling, self._card, "throttled")
        return throttling + _asked(_neighbours, self._instance, "shared")
