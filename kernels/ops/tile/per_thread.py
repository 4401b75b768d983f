"""Caffe2's kernels for `tile`, before and after their memory accesses were coalesced."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from gridstride.kernels.ops.sliced import first_vectors, unvectorized_step
from gridstride.kernels.ops.tile.call import TileCall
from gridstride.kernels.planning.arguments import (
    Addresses,
    Argument,
    IndexType,
    index_type,
)
from gridstride.kernels.planning.kernel import GpuKernel
from gridstride.kernels.planning.knobs import Knobs, apply_grid_cap
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.planning.warp import WarpStep
from gridstride.kernels.planning.work import grid_stride_work


class _PerThread(GpuKernel[TileCall]):
    """A kernel in which each thread copies one piece at a time: a whole row, or one element."""

    unsupported_knobs = {  # noqa: RUF012
        "grain": (
            "This kernel has no setting for the work per thread. To give each thread more work, "
            "lower the grid cap."
        ),
        "vector_bytes": "This kernel does not use vector loads or stores.",
    }

    def defaults(self, call: TileCall, device: GpuSpec) -> Knobs:
        return {"grid_cap": "4096", "block": 128}

    def items_per_block(self, knobs: Knobs) -> int:
        """Return 1, because Caffe2 launches a block per piece where a thread would be enough."""
        return 1

    def launches(self, call: TileCall, knobs: Knobs, device: GpuSpec) -> Iterable[Launch]:
        block = int(knobs["block"])
        piece = self.elements_per_task(call, knobs)
        pieces = call.elements // piece
        blocks = apply_grid_cap(pieces, knobs, device)
        work = grid_stride_work(pieces, blocks, block).times(piece)
        return [Launch((blocks, 1, 1), (block, 1, 1), work, pieces)]

    def index(self, call: TileCall) -> IndexType:
        return index_type(call.elements)

    def arguments(
        self, call: TileCall, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        index = self.index(call).numpy
        return [
            addresses.inputs[0],
            addresses.output,
            index(call.outer),
            index(call.inner),
            index(call.tiles),
        ]

    def first_warp(self, call: TileCall, knobs: Knobs) -> WarpStep:
        """Return the addresses of the first warp's first load and store."""
        piece = self.elements_per_task(call, knobs)
        outputs = first_vectors(call.elements // piece, 1, int(knobs["block"])) * piece
        return unvectorized_step(call, outputs, self.step_bytes(call, knobs))


class RowPerThread(_PerThread):
    name = "row_per_thread"
    summary = "Each thread copies a whole row with memcpy."
    source = Path(__file__).with_name("row_per_thread.cu")
    grid_axis_names = ("output_rows",)

    def elements_per_task(self, call: TileCall, knobs: Knobs) -> int:
        """Return the length of an input row, which one thread copies whole."""
        return call.inner

    def step_bytes(self, call: TileCall, knobs: Knobs) -> int:
        """Return 1: a device memcpy copies single bytes, as it cannot assume any alignment."""
        return 1


class ElementPerThread(_PerThread):
    name = "element_per_thread"
    summary = (
        "Each thread copies one element at a time. Neighbouring threads copy neighbouring "
        "elements, so memory accesses are coalesced."
    )
    source = Path(__file__).with_name("element_per_thread.cu")
