"""`gridstride.tune` and `gridstride.measure`, which time a Python function in the user's process.

Both restore the user's arrays afterwards. `tune` also keeps a checkpoint file, so that the same
call can resume after an interruption and skip a configuration that crashed the process.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import index
from typing import Any, overload

from gridstride.explore.api.autotuning.unwrapping import GivenKnobs, function_and_knobs
from gridstride.explore.api.results import Dispatched, Latency, Tuned, latency_from_timing
from gridstride.explore.api.session import (
    progress_line,
    releasing_gpu_memory,
    validate_call,
)
from gridstride.explore.api.tuner import (
    CheckInputs,
    FunctionTuner,
    require_function,
    restoring_arrays,
)
from gridstride.explore.execution.worker.lock import DeviceLock
from gridstride.explore.request.request import DEFAULT_TIME_LIMIT
from gridstride.explore.runs.file import clean_run_name
from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.sampling import (
    SamplingOptions,
    sample_latencies,
)
from gridstride.kernels.targets.function.arguments import snapshot_arguments
from gridstride.kernels.targets.function.fingerprint import name_of
from gridstride.kernels.verify.launch import BoundCall, launch_once


@overload
def tune(
    fn: Callable[..., Any], args: Sequence[Any], knobs: GivenKnobs = None, **options: Any
) -> Tuned: ...


@overload
def tune(
    fn: Callable[..., Any],
    args: Callable[[int], Sequence[Any]],
    knobs: GivenKnobs = None,
    *,
    sizes: Iterable[int],
    **options: Any,
) -> Dispatched: ...


@releasing_gpu_memory()  # type: ignore[misc]
def tune(
    fn: Callable[..., Any],
    args: Sequence[Any] | Callable[[int], Sequence[Any]],
    knobs: GivenKnobs = None,
    *,
    reference: Callable[..., Any] | None = None,
    where: Callable[..., Any] | None = None,
    outputs: str | Iterable[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    check_inputs: CheckInputs | Callable[[int], CheckInputs] | None = None,
    cold: bool = True,
    budget: float | None = None,
    sizes: Iterable[int] | None = None,
    name: str = "",
    resume: bool = True,
    time_limit: float = DEFAULT_TIME_LIMIT,
) -> Tuned | Dispatched:
    """Find the fastest configuration of a function's knobs that gives correct output.

    For each configuration, `fn(*args, **configuration)` is called in this process and its output is
    checked. The correct ones are timed, and the search is saved as a run. The arrays in `args` are
    restored afterwards.

    Parameters
    ----------
    fn : callable
        The function to tune. It may launch a Triton kernel or a CuPy `RawKernel`, or call a
        library. Its outputs are what it returns and the arrays that it writes.
    args : tuple or callable
        Its positional arguments. Arrays may be PyTorch's, CuPy's, Numba's or NumPy's. With
        `sizes`, give a function that takes a size and returns the arguments.
    knobs : dict or list
        The values to try for each knob, such as `{"BLOCK": [256, 1024]}`. They may be any objects.
        Or give a list of whole configurations, as dicts or `triton.Config` objects. Leave it out to
        try the configurations of a kernel or function that is already autotuned.
    reference : callable, optional
        A function that takes `*args`, and returns the correct outputs or writes them in place. By
        default, the first configuration's outputs are taken as correct.
    where : callable, optional
        A filter that takes knobs by name and returns whether to try that configuration.
    outputs : str or iterable of str, optional
        The names of the arguments to check, and "result" for the return value. Other arguments that
        change are then treated as scratch space.
    rtol, atol : float, optional
        Replace the default tolerance. A float is correct if it is within
        `atol + rtol * abs(expected)` of the expected value. Integers must match exactly.
    check_inputs : list of tuple or callable, optional
        Extra argument tuples on which to check the output, instead of generated inputs. With
        `sizes`, give a function that takes a size and returns that list.
    cold : bool, default True
        Flush the GPU's L2 cache before each timing sample.
    budget : float, optional
        Search for this many seconds. Use it when there are too many configurations to try them all.
    sizes : iterable of int, optional
        Tune at each of these problem sizes, and return a dispatch rule.
    name : str, optional
        A name for the saved run.
    resume : bool, default True
        If the same call was interrupted earlier, reuse its results and skip the configurations that
        crashed it.
    time_limit : float, default 20
        The number of seconds that one call of `fn` may take, not counting compilation.

    Returns
    -------
    Tuned or Dispatched
        A `Tuned` has the `best` configuration and its `latency_us`. With `sizes`, the result is a
        `Dispatched`, which maps a size to a configuration.

    Raises
    ------
    InputError
        If an argument is invalid, or no configuration can be run or checked.
    DeviceError
        If a configuration faults the GPU, or hangs while it is being timed.

    Examples
    --------
    >>> import gridstride, numpy as np
    >>> def double(x, out, chunk):
    ...     for start in range(0, len(x), chunk):
    ...         out[start : start + chunk] = 2 * x[start : start + chunk]
    >>> x = np.linspace(0, 1, 4096)
    >>> result = gridstride.tune(
    ...     double, (x, np.empty_like(x)), {"chunk": [16, 4096]}, reference=lambda x, out: 2 * x
    ... )
    >>> result.best
    {'chunk': 4096}
    """
    require_function("where", where, example="lambda BLOCK: BLOCK >= 64")
    run_name = clean_run_name(str(name))
    if check_inputs and callable(check_inputs) != callable(args):
        raise InputError(
            "If you give `sizes`, both `args` and `check_inputs` must be functions of the size. "
            "If you omit `sizes`, neither of them may be a function."
        )
    if callable(args) != (sizes is not None):
        raise InputError(
            "With `sizes`, `args` must be a function that takes a size and returns the "
            "arguments. Without `sizes`, `args` must be a tuple."
        )
    fn, user_knobs = function_and_knobs(fn, args, knobs, where)
    tuner = FunctionTuner.validated(
        fn,
        user_knobs,
        reference=reference,
        outputs=outputs,
        rtol=rtol,
        atol=atol,
        check_inputs=check_inputs,
        cold=cold,
        budget=budget,
        resume=resume,
        time_limit=time_limit,
    )
    with progress_line(name_of(fn)) as progress:
        if callable(args):
            rule, saved = tuner.tune_sizes(args, _integer_sizes(sizes), run_name, progress)
            return Dispatched(rule, user_knobs, saved)
        return Tuned(tuner.tune_once(args, run_name, progress), user_knobs)


@releasing_gpu_memory()
def measure(fn: Callable[..., Any], *args: Any, cold: bool = True, seconds: float = 0.5) -> Latency:
    """Measure the latency of `fn(*args)`, on the GPU or the CPU that its arrays are on.

    Arrays that the call changes in place are restored before each sample, and again at the end. The
    output is not checked, and no run is saved.

    Parameters
    ----------
    fn : callable
        The function to time.
    *args
        Its arguments. Arrays may be PyTorch's, CuPy's, Numba's or NumPy's.
    cold : bool, default True
        Flush the GPU's L2 cache before each timing sample.
    seconds : float, default 0.5
        Stop sampling after this long, or earlier if the confidence interval is already narrow.

    Returns
    -------
    Latency
        The median `latency_us`, with its 95% confidence interval `interval_us`.

    Raises
    ------
    InputError
        If an argument is not supported, or the call leaves its work on another stream.
    DeviceError
        If the call faults the GPU.

    Examples
    --------
    >>> import gridstride, numpy as np
    >>> result = gridstride.measure(np.sqrt, np.ones(10_000), seconds=0.1)
    >>> result.latency_us > 0
    True
    """
    validate_call(fn, args)
    call = partial(fn, *args)
    snapshot = snapshot_arguments(fn, args)
    with restoring_arrays(snapshot, call) as arguments:
        device = arguments.device
        call()  # The first call compiles and allocates, and shows which arrays are changed.
        changed_names = arguments.changed(arguments.initial)
        initial_contents = {name: arguments.initial[name] for name in changed_names}
        replaces_arrays = bool(snapshot.replaced_arrays())

        def reset() -> None:
            if replaces_arrays:
                snapshot.restore()
            arguments.write(initial_contents)

        reset()
        runnable = launch_once(device, BoundCall(call, (), may_pin=True))
        runnable = replace(runnable, reset=reset if initial_contents or replaces_arrays else None)
        with DeviceLock().held(device.identity, threading.Event()):
            if reason := device.why_not_timed(runnable):
                raise InputError(reason)
            (timing,) = sample_latencies(device, [runnable], SamplingOptions(cold, seconds))
        return latency_from_timing(timing, device, cold)


def _integer_sizes(sizes: Any) -> list[int]:
    try:
        return list(map(index, sizes))
    except TypeError:
        raise InputError(
            f"`sizes` is {sizes!r:.60}. Give whole numbers, such as `[2**k for k in range(10, "
            "20)]`."
        ) from None
