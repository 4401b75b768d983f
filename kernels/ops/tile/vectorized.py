"""The `best` kernel for `tile`, in which each block writes an equal slice of the output."""

from collections.abc import Sequence
from pathlib import Path

from gridstride.kernels.ops.sliced import SlicedKernel, lookahead_argument, slice_size
from gridstride.kernels.ops.tile.call import TileCall
from gridstride.kernels.planning.arguments import Addresses, Argument
from gridstride.kernels.planning.plan import Launch, Plan

# This many slices are about 2 MB. A shorter row stays in L2 from one copy to the next.
_LONG_ROW_SLICES = 256


class TileVectorized(SlicedKernel[TileCall]):
    name = "vectorized"
    summary = "Each block writes an equal slice of the output, using vector stores."
    source = Path(__file__).with_suffix(".cu")

    def arguments(
        self, call: TileCall, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        """Build the kernel's arguments.

        The copies of a long row are written interleaved, so that each part of the row is still in
        L2 when its next copy is written.
        """
        index = self.index(call)
        # This is rounded down so that the last slice, which may be short, is not reordered.
        row_slices = (call.inner - 1) // slice_size(plan.knobs)
        interleaved_slices = 0
        if row_slices >= _LONG_ROW_SLICES:
            interleaved_slices = call.outer * call.tiles * row_slices
        divisors = (call.inner, call.tiles, max(row_slices, 1))
        return [
            addresses.inputs[0],
            addresses.output,
            self.slices(call, plan.knobs, call.elements),
            *(index.struct(index.divider(divisor)) for divisor in divisors),
            index.numpy(interleaved_slices),
            lookahead_argument(plan, launch, index, addresses),
        ]

    def row_length(self, call: TileCall) -> float:
        return call.inner
