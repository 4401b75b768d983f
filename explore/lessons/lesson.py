"""The base class of the lessons, and the latency comparisons that they share.

A lesson describes a problem that a PyTorch pull request fixed, asks the student to predict a
result, and then shows that result at any position of a slider. It compares three presets: `before`
and `after` are PyTorch's kernel before and after the pull request, and `best` is gridstride's own.
A `plans` parameter maps each of those preset names to its plan.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gridstride.explore.execution.worker.messages import DeviceKind
from gridstride.explore.formatting import Row, describe_difference
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.workloads.plans import plan_workload
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import KernelChoice, name_in_sentence
from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import DeviceSpec
from gridstride.kernels.runtime.cpu.detection import BUSY_CPU_NOTE
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.units import format_latency
from gridstride.kernels.workload import Workload

# A speed-up can be statistically significant and still too small to be the lesson's effect.
_MIN_SPEEDUP = 1.03


@dataclass(frozen=True)
class LessonControls:
    """The state of a lesson's controls: the slider's value, and the variant if there are any."""

    value: int
    variant: str = ""


@dataclass(frozen=True)
class Aside:
    """An extra section below a lesson's main result, with an optional table and code listings."""

    title: str
    text: str
    rows: Sequence[Row] = ()
    listings: Mapping[str, str] = field(default_factory=dict)


class Lesson(ABC):
    """One lesson. A subclass gives its text as class attributes and computes its results."""

    name: str  # This identifies the lesson in URLs and in the names of saved runs.
    title: str
    pull_request: int  # This is the number of the PyTorch pull request.
    problem: str
    prompt: str  # The student picks one of `answers` to this before seeing any result.
    answers: Sequence[str]
    slider_label: str  # The slider offers `slider_values` and opens at `initial_value`.
    slider_values: Sequence[int]
    initial_value: int
    hint: str  # The hint says which slider positions are worth trying.
    variant_label = ""
    variants: Sequence[str] = ("",)
    device: DeviceKind = "gpu"
    has_timeline = False
    terms: Sequence[str]  # These keys of `TERMS` are defined before the problem is stated.

    @abstractmethod
    def workload(self, setting: LessonControls) -> Workload:
        """Return the tensors that the lesson uses with its controls in this state."""

    @abstractmethod
    def correct_answer(self, plans: Mapping[str, Plan]) -> str:
        """Return the correct item of `answers`, given the plans for the controls' initial state."""

    @abstractmethod
    def picture(self, plan: Plan) -> tuple[Figure, str]:
        """Return a figure that illustrates one preset's plan, and its caption."""

    @abstractmethod
    def describe_plans(self, plans: Mapping[str, Plan]) -> str:
        """Describe how the plans of `before` and `after` differ. This needs no measurement."""

    @abstractmethod
    def headline(self, plans: Mapping[str, Plan]) -> str:
        """Give the main point of `describe_plans` in one short sentence."""

    @abstractmethod
    def key_figure(self, plan: Plan) -> tuple[str, int]:
        """Return the name and the value of the count that the lesson compares between presets."""

    def describe_run(self, run: LaunchRun) -> str:
        """Describe the latency of `after` against `before`, and of `best` against `after`."""
        return f"{self.describe_effect(run)} {compare_latencies(run, 'best', 'after')}"

    def asides(self, plans: Mapping[str, Plan]) -> list[Aside]:
        """Return the extra sections to show below the main result."""
        return []

    def listed_kernels(self, plans: Mapping[str, Plan]) -> list[tuple[Path, str]]:
        """Return the source file and entry point of each kernel whose machine code is shown."""
        return []

    def refused_launch(self, plans: Mapping[str, Plan]) -> Probe | None:
        """Return the first launch of `before` if it breaks a launch limit, and otherwise None."""
        before = plans["before"]
        if not before.violations:
            return None
        return Probe(before.launches[0].grid, before.launches[0].block)

    def sweep_request(self) -> Request | None:
        """Return a second request, over many sizes, if the lesson has one.

        The request does not depend on the slider.
        """
        return None

    def describe_sweep(self, run: LaunchRun) -> str:
        """Describe the result of the request that `sweep_request` returned."""
        return ""

    @property
    def pull_request_url(self) -> str:
        return f"https://github.com/pytorch/pytorch/pull/{self.pull_request}"

    @property
    def initial_controls(self) -> LessonControls:
        """The state of the controls when the lesson opens."""
        return LessonControls(self.initial_value, self.variants[0])

    @property
    def all_control_states(self) -> list[LessonControls]:
        """Every state that the controls can be in."""
        return [
            LessonControls(value, variant)
            for variant in self.variants
            for value in self.slider_values
        ]

    def run_name(self, setting: LessonControls | None) -> str:
        """Return the name under which a run is saved. Pass None for the run of `sweep_request`."""
        detail = f"{setting.value:,} {setting.variant}".strip() if setting else "every size"
        return f"Lesson: {self.name}, {detail}"

    def plans(self, setting: LessonControls, device: DeviceSpec) -> dict[str, Plan]:
        """Plan the lesson's workload under each preset, and return the plans by preset name."""
        workload = self.workload(setting)
        presets = built_in_op(workload.op).presets(device)
        return {
            name: plan_workload(workload, KernelChoice(name), device).per_call[0]
            for name in presets
        }

    def launch_request(self, setting: LessonControls) -> Request:
        """Return the request that times the presets on the lesson's workload."""
        workload = self.workload(setting)
        return Request.launch(
            workload=workload, choice=KernelChoice("after"), device=self.device, libraries=[]
        )

    def describe_effect(self, run: LaunchRun) -> str:
        """Compare `after` with `before`, and say so if the expected speed-up did not appear."""
        totals = run.totals
        before = totals["before"].latency_us
        after = totals["after"].latency_us
        comparison = compare_latencies(run, "after", "before")
        if not before or not after or is_clearly_faster(after, before):
            return comparison
        if BUSY_CPU_NOTE in run.disturbances:
            return (
                f"{comparison} Other programs were using the CPU, so this result does not show "
                "whether the pull request helps."
            )
        return (
            f"{comparison} The pull request gives no clear speed-up for this input on this device."
        )


def is_clearly_faster(latency: Interval, other: Interval) -> bool:
    """Return whether `latency` is lower than `other` by a significant margin of at least 3%."""
    return latency.differs_from(other) and other.value >= _MIN_SPEEDUP * latency.value


def compare_latencies(run: LaunchRun, preset: str, other_preset: str) -> str:
    """Return a sentence that gives one preset's latency and compares it with another preset's."""
    totals = run.totals
    latency = totals[preset].latency_us
    other_latency = totals[other_preset].latency_us
    subject = name_in_sentence(preset, is_first_word=True)
    other = name_in_sentence(other_preset)
    if not latency:
        return f"{subject} could not be timed. {totals[preset].reason}"
    duration = format_latency(latency.value)
    if not other_latency:
        return f"{subject} took {duration}, and {other} could not be timed."
    if margin := describe_difference(latency, other_latency):
        return f"{subject} took {duration}, {margin} than {other}."
    return (
        f"{subject} took {duration}. That latency is not clearly different from the latency of "
        f"{other}."
    )
