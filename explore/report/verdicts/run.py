"""The verdict on a run: a launch, a sweep or a dispatch rule."""

from dataclasses import replace

from gridstride.explore.formatting import as_sentence, format_latency_for_source, recorded_prefix
from gridstride.explore.report.check_notes import unwritten_warning
from gridstride.explore.report.diagnosis import diagnosis_verdict
from gridstride.explore.report.dispatch import dispatch_headline
from gridstride.explore.report.report import Metric, Report
from gridstride.explore.report.run_report import run_report
from gridstride.explore.report.sweep_findings import (
    near_miss_note,
    output_check_note,
    sweep_finding,
)
from gridstride.explore.report.verdict import Tone, Verdict
from gridstride.explore.request.axes import format_config
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.recommendation import Recommendation, recommend
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.records.sweep_run import SweepRun

# A launch is called wasteful if it takes this many times as long as an alternative.
_WASTEFUL_RATIO = 1.1
# With no faster alternative, a launch is called good if it has this share of a copy's bandwidth.
_GOOD_SHARE_OF_COPY = 0.85
# The cause of a run with several calls names the worst call first, and then has these words.
_WORST_CALL_WORDS = ", where the most time is lost, "
# The cause of an efficient launch has a second clause, which starts with these words.
_REMAINDER_WORDS = ", and the remaining time "


def run_verdict(run: Run) -> Verdict:
    """Return any run's verdict. If the run was recorded, the advice starts by saying so."""
    report = run_report(run)
    if isinstance(run, LaunchRun):
        verdict = _launch_verdict(run, report)
    elif isinstance(run, RuleRun):
        tone: Tone = "good" if run.finished and not run.is_estimated else "unknown"
        verdict = Verdict.from_finding(tone, dispatch_headline(run), report.metrics)
    else:
        verdict = _sweep_verdict(run, report)
    if isinstance(run, LaunchRun | SweepRun):
        verdict = _with_diagnosis(verdict, run)
    prefix = recorded_prefix(run.source, run.device_name, ".")
    verdict = replace(verdict, advice=f"{prefix}{verdict.advice}".strip())
    return verdict.with_details(*report.note_texts("remark"))


def _with_diagnosis(verdict: Verdict, run: LaunchRun | SweepRun) -> Verdict:
    """Let what the simulator found set the tone. An error that it found becomes the headline."""
    diagnosis = diagnosis_verdict(run)
    if not run.simulated or not diagnosis or verdict.tone == "bad":
        return verdict
    if not run.simulated.errors:
        return replace(verdict, tone="warning")
    advice = f"{verdict.headline} {verdict.advice}".replace(diagnosis, "").strip()
    return replace(verdict, tone="bad", headline=diagnosis, advice=advice)


def _launch_verdict(run: LaunchRun, report: Report) -> Verdict:
    """Say what limited the chosen configuration, and compare it with the fastest alternative."""
    chosen = run.totals[run.chosen]
    finding = report.finding.removeprefix(recorded_prefix(run.source, run.device_name, ":"))
    if chosen.status != "ok":
        return Verdict.from_finding("bad", finding)
    if not chosen.latency_us:
        return Verdict("neutral", finding)
    summary = " ".join(report.note_texts("summary"))
    if unwritten_warning(run):
        return Verdict.from_finding("warning", f"{finding} {summary}", report.metrics)
    tone = _launch_tone(run)
    if not run.cause:
        return Verdict.from_finding(tone, f"{finding} {summary}", report.metrics)
    worst_call, _, cause = run.cause.rpartition(_WORST_CALL_WORDS)
    if worst_call:
        summary = f"The most time is lost {worst_call}. {summary}"
    cause, separator, remainder = cause.partition(_REMAINDER_WORDS)
    if separator:
        summary = f"The remaining time {remainder}. {summary}"
    if cause.startswith("it "):
        cause = f"this launch {cause.removeprefix('it ')}"
    return Verdict(tone, as_sentence(cause), report.metrics, summary, [finding])


def _launch_tone(run: LaunchRun) -> Tone:
    chosen = run.totals[run.chosen]
    latency = chosen.latency_us
    for point in run.totals.values():
        other = point.latency_us
        if not latency or not other or not latency.differs_from(other):
            continue
        if latency.value > _WASTEFUL_RATIO * other.value:
            return "warning"
    return "good" if (chosen.share_of_copy or 0) >= _GOOD_SHARE_OF_COPY else "neutral"


def _sweep_verdict(sweep: SweepRun | ImportedRun, report: Report) -> Verdict:
    """Say which configuration to use, or else what the sweep found."""
    finding = sweep_finding(sweep)
    best = recommend(sweep)
    if not sweep.ranking.groups:
        return Verdict.from_finding("bad" if sweep.finished else "unknown", finding)
    if not best:
        return Verdict.from_finding("neutral", finding, report.metrics)
    metrics = _with_starting_latency(best, report)
    if sweep.is_estimated:
        return _estimated_verdict(best, metrics).with_details(finding, best.per_call_note)
    if unwritten_warning(best.sweep):
        return Verdict.from_finding("warning", finding, metrics)
    is_settled = sweep.finished and not sweep.disturbances
    return Verdict.from_finding("good" if is_settled else "unknown", finding, metrics)


def _estimated_verdict(best: Recommendation, metrics: list[Metric]) -> Verdict:
    """Suggest a configuration. The tone is unknown unless both of its latencies were recorded."""
    if best.changes_anything:
        headline = f"Try {format_config(best.swept_knobs)}."
    elif best.had_no_alternative:
        headline = "This launch has only one configuration, so there is nothing to tune."
    else:
        headline = (
            "Keep the starting configuration, because no other configuration is expected to be "
            "clearly faster."
        )
    sources = {best.sweep.source_of(point) for point in (best.point, best.start) if point}
    gpu = best.device.name
    if "estimated" in sources:
        advice = (
            f"This advice relies on estimates for the {gpu}. To confirm the advice, tune on that "
            "GPU."
        )
        notes = [output_check_note(best), near_miss_note(best), advice]
        return Verdict("unknown", headline, metrics, " ".join(filter(None, notes)))
    advice = f"These figures were recorded on the {gpu}. Latencies marked ≈ are estimates."
    return Verdict("good", headline, metrics, advice)


def _with_starting_latency(best: Recommendation, report: Report) -> list[Metric]:
    """Return the report's figures, with the starting latency in place of the count evaluated."""
    if not best.changes_anything or not best.start or not best.start.latency_us:
        return list(report.metrics)
    source = best.sweep.source_of(best.start)
    latency_us = best.start.latency_us.value
    text = format_latency_for_source(latency_us, source)
    start = Metric("start_us", f"Before tuning ({source})", latency_us, text)
    return [start, *(metric for metric in report.metrics if metric.id != "evaluated")]
