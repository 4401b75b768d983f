"""`gridstride.regrid`: find better grid sizes for a call's kernels, without their source.

The call is captured as a CUDA graph. A worker process finds the kernels whose output does not
depend on grid.x, which are said to have a free grid, and times them at other sizes. The graph is
then captured and checked again in the user's process, where it replaces the call.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from gridstride.explore.api.display import ReportDisplay
from gridstride.explore.api.session import (
    NamedValues,
    device_for,
    layouts_in,
    progress_line,
    refuse_jax_arrays,
    releasing_gpu_memory,
    signature_of,
    validate_call,
)
from gridstride.explore.execution.worker.messages import DeviceKind
from gridstride.explore.execution.worker.queue import QUEUES
from gridstride.explore.report.regridding import (
    curve_id,
    issue_text,
    regrid_report,
)
from gridstride.explore.search.regridding import Regridding, tune_grids
from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.device import Device
from gridstride.kernels.targets.function.arguments import Arguments, named_leaves
from gridstride.kernels.targets.function.calling import reporting_errors
from gridstride.kernels.targets.function.checks import choose_baseline
from gridstride.kernels.targets.function.libraries import ArrayLibrary, Numba, Torch, library_of
from gridstride.kernels.targets.function.outputs import CheckOptions
from gridstride.kernels.targets.function.target import Signature
from gridstride.kernels.targets.graph.capture import capture, check_torch_can_capture
from gridstride.kernels.targets.graph.gradients import refuse_gradients, result_needs_gradients
from gridstride.kernels.targets.graph.rerun import Rerun, refuse_attributes
from gridstride.kernels.targets.graph.script import script_for_function
from gridstride.kernels.targets.graph.serialization import clone_arguments, serialized_call
from gridstride.kernels.targets.graph.target import GraphSignature, GraphTarget

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

# The fingerprint of each function that has been sent to a worker, by "module.function".
_SENT_FINGERPRINTS: dict[str, str] = {}


class Regridded(ReportDisplay):
    """The result of `regrid`: a callable replacement for the function, with better grid sizes.

    It prints as a report, and shows its charts in a notebook.

    Attributes
    ----------
    gain : float
        The smallest of the speed-ups over the unchanged graph, over the eager call and over eager
        calls in a loop. It is 1.0 if there is no clear gain.
    interval : tuple of float or None
        The 95% confidence interval of `gain`, or None if there is no clear gain.
    latency_us : float or None
        The latency of calling this object, in microseconds.
    eager_latency_us : float or None
        The latency of calling the original function, in microseconds.
    kernels : sequence
        The result for each kernel. `table()` shows the same as a DataFrame.

    Examples
    --------
    >>> fast = gridstride.regrid(torch.softmax, x, -1)  # doctest: +SKIP
    >>> print(fast.gain, fast.latency_us, fast.eager_latency_us)  # doctest: +SKIP
    """

    def __init__(self, regridding: Regridding, rerun: Rerun) -> None:
        super().__init__(partial(regrid_report, regridding))
        self._regridding = regridding
        self._rerun = rerun
        gain = regridding.gain
        point = regridding.after if gain else regridding.before
        eager = regridding.eager
        self.kernels = regridding.kernels
        self.gain = gain.value if gain else 1.0
        self.interval = (gain.low, gain.high) if gain else None
        self.latency_us = point.latency_us.value if point and point.latency_us else None
        self.eager_latency_us = eager.latency_us.value if eager and eager.latency_us else None

    def __call__(self, *args: Any) -> Any:
        """Run the call with the better grid sizes, and return what the function would return.

        Parameters
        ----------
        *args
            Arguments like those given to `regrid`. Arrays must have the same shapes, dtypes and
            strides, and other values must be equal.

        Raises
        ------
        InputError
            If the arguments differ in those ways, or if autograd would record the call.

        Examples
        --------
        >>> y = fast(torch.randn_like(x), -1)  # doctest: +SKIP
        """
        return self._rerun(*args)

    def table(self) -> "pd.DataFrame":
        """Return a pandas DataFrame with one row per kernel.

        The columns are `kernel`, its original `grid` and `block`, its number of `launches`, whether
        its grid.x is `free` to change, the `grid_x` now in use, and the `evidence` for `free`.

        Examples
        --------
        >>> fast.table().query("free")  # doctest: +SKIP
        """
        import pandas as pd

        return pd.DataFrame(
            {
                "kernel": result.name,
                "grid": result.kernel.grid,
                "block": result.kernel.block,
                "launches": result.kernel.launches,
                "free": result.is_free,
                "grid_x": self._regridding.grids.get(index, result.kernel.grid[0]),
                "evidence": result.evidence,
            }
            for index, result in enumerate(self.kernels)
        )

    def plot(self, kernel: int | None = None) -> "Figure":
        """Return a Plotly chart of the latency against one kernel's grid.x.

        Parameters
        ----------
        kernel : int, optional
            The kernel's number in the report, counted from 1. The default is the first kernel whose
            grid.x is free to change.

        Raises
        ------
        InputError
            If that kernel's grid.x cannot be changed, so that it was not timed.

        Examples
        --------
        >>> fast.plot().show()  # doctest: +SKIP
        """
        for picture in regrid_report(self._regridding).pictures:
            if kernel is None or picture.id == curve_id(kernel):
                return picture.draw().to_plotly()
        raise InputError(
            "There is no latency curve to plot. A kernel has a latency curve only if changing "
            "its grid.x does not change its output. To find such kernels, see the `free` column "
            "of `table()`."
        )

    def markdown(self) -> str:
        """Return the report as Markdown for a library's issue tracker, with a script to repeat it.

        Examples
        --------
        >>> print(fast.markdown())  # doctest: +SKIP
        """
        return issue_text(self._regridding)


@releasing_gpu_memory()
def regrid(fn: Callable[..., Any], *args: Any, cold: bool = True) -> Regridded:
    """Find better grid sizes for the kernels that `fn(*args)` launches, without their source.

    The call is captured as a CUDA graph, and each kernel whose output does not depend on grid.x is
    timed at other sizes. Those can hang or write out of bounds, so they are tried only in a worker
    process, on copies of the arrays. This needs a GPU.

    Parameters
    ----------
    fn : callable
        The function. It must not wait for the GPU, draw random numbers, or make decisions on the
        host that depend on its arrays.
    *args
        Its arguments. The arrays must be on the first GPU, and be all PyTorch's or all CuPy's.
    cold : bool, default True
        Flush the GPU's L2 cache before each timing sample.

    Returns
    -------
    Regridded
        A replacement for `fn` that uses the better grid sizes, and reports what was gained.

    Raises
    ------
    InputError
        If the call cannot be captured or replayed.
    DeviceError
        If the GPU cannot be used.

    Examples
    --------
    >>> import gridstride, torch  # doctest: +SKIP
    >>> x = torch.randn(8192, 1500, device="cuda")  # doctest: +SKIP
    >>> fast = gridstride.regrid(torch.softmax, x, -1)  # doctest: +SKIP
    >>> torch.allclose(fast(x, -1), torch.softmax(x, -1))  # doctest: +SKIP
    True
    """
    validate_call(fn, args)
    named = named_leaves(fn, args)
    has_arrays = any(library_of(value) for _, value in named)
    refuse_jax_arrays(named if has_arrays else [*named, *_captured_by(fn)])
    refuse_attributes(args, "args")
    refuse_gradients(named)
    library = _common_library(named)
    signature = signature_of(fn, named)
    kind: DeviceKind = "cpu" if layouts_in(named)[0].gpu_index is None else "gpu"
    _stop_worker_if_stale(fn, signature, kind)
    with device_for(named, list) as device:
        device.synchronize()
        needs_gradients = False
        if library == Torch():
            check_torch_can_capture()
            needs_gradients = result_needs_gradients(fn, clone_arguments(args))
            refuse_gradients((), needs_gradients)
        with progress_line(signature.kernel) as progress, serialized_call(fn, args) as token:
            target = GraphTarget(GraphSignature(**dict(signature), parcel=token))
            regridding = tune_grids(target, script_for_function(fn, args), kind, cold, progress)
        rerun = _capture_locally(fn, args, library, regridding, device, needs_gradients)
        return Regridded(regridding, rerun)


def _captured_by(fn: Callable[..., Any]) -> NamedValues:
    """Return the closure variables and the globals that a plain function uses."""
    with suppress(TypeError, ValueError):  # It is another kind of callable, or a cell is empty.
        variables = inspect.getclosurevars(fn)
        return [*variables.nonlocals.items(), *variables.globals.items()]
    return []


def _stop_worker_if_stale(fn: Callable[..., Any], signature: Signature, kind: DeviceKind) -> None:
    """Stop the worker if a module's function has been edited since it was last sent there.

    The worker would otherwise use the old module that it has imported. A function in `__main__` is
    sent by value, so it is never stale.
    """
    qualified_name = f"{getattr(fn, '__module__', '__main__')}.{signature.kernel}"
    previous = _SENT_FINGERPRINTS.get(qualified_name, signature.fingerprint)
    _SENT_FINGERPRINTS[qualified_name] = signature.fingerprint
    if previous != signature.fingerprint and not qualified_name.startswith("__main__."):
        QUEUES[kind].close()


def _capture_locally(
    fn: Callable[..., Any],
    args: Sequence[Any],
    library: ArrayLibrary,
    regridding: Regridding,
    device: Device,
    needs_gradients: bool,
) -> Rerun:
    """Capture the call in this process, apply the worker's grid sizes, and verify the output.

    Addresses here differ from the worker's. So this repeats the worker's check that the graph is
    still correct when it is pointed at other arrays.
    """
    survey = regridding.survey
    captured_args = clone_arguments(args)
    captured = capture(partial(fn, *captured_args), library)
    if tuple(captured.graph.kernels) != survey.kernels:
        raise InputError(
            "The function launches different kernels in your process than in the worker process "
            "where gridstride checked it. The result of that check therefore does not apply here. "
            "To get the same kernels in both processes, set flags such as "
            "`torch.backends.cudnn.benchmark` inside the function."
        )
    test_args = clone_arguments(args)
    named = named_leaves(fn, test_args)
    names = [name for name, _ in named]
    arguments = Arguments(named, device)
    rerun = Rerun(
        captured,
        captured_args,
        names,
        regridding.grids,
        survey.written,
        survey.moves,
        needs_gradients,
    )
    call_eagerly = partial(reporting_errors, partial(fn, *test_args), device)
    checks, _ = choose_baseline([{}], lambda _: call_eagerly(), arguments, CheckOptions())
    if failure := checks.check(partial(rerun, *test_args)).failure:
        raise InputError(
            "The captured graph gave correct output in the worker process, but not in this "
            f"process. {failure}"
        )
    return rerun


def _common_library(named: NamedValues) -> ArrayLibrary:
    """Return the one library that all the arrays belong to. Raise if they cannot be captured."""
    layouts = layouts_in(named)
    for name, value in named:
        library = library_of(value)
        if library == Numba():
            raise InputError(
                f"`{name}` is a Numba array, but `regrid` can capture only PyTorch and CuPy calls. "
                "Make the kernel's grid size a parameter of your function, and use "
                "`gridstride.tune` with that parameter as a knob."
            )
        if library and not library.can_capture(value):
            raise InputError(
                f"The array `{name}` is in host memory, but `regrid` works only on GPU kernels. "
                "Move the array to the GPU, or use `gridstride.tune`."
            )
    if not layouts:
        raise InputError(
            "None of the call's arguments is an array. `regrid` checks the output by changing "
            "the values in the arrays, so pass the arrays as arguments."
        )
    if any(layout.gpu_index for layout in layouts):
        raise InputError(
            "`regrid` uses only the first GPU, but the arrays are on another GPU. Set "
            "CUDA_VISIBLE_DEVICES so that the arrays' GPU comes first."
        )
    if len({layout.library for layout in layouts}) > 1:
        raise InputError(
            "The arguments mix PyTorch and CuPy arrays, which use different streams. Give arrays "
            "from one library."
        )
    return layouts[0].library
