"""Planning the launch of a described kernel, with no GPU and no compiler."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, get_args

import numpy as np

from gridstride.kernels.errors import InputError, error_context
from gridstride.kernels.planning.arguments import Addresses, Argument
from gridstride.kernels.planning.call import MAX_ALIGNMENT, Call
from gridstride.kernels.planning.dtypes import ALL_DTYPES
from gridstride.kernels.planning.kernel import Kernel
from gridstride.kernels.planning.knobs import Knobs, apply_grid_cap
from gridstride.kernels.planning.limits import Violation
from gridstride.kernels.planning.occupancy import Resources
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.sources import Program, code_hash
from gridstride.kernels.planning.specs import Dim3, GpuSpec, three_axes
from gridstride.kernels.planning.work import grid_stride_work
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.expressions import NamedValues, evaluate_integer
from gridstride.kernels.targets.source.packing import pack_parameters
from gridstride.kernels.targets.source.source_unit import (
    EARLIER_VERSION,
    select_version,
    source_for_config,
    source_for_plan,
)
from gridstride.kernels.verify.arrays import Role

CURRENT_VERSION = "custom"  # The kernel name that selects a description's current version.
_MAX_LAUNCH_SIZE = 2**32 - 1


class SourceCall(Call[KernelDescription]):
    """The arrays of a described kernel, with their sizes at the starting configuration."""

    def __init__(self, description: KernelDescription) -> None:
        super().__init__((), ALL_DTYPES["uint8"], MAX_ALIGNMENT, description)

    def compute_geometry(self) -> None:
        """Compute the arrays' lengths, and the dtype and total length of the output."""
        description = self.settings
        arrays = description.arrays
        names = description.evaluate_names(description.starting_knobs)
        self.lengths = {array.name: array.compared_elements(names) for array in arrays}
        self.shapes = [(length,) for length in self.lengths.values()]
        outputs = [array for array in arrays if array.is_compared]
        self.dtype = outputs[0].type
        self.output_shape = (sum(self.lengths[array.name] for array in outputs),)

    @property
    def input_bytes(self) -> int:
        """The memory for each array, a copy of its contents, and three more sets of test inputs."""
        return 2 * self._bytes_of(*get_args(Role)) + 3 * self._bytes_of("in", "both")

    @property
    def output_bytes(self) -> int:
        return self._bytes_of("out", "both")

    @property
    def array_bytes(self) -> int:
        return self._bytes_of(*get_args(Role))

    @property
    def bytes_moved(self) -> int:
        return self._bytes_of("in", "both") + self.output_bytes

    @property
    def comparison_key(self) -> object:
        """The arrays' sizes and alignments, which decide whether two runs are comparable.

        The code is left out, because a change to it is the usual reason to compare runs.
        """
        sizes = (self.lengths[array.name] * array.type.size for array in self.settings.arrays)
        return tuple(sizes), tuple(self.settings.misalignments.values())

    def _bytes_of(self, *roles: str) -> int:
        """Return the total size of the arrays that have one of these roles."""
        arrays = (array for array in self.settings.arrays if array.role in roles)
        return sum(self.lengths[array.name] * array.type.size for array in arrays)


class SourceKernel(Kernel[SourceCall, GpuSpec]):
    """The planner for one version of a described kernel: the current one or the earlier one."""

    summary = "A kernel of your own."

    def __init__(self, name: str) -> None:
        self.name = name

    def version(self, call: SourceCall) -> KernelDescription:
        """Return the description of the version that this kernel stands for."""
        return select_version(self.name, call.settings)

    def code_hash(self, call: SourceCall) -> str:
        return code_hash(self.version(call).code, *self.version(call).headers.values())

    def program(self, plan: Plan) -> Program:
        return source_for_plan(plan).program

    def defaults(self, call: SourceCall, device: GpuSpec) -> Knobs:
        return self.version(call).starting_knobs

    def launches(self, call: SourceCall, knobs: Knobs, device: GpuSpec) -> Iterable[Launch]:
        """Evaluate the described sizes, apply the grid cap, and return the single launch."""
        description = self.version(call)
        names = description.evaluate_names(knobs)
        uncapped_x, grid_y, grid_z = _evaluate_sizes("grid", description.grid, names)
        block = _evaluate_sizes("block", description.block, names)
        shared_bytes, _, _ = _evaluate_sizes("shared memory", [description.shared], names)
        grid_x = apply_grid_cap(uncapped_x, knobs, device)
        # Work is counted in uncapped blocks, because the elements per block are unknown.
        work = grid_stride_work(uncapped_x, max(grid_x, 1), 1)
        grid = grid_x, grid_y, grid_z
        return [Launch(grid, block, work, uncapped_x, shared_bytes=shared_bytes)]

    def entry(self, call: SourceCall, knobs: Knobs, device: GpuSpec) -> str:
        """Return a label for the compiled code: the version, the kernel and its constants."""
        source = source_for_config(self.version(call), knobs)
        constants = [f"{name}={value}" for name, value in source.constants]
        return " ".join([self.name, source.kernel, *constants])

    def arguments(
        self, call: SourceCall, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        """Return a value for each parameter: an array's address, a scalar or a packed struct."""
        arguments = self.version(call).arguments
        values = _argument_values(self, call, tuple(plan.knobs.items()))
        array_addresses = iter(addresses.inputs)
        words = {
            argument.name: next(array_addresses) + value if argument.role else value
            for argument, value in zip(arguments, values, strict=True)
        }
        return pack_parameters(
            arguments, [words[argument.address_of or argument.name] for argument in arguments]
        )

    def resources(self, plan: Plan, gpu: GpuSpec) -> Resources:
        """Return what is known without compiling. The worker checks the rest after compiling."""
        return Resources(dynamic_shared=plan.launches[0].shared_bytes, opt_in=True)

    def violations(self, call: SourceCall, knobs: Knobs) -> list[Violation]:
        """Return a violation if this configuration changes the length of a non-scratch array.

        Raises InputError if an argument cannot be evaluated, or a scalar does not fit its dtype.
        """
        description = self.version(call)
        names = description.evaluate_names(knobs)
        for argument in description.arguments_and_globals:
            if argument.address_of:
                continue
            if argument.value is not None:
                argument.evaluate_scalar(argument.value, names)
                continue
            argument.offset_bytes(names)
            length = argument.compared_elements(names)
            baseline_length = call.lengths[argument.name]
            if length != baseline_length and argument.role != "scratch":
                cause = (
                    "This configuration's output cannot be compared with the baseline's, because "
                    f"the array `{argument.name}` changes length: {length:,} elements in this "
                    f"configuration, {baseline_length:,} in the baseline."
                )
                fix = (
                    f"Make the length of `{argument.name}` independent of the swept knobs. If the "
                    "array holds partial results, you can instead give it a `fold` that combines "
                    "them. If the array is temporary storage, set its role to `scratch`."
                )
                return [Violation("arrays", cause, fix)]
        return []


def _evaluate_sizes(label: str, expressions: Sequence[str], names: NamedValues) -> Dim3:
    """Evaluate up to three sizes, padded with 1s. `label` names them in the error message."""
    with error_context(f"The {label} size"):
        sizes = [evaluate_integer(expression, names) for expression in expressions]
    if not all(0 <= size <= _MAX_LAUNCH_SIZE for size in sizes):
        raise InputError(
            f"The {label} size is negative or above {_MAX_LAUNCH_SIZE:,}. Correct the expression "
            "for that size."
        )
    return three_axes(sizes)


@lru_cache(maxsize=512)  # Every launch calls this.
def _argument_values(
    kernel: SourceKernel, call: SourceCall, knobs: tuple[tuple[str, int | str], ...]
) -> list[Any]:
    """Return each scalar argument's value, and each array's offset in bytes.

    Values are reinterpreted as unsigned integers, because CuPy passes only the types that it knows.
    """
    description = kernel.version(call)
    names = description.evaluate_names(dict(knobs))
    values: list[Any] = []
    for argument in description.arguments:
        if argument.value is None or argument.address_of:
            values.append(np.uint64(argument.offset_bytes(names)))
        else:
            value = np.array(argument.evaluate_scalar(argument.value, names))
            values.append(value.view(argument.type.word)[()])
    return values


KERNEL_VERSIONS = {name: SourceKernel(name) for name in (CURRENT_VERSION, EARLIER_VERSION)}
