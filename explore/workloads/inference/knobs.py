"""Finding which knobs a kernel can take, by checking that its output stays the same."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from gridstride.explore.workloads.inference.comparing import Reference
from gridstride.explore.workloads.inference.sketch import GridAxis, Sketch
from gridstride.kernels.errors import InputError

_BLOCK_SIZES = (32, 64, 128, 256, 512, 1024)
_TRIAL_CAP = 3  # The test for a grid-stride loop launches this many blocks along grid.x.
_INSTRUCTIONS_PER_BLOCK = 1_500_000


def find_block_sizes(reference: Reference, sketch: Sketch) -> tuple[Sketch, list[int]]:
    """Return the launch in terms of the `block` knob, and the block sizes that are correct.

    If no other block size is correct, the launch is returned as it is.
    """
    threads = sketch.base.block_threads
    # A row is the threads on the block's other axes, which the knob leaves as they are.
    row = threads // sketch.base.block[_knob_axis(sketch)]
    limit = reference.runner.built.max_threads or max(_BLOCK_SIZES)
    others = [
        size for size in _BLOCK_SIZES if size != threads and size % row == 0 and size <= limit
    ]
    others.sort(key=lambda size: max(size / threads, threads / size))

    def is_correct(candidate: Sketch, size: int) -> bool:
        with suppress(InputError):  # A template may not compile at this size.
            return reference.agrees_with(candidate.trial(size))
        return False

    best: tuple[Sketch, list[int]] = sketch, []
    for candidate in _with_block_knob(reference, sketch, row):
        sizes = [size for size in others[:2] if is_correct(candidate, size)]
        if len(sizes) > len(best[1]):
            best = candidate, sizes
        if len(sizes) == len(others[:2]):
            break
    tunable, sizes = best
    if sizes:
        sizes += [size for size in others[2:] if is_correct(tunable, size)]
    return tunable, sorted([threads, *sizes])


def _knob_axis(sketch: Sketch) -> int:
    """Return the axis of the block that the `block` knob changes, which is its last."""
    return max((axis for axis, size in enumerate(sketch.base.block) if size > 1), default=0)


def _with_block_knob(reference: Reference, sketch: Sketch, row: int) -> Iterator[Sketch]:
    """Yield the ways in which the rest of the launch may follow the block size."""
    runner = reference.runner
    base = sketch.base
    threads = base.block_threads
    axis = _knob_axis(sketch)
    if not runner.reads(f"tid.{'xyz'[axis]}"):
        return
    block = list(sketch.block)
    block[axis] = "block" if row == 1 else f"block / {row}"
    start = replace(sketch, block=tuple(block))

    variants = [start]
    sized = [name for name in sketch.scalars if base.scalars[name] == threads]
    if sized and not any(sketch.scalars[name] in sketch.grid_values for name in sized):
        variants.append(replace(start, scalars={**sketch.scalars, **dict.fromkeys(sized, "block")}))
    kernel, count = re.subn(rf"(?<=[<, ]){threads}[ul]*(?=[,>])", "block", runner.source.kernel)
    if count and runner.may_rename:
        variants.insert(0, replace(start, kernel=kernel))

    shared_sizes = [sketch.shared]
    if base.shared and base.shared % threads == 0:
        shared_sizes.insert(0, f"{base.shared // threads} * block")
    for variant in variants:
        for axes in _grids_for_block_knob(sketch, axis, row):
            for shared in shared_sizes:
                yield replace(variant, axes=axes, shared=shared)


def _grids_for_block_knob(sketch: Sketch, axis: int, row: int) -> Iterator[tuple[GridAxis, ...]]:
    """Yield the grid with fewer blocks as they get larger, and then the grid as it is."""
    threads = sketch.base.block_threads
    for index in dict.fromkeys([axis, 0]):
        grid_axis = sketch.axes[index]
        step = int(grid_axis.step)
        if not grid_axis.factors or (step == 1 and threads > 1):
            continue
        if step % threads == 0:
            text = "block" if step == threads else f"{step // threads} * block"
        elif threads % step == 0:
            text = f"block / {threads // step}"
        else:
            text = f"{step * row // threads} * block / {row}" if step * row % threads == 0 else ""
        if text:
            yield (*sketch.axes[:index], replace(grid_axis, step=text), *sketch.axes[index + 1 :])
    yield sketch.axes


def has_grid_stride_loop(reference: Reference, sketch: Sketch, block_sizes: list[int]) -> bool:
    """Return whether the output stays the same with only a few blocks along grid.x."""
    if not reference.runner.reads("nctaid.x"):
        return False
    for threads in dict.fromkeys([sketch.base.block_threads, block_sizes[0]]):
        trial = sketch.trial(threads)
        blocks, *other_axes = trial.grid
        # A launch with much work keeps more blocks, because a few long loops simulate slowly.
        cap = max(_TRIAL_CAP, reference.outcome.instructions // _INSTRUCTIONS_PER_BLOCK)
        cap = min(cap, max(blocks - 1, 1))
        if not reference.agrees_with(replace(trial, grid=(cap, other_axes[0], other_axes[1]))):
            return False
    return True
