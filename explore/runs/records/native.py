"""The base class of launches and sweeps. gridstride made them, so it knows exactly what ran."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from gridstride.explore.execution.point import LaunchRecord, Point
from gridstride.explore.execution.worker.messages import DeviceInfo
from gridstride.explore.formatting import cache_state, format_provenance
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.base import BaseRun
from gridstride.explore.workloads.mix import heaviest_call_index
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import CpuSpec, DeviceSpec
from gridstride.kernels.targets.diagnosis import Diagnosis
from gridstride.kernels.targets.target import Target
from gridstride.kernels.verify.coverage import Coverage


class NativeRun(BaseRun, frozen=True):
    """The results of one request on one device. Each point's launches can be planned again."""

    request: Annotated[Request, Field(alias="question")]  # That is its key in files.
    device: DeviceInfo
    # This has a hash of the source of each kernel that ran, by the kernel's name.
    kernel_hashes: dict[str, str] = Field(default_factory=dict)
    remarks: list[str] = Field(default_factory=list)  # These say what was left out.
    # For a user's code, these hold some values of each output, and how much of it was written.
    outputs: dict[str, list[float]] = Field(default_factory=dict)
    coverage: dict[str, Coverage] = Field(default_factory=dict)
    # This is what the simulator found in the launched configuration, or in the recommended one.
    simulated: Diagnosis | None = None

    @property
    def spec(self) -> DeviceSpec:
        return self.device.spec

    @property
    def device_name(self) -> str:
        return self.spec.name

    @property
    def on_cpu(self) -> bool:
        return isinstance(self.spec, CpuSpec)

    @property
    def versions(self) -> dict[str, str]:
        return self.device.versions

    @property
    def provenance(self) -> str:
        return provenance_of(self, self.request)

    @property
    def notes(self) -> list[str]:
        return [*self.disturbances, *self.remarks]

    @property
    def targets(self) -> list[Target]:
        return [case.target for case in self.request.mix.cases]

    @property
    def changed_kernels(self) -> list[str]:
        return changed_kernels(self.kernel_hashes, self.request.target, self.spec)

    @abstractmethod
    def choice_for(self, point: Point) -> KernelChoice:
        """Return the preset, kernel and knobs that the request asked for at this point."""

    def plan_of(self, point: Point, number: int | None = None) -> Plan:
        """Plan a point's call `number`: by default its first illegal call, or its heaviest."""
        calls = self.request.mix_at(point.values).calls
        if not calls:
            raise InputError("The output is empty, so nothing was launched.")
        call_points = dict(enumerate(point.calls))
        if number is None:
            illegal = (index for index, call in call_points.items() if call.status == "illegal")
            number = next(illegal, heaviest_call_index(calls))
        call_point = call_points[number] if point.calls else point
        return self.plan_on(calls[number].target, replace(call_point, values=point.values))

    def plan_on(self, target: Target, point: Point) -> Plan:
        """Plan what a point launched. If it launched nothing, use the current presets.

        Raises InputError if the kernel has changed so that the plan no longer matches the saved
        launch.
        """
        launched = point.launched
        requested = self.choice_for(point)
        choice = launched.choice(requested.preset) if launched else requested
        plan = target.plan(choice, self.spec)
        if launched and (plan.violations or LaunchRecord.of(plan).geometry != launched.geometry):
            raise InputError(
                "gridstride cannot reproduce the saved launch, because the way that the "
                f"`{launched.kernel}` kernel is launched has changed since this run was saved."
            )
        return plan


def provenance_of(run: BaseRun, request: Request, carried_from: str = "") -> str:
    """Describe where and how the figures of a run that gridstride made were obtained."""
    conditions = cache_state(request.device, request.sampling.cold)
    if run.is_estimated and any(point.samples for point in run.points):
        conditions += ", except for those marked as recorded"
    if carried_from:
        conditions += f", using the model of the {carried_from}"
    return format_provenance(run.source, run.device_name, run.started, conditions)


def changed_kernels(hashes: dict[str, str], target: Target, device: DeviceSpec) -> list[str]:
    """Return the names of the kernels whose source no longer has the stored hash."""
    current_hashes = target.code_hashes(device)
    return [name for name, stored_hash in hashes.items() if current_hashes.get(name) != stored_hash]


def used_kernel_hashes(
    request: Request, device: DeviceSpec, points: Iterable[Point]
) -> dict[str, str]:
    """Return the source hash of each kernel that these points launched, by the kernel's name."""
    used = {kernel for point in points for kernel in point.kernels}
    hashes = request.target.code_hashes(device)
    return {name: source_hash for name, source_hash in hashes.items() if name in used}
