"""cat joins tensors along one dim. Each input is rows × its own width, side by side in the output."""

import math
from collections.abc import Sequence
from types import ModuleType

import numpy as np
from pydantic import Field

from kernels.call import Call, Settings, Shape, Tensor, axis_of
from kernels.errors import InputError
from kernels.units import ceil_div

_OTHER_AXES = 4  # the length of every axis but `dim`, in a drawn shape


class CatSettings(Settings):
    dim: int = Field(
        0, ge=-8, le=7, description="The axis to join along. Negative counts from the last."
    )


class CatCall(Call[CatSettings]):
    def measure_up(self) -> None:
        # As in PyTorch, the shape [0] may stand beside any others.
        first = next((shape for shape in self.shapes if shape != (0,)), (0,))
        self.axis = axis = axis_of(self.settings.dim, first)
        before, after = first[:axis], first[axis + 1 :]
        for shape in dict.fromkeys(self.shapes):
            matches = len(shape) == len(first) and shape[:axis] + shape[axis + 1 :] == before + after
            if not matches and shape != (0,):
                raise InputError(
                    f"Shape {self.shapes.index(shape) + 1:,} is {list(shape)} but the first is "
                    f"{list(first)}. cat needs them to agree on every axis but dim {axis}: "
                    "change the shapes or the dim."
                )
        if len(first) > 1 and (0,) in self.shapes:
            empty = (*before, 0, *after)
            self.shapes = [empty if shape == (0,) else shape for shape in self.shapes]
        lengths = np.array([shape[axis] for shape in self.shapes], np.int64)
        self.output_shape = (*before, int(lengths.sum()), *after)
        self.rows = math.prod(before)
        self.widths = lengths * math.prod(after)
        self.starts = np.concatenate([[0], np.cumsum(self.widths)])
        self.out_width = int(self.starts[-1])
        self.filled = np.flatnonzero(self.widths)
        self.input_sizes = self.widths * self.rows

    def reference(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(inputs, self.axis)

    def with_arrays(self, xp: ModuleType, inputs: Sequence[Tensor], out: Tensor) -> Tensor:
        return xp.concatenate(inputs, self.axis, out=out)

    def with_torch(self, torch: ModuleType, inputs: Sequence[Tensor], out: Tensor) -> Tensor:
        return torch.cat(inputs, self.axis, out=out)


def shape_of_size(size: int, settings: CatSettings) -> Shape:
    others = settings.dim if settings.dim >= 0 else -settings.dim - 1
    if not others:
        return (size,)
    length, rest = ceil_div(size, _OTHER_AXES**others), (_OTHER_AXES,) * others
    return (*rest, length) if settings.dim > 0 else (length, *rest)
