"""Finding one concrete launch that works, when its sizes, scalars or contents are not all known.

Unknown integers all start with one small power of two. The block and the grid are then chosen by
what the simulated kernel does with them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

from gridstride.explore.workloads.inference.contents import RANDOM, ZEROS, Contents
from gridstride.explore.workloads.inference.observed import ObservedLaunch
from gridstride.explore.workloads.inference.trials import (
    Outcome,
    Trial,
    TrialRunner,
    global_accesses,
)
from gridstride.kernels.planning.specs import Dim3

UNKNOWN_FLOAT = 0.5
_FIRST_SIZE = 64
_MAX_SIZE = 2**14
_MIN_BLOCKS = 4  # A launch with fewer blocks does not show how the grid depends on the sizes.
_FAR_THREADS = 2**30
_MAX_GRID_Y = 65_535
_MAX_THREADS = 2**24
_SMALL_INTEGER = 2
_MAX_STATIC_SHARED = 48 * 1024
_BLOCKS_BY_AXES: dict[int, tuple[Dim3, ...]] = {
    0: ((1, 1, 1),),
    1: tuple((threads, 1, 1) for threads in (256, 128, 64, 32, 512, 1024, 16)),
    2: ((32, 8, 1), (16, 16, 1), (32, 32, 1), (8, 8, 1), (32, 4, 1), (4, 4, 1)),
    3: ((8, 8, 4), (8, 8, 8), (4, 4, 4)),
}
# Integer inputs may be indices, so these are tried in turn if a launch has errors.
_INTEGER_CONTENTS = (RANDOM, Contents("index"), Contents("uniform", (0, 2)), ZEROS)


def assumed_scalars(runner: TrialRunner, size: int) -> dict[str, float]:
    """Return each scalar's known value, or else `size` for an integer that may be a size."""
    scalars = {}
    for item in runner.inputs:
        if not item.is_array:
            integer = size if item.type.size > 1 else 1
            assumed = integer if item.is_integer else UNKNOWN_FLOAT
            scalars[item.name] = assumed if item.value is None else item.value
    return scalars


def unknown_integers(runner: TrialRunner) -> list[str]:
    return [
        item.name
        for item in runner.inputs
        if not item.is_array and item.is_integer and item.value is None and item.type.size > 1
    ]


def works(outcome: Outcome | None) -> bool:
    return bool(outcome and outcome.written and not outcome.result.errors)


def candidate_blocks(runner: TrialRunner) -> list[Dim3]:
    """Return the usual block shapes that have the axes which the kernel reads."""
    used = [axis for axis, name in enumerate("xyz", 1) if runner.reads(f"tid.{name}")]
    limit = runner.built.max_threads or 1024
    # If a kernel writes without reading threadIdx, any second thread would only repeat its work.
    is_serial = runner.has_instruction(r"(st|atom|red)\.")
    blocks = _BLOCKS_BY_AXES[max(used, default=0 if is_serial else 1)]
    return [block for block in blocks if math.prod(block) <= limit] or [(limit, 1, 1)]


def run_with_repairs(
    runner: TrialRunner, trial: Trial, keeps_scalars: bool = False
) -> Outcome | None:
    """Run a trial. If it fails, try other unknown integers and contents, and keep any that work."""
    first = runner.run(trial)
    if works(first):
        return first
    unknown = [
        name for name, item in runner.arrays.items() if item.is_integer and item.data is None
    ]
    original = dict(runner.contents)
    for contents in _INTEGER_CONTENTS if unknown else (RANDOM,):
        runner.contents |= dict.fromkeys(unknown, contents)
        others = () if keeps_scalars else _smaller_integers(runner, trial.scalars)
        for scalars in chain([trial.scalars], others):
            is_first = runner.contents == original and scalars is trial.scalars
            if not is_first and works(outcome := runner.run(replace(trial, scalars=scalars))):
                return outcome
    runner.contents = original
    return first


def _smaller_integers(
    runner: TrialRunner, scalars: Mapping[str, float]
) -> Iterator[Mapping[str, float]]:
    """Yield the scalars with some unknown integers made small, as a radius or an offset must be."""
    names = unknown_integers(runner)[::-1]  # Sizes usually come before the other parameters.
    for value in (_SMALL_INTEGER, 0):
        for name in names:
            yield {**scalars, name: value}
        for count in range(2, len(names)):
            yield {**scalars, **dict.fromkeys(names[:count], value)}


def search_for_launch(runner: TrialRunner, observed: ObservedLaunch) -> Outcome | None:
    """Return a small launch that works, or else the one that came closest."""
    best = None
    # Many sizes may multiply, so they start smaller.
    size = _FIRST_SIZE if len(unknown_integers(runner)) <= 3 else _FIRST_SIZE // 8
    while size <= _MAX_SIZE:
        outcome = _launch_of_size(runner, observed, size)
        if not outcome or (works(best) and not works(outcome)):
            break
        if not best or works(outcome):
            best = outcome
        blocks = outcome.trial.blocks
        uses_grid = any(runner.reads(f"ctaid.{axis}") for axis in "xyz")
        is_large = blocks >= _MIN_BLOCKS or not uses_grid or outcome.instructions > 10**7
        if (works(outcome) and is_large) or (not works(outcome) and size > _FIRST_SIZE):
            break
        size *= 4 if size >= _FIRST_SIZE else 2
    return best


def _launch_of_size(runner: TrialRunner, observed: ObservedLaunch, size: int) -> Outcome | None:
    scalars = assumed_scalars(runner, size)
    blocks = [observed.block] if observed.block else candidate_blocks(runner)
    trials = [
        Trial((1, 1, 1), block, shared, scalars)
        for block in blocks
        for shared in _shared_sizes(runner, observed, block)
    ]
    run_with_repairs(runner, trials[0], keeps_scalars=True)  # This settles the contents.
    outcome = _choose_block(runner, trials)
    if not works(outcome):
        outcome = run_with_repairs(runner, outcome.trial if outcome else trials[0])
    return outcome and _grow_grid(runner, outcome, size)


def _shared_sizes(runner: TrialRunner, observed: ObservedLaunch, block: Dim3) -> list[int]:
    if observed.shared is not None:
        return [observed.shared]
    if not runner.uses_dynamic_shared:
        return [0]
    most = _MAX_STATIC_SHARED - runner.built.static_shared
    return [*(math.prod(block) * size for size in (4, 8, 16)), max(most, 0)]


def _choose_block(runner: TrialRunner, trials: list[Trial]) -> Outcome | None:
    """Return a one-block launch with the block shape that suits the kernel best.

    A kernel that does not read blockDim has a fixed tile. The right block then writes the most
    elements without writing any of them twice.
    """
    axes = [axis for axis in "xyz" if runner.reads(f"tid.{axis}")]
    is_flexible = any(runner.reads(f"ntid.{axis}") for axis in axes)
    x, y, z = (2 if runner.reads(f"ctaid.{axis}") else 1 for axis in "xyz")
    best = None
    best_score = (False, 0.0, 0)
    for trial in trials:
        outcome = runner.run(trial)
        if outcome and works(outcome) and (is_flexible or len(trials) == 1):
            return outcome
        score = (False, 0.0, 0)
        if (
            outcome
            and works(outcome)
            and not (best and best_score[0] and best.trial.block == trial.block)
        ):
            blank = [name for name in outcome.written if not outcome.uses[name].is_read]
            if tiled := runner.run(replace(trial, grid=(x, y, z)), blank=blank):
                sizes = tiled.written_bytes.items()
                elements = sum(size // runner.arrays[name].type.size for name, size in sizes)
                stores = max(global_accesses(tiled.result, "store"), 1)
                score = (True, min(elements / stores, 1) * works(tiled), elements)
        if not best or score > best_score:
            best = outcome
            best_score = score
    return best


def _grow_grid(runner: TrialRunner, outcome: Outcome, size: int) -> Outcome:
    """Double each axis of the grid for as long as that makes the kernel reach more elements.

    A kernel that checks no bounds would never stop, so it gets arrays of `size` elements a side.
    """
    axes = [axis for axis, name in enumerate("xyz") if runner.reads(f"ctaid.{name}")]
    limits = {}
    for axis in axes:
        far_blocks = _MAX_GRID_Y if axis else _FAR_THREADS // outcome.trial.block_threads
        far = runner.run(_with_axis(outcome.trial, axis, far_blocks))
        is_bounded = far and far.is_idle_at_end(axis)
        limits[axis] = math.inf if is_bounded else size ** max(len(axes), 2)
    is_tiled = len(axes) > 1
    while axes:
        for axis in list(axes):
            trial = _with_axis(outcome.trial, axis, 2 * outcome.trial.grid[axis])
            is_too_wide = is_tiled and trial.grid[axis] * trial.block[axis] > size
            is_too_large = trial.blocks * trial.block_threads > _MAX_THREADS
            is_refused = is_too_large or (is_too_wide and limits[axis] < math.inf)
            larger = None if is_refused else runner.run(trial)
            if larger and _is_better(runner, larger, outcome, axis, limits[axis]):
                outcome = larger
            else:
                axes.remove(axis)
    return outcome


def _is_better(
    runner: TrialRunner, larger: Outcome, smaller: Outcome, axis: int, limit: float
) -> bool:
    if len(larger.result.errors) > len(smaller.result.errors):
        return False
    items = {name: extent // runner.arrays[name].lanes for name, extent in larger.extents.items()}
    # An array with a result for each block grows with any grid, so it is no evidence.
    is_read = any(use.is_read for use in larger.uses.values())
    data = [
        name
        for name in items
        if not is_read or items[name] > 8 * larger.trial.blocks or larger.uses[name].is_read
    ]
    grown = [name for name in data if larger.extents[name] > smaller.extents.get(name, 0)]
    if grown:
        return all(items[name] <= 1.5 * limit for name in grown)
    # A loop that strides by the grid reaches everything from any grid. Each thread gets one item.
    threads = larger.trial.grid[axis] * larger.trial.block[axis]
    has_loop = runner.reads(f"nctaid.{'xyz'[axis]}") and not larger.is_idle_at_end(axis)
    return has_loop and threads <= max(items.values(), default=0)


def _with_axis(trial: Trial, axis: int, blocks: int) -> Trial:
    x, y, z = (blocks if index == axis else size for index, size in enumerate(trial.grid))
    return replace(trial, grid=(x, y, z))
