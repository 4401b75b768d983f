"""Finding the sizes at which a described kernel breaks, with no GPU.

Each named size is varied while the others stay fixed. The smallest sizes, and those around a whole
number of blocks, are tried one by one. A failure at large sizes is found by bisection, because a
launch that is too large stays too large as the size grows.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.numbers import parse_size
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.geometry import linear_index
from gridstride.kernels.planning.limits import find_violations
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.results import LaunchResult, TimeLimitError
from gridstride.kernels.targets.source.building import build_kernel
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.expressions import (
    NamedValues,
    evaluate_integer,
)
from gridstride.kernels.targets.source.legality import launch_probe
from gridstride.kernels.targets.source.reach import fully_written, probe_plan, written_bytes
from gridstride.kernels.targets.source.simulation import DescribedSimulation
from gridstride.kernels.targets.source.sizes import size_names
from gridstride.kernels.targets.source.source_unit import source_for_plan
from gridstride.kernels.targets.source.target import SourceTarget
from gridstride.kernels.units import round_up

SizeRange = tuple[int, int]  # Both ends are included.

LARGEST_SIZE = 2**37
_GROWTH = 16
_MAX_REFINEMENTS = 3
_MAX_RESTRICTED_STEPS = 1024
_PROBED_ERRORS = ("index_overflow", "out_of_bounds")


@dataclass(frozen=True)
class Failure:
    """How a launch fails. `limit` is a launch limit's name, or a kind of error in the kernel."""

    limit: str
    message: str
    line: int | None = None
    block: int | None = None  # This is the linear index of a block in which it fails.


@dataclass(frozen=True)
class Break:
    """The first value of a size at which a kernel fails in one way."""

    size: str
    at: int
    failure: Failure
    array_bytes: int
    # This is True if larger sizes can work again, as they do if only the last block is wrong.
    is_intermittent: bool


@dataclass
class SizeCheck:
    """What was found for one size, which was checked from `first` to `last`."""

    name: str
    described: int
    first: int
    last: int
    breaks: list[Break] = field(default_factory=list)
    fails_as_described: bool = False
    note: str = ""  # This says why the check ended early, if it did.


class _CannotProbeError(Exception):
    """The description cannot be evaluated or probed at some size."""


def parse_size_range(text: str, description: KernelDescription) -> tuple[str, SizeRange]:
    """Parse a range such as `batch=1..100000`. The name is optional if there is only one size."""
    names = size_names(description)
    name, _, ends = (part.strip() for part in text.rpartition("="))
    name = name or (names[0] if len(names) == 1 else "")
    first, dots, last = ends.partition("..")
    if name not in names:
        raise InputError(
            f"{quoted(text)} does not name a size of this kernel. Write a range such as "
            f"`n=1..100000`, for one of these sizes: {', '.join(names) or 'none'}."
        )
    size_range = parse_size(first.strip()), parse_size((last if dots else first).strip())
    if not 1 <= size_range[0] <= size_range[1] <= LARGEST_SIZE:
        raise InputError(
            f"The range {quoted(text)} is not valid. Put the smaller end first, and keep both "
            f"ends between 1 and {LARGEST_SIZE:,}."
        )
    return name, size_range


def check_sizes(
    description: KernelDescription, gpu: GpuSpec, ranges: Mapping[str, SizeRange]
) -> list[SizeCheck]:
    """Check the sizes in `ranges`, or every size from 1 upwards if it is empty.

    While one size varies, any other that has a range is held at the top of that range.
    """
    target = SourceTarget(description).for_device(gpu)
    largest = target.with_values({name: last for name, (_, last) in ranges.items()})
    names = list(ranges or size_names(description))
    described = target.source.evaluate_names(description.starting_knobs)
    checks = []
    for name in names:
        first, last = ranges.get(name, (1, LARGEST_SIZE))
        check = SizeCheck(name, int(described[name]), first, last)
        _SizeSearch(target, largest, gpu, check).run()
        checks.append(check)
    return checks


class _SizeSearch:
    """The search for the values of one size at which the kernel breaks. It fills in `check`.

    `described` has the description's own sizes, and `held` has the values that the other sizes
    keep during the search.
    """

    def __init__(
        self, described: SourceTarget, held: SourceTarget, gpu: GpuSpec, check: SizeCheck
    ) -> None:
        self._described = described
        self._held = held
        self._gpu = gpu
        self._check = check
        self._extra_blocks: list[int] = []
        self._complete_outputs: set[str] = set()
        self._failures: dict[int, dict[str, Failure]] = {}

    def run(self) -> None:
        check = self._check
        start = min(max(check.described, check.first), check.last)
        try:
            baseline = self._probe(self._described, whole_grid=True)
            self._complete_outputs = _outputs_to_check(self._described.source, baseline)
        except _CannotProbeError as error:
            check.last = check.first - 1
            check.note = str(error)
            return
        failures_by_size = {}
        for size in self._boundary_sizes(start, baseline.result):
            try:
                failures_by_size[size] = self._failures_at(size)
            except _CannotProbeError:
                continue
        check.fails_as_described = bool(failures_by_size.get(check.described))
        self._find_persistent_break(start, failures_by_size)
        persistent_from = check.breaks[0].at if check.breaks else math.inf
        reported_limits = set()
        for size, failures in failures_by_size.items():
            for limit, failure in failures.items():
                if size < persistent_from and limit not in reported_limits:
                    reported_limits.add(limit)
                    self._add_break(size, failure, is_intermittent=True)
        check.breaks.sort(key=lambda item: item.at)

    def _boundary_sizes(self, start: int, baseline: LaunchResult) -> list[int]:
        """Return the smallest sizes, and those just around a whole number of blocks."""
        check = self._check
        sizes = {check.first, check.first + 1, start - 1, start, start + 1}
        for step in {*baseline.geometry.block, baseline.geometry.block_threads}:
            whole = round_up(check.first, step)
            sizes |= {whole - 1, whole, whole + 1}
        allowed = {self._next_allowed(size) for size in sizes if size >= check.first}
        return sorted(size for size in allowed if size <= check.last)

    def _find_persistent_break(
        self, start: int, failures_by_size: dict[int, dict[str, Failure]]
    ) -> None:
        """Find the first size from which the kernel fails in some way that small sizes do not."""
        check = self._check
        # A failure is intermittent if a larger size is free of it. The bisection ignores those
        # failures, and any that every size has.
        passing = {
            limit: [size for size in failures_by_size if limit not in failures_by_size[size]]
            for failures in failures_by_size.values()
            for limit in failures
        }
        ignored = {
            limit
            for limit, sizes in passing.items()
            if not sizes
            or any(limit in failures_by_size[size] for size in failures_by_size if size < sizes[-1])
        } - {"index_overflow"}

        def fails(size: int) -> bool:
            try:
                return bool(self._failures_at(self._next_allowed(size)).keys() - ignored)
            except _CannotProbeError as error:
                check.note = str(error)
                return True

        good = check.first - 1
        for size in _growing_sizes(start, check.last):
            if fails(size):
                break
            good = size
        else:
            return
        for _ in range(_MAX_REFINEMENTS):
            low = good
            while size - low > 1:
                middle = (low + size) // 2
                if fails(middle):
                    size = middle
                else:
                    low = middle
            if not self._find_earlier_block(low, ignored):
                break
            size = low
        size = self._next_allowed(size)
        if size in self._failures and size <= check.last:
            check.note = ""
            limit = next(limit for limit in self._failures[size] if limit not in ignored)
            self._add_break(size, self._failures[size][limit], is_intermittent=False)
        elif size <= check.last:
            check.last = size - 1

    def _find_earlier_block(self, size: int, ignored: set[str]) -> bool:
        """Probe every block at a size that passed. If one fails, probe that block from now on."""
        if size < self._check.first:
            return False
        try:
            simulation = self._probe(self._at(self._next_allowed(size)), whole_grid=True)
        except _CannotProbeError:
            return False
        failures = _kernel_failures(simulation.result).values()
        blocks = [item.block for item in failures if item.limit not in ignored and item.block]
        if set(blocks) <= set(self._extra_blocks):
            return False
        self._extra_blocks += blocks
        self._failures.clear()
        return bool(self._failures_at(self._next_allowed(size)).keys() - ignored)

    def _at(self, size: int) -> SourceTarget:
        return self._held.with_values({self._check.name: size})

    def _next_allowed(self, size: int) -> int:
        """Return the first size from this one on that meets the description's restrictions."""
        for candidate in range(size, size + _MAX_RESTRICTED_STEPS):
            try:
                if self._at(candidate).allows({}):
                    return candidate
            except InputError:
                break
        return size

    def _failures_at(self, size: int) -> dict[str, Failure]:
        if size not in self._failures:
            self._failures[size] = self._find_failures(self._at(size))
        return self._failures[size]

    def _find_failures(self, target: SourceTarget) -> dict[str, Failure]:
        description = target.source
        try:
            if not target.allows({}):
                raise _CannotProbeError(
                    "The `restrictions` in the kernel's description do not allow a larger size."
                )
            plan = target.plan(KernelChoice(), self._gpu)
            built = build_kernel(source_for_plan(plan), self._gpu.architecture)
            if violations := find_violations(self._gpu, launch_probe(plan, built)):
                return {item.limit: Failure(item.limit, item.message) for item in violations}
            names = description.evaluate_names(description.starting_knobs)
            if failure := _parameter_overflow(description, names):
                return {failure.limit: failure}
        except InputError as error:
            raise _CannotProbeError(str(error)) from None
        simulation = self._probe(target, whole_grid=False)
        if failures := _kernel_failures(simulation.result):
            return failures
        if self._complete_outputs - fully_written(simulation):
            simulation = self._probe(target, whole_grid=True)
        if incomplete := self._complete_outputs - fully_written(simulation):
            return {"incomplete_output": _incomplete_output(min(incomplete), simulation)}
        return {}

    def _probe(self, target: SourceTarget, whole_grid: bool) -> DescribedSimulation:
        try:
            plan = target.plan(KernelChoice(), self._gpu)
            return probe_plan(plan, whole_grid, self._extra_blocks)
        except TimeLimitError:
            raise _CannotProbeError("At larger sizes, a loop takes too long to simulate.") from None
        except InputError as error:
            raise _CannotProbeError(str(error)) from None

    def _add_break(self, size: int, failure: Failure, is_intermittent: bool) -> None:
        description = self._at(size).source
        names = description.evaluate_names(description.starting_knobs)
        array_bytes = sum(array.elements(names) * array.type.size for array in description.arrays)
        self._check.breaks.append(
            Break(self._check.name, size, failure, array_bytes, is_intermittent)
        )


def _growing_sizes(start: int, last: int) -> Iterator[int]:
    while start < last:
        yield start
        start *= _GROWTH
    yield last


def _parameter_overflow(description: KernelDescription, names: NamedValues) -> Failure | None:
    """Return a failure if an integer argument is too large for its parameter's type."""
    for argument in description.arguments:
        dtype = argument.type.numpy
        if argument.value is not None and dtype.kind in "iu":
            value = evaluate_integer(argument.value, names)
            if value > np.iinfo(dtype).max:
                message = (
                    f"The argument `{argument.name}` is {value:,}, which does not fit in its type, "
                    f"{dtype}. Declare the parameter, and every index computed from it, as size_t "
                    "or long long."
                )
                return Failure("index_overflow", message)
    return None


def _kernel_failures(result: LaunchResult) -> dict[str, Failure]:
    """Return the first index overflow, or else the first out-of-bounds access."""
    for kind in _PROBED_ERRORS:
        for error in result.errors:
            if error.kind == kind and error.thread:
                block = linear_index(error.thread.block, result.geometry.grid)
                return {kind: Failure(kind, error.message, error.line, block)}
    return {}


def _outputs_to_check(description: KernelDescription, baseline: DescribedSimulation) -> set[str]:
    """Return the outputs that must be written from end to end.

    An array that is also read counts only if it is written from end to end at the described size,
    and not with atomics.
    """
    has_atomics = baseline.result.counts.get("atomic_requests")
    updated = set() if has_atomics else fully_written(baseline)
    return {
        array.name
        for array in description.arguments
        if array.role == "out" or (array.role == "both" and array.name in updated)
    }


def _incomplete_output(name: str, simulation: DescribedSimulation) -> Failure:
    array = simulation.arrays[name]
    written = written_bytes(name, simulation)
    length = array.size // array.element_bytes
    index = 0 if written.start or not written else length - 1
    message = (
        f"No thread writes {name}[{index:,}], although `{name}` has {length:,} elements. Round the "
        "grid size up and check each index against the length, or use a grid-stride loop."
    )
    return Failure("incomplete_output", message)
