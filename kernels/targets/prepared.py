"""A target whose arguments are on a device, ready for its variants to be checked and timed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

from gridstride.kernels.runtime.device import Buffer, Device
from gridstride.kernels.runtime.tensors import equivalent_copy_bytes, repeat_to_size
from gridstride.kernels.targets.target import Variant
from gridstride.kernels.verify.arrays import CheckedArray
from gridstride.kernels.verify.coverage import Coverage
from gridstride.kernels.verify.launch import CheckResult


class PreparedTarget(ABC):
    """The arguments and references that all variants of one call share."""

    arrays: list[CheckedArray]
    # If a stray write may have damaged the arrays, the target alone is enough to make new ones.
    can_be_rebuilt = True
    # Each checked variant may hold arrays of its own, so the worker should keep fewer variants.
    holds_arrays_per_variant = False

    def __init__(self, device: Device, bytes_moved: int = 0) -> None:
        self.device = device
        self.bytes_moved = bytes_moved
        # For a user's code, this says how much of each output the baseline reads and writes.
        self.coverage: dict[str, Coverage] = {}
        self.notes: list[str] = []  # These tell the user what the checks could not cover.

    @abstractmethod
    def check(self, variant: Variant) -> CheckResult:
        """Run a variant once and compare its outputs. If they are correct, it can be timed.

        Raises InputError if its compiled code shows that it must not be launched.
        """

    def take_references(self) -> None:  # noqa: B027
        """Run the baseline to compute the reference outputs. This has its own time limit."""

    def compile_ahead(self, variants: Sequence[Variant], upcoming: Sequence[Variant]) -> None:
        """Compile these variants in parallel, and start compiling the upcoming ones."""
        now = [variant.plan for variant in variants if variant.plan and variant.plan.launches]
        later = [variant.plan for variant in upcoming if variant.plan]
        self.device.compile_ahead(now, later)

    def output_samples(self) -> dict[str, list[float]]:
        """Return some values of each output, by which `compare` can see that it has changed."""
        return {}

    @cached_property
    def copy_buffers(self) -> tuple[Buffer, Buffer]:
        """The source and the target of the plain copy that kernels are compared with.

        The source holds real data, because zeros would be copied faster.
        """
        data = max((array.reference for array in self.arrays), key=len)
        size = equivalent_copy_bytes(self.bytes_moved, self.device)
        return repeat_to_size(self.device, data, size), self.device.allocate(size)
