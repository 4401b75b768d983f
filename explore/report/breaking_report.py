"""The report on where a described kernel breaks: on which GPUs, and at which sizes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from gridstride.explore.formatting import format_setting
from gridstride.explore.limits.breaking_sizes import Break, SizeCheck, SizeRange, check_sizes
from gridstride.explore.limits.portability import GenerationCheck, check_generations
from gridstride.explore.report.plots.size_ranges import size_ranges_figure
from gridstride.explore.report.report import Picture, Report, make_notes
from gridstride.explore.report.table import Column, Table
from gridstride.explore.report.verdict import Tone
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.targets.source.building import build_kernel
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.legality import check_description
from gridstride.kernels.targets.source.source_unit import source_for_config
from gridstride.kernels.targets.source.target import SourceTarget
from gridstride.kernels.units import count_noun, format_bytes

_FAILURE_TITLES = {
    "index_overflow": "a 32-bit index overflows",
    "out_of_bounds": "a thread goes out of bounds",
    "incomplete_output": "part of the output is not written",
}


@dataclass(frozen=True)
class WhereItBreaks:
    """The checks of one kernel. `has_ranges` says that the user chose the sizes to check."""

    kernel: str
    gpu: GpuSpec
    generations: list[GenerationCheck]
    sizes: list[SizeCheck]
    has_ranges: bool

    @property
    def breaks(self) -> list[Break]:
        return [item for size in self.sizes for item in size.breaks]

    @property
    def on_chosen_gpu(self) -> GenerationCheck:
        capability = self.gpu.capability_text
        return next(item for item in self.generations if item.capability == capability)

    @property
    def ok(self) -> bool:
        """Whether the kernel works on the chosen GPU, in the given ranges or else as described."""
        if not self.on_chosen_gpu.ok:
            return False
        return (
            not self.breaks
            if self.has_ranges
            else not any(size.fails_as_described for size in self.sizes)
        )

    @property
    def has_unchecked_sizes(self) -> bool:
        """Whether the kernel has no named sizes, or one of them could not be checked at all."""
        return not self.sizes or any(size.last < size.first for size in self.sizes)

    @property
    def is_complete(self) -> bool:
        """Whether every size in the given ranges could be checked."""
        return not (self.has_ranges and any(size.note for size in self.sizes))


@dataclass(frozen=True)
class _SizeRow:
    """One result of checking a size. `limit` names the limit that was broken, if there is one."""

    text: str
    limit: str = ""

    def __str__(self) -> str:
        return f"[{self.limit}] {self.text}" if self.limit else self.text


def find_where_it_breaks(
    description: KernelDescription, gpu: GpuSpec, ranges: Mapping[str, SizeRange]
) -> WhereItBreaks:
    """Run both checks. Raises InputError if the description does not match a compiled kernel."""
    description = SourceTarget(description).for_device(gpu).source
    knobs = description.starting_knobs
    generations = check_generations(description, gpu)
    if all("compile" in generation.limits for generation in generations):
        raise InputError(generations[-1].message)
    built = build_kernel(source_for_config(description, knobs), gpu.architecture)
    sizes = []
    if not built.errors:
        check_description(description, description.evaluate_names(knobs), built)
        sizes = check_sizes(description, gpu, ranges)
    return WhereItBreaks(description.kernel, gpu, generations, sizes, bool(ranges))


def breaking_report(result: WhereItBreaks) -> Report:
    generation_columns: list[Column[GenerationCheck]] = [
        Column("gpus", "GPUs", lambda item: ", ".join(item.gpu_names)),
        Column("capability", "capability", lambda item: item.capability),
        Column(
            "verdict",
            "launch",
            lambda item: "legal" if item.ok else f"fails: {', '.join(item.limits)}",
        ),
        Column("registers", "registers", lambda item: item.registers),
        Column("occupancy", "occupancy", lambda item: item.occupancy and item.occupancy.summary),
    ]
    failing = {item.message: item for item in reversed(result.generations) if not item.ok}
    size_rows = [row for size in result.sizes for row in _size_rows(size, result.gpu)]
    size_columns: list[Column[_SizeRow]] = [Column("text", "result", lambda row: row.text)]
    pictures = [Picture("sizes", "Sizes that work", partial(size_ranges_figure, result.sizes))]
    return Report(
        title=f"Where {result.kernel} breaks",
        finding=_headline(result),
        pictures=pictures if result.sizes else [],
        tables=[
            Table("sizes", "At which size", size_rows, size_columns, as_line=str),
            Table("gpus", "On which GPUs", result.generations, generation_columns),
        ],
        notes=[
            *make_notes(
                "warning", [f"{item.gpu_names[0]}: {text}" for text, item in failing.items()]
            ),
            *make_notes("remark", [_method(result)]),
        ],
    )


def breaking_tone(result: WhereItBreaks) -> Tone:
    """Return the headline's tone. A failure at another size or on another GPU is a warning."""
    if not result.ok:
        return "bad"
    if result.breaks or not all(generation.ok for generation in result.generations):
        return "warning"
    return "unknown" if result.has_unchecked_sizes else "good"


def _headline(result: WhereItBreaks) -> str:
    name = result.kernel
    if not result.on_chosen_gpu.ok:
        return f"{name} cannot be launched on the {result.gpu.name}."
    failing = sum(not generation.ok for generation in result.generations)
    generations = count_noun(failing, "GPU generation")
    gpus = f" It also cannot be launched on {generations}." if failing else ""
    if result.breaks:
        first = result.breaks[0]
        limit = first.failure.limit
        reason = _FAILURE_TITLES.get(limit, f"the launch breaks the {limit} limit")
        return f"{name} breaks at {format_setting(first.size, first.at)}, where {reason}.{gpus}"
    if failing:
        return f"{name} cannot be launched on {generations}."
    if result.has_unchecked_sizes:
        return (
            f"{name} can be launched on every GPU checked, but its problem sizes were not checked."
        )
    return f"{name} works on every GPU and at every size that was checked."


def _size_rows(size: SizeCheck, gpu: GpuSpec) -> list[_SizeRow]:
    rows = [_SizeRow(_describe_break(item, gpu), item.failure.limit) for item in size.breaks]
    if size.last < size.first:
        rows.append(_SizeRow(f"The size `{size.name}` was not checked. {size.note}"))
    elif all(item.is_intermittent for item in size.breaks):
        start = "No other failure" if size.breaks else "No failure"
        checked = f"{size.name} from {size.first:,} to {size.last:,}"
        rows.append(_SizeRow(f"{start} was found for {checked}. {size.note}".strip()))
    return rows


def _describe_break(item: Break, gpu: GpuSpec) -> str:
    when = "at some sizes, such as" if item.is_intermittent else "at sizes starting from"
    text = f"The kernel fails {when} {format_setting(item.size, item.at)}. {item.failure.message}"
    if item.is_intermittent:
        return text
    text += f" At that size, the arrays take {format_bytes(item.array_bytes)}"
    if not gpu.memory_bytes:
        return f"{text}."
    fits = "fits" if item.array_bytes <= gpu.memory_bytes else "does not fit"
    return f"{text}, which {fits} on the {gpu.name}."


def _method(result: WhereItBreaks) -> str:
    if not result.sizes:
        return (
            "No sizes were checked. To check a size, name it under `values` in the description, "
            "and use that name in the grid or in an array's length."
        )
    return (
        f"The problem sizes were varied one at a time, in a simulation of the {result.gpu.name}. "
        "The simulator ran only the blocks at the grid's edges, and the first and last iterations "
        "of long loops. Nothing was launched on a GPU."
    )


def breaking_json(result: WhereItBreaks) -> dict[str, Any]:
    """Return what `gridstride check FILE --json` prints."""
    memory_bytes = result.gpu.memory_bytes
    return {
        "ok": result.ok,
        "complete": result.is_complete,
        "gpu": result.gpu.name,
        "gpus": [
            {
                "capability": item.capability,
                "names": list(item.gpu_names),
                "ok": item.ok,
                "limits": list(item.limits),
                "message": item.message,
                "registers": item.registers,
                "occupancy": item.occupancy.fraction if item.occupancy else None,
            }
            for item in result.generations
        ],
        "breaks": [
            {
                "size": item.size,
                "at": item.at,
                "limit": item.failure.limit,
                "line": item.failure.line,
                "message": item.failure.message,
                "intermittent": item.is_intermittent,
                "array_bytes": item.array_bytes,
                "fits_in_memory": item.array_bytes <= memory_bytes if memory_bytes else None,
            }
            for item in result.breaks
        ],
        "sizes": [
            {"size": size.name, "from": size.first, "to": size.last, "note": size.note}
            for size in result.sizes
        ],
    }
