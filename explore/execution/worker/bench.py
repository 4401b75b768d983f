"""The executor that owns a device. It runs in the worker, or in a caller's own process."""

import gc
import importlib.util
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, cast

from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.messages import (
    Batch,
    BatchReply,
    Candidate,
    CaptureReply,
    CaptureRequest,
    DeviceInfo,
    DeviceInfoRequest,
    DeviceKind,
    OnStep,
    ProbeReply,
    ProbeRequest,
    Reply,
    Step,
    TraceReply,
    TraceRequest,
    WorkerRequest,
    ignore_step,
)
from gridstride.kernels.errors import (
    DeviceError,
    InputError,
    UnavailableError,
    UserFunctionError,
    first_line,
)
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.runtime.cpu.build import find_compiler
from gridstride.kernels.runtime.cpu.detection import BUSY_CPU_NOTE, cpu_spec
from gridstride.kernels.runtime.device import CudaDevice, Device, Runnable
from gridstride.kernels.runtime.gpu.driver import driver_library
from gridstride.kernels.runtime.libraries import installed_libraries
from gridstride.kernels.runtime.sampling import INITIAL_ROUNDS, SampledLatency, sample_latencies
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.targets.memory import bytes_needed, check_fits, preparing_seconds
from gridstride.kernels.targets.op.prepared import PreparedOp
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.targets.prepared import PreparedTarget
from gridstride.kernels.targets.target import PreparableTarget, Target, Variant
from gridstride.kernels.units import ceil_div
from gridstride.kernels.verify.coverage import bytes_really_moved
from gridstride.kernels.verify.launch import CheckResult

if TYPE_CHECKING:
    from gridstride.kernels.targets.graph.prepared import PreparedGraph

# Prepared targets are cached within these limits, so that jobs can take turns without rebuilding.
_MAX_CACHED_GPU_BYTES = 2**34
_MAX_CACHED_HOST_BYTES = 2**31
_MAX_CACHED_TARGETS = 128
_MAX_CACHED_CHECKS = 2048
_MAX_CACHED_CHECKS_WITH_ARRAYS = 256

# The extra time that a library may take to import and to compile.
_LIBRARY_SECONDS = {"torch.compile": 600.0, "PyTorch": 120.0, "CuPy": 60.0}
_SETUP_SECONDS = 60.0
_SLACK_SECONDS = 5.0
_BASELINE_TIME_LIMITS = 3  # The baseline is launched on several input sets.
HOST_DELAYS = (
    "The measured latency includes delays on the host. gridstride normally excludes host time by "
    "queueing all of the GPU work before the timer starts, but this call could not be queued in "
    "advance."
)


class _Passed(NamedTuple):
    """A candidate that has passed its check, and so may be timed."""

    result: CheckResult
    registers: int


@dataclass
class _Loaded:
    """A prepared target, with the candidates that have passed on it."""

    target: Target
    prepared: PreparedTarget
    size: int  # In bytes on the device.
    passed: dict[str, _Passed] = field(default_factory=dict)  # By the candidate's repr.
    is_held: bool = False  # A held target serves only one search, so it keeps all its checks.


class Bench:
    """Checks and times candidates on a device. Prepared targets are cached between batches."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._loaded: list[_Loaded] = []  # The most recently used one is last.
        self.device = DeviceInfo(
            spec=device.spec,
            identity=device.identity,
            versions=device.versions,
            libraries=installed_libraries(device),
        )

    def hold(self, target: Target, prepared: PreparedTarget) -> None:
        """Use a target that its caller has prepared, as `gridstride.tune` does with a function."""
        self._loaded.append(_Loaded(target, prepared, 0, is_held=True))

    def answer(self, request: WorkerRequest, on_step: OnStep) -> Reply:
        """Carry out one request from the app, and return its reply."""
        match request:
            case DeviceInfoRequest():
                return self.device
            case Batch():
                return self.time(request, on_step)
            case TraceRequest():
                target = OpTarget(request.workload)
                tensors = cast(PreparedOp, self._load(target, 0, ignore_step).prepared)
                plan = self._variant(target, request.choice).plan
                assert plan  # A built-in op always has a plan.
                return TraceReply(timeline=tensors.trace(plan, request.cold))
            case CaptureRequest():
                graph = cast("PreparedGraph", self._load(request.target, 0, on_step).prepared)
                return CaptureReply(survey=graph.survey())
            case ProbeRequest():
                gpu = cast(CudaDevice, self._device)  # Probes are sent only to the GPU's worker.
                return ProbeReply(answer=gpu.ask_driver(request.probe))

    def time(self, batch: Batch, on_step: OnStep = ignore_step) -> BatchReply:
        """Check every candidate's output, then time the correct ones."""
        points: dict[int, Point] = {}
        passed = None
        while passed is None:
            to_compile = _to_compile_first(batch) if batch.compiles_ahead else []
            loaded = self._load(batch.target, batch.time_limit, on_step, to_compile)
            # A check also needs time to poison and to compare the outputs.
            limit = batch.time_limit + preparing_seconds(loaded.target) / 10
            passed = self._check_all(batch, loaded, limit, points, on_step)
            if passed is None:
                del loaded
                self._loaded.clear()
                self._release_unused_memory()
        calls = [candidate.result.runnable for candidate in passed.values()]
        launches = 3 * (batch.sampling.rounds or INITIAL_ROUNDS) + 1
        limit += 6 * batch.sampling.seconds + launches * sum(call.seconds for call in calls)
        on_step(Step(doing="Timing", seconds=limit, decided=points))
        timings, copy = self._sample(batch, loaded.prepared, calls)
        for (index, candidate), timing in zip(passed.items(), timings, strict=True):
            points[index] = Point(
                reason=HOST_DELAYS if timing.waits_for_host else "",
                latency_us=timing.latency_us,
                samples_us=timing.samples_us,
                stopped=timing.stopped,
                tick_us=timing.tick_us,
                host_us=timing.host_us,
                waits_for_host=timing.waits_for_host,
                copy=copy,
                registers=candidate.registers,
                error=candidate.result.largest_error,
            )
        busy = [BUSY_CPU_NOTE] if any(timing.disturbed for timing in timings) else []
        return BatchReply(
            points=[points[index] for index in range(len(batch.candidates))],
            disturbances=[*busy, *self._device.disturbances()],
            outputs=loaded.prepared.output_samples() if batch.with_copy else {},
            coverage=loaded.prepared.coverage,
            notes=loaded.prepared.notes,
        )

    def _check_all(
        self, batch: Batch, loaded: _Loaded, limit: float, points: dict[int, Point], on_step: OnStep
    ) -> dict[int, _Passed] | None:
        """Return the correct candidates by index, and add a point to `points` for each other one.

        Return None if one wrote out of bounds. It may have damaged any array, so the caller must
        prepare the target again.
        """
        # Nothing is timed unless this very process has seen it give the correct output.
        keys = list(map(repr, batch.candidates))
        passed = {
            index: loaded.passed[key] for index, key in enumerate(keys) if key in loaded.passed
        }
        unchecked = {
            index: self._variant(loaded.target, candidate)
            for index, candidate in enumerate(batch.candidates)
            if index not in passed and index not in points
        }
        compile_seconds = loaded.target.preparation.compile_seconds
        to_compile = [variant for variant in unchecked.values() if not variant.library]
        if not batch.compiles_ahead:
            limit += compile_seconds
        elif to_compile:
            rounds = ceil_div(len(to_compile), cpu_spec().cores)
            on_step(Step(doing="Compiling", seconds=limit + rounds * compile_seconds))
            upcoming = self._legal_variants(loaded.target, batch.upcoming)
            loaded.prepared.compile_ahead(to_compile, upcoming)
        # After a reload, the candidates that passed before go last, in case another overruns too.
        last_rejected = max(points, default=0)
        for index in sorted(unchecked, key=lambda index: index < last_rejected):
            variant = unchecked[index]
            seconds = limit + _LIBRARY_SECONDS.get(variant.library or "", 0)
            on_step(Step(doing="Checking", candidate=index, seconds=seconds))
            result = self._check(loaded.prepared, variant)
            if isinstance(result, Point):
                points[index] = result
            elif result.failure:
                rtol = result.sufficient_rtol
                points[index] = Point({}, "wrong", result.failure, sufficient_rtol=rtol)
                if result.wrote_out_of_bounds and loaded.prepared.can_be_rebuilt:
                    return None
            else:
                plan = variant.plan
                registers = self._device.registers(plan) if plan and plan.launches else 0
                passed[index] = loaded.passed[keys[index]] = _Passed(result, registers)
        if not loaded.is_held:
            _forget_oldest_checks(loaded)
        return passed

    def _check(self, prepared: PreparedTarget, variant: Variant) -> CheckResult | Point:
        """Check a variant's output. If it cannot even run, return a point that says why."""
        try:
            return prepared.check(variant)
        except InputError as error:
            return Point({}, "illegal", str(error))
        except UnavailableError as error:
            return Point({}, "unavailable", str(error))
        except UserFunctionError as error:
            return Point({}, "failed", str(error))
        except Exception as error:
            if not variant.library:
                raise
            # A library may raise any error for a call that it does not support.
            self._device.synchronize()  # This raises if the GPU has faulted instead.
            return Point(
                {}, "failed", f"The library refused the call with this error: {first_line(error)}."
            )

    def _sample(
        self, batch: Batch, prepared: PreparedTarget, calls: Sequence[Runnable]
    ) -> tuple[list[SampledLatency], Interval | None]:
        """Time the calls. Also return the latency of a plain copy, if the batch asks for one."""
        if not calls:
            return [], None
        moved = bytes_really_moved(prepared.bytes_moved, prepared.coverage)
        if not batch.with_copy or not moved:
            return sample_latencies(self._device, calls, batch.sampling, batch.max_rounds), None
        source, target = prepared.copy_buffers
        copy = Runnable(self._device.bind_copy(source, target), min(call.seconds for call in calls))
        *timings, copied = sample_latencies(
            self._device, [*calls, copy], batch.sampling, batch.max_rounds
        )
        # The copy's size is capped, so scale its time up to the bytes that the call moves.
        return timings, copied.latency_us.scaled_by(moved / (2 * len(source)))

    def _variant(self, target: Target, candidate: Candidate) -> Variant:
        if isinstance(candidate, str):
            return Variant.of_library(candidate)
        variant = target.variant(candidate, self._device.spec)
        if variant.refusal:
            raise InputError(variant.refusal)
        return variant

    def _legal_variants(self, target: Target, choices: Sequence[KernelChoice]) -> list[Variant]:
        variants = []
        for choice in choices:
            with suppress(InputError):
                variants.append(self._variant(target, choice))
        return variants

    def _load(
        self, target: Target, time_limit: float, on_step: OnStep, ahead: Sequence[KernelChoice] = ()
    ) -> _Loaded:
        """Prepare a target unless it is loaded already, and meanwhile compile those choices."""
        loaded = next((loaded for loaded in self._loaded if loaded.target == target), None)
        if loaded:
            self._loaded.remove(loaded)
            self._loaded.append(loaded)
            return loaded
        if not isinstance(target, PreparableTarget):
            raise InputError(target.why_not_repeatable)
        device = self._device
        preparing = preparing_seconds(target)
        size, _ = bytes_needed(target, device)
        seconds = _SETUP_SECONDS + preparing + target.preparation.extra_seconds + time_limit
        on_step(Step(doing="Preparing", seconds=seconds))
        self._make_room(size)
        plans = [variant.plan for variant in self._legal_variants(target, ahead) if variant.plan]
        if plans:
            device.compile_ahead([], plans)
        check_fits(target, device)
        loaded = _Loaded(target, target.prepare(device), size)
        device.set_up()
        seconds = _BASELINE_TIME_LIMITS * time_limit + _SLACK_SECONDS + preparing / 10
        on_step(Step(doing="Preparing", seconds=seconds))
        loaded.prepared.take_references()
        self._loaded.append(loaded)
        return loaded

    def _make_room(self, size: int) -> None:
        """Drop the least recently used targets until one of `size` bytes fits in the cache."""
        limit = _MAX_CACHED_HOST_BYTES if self._device.is_cpu else _MAX_CACHED_GPU_BYTES
        allowed = min(limit, self._device.free_bytes() // 4)
        dropped = 0
        while self._loaded and (
            len(self._loaded) >= _MAX_CACHED_TARGETS
            or size + sum(loaded.size for loaded in self._loaded) > allowed
        ):
            dropped += self._loaded.pop(0).size
        if dropped > allowed // 4:
            self._release_unused_memory()

    def _release_unused_memory(self) -> None:
        gc.collect()
        self._device.release_memory_pools()


def _forget_oldest_checks(loaded: _Loaded) -> None:
    holds_arrays = loaded.prepared.holds_arrays_per_variant
    limit = _MAX_CACHED_CHECKS_WITH_ARRAYS if holds_arrays else _MAX_CACHED_CHECKS
    for key in list(loaded.passed)[:-limit]:
        del loaded.passed[key]


def _to_compile_first(batch: Batch) -> Sequence[KernelChoice]:
    choices = [candidate for candidate in batch.candidates if not isinstance(candidate, str)]
    return batch.target.compile_while_preparing(choices, batch.upcoming)


def open_device(kind: DeviceKind) -> Device:
    """Open the CPU or the first GPU. Raises DeviceError with the fix if it cannot be used."""
    if kind == "cpu":
        find_compiler()
        from gridstride.kernels.runtime.cpu.device import CpuDevice

        return CpuDevice()
    driver_library()
    if not importlib.util.find_spec("cupy"):
        raise DeviceError(
            "CuPy is not installed. Run `gridstride doctor` to see which CuPy package to install."
        )
    try:
        from gridstride.kernels.runtime.gpu.device import GpuDevice

        return GpuDevice()
    except DeviceError:
        raise
    except (ImportError, RuntimeError) as error:
        raise DeviceError(
            f"CuPy could not open a GPU ({first_line(error)}). Run `gridstride doctor` for details."
        ) from None
