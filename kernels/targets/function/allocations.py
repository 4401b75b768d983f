"""Guards around the arrays that a function allocates for itself, such as its result.

A wrapper usually makes its output with `torch.empty_like` or `cupy.empty`, so a kernel that stores
past the end of that output touches none of the arguments' guards.
"""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.runtime.device import Buffer, Device, Enqueue, Runnable
from gridstride.kernels.runtime.memory import aligned_bytes
from gridstride.kernels.targets.function.libraries import ArrayLibrary, CuPy, Layout, Numba, Torch
from gridstride.kernels.verify.arrays import CheckedArray, Guard
from gridstride.kernels.verify.comparison import compare
from gridstride.kernels.verify.launch import CheckResult

GUARDED_LIBRARIES = {Torch(), CuPy(), Numba()}  # NumPy has no hook for its allocations

_GUARD_BYTES = 2**16
_GUARD_BYTE = 0xC3
# Guarded allocations live until the call has ended, so there is a limit to them.
_MAX_ALLOCATIONS = 32
_TORCH_FACTORIES = {
    f"{prefix}{kind}{suffix}"
    for kind in ("empty", "zeros", "ones", "full")
    for prefix, suffix in (("", ""), ("", "_like"), ("new_", ""))
} | {"empty_strided", "clone"}


class _Allocations:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.guards: list[Guard] = []
        self._allocate = aligned_bytes if device.is_cpu else _cupy_allocator()

    @property
    def has_room(self) -> bool:
        return len(self.guards) < 2 * _MAX_ALLOCATIONS

    def between_guards(self, size: int) -> Buffer:
        """Return new memory: a guard, `size` bytes, and another guard."""
        memory = self._allocate(size + 2 * _GUARD_BYTES)
        for guard in (memory[:_GUARD_BYTES], memory[_GUARD_BYTES + size :]):
            guard.fill(_GUARD_BYTE)
            self.guards.append(Guard(guard, _GUARD_BYTE))
        return memory


def _cupy_allocator() -> Callable[[int], Buffer]:
    cupy = CuPy().module
    allocate = cupy.cuda.get_allocator()
    return lambda size: cupy.ndarray((size,), np.uint8, allocate(size))


def check_allocations(
    device: Device, call: Enqueue, libraries: Collection[ArrayLibrary], dtype: DType
) -> CheckResult | None:
    """Make the call with guarded allocations. Return a failure if it wrote into their guards.

    `libraries` are those of the arrays that it returns, and `dtype` is that of one of them.
    """
    allocations = _Allocations(device)
    with ExitStack() as guarding:
        if CuPy() in libraries:
            guarding.enter_context(_guarding_cupy(allocations))
        if Torch() in libraries:
            guarding.enter_context(_guarding_torch(allocations, device))
        if Numba() in libraries:
            guarding.enter_context(_guarding_numba(allocations))
        call()
    device.synchronize()
    nothing = device.arrays.empty(0, np.uint8)
    name = "an array that it allocated"
    found = compare(
        device, CheckedArray(name, "scratch", dtype, nothing, nothing, allocations.guards)
    )
    return CheckResult(Runnable(call), [found]) if found.differences.guard_bytes else None


@contextmanager
def _guarding_cupy(allocations: _Allocations) -> Iterator[None]:
    cupy = CuPy().module
    usual = cupy.cuda.get_allocator()

    def allocate(size: int) -> Any:
        if not size or not allocations.has_room:
            return usual(size)
        return allocations.between_guards(size).data + _GUARD_BYTES

    with cupy.cuda.using_allocator(allocate):
        yield


@contextmanager
def _guarding_numba(allocations: _Allocations) -> Iterator[None]:
    library = Numba()
    context = library.module.current_context()
    usual = context.memalloc

    def allocate(size: int) -> Any:
        if not size or not allocations.has_room:
            return usual(size)
        layout = Layout(library, np.dtype(np.uint8), (size,), (1,), None)
        return library.placed_in(allocations.between_guards(size), _GUARD_BYTES, layout).gpu_data

    # Numba's own hook, a memory manager plug-in, cannot be changed once a context exists.
    context.memalloc = allocate
    try:
        yield
    finally:
        del context.memalloc


@contextmanager
def _guarding_torch(allocations: _Allocations, device: Device) -> Iterator[None]:
    library = Torch()
    torch = library.module

    def guarded(tensor: Any) -> Any:
        if not (library.holds(tensor) and library.can_relocate(tensor)) or tensor.requires_grad:
            return tensor
        if not tensor.numel() or tensor.is_cuda == device.is_cpu or not allocations.has_room:
            return tensor
        layout = library.layout(tensor)
        memory = allocations.between_guards(layout.span[1])
        return library.placed_in(memory, _GUARD_BYTES, layout).copy_(tensor)

    class GuardingMode(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined,misc]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = function(*args, **kwargs or {})
            is_factory = getattr(function, "__name__", "") in _TORCH_FACTORIES
            return guarded(result) if is_factory and "out" not in (kwargs or {}) else result

    with ExitStack() as modes:
        if "torch._dynamo" in sys.modules:  # torch.compile would compile again under the mode
            modes.enter_context(torch.compiler.set_stance("force_eager"))
        modes.enter_context(GuardingMode())
        yield
