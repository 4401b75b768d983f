"""A point is one configuration's result: whether its output was correct, and its latency."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from gridstride.explore.workloads.mix import CountedCall, heaviest_call_index
from gridstride.kernels.ops.op import KernelChoice, PresetName
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import Dim3, GpuSpec
from gridstride.kernels.runtime.sampling import MIN_ROUNDS
from gridstride.kernels.runtime.statistics import Interval, weighted_sum
from gridstride.kernels.targets.target import Variant

Status = Literal["ok", "illegal", "wrong", "failed", "unavailable"]
STATUS_LABELS: dict[Status, str] = {
    "ok": "correct",
    "illegal": "cannot launch",
    "wrong": "WRONG",
    "failed": "failed",
    "unavailable": "n/a",
}


@dataclass(frozen=True, slots=True)
class LaunchRecord:
    """A record of what was launched. It stays true if a later version redefines the preset."""

    kernel: str
    knobs: dict[str, int | str]
    # Each distinct launch's grid, block and shared bytes, and how many times it was made.
    geometry: tuple[tuple[Dim3, Dim3, int, int], ...]
    waves: float | None  # The number of waves in the largest launch.

    @classmethod
    def of(cls, plan: Plan) -> "LaunchRecord":
        counts = Counter(
            (launch.grid, launch.block, launch.shared_bytes) for launch in plan.launches
        )
        geometry = tuple((*launch, count) for launch, count in counts.items())
        # Until a user's kernel is compiled, how many of its blocks an SM holds is not known.
        has_occupancy = isinstance(plan.device, GpuSpec) and plan.resources.registers
        waves = plan.waves if has_occupancy else None
        return cls(plan.kernel.name, dict(plan.knobs), geometry, waves)

    @classmethod
    def of_variant(cls, variant: Variant) -> "LaunchRecord":
        if variant.plan:
            return cls.of(variant.plan)
        return cls(variant.kernel, dict(variant.knobs), (), None)

    @property
    def blocks(self) -> int:
        return sum(math.prod(grid) * times for grid, _, _, times in self.geometry)

    def choice(self, preset: PresetName) -> KernelChoice:
        """Return the kernel and knobs that would make these launches again."""
        return KernelChoice(preset, self.kernel, self.knobs)


@dataclass(frozen=True, slots=True)
class Point:
    """One configuration's result. It has a latency only if its output was correct and not empty."""

    values: dict[str, Value] = field(default_factory=dict)  # Its value on each axis of the sweep.
    status: Status = "ok"
    reason: str = ""
    latency_us: Interval | None = None  # For a mix, this is the weighted sum over the workloads.
    samples_us: tuple[float, ...] = ()
    sample_count: int = 0  # This is set if the samples themselves are not held here.
    stopped: str = ""  # The reason why sampling stopped.
    tick_us: float = 0.0  # The timer's resolution.
    host_us: float | None = None  # The time that the host took to queue the call.
    waits_for_host: bool = False
    copy: Interval | None = None  # The latency of a plain copy of the same number of bytes.
    launched: LaunchRecord | None = (
        None  # With several calls, this is for the one with most traffic.
    )
    registers: int = 0
    error: float = 0.0  # The largest error in the output that the tolerance allowed.
    sufficient_rtol: float | None = None  # An rtol that would accept a narrowly wrong output.
    calls: "tuple[Point, ...]" = ()  # A point for each distinct call, if there was more than one.
    cases_us: tuple[Interval, ...] = ()  # For a mix, the latency of each workload.
    # It was timed again after the search had picked it or, if it is estimated, it can be trusted to
    # be correct. If any points are finalists, only they can win.
    finalist: bool = False
    alike: bool = False  # It makes the same launches as another point, which holds the samples.
    is_start: bool = False  # It makes the same launches as the starting configuration.

    @property
    def by_call(self) -> "tuple[Point, ...]":
        """The point for each distinct call. With only one call, that is this point."""
        return self.calls or (self,)

    @property
    def samples(self) -> int:
        """The number of samples behind the latency, on the call that has the fewest."""
        return self.sample_count or min(len(call.samples_us) for call in self.by_call)

    @property
    def samples_on_all_calls(self) -> int:
        return sum(len(call.samples_us) for call in self.by_call)

    @property
    def has_interval(self) -> bool:
        """Whether it has enough samples for a 95% interval. A clearly slow point may not."""
        return self.samples >= MIN_ROUNDS

    @property
    def copy_us(self) -> float | None:
        return self.copy.value if self.copy else None

    @property
    def share_of_copy(self) -> float | None:
        """The memory bandwidth that it reached, as a fraction of a plain copy's."""
        return self.copy.value / self.latency_us.value if self.copy and self.latency_us else None

    @property
    def knobs(self) -> dict[str, Value]:
        """The knobs that had the same value on all of its calls."""
        per_call = [call.launched.knobs for call in self.by_call if call.launched]
        if not per_call:
            return {}
        return {
            name: value
            for name, value in per_call[0].items()
            if all(knobs.get(name) == value for knobs in per_call)
        }

    @property
    def kernels(self) -> list[str]:
        return sorted({call.launched.kernel for call in self.by_call if call.launched})

    @property
    def whole_waves(self) -> bool:
        """Whether the grid is an exact multiple of the blocks that the GPU holds at once."""
        return bool(self.launched and self.launched.waves and self.launched.waves % 1 == 0)


def sum_points(
    parts: Sequence[Point], calls: Sequence[CountedCall], weights: Sequence[float]
) -> Point:
    """Add up one configuration's points, one for each distinct call, into a single point.

    `weights` has the weight of each workload in the mix. If any call has no latency, the result
    takes that call's status.
    """
    if not parts:
        return Point(reason="The output is empty.")
    if len(parts) == 1 and len(weights) == 1 and calls[0].repeats == 1:
        return parts[0]
    pairs = list(zip(parts, calls, strict=True))
    terms_by_case: list[list[tuple[Interval, float]]] = [[] for _ in weights]
    for part, call in pairs:
        if not part.latency_us:
            return _failed_sum(parts, part, call)
        terms_by_case[call.case_index].append((part.latency_us, call.repeats))
    case_latencies = tuple(map(weighted_sum, terms_by_case))
    is_mix = len(case_latencies) > 1
    copies = [(part.copy, call.weighted_repeats) for part, call in pairs if part.copy]
    return Point(
        reason=next((part.reason for part in parts if part.reason), ""),
        latency_us=weighted_sum(zip(case_latencies, weights, strict=True))
        if is_mix
        else case_latencies[0],
        stopped=" or ".join(sorted({part.stopped for part in parts})),
        host_us=sum((part.host_us or 0) * call.weighted_repeats for part, call in pairs) or None,
        copy=weighted_sum(copies) if len(copies) == len(parts) else None,
        launched=parts[heaviest_call_index(calls)].launched,
        error=max(part.error for part in parts),
        calls=tuple(parts),
        cases_us=case_latencies if is_mix else (),
        finalist=all(part.finalist for part in parts),
    )


def _failed_sum(parts: Sequence[Point], failed: Point, call: CountedCall) -> Point:
    """Return a point with the failed call's status. It names that call unless all failed alike."""
    all_alike = all((part.status, part.reason) == (failed.status, failed.reason) for part in parts)
    prefix = "" if all_alike else f"On {list(call.target.shape)}: "
    return Point({}, failed.status, prefix + failed.reason, calls=tuple(parts))
