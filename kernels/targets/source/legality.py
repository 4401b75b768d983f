"""Checking a planned launch of a user's kernel against what the compiler reported about it."""

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.limits import explain_violations, find_violations
from gridstride.kernels.planning.occupancy import Resources
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.targets.source.building import BuildResult
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.expressions import NamedValues
from gridstride.kernels.targets.source.signature import check_arguments
from gridstride.kernels.targets.source.source_unit import description_for_plan


def kernel_resources(built: BuildResult, dynamic_shared: int = 0) -> Resources:
    """Return a compiled kernel's resource use, opted in to the larger shared memory limit."""
    return Resources(
        registers=built.registers,
        static_shared=built.static_shared,
        dynamic_shared=dynamic_shared,
        opt_in=True,
        launch_bounds=built.max_threads or 0,
    )


def launch_probe(plan: Plan, built: BuildResult) -> Probe:
    """Return the launch's geometry and resources, in the form that the limit checks take."""
    (launch,) = plan.launches
    return Probe(launch.grid, launch.block, kernel_resources(built, launch.shared_bytes))


def check_launchable(plan: Plan, built: BuildResult) -> None:
    """Raise InputError unless the kernel compiled, matches its description and fits the GPU."""
    if built.errors:
        raise InputError(built.problem)
    description = description_for_plan(plan)
    check_description(description, description.evaluate_names(plan.knobs), built)
    if exceeded_limits := find_violations(plan.gpu, launch_probe(plan, built)):
        raise InputError(explain_violations(exceeded_limits))


def check_description(
    description: KernelDescription, names: NamedValues, built: BuildResult
) -> None:
    """Raise InputError unless the described arguments and globals match the compiled kernel."""
    check_arguments(description.arguments, built.parameters, built.parameter_bytes)
    variables = {variable.name: variable for variable in built.variables}
    for described in description.globals:
        variable = variables.get(described.name)
        if not variable:
            raise InputError(
                f"The source has no `__constant__` or `__device__` variable named {described.name}."
            )
        size = described.elements(names) * described.type.size
        if size > variable.size:
            raise InputError(
                f"The variable {described.name} has {variable.size:,} bytes in the source, but "
                f"{size:,} bytes in the kernel's description. Use a shorter length in the "
                "description."
            )
    described_names = {described.name for described in description.globals}
    for variable in built.variables:
        if variable.is_unset and variable.name not in described_names:
            raise InputError(
                f"The kernel reads the `__constant__` variable `{variable.name}`, which has not "
                "been set and holds only zeros. A correctness check with those zeros could miss "
                f"bugs. Set the variable ({variable.size:,} bytes) under `globals` in the kernel's "
                "description."
            )
