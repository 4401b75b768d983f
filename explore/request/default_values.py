"""The values that a sweep or search tries on each axis when the user gives none.

In these functions `name` is an axis (a knob or a workload axis), `mix` is the workloads being
tuned, and `plan` is the starting configuration's plan for the mix's heaviest call.
"""

from gridstride.explore.request.axes import (
    MAX_POINTS,
    WORKLOAD_AXES,
    Axes,
    heaviest_plan,
    point_count,
    sort_axis_values,
    starting_values,
    why_not_sweepable,
)
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.kernel import vector_elements
from gridstride.kernels.planning.knobs import VECTOR_WIDTHS, Value
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import CpuSpec, DeviceSpec
from gridstride.kernels.targets.op.reshaping import total_size
from gridstride.kernels.workload import alignments_for

_CAPS_PER_SM = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
# A cap applies to each row of the grid, so these fill the GPU only if the grid has many rows.
_FRACTIONAL_CAPS_PER_SM = (0.125, 0.25, 0.5)
_MANY_ROWS = 8
_BLOCK_SIZES = (64, 128, 256, 512, 1024)
_SEARCHED_VECTORS_PER_THREAD = (1, 2, 4, 8)
_SEARCHED_WIDTH_COUNT = 3
_OLD_PYTORCH_CPU_GRAIN = 100_000


def default_axis_values(name: str, mix: Mix, plan: Plan) -> list[Value]:
    """Return the default values of an axis. Page controls, sweeps and searches all use these."""
    if name == "alignment":
        alignments = alignments_for(plan.call.dtype.name)
        return [alignment for alignment in alignments if alignment <= 32 or alignment == 256]
    if name == "size":
        # The sizes are up to 11 powers of two. They end at the workload's size, or 2^20 if larger.
        top_power = max(total_size(mix.cases[0].workload), 2**20).bit_length() - 1
        return [2**power for power in range(max(top_power - 10, 10), top_power + 1)]
    if name == "skew":
        return [4**power for power in range(8)]
    if name == "vector_bytes":
        widest, _ = plan.kernel.vector_limit(plan.call)
        return [width for width in VECTOR_WIDTHS if plan.call.dtype.size <= width <= widest]
    if isinstance(plan.device, CpuSpec):
        return _default_cpu_values(name, plan.device)
    return _default_gpu_values(name, plan)


def _default_cpu_values(name: str, cpu: CpuSpec) -> list[Value]:
    """Return the default values of the grain or the grid cap, which on a CPU limits the threads."""
    if name == "grain":
        return sorted([*(2**power for power in range(9, 23)), _OLD_PYTORCH_CPU_GRAIN])
    thread_counts = sorted(factor * 2**power for factor in (1, 3) for power in range(10))
    caps = [str(count) for count in thread_counts if count < cpu.cores]
    return [*caps, "none"]


def _default_gpu_values(name: str, plan: Plan) -> list[Value]:
    """Return the default values of the grid cap, the block size or the grain."""
    if name == "grid_cap":
        has_many_rows = any(launch.rows > _MANY_ROWS for launch in plan.launches)
        fractional_caps = _FRACTIONAL_CAPS_PER_SM if has_many_rows else ()
        caps = [f"{blocks}/sm" for blocks in (*fractional_caps, *_CAPS_PER_SM)]
        return [*caps, "none"]
    if name == "block":
        return [*_BLOCK_SIZES]
    elements_per_vector = vector_elements(plan.call, plan.knobs)
    return [elements_per_vector * 2**power for power in range(7)]


def build_search_axes(
    mix: Mix,
    choice: KernelChoice,
    device: DeviceSpec,
    given: Axes | None = None,
    has_budget: bool = False,
) -> dict[str, list[Value]]:
    """Return the knobs and values among which a search looks for the best configuration.

    `given` holds the user's axes, where an empty list asks for that knob's default values. Without
    `given`, all of the kernel's knobs are searched. In that case, unless the search has a time
    budget, the last knobs are dropped until the space fits within `MAX_POINTS`. Every axis also
    includes its starting value. Raises InputError for an axis that cannot be tuned.
    """
    given = given or {}
    plan = heaviest_plan(mix, choice, device)
    start = starting_values(mix, choice, device)
    axes: dict[str, list[Value]] = {}
    for name in given or plan.kernel.knobs:
        if name in WORKLOAD_AXES:
            raise InputError(
                f"gridstride cannot search for the best `{name}`, because `{name}` is a property "
                f"of the tensors and not a launch parameter. To see how `{name}` affects latency, "
                "use a sweep."
            )
        if reason := why_not_sweepable(name, mix, plan):
            raise InputError(reason)
        values = given.get(name) or default_search_values(name, mix, plan)
        axes[name] = sort_axis_values([*values, start[name]], device)
    if not given and not has_budget:
        while len(axes) > 1 and point_count(axes, mix) > MAX_POINTS:
            axes.popitem()
    return axes


def default_search_values(name: str, mix: Mix, plan: Plan) -> list[Value]:
    """Return the default values of a knob in a search.

    On a GPU, a search tries fewer grains and vector widths than a sweep does, because the size of
    its space is the product of all its axes.
    """
    if isinstance(plan.device, CpuSpec) or name not in ("grain", "vector_bytes"):
        return default_axis_values(name, mix, plan)
    element_bytes = plan.call.dtype.size
    widths: list[Value] = [element_bytes]
    if "vector_bytes" in plan.knobs:
        widths = default_axis_values("vector_bytes", mix, plan)[-_SEARCHED_WIDTH_COUNT:]
    if name == "vector_bytes":
        return widths
    grains = {
        int(width) // element_bytes * vectors
        for width in widths
        for vectors in _SEARCHED_VECTORS_PER_THREAD
    }
    return sorted(grains)


def default_sweep_values(
    name: str, mix: Mix, choice: KernelChoice, device: DeviceSpec
) -> list[Value]:
    """Return the default values of an axis in a sweep, in order and with its starting value.

    Raises InputError if the axis cannot be swept.
    """
    plan = heaviest_plan(mix, choice, device)
    if reason := why_not_sweepable(name, mix, plan):
        raise InputError(reason)
    values = default_axis_values(name, mix, plan)
    if start := starting_values(mix, choice, device).get(name):
        values.append(start)
    return sort_axis_values(values, device)
