"""The twelve exercises, easiest first. Each starts from a launch that fails or is slow.

A `_check_*` function returns feedback for the student, or an empty string if it finds nothing
wrong. Feedback must not reveal the solution. A `values` parameter has an attribute for each of the
exercise's random numbers and for each of its controls.

The keys of `EXERCISES` and of `controls` appear in URLs and in students' saved work.
"""

import math
from functools import lru_cache
from typing import Any

from gridstride.explore.formatting import format_rounded_latency
from gridstride.explore.lessons.exercise import Control, Exercise, Values
from gridstride.explore.limits.parameters import build_probe
from gridstride.explore.limits.prediction import Prediction
from gridstride.explore.model.calibration import reference_calibration
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import GPUS, WARP_SIZE, CpuSpec
from gridstride.kernels.units import ceil_div, count_noun, format_percent
from gridstride.kernels.workload import Workload

CAPS = ("1/sm", "2/sm", "4/sm", "8/sm", "16/sm", "32/sm", "64/sm", "none")

_CPU_CORES = 8
_WIDE_LOAD_BYTES = 16
_ELEMENTS_PER_WIDE_LOAD = 8
_MIN_LAST_WAVE_SHARE = 0.9
_MAX_CAP_SLOWDOWN = 1.1


def _predict(gpu_name: str, **launch: Any) -> Prediction:
    """Predict what the named GPU would do with a launch that has these parameters."""
    return Prediction(GPUS[gpu_name], build_probe(launch))


def _plan_fill(elements: int, grain: int) -> Plan:
    """Plan a fill on the exercises' CPU. The plan's `blocks` is its number of threads."""
    (call,) = Workload("fill", ((elements,),)).calls
    choice = KernelChoice(knobs={"grain": grain})
    return built_in_op("fill").plan(call, choice, CpuSpec("CPU", _CPU_CORES))


@lru_cache(maxsize=256)
def _plan_cat(large_size: int, small_count: int, cap: str) -> Plan:
    """Plan PyTorch's cat of one large tensor and many small ones on an H100, with a grid cap."""
    (call,) = Workload("cat", ((large_size,), *[(1024,)] * small_count)).calls
    choice = KernelChoice("after", knobs={"grid_cap": cap})
    return built_in_op("cat").plan(call, choice, reference_calibration().gpu)


def describe_estimated_latency(plan: Plan) -> str:
    """Return a sentence that gives the cost model's estimate of the plan's latency."""
    return (
        "The estimated latency is about "
        f"{format_rounded_latency(reference_calibration().latency_us(plan))}."
    )


def _check_all_covered(needed: int, covered: int, plural_noun: str) -> str:
    """Say how many of the needed items a launch leaves out, if any."""
    missing = needed - covered
    if missing <= 0:
        return ""
    verb = "is" if missing == 1 else "are"
    return f"{missing:,} of the {needed:,} {plural_noun} {verb} left out."


def _check_block_count(needed: int, blocks: int, per_block: int, plural_noun: str) -> str:
    """Check that there are just enough blocks, without saying how many are surplus."""
    if blocks > ceil_div(needed, per_block):
        return (
            "The grid is larger than necessary. Fewer blocks would still cover all the "
            f"{plural_noun}."
        )
    return _check_all_covered(needed, blocks * per_block, plural_noun)


def _check_whole_warps(threads: int) -> str:
    if threads % WARP_SIZE:
        return (
            f"A block of {count_noun(threads, 'thread')} leaves a warp partly empty. Use a "
            "multiple of 32 threads."
        )
    return ""


def _check_image_covered(values: Values, _: Prediction) -> str:
    """Check that the grid just covers the image, with blocks made of whole warps."""
    return (
        _check_block_count(values.width, values.across, values.x, "columns")
        or _check_block_count(values.height, values.down, values.y, "rows")
        or _check_whole_warps(values.x * values.y)
    )


def _check_planes(values: Values, _: Prediction) -> str:
    """Check that every plane has a row of blocks, with a surplus of under 1%."""
    rows = values.y * values.z
    if 100 * rows >= 101 * values.planes:
        return (
            "The grid has too many rows of blocks. Keep grid.y × grid.z less than 1% above the "
            "number of planes."
        )
    return _check_all_covered(values.planes, rows, "planes")


def _check_largest_block(values: Values, launch: Prediction) -> str:
    if values.block < launch.max_block_threads:
        return "This block size can launch, but it is not the largest that can. Try a larger block."
    return ""


def _check_tile_side(values: Values, _: Prediction) -> str:
    if values.side < values.least:
        return f"The side of a tile must be at least {values.least}."
    return ""


def _check_aligned_loads(values: Values, launch: Prediction) -> str:
    """Check that the loads are aligned and 16 bytes wide, with the fewest leading elements."""
    if launch.fault:
        return (
            "The kernel faults, because the address of the first wide load is aligned to only "
            f"{launch.probe.alignment} bytes."
        )
    if values.width < _WIDE_LOAD_BYTES:
        return f"The kernel runs, but its loads are narrower than {_WIDE_LOAD_BYTES} bytes."
    if values.lead >= _ELEMENTS_PER_WIDE_LOAD:
        return (
            "The kernel runs, but it loads too many elements one at a time before it starts the "
            f"wide loads. Use fewer than {_ELEMENTS_PER_WIDE_LOAD} leading elements."
        )
    return ""


def _check_grain(values: Values, large_plan: Plan) -> str:
    """Check that the large tensor uses every core and the small tensor uses one thread."""
    if large_plan.blocks < _CPU_CORES:
        return (
            f"The large tensor is processed by only {large_plan.blocks} of the {_CPU_CORES} cores."
        )
    if _plan_fill(values.small, values.grain).blocks > 1:
        return (
            "The small tensor is split across several CPU threads. For so few elements, waking "
            "the extra threads takes more time than they save."
        )
    return ""


def _check_most_registers(values: Values, launch: Prediction) -> str:
    """Check that the blocks fit on an SM, and would not fit with one more register per thread."""
    blocks_per_sm = launch.occupancy.blocks_per_sm
    if blocks_per_sm < values.blocks:
        return (
            "With this many registers per thread, an SM holds only "
            f"{count_noun(blocks_per_sm, 'block')}."
        )
    with_one_more = _predict("a100", grid=1, block=values.block, registers=values.registers + 1)
    if with_one_more.occupancy.blocks_per_sm >= values.blocks:
        return (
            "An SM holds enough blocks, but it would still hold enough if each thread used more "
            "registers. Try more registers per thread."
        )
    return ""


def _check_last_wave(_: Values, launch: Prediction) -> str:
    if launch.last_wave_share < _MIN_LAST_WAVE_SHARE:
        return f"The last wave is only {format_percent(launch.last_wave_share)} full."
    return ""


def _check_clusters(values: Values, _: Prediction) -> str:
    """Check that clusters are large enough, and that the grid has just enough of them."""
    if values.size < values.least:
        return f"Each cluster must have at least {values.least} blocks. Increase cluster.x."
    if values.grid - values.blocks >= values.size:
        return "The grid is larger than necessary, by at least one whole cluster."
    return _check_all_covered(values.blocks, values.grid, "blocks that have work")


def _check_cooperative_grid(values: Values, launch: Prediction) -> str:
    """Check the grid's size without saying how many blocks the GPU holds, which is the solution."""
    if values.grid > launch.blocks_per_wave:
        return (
            "The driver refuses this cooperative launch, because the GPU cannot hold all "
            f"{values.grid:,} blocks at once. The chart below does not show this limit on the "
            "total number of blocks."
        )
    if 10 * values.grid < 9 * launch.blocks_per_wave:
        return (
            "The kernel launches, but the grid is too small. Launch at least 90% of the blocks "
            "that the GPU can hold at once."
        )
    return ""


def _check_near_best_cap(values: Values, plan: Plan) -> str:
    """Check that the estimated latency is within 10% of the best cap's."""
    calibration = reference_calibration()
    all_plans = [_plan_cat(values.giant, values.small, cap) for cap in CAPS]
    best_latency = min(map(calibration.latency_us, all_plans))
    slowdown = calibration.latency_us(plan) / best_latency
    if slowdown > _MAX_CAP_SLOWDOWN:
        return (
            f"A different grid cap would make the kernel an estimated {slowdown:.1f} times as fast."
        )
    return ""


EXERCISES = {
    "cover": Exercise(
        title="Cover every element",
        task="An array has {n:,} elements. Each thread handles one element, and each block has "
        "{block} threads. Launch just enough blocks to cover the array.",
        hints=(
            "The initial grid size is n / block, rounded down. That leaves the last few elements "
            "without a thread.",
            "To round the number of blocks up, compute (n + block − 1) / block with integer "
            "division.",
        ),
        draw_numbers=lambda rng: {
            "n": 2 * rng.randrange(5_000, 500_000) + 1,
            "block": rng.choice([128, 256, 512]),
        },
        controls={"grid": Control("grid.x", lambda values: values.n // values.block)},
        launch=lambda values: _predict("t4", grid=values.grid, block=values.block),
        check=lambda values, _: _check_block_count(values.n, values.grid, values.block, "elements"),
        picture="tail",
    ),
    "tile": Exercise(
        title="A block that is too large",
        task=(
            "An image is {width:,} pixels wide and {height:,} pixels high, and each thread "
            "handles one pixel. Choose a block size that the GPU allows. The block's thread count "
            "must be a multiple of 32. Then launch just enough blocks to cover the image."
        ),
        hints=(
            "A block can have at most 1,024 threads in total, so the limit applies to the product "
            "block.x × block.y.",
            "If you make the blocks smaller, you need more blocks to cover the image.",
        ),
        draw_numbers=lambda rng: {
            "width": rng.randrange(600, 4000),
            "height": rng.randrange(600, 3000),
        },
        controls={
            "x": Control("block.x", lambda _: 64),
            "y": Control("block.y", lambda _: 64),
            "across": Control("grid.x", lambda values: ceil_div(values.width, 64)),
            "down": Control("grid.y", lambda values: ceil_div(values.height, 64)),
        },
        launch=lambda values: _predict(
            "t4", grid=(values.across, values.down), block=(values.x, values.y)
        ),
        check=_check_image_covered,
    ),
    "planes": Exercise(
        title="Past 65,535",
        task=(
            "A tensor has {planes:,} planes (2D slices), and each plane needs its own row of "
            "blocks. A block computes its plane's index as blockIdx.z × grid.y + blockIdx.y. "
            "Cover all the planes in one launch. A few spare rows are allowed, but the number of "
            "rows (grid.y × grid.z) must be less than 1% above the number of planes."
        ),
        hints=(
            "grid.y and grid.z can each be at most 65,535.",
            "Set grid.z to a small number. Then set grid.y to the number of planes divided by "
            "grid.z, rounded up.",
        ),
        draw_numbers=lambda rng: {"planes": rng.randrange(70_000, 400_000)},
        controls={
            "y": Control("grid.y", lambda values: values.planes),
            "z": Control("grid.z", lambda _: 1),
        },
        launch=lambda values: _predict("a100", grid=(4, values.y, values.z), block=256),
        check=_check_planes,
    ),
    "registers": Exercise(
        title="Fit the registers",
        task=(
            "The kernel needs {registers} registers per thread. Find the largest block size with "
            "which the kernel can launch."
        ),
        hints=(
            "A block can use at most 65,536 registers.",
            "When the GPU allocates registers, it rounds each warp's register count up to a "
            "multiple of 256. It also rounds the block's warp count up to a multiple of 4.",
        ),
        draw_numbers=lambda rng: {"registers": rng.randrange(66, 200)},
        controls={"block": Control("block.x", lambda _: 1024)},
        launch=lambda values: _predict(
            "a100", grid=1000, block=values.block, registers=values.registers
        ),
        check=_check_largest_block,
    ),
    "shared": Exercise(
        title="Fit shared memory",
        task=(
            "On an RTX 3090, each block stores two square tiles of floats in dynamic shared "
            "memory. The side of a tile must be at least {least} elements. Change the settings so "
            "that the launch succeeds."
        ),
        hints=(
            "Two tiles take 2 × side² × 4 bytes.",
            "To use more than 48 KiB of shared memory, a kernel must opt in. After opting in, it "
            "can use as much as the GPU allows per block.",
        ),
        draw_numbers=lambda rng: {"least": rng.randrange(80, 112)},
        controls={
            "side": Control("Side", lambda _: 128),
            "opt_in": Control("Opt in", lambda _: False),
        },
        launch=lambda values: _predict(
            "rtx3090", grid=1000, block=256, dynamic_shared=8 * values.side**2, opt_in=values.opt_in
        ),
        check=_check_tile_side,
    ),
    "align": Exercise(
        title="Align a load",
        task=(
            "`x` is an aligned array of 2-byte values, and the kernel receives the slice "
            "`x[{offset}:]`. The kernel loads a few leading elements one at a time, and then "
            "reads the rest with wide (vector) loads. Choose the number of leading elements so "
            "that 16-byte loads are aligned. Use fewer than 8 leading elements."
        ),
        hints=(
            "The address of a load must be a multiple of the load's width in bytes.",
            "Each element is 2 bytes, so a 16-byte load reads 8 elements.",
        ),
        draw_numbers=lambda rng: {"offset": 8 * rng.randrange(1, 200) + rng.randrange(1, 8)},
        controls={
            "lead": Control("Leading elements", lambda _: 0),
            "width": Control("Bytes per load", lambda _: 16, options=(2, 4, 8, 16)),
        },
        launch=lambda values: _predict(
            "a100",
            grid=1000,
            block=256,
            load_bytes=values.width,
            alignment=math.gcd(2 * (values.offset + values.lead), 256),
        ),
        check=_check_aligned_loads,
        picture="address",
    ),
    "grain": Exercise(
        title="Choose a grain",
        task=(
            "A CPU has 8 cores. A parallel loop uses one thread for every N elements, and N is "
            "called the grain. Choose a grain that spreads a tensor of {large:,} elements across "
            "all 8 cores. The same grain must keep a tensor of {small:,} elements on one thread."
        ),
        hints=(
            "The number of threads is the number of elements divided by the grain, rounded up.",
            "A tensor gets a second thread as soon as it has more elements than the grain. To "
            "keep the small tensor on one thread, make the grain at least as large as that "
            "tensor's element count.",
        ),
        draw_numbers=lambda rng: {
            "large": rng.randrange(280_000, 600_000),
            "small": rng.randrange(10_000, 35_000),
        },
        controls={"grain": Control("Grain", lambda _: 100_000, minimum=1)},
        launch=lambda values: _plan_fill(values.large, values.grain),
        check=_check_grain,
        picture="threads",
    ),
    "occupancy": Exercise(
        title="Room for more blocks",
        task=(
            "To hide memory latency, each SM of an A100 should hold {blocks} blocks of {block} "
            "threads at once. Find the largest number of registers per thread at which that many "
            "blocks still fit."
        ),
        hints=(
            "The blocks on an SM share 65,536 registers.",
            "The number of registers per thread is rounded up to a multiple of 8.",
        ),
        draw_numbers=lambda rng: {
            "block": rng.choice([128, 192, 256]),
            "blocks": rng.randrange(4, 9),
        },
        controls={"registers": Control("Registers per thread", lambda _: 168, minimum=1)},
        launch=lambda values: _predict(
            "a100", grid=10_000, block=values.block, registers=values.registers
        ),
        check=_check_most_registers,
        picture="occupancy",
    ),
    "wave": Exercise(
        title="Fill the last wave",
        task="A T4 processes {n:,} elements with blocks of 256 threads. The grain is the number "
        "of elements per thread. Blocks run in batches called waves, and a partly filled last "
        "wave takes as long as a full one. Choose a grain that makes the last wave at least 90% "
        "full.",
        hints=(
            "The T4 holds 160 of these blocks at once, so a full wave is 160 blocks.",
            "Aim for a total number of blocks that is at, or just below, a multiple of 160. The "
            "last wave is then full or nearly full.",
        ),
        draw_numbers=lambda rng: {"n": 256 * (160 * rng.randrange(10, 30) + rng.randrange(5, 50))},
        controls={"grain": Control("Grain", lambda _: 1, minimum=1)},
        launch=lambda values: _predict(
            "t4", grid=ceil_div(values.n, 256 * values.grain), block=256
        ),
        check=_check_last_wave,
        picture="waves",
    ),
    "cluster": Exercise(
        title="Whole clusters",
        task=(
            "A kernel on an H100 needs {blocks:,} blocks to cover its work. The blocks must be "
            "grouped into thread block clusters, with at least {least} blocks in each cluster. "
            "Launch just enough clusters to cover the work."
        ),
        hints=(
            "A cluster can have at most 8 blocks, unless the kernel opts in to larger clusters.",
            "The grid size must be a multiple of the cluster size.",
        ),
        draw_numbers=lambda rng: {
            "blocks": 2 * rng.randrange(100, 2000) + 1,
            "least": rng.randrange(3, 9),
        },
        controls={
            "grid": Control("grid.x", lambda values: values.blocks),
            "size": Control("cluster.x", lambda _: 16),
        },
        launch=lambda values: _predict("h100", grid=values.grid, block=256, cluster=values.size),
        check=_check_clusters,
        picture="clusters",
    ),
    "cooperative": Exercise(
        title="Fit a cooperative grid",
        task=(
            "In a cooperative launch, the blocks wait for one another as they loop over the work. "
            "This kernel has blocks of {block} threads and uses {registers} registers per thread. "
            "Its grid was sized for a larger GPU. An RTX 4080 has 76 SMs, each with room for "
            "1,536 threads and 65,536 registers. Launch at least 90% of the blocks that this GPU "
            "can hold at once."
        ),
        hints=(
            "In a cooperative launch, all the blocks must be resident on the GPU at the same time.",
            "First work out how many blocks fit within one SM's thread limit. Then work out how "
            "many fit within its register limit. Multiply the lower of the two counts by the "
            "number of SMs.",
        ),
        draw_numbers=lambda rng: {
            "block": rng.choice([128, 256, 384, 512]),
            "registers": rng.randrange(32, 120),
        },
        # The starting grid fills an H100, which has 132 SMs of 2,048 threads.
        controls={"grid": Control("grid.x", lambda values: 132 * (2048 // values.block))},
        # The launch is not marked cooperative, because the limit's error message and the picture
        # would then both show the solution.
        launch=lambda values: _predict(
            "rtx4080", grid=values.grid, block=values.block, registers=values.registers
        ),
        check=_check_cooperative_grid,
    ),
    "cat": Exercise(
        title="Cap a skewed cat",
        task=(
            "An H100 concatenates one tensor of {giant:,} floats with {small} tensors of 1,024 "
            "floats. Each tensor gets a row of blocks, and every row has as many blocks as the "
            "largest tensor needs. The grid cap limits the number of blocks in a row. Choose a "
            "cap whose latency is within 10% of the fastest cap's latency."
        ),
        hints=(
            "The GPU takes time to start a block, even if the block has no work.",
            "A cap that is too low leaves the large tensor with too few threads.",
        ),
        draw_numbers=lambda rng: {
            "giant": 2**20 * 2 ** rng.randrange(7),
            "small": rng.randrange(15, 127),
        },
        controls={"cap": Control("Grid cap", lambda _: "none", options=CAPS)},
        launch=lambda values: _plan_cat(values.giant, values.small, values.cap),
        check=_check_near_best_cap,
        picture="grid",
    ),
}
