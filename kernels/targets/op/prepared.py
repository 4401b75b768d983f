"""The device memory that an op's call needs in order to be checked and timed."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from gridstride.kernels.errors import DeviceError
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.call import OpCall
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.device import CudaDevice, Device
from gridstride.kernels.runtime.libraries import LibraryName, bind_library_op
from gridstride.kernels.runtime.tensors import (
    allocate_with_guards,
    arena_slots,
    input_views,
    random_arena,
    uses_exact_allocations,
)
from gridstride.kernels.runtime.timeline import Timeline, check_traceable
from gridstride.kernels.targets.prepared import PreparedTarget
from gridstride.kernels.targets.target import Variant
from gridstride.kernels.verify.arrays import CheckedArray, Guard, Tolerance
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.launch import BoundCall, CheckResult, check_call


class PreparedOp(PreparedTarget):
    """An op's random inputs and its output on a device, with NumPy's result as the reference.

    The inputs are generated in one buffer, the arena, in which each starts at its own slot. The
    output lies between guard regions that reveal out-of-bounds writes.
    """

    def __init__(self, call: OpCall[Any], device: Device) -> None:
        super().__init__(device, call.bytes_moved)
        self.call = call
        with checker_for(device).compiling([call.dtype], with_tolerances=False):
            arena = random_arena(call)
            expected = call.reference(input_views(arena, call, call.dtype.numpy))
            reference = device.to_device(np.ascontiguousarray(expected).reshape(-1).view(np.uint8))
        values, guards = allocate_with_guards(device, len(reference), call.output_offset)
        self.output = CheckedArray(
            "the output",
            "out",
            call.dtype,
            values,
            reference,
            [Guard(memory) for memory in guards],
            tolerance=Tolerance(atol=call.tolerance),
        )
        self.arrays = [self.output]
        slots = arena_slots(call)[:-1]
        if uses_exact_allocations():
            # Each input gets its own allocation, so a sanitizer can detect a read past its end.
            ends = slots + call.input_offset + call.input_sizes * call.dtype.size
            self._buffers = [
                device.to_device(arena[start:end]) for start, end in zip(slots, ends, strict=True)
            ]
            bases = np.array([device.address(buffer) for buffer in self._buffers], np.int64)
        else:
            self._buffers = [device.to_device(arena)]
            bases = slots + device.address(self._buffers[0])
        inputs = (bases + call.input_offset).astype(np.uint64)
        self.addresses = Addresses(inputs, np.uint64(device.address(values)))

    def check(self, variant: Variant) -> CheckResult:
        """Run a plan or a library's version of the op, and check it against the reference."""
        if variant.library:
            return check_call(self.device, self.bind_library(variant.library))
        assert variant.plan
        return check_call(self.device, self.bind(variant.plan))

    def bind(self, plan: Plan) -> BoundCall:
        """Bind a plan to these tensors, so that it can be launched and checked."""
        return BoundCall(self.device.bind(plan, self.addresses), self.arrays)

    def bind_library(self, name: LibraryName) -> BoundCall:
        """Bind a library's version of the op to these tensors, and run it once to warm it up."""
        call = self.call
        out = self.output.values.view(call.dtype.word).reshape(call.output_shape)
        enqueue, store_result = bind_library_op(name, call, self._input_words(), out, self.device)
        enqueue()  # The first call compiles and allocates, so it must not be timed.
        output = replace(self.output, tolerance=Tolerance(atol=call.library_tolerance))
        return BoundCall(enqueue, [output], store_result, may_pin=True)

    def trace(self, plan: Plan, cold: bool) -> Timeline:
        """Launch a plan with tracing, and return when each of its blocks ran.

        With `cold`, the cache is flushed first. Raises DeviceError if the output is incorrect.
        """
        check_traceable(plan)
        gpu = cast(CudaDevice, self.device)  # Only a GPU's plan is traceable.
        enqueue, read_timeline = gpu.bind_traced(plan, self.addresses)
        result = check_call(self.device, BoundCall(enqueue, self.arrays))
        if result.failure:
            raise DeviceError(
                "The launch gave incorrect output while gridstride was recording its timeline. "
                f"{result.failure}"
            )
        # Launch once more, as a timed call would. Its times replace the first launch's.
        self.device.time([result.runnable], cold)
        return read_timeline()

    def _input_words(self) -> list[Any]:
        """Return the inputs as device arrays of unsigned integers of the element size."""
        call = self.call
        if not uses_exact_allocations():
            return input_views(self._buffers[0], call, call.dtype.word)
        return [
            buffer[call.input_offset :].view(call.dtype.word).reshape(shape)
            for buffer, shape in zip(self._buffers, call.input_shapes, strict=True)
        ]
