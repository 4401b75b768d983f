"""Catching host code that uses a result before it has waited for the GPU.

The simulator finishes all work at once, so such a program would get the right answer here and a
wrong one on a GPU. The pages that queued work writes are therefore protected until the next wait.
"""

import mmap

from gridstride.kernels.simulator.program.calls.registry import Address, runtime_call
from gridstride.kernels.simulator.program.state import Runtime
from gridstride.kernels.units import round_up


def expect_wait(runtime: Runtime, address: int, size: int, writer: str) -> None:
    """Protect a range that `writer` has written, if it is in managed or pinned memory.

    A page that also holds other data is left alone, because the host may use that data meanwhile.
    """
    allocation = runtime.memory.allocation_at(address)
    owned = runtime.memory.owned.get(allocation.address) if allocation else None
    if not owned or owned.kind == "device" or runtime.signals_the_host:
        return
    end = address + size
    if end >= owned.allocation.address + owned.allocation.size:
        end = round_up(end, mmap.PAGESIZE)
    pages = range(round_up(address, mmap.PAGESIZE), end - end % mmap.PAGESIZE)
    if pages:
        runtime.connection.protect(pages, writer)


@runtime_call("gridstrideEarlyAccess", needs_context=False)
def report_early_access(runtime: Runtime, address: Address) -> int:
    """Handle a fault on a protected page. Return 0 to retry the access, or 1 to let it crash."""
    pointer = runtime.memory.resolve(address & -mmap.PAGESIZE)
    if not pointer or not pointer.allocation:
        return 1
    for pages, writer in runtime.connection.protected.items():
        if address in pages:
            message = (
                f"The host code accesses {pointer.kind} memory without waiting for {writer} to "
                "finish writing that memory. With a real GPU, the host may read stale values. Call "
                "cudaDeviceSynchronize() or cudaStreamSynchronize() before the access."
            )
            runtime.add_error("race", runtime.caller(), message)
            break
    runtime.connection.unprotect_all()
    return 0
