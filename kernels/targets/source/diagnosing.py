"""A short simulation of a user's kernel, whose result is shown beside a measurement."""

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.findings import LaunchFinding
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.results import Finding, KernelError
from gridstride.kernels.targets.diagnosis import Diagnosis, SimulatedProblem
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.simulation import simulate_description

_MAX_SHOWN = 3


def diagnose_description(
    description: KernelDescription, knobs: Knobs, gpu: GpuSpec, seconds: float
) -> Diagnosis | None:
    """Return None if the kernel uses an unsupported feature, or time runs out with no result."""
    options = SimulationOptions(sample=True, seconds=seconds)
    try:
        result = simulate_description(description, gpu, options, knobs).result
    except InputError:
        return None
    # So short a simulation cannot tell a long loop from an endless one, but the GPU can.
    errors = [error for error in result.errors if error.kind != "hang"]
    is_incomplete = result.is_cut_short or len(errors) < len(result.errors)
    if is_incomplete and not errors and not result.findings:
        return None
    return Diagnosis(
        sampled=result.sampled,
        errors=tuple(map(_as_problem, errors[:_MAX_SHOWN])),
        findings=tuple(map(_as_problem, result.findings[:_MAX_SHOWN])),
    )


def _as_problem(item: KernelError | Finding) -> SimulatedProblem:
    is_about_launch = isinstance(item, LaunchFinding)
    return SimulatedProblem(item.kind, item.message, item.line or None, item.file, is_about_launch)
