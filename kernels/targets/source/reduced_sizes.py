"""Choosing smaller sizes at which a configuration is right or wrong for the same reasons.

Most configurations that fail do so because a block, a tile or an unrolled loop does not divide a
size. A reduced size therefore keeps its remainder modulo each of those steps.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.expressions import divisors_in, evaluate_integer
from gridstride.kernels.targets.source.sizes import (
    launch_with_halved,
    names_behind,
    size_names,
    with_sizes,
)
from gridstride.kernels.targets.source.source_unit import description_for_plan

# Arrays of this length are quick to simulate, so nothing is gained by making them shorter.
_SHORT_ARRAY = 2**16
_MAX_UNROLL = 16  # A larger knob is taken to be a tile size, and not an unroll factor.
_MAX_CAPS_TRIED = 64
_SMALLEST_STEP = 8  # This keeps a size longer than the usual vector or halo.


@dataclass(frozen=True)
class Reduction:
    """New values for some of a description's sizes.

    If `is_exact` is False, a step that divides a described size may not divide the reduced one. A
    configuration that fails at the reduced sizes may then still be correct at the described ones.
    """

    sizes: dict[str, int]
    is_exact: bool = True


@dataclass(frozen=True)
class _Size:
    """A described size, with the steps by which the launches may move through it."""

    name: str
    value: int
    sets_grid: bool
    steps: set[int]
    products: set[int]  # These are steps such as the block size times an unroll factor.

    def reduced(self, modulus: int) -> int:
        """Return a size with the same remainder, which no step divides unless it divides this."""
        non_divisors = [step for step in self.steps | self.products if self.value % step]
        sizes = range(self.value % modulus + modulus, self.value, modulus)
        return next(
            (size for size in sizes if all(size % step for step in non_divisors)), self.value
        )


def reductions(candidate: Plan, baseline: Plan) -> Iterator[Reduction]:
    """Yield sizes at which to compare two launches, with the most trustworthy ones first.

    Reducing a size that sets the grid only removes blocks, so those sizes are reduced first.
    """
    description: KernelDescription = candidate.call.settings
    has_expected_files = any(array.expected for array in description.arrays)
    if has_expected_files or longest_array(description) <= _SHORT_ARRAY:
        yield Reduction({})
        return
    plans = [candidate, baseline]
    file_lengths = [array.length or "" for array in description.arrays if array.files]
    pinned = names_behind(file_lengths, description)
    sizes = [_describe_size(name, plans) for name in size_names(description) if name not in pinned]
    grid_sizes = [size for size in sizes if size.sets_grid]
    choices = [
        Reduction(_reduce(grid_sizes, candidate, keeps_products=True)),
        Reduction(_reduce(sizes, candidate, keeps_products=True)),
        Reduction({}),
        Reduction(_reduce(sizes, candidate, keeps_products=False), is_exact=False),
    ]
    yielded = []
    for choice in choices:
        if choice.sizes not in yielded:
            yielded.append(choice.sizes)
            yield choice


def reduced_grid_cap(described: Plan, reduced: Launch) -> int | None:
    """Return a grid cap that makes a reduced launch loop as the described one does.

    Returns None if the described cap needs no change. Raises InputError if no cap can have any
    effect, because the reduced grid is too small.
    """
    (launch,) = described.launches
    cap = launch.grid[0]
    if not launch.is_capped or reduced.uncapped_x == launch.uncapped_x:
        return None
    unrolls = sorted({1, 2, 4, *_unroll_factors(described)})
    wanted = [launch.uncapped_x % (cap * unroll) == 0 for unroll in unrolls]
    loops = [launch.uncapped_x >= cap * unroll for unroll in unrolls]

    def mismatches(new_cap: int) -> tuple[int, bool, int]:
        blocks = reduced.uncapped_x
        divides = [blocks % (new_cap * unroll) == 0 for unroll in unrolls]
        fits = [blocks >= new_cap * unroll for unroll in unrolls]
        return (
            sum(new != old for new, old in zip(divides, wanted, strict=True)),
            (new_cap.bit_count() == 1) != (cap.bit_count() == 1),
            sum(new != old for new, old in zip(fits, loops, strict=True)),
        )

    # A single block would hide a stride that is wrong, and a race between blocks.
    caps = range(min(cap, 2), min(cap, reduced.uncapped_x - 1, _MAX_CAPS_TRIED) + 1)
    if not caps:
        raise InputError("The reduced grid has too few blocks to be capped.")
    return min(reversed(caps), key=mismatches)


def longest_array(description: KernelDescription) -> int:
    """Return the length of the longest array in the starting configuration."""
    names = description.evaluate_names(description.starting_knobs)
    return max(array.elements(names) for array in description.arrays)


def _reduce(sizes: Sequence[_Size], candidate: Plan, keeps_products: bool) -> dict[str, int]:
    """Reduce some sizes as far as their steps allow, and grow them again while that is cheap."""
    (launch,) = candidate.launches
    # A capped grid needs a few blocks, each of which runs its unrolled loop and the remainder.
    fewest_blocks = 4 * max(_unroll_factors(candidate), default=1) + 4 if launch.is_capped else 0
    moduli = {}
    for size in sizes:
        products = size.products if keeps_products and not size.sets_grid else set()
        moduli[size.name] = math.lcm(2 * math.lcm(*size.steps), *products)

    def values_for(trial: dict[str, int]) -> dict[str, int]:
        return {size.name: size.reduced(trial[size.name]) for size in sizes}

    def grow(size: _Size, modulus: int) -> bool:
        """Use a larger modulus if the arrays stay short, or if it adds blocks that a cap needs."""
        trial = moduli | {size.name: modulus}
        if modulus > size.value:
            return False
        with suppress(InputError):
            before = with_sizes(candidate.call.settings, values_for(moduli))
            after = with_sizes(candidate.call.settings, values_for(trial))
            blocks = _grid_x(before, candidate)
            adds_blocks = blocks < fewest_blocks and _grid_x(after, candidate) > blocks
            if adds_blocks or longest_array(after) <= _SHORT_ARRAY:
                moduli.update(trial)
                return True
        return False

    for size in sizes:
        for product in sorted(size.products):
            if moduli[size.name] % product:
                grow(size, math.lcm(moduli[size.name], product))
    # Powers of two stand for the steps that only the source knows, such as a vector's width.
    growing = list(sizes)
    while growing:
        growing = [size for size in growing if grow(size, 2 * moduli[size.name])]
    values = values_for(moduli)
    return {size.name: values[size.name] for size in sizes if values[size.name] < size.value}


def _grid_x(description: KernelDescription, plan: Plan) -> int:
    return evaluate_integer(description.grid[0], description.evaluate_names(plan.knobs))


def _describe_size(name: str, plans: Sequence[Plan]) -> _Size:
    """Collect the steps that any of these launches may take through a size."""
    uncapped = [plan.uncapped for plan in plans]
    value = int(description_for_plan(plans[0]).evaluate_names(plans[0].knobs)[name])
    sets_grid = all(launch_with_halved(plan, [name]).blocks < plan.blocks for plan in uncapped)
    steps = {_SMALLEST_STEP}
    products: set[int] = set()
    for plan in uncapped:
        (launch,) = plan.launches
        knobs = _tuned_knobs(plan)
        divisors = _divisors(plan, name)
        strides = set(launch.block)
        halved = launch_with_halved(plan, size_names(description_for_plan(plan)))
        if not sets_grid and halved.grid[0] == launch.grid[0]:
            strides |= {launch.grid[0], launch.grid[0] * launch.block[0]}
        steps |= divisors | _up_to(knobs, value)
        # A size that the grid cuts into tiles is not walked through by whole blocks of threads.
        if not (sets_grid and divisors):
            steps |= _up_to(strides, value)
        strides |= divisors | {math.prod(launch.block)}
        products |= {stride * knob for stride in strides for knob in {1, *knobs}}
    return _Size(name, value, sets_grid, steps, _up_to(products, value))


def _up_to(steps: Collection[int], size: int) -> set[int]:
    return {step for step in steps if 1 < step <= size}


def _tuned_knobs(plan: Plan) -> set[int]:
    """Return the values of `grain` and of the constants that are swept or have been changed."""
    description = description_for_plan(plan)
    start = description.starting_knobs
    return {
        value
        for name in description.knobs_in_use
        if name not in ("block", "grid_cap")
        and isinstance(value := plan.knobs[name], int)
        and (name in description.sweep or value != start[name])
    }


def _unroll_factors(plan: Plan) -> set[int]:
    return _up_to(_tuned_knobs(plan), _MAX_UNROLL)


def _divisors(plan: Plan, size_name: str) -> set[int]:
    """Return the fixed numbers by which the description's expressions divide a size."""
    description = description_for_plan(plan)
    names = description.evaluate_names(plan.knobs)
    sizes = set(size_names(description))
    texts = [*description.grid, *description.values.values(), *description.restrictions]
    texts += description.argument_expressions
    divisors = set()
    for text in texts:
        with suppress(InputError):  # A value may be a word such as `true`, or a fraction.
            if size_name in names_behind([text], description):
                divisors |= {
                    evaluate_integer(divisor, names)
                    for divisor in divisors_in(text)
                    if not names_behind([divisor], description) & sizes
                }
    return {abs(divisor) for divisor in divisors if divisor}
