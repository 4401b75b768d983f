"""pad with equal slices of the output per block, all on grid.x."""

from collections.abc import Sequence
from pathlib import Path

from gridstride.kernels.ops.pad.call import PadCall
from gridstride.kernels.ops.sliced import SlicedKernel, lookahead
from gridstride.kernels.planning.arguments import Addresses, Argument, IndexType, index_type
from gridstride.kernels.planning.plan import Launch, Plan


class Flat(SlicedKernel[PadCall]):
    name = "flat"
    summary = "Each block writes an equal slice of the output, whatever the planes' size or number."
    source = Path(__file__).with_suffix(".cu")

    def index(self, call: PadCall) -> IndexType:
        return index_type(call.largest_index)

    def arguments(
        self, call: PadCall, plan: Plan, launch: Launch, at: Addresses
    ) -> Sequence[Argument]:
        axes = (axis.struct(self.index(call)) for axis in call.axes)
        slices = self.slices(call, plan.knobs, call.elements)
        ahead = lookahead(call, launch, self.index(call), at, 2**20)
        return [at.inputs[0], at.output, slices, *axes, ahead]

    def row(self, call: PadCall) -> float:
        return call.axes[-1].out + 0.5  # an edge ends in mid-vector wherever the row does
