"""Exports a built-in op's plan as a standalone CuPy script that checks its output against NumPy."""

import re
import textwrap
from collections.abc import Iterator
from itertools import groupby
from string import Template
from typing import Any, cast

import numpy as np

from gridstride.explore.report.codegen.snippet import blocks_per_sm
from gridstride.explore.report.plan_text import format_kernel_and_knobs
from gridstride.explore.runs.records.recommendation import Recommendation
from gridstride.explore.workloads.kernel_declarations import find_kernel_declaration
from gridstride.kernels.planning.arguments import Addresses, Argument, UploadedArgument
from gridstride.kernels.planning.call import OpCall
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.sources import inline_headers

# Kernel arguments are built with these placeholder addresses, which no real value resembles.
# `_number_code` then replaces each with the script's variable for that address.
_OUTPUT_ADDRESS = 0xA11C_E5ED_0000_0000
_FIRST_INPUT_ADDRESS = _OUTPUT_ADDRESS + 1

_SCRIPT_TEMPLATE = Template('''\
"""$heading

The sizes and tables among the arguments are valid only for these shapes, block size and grain.
The grid cap can be changed freely.
"""

import math
import sys

import cupy
import numpy as np
$imports
SHAPES = $shapes
DTYPE = np.dtype($dtype)
# The tensors start this many bytes past a 256-byte boundary.
INPUT_OFFSET = $input_offset
OUTPUT_OFFSET = $output_offset
BLOCKS_PER_SM = $cap  # This caps grid.x.
TOLERANCE = $tolerance  # 0 means that the output must match bit for bit.
ENTRY = "$entry"


def reference(inputs):
$reference
    return expected


def launches(input_ptrs, output_ptr):
    """Yield each launch's uncapped grid, block, shared memory bytes and arguments."""
$launches


def struct(*parts):
    """Pack (type, values) pairs into one struct argument."""
    packed = b"".join(np.array(values, kind).tobytes() for kind, values in parts)
    return np.frombuffer(packed, [("bytes", "u1", len(packed))])


def on_gpu(array, offset=0):
    buffer = cupy.empty(offset + array.nbytes, np.uint8)[offset:]
    buffer.set(np.frombuffer(array.tobytes(), np.uint8))
    return buffer


def main():
    random = np.random.default_rng(0)
    low, high = $value_range
    inputs = [random.uniform(low, high, shape).astype(DTYPE) for shape in SHAPES]
    expected = np.frombuffer(reference(inputs).tobytes(), np.uint8)
    tensors = [on_gpu(array, INPUT_OFFSET) for array in inputs]
    # Every bit starts inverted, so that an element that is never written fails the check.
    out = on_gpu(~expected, OUTPUT_OFFSET)

    module = cupy.RawModule(code=SOURCE, options=("-std=c++17",), name_expressions=[ENTRY])
    kernel = module.get_function(ENTRY)
    sms = cupy.cuda.Device().attributes["MultiProcessorCount"]
    cap = max(round(BLOCKS_PER_SM * sms), 1) if BLOCKS_PER_SM else math.inf
    input_ptrs = [tensor.data.ptr for tensor in tensors]
    for (x, y, z), block, shared_bytes, arguments in launches(input_ptrs, out.data.ptr):
        kernel((min(x, cap), y, z), block, arguments, shared_mem=shared_bytes)

    actual = out.get()
    if TOLERANCE:
        error = actual.view(DTYPE).astype(float) - expected.view(DTYPE).astype(float)
        is_correct = (np.abs(error) <= TOLERANCE).all()
    else:
        is_correct = np.array_equal(actual, expected)
    print("The output matches NumPy's." if is_correct else "The output is WRONG.")
    return 0 if is_correct else 1


SOURCE = r"""
$source
"""

if __name__ == "__main__":
    sys.exit(main())
''')


def cupy_script(best: Recommendation) -> str:
    """Generate a script that launches the recommended plan and checks its output."""
    plan = best.plan
    call = cast(OpCall[Any], plan.call)
    provenance = best.sweep.provenance
    is_bfloat16 = call.dtype.name == "bfloat16"
    return _SCRIPT_TEMPLATE.substitute(
        heading=textwrap.fill(
            _safe_in_docstring(
                f"Tuned from latencies {provenance}: {format_kernel_and_knobs(plan)}."
            ),
            96,
        ),
        imports=("from ml_dtypes import bfloat16\n" if is_bfloat16 else ""),
        shapes=_wrap_code(_list_code(list(map(str, call.input_shapes))), 4),
        dtype="bfloat16" if is_bfloat16 else f'"{call.dtype.name}"',
        input_offset=call.input_offset,
        output_offset=call.output_offset,
        cap=blocks_per_sm(plan.knobs, plan.gpu),
        tolerance=call.tolerance,
        entry=plan.entry,
        reference=textwrap.indent(call.reference_code(), " " * 4),
        launches="\n".join(_launch_code(plan, launch) for launch in plan.launches),
        value_range="-1, 1" if call.dtype.c_float else "0, 256",
        source=inline_headers(plan.kernel.source),
    )


def _safe_in_docstring(text: str) -> str:
    """Remove quotes and backslashes, so an imported device name cannot end a docstring."""
    return re.sub(r'["\\]', "", text)


def _launch_code(plan: Plan, launch: Launch) -> str:
    """Write the `yield` statement for one launch, with a comment that names each argument."""
    inputs = np.arange(len(plan.call.input_shapes), dtype=np.uint64) + np.uint64(
        _FIRST_INPUT_ADDRESS
    )
    addresses = Addresses(inputs, np.uint64(_OUTPUT_ADDRESS))
    arguments = map(_argument_code, plan.kernel.arguments(plan.call, plan, launch, addresses))
    grid = (launch.uncapped_x, *launch.grid[1:])
    kernel = find_kernel_declaration(plan.kernel.source.read_text("utf-8"), plan.entry)
    lines = (
        f"        # {name}\n        {_wrap_code(code, 12)},"
        for name, code in zip(kernel.parameter_names, arguments, strict=True)
    )
    return "\n".join(
        [f"    yield {grid}, {launch.block}, {launch.shared_bytes}, (", *lines, "    )"]
    )


def _argument_code(argument: Argument) -> str:
    """Write an expression for a kernel argument: a device table, a scalar or a struct."""
    if isinstance(argument, UploadedArgument):
        return f"on_gpu({_argument_code(argument.array.view(np.uint64))})"
    if isinstance(argument, np.generic):
        return f"np.{argument.dtype.name}({_number_code(argument.item())})"
    parts = (
        f'("{field.dtype.str[1:]}", {_list_code(list(map(_number_code, field.tolist())))})'
        for field in _fields(argument)
    )
    return f"struct({', '.join(parts)})"


def _fields(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a struct's fields in order as flat arrays, with trailing padding as zero bytes."""
    if not array.dtype.names:
        yield array.ravel()
        return
    field_bytes = 0
    for name in array.dtype.names:
        field_bytes += array[name].nbytes
        yield from _fields(array[name])
    if padding := array.nbytes - field_bytes:
        yield np.zeros(padding, np.uint8)


def _number_code(value: float) -> str:
    """Write a number, or the script's pointer variable if it is a placeholder address."""
    if isinstance(value, int) and value >> 32 == _OUTPUT_ADDRESS >> 32:
        return (
            "output_ptr"
            if value == _OUTPUT_ADDRESS
            else f"input_ptrs[{value - _FIRST_INPUT_ADDRESS}]"
        )
    return repr(value)


def _list_code(items: list[str]) -> str:
    """Write a Python list literal, shortening a long run of one item to `*[item] * count`."""
    parts = []
    for item, repeats in groupby(items):
        count = len(list(repeats))
        parts.append(f"*[{item}] * {count}" if count > 3 else ", ".join([item] * count))
    return f"[{', '.join(parts)}]"


def _wrap_code(code: str, indent: int) -> str:
    return textwrap.fill(
        code, 88, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )
