"""Changing a workload's size, skew or alignment, so that a sweep can vary them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.call import Shape
from gridstride.kernels.planning.work import IntArray
from gridstride.kernels.workload import Workload


def element_counts(workload: Workload) -> IntArray:
    """Return the number of elements in each of a workload's shapes."""
    return np.fromiter(map(math.prod, workload.shapes), np.int64, len(workload.shapes))


def total_size(workload: Workload) -> int:
    return int(element_counts(workload).sum())


def reshape_workload(workload: Workload, values: Mapping[str, object]) -> Workload:
    """Return the workload with the "size", "skew" and "alignment" in `values` applied.

    A size sets the total number of elements, and keeps the proportions between the tensors. A skew
    makes the first nonempty tensor that many times as large as each of the others, and keeps the
    total. Neither changes the number of tensors.
    """
    sizes = element_counts(workload).astype(float)
    requested_size = values.get("size")
    skew = values.get("skew")
    if not sizes.any() and (requested_size or "skew" in values):
        raise InputError(
            "The tensors cannot be resized, because they are all empty. Give at least one tensor a "
            "shape with one or more elements."
        )
    total = requested_size if isinstance(requested_size, int) else sizes.sum()
    if isinstance(skew, int):
        nonempty = sizes.nonzero()[0]
        sizes[nonempty] = 1
        sizes[nonempty[0]] = skew
    if requested_size or skew:
        # Rounding the running total keeps the sum exact.
        ends = np.round(np.cumsum(sizes) * total / sizes.sum())
        minimum_sizes = np.where(sizes > 0, 1, 0)
        sizes = np.maximum(np.diff(ends, prepend=0), minimum_sizes)
        # With `cat`, all the shapes belong to one call, which is repeated here for each of them.
        calls = workload.calls * (len(sizes) // len(workload.calls))
        workload = workload.with_shapes(
            _resized(shape, size, call.resizable_axes)
            for shape, size, call in zip(workload.shapes, sizes.tolist(), calls, strict=True)
        )
    alignment = values.get("alignment")
    return replace(workload, alignment=alignment) if isinstance(alignment, int) else workload


def _resized(shape: Shape, size: float, axes: Sequence[int]) -> Shape:
    """Scale a shape to about `size` elements by changing the lengths of `axes`.

    The axes are tried in order, and a later one changes only when the earlier ones are down to 1.
    """
    if not size:
        return shape
    lengths = list(shape)
    for axis in axes:
        exact = lengths[axis] * size / math.prod(lengths)
        lengths[axis] = max(round(exact), 1)
        if exact >= 0.5:
            break
    return tuple(lengths)
