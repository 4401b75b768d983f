"""The addresses of one memory instruction, and the sectors or wavefronts that they cost.

A loop usually accesses the same pattern of addresses again and again, each time with a different
constant added. Everything that does not depend on that constant is computed once and cached.
"""

import weakref
from typing import Any

import numpy as np

from gridstride.kernels.planning.specs import SECTOR_BYTES, WARP_SIZE
from gridstride.kernels.simulator.lanes import Lanes

BANKS = 32
BANK_BYTES = 4
_LANES = np.arange(WARP_SIZE)


class AddressPattern:
    """The addresses of the active threads, as offsets from the lowest of them.

    In `offsets`, an inactive thread has the offset of some active thread.
    """

    def __init__(self, addresses: np.ndarray, lanes: Lanes) -> None:
        signed = addresses.view(f"i{addresses.itemsize}").astype(np.int64, copy=False)
        if not lanes.is_full and signed.size > 1:
            mask = lanes.mask
            for axis in (0, 1):
                if signed.shape[axis] == 1:
                    mask = np.asarray(mask.any(axis=axis, keepdims=True))
            signed = np.where(mask, signed, lanes.value_of(signed, int(lanes.positions[0])))
        self.lowest = int(signed.min())
        self.span = int(signed.max()) - self.lowest
        self.offsets: np.ndarray = signed - self.lowest
        # Every offset is a multiple of a power of two if that leaves no remainder here.
        self.combined_bits = int(np.bitwise_or.reduce(self.offsets, axis=None))
        # These accesses are known to read only initialized memory.
        self.known_initialized: set[tuple[int, int]] = set()
        self._indices: dict[int, np.ndarray] = {1: self.offsets}
        self._costs: dict[tuple[str, int, int], tuple[int, int]] = {}
        self.summaries: dict[object, Any] = {}  # This is the cache of `AccessLog`.

    def indices(self, unit: int) -> np.ndarray:
        """Return the offsets in units of this many bytes."""
        if unit not in self._indices:
            self._indices[unit] = self.offsets >> (unit.bit_length() - 1)
        return self._indices[unit]

    def sectors(self, lanes: Lanes, address: int, width: int) -> tuple[int, int]:
        """Return the sectors that all the warps touch, and the fewest that could hold their data.

        `address` is where the pattern's lowest access is.
        """
        key = "sectors", address % SECTOR_BYTES, width
        if key not in self._costs:
            if self.offsets.shape[1] == 1:
                self._costs[key] = lanes.warps, lanes.warps
            else:
                total = self.distinct_per_group(lanes, self.offsets + key[1], SECTOR_BYTES)
                fewest = int((-(-lanes.per_warp * width // SECTOR_BYTES)).sum()) * lanes.repeats
                self._costs[key] = total, min(total, fewest)
        return self._costs[key]

    def distinct_per_group(
        self, lanes: Lanes, offsets: np.ndarray, unit: int, group_size: int = WARP_SIZE
    ) -> int:
        """Add up the distinct units of memory that each group of threads touches."""
        units = offsets >> (unit.bit_length() - 1)
        rows, repeats = _rows_of(units, lanes, group_size, self.span < 2**30)
        flat = rows.ravel()
        if (flat[1:] < flat[:-1]).any():
            flat = np.sort(rows, axis=1).ravel()
        is_new = flat[1:] != flat[:-1]
        within_rows = np.count_nonzero(is_new) - np.count_nonzero(
            is_new[group_size - 1 :: group_size]
        )
        return int(within_rows + np.count_nonzero(flat[::group_size] >= 0)) * repeats

    def wavefronts(self, lanes: Lanes, address: int, width: int, is_load: bool) -> tuple[int, int]:
        """Return all the warps' shared-memory wavefronts, and how many there would ideally be."""
        key = "shared load" if is_load else "shared store", address % BANK_BYTES, width
        if key not in self._costs:
            unit = max(width, BANK_BYTES)
            units = (self.offsets + key[1]) >> (unit.bit_length() - 1)
            rows, repeats = _rows_of(units, lanes, WARP_SIZE, is_small=True)
            total, fewest = count_wavefronts(rows, unit, is_load)
            self._costs[key] = total * repeats, fewest * repeats
        return self._costs[key]


def find_pattern(addresses: np.ndarray, lanes: Lanes) -> AddressPattern:
    """Return the pattern of a register's addresses, which is cached while the register lives."""
    entry = lanes.patterns.get(id(addresses))
    if entry and entry[0]() is addresses:
        cached: AddressPattern = entry[1]
        return cached
    lanes.patterns = {key: item for key, item in lanes.patterns.items() if item[0]() is not None}
    pattern = AddressPattern(addresses, lanes)
    lanes.patterns[id(addresses)] = weakref.ref(addresses), pattern
    return pattern


def _rows_of(
    values: np.ndarray, lanes: Lanes, row_length: int, is_small: bool
) -> tuple[np.ndarray, int]:
    """Arrange the threads' values in rows, with -1 for an inactive thread.

    Also returns how often the rows repeat in the batch.
    """
    if is_small:
        values = values.astype(np.int32)
    if not lanes.is_full or values.shape[1] == 1:
        values = np.where(lanes.mask, values, -1)
    return values.reshape(-1, row_length), lanes.shape[0] // len(values)


def count_wavefronts(warps: np.ndarray, unit: int, is_load: bool) -> tuple[int, int]:
    """Count the wavefronts of warps whose lanes each access one unit of 4, 8 or 16 bytes.

    A wavefront moves 128 bytes, so wide accesses are served half or a quarter of a warp at a time.
    In a load, two such groups share one wavefront if their lanes come in pairs with the same
    address, and no two addresses conflict. Also returns the count if there were no conflicts.
    """
    lanes_together = BANKS * BANK_BYTES // unit
    depths = _conflict_depths(warps.reshape(-1, lanes_together), lanes_together)
    if lanes_together == WARP_SIZE or not is_load:
        return int(depths.sum()), int(np.count_nonzero(depths))
    doubled = warps.reshape(-1, 2 * lanes_together)
    is_paired = np.zeros(len(doubled), bool)
    for distance in (1, 2):
        partners = doubled[:, _LANES[: 2 * lanes_together] ^ distance]
        is_paired |= ((doubled == partners) | (doubled < 0) | (partners < 0)).all(axis=1)
    is_candidate = is_paired & (depths.reshape(-1, 2) == 1).all(axis=1)
    saved = int(np.count_nonzero(_conflict_depths(doubled[is_candidate], lanes_together) == 1))
    return int(depths.sum()) - saved, int(np.count_nonzero(depths)) - saved


def _conflict_depths(rows: np.ndarray, banks: int) -> np.ndarray:
    """Return each row's largest number of distinct units in one bank."""
    rows = np.sort(rows, axis=1)
    is_distinct = rows >= 0
    is_distinct[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    # Banks are the slow axis, because NumPy finds a maximum faster across rows than along them.
    slots = (rows & (banks - 1)) * len(rows) + np.arange(len(rows))[:, None]
    per_bank = np.bincount(slots[is_distinct], minlength=banks * len(rows))
    depths: np.ndarray = per_bank.reshape(banks, len(rows)).max(axis=0)
    return depths
