"""Tuning a Python function in the user's process, for `tune` and for `autotune`.

A checkpoint file lets the same search resume after an interruption, and skip a configuration that
crashed the process. The user's arrays are restored afterwards.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

from gridstride.explore.api.checkpoint import Checkpoint, Checksums, open_checkpoint
from gridstride.explore.api.function_setup import FunctionToTune, is_about_inputs
from gridstride.explore.api.knobs import UserKnobs, as_knobs
from gridstride.explore.api.session import (
    NamedValues,
    device_for,
    signature_of,
    validate_call,
)
from gridstride.explore.execution.executor import Executor, LocalExecutor
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.bench import Bench
from gridstride.explore.formatting import format_setting
from gridstride.explore.request.axes import MAX_POINTS, format_config
from gridstride.explore.request.request import DEFAULT_TIME_LIMIT, MAX_TIME_LIMIT, Request
from gridstride.explore.runs.autosave import SavedRun, measure_and_save, save_while_measuring
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.sweep_run import SweepRun, as_sweep
from gridstride.explore.runs.store import Store, new_id
from gridstride.explore.search import measuring
from gridstride.explore.search.bayesian import SMALLEST_BATCH
from gridstride.explore.search.dispatch import ConfigSubset, fit_dispatch_rule
from gridstride.explore.search.measuring import SearchOptions
from gridstride.explore.search.recorder import Listeners
from gridstride.explore.search.space import Config
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.errors import DeviceError, InputError, error_context, first_line
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.runtime.cpu.device import HostDevice
from gridstride.kernels.runtime.device import Device
from gridstride.kernels.runtime.sampling import (
    MAX_BUDGET_SECONDS,
    SamplingOptions,
)
from gridstride.kernels.targets.function.arguments import RESULT, Arguments, snapshot_arguments
from gridstride.kernels.targets.function.checks import MAX_BASELINE_TRIES
from gridstride.kernels.targets.function.fingerprint import fingerprint
from gridstride.kernels.targets.function.guarded_copies import CallInputs
from gridstride.kernels.targets.function.outputs import CheckOptions
from gridstride.kernels.targets.function.snapshots import ArgumentSnapshot, ArrayReplacedError
from gridstride.kernels.targets.function.target import FunctionTarget
from gridstride.kernels.verify.tolerance import UserTolerance

CheckInputs = Sequence[Sequence[Any]]  # Extra argument tuples on which to check the output.

_MAX_TOLERANCE = 1e300


class _PreparedSearch(NamedTuple):
    """Everything that is needed to run the search on one set of arguments."""

    request: Request
    executor: Executor
    options: SearchOptions
    checkpoint: Checkpoint


@dataclass(frozen=True)
class FunctionTuner:
    """The validated parameters of one `tune` call, and the steps that carry it out."""

    function: Callable[..., Any]
    knobs: UserKnobs
    options: CheckOptions  # The reference function in here is not yet bound to arguments.
    check_inputs: CheckInputs | Callable[[int], CheckInputs] | None
    cold: bool
    budget: float | None
    resume: bool
    time_limit: float

    @classmethod
    def validated(
        cls,
        function: Callable[..., Any],
        knobs: UserKnobs,
        *,
        reference: Callable[..., Any] | None = None,
        outputs: str | Iterable[str] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        check_inputs: CheckInputs | Callable[[int], CheckInputs] | None = None,
        cold: bool = True,
        budget: float | None = None,
        resume: bool = True,
        time_limit: float = DEFAULT_TIME_LIMIT,
        is_unattended: bool = False,
    ) -> Self:
        """Make a tuner from the options of `tune`. Raises InputError if one is invalid."""
        require_function("reference", reference, example="lambda x, out: 2 * x")
        _require_number("rtol", rtol, _MAX_TOLERANCE)
        _require_number("atol", atol, _MAX_TOLERANCE)
        _require_number("budget", budget, MAX_BUDGET_SECONDS)
        if not (isinstance(time_limit, int | float) and 0 < time_limit <= MAX_TIME_LIMIT):
            raise InputError(
                f"`time_limit` is {time_limit!r}. Give a number of seconds above 0 and up to "
                f"{MAX_TIME_LIMIT:,}."
            )
        options = CheckOptions(
            reference,
            _output_names(outputs),
            UserTolerance(rtol, atol),
            is_unattended=is_unattended,
        )
        return cls(function, knobs, options, check_inputs, cold, budget, resume, time_limit)

    def tune_once(self, args: Sequence[Any], run_name: str, progress: Progress) -> SavedRun:
        """Search on one set of arguments, and save the run."""
        store = Store.of_owner()
        with self._prepare_search(args, progress) as search:
            checkpoint = search.checkpoint
            checkpoint.update(run_id=checkpoint.run_id or new_id())
            saved = measure_and_save(
                search.request,
                store,
                run_name,
                progress,
                search.executor,
                search.options,
                checkpoint.run_id,
                self.knobs.described,
            )
            checkpoint.update(run_id="")  # The run has finished, so there is nothing to resume.
        return saved

    def try_only(self, args: Sequence[Any], configs: Sequence[Config]) -> SweepRun:
        """Check and time only some of the configurations, and save nothing."""
        progress = Progress()
        with self._prepare_search(args, progress, is_partial=True) as search:
            options = search.options._replace(only=configs)
            run = measuring.measure(search.request, progress, None, search.executor, options)
        return as_sweep(run)

    def tune_sizes(
        self,
        make_args: Callable[[int], Sequence[Any]],
        sizes: list[int],
        run_name: str,
        progress: Progress,
    ) -> tuple[RuleRun, SavedRun]:
        """Build a dispatch rule over the sizes, saving it as a run while it is measured."""
        build_rule = partial(self._build_rule, make_args, sizes, progress)
        saved = save_while_measuring(
            build_rule, Store.of_owner(), run_name, progress, knob_values=self.knobs.described
        )
        if not (isinstance(saved.run, RuleRun) and saved.run.finished):
            raise InputError("The search stopped, because its run was deleted. Call `tune` again.")
        return saved.run, saved

    def _build_rule(
        self,
        make_args: Callable[[int], Sequence[Any]],
        sizes: list[int],
        progress: Progress,
        listeners: Listeners,
    ) -> RuleRun:
        """Search at each size. A configuration that faults at one size is skipped at every size."""
        size_name = "size"
        while size_name in self.knobs.axes:  # The size must not share a name with a knob.
            size_name = f"problem {size_name}"

        def measure_at(size: int, only: ConfigSubset, size_listeners: Listeners) -> SweepRun:
            with error_context(f"At {format_setting(size_name, size)}"):
                args = _args_for_size(make_args, size)
                with self._prepare_search(args, Progress(), checkpoint, size) as search:
                    silent_progress = Progress(cancelled=progress.cancelled)
                    options = search.options._replace(
                        only=self.knobs.listed if only is None else only
                    )
                    run = measuring.measure(
                        search.request, silent_progress, size_listeners, search.executor, options
                    )
                    return as_sweep(run)

        identity = (self.function, make_args, repr((sizes, self.knobs.axes)))
        with self._open_checkpoint(*identity) as checkpoint:
            rule = fit_dispatch_rule(sizes, size_name, measure_at, progress, listeners)
        fault_notes = [
            f"With {format_config(point.values)}: {point.reason}"
            for point in _faulted_points(checkpoint, self.knobs)
        ]
        rule = rule.with_changes(remarks=[*rule.remarks, *fault_notes])
        listeners.on_update(rule)
        return rule

    def _open_checkpoint(self, *identity: object) -> AbstractContextManager[Checkpoint]:
        """Open the checkpoint shared by calls with this identity and the same checking options."""
        key = fingerprint(
            *identity,
            repr((self.options.outputs, self.options.tolerance)),
            self.check_inputs is None,
            self.options.reference,
            self.knobs.where,
            self.time_limit,  # Raising the limit therefore retries whatever timed out.
        )
        return open_checkpoint(key, self.resume, self.time_limit)

    @contextmanager
    def _prepare_search(
        self,
        args: Sequence[Any],
        progress: Progress,
        shared_checkpoint: Checkpoint | None = None,
        size: int = 0,
        is_partial: bool = False,
    ) -> Iterator[_PreparedSearch]:
        """Set up the device, the checks and the checkpoint for a search on these arguments.

        A dispatch rule passes the checkpoint that all its sizes share, and the current size. The
        user's arrays are restored on exit.
        """
        validate_call(self.function, args)
        snapshot = snapshot_arguments(self.function, args)
        target = FunctionTarget(signature_of(self.function, snapshot.named))
        configs = self.knobs.varied_configs(MAX_BASELINE_TRIES if self.budget else MAX_POINTS)
        if not configs:
            raise InputError(
                "The `where` condition allows none of the configurations. Loosen that condition, "
                "or give other knob values."
            )
        first_call = partial(self.function, *args, **self.knobs.values_for(configs[0]))
        with ExitStack() as contexts:
            arguments = contexts.enter_context(restoring_arrays(snapshot, first_call))
            device = arguments.device
            request = self._build_request(target, configs[0], device)
            checkpoint = shared_checkpoint or contexts.enter_context(
                self._open_checkpoint(request.model_dump_json(), device.identity)
            )
            known_points = _resume_points(checkpoint, arguments, self.knobs)
            runnable_configs = [
                config for config in map(as_knobs, configs) if not checkpoint.fault_of(config)
            ]
            if not runnable_configs:
                raise InputError(f"No configuration ran. {known_points[-1].reason}")

            progress.report(0, "Compiling")
            check_inputs = self.check_inputs
            if callable(check_inputs):
                check_inputs = check_inputs(size)
            function = FunctionToTune(
                self.function, self.knobs, self.options, tries_all=not (self.budget or is_partial)
            )
            originals = CallInputs(args, snapshot, arguments)
            tensors = contexts.enter_context(
                function.prepared(
                    target.bytes_moved, originals, runnable_configs, checkpoint, check_inputs
                )
            )
            input_names = [array.name for array in tensors.arrays if array.role in ("in", "both")]
            # A shared checkpoint holds no checksums, because each size has different inputs.
            floats, integers = _checksums(arguments, [] if shared_checkpoint else input_names)
            checkpoint.update(float_checksums=floats, integer_checksums=integers)

            bench = Bench(device)
            bench.hold(target, tensors)
            batch_size = SMALLEST_BATCH if self.budget else 1
            options = SearchOptions(self.knobs.allows, known_points, batch_size, self.knobs.listed)
            yield _PreparedSearch(request, LocalExecutor(bench), options, checkpoint)
            checkpoint.log(trying="")  # The last timing sample has finished.

    def _build_request(
        self, target: FunctionTarget, first_config: Mapping[str, Value], device: Device
    ) -> Request:
        """Build and validate the request to search the knobs, starting from `first_config`."""
        request = Request(
            mix=Mix.of_target(target),
            choice=KernelChoice(knobs=as_knobs(first_config)),
            device="cpu" if device.is_cpu else "gpu",
            axes=self.knobs.axes,
            sampling=SamplingOptions(self.cold),
            budget=self.budget or None,
        )
        request.check(device.spec, self.knobs.listed)
        return request


@contextmanager
def restoring_arrays(snapshot: ArgumentSnapshot, call: Callable[[], Any]) -> Iterator[Arguments]:
    """Yield the user's arrays on their device, and restore their contents on exit.

    `call` is made only if the arguments alone do not show which device is used.
    """
    named = snapshot.named

    def get_results() -> NamedValues:
        arguments = Arguments(named, HostDevice())
        try:
            with suppress(Exception):  # A later call raises this again, where it can be reported.
                return ArgumentSnapshot([(RESULT, call())]).named
            return []
        finally:
            snapshot.restore()
            arguments.restore()

    with device_for(named, get_results) as device:
        device.synchronize()
        arguments = Arguments(named, device)
        try:
            yield arguments
        except ArrayReplacedError as error:
            array_name = str(error)
            raise InputError(
                f"The array `{array_name}` cannot be checked or restored, because the function "
                "replaces, reshapes or creates it. Return the new array, or write into the "
                "existing one. If the array is a gradient or a cache, allocate it before the call."
            ) from None
        finally:
            snapshot.restore()
            try:
                device.synchronize()
            except Exception as error:
                raise DeviceError(
                    f"A launch faulted ({first_line(error)}), and this process cannot use the GPU "
                    "again. Restart Python and repeat the `tune` call. Tuning will resume, and "
                    "will skip the configuration or the generated test inputs that caused the "
                    "fault."
                ) from None
            arguments.restore()
            device.synchronize()


def _args_for_size(make_args: Callable[[int], Sequence[Any]], size: int) -> Sequence[Any]:
    """Call the user's `args` function, and report any exception as an InputError."""
    try:
        return make_args(size)
    except Exception as error:
        raise InputError(f"`args` raised {type(error).__name__}: {first_line(error)}.") from error


def _output_names(outputs: str | Iterable[str] | None) -> list[str] | None:
    """Return the `outputs` option as a list of names, or None if it was not given."""
    if outputs is None:
        return None
    return [outputs] if isinstance(outputs, str) else list(outputs)


def require_function(name: str, value: object, example: str) -> None:
    """Raise InputError unless an option is None or callable."""
    if value is not None and not callable(value):
        raise InputError(
            f"`{name}` has type {type(value).__name__}. Give a function, such as `{example}`."
        )


def _require_number(name: str, value: object, maximum: float) -> None:
    """Raise InputError unless an option is None or a number from 0 to `maximum`."""
    if value is not None and not (isinstance(value, int | float) and 0 <= value <= maximum):
        raise InputError(f"`{name}` is {value!r}. Give a number from 0 up to {maximum:,.6g}.")


def _checksums(arguments: Arguments, names: Iterable[str]) -> tuple[Checksums, Checksums]:
    """Return the checksums of the named arrays: first the float arrays, then all the others."""
    floats: Checksums = {}
    integers: Checksums = {}
    for name in names:
        if view := arguments.views.get(name):
            checksums = floats if view.is_float else integers
            checksums[name] = arguments.checksum(name)
    return floats, integers


def _resume_points(checkpoint: Checkpoint, arguments: Arguments, knobs: UserKnobs) -> list[Point]:
    """Return the results of an earlier, interrupted call that are still valid.

    If any input's values have changed, the timings are discarded. Faults are discarded only if an
    integer input has changed, since new indices can fix a fault but new random floats cannot.
    """
    input_names = [*checkpoint.float_checksums, *checkpoint.integer_checksums]
    floats, integers = _checksums(arguments, input_names)
    if integers != checkpoint.integer_checksums:
        checkpoint.update(run_id="", faults={})
    elif floats != checkpoint.float_checksums:
        checkpoint.update(run_id="")
    saved_points: Sequence[Point] = []
    if checkpoint.run_id:
        with suppress(InputError):  # The run was never saved, or has been deleted.
            saved_points = Store.of_owner().open(checkpoint.run_id).points
    return [*saved_points, *_faulted_points(checkpoint, knobs)]


def _faulted_points(checkpoint: Checkpoint, knobs: UserKnobs) -> list[Point]:
    """Return a failed point for each configuration that the checkpoint says to skip."""
    return [
        Point(knobs.labels(json.loads(config_key)), "failed", reason)
        for config_key, reason in checkpoint.faults.items()
        if not is_about_inputs(config_key)
    ]
