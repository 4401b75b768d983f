"""The interface between what is measured and the code that searches, stores and reports.

A new kind of target subclasses `PreparableTarget` and needs four things: a `kind`, a `name`, its
stored `settings`, and `prepare`. Every other member has a default, and a target overrides it if it
can say more.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice, PresetName
from gridstride.kernels.planning.call import Shape
from gridstride.kernels.planning.identity import launch_identity
from gridstride.kernels.planning.knobs import Knobs, Value
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import DeviceSpec, GpuSpec
from gridstride.kernels.runtime.device import Device
from gridstride.kernels.runtime.libraries import LibraryName
from gridstride.kernels.targets.diagnosis import Diagnosis
from gridstride.kernels.targets.simulating import TargetSimulator
from gridstride.kernels.workload import Workload

if TYPE_CHECKING:
    from gridstride.kernels.targets.prepared import PreparedTarget
    from gridstride.kernels.targets.source.description import KernelDescription

# The package of each built-in kind, which is imported only when it is needed.
_PACKAGES = {"custom": "source", "function": "function", "graph": "graph"}
_OP_KIND = "op"
_KINDS: dict[str, type["Target"]] = {}

# Some values of each output, by the output's name.
OutputSamples = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Variant:
    """One way of running a target: a configuration with every knob filled in, or a library."""

    kernel: str
    knobs: Knobs
    plan: Plan | None = None  # These are the launches that it would make, if they are known.
    library: LibraryName | None = None  # This library's function is called in place of ours.

    @classmethod
    def of_plan(cls, plan: Plan) -> "Variant":
        return cls(plan.kernel.name, plan.knobs, plan)

    @classmethod
    def of_library(cls, library: LibraryName) -> "Variant":
        return cls(library, {}, library=library)

    @property
    def refusal(self) -> str:
        """Why it must not be launched, or an empty string."""
        return self.plan.rejection_reason if self.plan else ""

    @cached_property
    def identity(self) -> object:
        """A key that is equal for variants which do exactly the same on the device."""
        return launch_identity(self.plan) if self.plan else repr(sorted(self.knobs.items()))


class TargetCall(NamedTuple):
    """One of a target's distinct calls."""

    position: int  # This is the index of the call's first occurrence among the target's calls.
    target: "Target"  # This target makes only this call.
    repeats: int


class Preparation(NamedTuple):
    """The memory and time that preparing a target may take. A slower worker counts as hung."""

    input_bytes: int = 0  # This includes every copy that the checks keep.
    output_bytes: int = 0
    extra_seconds: float = 0  # Imports and compiles may add this much time.
    compile_seconds: float = 5  # One variant may take this long to compile.
    subject: str = ""  # Error messages use this name for the launch that computes the references.


class Target(ABC):
    """What is measured. Targets are immutable, and equal if they would measure the same."""

    kind: ClassVar[str]  # A saved run stores this name, which identifies the target's class.

    # The words for the configuration that a search starts from.
    start_name: ClassVar[str] = "the first configuration"
    # Whether `block`, `grid_cap` and `grain` mean what they do for the built-in kernels.
    has_launch_knobs: ClassVar[bool] = False
    # Whether a grid cap may make the kernel skip work, which is worth finding out before a search.
    may_lack_grid_stride_loop: ClassVar[bool] = False
    # Whether `bytes_moved` is real memory traffic, so that a plain copy is a fair comparison.
    has_known_traffic: ClassVar[bool] = False
    # Whether its plans know each block's work and addresses, so they can be drawn and explained.
    has_known_accesses: ClassVar[bool] = False
    # Whether `diagnose` and `simulator` work, so the target can be analysed and tuned with no GPU.
    can_be_simulated: ClassVar[bool] = False
    # Whether latency changes smoothly with the knobs, so that a local search finds the best.
    has_smooth_latency: ClassVar[bool] = False
    # Whether most configurations need a compile of their own, rather than sharing a few.
    compiles_each_configuration: ClassVar[bool] = True
    # Whether other libraries have a function for the same call, to time beside ours.
    has_library_versions: ClassVar[bool] = False
    # Whether it chooses among several kernels, so that an exported rule must name the one it used.
    has_several_kernels: ClassVar[bool] = False
    # Advice on how to detect a change that is too small to show between two separate runs.
    closer_comparison_advice: ClassVar[str] = ""
    # The axes that a sweep may use to change the tensors, rather than a knob.
    workload_axes: ClassVar[tuple[str, ...]] = ()
    # Why a saved run cannot be measured again, or an empty string if it can.
    why_not_repeatable: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls

    # What every target supplies.

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of the op, kernel or function, as reports show it."""

    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """Return the JSON values that describe this target in a saved run."""

    @classmethod
    @abstractmethod
    def from_stored(cls, stored: Workload) -> Self:
        """Rebuild a target from its stored form, whose `settings` are those above."""

    # Storage and reports.

    def stored(self) -> Workload:
        """Return the stored form. The file format gives every target a shape and a dtype."""
        return Workload(self.kind, ((1,),), "uint8", settings=self.settings())

    @property
    def op(self) -> str:
        """The target's name in files and in `--json`: a built-in op's name, or else `kind`."""
        return self.kind

    @property
    def label(self) -> str:
        """A short description that distinguishes this target from the others in a mix."""
        return self.name

    @property
    def argument_descriptions(self) -> Sequence[str]:
        return ()

    @property
    def shape(self) -> Shape:
        """The shape by which reports identify this call among a target's calls."""
        return ()

    @property
    def output_elements(self) -> int | None:
        """The number of elements in a call's output, or None if unknown. 0 means no launch."""
        return None

    @property
    def bytes_moved(self) -> int:
        """The minimum memory traffic of one call, or 0 if it is not known."""
        return 0

    @property
    def work(self) -> object:
        """A value that is equal for two targets whose latencies can be compared."""
        return self.kind, self.settings()

    @property
    def workload(self) -> Workload | None:
        """The built-in op's tensors. Only code generation may test this for None."""
        return None

    def require_workload(self) -> Workload:
        """Return the tensors to draw or estimate. Raises InputError unless it is a built-in op."""
        if not self.workload:
            raise InputError(f"This action supports only the built-in ops, not {self.label}.")
        return self.workload

    @property
    def description(self) -> "KernelDescription | None":
        """The user's CUDA source and its launch. Only code generation may test this for None."""
        return None

    def require_description(self) -> "KernelDescription":
        """Return the kernel's description. Raises InputError unless it is a CUDA source."""
        if not self.description:
            raise InputError(
                f"The saved run contains no CUDA source file, because it measured `{self.name}`. "
                "To compare two saved runs, use `gridstride compare`."
            )
        return self.description

    @property
    def code_to_review(self) -> Sequence[str]:
        """The stored code that measuring it would compile. The user must see this code first."""
        return ()

    @property
    def source_hash(self) -> str:
        """A hash of the source that is stored with it, or an empty string if none is stored."""
        return ""

    @property
    def cap_bypass_reason(self) -> str:
        """Why PyTorch's grid cap cannot affect it, or an empty string if no reason is known."""
        return ""

    def changed_outputs(
        self, samples: OutputSamples, earlier: "Target", earlier_samples: OutputSamples
    ) -> Sequence[str]:
        """Name the outputs whose saved values differ from an earlier run's on the same inputs."""
        return ()

    def kernel_sources(self, device: DeviceSpec) -> Sequence[str]:
        """Return the main source text of each of its current kernels, if that text is known."""
        return ()

    def code_hashes(self, device: DeviceSpec) -> dict[str, str]:
        """Return a hash of the code of each kernel that a variant may name."""
        return {}

    def kernel_name(self, launched: str) -> str:
        """Return the name to show for a variant's kernel."""
        return self.name

    # Calls. Most targets make just one.

    @property
    def calls(self) -> Sequence[TargetCall]:
        return [TargetCall(0, self, 1)]

    @property
    def call_count(self) -> int:
        return sum(call.repeats for call in self.calls)

    def with_calls(self, calls: Sequence[TargetCall]) -> "Target":
        """Return the target that makes only these of its calls."""
        return self

    # Configurations.

    def presets(self, device: DeviceSpec) -> Sequence[PresetName]:
        """Return the named configurations that a launch is compared with."""
        return ()

    def variant(self, choice: KernelChoice, device: DeviceSpec) -> Variant:
        """Fill in a configuration of a one-call target. Raises InputError if it is invalid."""
        return Variant(self.kind, dict(choice.knobs))

    def variants(self, choice: KernelChoice, device: DeviceSpec) -> dict[int, Variant]:
        """Return the variant for each distinct call, by that call's position."""
        return {call.position: call.target.variant(choice, device) for call in self.calls}

    def knobs(self, choice: KernelChoice, device: DeviceSpec) -> Knobs:
        """Return the knobs of `variant`, which a target may find without planning its launches."""
        return self.variant(choice, device).knobs

    def plan(self, choice: KernelChoice, device: DeviceSpec) -> Plan:
        """Return the launches of `variant`. Raises InputError if they are not known."""
        if not (plan := self.variant(choice, device).plan):
            raise InputError(f"gridstride does not know which kernels {self.name} launches.")
        return plan

    def allows(self, knobs: Knobs) -> bool:
        """Whether a configuration belongs to the search space at all."""
        return True

    def count_compiles(self, axes: Mapping[str, Sequence[Value]]) -> int:
        """Count the compiles that a search over these axes would need, or 0 if they are few."""
        return 0

    def diagnose(self, choice: KernelChoice, gpu: GpuSpec, seconds: float) -> Diagnosis | None:
        """Simulate a sample of a configuration's blocks, and return its errors and findings.

        Returns None if it cannot be simulated in this time. This may compile the user's code, so
        call it only in a process that can be killed.
        """
        return None

    def simulator(self, gpu: GpuSpec) -> TargetSimulator | None:
        """Return a simulator that counts and checks configurations, or None if there is none."""
        return None

    # Preparing and compiling.

    @property
    def preparation(self) -> Preparation:
        return Preparation()

    def compile_while_preparing(
        self, candidates: Sequence[KernelChoice], upcoming: Sequence[KernelChoice]
    ) -> Sequence[KernelChoice]:
        """Choose the configurations to compile in the background while the arguments are made."""
        return upcoming

    # The same target on other tensors or another device.

    def sized_for_rule(self, size_name: str, size: int, device: DeviceSpec) -> "Target":
        """Return the target at one size of a dispatch rule. Raises InputError if it is unusable."""
        return self.with_values({size_name: size})

    @property
    def size_names(self) -> Sequence[str]:
        """The sizes over which a dispatch rule can be made."""
        return ()

    def with_values(self, values: Mapping[str, Value]) -> "Target":
        """Return the target with other values for its `size_names` or its `workload_axes`."""
        return self

    def for_device(self, device: DeviceSpec) -> "Target":
        """Return the target as it should be on this device, if its sizes depend on the device."""
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        """Let pydantic read and write any target in its stored form."""
        stored = handler.generate_schema(Workload)

        def validate(value: Any, read_stored: core_schema.ValidatorFunctionWrapHandler) -> Target:
            return value if isinstance(value, Target) else target_from(read_stored(value))

        to_stored = core_schema.plain_serializer_function_ser_schema(
            lambda target: target.stored(), return_schema=stored
        )
        return core_schema.no_info_wrap_validator_function(
            validate, stored, serialization=to_stored
        )


class PreparableTarget(Target):
    """A target that holds all that is needed to create its arguments, in any process.

    A Python function is not one: its caller prepares it, and gives the result to `Bench.hold`.
    """

    @abstractmethod
    def prepare(self, device: Device) -> "PreparedTarget":
        """Put the arguments of a target with one call on the device."""


def target_from(stored: Workload) -> Target:
    """Rebuild a target of any kind from its stored form."""
    kind = stored.op if stored.op in _KINDS or stored.op in _PACKAGES else _OP_KIND
    if kind not in _KINDS:
        importlib.import_module(f"{__package__}.{_PACKAGES.get(kind, _OP_KIND)}.target")
    return _KINDS[kind].from_stored(stored)
