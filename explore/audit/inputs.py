"""Rebuild a PyTorch operator call from the inputs that the profiler recorded for it.

The call can become a list of tensors, a workload for a built-in op, or a Python script that
repeats it under `gridstride.regrid`.
"""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gridstride.explore.audit.profile import LaunchCaller
from gridstride.explore.reading.operator_inputs import RecordedInputs, parse_recorded_inputs
from gridstride.explore.workloads.profiler_trace import cat_workload
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.call import Shape
from gridstride.kernels.planning.dtypes import ALL_DTYPES, DTYPES
from gridstride.kernels.workload import Workload

_DTYPE_BY_CPP_TYPE = {
    "float": "float32",
    "double": "float64",
    "c10::Half": "float16",
    "c10::BFloat16": "bfloat16",
    "bool": "bool",
    "unsigned char": "uint8",
    "signed char": "int8",
    "short int": "int16",
    "int": "int32",
    "long int": "int64",
    "long": "int64",
}
_DTYPE_BY_ELEMENT_SIZE = {"1": "uint8", "2": "float16", "4": "float32", "8": "float64"}
_NUMERIC_LITERAL = re.compile(r"(?:[-+\d.e\[\], ]|True|False){1,400}", re.ASCII)
# The last argument of each of these operators can be passed only by keyword.
_KEYWORD_ONLY_ARGUMENT = {
    **dict.fromkeys(("add", "sub", "rsub", "index_add", "_foreach_add"), "alpha"),
    **dict.fromkeys(("addcmul", "addcdiv"), "value"),
}
# These operators may be recorded with their `out` tensor as the last argument.
_OPERATORS_WITH_OUT = ("abs", "sum", "mean", "prod", "argmax", "argmin", "amax", "amin")

_UNKNOWN_NUMBER = object()

_SCRIPT_TEMPLATE = """import gridstride

# Replace fn and args with the call that launches this kernel.
print(gridstride.regrid(fn, *args))
"""


@dataclass(frozen=True)
class RecordedTensor:
    """A tensor argument as the profiler recorded it. `strides` is empty if it was not recorded."""

    shape: Shape
    strides: Shape
    dtype: str

    @property
    def bytes(self) -> int:
        """The size of the tensor's data. A broadcast axis (stride 0) is counted only once."""
        strides = self.strides or (1,) * len(self.shape)
        lengths = (length for length, stride in zip(self.shape, strides, strict=False) if stride)
        return math.prod(lengths) * ALL_DTYPES[self.dtype].size

    def __repr__(self) -> str:
        """Return a Python expression that creates such a tensor on the GPU."""
        options = f'dtype=torch.{self.dtype}, device="cuda"'
        if self.strides:
            allocation = f"torch.empty_strided({self.shape}, {self.strides}, {options})"
        else:
            allocation = f"torch.empty({self.shape}, {options})"
        can_be_random = ALL_DTYPES[self.dtype].c_float and 0 not in self.strides
        return f"{allocation}.normal_()" if can_be_random else f"{allocation}.zero_()"


@lru_cache(maxsize=4096)
def rebuild_arguments(inputs: str, kernel: str = "") -> tuple[Any, ...]:
    """Return an operator's arguments: tensors, lists of tensors and plain values.

    `inputs` is the JSON that the profiler recorded, and `kernel` is the name of the kernel that
    the operator launched. An argument whose value was not recorded is `...`.
    """
    recorded = parse_recorded_inputs(inputs)
    list_dtype = _cat_dtype(kernel)
    count = min(len(recorded.shapes), len(recorded.types))
    return tuple(_rebuild_argument(recorded, index, list_dtype) for index in range(count))


def _cat_dtype(kernel: str) -> str:
    """Guess the dtype of a list of tensors, which a trace omits, from the name of cat's kernel."""
    if size := re.search(r"OpaqueType<([1248])", kernel):
        return _DTYPE_BY_ELEMENT_SIZE[size[1]]
    cpp_type = re.search(r"CatArrayBatchedCopy\w*<([\w: ]+),", kernel)
    return _DTYPE_BY_CPP_TYPE.get(cpp_type[1], "float32") if cpp_type else "float32"


def _rebuild_argument(recorded: RecordedInputs, index: int, list_dtype: str) -> Any:
    """Return one argument: a tensor, a list of tensors, a plain value, None or `...`."""
    shape = recorded.shapes[index] or ()
    cpp_type = recorded.types[index]
    strides: Shape | list[Shape] = ()
    if index < len(recorded.strides):
        strides = recorded.strides[index] or ()
    if isinstance(shape, list):
        strides_list = strides if isinstance(strides, list) else [()] * len(shape)
        return [
            RecordedTensor(item_shape, item_strides, list_dtype)
            for item_shape, item_strides in zip(shape, strides_list, strict=False)
        ]
    if not cpp_type:
        return None
    if cpp_type in _DTYPE_BY_CPP_TYPE and isinstance(strides, tuple):
        return RecordedTensor(shape, strides, _DTYPE_BY_CPP_TYPE[cpp_type])
    return _parse_literal(recorded.values[index]) if index < len(recorded.values) else ...


def _parse_literal(text: str) -> Any:
    """Parse a finite number, a boolean or a list of them. Return `...` for anything else."""
    with suppress(ValueError, RecursionError):
        if _NUMERIC_LITERAL.fullmatch(text):
            as_json = re.sub(r"\.(?!\d)", ".0", text.lower())  # PyTorch writes 1.0 as "1.".
            value = json.loads(as_json)
            return ... if "inf" in repr(value) else value
    return ...


def input_tensors(caller: LaunchCaller, kernel: str = "") -> list[RecordedTensor]:
    """Return the operator's tensor arguments, including those in lists but excluding scalars."""
    tensors = []
    for argument in rebuild_arguments(caller.inputs, kernel):
        items = argument if isinstance(argument, list) else [argument]
        tensors += [item for item in items if isinstance(item, RecordedTensor) and item.shape]
    return tensors


def workload_for_caller(caller: LaunchCaller, kernel: str) -> Workload | None:
    """Return the call as a workload, or None unless it is a valid, non-empty built-in op."""
    with suppress(InputError, ValueError, TypeError):
        workload = _match_builtin_op(caller, kernel)
        if workload and workload.calls[0].elements:
            return workload
    return None


def _match_builtin_op(caller: LaunchCaller, kernel: str) -> Workload | None:
    """Translate an ATen call to a workload, or return None if no built-in op does the same.

    Malformed recorded inputs raise InputError, ValueError or TypeError.
    """
    operator = caller.operator.removeprefix("aten::")
    first, *rest = rebuild_arguments(caller.inputs, kernel)
    if (
        operator == "cat"
        and isinstance(first, list)
        and first
        and isinstance(first[0], RecordedTensor)
    ):
        return cat_workload(parse_recorded_inputs(caller.inputs), first[0].dtype)
    if not isinstance(first, RecordedTensor) or first.dtype not in DTYPES:
        return None
    shape = first.shape
    settings: dict[str, Any] = {}
    match operator, rest:
        case "fill_" | "zero_", _:
            op = "fill"
        case "replication_pad1d" | "replication_pad2d" | "replication_pad3d", [list(pad)]:
            op = "pad"
            settings = {"pad": tuple(pad)}
        case "upsample_bilinear2d", [list(size), bool(align_corners), *_]:
            op = "upsample"
            settings = {"out_size": tuple(size), "align_corners": align_corners}
        case "repeat", [list(repeats)] if repeats.count(1) == len(repeats) - 1:
            # The tile op repeats along exactly one dimension.
            op = "tile"
            shape = (1,) * (len(repeats) - len(shape)) + shape
            settings = {"tiles": max(repeats), "dim": repeats.index(max(repeats))}
        case _:
            return None
    return Workload(op, (shape,), first.dtype, settings=settings)


def _script_arguments(operator: str, inputs: str, kernel: str) -> list[Any]:
    """Return an operator's arguments, with each Python number as its value or `_UNKNOWN_NUMBER`.

    The profiler records a number that stands for a tensor, as in `x / 1024`, as a 64-bit tensor
    with no dimensions, and usually without its value.
    """
    arguments = list(rebuild_arguments(inputs, kernel))
    values = parse_recorded_inputs(inputs).values
    numbers = [
        index
        for index, argument in enumerate(arguments)
        if isinstance(argument, RecordedTensor)
        and not argument.shape
        and argument.dtype in ("float64", "int64")
    ]
    tensor_count = sum(isinstance(argument, RecordedTensor) for argument in arguments)
    # The first argument is a real tensor if it is written to, or if no other one can be.
    is_first_a_tensor = operator.endswith("_") or len(numbers) == tensor_count
    for index in numbers:
        if index > 0 or not is_first_a_tensor:
            value = _parse_literal(values[index]) if index < len(values) else ...
            arguments[index] = _UNKNOWN_NUMBER if value is ... else value
    return arguments


def regrid_script_for_caller(caller: LaunchCaller, kernel: str) -> str:
    """Return a Python script that repeats the operator call under `gridstride.regrid`.

    If the call was not recorded, the script is a template to fill in. Only numbers and a validated
    operator name are copied from the profile, so a profile cannot inject code into the script.
    """
    name_match = re.fullmatch(r"aten::([a-z_][a-z0-9_]{0,80})", caller.operator)
    if not (name_match and rebuild_arguments(caller.inputs, kernel)):
        return _SCRIPT_TEMPLATE
    operator = name_match[1]
    arguments = _script_arguments(operator, caller.inputs, kernel)
    keyword = _KEYWORD_ONLY_ARGUMENT.get(operator.removesuffix("_"))
    keyword_text = ""
    if keyword and len(arguments) > 2 and isinstance(arguments[-1], int | float):
        keyword_text = f", {keyword}={arguments.pop()!r}"
    is_last_a_tensor = arguments[-1] is _UNKNOWN_NUMBER or isinstance(arguments[-1], RecordedTensor)
    if operator in _OPERATORS_WITH_OUT and len(arguments) > 1 and is_last_a_tensor:
        arguments.pop()
    while arguments and arguments[-1] is None:
        arguments.pop()
    lines = ["import gridstride", "import torch", "", "args = ("]
    for argument in arguments:
        if argument is _UNKNOWN_NUMBER:
            lines.append("    ...,  # The profile does not record this number's value. Fill it in.")
        elif argument is ...:
            lines.append("    ...,  # This argument is not in the profile. Fill it in.")
        else:
            lines.append(f"    {argument!r},")
    call = f"torch.ops.aten.{operator}(*args{keyword_text})"
    lines += [")", f"print(gridstride.regrid(lambda *args: {call}, *args))", ""]
    return "\n".join(lines)
