"""PyTorch's kernels for `upsample`: a thread per output pixel, with and without `__restrict__`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from gridstride.kernels.ops.sliced import first_vectors, unvectorized_step
from gridstride.kernels.ops.upsample.call import UpsampleCall
from gridstride.kernels.planning.arguments import (
    Addresses,
    Argument,
    IndexType,
    index_type,
)
from gridstride.kernels.planning.kernel import GpuKernel
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.planning.warp import WarpStep
from gridstride.kernels.planning.work import grid_stride_work
from gridstride.kernels.units import ceil_div


class PerPixel(GpuKernel[UpsampleCall]):
    name = "per_pixel"
    summary = "Each thread computes one output pixel, and loops over the batch and channels."
    source = Path(__file__).with_suffix(".cu")
    uses_floats = True
    grid_axis_names = ("output_plane_pixels",)
    unsupported_knobs = {  # noqa: RUF012
        "grid_cap": (
            "This kernel has no grid-stride loop, so capping the grid would leave pixels unwritten."
        ),
        "grain": "Each thread always writes exactly one pixel in each plane (channel).",
        "vector_bytes": "Each thread loads and stores one element at a time.",
    }

    def defaults(self, call: UpsampleCall, device: GpuSpec) -> Knobs:
        return {"block": 1024}

    def launches(self, call: UpsampleCall, knobs: Knobs, device: GpuSpec) -> Iterable[Launch]:
        block = int(knobs["block"])
        pixels = call.y.out * call.x.out
        blocks = ceil_div(pixels, block)
        work = grid_stride_work(pixels, blocks, block).times(call.planes)
        return [Launch((blocks, 1, 1), (block, 1, 1), work, blocks)]

    def elements_per_task(self, call: UpsampleCall, knobs: Knobs) -> int:
        """Return how many elements a thread writes, which is one pixel of every plane."""
        return call.planes

    def index(self, call: UpsampleCall) -> IndexType:
        return index_type(call.largest_index)

    def arguments(
        self, call: UpsampleCall, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        index = self.index(call)
        return [
            addresses.inputs[0],
            addresses.output,
            *call.axis_structs(index),
            index.numpy(call.planes),
        ]

    def first_warp(self, call: UpsampleCall, knobs: Knobs) -> WarpStep:
        """Return the addresses of the first warp's first loads and store."""
        outputs = first_vectors(call.y.out * call.x.out, 1, int(knobs["block"]))
        return unvectorized_step(call, outputs, call.dtype.size)


class PerPixelRestrict(PerPixel):
    name = "per_pixel_restrict"
    summary = (
        "Each thread computes one output pixel, and the input and output pointers are declared "
        "`__restrict__`."
    )
