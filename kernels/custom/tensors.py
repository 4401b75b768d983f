"""A user's arrays on the device, and what they are held to."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gridstride.kernels.custom.arrays import file_bytes, initial_bytes
from gridstride.kernels.custom.baseline import take_baseline
from gridstride.kernels.custom.building import Built, build, check_effects
from gridstride.kernels.custom.description import BLOCKS, Argument, Description
from gridstride.kernels.custom.folding import (
    compared_dtypes,
    folded,
    folded_dtype,
    unwritten_byte,
    usual_size,
)
from gridstride.kernels.custom.legality import check_launchable
from gridstride.kernels.custom.source import source_in, version_in
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.call import Call
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.checking import Bound, Verified
from gridstride.kernels.runtime.device import Array, Device
from gridstride.kernels.runtime.libraries import LibraryName
from gridstride.kernels.runtime.memory import free_host_bytes
from gridstride.kernels.runtime.tensors import Tensors, between_guards, check_fits
from gridstride.kernels.runtime.threads import on_all_cores
from gridstride.kernels.runtime.tolerance import sampled

_DRAWING_BYTES = 24  # at most, for each element of an array while it is drawn
_SAMPLED = 256  # of each output's values, for a run to keep


class CustomTensors(Tensors):
    """Of an array that is folded, `arrays` holds the fold. Its parts are made for each length."""

    def __init__(self, call: Call[Description], device: Device, baseline: Plan) -> None:
        """`baseline` is the starting knobs with no cap."""
        check_fits(call, device)
        super().__init__(call, device)
        self._description, self._sized = call.settings, lru_cache(maxsize=64)(self._made)
        self._baseline, described = baseline, version_in(baseline).arrays
        names = version_in(baseline).names(baseline.knobs)
        self._described = {each.name: each for each in described}
        self._parts: dict[str, Array] = {}

        def made(about: Argument) -> Array:
            return self._compared(about, about.compared_elements(names))

        to_draw = _DRAWING_BYTES * sum(each.compared_elements(names) for each in described)
        with device.compiling_checks(compared_dtypes(described)):
            has_room = to_draw < free_host_bytes() / 2
            self.arrays = on_all_cores(made, described) if has_room else [*map(made, described)]
            self.built(baseline)
            check_effects(call.settings, partial(build, architecture=baseline.gpu.architecture))

    def take_references(self) -> None:
        take_baseline(self, self._baseline)

    def built(self, plan: Plan) -> Built:
        return build(source_in(plan), plan.gpu.architecture)

    def bind(self, plan: Plan) -> Bound:
        check_launchable(plan, built := self.built(plan))
        description, device = version_in(plan), self.device
        names, symbols = description.names(plan.knobs), {x.name: x.symbol for x in built.variables}
        shared, given = {each.name: each for each in self.arrays}, dict[str, Array]()
        for about in description.arrays:
            length, array = about.elements(names), shared[about.name]
            if about.fold or length != array.elements:
                array = self._sized(about, length)
            if about in description.globals:
                values = device.variable(plan, symbols[about.name])[: len(array.values)]
                device.bind_copy(array.initial, values)()
                array = replace(array, values=values, guards=())
            given[about.name] = array
        folds = [(each, shared[each.name]) for each in description.arrays if each.fold]

        def keep(_: Any) -> None:
            for about, whole in folds:
                parts = self._parts[about.name] = given[about.name]
                whole.values[:] = device.arrays.asarray(folded(about, parts.values, whole.elements))

        passed = (given[each.name] for each in description.arguments if each.role)
        at = Addresses(
            np.array([device.address(x.values) for x in passed], np.uint64), np.uint64(0)
        )
        arrays = [*given.values(), *(whole for _, whole in folds)]
        return Bound(device.bind(plan, at), arrays, keep, may_pin=True)

    def check(self, candidate: Plan | LibraryName) -> Verified:
        verified = super().check(candidate)
        if isinstance(candidate, Plan) and verified.is_wrong:
            launch, uncapped = candidate.launches[0], candidate.uncapped
            capped = launch.grid[0] < launch.uncapped_x and not uncapped.violations
            if capped and not super().check(uncapped).is_wrong:
                return replace(verified, cause=self._why_caps_fail(candidate))
        return verified

    def outputs(self) -> dict[str, list[float]]:
        return {
            each.name: np.nan_to_num(values[:: -(-len(values) // _SAMPLED)].astype(float)).tolist()
            for each in self.arrays
            if each.is_compared
            for values in [sampled(each.reference).view(each.dtype.numpy)]
        }

    def size_of_fold(self, array: Array) -> float:
        about = self._described[array.name]
        return (
            usual_size(about, self._parts[about.name].values, array.elements) if about.fold else 0
        )

    def _why_caps_fail(self, plan: Plan) -> str:
        launch = plan.launches[0]
        seen = (
            f"It is right with all {launch.uncapped_x:,} blocks and wrong under a cap of "
            f"{launch.grid[0]:,}"
        )
        if self.built(plan).ignores_its_grid and BLOCKS not in version_in(plan).in_sizes:
            return f"{seen}: it never reads gridDim.x, so it has no grid-stride loop."
        if any(each.fold for each in version_in(plan).arrays):
            return f"{seen}."
        return f"{seen}. If it writes a result for each block, give that array a `fold`."

    def _compared(self, about: Argument, length: int) -> Array:
        if not about.fold:
            return self._made(about, length)
        whole = about.model_copy(update={"dtype": folded_dtype(about).name, "fold": None})
        return replace(
            self._made(whole.model_copy(update={"initial": "0"}), length), role="out", guards=()
        )

    def _made(self, about: Argument, length: int) -> Array:
        device, description = self.device, self._description
        if about.fold and about.role == "out":
            initial = device.adopt(
                np.full(length * about.type.size, unwritten_byte(about), np.uint8)
            )
        else:
            initial = device.adopt(initial_bytes(about, length, description))
        reference, role = initial, "scratch" if about.fold else about.role or "in"
        if about.expected and not about.fold:
            reference = device.adopt(file_bytes(about.expected, about, length, description))
        elif role in ("out", "both"):
            reference = device.allocate(len(initial))
        values, guards = between_guards(device, len(initial))
        device.bind_copy(initial, values)()
        # A byte of its own, or copying one array's guard onto another's would leave no mark.
        guard_byte = 0x81 + list(self._described).index(about.name) % 126
        against = about.expected or (
            "the earlier version" if description.earlier else "the baseline"
        )
        made = Array(about.name, role, about.type, values, reference, guards, guard_byte, initial)
        return replace(made, against=against)
