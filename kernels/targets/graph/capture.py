"""Capturing a PyTorch or CuPy call as a CUDA graph, with all the memory that it allocates."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gridstride.kernels.errors import InputError, first_line
from gridstride.kernels.runtime.device import Enqueue
from gridstride.kernels.runtime.gpu.driver import CudaDriver
from gridstride.kernels.targets.function.libraries import (
    ArrayLibrary,
    CuPy,
    Torch,
    cupy_stream,
    leaves,
)
from gridstride.kernels.targets.graph.nodes import Graph

# Each capture gets a stream that is never reused. PyTorch keeps a cuBLAS workspace for each
# stream, and frees it together with any graph that was captured on that stream.
_STREAMS: list[Any] = []


@dataclass(frozen=True)
class Capture:
    """A captured call: its graph, what it returned, and the memory that the graph uses."""

    graph: Graph
    result: Any
    pool: Sequence[range]  # The addresses of everything that the call allocated.
    private: Sequence[range]  # The allocations in the pool that are never reused for other arrays.
    owner: object = None  # Keeps the graph and the pool alive.


def capture(call: Enqueue, library: ArrayLibrary) -> Capture:
    """Capture a call, after making it once so that it has compiled and set itself up.

    Raises InputError if it cannot be captured.
    """
    try:
        captured = CAPTURES[library](call)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The call cannot be captured as a CUDA graph: {first_line(error)}. Code that waits "
            "for the GPU cannot be captured. Examples are `.item()`, `.cpu()`, `unique` and "
            "indexing with a mask. CuPy also cannot capture a host-to-device copy or a call to a "
            "library such as cuBLAS. Run `regrid` on a part of the call that has none of these "
            "operations."
        ) from error
    return replace(captured, owner=(captured.owner, call))  # It may own the graph's weights.


@contextmanager
def _fresh_allocations() -> Iterator[list[Any]]:
    """Bypass CuPy's memory pool, and yield the list of allocations that the block makes.

    The pool would hand the graph's memory to other arrays once the call had returned.
    """
    cupy = importlib.import_module("cupy")
    memories: list[Any] = []

    def allocate(size: int) -> Any:
        memories.append(cupy.cuda.Memory(size))
        return cupy.cuda.MemoryPointer(memories[-1], 0)

    with cupy.cuda.using_allocator(allocate):
        yield memories


def _call_while_capturing(begin: Enqueue, call: Enqueue, end: Enqueue) -> tuple[Any, Any]:
    """Return the results of `call` and `end`. If the call fails, end the capture and re-raise."""
    begin()
    try:
        result = call()
    except BaseException:
        with suppress(Exception):
            end()
        raise
    return result, end()


def _spans(memories: Sequence[Any]) -> list[range]:
    return [range(memory.ptr, memory.ptr + memory.size) for memory in memories if memory.size]


def _capture_cupy(call: Enqueue) -> Capture:
    cupy = CuPy().module
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        call()
        stream.synchronize()
        with _fresh_allocations() as memories:
            result, graph = _call_while_capturing(stream.begin_capture, call, stream.end_capture)
    pool = _spans(memories)
    return Capture(
        Graph(CudaDriver(CuPy().driver), graph.graph), result, pool, pool, (graph, memories)
    )


def check_torch_can_capture() -> None:
    """Raise InputError unless this PyTorch shows its graphs and the memory that they allocate."""
    torch = Torch().module
    if not hasattr(torch.cuda.CUDAGraph, "raw_cuda_graph"):
        raise InputError(
            "`regrid` needs PyTorch 2.8 or later to read PyTorch's CUDA graphs. Upgrade PyTorch."
        )
    if (allocator := torch.cuda.get_allocator_backend()) != "native":
        raise InputError(
            f"gridstride cannot check a CUDA graph's outputs while PyTorch uses the `{allocator}` "
            "allocator, because that allocator gives the graph new memory at each launch. Remove "
            "the `backend:` setting from PYTORCH_CUDA_ALLOC_CONF or PYTORCH_ALLOC_CONF, and start "
            "Python again."
        )


def _storage_spans(result: Any) -> Iterator[range]:
    """Yield the addresses of the storage of each PyTorch tensor in a result."""
    for _, value in leaves(result, ""):
        if Torch().holds(value):
            storage = value.untyped_storage()
            yield range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())


def _capture_torch(call: Enqueue) -> Capture:
    torch = Torch().module
    allocations: list[int] = []
    check_torch_can_capture()

    def counted_call() -> Any:
        before = torch.cuda.memory_stats()["allocation.all.allocated"]
        result = call()
        allocations.append(torch.cuda.memory_stats()["allocation.all.allocated"] - before)
        return result

    _STREAMS.append(CuPy().module.cuda.Stream(non_blocking=True))
    stream = torch.cuda.ExternalStream(_STREAMS[-1].ptr)
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), cupy_stream(stream.cuda_stream):
        call()
        torch.cuda.synchronize()
        with _fresh_allocations() as memories:
            begin = partial(graph.capture_begin, capture_error_mode="relaxed")
            result, _ = _call_while_capturing(begin, counted_call, graph.capture_end)
    pool = [
        range(segment["address"], segment["address"] + segment["total_size"])
        for segment in torch.cuda.memory_snapshot()
        if tuple(segment["segment_pool_id"]) == tuple(graph.pool())
    ]
    returned = {span for span in _storage_spans(result) if any(span.start in part for part in pool)}
    # If the call allocated anything else, a result's memory may also have held a temporary.
    private = [*returned] if allocations == [len(returned)] else []
    nodes = Graph(CudaDriver(Torch().driver), graph.raw_cuda_graph())
    return Capture(
        nodes, result, [*pool, *_spans(memories)], [*private, *_spans(memories)], (graph, memories)
    )


CAPTURES: dict[ArrayLibrary, Callable[[Enqueue], Capture]] = {
    Torch(): _capture_torch,
    CuPy(): _capture_cupy,
}
