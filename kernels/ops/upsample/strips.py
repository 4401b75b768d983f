"""upsample with a strip of the output per thread: a vector wide, and grain elements in all."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from kernels.arguments import INDEX_TYPES, Addresses, Argument, index_type
from kernels.dtypes import FLOAT_DTYPES
from kernels.kernel import GpuKernel, lanes_of
from kernels.knobs import VECTOR_WIDTHS, Knobs, capped
from kernels.ops.upsample.call import UpsampleCall
from kernels.plan import Launch, Plan
from kernels.sliced import slice_size
from kernels.specs import WARP, GpuSpec
from kernels.units import ceil_div
from kernels.warp import Access, WarpStep, access_to
from kernels.work import dealt


COLUMNS = 4  # the fewest per thread: each row's bookkeeping is shared among them


def _groups(lanes: int) -> int:
    return ceil_div(COLUMNS, lanes)


class _Layout:
    def __init__(self, call: UpsampleCall, knobs: Knobs) -> None:
        # A width that does not divide the rows is never launched, but its plan is still drawn.
        self.lanes = math.gcd(lanes_of(call, knobs), call.x.out)
        self.rows = call.planes * call.y.out
        self.groups = _groups(self.lanes)
        self.columns = self.groups * self.lanes
        self.strip_rows = min(ceil_div(int(knobs["grain"]), self.columns), self.rows)
        self.across = ceil_div(call.x.out, self.columns)
        self.strips = ceil_div(self.rows, self.strip_rows) * self.across


class Strips(GpuKernel[UpsampleCall]):
    name = "strips"
    summary = "Each thread walks down a strip of the output, keeping blended rows in registers."
    source = Path(__file__).with_suffix(".cu")

    def defaults(self, call: UpsampleCall, device: GpuSpec) -> Knobs:
        size = call.dtype.size
        width = min(self.vector_limit(call)[0], 4 * size)
        rows = 8 if call.y.out > call.y.size else 1
        return {
            "grid_cap": "none",
            "block": 256,
            "grain": rows * COLUMNS,
            "vector_bytes": width,
        }

    def vector_limit(self, call: UpsampleCall) -> tuple[int, str]:
        row_bytes = call.x.out * call.dtype.size
        return math.gcd(row_bytes, 16), f"Output rows start every {row_bytes:,} bytes."

    def launches(self, call: UpsampleCall, knobs: Knobs, device: GpuSpec) -> Iterable[Launch]:
        block, layout = int(knobs["block"]), _Layout(call, knobs)
        wanted = ceil_div(call.elements, slice_size(knobs))
        blocks = capped(wanted, knobs, device)
        whole_bands, last_rows = divmod(layout.rows, layout.strip_rows)
        # Every strip has the rows of the last band, which may be short; the others have more.
        work = dealt(whole_bands * layout.across, blocks, block).times(layout.strip_rows - last_rows)
        if last_rows:
            work = work.plus(dealt(layout.strips, blocks, block).times(last_rows))
        return [Launch((blocks, 1, 1), (block, 1, 1), work.times(layout.columns), wanted)]

    def entry(self, call: UpsampleCall, knobs: Knobs, device: GpuSpec) -> str:
        lanes = lanes_of(call, knobs)
        vector = f"{call.dtype.c_float}, {lanes}, {_groups(lanes)}"
        return f"upsample_strips<{vector}, {index_type(2 * call.largest_index).c_name}>"

    def entries(self) -> Iterable[str]:
        for dtype in FLOAT_DTYPES.values():
            for lanes in (width // dtype.size for width in VECTOR_WIDTHS if width >= dtype.size):
                for index in INDEX_TYPES:
                    yield f"upsample_strips<{dtype.c_float}, {lanes}, {_groups(lanes)}, {index.c_name}>"

    def arguments(
        self, call: UpsampleCall, plan: Plan, launch: Launch, at: Addresses
    ) -> Sequence[Argument]:
        index, layout = index_type(2 * call.largest_index), _Layout(call, plan.knobs)
        return [
            at.inputs[0],
            at.output,
            *call.axis_structs(index),
            index.struct(index.divider(layout.across)),
            *map(index.numpy, (layout.strips, layout.strip_rows, layout.rows)),
        ]

    def first_warp(self, call: UpsampleCall, knobs: Knobs) -> WarpStep:
        size, layout = call.dtype.size, _Layout(call, knobs)
        strips = np.arange(min(WARP, int(knobs["block"]), layout.strips))
        band, strip = np.divmod(strips, layout.across)
        firsts = band * layout.strip_rows * call.x.out + strip * layout.lanes
        outputs = firsts + np.arange(layout.lanes)[:, None]
        load = Access(call.input_offset + call.sources(outputs) * size, size)
        return WarpStep(load, access_to(outputs * size, size))
