"""Finding each array's length as a product of named values, by simulating at other sizes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from gridstride.explore.workloads.inference.inputs import KernelInput
from gridstride.explore.workloads.inference.sketch import Sketch
from gridstride.explore.workloads.inference.trials import Outcome, TrialRunner, has_new_errors
from gridstride.kernels.units import round_up

_SMALL_THREADS = 16_384
_SMALL_INSTRUCTIONS = 4_000_000
_MIN_AXIS_BLOCKS = 4
_MIN_SHRUNK_VALUE = 8
_MAX_BLOCK_THREADS = 1024
_MAX_EXTRA_ELEMENTS = 1024
# If each block uses only its first element, four blocks reach three times as far as two, or 2^1.58.
_MAX_LINEAR_POWER = 1.6

Sample = tuple[Mapping[str, int], int]  # These are the named values, and an array's extent at them.


@dataclass(frozen=True)
class Length:
    """A length of `coefficient` times a product of named values, rounded up, plus `extra`.

    `plain` is the usual length, if this one was made longer to hold every access.
    """

    coefficient: Fraction
    factors: tuple[str, ...] = ()
    extra: int = 0
    plain: "Length | None" = None

    def at(self, values: Mapping[str, int]) -> int:
        product = math.prod(values[name] for name in self.factors)
        return math.ceil(self.coefficient * product) + self.extra

    @property
    def text(self) -> str:
        numerator, denominator = self.coefficient.as_integer_ratio()
        terms = self.factors if numerator == 1 else (str(numerator), *self.factors)
        text = " * ".join(terms) or "1"
        if denominator != 1:
            text = f"ceil({text} / {denominator})"
        return f"{text} {'+' if self.extra > 0 else '-'} {abs(self.extra)}" if self.extra else text


@dataclass(frozen=True)
class Lengths:
    """The arrays' lengths, and how the launch's work grows with each named value.

    `frozen` has the values that must stay as they are, because some length could not follow them.
    """

    by_array: Mapping[str, Length]
    frozen: frozenset[str]
    work_ratios: Mapping[str, float]

    def at(self, values: Mapping[str, int]) -> dict[str, int]:
        return {name: length.at(values) for name, length in self.by_array.items()}


def halve(value: int) -> int:
    """Return about half of a size. It stays a multiple of the same power of two if it can."""
    largest_unit = min(2 ** (value // 2).bit_length() // 2, _MAX_BLOCK_THREADS)
    unit = math.gcd(value, largest_unit)
    return max(value // 2 // unit * unit, 1)


def shrink(runner: TrialRunner, sketch: Sketch, base: Outcome) -> tuple[Sketch, Outcome]:
    """Return the launch at sizes that are small enough to simulate in full many times over."""
    best = sketch, base
    fixed: set[str] = set()
    # If even a sample ran out of time, the threads have long loops, which must get much shorter.
    largest_value = _MAX_BLOCK_THREADS if base.result.is_cut_short else _SMALL_THREADS
    while best[1].instructions > _SMALL_INSTRUCTIONS or _threads(best[0]) > _SMALL_THREADS:
        name = _value_to_halve(sketch, fixed)
        if name:
            sketch = sketch.with_values({name: halve(sketch.values[name])})
        if name and (_threads(sketch) > _SMALL_THREADS or sketch.values[name] > largest_value):
            continue
        if sketch is best[0]:
            break
        outcome = runner.run(sketch.trial())
        # With a constant size in the source, a smaller grid only makes each thread loop for longer.
        is_cheaper = outcome and outcome.instructions < 0.9 * best[1].instructions
        if (
            outcome
            and is_cheaper
            and outcome.written
            and not has_new_errors(outcome.result, base.result)
        ):
            best = sketch, outcome
        else:
            fixed |= {
                name for name, value in sketch.values.items() if value != best[0].values[name]
            }
            sketch = best[0]
    return best


def _threads(sketch: Sketch) -> int:
    return sketch.trial().blocks * sketch.base.block_threads


def _value_to_halve(sketch: Sketch, fixed: set[str]) -> str | None:
    """Choose the largest value that can shrink and still leave a few blocks along each axis."""
    grid = sketch.trial().grid
    candidates = []
    for name, value in sketch.values.items():
        smaller = sketch.with_values({name: halve(value)}).trial().grid
        keeps_blocks = all(
            new >= min(old, _MIN_AXIS_BLOCKS) for new, old in zip(smaller, grid, strict=True)
        )
        # A kernel may give each thread one element of a row, so a row stays as long as a block.
        smallest = _MIN_SHRUNK_VALUE if name in sketch.grid_values else sketch.base.block_threads
        if name not in fixed and keeps_blocks and halve(value) >= smallest:
            candidates.append(
                (name in sketch.grid_values or value > _MAX_BLOCK_THREADS, value, name)
            )
    return max(candidates)[2] if candidates else None


def fit_lengths(
    runner: TrialRunner, full: Sketch, base: Outcome, small: Sketch, outcome: Outcome
) -> Lengths:
    """Halve each named value of the small launch in turn, and see how far each array is used."""
    halved: dict[str, tuple[Sketch, Outcome]] = {}
    frozen = set()
    for name, value in small.values.items():
        other = small.with_values({name: halve(value)})
        result = runner.run(other.trial()) if value > 1 else None
        if result and result.written and not has_new_errors(result.result, outcome.result):
            halved[name] = other, result
        else:
            frozen.add(name)

    lengths = {}
    for name, array in runner.arrays.items():
        extent = outcome.extents.get(name, 0)
        samples = [(full.values, base.extents.get(name, 0)), (small.values, extent)]
        # The full launch may have been stopped early, or its sample of blocks may have missed
        # every access to this array.
        if not array.length and (base.result.is_cut_short or not base.extents.get(name)):
            samples[0] = samples[1]
        factors: list[str] = []
        for size_name, (other, result) in halved.items():
            other_extent = result.extents.get(name, 0)
            samples.append((other.values, other_extent))
            if extent and other_extent:
                ratio = small.values[size_name] / other.values[size_name]
                power = math.log(extent / other_extent, ratio)
                factors += [size_name] * (1 if 1 < power < _MAX_LINEAR_POWER else round(power))
        length = None if array.is_variable else _fit_length(array, tuple(factors), samples)
        if not length:
            frozen.update(factors)
            if max(extent for _, extent in samples[1:]) < samples[0][1] and not factors:
                frozen.update(
                    name for name in full.values if full.values[name] != small.values[name]
                )
            length = Length(Fraction(array.length or _unmeasured_length(array, samples, base)))
        lengths[name] = length
    ratios = {
        name: outcome.instructions / max(result.instructions, 1)
        for name, (_, result) in halved.items()
    }
    return Lengths(lengths, frozenset(frozen), ratios)


def remove_overruns(runner: TrialRunner, sketch: Sketch, lengths: Lengths) -> Lengths:
    """Give an array its plain length if only threads beyond the size reach past that length.

    Such threads lack a correct bounds check. A halo is needed even if the grid fits exactly.
    """
    if not any(length.plain for length in lengths.by_array.values()):
        return lengths
    values = dict(sketch.values)
    for axis in sketch.axes:
        for name in axis.factors[:1]:
            values[name] = round_up(values[name], int(axis.step))
    axes = tuple(replace(axis, has_spare_block=False) for axis in sketch.axes)
    exact = runner.run(replace(sketch, values=values, axes=axes).trial())
    by_array = dict(lengths.by_array)
    for name, length in lengths.by_array.items():
        if exact and length.plain and 0 < exact.extents.get(name, 0) <= length.plain.at(values):
            by_array[name] = length.plain
    return replace(lengths, by_array=by_array)


def _unmeasured_length(array: KernelInput, samples: list[Sample], base: Outcome) -> int:
    """Return a constant length. After a sampled run it allows for the blocks that were skipped."""
    extent = max(array.lanes, *(extent for _, extent in samples))
    power_of_two = 2 ** (extent - 1).bit_length()
    is_read = array.name in base.uses and base.uses[array.name].is_read
    return power_of_two if base.result.sampled and is_read and array.lanes == 1 else extent


def _fit_length(
    array: KernelInput, factors: tuple[str, ...], samples: list[Sample]
) -> Length | None:
    """Return the simplest length with these factors that covers each sample, if there is one."""
    if not factors:
        return None
    values, extent = samples[0]
    product = math.prod(values[name] for name in factors)
    ratio = (array.length or extent) / product
    coefficient = Fraction(round(ratio)) if ratio > 0.7 else Fraction(1, round(1 / ratio))
    plain = Length(coefficient, factors)
    if array.length:
        extra = array.length - plain.at(values)
    else:
        extra = max(0, *(extent - plain.at(values) for values, extent in samples))
    # A fraction may follow the data, as the length of a filter's output does, so it is no bound.
    usual = plain if coefficient >= 1 and not array.length else None
    candidates = []
    if abs(extra) <= min(_MAX_EXTRA_ELEMENTS, max(product // 16, 1)):
        candidates.append(Length(coefficient, factors, extra, usual if extra else None))
    if not array.length:  # An array with a border, such as (n + 2)^2, gets room to spare.
        candidates.append(Length(Fraction(math.ceil(ratio * 1.25)), factors, plain=usual))
    for length in candidates:
        if all(length.at(values) >= extent for values, extent in samples):
            return length
    return None
