"""PyTorch's launch of `pad`, with the planes on grid.y and the batch on grid.z."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from gridstride.kernels.ops.pad.call import PadCall
from gridstride.kernels.ops.sliced import first_vectors, unvectorized_step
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


class PerPlane(GpuKernel[PadCall]):
    """The `before` kernel, whose single launch can exceed the limits on grid.y and grid.z."""

    name = "per_plane"
    function = "pad_per_plane"
    summary = (
        "Each thread writes one element. blockIdx.y selects the plane (channel), and blockIdx.z "
        "selects the batch entry."
    )
    source = Path(__file__).with_suffix(".cu")
    grid_axis_names = ("output_plane_elements", "planes", "batch")
    unsupported_knobs = {  # noqa: RUF012
        "grid_cap": (
            "This kernel has no grid-stride loop, so capping the grid would leave elements "
            "unwritten."
        ),
        "grain": "Each thread writes exactly one element.",
        "vector_bytes": "Each thread loads and stores a single element.",
    }

    def chunk_size(self, call: PadCall, device: GpuSpec) -> tuple[int, int]:
        """Return the maximum number of planes and of batch entries in one launch."""
        return call.planes, call.batch

    def defaults(self, call: PadCall, device: GpuSpec) -> Knobs:
        return {"block": min(call.plane_size, 256) or 256}

    def launches(self, call: PadCall, knobs: Knobs, device: GpuSpec) -> Iterable[Launch]:
        block = int(knobs["block"])
        blocks = ceil_div(call.plane_size, block)
        work = grid_stride_work(call.plane_size, blocks, block)
        max_planes, max_batch = self.chunk_size(call, device)
        for first_plane in range(0, call.planes, max_planes):
            planes = min(max_planes, call.planes - first_plane)
            for first_in_batch in range(0, call.batch, max_batch):
                batch = min(max_batch, call.batch - first_in_batch)
                origin = (first_plane, first_in_batch)
                yield Launch((blocks, planes, batch), (block, 1, 1), work, blocks, origin)

    def index(self, call: PadCall) -> IndexType:
        return index_type(call.largest_index)

    def arguments(
        self, call: PadCall, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        index = self.index(call)
        axes = (axis.struct(index) for axis in call.axes)
        return [
            addresses.inputs[0],
            addresses.output,
            *axes,
            *map(index.numpy, (call.planes, *launch.origin)),
        ]

    def first_warp(self, call: PadCall, knobs: Knobs) -> WarpStep:
        """Return the addresses of the first warp's first load and store."""
        outputs = first_vectors(call.plane_size, 1, int(knobs["block"]))
        return unvectorized_step(call, outputs, call.dtype.size)


class PerPlaneChunked(PerPlane):
    """The `after` kernel, which splits the grid into launches that stay within the limits."""

    name = "per_plane_chunked"
    summary = (
        "Each thread writes one element. Each launch covers at most 65,535 planes (channels) and "
        "65,535 batch entries."
    )

    def chunk_size(self, call: PadCall, device: GpuSpec) -> tuple[int, int]:
        return device.max_grid[1], device.max_grid[2]
