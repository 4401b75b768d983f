"""Checking, before a sweep, whether a user's kernel is correct under a grid cap.

A kernel with no grid-stride loop skips elements when its grid is capped. One trial launch finds
that out, so that the sweep does not have to reject every cap separately.
"""

from itertools import islice

from gridstride.explore.execution.executor import Executor
from gridstride.explore.execution.worker.messages import MAX_UPCOMING, Batch
from gridstride.explore.request.axes import iter_configs
from gridstride.explore.request.request import Request
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import sm_or_core_count
from gridstride.kernels.runtime.sampling import SamplingOptions


def without_failing_caps(request: Request, executor: Executor) -> tuple[Request, list[str]]:
    """Remove the grid caps from a sweep if the kernel is correct only without a cap.

    Return the request to run, and a remark for the user if the caps were removed.
    """
    caps = request.axes.get("grid_cap", ())
    spec = executor.device.spec
    if not caps or not request.target.may_lack_grid_stride_loop:
        return request, []
    uncapped_blocks = request.plan_at({}, spec).launches[0].uncapped_x
    if set(caps) <= {"none"} or uncapped_blocks < 2:
        return request, []
    trial_config = {"grid_cap": str(min(sm_or_core_count(spec), uncapped_blocks // 2))}
    batch = Batch(
        target=request.target,
        candidates=[request.choice_at(trial_config), request.choice_at({"grid_cap": "none"})],
        upcoming=[] if request.budget else _uncapped_choices(request),
        sampling=SamplingOptions(request.sampling.cold, rounds=1),
        with_copy=False,
        time_limit=request.time_limit,
    )
    if not request.allows(trial_config) or request.plan_at(trial_config, spec).violations:
        return request, []
    capped, uncapped = executor.time(batch).points
    if capped.status != "wrong" or not uncapped.latency_us:
        return request, []
    remark = (
        "The search skipped all grid caps, because a test launch with a capped grid gave "
        f"incorrect output. {capped.reason}"
    )
    return _without_caps(request), [remark]


def _without_caps(request: Request) -> Request:
    return request.model_copy(update={"axes": {**request.axes, "grid_cap": ["none"]}})


def _uncapped_choices(request: Request) -> list[KernelChoice]:
    """Return the sweep's first configurations, to compile while the trial's arrays are made."""
    allowed = filter(request.allows, iter_configs(_without_caps(request).axes))
    return list(map(request.choice_at, islice(allowed, MAX_UPCOMING)))
