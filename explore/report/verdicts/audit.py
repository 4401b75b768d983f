"""The verdict on an audit, which looks for wasteful launches in a profile."""

from dataclasses import replace

from gridstride.explore.audit.analysis import Audit
from gridstride.explore.report.audit_text import audit_finding, audit_notes, has_large_saving
from gridstride.explore.report.report import Metric, count_metric
from gridstride.explore.report.verdict import Tone, Verdict
from gridstride.kernels.units import format_latency


def audit_verdict(audit: Audit) -> Verdict:
    """Name the largest cause of wasted time, and the kernel to look at first."""
    is_wasteful = has_large_saving(audit)
    tone: Tone
    if is_wasteful:
        tone = "warning"
    elif audit.limitation or audit.graph_launches or not audit.kernel_us:
        tone = "unknown"
    else:
        tone = "good"
    verdict = Verdict.from_finding(tone, audit_finding(audit), _metrics(audit))
    if is_wasteful:
        verdict = replace(verdict, advice=f"{verdict.advice} Start with {audit.kernels[0].label}.")
    return verdict.with_details(*audit_notes(audit))


def _metrics(audit: Audit) -> list[Metric]:
    if not audit.kernels:
        return []
    total_us = audit.kernel_us
    metrics = [Metric("kernel_us", "Kernel time (recorded)", total_us, format_latency(total_us))]
    if saving_us := sum(bound_us for _, bound_us in audit.causes.values()):
        text = f"at most {format_latency(saving_us)}"
        metrics.append(Metric("bound_us", "Saving from all fixes", saving_us, text))
    return [*metrics, count_metric("launches", "Launches", audit.launches)]
