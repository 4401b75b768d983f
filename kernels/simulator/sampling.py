"""Choosing the blocks that stand for a grid that is too large to simulate whole."""

import itertools
import math

import numpy as np

from gridstride.kernels.planning.geometry import linear_index
from gridstride.kernels.planning.specs import Dim3

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def edge_blocks(grid: Dim3) -> np.ndarray:
    """Return the grid's corners, the first block's neighbours, and the middle of each edge.

    Bounds checks go wrong at the edges, and neighbouring blocks race where their ranges overlap.
    """
    corners = itertools.product(*({0, size - 1} for size in grid))
    indices = {(x, y, z) for x, y, z in corners}
    for axis, size in enumerate(grid):
        for position in {min(1, size - 1), max(size - 2, 0), size // 2}:
            for start in ([0, 0, 0], [length - 1 for length in grid]):
                start[axis] = position
                indices.add((start[0], start[1], start[2]))
    return np.array(sorted(linear_index(index, grid) for index in indices))


def is_in_even_sample(numbers: np.ndarray, share: float) -> np.ndarray:
    """Flag the block numbers that belong to an evenly spread sample of this share of a grid."""
    flags: np.ndarray = (numbers * _GOLDEN_RATIO) % 1 < share
    return flags


def spread_blocks(blocks: int, first: int, count: int) -> np.ndarray:
    """Return part of a fixed order of all the blocks, every prefix of which covers the grid evenly.

    Each step goes the golden ratio of the way round the grid, so no period in the work is missed.
    """
    step = max(round(blocks * _GOLDEN_RATIO), 1)
    while math.gcd(step, blocks) > 1:
        step += 1
    turns = range(first, min(first + count, blocks))
    return np.array(sorted(turn * step % blocks for turn in turns), np.int64)
