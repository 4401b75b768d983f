"""The workbench's tab that shows the GPUs and the sizes on which the kernel breaks."""

import streamlit as st

from gridstride.explore.execution.analysis_tasks import Call
from gridstride.explore.limits import source_analysis as steps
from gridstride.explore.report.breaking_report import (
    breaking_report,
    breaking_tone,
    find_where_it_breaks,
)
from gridstride.explore.report.verdict import Verdict
from gridstride.kernels.errors import InputError
from gridstride.pages.widgets.display import escape_markdown, show_captions
from gridstride.pages.widgets.report import show_picture, show_table, show_warnings
from gridstride.pages.widgets.verdict import show_verdict
from gridstride.pages.widgets.workbench_analysis import (
    Analysis,
    replace_awaited_task,
    rerun_when_ended,
)

_TASK = "workbench.limits_task"
_SECONDS = 300
_STOPPED = (
    'The check of GPU and size limits took too long. Click "Save the description", and run '
    "`gridstride check` on the downloaded file instead."
)


def show_where_it_breaks(analysis: Analysis) -> None:
    """Check the described kernel in the background, and draw the result once it is ready."""
    if not analysis.description or not analysis.compiled or not analysis.source:
        st.caption(
            "To check the limits, make sure that the kernel compiles and that its launch settings "
            "are valid."
        )
        return
    arguments = analysis.description, analysis.gpu, dict[str, tuple[int, int]]()
    call = Call(find_where_it_breaks, arguments, _SECONDS, _STOPPED, analysis.source.program.stamp)
    task = steps.RUNNER.cached(call)
    replace_awaited_task(_TASK, task)
    if not task.wait(0):
        st.caption("Compiling the kernel for each GPU generation, and trying other problem sizes…")
        rerun_when_ended(task)
        return
    try:
        result = task.result()
    except InputError as error:
        st.warning(escape_markdown(str(error)))
        return
    report = breaking_report(result)
    verdict = Verdict.from_finding(breaking_tone(result), report.finding)
    show_verdict(verdict, key="limits")
    for picture in report.pictures:
        show_picture(picture)
    show_captions(report.table("sizes").values("text"))
    show_table(report.table("gpus"))
    show_warnings(report)
    show_captions(report.note_texts("remark"))
