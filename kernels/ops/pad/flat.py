"""pad with equal slices of the output per block, all on grid.x."""

from collections.abc import Sequence
from pathlib import Path

from kernels.arguments import Addresses, Argument, IndexType, index_type
from kernels.lookahead import lookahead
from kernels.ops.pad.call import PadCall
from kernels.plan import Launch, Plan
from kernels.sliced import SlicedKernel
from kernels.work import Counts


class Flat(SlicedKernel[PadCall]):
    name = "flat"
    summary = "Each block writes an equal slice of the output, whatever the planes' size or number."
    source = Path(__file__).with_suffix(".cu")
    function = "pad_flat"

    def index(self, call: PadCall) -> IndexType:
        return index_type(call.largest_index)

    def arguments(
        self, call: PadCall, plan: Plan, launch: Launch, at: Addresses
    ) -> Sequence[Argument]:
        axes = (axis.struct(self.index(call)) for axis in call.axes)
        slices = self.slices(call, plan.knobs, call.elements)
        ahead = lookahead(call, launch, self.index(call), 2**20)
        return [at.inputs[0], at.output, slices, *axes, ahead]

    def sources(self, call: PadCall, outputs: Counts) -> Counts:
        return call.sources(outputs)
