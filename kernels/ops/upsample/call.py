"""A call of bilinear `upsample`, which enlarges or shrinks the last two axes.

Each output pixel is a weighted blend of four input pixels, which are called its taps.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from types import ModuleType
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from gridstride.kernels.errors import InputError, UnavailableError
from gridstride.kernels.ops.op import RandomCall, log_uniform
from gridstride.kernels.planning.arguments import IndexType
from gridstride.kernels.planning.call import OpCall, OpSettings, Shape, Tensor
from gridstride.kernels.planning.work import IntArray
from gridstride.kernels.runtime.threads import parallel_map
from gridstride.kernels.units import ceil_div

# These absolute tolerances assume inputs within ±1. They allow one rounding step in a 16-bit
# result, or a few rounding steps in the arithmetic of the wider types.
TOLERANCES = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2e-6, "float64": 1e-14}

_MAX_USEFUL_TOLERANCE = 0.05
_MAX_SAMPLED_SIDE = 128  # This limits the height and width of a sampled shape.
_REFERENCE_CHUNK = 2**17  # With this many outputs at a time, the float64 temporaries stay cached.

_REFERENCE_CODE = """\
expected = inputs[0].astype(np.float64)
for length, scale, size, step, offset in ({}, {}):
    expected = expected.swapaxes(-1, -2)
    low, remainder = np.divmod(np.maximum(step * np.arange(length) + offset, 0), scale)
    first, second = expected[..., low], expected[..., np.minimum(low + 1, size - 1)]
    expected = first + remainder / scale * (second - first)
expected = expected.astype(DTYPE)"""


class UpsampleSettings(OpSettings):
    out_size: tuple[Annotated[int, Field(ge=0, le=2**40)], ...] = Field(
        default=(),
        description="The output's height and width. By default, both are twice the input's.",
    )
    align_corners: bool = Field(
        default=False,
        description=(
            "Align the input and output images at the centres of their corner pixels, instead of "
            "at the images' outer edges."
        ),
    )

    @field_validator("out_size")
    @classmethod
    def _height_and_width(cls, size: tuple[int, ...]) -> tuple[int, ...]:
        """Reject more than two sizes, and use a single size for both height and width."""
        if len(size) > 2:
            raise ValueError("takes a height and a width, such as 6,6")
        return size * 2 if len(size) == 1 else size


class UpsampleAxis(NamedTuple):
    """The mapping from output positions to input positions along one axis.

    `size` is the input's length and `out` is the output's. An output position falls at (step ×
    position + offset) / scale in the input. Integers keep this exact at any size.
    """

    out: int
    scale: int
    size: int
    step: int
    offset: int

    @classmethod
    def between(cls, size: int, out: int, align_corners: bool) -> "UpsampleAxis":
        """Build the mapping from an input of length `size` to an output of length `out`."""
        if align_corners and size > 1:
            return cls(out, max(out - 1, 1), size, size - 1, 0)
        return cls(out, 2 * out, size, 2 * size, size - out)

    def taps(self, positions: IntArray) -> tuple[IntArray, IntArray, np.ndarray]:
        """Return the two input positions around each output position, and the second's weight."""
        low, remainder = np.divmod(np.maximum(self.step * positions + self.offset, 0), self.scale)
        return low, np.minimum(low + 1, self.size - 1), remainder / self.scale

    def struct(self, index: IndexType, float_type: type[np.floating]) -> np.ndarray:
        """Pack this axis as the `Axis` struct of `axis.cuh`."""
        dividers = (*index.divider(self.out), *index.divider(self.scale))
        integers = index.struct((*dividers, self.size, self.step, self.offset))
        layout = np.dtype([("whole", integers.dtype), ("per_scale", float_type)], align=True)
        return np.array([(integers[0], 1 / self.scale)], layout)


class UpsampleCall(OpCall[UpsampleSettings]):
    """The geometry of one `upsample` call: `planes` images, each resized along `y` and `x`."""

    def compute_geometry(self) -> None:
        """Validate the shape, and compute the axes, the output's shape and the tolerances."""
        (shape,) = self.shapes
        if len(shape) < 2:
            raise InputError(
                "The `upsample` op needs a shape that ends with a height and a width, but the "
                f"shape is {list(shape)}. Give a shape such as 8x64x128x128."
            )
        out_size = self.settings.out_size or (2 * shape[-2], 2 * shape[-1])
        self.output_shape = (*shape[:-2], *out_size)
        self.planes = math.prod(shape[:-2])
        out_height, out_width = out_size
        self.y = UpsampleAxis.between(shape[-2], out_height, self.settings.align_corners)
        self.x = UpsampleAxis.between(shape[-1], out_width, self.settings.align_corners)
        if self.elements and 0 in shape:
            raise InputError(
                f"The shape {list(shape)} has no pixels to interpolate. Give a height and a width "
                "of 1 or more."
            )
        if self.largest_index >= 2**62:
            raise InputError(
                "The tensors are too large to index. Both of these products must be less than 2⁶¹: "
                "input height × output height, and input width × output width. Use a smaller shape "
                "or output size."
            )
        self.tolerance = TOLERANCES[self.dtype.name]
        # PyTorch rounds each position to a float, an error that grows with the input's sides.
        position_step = 2.0**-52 if self.dtype.size == 8 else 2.0**-23
        self.library_tolerance = self.tolerance + 4 * position_step * (self.y.size + self.x.size)

    @cached_property
    def elements_read(self) -> int:
        """The number of input elements used. Each output reads at most two per axis."""
        return self.planes * math.prod(min(axis.size, 2 * axis.out) for axis in (self.y, self.x))

    @cached_property
    def largest_index(self) -> int:
        """The largest value that the kernels' index arithmetic must hold."""
        scaled = (2 * axis.size * axis.out for axis in (self.y, self.x))
        return max(self.elements, math.prod(self.shapes[0]), *scaled)

    def axis_structs(self, index: IndexType) -> list[np.ndarray]:
        """Pack the y and x axes as kernel arguments."""
        float_type = np.float64 if self.dtype.size == 8 else np.float32
        return [axis.struct(index, float_type) for axis in (self.y, self.x)]

    def source_indices(self, outputs: IntArray) -> IntArray:
        """Return the flat indices of each output's four taps, stacked on the first axis."""
        rows, columns = np.divmod(outputs, self.x.out)
        top, bottom, _ = self._row_taps(rows)
        left, right, _ = self.x.taps(columns)
        return np.concatenate([y * self.x.size + x for y in (top, bottom) for x in (left, right)])

    def _row_taps(self, rows: IntArray) -> tuple[IntArray, IntArray, np.ndarray]:
        """Return the input rows above and below each output row, and the lower one's weight.

        Rows are numbered consecutively through all the planes.
        """
        plane, row = np.divmod(rows, self.y.out)
        top, bottom, weight = self.y.taps(row)
        return plane * self.y.size + top, plane * self.y.size + bottom, weight

    def reference(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Compute the expected output in float64, in cache-sized chunks on all CPU cores."""
        source = inputs[0].reshape(-1, self.x.size)
        result = np.empty((self.planes * self.y.out, self.x.out), self.dtype.numpy)
        chunk_width = min(self.x.out, _REFERENCE_CHUNK)
        chunk_height = _REFERENCE_CHUNK // chunk_width

        def compute_chunk(x: int, column_taps: Sequence[np.ndarray], y: int) -> None:
            left, right, x_weight = column_taps
            top, bottom, y_weight = self._row_taps(np.arange(y, min(y + chunk_height, len(result))))
            # Each input row is blended horizontally once, however many output rows use it.
            input_rows, row_indices = np.unique([top, bottom], return_inverse=True)
            blended = source[input_rows[:, None], left].astype(np.float64) * (1 - x_weight)
            blended += source[input_rows[:, None], right].astype(np.float64) * x_weight
            above, below = blended[row_indices.reshape(2, -1)]
            chunk = above + y_weight[:, None] * (below - above)
            result[y : y + chunk_height, x : x + chunk_width] = chunk

        for x in range(0, self.x.out, chunk_width):
            taps = self.x.taps(np.arange(x, min(x + chunk_width, self.x.out)))
            parallel_map(partial(compute_chunk, x, taps), range(0, len(result), chunk_height))
        return result.reshape(self.output_shape)

    def reference_code(self) -> str:
        return _REFERENCE_CODE.format(tuple(self.y), tuple(self.x))

    def run_with_arrays(self, xp: ModuleType, inputs: Sequence[Tensor], out: Tensor) -> Tensor:
        raise UnavailableError("This library has no bilinear upsample.")

    def run_with_torch(self, torch: ModuleType, inputs: Sequence[Tensor], out: Tensor) -> Tensor:
        if self.library_tolerance > _MAX_USEFUL_TOLERANCE:
            raise UnavailableError(
                "PyTorch's output cannot be checked for an image this large, because PyTorch "
                "computes pixel coordinates in floating point and the rounding errors become too "
                "large."
            )
        image = inputs[0]
        if image.dim() != 4:
            image = image.view(1, self.planes, self.y.size, self.x.size)
        return torch.nn.functional.interpolate(
            image,
            self.output_shape[-2:],
            mode="bilinear",
            align_corners=self.settings.align_corners,
        )


def shape_of_size(size: int, settings: UpsampleSettings) -> Shape:
    """Return a shape of square planes with about `size` elements in total."""
    side = max(1, min(math.isqrt(size), _MAX_SAMPLED_SIDE))
    return (1, ceil_div(size, side**2), side, side)


def random_call(random: np.random.Generator, elements: int) -> RandomCall:
    """Sample an `upsample` call whose larger tensor has about `elements` elements."""
    growth = 2 if random.random() < 0.4 else 2 ** random.uniform(-1.3, 1.8)
    longer_side = log_uniform(random, max(math.sqrt(elements / 8192), 12), math.sqrt(elements))
    side = round(longer_side / max(growth, 1))
    out = round(side * growth)
    shape = (1, ceil_div(elements, longer_side**2), side, side)
    return (shape,), {"out_size": (out, out)}
