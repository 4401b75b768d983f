"""The definition of a built-in op, and how a preset and knob values become a plan.

A preset is a named kernel and configuration. `before` and `after` reproduce PyTorch or Caffe2
before and after a known performance change, and `best` is gridstride's own kernel.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, Literal, get_args

from numpy.random import Generator

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.call import Call, OpCall, OpSettings, Shape
from gridstride.kernels.planning.cpu_kernel import CpuKernel
from gridstride.kernels.planning.dtypes import DTYPES, DType
from gridstride.kernels.planning.kernel import GpuKernel, Kernel, vector_elements
from gridstride.kernels.planning.knobs import (
    KNOBS,
    VECTOR_WIDTHS,
    Knobs,
    with_overrides,
)
from gridstride.kernels.planning.plan import MAX_LAUNCHES, Plan
from gridstride.kernels.planning.specs import CpuSpec, DeviceSpec
from gridstride.kernels.units import round_up

RandomCall = tuple[tuple[Shape, ...], dict[str, Any]]  # It holds one call's shapes and settings.


def log_uniform(random: Generator, low: float, high: float) -> int:
    """Sample a positive integer from about `low` to `high`, uniformly on a log scale.

    A third of the samples are rounded down to a power of two, because real sizes often are one.
    """
    exponent = random.uniform(math.log2(low), math.log2(max(high, low)))
    if random.random() < 1 / 3:
        exponent = math.floor(exponent)
    return max(round(2**exponent), 1)


PresetName = Literal["before", "after", "best"]


@dataclass(frozen=True)
class Preset:
    """A kernel, and the knob values that override that kernel's defaults."""

    kernel: Kernel[Any, Any]
    knobs: Knobs = field(default_factory=dict)
    # Each of these kernels replaces `kernel` for the calls that its predicate accepts.
    alternatives: Mapping[Kernel[Any, Any], Callable[[Any], bool]] = field(default_factory=dict)

    def kernel_for(self, call: Call[Any]) -> Kernel[Any, Any]:
        """Return the first alternative kernel that suits the call, or else the main kernel."""
        for alternative, suits in self.alternatives.items():
            if suits(call):
                return alternative
        return self.kernel


@dataclass(frozen=True)
class KernelChoice:
    """A preset that the user selected, with any kernel and knob values that override it."""

    preset: PresetName = "best"
    kernel: str | None = None
    knobs: Knobs = field(default_factory=dict)


@dataclass(frozen=True)
class Op:
    """A built-in operation, such as `cat` or `pad`, with its settings, kernels and presets."""

    name: str
    summary: str
    settings_class: type[OpSettings]
    call_class: type[OpCall[Any]]
    gpu_presets: Mapping[PresetName, Preset]
    cpu_kernel: CpuKernel[Any]
    # This sentence tells the user what each GPU preset is.
    presets_description: str
    # These say what `before` and `after` are on a GPU, in a few words that fit on a button.
    preset_labels: Mapping[PresetName, str]
    # This turns a sampled element count and the op's settings into a shape.
    shape_for_size: Callable[[int, Any], Shape]
    # This samples a call with about the given number of elements.
    random_call: Callable[[Generator, int], RandomCall]
    # If true, a workload's shapes are the inputs of one call. If false, each is a separate call.
    joins_shapes: bool = False
    dtypes: Mapping[str, DType] = field(default_factory=DTYPES.copy)

    @property
    def gpu_kernels(self) -> list[GpuKernel[Any]]:
        kernels = _kernels_in(self.gpu_presets).values()
        return [kernel for kernel in kernels if isinstance(kernel, GpuKernel)]

    @property
    def upstream_choice(self) -> KernelChoice:
        """The `after` preset, which is PyTorch's current GPU kernel, or `best` if there is none."""
        return KernelChoice("after" if "after" in self.gpu_presets else "best")

    def presets(self, device: DeviceSpec) -> Mapping[PresetName, Preset]:
        if not isinstance(device, CpuSpec):
            return self.gpu_presets
        return _cpu_presets(self.cpu_kernel)

    def preset_label(self, preset: PresetName, device: DeviceSpec) -> str:
        """Say what a preset is, in a few words."""
        if preset == "best":
            return "gridstride's own"
        if isinstance(device, CpuSpec):
            return f"grain {self.presets(device)[preset].knobs['grain']:,}"
        return self.preset_labels[preset]

    def kernels(self, device: DeviceSpec) -> dict[str, Kernel[Any, Any]]:
        """Return the op's kernels for this kind of device, by name."""
        return _kernels_in(self.presets(device))

    def plan(self, call: Call[Any], choice: KernelChoice, device: DeviceSpec) -> Plan:
        """Work out the launches that the chosen kernel and knobs would make for a call."""
        start = self.base_preset(call, choice, device)
        knobs = _apply_overrides(start, choice.knobs, call)
        all_launches = start.kernel.launches(call, knobs, device) if call.elements else ()
        launches = tuple(islice(all_launches, MAX_LAUNCHES + 1))
        check_launch_count(len(launches))
        return Plan(call, start.kernel, knobs, device, launches)

    def knobs(self, call: Call[Any], choice: KernelChoice, device: DeviceSpec) -> Knobs:
        """Return the value of every knob: the preset's values with the user's overrides applied."""
        return _apply_overrides(self.base_preset(call, choice, device), choice.knobs, call)

    def base_preset(self, call: Call[Any], choice: KernelChoice, device: DeviceSpec) -> Preset:
        """Return the chosen kernel and all of its knob values, before the user's overrides.

        If the user names a kernel other than the preset's, the preset's knob values do not apply.
        """
        presets = self.presets(device)
        device_kind = "the CPU" if isinstance(device, CpuSpec) else "a GPU"
        if choice.preset not in presets:
            raise InputError(
                f"The `{self.name}` op has no preset named `{choice.preset}` on {device_kind}. Use "
                f"one of these presets: {', '.join(presets)}."
            )
        preset = presets[choice.preset]
        kernel = preset.kernel_for(call)
        if choice.kernel in (None, kernel.name):
            return Preset(kernel, {**kernel.defaults(call, device), **preset.knobs})
        kernels = self.kernels(device)
        if choice.kernel not in kernels:
            raise InputError(
                f"The `{self.name}` op has no kernel named {choice.kernel!r} on {device_kind}. Use "
                f"one of these kernels: {', '.join(kernels)}."
            )
        kernel = kernels[choice.kernel]
        return Preset(kernel, kernel.defaults(call, device))


@cache
def _cpu_presets(kernel: CpuKernel[Any]) -> Mapping[PresetName, Preset]:
    """Build the CPU presets. `before` and `after` use PyTorch's old and new grain sizes."""
    return {
        "before": Preset(kernel, {"grain": 100_000}),
        "after": Preset(kernel, {"grain": 32_768}),
        "best": Preset(kernel),
    }


def _kernels_in(presets: Mapping[PresetName, Preset]) -> dict[str, Kernel[Any, Any]]:
    """Return every kernel that these presets can use, by name."""
    return {
        kernel.name: kernel
        for preset in presets.values()
        for kernel in (preset.kernel, *preset.alternatives)
    }


def _apply_overrides(start: Preset, overrides: Knobs, call: Call[Any]) -> Knobs:
    """Validate the user's knob values, and return the preset's knobs updated with them.

    The grain must be a whole number of vectors. A preset's grain is rounded up to one, but a
    grain that the user gave is rejected instead.
    """
    kernel = start.kernel
    for name in overrides:
        if name in kernel.unsupported_knobs:
            raise InputError(
                f"The `{kernel.name}` kernel has no {KNOBS[name].label} knob. "
                f"{kernel.unsupported_knobs[name]} Remove the {KNOBS[name].label} setting, or "
                "choose another kernel."
            )
    knobs = with_overrides(start.knobs, overrides)
    if "vector_bytes" not in knobs:
        return knobs

    valid_widths = [width for width in VECTOR_WIDTHS if width >= call.dtype.size]
    if knobs["vector_bytes"] not in valid_widths:
        raise InputError(
            f"A vector width of {knobs['vector_bytes']} bytes is not valid for {call.dtype.name}. "
            f"Use one of these widths, in bytes: {', '.join(map(str, valid_widths))}."
        )
    grain = int(knobs["grain"])
    lanes = vector_elements(call, knobs)
    if grain % lanes and "grain" in overrides:
        raise InputError(
            f"The grain (elements per thread) is {grain:,}, but it must be a multiple of {lanes}, "
            "the number of elements in one vector load or store. Set the grain to "
            f"{round_up(grain, lanes):,}, or use a smaller vector width."
        )
    return {**knobs, "grain": round_up(grain, lanes)}


def check_launch_count(launches: int) -> None:
    if launches > MAX_LAUNCHES:
        raise InputError(
            f"This workload needs more than {MAX_LAUNCHES:,} launches, which is the limit. "
            "Use smaller shapes or the `best` preset."
        )


def name_in_sentence(name: str, *, is_first_word: bool = False) -> str:
    """Name a preset or a library in a sentence.

    A preset is called "the `after` preset", because its bare name reads as a preposition.
    """
    if name not in get_args(PresetName):
        return f"`{name}`"
    return f"{'The' if is_first_word else 'the'} `{name}` preset"
