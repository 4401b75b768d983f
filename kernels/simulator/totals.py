"""Adding up a launch's raw counters, for each source line and for the whole launch."""

from gridstride.kernels.simulator.counters import Counters
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.simulator.results import AccessCounts, AccessKind, LineCounts

# For each kind of access, these are the names of its requests and of its transactions.
_COUNT_NAMES: dict[tuple[str, AccessKind], tuple[str, str]] = {
    ("global", "load"): ("load_requests", "load_sectors"),
    ("global", "store"): ("store_requests", "store_sectors"),
    ("global", "atomic"): ("atomic_requests", "atomic_sectors"),
    ("shared", "load"): ("shared_loads", "shared_load_wavefronts"),
    ("shared", "store"): ("shared_stores", "shared_store_wavefronts"),
    ("shared", "atomic"): ("shared_atomics", "shared_atomic_wavefronts"),
}


def count_by_line(counters: Counters) -> list[LineCounts]:
    """Return the counts of each line that ran, in the order of the source."""
    lines: dict[Location, LineCounts] = {}

    def line_at(location: Location) -> LineCounts:
        return lines.get(location) or lines.setdefault(location, LineCounts(location))

    for block, executions in counters.executions.items():
        for instruction in block.instructions:
            line = line_at(instruction.location)
            line.warp_instructions += executions.warps
            line.thread_instructions += executions.threads
    for site, counts in counters.accesses.items():
        accesses = line_at(site.instruction.location).accesses
        accesses.setdefault((site.space, site.kind), AccessCounts()).add(counts)
    return [lines[location] for location in sorted(lines)]


def total_counts(lines: list[LineCounts]) -> dict[str, int]:
    """Add up some lines, using the names under which Nsight Compute's counts are compared."""
    totals = {}
    for key, (requests_name, transactions_name) in _COUNT_NAMES.items():
        accesses = [line.accesses[key] for line in lines if key in line.accesses]
        totals[requests_name] = round(sum(access.requests for access in accesses))
        totals[transactions_name] = round(sum(access.transactions for access in accesses))
    totals["warp_instructions"] = round(sum(line.warp_instructions for line in lines))
    totals["thread_instructions"] = round(sum(line.thread_instructions for line in lines))
    return totals
