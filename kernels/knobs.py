"""The four usual knobs, and the grid cap's three spellings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from kernels.errors import InputError, quoted
from kernels.specs import CpuSpec, DeviceSpec

Knobs = Mapping[str, int | str]

VECTOR_WIDTHS = (1, 2, 4, 8, 16)
MAX_KNOB = 2**40


@dataclass(frozen=True)
class Knob:
    label: str
    help: str


KNOBS = {
    "grid_cap": Knob(
        "grid cap",
        "The most blocks on grid.x: a count (4224), a count per SM (32/sm) or none. "
        "On the CPU, the most threads.",
    ),
    "block": Knob("block size", "Threads per block. Warps hold 32, so multiples of 32 waste none."),
    "grain": Knob(
        "grain",
        "The elements one thread is given before another is started. "
        "On a GPU, a whole number of vectors.",
    ),
    "vector_bytes": Knob("vector width", "The bytes that a thread moves with one instruction."),
}

_CAP = re.compile(r"(\d{1,12})(/sm)?", re.ASCII)


def normal_cap(cap: int | str) -> str:
    text = re.sub(r"[\s_]|,(?=\d{3})", "", str(cap).lower()).replace("per", "/")
    if text == "none":
        return text
    match = _CAP.fullmatch(text)
    if not match or int(match[1]) == 0:
        raise InputError(
            f"The grid cap {quoted(str(cap))} is not understood. "
            "Write a count from 1 up (4224), a count per SM (32/sm), or none."
        )
    return f"{int(match[1])}{match[2] or ''}"


def cap_count(knobs: Knobs, device: DeviceSpec) -> int | None:
    """The cap as blocks on this GPU or threads on this CPU, where a core stands for an SM."""
    count, _, per_sm = str(knobs.get("grid_cap", "none")).partition("/")
    if count == "none":
        return None
    units = device.cores if isinstance(device, CpuSpec) else device.sms
    return int(count) * (units if per_sm else 1)


def capped(wanted: int, knobs: Knobs, device: DeviceSpec) -> int:
    return min(wanted, cap_count(knobs, device) or wanted)


def whole_number(name: str, value: int | str) -> int:
    text = re.sub(r"_|,(?=\d{3})", "", str(value).strip())
    if not re.fullmatch(r"\d{1,13}", text, re.ASCII) or not 1 <= int(text) <= MAX_KNOB:
        raise InputError(
            f"The {KNOBS[name].label} is {quoted(str(value))}. "
            f"Give a whole number from 1 to {MAX_KNOB:,}."
        )
    return int(text)
