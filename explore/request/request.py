"""The request: a complete description of what to measure, which is saved with its run.

Pages, commands and the Python API all build one of these. In its methods, `values` gives one value
to each axis of the request, and so identifies one configuration.
"""

from collections.abc import Mapping, Sized
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, Field

from gridstride.explore.execution.worker.messages import DeviceKind
from gridstride.explore.request.axes import (
    MAX_POINTS,
    axis_label,
    heaviest_plan,
    point_count,
    why_not_sweepable,
)
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.knobs import PRESET, Value
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import DeviceSpec
from gridstride.kernels.runtime.libraries import LibraryName
from gridstride.kernels.runtime.sampling import MAX_BUDGET_SECONDS, SamplingOptions
from gridstride.kernels.targets.target import Target
from gridstride.kernels.units import count_noun
from gridstride.kernels.workload import Workload

Objective = Literal["mean", "worst"]
# A search with a time budget measures only part of its space, so the space may be this large.
MAX_POINTS_WITH_BUDGET = 10**15
# Results use this name for a configuration that matches none of the presets.
CUSTOM_CONFIG_NAME = "yours"
# These are in seconds, and limit a single launch.
DEFAULT_TIME_LIMIT = 20
MAX_TIME_LIMIT = 3600


class Request(BaseModel, frozen=True, extra="forbid"):
    """A request to measure a mix of targets on a device.

    The goal says what to do. A "launch" compares a few named configurations. A "sweep" measures
    every combination of the axes' values carefully. A "best" request searches for the fastest
    combination, and drops slow ones early.
    """

    mix: Mix
    # This is the starting configuration. A knob that is not an axis keeps its value from here.
    choice: KernelChoice
    device: DeviceKind
    goal: Literal["launch", "sweep", "best"] = "best"
    axes: dict[str, list[Value]] = Field(default_factory=dict)
    # Configurations are ranked by their mean or their worst slowdown over the mix's workloads.
    objective: Objective = "mean"
    # A sweep uses only the `cold` field of this.
    sampling: SamplingOptions = SamplingOptions()
    # The time limit applies to one launch and the budget to a whole search. Both are in seconds.
    time_limit: float = Field(default=DEFAULT_TIME_LIMIT, gt=0, le=MAX_TIME_LIMIT)
    budget: float | None = Field(default=None, gt=0, le=MAX_BUDGET_SECONDS)
    # A launch compares `choice` with the presets, with the named configurations in `also`, and
    # with the libraries. If `libraries` is None, every installed library is used.
    with_presets: bool = True
    also: dict[str, KernelChoice] = Field(default_factory=dict)
    libraries: list[LibraryName] | None = None

    @classmethod
    def launch(
        cls, workload: Workload, choice: KernelChoice, device: DeviceKind, **fields: Any
    ) -> "Request":
        """Build a request to launch one workload of a built-in op. `fields` sets other fields."""
        return cls(mix=Mix.of(workload), choice=choice, device=device, goal="launch", **fields)

    @property
    def target(self) -> Target:
        """The first target of the mix, which for a launch is the only one."""
        return self.mix.cases[0].target

    @property
    def workload(self) -> Workload:
        """The first target's tensors. Raises InputError if it is not a built-in op."""
        return self.mix.cases[0].workload

    @property
    def workload_axes(self) -> list[str]:
        """The names of the axes that change the tensors, such as size, rather than a knob."""
        return [name for name in self.axes if name in self.target.workload_axes]

    def choice_at(self, values: Mapping[str, Value]) -> KernelChoice:
        """Return the starting configuration with its knobs overridden by `values`.

        Workload axes are ignored, and a knob whose value is PRESET is left for the preset to set.
        """
        workload_axes = self.workload_axes
        overrides = {name: value for name, value in values.items() if name not in workload_axes}
        knobs = {
            name: value if isinstance(value, int) else str(value)
            for name, value in {**self.choice.knobs, **overrides}.items()
            if value != PRESET
        }
        return KernelChoice(self.choice.preset, self.choice.kernel, knobs)

    def allows(self, values: Mapping[str, Value]) -> bool:
        """Return whether a configuration satisfies the target's restrictions on its knobs."""
        return self.target.allows(self.choice_at(values).knobs)

    def mix_at(self, values: Mapping[str, Value]) -> Mix:
        """Return the mix with its tensors changed by any workload axes in `values`."""
        workload_values = tuple(values.get(name) for name in self.workload_axes)
        if not workload_values:
            return self.mix
        if workload_values not in self.reshaped_mixes:
            self.reshaped_mixes[workload_values] = Mix.of_target(self.target.with_values(values))
        return self.reshaped_mixes[workload_values]

    @cached_property
    def reshaped_mixes(self) -> dict[object, Mix]:
        """The cache of `mix_at`, keyed by the values of the workload axes."""
        return {}

    def plan_at(self, values: Mapping[str, Value], device: DeviceSpec) -> Plan:
        """Plan one configuration on the mix's heaviest call."""
        return heaviest_plan(self.mix_at(values), self.choice_at(values), device)

    def check(self, device: DeviceSpec, subset: Sized | None = None) -> None:
        """Raise InputError if this is a sweep or search that cannot be run on the device.

        If only a `subset` of the configurations will be tried, the axes may multiply out to more.
        """
        if self.goal == "launch":
            return
        if not self.mix.calls:
            raise InputError("The output is empty, so there is nothing to tune. Use other shapes.")
        if self.goal == "sweep" and not 1 <= len(self.axes) <= 2:
            raise InputError(f"A sweep needs one or two axes, not {len(self.axes)}.")
        plan = self.mix.heaviest.variant(self.choice, device).plan
        for name in self.axes:
            if reason := why_not_sweepable(name, self.mix, plan):
                raise InputError(reason)
        if self.budget and (self.goal != "best" or self.workload_axes):
            raise InputError(
                "A sweep measures every configuration, so it cannot have a time budget. Remove "
                "the budget, or search for the best configuration instead."
            )
        if subset is None or len(subset) > MAX_POINTS:
            self._check_point_count()

    def _check_point_count(self) -> None:
        """Raise InputError if the axes and calls multiply out to too many points."""
        limit = MAX_POINTS_WITH_BUDGET if self.budget else MAX_POINTS
        points = point_count(self.axes, self.mix)
        if points <= limit:
            return
        factors = [
            count_noun(len(values), f"{axis_label(name)} value")
            for name, values in self.axes.items()
        ]
        factors.append(count_noun(self.mix.distinct_calls, "distinct call"))
        fix = "Use fewer values, knobs or shapes"
        if not self.budget:
            fix += ", or give the search a time budget"
        raise InputError(
            f"This request needs {points:,} measurements ({' × '.join(factors)}), but the limit is "
            f"{limit:,}. {fix}."
        )
