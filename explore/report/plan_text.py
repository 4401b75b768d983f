"""Descriptions of workloads and plans, as lines of text and table rows for pages and terminals."""

from gridstride.explore.execution.point import STATUS_LABELS, Point, Status
from gridstride.explore.formatting import Row
from gridstride.explore.request.axes import format_config
from gridstride.explore.workloads.plans import WorkloadPlans
from gridstride.kernels.ops.op import Op
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import CpuSpec
from gridstride.kernels.units import count_noun, format_bytes, format_dimensions, format_latency
from gridstride.kernels.workload import Workload

MAX_LAUNCH_ROWS = 200


def summarize_workload(workload: Workload) -> str:
    """Summarise a workload: its shapes, its calls, and how many bytes they read and write."""
    calls = workload.calls
    shapes = workload.shapes
    traffic = format_bytes(sum(call.bytes_moved for call in calls))
    shapes_text = format_dimensions(shapes[0])
    if len(shapes) > 1:
        shapes_text = f"{len(shapes):,} shapes, starting with {shapes_text}"
    if len(calls) > 1:
        calls_text = "one call per shape"
    else:
        calls_text = f"one call with output {format_dimensions(calls[0].output_shape)}"
    return f"{shapes_text}: {calls_text}. {traffic} read and written."


def explain_presets(op: Op, on_cpu: bool) -> str:
    """Say what each of an op's presets is, in full sentences."""
    if on_cpu:
        return (
            "The `before` preset gives each thread 100,000 elements, as older PyTorch did. The "
            "`after` preset gives each thread 32,768 elements, as newer PyTorch does. The `best` "
            "preset is gridstride's own configuration."
        )
    return op.presets_description


def summarize_plan_totals(plans: WorkloadPlans) -> str:
    """Summarise the calls, launches and blocks of a workload that has several plans."""
    launches = sum(len(plan.launches) for plan in plans.per_call)
    if isinstance(plans.per_call[0].device, CpuSpec):
        return "Each shape is a separate call. Launching this workload measures all of the calls."
    return (
        f"This workload has {count_noun(len(plans.per_call), 'call')}, with a total of "
        f"{count_noun(launches, 'launch')} and {count_noun(plans.blocks, 'block')}. Idle blocks: "
        f"{plans.idle_blocks:,}."
    )


def format_kernel_and_knobs(plan: Plan) -> str:
    """List a plan's kernel and knob values on one line."""
    return ", ".join(filter(None, [f"kernel {plan.kernel.name}", format_config(plan.knobs)]))


def launch_rows(plan: Plan) -> list[Row]:
    """Return a table row for each of a plan's first MAX_LAUNCH_ROWS launches."""
    return [
        {
            "launch": f"{number:,}",
            "grid": format_dimensions(launch.grid),
            "block": format_dimensions(launch.block),
            "blocks": f"{launch.blocks:,}",
            "idle blocks": f"{launch.work.idle_blocks * launch.rows_per_work_row:,}",
            "max elements per block": f"{launch.work.max_block_elements:,}",
        }
        for number, launch in enumerate(plan.launches[:MAX_LAUNCH_ROWS], 1)
    ]


def latency_or_status(point: Point) -> float | Status:
    """Return a point's latency in µs, or its status if it has no latency."""
    return point.latency_us.value if point.latency_us else point.status


def format_latency_or_status(value: float | Status) -> str:
    return STATUS_LABELS[value] if isinstance(value, str) else format_latency(value)
