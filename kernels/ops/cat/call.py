"""A call of `cat`, which joins tensors along one dim.

The kernels see each input as a matrix of rows × width, where the rows cover the axes before `dim`
and the width covers the rest. The output holds these matrices side by side.
"""

import math
from collections.abc import Sequence
from itertools import chain
from types import ModuleType

import numpy as np
from pydantic import Field

from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import RandomCall, log_uniform
from gridstride.kernels.planning.call import OpCall, OpSettings, Shape, Tensor, axis_of
from gridstride.kernels.planning.work import IntArray
from gridstride.kernels.units import ceil_div

_OTHER_AXIS_LENGTH = 4  # In a sampled shape, every axis except `dim` has this length.


class CatSettings(OpSettings):
    dim: int = Field(
        default=0,
        ge=-8,
        le=7,
        description="The axis to join along. A negative value counts from the last axis.",
    )


class CatCall(OpCall[CatSettings]):
    """The geometry of one `cat` call.

    `widths` and `starts` give each input's width and its first column in the output. `nonempty`
    holds the indices of the inputs whose width is not zero.
    """

    def compute_geometry(self) -> None:
        """Validate the shapes, and compute the output's shape and each input's place in it."""
        # As in PyTorch, an input of shape [0] can be joined with inputs of any shape.
        first = next((shape for shape in self.shapes if shape != (0,)), (0,))
        self.axis = axis_of(self.settings.dim, first)
        before = first[: self.axis]
        after = first[self.axis + 1 :]
        if len(first) > 1 and (0,) in self.shapes:
            empty = (*before, 0, *after)
            self.shapes = [empty if shape == (0,) else shape for shape in self.shapes]
        lengths = self._joined_lengths(first)
        self.output_shape = (*before, int(lengths.sum()), *after)
        self.rows = math.prod(before)
        self.widths = lengths * math.prod(after)
        self.starts = np.concatenate([[0], np.cumsum(self.widths)])
        self.out_width = int(self.starts[-1])
        self.nonempty = np.flatnonzero(self.widths)
        self.input_sizes = self.widths * self.rows

    def _joined_lengths(self, first: Shape) -> IntArray:
        """Return each input's length along the joined axis.

        Raises InputError if an input differs from `first` on any other axis.
        """
        mismatched = np.fromiter(map(len, self.shapes), int) != len(first)
        if not mismatched.any():
            sizes = np.fromiter(chain.from_iterable(self.shapes), np.int64).reshape(-1, len(first))
            mismatched = np.delete(sizes != first, self.axis, axis=1).any(axis=1)
        if mismatched.any():
            position = int(mismatched.argmax())
            raise InputError(
                f"Input {position + 1:,} has the shape {list(self.shapes[position])}, but input 1 "
                f"has the shape {list(first)}. The inputs of `cat` may differ in size only along "
                f"the joined axis (dim {self.axis}). Change the shapes, or join along another dim."
            )
        return sizes[:, self.axis]

    @property
    def resizable_axes(self) -> Sequence[int]:
        """The joined axis, which is the only one along which one input can be resized alone."""
        return [self.axis]

    @property
    def cap_bypass_reason(self) -> str:
        """The reason why PyTorch's grid cap does not apply to this call, or "" if it applies."""
        if len(self.shapes) == 1:
            return (
                "When `cat` has only one input, PyTorch makes a plain copy instead of launching "
                "its `cat` kernel."
            )
        if len(self.output_shape) > 4:
            return "With more than four dimensions, PyTorch copies each tensor separately."
        if self.elements >= 2**31 - 1:
            return (
                "When the tensors are too large for 32-bit indices, PyTorch copies each tensor "
                "separately."
            )
        if self.dtype.size == 1 and (self.widths % 16).any():
            return (
                "PyTorch ignores the grid cap for these tensors and launches 2 blocks per SM. The "
                "reason is that the elements are 1 byte each, and one input is copied in "
                "contiguous pieces whose size is not a multiple of 16 bytes."
            )
        if self.alignment < 16:
            return (
                "For inputs that do not start on a 16-byte boundary, PyTorch launches "
                "2 blocks per SM regardless of the cap."
            )
        return ""

    def reference(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(inputs, self.axis)

    def reference_code(self) -> str:
        return f"expected = np.concatenate(inputs, axis={self.axis})"

    def run_with_arrays(self, xp: ModuleType, inputs: Sequence[Tensor], out: Tensor) -> Tensor:
        return xp.concatenate(inputs, self.axis, out=out)

    def run_with_torch(self, torch: ModuleType, inputs: Sequence[Tensor], out: Tensor) -> Tensor:
        return torch.cat(inputs, self.axis, out=out)


def shape_of_size(size: int, settings: CatSettings) -> Shape:
    """Return a shape of about `size` elements, with the fewest axes for which `dim` is valid."""
    dim = settings.dim
    if dim in (0, -1):
        return (size,)
    other_axes = dim if dim > 0 else -dim - 1
    joined_length = ceil_div(size, _OTHER_AXIS_LENGTH**other_axes)
    other_lengths = (_OTHER_AXIS_LENGTH,) * other_axes
    return (*other_lengths, joined_length) if dim > 0 else (joined_length, *other_lengths)


def random_call(random: np.random.Generator, elements: int) -> RandomCall:
    """Sample the shapes and settings of a `cat` call with about `elements` output elements.

    The inputs' widths are equal, uniform, log-normal, or one large followed by many small.
    """
    count = log_uniform(random, 2, 500)
    rows = 1
    if random.random() < 0.3:
        rows = log_uniform(random, 2, min(4096, elements / count / 16))
    one_large = np.ones(count)
    one_large[0] = log_uniform(random, count, 300 * count)
    patterns = (np.ones(count), random.random(count), random.lognormal(0, 2, count), one_large)
    weights = patterns[random.integers(len(patterns))]
    multiple = int(random.choice([1, 16]))
    exact_widths = weights / weights.sum() * elements / rows
    widths = (np.ceil(exact_widths / multiple) * multiple).astype(int).tolist()
    return tuple((rows, width) for width in widths), {"dim": 1}
