"""Listing what a description must give a kernel: its scalars, its arrays and its variables."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gridstride.explore.workloads.inference.observed import ObservedLaunch
from gridstride.explore.workloads.kernel_declarations import find_kernel_declaration
from gridstride.kernels.errors import InputError
from gridstride.kernels.names import qualified_kernel_name
from gridstride.kernels.planning.dtypes import ALL_DTYPES, DType
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.memory import DeviceMemory
from gridstride.kernels.simulator.module import LoadedModule
from gridstride.kernels.targets.source.building import BuildResult, DeviceVariable
from gridstride.kernels.targets.source.layouts import Layout, Member, find_layouts
from gridstride.kernels.targets.source.packing import POINTER_BYTES
from gridstride.kernels.targets.source.signature import KernelParameter
from gridstride.kernels.targets.source.source_unit import SourceUnit

_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
_MAX_TABLE_BYTES = 2**16  # A larger variable that the source initialises is a library's table.


@dataclass(frozen=True, eq=False)
class KernelInput:
    """A scalar or an array. It is a parameter, a member of one, or a device variable.

    Attributes:
        lanes: The number of elements of `type` in one item of an array, such as 4 for float4.
        value: A scalar's value, if it is known.
        data: An array's bytes in the program's launch, if there was one.
        prefix: The bytes of the same allocation that came before `data`.
        offset: How many elements into the array the kernel's pointer is.
        length: The number of elements in an array, if it is known.
        is_opaque: Whether an array's items mix types, so that it is described as raw bits.
        has_source_values: Whether a variable's `data` is what the source initialises it with.
    """

    name: str
    type: DType
    is_array: bool = False
    is_const: bool = False
    is_variable: bool = False
    is_opaque: bool = False
    has_source_values: bool = False
    lanes: int = 1
    value: float | None = None
    data: np.ndarray | None = None
    prefix: np.ndarray | None = None
    offset: int = 0
    length: int | None = None

    @property
    def is_integer(self) -> bool:
        return not self.type.c_float

    def with_prefix(self) -> "KernelInput":
        """Return the array with its whole allocation, for a kernel that reads before it."""
        if self.prefix is None or self.data is None or len(self.prefix) % self.type.size:
            return self
        data = np.concatenate([self.prefix, self.data])
        offset = len(self.prefix) // self.type.size
        return replace(self, data=data, offset=offset, length=len(data) // self.type.size)


def list_inputs(
    source: SourceUnit, built: BuildResult, observed: ObservedLaunch, gpu: GpuSpec
) -> list[KernelInput]:
    """Return a compiled kernel's inputs in the order of its parameters, and then its variables.

    Raises InputError if an array holds pointers, which a description cannot express.
    """
    count = len(built.parameters)
    variables = [item for item in built.variables if _may_need_describing(item, built)]
    layouts: list[Layout | None] = [None] * (count + len(variables))
    if source.is_cpp and (variables or any(not _is_plain(item) for item in built.parameters)):
        with suppress(InputError):  # Without a layout, a value is described as raw words.
            names = [qualified_kernel_name(variable.symbol) for variable in variables]
            found = find_layouts(source, names, gpu)
            layouts = list(found) if len(found) == len(layouts) else layouts

    arguments = observed.arguments if len(observed.arguments) == count else (None,) * count
    inputs: list[KernelInput] = []
    for index, name in enumerate(_parameter_names(source, count)):
        parameter = built.parameters[index]
        size = built.parameter_bytes[index]
        members = _members(parameter, size, layouts[index], arguments[index], observed)
        inputs += [_input_for(name, member, arguments[index], observed) for member in members]
    for variable, layout in zip(variables, layouts[count:], strict=True):
        initial = _initial_bytes(variable, built)
        data = observed.variables.get(variable.name, initial)
        described = _array(variable.name, layout, data, variable.size)
        is_unchanged = initial is not None and data is not None and np.array_equal(data, initial)
        inputs.append(replace(described, is_variable=True, has_source_values=is_unchanged))
    return inputs


def _initial_bytes(variable: DeviceVariable, built: BuildResult) -> np.ndarray | None:
    """Return the bytes that the source initialises a variable with, if it does."""
    if not re.search(rf"{re.escape(variable.symbol)}(\[\d+\])? =", built.ptx):
        return None
    allocation = LoadedModule(built.ptx, DeviceMemory()).variables[variable.symbol]
    return allocation.read(0, allocation.size)


def _is_plain(parameter: KernelParameter) -> bool:
    return bool(parameter.dtype) and not parameter.is_struct


def _may_need_describing(variable: DeviceVariable, built: BuildResult) -> bool:
    """Return whether the kernel uses a variable that the host could set or read."""
    symbol = re.escape(variable.symbol)
    is_used = variable.is_unset or len(re.findall(rf"(?<![\w$]){symbol}\b", built.ptx)) > 1
    is_named = re.fullmatch(r"[\w:]+", qualified_kernel_name(variable.symbol), re.ASCII)
    is_table = variable.size > _MAX_TABLE_BYTES and re.search(rf"{symbol}\[\d+\] =", built.ptx)
    return (
        is_used
        and bool(is_named)
        and not is_table
        and not variable.symbol.startswith(("_ZZ", "__"))
    )


def _parameter_names(source: SourceUnit, count: int) -> list[str]:
    """Return the declared names. A parameter whose name is unknown gets one such as argument2."""
    declarations = (find_kernel_declaration(text, source.kernel) for text in source.texts.values())
    lists = (declaration.parameter_names for declaration in declarations)
    names = next((names for names in lists if len(names) == count), ("",) * count)
    return [
        name if re.fullmatch(_IDENTIFIER, name) else f"argument{number}"
        for number, name in enumerate(names, 1)
    ]


def _members(
    parameter: KernelParameter,
    size: int,
    layout: Layout | None,
    argument: bytes | float | None,
    observed: ObservedLaunch,
) -> Iterator[Member]:
    """Yield a parameter itself or, for a struct, members that reproduce its exact layout."""
    known = layout.members if layout else ()
    if not parameter.is_struct:
        yield Member("", 0, size, parameter, known[0].target if known else None)
        return
    content = argument if isinstance(argument, bytes) else bytes(size)
    end = 0
    alignment = 1
    # The members of a packed struct are not aligned, so they are described as raw words.
    for member in (item for item in known if item.offset % item.size == size % item.size == 0):
        if member.offset - end >= member.size:
            yield from _raw_words(end, member.offset, content, observed)
        yield member
        end = member.offset + member.size
        alignment = max(alignment, member.size)
    if size - end >= alignment:
        yield from _raw_words(end, size, content, observed)


def _raw_words(start: int, end: int, content: bytes, observed: ObservedLaunch) -> Iterator[Member]:
    """Cover padding or private members with integers, and with pointers where a launch had some."""
    while start < end:
        word = int.from_bytes(content[start : start + POINTER_BYTES], "little")
        is_pointer = start % POINTER_BYTES == 0 and word in observed.arrays
        sizes = (POINTER_BYTES,) if is_pointer else (4, 2, 1)
        size = next(
            size
            for size in sizes
            if start % size == len(content) % size == 0 and start + size <= end
        )
        c_type = {1: "unsigned char", 2: "unsigned short", 4: "unsigned"}.get(size, "float")
        yield Member(f".byte{start}", start, size, KernelParameter(c_type, is_pointer, False))
        start += size


def _input_for(
    parameter_name: str, member: Member, argument: bytes | float | None, observed: ObservedLaunch
) -> KernelInput:
    name = parameter_name + member.path
    declared = member.type
    dtype = ALL_DTYPES["uint64" if declared.is_pointer else declared.dtype or "uint8"]
    value = None
    if isinstance(argument, bytes):
        value = np.frombuffer(argument, dtype.numpy, 1, member.offset)[0].item()
    elif member.path == f".byte{member.offset}":
        value = 0
    elif not member.path:
        value = argument
    if not declared.is_pointer:
        return KernelInput(name, dtype, value=value)
    data = observed.arrays.get(int(value or 0))
    if value is not None and data is None and (value == 0 or observed.origin == "program"):
        return KernelInput(name, dtype, value=0)  # A null pointer, or one that a kernel cannot use.
    if declared.dtype:
        element = ALL_DTYPES[declared.dtype]
        length = None if data is None else max(len(data) // element.size, 1)
        array = KernelInput(name, element, True, lanes=declared.lanes, data=data, length=length)
    else:
        array = _array(name, member.target, data, None if data is None else len(data))
    return replace(array, is_const=declared.is_const, prefix=observed.prefixes.get(int(value or 0)))


def _array(
    name: str, item: Layout | None, data: np.ndarray | None, size: int | None
) -> KernelInput:
    """Describe an array of structs, or of an unknown type, as an array of numbers."""
    members = item.members if item else ()
    if any(member.type.is_pointer for member in members):
        raise InputError(
            f"The array `{name}` holds pointers, which gridstride's kernel descriptions do not "
            "support. Change the kernel to take one array plus offsets into that array, or choose "
            "another kernel."
        )
    dtypes = {member.type.dtype or "" for member in members}
    item_bytes = 4 if (size or 0) % 4 == 0 else 1  # These serve for `void` and for unknown types.
    if item and (members or item.size > 1):
        item_bytes = item.size
    has_floats = any(ALL_DTYPES[dtype].c_float for dtype in dtypes)
    may_be_floats = data is None and (has_floats or (not members and item_bytes == 4))
    is_opaque = False
    if len(dtypes) == 1:
        element = ALL_DTYPES[dtypes.pop()]
    elif item_bytes % 4 == 0 and may_be_floats:
        element = ALL_DTYPES["float32"]
    else:
        element = ALL_DTYPES["uint32" if item_bytes % 4 == 0 else "uint8"]
        is_opaque = True
    length = None if size is None else max(size // element.size, 1)
    lanes = max(item_bytes // element.size, 1)
    return KernelInput(
        name, element, True, is_opaque=is_opaque, lanes=lanes, data=data, length=length
    )
