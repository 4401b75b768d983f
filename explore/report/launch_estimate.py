"""The parts of a report that give a simulated launch's estimated latency, and what fixes save."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gridstride.explore.formatting import format_rounded_latency
from gridstride.explore.model.calibration import SimulationModel
from gridstride.explore.model.estimate import Estimate, estimate_simulated
from gridstride.explore.report.plots.estimates import breakdown_figure
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.report import Metric, Picture
from gridstride.explore.report.table import Column, Table
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.kernels.costs import device as parts
from gridstride.kernels.costs.simulated import SimulatedDemands
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.results import Finding, LaunchResult
from gridstride.kernels.units import format_percent

PART_MEANINGS = {
    parts.BYTES: "Data moves to or from device memory, at the GPU's full bandwidth.",
    parts.L2_TRAFFIC: "The L2 cache serves the stores, and the loads that miss in L1.",
    parts.ATOMICS: "Atomics on global memory take turns in the L2 cache.",
    parts.L1_TRAFFIC: "The L1 cache serves loads, stores, shared memory and barriers.",
    parts.ARITHMETIC: "The GPU issues and executes instructions.",
    parts.IN_FLIGHT: "Warps wait for results, and too few other warps are ready to run meanwhile.",
    parts.BLOCKS: "The GPU cannot start blocks as fast as they finish.",
    parts.LAUNCHES: "Even an empty kernel takes this long.",
}
_MIN_LISTED_SHARE = 0.01
_MIN_NOTABLE_SAVING = 0.03
_BAR_CHARACTERS = 25
_MAX_FIXES_DRAWN = 3
_AS_WRITTEN = "as written"


@dataclass(frozen=True)
class LaunchEstimate:
    """One launch's estimated latency on the model's GPU, ready to be shown."""

    demands: SimulatedDemands
    model: SimulationModel
    findings: tuple[Finding, ...] = ()
    has_guessed_sizes: bool = False

    @cached_property
    def estimate(self) -> Estimate:
        return estimate_simulated(self.demands, self.model)

    @property
    def latency_us(self) -> float:
        return self.estimate.latency_us.value

    @property
    def metric(self) -> Metric:
        label = f"Latency (estimated, {self.model.gpu.name})"
        if self.has_guessed_sizes:
            label = "Estimate at guessed sizes"
        text = self.estimate.latency_text
        return Metric("estimate", label, self.latency_us, text, self.summary)

    @property
    def summary(self) -> str:
        """Sentences that give the latency, the GPU that it is for, and its error band."""
        latency = self.estimate.latency_us
        sizes = " at the guessed sizes" if self.has_guessed_sizes else ""
        sentences = [
            f"The estimated latency{sizes} is {self.estimate.latency_text} on the "
            f"{self.model.gpu.name}, with a cold L2 cache."
        ]
        if self.model.error_band:
            low, high = map(format_rounded_latency, (latency.low, latency.high))
            sentences.append(f"Its error band is {low} to {high}.")
        else:
            sentences.append("No error band is known, because the model is untested on this GPU.")
        if self.has_guessed_sizes:
            sentences.append("Your own sizes may give a very different latency.")
        return " ".join(sentences)

    def saving_us(self, finding: Finding) -> float:
        """Estimate how much sooner the launch would end if only this finding were fixed."""
        return max(self.latency_us - self.model.latency_us(finding.demands_if_fixed), 0)

    def describe_saving(self, finding: Finding) -> str:
        saving = self.saving_us(finding)
        share = saving / self.latency_us
        opening = "At the guessed sizes, fixing" if self.has_guessed_sizes else "Fixing"
        if share < _MIN_NOTABLE_SAVING:
            return (
                f"{opening} this would probably save little. It matters more in a launch that "
                "keeps the GPU busy."
            )
        return (
            f"{opening} this would save an estimated {format_rounded_latency(saving)} "
            f"({format_percent(share)})."
        )

    @property
    def main_parts(self) -> list[tuple[str, float]]:
        """The parts of the latency that are not negligible, with the largest first."""
        ordered = sorted(self.estimate.parts_us.items(), key=lambda part: -part[1])
        return [part for part in ordered if part[1] >= _MIN_LISTED_SHARE * self.latency_us]

    @property
    def parts_table(self) -> Table[tuple[str, float]]:
        """Where the time goes. Its bars stand in for the picture in a terminal."""

        def bar(part: tuple[str, float]) -> str:
            filled = max(round(_BAR_CHARACTERS * part[1] / self.latency_us), 1)
            return ("█" * filled).ljust(_BAR_CHARACTERS, "·")

        columns: list[Column[tuple[str, float]]] = [
            Column("part", "part", lambda part: part[0]),
            Column("time", "time", lambda part: part[1], format_rounded_latency),
            Column("share", "share", lambda part: part[1] / self.latency_us, format_percent),
            Column("bar", "", bar),
        ]
        return Table("time", "Where the time goes (estimated)", self.main_parts, columns)

    @property
    def picture(self) -> Picture:
        """Where the time goes, as the kernel is written and with each main finding fixed."""
        return Picture("time", "Where the time goes", self._draw, self.summary)

    def _draw(self) -> Figure:
        estimates = {_AS_WRITTEN: self.estimate}
        for number, finding in enumerate(self.findings[:_MAX_FIXES_DRAWN], 1):
            label = f"line {finding.line} fixed" if finding.line else "launch fixed"
            if label in estimates:
                label = f"finding {number} fixed"
            estimates[label] = estimate_simulated(finding.demands_if_fixed, self.model)
        return breakdown_figure(estimates, _AS_WRITTEN)

    def to_json(self) -> dict[str, Any]:
        latency = self.estimate.latency_us
        return {
            "latency_us": latency.value,
            "error_band_us": [latency.low, latency.high] if self.model.error_band else None,
            "parts_us": self.estimate.parts_us,
            "guessed_sizes": self.has_guessed_sizes,
        }


def estimate_launch(
    result: LaunchResult, gpu: GpuSpec, library: RecordingLibrary
) -> LaunchEstimate | None:
    """Estimate a simulated launch. If that is not possible, `why_no_estimate` gives the reason."""
    if not result.demands or _obstacle(result):
        return None
    try:
        estimate = estimate_from_demands(result.demands, result, gpu, library)
    except InputError:
        return None
    return replace(estimate, findings=tuple(result.findings))


def estimate_from_demands(
    demands: SimulatedDemands, result: LaunchResult, gpu: GpuSpec, library: RecordingLibrary
) -> LaunchEstimate:
    """Estimate a launch's latency, but no savings. Raises InputError if the GPU has no model."""
    model = library.simulation_model(gpu)
    return LaunchEstimate(demands, model, has_guessed_sizes=result.has_guessed_sizes)


def why_no_estimate(result: LaunchResult, gpu: GpuSpec) -> str:
    """Explain why `estimate_launch` returned None."""
    reason = _obstacle(result) or f"the memory bandwidth of the {gpu.name} is not known"
    return f"The latency is not estimated, because {reason}."


def _obstacle(result: LaunchResult) -> str:
    if result.errors:
        return "the launch has errors"
    if result.is_cut_short or result.blocks_before_time_limit is not None or not result.demands:
        return "the simulation did not finish"
    if result.has_spin_waits:
        return "threads wait in a loop for other threads, and only a GPU can tell for how long"
    return ""


def finding_message(finding: Finding, estimate: LaunchEstimate | None) -> str:
    """Return a finding's message, followed by what fixing it would save if that is known."""
    return f"{finding.message} {estimate.describe_saving(finding)}" if estimate else finding.message
