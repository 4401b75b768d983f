"""The built-in kernels' launch sizes as expressions, so that a description's knobs still work.

A plan holds only numbers. These expressions repeat the arithmetic of each kernel's `launches` and
`arguments`, for the sizes that must follow the block size, the grain or the alignment.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

from gridstride.kernels.ops.cat.per_tensor import PerTensor
from gridstride.kernels.ops.fill.vectorized import FillVectorized
from gridstride.kernels.ops.pad.per_plane import PerPlane
from gridstride.kernels.ops.sliced import SlicedKernel, StagedKernel, slice_size
from gridstride.kernels.ops.tile.per_thread import ElementPerThread, RowPerThread
from gridstride.kernels.ops.tile.vectorized import TileVectorized
from gridstride.kernels.ops.upsample.per_pixel import PerPixel
from gridstride.kernels.ops.upsample.staged import UpsampleStaged
from gridstride.kernels.ops.upsample.walking import WalkingKernel
from gridstride.kernels.planning.kernel import vector_elements
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import CACHE_LINE_BYTES

# This holds the planned value of each scalar argument, by a name such as `slices.count`.
Scalars = Mapping[str, str]


@dataclass(frozen=True)
class LaunchFormulas:
    """Expressions for a launch. `arguments` has only the scalars that are not constant."""

    grid_x: str
    values: Mapping[str, int | str] = field(default_factory=dict)
    arguments: Mapping[str, str] = field(default_factory=dict)
    block: str = "block"
    shared: str = "0"
    # The grain must be a multiple of this. It is 0 if the grain cannot be changed.
    grain_step: int = 0


@singledispatch
def launch_formulas(kernel: object, plan: Plan, launch: Launch, scalars: Scalars) -> LaunchFormulas:
    """Return the expressions for one of a plan's launches. By default, they are all constant."""
    return LaunchFormulas(
        str(launch.uncapped_x), block=str(launch.block[0]), shared=str(launch.shared_bytes)
    )


@launch_formulas.register
def _per_tensor(kernel: PerTensor, plan: Plan, launch: Launch, scalars: Scalars) -> LaunchFormulas:
    first = launch.origin[0]
    largest = int(plan.call.input_sizes[first : first + launch.grid[1]].max())
    return LaunchFormulas(
        "ceil(largest_tensor / (block * grain))",
        {"largest_tensor": largest},
        grain_step=vector_elements(plan.call, plan.knobs),
    )


@launch_formulas.register
def _per_plane(
    kernel: PerPlane | PerPixel, plan: Plan, launch: Launch, scalars: Scalars
) -> LaunchFormulas:
    call: Any = plan.call
    plane_size = call.plane_size if isinstance(kernel, PerPlane) else call.y.out * call.x.out
    return LaunchFormulas("ceil(plane_size / block)", {"plane_size": plane_size})


@launch_formulas.register
def _per_thread(
    kernel: RowPerThread | ElementPerThread, plan: Plan, launch: Launch, scalars: Scalars
) -> LaunchFormulas:
    return LaunchFormulas(str(launch.uncapped_x))


@launch_formulas.register
def _walking(kernel: WalkingKernel, plan: Plan, launch: Launch, scalars: Scalars) -> LaunchFormulas:
    """Keep the grain constant, because it decides how the output is divided into tasks."""
    return LaunchFormulas(f"ceil(n / (block * {plan.knobs['grain']}))", {"n": plan.call.elements})


@launch_formulas.register(SlicedKernel)
def _sliced(kernel: object, plan: Plan, launch: Launch, scalars: Scalars) -> LaunchFormulas:
    return LaunchFormulas(
        "ceil(n / (block * grain))",
        {"n": plan.call.elements, "slice": "min(block * grain, n)"},
        {"slices.size": "slice", "slices.count": "ceil(n / slice)"},
        grain_step=vector_elements(plan.call, plan.knobs),
    )


@launch_formulas.register
def _fill(kernel: FillVectorized, plan: Plan, launch: Launch, scalars: Scalars) -> LaunchFormulas:
    size = plan.call.dtype.size
    values: dict[str, int | str] = {
        "n": plan.call.elements,
        "head": f"min(max({CACHE_LINE_BYTES} - max(alignment, {size}), 0) / {size}, n)",
        "slice": "min(block * grain, max(n - head, 1))",
    }
    arguments = {
        "head": "head",
        "after_head.elements": "n - head",
        "after_head.size": "slice",
        "after_head.count": "ceil((n - head) / slice)",
    }
    return replace(_sliced(kernel, plan, launch, scalars), values=values, arguments=arguments)


@launch_formulas.register
def _tile(kernel: TileVectorized, plan: Plan, launch: Launch, scalars: Scalars) -> LaunchFormulas:
    """Keep the slice size constant if the slices are interleaved, as their order depends on it."""
    if scalars["interleaved"] == "0":
        return _sliced(kernel, plan, launch, scalars)
    return LaunchFormulas(f"ceil(n / {slice_size(plan.knobs)})", {"n": plan.call.elements})


@launch_formulas.register(StagedKernel)
def _staged(
    kernel: StagedKernel[Any], plan: Plan, launch: Launch, scalars: Scalars
) -> LaunchFormulas:
    sliced = _sliced(kernel, plan, launch, scalars)
    return replace(
        sliced,
        values={**sliced.values, "line": kernel.line_length(plan.call)},
        shared=f"(slice + 2 * line + {sliced.grain_step}) * {plan.call.dtype.size}",
    )


@launch_formulas.register
def _staged_upsample(
    kernel: UpsampleStaged, plan: Plan, launch: Launch, scalars: Scalars
) -> LaunchFormulas:
    staged = _staged(kernel, plan, launch, scalars)
    values = {
        **staged.values,
        "slice_rows": "ceil((slice - 1) / line) + 1",
        "threads_per_column": f"max(block / {scalars['across.divisor']}, 1)",
    }
    arguments = {**staged.arguments, "strip_rows": "ceil(slice_rows / threads_per_column)"}
    return replace(staged, values=values, arguments=arguments)
