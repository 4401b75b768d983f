"""An operator's recorded inputs: their shapes, and the same call as a workload or as Python."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gridstride.explore.audit.profile import Caller
from gridstride.explore.reading.operator_inputs import recorded_inputs
from gridstride.explore.workloads.profiler_trace import cat_workload
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.call import Shape
from gridstride.kernels.planning.dtypes import ALL_DTYPES, DTYPES
from gridstride.kernels.workload import Workload

_DTYPES = {"float": "float32", "double": "float64", "c10::Half": "float16", "bool": "bool"}
_DTYPES |= {"c10::BFloat16": "bfloat16", "int": "int32", "long int": "int64", "long": "int64"}
_DTYPES |= {"unsigned char": "uint8", "signed char": "int8", "short int": "int16"}
_OF_SIZE = {"1": "uint8", "2": "float16", "4": "float32", "8": "float64"}
_LITERAL = re.compile(r"(?:[-+\d.e\[\], ]|True|False){1,400}", re.ASCII)
# Operators whose last argument goes only by its name.
_KEYWORDS = dict.fromkeys(("add", "sub", "rsub", "index_add", "_foreach_add"), "alpha")
_KEYWORDS |= dict.fromkeys(("addcmul", "addcdiv"), "value")

_WITH_OUT = ("abs", "sum", "mean", "prod", "argmax", "argmin", "amax", "amin")


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    strides: Shape
    dtype: str

    @property
    def bytes(self) -> int:
        """An axis that is broadcast is read once."""
        steps = self.strides or (1,) * len(self.shape)
        lengths = (length for length, step in zip(self.shape, steps, strict=False) if step)
        return math.prod(lengths) * ALL_DTYPES[self.dtype].size

    def __repr__(self) -> str:
        if not self.shape and self.dtype in ("float64", "int64"):  # how a number is recorded
            return "1.0" if self.dtype == "float64" else "1"
        fill = "normal_" if ALL_DTYPES[self.dtype].c_float else "zero_"
        make = (
            f"empty_strided({self.shape}, {self.strides}" if self.strides else f"empty({self.shape}"
        )
        fill = "zero_" if 0 in self.strides else fill
        return f'torch.{make}, dtype=torch.{self.dtype}, device="cuda").{fill}()'


@lru_cache(maxsize=4096)
def arguments_of(inputs: str, kernel: str = "") -> tuple[Any, ...]:
    """Tensors, lists of them and plain values, with `...` for what was not recorded."""
    given = recorded_inputs(inputs)
    # A list has no dtype in a trace, but cat's kernel has its size in its name.
    size = re.search(r"OpaqueType<([1248])", kernel)

    def argument(number: int, shape: Shape | list[Shape], kind: str | None) -> Any:
        strides = next(iter(given.strides[number:]), ()) or ()
        if isinstance(shape := shape or (), list):
            steps = strides if isinstance(strides, list) else [()] * len(shape)
            dtype = _OF_SIZE[size[1] if size else "4"]
            return [Tensor(*each, dtype) for each in zip(shape, steps, strict=False)]
        if kind and kind in _DTYPES and isinstance(strides, tuple):
            return Tensor(shape, strides, _DTYPES[kind])
        return _literal("".join(given.values[number:][:1])) if kind else None

    pairs = enumerate(zip(given.shapes, given.kinds, strict=False))
    return tuple(argument(number, *each) for number, each in pairs)


def _literal(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if _LITERAL.fullmatch(text):
            value = json.loads(re.sub(r"\.(?!\d)", ".0", text.lower()))
            return ... if "inf" in repr(value) else value
    return ...


def tensors_of(caller: Caller, kernel: str = "") -> list[Tensor]:
    arguments = arguments_of(caller.inputs, kernel)
    flat = (x for each in arguments for x in (each if isinstance(each, list) else [each]))
    return [each for each in flat if isinstance(each, Tensor) and each.shape]


def workload_of(caller: Caller, kernel: str) -> Workload | None:
    """If it is one of our ops."""
    with suppress(InputError, ValueError, TypeError):
        if workload := _as_ours(caller, kernel):
            return workload if workload.calls[0].elements else None
    return None


def _as_ours(caller: Caller, kernel: str) -> Workload | None:
    name, (first, *rest) = (
        caller.operator.removeprefix("aten::"),
        arguments_of(caller.inputs, kernel),
    )
    if name == "cat" and isinstance(first, list) and first and isinstance(first[0], Tensor):
        return cat_workload(recorded_inputs(caller.inputs), first[0].dtype)
    if not isinstance(first, Tensor) or first.dtype not in DTYPES:
        return None
    shape, settings = first.shape, dict[str, Any]()
    match name, rest:
        case "fill_" | "zero_", _:
            op = "fill"
        case "replication_pad1d" | "replication_pad2d" | "replication_pad3d", [list(pad)]:
            op, settings = "pad", {"pad": tuple(pad)}
        case "upsample_bilinear2d", [list(size), bool(corners), *_]:
            op, settings = "upsample", {"out_size": tuple(size), "align_corners": corners}
        case "repeat", [list(times)] if sum(each != 1 for each in times) == 1:
            shape = (1,) * (len(times) - len(shape)) + shape
            op, settings = "tile", {"tiles": max(times), "dim": times.index(max(times))}
        case _:
            return None
    return Workload(op, (shape,), first.dtype, settings=settings)


def regrid_lines(caller: Caller, kernel: str) -> str:
    """Nothing of the file's text gets into them but a checked name, and numbers."""
    name = re.fullmatch(r"aten::([a-z_][a-z0-9_]{0,80})", caller.operator)
    arguments = list(arguments_of(caller.inputs, kernel))
    if not (name and arguments):
        return (
            "import gridstride\n\n# With the call that launches it:\nprint(gridstride.regrid(fn, "
            "*args))\n"
        )
    keyword, named = _KEYWORDS.get(name[1].removesuffix("_")), ""
    if keyword and isinstance(arguments[-1], int | float) and arguments[2:]:
        named = f", {keyword}={arguments.pop()!r}"
    if name[1] in _WITH_OUT and arguments[1:] and isinstance(arguments[-1], Tensor):
        arguments.pop()
    while arguments and arguments[-1] is None:
        arguments.pop()
    lines = (f"    {'...,  # not in the profile' if x is ... else f'{x!r},'}\n" for x in arguments)
    return (
        f"import gridstride\nimport torch\n\nargs = (\n{''.join(lines)})\n"
        f"print(gridstride.regrid(lambda *args: torch.ops.aten.{name[1]}(*args{named}), *args))\n"
    )
