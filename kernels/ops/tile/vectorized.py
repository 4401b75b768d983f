"""tile with equal slices of the output per block."""

from collections.abc import Sequence
from pathlib import Path

from gridstride.kernels.ops.sliced import SlicedKernel, lookahead, slice_size
from gridstride.kernels.ops.tile.call import TileCall
from gridstride.kernels.planning.arguments import Addresses, Argument
from gridstride.kernels.planning.plan import Launch, Plan

_LONG_ROW_SLICES = 256  # about 2 MB: shorter rows stay in L2 from one copy to the next


class Vectorized(SlicedKernel[TileCall]):
    name = "vectorized"
    summary = "Each block writes an equal slice of the output, a vector at a time."
    source = Path(__file__).with_suffix(".cu")

    def arguments(
        self, call: TileCall, plan: Plan, launch: Launch, at: Addresses
    ) -> Sequence[Argument]:
        index = self.index(call)
        # Rounded down, so that the last slice, which may be short, keeps its place.
        row_slices = (call.inner - 1) // slice_size(plan.knobs)
        long_rows = row_slices >= _LONG_ROW_SLICES
        divisors = (call.inner, call.tiles, max(row_slices, 1))
        return [
            at.inputs[0],
            at.output,
            self.slices(call, plan.knobs, call.elements),
            *(index.struct(index.divider(divisor)) for divisor in divisors),
            index.numpy(call.outer * call.tiles * row_slices if long_rows else 0),
            lookahead(plan, launch, index, at),
        ]

    def row(self, call: TileCall) -> float:
        return call.inner
