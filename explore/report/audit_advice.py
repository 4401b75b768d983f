"""Describes an audit's advice: as a headline, as a table, and as JSON."""

from functools import partial
from typing import Any

from gridstride.explore.audit.advice.advice import Advice
from gridstride.explore.audit.analysis import Audit
from gridstride.explore.audit.step_time import StepSummary
from gridstride.explore.formatting import format_rounded_latency
from gridstride.explore.report.table import Column, Table
from gridstride.kernels.names import COMMUNICATION, LIBRARY
from gridstride.kernels.units import count_noun, format_latency, format_percent

_MIN_LARGE_SAVING = 0.1  # If no change saves this share of a step, there is little to gain.
_MIN_UNANALYSED_SHARE = 0.25  # With more communication or copying, a step cannot be judged.
_MIN_NOTED_PAUSE = 0.2


def has_large_step_saving(audit: Audit) -> bool:
    """Tell whether the best advice saves a large share of a PyTorch program's step."""
    if not (audit.step and audit.advice):
        return False
    return audit.advice[0].saving_us >= _MIN_LARGE_SAVING * audit.step.wall_us


def step_finding(audit: Audit, step: StepSummary) -> str:
    """Name the best change and its saving, or say that there is little to gain and why."""
    limit = _describe_limit(audit, step)
    if step.includes_start_up and not has_large_step_saving(audit):
        return limit
    if not audit.advice:
        return f"There is little to gain from a simple change. {limit}"
    best = audit.advice[0]
    saving = f"{_describe_share(best, step)} of {_time_name(step)}"
    if has_large_step_saving(audit):
        return f"{best.action} to save {saving}. {limit}"
    return f"There is little to gain from a simple change. The best would save {saving}. {limit}"


def is_fully_judged(audit: Audit, step: StepSummary) -> bool:
    """Tell whether the step is warmed up, and its time goes on work that the audit analyses."""
    return not (step.includes_start_up or step.is_host_bound or _describe_unanalysed(audit, step))


def _describe_unanalysed(audit: Audit, step: StepSummary) -> str:
    """Say whether communication or copies take much of the time, or else return ""."""
    communication = audit.share(audit.causes.get(COMMUNICATION, (0, 0))[0])
    if communication >= _MIN_UNANALYSED_SHARE:
        return (
            f"Communication takes {format_percent(communication)} of the kernel time, and "
            "gridstride does not analyse it."
        )
    if step.copy_us >= _MIN_UNANALYSED_SHARE * step.gpu_us:
        return (
            f"Memory copies take {format_percent(step.copy_us / step.gpu_us)} of the GPU time, and "
            "gridstride does not analyse them."
        )
    return ""


def _time_name(step: StepSummary) -> str:
    if not step.host_us:
        return "the GPU time"
    return "each step's time" if step.steps else "the wall time"


def _describe_share(advice: Advice, step: StepSummary) -> str:
    """Give a saving as a percentage. A large estimate is rounded, as it is not that precise."""
    share = advice.saving_us / step.wall_us
    if advice.is_upper_bound:
        return f"at most {format_percent(share)}"
    if share >= 0.2:
        share = round(share * 20) / 20
    return f"an estimated {format_percent(share)}"


def _describe_limit(audit: Audit, step: StepSummary) -> str:
    """Say what limits the speed of the step."""
    if step.includes_start_up:
        return "This profile includes start-up work, so profile a later step to see its wall time."
    if step.is_host_bound:
        return "The host (CPU) cannot keep the GPU busy, so faster kernels alone would save little."
    if unanalysed := _describe_unanalysed(audit, step):
        return unanalysed
    library = audit.share(audit.causes.get(LIBRARY, (0, 0))[0])
    if library > 0.5:
        return (
            f"Library kernels, such as matrix multiplications, take {format_percent(library)} of "
            "the kernel time."
        )
    if step.host_us:
        return "The GPU is busy for most of the time."
    return "This profile does not show whether the host keeps the GPU busy."


def step_notes(step: StepSummary) -> list[str]:
    """Say where the step's time comes from, and what it leaves out."""
    if not step.host_us:
        return ["A saving of GPU time shortens your program only if the host keeps the GPU busy."]
    if step.steps:
        subject = f"The profile holds {count_noun(step.steps, 'step')}. One step"
    else:
        subject = "The profile does not mark steps, so it counts as one. It"
    notes = [
        f"{subject} would take an estimated {format_rounded_latency(step.wall_us)} without the "
        "profiler, which slows the host. The GPU was busy for "
        f"{format_rounded_latency(step.gpu_us)} (recorded). The savings of different changes "
        "overlap, so they do not add up."
    ]
    if step.ignored_pause_us > _MIN_NOTED_PAUSE * step.wall_us:
        notes.append(
            f"The estimate leaves out {format_latency(step.ignored_pause_us)} in which the host "
            "paused. To see whether the pause recurs, profile several steps."
        )
    return notes


def describe_saving(audit: Audit, advice: Advice) -> str:
    """Describe what one piece of advice saves, as a phrase."""
    time = (
        format_latency(advice.saving_us)
        if advice.is_upper_bound
        else format_rounded_latency(advice.saving_us)
    )
    if audit.step:
        return f"{_describe_share(advice, audit.step)} ({time})"
    return f"at most {time}"


def _describe(audit: Audit, advice: Advice) -> str:
    """Describe a piece of advice in full, except for its code."""
    saving = describe_saving(audit, advice)
    return f"{advice.action} to save {saving}. {advice.evidence} {advice.caveat}".strip()


def advice_as_text(audit: Audit, advice: Advice) -> str:
    """Describe a piece of advice in plain text, with its code on a line of its own."""
    text = _describe(audit, advice).replace("`", "")
    return f"{text}\n    {advice.code}" if advice.code else text


def advice_table(audit: Audit) -> Table[Advice]:
    as_line = partial(advice_as_text, audit)
    columns: list[Column[Advice]] = [
        Column("action", "change", lambda advice: advice.action.replace("`", "")),
        Column("saving", "saving", lambda advice: describe_saving(audit, advice)),
        Column("code", "line to paste", lambda advice: advice.code),
        Column("why", "why", lambda advice: f"{advice.evidence} {advice.caveat}".replace("`", "")),
    ]
    return Table("advice", "What to do", audit.advice, columns, as_line=as_line)


def advice_json(audit: Audit) -> dict[str, Any]:
    """Return the keys of `--json` that describe the advice and the step."""
    advice_list = [
        {
            "kind": advice.kind,
            "text": _describe(audit, advice) + (f" `{advice.code}`" if advice.code else ""),
            "saving_us": advice.saving_us,
            "saving_is": "upper_bound" if advice.is_upper_bound else "estimated",
            "code": advice.code,
        }
        for advice in audit.advice
    ]
    step = audit.step and {
        "count": audit.step.steps or None,
        "gpu_us": audit.step.gpu_us,
        "estimated_wall_us": audit.step.wall_us if audit.step.host_us else None,
    }
    return {"advice": advice_list, "step": step}
