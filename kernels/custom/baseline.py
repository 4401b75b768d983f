"""The launch that gives a user's kernel its references, and whether they prove anything."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gridstride.kernels.custom.arrays import initial_bytes, recipe_of
from gridstride.kernels.custom.description import Description
from gridstride.kernels.custom.source import version_in
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.checking import changes, share_words, verify, with_due_changes
from gridstride.kernels.runtime.device import Array, Device, Mismatch
from gridstride.kernels.runtime.tensors import RANDOM_VALUES, repeated
from gridstride.kernels.runtime.tolerance import tolerant, usual_rtol

if TYPE_CHECKING:
    from gridstride.kernels.custom.tensors import CustomTensors

BASELINE = "The baseline (the starting knobs, with no cap)"
_ANY_FINITE = 1e308
_REPEATS = 2
_ATOMICS_MARGIN, _MOST_WIDENED = 4, 10  # times what they were seen to vary by; times the tolerance
_FEWEST_DRAWN = 17  # whole numbers: fewer may well come out the same again
_DRAWN_WHOLE = ("permutation", "offsets")  # which would not be so if they repeated
_NOTHING = "so a check would prove nothing, and nothing is ranked."


def take_baseline(tensors: "CustomTensors", plan: Plan) -> None:
    """Gives each of their outputs its reference and its tolerance."""
    description, device = version_in(plan), tensors.device
    taken = {each.name for each in description.arrays if each.is_compared and not each.expected}
    try:
        if plan.violations:
            raise InputError(plan.refusal)
        bound = tensors.bind(plan)
    except InputError as error:
        raise InputError(f"{BASELINE} cannot launch. {error}") from None
    verify(device, bound)
    made = {each.name: each for each in bound.arrays if each.name in taken}
    for each in made.values():
        device.bind_copy(each.values, each.reference)()
    tensors.arrays = [_tolerant(each, tensors, description) for each in tensors.arrays]
    outputs = [each for each in tensors.arrays if each.is_compared]
    if taken:
        _refuse_idle(device, outputs, taken)
        _repeat(tensors, plan, taken)
    if len(taken) == len(outputs):  # a file of the user's own is proof enough
        _refuse_unproven(tensors, plan, outputs)
    tensors.arrays = [with_due_changes(device, x) if x.elements > 1 else x for x in tensors.arrays]


def _tolerant(array: Array, tensors: "CustomTensors", description: Description) -> Array:
    if not array.is_compared or not array.dtype.c_float:
        return array
    (about,) = (each for each in description.arrays if each.name == array.name)
    inputs = [each for each in tensors.arrays if each.role == "in"]
    terms = max([array.elements, *(each.elements for each in inputs)]) / array.elements
    # A double total of floats is only as exact as the floats that were added up on the way.
    dtypes = [about.type, *(x.dtype for x in inputs if about.type.size == 8 and x.dtype.size == 4)]
    rtol = (
        max(usual_rtol(each, terms) for each in dtypes)
        if description.rtol is None
        else description.rtol
    )
    made = tolerant(array, rtol, description.atol)
    return (
        made
        if description.atol is not None
        else replace(made, atol=max(made.atol, rtol * np.nan_to_num(tensors.size_of_fold(array))))
    )


def _refuse_idle(device: Device, outputs: list[Array], taken: set[str]) -> None:
    if all(
        x.name in taken and x.role == "both" and not changes(device, x, x.reference)
        for x in outputs
    ):
        raise InputError(
            "The baseline changed none of its arrays, so there is nothing to check against. "
            "Check the scalars' values, the grid, and which arrays are out or both."
        )
    for each in (each for each in outputs if each.name in taken and each.dtype.c_float):
        if changes(device, each, each.reference, _ANY_FINITE) == each.elements:
            raise InputError(
                f"The baseline leaves only infinities or NaNs in {each.name}, which a wrong "
                "launch could match. See that it writes all of it, and give it other initial "
                "values, such as uniform(0, 1), or a wider dtype."
            )


def _repeat(tensors: "CustomTensors", plan: Plan, taken: set[str]) -> None:
    """More launches, into poison, must repeat the first, but for the order of any atomic sums."""
    has_atomics, description = tensors.built(plan).has_atomics, version_in(plan)
    may_widen = has_atomics and description.atol is description.rtol is None
    for _ in range(_REPEATS):
        for array, mismatch in verify(tensors.device, tensors.bind(plan)).mismatches:
            wider = _ATOMICS_MARGIN * mismatch.largest_error
            if (
                may_widen
                and not mismatch.unwritten
                and array.atol < wider < _MOST_WIDENED * _ATOMICS_MARGIN * array.atol
            ):
                tensors.arrays = [
                    replace(each, atol=wider) if each.name == array.name else each
                    for each in tensors.arrays
                ]
            elif mismatch.wrong and array.name in taken:
                raise InputError(_unrepeatable(array, mismatch, has_atomics))


def _unrepeatable(array: Array, mismatch: Mismatch, has_atomics: bool) -> str:
    share, is_out = share_words(array, mismatch.wrong), array.role == "out"
    if mismatch.unwritten == mismatch.wrong and is_out:
        return (
            f"The baseline never writes {share}, from index {mismatch.first_wrong:,}. Check the "
            "grid and the length, or make it both if the kernel adds to it or leaves part of it."
        )
    by = f", by up to {mismatch.largest_error:.2g}" if mismatch.largest_error else ""
    fixes = ["If the kernel reads or adds to it, make it both."] if is_out else []
    fixes.append(
        "It has atomics: if only their order varies, raise rtol, or give the array a `fold`."
        if has_atomics
        else f"{'Else look' if is_out else 'Look'} for a race, such as a missing barrier."
    )
    return f"Two launches of the baseline differ in {share}{by}. {' '.join(fixes)}"


def _refuse_unproven(tensors: "CustomTensors", plan: Plan, outputs: list[Array]) -> None:
    """Each input that is drawn is drawn anew, and some output must then change."""
    description, device, usual = version_in(plan), tensors.device, tensors.arrays
    inputs = [each for each in description.arrays if each.role == "in"]
    if inputs and all(_is_constant(device, each) for each in outputs):
        raise InputError(
            f"The baseline leaves one value all through {outputs[0].name}, {_NOTHING} Give its "
            "inputs and scalars values that tell its elements apart."
        )
    for about in inputs:
        (array,), recipe = (x for x in usual if x.name == about.name), recipe_of(about, description)
        if (
            not recipe
            or recipe[0] == "index"
            or (not about.type.c_float and array.elements < _FEWEST_DRAWN)
        ):
            continue
        count = array.elements if recipe[0] in _DRAWN_WHOLE else min(array.elements, RANDOM_VALUES)
        drawn = device.adopt(initial_bytes(about, count, description, draw=1))
        other = repeated(device, drawn, len(array.values))
        device.bind_copy(other, array.values)()
        redrawn = replace(array, initial=other, reference=other)
        tensors.arrays = [redrawn if x is array else replace(x, atol=0, rtol=0) for x in usual]
        matters = verify(device, tensors.bind(plan)).is_wrong
        tensors.arrays = usual
        device.bind_copy(array.initial, array.values)()
        if not matters:
            raise InputError(
                f"The output is the same for other values of {about.name}, {_NOTHING} Give it "
                "values that matter, such as `normal` or a wider range, or the role scratch if "
                "it is not used."
            )


def _is_constant(device: Device, array: Array) -> bool:
    size, due = array.dtype.size, array.reference
    shifted = replace(array, values=due[size:], reference=due[:-size], guards=(), atol=0, rtol=0)
    return array.elements > 1 and not device.inspect(shifted).wrong
