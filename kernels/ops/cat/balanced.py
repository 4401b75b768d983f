"""cat with equal slices of the output per block, and the table that makes that possible."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from gridstride.kernels.ops.cat.call import CatCall
from gridstride.kernels.ops.sliced import SlicedKernel
from gridstride.kernels.planning.arguments import (
    NARROW,
    Addresses,
    Argument,
    Upload,
    by_value,
)
from gridstride.kernels.planning.call import MAX_ALIGNMENT
from gridstride.kernels.planning.cards import GpuSpec
from gridstride.kernels.planning.kernel import lanes_of
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.work import Counts

# Table sizes that travel as kernel parameters, which stop at 4 kB, or at 32 kB from CUDA 12.1 on.
# A launch pays 0.1 to 0.2 µs for each kB of them, used or not.
_CAPACITIES = (120, 248, 2040)
_NARROW_BYTES = 512  # what a warp moves at once
_ENTRY_BYTES = 16
_UPLOADED = 0
_HINTS_PER_INPUT = 2
_PACKED = re.compile(r"<(u8, (4|8|16)|u16, (2|4|8)),")  # vectors of several elements to a word
_MANY_ROWS = 64  # of which the first and the last, which are slow, matter little
_SPLICING_COST = 0.4  # of a gather's


def _is_narrow(call: CatCall) -> bool:
    return call.out_width * call.dtype.size < _NARROW_BYTES * len(call.filled)


def _is_ragged(call: CatCall, knobs: Knobs) -> bool:
    lanes, size = lanes_of(call, knobs), call.dtype.size
    if not (size < 4 <= lanes * size and call.rows >= _MANY_ROWS and _is_narrow(call)):
        return False
    widths = call.widths[call.filled]
    return bool(widths.min() >= lanes + 3 and (widths % lanes).any())


class Balanced(SlicedKernel[CatCall]):
    name = "balanced"
    summary = "Each block writes an equal slice of the output, found through a small table."
    source = Path(__file__).with_suffix(".cu")
    block = 512

    def capacity(self, call: CatCall, device: GpuSpec) -> int:
        for capacity in _CAPACITIES if self.index(call) is NARROW else ():
            if len(call.filled) < capacity and capacity * _ENTRY_BYTES < device.parameter_bytes:
                return capacity
        return _UPLOADED

    def row(self, call: CatCall) -> float:
        return call.out_width / len(call.filled)

    def table_bytes(self, call: CatCall, device: GpuSpec) -> int:
        return (self.capacity(call, device) or len(call.filled) + 1) * _ENTRY_BYTES

    def entry(self, call: CatCall, knobs: Knobs, device: GpuSpec) -> str:
        capacity = self.capacity(call, device)
        rows = "SHORT" if _is_narrow(call) or capacity == _UPLOADED else "LONG"
        rows = "RAGGED" if _is_ragged(call, knobs) else rows
        return f"{super().entry(call, knobs, device)[:-1]}, {capacity}, {rows}>"

    def entries(self) -> Iterable[str]:
        for entry in super().entries():
            capacities = _CAPACITIES if entry.endswith(f" {NARROW.c_name}>") else ()
            short = ["SHORT", "RAGGED"] if _PACKED.search(entry) else ["SHORT"]
            yield from (f"{entry[:-1]}, {n}, LONG>" for n in capacities)
            yield from (f"{entry[:-1]}, {n}, {x}>" for n in (*capacities, _UPLOADED) for x in short)

    def detours(self, call: CatCall, knobs: Knobs) -> float:
        return super().detours(call, knobs) * (_SPLICING_COST if _is_ragged(call, knobs) else 1)

    def arguments(
        self, call: CatCall, plan: Plan, launch: Launch, at: Addresses
    ) -> Sequence[Argument]:
        index, count = self.index(call), len(call.filled)
        capacity = self.capacity(call, plan.gpu)
        entry = np.dtype([("data", "u8"), ("start", index.numpy), ("hint", "i4")], align=True)
        table = np.zeros(capacity or count + 1, entry)
        starts = call.starts[call.filled]
        table["data"][:count] = at.inputs[call.filled]
        table["start"][:count] = starts
        table["start"][count] = call.out_width
        hints = min(len(table), _HINTS_PER_INPUT * count + 1)
        # The least shift that leaves every column a hint, and another after it.
        shift = ((call.out_width - 1) // (hints - 1)).bit_length()
        table["hint"][:hints] = np.searchsorted(starts, np.arange(hints) << shift, "right") - 1
        return [
            by_value(table.view(np.uint64)) if capacity else Upload(table),
            np.int32(count),
            np.int32(shift),
            at.output,
            self.slices(call, plan.knobs, call.elements),
            index.struct(index.divider(call.out_width)),
        ]

    def sources(self, call: CatCall, outputs: Counts) -> Counts:
        """With the inputs laid end to end, each from its own 256-byte boundary."""
        row, column = np.divmod(outputs, call.out_width)
        tensor = np.searchsorted(call.starts, column, "right") - 1
        per_boundary = MAX_ALIGNMENT // call.dtype.size
        slots = (call.input_sizes // per_boundary + 2) * per_boundary
        first = np.cumsum(slots) - slots
        first -= first[call.filled[0]]
        sources: Counts = first[tensor] + row * call.widths[tensor] + column - call.starts[tensor]
        return sources
