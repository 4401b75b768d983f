"""Finding one concrete launch that works, when its sizes, scalars or contents are not all known.

Unknown integers all start with one small power of two. The block and the grid are then chosen by
what the simulated kernel does with them. The search must not hide the kernel's own bugs, so it
accepts races, and records each unusual choice that it makes to avoid another error.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gridstride.explore.workloads.inference.contents import RANDOM, ZEROS, Contents
from gridstride.explore.workloads.inference.observed import ObservedLaunch
from gridstride.explore.workloads.inference.trials import (
    Outcome,
    Trial,
    TrialRunner,
    global_accesses,
    has_new_errors,
)
from gridstride.kernels.planning.specs import Dim3, three_axes
from gridstride.kernels.units import join_words

UNKNOWN_FLOAT = 0.5
_FIRST_SIZE = 64
_MAX_SIZE = 2**14
_MIN_BLOCKS = 4  # A launch with fewer blocks does not show how the grid depends on the sizes.
_FAR_THREADS = 2**30  # A grid with this many threads reaches far past the end of the data.
_MAX_THREADS = 2**24
_SMALL_INTEGER = 2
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


def assumed_shared_bytes(runner: TrialRunner, observed: ObservedLaunch, block: Dim3) -> int:
    """Return the observed dynamic shared memory, or else 8 bytes per thread if any is used."""
    if observed.shared is not None:
        return observed.shared
    return 8 * math.prod(block) if runner.uses_dynamic_shared else 0


def unknown_integers(runner: TrialRunner) -> list[str]:
    return [
        item.name
        for item in runner.inputs
        if not item.is_array and item.is_integer and item.value is None and item.type.size > 1
    ]


def runs_cleanly(outcome: Outcome | None) -> bool:
    """Return whether a launch finished, wrote to an array and had no errors."""
    return bool(outcome and outcome.written and not outcome.result.errors)


def is_plausible(outcome: Outcome | None) -> bool:
    """Return whether a launch suits the kernel, which may still have a race of its own."""
    return bool(outcome and outcome.written and not outcome.errors_besides_races)


def candidate_blocks(runner: TrialRunner) -> list[Dim3]:
    """Return the usual block shapes that have the axes which the kernel reads."""
    used = [axis for axis, name in enumerate("xyz", 1) if runner.reads(f"tid.{name}")]
    limit = runner.built.max_threads or 1024
    # If a kernel writes without reading threadIdx, any second thread would only repeat its work.
    is_serial = runner.has_instruction(r"(st|atom|red)\.")
    blocks = _BLOCKS_BY_AXES[max(used, default=0 if is_serial else 1)]
    if not runner.arrays and used == [1]:
        blocks = ((32, 1, 1),)  # The kernel can only print, so its output is kept short.
    return [block for block in blocks if math.prod(block) <= limit] or [(limit, 1, 1)]


def run_with_workarounds(
    runner: TrialRunner, trial: Trial, keeps_scalars: bool = False
) -> Outcome | None:
    """Run a trial. If it fails, try other unknown integers and contents, and keep any that work.

    Nothing is changed to avoid a race on memory that the kernel reads, which is usually a bug.
    """
    first = runner.run(trial)
    if runs_cleanly(first) or (first and first.result.is_cut_short):
        return first
    unknown = [
        name for name, item in runner.arrays.items() if item.is_integer and item.data is None
    ]
    error = first.result.errors[0].message if first and first.result.errors else ""
    only_races = is_plausible(first)
    original = dict(runner.contents)
    for contents in _INTEGER_CONTENTS if unknown else (RANDOM,):
        runner.contents |= dict.fromkeys(unknown, contents)
        has_changed = runner.contents != original
        choices = [trial.scalars] if has_changed else []
        if not keeps_scalars and not only_races:
            choices += _smaller_integers(runner, trial.scalars)
        for scalars in choices:
            outcome = runner.run(replace(trial, scalars=scalars))
            if not outcome or not runs_cleanly(outcome):
                continue
            inputs = join_words(
                [name for name in unknown if name not in outcome.written] or unknown
            )
            if first and only_races and _has_race_on_read(first):
                runner.contents = original
                runner.contents_remark = (
                    f"The data race depends on the contents of {inputs}. gridstride assumed "
                    f'random values, some of which repeat. With `initial = "{contents.text}"`, '
                    "the race does not occur."
                )
                return first
            if error and has_changed:
                runner.contents_remark = (
                    f'gridstride set `initial = "{contents.text}"` for {inputs}, because random '
                    "values caused the following error. That error is a real bug if your data can "
                    f"contain repeated or larger values. {error}"
                )
            if error and scalars != trial.scalars:
                changes = [
                    f"{name} = {value:g}"
                    for name, value in scalars.items()
                    if value != trial.scalars[name]
                ]
                return _with_workaround(outcome, join_words(changes), error)
            return outcome
    runner.contents = original
    return first


def _has_race_on_read(outcome: Outcome) -> bool:
    """Return whether any race is in shared memory, or in an array that the kernel also reads."""
    return any(
        error.array not in outcome.uses or outcome.uses[error.array].is_read
        for error in outcome.result.errors
    )


def _with_workaround(outcome: Outcome, choice: str, error: str) -> Outcome:
    workaround = (
        f"gridstride chose {choice} for this launch, because the default setting caused the "
        "following error. That error is a real bug, unless the kernel is meant to need the chosen "
        f"setting. {error}"
    )
    trial = replace(outcome.trial, workarounds=(*outcome.trial.workarounds, workaround))
    return replace(outcome, trial=trial)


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
    # An array's length may be the product of all the sizes, so many sizes must each start smaller.
    size = _FIRST_SIZE if len(unknown_integers(runner)) <= 3 else _FIRST_SIZE // 8
    while size <= _MAX_SIZE:
        outcome = _launch_of_size(runner, observed, size)
        if not outcome or (is_plausible(best) and not is_plausible(outcome)):
            break
        if not best or is_plausible(outcome):
            best = outcome
        blocks = outcome.trial.blocks
        uses_grid = any(runner.reads(f"ctaid.{axis}") for axis in "xyz")
        is_large = blocks >= _MIN_BLOCKS or not uses_grid or outcome.instructions > 10**7
        if is_plausible(outcome) and is_large:
            break
        if not is_plausible(outcome) and size > _FIRST_SIZE:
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
    run_with_workarounds(runner, trials[0], keeps_scalars=True)  # This sets `runner.contents`.
    outcome = _choose_block(runner, trials)
    if not runs_cleanly(outcome):
        outcome = run_with_workarounds(runner, outcome.trial if outcome else trials[0])
    grown = outcome and _grow_grid(runner, outcome, size)
    if (
        grown and runs_cleanly(outcome) and not runs_cleanly(grown)
    ):  # Indices may repeat only between blocks.
        return run_with_workarounds(runner, grown.trial, keeps_scalars=True)
    return grown


def _shared_sizes(runner: TrialRunner, observed: ObservedLaunch, block: Dim3) -> list[int]:
    if observed.shared is not None:
        return [observed.shared]
    if not runner.uses_dynamic_shared:
        return [0]
    free_bytes = runner.gpu.shared_default - runner.built.static_shared
    return [*(math.prod(block) * size for size in (4, 8, 16)), max(free_bytes, 0)]


def _choose_block(runner: TrialRunner, trials: list[Trial]) -> Outcome | None:
    """Return a one-block launch with the block shape that suits the kernel best.

    A kernel that does not read blockDim has a fixed tile. The right block then writes the most
    elements without writing any of them twice.
    """
    axes = [axis for axis in "xyz" if runner.reads(f"tid.{axis}")]
    is_flexible = any(runner.reads(f"ntid.{axis}") for axis in axes)
    small_grid = three_axes(2 if runner.reads(f"ctaid.{axis}") else 1 for axis in "xyz")
    outcomes: dict[Dim3, Outcome] = {}
    for trial in trials:
        earlier = outcomes.get(trial.block)
        outcome = None if runs_cleanly(earlier) else runner.run(trial)
        if outcome and (not earlier or _rank_by_errors(outcome) > _rank_by_errors(earlier)):
            outcomes[trial.block] = outcome
        if is_flexible and is_plausible(outcome) and (runs_cleanly(outcome) or len(axes) == 1):
            break
    if not outcomes:
        return None
    best = max(outcomes.values(), key=_rank_by_errors)
    if is_flexible:
        usual = next(iter(outcomes.values()))
        if len(axes) == 1 and best is not usual and usual.result.errors:
            choice = f"blocks of {best.trial.block_threads} threads"
            return _with_workaround(best, choice, usual.result.errors[0].message)
        return best

    def coverage(outcome: Outcome) -> tuple[float, int]:
        """Return the share of the stores that write a new element, and the elements written."""
        blank = [name for name in outcome.written if not outcome.uses[name].is_read]
        tiled = runner.run(replace(outcome.trial, grid=small_grid), blank=blank)
        if not tiled:
            return 0, 0
        elements = _written_elements(runner, tiled)
        stores = max(global_accesses(tiled.result, "store"), 1)
        has_no_new_errors = not has_new_errors(tiled.result, outcome.result)
        share = round(min(elements / stores, 1), 1) * has_no_new_errors
        # If every block repeats its neighbour's work, the size of its tile is no evidence.
        return share, elements if share > 0.5 else 0

    tied = [item for item in outcomes.values() if _rank_by_errors(item) == _rank_by_errors(best)]
    return max(tied, key=coverage) if best.written and len(tied) > 1 else best


def _rank_by_errors(outcome: Outcome) -> tuple[bool, int, bool]:
    """Return a key that is highest for the fewest errors, which the right block shape gives."""
    return bool(outcome.written), -outcome.errors_besides_races, not outcome.result.errors


def _written_elements(runner: TrialRunner, outcome: Outcome) -> int:
    sizes = outcome.written_bytes.items()
    return sum(size // runner.arrays[name].type.size for name, size in sizes)


def checks_bounds(runner: TrialRunner, trial: Trial) -> bool:
    """Return whether blocks far beyond the data do nothing, along any axis of the grid."""
    for axis, name in enumerate("xyz"):
        if runner.reads(f"ctaid.{name}"):
            larger = runner.run(_with_axis(trial, axis, 2 * trial.grid[axis] + 1))
            if larger and larger.is_idle_at_end(axis):
                return True
    return False


def find_overlapping_blocks(runner: TrialRunner, base: Outcome) -> str:
    """Return a warning if the grid had to be large because the blocks repeat each other's work."""
    trial = base.trial
    if trial.grid[0] < _MIN_BLOCKS or not base.written or base.result.errors:
        return ""
    blank = [name for name in base.written if not base.uses[name].is_read]
    one, two = (runner.run(replace(trial, grid=(count, 1, 1)), blank=blank) for count in (1, 2))
    if not one or not two:
        return ""
    first = _written_elements(runner, one)
    gained = _written_elements(runner, two) - first
    stores = [global_accesses(outcome.result, "store") for outcome in (one, two)]
    if not (0 < gained < first / 4 and stores[1] == 2 * stores[0]):
        return ""
    return (
        f"The kernel's index looks wrong: blocks 0 and 1 both write the same {first - gained:,} "
        f"elements of {join_words(blank)}. With one thread per element, most elements would never "
        "be written, so gridstride chose a larger grid. The usual index is "
        "`blockIdx.x * blockDim.x + threadIdx.x`."
    )


def _grow_grid(runner: TrialRunner, outcome: Outcome, size: int) -> Outcome:
    """Double each axis of the grid for as long as that makes the kernel reach more elements.

    A kernel that checks no bounds would never stop, so it gets arrays of `size` elements a side.
    If it has a size parameter that it ignores, it gets `size` threads.
    """
    axes = [axis for axis, name in enumerate("xyz") if runner.reads(f"ctaid.{name}")]
    limits = {}
    for axis in axes:
        far_blocks = (
            runner.gpu.max_grid[axis] if axis else _FAR_THREADS // outcome.trial.block_threads
        )
        far = runner.run(_with_axis(outcome.trial, axis, far_blocks))
        # A block whose accesses are all past the end of the simulated arrays also counts as idle.
        runs_over = far and any(
            error.kind == "out_of_bounds" and (error.index or 0) > _MAX_THREADS
            for error in far.result.errors
        )
        is_bounded = far and far.is_idle_at_end(axis) and not runs_over
        limits[axis] = math.inf if is_bounded else size ** max(len(axes), 2)
    is_tiled = len(axes) > 1
    integers = unknown_integers(runner)
    ignores_size = len(integers) == 1 and runner.ignores(integers[0])
    while axes:
        for axis in list(axes):
            trial = _with_axis(outcome.trial, axis, 2 * outcome.trial.grid[axis])
            is_too_wide = (is_tiled or ignores_size) and trial.grid[axis] * trial.block[axis] > size
            is_too_large = trial.blocks * trial.block_threads > _MAX_THREADS
            is_refused = is_too_large or (is_too_wide and limits[axis] < math.inf)
            larger = None if is_refused else runner.run(trial)
            if larger and _is_better_grid(runner, larger, outcome, axis, limits[axis]):
                outcome = larger
            else:
                axes.remove(axis)
    return outcome


def _is_better_grid(
    runner: TrialRunner, larger: Outcome, smaller: Outcome, axis: int, limit: float
) -> bool:
    """Return whether the larger grid does more useful work, and stays within `limit` items."""
    if larger.errors_besides_races > smaller.errors_besides_races:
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
        gained = max(
            items[name] - smaller.extents.get(name, 0) // runner.arrays[name].lanes
            for name in grown
        )
        if gained == 1 and smaller.trial.grid[axis] > 1:
            return False  # Several more blocks reach one more item only if a bound is off by one.
        return all(items[name] <= 1.5 * limit for name in grown)
    # A grid-stride loop reaches every item with any grid, so the grid grows to one thread per item.
    threads = larger.trial.grid[axis] * larger.trial.block[axis]
    has_loop = runner.reads(f"nctaid.{'xyz'[axis]}") and not larger.is_idle_at_end(axis)
    return has_loop and threads <= max(items.values(), default=0)


def _with_axis(trial: Trial, axis: int, blocks: int) -> Trial:
    x, y, z = (blocks if index == axis else size for index, size in enumerate(trial.grid))
    return replace(trial, grid=(x, y, z))
