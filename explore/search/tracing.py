"""Block timelines, which show when and on which SM each block of a launch ran.

A timeline comes from a separate, instrumented launch, so tracing never affects a measured latency.
"""

from collections.abc import Mapping

from gridstride.explore.execution.executor import WorkerExecutor
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.workloads.plans import plan_workload
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import KernelChoice, Op
from gridstride.kernels.runtime.timeline import Timeline, check_traceable
from gridstride.kernels.units import count_noun, format_latency, format_percent
from gridstride.kernels.workload import Workload

# A caption mentions idle blocks or a tail only above these fractions of the launch's duration.
_NOTABLE_IDLE_SHARE = 0.2
_NOTABLE_TAIL_SHARE = 0.01


def choices_to_compare(op: Op, chosen: str, choice: KernelChoice) -> dict[str, KernelChoice]:
    """Return the user's configuration, named `chosen`, and then the presets from best to worst."""
    presets = {name: KernelChoice(name) for name in reversed(list(op.gpu_presets))}
    return {chosen: choice} | presets


def trace_choices(
    workload: Workload, choices: Mapping[str, KernelChoice], cold: bool, progress: Progress
) -> dict[str, Timeline | str]:
    """Trace a workload of one call on the GPU, once for each named configuration.

    Each name maps to its timeline, or to the reason why it could not be traced.
    """
    executor = WorkerExecutor("gpu", progress.cancelled)
    timelines: dict[str, Timeline | str] = {}
    for index, (name, choice) in enumerate(choices.items()):
        progress.report(index / len(choices), f"Tracing {name}")
        try:
            (plan,) = plan_workload(workload, choice, executor.device.spec).per_call
            check_traceable(plan)
            timelines[name] = executor.trace(workload, choice, cold)
        except InputError as error:
            timelines[name] = str(error)
    return timelines


def trace_largest(run: LaunchRun, progress: Progress) -> dict[str, Timeline | str]:
    """Trace a run's largest call, with the run's configuration and the best other preset."""
    request = run.request
    workload = request.workload
    largest = workload.with_only_call(workload.largest_call)
    choices = choices_to_compare(built_in_op(workload.op), run.chosen, request.choice)
    first_two = dict(list(choices.items())[:2])
    return trace_choices(largest, first_two, request.sampling.cold, progress)


def timeline_caption(timeline: Timeline) -> str:
    """Describe a timeline's size, and the main way in which it left the GPU underused."""
    duration_us = timeline.duration_us
    blocks = count_noun(timeline.blocks, "block")
    caption = f"The trace covers {blocks} over {format_latency(duration_us)}."
    if timeline.idle_us > _NOTABLE_IDLE_SHARE * duration_us:
        idle_share = format_percent(timeline.idle_us / duration_us)
        return (
            f"{caption} For {idle_share} of that time, almost all the running blocks had no work."
        )
    if timeline.last_tensor is not None:
        return f"{caption} At the end, only tensor {timeline.last_tensor + 1:,} still had work."
    if timeline.tail_us < _NOTABLE_TAIL_SHARE * duration_us:
        return f"{caption} The GPU stayed busy almost to the end."
    tail_share = format_percent(timeline.tail_us / duration_us)
    return (
        f"{caption} For the last {tail_share} of that time, the number of running blocks was "
        "below half of its peak."
    )
