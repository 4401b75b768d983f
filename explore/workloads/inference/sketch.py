"""A launch whose sizes are expressions of named values, and finding one for a concrete launch."""

import keyword
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations, combinations_with_replacement

from gridstride.explore.workloads.inference.trials import Outcome, Trial, TrialRunner
from gridstride.kernels.planning.specs import Dim3
from gridstride.kernels.targets.source.description import BLOCKS, RESERVED_NAMES, SMS
from gridstride.kernels.targets.source.expressions import evaluate_integer, referenced_names
from gridstride.kernels.units import ceil_div

_MAX_VALUES = 8
_MAX_FACTORS = 4
_MAX_SIZE = 2**40


@dataclass(frozen=True)
class GridAxis:
    """An axis of the grid, with a block for every `step` of the product of some named values.

    With `has_spare_block` the axis is `extent / step + 1`, and otherwise it is rounded up.
    """

    factors: tuple[str, ...] = ()
    step: str = "1"
    has_spare_block: bool = False

    @property
    def text(self) -> str:
        extent = " * ".join(self.factors) or "1"
        step = self.step if re.fullmatch(r"\w+", self.step) else f"({self.step})"
        if self.has_spare_block:
            return f"{extent} / {step} + 1"
        return extent if step == "1" else f"ceil({extent} / {step})"


@dataclass(frozen=True)
class Sketch:
    """A symbolic launch, whose sizes are expressions of named values and of the knobs.

    At their starting values, it is the concrete launch `base`.

    Attributes:
        scalars: The expression of each integer that depends on a value or on the block size.
        invented: The values that stand for a grid axis which matches none of the scalars.
        kernel: The kernel's name, if one of its template arguments is the `block` knob.
    """

    base: Trial
    values: Mapping[str, int]
    scalars: Mapping[str, str]
    axes: tuple[GridAxis, ...]
    block: tuple[str, ...]
    shared: str
    invented: frozenset[str] = field(default_factory=frozenset)
    kernel: str = ""

    @property
    def grid_values(self) -> set[str]:
        return {name for axis in self.axes for name in axis.factors}

    def trial(self, threads: int | None = None) -> Trial:
        """Return the concrete launch, with the `block` knob set to `threads`."""
        threads = threads or self.base.block_threads
        names = {**self.values, "block": threads, "grain": 1}
        grid_x, grid_y, grid_z = (evaluate_integer(axis.text, names) for axis in self.axes)
        block_x, block_y, block_z = (evaluate_integer(text, names) for text in self.block)
        scalars = {name: evaluate_integer(text, names) for name, text in self.scalars.items()}
        return Trial(
            (grid_x, grid_y, grid_z),
            (block_x, block_y, block_z),
            evaluate_integer(self.shared, names),
            {**self.base.scalars, **scalars},
            re.sub(r"(?<=[<, ])block\b", str(threads), self.kernel),
        )

    def with_values(self, values: Mapping[str, int]) -> "Sketch":
        return replace(self, values={**self.values, **values})


def sketch_launch(runner: TrialRunner, trial: Trial, constants: Collection[str]) -> Sketch:
    """Name a launch's integers, and express its grid by them. Equal integers share one name."""
    integers = [
        item.name
        for item in runner.inputs
        if item.is_integer and not item.is_array and 1 < trial.scalars[item.name] < _MAX_SIZE
    ]
    values: dict[str, int] = {}
    scalars = {}
    for name in sorted(integers, key=lambda name: trial.scalars[name]):
        number = int(trial.scalars[name])
        products = (
            names for count in range(1, _MAX_FACTORS + 1) for names in combinations(values, count)
        )
        factors = next((names for names in products if _product(names, values) == number), None)
        if not factors and len(values) < _MAX_VALUES:
            factors = (value_name(name, [*values, *constants]),)
            values[factors[0]] = number
        if factors:
            scalars[name] = " * ".join(factors)

    @cache
    def halve_value(value: str) -> Outcome | None:
        halved = {**values, value: values[value] // 2}
        changed = {name: evaluate_integer(text, halved) for name, text in scalars.items()}
        return runner.run(replace(trial, scalars={**trial.scalars, **changed}))

    axes = []
    invented: dict[str, int] = {}
    for axis, letter in enumerate("xyz"):
        if trial.grid[axis] == 1 and not runner.reads(f"ctaid.{letter}"):
            axes.append(GridAxis())
        elif candidates := _matching_axes(trial, axis, values):
            axes.append(_choose_axis(candidates, axis, halve_value))
        else:
            name = value_name("n" if axis == 0 else f"n_{letter}", [*values, *constants])
            invented[name] = trial.grid[axis] * trial.block[axis]
            axes.append(GridAxis((name,), str(trial.block[axis])))
    block = tuple(map(str, trial.block))
    return Sketch(
        trial,
        values | invented,
        scalars,
        tuple(axes),
        block,
        str(trial.shared),
        frozenset(invented),
    )


def value_name(input_name: str, taken: Collection[str]) -> str:
    """Turn an input's name into one that a description's `values` may have."""
    name = re.sub(r"\W+", "_", input_name).strip("_")[:50] or "n"
    while name in (*taken, *RESERVED_NAMES, BLOCKS, SMS) or keyword.iskeyword(name):
        name += "_"
    return name


def _product(names: Collection[str], values: Mapping[str, int]) -> int:
    return math.prod(values[name] for name in names)


def _matching_axes(trial: Trial, axis: int, values: Mapping[str, int]) -> list[GridAxis]:
    """Return the expressions that give this axis of the grid, the most usual kind first."""
    side = trial.block[axis]
    blocks = trial.grid[axis]
    usual_steps = [side, 1]
    other_steps = [side * 2**power for power in range(1, 6)] + [2**power for power in range(1, 9)]
    matches = []
    for steps, most_factors in ((usual_steps, _MAX_FACTORS), (other_steps, 2)):
        for count in range(1, most_factors + 1):
            # Several products may round up to the same grid, and the largest is the likeliest.
            products = list(combinations_with_replacement(values, count))
            products.sort(key=lambda names: (-len(set(names)), -_product(names, values)))
            for step in steps:
                for names in products:
                    extent = _product(names, values)
                    if ceil_div(extent, step) == blocks:
                        matches.append(GridAxis(names, str(step)))
                    elif step == side > 1 and extent // step + 1 == blocks:
                        matches.append(GridAxis(names, str(step), has_spare_block=True))
    return matches


def _choose_axis(
    candidates: list[GridAxis], axis: int, halve_value: Callable[[str], Outcome | None]
) -> GridAxis:
    """Choose the expression that predicts how many blocks have work after a value is halved."""
    if len({candidate.factors for candidate in candidates}) == 1:
        return candidates[0]
    factors = []
    for value in dict.fromkeys(name for candidate in candidates for name in candidate.factors):
        outcome = halve_value(value)
        blocks = outcome.result.blocks if outcome else []
        busy = [block.index[axis] + 1 for block in blocks if not block.is_idle]
        if outcome and busy:
            factors += [value] * round(math.log2(outcome.trial.grid[axis] / max(busy)))
    confirmed = (item for item in candidates if sorted(item.factors) == sorted(factors))
    return next(confirmed, candidates[0])


def separate_equal_values(
    runner: TrialRunner, sketch: Sketch, constants: Collection[str]
) -> Sketch | None:
    """Give each of several equal integers a value of its own, as `rows` and `columns` should have.

    An axis of the grid goes with the integer whose halving leaves its last blocks idle. Return None
    if there are no equal integers, or if the evidence does not settle every axis.
    """
    values = dict(sketch.values)
    scalars = dict(sketch.scalars)
    groups: dict[str, list[str]] = {name: [] for name in values}
    for name, text in sketch.scalars.items():
        if text in groups:
            scalars[name] = value_name(name, [*values, *constants]) if groups[text] else text
            values[scalars[name]] = values[text]
            groups[text].append(name)
    shared = {value for value, names in groups.items() if len(names) > 1}
    products = [text for text in sketch.scalars.values() if text not in groups]
    if not shared or any(referenced_names(text) & shared for text in products):
        return None

    trial = sketch.trial()
    halved = {
        name: runner.run(replace(trial, scalars={**trial.scalars, name: values[value] // 2}))
        for value in shared & sketch.grid_values
        for name in groups[value]
    }
    axes = []
    for index, axis in enumerate(sketch.axes):
        factors = [value for value in axis.factors if value not in shared]
        for value in sorted(shared.intersection(axis.factors)):
            names = groups[value]
            if len(names) != axis.factors.count(value):
                names = [
                    name
                    for name in names
                    if (outcome := halved[name]) and outcome.is_idle_at_end(index)
                ]
            if len(names) != axis.factors.count(value):
                return None
            factors += [scalars[name] for name in names]
        axes.append(replace(axis, factors=tuple(factors)))
    return replace(sketch, values=values, scalars=scalars, axes=tuple(axes))


def without_trailing_ones(sizes: Collection[str] | Dim3) -> list[str]:
    texts = list(map(str, sizes))
    while len(texts) > 1 and texts[-1] == "1":
        texts.pop()
    return texts
