"""The finding about loads that wait for stores only because their pointers might overlap."""

from collections import defaultdict
from collections.abc import Iterator

from gridstride.kernels.simulator.counters import Site
from gridstride.kernels.simulator.findings.evidence import Evidence, Waste
from gridstride.kernels.simulator.findings.savings import Revision
from gridstride.kernels.simulator.ptx.control_flow import Loop
from gridstride.kernels.simulator.ptx.syntax import Instruction, Name
from gridstride.kernels.units import join_words

_MIN_WAITS_PER_WARP = 8
_FENCES = ("bar", "barrier", "call", "atom", "red", "membar", "fence")  # No load moves above these.


def missing_restrict(evidence: Evidence) -> Iterator[Waste]:
    """Find the loads of read-only arrays that come straight after a store to another array."""
    pairs = list(_loads_after_stores(evidence))
    accesses = evidence.counters.accesses
    waits = sum(accesses[load].requests for load, _ in pairs)
    if waits < _MIN_WAITS_PER_WARP * evidence.warps:
        return

    def names(sites: list[Site]) -> str:
        requests = (accesses[site].worst for site in sites)
        return join_words(sorted({item.array for item in requests if item and item.array}))

    outputs = names([store for _, store in pairs]) or "the output"
    inputs = names([load for load, _ in pairs]) or "the input"
    problem = (
        f"The compiler must assume that {outputs} may overlap {inputs}, so each iteration's loads "
        "wait for the previous iteration's store."
    )
    advice = "If the arrays never overlap, declare the kernel's pointer parameters __restrict__."

    def let_loads_pass_stores(revision: Revision) -> None:
        sites = evidence.sites("global")
        loads = (site for site in sites if _could_be_read_only(site, evidence))
        revision.read_only_loads.update(site.instruction for site in loads)

    load, _ = max(pairs, key=lambda pair: accesses[pair[0]].requests)
    yield Waste(
        "missing_restrict", problem, advice, let_loads_pass_stores, load.instruction.location
    )


def _loads_after_stores(evidence: Evidence) -> Iterator[tuple[Site, Site]]:
    """Yield each load that could start earlier, with the store that it waits for.

    The compiler reorders them only within a basic block, as in a loop that it has unrolled.
    """
    sites: dict[Instruction, list[Site]] = defaultdict(list)
    for site in evidence.sites("global"):
        sites[site.instruction].append(site)
    for block in evidence.kernel.blocks:
        if block.loop and _is_shared_by_threads(block.loop, evidence):
            continue
        store = None
        for instruction in block.body:
            if instruction.name in _FENCES:
                store = None
            for site in sites[instruction]:
                if site.kind == "store":
                    store = site
                elif store and _could_be_read_only(site, evidence):
                    yield site, store
                    store = None


def _could_be_read_only(site: Site, evidence: Evidence) -> bool:
    is_plain = not {"nc", "volatile", "async"} & set(site.instruction.parts)
    return is_plain and not evidence.result.arrays[site.array_address].is_written


def _is_shared_by_threads(loop: Loop, evidence: Evidence) -> bool:
    """Return whether a loop's bounds depend on the thread's index, as in a grid-stride loop."""
    conditions = [name for branch in loop.exit_branches for name in branch.reads]
    bounds = evidence.definitions.backward_slice(conditions)
    return any(isinstance(source, Name) for item in bounds for source in item.sources)
