"""The configuration that a sweep recommends, and how much faster it is."""

from dataclasses import dataclass
from functools import cached_property

from gridstride.explore.execution.point import Point
from gridstride.explore.request.axes import axis_label
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.base import BaseRun
from gridstride.explore.runs.records.sweep_run import START, SweepRun
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.knobs import PRESET, Value, cap_per_sm
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import DeviceSpec, GpuSpec
from gridstride.kernels.runtime.cpu.detection import BUSY_CPU_NOTE
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.units import join_words

_CLEAR_ESTIMATE = 1.05  # For a built-in op, an estimated speed-up below this is within the error.
# An estimate with no error band must be this many times another before it is called slower.
CLEAR_RATIO_WITHOUT_BAND = 1.3
# A user's kernel is estimated less well on an untested GPU, so the margin is twice the H100's.
_CLEAR_RATIO_ON_UNTESTED_GPU = 1.65


@dataclass(frozen=True)
class Recommendation:
    """The point that a sweep recommends: its winner, or its starting configuration."""

    sweep: SweepRun
    point: Point
    start: Point | None  # This is the starting configuration's point, if it was timed.

    @property
    def request(self) -> Request:
        return self.sweep.request

    @property
    def device(self) -> DeviceSpec:
        return self.sweep.spec

    @property
    def changes_anything(self) -> bool:
        """Whether the recommended launches differ from the starting ones."""
        return not self.point.is_start

    @property
    def had_no_alternative(self) -> bool:
        """Whether the starting configuration was the only one that could be tried."""
        return self.sweep.configurations == 1 and all(point.is_start for point in self.sweep.points)

    @cached_property
    def choice(self) -> KernelChoice:
        return self.request.choice_at(self.point.values)

    @cached_property
    def knobs(self) -> dict[str, Value]:
        """The knobs that have the same value on every call. A grid cap is given per SM."""
        knobs = self.point.knobs
        has_launch_grid_cap = "grid_cap" in knobs and self.request.target.has_launch_knobs
        if has_launch_grid_cap and isinstance(self.device, GpuSpec):
            knobs["grid_cap"] = cap_per_sm(str(knobs["grid_cap"]), self.device)
        return knobs

    @property
    def swept_knobs(self) -> dict[str, Value]:
        """The recommended value of each swept knob, unless the preset chooses it for each call."""
        values = {name: self.knobs.get(name, value) for name, value in self.point.values.items()}
        return {name: value for name, value in values.items() if value != PRESET}

    @cached_property
    def plan(self) -> Plan:
        return self.sweep.plan_of(self.point)

    @property
    def subject(self) -> str:
        """The target's name, followed by the kernel's if that is different."""
        target = self.request.target
        kernels = " or ".join(dict.fromkeys(map(target.kernel_name, self.point.kernels)))
        return target.name if kernels in ("", target.name) else f"{target.name}, kernel {kernels}"

    @property
    def per_call_note(self) -> str:
        """A sentence naming the knobs that vary between calls, or "" if there are none.

        Code that launches with fixed values cannot reproduce those knobs.
        """
        launched_knobs = self.point.launched.knobs if self.point.launched else {}
        names = join_words([axis_label(name) for name in launched_knobs if name not in self.knobs])
        return f"The preset chose the {names} separately for each call." if names else ""

    def speed_up_over(self, reference: str) -> Interval | None:
        """Return the speed-up over the named reference, or None if it was not timed.

        If either latency is an estimate, the interval has no width.
        """
        other = self.start if reference == START else self.sweep.references.get(reference)
        if not other or not other.latency_us or not self.point.latency_us:
            return None
        other_samples = [call.samples_us for call in other.by_call]
        samples = [call.samples_us for call in self.point.by_call]
        if other_samples == samples and other.latency_us == self.point.latency_us:
            return Interval(1, 1, 1)  # Both points come from the same launches.
        ratio = other.latency_us.ratio_to(self.point.latency_us)
        is_estimated = "estimated" in map(self.sweep.source_of, (other, self.point))
        return Interval(ratio.value, ratio.value, ratio.value) if is_estimated else ratio


def recommend(sweep: BaseRun) -> Recommendation | None:
    """Recommend a sweep's winner, or its starting configuration if that does as well.

    It returns None unless the run is a sweep that gridstride made and all its points did the same
    work.
    """
    if not isinstance(sweep, SweepRun) or () not in sweep.ranking.winners:
        return None
    start = sweep.references.get(START)
    point = sweep.points[sweep.ranking.winners[()]]
    if start and start.latency_us and not _clearly_beats(sweep, point, start):
        point = start
    return Recommendation(sweep, point, start)


def clear_estimated_ratio(error_band: tuple[float, float] | None) -> float:
    """Return the estimated speed-up that it takes to replace a user's own configuration."""
    return error_band[1] if error_band else _CLEAR_RATIO_ON_UNTESTED_GPU


def _clearly_beats(sweep: SweepRun, winner: Point, start: Point) -> bool:
    """Return whether the winner is faster than the start by more than noise or model error."""
    winner_slowdown = sweep.ranking.slowdown(winner)
    start_slowdown = sweep.ranking.slowdown(start)
    if sweep.ranking.is_tied(start) or winner_slowdown.high >= start_slowdown.low:
        return False
    if sweep.is_estimated and sweep.request.target.can_be_simulated:
        # Two configurations of a user's kernel can be different code, with unrelated errors.
        clear_ratio = clear_estimated_ratio(sweep.error_band)
        return winner.finalist and start_slowdown.value > clear_ratio * winner_slowdown.value
    if sweep.is_estimated:
        # Between two estimates most of the model's error cancels. Against a recording none does.
        low, high = sweep.error_band or (1, 1)
        sources = sweep.source_of(winner), sweep.source_of(start)
        error = {("estimated", "recorded"): high, ("recorded", "estimated"): 1 / low}
        return (
            start_slowdown.value
            >= max(_CLEAR_ESTIMATE, error.get(sources, 1)) * winner_slowdown.value
        )
    if BUSY_CPU_NOTE not in sweep.disturbances:
        return True
    # On a busy CPU, fewer threads win only until the cores are free again, so such a win does not
    # count. If the thread count is not being tuned, the least disturbed samples decide.
    tunes_threads = sweep.request.target.has_launch_knobs
    return not tunes_threads and min(winner.samples_us) < min(start.samples_us)
