"""A GPU's cost model constants, the measurements they were fitted to, and their accuracy.

`gridstride record` makes a calibration by measuring a GPU. The constants of one reference GPU ship
in usual.json. For a GPU that was never measured, they are scaled by its published specifications.
A built-in kernel's constants are keyed by the name of the CUDA function that is launched. All of
the users' kernels share one set of constants, which apply to the simulator's counts.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from gridstride.explore.model.costs import KernelCosts, cpu_breakdown, gpu_breakdown
from gridstride.explore.model.demands import count_demands, kernel_function_name
from gridstride.kernels.costs.device import (
    BYTES,
    DeviceCosts,
    SpecRatios,
    scale_constants,
    spec_ratios,
)
from gridstride.kernels.costs.simulated import (
    InstructionCosts,
    SimulatedDemands,
    simulated_breakdown,
)
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.kernel import GpuKernel
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import (
    DEFAULT_GPU,
    GPUS,
    CpuSpec,
    GpuSpec,
)
from gridstride.kernels.workload import Workload

Positive = Annotated[float, Field(gt=1e-30, lt=1e30)]
REFERENCE_CALIBRATION_FILE = Path(__file__).with_name("usual.json")


class MeasuredWorkload(BaseModel, frozen=True):
    """The measured latencies of a one-call workload, with one latency for each configuration.

    Each of `choices` names its kernel and gives a value to every knob.
    """

    workload: Workload
    choices: list[KernelChoice]
    latencies_us: list[Positive]

    def plans(self, gpu: GpuSpec) -> list[Plan]:
        """Return the plan of each configuration, in the order of `latencies_us`."""
        op = built_in_op(self.workload.op)
        (call,) = self.workload.calls
        return [op.plan(call, choice, gpu) for choice in self.choices]


class Accuracy(BaseModel, frozen=True):
    """The model's accuracy on measurements that were not used to fit it.

    Errors are fractions of the measured latency.
    """

    workloads: int
    settings: int  # This is the number of configurations tested.
    median_error: float
    error_at_90: float  # This is the 90th percentile of the error.
    within_band: float  # This fraction of the measurements fell inside the error band.
    # On this many workloads, the configuration estimated to be fastest was within 10% of the best.
    good_picks: int


class SimulationCalibration(BaseModel, frozen=True):
    """The constants that turn the simulated counts of a user's kernel into a latency on one GPU.

    The measurements are keyed by a benchmark kernel's name, with a latency for each configuration.
    """

    costs: dict[str, Positive]
    # Nine in ten of the test kernels' measurements lay between these multiples of their estimates.
    band: tuple[Positive, Positive]
    accuracy: Accuracy
    fitted_to: dict[str, list[Positive]] = Field(default_factory=dict)
    tested_on: dict[str, list[Positive]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_constants_match_model(self) -> Self:
        if tuple(self.costs) != InstructionCosts._fields:
            raise ValueError("should hold the model's constants for users' kernels")
        return self


class Calibration(BaseModel, frozen=True):
    """The cost model's constants for one GPU. It estimates the latency of plans for that GPU."""

    gpu: GpuSpec
    device_costs: dict[str, Positive]
    kernel_costs: dict[str, dict[str, Positive]]
    # A kernel's error band is the likely lowest and highest ratio of measurement to estimate.
    bands: dict[str, tuple[Positive, Positive]]
    accuracy: dict[str, Accuracy] = Field(default_factory=dict)
    fitted_to: list[MeasuredWorkload] = Field(default_factory=list)
    tested_on: list[MeasuredWorkload] = Field(default_factory=list)
    simulation: SimulationCalibration | None = None  # A recording made by 0.2.0 does not have this.
    # If this GPU was never measured, this names the GPU whose constants were scaled for it.
    carried_from: str = ""

    @model_validator(mode="after")
    def _check_constants_match_model(self) -> Self:
        """Reject a calibration whose constants are not the ones that this cost model uses."""
        is_valid = (
            tuple(self.device_costs) == DeviceCosts._fields
            and all(tuple(costs) == KernelCosts._fields for costs in self.kernel_costs.values())
            and self.bands.keys() == self.kernel_costs.keys()
        )
        if not is_valid:
            raise ValueError("should hold the model's constants, and an error band for each kernel")
        return self

    def covers(self, plan: Plan) -> bool:
        """Return whether this calibration has constants for the plan's kernel."""
        return kernel_function_name(plan) in self.kernel_costs

    def parts_us(self, plan: Plan) -> dict[str, float]:
        """Estimate the plan's latency, split by cause. Raises InputError for an unknown kernel."""
        if not self.covers(plan):
            raise InputError(
                f"The latency model for the {self.gpu.name} has no data for the "
                f"{plan.kernel.name} kernel. To estimate this kernel's latency, first run "
                "`gridstride record` on that GPU."
            )
        device_costs = DeviceCosts(**self.device_costs)
        kernel_costs = KernelCosts(**self.kernel_costs[kernel_function_name(plan)])
        parts = gpu_breakdown(count_demands(plan), device_costs, kernel_costs)
        return {name: float(time) for name, time in parts.items()}

    def latency_us(self, plan: Plan) -> float:
        """Estimate the plan's latency with a cold L2 cache."""
        return sum(self.parts_us(plan).values())

    def error_band(self, plans: Iterable[Plan]) -> tuple[float, float] | None:
        """Return an error band that spans the bands of all the plans' kernels.

        Returns None for a GPU that was never measured, because its error is unknown.
        """
        if self.carried_from:
            return None
        bands = [(1.0, 1.0), *(self.bands[kernel_function_name(plan)] for plan in plans)]
        return min(low for low, _ in bands), max(high for _, high in bands)

    def for_simulations(self) -> "SimulationModel":
        """Return the model that estimates users' kernels on this GPU."""
        simulation = self.simulation or reference_calibration().simulation
        costs = InstructionCosts(**simulation.costs) if simulation else InstructionCosts()
        is_tested = self.simulation and not self.carried_from
        return SimulationModel(
            gpu=self.gpu,
            device_costs=DeviceCosts(**self.device_costs),
            instruction_costs=costs,
            error_band=simulation.band if simulation and is_tested else None,
            carried_from="" if is_tested else GPUS[DEFAULT_GPU].name,
        )

    def without_measurements(self) -> "Calibration":
        """Return a copy that holds only the constants and the error bands."""
        no_latencies: dict[str, object] = {"fitted_to": {}, "tested_on": {}}
        simulation = self.simulation and self.simulation.model_copy(update=no_latencies)
        return self.model_copy(
            update={"fitted_to": [], "tested_on": [], "accuracy": {}, "simulation": simulation}
        )


@dataclass(frozen=True)
class SimulationModel:
    """Estimates the latency of a simulated launch on one GPU."""

    gpu: GpuSpec
    device_costs: DeviceCosts
    instruction_costs: InstructionCosts
    error_band: tuple[float, float] | None  # There is none unless this GPU was tested.
    carried_from: str  # With no error band, this names the GPU that the constants came from.

    def parts_us(self, demands: SimulatedDemands) -> dict[str, float]:
        """Estimate a launch's latency with a cold L2 cache, split by cause."""
        parts = simulated_breakdown(demands, self.device_costs, self.instruction_costs)
        return {name: float(time) for name, time in parts.items()}

    def latency_us(self, demands: SimulatedDemands) -> float:
        return sum(self.parts_us(demands).values())


@cache
def reference_calibration() -> Calibration:
    """Return the reference GPU's calibration, without its measurements.

    The shipped recording has the same constants, but takes much longer to read.
    """
    return Calibration.model_validate_json(REFERENCE_CALIBRATION_FILE.read_bytes())


def rough_parts_us(plan: Plan, calibration: Calibration | None) -> dict[str, float]:
    """Roughly estimate any plan's latency on any device, split by cause.

    Unless `calibration` covers the plan, only the proportions of the parts are meaningful.
    """
    if isinstance(plan.device, CpuSpec):
        return cpu_breakdown(plan.call.bytes_moved, plan.blocks, plan.device.cores)
    if calibration and calibration.covers(plan):
        return calibration.parts_us(plan)
    scaled = _scale_reference(plan.device, spec_ratios(plan.device))
    if not isinstance(plan.kernel, GpuKernel):
        # The memory accesses of a user's kernel are unknown, so only its bytes are counted.
        return {BYTES: plan.call.bytes_moved / scaled.device_costs["copy_rate"]}
    return scaled.parts_us(plan)


def scaled_calibration(gpu: GpuSpec) -> Calibration | None:
    """Scale the reference GPU's calibration to this GPU's bandwidth, clock and L2 size.

    Returns None if any of those three specifications is unknown.
    """
    ratios = spec_ratios(gpu)
    return None if ratios.is_assumed else _scale_reference(gpu, ratios)


@lru_cache(maxsize=32)
def _scale_reference(gpu: GpuSpec, ratios: SpecRatios) -> Calibration:
    """Scale the reference calibration, given the ratios of `gpu`'s specifications to its own."""
    reference = reference_calibration()
    costs = reference.device_costs

    def scale(constants: dict[str, float]) -> dict[str, float]:
        return scale_constants(constants, ratios, DeviceCosts(**costs))

    kernel_costs = {name: scale(constants) for name, constants in reference.kernel_costs.items()}
    return reference.model_copy(
        update={
            "gpu": gpu,
            "carried_from": GPUS[DEFAULT_GPU].name,
            "device_costs": scale(costs),
            "kernel_costs": kernel_costs,
        }
    )
