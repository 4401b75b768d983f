"""The four standard knobs (tunable parameters), and the parsing of their values.

The grid cap can be written in three ways: as a count (`4224`), as a count per SM (`32/sm`), or as
`none`.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.numbers import parse_size
from gridstride.kernels.planning.specs import DeviceSpec, GpuSpec, sm_or_core_count

Knobs = Mapping[str, int | str]
# This is a value on a sweep's axis. Files imported from other tools may contain floats.
Value = int | float | str
# A knob with this value takes whatever value the preset chooses for each call.
PRESET = "preset"

VECTOR_WIDTHS = (1, 2, 4, 8, 16)
MAX_KNOB = 2**40


@dataclass(frozen=True)
class Knob:
    label: str
    help: str


KNOBS = {
    "grid_cap": Knob(
        "grid cap",
        "The maximum number of blocks on grid.x. Write a block count such as `4224`, a count per "
        "SM such as `32/sm`, or `none` for no limit. On the CPU, this knob is the maximum number "
        "of threads.",
    ),
    "block": Knob(
        "block size",
        "The number of threads per block. A warp has 32 threads, so use a multiple of 32.",
    ),
    "grain": Knob(
        "grain",
        "The number of elements that each thread processes. With a larger grain, fewer threads "
        "are launched. On a GPU, the grain should be a multiple of the number of elements in one "
        "vector load or store.",
    ),
    "vector_bytes": Knob(
        "vector width", "The number of bytes that a thread loads or stores with one instruction."
    ),
}

_CAP = re.compile(r"(?P<count>\d{1,12})|(?P<per_sm>\d{1,12}(?:\.\d{1,4})?)/sm", re.ASCII)


def normalize_grid_cap(cap: int | str) -> str:
    """Normalize a grid cap to the form `4224`, `32/sm` or `none`, or raise InputError."""
    text = "".join(_without_separators(cap).lower().split()).replace("per", "/")
    if text == "none":
        return text
    with suppress(InputError):
        text = str(parse_size(text))
    match = _CAP.fullmatch(text)
    if not match or float(match["count"] or match["per_sm"]) == 0:
        raise InputError(
            f"The grid cap {quoted(str(cap))} is not understood. Write a block count of 1 or more, "
            "such as 4224, or a count per SM, such as 32/sm or 0.5/sm. For no limit, write `none`."
        )
    if match["count"]:
        return str(int(match["count"]))
    return f"{Decimal(match['per_sm']).normalize():f}/sm"


def resolve_grid_cap(knobs: Knobs, device: DeviceSpec | int) -> int | None:
    """Return the grid cap as a number of GPU blocks or CPU threads, or None if there is no cap.

    `device` is a spec or an SM count. On a CPU, each core counts as one SM.
    """
    count, _, per_sm = str(knobs.get("grid_cap", "none")).partition("/")
    if count == "none":
        return None
    units = device if isinstance(device, int) else sm_or_core_count(device)
    return max(round(float(count) * units), 1) if per_sm else int(count)


def cap_per_sm(cap: int | str, gpu: GpuSpec) -> str:
    """Rewrite an absolute grid cap as a count per SM, so that it scales to other GPUs.

    The result has the fewest decimal places that give exactly the same cap on this GPU.
    """
    if not str(cap).isdigit():
        return str(cap)
    blocks = int(cap)
    roundings = (f"{blocks / gpu.sms:.{places}f}" for places in range(5))
    return next(
        normalize_grid_cap(f"{per_sm}/sm")
        for per_sm in roundings
        if float(per_sm) and resolve_grid_cap({"grid_cap": f"{per_sm}/sm"}, gpu) == blocks
    )


def apply_grid_cap(blocks: int, knobs: Knobs, device: DeviceSpec | int) -> int:
    """Limit a number of blocks to the grid cap in `knobs`, if there is one."""
    return min(blocks, resolve_grid_cap(knobs, device) or blocks)


@lru_cache(maxsize=4096, typed=True)
def parse_knob_value(name: str, value: int | str) -> int | str:
    """Validate a knob's value and return it in canonical form, or raise InputError.

    Any knob other than the four standard ones is a constant of a user's kernel, and may be an
    integer or a single word.
    """
    if name == "grid_cap":
        return normalize_grid_cap(value)
    if name in KNOBS:
        return _parse_positive_integer(name, value)
    text = str(value).strip()
    if re.fullmatch(r"[+-]?\d{1,18}", text, re.ASCII):
        return int(text)
    if not re.fullmatch(r"[\w.+-]{1,40}", text, re.ASCII):
        raise InputError(
            f"{quoted(text)} is not a valid value for the constant {name}. Give one number or one "
            "word."
        )
    return text


def with_overrides(knobs: Knobs, overrides: Knobs) -> Knobs:
    """Return the knobs with the user's values. Raises InputError for a bad name or value."""
    updated = dict(knobs)
    for name, value in overrides.items():
        if name not in knobs:
            raise InputError(
                f"There is no knob named {quoted(name)}. Use one of these knobs: "
                f"{', '.join(knobs)}."
            )
        updated[name] = parse_knob_value(name, value)
    return updated


def _without_separators(value: int | str) -> str:
    """Remove underscores and thousands separators from a single value.

    A comma after a lone 0, as in `0,125`, cannot mark thousands, so it is left in place.
    """
    return re.sub(r"_|(?<!^0),(?=(\d\d,)*\d{3})", "", str(value).strip())


def _parse_positive_integer(name: str, value: int | str) -> int:
    with suppress(InputError):
        size = value if type(value) is int else parse_size(str(value))
        if 1 <= size <= MAX_KNOB:
            return size
    raise InputError(
        f"The {KNOBS[name].label} is {quoted(str(value))}. "
        f"Give a whole number from 1 to {MAX_KNOB:,}."
    )
