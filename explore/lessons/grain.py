"""The grain lesson: how large a CPU loop must be before more threads make it faster.

The grain is the number of elements that a thread is given before another thread is started. In a
plan for the CPU, `blocks` is the number of threads.
"""

from collections.abc import Mapping
from itertools import takewhile

from gridstride.explore.lessons.lesson import Aside, Lesson, LessonControls, is_clearly_faster
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.threads import threads_caption, threads_figure
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import sm_or_core_count
from gridstride.kernels.runtime.cpu.detection import BUSY_CPU_NOTE
from gridstride.kernels.runtime.sampling import SamplingOptions
from gridstride.kernels.units import count_noun
from gridstride.kernels.workload import Workload

# The sizes double, with extra ones just beside the two grains (32,768 and 100,000).
_SWEPT_SIZES = sorted({*(500 * 2**power for power in range(13)), 33_000, 99_000, 101_000})


class GrainLesson(Lesson):
    """Fills a tensor on the CPU under PyTorch's old and new grain sizes."""

    name = "grain"
    title = "When a thread is worth waking"
    pull_request = 28770
    terms = ("grain",)
    problem = (
        "On the CPU, PyTorch splits a loop among threads. It uses one thread for every N "
        "elements, and N is called the grain. PyTorch never uses more than one thread per core. "
        "Waking a thread takes time, so a small loop should stay on one thread. But if the grain "
        "is too large, some cores stay idle when they could have shared the work. The pull "
        "request lowered the grain from 100,000 to 32,768."
    )
    prompt = (
        "PyTorch gives each CPU thread a grain of 100,000 elements. How many threads does it use "
        "to fill a tensor of 99,000 floats?"
    )
    answers = ("One", "One per core", "One per 1,000 elements")
    slider_label = "Elements to fill"
    slider_values = (4096, 32_768, 50_000, 99_000, 200_000, 1_000_000, 10_000_000)
    initial_value = 99_000
    hint = (
        "Lowering the grain (elements per thread) affects only mid-sized tensors. A small tensor "
        "is still filled by one thread, and a large tensor is still filled by all the cores."
    )
    device = "cpu"

    def workload(self, setting: LessonControls) -> Workload:
        return Workload("fill", ((setting.value,),))

    def correct_answer(self, plans: Mapping[str, Plan]) -> str:
        one_thread, one_per_core, _ = self.answers
        return one_per_core if plans["before"].blocks > 1 else one_thread

    def picture(self, plan: Plan) -> tuple[Figure, str]:
        return threads_figure(plan), threads_caption(plan)

    def headline(self, plans: Mapping[str, Plan]) -> str:
        before = count_noun(plans["before"].blocks, "thread")
        after = plans["after"].blocks
        return f"The loop uses {before} with the old grain, and {after:,} with the new one."

    def key_figure(self, plan: Plan) -> tuple[str, int]:
        return "Threads", plan.blocks

    def describe_plans(self, plans: Mapping[str, Plan]) -> str:
        before, after = plans["before"], plans["after"]
        core_count = sm_or_core_count(before.device)
        if before.blocks == after.blocks:
            return (
                f"On a {core_count}-core CPU, the loop uses {count_noun(before.blocks, 'thread')} "
                "whether the grain is 100,000 or 32,768 elements."
            )
        return (
            f"On a {core_count}-core CPU, the loop uses {count_noun(before.blocks, 'thread')} "
            f"when the grain is 100,000 elements. It uses {count_noun(after.blocks, 'thread')} "
            "when the grain is 32,768."
        )

    def sweep_request(self) -> Request:
        """Return a request that times many sizes on one thread, on all cores and by preset."""
        return Request.launch(
            Workload("fill", tuple((size,) for size in _SWEPT_SIZES)),
            KernelChoice("after"),
            "cpu",
            also={
                "one thread": KernelChoice(knobs={"grid_cap": 1}),
                "all cores": KernelChoice(knobs={"grain": 1}),
            },
            libraries=[],
            sampling=SamplingOptions(seconds=0.15),
        )

    def describe_sweep(self, run: LaunchRun) -> str:
        """Say at which sizes using all cores is slower, and faster, than using one thread."""
        cores = sm_or_core_count(run.spec)
        if cores == 1:
            return (
                "Multithreading cannot be compared with a single thread, because gridstride can "
                "use only one CPU core on this machine."
            )
        sizes, slower_sizes, faster_sizes = _compare_all_cores_with_one_thread(run)
        is_inconsistent = slower_sizes and faster_sizes and max(slower_sizes) > min(faster_sizes)
        if BUSY_CPU_NOTE in run.disturbances or is_inconsistent:
            return (
                f"These timings are too noisy to show how large a tensor must be for {cores} "
                "threads to beat one thread. The usual cause is other programs using the CPU. Try "
                "again when the machine is idle."
            )
        if slower_sizes:
            slower = (
                f"For tensors of up to {max(slower_sizes):,} elements, {cores} threads are slower "
                "than one thread."
            )
        else:
            slower = (
                f"At the sizes tested, {cores} threads are never clearly slower than one thread."
            )
        # To say "faster from N elements", every larger size must be faster too.
        largest_first = sorted(sizes, reverse=True)
        always_faster = list(takewhile(lambda size: size in faster_sizes, largest_first))
        if always_faster:
            faster = (
                "Using all the cores is clearly faster than one thread for tensors of "
                f"{min(always_faster):,} elements or more."
            )
        elif faster_sizes:
            faster = (
                "Using all the cores is faster than one thread at some sizes, but not clearly "
                "faster at the largest size."
            )
        else:
            faster = "Using all the cores is not clearly faster than one thread at any size tested."
        return f"{slower} {faster}"

    def asides(self, plans: Mapping[str, Plan]) -> list[Aside]:
        text = (
            "The authors of the pull request reported these times for a whole model on their "
            "24-core machine. gridstride did not measure these times."
        )
        rows = [
            {"what was timed": "mm (matrix multiply)", "before": "9.520 ms", "after": "5.824 ms"},
            {"what was timed": "a whole iteration", "before": "3505.85 ms", "after": "3453.23 ms"},
        ]
        return [Aside("What the pull request reported", text, rows)]


def _compare_all_cores_with_one_thread(run: LaunchRun) -> tuple[set[int], set[int], set[int]]:
    """Return the sizes timed, those where all cores are clearly slower, and those where faster."""
    sizes: set[int] = set()
    slower_sizes: set[int] = set()
    faster_sizes: set[int] = set()
    for call, points in run.by_call():
        one_thread = points["one thread"].latency_us
        all_cores = points["all cores"].latency_us
        if not one_thread or not all_cores:
            continue
        size = call.target.output_elements or 0
        sizes.add(size)
        if is_clearly_faster(one_thread, all_cores):
            slower_sizes.add(size)
        if is_clearly_faster(all_cores, one_thread):
            faster_sizes.add(size)
    return sizes, slower_sizes, faster_sizes
