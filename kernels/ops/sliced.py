"""Base classes for the `best` kernels, in which each block writes an equal slice of the output.

A slice has block size × grain elements. Threads write it in vectors of `lanes` elements each. This
module is the host side of `include/slices.cuh`.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gridstride.kernels.planning.arguments import (
    Addresses,
    Argument,
    IndexType,
    index_type,
)
from gridstride.kernels.planning.call import Call
from gridstride.kernels.planning.kernel import C, GpuKernel, vector_elements
from gridstride.kernels.planning.knobs import Knobs, apply_grid_cap
from gridstride.kernels.planning.limits import Violation
from gridstride.kernels.planning.occupancy import Resources
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import CACHE_LINE_BYTES, WARP_SIZE, GpuSpec
from gridstride.kernels.planning.warp import WarpAccess, WarpStep, vectorized_access
from gridstride.kernels.planning.work import BlockWork, IntArray, grid_stride_work
from gridstride.kernels.units import ceil_div

# A call that moves fewer bytes than this ends before writes pile up, so it does not prefetch.
PREFETCH_MIN_BYTES = 2**26
_LEAD_BYTES = 2**21  # Input is prefetched this far ahead of its use.
_BURST_BYTES = 2**22  # A longer burst of input would be evicted from L2 before it is used.
_DEFAULT_L2_BYTES = 2**22  # This small size is assumed when a GPU's L2 size is unknown.
_MIN_WRITES_PER_READ = 2  # Bursts need at least this many output elements per input element.


def lookahead_argument(
    plan: Plan, launch: Launch, index: IndexType, addresses: Addresses, enabled: bool = True
) -> np.ndarray:
    """Build the `Lookahead` argument (`include/lookahead.cuh`), which prefetches input into L2.

    The kernel must have one input, and one turn of its grid-stride loop for each block of the
    uncapped grid. Every `period` turns, the first `fetchers` turns prefetch `burst` elements that
    are needed `lead` turns later. A struct of zeros disables prefetching, and is returned for
    small calls and for calls that skip part of their input.
    """
    call = plan.call
    l2_bytes = plan.gpu.l2_bytes or _DEFAULT_L2_BYTES
    input_elements = int(call.input_sizes[0])
    element_bytes = call.dtype.size
    turns = launch.uncapped_x
    struct = np.dtype([("in", "u8"), ("sizes", f"u{index.bits // 8}", 7)], align=True)
    if not enabled or call.bytes_moved < PREFETCH_MIN_BYTES or call.elements_read < input_elements:
        return np.zeros(1, struct)

    def turns_to_read(input_bytes: int) -> int:
        return min(ceil_div(input_bytes * turns, input_elements * element_bytes), turns)

    burst_stays_in_l2 = l2_bytes >= 8 * _BURST_BYTES and plan.knobs["vector_bytes"] == 16
    mostly_writes = call.elements >= _MIN_WRITES_PER_READ * input_elements
    period = turns_to_read(_BURST_BYTES) if burst_stays_in_l2 and mostly_writes else 1
    burst = ceil_div(period * input_elements, turns)
    lead = turns_to_read(min(_LEAD_BYTES, l2_bytes // 4))
    fetchers = min(ceil_div(burst * element_bytes, CACHE_LINE_BYTES * launch.block[0]), period)
    sizes = (*index.divider(period), input_elements, burst, fetchers, lead)
    return np.array([(addresses.inputs[0], sizes)], struct)


class SlicedKernel(GpuKernel[C]):
    """A kernel whose blocks write equal slices of the flattened output in a grid-stride loop."""

    block = 256
    vectors_per_thread = 2

    def sources(self, call: C, outputs: IntArray) -> IntArray | None:
        """Return the input index that each output index is copied from, or None with no input."""
        return call.source_indices(outputs)

    def defaults(self, call: C, device: GpuSpec) -> Knobs:
        lanes = 16 // call.dtype.size
        # A small call finishes sooner with more threads than with more work per thread.
        fills_the_gpu = call.elements > lanes * device.sms * device.threads_per_sm
        grain = lanes * (self.vectors_per_thread if fills_the_gpu else 1)
        return {"grid_cap": "none", "block": self.block, "grain": grain, "vector_bytes": 16}

    def launches(self, call: C, knobs: Knobs, device: GpuSpec) -> Iterable[Launch]:
        uncapped_blocks = ceil_div(call.elements, slice_size(knobs))
        blocks = apply_grid_cap(uncapped_blocks, knobs, device)
        work = self.work(call, knobs, blocks)
        return [Launch((blocks, 1, 1), (int(knobs["block"]), 1, 1), work, uncapped_blocks)]

    def work(self, call: C, knobs: Knobs, blocks: int) -> BlockWork:
        """Compute how many elements each block writes in a grid of `blocks` blocks."""
        return grid_stride_work(call.elements, blocks, slice_size(knobs))

    def row_length(self, call: C) -> float:
        """Return how many consecutive output elements are also consecutive in the input."""
        return call.elements

    def extra_passes(self, call: C, knobs: Knobs) -> float:
        """Estimate the fraction of warps slowed by a vector that straddles the end of a row."""
        lanes = vector_elements(call, knobs)
        row_length = self.row_length(call)
        return min(WARP_SIZE * lanes / row_length, 1) if row_length % lanes else 0

    def elements_per_iteration(self, call: C, knobs: Knobs) -> int:
        return int(knobs["grain"])

    def index(self, call: C) -> IndexType:
        return index_type(call.elements, int(call.input_sizes.sum()))

    def slices(self, call: C, knobs: Knobs, elements: int) -> np.ndarray:
        """Build the `Slices` argument: the element count, the slice size and the slice count."""
        size = min(slice_size(knobs), max(elements, 1))
        return self.index(call).struct((elements, size, ceil_div(elements, size)))

    def first_warp(self, call: C, knobs: Knobs) -> WarpStep:
        size = call.dtype.size
        outputs = first_vectors(call.elements, vector_elements(call, knobs), int(knobs["block"]))
        sources = self.sources(call, outputs)
        load = (
            None if sources is None else vectorized_access(call.input_offset + sources * size, size)
        )
        return WarpStep(load, vectorized_access(outputs * size, size))


def unvectorized_step(call: Call[Any], outputs: IntArray, width: int) -> WarpStep:
    """Return a step in which each thread loads its sources and stores to one of `outputs`.

    Every access is `width` bytes wide.
    """
    size = call.dtype.size
    sources = call.source_indices(outputs)
    load = None if sources is None else WarpAccess(call.input_offset + sources * size, width)
    return WarpStep(load, WarpAccess(outputs * size, width))


def slice_size(knobs: Knobs) -> int:
    """Return how many elements a block writes in one turn of its grid-stride loop."""
    return int(knobs["block"]) * int(knobs["grain"])


def first_vectors(elements: int, lanes: int, block: int) -> IntArray:
    """Return the indices that the first warp accesses when its threads take adjacent vectors.

    The result is indexed by `[element within the vector, thread]`.
    """
    threads = min(WARP_SIZE, block, max(elements // lanes, 1))
    return np.arange(threads) * lanes + np.arange(min(lanes, elements))[:, None]


# This limit applies on every GPU to a kernel that does not opt in to more shared memory.
_MAX_SHARED_BYTES = GpuSpec.shared_default


class StagedKernel(SlicedKernel[C]):
    """A sliced kernel that assembles its slice in shared memory, then stores aligned vectors."""

    name = "staged"

    @abstractmethod
    def line_length(self, call: C) -> int:
        """Return the elements in one output line. A block always assembles whole lines."""

    @abstractmethod
    def extra_arguments(self, call: C, knobs: Knobs) -> Sequence[Argument]:
        """Build the arguments that follow those common to all staged kernels."""

    def shared_bytes(self, call: C, knobs: Knobs) -> int:
        """Return the shared memory for a slice, the partial lines at its ends and alignment."""
        elements = min(slice_size(knobs), call.elements) + 2 * self.line_length(call)
        return (elements + vector_elements(call, knobs)) * call.dtype.size

    def launches(self, call: C, knobs: Knobs, device: GpuSpec) -> Iterable[Launch]:
        (launch,) = super().launches(call, knobs, device)
        return [replace(launch, shared_bytes=self.shared_bytes(call, knobs))]

    def resources(self, plan: Plan, gpu: GpuSpec) -> Resources:
        shared = max((launch.shared_bytes for launch in plan.launches), default=0)
        return replace(super().resources(plan, gpu), dynamic_shared=shared)

    def violations(self, call: C, knobs: Knobs) -> list[Violation]:
        needed = self.shared_bytes(call, knobs)
        if needed <= _MAX_SHARED_BYTES:
            return []
        cause = (
            f"Each block needs {needed:,} bytes of shared memory to hold its output rows, but the "
            f"limit is {_MAX_SHARED_BYTES:,} bytes."
        )
        if 2 * self.line_length(call) * call.dtype.size >= _MAX_SHARED_BYTES:
            return [
                Violation(
                    "shared",
                    cause,
                    "The rows are too long for this kernel, so choose another kernel.",
                )
            ]
        return [
            Violation("shared", cause, "Reduce the block size or the grain (elements per thread).")
        ]

    def arguments(
        self, call: C, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        return [
            addresses.inputs[0],
            addresses.output,
            self.slices(call, plan.knobs, call.elements),
            lookahead_argument(plan, launch, self.index(call), addresses),
            *self.extra_arguments(call, plan.knobs),
        ]
