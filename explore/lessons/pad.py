"""The pad lesson: grid.y and grid.z are limited to 65,535, and how to work around that."""

from collections.abc import Mapping

from gridstride.explore.lessons.lesson import Aside, Lesson, LessonControls, compare_latencies
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.split import split_figure
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.units import count_noun, format_dimensions
from gridstride.kernels.workload import Workload

_WIDTH = 250


class PadLesson(Lesson):
    """Pads a tensor whose number of planes, or batch size, is near the limit of 65,535."""

    name = "pad"
    title = "One plane too many"
    pull_request = 50565
    terms = ("block", "grid.y and grid.z", "plane")
    problem = (
        "PyTorch's replication pad mapped a tensor's planes (channels) to grid.y and its batch to "
        "grid.z, which keeps the kernel's indexing simple. That mapping failed on a tensor that "
        "had 128,000 planes. The pull request solved the problem in the host code, which now "
        "splits the grid into several launches. Each launch is given the offset of its part of "
        "the grid."
    )
    prompt = (
        "PyTorch's old code can pad a tensor that has 65,535 planes. What happens if the tensor "
        "has 65,536 planes?"
    )
    answers = ("It takes a little longer", "It silently skips a plane", "The launch is refused")
    slider_label = "Length of the long axis"
    slider_values = (32_768, 65_534, 65_535, 65_536, 65_537, 128_000, 131_070, 131_071)
    initial_value = 65_536
    hint = (
        "Move the slider from 65,535 to 65,536, and then from 131,070 to 131,071. Watch how the "
        "number of launches changes."
    )
    variant_label = "The long axis"
    variants = ("planes", "batches")

    def workload(self, setting: LessonControls) -> Workload:
        if setting.variant == "planes":
            return Workload("pad", ((1, setting.value, _WIDTH),))
        return Workload("pad", ((setting.value, 1, _WIDTH),))

    def correct_answer(self, plans: Mapping[str, Plan]) -> str:
        slower, _, refused = self.answers
        return refused if plans["before"].violations else slower

    def picture(self, plan: Plan) -> tuple[Figure, str]:
        grids = [format_dimensions(launch.grid) for launch in plan.launches]
        label = "Grids" if len(grids) > 1 else "Grid"
        return split_figure(plan), f"{label}: {'; '.join(grids)}."

    def headline(self, plans: Mapping[str, Plan]) -> str:
        if not plans["before"].violations:
            return f"All {plans['before'].launches[0].rows:,} rows of blocks fit in one grid."
        launches = count_noun(len(plans["after"].launches), "launch")
        return f"CUDA refuses a grid this large, so PyTorch now splits it into {launches}."

    def key_figure(self, plan: Plan) -> tuple[str, int]:
        return "Most rows", max(launch.rows for launch in plan.launches)

    def describe_plans(self, plans: Mapping[str, Plan]) -> str:
        before, after = plans["before"], plans["after"]
        if not before.violations:
            _, planes, batches = before.launches[0].grid
            axis = "grid.z" if batches > planes else "grid.y"
            return (
                f"The launch needs {max(planes, batches):,} blocks along {axis}. That is within "
                "CUDA's limit, so PyTorch's old and new code make the same launch."
            )
        row_counts = " + ".join(f"{launch.rows:,}" for launch in after.launches)
        launches = count_noun(len(after.launches), "launch")
        return (
            f"CUDA refuses PyTorch's old launch. {before.violations[0].cause} To stay within the "
            f"limit, the new code splits the grid into {launches}, with {row_counts} rows of "
            "blocks."
        )

    def describe_run(self, run: LaunchRun) -> str:
        """Compare the latencies, without expecting a speed-up: the pull request fixed an error."""
        after_against_before = compare_latencies(run, "after", "before")
        best_against_after = compare_latencies(run, "best", "after")
        return f"{after_against_before} {best_against_after}"

    def asides(self, plans: Mapping[str, Plan]) -> list[Aside]:
        best = plans["best"]
        text = (
            "grid.y and grid.z are limited to 65,535, but grid.x can exceed two billion. "
            "gridstride's kernel (the `best` preset) avoids the limit of 65,535 by using only "
            "grid.x. The kernel works out each element's plane and batch from the element's flat "
            f"index. For this tensor, the kernel needs {count_noun(len(best.launches), 'launch')} "
            f"of {best.blocks:,} blocks."
        )
        return [Aside("Another way to avoid the limit", text)]
