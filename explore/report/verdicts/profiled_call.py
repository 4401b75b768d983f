"""Judges the tuning of a built-in op against the time that the same call took in a profile."""

from collections.abc import Callable
from dataclasses import replace

from gridstride.explore.audit.built_in_call import MIN_GAIN_OVER_PROFILE, BuiltInCall
from gridstride.explore.formatting import format_rounded_latency
from gridstride.explore.report.report import Metric
from gridstride.explore.report.verdict import Verdict
from gridstride.kernels.units import format_latency


def describe_built_in_call(call: BuiltInCall) -> str:
    """Say how the built-in op differs from the profiled call."""
    text = f"gridstride has its own `{call.workload.op}` kernel, which is not the profiled one."
    if call.is_permuted:
        return f"{text} It gets these channels-last shapes with the channel axis moved to the end."
    if not call.has_same_layout:
        return (
            f"{text} It takes only contiguous tensors, and this call's are not contiguous, so "
            "the two times cannot be compared."
        )
    return text


def tuning_outlook(call: BuiltInCall, estimate_us: Callable[[], float | None]) -> tuple[bool, str]:
    """Return whether tuning the built-in op can help, and a sentence that says why or why not."""
    if not call.has_same_layout:
        return False, ""
    profiled = format_latency(call.profiled_us)
    if call.is_tiny:
        return False, f"The profiled launch takes only {profiled}, so tuning would not help."
    tuned_us = estimate_us()
    if tuned_us is None:
        return False, "Its latency cannot be estimated for this call on this GPU."
    tuned = f"After tuning, it would take an estimated {format_rounded_latency(tuned_us)}"
    if call.profiled_us >= MIN_GAIN_OVER_PROFILE * tuned_us:
        return True, f"{tuned}, compared with {profiled} in your profile."
    return False, f"{tuned}, which is not clearly faster than the {profiled} in your profile."


def with_profiled_time(verdict: Verdict, profiled_us: float) -> Verdict:
    """Make the profiled time the baseline of a tuning verdict, in place of the starting preset."""
    profiled = format_latency(profiled_us)
    help_text = "This is the profiled kernel's time. The other figures are for gridstride's kernel."
    baseline = Metric("profiled_us", "Your profile (recorded)", profiled_us, profiled, help_text)
    kept = [metric for metric in verdict.metrics if metric.id not in ("start_us", "speed_up")]
    verdict = replace(verdict, metrics=[baseline, *kept])
    tuned_us = next((metric.value for metric in kept if metric.id == "latency_us"), None)
    if not tuned_us or verdict.tone == "bad":
        return verdict
    ratio = profiled_us / tuned_us
    if ratio >= MIN_GAIN_OVER_PROFILE:
        help_text = "This is the time in your profile, divided by the tuned latency."
        speed_up = Metric("speed_up", "Speed-up", ratio, f"about {ratio:,.1f}×", help_text)
        note = "These results are for gridstride's own kernel, not the one in your profile."
        advice = f"{note} {verdict.advice}".strip()
        return replace(verdict, metrics=[baseline, *kept[:1], speed_up], advice=advice)
    return replace(
        verdict,
        tone="neutral",
        headline="Keep the kernel in your profile, because this one is not clearly faster.",
        advice="These results are for gridstride's own kernel, with the same shapes.",
        details=[f"{verdict.headline} {verdict.advice}", *verdict.details],
    )
