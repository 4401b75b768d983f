"""Advise on long pauses in which the host launches nothing, such as for loading data."""

import numpy as np

from gridstride.explore.audit.advice.advice import Advice
from gridstride.explore.audit.step_time import PAUSE_US, StepModel
from gridstride.kernels.units import format_latency


def advise_on_pauses(step: StepModel) -> Advice | None:
    pause_us = step.per_step(step.pause_us)
    if not pause_us:
        return None
    loading_us = step.per_step(np.array([duration for _, duration in step.host.data_loading]))
    if loading_us > pause_us / 2:
        return Advice(
            "data_loading",
            "Load batches in more worker processes",
            f"The host waits {format_latency(loading_us)} for the `DataLoader`.",
            step.saving_us(pause=max(1 - loading_us / pause_us, 0)),
            "loader = torch.utils.data.DataLoader(dataset, num_workers=8, pin_memory=True)",
            "Keep the loader's other arguments. If it already has workers, add more of them, or "
            "do less work on each sample.",
            is_upper_bound=True,
        )
    return Advice(
        "host_pauses",
        "Remove the host's long pauses between launches",
        f"The host spends {format_latency(pause_us)} in pauses of over {PAUSE_US / 1e3:g} ms "
        "between launches. No change to a kernel can shorten them.",
        step.saving_us(pause=0),
        caveat="To find their cause, profile with `with_stack=True` and use a trace viewer.",
        is_upper_bound=True,
    )
