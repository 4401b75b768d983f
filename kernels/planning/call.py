"""The base classes for one call of a kernel: its shapes, its memory traffic and its reference."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, Generic, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.planning.work import IntArray

Shape = tuple[int, ...]
Tensor = Any  # It is a NumPy array, a CuPy array or a PyTorch tensor.

MAX_ALIGNMENT = 256
MAX_ELEMENTS = 2**40  # This limit applies to each tensor.


class OpSettings(BaseModel):
    """An op's parameters, such as `dim`. Its widgets and flags are generated from the fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


S = TypeVar("S", bound=OpSettings)


class Call(ABC, Generic[S]):
    """The shapes, dtype, alignment and settings of one call, and the sizes derived from them."""

    output_shape: Shape

    def __init__(self, shapes: Sequence[Shape], dtype: DType, alignment: int, settings: S) -> None:
        self.shapes = shapes
        self.dtype = dtype
        self.alignment = alignment
        self.settings = settings
        self.compute_geometry()

    @abstractmethod
    def compute_geometry(self) -> None:
        """Set `output_shape` and other derived sizes, or raise InputError for invalid shapes."""

    def source_indices(self, outputs: IntArray) -> IntArray | None:
        """Return the input index that each output index is copied from, or None if none is."""
        return None

    @property
    def input_shapes(self) -> Sequence[Shape]:
        return self.shapes

    @cached_property
    def input_sizes(self) -> IntArray:
        """The number of elements in each input."""
        return np.array([math.prod(shape) for shape in self.input_shapes], np.int64)

    @cached_property
    def elements(self) -> int:
        """The number of elements in the output."""
        return math.prod(self.output_shape)

    @cached_property
    def elements_read(self) -> int:
        """The number of input elements that the output depends on."""
        return int(self.input_sizes.sum())

    @cached_property
    def bytes_moved(self) -> int:
        """The minimum memory traffic: one read per needed input and one write per output."""
        return (self.elements_read + self.elements) * self.dtype.size if self.elements else 0

    @property
    def input_bytes(self) -> int:
        return int(self.input_sizes.sum()) * self.dtype.size

    @property
    def array_bytes(self) -> int:
        """The memory that one launch needs, without any copies that checking its output takes."""
        return self.input_bytes + self.output_bytes

    @property
    def output_bytes(self) -> int:
        return self.elements * self.dtype.size

    @property
    def comparison_key(self) -> object:
        """A key that is equal for two calls whose latencies can be compared."""
        return type(self), tuple(self.shapes), self.dtype.name, self.alignment, self.settings

    @property
    def resizable_axes(self) -> Sequence[int]:
        """The axes along which one shape can be resized alone, in order of preference."""
        return range(len(self.shapes[0]))

    @property
    def cap_bypass_reason(self) -> str:
        """The reason why PyTorch's grid cap does not apply to this call, or "" if none is known."""
        return ""

    @property
    def input_offset(self) -> int:
        """Each input's offset in bytes from a 256-byte boundary.

        The offset gives the input exactly the requested alignment, and no more.
        """
        return self.alignment % MAX_ALIGNMENT

    @property
    def output_offset(self) -> int:
        """The output's offset in bytes from a 256-byte boundary."""
        return 0


class OpCall(Call[S]):
    """A call of a built-in op, which NumPy, CuPy and PyTorch can also compute."""

    # These are the absolute errors allowed in gridstride's kernels and in a library's version.
    # Zero means that the output must match bit for bit.
    tolerance = 0.0
    library_tolerance = 0.0

    @abstractmethod
    def reference(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Compute the expected output with NumPy."""

    @abstractmethod
    def reference_code(self) -> str:
        """Return NumPy code that computes `expected` from `inputs`, for an exported script."""

    @abstractmethod
    def run_with_arrays(self, xp: ModuleType, inputs: Sequence[Tensor], out: Tensor) -> Tensor:
        """Run the op with `xp`, which is NumPy or CuPy, and return the result.

        The result is `out` if the library's function accepts an output array.
        """

    @abstractmethod
    def run_with_torch(self, torch: ModuleType, inputs: Sequence[Tensor], out: Tensor) -> Tensor:
        """Run the op with PyTorch, and return the result, which may or may not be `out`."""


def axis_of(dim: int, shape: Shape) -> int:
    """Convert a possibly negative `dim` to an axis of `shape`, or raise InputError."""
    rank = len(shape)
    if not -rank <= dim < rank:
        raise InputError(
            f"`dim` is {dim}, but the shape {list(shape)} has no such axis. Use a dim from {-rank} "
            f"to {rank - 1}."
        )
    return dim % rank
