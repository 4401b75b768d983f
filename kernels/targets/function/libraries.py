"""One interface to the arrays of NumPy, CuPy, PyTorch and Numba.

Testing whether a value belongs to a library never imports that library.
"""

import importlib
import math
import mmap
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from gridstride.kernels.planning.call import MAX_ALIGNMENT, Shape
from gridstride.kernels.planning.dtypes import ALL_DTYPES, DType
from gridstride.kernels.runtime.gpu.driver import driver_library
from gridstride.kernels.runtime.memory import aligned_bytes
from gridstride.kernels.targets.function.write_watch import PrivateMapping


class Layout(NamedTuple):
    """Everything about an array except its address and its values."""

    library: "ArrayLibrary"
    dtype: Any  # The library's own dtype object.
    shape: Shape
    strides: tuple[int, ...]  # In bytes.
    gpu_index: int | None  # The GPU's index, or None for an array on the host.

    @property
    def dtype_name(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def span(self) -> tuple[int, int]:
        """The offset of the lowest byte from the first element, and the bytes that are spanned.

        The offset is negative if a stride is.
        """
        if not all(self.shape):
            return 0, 0
        axes = zip(self.shape, self.strides, strict=True)
        extents = [(length - 1) * stride for length, stride in axes]
        lowest = sum(min(extent, 0) for extent in extents)
        return lowest, sum(map(abs, extents)) + self.dtype.itemsize

    def bytes_of(self, array: Any) -> range:
        """Return the range of addresses that an array of this layout occupies."""
        lowest, size = self.span
        start = self.library.address(array) + lowest
        return range(start, start + size)

    @property
    def is_contiguous(self) -> bool:
        contiguous = _contiguous_strides(self.shape, self.dtype.itemsize)
        axes = zip(self.shape, self.strides, contiguous, strict=True)
        return all(length <= 1 or stride == expected for length, stride, expected in axes)

    def is_like(self, other: "Layout") -> bool:
        """Whether two layouts are equal, ignoring the stride of any axis of length 1."""
        axes = zip(self.shape, self.strides, other.strides, strict=False)
        strides_match = all(length < 2 or first == second for length, first, second in axes)
        return strides_match and self == other._replace(strides=self.strides)

    def __str__(self) -> str:
        steps = [stride // self.dtype.itemsize for stride in self.strides]
        strides = "" if self.is_contiguous else f" with strides {steps}"
        return f"{self.dtype_name} {list(self.shape)}{strides}"


@dataclass(frozen=True)
class ArrayLibrary:
    """The operations on NumPy arrays. The other libraries' classes override what differs."""

    name = "numpy"

    @property
    def module(self) -> Any:
        return sys.modules.get(self.name) or importlib.import_module(self.name)

    def holds(self, value: object) -> bool:
        """Whether the value is one of this library's arrays of plain numbers.

        Arrays of objects are not. Nor are arrays of records, which are handled field by field.
        """
        return isinstance(value, np.ndarray) and not value.dtype.hasobject and not is_records(value)

    def layout(self, array: Any) -> Layout:
        return Layout(self, array.dtype, array.shape, array.strides, None)

    def outline(self, array: Any) -> object:
        """Return a key that is faster to make than a `Layout`, and equal only for equal layouts."""
        return array.shape, array.strides, array.dtype, array.device

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def contiguous(self, shape: Shape, dtype: DType, card: int | None) -> Any:
        """Allocate an uninitialised C-contiguous array."""
        strides = _contiguous_strides(shape, dtype.size)
        return self.empty(Layout(self, self.native_dtype(dtype), shape, strides, card))

    def native_dtype(self, dtype: DType) -> Any:
        return dtype.numpy

    def can_capture(self, array: Any) -> bool:
        """Whether the array is on a GPU, so that work on it can be captured in a CUDA graph."""
        return self.layout(array).gpu_index is not None

    def words(self, array: Any) -> Any:
        """View an array's memory as unsigned NumPy or CuPy integers, two for a complex number."""
        array = np.asarray(array) if isinstance(array, np.ndarray) else array
        size = array.itemsize // 2 if array.dtype.kind == "c" else array.itemsize
        word = np.dtype(f"u{math.gcd(size, 8)}")
        return (array if word.itemsize == array.itemsize else array[..., None]).view(word)

    def empty(self, layout: Layout, past_boundary: int = 0) -> Any:
        """Allocate an array that starts `past_boundary` bytes after a multiple of 256."""
        first, size = _offset_and_size(layout, past_boundary)
        return np.ndarray(layout.shape, layout.dtype, aligned_bytes(size), first, layout.strides)

    def can_relocate(self, array: Any) -> bool:
        """Whether `placed_in` can stand for it. A subclass may hold more than its memory."""
        if isinstance(array, np.memmap):  # a read-only one may be larger than the host's memory
            return bool(array.flags.writeable)
        return type(array) is self.module.ndarray

    def is_file_backed(self, array: Any) -> bool:
        """Whether the array's memory is mapped from a file or shared with other processes."""
        owner = array
        while isinstance(owner, np.ndarray | memoryview):
            owner = owner.obj if isinstance(owner, memoryview) else owner.base
        return isinstance(owner, mmap.mmap) and not isinstance(owner, PrivateMapping)

    def placed_in(self, memory: Any, offset: int, layout: Layout) -> Any:
        """Make an array whose first element lies `offset` bytes into a NumPy or CuPy buffer."""
        return np.ndarray(layout.shape, layout.dtype, memory, offset, layout.strides)

    def filled(self, size: int, byte: int, card: int | None) -> Any:
        """Allocate exactly `size` bytes from the library's usual allocator, and fill them."""
        return self.module.full(size, byte, np.uint8)

    def finish_freeing(self) -> None:
        """Make the memory of deleted arrays available to the next allocation."""

    def stream(self) -> int:
        return 0

    @property
    def driver(self) -> Any:
        """The CUDA driver library that this library's launches go through."""
        return driver_library()


class CuPy(ArrayLibrary):
    name = "cupy"

    def holds(self, value: object) -> bool:
        return self.name in sys.modules and isinstance(value, self.module.ndarray)

    def layout(self, array: Any) -> Layout:
        return Layout(self, array.dtype, array.shape, array.strides, array.data.device_id)

    def outline(self, array: Any) -> object:
        return array.shape, array.strides, array.dtype, array.data.device_id

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def empty(self, layout: Layout, past_boundary: int = 0) -> Any:
        first, size = _offset_and_size(layout, past_boundary)
        memory = self.module.cuda.alloc(size) + first
        return self.module.ndarray(layout.shape, layout.dtype, memory, layout.strides)

    def placed_in(self, memory: Any, offset: int, layout: Layout) -> Any:
        return self.module.ndarray(layout.shape, layout.dtype, memory.data + offset, layout.strides)

    def stream(self) -> int:
        return int(self.module.cuda.get_current_stream().ptr)


class Torch(ArrayLibrary):
    name = "torch"

    def holds(self, value: object) -> bool:
        is_tensor = self.name in sys.modules and isinstance(value, self.module.Tensor)
        tensor: Any = value
        return is_tensor and tensor.layout == self.module.strided and not tensor.is_meta

    def layout(self, array: Any) -> Layout:
        strides = tuple(stride * array.itemsize for stride in array.stride())
        return Layout(self, array.dtype, tuple(array.shape), strides, array.device.index)

    def outline(self, array: Any) -> object:
        return array.layout is self.module.strided and (
            array.shape,
            array.stride(),
            array.dtype,
            array.device,
        )

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def native_dtype(self, dtype: DType) -> Any:
        return getattr(self.module, dtype.name)

    def words(self, array: Any) -> Any:
        torch = self.module
        tensor = array.detach().resolve_conj().resolve_neg()
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        # View it as integers, because neither NumPy nor CuPy takes every dtype of PyTorch's.
        whole = tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))
        shared = CuPy().module.from_dlpack(whole) if whole.is_cuda else whole.numpy()
        return shared.view(f"u{whole.itemsize}")

    def empty(self, layout: Layout, past_boundary: int = 0) -> Any:
        first, size = (
            count // layout.dtype.itemsize for count in _offset_and_size(layout, past_boundary)
        )
        device = "cpu" if layout.gpu_index is None else "cuda"
        steps = [stride // layout.dtype.itemsize for stride in layout.strides]
        whole = self.module.empty(size, dtype=layout.dtype, device=device)
        return whole.as_strided(layout.shape, steps, first)

    def can_relocate(self, array: Any) -> bool:
        is_plain = type(array) in (self.module.Tensor, self.module.nn.Parameter)
        return is_plain and not (array.is_quantized or array.is_conj() or array.is_neg())

    def is_file_backed(self, array: Any) -> bool:
        return bool(array.is_cpu and array.is_shared())

    def placed_in(self, memory: Any, offset: int, layout: Layout) -> Any:
        torch = self.module
        itemsize = layout.dtype.itemsize
        memory = memory[offset:]  # The storage must start at the tensor, as it usually does.
        whole = torch.from_numpy(memory) if layout.gpu_index is None else torch.from_dlpack(memory)
        steps = [stride // itemsize for stride in layout.strides]
        tensor = torch.empty(0, dtype=layout.dtype, device=whole.device)
        return tensor.set_(whole.untyped_storage(), 0, layout.shape, steps)

    def filled(self, size: int, byte: int, card: int | None) -> Any:
        device = "cpu" if card is None else "cuda"
        return self.module.full((size,), byte, dtype=self.module.uint8, device=device)

    def stream(self) -> int:
        return int(self.module.cuda.current_stream().cuda_stream)


class Numba(ArrayLibrary):
    """The device arrays of `numba.cuda`, from the numba-cuda package or from Numba itself."""

    name = "numba.cuda"

    def holds(self, value: object) -> bool:
        # A slice of a managed or a mapped array has no `gpu_data`, and is only a NumPy array.
        if not (getattr(type(value), "__cuda_ndarray__", False) and hasattr(value, "gpu_data")):
            return False
        array: Any = value
        return array.dtype.names is None and array.dtype.kind not in "SU"

    def layout(self, array: Any) -> Layout:
        gpu_index = int(array.gpu_data.context.device.id)
        return Layout(self, array.dtype, array.shape, array.strides, gpu_index)

    def outline(self, array: Any) -> object:
        return self.layout(array)

    def address(self, array: Any) -> int:
        return int(array.__cuda_array_interface__["data"][0])

    def words(self, array: Any) -> Any:
        # `cupy.asarray` is not used, because Numba's interface leaves out broadcast strides.
        cupy = CuPy().module
        layout = self.layout(array)
        span = layout.bytes_of(array)
        memory = cupy.cuda.UnownedMemory(span.start, len(span), array, layout.gpu_index)
        pointer = cupy.cuda.MemoryPointer(memory, self.address(array) - span.start)
        dtype = layout.dtype if layout.dtype.kind == "c" else f"u{layout.dtype.itemsize}"
        return super().words(cupy.ndarray(layout.shape, dtype, pointer, layout.strides))

    def empty(self, layout: Layout, past_boundary: int = 0) -> Any:
        first, size = _offset_and_size(layout, past_boundary)
        return self.placed_in(CuPy().module.empty(size, np.uint8), first, layout)

    def can_relocate(self, array: Any) -> bool:
        """A managed or a mapped array is also a NumPy array, which its copy would not be."""
        return not isinstance(array, np.ndarray)

    def placed_in(self, memory: Any, offset: int, layout: Layout) -> Any:
        interface = {
            "shape": layout.shape,
            "strides": layout.strides,
            "typestr": layout.dtype,  # The dtype's string would not identify bfloat16.
            "data": (memory.data.ptr + offset, False),
            "version": 3,
        }
        return self.module.from_cuda_array_interface(interface, owner=memory)

    def filled(self, size: int, byte: int, card: int | None) -> Any:
        array = self.module.device_array(size, np.uint8)
        self.words(array).fill(byte)
        return array

    def finish_freeing(self) -> None:
        """Numba frees memory in batches. A plug-in memory manager may have no such queue."""
        manager = self.module.current_context().memory_manager
        if pending := getattr(manager, "deallocations", None):
            pending.clear()


LIBRARIES: list[ArrayLibrary] = [Torch(), CuPy(), Numba(), ArrayLibrary()]
_SCALAR_TYPES = frozenset([int, float, bool, str, type(None)])


def _offset_and_size(layout: Layout, past_boundary: int) -> tuple[int, int]:
    """Return the first element's offset in a new allocation for this layout, and its size.

    The allocation has an element to spare, so that one array's end is never taken for the next
    one's start.
    """
    lowest, size = layout.span
    padding = (past_boundary + lowest) % MAX_ALIGNMENT
    return padding - lowest, padding + size + layout.dtype.itemsize


def _contiguous_strides(shape: Shape, itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def cupy_stream(handle: int) -> Any:
    """Wrap another library's stream handle, so that CuPy can launch on that stream."""
    return CuPy().module.cuda.Stream.from_external(
        SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    )


def library_of(value: object) -> ArrayLibrary | None:
    """Return the library that this array belongs to, or None if it is not a supported array."""
    if type(value) in _SCALAR_TYPES:  # Every check calls this for each of a kernel's arguments.
        return None
    for library in LIBRARIES:
        if library.holds(value):
            return library
    return None


def is_records(value: object) -> bool:
    return isinstance(value, np.ndarray | np.void) and value.dtype.names is not None


def is_foreign(value: object) -> bool:
    """Whether the value acts as an array but has no memory that we can watch, as in pandas."""
    protocols = ("__array__", "__cuda_array_interface__", "__dlpack__")
    is_supported = library_of(value) or is_records(value) or isinstance(value, np.generic)
    return not is_supported and any(hasattr(type(value), protocol) for protocol in protocols)


def dtype_of(layout: Layout) -> DType:
    """Return the dtype that the checks compare an array as.

    A complex number is a pair of floats. Unknown types such as float8 are unsigned integers, and
    so are compared bit for bit.
    """
    name = {"complex64": "float32", "complex128": "float64"}.get(layout.dtype_name)
    known = ALL_DTYPES.get(name or layout.dtype_name)
    return known or ALL_DTYPES[f"uint{8 * math.gcd(layout.dtype.itemsize, 8)}"]


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield everything inside nested lists, tuples and dicts, named as Python would index it."""
    if isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            yield from leaves(item, f"{name}[{key!r}]")
    else:
        yield name, value


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """Rebuild nested lists, tuples and dicts with `change` applied to each leaf."""
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return change(value)
    items = [map_leaves(item, change) for item in value]
    return getattr(value, "_make", type(value))(items)
