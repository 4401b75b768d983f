"""The base classes that describe a kernel to the planner: its source, knobs and launches.

An entry is a kernel function's name with its template arguments, such as `pad_flat<u32, 4, int>`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.arguments import INDEX_TYPES, Addresses, Argument, IndexType
from gridstride.kernels.planning.call import Call
from gridstride.kernels.planning.dtypes import DTYPES, FLOAT_DTYPES, DType
from gridstride.kernels.planning.knobs import KNOBS, VECTOR_WIDTHS, Knobs
from gridstride.kernels.planning.limits import Violation
from gridstride.kernels.planning.occupancy import Resources
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.planning.registers import registers_per_thread
from gridstride.kernels.planning.sources import Program, code_hash, inline_headers, load_program
from gridstride.kernels.planning.specs import DeviceSpec, GpuSpec
from gridstride.kernels.planning.warp import WarpStep

C = TypeVar("C", bound=Call[Any])
D = TypeVar("D", bound=DeviceSpec)


class Kernel(ABC, Generic[C, D]):
    """One implementation of an op, for calls of type `C` on devices of type `D`."""

    name: str
    summary: str
    source: Path
    # This maps each knob that the kernel does not support to the reason.
    unsupported_knobs: Mapping[str, str] = {}
    has_row_per_tensor = False  # If true, each row of the grid's blocks handles one input tensor.

    @property
    def knobs(self) -> list[str]:
        """The names of the standard knobs that this kernel supports."""
        return [name for name in KNOBS if name not in self.unsupported_knobs]

    @abstractmethod
    def defaults(self, call: C, device: D) -> Knobs:
        """Return the default value of each of this kernel's knobs for a call."""

    @abstractmethod
    def launches(self, call: C, knobs: Knobs, device: D) -> Iterable[Launch]:
        """Return the launches for a call. This is called only if the output is not empty."""

    @abstractmethod
    def entry(self, call: C, knobs: Knobs, device: D) -> str:
        """Return the function in `source` to launch, with its template arguments."""

    @abstractmethod
    def arguments(
        self, call: C, plan: Plan, launch: Launch, addresses: Addresses
    ) -> Sequence[Argument]:
        """Build the argument values for one of a plan's launches."""

    @property
    def code(self) -> str:
        """The kernel's source code, with its headers inlined."""
        return inline_headers(self.source)

    def code_hash(self, call: C) -> str:
        return code_hash(self.code)

    def program(self, plan: Plan) -> Program:
        """Return the files and the entry that must be compiled to launch a plan."""
        return load_program(self.source, plan.entry)

    def vector_limit(self, call: C) -> tuple[int, str]:
        """Return the widest vector, in bytes, that the call's addresses allow, and the reason."""
        return VECTOR_WIDTHS[-1], "One instruction cannot load or store a vector this wide."

    def resources(self, plan: Plan, gpu: GpuSpec) -> Resources:
        """Return the registers and shared memory that the plan's kernel uses on this GPU."""
        return Resources(registers_per_thread(plan.entry, gpu))

    def violations(self, call: C, knobs: Knobs) -> list[Violation]:
        """List the kernel's own reasons to reject these knobs, such as misaligned vectors."""
        width = int(knobs.get("vector_bytes", 0))
        widest, reason = self.vector_limit(call)
        if width <= widest:
            return []
        cause = f"A vector of {width} bytes would be misaligned, which causes a fault. {reason}"
        return [Violation("alignment", cause, f"Use a vector width of at most {widest} bytes.")]


class GpuKernel(Kernel[C, GpuSpec]):
    """A built-in op's GPU kernel. Several methods describe its work to the latency model."""

    # These C++ variable names say what grid.x, grid.y and grid.z cover, for generated code.
    grid_axis_names: Sequence[str] = ("output_elements",)
    # A kernel that only copies is instantiated for unsigned integers instead of float types.
    uses_floats = False

    def items_per_block(self, knobs: Knobs) -> int:
        """Return how many of the items that grid.x spans go to each block, before any cap."""
        return int(knobs["block"]) * int(knobs.get("grain", 1))

    def elements_per_task(self, call: C, knobs: Knobs) -> int:
        """Return the elements in the smallest unit of work, which only one thread handles."""
        return vector_elements(call, knobs)

    def elements_per_iteration(self, call: C, knobs: Knobs) -> int:
        """Return the elements that a thread writes in one iteration of the grid-stride loop."""
        return self.elements_per_task(call, knobs)

    def step_bytes(self, call: C, knobs: Knobs) -> int:
        """Return the bytes that a thread writes in one iteration of its innermost loop."""
        return vector_elements(call, knobs) * call.dtype.size

    def work_ratio(self, call: C, knobs: Knobs) -> float:
        """Return the ratio of the steps that the threads take to those that the output needs."""
        return 1

    def extra_passes(self, call: C, knobs: Knobs) -> float:
        """Return the extra passes per element, such as those that compute its address."""
        return 0

    def table_bytes(self, call: C, device: GpuSpec) -> int:
        """Return the size of any kernel parameters whose length depends on the call."""
        return 0

    @property
    def function(self) -> str:
        """The name of the `__global__` function, which is `<op>_<kernel name>`."""
        return f"{self.source.parent.name}_{self.name}"

    @abstractmethod
    def index(self, call: C) -> IndexType:
        """Return the index type, 32-bit or 64-bit, that this call needs."""

    def entry(self, call: C, knobs: Knobs, device: GpuSpec) -> str:
        return self._format_entry(call.dtype, vector_elements(call, knobs), self.index(call))

    def entries(self) -> Iterable[str]:
        """Return every template instantiation that `entry` can return."""
        dtypes = FLOAT_DTYPES if self.uses_floats else DTYPES
        return dict.fromkeys(
            self._format_entry(dtype, width // dtype.size, index)
            for dtype in dtypes.values()
            for width in VECTOR_WIDTHS
            if width >= dtype.size
            for index in INDEX_TYPES
        )

    def _format_entry(self, dtype: DType, lanes: int, index: IndexType) -> str:
        vector = "" if "vector_bytes" in self.unsupported_knobs else f"{lanes}, "
        element = dtype.c_float if self.uses_floats else dtype.c_word
        return f"{self.function}<{element}, {vector}{index.c_name}>"

    @abstractmethod
    def first_warp(self, call: C, knobs: Knobs) -> WarpStep:
        """Return the addresses that the first warp loads and stores in its first step."""


def add_template_arguments(entry: str, *arguments: object) -> str:
    """Append template arguments to an entry, so that `f<int>` becomes `f<int, true>`."""
    return f"{entry.removesuffix('>')}, {', '.join(map(str, arguments))}>"


def require_op_kernel(kernel: Kernel[Any, Any]) -> GpuKernel[Any]:
    """Return the kernel if it is a built-in op's GPU kernel, or raise InputError."""
    if not isinstance(kernel, GpuKernel):
        raise InputError(
            f"gridstride does not know how the `{kernel.name}` kernel accesses GPU memory."
        )
    return kernel


def vector_elements(call: Call[Any], knobs: Knobs) -> int:
    """Return the number of elements in one vector, which is 1 if there is no vector width knob."""
    return int(knobs.get("vector_bytes", call.dtype.size)) // call.dtype.size
