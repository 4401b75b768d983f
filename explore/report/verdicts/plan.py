"""The verdict on a plan, which has not been launched."""

from collections.abc import Mapping
from dataclasses import replace

from gridstride.explore.model.calibration import Calibration
from gridstride.explore.model.causes import explain_overheads
from gridstride.explore.model.estimate import Estimate, clearly_faster_alternative
from gridstride.explore.report.findings import plan_finding
from gridstride.explore.report.report import Metric, count_metric
from gridstride.explore.report.terms import TERMS
from gridstride.explore.report.verdict import Verdict
from gridstride.kernels.ops.op import name_in_sentence
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import CpuSpec
from gridstride.kernels.units import format_bytes, format_percent


def plan_verdict(
    plan: Plan, calibration: Calibration | None, name: str, estimates: Mapping[str, Estimate]
) -> Verdict:
    """Say what should limit a plan's speed.

    `estimates` holds any estimated latencies by configuration name. The plan's own is under `name`.
    """
    finding = plan_finding(plan, calibration)
    if not plan.launches:
        return Verdict("neutral", finding)
    metrics = _plan_metrics(plan)
    if plan.violations:
        return Verdict.from_finding("bad", finding, metrics)
    has_overheads = bool(explain_overheads(plan, calibration))
    verdict = Verdict.from_finding("warning" if has_overheads else "good", finding, metrics)
    if name not in estimates:
        return verdict.with_details("This is a prediction. Nothing has been launched.")

    estimate = estimates[name]
    label = f"Latency ({estimate.source})"
    latency = Metric("latency_us", label, estimate.latency_us.value, estimate.latency_text)
    verdict = replace(verdict, metrics=[latency, *metrics])
    if faster := clearly_faster_alternative(name, estimates):
        ratio = estimate.latency_us.value / estimates[faster].latency_us.value
        rounded = float(f"{ratio:.2g}")
        subject = name_in_sentence(faster, is_first_word=True)
        advice = f"{verdict.advice} {subject} should be about {rounded:,g}× faster.".strip()
        verdict = replace(verdict, advice=advice)
    error_band = estimate.error_band_text if estimate.source == "estimated" else ""
    return verdict.with_details(f"The latency was {estimate.provenance}. {error_band}")


def _plan_metrics(plan: Plan) -> list[Metric]:
    if isinstance(plan.device, CpuSpec):
        moved = plan.call.bytes_moved
        return [
            count_metric("threads", "Threads", plan.blocks),
            count_metric("cores", "Cores", plan.device.cores),
            Metric("bytes_moved", "Data moved", moved, format_bytes(moved)),
        ]
    idle_share = plan.idle_blocks / plan.blocks
    return [
        count_metric("blocks", "Blocks", plan.blocks, f"{TERMS['block']} {TERMS['SM']}"),
        Metric("idle_share", "Blocks with no work", idle_share, format_percent(idle_share)),
    ]
