"""The Audit page: find the kernel launches in a profile that waste GPU time."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gridstride.explore.audit.analysis import Audit, audit_profile
from gridstride.explore.audit.formats import READABLE_FORMATS, read_profile
from gridstride.explore.audit.profile import Profile
from gridstride.explore.reading.documents import MAX_BYTES
from gridstride.explore.report import audit_text
from gridstride.explore.report.audit_report import audit_report
from gridstride.explore.report.exports.audit import WRITERS
from gridstride.explore.report.report import Report
from gridstride.explore.report.table import Table
from gridstride.explore.report.verdict import Verdict
from gridstride.explore.report.verdicts.audit import audit_verdict
from gridstride.explore.workloads import EXAMPLES
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import GpuSpec, find_gpu
from gridstride.pages.widgets.audit_advice import show_advice
from gridstride.pages.widgets.audited_kernel import show_kernel_details
from gridstride.pages.widgets.display import (
    download_button,
    escape_markdown,
)
from gridstride.pages.widgets.links import linked_text_input
from gridstride.pages.widgets.page import show_page
from gridstride.pages.widgets.report import show_picture, show_table
from gridstride.pages.widgets.tab_state import preserved_control
from gridstride.pages.widgets.table import show_sortable_table
from gridstride.pages.widgets.uploads import ParsedUpload, upload_control
from gridstride.pages.widgets.verdict import show_verdict

# A function that audits one profile, given its file's name and the GPU that the user named, if any.
Auditor = Callable[[str, GpuSpec | None], Audit]

EXAMPLE_NAME = "profiled_step.json.gz"
MAX_ROWS = 500
MAX_KERNELS_IN_WARNING = 5
# On a phone, only the first column is sure to be visible.
TABLE_COLUMNS = (
    "bound_us",
    "kernel",
    "total_us",
    "launches",
    "finding",
    "launch",
    "operator",
    "shapes",
    "source",
)
PROFILING_EXAMPLE = """\
with torch.profiler.profile(record_shapes=True, with_stack=True) as profile:
    step()
profile.export_chrome_trace("trace.json.gz")"""


def auditor_for(profile: Profile) -> Auditor:
    """Return a function that audits the profile and caches its latest result."""

    @lru_cache(maxsize=1)
    def audit(file_name: str, gpu: GpuSpec | None) -> Audit:
        return audit_profile(replace(profile, file_name=file_name), gpu)

    return audit


@st.cache_resource(show_spinner=False)
def example_auditor() -> Auditor:
    return auditor_for(read_profile(EXAMPLES / EXAMPLE_NAME))


def read_auditor(content: bytes) -> Auditor:
    """Parse an uploaded profile and return the function that audits it."""
    return auditor_for(read_profile(content))


def read_optional_gpu(text: str) -> GpuSpec | None:
    return find_gpu(text) if text.strip() else None


def audit_page(headline: DeltaGenerator) -> None:
    """Draw the audit of the uploaded profile, or of an example if there is no upload."""
    help_text = f"Upload {READABLE_FORMATS}. Compress a large file with gzip."
    upload = upload_control("Your profile", "audit.file", read_auditor, MAX_BYTES, help_text)
    with st.sidebar:
        read_gpu = linked_text_input(
            st,
            "GPU",
            "gpu",
            "audit.gpu",
            "",
            read_optional_gpu,
            help=(
                "Enter a GPU only if the uploaded profile does not say which GPU it ran on. "
                "Examples: `a100`, `RTX 3090` or `8.6, 46 SMs`."
            ),
            placeholder="from the file",
        )
        help_text = "Upload an earlier profile to compare the two profiles, kernel by kernel."
        earlier_upload = upload_control(
            "Compare with an earlier profile", "audit.earlier", read_auditor, MAX_BYTES, help_text
        )
        st.caption("A link to this page does not include the uploaded files.")
    auditor = upload.read() if upload else example_auditor()
    audit = auditor(upload.name if upload else EXAMPLE_NAME, read_gpu())
    verdict = audit_verdict(audit)
    if not upload:
        note = "This is an example profile. Upload your own below."
        verdict = replace(verdict, advice=f"{note} {verdict.advice}")
    card = show_verdict(verdict, headline)
    if not upload:
        card.actions.popover("How to record a profile").code(PROFILING_EXAMPLE, "python")
    with headline:
        earlier_audit = None
        if earlier_upload and not upload:
            st.info("Upload your current profile, to compare it with the earlier one.")
        elif earlier_upload:
            earlier_audit = audit_earlier_upload(earlier_upload, read_gpu())
        report = audit_report(audit, earlier_audit, MAX_ROWS)
        if earlier_audit and audit.kernels:
            show_comparison(report)
    # The uploader follows the headline, so an example's advice goes below it to keep it in view.
    with headline if upload else st.container():
        show_advice(audit)
    if audit.kernels:
        show_audit(audit, earlier_audit, report)


def audit_earlier_upload(upload: ParsedUpload[Auditor], gpu: GpuSpec | None) -> Audit | None:
    """Audit the earlier profile. If it cannot be read, show a warning and return None."""
    try:
        return upload.read()(upload.name, gpu)
    except InputError as error:
        st.warning(escape_markdown(f"The earlier profile was not compared. {error}"))
        return None


def show_comparison(report: Report) -> None:
    """Show what has changed since the earlier profile."""
    show_verdict(Verdict.from_finding("neutral", report.finding), key="compared")
    show_table(report.table("changed_launches"))
    show_table(report.table("changes"))


def show_audit(audit: Audit, earlier_audit: Audit | None, report: Report) -> None:
    """Show an audit's charts, tables and downloads."""
    for picture in report.pictures:
        show_picture(picture)
    show_ranked_kernels(audit, report.table("kernels"))
    with st.sidebar:
        for suffix, write in WRITERS.items():
            label = f"audit{suffix}"
            file_name = f"{audit.file_name.partition('.')[0]}-{label}"
            download_button(label, partial(write, audit, earlier_audit), file_name)


def show_ranked_kernels(audit: Audit, kernels: Table[Any]) -> None:
    """Show the table of kernels, and the details of the kernel that the user selects."""
    labels = kernels.values("kernel")
    key = f"audit.kernel.{audit.launches}.{audit.kernel_us}.{len(audit.gpus)}"
    st.markdown("**Kernels**, ranked by the most time that could be saved. Click one for details.")
    table_place = st.container()
    if len(audit.kernels) > MAX_ROWS:
        st.caption(f"The table shows the first {MAX_ROWS} kernels.")
    near_grid_limit = [
        f"{kernel.label} (row {row})"
        for row, kernel in enumerate(audit.kernels, 1)
        if any(problem.kind == "grid_limit" for problem in kernel.findings)
    ]
    if near_grid_limit:
        names = ", ".join(near_grid_limit[:MAX_KERNELS_IN_WARNING])
        st.warning(
            escape_markdown(
                "If the batch size grows enough, these kernels will exceed the grid limit of "
                f"65,535 blocks: {names}."
            )
        )
    selected_row = st.selectbox(
        "Kernel", range(len(labels)), 0, lambda row: labels[row], **preserved_control(key)
    )
    with table_place:
        show_sortable_table(
            kernels,
            f"{key}.rows",
            max_height=320,
            column_keys=TABLE_COLUMNS,
            on_open=lambda row: st.session_state.update({key: row}),
            row_ids=range(len(labels)),
            open_id=selected_row,
        )
    if audit.kernels[selected_row].is_graph:
        st.markdown(
            escape_markdown(
                "The profiler recorded each CUDA graph as a single event. "
                f"{audit_text.GRAPH_ADVICE}"
            )
        )
    else:
        show_kernel_details(audit.kernels[selected_row])


show_page("audit", audit_page)
