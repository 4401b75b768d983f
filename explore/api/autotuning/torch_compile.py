"""Launching an autotuned Triton kernel from code that `torch.compile` has compiled.

The launch becomes one custom operator in the graph. When the graph runs, that operator makes an
ordinary call, so it is tuned and checked on real tensors, and each size gets its own pick.

Dynamo traces `trace_launch` and the helpers that it calls. The graph cannot hold the user's grid
function, so the grid is evaluated there for every configuration.
"""

import json
import sys
from functools import lru_cache
from typing import Any

import msgspec
import torch
from torch._higher_order_ops.triton_kernel_wrap import get_mutated_tensors, kernel_side_table
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._python_dispatch import _disable_current_modes

from gridstride.explore.api.autotuning.autotuned import (
    KERNELS,
    Arguments,
    Autotuned,
    AutotunedKernel,
    Keywords,
    heuristic_values,
)
from gridstride.explore.api.autotuning.options import Config, keywords_of, pre_hook_of

_GRID_AXES = 3
_SYMBOLIC_TYPES = (torch.SymInt, torch.SymFloat, torch.SymBool)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def launch_outside_graph(autotuned: Autotuned, args: Arguments, kwargs: Keywords) -> Any:
    """Make a call in eager mode, which breaks the graph."""
    return autotuned.launch(args, kwargs)


def trace_launch(kernel: AutotunedKernel, args: Arguments, kwargs: Keywords) -> Any:
    """Add a launch to the graph, or break the graph if the operator cannot take its arguments."""
    positional = dict(zip(kernel.arg_names, args, strict=False))
    named = {**positional, **kwargs}
    grid = named.pop("grid")
    named.pop("warmup")
    triton_dtype = sys.modules["triton"].language.dtype
    dtypes = {name: item.name for name, item in named.items() if isinstance(item, triton_dtype)}
    plain = {name: value for name, value in named.items() if name not in dtypes}
    plain_types = (torch.Tensor, int, float, str, type(None), *_SYMBOLIC_TYPES)
    # A hook may write to any tensor, and the operator must declare those that it writes.
    hooks = [kernel.options.pre_hook, *[pre_hook_of(config) for config in kernel.configs]]
    has_hooks = any(hook is not None for hook in hooks)
    if has_hooks or not all(isinstance(value, plain_types) for value in plain.values()):
        return launch_outside_graph(kernel, args, kwargs)

    grids = {}
    for config in [*kernel.configs, *kernel.options.prune(kernel.configs, positional, kwargs)]:
        meta = _launch_arguments(kernel, named, config)
        axes = grid(meta) if callable(grid) else grid
        grids[_config_text(kernel, meta)] = [*axes, 1, 1][:_GRID_AXES]
    _add_to_graph(guard_scalar(kernel.number), len(args), plain, dtypes, grids)
    return None


def _launch_arguments(kernel: AutotunedKernel, named: Keywords, config: Config) -> Keywords:
    """Return all the arguments that the innermost kernel receives with a configuration."""
    meta = {**kernel.defaults, **named, **keywords_of(config)}
    return {**meta, **heuristic_values(kernel.heuristics, meta)}


def _config_text(kernel: AutotunedKernel, meta: Keywords) -> str:
    """Identify the configuration behind the arguments that a grid function is given."""
    tuned = {name for config in kernel.configs for name in keywords_of(config)}
    values = [meta[name] for name in kernel.arg_names if name in tuned]
    # With `dynamic=True`, Dynamo makes even these numbers symbolic, and `guard_scalar` undoes that.
    values = [guard_scalar(item) if isinstance(item, int | float) else item for item in values]
    return " ".join([str(value) for value in values])


class _Plan(msgspec.Struct):
    """The parts of a launch that are constant in the graph. The operator gets them as JSON."""

    kernel_number: int
    positional_count: int
    constants: dict[str, Any]
    dtypes: dict[str, str]
    # These name the items of the operator's lists.
    written: list[str]
    read: list[str]
    integers: list[str]
    configs: list[str]

    def constant_arguments(self) -> Keywords:
        triton_dtype = sys.modules["triton"].language.dtype
        return self.constants | {name: triton_dtype(text) for name, text in self.dtypes.items()}


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _add_to_graph(
    kernel_number: int,
    positional_count: int,
    plain: Keywords,
    dtypes: dict[str, str],
    grids: dict[str, list[Any]],
) -> None:
    """Call the operator. Dynamo does not trace this, so it sees fake tensors and symbolic sizes."""
    kernel = KERNELS[kernel_number]
    tensors = {name: value for name, value in plain.items() if isinstance(value, torch.Tensor)}
    integers = {name: value for name, value in plain.items() if isinstance(value, torch.SymInt)}
    constants = {
        name: _concrete(value)
        for name, value in plain.items()
        if name not in tensors and name not in integers
    }
    plan = _Plan(kernel_number, positional_count, constants, dtypes, [], [], [*integers], [*grids])
    written = _written_tensors(kernel, plan, plain | plan.constant_arguments())
    plan.written = [name for name in tensors if name in written]
    plan.read = [name for name in tensors if name not in written]
    with torch.no_grad():
        torch.ops.gridstride.launch(
            json.dumps(msgspec.structs.asdict(plan)),
            [tensors[name] for name in plan.written],
            [tensors[name] for name in plan.read],
            [*integers.values()],
            [length for grid in grids.values() for length in grid],
        )


def _concrete(value: Any) -> Any:
    """Return a symbolic scalar's present value. The graph is compiled again if that changes."""
    return guard_scalar(value) if isinstance(value, _SYMBOLIC_TYPES) else value


def _written_tensors(kernel: AutotunedKernel, plan: _Plan, named: Keywords) -> set[str]:
    """Name the tensors that any configuration may write."""
    jit_function = kernel.layers[-1]
    positional = {name: named[name] for name in kernel.arg_names[: plan.positional_count]}
    kwargs = {name: value for name, value in named.items() if name not in positional}
    written = set(kernel.options.reset_to_zero)
    for config in kernel.options.prune(kernel.configs, positional, kwargs):
        meta = _launch_arguments(kernel, named, config)
        signature = tuple(
            _concrete(meta[item.name]) if item.is_constexpr else _typical(meta[item.name])
            for item in jit_function.params
        )
        written.update(_written_parameters(jit_function, signature))
    return written


def _typical(value: Any) -> Any:
    """Replace a tensor by its dtype, and a number by one for which Triton makes no special case."""
    if isinstance(value, torch.Tensor):
        return value.dtype
    if type(value) in (int, torch.SymInt):
        return 2
    return 2.0 if isinstance(value, float | torch.SymFloat) else _concrete(value)


@lru_cache(maxsize=1024)
def _written_parameters(jit_function: Any, signature: tuple[Any, ...]) -> list[str]:
    """Ask PyTorch which pointers a kernel's compiled code stores through."""
    with _disable_current_modes():  # The analysis needs real tensors.
        arguments = {
            name: torch.empty(2, dtype=value, device="cpu")
            if isinstance(value, torch.dtype)
            else value
            for name, value in zip(jit_function.arg_names, signature, strict=True)
        }
        kernel_index = kernel_side_table.add_kernel(jit_function)
        constants_index = kernel_side_table.add_constant_args({})
        return list(get_mutated_tensors(kernel_index, constants_index, arguments, {}))


@lru_cache(maxsize=1024)
def _parse_plan(text: str) -> _Plan:
    return _Plan(**json.loads(text))


def _run_operator(
    plan_text: str,
    written: list[torch.Tensor],
    read: list[torch.Tensor],
    integers: list[int],
    grids: list[int],
) -> None:
    plan = _parse_plan(plan_text)
    kernel = KERNELS[plan.kernel_number]
    named = plan.constant_arguments()
    named.update(
        zip(plan.written + plan.read + plan.integers, written + read + integers, strict=True)
    )
    args = tuple(named.pop(name) for name in kernel.arg_names[: plan.positional_count])

    def grid(meta: Keywords) -> tuple[int, ...]:
        start = _GRID_AXES * plan.configs.index(_config_text(kernel, meta))
        return tuple(grids[start : start + _GRID_AXES])

    kernel.launch(args, {**named, "grid": grid, "warmup": False})


_LIBRARY = torch.library.Library("gridstride", "DEF")
_LIBRARY.define(
    "launch(str plan, Tensor(a!)[] written, Tensor[] read, SymInt[] integers, SymInt[] grids)"
    " -> ()",
    tags=[torch.Tag.needs_exact_strides],
)
_LIBRARY.impl("launch", _run_operator, "CompositeExplicitAutograd")
torch.library.register_fake("gridstride::launch", lambda *_: None, lib=_LIBRARY)
