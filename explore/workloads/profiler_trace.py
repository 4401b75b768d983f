"""Turn the `torch.cat` calls in a PyTorch profiler trace into a mix of workloads to tune.

Each distinct call becomes one workload, weighted by how often it was made. A trace records a cat's
shapes, and in newer versions its strides and `dim`, but never its dtype or alignment.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from gridstride.explore.reading.operator_inputs import RecordedInputs, parse_recorded_inputs
from gridstride.explore.reading.streams import FileSource
from gridstride.explore.reading.trace import TraceEvent, TraceFile
from gridstride.explore.workloads.mix import MAX_CASES, Case, Mix
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.call import Shape
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.units import count_noun
from gridstride.kernels.workload import Workload

_STRIDED_REASON = (
    "For non-contiguous inputs, PyTorch launches 2 blocks per SM regardless of the grid cap."
)

# These explain why a trace has no shapes, and what to do about it.
_SHAPES_NOT_RECORDED = "Profile with `record_shapes=True`."
_PYTORCH_TOO_OLD = (
    "Before version 2.2, PyTorch's profiler does not record shapes for a list of tensors. Upgrade "
    "PyTorch, or record the shapes with `gridstride recorder`."
)
_LISTS_TOO_LONG = (
    "The profiler does not record shapes for a list of over 30 tensors. Before PyTorch 2.2, the "
    "profiler does not record shapes for shorter lists either. Use `gridstride recorder`, which "
    "records all the shapes."
)

# For each rank, this permutation puts the axes of a channels-last tensor in memory order.
_CHANNELS_LAST_ORDER = {4: (0, 2, 3, 1), 5: (0, 2, 3, 4, 1)}


@dataclass(frozen=True)
class _CatCall:
    """The arguments of one cat call. `is_strided` means that some input is not contiguous."""

    shapes: tuple[Shape, ...]
    dim: int
    is_strided: bool = False


class CatTrace:
    """The cat calls of a profiler trace. Call `mix(dtype)` to get them as a mix."""

    def __init__(self, source: FileSource) -> None:
        # Calls whose shapes or dim are unknown are counted under None.
        call_counts: Counter[_CatCall | None] = Counter()
        recorded_fields: set[str] = set()
        for event in _innermost_cat_events(TraceFile(source)):
            inputs = parse_recorded_inputs(bytes(event.args))
            call_counts[_read_cat_call(inputs)] += 1
            recorded_fields |= inputs.model_fields_set
        advice = _advice_for_missing_shapes(recorded_fields)
        self.mix = cache(partial(_build_mix, call_counts, advice))


def _advice_for_missing_shapes(recorded_fields: set[str]) -> str:
    """Infer from the fields that a trace recorded why its cat calls might have no shapes."""
    if "values" in recorded_fields:
        return _LISTS_TOO_LONG
    if "shapes" in recorded_fields:
        return _PYTORCH_TOO_OLD
    return _SHAPES_NOT_RECORDED


def _build_mix(call_counts: Counter[_CatCall | None], advice: str, dtype: str) -> Mix:
    """Build a mix from counted calls, with those that move the most bytes first.

    Raises InputError if no call can be tuned. If that is for lack of shapes, it includes `advice`.
    """
    total_calls = call_counts.total()
    if not total_calls:
        raise InputError(
            "The trace has no `aten::cat` calls. If the program does call `torch.cat`, profile "
            "CPU activity as well as CUDA. To examine other kernels in a trace, use the Audit "
            "page."
        )
    cases = []
    for call, count in call_counts.items():
        if call and (case := _build_case(call, count, dtype)):
            cases.append(case)
    if not cases:
        raise InputError(
            f"The trace has {count_noun(total_calls, 'cat call')} but no usable tensor shapes, so "
            f"there is nothing to tune. {advice}"
        )
    cases.sort(key=lambda case: -case.weight * case.workload.calls[0].bytes_moved)

    without_shapes = call_counts[None]
    unusable = total_calls - without_shapes - int(sum(case.weight for case in cases))
    summary = f"The trace has {count_noun(total_calls, 'cat call')}."
    if without_shapes:
        summary += (
            f" The trace has no shapes for {without_shapes} of those calls, because the profiler "
            "does not record shapes for a list of over 30 tensors. Use `gridstride recorder` to "
            "record those shapes."
        )
    notes = [
        summary,
        "A profiler trace does not record dtype or alignment, so gridstride assumes that every "
        f"tensor is {dtype} and is aligned to 256 bytes.",
    ]
    if unusable:
        notes.append(
            f"gridstride skipped {count_noun(unusable, 'call')} with empty or invalid shapes."
        )
    if len(cases) > MAX_CASES:
        notes.append(
            f"The trace has too many different workloads. Only the {MAX_CASES:,} workloads that "
            "move the most bytes are included."
        )
    return Mix(tuple(cases[:MAX_CASES]), tuple(notes))


def _innermost_cat_events(events: Iterable[TraceEvent]) -> Iterator[TraceEvent]:
    """Yield the cat events that have no other cat event nested inside them.

    Under autocast, a single call appears as one cat event inside another.
    """
    cats = [
        # Without the copy, each event would keep its whole chunk of the file in memory.
        replace(event, args=event.args.copy())
        for event in events
        if event.name == "aten::cat" and event.ph == "X"
    ]
    cats.sort(key=lambda event: (str((event.pid, event.tid)), event.ts, -event.dur))
    for event, following in pairwise([*cats, TraceEvent(ts=math.inf)]):
        is_other_thread = (following.pid, following.tid) != (event.pid, event.tid)
        if is_other_thread or following.ts + following.dur >= event.ts + event.dur:
            yield event


def cat_workload(inputs: RecordedInputs, dtype: str) -> Workload | None:
    """Return the workload of one traced cat call, or None if it is unknown, invalid or empty."""
    call = _read_cat_call(inputs)
    case = _build_case(call, 1, dtype) if call else None
    return case.workload if case else None


def _read_cat_call(inputs: RecordedInputs) -> _CatCall | None:
    """Read a cat call from its traced arguments. Returns None if its shapes or dim are unknown."""
    shapes = _first_argument_list(inputs.shapes)
    strides = _first_argument_list(inputs.strides)
    try:
        dim = int(inputs.values[1]) if inputs.values else _infer_dim(shapes)
    except (IndexError, ValueError):
        return None
    if not shapes or dim is None:
        return None
    return _as_contiguous_cat(shapes, strides, dim)


def _first_argument_list(per_argument: Sequence[Any] | None) -> tuple[Shape, ...]:
    """Return the shapes or strides of the first argument's tensors, or () if it is not a list."""
    if per_argument and isinstance(per_argument[0], list):
        return tuple(per_argument[0])
    return ()


def _infer_dim(shapes: Sequence[Shape]) -> int | None:
    """Infer a cat's dim, which older traces omit, as the only axis on which the shapes differ."""
    lengths_by_axis = list(zip(*shapes, strict=False))
    if len(lengths_by_axis) == 1:
        return 0
    differing = [axis for axis, lengths in enumerate(lengths_by_axis) if len(set(lengths)) > 1]
    return differing[0] if len(differing) == 1 else None


def _as_contiguous_cat(shapes: tuple[Shape, ...], strides: tuple[Shape, ...], dim: int) -> _CatCall:
    """Describe a call as a cat of contiguous tensors if possible, or else mark it as strided.

    Channels-last inputs become contiguous once their axes are permuted. Inputs whose strides were
    not recorded are assumed to be contiguous.
    """
    rank = len(shapes[0])
    has_strides = list(map(len, shapes)) == list(map(len, strides))
    if not has_strides or all(map(is_contiguous, shapes, strides)):
        return _CatCall(shapes, dim)
    order = _CHANNELS_LAST_ORDER.get(rank)
    if order and all(len(shape) == rank for shape in shapes):
        permute = itemgetter(*order)
        permuted_shapes = tuple(map(permute, shapes))
        if all(map(is_contiguous, permuted_shapes, map(permute, strides))):
            return _CatCall(permuted_shapes, order.index(dim % rank))
    return _CatCall(shapes, dim, is_strided=True)


def is_contiguous(shape: Shape, strides: Shape) -> bool:
    """Return whether a tensor is contiguous in row-major order, as PyTorch defines that."""
    if 0 in shape:
        return True
    return all(
        length == 1 or stride == math.prod(shape[axis + 1 :])
        for axis, (length, stride) in enumerate(zip(shape, strides, strict=True))
    )


def _build_case(call: _CatCall, count: int, dtype: str) -> Case | None:
    """Build the mix's case for a call made `count` times, or None if it is invalid or empty."""
    workload = Workload("cat", call.shapes, dtype, settings={"dim": call.dim})
    try:
        output_elements = workload.calls[0].elements
    except InputError:
        return None
    if not output_elements:
        return None
    return Case(OpTarget(workload), count, beyond_cap=_STRIDED_REASON if call.is_strided else "")
