"""Reading a CUDA graph through the driver API, and launching it with other grids or addresses."""

import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from ctypes import (
    POINTER,
    Structure,
    byref,
    c_char_p,
    c_int,
    c_size_t,
    c_uint,
    c_uint64,
    c_void_p,
    create_string_buffer,
    string_at,
)
from dataclasses import dataclass, replace

import numpy as np

from gridstride.kernels.runtime.gpu.driver import CudaDriver
from gridstride.kernels.targets.graph.survey import LEFT_OUT, CapturedKernel
from gridstride.kernels.units import round_up

_KERNEL, _MEMCPY, _MEMSET = 0, 1, 2  # Values of CUgraphNodeType.
_COPY_NODES = {_MEMCPY: "Memcpy", _MEMSET: "Memset"}
_COPY_PARAMETER_BYTES = 256  # Enough for the parameters of either kind of copy node.
_REGISTERS, _REQUIRED_CLUSTER_WIDTH = 4, 11  # Values of CUfunction_attribute.
_COOPERATIVE, _CLUSTER = 2, 4  # Values of CUlaunchAttributeID.


class _KernelParameters(Structure):
    """The driver's CUDA_KERNEL_NODE_PARAMS_v2."""

    _fields_ = (
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("arguments", POINTER(c_void_p)),
        ("extra", c_void_p),
        ("kernel", c_void_p),
        ("context", c_void_p),
    )


@dataclass(frozen=True)
class _Node:
    """A kernel, memcpy or memset node, with a copy of its arguments."""

    kind: int
    handle: c_void_p
    arguments: bytes  # A kernel's arguments at 16-byte boundaries, or a copy's parameters.
    offsets: Sequence[int] = ()  # Where each of a kernel's arguments starts.
    parameters: bytes = b""
    kernel: CapturedKernel | None = None


class Graph:
    """The nodes of a captured graph. `kernels` lists its distinct kernel launches."""

    def __init__(self, driver: CudaDriver, handle: int) -> None:
        self.driver = driver
        self.handle = c_void_p(handle)
        count = c_size_t()
        driver("cuGraphGetNodes", self.handle, None, byref(count))
        handles = (c_void_p * count.value)()
        if count.value:
            driver("cuGraphGetNodes", self.handle, handles, byref(count))
        self.nodes = list(filter(None, (self._read_node(c_void_p(node)) for node in handles)))
        counts = Counter(node.kernel for node in self.nodes if node.kernel)
        self.kernels = [replace(kernel, launches=times) for kernel, times in counts.items()]

    def _read_node(self, handle: c_void_p) -> _Node | None:
        """Read a kernel or a copy node. Return None for any other kind."""
        self.driver("cuGraphNodeGetType", handle, byref(kind := c_int()))
        if kind.value in _COPY_NODES:
            struct = create_string_buffer(_COPY_PARAMETER_BYTES)
            self.driver(f"cuGraph{_COPY_NODES[kind.value]}NodeGetParams", handle, struct)
            return _Node(kind.value, handle, struct.raw)
        return self._kernel_node(handle) if kind.value == _KERNEL else None

    def _kernel_node(self, handle: c_void_p) -> _Node:
        """Read a kernel node's function, geometry and arguments."""
        driver = self.driver
        parameters = _KernelParameters()
        driver("cuGraphKernelNodeGetParams_v2", handle, byref(parameters))
        function = c_void_p(parameters.function)
        if not function:
            driver("cuKernelGetFunction", byref(function), c_void_p(parameters.kernel))
        name = c_char_p()
        driver("cuFuncGetName", byref(name), function)
        registers = c_int()
        driver("cuFuncGetAttribute", byref(registers), _REGISTERS, function)
        arguments, offsets = self._read_arguments(function, parameters)
        kernel = CapturedKernel(
            (name.value or b"").decode(),
            tuple(parameters.grid),
            tuple(parameters.block),
            parameters.shared_bytes,
            registers.value,
            self._is_cooperative_or_clustered(handle, function),
        )
        return _Node(_KERNEL, handle, arguments, offsets, bytes(parameters), kernel)

    def _read_arguments(
        self, function: c_void_p, parameters: _KernelParameters
    ) -> tuple[bytes, list[int]]:
        """Return a kernel's arguments, each padded to 16 bytes, and the offset of each."""
        arguments = b""
        offsets: list[int] = []
        unused_offset, size = c_size_t(), c_size_t()
        # The driver cannot count a kernel's parameters, but it gives an error past the last one.
        while parameters.arguments and not self.driver.status(
            "cuFuncGetParamInfo",
            function,
            c_size_t(len(offsets)),
            byref(unused_offset),
            byref(size),
        ):
            value = string_at(parameters.arguments[len(offsets)], size.value)
            offsets.append(len(arguments))
            arguments += value.ljust(round_up(len(value), 16), b"\0")
        return arguments, offsets

    def _is_cooperative_or_clustered(self, node: c_void_p, function: c_void_p) -> bool:
        """Whether a launch is cooperative or uses clusters. A GPU without clusters gives errors."""
        cooperative, cluster, required = (c_uint * 16)(), (c_uint * 16)(), c_int()
        self.driver.status("cuGraphKernelNodeGetAttribute", node, _COOPERATIVE, cooperative)
        self.driver.status("cuGraphKernelNodeGetAttribute", node, _CLUSTER, cluster)
        self.driver.status("cuFuncGetAttribute", byref(required), _REQUIRED_CLUSTER_WIDTH, function)
        return bool(cooperative[0] or max(cluster[:3]) > 1 or required.value > 1)


class Executable:
    """An instance of a graph that can be launched, with some of its grids changed.

    `grids` maps a kernel's index to its new grid.x. Any argument that points into one of `spans`
    can be redirected later with `move`.
    """

    def __init__(self, graph: Graph, grids: Mapping[int, int], spans: Sequence[range] = ()) -> None:
        self._driver = driver = graph.driver
        self._handle, self._context = c_void_p(), c_void_p()
        driver("cuCtxGetCurrent", byref(self._context))
        driver("cuGraphInstantiateWithFlags", byref(self._handle), graph.handle, c_uint64(0))
        weakref.finalize(self, driver.status, "cuGraphExecDestroy", self._handle).atexit = False
        wanted: dict[object, int] = {
            replace(graph.kernels[number], launches=1): x for number, x in grids.items()
        }
        self._starts = [span.start for span in spans]
        edits = [_Edit(node, wanted.get(node.kernel), spans) for node in graph.nodes]
        self._movable = [edit for edit in edits if len(edit.places)]
        for edit in edits:
            if wanted.get(edit.node.kernel) == LEFT_OUT:
                driver("cuGraphNodeSetEnabled", self._handle, edit.node.handle, c_uint(0))
            elif edit.node.kernel in wanted:
                self._apply(edit)

    def enter(self) -> None:
        """Make the graph's CUDA context current if this thread has none yet."""
        self._driver("cuCtxGetCurrent", byref(current := c_void_p()))
        if not current:
            self._driver("cuCtxSetCurrent", self._context)

    def move(self, starts: list[int]) -> None:
        """Point the graph at a new start address for each span. Queued launches are unaffected."""
        if starts != self._starts:
            self._starts = []  # If this is interrupted, the next call must set every address again.
            addresses = np.array(starts, np.uint64)
            for edit in self._movable:
                edit.words[edit.places] = addresses[edit.spans] + edit.offsets
                self._apply(edit)
            self._starts = starts

    def launch(self, stream: int) -> None:
        self._driver("cuGraphLaunch", self._handle, c_void_p(stream))

    def _apply(self, edit: "_Edit") -> None:
        """Send a node's edited parameters to the driver."""
        where = self._handle, edit.node.handle
        if kind := _COPY_NODES.get(edit.node.kind):
            struct = c_void_p(edit.words.ctypes.data)
            self._driver(f"cuGraphExec{kind}NodeSetParams", *where, struct, self._context)
        else:
            self._driver("cuGraphExecKernelNodeSetParams_v2", *where, byref(edit.parameters))


class _Edit:
    """An editable copy of a node's arguments, as 8-byte words.

    For each word that points into a span, `places` has its index, `spans` has the span's index,
    and `offsets` has its offset in that span.
    """

    def __init__(self, node: _Node, grid_x: int | None, spans: Sequence[range]) -> None:
        self.node = node
        self.words = np.frombuffer(node.arguments, np.uint64).copy()
        bounds = np.array([(span.start, span.stop) for span in spans], np.uint64)
        starts, stops = bounds.reshape(-1, 2).T
        column = self.words[:, None]
        self.places, self.spans = np.nonzero((starts <= column) & (column < stops))
        self.offsets = self.words[self.places] - starts[self.spans]
        if node.kernel:
            self.parameters = _KernelParameters.from_buffer_copy(node.parameters)
            self.parameters.grid[0] = grid_x or node.kernel.grid[0]
        if node.offsets:
            pointers = (self.words.ctypes.data + offset for offset in node.offsets)
            self.parameters.arguments = (c_void_p * len(node.offsets))(*pointers)
