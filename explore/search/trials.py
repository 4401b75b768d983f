"""Planning a request's configurations, and working out which launches need to be timed.

A workload consists of one or more calls. A trial is one distinct way of launching one call.
Configurations that would launch a call identically share its trial, so it is timed only once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gridstride.explore.execution.point import LaunchRecord
from gridstride.explore.execution.worker.messages import Candidate, DeviceInfo
from gridstride.explore.request.axes import (
    LAUNCH_AXIS,
    sort_axis_values,
    starting_values,
    upstream_values,
)
from gridstride.explore.request.request import CUSTOM_CONFIG_NAME, Request
from gridstride.explore.runs.records.sweep_run import START
from gridstride.explore.workloads.mix import CountedCall, Mix
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.kernel import GpuKernel
from gridstride.kernels.planning.knobs import PRESET, Value
from gridstride.kernels.planning.specs import DeviceSpec
from gridstride.kernels.runtime.libraries import LibraryName
from gridstride.kernels.targets.op.reshaping import total_size
from gridstride.kernels.targets.target import Target, Variant

# How a configuration would run each call, by the call's index, or the reason why it cannot run.
_Variants = Mapping[int, Variant] | str


@dataclass(frozen=True)
class CallTrial:
    """One distinct way of launching one distinct call."""

    call: int  # This is an index into `TrialTable.calls`.
    candidate: Candidate
    refusal: str = ""  # This says why the launch is illegal, if it is.
    # A single launch sets the kernel's entry point, so that its pictures can show the register
    # count that the GPU reports.
    entry: str = ""


@dataclass(eq=False)
class Configuration:
    """A value for each knob, together with the trials that measure it."""

    values: dict[str, Value]
    calls: Sequence[CountedCall] = ()
    # `trials` and `launched` have one item per call. Trials may be shared, but `launched` has the
    # knob values as this configuration gives them.
    trials: tuple[int, ...] = ()
    launched: Sequence[LaunchRecord | None] = ()
    illegal_reason: str = ""  # This says why the configuration cannot be launched, if it cannot.
    steps_from_start: Sequence[int] = ()  # This has the distance along each axis.
    # A duplicate refers to the configuration that makes the same launches and represents it.
    duplicate_of: "Configuration | None" = field(default=None, repr=False)

    @property
    def is_distinct(self) -> bool:
        """Whether the configuration is legal and is not a duplicate of another."""
        return not self.illegal_reason and not self.duplicate_of


class TrialTable:
    """The calls, trials and configurations of one request.

    For a single launch, the table starts with everything to be compared. For a sweep or a search,
    it starts with only the references (the starting configuration and the `after` preset), and the
    strategy adds the rest.
    """

    def __init__(self, request: Request, device: DeviceInfo) -> None:
        self._request = request
        self._spec = device.spec
        self._representatives: dict[tuple[int, ...], Configuration] = {}
        self.calls: list[Target] = []
        self.trials: list[CallTrial] = []
        self.references: dict[str, Configuration] = {}
        self.upstream: dict[str, Value] = {}
        self.chosen = ""
        self._trial_numbers: dict[object, int] = {}
        self._mixes: dict[tuple[Value, ...], tuple[Mix, int]] = {}
        self.configurations: list[Configuration] = []
        if request.goal == "launch":
            self.configurations = self._launch_configurations(device.libraries)
        else:
            self._add_references()

    def _launch_configurations(self, installed: Sequence[LibraryName]) -> list[Configuration]:
        """List what a launch compares: the user's configuration, the presets and the libraries.

        This also sets `chosen` to the name of the user's configuration, which is a preset's name if
        it makes the same launches as that preset.
        """
        request = self._request
        target = request.target
        presets: dict[str, _Variants] = {
            name: self._variants_or_reason(KernelChoice(name))
            for name in target.presets(self._spec)
            if request.with_presets or name == request.choice.preset
        }
        user_variants = target.variants(request.choice, self._spec)
        matching_presets = [
            name for name, variants in presets.items() if _same_launches(user_variants, variants)
        ]
        if request.choice.preset in matching_presets:
            self.chosen = request.choice.preset
        elif matching_presets:
            self.chosen = matching_presets[0]
        else:
            self.chosen = CUSTOM_CONFIG_NAME

        candidates: dict[str, tuple[Candidate, _Variants]] = {}
        if self.chosen == CUSTOM_CONFIG_NAME:
            candidates[CUSTOM_CONFIG_NAME] = request.choice, user_variants
        for name in target.presets(self._spec):
            if request.with_presets or name == self.chosen:
                candidates[name] = KernelChoice(name), presets[name]
        for extra_name, choice in request.also.items():
            candidates[extra_name] = choice, target.variants(choice, self._spec)
        if target.has_library_versions:
            for library in installed if request.libraries is None else request.libraries:
                candidates[library] = library, {}
        return [self._plan_named(name, *candidate) for name, candidate in candidates.items()]

    def _variants_or_reason(self, choice: KernelChoice) -> _Variants:
        try:
            return self._request.target.variants(choice, self._spec)
        except InputError as error:
            return str(error)

    def _plan_named(self, name: str, candidate: Candidate, variants: _Variants) -> Configuration:
        """Add trials for one named configuration of a launch, which may be refused call by call."""
        mix, _ = self._mix_at({})
        first_trial = len(self.trials)
        launched = []
        for call_number, call in enumerate(mix.calls):
            if isinstance(variants, str):
                variant = None
                refusal = variants
            else:
                variant = variants.get(call.index)
                refusal = variant.refusal if variant else ""
            plan = variant.plan if variant else None
            entry = plan.entry if plan and isinstance(plan.kernel, GpuKernel) else ""
            self.trials.append(CallTrial(call_number, candidate, refusal, entry))
            launched.append(LaunchRecord.of_variant(variant) if variant and not refusal else None)
        trials = tuple(range(first_trial, len(self.trials)))
        return Configuration({LAUNCH_AXIS: name}, mix.calls, trials, launched)

    def add(
        self, knob_values: Sequence[dict[str, Value]], on_progress: Callable[[float], None]
    ) -> list[Configuration]:
        """Plan a configuration for each set of knob values, add them to the table and return them.

        `on_progress` is called with the fraction that has been planned so far.
        """
        added = []
        for index, values in enumerate(knob_values):
            on_progress(index / len(knob_values))
            config = self._plan(values, self._request.choice_at(values))
            config.steps_from_start = [self._steps[knob][value] for knob, value in values.items()]
            added.append(config)
        self.configurations += added
        self._mark_duplicates(added)
        return added

    def deduplicate_configs(self) -> None:
        """Mark duplicates again across the whole table, after a search added to it in batches."""
        self._representatives.clear()
        self._mark_duplicates(self.configurations)

    def _mark_duplicates(self, configurations: Sequence[Configuration]) -> None:
        """Set `duplicate_of` on each configuration that makes the same launches as another.

        The configuration that is nearest to the starting one represents its duplicates.
        """

        def distance_from_start(config: Configuration) -> tuple[int, int]:
            changed_knobs = len(config.steps_from_start) - config.steps_from_start.count(0)
            return changed_knobs, sum(config.steps_from_start)

        legal = (config for config in configurations if not config.illegal_reason)
        for config in sorted(legal, key=distance_from_start):
            representative = self._representatives.setdefault(config.trials, config)
            config.duplicate_of = None if representative is config else representative

    @cached_property
    def _steps(self) -> dict[str, dict[Value, int]]:
        """The number of steps from the starting value to each value, by knob."""
        request = self._request
        start = starting_values(request.mix, request.choice, self._spec)
        return {
            knob: _steps_from(start.get(knob), values, self._spec)
            for knob, values in request.axes.items()
        }

    def _add_references(self) -> None:
        """Plan what a sweep is compared with: the starting configuration and `after`, if any."""
        request = self._request
        choices = {START: request.choice}
        if "after" in request.target.presets(self._spec):
            choices["after"] = KernelChoice("after")
            self.upstream = upstream_values(request.mix, request.choice, self._spec)
        if not request.workload_axes:
            self.references = {name: self._plan({}, choice) for name, choice in choices.items()}

    def _plan(self, values: dict[str, Value], choice: KernelChoice) -> Configuration:
        """Plan one configuration of a sweep. It is illegal if any one of its calls is."""
        error_prefix = ""
        variants = []
        try:
            mix, first_call = self._mix_at(values)
            if "size" in self._request.workload_axes:
                # Shapes are whole numbers, so the real size may differ from the requested one.
                values = {**values, "size": total_size(mix.cases[0].workload)}
            for call in mix.calls:
                if len(mix.cases) > 1:
                    error_prefix = f"On {mix.cases[call.case_index].label}: "
                variant = call.target.variant(choice, self._spec)
                if variant.refusal:
                    raise InputError(variant.refusal)
                variants.append(variant)
        except InputError as error:
            return Configuration(values, illegal_reason=f"{error_prefix}{error}")
        if not variants:
            return Configuration(
                values, illegal_reason="The output is empty, so nothing would be launched."
            )
        trials = tuple(
            self._find_or_add_trial(call_number, variant, choice)
            for call_number, variant in enumerate(variants, first_call)
        )
        return Configuration(
            values, mix.calls, trials, list(map(LaunchRecord.of_variant, variants))
        )

    def _mix_at(self, values: Mapping[str, Value]) -> tuple[Mix, int]:
        """Return the workloads for these axis values, and their first call's index in `calls`.

        Workloads that the table has not seen yet have their calls appended to `calls`.
        """
        key = tuple(values[name] for name in self._request.workload_axes)
        if key not in self._mixes:
            mix = self._request.mix_at(values)
            self._mixes[key] = mix, len(self.calls)
            self.calls += [call.target for call in mix.calls]
        return self._mixes[key]

    def _find_or_add_trial(self, call: int, variant: Variant, choice: KernelChoice) -> int:
        """Return the index of the trial that launches this call this way, adding it if new."""
        number = self._trial_numbers.setdefault((call, variant.identity), len(self.trials))
        if number == len(self.trials):
            self.trials.append(CallTrial(call, choice))
        return number


def _same_launches(first: Mapping[int, Variant], second: _Variants) -> bool:
    """Return whether two configurations use the same kernel and knobs on every call."""
    return not isinstance(second, str) and all(
        (variant.kernel, variant.knobs) == (second[call].kernel, second[call].knobs)
        for call, variant in first.items()
    )


def _steps_from(
    start: Value | None, values: Sequence[Value], device: DeviceSpec
) -> dict[Value, int]:
    """Return how many places each value lies from `start` when the values are sorted."""
    ordered = sort_axis_values([*values, start or PRESET], device)
    origin = ordered.index(start or PRESET)
    return {value: abs(index - origin) for index, value in enumerate(ordered)}
