"""The cat lesson: why `torch.cat` launches idle blocks, and what a cap on its grid does."""

from collections.abc import Mapping

from gridstride.explore.lessons.lesson import Aside, Lesson, LessonControls
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.grid import grid_caption, grid_figure
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.units import format_percent
from gridstride.kernels.workload import Workload


class CatLesson(Lesson):
    """Concatenates one large tensor with 99 small ones, and counts the blocks that have no work."""

    name = "cat"
    title = "Blocks with nothing to do"
    pull_request = 103233
    terms = ("block", "SM", "grid cap", "grid-stride loop")
    problem = (
        "`torch.cat` launches a 2D grid with one row of blocks for each input tensor. A grid is "
        "rectangular, so every row has as many blocks as the largest input needs. In the row of a "
        "small input, most blocks read the input's size and exit, but the GPU still has to start "
        "them. The pull request added a grid cap, which limits each row to 32 blocks per SM "
        "(streaming multiprocessor). The threads then use a grid-stride loop to cover a large "
        "input."
    )
    prompt = (
        "One tensor of 33,554,432 floats is concatenated with 99 tensors of 1,024 floats. With "
        "PyTorch's grid cap applied, what fraction of the blocks have no work?"
    )
    answers = ("Under a tenth", "About half", "Over nine tenths")
    slider_label = "Elements in the first tensor"
    slider_values = tuple(2**power for power in (10, 13, 16, 19, 21, 23, 25))
    initial_value = 2**25
    hint = (
        "The grid cap has an effect only when the first tensor needs more blocks than the cap "
        "allows."
    )
    has_timeline = True

    def workload(self, setting: LessonControls) -> Workload:
        return Workload("cat", ((setting.value,), *[(1024,)] * 99))

    def correct_answer(self, plans: Mapping[str, Plan]) -> str:
        few, about_half, most = self.answers
        idle_share = plans["after"].idle_blocks / plans["after"].blocks
        if idle_share < 0.1:
            return few
        return most if idle_share > 0.9 else about_half

    def picture(self, plan: Plan) -> tuple[Figure, str]:
        return grid_figure(plan, is_compact=True), grid_caption(plan)

    def headline(self, plans: Mapping[str, Plan]) -> str:
        after = plans["after"]
        idle_share = format_percent(after.idle_blocks / after.blocks)
        if plans["before"].blocks == after.blocks:
            return f"The grid is within the cap, and {idle_share} of the blocks have no work."
        return f"The cap shrinks the grid, but {idle_share} of the blocks still have no work."

    def key_figure(self, plan: Plan) -> tuple[str, int]:
        return "Idle blocks", plan.idle_blocks

    def describe_plans(self, plans: Mapping[str, Plan]) -> str:
        before, after = plans["before"], plans["after"]
        idle_share = format_percent(after.idle_blocks / after.blocks)
        if before.blocks == after.blocks:
            return (
                "The grid is small enough that the cap has no effect. With or without the cap, "
                f"the grid has {after.blocks:,} blocks, and {idle_share} of them have no work."
            )
        return (
            f"The cap reduces the grid from {before.blocks:,} blocks to {after.blocks:,}. Even "
            f"so, {idle_share} of the remaining blocks have no work."
        )

    def asides(self, plans: Mapping[str, Plan]) -> list[Aside]:
        after, best = plans["after"], plans["best"]
        text = (
            "Each input tensor gets one row of blocks in the grid. A cap makes the rows shorter, "
            "but all the rows still have the same length. A lower cap means fewer idle blocks, "
            "but also fewer threads for the large tensor. The best trade-off depends on the "
            "inputs' sizes, so no single cap suits every call. gridstride's kernel (the `best` "
            "preset) does not give each input a row. Instead, it divides the output evenly among "
            "its threads. Each thread uses a small table to look up which input tensor to read. "
            f"For these inputs, gridstride's kernel has {best.idle_blocks:,} idle blocks. "
            f"PyTorch's capped launch has {after.idle_blocks:,}."
        )
        return [Aside("What the cap does not fix", text)]
