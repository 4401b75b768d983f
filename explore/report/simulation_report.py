"""The report on a simulated launch: its errors, its findings and the counts for each line."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from gridstride.explore.formatting import format_grid_and_block
from gridstride.explore.report.launch_estimate import (
    LaunchEstimate,
    finding_message,
    why_no_estimate,
)
from gridstride.explore.report.line_details import COST_UNITS, format_cost
from gridstride.explore.report.plots.simulation import simulation_pictures
from gridstride.explore.report.problems import describe_problem, messages_table
from gridstride.explore.report.report import Metric, Report, make_notes
from gridstride.explore.report.table import Column, Table
from gridstride.kernels.planning.specs import WARP_SIZE, GpuSpec
from gridstride.kernels.simulator.results import (
    AccessCounts,
    Finding,
    KernelError,
    LaunchResult,
    LineCounts,
)
from gridstride.kernels.simulator.totals import total_counts
from gridstride.kernels.units import count_noun, format_percent

# This maps each file's name to its text. The main file's name is "".
Sources = Mapping[str, str]

_MAX_SOURCE_CHARACTERS = 34
_DIVERGED_LANES = 28  # A line with fewer active lanes than this is listed.


def simulation_report(
    result: LaunchResult,
    gpu: GpuSpec,
    sources: Sources,
    estimate: LaunchEstimate | None,
    count: int = 1,
) -> Report:
    """Build the report on a launch that a program made `count` times."""
    shape = format_grid_and_block(result.geometry.grid, result.geometry.block)
    repeats = f", launched {count:,} times" if count > 1 else ""
    no_estimate = "" if estimate or result.errors else why_no_estimate(result, gpu)
    return Report(
        title=f"{result.kernel}: {shape}{repeats}",
        finding=headline(result),
        metrics=_metrics(result),
        notes=[
            *make_notes("summary", [estimate.summary if estimate else ""]),
            *make_notes("warning", result.notes),
            *make_notes("remark", [_coverage(result, gpu), no_estimate]),
        ],
        pictures=[*simulation_pictures(result), *([estimate.picture] if estimate else [])],
        tables=[
            messages_table("errors", "Errors", result.errors),
            findings_table(result, estimate),
            *([estimate.parts_table] if estimate else []),
            _lines_table(result.lines, sources),
        ],
    )


def findings_table(result: LaunchResult, estimate: LaunchEstimate | None) -> Table[Any]:
    """List the findings, each with what fixing it would save if there is an estimate."""
    title = "What to change, most costly first"
    with_saving = partial(finding_message, estimate=estimate)
    return messages_table("findings", title, result.findings, with_saving)


def headline(result: LaunchResult) -> str:
    """Return the verdict on a launch in one sentence."""
    if result.errors:
        more = len(result.errors) - 1
        rest = f", and {count_noun(more, 'more error')}" if more else ""
        return f"{result.kernel} has {describe_problem(result.errors[0])}{rest}."
    if result.findings:
        finding = result.findings[0]
        return f"{result.kernel} is slowed by {describe_problem(finding)}."
    scope = " in a sample of its blocks" if result.sampled else ""
    return f"{result.kernel} showed no errors and no clear performance problems{scope}."


def provenance(gpu: GpuSpec) -> str:
    return f"These figures are simulated for the {gpu.name}, not measured."


def _coverage(result: LaunchResult, gpu: GpuSpec) -> str:
    blocks = result.geometry.blocks
    start = provenance(gpu)
    if result.simulated_blocks == blocks or not result.sampled:
        return start
    return (
        f"{start} Only a sample of {result.simulated_blocks:,} of the {blocks:,} blocks ran, and "
        "the counts are scaled up to the whole grid. A sample can miss a bug, a race or a slowdown "
        "that involves the other blocks. To simulate every block, pass `--full`."
    )


def space_total(lines: Sequence[LineCounts], space: str) -> AccessCounts:
    """Add up the lines' accesses to one state space, such as "global"."""
    total = AccessCounts()
    for line in lines:
        for (access_space, _), counts in line.accesses.items():
            if access_space == space:
                total.add(counts)
    return total


def _metrics(result: LaunchResult) -> list[Metric]:
    metrics = []
    for space, noun in (("global", "sectors"), ("shared", "wavefronts")):
        total = space_total(result.lines, space)
        if total.transactions:
            ratio = total.transactions / total.fewest_transactions
            text = f"{total.transactions:,.0f} ({ratio:.1f}× the fewest possible)"
            metrics.append(Metric(noun, f"{space.capitalize()} {noun}", total.transactions, text))
    if lanes := result.active_lanes:
        metrics.append(Metric("active_lanes", "Active lanes", lanes, f"{lanes:.1f} of {WARP_SIZE}"))
    if result.idle_blocks:
        idle = result.idle_blocks / result.geometry.blocks
        metrics.append(Metric("idle_blocks", "Idle blocks", idle, format_percent(min(idle, 1))))
    return metrics


@dataclass(frozen=True)
class _LineRow:
    """One kind of access on one line. A line that only diverges has no access."""

    line: LineCounts
    source: str
    space: str = ""
    kind: str = ""
    counts: AccessCounts | None = None

    @property
    def access(self) -> str:
        return f"{self.space} {self.kind}".strip()

    @property
    def requests(self) -> int | None:
        return round(self.counts.requests) if self.counts else None

    @property
    def cost(self) -> str | None:
        if not self.counts or self.space not in COST_UNITS:
            return None
        return format_cost(self.space, self.counts)

    @property
    def fewest(self) -> float | None:
        if not self.counts or self.space not in COST_UNITS:
            return None
        return self.counts.fewest_transactions / self.counts.requests

    @property
    def active_lanes(self) -> float:
        return self.counts.lanes / self.counts.requests if self.counts else self.line.active_lanes


def _lines_table(lines: Sequence[LineCounts], sources: Sources) -> Table[_LineRow]:
    text_by_file = {name: text.split("\n") for name, text in sources.items()}
    rows = []
    for line in lines:
        file, number = line.location
        file_lines = text_by_file.get(file, [])
        text = file_lines[number - 1].strip() if 0 < number <= len(file_lines) else ""
        if len(text) > _MAX_SOURCE_CHARACTERS:
            text = f"{text[: _MAX_SOURCE_CHARACTERS - 1]}…"
        source = f"{f'{file}:' if file else ''}{number:<3} {text}" if number else "library code"
        if not line.accesses and line.active_lanes < _DIVERGED_LANES:
            rows.append(_LineRow(line, source))
        for (space, kind), counts in line.accesses.items():
            rows.append(_LineRow(line, source, space, kind, counts))
            source = ""
    columns: list[Column[_LineRow]] = [
        Column("source", "line", lambda row: row.source),
        Column("access", "access", lambda row: row.access),
        Column("requests", "requests", lambda row: row.requests, "{:,}".format),
        Column("cost", "per request", lambda row: row.cost),
        Column("fewest", "fewest", lambda row: row.fewest, "{:.3g}".format),
        Column("active_lanes", "lanes", lambda row: row.active_lanes, "{:.1f}".format),
    ]
    return Table("lines", "Simulated counts for each line", rows, columns)


def simulation_json(
    result: LaunchResult, gpu: GpuSpec, estimate: LaunchEstimate | None
) -> dict[str, Any]:
    """Return what `gridstride simulate --json` prints for a single launch."""
    return {
        "ok": not result.errors,
        "source": "simulated",
        "gpu": gpu.name,
        "stdout": result.stdout,
        "launches": [launch_json(result, estimate)],
    }


def launch_json(
    result: LaunchResult, estimate: LaunchEstimate | None, count: int = 1
) -> dict[str, Any]:
    """Return one item of the `launches` list in `gridstride simulate --json`."""
    geometry = result.geometry
    return {
        "kernel": result.kernel,
        "grid": list(geometry.grid),
        "block": list(geometry.block),
        "shared_bytes": geometry.resources.dynamic_shared,
        "registers": geometry.resources.registers,
        "count": count,
        "sampled": result.sampled,
        "cut_short": result.is_cut_short,
        "simulated_blocks": result.simulated_blocks,
        "counts": result.counts,
        "lines": [_line_json(line) for line in result.lines],
        "blocks": [asdict(block) for block in result.blocks],
        "errors": [error_json(error) for error in result.errors],
        "findings": [finding_json(finding, estimate) for finding in result.findings],
        "estimate": estimate.to_json() if estimate else None,
        "notes": result.notes,
    }


def _line_json(line: LineCounts) -> dict[str, Any]:
    fewest = {
        space: round(space_total([line], space).fewest_transactions)
        for space in ("global", "shared")
    }
    return {
        "line": line.location.line,
        "file": line.location.file,
        **total_counts([line]),
        "fewest_sectors": fewest["global"],
        "fewest_wavefronts": fewest["shared"],
        "active_lanes": round(line.active_lanes, 2),
    }


def finding_json(finding: Finding, estimate: LaunchEstimate | None) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "line": finding.line or None,
        "file": finding.file,
        "message": finding.message,
        "saving_us": estimate.saving_us(finding) if estimate else None,
    }


def error_json(error: KernelError) -> dict[str, Any]:
    other = None
    if error.other_location and error.other_thread:
        file, line = error.other_location
        other = {"line": line, "file": file, **asdict(error.other_thread)}
    return {
        "kind": error.kind,
        "line": error.line or None,
        "file": error.file,
        "message": error.message,
        **(asdict(error.thread) if error.thread else {"block": None, "thread": None}),
        "array": error.array or None,
        "index": error.index,
        "other": other,
    }
