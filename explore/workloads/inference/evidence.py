"""Gathering the evidence for a description, by simulating variations of one launch."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gridstride.explore.workloads.inference.comparing import Folding, Reference, simulate_reference
from gridstride.explore.workloads.inference.contents import (
    RANDOM,
    ZEROS,
    Contents,
    similar_contents,
)
from gridstride.explore.workloads.inference.first_launch import (
    UNKNOWN_FLOAT,
    find_overlapping_blocks,
)
from gridstride.explore.workloads.inference.knobs import find_block_sizes, has_grid_stride_loop
from gridstride.explore.workloads.inference.lengths import (
    Length,
    Lengths,
    fit_lengths,
    remove_overruns,
    shrink,
)
from gridstride.explore.workloads.inference.observed import ObservedLaunch
from gridstride.explore.workloads.inference.roles import appends_with_atomics, find_roles
from gridstride.explore.workloads.inference.sketch import (
    Sketch,
    separate_equal_values,
    sketch_launch,
)
from gridstride.explore.workloads.inference.trials import (
    Outcome,
    TrialRunner,
    global_accesses,
    has_new_errors,
)
from gridstride.kernels.verify.arrays import Role

# A launch whose sizes are unknown is made as large as these limits allow, to keep a GPU busy.
_MAX_ELEMENTS = 2**24
_MAX_THREAD_INSTRUCTIONS = 6000
_MAX_THREADS = 2**26
# With fewer blocks than this, a wrong block size may give the right output by chance.
_MIN_CONCLUSIVE_BLOCKS = 4
_MAX_ENLARGED_VALUE = 2**13
_POSITIVE_CONTENTS = Contents("uniform", (0.1, 0.9))
_OTHER_FLOATS = (UNKNOWN_FLOAT, 2.0, 1.0, 0.01)


@dataclass(frozen=True)
class Evidence:
    """What the trials showed about a launch.

    Attributes:
        sizes: The named values that every length and the grid are known to follow.
        accessed: The arrays that the kernel was seen to use.
        is_resized: Whether the knobs were checked at other sizes than the sketch has.
        doublings: How often the sizes may be doubled, if they were assumed.
        expected_accesses: The fewest global accesses that a launch at these sizes should make.
    """

    sketch: Sketch
    sizes: frozenset[str]
    lengths: Mapping[str, Length]
    roles: Mapping[str, Role]
    accessed: Collection[str]
    block_sizes: list[int]
    has_loop: bool = False
    foldings: Mapping[str, Folding] = field(default_factory=dict)
    is_resized: bool = False
    doublings: int = 0
    expected_accesses: float = 0
    problems: tuple[str, ...] = ()

    def at_useful_sizes(self) -> Iterator["Evidence"]:
        """Yield the evidence at the largest useful sizes first, and at its own sizes last."""
        before = self._total_length(self.sketch)
        for doublings in sorted({self.doublings, self.doublings // 2} - {0}, reverse=True):
            sketch = _doubled(self.sketch, self.sizes, doublings)
            accesses = self.expected_accesses * self._total_length(sketch) / before
            yield replace(self, sketch=sketch, is_resized=True, expected_accesses=accesses)
        yield replace(self, expected_accesses=0)

    def _total_length(self, sketch: Sketch) -> int:
        return max((length.at(sketch.values) for length in self.lengths.values()), default=1)


def gather_evidence(
    runner: TrialRunner,
    base: Outcome,
    constants: Collection[str],
    observed: ObservedLaunch,
    keeps_data: bool,
) -> Evidence:
    """Study a launch that has run, and choose the arrays' contents in `runner`.

    With `keeps_data`, the arrays that a program gave the kernel keep their exact contents.
    """
    _choose_contents(runner, base, keeps_data)
    full = sketch_launch(runner, base.trial, constants)
    small, outcome = shrink(runner, full, base)
    if base.result.is_cut_short:  # Its threads may have been stopped before their first store.
        uses = {**base.uses, **outcome.uses}
        base = replace(base, uses=uses, extents={**outcome.extents, **base.extents})
    full, small, lengths = _find_lengths(runner, full, base, small, outcome, constants)
    lengths = remove_overruns(runner, small, lengths)
    is_resized = small.values != full.values

    reference = simulate_reference(runner, outcome, lengths.at(small.values))
    if reference and _count_non_finite(reference):
        reference = _avoid_nans(reference) or reference
        scalars = {**base.trial.scalars, **_float_scalars(reference)}
        small = replace(small, base=replace(base.trial, scalars=scalars))

    block_sizes = [base.trial.block_threads]
    has_loop = False
    if reference and base.written:
        if appends_with_atomics(runner.built.ptx):
            appended = [name for name in reference.held if not reference.outcome.uses[name].is_read]
            reference.foldings = dict.fromkeys(appended, Folding("sum", 1, is_per_block=False))
        small, block_sizes = find_block_sizes(reference, small)
        has_loop = has_grid_stride_loop(reference, small, block_sizes)
    foldings = reference.foldings if reference else {}

    # If an array's length is constant, a small launch that uses part of it cannot show its role.
    unscaled = [
        name
        for name, length in lengths.by_array.items()
        if (not length.factors or (full.invented and observed.origin != "default"))
        and name not in foldings
        and base.extents.get(name) != outcome.extents.get(name)
    ]
    roles = find_roles(runner, base, reference, lengths.at(full.values), unscaled)
    _use_normal_inputs_for_extremes(runner, base, foldings)

    sketch = small.with_values(full.values)
    sizes = _adjustable_sizes(runner, sketch, lengths, has_loop, observed)
    if reference and sizes and base.trial.blocks < _MIN_CONCLUSIVE_BLOCKS:
        larger = _enlarged(sketch, sizes)
        knobs = _confirm_knobs(reference, larger, lengths, block_sizes, has_loop)
        if knobs:
            block_sizes, has_loop = knobs
        else:
            sizes = frozenset()
    variables = [name for name, array in runner.arrays.items() if array.is_variable]
    doublings = _count_doublings(sketch, sizes, lengths, base) if observed.has_assumed_sizes else 0
    return Evidence(
        sketch=sketch,
        sizes=sizes,
        lengths=lengths.by_array,
        roles=roles,
        accessed={*base.uses, *outcome.uses, *variables},
        block_sizes=block_sizes,
        has_loop=has_loop,
        foldings=foldings,
        is_resized=is_resized,
        doublings=doublings,
        expected_accesses=0.5 * global_accesses(base.result, "load", "store", "atomic"),
        problems=(
            *_verification_problems(base, reference, roles),
            *_workarounds(runner, base, lengths, observed),
        ),
    )


def _find_lengths(
    runner: TrialRunner,
    full: Sketch,
    base: Outcome,
    small: Sketch,
    outcome: Outcome,
    constants: Collection[str],
) -> tuple[Sketch, Sketch, Lengths]:
    """Return the two sketches and the lengths. Equal integers get separate names if that works."""
    if separate := separate_equal_values(runner, small, constants):
        originals = {
            separate.scalars[name]: full.values[text]
            for name, text in full.scalars.items()
            if text in full.values
        }
        separate_full = separate.with_values({**full.values, **originals})
        lengths = fit_lengths(runner, separate_full, base, separate, outcome)
        if not lengths.frozen:
            return separate_full, separate, lengths
    return full, small, fit_lengths(runner, full, base, small, outcome)


def _use_normal_inputs_for_extremes(
    runner: TrialRunner, base: Outcome, foldings: Mapping[str, Folding]
) -> None:
    """Give normally distributed inputs to a kernel that may find their maximum or minimum.

    The extremes of many uniform values are always the same, and `run` would refuse such a check.
    """
    is_reduction = all(base.extents[name] == 1 for name in base.written)
    has_extreme = any(folding.fold != "sum" for folding in foldings.values())
    if not has_extreme and not (is_reduction and runner.has_instruction(r"\S*(max|min|cas)\.")):
        return
    for name, array in runner.arrays.items():
        contents = runner.contents[name]
        if not array.is_integer and contents.kind in ("random", "uniform"):
            low, high = contents.numbers or (-1, 1)
            runner.contents[name] = Contents("normal", ((low + high) / 2, (high - low) / 16))


def _choose_contents(runner: TrialRunner, base: Outcome, keeps_data: bool) -> None:
    for name, array in runner.arrays.items():
        use = base.uses.get(name)
        is_written = bool(use and use.is_written)
        if use and not use.is_read:
            runner.contents[name] = ZEROS
        elif array.data is not None and not keeps_data and not array.has_source_values:
            runner.contents[name] = similar_contents(array, is_written)
        elif array.data is None and is_written and runner.built.has_atomics:
            runner.contents[name] = ZEROS  # It is an accumulator, a counter or a lock.
    # Sums of values of both signs cancel, and then show the rounding of atomics as a large error.
    if runner.has_instruction(r"(atom|red)\.[\w.:]*add[\w.]*\.b?f\d"):
        for name, array in runner.arrays.items():
            if not array.is_integer and runner.contents[name] == RANDOM and array.data is None:
                runner.contents[name] = Contents("uniform", (0, 1))


def _float_scalars(reference: Reference) -> dict[str, float]:
    scalars = reference.outcome.trial.scalars
    inputs = reference.runner.inputs
    return {
        item.name: scalars[item.name]
        for item in inputs
        if not item.is_array and not item.is_integer
    }


def _count_non_finite(reference: Reference) -> int:
    outputs = reference.outcome.outputs.items()
    floats = (values for name, values in outputs if not reference.runner.arrays[name].is_integer)
    return sum(int(np.count_nonzero(~np.isfinite(values))) for values in floats)


def _avoid_nans(reference: Reference) -> Reference | None:
    """Try other values for the unknown floats, until the output is finite."""
    runner = reference.runner
    trial = reference.outcome.trial
    unknown = [
        item
        for item in runner.inputs
        if not item.is_integer and item.value is None and item.data is None
    ]
    scalars = [item.name for item in unknown if not item.is_array]
    arrays = [
        item.name for item in unknown if item.is_array and runner.contents[item.name].is_random
    ]
    original = dict(runner.contents)
    # Ascending values suit pairs such as a minimum and a maximum, whose difference is a divisor.
    choices = [dict.fromkeys(scalars, value) for value in _OTHER_FLOATS]
    choices.append({name: (number + 1) / (len(scalars) + 1) for number, name in enumerate(scalars)})
    for contents in ({}, dict.fromkeys(arrays, _POSITIVE_CONTENTS)) if arrays else ({},):
        runner.contents = original | contents
        for floats in choices if scalars else choices[:1]:
            outcome = runner.run(
                replace(trial, scalars={**trial.scalars, **floats}), reference.held
            )
            if (
                outcome
                and outcome.written
                and not _count_non_finite(other := replace(reference, outcome=outcome))
            ):
                return other
    runner.contents = original
    return None


def _adjustable_sizes(
    runner: TrialRunner, sketch: Sketch, lengths: Lengths, has_loop: bool, observed: ObservedLaunch
) -> frozenset[str]:
    """Return the named values that a user can change without making the description wrong."""
    factors = {name for length in lengths.by_array.values() for name in length.factors}
    sizes = (factors | sketch.grid_values) - lengths.frozen
    for name, length in lengths.by_array.items():
        if runner.contents[name].kind == "file":
            sizes -= set(length.factors)
    if sketch.invented and observed.origin != "default":
        # The launch has a constant grid, which covers other sizes only if the kernel loops.
        return frozenset(sizes - sketch.invented if has_loop else ())
    return frozenset(sizes)


def _doubled(sketch: Sketch, sizes: Collection[str], times: int) -> Sketch:
    return sketch.with_values({name: sketch.values[name] << times for name in sizes})


def _enlarged(sketch: Sketch, sizes: Collection[str]) -> Sketch:
    """Double the sizes of a tiny launch until it has several blocks, if its grid follows them."""
    while (
        sketch.grid_values.intersection(sizes)
        and sketch.trial().blocks < _MIN_CONCLUSIVE_BLOCKS
        and max(sketch.values[name] for name in sizes) < _MAX_ENLARGED_VALUE
    ):
        sketch = _doubled(sketch, sketch.grid_values.intersection(sizes), 1)
    return sketch


def _confirm_knobs(
    reference: Reference, larger: Sketch, lengths: Lengths, block_sizes: list[int], has_loop: bool
) -> tuple[list[int], bool] | None:
    """Check the knobs again at larger sizes. Return None if the kernel cannot take those sizes."""
    runner = reference.runner
    arrays = runner.arrays
    larger_lengths = lengths.at(larger.values)
    runner.arrays = {
        name: replace(item, length=larger_lengths[name]) for name, item in arrays.items()
    }
    try:
        outcome = runner.run(larger.trial())
        if not outcome or has_new_errors(outcome.result, reference.outcome.result):
            return None
        other = simulate_reference(runner, outcome, larger_lengths)
        if not other:
            return None
        other.foldings = reference.foldings
        threads = larger.base.block_threads
        sizes = [
            size for size in block_sizes if size == threads or other.agrees_with(larger.trial(size))
        ]
        return sizes, has_loop and has_grid_stride_loop(other, larger, sizes)
    finally:
        runner.arrays = arrays


def _count_doublings(
    sketch: Sketch, sizes: Collection[str], lengths: Lengths, base: Outcome
) -> int:
    """Return how often the sizes can be doubled before the launch gets too large or too slow."""
    growth = math.prod(lengths.work_ratios.get(name, 1) for name in sizes)
    for times in range(_MAX_ELEMENTS.bit_length() if sizes and base.written else 0):
        larger = _doubled(sketch, sizes, times + 1)
        threads = larger.trial().blocks * base.trial.block_threads
        elements = max(length.at(larger.values) for length in lengths.by_array.values())
        instructions = base.instructions * growth ** (times + 1) / threads
        if (
            elements > 1.1 * _MAX_ELEMENTS
            or threads > _MAX_THREADS
            or instructions > _MAX_THREAD_INSTRUCTIONS
        ):
            return times
    return 0


def _workarounds(
    runner: TrialRunner, base: Outcome, lengths: Lengths, observed: ObservedLaunch
) -> Iterator[str]:
    """Yield the unusual choices that were made to avoid an error, each of which may hide a bug."""
    yield from base.trial.workarounds
    if runner.contents_remark:
        yield runner.contents_remark
    for name, length in lengths.by_array.items():
        if length.plain:
            yield (
                f"gridstride set the length of `{name}` to {length.text}, because the kernel "
                f"accesses more than the expected {length.plain.text} elements. If your real "
                "array has no halo or padding, those extra accesses are out of bounds."
            )
    if observed.origin == "default" and (warning := find_overlapping_blocks(runner, base)):
        yield warning


def _verification_problems(
    base: Outcome, reference: Reference | None, roles: Mapping[str, Role]
) -> Iterator[str]:
    """Yield the reasons why `run` would refuse to check this launch."""
    if not base.written and base.result.is_cut_short:
        yield (
            "The launch takes too long to simulate, so gridstride could not tell which arrays the "
            "kernel writes. Check each array's role (input or output)."
        )
    elif not base.written and not base.result.stdout:
        yield (
            "The kernel did not write to any array in the simulation. Check the grid size and the "
            "values of the scalar arguments."
        )
    if not reference or not base.written:
        return
    outcome = reference.outcome
    outputs = {name: values[: outcome.extents[name]] for name, values in outcome.outputs.items()}
    for name, values in outputs.items():
        if not reference.runner.arrays[name].is_integer and not np.isfinite(values).any():
            yield (
                f"In the simulation, the output `{name}` ended up with only NaNs or infinities. "
                "Check the scalar arguments and the arrays' initial values."
            )
    is_constant = all(
        len(values) > 1 and (values == values[0]).all() and len(values) == reference.lengths[name]
        for name, values in outputs.items()
    )
    if is_constant and "in" in roles.values():
        yield (
            "In the simulation, every output element got the same value. Checking such an output "
            "would not reveal an indexing bug. Choose initial values for the inputs that make the "
            "output elements differ."
        )
