"""Advise `gridstride.regrid` for a call to one of the kernels that it is known to speed up."""

import numpy as np

from gridstride.explore.audit.advice.advice import Advice
from gridstride.explore.audit.inputs import input_tensors
from gridstride.explore.audit.origins import remaining_share_after_regrid
from gridstride.explore.audit.step_time import StepModel
from gridstride.kernels.units import format_latency

# A regridded call is replayed as a CUDA graph, and the host checks each tensor before a replay.
_REPLAY_HOST_US = 20.0
_REPLAY_HOST_US_PER_TENSOR = 2.5


def advise_regrid(step: StepModel) -> Advice | None:
    candidates = [
        (site.total_us * (1 - remaining), index, remaining)
        for index, site in enumerate(step.sites)
        if (remaining := remaining_share_after_regrid(site.launch.name, site.caller)) < 1
        and input_tensors(site.caller)
    ]
    if not candidates:
        return None
    _, index, remaining = max(candidates)
    site = step.sites[index]
    launches = step.site_indices == index
    replay_us = _REPLAY_HOST_US + _REPLAY_HOST_US_PER_TENSOR * len(input_tensors(site.caller))
    return Advice(
        "regrid",
        f"Try `gridstride.regrid` on `{site.caller.operator}`",
        f"One call takes {format_latency(site.total_us / site.launches)} on the GPU. Its kernel "
        "accepts any grid size, and has run faster with another one in gridstride's benchmarks.",
        step.saving_us(np.where(launches, remaining, 1), added_host_us=launches * replay_us),
        "fast_call = gridstride.regrid(call, *args)",
        "`call` is a function that calls the operator. Print `fast_call` to see the measured gain, "
        "and use it in place of `call` only if it is faster.",
    )
