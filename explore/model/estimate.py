"""Estimate a workload's latency and where the time goes, and describe the result.

The cost model splits a latency into parts, such as moving bytes and starting blocks. If the same
launches were measured or recorded, that latency replaces the model's total.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gridstride.explore.execution.point import Point
from gridstride.explore.formatting import (
    describe_error_band,
    format_latency_for_source,
    format_provenance,
    format_ratio,
)
from gridstride.explore.model.calibration import Calibration, SimulationModel
from gridstride.explore.model.costs import PARTS
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import NativeRun
from gridstride.explore.runs.records.recommendation import CLEAR_RATIO_WITHOUT_BAND
from gridstride.explore.workloads.plans import WorkloadPlans
from gridstride.kernels.costs.device import BYTES, LAUNCHES
from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import name_in_sentence
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import GpuSpec, published_spec
from gridstride.kernels.runtime.statistics import Interval, weighted_sum
from gridstride.kernels.units import format_bytes, format_percent

# A workload with more distinct calls than this is estimated from a sample of them.
_MAX_CALLS_ESTIMATED_EXACTLY = 32

# This is a plan's recorded result, together with the run that it came from.
RecordedResult = tuple[Point, NativeRun]
# A lookup returns the recorded result of a plan, or None if there is none.
RecordingLookup = Callable[[Plan], RecordedResult | None]


@dataclass(frozen=True)
class Estimate:
    """A latency and its split into parts.

    The split always comes from the cost model. The total may be estimated, recorded or measured.
    """

    parts_us: dict[str, float]
    latency_us: Interval  # For an estimated total, the interval is the model's error band.
    provenance: str

    @property
    def source(self) -> str:
        """The origin of the total: "estimated", "recorded" or "measured"."""
        return self.provenance.partition(" ")[0]

    @property
    def latency_text(self) -> str:
        """The latency as text, rounded and prefixed with "about" if it is estimated."""
        return format_latency_for_source(self.latency_us.value, self.source)

    @property
    def error_band_text(self) -> str:
        """A sentence that gives the error band, or says that there is none."""
        latency = self.latency_us
        if not latency.half_width:
            return describe_error_band(None)
        return describe_error_band((latency.low / latency.value, latency.high / latency.value))

    def with_known_latency(self, latency_us: Interval, provenance: str) -> "Estimate":
        """Return a copy with a measured or recorded total, and the parts scaled to match it."""
        scale = latency_us.value / self.latency_us.value
        parts = {name: time * scale for name, time in self.parts_us.items()}
        return Estimate(parts, latency_us, provenance)


class _Representative(NamedTuple):
    """A plan that stands for a group of calls, with the factors that scale it to the group."""

    plan: Plan
    launch_factor: float
    work_factor: float


def estimate(
    plans: WorkloadPlans, calibration: Calibration, recorded: RecordingLookup = lambda _: None
) -> Estimate:
    """Estimate the total latency of a workload's plans, which must be within the launch limits.

    If `recorded` has a result for every call, their sum is used as the total. Raises InputError if
    a call's tensors do not fit in the GPU's memory.
    """
    launched = [plan for plan in plans.per_call if plan.launches]
    for plan in launched:
        check_fits_in_memory(plan, calibration.gpu)
    modelled = _estimate_from_model(launched, calibration)
    if not launched:
        return modelled

    results = []
    for plan in launched:
        result = recorded(plan)
        if not result:
            return modelled
        results.append(result)
    latency = weighted_sum((point.latency_us, 1) for point, _ in results if point.latency_us)
    _, first_run = results[0]
    return modelled.with_known_latency(latency, first_run.provenance)


def _estimate_from_model(plans: Sequence[Plan], calibration: Calibration) -> Estimate:
    """Add up the cost model's estimates of the plans, without using any recording."""
    representatives = list(_representatives(plans))
    parts = dict.fromkeys(PARTS, 0.0)
    for plan, launch_factor, work_factor in representatives:
        for name, time in calibration.parts_us(plan).items():
            parts[name] += time * (launch_factor if name == LAUNCHES else work_factor)
    band = calibration.error_band(representative.plan for representative in representatives)
    return _sum_of_parts(parts, band, calibration.gpu, calibration.carried_from)


def estimate_simulated(demands: SimulatedDemands, model: SimulationModel) -> Estimate:
    """Estimate the latency of a user's kernel from the simulator's counts of one launch."""
    return _sum_of_parts(model.parts_us(demands), model.error_band, model.gpu, model.carried_from)


def _sum_of_parts(
    parts: dict[str, float], band: tuple[float, float] | None, gpu: GpuSpec, carried_from: str
) -> Estimate:
    latency = sum(parts.values())
    low, high = band or (1, 1)
    assumptions = f"cold L2, using the model of the {carried_from}" if carried_from else "cold L2"
    origin = format_provenance("estimated", gpu.name, how=assumptions)
    return Estimate(parts, Interval(latency, latency * low, latency * high), origin)


def check_fits_in_memory(plan: Plan, gpu: GpuSpec) -> None:
    """Raise InputError if the plan's tensors exceed the GPU's memory, where that is known."""
    memory_bytes = gpu.memory_bytes or published_spec(gpu).memory_bytes
    needed_bytes = plan.call.array_bytes
    if 0 < memory_bytes < needed_bytes:
        raise InputError(
            f"These tensors take {format_bytes(needed_bytes)} but the {gpu.name} has "
            f"{format_bytes(memory_bytes)} of memory, so the latency cannot be estimated. Use "
            "smaller tensors."
        )


def _representatives(plans: Sequence[Plan]) -> Iterator[_Representative]:
    """Yield a few plans that, once scaled, stand for all of `plans`.

    If there are few distinct plans, each stands for its own repeats. Otherwise plans are grouped by
    kernel and by size to within a factor of two, and each group is represented by its median.
    """
    repeats = Counter(map(id, plans))
    if len(repeats) <= _MAX_CALLS_ESTIMATED_EXACTLY:
        plan_by_id = {id(plan): plan for plan in plans}
        for plan_id, count in repeats.items():
            yield _Representative(plan_by_id[plan_id], count, count)
        return
    groups: dict[tuple[str, int], list[Plan]] = {}
    for plan in plans:
        size_class = int(math.log2(plan.call.elements))
        groups.setdefault((plan.kernel.name, size_class), []).append(plan)
    for group in groups.values():
        median = sorted(group, key=lambda plan: plan.call.elements)[len(group) // 2]
        launch_factor = sum(len(plan.launches) for plan in group) / len(median.launches)
        work_factor = sum(plan.call.elements for plan in group) / median.call.elements
        yield _Representative(median, launch_factor, work_factor)


def estimate_all(
    plans: Mapping[str, WorkloadPlans | InputError],
    calibration: Calibration,
    recorded: RecordingLookup,
    run: LaunchRun | None,
) -> dict[str, Estimate]:
    """Estimate each named configuration that can launch, and skip the others.

    A latency that `run` measured takes priority over a recorded or estimated one.
    """
    estimates = {
        name: estimate(config_plans, calibration, recorded)
        for name, config_plans in plans.items()
        if isinstance(config_plans, WorkloadPlans) and not config_plans.violations
    }
    if run:
        for name, point in run.totals.items():
            if name in estimates and point.samples and point.latency_us:
                estimates[name] = estimates[name].with_known_latency(
                    point.latency_us, run.provenance
                )
    return estimates


def no_estimates_message(gpu: GpuSpec) -> str:
    """Return the message for a GPU whose latencies cannot be estimated."""
    return (
        f"The memory bandwidth of the {gpu.name} is not known, so gridstride cannot estimate "
        "latencies. Launch plans and limits are still available. Choose a specific GPU model, or "
        "run `gridstride record` on this GPU."
    )


def describe_estimate(chosen: str, estimates: Mapping[str, Estimate]) -> str:
    """Describe the chosen configuration's latency and its largest part.

    If another of the `estimates` is clearly faster, a last sentence names the fastest.
    """
    chosen_estimate = estimates[chosen]
    latency = chosen_estimate.latency_us
    if not latency.value:
        return "The output is empty, so nothing is launched."
    finding = _describe_largest_part(chosen_estimate)

    fastest_name = clearly_faster_alternative(chosen, estimates)
    if not fastest_name:
        return finding
    fastest = estimates[fastest_name]
    verb = "would be about" if "estimated" in (chosen_estimate.source, fastest.source) else "was"
    speedup = format_ratio(latency.value / fastest.latency_us.value)
    subject = name_in_sentence(fastest_name, is_first_word=True)
    return f"{finding} {subject} {verb} {speedup} faster."


def clearly_faster_alternative(chosen: str, estimates: Mapping[str, Estimate]) -> str | None:
    """Return the name of the fastest estimate if it is clearly faster than the chosen one."""
    latency = estimates[chosen].latency_us
    fastest_name, fastest = min(estimates.items(), key=lambda item: item[1].latency_us.value)
    is_close = latency.value < CLEAR_RATIO_WITHOUT_BAND * fastest.latency_us.value
    if (is_close and not latency.half_width) or not fastest.latency_us.differs_from(latency):
        return None
    return fastest_name


def _describe_largest_part(estimate: Estimate) -> str:
    """Give a latency and its source, and say what share of it the largest part takes."""
    largest_part, time = max(estimate.parts_us.items(), key=lambda item: item[1])
    share = format_percent(time / estimate.latency_us.value)
    spent_on_or_lost_to = "spent on" if largest_part in (BYTES, LAUNCHES) else "lost to"
    return (
        f"{estimate.source.capitalize()} at {estimate.latency_text}. According to the cost model, "
        f"{share} of that time is {spent_on_or_lost_to} {largest_part}."
    )
