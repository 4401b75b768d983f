"""Finding a compiled kernel's parameter types, and checking the described arguments against them.

Machine code records only the parameters' sizes. To learn their types, a few C++ templates are
appended to the user's source. They fill an array with one type code per parameter, which is then
read from the PTX. A code is 4 times an index into `_TYPES`, plus 1 for a pointer and 2 for const.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.dtypes import ALL_DTYPES
from gridstride.kernels.targets.source.description import ArgumentDescription
from gridstride.kernels.targets.source.packing import (
    POINTER_BYTES,
    group_by_parameter,
    passed_bytes,
    struct_dtype,
)
from gridstride.kernels.units import count_noun

_SCALARS = {
    "float": "float32",
    "double": "float64",
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "bool": "bool",
    "char": "int8",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "unsigned": "uint32",
    "long long": "int64",
    "unsigned long long": "uint64",
}
_VECTORS = {
    "float2": "float32",
    "float4": "float32",
    "double2": "float64",
    "__half2": "float16",
    "__nv_bfloat162": "bfloat16",
}
_OTHER = "a struct or void"
_POINTER = "a pointer"
_TYPES = [_OTHER, _POINTER, *_SCALARS, *_VECTORS]
_POINTER_BIT = 1
_CONST_BIT = 2
# Without source, a parameter's type is guessed from its size. 8 bytes are taken to be a `float*`.
_TYPE_GUESSED_FROM_SIZE = {1: "bool", 2: "short", 4: "int", 8: "float"}

_TYPE_TRAITS = """
struct __half; struct __half2; struct __nv_bfloat16; struct __nv_bfloat162;
namespace {namespace} {{
template <class Gs, bool = __is_enum(Gs)> struct GsType {{ enum {{ gs_code = 0 }}; }};
template <class Gs> struct GsType<Gs, true> : GsType<__underlying_type(Gs)> {{}};
template <class Gs> struct GsType<Gs*, false> {{ enum {{ gs_code = 1 }}; }};
template <class Gs> struct GsType<volatile Gs, false> : GsType<Gs> {{}};
{known}
template <class Gs> struct GsOne {{ enum {{ gs_code = 4 * GsType<Gs>::gs_code }}; }};
template <class Gs> struct GsOne<Gs*> {{ enum {{ gs_code = 4 * GsType<Gs>::gs_code + 1 }}; }};
template <class Gs> struct GsOne<const Gs*> {{ enum {{ gs_code = 4 * GsType<Gs>::gs_code + 3 }}; }};
}}
"""
_SIGNATURE = """
#line 1 "the kernel's name"
{traits}
namespace gridstride_ {{
template <class> struct GsAll;
template <class... Gs> struct GsAll<void(Gs...)> {{
  unsigned char gs_codes[sizeof...(Gs) + 1] = {{GsOne<Gs>::gs_code..., 255}};
}};
}}
__device__ gridstride_::GsAll<decltype({kernel})> gridstride_parameters;
"""


@dataclass(frozen=True)
class KernelParameter:
    """One parameter of a compiled kernel."""

    c_type: str  # For a pointer, this is the type that it points to.
    is_pointer: bool
    is_const: bool
    size: int = 0  # This is set only for PTX or a cubin, where the type is just a guess.

    @property
    def dtype(self) -> str | None:
        """The name of the element dtype, or None for a struct, void or a nested pointer."""
        return (_SCALARS | _VECTORS).get(self.c_type)

    @property
    def lanes(self) -> int:
        """The number of elements in the type: 4 for float4, and 1 for a scalar."""
        return int(self.c_type[-1]) if self.c_type in _VECTORS else 1

    @property
    def is_struct(self) -> bool:
        """Whether this is a struct or a vector that is passed by value."""
        return not self.is_pointer and self.c_type not in _SCALARS

    @property
    def type_text(self) -> str:
        """The type as it is shown in messages, such as `const float*`."""
        if self.size:
            return f"a value of {self.size} bytes"
        if self.c_type in (_OTHER, _POINTER):
            return f"a pointer to {self.c_type}" if self.is_pointer else "a struct"
        const = "const " if self.is_const else ""
        star = "*" if self.is_pointer else ""
        return f"`{const}{self.c_type}{star}`"


def signature_code(kernel: str) -> str:
    """Return the C++ to append to a source so that its PTX lists the kernel's parameter types."""
    return _SIGNATURE.format(traits=type_traits("gridstride_"), kernel=kernel)


def type_traits(namespace: str) -> str:
    """Return C++ in which `namespace::GsOne<T>::gs_code` is the code of the type T."""
    codes = {c_type: str(_TYPES.index(c_type)) for c_type in (*_SCALARS, *_VECTORS)}
    for long_type, wide_type, narrow_type in (
        ("long", "long long", "int"),
        ("unsigned long", "unsigned long long", "unsigned"),
    ):
        codes[long_type] = f"sizeof(long) == 8 ? {codes[wide_type]} : {codes[narrow_type]}"
    specializations = (
        f"template <> struct GsType<{c_type}> {{ enum {{ gs_code = {code} }}; }};"
        for c_type, code in codes.items()
    )
    return _TYPE_TRAITS.format(known="\n".join(specializations), namespace=namespace)


def decode_type(code: int) -> KernelParameter:
    return KernelParameter(_TYPES[code // 4], bool(code & _POINTER_BIT), bool(code & _CONST_BIT))


def parameters_from_ptx(ptx: str) -> tuple[KernelParameter, ...]:
    """Decode the parameter types that the C++ from `signature_code` left in the PTX."""
    match = re.search(r"gridstride_parameters\[\d+\] = \{([\d, ]+)\}", ptx)
    if not match:
        raise InputError("The kernel's parameters could not be read. Check the kernel's name.")
    *codes, _terminator = map(int, match[1].split(","))
    return tuple(map(decode_type, codes))


def guess_parameters(sizes: Sequence[int], ptx: str) -> tuple[KernelParameter, ...]:
    """Guess the parameter types of a kernel that has no source, from their sizes and any PTX."""
    entry = re.search(r"\.entry[^(]*\(([^)]*)\)", ptx)
    type_prefixes = re.findall(r"\.param +\.(f?)", entry[1] if entry else "")
    float_positions = {position for position, prefix in enumerate(type_prefixes) if prefix == "f"}
    parameters = []
    for position, size in enumerate(sizes):
        if position in float_positions:
            c_type = "float" if size == 4 else "double"
            is_pointer = False
        else:
            c_type = _TYPE_GUESSED_FROM_SIZE.get(size, _OTHER)
            is_pointer = size == POINTER_BYTES
        parameters.append(KernelParameter(c_type, is_pointer, is_const=False, size=size))
    return tuple(parameters)


def check_arguments(
    arguments: Sequence[ArgumentDescription],
    parameters: Sequence[KernelParameter],
    parameter_bytes: Sequence[int],
) -> None:
    """Raise InputError unless the described arguments match the kernel's parameters."""
    groups = group_by_parameter(arguments)
    if len(groups) != len(parameters):
        types = ", ".join(parameter.type_text for parameter in parameters) or "none"
        raise InputError(
            f"The kernel has {count_noun(len(parameters), 'parameter')} but its description lists "
            f"{count_noun(len(groups), 'argument')}. "
            f"Describe one argument for each parameter, in this order: {types}."
        )
    for index, (members, parameter) in enumerate(zip(groups, parameters, strict=True)):
        if len(members) > 1 or members[0].is_member:
            problem = _struct_mismatch(members, parameter, parameter_bytes[index])
        else:
            problem = _mismatch(members[0], parameter)
        if problem:
            raise InputError(
                f"Kernel parameter {index + 1} is {parameter.type_text}, but the argument "
                f"`{members[0].parameter}` {problem}."
            )


def _struct_mismatch(
    members: Sequence[ArgumentDescription], parameter: KernelParameter, size: int
) -> str:
    """Return why these members do not make up a parameter, as text to follow its name, or ""."""
    if not all(member.is_member for member in members):
        return (
            "is described twice: once as a whole, and once member by member. Keep only one of the "
            "two descriptions"
        )
    if not parameter.size and not parameter.is_struct:
        return (
            "is described member by member. That is allowed only for a struct or a vector that is "
            "passed by value"
        )
    described_size = struct_dtype([passed_bytes(member) for member in members]).itemsize
    if described_size != size:
        return (
            f"has members that total {count_noun(described_size, 'byte')} instead of the type's "
            f"{size:,}. List every member in order. If `alignas` or a nested struct adds padding, "
            "list the padding as extra members"
        )
    return ""


def _mismatch(argument: ArgumentDescription, parameter: KernelParameter) -> str:
    """Return why an argument does not fit a parameter, as text to follow its name, or ""."""
    is_array = bool(argument.role)
    if parameter.size:
        size = passed_bytes(argument)
        if size != parameter.size:
            return (
                f"takes {count_noun(size, 'byte')}. Describe an argument that has the same size as "
                "the parameter"
            )
        return ""
    if parameter.is_pointer and (argument.dtype, argument.value) == ("uint64", "0"):
        return ""  # This is a null pointer.
    if argument.address_of:
        return (
            ""
            if parameter.is_pointer
            else (
                "is described as the address of an array. Give the argument a numeric value instead"
            )
        )
    if parameter.c_type == _POINTER:
        return (
            "cannot be an array of pointers, because gridstride does not support those. Change "
            "the kernel to take one data array and an array of offsets"
        )
    if parameter.is_pointer and not is_array:
        return "is described as a scalar. Describe it as an array, with a `length` and a `role`"
    if is_array and not parameter.is_pointer:
        return "is described as an array. Describe it as a scalar, with a `value`"
    if parameter.is_struct:
        return (
            "is described as a single number. Describe each of its members as an argument, with "
            f"a name such as {argument.name}.x"
        )
    if parameter.is_const and argument.is_compared:
        return (
            f"has the role `{argument.role}`, which marks an output. A kernel cannot write through "
            "a const pointer, so change the role to `in`"
        )
    if parameter.dtype and not is_compatible(
        argument.type.numpy, ALL_DTYPES[parameter.dtype].numpy
    ):
        return f"is described as {argument.dtype}. Change its dtype to {parameter.dtype}"
    return ""


def is_compatible(described: np.dtype, declared: np.dtype) -> bool:
    """Return whether two dtypes are equal, or are both integers or bools of the same size."""
    both_integers = described.kind in "iub" and declared.kind in "iub"
    return described == declared or (both_integers and described.itemsize == declared.itemsize)
