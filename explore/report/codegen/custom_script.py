"""Exports a user's tuned CUDA kernel as a standalone CuPy script, or as an updated description."""

import inspect
import re
from collections.abc import Sequence
from string import Template

from gridstride.explore.report.codegen.snippet import blocks_per_sm, header_comment
from gridstride.explore.runs.records.recommendation import Recommendation
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.user_programs import C_HEADER_STUBS, UINT_TYPEDEF
from gridstride.kernels.targets.source.arrays import (
    fill_value,
    parse_initial_distribution,
    seed_for_array,
)
from gridstride.kernels.targets.source.description import ArgumentDescription, KernelDescription
from gridstride.kernels.targets.source.packing import group_by_parameter
from gridstride.kernels.targets.source.random_values import generate_values
from gridstride.kernels.targets.source.source_unit import source_for_plan, whole_source
from gridstride.kernels.verify.tolerance import default_rtol, neighbourhood_scale


def tuned_description(best: Recommendation) -> KernelDescription:
    """Return the kernel's description, with the recommended knobs as its starting values."""
    description = best.request.target.require_description()
    knobs = {name: str(value) for name, value in best.knobs.items()}
    constants = {name: knobs.pop(name) for name in description.constants}
    return description.model_copy(update={"start": knobs, "constants": constants})


_SCRIPT_TEMPLATE = Template('''\
"""Launches the tuned configuration and the uncapped baseline, and compares their outputs."""
# $heading

import sys

import cupy
import numpy as np
$imports
SOURCE = $source

BASELINE = $baseline
TUNED = $tuned
TOLERANCES = $tolerances  # The relative tolerance of each output, by argument index.
# Each parameter is an argument's index, or for a struct a list of its members' indices.
PARAMETERS = $parameters
# These arrays start this many elements past an aligned address, by argument index.
MISALIGNMENTS = $misalignments


def arguments():
    return [
$arguments
    ]


$helpers

def struct(members):
    """Pack numbers and the addresses of arrays as a C struct."""
    words = tuple(np.uint64(member.data.ptr) if member.ndim else member for member in members)
    return np.array([words], np.dtype([("", word.dtype) for word in words], align=True))


def to_gpu(array, misalignment):
    padding = np.zeros(misalignment, array.dtype)
    return cupy.asarray(np.concatenate([padding, array]))[misalignment:]


def launch(kernel, defines, edits, grid, blocks_per_sm, block, shared, changed, offsets):
    """Compile and launch one configuration, and return its outputs by argument index.

    `edits` replaces lines of SOURCE, and `changed` replaces arguments. `offsets` says how many
    elements into an array the kernel's pointer is. All three are keyed by index.
    """
    options = ("-std=c++17", *(f"-D{define}" for define in defines))
    code = "\\n".join(edits.get(i, line) for i, line in enumerate(SOURCE.splitlines()))
    module = cupy.RawModule(code=code, options=options, name_expressions=[kernel])
    function = module.get_function(kernel)
    if shared:
        function.max_dynamic_shared_size_bytes = shared
    if blocks_per_sm:
        sms = cupy.cuda.Device().attributes["MultiProcessorCount"]
        grid = (min(grid[0], max(round(blocks_per_sm * sms), 1)), *grid[1:])
    on_host = [changed.get(i, value) for i, value in enumerate(arguments())]
    raw_bits = [value.view(f"u{value.itemsize}") for value in on_host]
    on_gpu = [
        to_gpu(value, MISALIGNMENTS.get(i, 0)) if value.ndim else value
        for i, value in enumerate(raw_bits)
    ]
    passed = [value[offsets[i] :] if i in offsets else value for i, value in enumerate(on_gpu)]
    parameters = tuple(
        struct([passed[i] for i in index]) if isinstance(index, list) else passed[index]
        for index in PARAMETERS
    )
    function(grid, block, parameters, shared_mem=shared)
    return {i: on_gpu[i].get().view(on_host[i].dtype) for i in TOLERANCES}


def is_close(actual, expected, rtol):
    return np.allclose(actual, expected, rtol, $atol, equal_nan=True)


def main():
    expected = launch(**BASELINE)
    actual = launch(**TUNED)
    is_correct = all(
        is_close(actual[i].astype(float), expected[i].astype(float), rtol)
        if expected[i].dtype.kind not in "iub"
        else np.array_equal(actual[i], expected[i])
        for i, rtol in TOLERANCES.items()
    )
    print("The output matches the baseline's." if is_correct else "The output is WRONG.")
    return 0 if is_correct else 1


if __name__ == "__main__":
    sys.exit(main())
''')


def can_export_as_script(description: KernelDescription) -> bool:
    """Tell whether a kernel can be exported as a CuPy script.

    It must be one file of device code that needs no extra build inputs, and its outputs must be
    comparable element by element, without folding. No array may be passed twice.
    """
    if description.headers or description.include or description.options or description.globals:
        return False
    source = "".join(_source_lines_for_cupy(description.code))
    has_host_code = re.search(r"<<<|\bmain\s*\(|#include *<\w+>", source)
    if has_host_code or not whole_source(description).is_cpp:
        return False
    return not any(argument.fold or argument.address_of for argument in description.arguments)


def custom_script(best: Recommendation) -> str:
    """Generate a CuPy script that checks the tuned launch against the uncapped baseline."""
    plan = best.plan
    description = plan.call.settings
    arguments = description.arguments
    baseline = best.request.target.plan(KernelChoice(), plan.device).uncapped
    baseline_arguments = _arguments_code(description, baseline)
    changed_arguments = {
        index: code
        for index, code in enumerate(_arguments_code(description, plan))
        if code != baseline_arguments[index]
    }
    tolerances = {
        index: default_rtol(argument.type) if description.rtol is None else description.rtol
        for index, argument in enumerate(arguments)
        if argument.is_compared
    }
    misalignments = {
        index: misalignment // argument.type.size
        for index, argument in enumerate(arguments)
        if (misalignment := description.misalignments.get(argument.name))
    }
    default_atol = f"rtol * {neighbourhood_scale.__name__}(expected)"
    uses_bfloat16 = any(argument.dtype == "bfloat16" for argument in arguments)
    source_lines = _source_lines_for_cupy(description.code)
    return _SCRIPT_TEMPLATE.substitute(
        heading=header_comment(best, "#"),
        imports="from ml_dtypes import bfloat16\n" if uses_bfloat16 else "",
        source="(\n" + "".join(f"    {line!r}\n" for line in source_lines) + ")",
        baseline=_launch_code(baseline, {}),
        tuned=_launch_code(plan, changed_arguments),
        tolerances=tolerances,
        misalignments=misalignments,
        parameters=_parameter_indices(arguments),
        atol=default_atol if description.atol is None else description.atol,
        helpers=f"{inspect.getsource(generate_values)}\n\n{inspect.getsource(neighbourhood_scale)}",
        arguments="\n".join(
            f"        {code},  # {argument.name}"
            for code, argument in zip(baseline_arguments, arguments, strict=True)
        ),
    )


def _parameter_indices(arguments: Sequence[ArgumentDescription]) -> list[int | list[int]]:
    """Return each parameter's index among the arguments, or for a struct those of its members."""
    indices: list[int | list[int]] = []
    for members in group_by_parameter(arguments):
        positions = [arguments.index(member) for member in members]
        indices.append(positions if members[0].is_member else positions[0])
    return indices


def _source_lines_for_cupy(code: str) -> list[str]:
    """Split source into lines, replacing C standard headers with the stand-ins used in tuning."""

    def replace_header(include: re.Match[str]) -> str:
        return C_HEADER_STUBS[include[1]] if include[1] in C_HEADER_STUBS else include[0]

    return (UINT_TYPEDEF + re.sub(r"#include *<(.+?)>", replace_header, code)).splitlines(
        keepends=True
    )


def _launch_code(plan: Plan, changed_arguments: dict[int, str]) -> str:
    """Write the keyword arguments for the script's `launch` function, as a `dict(...)` call."""
    (launch,) = plan.launches
    program = source_for_plan(plan)
    original_lines = _source_lines_for_cupy(program.code)
    edited_lines = _source_lines_for_cupy(program.text)
    edits = {
        index: edited.rstrip("\n")
        for index, (original, edited) in enumerate(zip(original_lines, edited_lines, strict=True))
        if original != edited
    }
    changed = ", ".join(f"{index}: {code}" for index, code in changed_arguments.items())
    description = plan.call.settings
    names = description.evaluate_names(plan.knobs)
    offsets = {
        index: argument.offset_bytes(names) // argument.type.size
        for index, argument in enumerate(description.arguments)
        if argument.offset != "0"
    }
    fields = {
        "kernel": repr(program.kernel),
        "defines": list(map("=".join, program.defines.items())),
        "edits": edits,
        "grid": (launch.uncapped_x, *launch.grid[1:]),
        "blocks_per_sm": blocks_per_sm(plan.knobs, plan.gpu),
        "block": launch.block,
        "shared": launch.shared_bytes,
        "changed": "{" + changed + "}",
        "offsets": offsets,
    }
    return "dict(\n" + "".join(f"    {name}={value},\n" for name, value in fields.items()) + ")"


def _arguments_code(description: KernelDescription, plan: Plan) -> list[str]:
    """Write a NumPy expression for each kernel argument, with the contents it had in tuning."""
    variables = description.evaluate_names(plan.knobs)

    def expression_for(argument: ArgumentDescription) -> str:
        dtype = "bfloat16" if argument.dtype == "bfloat16" else f"np.{argument.dtype}"
        if argument.value is not None:
            return f"{dtype}({argument.evaluate_scalar(argument.value, variables).item()!r})"
        length = argument.elements(variables)
        if argument.initial.endswith(".npy"):
            return f"np.load({argument.initial!r}).astype({dtype}).ravel()"
        recipe = parse_initial_distribution(argument, description)
        if not recipe:
            return f"np.full({length}, {fill_value(argument, description).item()!r}, {dtype})"
        seed = seed_for_array(argument)
        return (
            f"{generate_values.__name__}({recipe[0]!r}, {recipe[1]}, {length}, np.dtype({dtype}), "
            f"{seed})"
        )

    return list(map(expression_for, description.arguments))
