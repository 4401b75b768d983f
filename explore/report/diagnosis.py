"""What a measured run's report says about the simulation that ran beside the measurement."""

from typing import Any

from gridstride.explore.report.problems import describe_problem, messages_table
from gridstride.explore.report.table import Table
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.records.sweep_run import START, SweepRun

_LARGE_SPEED_UP = 1.1


def diagnosis_verdict(run: LaunchRun | SweepRun) -> str:
    """Return the sentence that follows the latency in a headline, or "" if there is none."""
    if not run.simulated:
        return ""
    if run.simulated.errors:
        sentence = f"The simulator found {describe_problem(run.simulated.errors[0])}"
        if _has_correct_output(run):
            sentence += ", although the output passed its checks"
        return f"{sentence}."
    if not run.simulated.findings or not _has_correct_output(run):
        return ""
    finding = run.simulated.findings[0]
    if finding.is_about_launch:
        action = "Change the launch" if isinstance(run, LaunchRun) else "Try other launch sizes"
    elif _has_large_speed_up(run):
        action = "To gain more, change the code"
    else:
        action = "Change the code, not the launch"
    return f"{action}: the simulator found {describe_problem(finding)}."


def _has_correct_output(run: LaunchRun | SweepRun) -> bool:
    if isinstance(run, LaunchRun):
        return run.totals[run.chosen].status == "ok"
    return bool(recommend(run))


def _has_large_speed_up(run: LaunchRun | SweepRun) -> bool:
    best = recommend(run)
    speed_up = best.speed_up_over(START) if best else None
    return bool(speed_up and speed_up.value >= _LARGE_SPEED_UP)


def diagnosis_tables(run: LaunchRun | SweepRun) -> list[Table[Any]]:
    if not run.simulated:
        return []
    return [
        messages_table("errors", "Errors (simulated)", run.simulated.errors),
        messages_table("findings", "What to change (simulated)", run.simulated.findings),
    ]


def diagnosis_remark(run: LaunchRun | SweepRun) -> str:
    """Say what was simulated, or return "" if nothing was."""
    if not run.simulated:
        return ""
    subject = "this launch"
    if isinstance(run, SweepRun):
        subject = f"the {'recommended' if recommend(run) else 'starting'} configuration"
    if run.simulated.sampled:
        subject = f"a sample of the blocks of {subject}"
    if run.simulated.errors or run.simulated.findings:
        return (
            f"The simulator ran {subject}. To see the counts for each source line, use `gridstride "
            "simulate`."
        )
    return f"The simulator ran {subject}, and found no errors and no clear performance problems."
