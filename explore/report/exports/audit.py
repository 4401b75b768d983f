"""Exports an audit as HTML, Markdown or CSV."""

from collections.abc import Callable
from pathlib import Path

from gridstride.explore.audit.analysis import Audit, AuditedKernel
from gridstride.explore.audit.comparison import KernelChange, compare_audits
from gridstride.explore.report import audit_text
from gridstride.explore.report.audit_advice import advice_as_text
from gridstride.explore.report.audit_changes import describe_launch_change, describe_status
from gridstride.explore.report.audit_report import audit_report
from gridstride.explore.report.exports.html import report_html
from gridstride.explore.report.exports.markdown import escape_markdown, markdown_table
from gridstride.explore.report.exports.spreadsheet import rows_as_csv
from gridstride.kernels.errors import replace_unprintable
from gridstride.kernels.files import check_new_file, format_for_path

# A writer takes an audit and, optionally, an earlier audit to compare it with.
Writer = Callable[[Audit, Audit | None], str]

_MAX_HTML_KERNELS = 200
_MAX_MARKDOWN_KERNELS = 20


def _html(audit: Audit, earlier: Audit | None) -> str:
    return report_html(audit_report(audit, earlier, _MAX_HTML_KERNELS))


def _markdown(audit: Audit, earlier: Audit | None) -> str:
    report = audit_report(audit, earlier, _MAX_MARKDOWN_KERNELS)
    parts = [
        escape_markdown(text.replace("`", "")) for text in (report.finding, *report.note_texts())
    ]
    parts += (f"### {table.title}\n\n{markdown_table(table)}" for table in report.shown_tables)
    return "\n\n".join(parts) + "\n"


def _findings_cell(kernel: AuditedKernel) -> str:
    if kernel.is_graph:
        return audit_text.GRAPH_ADVICE
    return " ".join(map(audit_text.describe_finding, kernel.findings))


def _kernel_record(kernel: AuditedKernel) -> dict[str, object]:
    record = audit_text.kernel_json(kernel)
    record["name"] = replace_unprintable(kernel.name)
    record["findings"] = _findings_cell(kernel)
    return record


def _compared_record(change: KernelChange) -> dict[str, object]:
    """Describe a kernel of either profile. If only the earlier has it, it has 0 launches."""
    record = _kernel_record(change.kernel)
    if not change.after:
        names = {key: record[key] for key in ("name", "label")}
        record = dict.fromkeys(record) | names | {"launches": 0, "total_us": 0}
    return record | {
        "earlier_us": change.before and change.before.total_us,
        "configuration": describe_status(change) or "same",
        "changed_launches": "; ".join(map(describe_launch_change, change.launch_changes)),
    }


def _csv(audit: Audit, earlier: Audit | None) -> str:
    """Write one row per kernel, with the same fields as the JSON output and the files' names.

    The advice is about the whole profile, and is written only in the first row.
    """
    files = {"file": replace_unprintable(audit.file_name)}
    if earlier:
        files["earlier_file"] = replace_unprintable(earlier.file_name)
        records = list(map(_compared_record, compare_audits(earlier, audit)))
    else:
        records = list(map(_kernel_record, audit.kernels))
    header: list[object] = [*(records[0] if records else ["name"]), *files, "profile_advice"]
    rows = [[*record.values(), *files.values(), ""] for record in records]
    if rows:
        rows[0][-1] = "\n".join(advice_as_text(audit, advice) for advice in audit.advice)
    return rows_as_csv([header, *rows])


WRITERS: dict[str, Writer] = {".html": _html, ".csv": _csv, ".md": _markdown}


def writer_for(path: Path) -> Writer:
    """Choose the writer by the path's suffix. Raise InputError if the file already exists."""
    return format_for_path(check_new_file(path), WRITERS)
