"""Describing one launch of a built-in GPU kernel, as if a user had written the kernel.

The plan packs its arguments as it does for a real launch, but with made-up addresses. The compiler
says how each struct is laid out, and the packed bytes are then read back member by member.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gridstride.explore.workloads.builtin.formulas import LaunchFormulas, launch_formulas
from gridstride.explore.workloads.kernel_declarations import find_kernel_declaration
from gridstride.explore.workloads.kernel_file import validate_description
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.arguments import Addresses, Argument, UploadedArgument
from gridstride.kernels.planning.call import MAX_ALIGNMENT
from gridstride.kernels.planning.dtypes import ALL_DTYPES
from gridstride.kernels.planning.kernel import require_op_kernel
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.targets.source.description import (
    MAX_ARGUMENTS,
    MAX_ARRAY_ELEMENTS,
    KernelDescription,
)
from gridstride.kernels.targets.source.source_unit import SourceUnit

# The made-up address of a tensor is its position among the inputs plus this. The output is last.
_FIRST_ADDRESS = 2**40
# Every member of a built-in kernel's structs has at least 4 bytes.
_MAX_PARAMETER_BYTES = 4 * MAX_ARGUMENTS
_SWEPT_BLOCKS = (64, 128, 256, 512, 1024)
_SWEPT_GRAIN_STEPS = (1, 2, 4)
_SWEPT_CAPS = ("8/sm", "32/sm", "none")


def obstacle_to_describing(plan: Plan) -> str:
    """Return a sentence on why a plan cannot be described, or "" if it can. Nothing is compiled."""
    if not isinstance(plan.device, GpuSpec):
        return (
            "The kernel workbench can open only CUDA kernels. To use the workbench, select a GPU "
            "as the device."
        )
    if not plan.launches:
        return (
            "The output tensor is empty, so no kernel is launched and there is nothing to open in "
            "the workbench."
        )
    if plan.violations:
        return (
            "The workbench cannot open this configuration, because the GPU would refuse its "
            "launch. Choose another configuration."
        )
    if max(plan.call.elements, plan.call.input_sizes.max(initial=0)) > MAX_ARRAY_ELEMENTS:
        return (
            "The workbench cannot open this launch, because the tensors are too large. Use "
            "smaller tensors."
        )
    packed = _packed_arguments(plan, largest_launch(plan))
    by_value = [argument for argument in packed if not isinstance(argument, UploadedArgument)]
    if len(by_value) < len(packed):
        return (
            "The workbench cannot open this launch. The tensors' pointers do not fit in the "
            "kernel's parameters, and the workbench cannot pass pointers through GPU memory. Use "
            "fewer or smaller tensors."
        )
    if sum(argument.nbytes for argument in by_value) > _MAX_PARAMETER_BYTES:
        return (
            "The workbench cannot open this launch, because the list of tensors makes the "
            "kernel's parameters too large. Use fewer tensors."
        )
    return ""


def largest_launch(plan: Plan) -> Launch:
    """Return the launch that writes the most elements."""
    return max(plan.launches, key=lambda launch: launch.work.total * launch.rows_per_work_row)


def partial_launch_note(plan: Plan) -> str:
    """Return a sentence that says which launch is described, or "" if the plan has only one."""
    if len(plan.launches) == 1:
        return ""
    return (
        f"This call makes {len(plan.launches):,} launches. The workbench opens only the largest "
        "launch, which writes just part of the output."
    )


def describe_plan(plan: Plan) -> KernelDescription:
    """Describe a built-in plan's largest launch. Raises InputError if that is not possible."""
    if obstacle := obstacle_to_describing(plan):
        raise InputError(obstacle)
    launch = largest_launch(plan)
    (_, code), *headers = plan.kernel.program(plan).files
    source = SourceUnit(code, plan.entry, headers=tuple(headers))
    arguments = list(_describe_arguments(plan, launch, source))

    scalars = {item["name"]: item["value"] for item in arguments if "value" in item}
    formulas = launch_formulas(plan.kernel, plan, launch, scalars)
    for argument in arguments:
        if argument["name"] in formulas.arguments:
            argument["value"] = formulas.arguments[argument["name"]]
    grid = [formulas.grid_x, *launch.grid[1:]]
    while grid[-1] == 1:
        grid.pop()
    sweep = _values_to_sweep(plan, formulas)
    note = partial_launch_note(plan)
    return validate_description(
        {
            "kernel": plan.entry,
            "code": f"// {note}\n\n{code}" if note else code,
            "headers": dict(headers),
            "grid": grid,
            "block": formulas.block,
            "shared": formulas.shared,
            "alignment": plan.call.alignment,
            "arguments": arguments,
            "values": formulas.values,
            "start": {name: plan.knobs[name] for name in sweep},
            "sweep": sweep,
            "restrictions": (
                [f"grain % {formulas.grain_step} == 0"] if formulas.grain_step > 1 else []
            ),
        }
    )


def _values_to_sweep(plan: Plan, formulas: LaunchFormulas) -> dict[str, Sequence[int | str]]:
    """Return some values for each knob that the described kernel can change."""
    sweep: dict[str, Sequence[int | str]] = {}
    if "grid_cap" in plan.kernel.knobs:
        sweep["grid_cap"] = _SWEPT_CAPS
    if formulas.block == "block":
        sweep["block"] = _SWEPT_BLOCKS
    if formulas.grain_step:
        sweep["grain"] = [steps * formulas.grain_step for steps in _SWEPT_GRAIN_STEPS]
    return sweep


def _packed_arguments(plan: Plan, launch: Launch) -> Sequence[Argument]:
    inputs = len(plan.call.input_shapes)
    addresses = _FIRST_ADDRESS + np.arange(inputs + 1, dtype=np.uint64)
    return plan.kernel.arguments(plan.call, plan, launch, Addresses(addresses[:-1], addresses[-1]))


def _describe_arguments(plan: Plan, launch: Launch, source: SourceUnit) -> Iterator[dict[str, Any]]:
    """Yield the keys of an argument for each number and pointer that the kernel is passed."""
    # This imports the simulator, which is slow, and Explore needs it only once a kernel is opened.
    from gridstride.kernels.targets.source.layouts import find_layouts

    names = find_kernel_declaration(source.code, source.kernel).parameter_names
    layouts = find_layouts(source, (), plan.gpu)
    array_names: dict[int, str] = {}  # These are keyed by address.
    for parameter, layout, packed in zip(
        names, layouts, _packed_arguments(plan, launch), strict=True
    ):
        content = np.asarray(packed).tobytes()
        for member in layout.members:
            name = parameter + member.path
            dtype = "uint64" if member.type.is_pointer else member.type.dtype or ""
            value = np.frombuffer(content, ALL_DTYPES[dtype].numpy, 1, member.offset).item()
            if not member.type.is_pointer or not value:
                yield {"name": name, "dtype": dtype, "value": repr(value)}
            elif value in array_names:
                yield {"name": name, "dtype": dtype, "value": f"&{array_names[value]}"}
            else:
                array_names[value] = name
                yield {"name": name, **_describe_tensor(plan, value - _FIRST_ADDRESS)}


def _describe_tensor(plan: Plan, position: int) -> dict[str, Any]:
    """Return the keys for the input at this position, or for the output, which follows them."""
    call = plan.call
    # A kernel that only copies elements treats them as unsigned integers.
    uses_floats = require_op_kernel(plan.kernel).uses_floats
    dtype = call.dtype.name if uses_floats else call.dtype.word.name
    if position < len(call.input_shapes):
        length = int(call.input_sizes[position])
        if not length:  # An array cannot be empty, and the kernel never uses this pointer.
            return {"dtype": "uint64", "value": "0"}
        return {"dtype": dtype, "role": "in", "length": length}
    output = {"dtype": dtype, "role": "out", "length": call.elements}
    if len(plan.launches) > 1:
        output |= {"role": "both", "initial": "zeros"}
    if call.input_shapes:  # The workload's alignment then applies only to the inputs.
        output["alignment"] = MAX_ALIGNMENT
    return output
