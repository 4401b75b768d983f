"""Compiling the Triton kernels of all configurations in parallel, before any is launched."""

import inspect
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any

from gridstride.kernels.errors import UserFunctionError
from gridstride.kernels.runtime.cpu.detection import cpu_spec
from gridstride.kernels.runtime.device import Enqueue

_MAX_LAUNCHES = 4  # For one call. Any later kernels are compiled when they are launched.
_CACHED_SECONDS = 0.03  # A compile that ends this soon came from Triton's disk cache.

_INTERCEPTING = threading.Lock()  # Only one thread at a time may replace Triton's launch method.
_IS_COMPILING_AHEAD = ContextVar("is_compiling_ahead", default=False)


class _Compilers(ThreadPoolExecutor):
    """A thread pool that stays serial while kernels come from Triton's disk cache.

    Loading a cached kernel holds the GIL, so threads would only slow it down.
    """

    _are_cached = True

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self._futures: list[Future[Any]] = []

    def cancel_waiting(self) -> None:
        """Cancel the compiles that have not begun. `shutdown` would not wake what awaits them."""
        for future in self._futures:
            future.cancel()

    def submit(self, work: Callable[..., Any], /, *args: Any, **options: Any) -> Future[Any]:
        future = super().submit(work, *args, **options)
        self._futures.append(future)
        self._are_cached = self._are_cached and bool(wait([future], _CACHED_SECONDS).done)
        return future


class _LaunchReached(BaseException):
    """Stops a call at a launch that was only compiled, because its output was never written."""


def is_compiling_ahead() -> bool:
    """Return whether this thread's present call is made only to compile its kernels."""
    return _IS_COMPILING_AHEAD.get()


def compile_ahead(calls: Sequence[Enqueue]) -> bool:
    """Compile the Triton kernels that these calls launch, and return whether any call was made.

    Each pass runs the calls up to their next launch, and compiles those kernels together. Nothing
    is done if Triton has not been imported, or is too old to compile in the background.
    """
    triton: Any = sys.modules.get("triton")
    mode = getattr(triton, "AsyncCompileMode", None)
    if not mode or "ignore_errors" not in inspect.signature(mode).parameters:
        return False

    def compile_launch(position: int) -> bool:
        """Compile each call's launch at this position. Return False if a call has no such one."""
        _IS_COMPILING_AHEAD.set(True)
        pool = _Compilers(cpu_spec().cores)
        compiles: list[Any] = []
        launched: list[Any] = []
        try:
            with mode(pool, ignore_errors=True):
                try:
                    reached = all(
                        _run_until_launch(triton.JITFunction, call, position, compiles, launched)
                        for call in calls
                    )
                    # Asking for `run` has Triton build its launcher, while the rest compile.
                    with suppress(Exception):  # The check will report the same error.
                        _ = compiles[0].result().run
                    return reached
                except BaseException:
                    pool.cancel_waiting()  # Otherwise leaving the mode would wait for them all.
                    raise
        finally:
            _forget_pending_compiles(triton, launched)
            pool.shutdown(cancel_futures=True)

    # Ctrl-C would leave Triton's mode set, so it is set in a context that is thrown away.
    if not _INTERCEPTING.acquire(blocking=False):
        return False
    try:
        for position in range(_MAX_LAUNCHES):
            if not copy_context().run(compile_launch, position):
                break
    finally:
        _INTERCEPTING.release()
    return True


def _forget_pending_compiles(triton: Any, kernels: Sequence[Any]) -> None:
    """Remove the placeholders of unfinished compiles from these kernels' caches.

    Since 3.7, Triton keeps a pending compile in the kernel's own cache. One that was cancelled
    would stay there, and raise CancelledError at the next launch of its configuration.
    """
    for kernel in {id(kernel): kernel for kernel in kernels}.values():
        for compiled_by_key, *_ in getattr(kernel, "device_caches", {}).values():
            for key, compiled in list(compiled_by_key.items()):
                if isinstance(compiled, triton.FutureKernel):
                    del compiled_by_key[key]


def _run_until_launch(
    kernel_class: Any, call: Enqueue, position: int, compiles: list[Any], launched: list[Any]
) -> bool:
    """Make a call, but only start compiling its launch at `position`, and stop the call there.

    The pending compile is added to `compiles`, and each kernel that the call used to `launched`.
    Return False if the call ended before that launch. A call that raises counts as reaching it,
    because other configurations may not raise, and its own check will report the error.
    """
    run = kernel_class.run
    launches_to_allow = position

    def intercepted(kernel: Any, *args: Any, **options: Any) -> Any:
        nonlocal launches_to_allow
        if not is_compiling_ahead():  # Another thread is making an ordinary launch.
            return run(kernel, *args, **options)
        launched.append(kernel)
        if launches_to_allow > 0:
            launches_to_allow -= 1
            return run(kernel, *args, **options)
        compiles.append(run(kernel, *args, **options | {"warmup": True}))
        raise _LaunchReached

    kernel_class.run = intercepted
    try:
        call()
    except (UserFunctionError, _LaunchReached):
        return True
    finally:
        kernel_class.run = run
    return False
