"""What `tune`, `measure` and `regrid` share: argument checks, the device and the progress line.

These functions run in the user's process, on the GPU and the stream that the user's arrays are on.
"""

import ctypes
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.worker.bench import open_device
from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.runtime.caches import redirect_cupy_cache
from gridstride.kernels.runtime.cpu.device import HostDevice
from gridstride.kernels.runtime.cpu.jax_device import JaxDevice, jax_arrays_in
from gridstride.kernels.runtime.device import Device
from gridstride.kernels.runtime.gpu.driver import driver_library
from gridstride.kernels.targets.function.fingerprint import fingerprint, name_of
from gridstride.kernels.targets.function.libraries import (
    Layout,
    Torch,
    cupy_stream,
    is_foreign,
    library_of,
)
from gridstride.kernels.targets.function.target import Signature

NamedValues = Sequence[tuple[str, Any]]  # A call's arguments, flattened to (name, value) pairs.

_COPIES = 8  # The checks keep fewer copies of each array than this.
_SPARE_BYTES = 2**31
_REDRAW_SECONDS = 0.1
_LINE_WIDTH = 78
_MAX_ARGUMENT_TEXT = 200


def validate_call(function: object, args: object) -> None:
    """Raise InputError unless `function(*args)` is a well-formed call."""
    is_triton_kernel = hasattr(function, "warmup") and hasattr(function, "__getitem__")
    if is_triton_kernel:
        raise InputError(
            "A Triton kernel needs its grid. Give `kernel[grid]`, or a function that launches it."
        )
    if not callable(function):
        raise InputError(
            f"The first argument has type {type(function).__name__}, which is not callable. Give "
            "the function itself, without calling it."
        )
    if not isinstance(args, tuple | list):
        raise InputError(
            "The function's arguments are not in a tuple. Pass them as a tuple. For a single "
            "argument, write `(x,)`."
        )


def layouts_in(named: Iterable[tuple[str, Any]]) -> list[Layout]:
    """Return the memory layout of each array argument. Raise InputError for an unsupported one."""
    layouts = []
    for name, value in named:
        if library := library_of(value):
            layouts.append(library.layout(value))
        elif is_foreign(value):
            refuse_jax_arrays([(name, value)])
            type_name = f"{type(value).__module__}.{type(value).__name__}"
            raise InputError(
                f"The argument `{name}` is a {type_name}, whose memory cannot be checked or "
                "restored. Give a dense PyTorch, CuPy, Numba or NumPy array of numbers. If the "
                "function only reads this value, capture it in a closure instead of passing it as "
                "an argument."
            )
    return layouts


def refuse_jax_arrays(named: Iterable[tuple[str, Any]]) -> None:
    """Raise InputError if one of these values is a JAX array."""
    for name, value in named:
        if is_foreign(value) and jax_arrays_in([value]):
            raise InputError(
                f"`{name}` is a JAX array. gridstride cannot write test values into one, so it "
                "cannot be an argument, and `regrid` does not work with JAX at all. To time or "
                "tune a JAX function, capture its arrays in a closure and return its result: "
                "`gridstride.measure(lambda: f(x))`, or `gridstride.tune(lambda **config: f(x, "
                "**config), (), knobs)`. Both wait until that result is ready."
            )


def _layouts_by_name(named: NamedValues) -> dict[str, Layout]:
    """Return the memory layout of each supported array, ignoring all other values."""
    layouts = {}
    for name, value in named:
        if library := library_of(value):
            layouts[name] = library.layout(value)
    return layouts


def signature_of(function: Callable[..., Any], named: NamedValues) -> Signature:
    """Return what identifies a call in a saved run: the function and a summary of its arguments."""
    layouts = _layouts_by_name(named)
    summaries = [f"{name}: {layouts.get(name) or _summarize(value)}" for name, value in named]
    return Signature(
        kernel=name_of(function),
        fingerprint=fingerprint(function),
        arguments=tuple(summary[:_MAX_ARGUMENT_TEXT] for summary in summaries),
        bytes=sum(layout.span[1] for layout in layouts.values()),
    )


def _summarize(value: object) -> str:
    """Return a scalar's value as text, or any other object's type name."""
    is_scalar = isinstance(value, int | float | complex | str | np.generic | None)
    return str(value) if is_scalar else type(value).__name__


@contextmanager
def device_for(named: NamedValues, get_results: Callable[[], NamedValues]) -> Iterator[Device]:
    """Yield the device that a call's arrays are on, with their library's stream made current.

    A call with no GPU arguments may still use a GPU or JAX. In that case, `get_results` is called
    to run it once, and the arrays that it returns decide the device.
    """
    layouts = layouts_in(named)
    has_gpu_argument = any(layout.gpu_index is not None for layout in layouts)
    if not has_gpu_argument and (not layouts or _has_cuda_context() or "jax" in sys.modules):
        results = get_results()
        layouts += _layouts_by_name(results).values()
        jax_results = jax_arrays_in(value for _, value in results)
        jax_device = JaxDevice(jax_results) if jax_results else None
        del results, jax_results  # Otherwise their memory would be held for the whole search.
        if jax_device:
            yield jax_device
            return
    gpu_indices = {layout.gpu_index for layout in layouts if layout.gpu_index is not None}
    if len(gpu_indices) > 1:
        raise InputError(
            f"The arrays are on {len(gpu_indices)} GPUs. Measure on one GPU at a time."
        )
    if not gpu_indices and (layouts or not _has_cuda_context()):
        yield HostDevice()
        return
    redirect_cupy_cache()
    import cupy

    with ExitStack() as contexts:
        gpu_index = next(iter(gpu_indices), None)  # None selects the current GPU.
        cupy_device = contexts.enter_context(cupy.cuda.Device(gpu_index))
        torch = sys.modules.get("torch")
        may_use_torch = not layouts or any(layout.library == Torch() for layout in layouts)
        if torch and may_use_torch and torch.cuda.is_initialized():
            contexts.enter_context(torch.cuda.device(cupy_device.id))
            contexts.enter_context(cupy_stream(Torch().stream()))
            wanted_bytes = _SPARE_BYTES + _COPIES * sum(layout.span[1] for layout in layouts)
            if torch.cuda.mem_get_info()[0] < wanted_bytes:
                torch.cuda.empty_cache()  # The copies are CuPy's, which cannot use PyTorch's cache.
        yield _open_gpu(cupy_device.id)


@contextmanager
def releasing_gpu_memory() -> Iterator[None]:
    """Free CuPy's cached GPU memory on exit, so that other libraries such as PyTorch can use it."""
    try:
        yield
    finally:
        has_opened_a_gpu = _open_gpu.cache_info().currsize > 0
        if has_opened_a_gpu:
            with suppress(RuntimeError):  # Freeing fails after a GPU fault.
                sys.modules["cupy"].get_default_memory_pool().free_all_blocks()


@cache
def _open_gpu(gpu_index: int) -> Device:
    """Open the current GPU. Its index serves only as the cache key."""
    return open_device("gpu")


def _has_cuda_context() -> bool:
    """Return whether this thread has a current CUDA context, which shows that it has used a GPU."""
    context = ctypes.c_void_p()
    with suppress(DeviceError):
        driver_library().cuCtxGetCurrent(ctypes.byref(context))
    return bool(context)


def wait_for_gpu() -> None:
    """Wait for the work queued on this thread's GPU, if it has one. A fault is not raised here."""
    if _has_cuda_context():
        driver_library().cuCtxSynchronize()


@contextmanager
def progress_line(subject: str) -> Iterator[Progress]:
    """Yield a Progress that rewrites one line of stderr, if that is a terminal or a notebook.

    It uses no background thread, because one could disturb the timing.
    """
    is_interactive = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    last_draw_time = 0.0

    def draw(text: str) -> None:
        print(f"\r{text:{_LINE_WIDTH}.{_LINE_WIDTH}}\r", end="", file=sys.stderr, flush=True)

    def report(fraction: float, step: str) -> None:
        nonlocal last_draw_time
        if time.monotonic() - last_draw_time > _REDRAW_SECONDS:
            last_draw_time = time.monotonic()
            draw(f"{subject}: {fraction:.0%} {step}")

    try:
        yield Progress(listener=report if is_interactive else None)
    finally:
        if last_draw_time:
            draw("")
