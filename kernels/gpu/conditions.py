"""What else is happening on the card: throttled clocks, and other processes."""

import time
from contextlib import suppress

import pynvml

from kernels.units import counted

_THROTTLES = {
    "its power limit": pynvml.nvmlClocksEventReasonSwPowerCap
    | pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown,
    "heat": pynvml.nvmlClocksEventReasonSwThermalSlowdown
    | pynvml.nvmlClocksEventReasonHwThermalSlowdown,
    "a hardware slowdown": pynvml.nvmlClocksEventReasonHwSlowdown,
}
_FRESH_SECONDS = 0.1  # asking the driver costs as much as a short measurement


def describe(throttle_reasons: int, processes: int) -> list[str]:
    notes = [
        f"The GPU's clocks were held down by {cause}, so these times may be slow."
        for cause, mask in _THROTTLES.items()
        if throttle_reasons & mask
    ]
    # In a container the driver's process ids are not ours, so one process is taken to be us.
    if processes > 1:
        others = counted(processes - 1, "other program")
        notes.append(f"{others} had this GPU open. Any work of theirs bends these times.")
    return notes


class Conditions:
    def __init__(self, pci_bus_id: str) -> None:
        self._handle, self.driver = None, "unknown"
        self._latest: list[str] = []
        self._seen: dict[str, None] = {}
        self._read_at = 0.0
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self._handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
            self.driver = pynvml.nvmlSystemGetDriverVersion()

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
        with suppress(pynvml.NVMLError):
            if self._handle:
                return describe(
                    pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle),
                    len(pynvml.nvmlDeviceGetComputeRunningProcesses(self._handle)),
                )
        return ["The driver does not say here whether the GPU was throttled or shared."]
