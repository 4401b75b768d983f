"""Choosing the device to plan for and launch on."""

import streamlit as st

from explore.devices import installed_gpu
from kernels.cpu.describe import cpu_spec
from kernels.specs import CARDS, DEFAULT_CARD, CpuSpec, DeviceSpec, GpuSpec
from kernels.units import counted

CPU = "cpu"
_INSTALLED = "installed"


def device_control() -> DeviceSpec:
    gpu, cpu = installed_gpu(), cpu_spec()
    devices: dict[str, tuple[DeviceSpec, str]] = {
        **({_INSTALLED: (gpu, f"GPU: {gpu.name}")} if gpu else {}),
        CPU: (cpu, f"CPU: {counted(cpu.cores, 'core')}"),
        **{name: (card, f"{card.name} (plan only)") for name, card in CARDS.items()},
    }
    st.session_state.setdefault("device", _INSTALLED if gpu else DEFAULT_CARD)
    name = st.selectbox(
        "Device",
        list(devices),
        format_func=lambda name: devices[name][1],
        key="device",
        help="This machine's devices can launch. For any other card the launch is only drawn.",
        persist_state="session",
    )
    return devices[name][0]


def use_local_device() -> None:
    st.session_state["device"] = _INSTALLED if installed_gpu() else CPU


def card_control() -> GpuSpec:
    gpu = installed_gpu()
    cards = {**({_INSTALLED: gpu} if gpu else {}), **CARDS}
    name = st.selectbox(
        "GPU",
        list(cards),
        index=0 if gpu else list(cards).index(DEFAULT_CARD),
        format_func=lambda name: cards[name].name + " (installed)" * (name == _INSTALLED),
        key="card",
        help="The card to work things out for. Launches are always made on the installed one.",
        persist_state="session",
    )
    return cards[name]


def device_name(device: DeviceSpec) -> str:
    """Under which the device control lists it."""
    if isinstance(device, CpuSpec):
        return CPU
    return next((name for name, card in CARDS.items() if card is device), _INSTALLED)
