"""The tile lesson: memory coalescing, with a row per thread against an element per thread."""

import math
from collections.abc import Mapping

import numpy as np

from gridstride.explore.formatting import Row
from gridstride.explore.lessons.lesson import Aside, Lesson, LessonControls
from gridstride.explore.report.plots.figure import Figure
from gridstride.explore.report.plots.warp import access_caption, access_figure
from gridstride.kernels.planning.dtypes import DTYPES
from gridstride.kernels.planning.kernel import require_op_kernel
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.planning.warp import WarpAccess
from gridstride.kernels.runtime.tensors import input_views, random_arena
from gridstride.kernels.units import count_noun, format_percent
from gridstride.kernels.workload import Workload

_INPUT_ELEMENTS = 2**21
_ASSUMED_ELEMENT_BYTES = 4


class TileLesson(Lesson):
    """Counts the memory sectors that one store instruction of a warp touches in the tile op."""

    name = "tile"
    title = "Neighbouring threads should access neighbouring memory"
    pull_request = 17275
    terms = ("warp", "sector")
    problem = (
        "GPU memory is transferred in 32-byte pieces called sectors, and the 32 threads of a warp "
        "access memory together. Caffe2's tile kernel gave each thread a whole row to copy with "
        "`memcpy`. Neighbouring threads therefore wrote to addresses that were a whole row apart. "
        "Each thread also wrote only one byte at a time. The pull request made each thread copy "
        "one element per loop iteration instead."
    )
    prompt = (
        "Each row holds 1,024 floats, and each thread copies its own row. "
        "How many sectors does a warp touch with one store instruction?"
    )
    answers = ("1", "4", "32")
    slider_label = "Elements in a row"
    slider_values = (1, 2, 4, 8, 64, 1024, 16_384)
    initial_value = 1024
    hint = (
        "When a row has only one element, copying a row per thread is the same as copying an "
        "element per thread."
    )

    def workload(self, setting: LessonControls) -> Workload:
        return Workload("tile", ((_INPUT_ELEMENTS // setting.value, setting.value),))

    def correct_answer(self, plans: Mapping[str, Plan]) -> str:
        return str(len(_first_warp_stores(plans["before"]).sectors))

    def picture(self, plan: Plan) -> tuple[Figure, str]:
        stores = _first_warp_stores(plan)
        # All three presets share one scale, wide enough for a sector per thread, so that a
        # kernel that touches fewer sectors also looks narrower.
        plot = access_figure(stores, min_sectors=1.5 * WARP_SIZE)
        return plot, access_caption(stores)

    def headline(self, plans: Mapping[str, Plan]) -> str:
        before = count_noun(len(_first_warp_stores(plans["before"]).sectors), "sector")
        after = len(_first_warp_stores(plans["after"]).sectors)
        return f"A warp's store touches {before} in the old kernel, and {after} in the new kernel."

    def key_figure(self, plan: Plan) -> tuple[str, int]:
        stores = _first_warp_stores(plan)
        return "Bytes used per sector", stores.bytes_used // len(stores.sectors)

    def describe_plans(self, plans: Mapping[str, Plan]) -> str:
        before = _first_warp_stores(plans["before"])
        after = _first_warp_stores(plans["after"])
        comparison = (
            "With one store instruction, a warp of the old kernel touches "
            f"{count_noun(len(before.sectors), 'sector')} to write {before.bytes_used} bytes. A "
            f"warp of the new kernel touches {count_noun(len(after.sectors), 'sector')} to write "
            f"{after.bytes_used} bytes."
        )
        if len(before.sectors) > len(after.sectors):
            return comparison
        return (
            f"{comparison} Both kernels' stores are coalesced. The difference is that the old "
            "kernel uses `memcpy`, which writes only one byte at a time."
        )

    def asides(self, plans: Mapping[str, Plan]) -> list[Aside]:
        text = (
            "The pull request's kernel assumed that every element is 4 bytes long. That bug was "
            "corrected later. gridstride's kernels avoid the bug by taking the element type as a "
            "template argument. The table shows the bug's effect on each dtype when the `tile` op "
            "repeats a 6 × 5 tensor 3 times. The faulty indexing was simulated in NumPy."
        )
        rows = [simulate_four_byte_bug(dtype) for dtype in DTYPES]
        return [Aside("Assuming 4-byte elements", text, rows)]


def simulate_four_byte_bug(dtype: str) -> Row:
    """Tile a small tensor as if its elements were 4 bytes long, and tabulate what goes wrong."""
    shape = (6, 5)
    (call,) = Workload("tile", (shape,), dtype, settings={"tiles": 3}).calls
    (tensor,) = input_views(random_arena(call), call, call.dtype.word)
    expected = call.reference([tensor]).ravel()

    # Both buffers are oversized, because the faulty kernel may read and write past the end.
    source, output = np.zeros((2, 8 * call.elements), np.uint8)
    source[: tensor.nbytes] = tensor.ravel().view(np.uint8)
    # The output starts as the complement of the expected values, so unwritten elements differ.
    output[: expected.nbytes] = (~expected).view(np.uint8)
    misread_input = source.view(np.uint32)[: math.prod(shape)].reshape(shape)
    output.view(np.uint32)[: call.elements] = call.reference([misread_input]).ravel()

    incorrect = np.count_nonzero(output[: expected.nbytes].view(expected.dtype) != expected)
    bytes_written = _ASSUMED_ELEMENT_BYTES * call.elements
    return {
        "dtype": dtype,
        "bytes per element": str(call.dtype.size),
        "incorrect elements": format_percent(incorrect / call.elements),
        "bytes never written": f"{max(expected.nbytes - bytes_written, 0)} of {expected.nbytes}",
        "bytes written past the end": str(max(bytes_written - expected.nbytes, 0)),
    }


def _first_warp_stores(plan: Plan) -> WarpAccess:
    """Return the addresses that the launch's first warp writes in one loop step."""
    return require_op_kernel(plan.kernel).first_warp(plan.call, plan.knobs).store
