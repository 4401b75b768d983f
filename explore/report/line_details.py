"""What a simulation says about each source line: its cost, its problems and its warps' accesses."""

from collections.abc import Sequence
from dataclasses import dataclass

from gridstride.kernels.planning.specs import SECTOR_BYTES
from gridstride.kernels.simulator.addresses import BANK_BYTES, BANKS
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.simulator.results import (
    AccessCounts,
    Finding,
    KernelError,
    LaunchResult,
    LineCounts,
    TracedAccess,
    WarpRequest,
)

COST_UNITS = {"global": "sector", "shared": "wavefront"}


@dataclass(frozen=True)
class LineAccess:
    """One line's loads, stores or atomics on one array, as one block executed them in order."""

    space: str
    kind: str
    array: str
    executions: Sequence[TracedAccess]

    @property
    def label(self) -> str:
        """Words such as "store to out"."""
        preposition = {"load": "from", "store": "to"}.get(self.kind, "on")
        return f"{self.kind} {preposition} {self.array or f'{self.space} memory'}"

    @property
    def costliest_execution(self) -> int:
        """The index of the first execution whose first active warp costs the most."""
        costs = [
            request_cost(self.space, execution.request(execution.warps[0]))
            for execution in self.executions
        ]
        return costs.index(max(costs))


def request_cost(space: str, request: WarpRequest) -> int:
    """Return the sectors that a request touches, or the most words that it has in one bank."""
    starts = [offset + request.misalignment for offset in request.offsets if offset is not None]
    if space == "global":
        return len({start // SECTOR_BYTES for start in starts})
    words = {
        byte // BANK_BYTES
        for start in starts
        for byte in range(start, start + request.width, BANK_BYTES)
    }
    banks = [word % BANKS for word in words]
    return max(map(banks.count, banks))


def format_cost(space: str, counts: AccessCounts) -> str:
    """Return the mean cost of a request, as in `32 sectors`."""
    per_request = f"{counts.transactions / counts.requests:.3g}"
    return f"{per_request} {COST_UNITS[space]}{'' if per_request == '1' else 's'}"


def costed_accesses(line: LineCounts) -> list[tuple[str, str, AccessCounts]]:
    """Return a line's global and shared accesses as (space, kind, counts), most wasteful first."""
    accesses = [
        (space, str(kind), counts)
        for (space, kind), counts in line.accesses.items()
        if space in COST_UNITS and counts.requests
    ]
    return sorted(accesses, key=lambda access: (-access[2].excess, -access[2].transactions))


def line_costs(result: LaunchResult) -> dict[Location, str]:
    """Return the cost of each memory line's most wasteful access."""
    costs = {}
    for line in result.lines:
        if line.location.line and (accesses := costed_accesses(line)):
            space, _, counts = accesses[0]
            costs[line.location] = format_cost(space, counts)
    return costs


def line_accesses(result: LaunchResult, location: Location) -> list[LineAccess]:
    """Return the traced accesses of a line, with the most wasteful kind first."""
    groups: dict[tuple[str, str, str], list[TracedAccess]] = {}
    for traced in result.trace:
        if traced.location == location and traced.space in COST_UNITS and traced.warps:
            groups.setdefault((traced.space, traced.kind, traced.array), []).append(traced)
    accesses: list[LineAccess] = []
    for line in result.lines:
        for space, kind, _ in costed_accesses(line) if line.location == location else ():
            of_kind = [
                LineAccess(*key, executions)
                for key, executions in groups.items()
                if key[:2] == (space, kind)
            ]
            accesses += sorted(of_kind, key=_first_cost, reverse=True)
    return accesses


def _first_cost(access: LineAccess) -> int:
    first = access.executions[0]
    return request_cost(access.space, first.request(first.warps[0]))


def problem_locations(problem: KernelError | Finding) -> list[Location]:
    """Return the lines that a problem is about. A race has two."""
    locations = [Location(problem.file, problem.line)] if problem.line else []
    other = problem.other_location if isinstance(problem, KernelError) else None
    if other and other.line and other not in locations:
        locations.append(other)
    return locations


def lines_to_explain(result: LaunchResult) -> list[Location]:
    """Return the lines that have a bug or a memory access, with the most important first."""
    memory_lines = [line for line in result.lines if line.location.line and costed_accesses(line)]
    memory_lines.sort(key=lambda line: -costed_accesses(line)[0][2].excess)
    by_waste = [line.location for line in memory_lines]
    with_errors = [place for error in result.errors for place in problem_locations(error)]
    with_findings = [place for item in result.findings for place in problem_locations(item)]
    ordered = [*with_errors, *(place for place in with_findings if place in by_waste), *by_waste]
    return list(dict.fromkeys([*ordered, *with_findings]))
