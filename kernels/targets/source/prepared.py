"""Putting a described CUDA kernel's arrays on the GPU, and checking its launches."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.call import Call
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.device import Buffer, CudaDevice, Device
from gridstride.kernels.runtime.memory import free_host_bytes
from gridstride.kernels.runtime.tensors import allocate_with_guards
from gridstride.kernels.runtime.threads import parallel_map
from gridstride.kernels.targets.prepared import PreparedTarget
from gridstride.kernels.targets.source.arrays import initial_bytes, load_npy_bytes
from gridstride.kernels.targets.source.baseline import BASELINE, take_references
from gridstride.kernels.targets.source.building import (
    BuildResult,
    build_kernel,
    check_constants_have_effect,
)
from gridstride.kernels.targets.source.description import (
    BLOCKS,
    ArgumentDescription,
    KernelDescription,
)
from gridstride.kernels.targets.source.folding import (
    compared_dtypes,
    fold_partial_results,
    folded_dtype,
    unwritten_byte,
)
from gridstride.kernels.targets.source.legality import check_launchable
from gridstride.kernels.targets.source.source_unit import description_for_plan, source_for_plan
from gridstride.kernels.targets.target import Variant
from gridstride.kernels.units import ceil_div, round_up
from gridstride.kernels.verify.arrays import CheckedArray, Guard, guard_byte, sample_bytes
from gridstride.kernels.verify.baseline import Arrays
from gridstride.kernels.verify.checker_choice import checker_for
from gridstride.kernels.verify.launch import (
    BoundCall,
    CheckResult,
    InputSet,
    check_call,
    check_on_all,
)
from gridstride.kernels.verify.tolerance import coarsest

_GENERATION_BYTES = 24  # The most host memory that one element needs while it is generated.
_SAVED_VALUES = 256  # The number of each output's values that a run saves.


class PreparedSource(PreparedTarget):
    """A described kernel's arrays and references.

    An array with a `fold` holds one result for each block, so its length depends on the grid. It is
    allocated for each length, and `arrays` holds its folded total, which is what gets compared.
    """

    holds_arrays_per_variant = True

    def __init__(
        self,
        call: Call[KernelDescription],
        device: Device,
        baseline: Plan,
        checks_constants: bool = True,
    ) -> None:
        """Allocate the arrays, and compile `baseline`: the starting configuration with no cap.

        With `checks_constants`, a swept constant that has no effect raises InputError. That check
        takes extra compiles.
        """
        super().__init__(device, call.bytes_moved)
        self._description = call.settings
        self._misalignments = call.settings.misalignments
        self._array_of_length = lru_cache(maxsize=64)(self._allocate)
        self._baseline = baseline
        described = description_for_plan(baseline).arrays
        names = description_for_plan(baseline).evaluate_names(baseline.knobs)
        self._described = {argument.name: argument for argument in described}
        self._input_sets: list[InputSet] = []

        def allocate(argument: ArgumentDescription) -> CheckedArray:
            return self._allocate_compared(argument, argument.compared_elements(names))

        elements = sum(argument.compared_elements(names) for argument in described)
        with checker_for(device).compiling(compared_dtypes(described)):
            has_room = _GENERATION_BYTES * elements < free_host_bytes() / 2
            self.arrays = (
                parallel_map(allocate, described) if has_room else [*map(allocate, described)]
            )
            self.built(baseline)
            if checks_constants:
                check_constants_have_effect(
                    call.settings, partial(build_kernel, architecture=baseline.gpu.architecture)
                )

    @property
    def has_generated_inputs(self) -> bool:
        """Whether configurations are also checked on inputs other than the described ones."""
        return len(self._input_sets) > 1

    def take_references(self, given_inputs_only: bool = False) -> None:
        plan = self._baseline
        try:
            if plan.violations:
                raise InputError(plan.rejection_reason)
            self.bind(plan)
        except InputError as error:
            raise InputError(f"{BASELINE} cannot launch. {error}") from None
        bind = partial(self._bind_to, plan)
        has_atomics = self.built(plan).has_atomics
        references = take_references(
            self.device,
            description_for_plan(plan),
            self.arrays,
            bind,
            has_atomics,
            given_inputs_only,
        )
        self._input_sets = references.input_sets
        self.coverage = references.coverage
        self.notes = references.notes
        self.arrays = references.input_sets[0].arrays

    def built(self, plan: Plan) -> BuildResult:
        return build_kernel(source_for_plan(plan), plan.gpu.architecture)

    def bind(self, plan: Plan) -> BoundCall:
        return self._bind_to(plan, self.arrays)

    def _bind_to(self, plan: Plan, arrays: Arrays) -> BoundCall:
        """Bind a launch to an input set's arrays. An array of another length is allocated anew."""
        built = self.built(plan)
        check_launchable(plan, built)
        description = description_for_plan(plan)
        device = cast(CudaDevice, self.device)  # A user's source has no plan for a CPU.
        names = description.evaluate_names(plan.knobs)
        symbols = {variable.name: variable.symbol for variable in built.variables}
        shared = {array.name: array for array in arrays}
        given: dict[str, CheckedArray] = {}
        # This maps each `__constant__` or `__device__` array to its memory.
        variables: dict[str, Buffer] = {}
        for argument in description.arrays:
            length = argument.elements(names)
            array = shared[argument.name]
            if argument.fold or length != array.elements:
                array = self._array_of_length(argument, length)
            if argument in description.globals:
                memory = device.global_variable(plan, symbols[argument.name])
                variables[argument.name] = memory[: len(array.values)]
            given[argument.name] = array
        folds = [
            (argument, shared[argument.name]) for argument in description.arrays if argument.fold
        ]

        def scatter(loaded: Arrays) -> None:
            for array in loaded:
                if array is given[array.name] and array.name in variables:
                    device.bind_copy(array.values, variables[array.name])()

        def collect(result: Any) -> None:
            for name, variable in variables.items():
                device.bind_copy(variable, given[name].values)()
            for argument, whole in folds:
                fold = fold_partial_results(argument, given[argument.name].values, whole.elements)
                whole.values[:] = device.arrays.asarray(fold)

        passed = (given[argument.name] for argument in description.arguments if argument.role)
        pointers = np.array([device.address(array.values) for array in passed], np.uint64)
        addresses = Addresses(pointers, np.uint64(0))
        touched = [*given.values(), *(whole for _, whole in folds)]
        return BoundCall(device.bind(plan, addresses), touched, collect, scatter, may_pin=True)

    def check(self, variant: Variant) -> CheckResult:
        plan = variant.plan
        assert plan
        result = self._check_on_all(plan)
        uncapped = plan.uncapped
        can_remove_cap = plan.launches[0].is_capped and not uncapped.violations
        if result.wrong and can_remove_cap and not self._check_on_all(uncapped).wrong:
            return replace(result, cause=self._explain_capped_failure(plan), advice="")
        return result

    def _check_on_all(self, plan: Plan) -> CheckResult:
        def check(input_set: InputSet) -> CheckResult:
            return check_call(self.device, self._bind_to(plan, input_set.arrays))

        return check_on_all(self._input_sets, check)

    def output_samples(self) -> dict[str, list[float]]:
        samples = {}
        for array in self.arrays:
            if array.is_output:
                values = sample_bytes(array.reference).view(array.dtype.numpy)
                step = ceil_div(len(values), _SAVED_VALUES)
                samples[array.name] = np.nan_to_num(values[::step].astype(float)).tolist()
        return samples

    def _explain_capped_failure(self, plan: Plan) -> str:
        """Explain a launch that is wrong only when its grid is capped."""
        launch = plan.launches[0]
        finding = (
            f"The output is correct with all {launch.uncapped_x:,} blocks but wrong when the "
            "number of blocks is capped at "
            f"{launch.grid[0]:,}"
        )
        if (
            self.built(plan).never_reads_grid_dim
            and BLOCKS not in description_for_plan(plan).names_in_sizes
        ):
            return (
                f"{finding}. The kernel never reads gridDim.x, so it has no grid-stride loop. A "
                "capped grid needs such a loop."
            )
        if any(argument.fold for argument in description_for_plan(plan).arrays):
            return f"{finding}."
        return (
            f"{finding}. If the kernel writes one result per block to an array, give that array a "
            "`fold`, which tells gridstride to combine the per-block results before checking them."
        )

    def _allocate_compared(self, argument: ArgumentDescription, length: int) -> CheckedArray:
        """Allocate the array that is compared: the argument itself, or its folded total."""
        # A float64 output that is computed from float32 inputs may have only float32 precision.
        inputs = [array.type for array in self._described.values() if array.role == "in"]
        narrower = [dtype for dtype in inputs if argument.type.size == 8 and dtype.size == 4]
        precision = coarsest([argument.type, *narrower]) if argument.type.c_float else None
        if not argument.fold:
            return replace(self._allocate(argument, length), precision=precision)
        whole = {"dtype": folded_dtype(argument).name, "fold": None, "initial": "0"}
        array = self._allocate(argument.model_copy(update=whole), length)
        return replace(array, role="out", guards=(), precision=precision)

    def _allocate(self, argument: ArgumentDescription, length: int) -> CheckedArray:
        """Allocate an array between guards, and fill it with its initial contents."""
        device = self.device
        description = self._description
        if argument.fold and argument.role == "out":
            initial = device.to_device(
                np.full(length * argument.type.size, unwritten_byte(argument), np.uint8)
            )
        else:
            initial = device.to_device(initial_bytes(argument, length, description))
        reference = initial  # The baseline's run replaces an output's reference.
        role = "scratch" if argument.fold else argument.role or "in"
        if argument.expected and not argument.fold:
            reference = device.to_device(
                load_npy_bytes(argument.expected, argument, length, description)
            )
        # A fold's total is never passed to the kernel, and may have a wider dtype than its array.
        misalignment = round_up(self._misalignments.get(argument.name, 0), argument.type.size)
        values, guard_memory = allocate_with_guards(device, len(initial), misalignment)
        device.bind_copy(initial, values)()
        byte = guard_byte(list(self._described).index(argument.name))
        guards = [Guard(memory, byte) for memory in guard_memory]
        array = CheckedArray(argument.name, role, argument.type, values, reference, guards, initial)
        baseline = "the earlier version" if description.earlier else "the baseline"
        return replace(array, reference_name=baseline)
