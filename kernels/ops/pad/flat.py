"""The `best` kernel for `pad`: blocks on grid.x write equal slices of the flattened output."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from gridstride.kernels.ops.pad.call import PadCall
from gridstride.kernels.ops.sliced import PREFETCH_MIN_BYTES, SlicedKernel, lookahead_argument
from gridstride.kernels.planning.arguments import Addresses, Argument, IndexType, index_type
from gridstride.kernels.planning.kernel import add_template_arguments, vector_elements
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import GpuSpec

_LARGE_SPLICED_KNOBS = {"block": 128, "grain": 64}


def _uses_splicing(call: PadCall, knobs: Knobs) -> bool:
    """Return whether to use the variant that splices vectors together from wide loads.

    It avoids a load for each 1-byte element. It needs vectors of at least 4 bytes, and input rows
    that hold a whole vector.
    """
    return call.dtype.size == 1 and 4 <= vector_elements(call, knobs) <= call.axes[-1].used_length


class Flat(SlicedKernel[PadCall]):
    name = "flat"
    summary = (
        "Each block writes an equal slice of the output. The kernel handles any number of planes "
        "(channels), of any size."
    )
    source = Path(__file__).with_suffix(".cu")

    def index(self, call: PadCall) -> IndexType:
        return index_type(call.largest_index)

    def defaults(self, call: PadCall, device: GpuSpec) -> Knobs:
        knobs = super().defaults(call, device)
        is_large = call.bytes_moved >= PREFETCH_MIN_BYTES
        if is_large and _uses_splicing(call, knobs):
            return {**knobs, **_LARGE_SPLICED_KNOBS}
        return knobs

    def entry(self, call: PadCall, knobs: Knobs, device: GpuSpec) -> str:
        """Return the template instantiation to launch. Its last argument turns splicing on."""
        entry = super().entry(call, knobs, device)
        return add_template_arguments(entry, "true") if _uses_splicing(call, knobs) else entry

    def entries(self) -> Iterable[str]:
        """Yield every template instantiation that `entry` can return."""
        for entry in super().entries():
            yield entry
            if re.search(r"<u8, (4|8|16),", entry):
                yield add_template_arguments(entry, "true")

    def arguments(
        self, call: PadCall, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        index = self.index(call)
        axes = (axis.struct(index) for axis in call.axes)
        slices = self.slices(call, plan.knobs, call.elements)
        input_elements = index.numpy(call.input_sizes[0])
        prefetch = lookahead_argument(plan, launch, index, addresses)
        return [addresses.inputs[0], addresses.output, slices, *axes, input_elements, prefetch]

    def row_length(self, call: PadCall) -> float:
        """Return the output's width plus a half, so that it is never a whole number of vectors.

        Even when a row ends on a vector boundary, its padding ends in the middle of a vector.
        """
        return call.axes[-1].out + 0.5
