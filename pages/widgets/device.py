"""The controls that choose a device and how launches are timed on it.

The installed GPU and the CPU can run launches. Any other GPU can only be planned and estimated for,
or shown from a recording that was made on another machine.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import streamlit as st

from gridstride.explore.execution.devices import device_kind_of, installed_gpu, unavailable_reason
from gridstride.explore.execution.worker.messages import DeviceKind
from gridstride.explore.request.request import DEFAULT_TIME_LIMIT
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import (
    DEFAULT_GPU,
    GPUS,
    CpuSpec,
    DeviceSpec,
    GpuSpec,
    canonical_gpu_name,
    find_gpu,
    require_gpu,
)
from gridstride.kernels.runtime.cpu.detection import cpu_spec
from gridstride.kernels.units import count_noun
from gridstride.pages.widgets.links import (
    bind_to_url,
    integer_between,
    linked_select,
    linked_text_input,
)
from gridstride.pages.widgets.visitor import current_user

CPU = "cpu"  # The CPU's name in the list of devices.
GPU_KEY = "selected_gpu"  # The session state key of the selected GPU, which all pages share.
_TYPING_HELP = (
    "You can also type a GPU's name, a compute capability (`sm_86`), or a compute capability with "
    "an SM count (`8.6, 46 SMs`)."
)


@dataclass(frozen=True)
class TimingOptions:
    """The values of the timing controls. `cold` means that L2 is flushed before each sample."""

    cold: bool
    read_limit: Callable[[], int]

    @property
    def time_limit(self) -> int:
        """The time limit of one launch, in seconds. Invalid input raises `InputError`."""
        return self.read_limit()


def device_control(place: Any) -> DeviceSpec:
    """Draw a select box of the CPU and all known GPUs, and return the selected device."""
    gpus = _known_gpus()
    recorded = [gpus[name] for name in current_user().library.gpus]
    # The list starts with the installed GPU, if there is one, and then the CPU.
    devices: dict[str, DeviceSpec] = {}
    if installed := installed_gpu():
        devices[canonical_gpu_name(installed)] = installed
    devices[CPU] = cpu_spec()
    devices.update(gpus)

    def label(device: DeviceSpec) -> str:
        if isinstance(device, CpuSpec):
            return f"CPU: {count_noun(device.cores, 'core')}"
        if device_kind_of(device):
            return f"GPU: {device.name}"
        return f"{device.name} ({'has recording' if device in recorded else 'estimated'})"

    help_text = (
        "Only this machine's own devices can be measured. For any other GPU, gridstride shows a "
        "previously recorded latency. If the launch has no recording, gridstride estimates the "
        f"latency. {_TYPING_HELP}"
    )
    return _device_select(place, "Device", "device", "device", devices, label, help_text)


def gpu_control(place: Any) -> GpuSpec:
    """Draw a select box of GPUs only, and return the selected one."""

    def label(spec: DeviceSpec) -> str:
        return spec.name + (" (installed)" if device_kind_of(spec) else "")

    help_text = (
        "gridstride uses the selected GPU to plan launches and check limits. Real launches always "
        f"run on the GPU that is installed in this machine. {_TYPING_HELP}"
    )
    return require_gpu(
        _device_select(place, "GPU", "gpu", GPU_KEY, _known_gpus(), label, help_text)
    )


def _device_select(
    place: Any,
    label: str,
    url_name: str,
    key: str,
    devices: Mapping[str, DeviceSpec],
    format_device: Callable[[DeviceSpec], str],
    help_text: str,
) -> DeviceSpec:
    """Draw a select box that also accepts a typed GPU name, and return the selected device."""

    def canonical_name(text: str) -> str:
        by_lowercase_name = {option.lower(): option for option in devices}
        return by_lowercase_name.get(text.strip().lower()) or canonical_gpu_name(find_gpu(text))

    def normalize_selection() -> None:
        with suppress(InputError):  # The same error is raised below, where the page can show it.
            st.session_state[key] = canonical_name(st.session_state[key])
            if st.session_state[key] != CPU:
                st.session_state[GPU_KEY] = st.session_state[key]

    default = _default_gpu_name()
    binding = bind_to_url(url_name, key, default, canonical_name, always=True)
    selected = place.selectbox(
        label,
        list(devices),
        list(devices).index(default),
        format_func=lambda option: format_device(devices[option]) if option in devices else option,
        accept_new_options=True,
        on_change=normalize_selection,
        help=help_text,
        **binding,
    )
    return devices.get(selected) or find_gpu(selected)


def timing_controls(cache_place: Any, limit_place: Any, on_cpu: bool) -> TimingOptions:
    """Draw the cache and time limit controls, and return their values."""
    help_text = (
        "With `cold`, the GPU's L2 cache is flushed before every timing sample. This setting does "
        "not apply to the CPU, which is always timed with a warm cache."
    )
    options = ["cold", "warm"]
    cache = linked_select(
        cache_place, "GPU cache", "cache", "cache", options, "cold", disabled=on_cpu, help=help_text
    )
    limit = linked_text_input(
        limit_place,
        "Time limit (s)",
        "time-limit",
        "time_limit",
        str(DEFAULT_TIME_LIMIT),
        integer_between(1, current_user().longest_time_limit),
        help="A launch that runs for longer than this is treated as hung and is stopped.",
    )
    return TimingOptions(cache == "cold", limit)


def local_device_kind() -> DeviceKind:
    """Return "gpu" if this machine has a GPU, and otherwise "cpu"."""
    return "gpu" if installed_gpu() else "cpu"


def use_local_device() -> None:
    """Set the Device control to the installed GPU, or to the CPU if there is none."""
    st.session_state["device"] = _default_gpu_name() if installed_gpu() else CPU


def device_name(device: DeviceSpec) -> str:
    """Return the name that the Device control and URLs use for a device."""
    return CPU if isinstance(device, CpuSpec) else canonical_gpu_name(device)


def no_gpu_note() -> str:
    """Return a note that explains why no GPU can be used, or "" if one can."""
    if not (reason := unavailable_reason("gpu")):
        return ""
    cpu_note = (
        "" if unavailable_reason("cpu") else " CPU latencies can still be measured on this machine."
    )
    return f"{reason} The app shows estimated or recorded GPU latencies.{cpu_note}"


def _known_gpus() -> dict[str, GpuSpec]:
    """Return the GPUs by name: the installed one, then those with recordings, then the rest."""
    gpu = installed_gpu()
    gpus = {canonical_gpu_name(gpu): gpu} if gpu else {}
    for name, recorded in current_user().library.gpus.items():
        gpus.setdefault(name, GPUS.get(name, recorded))
    return gpus | {name: spec for name, spec in GPUS.items() if name not in gpus}


def _default_gpu_name() -> str:
    gpu = installed_gpu()
    return canonical_gpu_name(gpu) if gpu else DEFAULT_GPU
