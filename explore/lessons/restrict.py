"""The restrict lesson: how `__restrict__` changes the loads that the compiler generates."""

from collections.abc import Mapping
from pathlib import Path

from gridstride.explore.lessons.lesson import Aside, Lesson, LessonControls
from gridstride.explore.report.plots.accesses import access_order_figure
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.runs.library import compiled_or_recorded_listing
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.runtime.listings import MemoryInstructions
from gridstride.kernels.units import count_noun
from gridstride.kernels.workload import Workload

# For each number of planes, this image side keeps the tensor near 8 million pixels.
_SIDE_BY_PLANES = {1: 2896, 2: 2048, 6: 1182, 32: 512, 128: 256, 512: 128}


class RestrictLesson(Lesson):
    """Compares the machine code of bilinear upsample with and without `__restrict__`."""

    name = "restrict"
    title = "A promise about pointers"
    pull_request = 19335
    terms = ("plane", "read-only cache")
    problem = (
        "In bilinear upsampling, each thread loops over every plane of the image. For each plane, "
        "the thread makes four loads and then one store. The compiler must assume that the store "
        "could overwrite the next plane's input, so the next loads have to wait for the store. "
        "The pull request marked the input and output pointers `__restrict__`, which promises "
        "that the two arrays never overlap. The author of the pull request measured a speed-up of "
        "3–5%."
    )
    prompt = (
        "`__restrict__` is added to a kernel's pointers, and nothing else is edited. What changes "
        "in the compiled code?"
    )
    answers = ("Nothing: it is only a hint", "The loads", "The stores")
    slider_label = "Planes (batch × channels), at a fixed tensor size"
    slider_values = tuple(_SIDE_BY_PLANES)
    initial_value = 512
    hint = (
        "`__restrict__` lets the loads of the next loop iteration start before the store of the "
        "current iteration. The loop has one iteration per image plane. An image with only one "
        "plane has no next iteration, so there are no loads to start early."
    )

    def workload(self, setting: LessonControls) -> Workload:
        side = _SIDE_BY_PLANES[setting.value]
        return Workload("upsample", ((1, setting.value, side, side),))

    def correct_answer(self, plans: Mapping[str, Plan]) -> str:
        nothing, the_loads, _ = self.answers
        before = _listing(plans["before"])
        after = _listing(plans["after"])
        return nothing if before.read_only_loads == after.read_only_loads else the_loads

    def picture(self, plan: Plan) -> tuple[Figure, str]:
        listing = _listing(plan)
        caption = (
            f"The kernel issues at most {count_noun(listing.longest_run_of_loads, 'load')} back "
            "to back, with no store in between."
        )
        return access_order_figure(listing), caption

    def headline(self, plans: Mapping[str, Plan]) -> str:
        after = _listing(plans["after"])
        return (
            f"With `__restrict__`, {after.read_only_loads} of {after.loads} loads use the "
            "read-only cache."
        )

    def key_figure(self, plan: Plan) -> tuple[str, int]:
        return "Loads in a row", _listing(plan).longest_run_of_loads

    def describe_plans(self, plans: Mapping[str, Plan]) -> str:
        before = _listing(plans["before"])
        after = _listing(plans["after"])
        return (
            f"With `__restrict__`, {after.read_only_loads} of {after.loads} loads use the "
            "read-only cache, and the kernel issues up to "
            f"{count_noun(after.longest_run_of_loads, 'load')} back to back. Without "
            f"`__restrict__`, {before.read_only_loads} loads use that cache, and the kernel "
            f"issues up to {before.longest_run_of_loads} back to back."
        )

    def listed_kernels(self, plans: Mapping[str, Plan]) -> list[tuple[Path, str]]:
        preset_kernels = [(plan.kernel.source, plan.entry) for plan in plans.values()]
        return [*preset_kernels, _struct_member_kernel(plans["after"])]

    def asides(self, plans: Mapping[str, Plan]) -> list[Aside]:
        architecture = plans["after"].gpu.architecture
        struct_source, struct_entry = _struct_member_kernel(plans["after"])
        struct_listing, origin = compiled_or_recorded_listing(
            struct_source, struct_entry, architecture
        )
        listings = {preset: _listing(plans[preset]) for preset in ("before", "after")}
        ptx = {f"`{preset}`, PTX": "\n".join(code.ptx) for preset, code in listings.items()}
        sass = {f"`{preset}`, SASS": "\n".join(code.sass) for preset, code in listings.items()}
        if struct_listing.read_only_loads:
            conclusion = "So this compiler honours `__restrict__` on struct members."
        else:
            conclusion = "So this compiler ignores `__restrict__` on struct members."
        return [
            Aside(
                "The loads that change",
                "These listings show every access to global memory in the code for "
                f"sm_{architecture} ({origin}). A read-only load is `ld.global.nc` in PTX (the "
                "intermediate code) and `LDG.E.CONSTANT` in SASS (the machine code).",
                listings=ptx | sass,
            ),
            Aside(
                "On a struct member",
                "This kernel puts `__restrict__` on pointers inside a struct. In the compiled "
                f"code, {struct_listing.read_only_loads} of {struct_listing.loads} loads use the "
                f"read-only cache. {conclusion} `__restrict__` is reliable only on a function's "
                "own pointer parameters. A struct is passed as a single parameter, so the "
                "compiler treats the pointers inside it as ordinary data. Pass each pointer as a "
                "separate parameter instead.",
                listings={struct_source.name: struct_source.read_text(encoding="utf-8")},
            ),
            Aside(
                "What the qualifier promises",
                "If a kernel writes memory through a `__restrict__` pointer, the kernel must not "
                "access that memory through any other pointer. Neither the compiler nor the GPU "
                "checks this rule. If the output overlaps the input, as in an in-place call, a "
                "load may return a stale value and no error is reported. Arrays that the kernel "
                "only reads may overlap each other.",
            ),
        ]


def _struct_member_kernel(plan: Plan) -> tuple[Path, str]:
    """Return the source file and entry point of the variant whose pointers are struct members."""
    source = plan.kernel.source.with_name("restrict_member.cu")
    return source, "upsample_restrict_member<float, int>"


def _listing(plan: Plan) -> MemoryInstructions:
    """Return the memory instructions of the plan's kernel, from the compiler or a recording."""
    listing, _ = compiled_or_recorded_listing(plan.kernel.source, plan.entry, plan.gpu.architecture)
    return listing
