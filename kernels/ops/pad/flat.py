"""pad with equal slices of the output per block, all on grid.x."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from gridstride.kernels.ops.pad.call import PadCall
from gridstride.kernels.ops.sliced import LOOKS_AHEAD_FROM, SlicedKernel, lookahead
from gridstride.kernels.planning.arguments import Addresses, Argument, IndexType, index_type
from gridstride.kernels.planning.cards import GpuSpec
from gridstride.kernels.planning.kernel import lanes_of
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.plan import Launch, Plan

_FOR_MANY_BYTES = {"block": 128, "grain": 64}


def _is_spliced(call: PadCall, knobs: Knobs) -> bool:
    kept = call.axes[-1].kept
    return call.dtype.size == 1 and 4 <= lanes_of(call, knobs) <= kept.stop - kept.start


class Flat(SlicedKernel[PadCall]):
    name = "flat"
    summary = "Each block writes an equal slice of the output, whatever the planes' size or number."
    source = Path(__file__).with_suffix(".cu")

    def index(self, call: PadCall) -> IndexType:
        return index_type(call.largest_index)

    def defaults(self, call: PadCall, device: GpuSpec) -> Knobs:
        knobs = super().defaults(call, device)
        is_large = call.bytes_moved >= LOOKS_AHEAD_FROM
        return {**knobs, **_FOR_MANY_BYTES} if is_large and _is_spliced(call, knobs) else knobs

    def entry(self, call: PadCall, knobs: Knobs, device: GpuSpec) -> str:
        entry = super().entry(call, knobs, device)
        return f"{entry[:-1]}, true>" if _is_spliced(call, knobs) else entry

    def entries(self) -> Iterable[str]:
        for entry in super().entries():
            yield entry
            if re.search(r"<u8, (4|8|16),", entry):
                yield f"{entry[:-1]}, true>"

    def arguments(
        self, call: PadCall, plan: Plan, launch: Launch, at: Addresses
    ) -> Sequence[Argument]:
        index = self.index(call)
        axes = (axis.struct(index) for axis in call.axes)
        slices = self.slices(call, plan.knobs, call.elements)
        inputs, ahead = index.numpy(call.input_sizes[0]), lookahead(plan, launch, index, at)
        return [at.inputs[0], at.output, slices, *axes, inputs, ahead]

    def row(self, call: PadCall) -> float:
        return call.axes[-1].out + 0.5  # an edge ends in mid-vector wherever the row does
