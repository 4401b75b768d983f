"""Checking a described kernel on every generation of GPU, with none of them present."""

from dataclasses import dataclass

from gridstride.explore.limits.kernel_check import KernelCheck
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.limits import explain_violations, find_violations
from gridstride.kernels.planning.occupancy import Occupancy
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import GpuSpec, find_gpu
from gridstride.kernels.runtime.compiling import compile_in_parallel_for
from gridstride.kernels.runtime.nvrtc import supported_architectures
from gridstride.kernels.targets.source.building import build_kernel
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.legality import launch_probe
from gridstride.kernels.targets.source.source_unit import source_for_plan
from gridstride.kernels.targets.source.target import SourceTarget

# Each row has familiar GPUs of one compute capability. The check uses the first GPU of each row.
GENERATIONS = (
    ("GTX 1080 Ti", "GTX 1060"),
    ("V100",),
    ("T4", "RTX 2080"),
    ("A100", "A30"),
    ("RTX 3090", "RTX 3060", "A10"),
    ("RTX 4090", "L4", "L40S"),
    ("H100", "H200"),
    ("B200",),
    ("RTX 5090", "RTX 5070"),
)


@dataclass(frozen=True)
class GenerationCheck:
    """A launch on one compute capability. `limits` is empty if the launch is legal there."""

    capability: str
    gpu_names: tuple[str, ...]
    limits: tuple[str, ...] = ()
    message: str = ""  # This gives the cause and the fix.
    registers: int | None = None
    occupancy: Occupancy | None = None

    @property
    def ok(self) -> bool:
        return not self.limits


def check_generations(description: KernelDescription, chosen: GpuSpec) -> list[GenerationCheck]:
    """Check the chosen GPU, and each common generation that the installed compiler supports."""
    names_by_gpu = {find_gpu(names[0]): names for names in GENERATIONS}
    gpus = {
        gpu.capability: gpu for gpu in names_by_gpu if gpu.architecture in supported_architectures()
    }
    familiar = {gpu.capability: names for gpu, names in names_by_gpu.items()}
    gpus[chosen.capability] = chosen
    plans = [
        SourceTarget(description).for_device(gpu).plan(KernelChoice(), gpu)
        for _, gpu in sorted(gpus.items())
    ]
    compile_in_parallel_for(
        [(source_for_plan(plan).program, plan.gpu.architecture) for plan in plans]
    )
    return [_check(plan, familiar.get(plan.gpu.capability, (plan.gpu.name,))) for plan in plans]


def _check(plan: Plan, gpu_names: tuple[str, ...]) -> GenerationCheck:
    gpu = plan.gpu
    capability = gpu.capability_text
    built = build_kernel(source_for_plan(plan), gpu.architecture)
    if built.errors:
        return GenerationCheck(capability, gpu_names, ("compile",), built.problem)
    violations = find_violations(gpu, launch_probe(plan, built))
    return GenerationCheck(
        capability,
        gpu_names,
        limits=tuple(violation.limit for violation in violations),
        message=explain_violations(violations),
        registers=built.registers,
        occupancy=None if violations else KernelCheck(plan, built).prediction.occupancy,
    )
