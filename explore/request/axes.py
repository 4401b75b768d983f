"""The axes of a sweep or search: which ones exist, their starting values, and their labels.

An axis is a name with a list of values to try. It is either a kernel's knob or a workload axis,
which changes the tensors. A mix is the weighted list of workloads being tuned, and a `KernelChoice`
names a preset or kernel together with any knob values that override its defaults.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from gridstride.explore.formatting import format_setting
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.knobs import KNOBS, PRESET, Knob, Value
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import DeviceSpec, sm_or_core_count

Axes = Mapping[str, Sequence[Value]]

# For this limit, a point is one configuration measured on one distinct call.
MAX_POINTS = 10_000
# A launch run has a single axis, which names what is being compared. Files store this axis name.
LAUNCH_AXIS = "contender"

WORKLOAD_AXES = {
    "alignment": Knob("alignment", "The largest power of two that divides the inputs' addresses."),
    "size": Knob(
        "size",
        "The total number of elements in all the tensors. Changing the size scales every tensor "
        "by the same factor.",
    ),
    "skew": Knob(
        "skew",
        "How many times larger the first tensor is than each of the others. Changing the skew "
        "does not change the number of tensors or their total size.",
    ),
}
AXES = KNOBS | WORKLOAD_AXES
# These axes come from files imported from other tools. Their values need no label, and points
# that differ in them are never drawn in the same chart.
GROUPING_AXES = ("benchmark", "device")

_AXES_IN_BYTES = ("vector_bytes", "alignment")


def iter_configs(axes: Axes) -> Iterator[dict[str, Value]]:
    """Yield every combination of the axes' values, as a dict from axis name to value."""
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def parse_axis_name(text: str) -> str:
    """Convert a typed name such as `Grid-Cap` to its key in `AXES`, or raise InputError."""
    name = text.strip().lower().replace("-", "_")
    if name not in AXES:
        known = ", ".join(AXES).replace("_", "-")
        raise InputError(f"{quoted(text)} cannot be swept. Use one of {known}.")
    return name


def heaviest_plan(mix: Mix, choice: KernelChoice, device: DeviceSpec) -> Plan:
    """Plan the call that represents the mix: the one that moves the most bytes, by weight."""
    return mix.heaviest.plan(choice, device)


def why_not_sweepable(name: str, mix: Mix, plan: Plan | None) -> str:
    """Return the reason that the named axis cannot be swept, or an empty string if it can."""
    if plan and name in plan.kernel.unsupported_knobs:
        return (
            f"The `{plan.kernel.name}` kernel has no {AXES[name].label} knob. "
            f"{plan.kernel.unsupported_knobs[name]}"
        )
    if name not in mix.heaviest.workload_axes:
        return ""
    if len(mix.cases) > 1:
        return f"Sweeping `{name}` needs a single workload, not a mix of several workloads."
    if name == "skew" and len(mix.cases[0].workload.shapes) < 2:
        return (
            "Sweeping `skew` needs at least two shapes, because skew is the ratio of the first "
            "tensor's size to the size of each other tensor."
        )
    return ""


def starting_values(mix: Mix, choice: KernelChoice, device: DeviceSpec) -> dict[str, Value]:
    """Return each knob's value under `choice`, or PRESET if it differs between the mix's calls."""
    targets = [call.target for call in mix.calls] or [mix.heaviest]
    knobs_by_call = [target.knobs(choice, device) for target in targets]
    values: dict[str, Value] = {}
    for name, value in knobs_by_call[0].items():
        is_shared = all(knobs.get(name) == value for knobs in knobs_by_call)
        values[name] = value if is_shared else PRESET
    return values


def upstream_values(mix: Mix, choice: KernelChoice, device: DeviceSpec) -> dict[str, Value]:
    """Return the knob values of PyTorch's current code, which is the `after` preset.

    The result is empty if that preset cannot be planned, or uses another kernel than `choice`.
    """
    after = KernelChoice("after")
    try:
        chosen_kernel = heaviest_plan(mix, choice, device).kernel
        upstream_kernel = heaviest_plan(mix, after, device).kernel
    except InputError:
        return {}
    return starting_values(mix, after, device) if chosen_kernel == upstream_kernel else {}


def point_count(axes: Axes, mix: Mix) -> int:
    """Return the number of configurations multiplied by the number of distinct calls."""
    return math.prod(map(len, axes.values())) * mix.distinct_calls


def values_as_text(values: Sequence[Value], between: str = ", ") -> str:
    return between.join(map(str, values))


def axis_label(name: str) -> str:
    """Return an axis's display name. An axis that is not built in is shown under its own name."""
    return AXES[name].label if name in AXES else name


def format_axis_value(name: str, value: Value) -> str:
    """Format a value of the named axis for display, such as `1,024` or `16 B`."""
    if not isinstance(value, int):
        return str(value)
    return f"{value:,} B" if name in _AXES_IN_BYTES else f"{value:,}"


def format_config(values: Mapping[str, Value]) -> str:
    """Format a configuration for use in a sentence, as in `grid_cap=4/sm, block=1024`."""
    parts = []
    for name, value in values.items():
        if name in GROUPING_AXES:
            parts.append(str(value))
        elif value == PRESET:
            parts.append(f"the preset's {axis_label(name)}")
        else:
            parts.append(format_setting(name, value))
    return ", ".join(parts)


def config_label(values: Mapping[str, Value]) -> str:
    """Format a configuration for a chart or a table cell, as in `block size 1,024, grain 4`."""
    parts = []
    for name, value in values.items():
        text = format_axis_value(name, value)
        if name in GROUPING_AXES:
            parts.append(text)
        elif value == PRESET:
            parts.append(f"the preset's {axis_label(name)}")
        else:
            parts.append(f"{axis_label(name)} {text}")
    return ", ".join(parts)


def sort_axis_values(values: Iterable[Value], device: DeviceSpec | None = None) -> list[Value]:
    """Sort an axis's values in ascending order, and drop duplicates.

    A grid cap such as `8/sm` is multiplied by the device's SM count, if a device is given. Values
    that are not numbers come last, in their original order.
    """

    def numeric_value(value: Value) -> float:
        number, per_sm, _ = str(value).partition("/sm")
        multiplier = sm_or_core_count(device) if per_sm and device else 1
        try:
            return float(number) * multiplier
        except ValueError:
            return math.inf

    return sorted(dict.fromkeys(values), key=numeric_value)
