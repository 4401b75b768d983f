"""The `stacks` kernel for `upsample`, which makes its stores fill whole 32-byte sectors.

A layer is the smallest group of output planes that fills whole sectors. Each thread writes the same
vector in several layers, so it computes the interpolation weights only once.
"""

import math
from collections.abc import Sequence
from pathlib import Path

from gridstride.kernels.ops.upsample.call import UpsampleCall
from gridstride.kernels.ops.upsample.walking import TaskLayout, WalkingKernel
from gridstride.kernels.planning.arguments import IndexType, index_type
from gridstride.kernels.planning.kernel import vector_elements
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import SECTOR_BYTES, GpuSpec

_LAYERS_PER_THREAD = 2
_MIN_LAYERS = 4


def layer_planes(call: UpsampleCall) -> int:
    """Return the planes in a layer: the fewest output planes that fill whole sectors."""
    return SECTOR_BYTES // math.gcd(call.y.out * call.x.out * call.dtype.size, SECTOR_BYTES)


def suits_stacks(call: UpsampleCall) -> bool:
    """Return whether `stacks` should replace `strips` for this call.

    It should if output rows end in the middle of a sector, the output is no taller than the input
    (so `strips` could not reuse rows), and there are enough layers to share the weights.
    """
    ragged_rows = call.x.out * call.dtype.size % SECTOR_BYTES != 0
    has_enough_layers = call.planes >= _MIN_LAYERS * layer_planes(call)
    return ragged_rows and call.y.out <= call.y.size and has_enough_layers


class Stacks(WalkingKernel):
    name = "stacks"
    summary = (
        "Each thread writes the same pixel positions in several planes (channels). The writes "
        "cover whole, aligned 32-byte memory sectors."
    )
    source = Path(__file__).with_suffix(".cu")

    def defaults(self, call: UpsampleCall, device: GpuSpec) -> Knobs:
        return {
            "grid_cap": "none",
            "block": 256,
            "grain": _LAYERS_PER_THREAD,
            "vector_bytes": call.dtype.size,
        }

    def index(self, call: UpsampleCall) -> IndexType:
        # A tensor may have fewer planes than a layer, whose indices must still fit.
        one_layer = call.largest_index * math.ceil(layer_planes(call) / max(call.planes, 1))
        return index_type(4 * one_layer)

    def task_layout(self, call: UpsampleCall, knobs: Knobs) -> TaskLayout:
        """Divide the output into tasks, each of which is the same vector of several layers."""
        layer = layer_planes(call) * call.y.out * call.x.out
        return TaskLayout.for_output(
            call.elements, layer, vector_elements(call, knobs), int(knobs["grain"])
        )

    def extra_sizes(self, call: UpsampleCall) -> Sequence[int]:
        """Return the kernel's last arguments: the input elements per layer, and the output size."""
        return [layer_planes(call) * call.y.size * call.x.size, call.elements]
