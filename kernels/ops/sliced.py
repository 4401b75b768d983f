"""What the `best` copy kernels share: each block writes an equal slice of the output.

This is the host's half of `include/slices.cuh`.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from gridstride.kernels.planning.arguments import (
    Addresses,
    Argument,
    IndexType,
    index_type,
)
from gridstride.kernels.planning.cards import LINE_BYTES, WARP, GpuSpec
from gridstride.kernels.planning.kernel import C, GpuKernel, lanes_of
from gridstride.kernels.planning.knobs import Knobs, capped
from gridstride.kernels.planning.limits import Violation
from gridstride.kernels.planning.occupancy import Resources
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.warp import WarpStep, access_to
from gridstride.kernels.planning.work import Counts, Work, strided
from gridstride.kernels.units import ceil_div

LOOKS_AHEAD_FROM = 2**26  # bytes. A smaller call is over before writes have piled up
_LEAD_BYTES, _BURST_BYTES = 2**21, 2**22  # of input. Longer bursts leave L2 before their use
_SMALL_L2 = 2**22  # for a card whose own is not known
_MOSTLY_WRITES = 2  # output elements for each one of the input


def lookahead(
    plan: Plan, launch: Launch, index: IndexType, at: Addresses, is_wanted: bool = True
) -> np.ndarray:
    """For a kernel with one input, and a turn for each block that it would have with no cap."""
    call, l2_bytes = plan.call, plan.gpu.l2_bytes or _SMALL_L2
    elements, turns, size = int(call.input_sizes[0]), launch.uncapped_x, call.dtype.size
    struct = np.dtype([("in", "u8"), ("sizes", f"u{index.bits // 8}", 7)], align=True)
    if not is_wanted or call.bytes_moved < LOOKS_AHEAD_FROM or call.elements_read < elements:
        return np.zeros(1, struct)

    def turns_for(input_bytes: int) -> int:
        return min(ceil_div(input_bytes * turns, elements * size), turns)

    can_keep_a_burst = l2_bytes >= 8 * _BURST_BYTES and plan.knobs["vector_bytes"] == 16
    is_bursty = can_keep_a_burst and call.elements >= _MOSTLY_WRITES * elements
    period = turns_for(_BURST_BYTES) if is_bursty else 1
    burst, lead = ceil_div(period * elements, turns), turns_for(min(_LEAD_BYTES, l2_bytes // 4))
    fetchers = min(ceil_div(burst * size, LINE_BYTES * launch.block[0]), period)
    sizes = *index.divider(period), elements, burst, fetchers, lead
    return np.array([(at.inputs[0], sizes)], struct)


class SlicedKernel(GpuKernel[C]):
    block = 256
    vectors_per_thread = 2

    def sources(self, call: C, outputs: Counts) -> Counts | None:
        return call.sources(outputs)

    def defaults(self, call: C, device: GpuSpec) -> Knobs:
        lanes = 16 // call.dtype.size
        # A small call is over sooner with more threads than with busier ones.
        fills_the_gpu = call.elements > lanes * device.sms * device.threads_per_sm
        grain = lanes * (self.vectors_per_thread if fills_the_gpu else 1)
        return {"grid_cap": "none", "block": self.block, "grain": grain, "vector_bytes": 16}

    def launches(self, call: C, knobs: Knobs, device: GpuSpec) -> Iterable[Launch]:
        wanted = ceil_div(call.elements, slice_size(knobs))
        blocks = capped(wanted, knobs, device)
        work = self.work(call, knobs, blocks)
        return [Launch((blocks, 1, 1), (int(knobs["block"]), 1, 1), work, wanted)]

    def work(self, call: C, knobs: Knobs, blocks: int) -> Work:
        return strided(call.elements, blocks, slice_size(knobs))

    def row(self, call: C) -> float:
        """The elements that follow one another in both the input and the output."""
        return call.elements

    def detours(self, call: C, knobs: Knobs) -> float:
        """One vector that straddles the end of a row holds up its whole warp."""
        lanes, row = lanes_of(call, knobs), self.row(call)
        return min(WARP * lanes / row, 1) if row % lanes else 0

    def turn(self, call: C, knobs: Knobs) -> int:
        return int(knobs["grain"])

    def index(self, call: C) -> IndexType:
        return index_type(call.elements, int(call.input_sizes.sum()))

    def slices(self, call: C, knobs: Knobs, elements: int) -> np.ndarray:
        size = min(slice_size(knobs), max(elements, 1))
        return self.index(call).struct((elements, size, ceil_div(elements, size)))

    def first_warp(self, call: C, knobs: Knobs) -> WarpStep:
        size = call.dtype.size
        outputs = first_vectors(call.elements, lanes_of(call, knobs), int(knobs["block"]))
        sources = self.sources(call, outputs)
        load = None if sources is None else access_to(call.input_offset + sources * size, size)
        return WarpStep(load, access_to(outputs * size, size))


def slice_size(knobs: Knobs) -> int:
    return int(knobs["block"]) * int(knobs["grain"])


def first_vectors(elements: int, lanes: int, block: int) -> Counts:
    """`[element, thread]` for a warp whose threads take neighbouring vectors from the start."""
    threads = min(WARP, block, max(elements // lanes, 1))
    return np.arange(threads) * lanes + np.arange(min(lanes, elements))[:, None]


_MOST_BYTES = GpuSpec.shared_default  # on every GPU, for a kernel that does not opt in to more


class StagedKernel(SlicedKernel[C]):
    name = "staged"

    @abstractmethod
    def line(self, call: C) -> int:
        """The output is made in lines of this many elements."""

    @abstractmethod
    def own_arguments(self, call: C, knobs: Knobs) -> Sequence[Argument]: ...

    def shared_bytes(self, call: C, knobs: Knobs) -> int:
        """A slice, the rest of the lines at its two ends, and room to align it."""
        elements = min(slice_size(knobs), call.elements) + 2 * self.line(call)
        return (elements + lanes_of(call, knobs)) * call.dtype.size

    def launches(self, call: C, knobs: Knobs, device: GpuSpec) -> Iterable[Launch]:
        (launch,) = super().launches(call, knobs, device)
        return [replace(launch, shared_bytes=self.shared_bytes(call, knobs))]

    def resources(self, plan: Plan, gpu: GpuSpec) -> Resources:
        shared = max((launch.shared_bytes for launch in plan.launches), default=0)
        return replace(super().resources(plan, gpu), dynamic_shared=shared)

    def violations(self, call: C, knobs: Knobs) -> list[Violation]:
        if (needed := self.shared_bytes(call, knobs)) <= _MOST_BYTES:
            return []
        cause = (
            f"A block's slice and the lines at its ends need {needed:,} bytes of shared memory, "
            f"but a block stops at {_MOST_BYTES:,}."
        )
        if 2 * self.line(call) * call.dtype.size >= _MOST_BYTES:
            return [Violation("shared", cause, "Use another kernel for lines this long.")]
        return [Violation("shared", cause, "Use a smaller block or grain.")]

    def arguments(self, call: C, plan: Plan, launch: Launch, at: Addresses) -> Sequence[Argument]:
        return [
            at.inputs[0],
            at.output,
            self.slices(call, plan.knobs, call.elements),
            lookahead(plan, launch, self.index(call), at),
            *self.own_arguments(call, plan.knobs),
        ]
