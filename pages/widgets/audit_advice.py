"""The advice on the Audit page: each change with its evidence and the line to paste."""

import streamlit as st

from gridstride.explore.audit.analysis import Audit
from gridstride.explore.report.audit_advice import describe_saving
from gridstride.pages.widgets.display import escape_markdown, show_captions


def show_advice(audit: Audit) -> None:
    """Draw one card for each piece of advice, best first."""
    for number, advice in enumerate(audit.advice, 1):
        with st.container(border=True, key=f"audit-advice-{number}", gap="xsmall"):
            action = escape_markdown(advice.action)
            saving = escape_markdown(describe_saving(audit, advice))
            st.markdown(f"**{action}** to save {saving}.  \n{escape_markdown(advice.evidence)}")
            if advice.code:
                st.code(advice.code, "python", wrap_lines=True)
                show_captions([advice.caveat])
            else:
                st.markdown(escape_markdown(advice.caveat))
