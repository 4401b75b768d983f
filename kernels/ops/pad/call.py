"""A call of `pad`, which repeats the edge elements of the last one, two or three axes."""

import math
from collections.abc import Sequence
from functools import cached_property
from types import ModuleType
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import RandomCall, log_uniform
from gridstride.kernels.planning.arguments import IndexType
from gridstride.kernels.planning.call import OpCall, OpSettings, Shape, Tensor
from gridstride.kernels.planning.work import IntArray
from gridstride.kernels.units import ceil_div

# This gives the longest padded axis in a sampled shape, by the number of padded axes.
_MAX_SAMPLED_SIDE = {1: 1000, 2: 128, 3: 32}


class PadSettings(OpSettings):
    pad: tuple[Annotated[int, Field(ge=-(2**40), le=2**40)], ...] = Field(
        default=(2, 2),
        description="The padding in PyTorch's order: left, right, top, bottom, front, back. "
        "A negative value crops.",
    )

    @field_validator("pad")
    @classmethod
    def _check_pairs(cls, pad: tuple[int, ...]) -> tuple[int, ...]:
        if len(pad) not in (2, 4, 6):
            raise ValueError(
                "takes 2, 4 or 6 numbers: a pair for each padded axis, starting with the last axis"
            )
        return pad


class PadAxis(NamedTuple):
    """One padded axis. The fields are in the order that the kernels expect."""

    out: int  # This is the output's length.
    size: int  # This is the input's length.
    before: int  # This many elements are added at the start. A negative number crops.

    def sources(self, positions: IntArray) -> IntArray:
        """Return the input position that each output position is copied from."""
        return np.clip(positions - self.before, 0, self.size - 1)

    @property
    def used_slice(self) -> slice:
        """The input positions that appear in the output. At least one edge element always does."""
        first = min(max(-self.before, 0), self.size - 1)
        last = min(max(self.out - 1 - self.before, 0), self.size - 1)
        return slice(first, last + 1)

    @property
    def used_length(self) -> int:
        """The number of input positions that appear in the output."""
        used = self.used_slice
        return int(used.stop - used.start)

    @property
    def edge_repeats(self) -> tuple[int, int]:
        """The number of edge copies that are added before and after `used_slice`."""
        added = self.out - self.used_length
        front = min(max(self.before, 0), added)
        return front, added - front

    def struct(self, index: IndexType) -> np.ndarray:
        """Pack this axis as the `Axis` struct of `axis.cuh`."""
        return index.struct((*index.divider(self.out), self.size, self.before))


class PadCall(OpCall[PadSettings]):
    """The geometry of one `pad` call.

    The last `dims` axes are padded and form a plane. The axis before them counts the `planes`, and
    any earlier axes form the `batch`. `axes` always holds depth, height and width; those that are
    not padded have length 1.
    """

    def compute_geometry(self) -> None:
        """Validate the shape and the padding, and compute the axes and the output's shape."""
        (shape,) = self.shapes
        pad = self.settings.pad
        dims = len(pad) // 2
        self.dims = dims
        if len(shape) < dims:
            raise InputError(
                f"The padding has values for {dims} axes, but the shape {list(shape)} has only "
                f"{len(shape)}. Give fewer pairs of padding values, or a shape with more axes."
            )
        leading = shape[:-dims]
        # The setting lists the last axis first, so the pairs are reversed to match the shape.
        pairs = reversed(list(zip(pad[::2], pad[1::2], strict=True)))
        axes = [
            PadAxis(before + size + after, size, before)
            for size, (before, after) in zip(shape[-dims:], pairs, strict=True)
        ]
        self._check_axes(axes, empty=0 in leading)
        self.axes = [PadAxis(1, 1, 0)] * (3 - dims) + axes
        self.output_shape = (*leading, *(axis.out for axis in axes))
        self.batch = math.prod(leading[:-1])
        self.planes = math.prod(leading[-1:])
        self.plane_size = math.prod(axis.out for axis in axes)

    def _check_axes(self, axes: Sequence[PadAxis], empty: bool) -> None:
        """Raise InputError if an axis is cropped below zero, or has no edge element to repeat.

        `empty` says that a leading axis has length 0, in which case nothing needs repeating.
        """
        shape = list(self.shapes[0])
        if any(axis.out < 0 for axis in axes):
            raise InputError(
                f"The negative padding would remove more elements than the shape {shape} has. Use "
                "padding values closer to 0."
            )
        empty = empty or any(axis.out == 0 for axis in axes)
        if not empty and any(axis.size == 0 for axis in axes):
            raise InputError(
                f"A padded axis of the shape {shape} has length 0, so there is no edge to repeat. "
                "Give every padded axis a length of 1 or more."
            )

    @cached_property
    def elements_read(self) -> int:
        return self.batch * self.planes * math.prod(axis.used_length for axis in self.axes)

    @cached_property
    def largest_index(self) -> int:
        """The largest value that the kernels' index arithmetic must hold."""
        positions = (axis.out + abs(axis.before) for axis in self.axes)
        return max(self.elements, int(self.input_sizes[0]), *positions)

    def source_indices(self, outputs: IntArray) -> IntArray:
        """Return the flat input index that each flat output index is copied from."""
        output_shape = (self.batch * self.planes, *(axis.out for axis in self.axes))
        indices, *coordinates = np.unravel_index(outputs, output_shape)
        for axis, positions in zip(self.axes, coordinates, strict=True):
            indices = indices * axis.size + axis.sources(positions)
        return indices

    def reference(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return np.asarray(self.run_with_arrays(np, inputs, None))

    def reference_code(self) -> str:
        steps = (
            f"expected = expected.take(np.arange({axis.out}) - {axis.before}, {dim}, mode='clip')"
            for dim, axis in enumerate(self.axes[-self.dims :], -self.dims)
        )
        return "\n".join(["expected = inputs[0]", *steps])

    def run_with_arrays(self, xp: ModuleType, inputs: Sequence[Tensor], out: Tensor) -> Tensor:
        """Pad with NumPy or CuPy. They reject negative padding, so the input is cropped first."""
        axes = self.axes[-self.dims :]
        leading_axes = len(self.output_shape) - self.dims
        cropped = inputs[0][(..., *(axis.used_slice for axis in axes))]
        pad_widths = [(0, 0)] * leading_axes + [axis.edge_repeats for axis in axes]
        return xp.pad(cropped, pad_widths, mode="edge")

    def run_with_torch(self, torch: ModuleType, inputs: Sequence[Tensor], out: Tensor) -> Tensor:
        batched = inputs[0].view(self.batch, self.planes, *self.shapes[0][-self.dims :])
        return torch.nn.functional.pad(batched, self.settings.pad, mode="replicate")


def shape_of_size(size: int, settings: PadSettings) -> Shape:
    """Return a shape of about `size` elements whose padded axes have equal lengths."""
    dims = len(settings.pad) // 2
    side = max(1, min(round(size ** (1 / dims)), _MAX_SAMPLED_SIDE[dims]))
    return (1, ceil_div(size, side**dims), *(side,) * dims)


def random_call(random: np.random.Generator, elements: int) -> RandomCall:
    """Sample the shapes and settings of a `pad` call with about `elements` output elements."""
    dims = int(random.integers(1, 4))
    pad = int(random.integers(1, 4))
    side = log_uniform(random, 4, min(elements ** (1 / dims), 8192))
    planes = ceil_div(elements, (side + 2 * pad) ** dims)
    batch = log_uniform(random, 1, math.sqrt(planes))
    shape = (batch, ceil_div(planes, batch), *[side] * dims)
    return (shape,), {"pad": (pad,) * 2 * dims}
