"""A log of which sectors a few blocks touch, in order. Cache hit rates are worked out from it."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gridstride.kernels.planning.specs import CACHE_LINE_BYTES, SECTOR_BYTES, WARP_SIZE
from gridstride.kernels.simulator.addresses import BANK_BYTES, count_wavefronts
from gridstride.kernels.simulator.batch import Batch
from gridstride.kernels.simulator.counters import Site

if TYPE_CHECKING:
    from gridstride.kernels.simulator.access import Access

# A sector's key is its number in the array, plus its block's number in the log times 2**BLOCK_BITS.
BLOCK_BITS = 40
SECTORS_PER_LINE = CACHE_LINE_BYTES // SECTOR_BYTES
_LOGGED_BLOCKS = 2
_MAX_ENTRIES = 20_000
_MAX_KEYS = 2_000_000
_LINES_PER_WAVEFRONT = 4  # L1 looks up this many cache lines in a cycle.
# A warp's 64-bit addresses take this many cycles to reach L1, unless they are all the same.
ADDRESS_CYCLES = 1.75


class AccessSummary(NamedTuple):
    """What the logged blocks did in one execution of a memory instruction.

    In constant and local memory, `lines` counts each request's distinct addresses.
    """

    blocks: int
    requests: int
    lines: int
    wavefronts: float = 0
    keys: np.ndarray = np.zeros(0, np.int64)  # These are the distinct sectors, in order.
    distinct_lines: int = 0


class LogEntry(NamedTuple):
    site: Site
    summary: AccessSummary
    first_sector: int  # This must be added to the summary's keys.
    weight: float
    basic_block_run: int  # This is equal for the accesses of one execution of a basic block.


class AtomicEntry(NamedTuple):
    """The byte offsets of one execution of a global atomic, with a row for each warp."""

    site: Site
    offsets: np.ndarray  # An inactive lane has -1.
    warps_per_block: int
    weight: float


class AccessLog:
    """The accesses that a few blocks of a launch's first batch make outside shared memory."""

    def __init__(self) -> None:
        self.entries: list[LogEntry] = []
        self.atomics: list[AtomicEntry] = []
        self._rows: np.ndarray | None = None
        self._keys = 0

    def watch(self, batch: Batch) -> None:
        """Log this batch if it is the launch's first."""
        if self._rows is None:
            blocks = len(batch.block_numbers)
            self._rows = np.unique(np.arange(_LOGGED_BLOCKS) * blocks // _LOGGED_BLOCKS)
            batch.access_log = self

    def add(self, site: Site, access: "Access") -> None:
        if len(self.entries) >= _MAX_ENTRIES or self._keys >= _MAX_KEYS:
            return
        if site.space == "const" and not site.instruction.reads:
            return  # A constant at a fixed address becomes an operand of the instruction using it.
        batch = access.batch
        line, skew = divmod(access.allocation.padding + access.start, CACHE_LINE_BYTES)
        if site.space != "global":
            skew = 0
        width = access.operand.width
        summaries = access.pattern.summaries
        key = site.space, skew, width
        if key not in summaries:
            summaries[key] = _summarise(self._logged_offsets(access, skew), site.space, width)
        summary = summaries[key]
        if not summary.requests:
            return
        self._keys += len(summary.keys)
        first_sector = line * SECTORS_PER_LINE
        self.entries.append(
            LogEntry(site, summary, first_sector, batch.weight, batch.basic_blocks_run)
        )
        if site.kind == "atomic":
            self._add_atomic(site, access)

    def _add_atomic(self, site: Site, access: "Access") -> None:
        offsets = self._logged_offsets(access, access.start).reshape(-1, WARP_SIZE)
        is_uniform = access.pattern.offsets.shape[1] == 1
        if is_uniform and site.instruction.parts[-1][0] in "sub":
            # The compiler combines a warp's integer atomics if it knows that they share an address.
            offsets = offsets.max(axis=1, keepdims=True)
        warps_per_block = access.lanes.shape[1] // WARP_SIZE
        self.atomics.append(AtomicEntry(site, offsets, warps_per_block, access.batch.weight))

    def _logged_offsets(self, access: "Access", start: int) -> np.ndarray:
        """Return the offsets of the logged blocks' threads, with -1 for an inactive thread."""
        assert self._rows is not None
        mask = access.lanes.mask
        offsets = access.pattern.offsets
        logged = offsets[self._rows % len(offsets)] + start
        return np.where(mask[self._rows % len(mask)], logged, -1)


def _summarise(offsets: np.ndarray, space: str, width: int) -> AccessSummary:
    """Summarise an access, given the byte offset of each thread of each logged block."""
    is_active = offsets >= 0
    blocks = int(np.count_nonzero(is_active.any(axis=1)))
    warps = offsets.reshape(-1, WARP_SIZE)
    requests = int(np.count_nonzero(warps.max(axis=1) >= 0))
    if space != "global":
        return AccessSummary(blocks, requests, _distinct_in_rows(warps))
    lines = _distinct_in_rows(warps // CACHE_LINE_BYTES)
    # L1 keeps global data in the same banks as shared memory, so the same conflicts arise.
    unit = max(width, BANK_BYTES)
    conflicts, _ = count_wavefronts(warps // unit, unit, is_load=True)
    is_broadcast = _distinct_in_rows(warps) == requests
    address_cycles = requests * (1 if is_broadcast else ADDRESS_CYCLES)
    wavefronts = max(conflicts, lines // _LINES_PER_WAVEFRONT, address_cycles)
    block_keys = np.arange(len(offsets))[:, None] << BLOCK_BITS
    keys = np.unique((block_keys + offsets // SECTOR_BYTES)[is_active])
    distinct_lines = int(np.count_nonzero(np.diff(keys // SECTORS_PER_LINE))) + 1
    return AccessSummary(blocks, requests, lines, wavefronts, keys, distinct_lines)


def _distinct_in_rows(values: np.ndarray) -> int:
    """Add up the number of distinct values in each row, ignoring negative ones."""
    ordered = np.sort(values, axis=1)
    changes = np.count_nonzero(ordered[:, 1:] != ordered[:, :-1])
    return int(changes + np.count_nonzero(ordered[:, 0] >= 0))
