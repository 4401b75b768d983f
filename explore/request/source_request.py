"""Build requests for a user's own CUDA kernel.

The kernel comes as a `KernelDescription`: its source, arguments, launch sizes and knobs, from a
TOML file or from the form on the Kernel page.
"""

from typing import Any

from gridstride.explore.request.axes import point_count, sort_axis_values
from gridstride.explore.request.default_values import default_search_values
from gridstride.explore.request.request import DEFAULT_TIME_LIMIT, Request
from gridstride.explore.request.value_lists import read_values
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.knobs import KNOBS, Value
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.source_unit import EARLIER_VERSION
from gridstride.kernels.targets.source.target import SourceTarget

# A space with more points than this is searched for its best configuration instead of swept.
_MAX_SWEPT_POINTS = 400


def starting_plan(description: KernelDescription, gpu: GpuSpec) -> Plan:
    """Plan the kernel's starting configuration. Raises InputError if the description is invalid."""
    return SourceTarget(description).for_device(gpu).starting_plan(gpu)


def source_tuning_request(
    description: KernelDescription,
    gpu: GpuSpec,
    cold: bool = True,
    time_limit: float = DEFAULT_TIME_LIMIT,
    budget: float | None = None,
) -> Request:
    """Build and validate a request to tune the kernel.

    A small space with at most two axes and no time budget is swept in full. Any other is searched.
    `cold` times each launch with a cold L2 cache. `budget` overrides the description's own.
    """
    target = SourceTarget(description).for_device(gpu)
    plan = target.starting_plan(gpu)
    mix = Mix.of_target(target)
    budget = budget or description.budget
    axes = _axes_to_tune(description, mix, plan)
    is_swept = not budget and len(axes) <= 2 and point_count(axes, mix) <= _MAX_SWEPT_POINTS
    request = Request(
        mix=mix,
        choice=KernelChoice(),
        device="gpu",
        axes=axes,
        goal="sweep" if is_swept else "best",
        sampling=SamplingOptions(cold),
        time_limit=time_limit,
        budget=budget,
    )
    request.check(gpu)
    return request


def source_launch_request(description: KernelDescription, gpu: GpuSpec, **fields: Any) -> Request:
    """Build a request to launch the kernel's starting configuration. `fields` sets other fields.

    If the description holds an earlier version of the kernel, the two are timed in alternation.
    """
    starting_plan(description, gpu)  # This validates the description, including its sweep.
    target = SourceTarget(description.model_copy(update={"sweep": {}})).for_device(gpu)
    also = {EARLIER_VERSION: KernelChoice(kernel=EARLIER_VERSION)} if description.earlier else {}
    mix = Mix.of_target(target)
    return Request(mix=mix, choice=KernelChoice(), device="gpu", goal="launch", also=also, **fields)


def _axes_to_tune(description: KernelDescription, mix: Mix, plan: Plan) -> dict[str, list[Value]]:
    """Return the values to try for each knob, in order and with the starting value.

    If the description lists no values, each standard knob that the kernel uses gets its defaults.
    """
    used_knobs = description.knobs_in_use
    start = description.starting_knobs
    for name in description.sweep:
        if name not in used_knobs:
            raise InputError(
                f"Sweeping `{name}` would have no effect, because none of the launch's size "
                f"expressions uses `{name}`. Use `{name}` in the expression for the grid or block "
                f"size, or remove `{name}` from the sweep."
            )
    if description.sweep:
        axes = {
            name: read_values(name, ", ".join(values)) for name, values in description.sweep.items()
        }
    else:
        axes = {
            name: default_search_values(name, mix, plan) for name in KNOBS if name in used_knobs
        }
    return {
        name: sort_axis_values([*values, start[name]], plan.device) for name, values in axes.items()
    }
