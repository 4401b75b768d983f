"""Letting `gridstride.tune` take a list of configurations, or something already autotuned."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gridstride.explore.api.autotuning.autotuned import (
    AutotunedFunction,
    AutotunedKernel,
    Heuristics,
    Keywords,
    heuristics_of,
)
from gridstride.explore.api.autotuning.options import (
    AutotuneOptions,
    Config,
    as_config_list,
    keywords_of,
)
from gridstride.explore.api.autotuning.tunable_call import TunableCall
from gridstride.explore.api.knobs import ListedKnobs, UserKnobs
from gridstride.explore.api.session import validate_call

GivenKnobs = Mapping[str, Iterable[Any]] | Iterable[Config] | None


def function_and_knobs(
    function: Callable[..., Any],
    args: Sequence[Any] | Callable[[int], Sequence[Any]],
    knobs: GivenKnobs,
    where: Callable[..., Any] | None,
) -> tuple[Callable[..., Any], UserKnobs]:
    """Return the function that the tuner calls, and its knobs.

    An autotuner around the function is bypassed. Its configurations are used if no knobs are given.
    """
    validate_call(function, () if callable(args) else args)
    unwrapped = _unwrap(function)
    is_listed = isinstance(knobs, list | tuple) and bool(knobs)
    if not (is_listed or unwrapped.configs):
        return function, UserKnobs(knobs, where)  # type: ignore[arg-type]

    options = unwrapped.options
    configs = unwrapped.configs
    if knobs is not None:
        configs = as_config_list(knobs) if is_listed else [{}]
    if knobs is not None or callable(args):  # Pruning is for one call's declared configurations.
        options = replace(options, early_config_prune=None, perf_model=None)
    kind = AutotunedKernel if unwrapped.launch else AutotunedFunction
    autotuned = kind(unwrapped.function, configs, options)
    values = () if callable(args) else tuple(args)
    call = TunableCall(autotuned, values, unwrapped.launch, unwrapped.outer_heuristics)
    if knobs is not None and not is_listed:
        return call.function(), UserKnobs(knobs, where)  # type: ignore[arg-type]
    return call.function(), ListedKnobs(list(map(keywords_of, call.candidates)), where)


class Unwrapped(NamedTuple):
    """A function or a kernel without its autotuner, and what that autotuner was given."""

    function: Any
    configs: list[Config]
    options: AutotuneOptions
    launch: Keywords  # For a Triton kernel, this holds the grid.
    outer_heuristics: Heuristics = ()  # These were applied outside the autotuner.


def _unwrap(function: Any) -> Unwrapped:
    if isinstance(function, AutotunedFunction):
        return Unwrapped(function.fn, function.configs, function.options, {})
    # `kernel[grid]` is a lambda whose closure holds the kernel and the grid.
    closure = inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}
    if closure.keys() != {"self", "grid"} or not hasattr(closure["self"], "arg_names"):
        return Unwrapped(function, [], AutotuneOptions(), {})
    launch = {"grid": closure["grid"], "warmup": False}
    return without_autotuner(closure["self"])._replace(launch=launch)


def without_autotuner(kernel: Any) -> Unwrapped:
    """Remove the autotuner from among a Triton kernel's decorators, and keep the others."""
    if isinstance(kernel, AutotunedKernel):
        return Unwrapped(kernel.fn, kernel.configs, kernel.options, {})
    if hasattr(kernel, "configs"):
        return Unwrapped(kernel.fn, kernel.configs, _options_of_triton(kernel), {})
    if inspect.isfunction(kernel.fn):
        return Unwrapped(kernel, [], AutotuneOptions(), {})
    inner = without_autotuner(kernel.fn)
    wrapper = copy.copy(kernel)
    wrapper.fn = inner.function
    rules = heuristics_of([kernel]) if inner.configs else ()
    return inner._replace(function=wrapper, outer_heuristics=(*rules, *inner.outer_heuristics))


def _options_of_triton(autotuner: Any) -> AutotuneOptions:
    return AutotuneOptions(
        early_config_prune=autotuner.early_config_prune,
        perf_model=autotuner.perf_model,
        top_k=autotuner.configs_top_k,
        reset_to_zero=autotuner.reset_to_zero,
        pre_hook=autotuner.pre_hook if autotuner.user_defined_pre_hook else None,
        post_hook=autotuner.post_hook if autotuner.user_defined_post_hook else None,
    )
