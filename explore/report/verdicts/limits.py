"""The verdict on a launch that was checked against a GPU's limits."""

from gridstride.explore.limits.cuda_errors import CudaError, limit_label
from gridstride.explore.limits.prediction import Prediction
from gridstride.explore.report.report import Metric, count_metric
from gridstride.explore.report.terms import TERMS
from gridstride.explore.report.verdict import Tone, Verdict

_METHOD = (
    "The launch is compared with NVIDIA's published limits for this GPU. An unknown value is "
    "assumed to be as small as possible. So if a broken limit is reported, the launch breaks that "
    "limit whatever the unknown values are."
)


def limits_verdict(prediction: Prediction, error: CudaError | None) -> Verdict:
    """Say whether a launch is legal, and how to fix it. `error` is one that the user pasted."""
    metrics = _metrics(prediction)
    if error and prediction.ok:
        advice = "\n".join(filter(None, [error.next_step, prediction.index_warning]))
        return Verdict("bad", error.finding, metrics, advice, [_METHOD])
    problems = [violation.cause for violation in prediction.violations]
    problems += filter(None, [prediction.fault, prediction.index_warning])
    if problems:
        tone: Tone = "warning" if prediction.ok else "bad"
        fix = prediction.violations[0].fix if prediction.violations else ""
        return Verdict(tone, prediction.finding, metrics, "\n".join(problems), [_METHOD], fix)
    if prediction.unchecked:
        labels = ", ".join(map(limit_label, prediction.unchecked))
        advice = f"Not checked: {labels}. Paste more details, or enter them in the sidebar."
        headline = (
            f"This launch could not be fully checked against the {prediction.gpu.name}'s limits."
        )
        return Verdict("unknown", headline, metrics, advice, [prediction.finding, _METHOD])
    return Verdict.from_finding("good", prediction.finding, metrics).with_details(_METHOD)


def _metrics(prediction: Prediction) -> list[Metric]:
    """Return the first broken limit and its usage, or else the launch's known figures."""
    for gauge in prediction.gauges:
        if gauge.broken and gauge.value > gauge.maximum:
            return [
                count_metric("requested", f"Requested ({limit_label(gauge.limit)})", gauge.value),
                count_metric("limit", "Limit", gauge.maximum),
            ]
    probe = prediction.probe
    metrics = []
    if prediction.knows("grid"):
        metrics.append(count_metric("blocks", "Blocks", probe.blocks))
    if prediction.knows("block"):
        metrics.append(count_metric("block_threads", "Threads per block", probe.block_threads))
    if prediction.violations or not prediction.knows("block"):
        return metrics
    is_exact = prediction.occupancy_is_known
    fraction = prediction.occupancy.fraction
    text = f"{fraction:.0%}" if is_exact else f"at most {fraction:.0%}"
    metrics.append(Metric("occupancy", "Occupancy", fraction, text, TERMS["occupancy"]))
    if prediction.knows("grid"):
        waves = prediction.waves
        text = f"{waves:,}" if is_exact else f"at least {waves:,}"
        metrics.append(Metric("waves", "Waves", waves, text, f"{TERMS['wave']} {TERMS['SM']}"))
    return metrics
