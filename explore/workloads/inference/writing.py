"""Writing the evidence about a kernel as the keys of a description."""

import io
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gridstride.explore.workloads.inference.contents import (
    Contents,
    format_number,
    shortest_value,
    values_of,
)
from gridstride.explore.workloads.inference.evidence import Evidence
from gridstride.explore.workloads.inference.inputs import KernelInput
from gridstride.explore.workloads.inference.observed import ObservedLaunch, Origin
from gridstride.explore.workloads.inference.sketch import Sketch, without_trailing_ones
from gridstride.explore.workloads.inference.trials import (
    TrialRunner,
)
from gridstride.explore.workloads.kernel_file import load_array_files, validate_description
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.building import BuildResult
from gridstride.kernels.targets.source.description import (
    LAUNCH_KNOBS,
    ArgumentDescription,
    KernelDescription,
)
from gridstride.kernels.targets.source.expressions import evaluate_integer, referenced_names
from gridstride.kernels.targets.source.source_unit import SourceUnit

ERROR_PROBLEM = "The simulation found an error."  # Each problem that is an error starts with this.

_GRID_CAPS = ["1/sm", "2/sm", "4/sm", "8/sm", "16/sm", "32/sm", "none"]
_GRAINS = ["1", "2", "4", "8"]


@dataclass(frozen=True)
class InferredDescription:
    """A description's keys, which are not validated yet, and what is known to be wrong with it.

    `files` has the content of each .npy file that it names. `origin` is where its launch came from.
    `has_assumed_sizes` says that gridstride chose the sizes, so that advice on the launch would not
    be about the user's own. `first_result` is the simulated launch that the description came from.
    """

    keys: Mapping[str, Any]
    origin: Origin
    files: Mapping[str, bytes] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    has_assumed_sizes: bool = False
    first_result: LaunchResult | None = None

    @property
    def errors(self) -> list[str]:
        """The problems that are errors in the simulated launch."""
        return [problem for problem in self.problems if problem.startswith(ERROR_PROBLEM)]

    @property
    def warnings(self) -> list[str]:
        """The other problems, which simulating the description would not report again."""
        return [problem for problem in self.problems if not problem.startswith(ERROR_PROBLEM)]

    @property
    def has_output(self) -> bool:
        return any(array.is_compared for array in (*self.keys["arguments"], *self.keys["globals"]))

    def validate(self) -> KernelDescription:
        """Return the description. Raises InputError if it is invalid, as one with no output is."""
        if not self.has_output:
            raise InputError(
                f"The kernel `{self.keys['kernel']}` writes to no array, so there is no output to "
                "check. Make the kernel store its result in an array, or choose another kernel."
            )
        return load_array_files(validate_description(self.keys), self.files.get)


@dataclass(frozen=True)
class KernelToDescribe:
    """A kernel that has been compiled.

    `source` has no kernel selected. `name` may refer to `constants` and to the `block` knob.
    With `may_rename`, a template argument that is the block size may be replaced by that knob.
    """

    source: SourceUnit
    name: str
    constants: Knobs
    built: BuildResult
    gpu: GpuSpec
    may_rename: bool = True

    @property
    def specialized(self) -> SourceUnit:
        return self.source.specialize(self.name, self.constants, LAUNCH_KNOBS)


def write_description(
    kernel: KernelToDescribe,
    runner: TrialRunner,
    observed: ObservedLaunch,
    evidence: Evidence,
    name_file: Callable[[str], str],
) -> InferredDescription:
    """Write the evidence as a description's keys."""
    sketch = _with_constants(evidence.sketch, kernel.constants)
    values = {name: value for name, value in sketch.values.items() if name in evidence.sizes}

    def expression(text: str) -> str:
        """Replace the values that are not sizes by their numbers."""
        fixed = {name: value for name, value in sketch.values.items() if name not in values}
        if referenced_names(text) <= fixed.keys():
            return str(evaluate_integer(text, fixed))
        text = re.sub(r"[A-Za-z_]\w*", lambda name: str(fixed.get(name[0], name[0])), text)
        return re.sub(
            r"\b\d+( \* \d+)+", lambda product: str(evaluate_integer(product[0], {})), text
        )

    files = {}
    arguments: list[ArgumentDescription] = []
    variables: list[ArgumentDescription] = []
    for item in runner.inputs:
        keys: dict[str, Any] = {"name": item.name, "dtype": item.type.name}
        if item.is_array:
            keys["length"] = expression(evidence.lengths[item.name].text)
            keys |= _array_keys(item, runner.contents[item.name], evidence)
            if keys.get("initial") == "file":
                keys["initial"] = name_file(item.name)
                files[keys["initial"]] = _npy_bytes(item)
        elif item.name in sketch.scalars:
            keys["value"] = expression(sketch.scalars[item.name])
        else:
            keys["value"] = format_number(shortest_value(sketch.base.scalars[item.name], item))
        if not item.is_variable:
            arguments.append(ArgumentDescription(**keys))
        elif keys["role"] in ("out", "both") or not item.has_source_values:
            variables.append(ArgumentDescription(**keys))
        else:
            files.pop(keys.get("initial", ""), None)

    axes = list(sketch.axes)
    sweep = {"grid_cap": _GRID_CAPS} if evidence.has_loop else {}
    start = {}
    if any(re.search(r"\bblock\b", text) for text in sketch.block):
        sweep["block"] = list(map(str, evidence.block_sizes))
        if sketch.base.block_threads != LAUNCH_KNOBS["block"]:
            start["block"] = str(sketch.base.block_threads)
    if evidence.has_loop and "block" in sweep and axes[0].step == "block":
        axes[0] = replace(axes[0], step="block * grain")
        sweep["grain"] = _GRAINS
    # A template's argument stays the `block` knob only if the block follows that knob too.
    name = re.sub(r"(?<=[<, ])block\b", str(LAUNCH_KNOBS["block"]), kernel.name)
    if sketch.kernel:
        name = sketch.kernel if name == kernel.name else kernel.name
    fixed_inputs = [
        array.name
        for array in (*arguments, *variables)
        if array.type.c_float and (array.files or array.initial == "index")
    ]
    description_keys = {
        "kernel": name,
        "code": kernel.source.code,
        "headers": dict(kernel.source.headers),
        "include": kernel.source.folders,
        "options": kernel.source.options,
        "constants": kernel.constants,
        "grid": without_trailing_ones([expression(axis.text) for axis in axes]),
        "block": without_trailing_ones(sketch.block),
        "shared": sketch.shared,
        "values": {name: _format_size(value) for name, value in values.items()},
        "start": start,
        "sweep": sweep or {"grid_cap": ["none"]},
        "fixed_inputs": fixed_inputs,
        "arguments": arguments,
        "globals": variables,
    }
    return InferredDescription(
        description_keys, observed.origin, files, has_assumed_sizes=observed.has_assumed_sizes
    )


def _with_constants(sketch: Sketch, constants: Knobs) -> Sketch:
    """Replace each fixed dimension of the block with a constant that has the same value."""
    if not all(map(str.isdigit, sketch.block)):
        return sketch
    block = list(sketch.block)
    axes = list(sketch.axes)
    for axis, side in enumerate(sketch.block):
        names = [name for name, value in constants.items() if side != "1" and str(value) == side]
        if names:
            block[axis] = max(names, key=lambda name: name.lower().endswith("xyz"[axis]))
        if names and axes[axis].step == side:
            axes[axis] = replace(axes[axis], step=block[axis])
    return replace(sketch, block=tuple(block), axes=tuple(axes))


def _array_keys(array: KernelInput, contents: Contents, evidence: Evidence) -> dict[str, Any]:
    role = evidence.roles[array.name]
    keys: dict[str, Any] = {"role": role, "offset": str(array.offset)}
    is_unused = role == "scratch" and array.name not in evidence.accessed
    if role != "out" and not is_unused:
        keys["initial"] = contents.text
    if folding := evidence.foldings.get(array.name):
        keys |= {"fold": folding.fold, "to": str(folding.width)}
        if folding.is_per_block:
            keys["length"] = "blocks" if folding.width == 1 else f"{folding.width} * blocks"
    return keys


def _format_size(value: int) -> str:
    is_large_power = value > 2**14 and value.bit_count() == 1
    return f"2^{value.bit_length() - 1}" if is_large_power else str(value)


def _npy_bytes(array: KernelInput) -> bytes:
    values = values_of(array)
    stream = io.BytesIO()
    np.save(stream, values.astype(np.float32) if array.type.name == "bfloat16" else values)
    return stream.getvalue()
