"""tile with equal slices of the output per block."""

from collections.abc import Sequence
from pathlib import Path

from kernels.arguments import Addresses, Argument
from kernels.ops.tile.call import TileCall
from kernels.plan import Launch, Plan
from kernels.sliced import SlicedKernel
from kernels.work import Counts


class Vectorized(SlicedKernel[TileCall]):
    name = "vectorized"
    summary = "Each block writes an equal slice of the output, a vector at a time."
    source = Path(__file__).with_suffix(".cu")
    function = "tile_vectorized"

    def arguments(
        self, call: TileCall, plan: Plan, launch: Launch, at: Addresses
    ) -> Sequence[Argument]:
        index = self.index(call)
        dividers = (index.struct(index.divider(divisor)) for divisor in (call.inner, call.tiles))
        return [at.inputs[0], at.output, self.slices(call, plan.knobs, call.elements), *dividers]

    def sources(self, call: TileCall, outputs: Counts) -> Counts:
        return call.sources(outputs)
