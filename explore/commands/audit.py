"""`gridstride audit`: find the launches in a profiler's output that waste the GPU."""

from functools import partial
from pathlib import Path

import click

from gridstride.explore.audit.analysis import audit_profile
from gridstride.explore.audit.comparison import compare_audits
from gridstride.explore.audit.formats import read_profile
from gridstride.explore.commands.terminal.options import FILE, NEW_FILE, gpu_flag, json_flag
from gridstride.explore.commands.terminal.output import print_json, print_status
from gridstride.explore.commands.terminal.report import print_report
from gridstride.explore.report.audit_changes import changes_json
from gridstride.explore.report.audit_report import audit_report
from gridstride.explore.report.audit_text import audit_json
from gridstride.explore.report.exports.audit import writer_for
from gridstride.kernels.errors import error_context
from gridstride.kernels.files import write_new_file
from gridstride.kernels.planning.specs import find_gpu


@click.command(short_help="Read a profile, and say what to change.")
@click.argument("file", type=FILE)
@partial(gpu_flag, extra_help="This flag is used only if the profile does not identify its GPU.")
@click.option("--against", type=FILE, help="Compare each kernel with this earlier profile.")
@click.option(
    "--top",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    metavar="N",
    help="The number of kernels to print.",
)
@click.option(
    "--export", type=NEW_FILE, help="Also write the report to a new .html, .csv or .md file."
)
@json_flag
def command(
    file: Path, gpu: str | None, against: Path | None, top: int, export: Path | None, as_json: bool
) -> None:
    """Say what to change in a profiled program, and which launches waste the GPU. Needs no GPU.

    FILE is a PyTorch profiler trace, an Nsight Compute CSV file, or an Nsight Systems SQLite export
    or cuda_gpu_trace CSV file.
    """
    render_export = writer_for(export) if export else None
    named_gpu = find_gpu(gpu) if gpu else None
    audit = audit_profile(read_profile(file), named_gpu)
    with error_context("The earlier profile (--against)"):
        earlier = audit_profile(read_profile(against), named_gpu) if against else None
    if named_gpu and audit.gpus and named_gpu not in audit.gpus:
        print_status("--gpu was ignored, because the profile identifies its own GPU.")
    if export and render_export:
        write_new_file(export, render_export(audit, earlier))
        print_status(f"Wrote {export}.")
    if as_json:
        changes = changes_json(compare_audits(earlier, audit)) if earlier else {}
        print_json(audit_json(audit) | changes)
    else:
        print_report(audit_report(audit, earlier, top))
