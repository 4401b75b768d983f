"""Finding a file's kernels without compiling it, and guessing what it needs in order to compile."""

import re
from dataclasses import dataclass

from gridstride.kernels.names import function_name, qualified_kernel_name
from gridstride.kernels.runtime.cubins import decode_cubin, read_cubin
from gridstride.kernels.runtime.source_text import Declared, find_kernels
from gridstride.kernels.runtime.user_programs import is_ptx, ptx_entries
from gridstride.kernels.targets.source.description import KernelDescription

_MAX_NAME_CHARS = 200
# Nothing can be compiled or simulated until a constant has a value, so its name is all there is to
# go by. The first pattern that matches is used.
_CONSTANT_BY_NAME = {
    "(?i)block_?(size|dim)_?[xy]$": "16",
    "(?i)block|threads": "256",
    "^B[MN]$": "64",
    "^(BK|T[MN])$": "8",
    "(?i)tile_size_|unroll|per_thread": "1",
    "(?i)tile": "32",
}


@dataclass(frozen=True)
class KernelDeclaration:
    """A kernel that was found in source code. PTX and cubins give only some of these fields."""

    # This is the qualified name, with guessed template arguments, such as `ops::scale<float>`.
    kernel: str
    parameter_names: tuple[str, ...] = ()
    # Each pair is a template parameter's name and its guessed argument.
    template_arguments: tuple[tuple[str, str], ...] = ()
    body: str = ""  # The body's tokens are joined with single spaces.


def find_kernel_declarations(code: str) -> list[KernelDeclaration]:
    """List the kernels in CUDA C++, PTX or an encoded cubin, without compiling anything."""
    if cubin := decode_cubin(code):
        return [KernelDeclaration(_readable_name(symbol)) for symbol in read_cubin(cubin).kernels]
    if is_ptx(code):
        return [KernelDeclaration(_readable_name(symbol)) for symbol in ptx_entries(code)]

    kernels: dict[str, KernelDeclaration] = {}
    for found in find_kernels(code):
        arguments = tuple(
            (item.name, _guess_template_argument(item)) for item in found.template_parameters
        )
        name = found.name
        if arguments:
            name += f"<{', '.join(value for _, value in arguments)}>"
        if found.body or name not in kernels:
            parameter_names = tuple(parameter.name for parameter in found.parameters)
            kernels[name] = KernelDeclaration(name, parameter_names, arguments, found.body)
    return list(kernels.values())


def _readable_name(symbol: str) -> str:
    """Demangle a symbol if that gives a short and simple name, and otherwise return the symbol."""
    name = qualified_kernel_name(symbol)
    is_simple = re.fullmatch(r"[\w:]+(<[\w:, ]*>)?", name, re.ASCII)
    return name if is_simple and len(name) < _MAX_NAME_CHARS else symbol


def _guess_template_argument(parameter: Declared) -> str:
    """Return a likely argument for a template parameter such as `int N = 4`."""
    if parameter.default.isalnum():
        return parameter.default
    if parameter.type in ("class", "typename"):
        return "float"
    if "bool" in parameter.type.split():
        return "false"
    return guess_constant(parameter.name)


def guess_constant(name: str) -> str:
    """Guess the value of a compile-time integer, such as BLOCK_SIZE or TILE, from its name."""
    for pattern, value in _CONSTANT_BY_NAME.items():
        if re.search(pattern, name):
            return value
    return "8"


def find_kernel_declaration(code: str, kernel: str) -> KernelDeclaration:
    """Find the named kernel in `code`, ignoring template arguments.

    If it is not there, the result has only its name.
    """
    wanted = function_name(kernel).strip(": ")
    for declaration in find_kernel_declarations(code):
        if function_name(declaration.kernel) == wanted:
            return declaration
    return KernelDeclaration(kernel)


def launch_warnings(description: KernelDescription) -> list[str]:
    """Return a warning for each sign that the described launch does not suit the kernel."""
    body = find_kernel_declaration(description.code, description.kernel).body
    warnings = []
    if "extern __shared__" in body and description.shared == "0":
        warnings.append(
            "The kernel declares an `extern __shared__` array, but the launch has no dynamic "
            "shared memory. Give the size of the dynamic shared memory in bytes."
        )
    for name, variable, sizes in (
        ("grid", "blockIdx", description.grid),
        ("block", "threadIdx", description.block),
    ):
        missing_axes = [axis for axis in "xyz"[len(sizes) :] if f"{variable} . {axis}" in body]
        if missing_axes:
            warnings.append(
                f"The kernel reads `{variable}.{missing_axes[0]}`, which is always 0 in this "
                f"launch. Add a {missing_axes[0]} dimension to the {name} size. Separate the "
                "dimensions with commas."
            )
    return warnings
