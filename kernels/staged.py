"""Kernels that put each slice together in shared memory: the host's half of `include/stage.cuh`."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernels.arguments import Addresses, Argument
from kernels.kernel import C, lanes_of
from kernels.knobs import Knobs
from kernels.limits import Violation
from kernels.lookahead import lookahead
from kernels.occupancy import Resources
from kernels.plan import Launch, Plan
from kernels.sliced import SlicedKernel, slice_size
from kernels.specs import GpuSpec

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
            lookahead(call, launch, self.index(call), 2**20),
            *self.own_arguments(call, plan.knobs),
        ]
