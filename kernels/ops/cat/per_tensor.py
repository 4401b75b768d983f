"""PyTorch's launch of `cat`: a row of blocks for each tensor, and 128 tensors in each launch."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from gridstride.kernels.ops.cat.call import CatCall
from gridstride.kernels.ops.sliced import first_vectors, slice_size
from gridstride.kernels.planning.arguments import (
    Addresses,
    Argument,
    IndexType,
    by_value,
    index_type,
)
from gridstride.kernels.planning.kernel import GpuKernel, vector_elements
from gridstride.kernels.planning.knobs import Knobs, apply_grid_cap
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.planning.warp import WarpAccess, WarpStep, vectorized_access
from gridstride.kernels.planning.work import BlockWork, grid_stride_work
from gridstride.kernels.units import ceil_div

TENSORS_PER_LAUNCH = 128


class PerTensor(GpuKernel[CatCall]):
    """The kernel behind the `before` and `after` presets of `cat`."""

    name = "per_tensor"
    summary = (
        "The grid has one row of blocks for each input tensor. All rows have the same number of "
        "blocks, which is chosen for the largest tensor."
    )
    source = Path(__file__).with_suffix(".cu")
    has_row_per_tensor = True
    grid_axis_names = ("largest_tensor_elements", "tensors")

    def defaults(self, call: CatCall, device: GpuSpec) -> Knobs:
        size = call.dtype.size
        width = 16 if call.alignment >= 16 else size
        return {"grid_cap": "32/sm", "block": 128, "grain": 16 // size, "vector_bytes": width}

    def vector_limit(self, call: CatCall) -> tuple[int, str]:
        """Return the widest vector, in bytes, that the inputs' alignment allows, and the reason."""
        reason = (
            f"The inputs have {call.alignment}-byte alignment, which limits the width of this "
            "kernel's vector loads."
        )
        return min(call.alignment, 16), reason

    def launches(self, call: CatCall, knobs: Knobs, device: GpuSpec) -> Iterable[Launch]:
        """Yield a launch per batch of 128 tensors, with grid.x sized for its largest tensor."""
        block = int(knobs["block"])
        sizes = call.input_sizes
        batch_starts = np.arange(0, len(sizes), TENSORS_PER_LAUNCH)
        largest_sizes = np.maximum.reduceat(sizes, batch_starts).tolist()
        uncapped_widths = [ceil_div(size, slice_size(knobs)) for size in largest_sizes]
        grid_widths = [apply_grid_cap(blocks, knobs, device) for blocks in uncapped_widths]
        blocks_per_tensor = np.repeat(np.maximum(grid_widths, 1), TENSORS_PER_LAUNCH)[: len(sizes)]
        all_work = grid_stride_work(sizes, blocks_per_tensor, block * vector_elements(call, knobs))
        batches = zip(batch_starts.tolist(), grid_widths, uncapped_widths, strict=True)
        for start, grid_x, uncapped_x in batches:
            if not grid_x:
                continue  # Every tensor in this batch is empty.
            rows = slice(start, start + TENSORS_PER_LAUNCH)
            work = BlockWork(all_work.blocks[rows], all_work.elements[rows])
            yield Launch((grid_x, work.rows, 1), (block, 1, 1), work, uncapped_x, (start, 0))

    def index(self, call: CatCall) -> IndexType:
        return index_type(call.elements)

    def arguments(
        self, call: CatCall, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        """Build the arguments, with the address, width and start of each tensor in this launch."""
        count = launch.grid[1]
        tensors = slice(launch.origin[0], launch.origin[0] + count)
        batch = np.zeros((3, TENSORS_PER_LAUNCH), np.uint64)
        for row, values in zip(batch, (addresses.inputs, call.widths, call.starts), strict=True):
            row[:count] = values[tensors]
        index = self.index(call).numpy
        return [by_value(batch.ravel()), addresses.output, index(call.rows), index(call.out_width)]

    def extra_passes(self, call: CatCall, knobs: Knobs) -> float:
        """Count one extra pass per element if it needs a division to find its output row."""
        return 1 if call.rows > 1 else 0

    def first_warp(self, call: CatCall, knobs: Knobs) -> WarpStep:
        """Return the first warp's vector loads and scalar stores in the first nonempty tensor."""
        tensor = call.nonempty[0]
        size = call.dtype.size
        elements = int(call.input_sizes[tensor])
        inputs = first_vectors(elements, vector_elements(call, knobs), int(knobs["block"]))
        row, column = np.divmod(inputs, call.widths[tensor])
        outputs = row * call.out_width + column
        load = vectorized_access(call.input_offset + inputs * size, size)
        return WarpStep(load, WarpAccess(outputs * size, size))
