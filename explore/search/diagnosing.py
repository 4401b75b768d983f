"""Simulating a user's kernel while the GPU measures it.

The simulation runs in a subprocess. It therefore cannot hold up the thread that feeds the worker,
and it can be killed as soon as it is no longer needed.
"""

import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.native import NativeRun
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.records.run import Run
from gridstride.explore.search.recorder import Listeners
from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.subprocesses import Subprocess
from gridstride.kernels.targets.diagnosis import Diagnosis

AnyRun = TypeVar("AnyRun", bound=NativeRun)

SIMULATION_SECONDS = 0.5  # This limits each simulation, after its compile.
WAIT_SECONDS = 1.0  # A finished measurement waits this long for its simulation.
START_SECONDS = 3.0  # It also waits until this long after it began, for the subprocess to start.
_PROCESS_SECONDS = 30  # This limits a compile and its simulation together.


class BackgroundDiagnosis:
    """Simulates the starting configuration, and then each one that takes the lead in a search.

    The recommended configuration has thus usually been simulated by the time that the search ends.
    """

    def __init__(self, request: Request, gpu: GpuSpec) -> None:
        self._request = request
        self._gpu = gpu
        self._thread = ThreadPoolExecutor(1)
        self._simulations: dict[object, Future[Diagnosis | None]] = {}
        self._folder = tempfile.TemporaryDirectory(prefix="gridstride-", ignore_cleanup_errors=True)
        self._process_lock = threading.Lock()
        self._process: Subprocess | None = None
        self._is_stopped = False
        self._started = time.monotonic()
        self._start(request.choice)

    def following(self, listeners: Listeners) -> Listeners:
        """Return listeners that also start to simulate the best configuration so far."""

        def on_update(run: Run) -> None:
            self._start(self._choice_in(run))
            listeners.on_update(run)

        return listeners._replace(on_update=on_update)

    def add_to(self, run: AnyRun) -> AnyRun:
        """Return a finished run with its diagnosis, or unchanged if none comes in time."""
        if not run.finished:
            return run
        seconds = max(WAIT_SECONDS, self._started + START_SECONDS - time.monotonic())
        try:
            diagnosis = self._start(self._choice_in(run)).result(seconds)
        except TimeoutError:
            return run
        return run.with_changes(simulated=diagnosis)

    def close(self) -> None:
        """Stop any simulation that is still running."""
        with self._process_lock:
            self._is_stopped = True
            if self._process:
                self._process.kill()
        self._thread.shutdown(cancel_futures=True)
        if self._process:
            self._process.close()
        self._folder.cleanup()

    def _choice_in(self, run: Run | NativeRun) -> KernelChoice:
        best = recommend(run)
        return best.choice if best else self._request.choice

    def _start(self, choice: KernelChoice) -> Future[Diagnosis | None]:
        """Return a configuration's simulation. Others that have not begun are dropped."""
        key = self._request.target.variant(choice, self._gpu).identity
        self._simulations = {
            other: future
            for other, future in self._simulations.items()
            if other == key or not future.cancel()
        }
        if key not in self._simulations:
            self._simulations[key] = self._thread.submit(self._simulate, choice)
        return self._simulations[key]

    def _simulate(self, choice: KernelChoice) -> Diagnosis | None:
        try:
            process = self._live_process()
            if not process:
                return None
            arguments = choice, self._gpu, SIMULATION_SECONDS
            return process.call(self._request.target.diagnose, arguments, _PROCESS_SECONDS)
        except (DeviceError, InputError, OSError):
            # The measurement is complete without it, and a new process would only delay the end.
            self._is_stopped = True
            return None

    def _live_process(self) -> Subprocess | None:
        """Return the subprocess, or None once stopped. One that has been idle is replaced."""
        with self._process_lock:
            if self._is_stopped:
                return None
            if self._process and not self._process.is_reusable:
                self._process.close()
                self._process = None
            self._process = self._process or Subprocess(TMPDIR=self._folder.name)
            return self._process
