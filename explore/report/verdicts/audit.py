"""The verdict on an audit, which looks for wasteful launches in a profile."""

from dataclasses import replace

from gridstride.explore.audit.analysis import Audit
from gridstride.explore.audit.step_time import StepSummary
from gridstride.explore.formatting import format_rounded_latency
from gridstride.explore.report.audit_advice import is_fully_judged
from gridstride.explore.report.audit_text import (
    audit_finding,
    audit_notes,
    has_large_saving,
    is_mostly_exempt,
)
from gridstride.explore.report.report import Metric, count_metric
from gridstride.explore.report.verdict import Tone, Verdict
from gridstride.kernels.units import format_latency


def audit_verdict(audit: Audit) -> Verdict:
    """Name the best change, or else the largest cause of wasted time and its first kernel."""
    is_wasteful = has_large_saving(audit)
    is_in_doubt = not is_fully_judged(audit, audit.step) if audit.step else is_mostly_exempt(audit)
    tone: Tone
    if is_wasteful:
        tone = "warning"
    elif audit.limitation or audit.graph_launches or not audit.kernel_us or is_in_doubt:
        tone = "unknown"
    else:
        tone = "good"
    verdict = Verdict.from_finding(tone, audit_finding(audit), _metrics(audit))
    if is_wasteful and not audit.step:
        verdict = replace(verdict, advice=f"{verdict.advice} Start with {audit.kernels[0].label}.")
    return verdict.with_details(*audit_notes(audit))


def _metrics(audit: Audit) -> list[Metric]:
    if not audit.kernels:
        return []
    if audit.step and audit.step.host_us:
        return _step_metrics(audit, audit.step)
    total_us = audit.kernel_us
    metrics = [Metric("kernel_us", "Kernel time (recorded)", total_us, format_latency(total_us))]
    saving_us = sum(bound_us for _, bound_us in audit.causes.values())
    if saving_us and not audit.step:
        text = f"at most {format_latency(saving_us)}"
        metrics.append(Metric("bound_us", "Saving from all fixes", saving_us, text))
    return [*metrics, count_metric("launches", "Launches", audit.launches)]


def _step_metrics(audit: Audit, step: StepSummary) -> list[Metric]:
    wall_label = "Step time (estimated)" if step.steps else "Wall time (estimated)"
    wall_help = "The time without the profiler, which slows the host."
    launches_label = "Launches per step" if step.steps > 1 else "Launches"
    return [
        Metric(
            "wall_us", wall_label, step.wall_us, format_rounded_latency(step.wall_us), wall_help
        ),
        Metric("gpu_us", "GPU busy (recorded)", step.gpu_us, format_rounded_latency(step.gpu_us)),
        count_metric("launches", launches_label, round(audit.launches / max(step.steps, 1))),
    ]
