"""Checking a configuration's output with no GPU, by simulating it and the baseline.

The whole launch is simulated if it is small, or if its named sizes can be reduced until it is. The
checks are then the same as on a GPU. Otherwise only a sample of the blocks is compared.
"""

from dataclasses import dataclass
from functools import cached_property

from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.results import TimeLimitError, UnsupportedError
from gridstride.kernels.targets.simulating import SimulatedVerdict
from gridstride.kernels.targets.source.building import build_kernel
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.full_size_check import find_full_size_problem
from gridstride.kernels.targets.source.legality import check_launchable
from gridstride.kernels.targets.source.prepared import PreparedSource
from gridstride.kernels.targets.source.reach import probe_plan
from gridstride.kernels.targets.source.reduced_sizes import (
    Reduction,
    longest_array,
    reduced_grid_cap,
    reductions,
)
from gridstride.kernels.targets.source.sampled_check import (
    SampledCheck,
    error_verdict,
    reference_phrase,
)
from gridstride.kernels.targets.source.simulated_device import SimulatedDevice, SimulatedLaunchError
from gridstride.kernels.targets.source.simulation import (
    DescribedSimulation,
    simulate_description,
    with_line_info,
)
from gridstride.kernels.targets.source.sizes import array_lengths, names_behind, with_sizes
from gridstride.kernels.targets.source.source_unit import (
    description_for_plan,
    source_for_plan,
    whole_source,
)
from gridstride.kernels.targets.source.target import SourceTarget
from gridstride.kernels.targets.target import Variant
from gridstride.kernels.units import count_noun, join_words

# A launch is simulated whole only within these limits, at which it takes about a second.
_MAX_ELEMENTS = 2**22
_MAX_WARP_INSTRUCTIONS = 8_000_000
# Generated inputs take about ten more launches of the baseline, so they have tighter limits.
_MAX_ELEMENTS_FOR_GENERATED_INPUTS = 2**18
_MAX_WARP_INSTRUCTIONS_FOR_GENERATED_INPUTS = 600_000
_ESTIMATE_SECONDS = 2


@dataclass(frozen=True)
class _Unusable:
    """Why the baseline gives no reference at some sizes."""

    reason: str
    is_too_large: bool = False


class SimulatedOutputCheck:
    """Checks configurations of a described kernel against its baseline, in the simulator.

    The baseline's outputs are computed when they are first needed, and then kept. A check compiles
    the kernel, so make it only in a process that can be killed.
    """

    def __init__(self, description: KernelDescription, gpu: GpuSpec) -> None:
        self._target = SourceTarget(_with_line_info(description)).for_device(gpu)
        self._gpu = gpu
        self._references: dict[tuple[tuple[str, int], ...], PreparedSource | _Unusable] = {}

    def check(self, knobs: Knobs) -> SimulatedVerdict:
        """Check one configuration. Knobs that are not given keep their starting values.

        A configuration that does not compile, or that the GPU cannot launch, is wrong. Raises
        InputError for a knob that the kernel does not have.
        """
        plan = self._target.plan(KernelChoice(knobs=knobs), self._gpu)
        try:
            if plan.violations:
                raise InputError(plan.rejection_reason)
            check_launchable(plan, build_kernel(source_for_plan(plan), self._gpu.architecture))
        except InputError as error:
            return SimulatedVerdict("wrong", f"This configuration cannot be launched. {error}")
        try:
            return self._check_launchable(plan)
        except InputError as error:
            return SimulatedVerdict("unchecked", f"The output was not checked. {error}")

    @cached_property
    def _device(self) -> SimulatedDevice:
        return SimulatedDevice()

    @cached_property
    def _baseline(self) -> Plan:
        return self._target.baseline_plan(self._gpu)

    @cached_property
    def _baseline_probe(self) -> DescribedSimulation:
        return probe_plan(self._baseline, whole_grid=True)

    @cached_property
    def _sampled_check(self) -> SampledCheck:
        return SampledCheck(self._device, self._baseline)

    def _check_launchable(self, plan: Plan) -> SimulatedVerdict:
        """Use the first method that supports a verdict. Raises InputError if none does."""
        for reduction in reductions(plan, self._baseline):
            try:
                reduced = self._reduced_plan(plan, reduction)
            except InputError:
                continue  # The description is not valid at these sizes.
            reference = self._reference(reduced, reduction)
            if isinstance(reference, PreparedSource):
                if verdict := self._check_whole_launch(plan, reduced, reduction, reference):
                    return verdict
            elif not reduction.sizes and not reference.is_too_large:
                return _verdict_without_reference(plan, reference.reason)
        _require_same_lengths(plan, self._baseline)
        try:
            return self._sampled_check.check(plan)
        except UnsupportedError:
            raise
        except InputError as error:
            raise InputError(f"The launch is too large to simulate in full. {error}") from None

    def _reduced_plan(self, plan: Plan, reduction: Reduction) -> Plan:
        """Plan a configuration at reduced sizes. Raises InputError if it is not valid there."""
        if not reduction.sizes:
            return plan
        target = SourceTarget(with_sizes(self._target.source, reduction.sizes))
        target.starting_plan(self._gpu)
        reduced = target.plan(KernelChoice(knobs=plan.knobs), self._gpu)
        if cap := reduced_grid_cap(plan, reduced.launches[0]):
            reduced = target.plan(KernelChoice(knobs={**plan.knobs, "grid_cap": cap}), self._gpu)
        if reduced.violations or not target.allows(reduced.knobs):
            raise InputError("The configuration is not allowed at the reduced sizes.")
        return reduced

    def _reference(self, reduced: Plan, reduction: Reduction) -> PreparedSource | _Unusable:
        """Return the baseline's outputs at a plan's sizes, which are computed only once."""
        key = tuple(reduction.sizes.items())
        if key not in self._references:
            try:
                self._references[key] = self._run_baseline(reduced)
            except UnsupportedError:
                raise
            except SimulatedLaunchError as error:
                reason = f"The simulator found an error in the baseline. {error}"
                self._references[key] = _Unusable(reason)
            except InputError as error:
                self._references[key] = _Unusable(str(error), isinstance(error, TimeLimitError))
        return self._references[key]

    def _run_baseline(self, reduced: Plan) -> PreparedSource:
        """Compute the references at a plan's sizes. Raises TimeLimitError if that would be slow."""
        target = SourceTarget(reduced.call.settings)
        baseline = target.baseline_plan(self._gpu)
        _require_same_lengths(reduced, baseline)
        elements = longest_array(target.source)
        if elements > _MAX_ELEMENTS:
            raise TimeLimitError("The arrays are too long.")
        options = SimulationOptions(sample=True, seconds=_ESTIMATE_SECONDS)
        description = description_for_plan(baseline)
        estimate = simulate_description(description, self._gpu, options, baseline.knobs).result
        if estimate.errors:
            raise SimulatedLaunchError(estimate.errors[0])
        instructions = estimate.counts.get("warp_instructions", 0)
        if estimate.is_cut_short or instructions > _MAX_WARP_INSTRUCTIONS:
            raise TimeLimitError("The launch runs too many instructions.")
        is_quick = (
            elements <= _MAX_ELEMENTS_FOR_GENERATED_INPUTS
            and instructions <= _MAX_WARP_INSTRUCTIONS_FOR_GENERATED_INPUTS
        )
        prepared = PreparedSource(target.call, self._device, baseline, checks_constants=False)
        prepared.take_references(given_inputs_only=not is_quick)
        return prepared

    def _check_whole_launch(
        self, plan: Plan, reduced: Plan, reduction: Reduction, reference: PreparedSource
    ) -> SimulatedVerdict | None:
        """Simulate every block. Returns None if the reduction may have caused a failure."""
        conditions = _describe_reduction(plan, reduced, reduction)
        try:
            result = reference.check(Variant.of_plan(reduced))
        except TimeLimitError:
            return None
        except SimulatedLaunchError as bug:
            # A kernel that is not told a size may check its indices against a compiled-in one.
            may_overrun = bug.error.kind == "out_of_bounds" and not _passes_sizes(plan, reduction)
            if may_overrun or not reduction.is_exact:
                return None
            return SimulatedVerdict("wrong", f"The simulator found an error{conditions}. {bug}")
        if result.failure:
            if not reduction.is_exact:
                return None
            if result.sufficient_rtol and reference.built(reduced).has_atomics:
                raise InputError(
                    "The simulated output is just outside the tolerance, and the order of the "
                    "kernel's atomics may be the cause. If it is, set "
                    f"`rtol = {result.sufficient_rtol:g}`."
                )
            message = f"The simulated output is wrong{conditions}. {result.failure}"
            return SimulatedVerdict("wrong", message)
        if reduction.sizes and (problem := find_full_size_problem(plan, self._baseline_probe)):
            return problem
        inputs = "described and generated" if reference.has_generated_inputs else "described"
        if conditions:
            conditions = f",{conditions}"
        return SimulatedVerdict(
            "correct",
            f"The simulated output matched {reference_phrase(self._target.source)} on the {inputs} "
            f"inputs{conditions}.",
        )


def _with_line_info(description: KernelDescription) -> KernelDescription:
    """Add the simulator's compiler option, so that each configuration is compiled only once."""
    options = with_line_info(whole_source(description)).options
    earlier = description.earlier and _with_line_info(description.earlier)
    return description.model_copy(update={"options": options, "earlier": earlier})


def _require_same_lengths(plan: Plan, baseline: Plan) -> None:
    """Raise InputError unless the baseline, which may be an earlier version, has equal arrays."""
    scratch = {
        array.name
        for version in (plan, baseline)
        for array in description_for_plan(version).arrays
        if array.role == "scratch"
    }
    differences = array_lengths(plan).items() ^ array_lengths(baseline).items()
    if {name for name, _ in differences} - scratch:
        raise InputError("The two versions of the kernel do not have the same arrays.")


def _verdict_without_reference(plan: Plan, reason: str) -> SimulatedVerdict:
    """Look for errors in a launch whose baseline is unusable. Raises InputError if it has none."""
    options = SimulationOptions(seconds=10, samples_if_late=True)
    result = simulate_description(description_for_plan(plan), plan.gpu, options, plan.knobs).result
    if not result.errors:
        raise InputError(reason)
    return error_verdict(result)


def _passes_sizes(plan: Plan, reduction: Reduction) -> bool:
    """Return whether the kernel's scalar arguments depend on every reduced size."""
    description = description_for_plan(plan)
    scalars = [item.value for item in description.arguments if item.value and not item.address_of]
    return reduction.sizes.keys() <= names_behind(scalars, description)


def _describe_reduction(plan: Plan, reduced: Plan, reduction: Reduction) -> str:
    """Return words such as " with n reduced to 20,011", or "" if nothing was reduced."""
    changes = [(name, f"{size:,}") for name, size in reduction.sizes.items()]
    if not changes:
        return ""
    if reduced.knobs != plan.knobs:
        changes.append(("the grid cap", count_noun(reduced.launches[0].grid[0], "block")))
    (name, value), *others = changes
    phrases = [f"{name} reduced to {value}", *(f"{name} to {value}" for name, value in others)]
    return f" with {join_words(phrases)}"
