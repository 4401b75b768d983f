"""A Python function, as a target. What it launches is not known, so it has no plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field

from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.call import OpSettings
from gridstride.kernels.planning.specs import DeviceSpec
from gridstride.kernels.targets.target import Preparation, Target, Variant
from gridstride.kernels.workload import Workload, validate_settings

ONLY_FROM_PYTHON = (
    "This saved run measured a Python function, and gridstride does not save the function's code. "
    "To measure the function again, repeat your gridstride call in Python."
)

_KERNEL = "function"  # the name under which a run stores a function's variants and its hash


class Signature(OpSettings):
    """What a run keeps of a function and its arguments. None of it can be run."""

    kernel: str  # the function's name
    fingerprint: str = ""
    arguments: tuple[str, ...] = ()  # each as "name: dtype and shape"
    bytes: int = Field(default=0, ge=0, lt=2**50)


@dataclass(frozen=True)
class PythonCall(Target):
    """The base of the function and graph targets, which a run knows only by a signature."""

    signature: Signature

    why_not_repeatable = ONLY_FROM_PYTHON

    @property
    def name(self) -> str:
        return " ".join(self.signature.kernel.split())

    def settings(self) -> Mapping[str, Any]:
        return self.signature.model_dump(mode="json")

    @property
    def argument_descriptions(self) -> Sequence[str]:
        return self.signature.arguments

    @property
    def bytes_moved(self) -> int:
        """The size of its arguments, which is only a guess at its memory traffic."""
        return self.signature.bytes

    @property
    def work(self) -> object:
        """The arguments without their names, which belong to the function."""
        return tuple(argument.partition(": ")[2] for argument in self.signature.arguments)

    def code_hashes(self, device: DeviceSpec) -> dict[str, str]:
        return {_KERNEL: self.signature.fingerprint}

    def variant(self, choice: KernelChoice, device: DeviceSpec) -> Variant:
        return Variant(_KERNEL, dict(choice.knobs))

    @property
    def preparation(self) -> Preparation:
        return Preparation(self.signature.bytes)


@dataclass(frozen=True)
class FunctionTarget(PythonCall):
    """A Python function. Only `gridstride.tune` holds the function, so it does the preparing."""

    kind = "function"

    @classmethod
    def from_stored(cls, stored: Workload) -> Self:
        return cls(validate_settings(Signature, stored.settings, "A function's signature"))
