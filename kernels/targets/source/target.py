"""The target for a user's CUDA source, together with the description of its launch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.call import Shape
from gridstride.kernels.planning.knobs import Knobs, Value, with_overrides
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.sources import code_hash
from gridstride.kernels.planning.specs import CpuSpec, DeviceSpec, GpuSpec, require_gpu
from gridstride.kernels.runtime.device import Device
from gridstride.kernels.runtime.user_programs import COMPILE_SECONDS
from gridstride.kernels.targets.diagnosis import Diagnosis
from gridstride.kernels.targets.simulating import TargetSimulator
from gridstride.kernels.targets.source.arrays import (
    fill_value,
    load_npy_bytes,
    parse_initial_distribution,
)
from gridstride.kernels.targets.source.baseline import BASELINE, varied_inputs
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.expressions import referenced_names
from gridstride.kernels.targets.source.planning import CURRENT_VERSION, KERNEL_VERSIONS, SourceCall
from gridstride.kernels.targets.source.prepared import PreparedSource
from gridstride.kernels.targets.source.source_unit import EARLIER_VERSION, source_for_config
from gridstride.kernels.targets.target import (
    OutputSamples,
    PreparableTarget,
    Preparation,
    Target,
    Variant,
)
from gridstride.kernels.verify.tolerance import default_rtol, neighbourhood_scale
from gridstride.kernels.workload import Workload, validate_settings


@dataclass(frozen=True)
class SourceTarget(PreparableTarget):
    """A CUDA kernel that the user wrote and described."""

    source: KernelDescription

    kind = "custom"
    start_name = "the starting configuration"
    has_launch_knobs = True
    may_lack_grid_stride_loop = True
    has_known_traffic = True
    can_be_simulated = True
    closer_comparison_advice = (
        "For a more precise comparison, use `gridstride verify`. It times both versions of the "
        "kernel in one process, and can detect a 1% change in latency."
    )

    @property
    def name(self) -> str:
        return " ".join(self.source.kernel.split())

    def settings(self) -> Mapping[str, Any]:
        return self._stored.settings

    @classmethod
    def from_stored(cls, stored: Workload) -> Self:
        return cls(validate_settings(KernelDescription, stored.settings, "A kernel's description"))

    def stored(self) -> Workload:
        return self._stored

    def prepare(self, device: Device) -> PreparedSource:
        return PreparedSource(self.call, device, self.baseline_plan(device.spec))

    def baseline_plan(self, device: DeviceSpec) -> Plan:
        """Plan the starting configuration with no grid cap, of the earlier version if any."""
        baseline = KernelChoice(kernel=EARLIER_VERSION if self.source.earlier else CURRENT_VERSION)
        return self.plan(baseline, device).uncapped

    @cached_property
    def call(self) -> SourceCall:
        return SourceCall(self.source)

    @property
    def shape(self) -> Shape:
        return self.call.shapes[0]

    @property
    def output_elements(self) -> int:
        return self.call.elements

    @property
    def bytes_moved(self) -> int:
        return self.call.bytes_moved

    @property
    def work(self) -> object:
        return self.call.comparison_key

    @property
    def description(self) -> KernelDescription:
        return self.source

    @property
    def code_to_review(self) -> Sequence[str]:
        versions = filter(None, (self.source, self.source.earlier))
        return ["\n".join([*version.headers.values(), version.code]) for version in versions]

    @property
    def source_hash(self) -> str:
        return code_hash(self.source.code, *self.source.headers.values())

    def changed_outputs(
        self, samples: OutputSamples, earlier: Target, earlier_samples: OutputSamples
    ) -> Sequence[str]:
        new = self.source
        old = earlier.description
        if not old or _inputs_key(old) != _inputs_key(new):
            return ()
        changed = []
        for array in new.arrays:
            old_values = np.array(earlier_samples.get(array.name, ()))
            new_values = np.array(samples.get(array.name, ()))
            rtol = default_rtol(array.type) if new.rtol is None else new.rtol
            atol = rtol * neighbourhood_scale(old_values) if new.atol is None else new.atol
            tolerances = (rtol, atol) if array.type.c_float else (0, 0)
            same_shape = old_values.shape == new_values.shape
            if same_shape and not np.allclose(new_values, old_values, *tolerances):
                changed.append(array.name)
        return changed

    def kernel_sources(self, device: DeviceSpec) -> Sequence[str]:
        return [self.source.code]

    def code_hashes(self, device: DeviceSpec) -> dict[str, str]:
        return {name: kernel.code_hash(self.call) for name, kernel in KERNEL_VERSIONS.items()}

    def variant(self, choice: KernelChoice, device: DeviceSpec) -> Variant:
        """Plan one configuration. Knobs that it does not set keep their starting values."""
        if isinstance(device, CpuSpec):
            raise InputError("Your own CUDA kernel can run only on a GPU, not on the CPU.")
        kernel = KERNEL_VERSIONS.get(choice.kernel or CURRENT_VERSION)
        if not kernel:
            raise InputError(f"{self.name} has no version named {quoted(choice.kernel or '')}.")
        knobs = with_overrides(kernel.defaults(self.call, device), choice.knobs)
        launches = tuple(kernel.launches(self.call, knobs, device))
        return Variant.of_plan(Plan(self.call, kernel, knobs, device, launches))

    def starting_plan(self, device: DeviceSpec) -> Plan:
        """Plan the starting configuration, and check its expressions and its .npy files.

        Raises InputError for anything that cannot be evaluated or read.
        """
        description = self.source
        if restriction := description.broken_restriction(description.starting_knobs):
            raise InputError(
                f"The starting knob values break the restriction {quoted(restriction)}. Change "
                "the starting values or the restriction."
            )
        plan = self.plan(KernelChoice(), device)
        _ = plan.violations  # This evaluates every argument, and raises if one is invalid.
        names = description.evaluate_names(plan.knobs)
        for array in description.arrays:
            if not array.initial.endswith(".npy") and not parse_initial_distribution(
                array, description
            ):
                fill_value(array, description)
            for file_name in array.files:
                is_expected = file_name == array.expected
                length = array.compared_elements(names) if is_expected else array.elements(names)
                load_npy_bytes(file_name, array, length, description)
        return plan

    def allows(self, knobs: Knobs) -> bool:
        """Return whether a configuration meets the description's restrictions."""
        return not self.source.broken_restriction({**self.source.starting_knobs, **knobs})

    def count_compiles(self, axes: Mapping[str, Sequence[Value]]) -> int:
        """Estimate how many separate compiles a sweep over these knob values needs."""
        start = self.source.starting_knobs

        def changes_the_code(name: str) -> bool:
            configs = ({**start, name: str(value)} for value in axes[name][:2])
            return len({source_for_config(self.source, config) for config in configs}) > 1

        code_axes = {name: values for name, values in axes.items() if changes_the_code(name)}
        allowed_count = 0
        for values in product(*code_axes.values()):
            if self.allows(_as_knobs(dict(zip(code_axes, values, strict=True)))):
                allowed_count += 1
        return allowed_count or math.prod(map(len, code_axes.values()))

    def diagnose(self, choice: KernelChoice, gpu: GpuSpec, seconds: float) -> Diagnosis | None:
        # The simulator is slow to import, and most processes that hold a target never use it.
        from gridstride.kernels.targets.source.diagnosing import diagnose_description

        return diagnose_description(self.source, choice.knobs, gpu, seconds)

    def simulator(self, gpu: GpuSpec) -> TargetSimulator:
        from gridstride.kernels.targets.source.simulator import SourceSimulator

        return SourceSimulator(self.source, gpu)

    @property
    def preparation(self) -> Preparation:
        """The memory and time that computing the reference outputs may take."""
        subject = BASELINE
        if varied := " and ".join(varied_inputs(self.source)[:3]):
            subject += (
                f", which gridstride also tests with random values in {varied} (to prevent this, "
                "use `fixed_inputs`),"
            )
        # The baseline is compiled, and so is one other value of each swept constant.
        seconds = 5 * COMPILE_SECONDS
        call = self.call
        return Preparation(call.input_bytes, call.output_bytes, seconds, COMPILE_SECONDS, subject)

    def compile_while_preparing(
        self, candidates: Sequence[KernelChoice], upcoming: Sequence[KernelChoice]
    ) -> Sequence[KernelChoice]:
        return [KernelChoice(), *candidates, *upcoming]  # The baseline is needed first.

    @property
    def size_names(self) -> Sequence[str]:
        """The names of the described values that do not depend on any other name."""
        return [name for name, text in self.source.values.items() if not referenced_names(text)]

    def with_values(self, values: Mapping[str, Value]) -> "SourceTarget":
        """Return a copy with some of the described values replaced."""
        sizes = {**self.source.values, **{name: str(value) for name, value in values.items()}}
        return SourceTarget(self.source.model_copy(update={"values": sizes}))

    def sized_for_rule(self, size_name: str, size: int, device: DeviceSpec) -> "SourceTarget":
        """Return a copy with one size changed. Raises InputError if it cannot be planned."""
        resized = self.with_values({size_name: size}).for_device(device)
        resized.starting_plan(device)
        return resized

    def for_device(self, device: DeviceSpec) -> "SourceTarget":
        """Return a copy in whose expressions `sms` is this GPU's SM count."""
        return SourceTarget(_with_sms(self.source, require_gpu(device).sms))

    @cached_property
    def _stored(self) -> Workload:
        settings = self.source.model_dump(mode="json")
        return Workload(self.kind, tuple(self.call.shapes), self.call.dtype.name, settings=settings)


def _inputs_key(description: KernelDescription) -> object:
    """Return a value that is equal for two descriptions that give a kernel the same inputs."""
    return description.arguments_and_globals, description.values, description.files


def _with_sms(description: KernelDescription, sms: int) -> KernelDescription:
    """Return a copy of a description, and of its earlier version, with a new SM count."""
    earlier = description.earlier and _with_sms(description.earlier, sms)
    return description.model_copy(update={"sms": sms, "earlier": earlier})


def _as_knobs(values: Mapping[str, Value]) -> Knobs:
    """Convert swept values to knob values: integers stay, and anything else becomes text."""
    return {name: value if isinstance(value, int) else str(value) for name, value in values.items()}
