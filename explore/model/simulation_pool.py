"""Simulating many configurations of one target, on all cores once that is worth their start."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from statistics import median

from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.cpu.detection import cpu_spec
from gridstride.kernels.runtime.subprocesses import run_in_reused_subprocess
from gridstride.kernels.targets.simulating import NotCounted, SimulatedVerdict, TargetSimulator
from gridstride.kernels.targets.target import Target

Counts = SimulatedDemands | NotCounted

# Subprocesses take most of a second to start, so they are used only for more work than this.
_WORTH_SUBPROCESSES_SECONDS = 2
_MIN_TIMED_COUNTS = 3  # The first count also compiles and imports, so it says little.

# In a subprocess, this holds the simulator of the target and GPU that were last asked about.
_latest: list[tuple[Target, GpuSpec, TargetSimulator]] = []


class SimulationPool:
    """Counts and checks a target's configurations. Close it when the search has ended.

    With `is_isolated`, nothing is simulated in this process, which suits a server with many users.
    """

    def __init__(self, target: Target, gpu: GpuSpec, is_isolated: bool) -> None:
        self._target = target
        self._gpu = gpu
        self._simulator = None if is_isolated else require_simulator(target, gpu)
        self._threads = ThreadPoolExecutor(cpu_spec().cores)
        self._futures: dict[str, Future[Counts]] = {}
        self._local_seconds: list[float] = []

    def count(self, configs: Sequence[Knobs], upcoming: Sequence[Knobs]) -> list[Counts]:
        """Count some configurations. Spare cores go on to the `upcoming` ones meanwhile."""
        counts = []
        for index, knobs in enumerate(configs):
            waiting = [*configs[index:], *upcoming]
            if self._simulator and not self._is_worth_subprocesses(len(waiting)):
                started = time.perf_counter()
                counts.append(self._simulator.count(knobs))
                self._local_seconds.append(time.perf_counter() - started)
            else:
                futures = list(map(self._submit, waiting))
                return counts + [future.result() for future in futures[: len(configs) - index]]
        return counts

    def check(self, knobs: Knobs) -> SimulatedVerdict:
        if self._simulator:
            return self._simulator.check(knobs)
        try:
            return run_in_reused_subprocess(_check, self._target, self._gpu, knobs)
        except (DeviceError, InputError) as error:
            return SimulatedVerdict("unchecked", f"The output was not checked. {error}")

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _is_worth_subprocesses(self, waiting: int) -> bool:
        if self._futures:
            return True
        if len(self._local_seconds) < _MIN_TIMED_COUNTS:
            return False
        return median(self._local_seconds) * waiting > _WORTH_SUBPROCESSES_SECONDS

    def _submit(self, knobs: Knobs) -> Future[Counts]:
        key = repr(sorted(knobs.items()))
        if key not in self._futures:
            arguments = self._target, self._gpu, knobs
            self._futures[key] = self._threads.submit(count_in_subprocess, *arguments)
        return self._futures[key]


def require_simulator(target: Target, gpu: GpuSpec) -> TargetSimulator:
    """Return a target's simulator. Raises InputError if the target cannot be simulated."""
    simulator = target.simulator(gpu)
    if not simulator:
        raise InputError(f"gridstride cannot simulate {target.label}.")
    return simulator


def count_in_subprocess(target: Target, gpu: GpuSpec, knobs: Knobs) -> Counts:
    """Count one configuration's demands in the subprocess that belongs to the current thread."""
    try:
        return run_in_reused_subprocess(_count, target, gpu, knobs)
    except (DeviceError, InputError) as error:
        return NotCounted("unavailable", str(error))


def _count(target: Target, gpu: GpuSpec, knobs: Knobs) -> Counts:
    return _reused_simulator(target, gpu).count(knobs)


def _check(target: Target, gpu: GpuSpec, knobs: Knobs) -> SimulatedVerdict:
    return _reused_simulator(target, gpu).check(knobs)


def _reused_simulator(target: Target, gpu: GpuSpec) -> TargetSimulator:
    if not _latest or _latest[0][:2] != (target, gpu):
        _latest[:] = [(target, gpu, require_simulator(target, gpu))]
    return _latest[0][2]
