"""The `Target` implementation for a built-in op. `Target` documents the interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import KernelChoice, Op, PresetName, check_launch_count
from gridstride.kernels.planning.call import MAX_ALIGNMENT, OpCall, Shape
from gridstride.kernels.planning.knobs import Knobs, Value
from gridstride.kernels.planning.specs import DeviceSpec
from gridstride.kernels.runtime.device import Device
from gridstride.kernels.targets.op.prepared import PreparedOp
from gridstride.kernels.targets.op.reshaping import reshape_workload
from gridstride.kernels.targets.target import (
    PreparableTarget,
    Preparation,
    TargetCall,
    Variant,
)
from gridstride.kernels.units import count_noun, format_dimensions
from gridstride.kernels.workload import Workload


@dataclass(frozen=True)
class OpTarget(PreparableTarget):
    """A built-in op with the workload that it runs on.

    `cat` joins all of the workload's shapes in one call. With other ops, each shape is a separate
    call, and the methods that describe a single call use the first.
    """

    tensors: Workload

    kind = "op"
    start_name = "the starting configuration"
    has_launch_knobs = True
    has_known_traffic = True
    has_known_accesses = True
    has_smooth_latency = True
    compiles_each_configuration = False
    has_library_versions = True
    has_several_kernels = True
    workload_axes = ("alignment", "size", "skew")

    @property
    def name(self) -> str:
        return self.tensors.op

    def settings(self) -> Mapping[str, Any]:
        return self.tensors.settings

    @classmethod
    def from_stored(cls, stored: Workload) -> Self:
        return cls(stored)

    def stored(self) -> Workload:
        """Return the workload that represents this target in a saved run."""
        return self.tensors

    def prepare(self, device: Device) -> PreparedOp:
        """Allocate the first call's inputs and output on the device, and compute its reference."""
        return PreparedOp(self._first_call, device)

    @property
    def op(self) -> str:
        return self.tensors.op

    @property
    def label(self) -> str:
        """A short description of the shapes and dtype, such as `[8 × 64] and 2 more, float32`."""
        shapes = self.tensors.shapes
        distribution = self.tensors.drawn_from
        if distribution:
            seed = f", seed {distribution['seed']}" if "seed" in distribution else ""
            description = f"{count_noun(len(shapes), 'shape')} ({distribution['name']}{seed})"
        else:
            others = f" and {len(shapes) - 1:,} more" if len(shapes) > 1 else ""
            description = f"[{format_dimensions(shapes[0])}]{others}"
        return f"{description}, {self.tensors.dtype}"

    @property
    def shape(self) -> Shape:
        return self.tensors.shapes[0]

    @property
    def output_elements(self) -> int:
        return self._first_call.elements

    @property
    def bytes_moved(self) -> int:
        return self._first_call.bytes_moved

    @property
    def work(self) -> object:
        """A key that is equal for two targets whose latencies can be compared."""
        return tuple(call.comparison_key for call in self.tensors.calls)

    @property
    def workload(self) -> Workload:
        return self.tensors

    @property
    def cap_bypass_reason(self) -> str:
        return self._first_call.cap_bypass_reason

    def kernel_sources(self, device: DeviceSpec) -> Sequence[str]:
        return [kernel.code for kernel in self._op.kernels(device).values()]

    def code_hashes(self, device: DeviceSpec) -> dict[str, str]:
        """Return the hash of each kernel's source code, by kernel name."""
        kernels = self._op.kernels(device)
        return {name: kernel.code_hash(self._first_call) for name, kernel in kernels.items()}

    def kernel_name(self, launched: str) -> str:
        """Return the launched kernel's name unchanged, since an op's kernels have fixed names."""
        return launched

    @cached_property
    def calls(self) -> Sequence[TargetCall]:
        """The workload's distinct calls, each with its first position and its repeat count."""
        workload = self.tensors
        return [
            TargetCall(
                position, OpTarget(workload.with_only_call(workload.calls[position])), repeats
            )
            for position, repeats in workload.call_counts.items()
        ]

    def with_calls(self, calls: Sequence[TargetCall]) -> "OpTarget":
        """Return a target that makes only these calls, each as many times as it repeats."""
        shapes: list[Shape] = []
        for call in calls:
            shapes += list(self.tensors.calls[call.position].shapes) * call.repeats
        return OpTarget(self.tensors.with_shapes(shapes))

    def presets(self, device: DeviceSpec) -> Sequence[PresetName]:
        return list(self._op.presets(device))

    def variant(self, choice: KernelChoice, device: DeviceSpec) -> Variant:
        """Plan the first call with the chosen kernel and knobs."""
        return Variant.of_plan(self._op.plan(self._first_call, choice, device))

    def variants(self, choice: KernelChoice, device: DeviceSpec) -> dict[int, Variant]:
        """Plan each distinct call, and return the results by the call's position.

        Raises InputError if the whole workload would make too many launches.
        """
        variants = {}
        launch_count = 0
        for position, repeats in self.tensors.call_counts.items():
            plan = self._op.plan(self.tensors.calls[position], choice, device)
            launch_count += repeats * len(plan.launches)
            check_launch_count(launch_count)
            variants[position] = Variant.of_plan(plan)
        return variants

    def knobs(self, choice: KernelChoice, device: DeviceSpec) -> Knobs:
        return self._op.knobs(self._first_call, choice, device)

    @property
    def preparation(self) -> Preparation:
        """The input and output bytes that `prepare` allocates, including alignment padding."""
        padding = 2 * MAX_ALIGNMENT * len(self._first_call.shapes)
        return Preparation(self._first_call.input_bytes + padding, self._first_call.output_bytes)

    @property
    def size_names(self) -> Sequence[str]:
        return ("size",)

    def with_values(self, values: Mapping[str, Value]) -> "OpTarget":
        """Return this target with the size, skew or alignment that `values` gives."""
        return OpTarget(reshape_workload(self.tensors, values))

    @property
    def _op(self) -> Op:
        return built_in_op(self.tensors.op)

    @property
    def _first_call(self) -> OpCall[Any]:
        return self.tensors.calls[0]
