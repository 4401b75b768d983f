"""Read and write mix files, which are JSON lists of weighted workloads of one op.

Wherever a mix file is accepted, so is a PyTorch profiler trace, whose cat calls become the mix.
"""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gridstride.explore.reading.documents import decode_text, describe_invalid_document, parse_json
from gridstride.explore.reading.streams import FileSource, make_rereadable, read_into_memory
from gridstride.explore.reading.trace import is_trace
from gridstride.explore.workloads.distributions import (
    SizeDistribution,
    draw_with_consecutive_seeds,
    make_distribution,
    make_workload,
)
from gridstride.explore.workloads.mix import MAX_CASES, MAX_SHAPES, Case, Mix
from gridstride.explore.workloads.profiler_trace import CatTrace
from gridstride.kernels.errors import InputError, error_context
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import Op
from gridstride.kernels.planning.call import MAX_ALIGNMENT, Shape
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.workload import validate_op_settings

FORMAT = "gridstride-mix"
VERSION = 1


class _MixEntry(BaseModel):
    """One item of a mix file's `workloads`. It has either `shapes` or a `distribution`."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(default="", max_length=200)
    weight: float = Field(default=1, gt=0, le=1e8)
    shapes: list[Shape | int] | None = None
    distribution: dict[str, Any] | None = None
    draws: int = Field(default=1, ge=1, le=MAX_CASES)
    dtype: str = "float32"
    alignment: int = MAX_ALIGNMENT
    settings: dict[str, Any] = Field(default_factory=dict)
    beyond_cap: str = Field(default="", max_length=200)


class _MixFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["gridstride-mix"] = "gridstride-mix"
    version: Literal[1] = 1
    op: str
    workloads: Annotated[list[_MixEntry], Field(min_length=1, max_length=MAX_CASES)]
    notes: list[str] = Field(default_factory=list, max_length=20)


def read_mix(
    source: FileSource, trace_dtype: str = "float32", dtype_was_given: bool = False
) -> Mix:
    """Read a mix file or a PyTorch profiler trace as a mix.

    A trace does not record the dtype of a cat, so its workloads get `trace_dtype`. A mix file has
    its own dtypes, so it raises InputError if `dtype_was_given` is set.
    """
    mix_or_trace = read_mix_or_trace(source)
    if isinstance(mix_or_trace, CatTrace):
        return mix_or_trace.mix(trace_dtype)
    if dtype_was_given:
        raise InputError(
            "You cannot choose a dtype for a mix file, because the file specifies its own "
            "dtypes. The dtype option applies only to a profiler trace."
        )
    return mix_or_trace


def read_mix_or_trace(source: FileSource) -> Mix | CatTrace:
    """Read a mix file or a PyTorch profiler trace. Raises InputError if it is neither."""
    source = make_rereadable(source)
    if is_trace(source):
        return CatTrace(source)
    mix_file = _validate_mix_file(parse_json(decode_text(read_into_memory(source))))
    op = built_in_op(mix_file.op)
    cases: list[Case] = []
    total_shapes = 0
    for number, entry in enumerate(mix_file.workloads, 1):
        with error_context(f"Workload {number:,} of the mix"):
            shapes = _shapes_or_distribution(entry)
            shapes_per_draw = shapes.count if isinstance(shapes, SizeDistribution) else len(shapes)
            total_shapes += entry.draws * shapes_per_draw
            if total_shapes > MAX_SHAPES or len(cases) + entry.draws > MAX_CASES:
                raise InputError(
                    "Adding this workload makes the mix too large. A mix can hold at most "
                    f"{MAX_CASES:,} workloads and {MAX_SHAPES:,} shapes. Give fewer workloads or "
                    "shapes."
                )
            cases += _build_cases(op, entry, shapes)
    return Mix(tuple(cases), tuple(mix_file.notes))


def _validate_mix_file(document: Any) -> _MixFile:
    """Check parsed JSON against the mix file format. Raises InputError if it does not match."""
    if not isinstance(document, dict) or not {"workloads", "op"} & document.keys():
        raise InputError(
            "This file is neither a mix (a list of workloads) nor a PyTorch profiler trace. A mix "
            "has the keys `op` and `workloads`, and a trace has the key `traceEvents`."
        )
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"This mix file has format version {version}, which is too new for the installed "
            "gridstride. Upgrade gridstride to read the file."
        )
    try:
        return _MixFile.model_validate(document)
    except ValidationError as error:
        raise InputError(f"In this mix, {describe_invalid_document(error)}.") from None


def _shapes_or_distribution(entry: _MixEntry) -> tuple[Shape, ...] | SizeDistribution:
    """Return an entry's shapes or its distribution. Raises InputError unless it has just one."""
    if (entry.shapes is None) == (entry.distribution is None):
        raise InputError("A workload must have either `shapes` or a `distribution`, but not both.")
    if entry.shapes is not None:
        return tuple((shape,) if isinstance(shape, int) else shape for shape in entry.shapes)
    parameters = dict(entry.distribution or {})
    name = str(parameters.pop("name", ""))
    return make_distribution(name, parameters)


def _build_cases(
    op: Op, entry: _MixEntry, shapes: tuple[Shape, ...] | SizeDistribution
) -> list[Case]:
    """Build a case for each of an entry's draws. Several draws of a named entry are numbered."""
    settings = validate_op_settings(op, entry.settings)
    first_draw = make_workload(op, shapes, entry.dtype, entry.alignment, settings)
    cases = []
    for number, workload in enumerate(draw_with_consecutive_seeds(first_draw, entry.draws), 1):
        _ = workload.calls  # This raises InputError if the op does not accept the shapes.
        name = f"{entry.name} {number}" if entry.name and entry.draws > 1 else entry.name
        cases.append(Case(OpTarget(workload), entry.weight, name, entry.beyond_cap))
    return cases


def mix_to_json(mix: Mix) -> str:
    """Format a mix as the JSON of a mix file, with one workload on each line."""
    entries = (
        _MixEntry(
            name=case.name,
            weight=case.weight,
            shapes=None if case.workload.drawn_from else list(case.workload.shapes),
            distribution=dict(case.workload.drawn_from or {}) or None,
            dtype=case.workload.dtype,
            alignment=case.workload.alignment,
            settings=dict(case.workload.settings),
            beyond_cap=case.beyond_cap,
        ).model_dump_json(exclude_defaults=True)
        for case in mix.cases
    )
    header = json.dumps({"format": FORMAT, "version": VERSION, "op": mix.op, "notes": mix.notes})
    return header.removesuffix("}") + ', "workloads": [\n  ' + ",\n  ".join(entries) + "\n]}\n"
