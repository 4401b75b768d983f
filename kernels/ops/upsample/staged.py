"""upsample of rows that end in mid-sector, through shared memory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridstride.kernels.ops.sliced import StagedKernel, first_vectors, slice_size
from gridstride.kernels.ops.upsample.call import UpsampleCall
from gridstride.kernels.planning.arguments import Argument, IndexType, index_type
from gridstride.kernels.planning.cards import SECTOR_BYTES, WARP, GpuSpec
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.warp import Access, WarpStep
from gridstride.kernels.units import ceil_div

_COLUMNS = 4  # of a strip, as in staged.cu
_LONGEST_ROW_BYTES, _WIDEST = 4096, 1024
# By element size: where input rows serve several output rows, and where they do not.
_GRAINS = {2: (64, 32), 4: (24, 16), 8: (16, 8)}


def suits_staging(call: UpsampleCall) -> bool:
    """Strips would end in mid-sector, a slice holds several rows, and little is shrunk away."""
    row_bytes = call.x.out * call.dtype.size
    # Halves have so much arithmetic per byte that strips win once they can store 8 bytes.
    ragged = row_bytes % (8 if call.dtype.size == 2 else SECTOR_BYTES) != 0
    short = row_bytes <= _LONGEST_ROW_BYTES and call.x.out <= _WIDEST
    return ragged and short and 2 * call.elements >= call.input_sizes[0]


def _strips_across(call: UpsampleCall) -> int:
    return max(ceil_div(call.x.out, _COLUMNS), 1)


def _strip_rows(call: UpsampleCall, knobs: Knobs) -> int:
    rows = ceil_div(min(slice_size(knobs), call.elements) - 1, call.x.out) + 1
    return ceil_div(rows, max(int(knobs["block"]) // _strips_across(call), 1))


class Staged(StagedKernel[UpsampleCall]):
    summary = "Strips are written to shared memory, and leave from there in aligned vectors."
    source = Path(__file__).with_suffix(".cu")
    computes = True

    def defaults(self, call: UpsampleCall, device: GpuSpec) -> Knobs:
        across = _strips_across(call)
        # The smallest block of which about the fewest threads are left without a strip.
        block = min(range(3 * WARP, 257, WARP), key=lambda n: round(n % across / n, 1))
        grain = _GRAINS[call.dtype.size][2 * call.y.out < 3 * call.y.size]
        return {"grid_cap": "none", "block": block, "grain": grain, "vector_bytes": 16}

    def line(self, call: UpsampleCall) -> int:
        return call.x.out

    def index(self, call: UpsampleCall) -> IndexType:
        return index_type(2 * call.largest_index)

    def step_bytes(self, call: UpsampleCall, knobs: Knobs) -> int:
        return _COLUMNS * call.dtype.size

    def overwork(self, call: UpsampleCall, knobs: Knobs) -> float:
        """A slice is made of whole rows, and some threads have no strip."""
        across, block = _strips_across(call), int(knobs["block"])
        steps = ceil_div(across, block) * _strip_rows(call, knobs)
        return steps * _COLUMNS / min(int(knobs["grain"]), ceil_div(call.elements, block))

    def own_arguments(self, call: UpsampleCall, knobs: Knobs) -> Sequence[Argument]:
        index, across = self.index(call), _strips_across(call)
        return [
            *call.axis_structs(index),
            index.struct(index.divider(across)),
            index.numpy(_strip_rows(call, knobs)),
        ]

    def first_warp(self, call: UpsampleCall, knobs: Knobs) -> WarpStep:
        size, across = call.dtype.size, _strips_across(call)
        lefts = first_vectors(across, 1, int(knobs["block"]))
        columns = lefts + np.minimum(across * np.arange(_COLUMNS), call.x.out - across)[:, None]
        load = Access(call.input_offset + call.sources(columns) * size, size)
        return replace(super().first_warp(call, knobs), load=load)
