"""Which devices can be launched on, and which specification to plan for."""

from functools import cache

from explore.worker.messages import DeviceKind
from explore.worker.queue import QUEUES
from kernels.cpu.build import find_compiler
from kernels.errors import DeviceError
from kernels.specs import CARDS, DEFAULT_CARD, CpuSpec, DeviceSpec, GpuSpec


@cache
def _gpu_or_reason() -> GpuSpec | str:
    try:
        spec = QUEUES["gpu"].info().spec
    except DeviceError as error:
        return str(error)
    assert isinstance(spec, GpuSpec)
    return spec


def installed_gpu() -> GpuSpec | None:
    found = _gpu_or_reason()
    return found if isinstance(found, GpuSpec) else None


def gpu_to_plan_for(card: str | None) -> GpuSpec:
    return CARDS[card] if card else installed_gpu() or CARDS[DEFAULT_CARD]


def why_not(kind: DeviceKind) -> str | None:
    """Why nothing can be launched on this device, if that is so."""
    if kind == "gpu":
        found = _gpu_or_reason()
        return found if isinstance(found, str) else None
    try:
        find_compiler()
    except DeviceError as error:
        return str(error)
    return None


def kind_of(device: DeviceSpec) -> DeviceKind | None:
    """Which of this machine's devices that is, if any."""
    if isinstance(device, CpuSpec):
        return "cpu"
    return "gpu" if device is installed_gpu() else None
