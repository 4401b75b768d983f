"""The time limit on a launch that runs in the caller's own process.

A thread looks at the caller's stack a few times a second. It counts the time spent in any single
call that gridstride makes, except while that call is compiling. At the limit it raises
`TimeLimitExceeded` in the caller's thread.

Python can raise only between bytecodes. A thread that is waiting for a GPU kernel or running native
code gets the exception when that returns, which may be never, so the watchdog reports that it is
stuck. Native code that holds the interpreter's lock keeps the watchdog itself from running.
"""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import dropwhile, takewhile
from types import FrameType

from gridstride.kernels.runtime.sampling import sample_latencies

_TICK_SECONDS = 0.25
_TICKS_TO_STOP = 8  # After this many, the call is interrupted again or reported as stuck.
_SIGNAL = signal.SIGVTALRM  # The caller's own program often uses SIGALRM.

# Time does not count while one of these modules, or a module under it, is on the stack.
_UNCOUNTED_MODULES = (
    "triton.compiler.",
    "triton.runtime._async_compile.",
    "triton.runtime.build.",
    "cupy.cuda.compiler.",
    "torch._dynamo.convert_frame.",
    "torch._inductor.compile_fx.",
    "torch.utils.cpp_extension.",
    "numba.core.compiler.",
    "numba.cuda.compiler.",
    "numba.cuda.codegen.",
    "jax._src.compiler.",
    "bdb.",  # A debugger has stopped at a breakpoint.
    "_pydevd_bundle.",
)


class TimeLimitExceeded(BaseException):
    """A call ran too long. This is a BaseException so that `except Exception` does not catch it."""


class Watchdog:
    """A time limit on each call made inside `limiting()` or made to take a timing sample.

    Both callbacks run on the watchdog's thread. `on_limit` is called before the caller's thread is
    interrupted, and `on_stuck` if the interruption has had no effect two seconds later.
    """

    def __init__(
        self, seconds: float, on_limit: Callable[[], None], on_stuck: Callable[[], None]
    ) -> None:
        self._seconds = seconds
        self._on_limit = on_limit
        self._on_stuck = on_stuck
        self._caller = threading.get_ident()
        self._uses_signal = threading.current_thread() is threading.main_thread()
        self._finished = threading.Event()
        self._lock = threading.RLock()
        self._is_limiting = False
        # The call being timed is identified by the frame and the line that made it.
        self._call: tuple[FrameType, int] | None = None
        # Its duration is counted in ticks, because they stop while the process is suspended.
        self._ticks = 0
        self._overdue_ticks = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the watchdog's thread, and install its signal handler, during this block."""
        with ExitStack() as cleanup:
            if self._uses_signal:
                previous = signal.signal(_SIGNAL, self._raise_if_overdue)
                cleanup.callback(signal.signal, _SIGNAL, previous or signal.SIG_DFL)
            thread = threading.Thread(target=self._watch, name="gridstride-watchdog", daemon=True)
            thread.start()
            cleanup.callback(self._restart)
            cleanup.callback(thread.join)
            cleanup.callback(self._finished.set)
            yield

    @contextmanager
    def limiting(self) -> Iterator[None]:
        """Apply the time limit to each call that gridstride makes in this block."""
        was_limiting = self._is_limiting
        self._restart()
        self._is_limiting = True
        try:
            yield
        finally:
            self._is_limiting = was_limiting
            self._restart()

    def _restart(self) -> None:
        """Forget the call that was being timed, and withdraw an exception not yet raised in it."""
        with self._lock:
            if self._overdue_ticks and not self._uses_signal:
                _raise_in_thread(self._caller, None)
            self._call = None
            self._ticks = 0
            self._overdue_ticks = 0

    def _watch(self) -> None:
        while not self._finished.wait(_TICK_SECONDS):
            with self._lock:
                self._tick()

    def _tick(self) -> None:
        """Inspect the caller's stack, and count a tick if it is still in the same limited call."""
        stack = _stack_of(self._caller)
        if not self._is_limiting and all(
            frame.f_code is not sample_latencies.__code__ for frame in stack
        ):
            self._restart()
            return
        call = _outgoing_call(stack)
        if call != self._call:
            self._restart()
            self._call = call
            return
        if any(_module_of(frame).startswith(_UNCOUNTED_MODULES) for frame in stack):
            return
        self._ticks += 1
        if self._ticks * _TICK_SECONDS >= self._seconds:
            self._stop_the_call()

    def _stop_the_call(self) -> None:
        """Handle a tick past the limit: run the callbacks and periodically interrupt the call."""
        earlier_ticks = self._overdue_ticks
        self._overdue_ticks += 1
        if earlier_ticks == 0:
            self._on_limit()
        if earlier_ticks == _TICKS_TO_STOP:
            self._on_stuck()
        if earlier_ticks % _TICKS_TO_STOP:
            return
        if self._uses_signal:  # A signal also interrupts a sleep or a wait for a lock.
            signal.pthread_kill(self._caller, _SIGNAL)
        else:
            _raise_in_thread(self._caller, TimeLimitExceeded)

    def _raise_if_overdue(self, _signal: int, _frame: FrameType | None) -> None:
        if self._overdue_ticks:
            raise TimeLimitExceeded


def _raise_in_thread(thread: int, exception: type[BaseException] | None) -> None:
    """Raise an exception at the thread's next bytecode. None withdraws a pending one."""
    pointer = ctypes.py_object(exception) if exception else None
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), pointer)


def _stack_of(thread: int) -> list[FrameType]:
    """Return a thread's frames, outermost first."""
    stack = []
    frame = sys._current_frames().get(thread)
    while frame:
        stack.append(frame)
        frame = frame.f_back
    return stack[::-1]


def _module_of(frame: FrameType) -> str:
    """Return a frame's module name with a trailing dot, so that prefixes match whole names."""
    return f"{frame.f_globals.get('__name__')}."


def _is_gridstride_frame(frame: FrameType) -> bool:
    return _module_of(frame).startswith("gridstride.")


def _outgoing_call(stack: list[FrameType]) -> tuple[FrameType, int] | None:
    """Return the frame and line at which the stack first leaves gridstride's code."""
    from_entry = dropwhile(lambda frame: not _is_gridstride_frame(frame), stack)
    frames = list(takewhile(_is_gridstride_frame, from_entry))
    return (frames[-1], frames[-1].f_lineno) if frames else None
