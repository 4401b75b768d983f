"""Comparing a configuration with the baseline on a few blocks, at the described sizes.

The two launches may cut the output into different tiles. So the baseline computes a few regions of
its grid, and the configuration runs all the blocks that lie over the same parts of its own grid.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.geometry import linear_index
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.specs import Dim3
from gridstride.kernels.runtime.device import Device
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.memory import Allocation, DeviceMemory
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.simulating import SimulatedVerdict
from gridstride.kernels.targets.source.arrays import load_npy_bytes
from gridstride.kernels.targets.source.building import build_kernel
from gridstride.kernels.targets.source.description import ArgumentDescription, KernelDescription
from gridstride.kernels.targets.source.simulation import allocate_array, simulate_description
from gridstride.kernels.targets.source.sizes import array_lengths
from gridstride.kernels.targets.source.source_unit import description_for_plan, source_for_plan
from gridstride.kernels.units import ceil_div, count_noun
from gridstride.kernels.verify.arrays import CheckedArray, is_constant, sample_values
from gridstride.kernels.verify.comparison import compare
from gridstride.kernels.verify.tolerance import UserTolerance, tolerance_for

_SECONDS = 10
_KEPT_REFERENCES = 8
# Blocks at the grid's edges may write less than the others, which makes an estimate from them low.
_EDGE_ALLOWANCE = 0.75


@dataclass(frozen=True)
class _Written:
    """The elements of one array that some blocks wrote, in order, and the bits that they wrote."""

    indices: np.ndarray
    words: np.ndarray


@dataclass(frozen=True)
class _Sample:
    """What some blocks of a launch did."""

    result: LaunchResult
    outputs: dict[str, _Written]


class SampledCheck:
    """Compares configurations with one baseline on a sample of their blocks."""

    def __init__(self, device: Device, baseline: Plan) -> None:
        self._device = device
        self._baseline = baseline
        self._references: dict[tuple[int, ...], _Sample] = {}

    def check(self, candidate: Plan) -> SimulatedVerdict:
        """Check one configuration. Raises InputError if a sample cannot support a verdict."""
        description = description_for_plan(candidate)
        if _combines_blocks(candidate) or _combines_blocks(self._baseline):
            options = SimulationOptions(sample=True)
            result = simulate_description(
                description, candidate.gpu, options, candidate.knobs
            ).result
            if result.errors:
                return error_verdict(result)
            raise InputError(
                "The kernel combines the results of its blocks, so a sample of them gives no "
                "output to compare. Describe the launch with named sizes under `values`, and pass "
                "those sizes to the kernel as arguments, so that a smaller launch can be simulated."
            )

        baseline_blocks, blocks = _choose_blocks(self._baseline.launches[0], candidate.launches[0])
        sample = _run_blocks(candidate, blocks)
        if sample.result.errors:
            return error_verdict(sample.result)
        reference = self._reference(baseline_blocks)
        outputs = [array for array in description.arrays if array.is_compared]
        for array in outputs:
            if verdict := self._compare(array, candidate, sample, reference):
                return verdict
        compared = sum(len(written.indices) for written in reference.outputs.values())
        total = sum(array_lengths(candidate)[array.name] for array in outputs)
        return SimulatedVerdict(
            "correct",
            f"The simulated output matched {reference_phrase(candidate.call.settings)} in a sample "
            f"of {compared:,} of its {count_noun(total, 'element')}, taken from the corners and "
            "the middle of the grid.",
        )

    def _reference(self, blocks: tuple[int, ...]) -> _Sample:
        """Run some blocks of the baseline. Raises InputError if their output proves nothing."""
        if blocks not in self._references:
            if len(self._references) == _KEPT_REFERENCES:
                del self._references[next(iter(self._references))]
            self._references[blocks] = _run_blocks(self._baseline, blocks)
        sample = self._references[blocks]
        if sample.result.errors:
            raise InputError(
                f"The simulator found an error in the baseline. {sample.result.errors[0].message}"
            )
        outputs = [item for item in description_for_plan(self._baseline).arrays if item.is_compared]
        for array in outputs:
            indices = sample.outputs[array.name].indices
            length = array_lengths(self._baseline)[array.name]
            if not len(indices):
                raise InputError(f"The baseline's sampled blocks do not change `{array.name}`.")
            has_ends = indices[0] == 0 and indices[-1] == length - 1
            if array.role == "out" and (not has_ends or _writes_too_few(sample, array, length)):
                raise InputError(
                    "The baseline's sampled blocks do not show that it writes all of "
                    f"`{array.name}`. Check the grid and the array's length. If the kernel is "
                    "meant to write only part of the array, set the array's role to `both`."
                )
        if not any(_is_informative(array, sample.outputs[array.name]) for array in outputs):
            raise InputError(
                "The baseline's sampled output holds only one value, or only NaNs and infinities, "
                "so a match would prove nothing. Choose other input values."
            )
        return sample

    def _compare(
        self, array: ArgumentDescription, candidate: Plan, sample: _Sample, reference: _Sample
    ) -> SimulatedVerdict | None:
        """Return a verdict if the candidate did not write the reference's values to one array."""
        description: KernelDescription = candidate.call.settings
        if array.name not in reference.outputs:
            raise InputError(f"The earlier version has no output named `{array.name}`.")
        length = array_lengths(candidate)[array.name]
        written = sample.outputs[array.name]
        expected = reference.outputs[array.name]
        if array.expected:
            words = load_npy_bytes(array.expected, array, length, description).view(array.type.word)
            expected = replace(expected, words=words[expected.indices])
        is_shared = np.isin(expected.indices, written.indices, assume_unique=True)
        indices = expected.indices[is_shared]
        values = written.words[np.searchsorted(written.indices, indices)]
        if len(indices):
            checked = CheckedArray(
                array.name,
                "out",
                array.type,
                values.view(np.uint8),
                expected.words[is_shared].view(np.uint8),
            )
            if verdict := self._compare_values(checked, indices, description):
                return verdict
        if is_shared.all():
            return None

        missing = f"{array.name}[{expected.indices[~is_shared][0]:,}]"
        # Other blocks might write the missing elements, unless the blocks write too few in all.
        needed = length if array.role == "out" else _scaled_count(reference, array)
        if _writes_too_few(sample, array, needed) or not sample.result.sampled:
            return SimulatedVerdict(
                "wrong",
                f"The launch leaves part of {array.name} unwritten. The baseline writes {missing}, "
                "but the blocks of this configuration that lie over that element do not.",
            )
        raise InputError(
            f"The baseline writes {missing}, but none of the sampled blocks of this configuration "
            "does. Either another block writes that element, or the launch skips it."
        )

    def _compare_values(
        self, array: CheckedArray, indices: np.ndarray, description: KernelDescription
    ) -> SimulatedVerdict | None:
        """Compare sampled elements, whose places in the whole array are `indices`."""
        user = UserTolerance(description.rtol, description.atol)
        tolerance = tolerance_for(self._device, array, user)
        comparison = compare(self._device, replace(array, tolerance=tolerance))
        if not comparison.is_wrong:
            return None
        if rtol := comparison.sufficient_rtol:
            # A whole launch also measures cancellation, which may have excused this much error.
            raise InputError(
                f"The sampled values of {array.name} are just outside the tolerance, and a sample "
                f"cannot show whether rounding is the cause. If it is, set `rtol = {rtol:g}`."
            )
        found = comparison.differences
        message = (
            f"The simulated values of {array.name} differ from {reference_phrase(description)}"
        )
        if found.wrong:
            message += (
                f" in {found.wrong:,} of {count_noun(array.elements, 'sampled element')}. The "
                f"first difference is at index {indices[found.first_wrong]:,}"
            )
        return SimulatedVerdict("wrong", f"{message}.")


def reference_phrase(description: KernelDescription) -> str:
    """Return the words for what an output is compared with, as in "matched the baseline's"."""
    if any(array.expected for array in description.arrays):
        return "the expected output"
    return "the earlier version's" if description.earlier else "the baseline's"


def _combines_blocks(plan: Plan) -> bool:
    """Return whether an output value may depend on several blocks, so a sample cannot give it."""
    description = description_for_plan(plan)
    built = build_kernel(source_for_plan(plan), plan.gpu.architecture)
    has_totals = any(array.fold for array in description.arrays)
    has_totals |= any(variable.is_compared for variable in description.globals)
    return built.has_global_atomics or has_totals


def error_verdict(result: LaunchResult) -> SimulatedVerdict:
    """Return the verdict for a launch in which the simulator found an error."""
    return SimulatedVerdict("wrong", f"The simulator found an error. {result.errors[0].message}")


def _is_informative(array: ArgumentDescription, written: _Written) -> bool:
    content = written.words.view(np.uint8)
    is_finite = np.isfinite(sample_values(content, array.type))
    return bool(is_finite.any()) and not is_constant(content, array.type)


def _scaled_count(sample: _Sample, array: ArgumentDescription) -> float:
    """Estimate how many elements of an array the whole launch writes."""
    result = sample.result
    busy_blocks = max(sum(not block.is_idle for block in result.blocks), 1)
    return len(sample.outputs[array.name].indices) * result.geometry.blocks / busy_blocks


def _writes_too_few(sample: _Sample, array: ArgumentDescription, needed: float) -> bool:
    """Return whether a grid of blocks like the sampled ones writes fewer elements than needed."""
    result = sample.result
    is_uniform = len({block.warp_instructions for block in result.blocks}) == 1
    is_exact = is_uniform or not result.sampled
    return _scaled_count(sample, array) < needed * (1 if is_exact else _EDGE_ALLOWANCE)


def _choose_blocks(baseline: Launch, candidate: Launch) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the baseline's blocks in a few regions, and the candidate's blocks around those."""
    whole_grid = (candidate.uncapped_x, *candidate.grid[1:])
    axes = [_axis_regions(*counts) for counts in zip(baseline.grid, whole_grid, strict=True)]
    corners = itertools.product(*((first, last) for first, _, last in axes))
    baseline_blocks: set[int] = set()
    candidate_blocks: set[int] = set()
    for region in [*corners, tuple(middle for _, middle, _ in axes)]:
        baseline_blocks |= _block_numbers([inner for inner, _ in region], baseline.grid)
        candidate_blocks |= _block_numbers([outer for _, outer in region], candidate.grid)
    return tuple(sorted(baseline_blocks)), tuple(sorted(candidate_blocks))


def _axis_regions(baseline_count: int, candidate_count: int) -> list[tuple[range, range]]:
    """Return the blocks of both grids at the start, in the middle and at the end of one axis."""
    # A region is longer than a block of either grid, so that a gap between two blocks is inside it.
    length = min(ceil_div(baseline_count, candidate_count) + 1, baseline_count)
    regions = []
    for start in (0, (baseline_count - length) // 2, baseline_count - length):
        # Either grid may overhang the data by almost a block, which shifts it against the other.
        first = start * (candidate_count - 1) // baseline_count
        last = ceil_div((start + length) * candidate_count, max(baseline_count - 1, 1))
        regions.append((range(start, start + length), range(first, min(last, candidate_count))))
    return regions


def _block_numbers(ranges: Sequence[range], grid: Dim3) -> set[int]:
    """Return the linear indices of a box of blocks. Past a grid cap, the first blocks run again."""
    return {linear_index((x % grid[0], y, z), grid) for x, y, z in itertools.product(*ranges)}


def _run_blocks(plan: Plan, blocks: Sequence[int]) -> _Sample:
    """Simulate some blocks, and collect what they wrote. Raises InputError if time runs out."""
    description = description_for_plan(plan)
    # A sampled run repeats a few input values, and an expected file was computed from all of them.
    has_expected_files = any(array.expected for array in plan.call.settings.arrays)
    options = SimulationOptions(sample=not has_expected_files, seconds=_SECONDS, only_blocks=blocks)
    simulation = simulate_description(description, plan.gpu, options, plan.knobs)
    if simulation.result.is_cut_short and not simulation.result.errors:
        raise InputError(f"Even a few of its blocks take over {_SECONDS} s to simulate.")
    outputs = {}
    for array in description.arrays:
        if array.is_compared:
            after = simulation.arrays[array.name]
            length = after.size // array.type.size
            before = allocate_array(DeviceMemory(), array, length, description, options)
            outputs[array.name] = _written_elements(array, before, after)
    return _Sample(simulation.result, outputs)


def _written_elements(
    array: ArgumentDescription, before: Allocation, after: Allocation
) -> _Written:
    """Find the elements that a launch wrote. In an array that is also read, they must change."""
    size = array.type.size
    indices = after.stored_elements(size)
    offsets = after.storage_offsets(indices * size)
    words = after.view(array.type.word)[offsets // size]
    if after.initialized is not None:
        is_written = after.initialized[offsets]
    else:
        old_offsets = before.storage_offsets(indices * size)
        is_written = words != before.view(array.type.word)[old_offsets // size]
    return _Written(indices[is_written], words[is_written])
