"""`gridstride estimate`."""

import sys
from typing import Any

import click

from gridstride.explore.commands.terminal.flags import choice_from, question_flags, workload_from
from gridstride.explore.commands.terminal.options import ANSWER_IS_NO, gpu_flag, json_flag
from gridstride.explore.commands.terminal.output import print_json, print_table, say
from gridstride.explore.model.estimate import estimate, estimate_finding
from gridstride.explore.runs.library import Library
from gridstride.explore.runs.store import Store
from gridstride.explore.wording import between
from gridstride.explore.workloads.plans import plan_workload
from gridstride.kernels.units import format_latency, format_share


@click.command(params=question_flags())
@gpu_flag
@json_flag
def command(gpu: str | None, as_json: bool, **flags: Any) -> None:
    """Estimate a latency, and where it goes, from the plan. It needs no GPU.

    If these very launches were recorded on that card, it gives the recorded latency.
    """
    workload, library = workload_from(flags), Library.for_store(Store.of_owner())
    card = library.card(gpu)
    calibration = library.calibration_for(card, workload.op)
    plans = plan_workload(workload, choice_from(flags), calibration.gpu)
    if plans.violations:
        reason = f"This cannot launch. {plans.refusal}"
        answer = {"ok": False, "latency_us": None, "source": "estimated", "reason": reason}
        print_json(answer) if as_json else say(reason)
        sys.exit(ANSWER_IS_NO)
    found = estimate(plans, calibration, library.recorded)
    latency = found.latency_us
    if as_json:
        return print_json(
            {
                "ok": True,
                "latency_us": latency.value,
                "error_band_us": None if calibration.carried_from else [latency.low, latency.high],
                "carried_from": calibration.carried_from or None,
                "source": found.source,
                "gpu": calibration.gpu.name,
                "parts_us": found.parts_us,
            }
        )
    say(estimate_finding("", {"": found}))
    if latency.value:
        print_table(
            [
                {
                    "": part,
                    "time": format_latency(time),
                    "share": format_share(time / latency.value),
                }
                for part, time in found.parts_us.items()
            ]
        )
    if latency.value and found.source == "estimated":
        band = f"The error band is {between(latency)}. " if latency.half_width else ""
        say(band + found.band_words)
    return say(f"Latency {found.provenance}. Nothing was launched.")
