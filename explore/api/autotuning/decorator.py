"""The `autotune` decorator, whose parameters are a superset of `triton.autotune`'s."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from gridstride.explore.api.autotuning.autotuned import AutotunedFunction, AutotunedKernel
from gridstride.explore.api.autotuning.options import AutotuneOptions, Config, as_config_list
from gridstride.kernels.errors import InputError

_RAW_KERNEL_ATTRIBUTES = (
    "forall",
    "max_threads_per_block",
)  # Numba's and CuPy's kernels have these.


def autotune(
    configs: Iterable[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: object = None,
    rep: object = None,
    use_cuda_graph: object = False,
    do_bench: object = None,
    cache_results: object = False,
    *,
    reference: Callable[..., Any] | None = None,
    outputs: str | Iterable[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    check_inputs: Sequence[Sequence[Any]] | None = None,
    cold: bool = True,
    resume: bool = True,
    time_limit: float | None = None,
    picks: str | PathLike[str] | None = None,
) -> Callable[[Any], Any]:
    """Tune a Triton kernel or any other function on its first call for each key.

    Use it in place of `triton.autotune`. Every configuration's output is checked, and an incorrect
    one is skipped with a warning. The pick is saved on disk, so a new process does not tune again.

    Parameters
    ----------
    configs : list of triton.Config or dict
        The configurations to try. A dict holds keyword arguments for the function. Unless you give
        `reference`, the first configuration's output is taken as correct.
    key : list of str
        The names of the arguments whose values need a pick of their own. An array counts by its
        shape. The dtypes of all the arrays, and their device, are always part of the key.
    prune_configs_by, reset_to_zero, restore_value, pre_hook, post_hook : optional
        As in `triton.autotune`. All arrays are restored after tuning, even without `restore_value`.
    warmup, rep, use_cuda_graph, do_bench, cache_results : optional
        These have no effect, because gridstride uses its own timer and always saves its picks.
    reference : callable, optional
        A function that takes the call's arguments, and returns the correct outputs or writes them.
    outputs, rtol, atol, check_inputs, cold, resume, time_limit : optional
        As in `gridstride.tune`. With `check_inputs=[]`, only the call's own values are checked.
    picks : str or path-like, optional
        A JSON file written by the decorated function's `export` method. A key that is not in the
        file then takes the nearest pick that gives correct output, instead of being tuned.

    Returns
    -------
    callable
        A decorator. Its result is launched or called as before. It also has the attribute
        `best_config`, and the methods `export` and `forget`.

    Raises
    ------
    InputError
        If an argument is invalid. A call raises it if no configuration matches `reference`.

    Examples
    --------
    >>> import gridstride, numpy as np
    >>> @gridstride.autotune(configs=[{"chunk": 16}, {"chunk": 4096}], key=["x"])
    ... def double(x, out, chunk):
    ...     for start in range(0, len(x), chunk):
    ...         out[start : start + chunk] = 2 * x[start : start + chunk]
    >>> x = np.linspace(0, 1, 4096)
    >>> double(x, np.empty_like(x))
    >>> double.best_config
    {'chunk': 4096}
    """
    listed = as_config_list(() if configs is None else configs)
    pruning = prune_configs_by or {}
    checking = {"outputs": outputs, "rtol": rtol, "atol": atol, "check_inputs": check_inputs}
    searching = {"cold": cold, "resume": resume, "time_limit": time_limit}
    options = AutotuneOptions(
        key=_names(key),
        early_config_prune=pruning.get("early_config_prune"),
        perf_model=pruning.get("perf_model"),
        top_k=pruning.get("top_k") or 1.0,
        reset_to_zero=_names(reset_to_zero),
        restore_value=_names(restore_value),
        pre_hook=pre_hook,
        post_hook=post_hook,
        reference=reference,
        checking=_without_none(checking),
        searching=_without_none(searching),
        picks=Path(picks).absolute() if picks else None,
    )

    def decorate(function: Any) -> AutotunedKernel | AutotunedFunction:
        if hasattr(function, "arg_names") and hasattr(function, "run"):
            return AutotunedKernel(function, listed, options)
        is_raw_kernel = any(hasattr(type(function), name) for name in _RAW_KERNEL_ATTRIBUTES)
        if is_raw_kernel or not callable(function):
            raise InputError(
                f"`autotune` cannot pass keyword arguments to a {type(function).__name__}. Write a "
                "function that launches it, such as `def launch(x, out, block)`, and decorate that."
            )
        return AutotunedFunction(function, listed, options)

    return decorate


def _names(names: Iterable[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _without_none(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
