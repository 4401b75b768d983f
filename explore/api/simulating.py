"""`gridstride.simulate`: run a CUDA kernel on NumPy arrays, with no GPU."""

import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gridstride.explore.api.display import ReportDisplay
from gridstride.explore.execution.devices import gpu_named
from gridstride.explore.report.launch_estimate import estimate_launch
from gridstride.explore.report.report import Report
from gridstride.explore.report.simulation_report import Sources, launch_json, simulation_report
from gridstride.explore.report.table import Column, Table
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.store import Store
from gridstride.explore.workloads.kernel_declarations import (
    find_kernel_declaration,
    find_kernel_declarations,
)
from gridstride.explore.workloads.source_file import read_source_file
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.planning.call import MAX_ALIGNMENT
from gridstride.kernels.planning.dtypes import ALL_DTYPES
from gridstride.kernels.planning.knobs import Knobs, parse_knob_value
from gridstride.kernels.planning.specs import Dim3, GpuSpec, three_axes
from gridstride.kernels.simulator.launch import DEFAULT_SECONDS, SimulationOptions
from gridstride.kernels.simulator.memory import Allocation
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.description import check_headers_and_options
from gridstride.kernels.targets.source.signature import KernelParameter, is_compatible
from gridstride.kernels.targets.source.simulation import SimulatedKernel
from gridstride.kernels.targets.source.source_unit import SourceUnit
from gridstride.kernels.units import count_noun

_SOURCE_SUFFIXES = (".cu", ".cuh", ".ptx", ".cubin")
_MAX_KERNELS_LISTED = 10


class Simulation(ReportDisplay):
    """The result of `gridstride.simulate`. See that function for its attributes."""

    def __init__(self, result: LaunchResult, gpu: GpuSpec, sources: Sources) -> None:
        estimate = estimate_launch(result, gpu, RecordingLibrary.for_store(Store.of_owner()))
        super().__init__(
            lambda: _with_output(simulation_report(result, gpu, sources, estimate), result.stdout)
        )
        self._result = result
        self._estimate = estimate
        self.estimate = estimate.to_json() if estimate else None
        self.ok = not result.errors
        self.errors = result.errors
        self.findings = result.findings
        self.counts = result.counts
        self.sampled = result.sampled
        self.stdout = result.stdout
        self.notes = result.notes

    @property
    def lines(self) -> list[dict[str, Any]]:
        lines: list[dict[str, Any]] = self.to_dict()["lines"]
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Return the launch as `gridstride simulate --json` lists it."""
        return launch_json(self._result, self._estimate)


def _with_output(report: Report, stdout: str) -> Report:
    """Add what the kernel printed to a report, as its first table."""
    column: Column[str] = Column("text", "printed by the kernel", str)
    output = Table("output", "Output", stdout.splitlines(), [column])
    return replace(report, tables=[output, *report.tables])


def simulate(
    source: str | os.PathLike[str],
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Any] = (),
    *,
    kernel: str | None = None,
    shared: int = 0,
    gpu: str | tuple[int, int] | None = None,
    constants: Mapping[str, int | str] | None = None,
    variables: Mapping[str, np.ndarray] | None = None,
    options: Sequence[str] = (),
    sample: bool = False,
    time_limit: float = DEFAULT_SECONDS,
) -> Simulation:
    """Run a CUDA kernel on the CPU, find its bugs, and explain why it is slow. No GPU is needed.

    The kernel writes its results into the NumPy arrays that it is given, as it would on a GPU.

    Parameters
    ----------
    source : str or path
        CUDA C++ or PTX text, or the path of a file that holds it.
    grid, block : int or sequence of int
        The launch's size in blocks and each block's size in threads, as x, (x, y) or (x, y, z).
    args : sequence
        The kernel's arguments: a contiguous NumPy array (or None) for each pointer, and a number
        for each scalar. Pass a struct or a vector type as a NumPy array with the same bytes.
        A view keeps its offset from its base array, so `x[1:]` is misaligned as it is in CuPy.
    kernel : str, optional
        The kernel's name, such as "scale<float>". It is needed if the source has several.
    shared : int, optional
        The bytes of dynamic shared memory for each block.
    gpu : str or tuple of int, optional
        The GPU to compile for, such as "a100". The default is the installed GPU, or an H100.
    constants : mapping, optional
        Values for the source's macros and constants, such as {"TILE": 32}.
    variables : mapping, optional
        The contents of `__constant__` and `__device__` variables. They are updated in place.
    options : sequence of str, optional
        Compiler flags, such as "--use_fast_math".
    sample : bool, optional
        Run only a sample of a large grid's blocks, which is quick. The arrays are always
        left unchanged, because the output may be incomplete.
    time_limit : float, optional
        Give up after this many seconds.

    Returns
    -------
    Simulation
        It prints a report, and draws charts in a notebook. It has these attributes:

        - `ok`: whether no error was found.
        - `errors`: the bugs, each with a `kind`, a `line` and a `message`.
        - `findings`: the causes of slowness in the same form, with the most costly first.
        - `estimate`: the estimated `latency_us`, its `error_band_us` and its `parts_us`, or None.
        - `counts`: simulated totals, such as `load_sectors`. `lines` has them for each line.
        - `sampled`: whether only some of the blocks ran.
        - `notes`: remarks on anything that could not be checked.
        - `stdout`: what the kernel printed.

    Raises
    ------
    InputError
        If the source does not compile, an argument does not fit its parameter, the kernel uses a
        feature that is not simulated, or the time limit is reached.

    Examples
    --------
    >>> import numpy as np, gridstride
    >>> source = '''__global__ void twice(float* x, int n) {
    ...   int i = blockIdx.x * blockDim.x + threadIdx.x;
    ...   if (i <= n) x[i] *= 2;
    ... }'''
    >>> x = np.ones(1000, np.float32)
    >>> result = gridstride.simulate(source, 4, 256, (x, 1000), gpu="h100")
    >>> float(x.sum())
    2000.0
    >>> [(error.kind, error.line, error.index) for error in result.errors]
    [('out_of_bounds', 3, 1000)]
    """
    _check_option_types(kernel, constants, variables, options, time_limit)
    spec = gpu_named(str(gpu or ""))
    launch_sizes = _as_dim3("grid", grid), _as_dim3("block", block), _as_dim3("shared", shared)[0]
    unit, defined = _read_source(source, options)
    name = kernel or _only_kernel(unit.code)
    knobs = {key: parse_knob_value(key, value) for key, value in (constants or {}).items()}
    simulated = SimulatedKernel(unit.specialize(name, {**defined, **knobs}), spec)

    names = find_kernel_declaration(unit.code, name).parameter_names
    binder = _ArgumentBinder(simulated, copies_arrays=sample)
    arguments = binder.bind_all(args, names)
    for variable_name, values in (variables or {}).items():
        binder.bind_variable(variable_name, values)
    result = simulated.launch(*launch_sizes, arguments, SimulationOptions(sample, time_limit))
    binder.finish(result)
    return Simulation(result, spec, unit.texts)


def _check_option_types(
    kernel: object, constants: object, variables: object, options: object, time_limit: object
) -> None:
    are_flags = isinstance(options, Sequence) and all(isinstance(flag, str) for flag in options)
    for name, is_valid, wanted in (
        ("kernel", isinstance(kernel, str | None), "a name"),
        ("constants", isinstance(constants, Mapping | None), "a dict"),
        ("variables", isinstance(variables, Mapping | None), "a dict"),
        ("options", are_flags, "a list of compiler flags"),
        ("time_limit", isinstance(time_limit, int | float) and time_limit > 0, "a number above 0"),
    ):
        if not is_valid:
            raise InputError(f"`{name}` must be {wanted}.")


def _as_dim3(label: str, value: Any) -> Dim3:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    sizes = list(value) if isinstance(value, tuple | list) else [value]
    are_whole = all(isinstance(size, numbers.Integral) and 0 <= int(size) < 2**63 for size in sizes)
    if not are_whole or not 1 <= len(sizes) <= 3:
        raise InputError(
            f"`{label}` is {quoted(repr(value))}. Give up to three whole numbers, each 0 or more. "
            "To round a division up, use integer arithmetic, as in `(n + 255) // 256`."
        )
    return three_axes(map(int, sizes))


def _read_source(
    source: str | os.PathLike[str], options: Sequence[str]
) -> tuple[SourceUnit, Knobs]:
    if not isinstance(source, str | os.PathLike):
        raise InputError("`source` must be CUDA source text, or the path of a file that holds it.")
    flags = (options,) if isinstance(options, str) else tuple(options)
    if isinstance(source, str) and ("\n" in source or not source.endswith(_SOURCE_SUFFIXES)):
        check_headers_and_options({}, flags)
        return SourceUnit(source, options=flags), {}
    return read_source_file(Path(source), options=flags)


def _only_kernel(code: str) -> str:
    declarations = find_kernel_declarations(code)
    if len(declarations) == 1 and not declarations[0].template_arguments:
        return declarations[0].kernel
    if not declarations:
        raise InputError("The source has no `__global__` function. Give the source of a kernel.")
    names = ", ".join(item.kernel for item in declarations[:_MAX_KERNELS_LISTED])
    raise InputError(
        "The source has several kernels, or its kernel is a template. Pass `kernel=` with one of "
        f"these names, followed by any template arguments: {names}."
    )


class _ArgumentBinder:
    """Puts Python values into a simulated device, and copies results back where that is needed."""

    def __init__(self, kernel: SimulatedKernel, copies_arrays: bool) -> None:
        self._kernel = kernel
        self._copies_arrays = copies_arrays
        self._by_memory: dict[tuple[int, int], Allocation] = {}
        self._spans: list[np.ndarray] = []
        self._copied: list[tuple[np.ndarray, Allocation]] = []

    def bind_all(self, values: Sequence[Any], names: Sequence[str]) -> list[Allocation | bytes]:
        parameters = self._kernel.built.parameters
        if not isinstance(values, tuple | list):
            raise InputError("`args` must be a tuple. For one argument, write `(x,)`.")
        if len(values) != len(parameters):
            types = ", ".join(parameter.type_text for parameter in parameters) or "none"
            raise InputError(
                f"The kernel has {count_noun(len(parameters), 'parameter')} but was given "
                f"{count_noun(len(values), 'argument')}. Pass one argument for each of these "
                f"parameters, in order: {types}."
            )
        if len(names) != len(parameters):
            names = [f"argument{number}" for number in range(1, len(parameters) + 1)]
        self._spans = _merged_spans(values)
        sizes = self._kernel.module.code.parameter_sizes(self._kernel.symbol)
        return [self._bind(*item) for item in zip(values, names, parameters, sizes, strict=True)]

    def bind_variable(self, name: str, values: np.ndarray) -> None:
        allocation = self._kernel.variable(name)
        content = _bytes_of(values, name)
        if len(content) > allocation.size:
            raise InputError(
                f"The variable `{name}` has {allocation.size:,} bytes, but the array that you gave "
                f"for it has {len(content):,} bytes. Check the array's dtype and length."
            )
        allocation.write(0, content)
        allocation.element_bytes = values.itemsize
        self._copied.append((content, allocation))

    def finish(self, result: LaunchResult) -> None:
        for content, allocation in [] if self._copies_arrays else self._copied:
            use = result.arrays.get(allocation.address)
            if use and use.is_written:
                if not content.flags.writeable:
                    raise InputError(
                        f"The kernel writes to `{allocation.name}`, but that array is read-only. "
                        "Pass a writable copy of the array."
                    )
                content[:] = allocation.read(0, len(content))

    def _bind(
        self, value: Any, name: str, parameter: KernelParameter, size: int
    ) -> Allocation | bytes:
        # In PTX, only the argument shows whether 8 bytes are a pointer.
        is_pointer = (
            isinstance(value, np.ndarray) and size == 8 if parameter.size else parameter.is_pointer
        )
        if value is None and parameter.is_pointer:
            return bytes(size)
        if is_pointer:
            return self._bind_array(value, name, parameter)
        is_scalar_type = parameter.dtype and parameter.lanes == 1
        if parameter.size and isinstance(value, int) and parameter.is_pointer:
            return _scalar_bytes(value, np.dtype(np.int64), name)
        if is_scalar_type and not (parameter.size and isinstance(value, np.generic)):
            return _scalar_bytes(value, ALL_DTYPES[parameter.dtype or ""].numpy, name)
        if not isinstance(value, np.ndarray | np.generic) or value.nbytes != size:
            raise InputError(
                f"The parameter `{name}` is {parameter.type_text}, and is passed by value. Give a "
                f"NumPy array or record of exactly {size} bytes, with the same memory layout as "
                "the parameter."
            )
        return value.tobytes()

    def _bind_array(self, array: Any, name: str, parameter: KernelParameter) -> bytes:
        content = _bytes_of(array, name)
        declared = None if parameter.size else parameter.dtype
        # Bytes may stand for any type, as they do in C++.
        is_raw = array.dtype.kind == "V" or parameter.c_type in ("char", "unsigned char")
        if declared and not is_raw and not is_compatible(array.dtype, ALL_DTYPES[declared].numpy):
            raise InputError(
                f"The parameter `{name}` is {parameter.type_text}, but the array that you passed "
                f"has dtype {array.dtype}. Convert the array with `{name}.astype(np.{declared})`."
            )
        start = content.ctypes.data
        content = next((span for span in self._spans if _contains(span, content)), content)
        key = content.ctypes.data, len(content)
        if key not in self._by_memory:
            misalignment = (content.ctypes.data - _base_address(array)) % MAX_ALIGNMENT
            if misalignment or self._copies_arrays or not content.flags.writeable:
                allocation = self._kernel.memory.upload(content, name, misalignment)
                self._copied.append((content, allocation))
            else:
                allocation = self._kernel.memory.adopt(content, name)
            allocation.element_bytes = array.itemsize * parameter.lanes
            self._by_memory[key] = allocation
        return (self._by_memory[key].address + start - key[0]).to_bytes(8, "little")


def _base_address(array: np.ndarray) -> int:
    """Return where the array behind a view starts. On a GPU, that address would be aligned."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return int(np.lib.array_utils.byte_bounds(array)[0])


def _contains(span: np.ndarray, content: np.ndarray) -> bool:
    return 0 <= content.ctypes.data - span.ctypes.data <= len(span) - len(content)


def _merged_spans(values: Sequence[Any]) -> list[np.ndarray]:
    """Return the arguments' bytes, with overlapping arrays joined so that they still overlap."""
    arrays = [item for item in values if isinstance(item, np.ndarray) and item.flags.c_contiguous]
    contents = [
        _bytes_of(array, "")
        for array in arrays
        if array.dtype.isnative and not array.dtype.hasobject
    ]
    spans: list[np.ndarray] = []
    for content in sorted(contents, key=lambda content: content.ctypes.data):
        offset = content.ctypes.data - spans[-1].ctypes.data if spans else 0
        if spans and offset < len(spans[-1]):
            length = max(len(spans[-1]), offset + len(content))
            spans[-1] = np.lib.stride_tricks.as_strided(spans[-1], (length,), (1,))
        else:
            spans.append(content)
    return spans


def _bytes_of(array: Any, name: str) -> np.ndarray:
    """Return a view of an array's bytes."""
    if not isinstance(array, np.ndarray) or array.dtype.hasobject or not array.dtype.isnative:
        raise InputError(
            f"`{name}` must be a NumPy array of numbers, not {type(array).__name__}. Convert it "
            "with `np.asarray`, or with `.numpy()` if it is a PyTorch tensor."
        )
    if not array.flags.c_contiguous:
        raise InputError(
            f"The array `{name}` is not contiguous in row-major order, so the kernel would index "
            "it wrongly. Convert the array with `np.ascontiguousarray`."
        )
    return np.asarray(array).reshape(-1).view(np.uint8)


def _scalar_bytes(value: Any, dtype: np.dtype, name: str) -> bytes:
    is_integer_type = dtype.kind in "iub"
    number = value.item() if isinstance(value, np.generic) else value
    if not isinstance(number, int if is_integer_type else int | float):
        wanted = "a whole number" if is_integer_type else "a number"
        raise InputError(
            f"`{name}` has type {dtype}, so its value must be {wanted}, not {quoted(repr(value))}."
        )
    try:
        return np.array(number, dtype).tobytes()
    except OverflowError:
        raise InputError(
            f"{number:,} does not fit in `{name}`, whose type is {dtype}. Use a smaller value or a "
            "wider type."
        ) from None
