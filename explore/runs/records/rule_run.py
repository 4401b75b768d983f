"""A dispatch rule as a run: a configuration for each range of sizes, and the measurements."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.messages import DeviceInfo
from gridstride.explore.formatting import Source, format_provenance
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.imported_run import ImportDetails
from gridstride.explore.runs.records.knob_value import KnobValues
from gridstride.explore.runs.records.native import changed_kernels, provenance_of
from gridstride.explore.runs.records.ranked import RankedRun
from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.planning.specs import CpuSpec, DeviceSpec
from gridstride.kernels.runtime.statistics import Interval

# This is a configuration as (knob, value) pairs, so that it can be a dict's key.
ConfigKey = tuple[tuple[str, Value], ...]


class SizeRange(BaseModel, frozen=True):
    """A range of sizes, and the configuration that a rule picks for it."""

    last: int  # This is its largest fitted size. A rule's final range has no upper limit.
    configuration: dict[str, Value]

    @property
    def config_key(self) -> ConfigKey:
        return tuple(self.configuration.items())


class RuleRun(RankedRun, frozen=True):
    """A dispatch rule, which picks a configuration from the size of the problem.

    The first axis is the size, and the others are the knobs of the request.

    A finished rule's points are those that its ranges were chosen from. An unfinished one has no
    ranges, and its points are all that had been measured. A rule that gridstride 0.2.0 saved has
    `imported` in place of a request and a device.
    """

    version: Literal[3] = 3  # type: ignore[assignment]
    kind: Literal["rule"] = "rule"
    request: Annotated[Request | None, Field(alias="question")] = None  # That is its key in files.
    device: DeviceInfo | None = None
    imported: ImportDetails | None = None
    # This has a hash of the source of each kernel that ran, by the kernel's name.
    kernel_hashes: dict[str, str] = Field(default_factory=dict)
    # For a Python function, these are the values that the labels in the points stand for.
    knob_values: KnobValues = Field(default_factory=dict)
    remarks: list[str] = Field(default_factory=list)  # These say what was left out.
    # For estimates, a measurement is likely to lie between these multiples of the estimate.
    error_band: tuple[float, float] | None = None
    # For estimates with no error band, this names the other GPU whose model they come from.
    carried_from: str = ""
    sizes: list[int] = Field(default_factory=list)  # These are the sizes that were requested.
    ranges: list[SizeRange] = Field(default_factory=list)
    # These sizes were used only to test the ranges. It is None if they are unknown.
    tested: list[int] | None = None
    added: int = 0  # This many sizes failed their test, and so were fitted too.

    @property
    def size_name(self) -> str:
        """The name of the size that the rule depends on, such as "rows"."""
        return self.axes[0]

    @property
    def subject(self) -> str:
        """The name of the op, kernel or function."""
        return self.request.target.name if self.request else self._saved_summary.kernel

    @cached_property
    def by_size(self) -> dict[int, dict[ConfigKey, Point]]:
        """The points with correct output, by size in ascending order and then by configuration."""
        points_by_size: dict[int, dict[ConfigKey, Point]] = {}
        for point in self.points:
            if point.latency_us:
                (_, size), *config = point.values.items()
                points_by_size.setdefault(int(size), {})[tuple(config)] = point
        return dict(sorted(points_by_size.items()))

    @property
    def ranges_with_limits(self) -> list[tuple[int | None, SizeRange]]:
        """Each range with its upper limit, which is None for the final range."""
        return [(None if part is self.ranges[-1] else part.last, part) for part in self.ranges]

    def config_for(self, size: int) -> ConfigKey:
        """Return the configuration that the rule picks for this size."""
        for size_range in self.ranges:
            if size <= size_range.last:
                return size_range.config_key
        return self.ranges[-1].config_key

    def slowdown(self, size: int, config: ConfigKey | None = None) -> float:
        """Return the latency of `config`, by default the rule's pick, over this size's best."""
        return slowdown_among(self.by_size[size], config or self.config_for(size))

    @property
    def original_source(self) -> Source:
        return "measured" if self.imported else super().original_source

    @property
    def provenance(self) -> str:
        if self.request:
            return provenance_of(self, self.request, self.carried_from)
        return format_provenance(self.source, self.device_name, self.started)

    @property
    def spec(self) -> DeviceSpec | None:
        return self.device.spec if self.device else None

    @property
    def device_name(self) -> str:
        return self.device.spec.name if self.device else self._saved_summary.device

    @property
    def on_cpu(self) -> bool:
        return isinstance(self.spec, CpuSpec) if self.device else self._saved_summary.on_cpu

    @property
    def versions(self) -> dict[str, str]:
        return self.device.versions if self.device else self._saved_summary.versions

    @property
    def statistic(self) -> str:
        if self.imported:
            return "mean"
        return "latency" if self.is_estimated else "median"

    @property
    def changed_kernels(self) -> list[str]:
        if not (self.request and self.device):
            return []
        return changed_kernels(self.kernel_hashes, self.request.target, self.device.spec)

    @property
    def _saved_summary(self) -> ImportDetails:
        """What gridstride 0.2.0 saved in place of a request and a device."""
        assert self.imported, (
            "This saved dispatch rule has neither a request nor an `imported` field."
        )
        return self.imported


def best_latency(points: Mapping[ConfigKey, Point]) -> Interval:
    latencies = (point.latency_us for point in points.values() if point.latency_us)
    return min(latencies, key=lambda latency: latency.value)


def slowdown_among(points: Mapping[ConfigKey, Point], config: ConfigKey) -> float:
    """Return a configuration's latency over the best of these points, or inf if it has none."""
    latency = points[config].latency_us if config in points else None
    return latency.value / best_latency(points).value if latency else math.inf
