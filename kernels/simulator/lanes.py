"""Sets of active threads.

The simulator runs a batch of blocks at once, and lays its threads out as (blocks, threads), with
each block padded to whole warps. A value that is the same in every block has only one row, and a
value that is the same throughout each block has only one column. NumPy's broadcasting then does
such work only once.
"""

from functools import cached_property
from typing import Any

import numpy as np

from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.simulator.ptx.syntax import Location

_MAX_NESTING = 16


def per_thread(warp_values: np.ndarray) -> np.ndarray:
    """Give each thread its warp's value."""
    return np.repeat(warp_values, WARP_SIZE, axis=1)


class Lanes:
    """An immutable, non-empty set of a batch's threads.

    `parent` is the set that this one was split from, and `cause` is the branch that split it.
    """

    def __init__(
        self,
        mask: np.ndarray,
        blocks: int,
        parent: "Lanes | None" = None,
        cause: Location | None = None,
    ) -> None:
        if len(mask) > 1 and (mask[-1] == mask[0]).all() and (mask == mask[0]).all():
            mask = mask[:1]
        self.mask = mask
        self.shape = blocks, mask.shape[1]
        self.parent = parent
        self.cause = cause
        self.repeats = blocks // len(mask)  # Each row of the mask stands for this many blocks.
        self.count = int(np.count_nonzero(mask)) * self.repeats
        self.is_full = self.count == blocks * mask.shape[1]
        self.patterns: dict[int, Any] = {}  # This is the cache of `addresses.find_pattern`.

    @cached_property
    def warp_masks(self) -> np.ndarray:
        """The active lanes of each warp, as the bits of a uint32."""
        return np.packbits(self.mask, axis=1, bitorder="little").view(np.uint32)

    @cached_property
    def per_warp(self) -> np.ndarray:
        """The number of active threads in each warp."""
        counts: np.ndarray = np.bitwise_count(self.warp_masks).astype(np.int64)
        return counts

    @cached_property
    def per_block(self) -> np.ndarray:
        """The number of active threads in each block."""
        return np.repeat(self.per_warp.sum(axis=1), self.repeats)

    @cached_property
    def warps_per_block(self) -> np.ndarray:
        return np.repeat((self.warp_masks != 0).sum(axis=1), self.repeats)

    @cached_property
    def active_blocks(self) -> np.ndarray:
        return self.per_block > 0

    @cached_property
    def blocks(self) -> int:
        """The number of blocks that have an active thread."""
        return int(np.count_nonzero(self.active_blocks))

    @cached_property
    def warps(self) -> int:
        """The number of warps that have an active thread."""
        return int(np.count_nonzero(self.warp_masks)) * self.repeats

    @cached_property
    def wasted_warps(self) -> int:
        """The number of warps that would be saved if each block's active threads were adjacent."""
        if not self.cause:
            return 0
        return self.warps - int((-(-self.per_block // WARP_SIZE)).sum())

    @cached_property
    def positions(self) -> np.ndarray:
        """The positions of the active threads in the flattened mask."""
        return np.flatnonzero(self.mask)

    @cached_property
    def threads(self) -> np.ndarray:
        """The number of each active thread in the batch, which is block × row length + thread."""
        if self.repeats == 1:
            return self.positions
        blocks, row_length = self.shape
        return np.ravel(np.arange(blocks)[:, None] * row_length + self.positions)

    def select(self, values: np.ndarray) -> np.ndarray:
        """Return the values of the active threads, in the order of `threads`."""
        if values.size == 1:
            return values.ravel().repeat(self.count)
        if values.shape != self.shape:
            values = np.broadcast_to(values, self.shape)
        if self.is_full:
            return values.ravel()
        if self.repeats == 1:
            return values.ravel().take(self.positions)
        return values[:, self.positions].ravel()

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Undo `select`. Inactive threads get 0."""
        if self.is_full:
            return values.reshape(self.shape)
        result = np.zeros(self.shape, values.dtype)
        result.ravel()[self.threads] = values
        return result

    def any(self, condition: np.ndarray) -> bool:
        """Return whether a condition holds for at least one active thread."""
        if self.is_full or condition.size == 1:
            return bool(condition.any())
        return bool((condition & self.mask).any())

    def first(self, condition: np.ndarray | bool = True) -> int:
        """Return the number of the first active thread for which a condition holds."""
        return int(np.argmax(self.mask & condition))

    def value_of(self, values: np.ndarray, thread: int) -> Any:
        """Return one thread's value as a Python number."""
        block, column = divmod(thread, self.shape[1])
        return values.item(block % values.shape[0], column % values.shape[1])

    def split(
        self, condition: np.ndarray, cause: Location | None = None
    ) -> tuple["Lanes | None", "Lanes | None"]:
        """Return the threads for which a condition holds, and the others. None is an empty set."""
        if condition.size == 1:
            return (self, None) if condition.item() else (None, self)
        chosen = self.mask & condition
        count = np.count_nonzero(chosen) * (self.shape[0] // len(chosen))
        if count == self.count:
            return self, None
        if count == 0:
            return None, self
        blocks = self.shape[0]
        parent = self._outermost_part(cause)
        others = self.mask ^ chosen
        return Lanes(chosen, blocks, parent, cause), Lanes(others, blocks, parent, cause)

    def _outermost_part(self, cause: Location | None) -> "Lanes":
        """Return the parent for a new split.

        A loop splits its threads at the same branch in every iteration. The earlier splits are
        skipped, so that the chain of parents does not grow with the number of iterations.
        """
        if self.parent and self.cause == cause:
            return self.parent
        ancestors = self._ancestors()
        return self if len(ancestors) < _MAX_NESTING else ancestors[_MAX_NESTING // 2]

    def _ancestors(self) -> list["Lanes"]:
        chain = [self]
        while parent := chain[-1].parent:
            chain.append(parent)
        return chain

    def union(self, other: "Lanes") -> "Lanes":
        """Join two disjoint sets. If that undoes a split, return the set from before the split."""
        theirs = other._ancestors()
        common = next(ancestor for ancestor in self._ancestors() if ancestor in theirs)
        if common.count == self.count + other.count:
            return common
        return Lanes(self.mask | other.mask, self.shape[0], common, self.cause)
