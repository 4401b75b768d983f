"""Builds the report of an audit, which looks for wasteful launches in a profiler trace."""

from functools import partial
from typing import Any

from gridstride.explore.audit.analysis import Audit, AuditedKernel, Finding
from gridstride.explore.audit.comparison import compare_audits
from gridstride.explore.report import audit_changes, audit_text
from gridstride.explore.report.audit_advice import advice_table
from gridstride.explore.report.plots.audit import causes_figure
from gridstride.explore.report.report import Note, Picture, Report, make_notes
from gridstride.explore.report.table import Column, Table, format_count
from gridstride.kernels.units import format_latency

RankedKernel = tuple[int, AuditedKernel]  # Ranks start at 1.
KernelFinding = tuple[RankedKernel, Finding]


def audit_report(audit: Audit, earlier: Audit | None, max_kernels: int) -> Report:
    """Build a report on the top `max_kernels` kernels.

    If an earlier audit is given, the headline says what has changed since then.
    """
    finding = audit_text.audit_finding(audit)
    notes = make_notes("remark", audit_text.audit_notes(audit))
    if len(audit.kernels) > max_kernels:
        notes.append(Note("remark", f"The tables show the first {max_kernels} kernels."))
    tables: list[Table[Any]] = [
        advice_table(audit),
        _kernels_table(audit, max_kernels),
        _findings_table(audit, max_kernels),
    ]
    if earlier:
        compared = compare_audits(earlier, audit)
        tables[:0] = [
            audit_changes.launch_changes_table(compared),
            audit_changes.kernel_changes_table(compared, max_kernels),
        ]
        notes.insert(0, Note("summary", finding))
        notes += make_notes("remark", [audit_changes.earlier_source_note(earlier)])
        finding = audit_changes.comparison_finding(earlier, audit, compared)
    picture = Picture("causes", "Kernel time by cause", partial(causes_figure, audit))
    pictures = [picture] if audit.causes else []
    return Report("Audit", finding, notes=notes, pictures=pictures, tables=tables)


def _ranked_label(ranked: RankedKernel) -> str:
    rank, kernel = ranked
    return f"{rank}. {kernel.label}"


def _kernels_table(audit: Audit, max_kernels: int) -> Table[RankedKernel]:
    """Tabulate the top kernels, each with its possible saving, its launch and its caller."""

    def caller_column(key: str, heading: str) -> Column[RankedKernel]:
        return Column(key, heading, lambda row: audit_text.caller_fields(row[1].sites[0])[key])

    columns: list[Column[RankedKernel]] = [
        Column("kernel", "kernel", _ranked_label),
        Column("bound_us", "max saving", lambda row: row[1].bound_us or None, format_latency),
        Column("total_us", "time", lambda row: row[1].total_us, format_latency),
        Column("launches", "launches", lambda row: row[1].launches, format_count),
        Column("finding", "finding", lambda row: audit_text.summarize_finding_kinds(row[1])),
        Column(
            "launch",
            "launch",
            lambda row: row[1].sites[0].launch,
            audit_text.format_profiled_launch,
            sort_by=lambda row: probe.blocks if (probe := row[1].sites[0].probe) else None,
        ),
        caller_column("operator", "operator"),
        caller_column("shapes", "shapes"),
        caller_column("source", "source"),
    ]
    rows = list(enumerate(audit.kernels[:max_kernels], 1))
    return Table("kernels", "Kernels", rows, columns, keeps_every_row=True)


def _findings_table(audit: Audit, max_kernels: int) -> Table[KernelFinding]:
    """Tabulate the findings of the top kernels, and every finding about a grid limit."""

    def format_finding(finding: Finding) -> str:
        return audit_text.describe_finding(finding).replace("`", "")

    def as_line(row: KernelFinding) -> str:
        return f"{_ranked_label(row[0])}: {format_finding(row[1])}"

    rows = [
        ((rank, kernel), finding)
        for rank, kernel in enumerate(audit.kernels, 1)
        for finding in kernel.findings
        if rank <= max_kernels or finding.kind == "grid_limit"
    ]
    columns: list[Column[KernelFinding]] = [
        Column("kernel", "kernel", lambda row: _ranked_label(row[0])),
        Column("finding", "finding", lambda row: row[1], format_finding),
    ]
    return Table("findings", "Findings", rows, columns, as_line=as_line)
