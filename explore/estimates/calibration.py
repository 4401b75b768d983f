"""A GPU's constants, the measurements behind them, and how far their estimates have been off."""

from typing import Annotated

from pydantic import BaseModel, Field, field_validator

from explore.estimates.demands import demands_of, function_of
from explore.estimates.model import DeviceCosts, KernelCosts, breakdown
from kernels.errors import InputError
from kernels.op import Choice
from kernels.ops import op_named
from kernels.plan import Plan
from kernels.specs import GpuSpec
from kernels.workload import Workload

Positive = Annotated[float, Field(gt=1e-30, lt=1e30)]

# A calibration that was fitted without these terms stays right if they cost nothing.
_NOTHING = 1e-20
_OPTIONAL_FOR_DEVICE = dict.fromkeys(("wasted_sector", "table_byte", "tail"), _NOTHING)
_OPTIONAL_FOR_KERNEL = dict.fromkeys(("wait_per_read", "issue_per_read"), _NOTHING)


class Measured(BaseModel, frozen=True):
    """One call, made in several ways. Each choice names its kernel and all of its knobs."""

    workload: Workload
    choices: list[Choice]
    latencies_us: list[Positive]

    def plans(self, gpu: GpuSpec) -> list[Plan]:
        op, (call,) = op_named(self.workload.op), self.workload.calls
        return [op.plan(call, choice, gpu) for choice in self.choices]


class Accuracy(BaseModel, frozen=True):
    """Over measurements that had no part in the fitting. An error is a share of the measurement."""

    workloads: int
    settings: int
    median_error: float
    error_at_90: float
    good_picks: int  # workloads on which the setting estimated best was within 10% of the best
    band: tuple[Positive, Positive]  # nine in ten measurements were between these × the estimate


class Calibration(BaseModel, frozen=True):
    gpu: GpuSpec
    device_costs: dict[str, Positive]
    kernel_costs: dict[str, dict[str, Positive]]  # by the function that is launched
    accuracy: dict[str, Accuracy] = Field(default_factory=dict)  # by op
    fitted_to: list[Measured] = Field(default_factory=list)
    tested_on: list[Measured] = Field(default_factory=list)

    @field_validator("device_costs")
    @classmethod
    def _has_the_device_costs(cls, costs: dict[str, float]) -> dict[str, float]:
        return _exactly(DeviceCosts._fields, _OPTIONAL_FOR_DEVICE | costs)

    @field_validator("kernel_costs")
    @classmethod
    def _has_the_kernel_costs(cls, by_kernel: dict[str, dict[str, float]]) -> object:
        return {
            name: _exactly(KernelCosts._fields, _OPTIONAL_FOR_KERNEL | costs)
            for name, costs in by_kernel.items()
        }

    def parts_us(self, plan: Plan) -> dict[str, float]:
        if (costs := self.kernel_costs.get(function_of(plan))) is None:
            raise InputError(
                f"The calibration of the {self.gpu.name} does not cover the {plan.kernel.name} "
                "kernel. Run `gridstride record` on that card."
            )
        parts = breakdown(demands_of(plan), DeviceCosts(**self.device_costs), KernelCosts(**costs))
        return {name: float(time) for name, time in parts.items()}

    def latency_us(self, plan: Plan) -> float:
        return sum(self.parts_us(plan).values())

    def band(self, op: str) -> tuple[float, float]:
        if op not in self.accuracy:
            raise InputError(
                f"Estimates of {op} for the {self.gpu.name} were never tested. "
                "Run `gridstride record` on that card."
            )
        return self.accuracy[op].band


def _exactly(names: tuple[str, ...], costs: dict[str, float]) -> dict[str, float]:
    if set(costs) != set(names):
        raise ValueError(f"should hold {', '.join(names)}")
    return costs
