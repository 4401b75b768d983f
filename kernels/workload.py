"""A workload: the shapes, dtype, alignment and settings with which a built-in op is called."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

from pydantic import ValidationError

from gridstride.kernels.errors import InputError, describe_validation_error
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import Op
from gridstride.kernels.planning.call import (
    MAX_ALIGNMENT,
    MAX_ELEMENTS,
    Call,
    OpCall,
    OpSettings,
    S,
    Shape,
)
from gridstride.kernels.planning.dtypes import ALL_DTYPES

MAX_TENSORS = 100_000  # This limits the inputs of one call.
MAX_CALLS = 1_000
MAX_RANK = 8


@dataclass(frozen=True)
class Workload:
    """The tensors that an op is given, and the op's settings. `alignment` is in bytes."""

    op: str
    shapes: tuple[Shape, ...]
    dtype: str = "float32"
    alignment: int = MAX_ALIGNMENT
    settings: Mapping[str, Any] = field(default_factory=dict)
    # If the shapes were sampled from a distribution, this holds its name and parameters.
    drawn_from: Mapping[str, Any] | None = field(default=None, compare=False)

    @cached_property
    def calls(self) -> list[OpCall[Any]]:
        """The op's calls: one for all the shapes with `cat`, and otherwise one for each shape.

        Equal shapes share one call object. Raises InputError if the workload is invalid for the op.
        """
        op = built_in_op(self.op)
        check_shape_count(op, len(self.shapes))
        _check_shapes(self.shapes)
        self._check_dtype_and_alignment(op)
        settings = validate_op_settings(op, self.settings)
        make_call = partial(
            op.call_class, dtype=op.dtypes[self.dtype], alignment=self.alignment, settings=settings
        )
        if op.joins_shapes:
            calls = [make_call(self.shapes)]
        else:
            call_by_shape = {shape: make_call((shape,)) for shape in dict.fromkeys(self.shapes)}
            calls = [call_by_shape[shape] for shape in self.shapes]
        _check_shapes([call.output_shape for call in calls], "output")
        return calls

    @cached_property
    def call_counts(self) -> dict[int, int]:
        """How often each distinct call occurs, keyed by the index of its first occurrence."""
        first_index_by_id: dict[int, int] = {}
        counts: Counter[int] = Counter()
        for index, call in enumerate(self.calls):
            first_index = first_index_by_id.setdefault(id(call), index)
            counts[first_index] += 1
        return dict(counts)

    @property
    def largest_call(self) -> OpCall[Any]:
        return max(self.calls, key=lambda call: call.elements)

    def with_only_call(self, call: Call[Any]) -> "Workload":
        """Return the workload that makes only this one of its calls."""
        if len(self.calls) == 1:
            return self
        workload = self.with_shapes(call.shapes)
        vars(workload)["calls"] = [call]  # Fill the cached property, so the call is not rebuilt.
        return workload

    def with_shapes(self, shapes: Iterable[Shape]) -> "Workload":
        return replace(self, shapes=tuple(shapes), drawn_from=None)

    def _check_dtype_and_alignment(self, op: Op) -> None:
        if self.dtype not in op.dtypes:
            raise InputError(
                f"The `{op.name}` op does not support {self.dtype}. Use one of these dtypes: "
                f"{', '.join(op.dtypes)}."
            )
        allowed = alignments_for(self.dtype)
        if self.alignment not in allowed:
            raise InputError(
                f"The alignment is {self.alignment} bytes, but it must be a power of two from "
                f"{allowed[0]} (the size of one {self.dtype} element) to {MAX_ALIGNMENT}."
            )


def alignments_for(dtype: str) -> list[int]:
    """List the valid alignments for a dtype: the powers of two from its size to 256 bytes."""
    powers = (2**exponent for exponent in range(MAX_ALIGNMENT.bit_length()))
    return [power for power in powers if power >= ALL_DTYPES[dtype].size]


def max_shape_count(op: Op) -> int:
    """Return the maximum number of shapes that a workload of this op may have."""
    return MAX_TENSORS if op.joins_shapes else MAX_CALLS


def check_shape_count(op: Op, count: int) -> None:
    if not 1 <= count <= max_shape_count(op):
        raise InputError(
            f"The `{op.name}` op takes from 1 to {max_shape_count(op):,} shapes, not {count:,}."
        )


def validate_op_settings(op: Op, values: Mapping[str, Any]) -> OpSettings:
    """Validate `values` as this op's settings, or raise InputError."""
    return validate_settings(op.settings_class, values, op.name)


def validate_settings(model: type[S], values: Mapping[str, Any], owner: str) -> S:
    """Build a settings model from `values`, or raise InputError for the first invalid value.

    `owner` names what the settings belong to, for the error message.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
    name = str(problem["loc"][0])
    flag_name = name.replace("_", "-")
    if name not in model.model_fields:
        valid_names = ", ".join(model.model_fields).replace("_", "-")
        hint = f"Its settings are: {valid_names}." if valid_names else "It has no settings."
        raise InputError(f"{owner} has no {flag_name} setting. {hint}")
    raise InputError(
        f"{flag_name} cannot be {str(values[name])[:60]}. It {describe_validation_error(problem)}."
    )


def _check_shapes(shapes: Sequence[Shape], role: str = "shape") -> None:
    """Raise InputError if a shape has an invalid rank, a negative size or too many elements.

    `role` is what the message calls the shape.
    """
    ranks = set(map(len, shapes))
    lengths = list(chain.from_iterable(shapes))
    if invalid_ranks := ranks - set(range(1, MAX_RANK + 1)):
        raise InputError(
            f"A shape must have from 1 to {MAX_RANK} axes, not {max(invalid_ranks):,}."
        )
    if min(lengths) < 0:
        bad_shape = list(min(shapes, key=min))
        raise InputError(f"The {role} {bad_shape} has a negative size. Use sizes of 0 or more.")
    # This upper bound usually avoids the loop below, which is slow for a long list.
    if max(lengths) ** max(ranks) <= MAX_ELEMENTS:
        return
    for shape in shapes:
        # An empty tensor's other axes still have to be indexed.
        if math.prod(filter(None, shape)) > MAX_ELEMENTS:
            raise InputError(
                f"The {role} {list(shape)} is past the limit of {MAX_ELEMENTS:,} elements. "
                "Use a smaller shape."
            )
