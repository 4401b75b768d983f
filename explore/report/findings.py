"""Headlines (findings) for plans and runs. A headline gives the verdict at the top of a report."""

from collections.abc import Mapping

from gridstride.explore.formatting import (
    as_sentence,
    describe_difference,
    recorded_prefix,
)
from gridstride.explore.model.calibration import Calibration
from gridstride.explore.model.causes import explain_overheads
from gridstride.explore.report.check_notes import tolerance_hint, unwritten_warning
from gridstride.explore.report.diagnosis import diagnosis_verdict
from gridstride.explore.report.dispatch import dispatch_headline
from gridstride.explore.report.sweep_findings import sweep_finding
from gridstride.explore.request.request import CUSTOM_CONFIG_NAME
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.run import Run
from gridstride.explore.workloads.plans import WorkloadPlans
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import PresetName, name_in_sentence
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import CpuSpec
from gridstride.kernels.units import count_noun, format_bytes, format_latency

_FAILURE_PHRASES = {"illegal": "cannot launch", "wrong": "produced incorrect output"}


def plan_finding(plan: Plan, calibration: Calibration | None = None) -> str:
    """Return a plan's headline, which says what the model expects to limit its speed."""
    if not plan.launches:
        return "The output is empty, so nothing is launched."
    if plan.violations:
        return f"This configuration cannot launch. {plan.rejection_reason}"
    bottleneck = _describe_bottleneck(plan, calibration)
    if len(plan.launches) > 1:
        return f"The call is split into {len(plan.launches):,} launches. {bottleneck}"
    return bottleneck


def _describe_bottleneck(plan: Plan, calibration: Calibration | None) -> str:
    """Name the two largest costs of a plan, or say that only memory bandwidth limits it."""
    causes = list(dict.fromkeys(explain_overheads(plan, calibration).values()))
    if len(causes) > 1:
        return f"{as_sentence(causes[0])} Also, {causes[1]}."
    if causes:
        return as_sentence(causes[0])
    if 2 * plan.idle_blocks > plan.blocks:
        return (
            f"{plan.idle_blocks:,} of the {plan.blocks:,} blocks are idle, but they are not the "
            "bottleneck. Starting the idle blocks takes less time than moving the "
            f"{format_bytes(plan.call.bytes_moved)} of data."
        )
    worker = "thread" if isinstance(plan.device, CpuSpec) else "block"
    busy_workers = count_noun(plan.blocks - plan.idle_blocks, worker)
    subject = "This launch" if len(plan.launches) == 1 else "The call"
    return (
        f"{subject} should be limited only by memory bandwidth. The work is spread over "
        f"{busy_workers}."
    )


def preset_refusals(
    presets: Mapping[PresetName, WorkloadPlans | InputError], besides: str
) -> list[str]:
    """Explain why presets cannot launch a workload, skipping the one named `besides`."""
    refusals = []
    for name, plans in presets.items():
        if name == besides:
            continue
        subject = name_in_sentence(name, is_first_word=True)
        if isinstance(plans, InputError):
            refusals.append(f"{subject} cannot launch. {plans}")
        elif plans.violations:
            refusals.append(f"{subject} cannot launch. {plans.violations_message}")
    return refusals


def run_finding(run: Run) -> str:
    """Return the headline of any run. A recorded run's headline starts by saying so."""
    if isinstance(run, LaunchRun):
        return " ".join(filter(None, [_launch_finding(run), diagnosis_verdict(run)]))
    finding = dispatch_headline(run) if isinstance(run, RuleRun) else sweep_finding(run)
    return recorded_prefix(run.source, run.device_name, ".") + finding


def provenance_note(run: Run) -> str:
    """Return a sentence that says where a run's latencies came from."""
    return f"Latencies were {run.provenance}."


def _launch_finding(run: LaunchRun) -> str:
    """Give the chosen configuration's latency and what limited it, or say why it failed."""
    chosen = run.totals[run.chosen]
    subject = _launch_subject(run)
    if chosen.status != "ok":
        failure = _FAILURE_PHRASES.get(chosen.status, "failed")
        return f"{subject} {failure}. {chosen.reason} {tolerance_hint(run)}".strip()
    if not chosen.latency_us:
        return "The output is empty, so nothing was launched."
    timing = f"{subject} took {format_latency(chosen.latency_us.value)}"
    call_count = run.request.target.call_count
    if call_count > 1:
        timing += f" for all {call_count:,} calls"
    prefix = recorded_prefix(run.source, run.device_name, ":")
    cause = as_sentence(run.cause) if run.cause else ""
    return " ".join(filter(None, [unwritten_warning(run), f"{prefix}{timing}.", cause]))


def _launch_subject(run: LaunchRun) -> str:
    """Name the configuration that the user chose, for the start of a sentence."""
    if run.chosen == CUSTOM_CONFIG_NAME:
        return "Your launch"
    return name_in_sentence(run.chosen, is_first_word=True)


def launch_comparison(run: LaunchRun) -> str:
    """Compare the chosen configuration with the fastest other one. Return "" if there is none."""
    chosen_us = run.totals[run.chosen].latency_us
    alternatives = {
        name: point.latency_us
        for name, point in run.totals.items()
        if point.latency_us and name != run.chosen
    }
    if not chosen_us or not alternatives:
        return ""
    fastest = min(alternatives, key=lambda name: alternatives[name].value)
    subject = _launch_subject(run)
    if difference := describe_difference(chosen_us, alternatives[fastest]):
        return (
            f"{subject} is {difference} than {name_in_sentence(fastest)}, the fastest alternative."
        )
    return f"{subject} is tied with {name_in_sentence(fastest)}, the fastest alternative."
