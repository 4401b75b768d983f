"""Validate the values that describe a launch, and build a `Probe` from them.

The values come from a command, a page or a Python call. Each is a number, or text such as "48KB".
"""

import operator
import re
from collections.abc import Mapping
from typing import Any

from gridstride.kernels.errors import InputError, error_context, quoted
from gridstride.kernels.numbers import parse_byte_count, parse_integer_list, parse_signed_integer
from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.occupancy import Resources
from gridstride.kernels.planning.specs import Dim3, three_axes

_DEFAULTS: dict[str, Any] = {
    "grid": None,
    "block": None,
    "cluster": None,
    "max_dynamic_shared": None,
    "registers": 0,
    "static_shared": 0,
    "dynamic_shared": 0,
    "launch_bounds": 0,
    "elements": 0,
    "opt_in": False,
    "non_portable": False,
    "cooperative": False,
    "load_bytes": 1,
    "alignment": 256,
}
_OVERFLOW_HINT = "If an `int` overflowed while computing this value, use 64-bit arithmetic."


def build_probe(parameters: Mapping[str, Any]) -> Probe:
    """Build a launch from named parameters. Raise InputError for an unknown name or a bad value."""
    for name in parameters:
        if name not in _DEFAULTS:
            raise InputError(
                f"{quoted(name)} is not a launch parameter. Choose from {', '.join(_DEFAULTS)}."
            )
    values = _DEFAULTS | dict(parameters)
    if isinstance(values["launch_bounds"], str):
        # The second argument of __launch_bounds__, the minimum blocks per SM, limits no launch.
        values["launch_bounds"] = re.sub(r", *\d{1,2}$", "", values["launch_bounds"])

    def count(name: str) -> int:
        with error_context(name.replace("_", "-")):
            return parse_count(name, values[name])

    def is_given(name: str) -> bool:
        return values[name] not in (None, "")

    resources = Resources(
        static_shared=count("static_shared"),
        dynamic_shared=count("dynamic_shared"),
        registers=count("registers"),
        opt_in=bool(values["opt_in"]),
        launch_bounds=count("launch_bounds"),
        max_dynamic_shared=count("max_dynamic_shared") if is_given("max_dynamic_shared") else None,
    )
    return Probe(
        parse_axes(values["grid"], "grid"),
        parse_axes(values["block"], "block"),
        resources,
        count("elements"),
        count("load_bytes"),
        count("alignment"),
        cluster=parse_axes(values["cluster"], "cluster") if is_given("cluster") else None,
        non_portable=bool(values["non_portable"]),
        cooperative=bool(values["cooperative"]),
    )


def _parse_integer(name: str, value: Any) -> int:
    """Convert a parameter's value to an integer. A shared memory size may have a unit."""
    try:
        if not isinstance(value, str):
            return operator.index(value)
        return parse_byte_count(value) if name.endswith("shared") else parse_signed_integer(value)
    except TypeError:
        raise InputError(
            f"{value!r:.40} is not a whole number. If it comes from a division, use `//`."
        ) from None


def parse_count(name: str, value: Any) -> int:
    """Convert the value of the parameter `name` to a non-negative integer, or raise InputError."""
    count = _parse_integer(name, value)
    if count < 0:
        raise InputError(f"{count:,} is negative. {_OVERFLOW_HINT}")
    return count


def parse_axes(value: Any, name: str) -> Dim3:
    """Convert a number, a sequence or text such as "4,9" to (x, y, z). Missing axes are 1.

    `name` is "grid", "block" or "cluster", and is used in the InputError for a bad value.
    """
    if isinstance(value, str):
        sizes = parse_integer_list(value, f"--{name}")
    else:
        items = value if isinstance(value, tuple | list) else [value]
        with error_context(name):
            sizes = tuple(_parse_integer(name, item) for item in items)
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"A {name} has 1 to 3 axes, not {len(sizes)}. Write it as x,y,z.")
    if min(sizes) < 0:
        raise InputError(f"The {name} has a negative size. {_OVERFLOW_HINT}")
    return three_axes(sizes)
